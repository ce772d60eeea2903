"""What the window reads of a large trace: passes in another process, which must agree with the whole model."""

import os

import pytest

from agreement import messages_of, versions_of
from c2sr.errors import Cancelled, Error
from c2sr.index import cache, library, order
from c2sr.index.index import CACHED_RECORDS, Index
from c2sr.index.library import Library, NeedsPass
from c2sr.index.order import Order
from c2sr.index.skeleton import Skeleton
from c2sr.model.versions import path_versions
from c2sr.trace.reader import Trace
from incidents import PYTHON, Recording

SCRIPT = """
import os, socket, subprocess
log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
for n in range(21_000):
    os.write(log, b"line %d\\n" % n)
with open("note", "w") as note:
    note.write("#!/bin/sh\\n")
os.chmod("note", 0o700), os.rename("note", "run"), subprocess.run(["./run"], check=True)
one, other = socket.socketpair()
os.sendfile(one.fileno(), os.open("run", os.O_RDONLY), 0, 10), other.recv(99)
socket.send_fds(one, [b"with a descriptor"], [log]), socket.recv_fds(other, 99, 1)
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return Recording(tmp_path_factory.mktemp("library"), [PYTHON, "-SI", "-c", SCRIPT])


@pytest.fixture
def large(recording, monkeypatch):
    monkeypatch.setattr(library, "MAX_SMALL_RECORDS", 0)
    model = Skeleton(Index(Trace.open(recording.path, lazy=True), apart=True))
    return Library(model, Order(model.index))


def test_an_index_is_built_apart_and_comes_through_the_cache(recording, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "save", None)  # this process must not need it
    index = Index(Trace.open(recording.path, lazy=True), apart=True)
    assert len(index) == len(recording.model.events) > CACHED_RECORDS and len(os.listdir(tmp_path / "c2sr/index")) == 1


def test_a_file_that_was_only_read_needs_no_pass(large, recording):
    program = os.path.realpath(PYTHON)
    (version,) = large.path(large.model.resource(program), patient=False).versions
    assert version.content().read() == open(program, "rb").read()  # noqa: SIM115


def test_a_written_file_takes_a_pass_and_is_then_remembered(large, recording):
    for name in ("note", "run"):
        ours, theirs = (model.resource(recording.name(name)) for model in (large.model, recording.model))
        with pytest.raises(NeedsPass):
            large.path(ours, patient=False)
        assert versions_of(large.path(ours).versions) == versions_of(path_versions(recording.model, theirs))
        assert large.path(ours, patient=False).versions


def test_very_many_versions_are_thinned_out_and_each_stays_exact(large, recording):
    found = large.path(large.model.resource(recording.name("log")))
    history = recording.model.resource(recording.name("log")).nodes[0][1].history
    assert "of its 21,001 versions" in found.note and len(found.versions) < 2002
    for version in (*found.versions[:3], found.versions[700], found.versions[-1]):
        assert version.content().read() == history.at(version.event).read()
    assert found.versions[-1].content().read().endswith(b"line 20999\n")


def test_bytes_that_follow_from_other_events(large, recording):
    theirs = recording.events("sendfile")[0].resource
    ours = large.model.resources[theirs.index]
    assert list(map(messages_of, large.conversations(ours, [1, 2], patient=False))) == list(
        map(messages_of, theirs.conversations)
    )
    assert large.program(large.model.images[-1]).read() == b"#!/bin/sh\n"


def test_a_pass_can_be_cancelled_and_notices_a_changed_trace(large, recording, tmp_path):
    def cancel(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        large.path(large.model.resource(recording.name("log")), cancel)
    (copy := tmp_path / "copy.c2sr").write_bytes(recording.path.read_bytes())
    model = Skeleton(Index(Trace.open(copy, lazy=True)))
    with open(copy, "r+b") as file:
        file.seek(copy.stat().st_size // 2)
        file.write(b"changed")
    with pytest.raises(Error, match="was changed"):
        Library(model, Order(model.index)).path(model.resource(recording.name("log")))


def test_the_order_is_by_time_and_comes_back_from_the_cache(recording, monkeypatch):
    monkeypatch.setattr(order, "_CACHED_EVENTS", 0)
    index, events = Index(Trace.open(recording.path, lazy=True)), recording.model.events
    Order(index)
    monkeypatch.setattr(order, "_sort", None)
    stored = Order(index)
    assert stored.rows.tolist() == sorted(range(len(events)), key=lambda row: events[row].time)
    for process in recording.model.processes:
        assert [events[row] for row in stored.rows_of(stored.of_process(process.index))] == process.events
    for chosen in ([0, 3], list(range(len(index.resources)))):
        touching = [row for row, e in enumerate(events) if any(r and r.index in chosen for r in (e.resource, e.source))]
        assert stored.rows_of(stored.of_resources(chosen)).tolist() == touching
