"""TLS, HTTP and WebSocket wherever the analyst looks, from the command line and from Python."""

import hashlib
import json
import os
import random
import shutil
import socket
import subprocess
import threading
from dataclasses import replace

import pytest

from c2sr import NotKnown, Trace
from c2sr.index import library, traffic
from c2sr.index.columns import Columns
from c2sr.index.completion import Vocabulary, complete
from c2sr.index.filter import Filter
from c2sr.model.cargo import cargoes
from c2sr.model.content import Content
from c2sr.model.entities import Image
from c2sr.model.keyless import why_no_keys
from c2sr.model.layers import peel
from c2sr.model.spoken_automata import spoken_exchanges
from c2sr.model.texts import Texts
from c2sr.protocols.tls import NO_KEYS
from c2sr.trace.entries import Header
from incidents import ENV, Recording, Site, c2sr, compiled
from secure import HOST, certificate, secured, server_context
from shop import LOOT, PACKED, PAGE, TOOL, Shop


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module")
def trace(shop):
    return Trace(shop.path)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def quiet(_):
    pass


def labels(trace, peer, **options):
    states = trace.automaton(peer, **options).states
    return [(state.request.partition(" · ")[0], state.reply.partition(" · ")[0]) for state in states]


def test_automata_have_readable_transitions(shop, trace):
    peers = shop.peers
    assert labels(trace, peers["h2"]) == [
        ("GET /tool", "200"),
        ("GET /page?id=7", "200"),
        ("GET /gone", "404"),
        ("POST /drop", "200"),
    ]
    assert trace.automaton(peers["h2"]).protocol == "HTTP/2 in TLS 1.3, decrypted"
    assert labels(trace, peers["https"]) == [("GET /front", "200 OK")]
    assert labels(trace, peers["https"], wire=True)[0][0] == f"TLS ClientHello {HOST}"
    assert labels(trace, peers["wss"])[1] == (
        "WebSocket text: " + ("the masked words " * 3).strip(),
        "WebSocket binary",
    )
    assert labels(trace, peers["mail"]) == [("STARTTLS", "+OK"), ("PASS the late password", "+OK welcome")]
    assert labels(trace, peers["quic"]) == [("1.2 kB of QUIC", "no reply")]


def test_what_is_malformed_stays_at_the_wire_level(shop, trace):
    automaton = trace.automaton(shop.peers["http"], conversation=3)
    assert automaton.states[-1].reply.startswith("two hundred")
    assert "not decoded from byte 0 on" in automaton.protocol
    assert trace.automaton(shop.peers["http"], conversation=1).states[0].reply.endswith("incomplete")


def test_peers_are_named(shop, trace):
    resources = {resource.name: resource for resource in trace.resources()}
    assert (resources[shop.peers["h2"]].label, resources[shop.peers["h2"]].summary[:4]) == (HOST, "TLS,")
    assert resources[shop.peers["quic"]].summary.startswith("QUIC (not decoded)")


def test_follow_and_cat_give_plaintext_and_the_wire(shop, trace):
    peer = shop.peers["https"]
    request, response = trace.follow(peer)
    assert request.data.startswith(b"GET /front") and response.data.endswith(PAGE) and response.decrypted
    wire = b"".join(turn.data for turn in trace.follow(peer, direction="received", wire=True))
    assert wire == trace.cat(peer, direction="received") and PAGE not in wire
    assert trace.cat(peer, direction="received", decrypted=True) == response.data
    assert trace.cat(peer, direction="received", decoded=True) == PAGE
    assert [turn.decrypted for turn in trace.follow(shop.peers["mail"])] == [False, False, True, True]
    done = c2sr("cat", shop.path, shop.peers["h2"], "--direction", "received", "--decoded")
    assert (done.returncode, done.stdout) == (0, TOOL + PAGE * 9 + b"ok")
    assert b"TLS at bytes" in done.stderr and b"then gzip" in done.stderr
    with pytest.raises(NotKnown, match="not encrypted"):
        trace.cat(shop.peers["http"], conversation=1, direction="sent", decrypted=True)


