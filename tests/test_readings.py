"""Automata, followed streams, versions, differences and decoding, on the command line and in Python."""

import base64
import gzip
import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c2sr import Error, NotKnown, Trace, record_demo
from c2sr.figures.automaton import Fold, lay_out
from c2sr.figures.tree import Tree
from c2sr.index import excerpts, library
from c2sr.model import decoding, differences
from c2sr.model.content import Content
from c2sr.model.decoding import payloads
from c2sr.model.differences import compare
from c2sr.model.following import turns
from c2sr.model.paging import Pages
from incidents import PYTHON, Recording, Site, c2sr

QUICK = settings(max_examples=150, deadline=None, derandomize=True, database=None)
STAGE = b"#!/bin/sh\necho a harmless second stage\n"
CLIENT = """
import http.client, os, socket, sys
def talk(*paths):
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    for path in paths:
        connection.request("GET", path), connection.getresponse().read()
talk("/hello", "/stage"), talk("/hello", "/count"), talk("/hello", "/count")
for n in range(20):
    talk(f"/fan/{n}")
with socket.create_server("/".join([os.getcwd(), "s"]), family=socket.AF_UNIX) as server:
    client = socket.socket(socket.AF_UNIX)
    client.connect(server.getsockname())
    served = server.accept()[0]
    served.send(b"peeked, then read"), client.recv(6, socket.MSG_PEEK), client.send(b"\\x1b[2J"), client.recv(99)
for text in (b"one\\ntwo\\n", b"one\\n2\\n"):
    with open("note", "wb") as file:
        file.write(text)
"""


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    counts = iter([b"1", b"2"])
    pages = {"/hello": b"hi", "/stage": base64.encodebytes(gzip.compress(STAGE)), "/count": lambda: next(counts)}
    with Site(pages) as site:
        recording = Recording(tmp_path_factory.mktemp("visits"), [PYTHON, "-SI", "-c", CLIENT, site.port])
    recording.peer = site.resource
    return recording


def test_an_automaton_merges_only_what_is_equal(visits):
    states = [json.loads(line) for line in c2sr("automaton", visits.path, visits.peer, "--json").stdout.splitlines()]
    assert [(s["parent"], s["request"], s["conversations"]) for s in states[:4]] == [
        (0, "GET /hello", [1, 2, 3]),
        (1, "GET /stage", [1]),
        (1, "GET /count", [2]),
        (1, "GET /count", [3]),
    ]
    alone = Trace(visits.path).automaton(visits.peer, conversation=3)
    assert [state.events for state in alone.states] == [states[0]["events"][2:], states[3]["events"]]
    assert alone.left_out is None


def test_the_demo_has_lookups_that_merge_and_an_advert_that_decodes(tmp_path):
    trace = Trace(record_demo(tmp_path).path)
    streams = [resource for resource in trace.resources() if resource.conversations]
    names = next(resource.name for resource in streams if resource.conversations[0].protocol == "dns")
    lookups = {state.request: len(state.conversations) for state in trace.automaton(names).states}
    assert len(lookups) == 4 and lookups["A news.test"] == 4
    assert trace.cat(names, conversation=1, direction="sent", decoded=True) == b"A news.test\n"
    advertiser = next(resource.name for resource in streams if resource.label == "cdn.ads.test")
    stage = next(resource.name for resource in trace.resources() if resource.name.endswith("/.cache/update"))
    assert trace.payloads(advertiser, direction="received")[-1].data == trace.cat(stage)
    for resource in streams:
        assert trace.automaton(resource.name).left_out is None
        total = sum(talk.sent + talk.received for talk in resource.conversations)
        assert sum(turn.size for turn in trace.follow(resource.name)) == total


def test_unknown_bytes_are_never_merged(visits):
    talks = visits.model.resource(visits.peer).conversations[1:3]
    kept = [talk.messages for talk in talks]
    try:
        for talk in talks:
            talk.messages = [message._replace(data=Content(message.data.size)) for message in talk.messages]
        assert len(Tree(talks).start.children) == 2
    finally:
        for talk, messages in zip(talks, kept, strict=True):
            talk.messages = messages


def test_a_fan_is_folded_but_for_what_must_show(visits):
    tree = Tree(visits.model.resource(visits.peer).conversations)
    for shown, labels in (
        ((), ["15 more branches"]),
        ([tree.start.children[12]], ["6 more branches", "8 more branches"]),
    ):
        for columns in (1, 20):
            figure = lay_out(tree, shown, columns)
            assert [node.shows.label for node in figure.nodes if isinstance(node.shows, Fold)] == labels
            assert len({(node.row, node.column) for node in figure.nodes}) == len(figure.nodes)
            assert figure.side_by_side == (columns > 1)


