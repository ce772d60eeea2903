"""HTTP/1, HTTP/2 and WebSocket, decoded from bytes that real libraries wrote, however those are split."""

import gzip
import random
import zlib
from itertools import pairwise

import brotli
import h2.config
import h2.connection
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from wsproto.extensions import PerMessageDeflate
from wsproto.frame_protocol import FrameProtocol

from c2sr.model.web import decode
from c2sr.protocols import websocket
from c2sr.protocols.compression import decompress
from c2sr.protocols.web import Decoder
from incidents import Recording, Site

NOISE = random.Random(1).randbytes(30_000)
UPGRADE = (
    b"GET /s HTTP/1.1\r\nHost: a.test\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n",
    b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n",
)


def http1():
    requests = (
        b"HEAD /h HTTP/1.1\r\nHost: a.test\r\n\r\n"
        b"POST /p?x=1 HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"2\r\nab\r\n1;e=1\r\nc\r\n0\r\n\r\n\r\n"
        b"GET /c HTTP/1.1\r\nHost: b.test\r\n\r\nGET /n HTTP/1.1\r\nHost: b.test\r\n\r\nGET /last HTTP/1.0\r\n\r\n"
    )
    responses = (
        b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Created\r\nContent-Length: 30000\r\n\r\n" + NOISE
    )
    responses += b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nxyz\r\n0\r\nSum: 1\r\n\r\n"
    return (
        requests,
        responses + b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\nHTTP/1.0 200 OK\r\n\r\nthe rest",
    )


def ends():
    return [h2.connection.H2Connection(h2.config.H2Configuration(client_side=side)) for side in (True, False)]


def head(path, method="GET"):
    return [(":method", method), (":scheme", "https"), (":authority", "a.test"), (":path", path)]


def http2():
    client, server = ends()
    client.initiate_connection()
    server.initiate_connection()
    client.send_headers(1, [*head("/big"), ("x-long", NOISE.hex())], end_stream=True)  # needs CONTINUATION
    client.send_headers(3, head("/post", "POST"))
    client.send_headers(5, head("/reset"), end_stream=True)
    client.send_data(3, b"form", end_stream=True, pad_length=7)
    server.receive_data(asked := client.data_to_send())
    server.send_headers(1, [(":status", "103")])
    for stream in (3, 1, 5):
        server.send_headers(stream, [(":status", "200")])
    server.push_stream(1, 2, head("/pushed"))
    server.send_data(1, NOISE[:15_000], pad_length=3)
    server.send_data(3, b"done")
    server.send_data(5, b"half")
    server.reset_stream(5, 2)
    server.send_headers(3, [("sum", "1")], end_stream=True)
    server.send_data(1, NOISE[15_000:], end_stream=True)
    return asked, server.data_to_send()


def h2c():
    client, server = ends()
    offer = client.initiate_upgrade_connection()
    server.initiate_upgrade_connection(offer)
    server.send_headers(1, [(":status", "200")])
    server.send_data(1, b"upgraded", end_stream=True)
    asked = b"GET /u HTTP/1.1\r\nHost: a.test\r\nUpgrade: h2c\r\nHTTP2-Settings: %s\r\n\r\n" % offer
    return asked + client.data_to_send(), b"HTTP/1.1 101 OK\r\nUpgrade: h2c\r\n\r\n" + server.data_to_send()


def framer(client):
    deflate = PerMessageDeflate()
    deflate.finalize("permessage-deflate")
    return FrameProtocol(client, [deflate])


def socket():
    client, server = framer(True), framer(False)
    said = client.send_data("hel", fin=False) + client.ping(b"?") + client.send_data("lo") + client.send_data("hello")
    heard = server.send_data(NOISE) + server.send_data(b"") + server.close(1000)
    return UPGRADE[0] + said, UPGRADE[1] + heard


def socket_in_http2():
    client, server = ends()
    client.initiate_connection()
    server.initiate_connection()
    client.send_headers(1, [*head("/s", "CONNECT"), (":protocol", "websocket")])
    said = bytes(FrameProtocol(True, []).send_data("ask"))
    client.send_data(1, said[:3], pad_length=2)
    client.send_data(1, said[3:])
    server.receive_data(asked := client.data_to_send())
    server.send_headers(1, [(":status", "200")])
    server.send_data(1, bytes(FrameProtocol(False, []).send_data(b"answer")))
    return asked, server.data_to_send()


SAMPLES = {sample.__name__: sample() for sample in (http1, http2, h2c, socket, socket_in_http2)}


def decoded(asked, answered, cuts=(), closed=True):
    decoder = Decoder()
    for from_client, data in ((True, asked), (False, answered)):
        edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
        for start, end in pairwise(edges):
            decoder.feed(from_client, data[start:end])
    decoder.finish(closed)
    return decoder


def by_side(messages):
    return sorted(messages, key=lambda message: not message.from_client)


def summary(decoder):
    def said(message):
        covered = sum(span.end - span.start for span in message.spans) if message.complete else None
        return {**vars(message), "spans": (message.spans[0].start, covered)}

    parts = ([t.request, *t.interim, *filter(None, [t.response]), *by_side(t.messages)] for t in decoder.trips)
    return decoder.protocol, decoder.problem, [[said(message) for message in messages] for messages in parts]


def outline(decoder):
    return [
        (t.request.path, t.request.body, t.response and (t.response.status, t.response.body, t.response.complete))
        for t in decoder.trips
    ]


