"""The search across all contents, against what real programs planted and against the whole model."""

import json
import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import c2sr
import incidents
from bombs import BOMBS
from c2sr.index.columns import IndexColumns
from c2sr.index.index import Index
from c2sr.index.search.hits import Needle
from c2sr.index.search.run import search
from c2sr.index.search.runs import Run
from c2sr.model.builder import build
from c2sr.model.history import Origin
from c2sr.syscalls.table import Family
from c2sr.trace.reader import Trace
from incidents import PROGRAMS, PYTHON, Recording, Site, compiled
from test_index import churned


@pytest.fixture(scope="module")
def haystack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("needles")
    (work := folder / "work").mkdir()
    (work / "page").write_bytes(b"<page>".ljust(5000, b".") + b"<middle>".ljust(2000, b".") + b"</page>")
    (work / "log").write_bytes(b"old and ")
    (work / "patched").write_bytes(b"0123456789")
    program = (PROGRAMS / "needles.py").read_text()
    recording = Recording(folder, [PYTHON, "-IS", "-", 1, folder / "planted"], stdin=program.encode())
    recording.planted = [(text[::-1], *rest) for text, *rest in json.loads((folder / "planted").read_text())]
    recording.opened = c2sr.Trace(recording.path)
    return recording


def test_each_planted_needle_is_found_once_where_it_lies(haystack):
    assert len(haystack.planted) == 18
    for needle, ways, name, offset in haystack.planted:
        resource = name if ":" in name else haystack.name(name)
        hits = [hit for hit in haystack.opened.search(needle).hits if hit.resource == resource]
        assert [(hit.where, hit.offset) for hit in hits] == [(way, offset) for way in ways], (needle, name)
        for hit in hits:
            where = {"conversation": hit.conversation, "direction": hit.where} if hit.conversation else {}
            content = haystack.opened.cat(resource, at=hit.event, **where)
            assert content[offset - len(hit.before) :].startswith(hit.before + needle.encode() + hit.after)


def places(data, needle, ignore_case):
    data, needle = (data.lower(), needle.lower()) if ignore_case else (data, needle)
    at = data.find(needle)
    while at >= 0:
        yield at
        at = data.find(needle, at + len(needle))


def in_streams(model, needle, ignore_case):
    return sorted(
        (resource.name, talk.number, "sent" if sent else "received", at)
        for resource in model.resources
        for talk in resource.conversations
        for sent in (False, True)
        for at in places(talk.content(sent).read(), needle, ignore_case)
    )


def stream_hits(hits):
    return sorted((hit.resource, hit.conversation, hit.where, hit.offset) for hit in hits if hit.conversation)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.text("abAB\n", min_size=3, max_size=5).map(str.encode), st.booleans())
def test_streams_agree_with_the_whole_model(haystack, needle, ignore_case):
    hits = haystack.opened.search(needle, ignore_case=ignore_case).hits
    assert stream_hits(hits) == in_streams(haystack.model, needle, ignore_case)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.text("abA", max_size=50).map(str.encode)), st.text("abA", min_size=1, max_size=4), st.booleans())
def test_the_split_makes_no_difference(pieces, text, ignore_case):
    run, whole = Run(Needle(text.encode(), ignore_case)), b"".join(pieces)
    found = [each for piece in pieces for each in run.feed(run.end, piece)]
    assert [each.offset for each in found] == list(places(whole, text.encode(), ignore_case))
    assert all(whole[f.offset - len(f.before) :].startswith(f.before + f.match + f.after) for f in found)


def test_what_random_calls_wrote_agrees_with_the_whole_model(tmp_path):
    path, chance = churned(tmp_path, 0, 1200), random.Random(0)
    model, trace = build(Trace.open(path)), c2sr.Trace(path)
    edges = []
    for event in model.events:
        history = event.node and event.node.history
        if not (history and event.family in (Family.WRITE, Family.TRANSFER) and event.data and event.data.size):
            continue
        if any(version.origin in (Origin.OUTSIDE, Origin.SEEN) for version in history.versions):
            continue  # the bytes beside the write became known only later
        held = history.at(event.id).head(1 << 20)
        for start in (event.offset - 4, event.offset + event.data.size - 4):
            needle = held[max(start, 0) : start + 8]
            # Of matches that overlap only one is listed, and zeros may be a hole.
            if len(needle) == 8 and all(needle) and held.find(needle, max(start - 7, 0)) == start:
                edges.append((event, needle, start))
    for event, needle, start in chance.sample(edges, min(len(edges), 8)):
        hits = [hit for hit in trace.search(needle).hits if hit.where == "written"]
        assert (event.id, event.resource.name, start) in [(hit.event, hit.resource, hit.offset) for hit in hits]
        for hit in hits:
            assert model.event(hit.event).node.history.at(hit.event).read(hit.offset, hit.offset + 8) == needle
    assert edges