def test_a_followed_stream_has_each_byte_once_and_is_safe_to_print(visits):
    name = f"unix:{visits.name('s')}"
    said = [(turn.direction, turn.offset, turn.data) for turn in Trace(visits.path).follow(name, conversation=1)]
    assert said == [("received", 0, b"peeked"), ("sent", 0, b"\x1b[2J"), ("received", 6, b", then read")]
    printed = c2sr("follow", visits.path, name, "--conversation", 1, "--direction", "sent").stdout
    assert printed.splitlines()[1:] == [b"> \\x1b[2J"]


@pytest.mark.parametrize("page_bytes", [1, 7, 64, 100, 8192])
def test_pages_hold_every_byte_once(visits, page_bytes):
    found = turns(visits.model.resource(visits.peer).conversations[0])
    pages = Pages(found, page_bytes)
    parts = [turn.content.read(*part) for page in range(pages.count) for turn, _, part in pages.on_page(page)]
    assert b"".join(parts) == b"".join(turn.content.read() for turn in found)


@pytest.mark.parametrize("is_small", [True, False])
def test_versions_and_their_differences(visits, monkeypatch, is_small):
    monkeypatch.setattr(library.Library, "is_small", is_small)
    monkeypatch.setattr(excerpts, "MAX_PASSED_VERSIONS", 2)
    trace, write = Trace(visits.path), visits.events("write", "note")[0]
    versions = trace.versions("note")
    assert [(v.origin, v.size) for v in versions] == [("created", 0), ("written", 8), ("resized", 0), ("written", 6)]
    assert (versions[1].event, versions[1].pid, versions[1].time_ns) == (write.id, write.process.pid, write.time)
    assert trace.diff("note", 2).lines == ["@@ -1,2 +1,2 @@", " one", "-two", "+2"]
    assert trace.diff("note", 1, 3).same


def test_the_commands_say_what_is_wrong(visits):
    done = c2sr("diff", visits.path, "note", 2, 4)
    assert done.returncode == 1 and done.stdout.endswith(b"-two\n+2\n")
    assert len(c2sr("versions", visits.path, "note").stdout.splitlines()) == 5
    for words, status, reason in (
        (("diff", "note", 9), 2, b"versions 1 to 4"),
        (("versions", visits.peer), 2, b"has no versions"),
        (("follow", "note"), 2, b"is no stream"),
        (("automaton", visits.peer, "--conversation", 0), 2, b"conversations 1 to 23"),
        (("cat", "note", "--decoded"), 1, b"no HTTP body, gzip or base64"),
    ):
        done = c2sr(words[0], visits.path, *words[1:])
        assert (done.returncode, done.stdout) == (status, b"") and reason in done.stderr


def test_cat_decodes_and_says_how(visits):
    done = c2sr("cat", visits.path, visits.peer, "--conversation", 1, "--direction", "received", "--decoded")
    assert done.stdout == b"hi" + STAGE and re.search(rb"output 2-41: HTTP body .* base64 .* gzip", done.stderr)
    trace, which = Trace(visits.path), {"conversation": 1, "direction": "received"}
    assert trace.cat(visits.peer, decoded=True, **which) == done.stdout
    body = trace.payloads(visits.peer, **which)[1].steps[0]
    assert gzip.decompress(base64.b64decode(trace.cat(visits.peer, **which)[body.start : body.end])) == STAGE


def chunked(data):
    chunks = (data[at : at + 7] for at in range(0, len(data), 7))
    body = b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)
    return b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + body + b"0\r\n\r\n"


@QUICK
@given(
    st.lists(
        st.sampled_from([gzip.compress, base64.b64encode, base64.encodebytes, base64.urlsafe_b64encode]), max_size=5
    ),
    st.text("abc ?>~\n", max_size=200),
)
def test_nested_wrappings_come_off(wrappings, text):
    data = wrapped = STAGE + text.encode()
    for wrap in wrappings:
        wrapped = wrap(wrapped)
    found = payloads(Content.of(chunked(wrapped) * 2))
    assert [(p.data, len(p.steps), p.flaw) for p in found] == [(data, len(wrappings) + 1, None)] * 2


def test_base64_within_text_is_found_and_paths_are_not_taken_for_it():
    text = b'PATH=/usr/local/share/applications/Something; run("%s") # DescriptorTableEntry' % base64.b64encode(STAGE)
    (found,) = payloads(Content.of(text))
    assert found.data == STAGE and text[found.steps[0].start : found.steps[0].end] == base64.b64encode(STAGE)


