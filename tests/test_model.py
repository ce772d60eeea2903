"""The model of real recordings: descriptors, names, versions, automata and timelines."""

import os
import subprocess
import sys
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2sr.errors import Error, NotKnown
from c2sr.model import dns
from c2sr.model.automata import exchanges
from c2sr.model.builder import build
from c2sr.model.content import Content
from c2sr.model.contents import content_of
from c2sr.model.entities import Conversation, Kind, Medium, Message, Resource
from c2sr.trace.entries import Absent, PathFact
from c2sr.trace.reader import Trace
from incidents import ENV, PYTHON, Site, compiled


def python(record, script, **options):
    return record([PYTHON, "-c", f"import os\n{script}"], **options)


def test_descriptors_through_dup_fork_and_exec(record, work):
    script = """
closing, staying = (os.open(name, os.O_WRONLY | os.O_CREAT) for name in ("closing", "staying"))
os.dup2(staying, 7)
os.write(staying, b"1")
if os.fork() == 0:
    os.write(7, b"2")
    os.close(7)
    os._exit(0)
os.wait()
os.execv("/bin/sh", ["sh", "-c", "printf 3 >&7; exec 8> other; printf 4 >&8"])
"""
    recording = python(record, script)
    assert [recording.content(name).read() for name in ("staying", "closing", "other")] == [b"123", b"", b"4"]
    assert sorted(recording.events("execve")[1].image.descriptors) == [0, 1, 2, 7]


def test_paths_relative_to_a_folder_that_is_renamed(record):
    script = """
os.makedirs("a/b")
folder = os.open("a/b", os.O_RDONLY)
file = os.open("../f", os.O_WRONLY | os.O_CREAT, dir_fd=folder)
os.write(file, b"old ")
os.rename("a", "z")
os.write(file, b"new")
os.chdir(folder)
os.write(os.open("g", os.O_WRONLY | os.O_CREAT), b"here")
"""
    recording = python(record, script)
    assert [event.resource.name for event in recording.events("write")] == [
        recording.name(name) for name in ("a/f", "z/f", "z/b/g")
    ]
    assert [recording.content(name).read() for name in ("a/f", "z/f", "z")] == [b"old ", b"old new", b"b\nf\n"]


def test_links_lead_to_one_file(record, work):
    (work / "real").mkdir()
    (work / "real/f").write_text("1")
    (work / "there").symlink_to("real")
    recording = record("printf 2 >> there/f; ln real/f hard; ln -s hard soft; printf 3 >> soft; rm hard; cat real/f")
    assert recording.content("there/f").read() == recording.stdout == b"123"
    assert [event.resource.name for event in recording.events("write")[:2]] == [
        recording.name(name) for name in ("real/f", "hard")
    ]
    assert recording.content("hard").read() == b"123"


def test_versions_of_a_file_that_is_replaced_and_deleted(record, work):
    (work / "conf").write_text("first\n")
    recording = record("cat conf; echo second > conf; echo third > new; mv new conf; rm conf")
    opened, written = recording.events("openat", "conf")[0], recording.events("write", "conf")[0]
    (renamed,) = [
        event for event in recording.model.events if event.call.name.startswith("rename") and not event.result
    ]
    versions = [recording.content("conf", at).read() for at in (opened, written, renamed, None)]
    assert versions == [b"first\n", b"second\n", b"third\n", b"third\n"]
    assert (renamed.resource.name, renamed.source.name) == (recording.name("conf"), recording.name("new"))
    with pytest.raises(NotKnown, match="did not exist"):
        recording.content("new", opened)