def test_streams_that_the_kernel_moved(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/source").write_bytes(b"0123456789")
    with Site({"/page": b"~(page)~" * 20}) as site:
        script = f"{compiled('messages.c', tmp_path)}; {PYTHON} -IS {PROGRAMS / 'spliced.py'} {site.port}"
        recording = Recording(tmp_path, script)
    trace = c2sr.Trace(recording.path)
    for needle in (b"onetwo", b"4XYZ raw", b")~~(", b"GET /page", b"a gift", b"empty\nlate"):
        expected = in_streams(recording.model, needle, False)
        assert expected and stream_hits(trace.search(needle).hits) == expected, needle


def test_another_process_finds_the_same(haystack):
    columns, here, there = IndexColumns(Index(haystack.trace)), [], []
    coverages = (
        search(columns, Needle(b"copied:<"), here.append),
        search(columns, Needle(b"copied:<"), there.append, apart=True),
    )
    assert here and here == there and coverages[0] == coverages[1]


def test_no_match_spans_unknown_bytes_and_the_search_says_what_it_lacks(tmp_path):
    with open(tmp_path / "large", "wb") as file:
        file.write(b"QUIETxxLOUD")
        file.truncate(200 << 20)
    script = """if 1:
        import os, socket
        fd = os.open("../large", 0); os.pread(fd, 5, 0); os.pread(fd, 4, 7)
        server = socket.create_server(("127.0.0.1", 0))
        ours, theirs = socket.create_connection(server.getsockname()), server.accept()[0]
        ours.sendall(b"NORTHxxSOUTH".lower())
        theirs.recv(5); theirs.recv(2, socket.MSG_TRUNC); theirs.recv(5)
    """
    trace = c2sr.Trace(Recording(tmp_path, [PYTHON, "-ISc", script]).path)
    for needle in (b"QUIETLOUD", b"QUIET\0\0LOUD", b"QUIETxxLOUD", b"northsouth", b"north\0\0south"):
        assert not trace.search(needle).hits
    assert [(hit.where, hit.offset) for hit in trace.search("QUIET").hits] == [("read", 0)]
    assert [hit.where for hit in trace.search("northxxsouth").hits] == ["sent"]
    found = trace.search("xxLOUD")
    assert not found.hits and "2 B of unknown bytes" in found.caveats[0] and "not stored whole" in found.caveats[0]
    assert [(hit.where, hit.offset, hit.before) for hit in trace.search("south").hits if hit.where == "received"] == [
        ("received", 7, b"")
    ]


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    script = r"export MARK=$(printf 'Va%s' lue7); /bin/echo one two; env true; printf '\033[2J%s' blank > f; cat f f"
    return Recording(tmp_path_factory.mktemp("shell"), script)


def test_command_lines_environments_and_libraries_are_listed_once(shell):
    trace = c2sr.Trace(shell.path)
    echo = next(trace.events("argv == two"))
    assert [(h.event, h.where) for h in trace.search("echo one two").hits] == [(1, "argv"), (echo.id, "argv")]
    assert [(h.event, h.where) for h in trace.search("mark=value7", ignore_case=True).hits] == [(echo.id, "env")]
    assert not trace.search("mark=value7").hits
    starts = [hit.resource for hit in trace.search(b"\x7fELF").hits if hit.offset == 0]
    assert len(starts) == len(set(starts)) and None not in starts and any("libc.so" in name for name in starts)


def test_the_command(shell):
    done = incidents.c2sr("search", shell.path, "--hex", "1b 5b 32 4a 62", "--json")
    hits = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0 and b"searched only as they are" in done.stderr
    assert [(hit["resource"], hit["offset"]) for hit in hits] == [(shell.name("f"), 0), ("stdout", 8), ("stdout", 17)]
    done = incidents.c2sr("search", shell.path, "2Jblank", "--limit", "2")
    assert len(done.stdout.splitlines()) == 3 and b"\x1b" not in done.stdout and b"limit of 2 hits" in done.stderr
    done = incidents.c2sr("search", shell.path, "nowhere at all")
    assert (done.returncode, done.stdout) == (1, b"") and b"0 hits" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([""], "nothing to search"),
        (["--hex", "7g"], "g is no hex"),
        (["--hex", "7f4"], "two hex"),
        (["x" * 5000], "limit"),
    ],
)
def test_a_bad_needle(shell, words, message):
    done = incidents.c2sr("search", shell.path, *words)
    assert done.returncode == 2 and message in os.fsdecode(done.stderr)


def test_an_endless_hole_is_not_read(tmp_path):
    (tmp_path / "t").write_bytes(BOMBS["an_endless_hole"]())
    assert not c2sr.Trace(tmp_path / "t").search(b"z\0").hits