def test_http1_with_pipelining():
    decoder = decoded(*SAMPLES["http1"])
    assert (decoder.protocol, decoder.problem) == ("http/1.1", None)
    assert outline(decoder) == [
        ("/h", b"", (200, b"", True)),
        ("/p?x=1", b"abc", (201, NOISE, True)),
        ("/c", b"", (200, b"xyz", True)),
        ("/n", b"", (304, b"", True)),
        ("/last", b"", (200, b"the rest", True)),
    ]
    assert [message.status for message in decoder.trips[1].interim] == [100]
    assert decoder.trips[2].response.trailers == [("sum", "1")]
    assert not decoded(*SAMPLES["http1"], closed=False).trips[-1].response.complete


def test_http2_with_interleaved_streams():
    decoder = decoded(*SAMPLES["http2"])
    assert (decoder.protocol, decoder.problem) == ("http/2", None)
    assert outline(decoder) == [
        ("/big", b"", (200, NOISE, True)),
        ("/post", b"form", (200, b"done", True)),
        ("/reset", b"", (200, b"half", False)),
        ("/pushed", b"", None),
    ]
    assert decoder.trips[0].request.header("x-long") == NOISE.hex()
    assert [(trip.reset, trip.pushed) for trip in decoder.trips[2:]] == [(2, False), (None, True)]
    assert outline(decoded(*SAMPLES["h2c"])) == [("/u", b"", (200, b"upgraded", True))]


def test_a_body_that_is_cut_off_keeps_what_came():
    asked, answered = SAMPLES["http2"]
    decoder = decoded(asked, answered[:-100])
    assert (outline(decoder)[0], decoder.problem) == (("/big", b"", (200, NOISE[:-100], False)), None)


def test_websocket_messages(monkeypatch):
    messages = by_side(decoded(*SAMPLES["socket"]).trips[0].messages)
    assert [(m.from_client, m.opcode, m.payload) for m in messages] == [
        *((True, 1, b"hello"), (True, 9, b"?"), (True, 1, b"hello")),
        *((False, 2, NOISE), (False, 2, b""), (False, 8, b"\x03\xe8")),
    ]
    assert [m.payload for m in decoded(*SAMPLES["socket_in_http2"]).trips[0].messages] == [b"ask", b"answer"]
    monkeypatch.setattr(websocket, "MAX_MESSAGE_BYTES", 1 << 20)
    assert "larger than 1 MiB" in decoded(UPGRADE[0], UPGRADE[1] + framer(False).send_data(bytes(9 << 20))).problem


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(SAMPLES)), st.lists(st.integers(0, 400) | st.integers(-400, 70_000), max_size=30))
def test_the_split_makes_no_difference(name, cuts):
    assert summary(decoded(*SAMPLES[name], cuts)) == summary(decoded(*SAMPLES[name]))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(SAMPLES)), st.booleans(), st.integers(-200, 300), st.binary(min_size=1, max_size=3))
def test_damage_never_raises(name, side, at, junk):
    streams = [bytearray(data) for data in SAMPLES[name]]
    at %= len(streams[side])
    streams[side][at : at + len(junk)] = junk
    whole, split = (decoded(*map(bytes, streams), cuts) for cuts in ((), (at, at + 1, 7)))
    assert (whole.protocol, bool(whole.problem)) == (split.protocol, bool(split.problem))


@pytest.mark.parametrize(
    ("answered", "problem"),
    [
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", "byte 0 on: a message's body is malformed"),
        (b"HTTP/1.1 204 OK\r\n\r\nHTTP/1.1 408 Late\r\n\r\n", "byte 19 on: they answer no request"),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 300_000, "more than 256 KiB"),
    ],
    ids=["chunk", "unasked", "head"],
)
def test_what_is_malformed_is_stated(answered, problem):
    assert problem in decoded(b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", answered).problem


def test_other_protocols_are_left_alone():
    assert [decoded(data, b"").protocol for data in (b"NICK me\r\n", b"\x16\x03\x01", b"GET /")] == ["", "", None]


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("br", lambda data: brotli.compress(data, quality=1)),
        ("zstd", zstandard.compress),
    ],
)
def test_compression_has_bounds(coding, compress):
    assert decompress(compress(gzip.compress(NOISE)), ["gzip", coding]) == (NOISE, None)
    assert "cut short" in decompress(compress(NOISE)[:-9], [coding]).flaw
    assert "damaged" in decompress(b"\xff" * 50, [coding]).flaw
    data, flaw = decompress(compress(bytes(20 << 20)), [coding], limit=1000)
    assert data == bytes(1000) and "stops after" in flaw


def test_a_recorded_conversation_names_the_calls(tmp_path):
    with Site({"/a": NOISE * 9, "/b": b"second"}) as site:
        recording = Recording(tmp_path, ["wget", "-q", "-O", "out", f"{site.url}/a", f"{site.url}/b"])
    web = decode(recording.model.resource(site.resource).conversations[0])
    assert [(each.request.path, each.response.decoded()) for each in web.exchanges] == [
        ("/a", (NOISE * 9, None)),
        ("/b", (b"second", None)),
    ]
    second = web.exchanges[1]
    assert second.request.events == recording.events(resource=site.resource, holding=b"GET /b")
    assert second.response.events[-1] is recording.events(resource=site.resource, holding=b"second")[-1]
