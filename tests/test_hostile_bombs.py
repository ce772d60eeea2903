"""Each bomb is refused, or costs little. The kernel's limits, far above what is needed, catch one that goes off."""

import resource

import pytest

import incidents
from bombs import BOMBS
from c2sr.trace.entries import Gap
from c2sr.trace.reader import Trace
from c2sr.trace.records import Look

SEARCH = ["events", "--filter", "data contains zz"]


def _limit():
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))


@pytest.mark.parametrize(
    ("name", "command", "status", "message"),
    [
        ("empty_maps", ["info"], 0, "far more values"),
        ("empty_maps", ["verify"], 1, "far more values"),
        ("lists_within_an_entry", ["info"], 0, "far more values"),
        ("lists_that_are_only_announced", ["info"], 0, "not well-formed"),
        ("millions_of_entries", ["info"], 2, "the limit is"),
        ("millions_of_calls", ["info"], 2, "too many records"),
        ("many_large_chunks", ["verify"], 2, "the limit is"),
        ("one_chunk_over_and_over", ["resources"], 2, "comparing of files"),
        ("an_endless_hole", SEARCH, 2, "more bytes to search"),
        ("a_file_that_doubles", ["info"], 2, "copying between files"),
        ("forks_with_many_descriptors", ["info"], 2, "inherited descriptors"),
        ("an_endless_path", ["resources"], 2, "more folders"),
        ("a_link_that_is_long_and_loops", ["info"], 2, "following of links"),
        ("false_starts", ["verify"], 1, "too many places"),
        ("frames_in_no_order", ["verify"], 1, "too many places"),
    ],
)
def test_a_bomb(tmp_path, name, command, status, message):
    (tmp_path / "t").write_bytes(BOMBS[name]())
    env = incidents.ENV | {"OPENBLAS_NUM_THREADS": "1"}  # each of its threads would count towards the limit
    done = incidents.c2sr(*command, tmp_path / "t", env=env, preexec_fn=_limit)
    assert done.returncode == status and message in (done.stdout + done.stderr).decode(), done.stderr


@pytest.fixture
def collector(monkeypatch, request):
    monkeypatch.syspath_prepend(request.path.with_name("fuzz"))
    import collector

    return collector


def test_long_paths_in_looks_cannot_outgrow_a_frame(collector, tmp_path):
    looks = [collector.look(Look.CONTENT, b"x" * 48_000, file=6)] * 1000
    (tmp_path / "t").write_bytes(collector.collected(collector.joined(looks)))
    trace = Trace.open(tmp_path / "t")
    assert not trace.flaw and len(trace.of_type(Gap)) == 1000