def test_transfers_have_both_hashes_and_mark_what_is_incomplete(shop, trace):
    with pytest.warns(UserWarning, match="2 of 9 streams could not be read"):
        transfers = trace.transfers()
    assert [each.number for each in transfers] == list(range(1, len(transfers) + 1))
    named = {((each.url or each.protocol).rpartition("/")[2], each.direction): each for each in transfers}
    tool, packed = named["tool", "received"], PACKED["/tool"][1]
    assert (tool.process, tool.host, tool.url, tool.protocol) == ("curl", HOST, shop.url("h2", "/tool"), "HTTP/2")
    assert (tool.size, tool.sha256) == (len(packed), sha256(packed))
    assert (tool.decoded_size, tool.decoded_sha256) == (len(TOOL), sha256(TOOL))
    assert (trace.transfer(tool.number), trace.transfer(tool.number, decoded=False)) == (TOOL, packed)
    assert named["drop", "sent"].sha256 == sha256(LOOT)
    assert named["live", "received"].url == f"wss://{HOST}/live"
    assert named["live", "received"].sha256 == sha256(b"\0\1the second stage")
    assert named["old", "received"].sha256 == sha256(b"to the end")
    assert named["QUIC", "sent"].problem == "QUIC is not decoded" and not named["QUIC", "sent"].decoded_sha256
    cut = named["cut", "received"]
    assert (cut.complete, cut.size, cut.sha256, cut.decoded_sha256) == (False, 9, None, None)
    with pytest.raises(NotKnown, match="cut short"):
        trace.transfer(cut.number)
    assert trace.transfer(cut.number, partial=True) == b"only this"


def test_the_command_lists_and_saves(shop, tmp_path):
    listed = [json.loads(line) for line in c2sr("transfers", shop.path, "--json").stdout.splitlines()]
    table, saved = c2sr("transfers", shop.path), tmp_path / "saved"
    assert sha256(TOOL).encode() in table.stdout and b"INCOMPLETE" in table.stdout and b"2 of 9" in table.stderr
    assert c2sr("transfers", shop.path, "--save", 1, "-o", saved).returncode == 0
    assert (saved.read_bytes(), saved.stat().st_mode & 0o777) == (TOOL, 0o600)
    cut = next(each["number"] for each in listed if each["url"] and not each["complete"])
    assert c2sr("transfers", shop.path, "--save", cut, "-o", saved).returncode == 2
    assert c2sr("transfers", shop.path, "--save", cut, "-o", saved, "--force").returncode == 1
    assert saved.read_bytes() == b"only this"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("packed", [["TLS", "HTTP/2", "gzip"]]),
        ("open", [["TLS", "HTTP/2", "br"]] * 9 + [["TLS"]]),
        ("stolen", [["TLS", "HTTP/2", "base64"]]),
        ("masked", [["TLS", "WebSocket"]] * 3),
        ("chunked", [["HTTP"]]),
    ],
)
def test_search_looks_beneath_and_lists_each_place_once(trace, words, expected):
    def in_streams(found):
        return [hit.under for hit in found.hits if hit.resource and hit.resource.startswith("tcp:")]

    found = trace.search(f"the {words} words")
    assert in_streams(found) == expected
    assert found.unread_streams == 2 and "QUIC is not decoded" in found.caveats[-1]
    assert not in_streams(trace.search(f"the {words} words", wire=True))


@pytest.mark.parametrize(
    ("test", "peers"),
    [
        (f"tls.sni == {HOST.upper()}", {"h2", "https", "wss", "mail"}),
        (f"http.host == {HOST}", {"h2", "https", "wss", "http"}),
        ("http.path == /page", {"h2"}),
        ('http.path contains "id=7"', {"h2"}),
        ("http.method != GET", {"h2"}),
        ("http.status >= 400", {"h2"}),
        ("http.status != 200", {"h2", "wss"}),
        ('decoded contains "the stolen words"', {"h2"}),
        ('decoded matches "late PASSWORD|second stage"', {"mail", "wss"}),
        ('decoded contains "only this"', {"http"}),
    ],
)
def test_filter_fields(shop, trace, test, peers):
    caveats = []
    events = list(trace.events(test, on_caveat=caveats.append))
    assert {event.resource for event in events} == {shop.peers[name] for name in peers}
    assert len(caveats) == 1 and caveats[0].startswith("2 of ")
    columns = Columns(shop.recording.model)
    assert columns.id[Filter(test).apply(columns)].tolist() == [event.id for event in events]


def test_a_field_leaves_out_a_connections_other_requests(shop, trace):
    sends = [e.id for e in trace.events("http.path == /gone and call in {write sendto}", on_caveat=quiet)]
    assert sends == trace.automaton(shop.peers["h2"]).states[2].events


def test_values_are_completed(trace):
    vocabulary = Vocabulary(trace._columns)
    for typed, expected in (("tls.sni == ", HOST), ("http.path == /to", "/tool"), ("http.status == 4", "404")):
        assert [entry.text.strip('"') for entry in complete(typed, len(typed), vocabulary).entries] == [expected]