def test_nothing_is_decoded_across_unknown_bytes():
    content = Content.of(base64.b64encode(STAGE * 4))
    content.put(40, Content(4))
    (found,) = payloads(content)
    assert found.data == STAGE[:30] and "unknown" in found.flaw
    with pytest.raises(NotKnown):
        payloads(content.slice(40))


def test_bombs_and_damage_are_named(monkeypatch):
    monkeypatch.setattr(decoding, "MAX_OUTPUT_BYTES", 1 << 20)
    deep, packed = STAGE, gzip.compress(random.Random(1).randbytes(999))
    for _ in range(20):
        deep = gzip.compress(deep)
    for data, flaw in (
        (gzip.compress(gzip.compress(bytes(8 << 20))), "after 1 MiB"),
        (deep, "after 8 steps"),
        (packed[:500], "cut short"),
        (packed[:-8] + bytes(8), "damaged"),
        (chunked(b"x") * 1500, "after 1,000 payloads"),
        (b"HTTP/1.1 200 OK\r\nContent-Encoding: lzw\r\nContent-Length: 1\r\n\r\nx", "said to be lzw"),
    ):
        last = payloads(Content.of(data))[-1]
        assert flaw in last.flaw and len(last.data) <= 1 << 20
    with pytest.raises(Error, match="too much"):
        payloads(Content.zeros(1 << 40))
    monkeypatch.setattr(decoding, "MAX_LOOKS", 100)
    with pytest.raises(Error, match="over 100 messages"):
        payloads(Content.of(b"GET / HTTP/1.1\n\n" * 101))


@QUICK
@given(st.binary(max_size=8), st.integers(0, 200), st.integers(0, 8))
def test_a_mangled_message_is_decoded_or_refused(noise, at, removed):
    message = chunked(base64.encodebytes(gzip.compress(STAGE, mtime=0)))
    mangled = message[:at] + noise + message[at + removed :]
    try:
        assert all(0 <= p.steps[0].start < p.steps[0].end <= len(mangled) for p in payloads(Content.of(mangled)))
    except NotKnown as error:
        assert "to decode" in str(error)


def partly_known(values):
    return Content.joined(Content(1) if value is None else Content.of(bytes([value])) for value in values)


@QUICK
@given(*[st.lists(st.sampled_from([0, 1, None]), max_size=12)] * 2)
def test_an_unknown_byte_is_neither_equal_nor_different(old, new):
    difference = compare(partly_known(old), partly_known(new))
    kinds = {at: change.kind for change in difference.ranges for at in range(change.start, change.end)}
    for at, pair in enumerate(zip(old, new, strict=False)):
        assert kinds.get(at) == ("unknown" if None in pair else "changed" if pair[0] != pair[1] else None)
    assert (difference.same is True) == (old == new and None not in old)


@QUICK
@given(*[st.lists(st.sampled_from("abcd"), max_size=30)] * 2, st.sampled_from([0, 40, 10**6]))
def test_a_unified_diff_turns_one_version_into_the_other(old, new, steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(differences, "_MATCHING_STEPS", steps)
        lines = compare(*(Content.of("".join(f"{line}\n" for line in each).encode()) for each in (old, new))).lines
    made, at = [], 0
    for line in lines:
        if header := re.match(r"@@ -(\d+),(\d+)", line):
            start = int(header[1]) - (header[2] != "0")
            made, at = made + old[at:start], start
            continue
        assert line[0] == "+" or old[at] == line[1:]
        made, at = made + [line[1:]] * (line[0] != "-"), at + (line[0] != "+")
    assert made + old[at:] == new


def test_a_log_too_long_to_split_is_still_compared_by_line():
    log = b"a line\n" * 1_000_000
    lines = compare(Content.of(log), Content.of(log + b"last")).lines
    assert lines == ["@@ -999998,3 +999998,4 @@", *[" a line"] * 3, "+last", "\\ No newline at end of file"]


def test_a_comparison_says_where_it_stopped(monkeypatch):
    monkeypatch.setattr(differences, "MAX_COMPARED_BYTES", 1 << 20)
    huge = compare(Content.zeros(1 << 50), Content.zeros(1 << 50))
    assert huge.same is None and [change.kind for change in huge.ranges] == ["not compared"]
    speckled = compare(Content.zeros(1 << 16), Content.of(b"\0\1" * (1 << 15)))
    assert len(speckled.ranges) == differences.MAX_RANGES + 1 and speckled.ranges[-1].kind == "not compared"