def with_outside_change(folder, script):
    """The file f holds "old", and "newer" from when the script has printed a line and read one."""
    (folder / "f").write_text("old\n")
    command = [sys.executable, "-m", "c2sr", "record", "-o", "t.c2sr", "--", "sh", "-c", script]
    with subprocess.Popen(command, cwd=folder, env=ENV, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        (folder / "f").write_text("newer\n")
        recorder.communicate(b"\n")
    return build(Trace.open(folder / "t.c2sr"))


# The first touch makes the recorded shell wait until the snapshot is taken.
def test_a_change_from_outside_becomes_a_version(tmp_path):
    model = with_outside_change(tmp_path, "exec 3< f; touch g; cat f > /dev/null; echo; read _; cat <&3; cat f")
    reads = [event.data.read() for event in model.resource("f").events if event.data and event.data.size]
    assert reads == [b"old\n", b"newer\n", b"newer\n"]


@pytest.mark.parametrize(("then", "name"), [("stat f", "f"), ("mv f moved", "moved")])
def test_a_change_from_outside_that_is_not_read_makes_the_content_unknown(tmp_path, then, name):
    model = with_outside_change(tmp_path, f"exec 3< f; touch g; cat f > /dev/null; echo; read _; {then}")
    assert content_of(model, model.resource(name)).unknown() == [(0, 6)]


def test_hard_links_that_were_there_before(record, work):
    (work / "a").write_text("1")
    (work / "c").hardlink_to(work / "a")
    assert record("ln a b; cat a; rm b; printf 2 >> c").content("a").read() == b"12"


def test_a_fact_that_was_seen_for_a_later_call_serves_an_earlier_one(record):
    recording = record("cat /usr/share/no/such/file /bin/sh 2> /dev/null; true")
    for entry in recording.trace.entries:
        if isinstance(entry, PathFact | Absent) and entry.event:
            entry.event = recording.model.events[-1].id
    model = build(recording.trace)
    assert [r.name for r in model.resources] == [r.name for r in recording.model.resources]
    assert model.root.child(b"usr").child(b"share", 1) is not None


def test_figure_6_a_large_file_is_known_only_where_it_was_read(record, work):
    with open(work / "big", "wb") as big:
        big.write(b"A" * 20 + b"?" * 20 + b"B" * 10)
        big.truncate(1 << 30)
    recording = python(record, "f = os.open('big', 0); os.read(f, 20); os.lseek(f, 40, 0); os.read(f, 10)")
    content = recording.content("big")
    assert content.unknown() == [(20, 40), (50, 1 << 30)] and content.sha256() is None
    assert (content.read(0, 20), content.read(40, 50)) == (b"A" * 20, b"B" * 10)


def test_figure_7_the_same_request_leads_to_different_states(record):
    stock = [10]
    pages = {"/get": lambda: b"Item: %d" % stock[0], "/add": lambda: stock.append(stock.pop() + 1) or b"Success"}
    with Site(pages) as site:
        recording = record(["curl", "-s", *(site.url + path for path in ("/get", "/add", "/get"))])
    (conversation,) = recording.model.resource(site.resource).conversations
    automaton = [(e.transition, e.reply.read().partition(b"\r\n\r\n")[2]) for e in exchanges(conversation)]
    assert automaton == [("GET /get", b"Item: 10"), ("GET /add", b"Success"), ("GET /get", b"Item: 11")]
    with pytest.raises(Error, match="--direction"):
        recording.content(site.resource)


@given(st.lists(st.tuples(st.binary(min_size=1), st.binary(min_size=1)), min_size=1, max_size=4), st.randoms())
def test_an_automaton_is_indifferent_to_how_the_bytes_were_split(pairs, random):
    conversation = Conversation(Resource("tcp:127.0.0.1:1", Kind.SEQUENTIAL), 1, Medium.SOCKET)
    positions = {True: 0, False: 0}
    for sent, data in (each for pair in pairs for each in zip((True, False), pair, strict=True)):
        cuts = sorted({0, len(data), *(random.randrange(len(data)) for _ in range(3))})
        for start, end in pairwise(cuts):
            if not sent and random.random() < 0.3:
                peek = Message(None, conversation, sent, positions[sent], Content.of(data[start:]), peeked=True)
                conversation.messages.append(peek)
            conversation.messages.append(
                Message(None, conversation, sent, positions[sent], Content.of(data[start:end]))
            )
            positions[sent] += end - start
    assert [(e.request.read(), e.reply.read()) for e in exchanges(conversation)] == pairs


def test_figure_8_zones_lie_after_the_last_call_on_an_external_resource(record, work):
    with Site({}) as site:
        recording = record([compiled("ticket.c", work), site.port, ".s.n"])
    first, second = recording.model.resource("clock:realtime").zones
    assert first.anchor is second.anchor is recording.events("connect")[0], "a sleep is no anchor"
    assert 10**7 <= first.delta <= second.delta - 10**7


@given(st.binary(max_size=60))
def test_malformed_dns_is_no_lookup(tail):
    lookup = dns.parse(b"\0\0\1\0\0\1\0\0\0\0\0\0" + tail)
    assert lookup is None or not lookup.is_reply


def test_names_that_are_not_text_stay_bytes(record):
    recording = record("printf x > \"$(printf 'a\\377\\033b')\"")
    assert recording.content(os.fsdecode(b"a\xff\x1bb")).read() == b"x"