def test_a_large_trace_gives_the_same_in_small_batches(shop, trace, monkeypatch):
    expected = trace.transfers(on_caveat=quiet)
    monkeypatch.setattr(library, "MAX_SMALL_RECORDS", 0)
    monkeypatch.setattr(traffic, "_BATCH_BYTES", 1)
    assert Trace(shop.path).transfers(on_caveat=quiet) == expected
    monkeypatch.setattr(traffic, "MAX_CONVERSATION_BYTES", 30_000)
    tool = Trace(shop.path).transfers(on_caveat=quiet)[0]
    assert not tool.complete and tool.problem.startswith("only its first")


def test_damaged_conversations_give_no_traceback(shop):
    model, chance = shop.recording.model, random.Random(3)
    wires = [talk for peer in shop.peers.values() for talk in model.resource(peer).conversations]
    talks = wires + [layers.clear for wire in wires if (layers := peel(wire, model.keys)).is_decrypted]
    for _ in range(400):
        talk = replace(chosen := chance.choice(talks), messages=list(chosen.messages))
        message = talk.messages[at := chance.randrange(len(talk.messages))]
        data, place = message.data.slice(), chance.randrange(min(message.data.size, chance.choice([12, 200])))
        data.put(place, Content(1) if chance.random() < 0.2 else Content.of(chance.randbytes(1)))
        talk.messages[at] = message._replace(data=data)
        del talk.messages[chance.randrange(at + 1, 2 * len(talk.messages) + 1) :]
        layers = peel(talk, model.keys)
        decoded = layers.decode()
        assert all(exchange.transition and exchange.state for exchange in spoken_exchanges(layers, decoded))
        assert all(cargo.content.complete or cargo.flaw for cargo in cargoes(layers, decoded))
        texts = Texts(layers, decoded, quiet)
        assert all(text.messages for text in texts) and (data.complete or texts.unread)


def test_a_tunnel_through_a_proxy_is_decoded(tmp_path):
    context = server_context(certificate(tmp_path))

    def serve():
        with listener.accept()[0] as link:
            link.recv(4096)
            link.sendall(b"HTTP/1.1 200 Tunnel\r\n\r\n")
            with context.wrap_socket(link, True) as inner:
                inner.recv(4096)
                inner.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(PAGE), PAGE))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        proxy = f"127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=serve, daemon=True).start()
        trace = Trace(Recording(tmp_path, ["curl", "-sk", "--proxy", proxy, f"https://{HOST}/inner"]).path)
    assert labels(trace, f"tcp:{proxy}") == [(f"CONNECT {HOST}:443", "200 Tunnel"), ("GET /inner", "200 OK")]
    assert [(each.url, each.sha256) for each in trace.transfers()] == [(f"https://{HOST}/inner", sha256(PAGE))]


def test_a_static_program_is_named_as_one(tmp_path):
    for flags, ending in ((["-static"], "can take none from that"), ([], NO_KEYS)):
        program = Content.of(compiled("ticket.c", tmp_path, *flags).read_bytes())
        assert why_no_keys(Header([], b"/", 0), Image("ticket"), program).endswith(ending)


GO = """package main
import ("crypto/tls"; "os")
func main() {
    link, _ := tls.Dial("tcp", os.Args[1], &tls.Config{InsecureSkipVerify: true})
    link.Write([]byte("GET /page HTTP/1.0\\r\\n\\r\\n"))
    link.Read(make([]byte, 99))
}
"""


@pytest.mark.parametrize("way", ["--no-tls-keys", "is a Go program"])
def test_a_connection_without_keys_says_why(tmp_path, way):
    with secured(Site({"/page": PAGE}), certificate(tmp_path)) as site:
        command, flags = ["curl", "-sko", os.devnull, f"https://127.0.0.1:{site.port}/page"], [way]
        if "Go" in way:
            if not shutil.which("go"):
                pytest.skip("Go is not installed")
            (tmp_path / "fetch.go").write_text(GO)
            subprocess.run(
                ["go", "build", "fetch.go"], cwd=tmp_path, env={"HOME": tmp_path, **ENV, **os.environ}, check=True
            )
            command, flags = [tmp_path / "fetch", f"127.0.0.1:{site.port}"], []
        trace = Trace(Recording(tmp_path, command, flags=flags).path)
    found = trace.search("GET /page")
    assert not [hit for hit in found.hits if hit.conversation]
    assert found.unread_streams == 1 and way in found.caveats[-1]
    with pytest.raises(NotKnown, match=way):
        trace.cat(site.resource, direction="received", decoded=True)
    assert all(way in each.problem for each in trace.transfers(on_caveat=quiet))
    if "Go" not in way:
        other = [*command[:-1], "--tls-max", "1.2", command[-1]]
        assert way in trace.reconstruct(command=other, attempts=1).deciding.cause.message
