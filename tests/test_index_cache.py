"""The index's cache is never stale and never needed, and large traces are answered or refused without the model."""

import json
import os
import stat
import subprocess
import sys

import pytest
import zstandard

import c2sr
from c2sr.errors import Error
from c2sr.index import cache, index, indexer, store
from c2sr.index.index import Index
from c2sr.trace import format
from c2sr.trace.format import Frame
from c2sr.trace.packing import pack_heads
from c2sr.trace.reader import Trace
from c2sr.trace.records import HEAD
from incidents import ENV
from incidents import c2sr as command
from test_trace import WHOLE, chained, forged, frame, frames_of

HEADER, *BODY, SEAL = frames_of(WHOLE)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(index, "CACHED_RECORDS", 0)
    return tmp_path / "cache/c2sr/index"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "t.c2sr").write_bytes(WHOLE)
    return tmp_path / "t.c2sr"


def opened(path):
    return Index(Trace.open(path, lazy=True))


def answers(path):
    trace = c2sr.Trace(path)
    return trace.info(), trace.processes(), list(trace.events()), list(trace.events("data contains page or source"))


def waits(ids):
    """A frame of records."""
    return frame(Frame.RECORDS, pack_heads(b"".join(HEAD.pack(n, n * n, *[0] * 8, 7, 7, 7, 0, 0) for n in ids)))


def test_the_second_opening_reads_a_private_file(folder, path):
    first = answers(path)
    assert opened(path).was_cached and answers(path) == first
    assert [stat.S_IMODE(each.stat().st_mode) for each in (folder.parent, folder, *folder.iterdir())] == [
        0o700,
        0o700,
        0o600,
    ]


def test_odd_values_survive_the_cache(folder, path):
    for seed in range(10):
        path.write_bytes(chained(forged(seed)))
        assert answers(path) == answers(path) and opened(path).was_cached


def test_a_changed_trace_gets_its_own_index(folder, path):
    changes = {
        "": WHOLE,
        "no seal": chained([HEADER, *BODY]),
        "cut off": WHOLE[:-9],
        "follow its seal": WHOLE + b"x",
        "does not match": WHOLE[:-9] + bytes([WHOLE[-9] ^ 1]) + WHOLE[-8:],
    }
    for flaw, data in [*changes.items(), ("", chained(forged(1)))]:
        path.write_bytes(data)
        os.utime(path, (1, 1))
        built, again = opened(path), opened(path)
        assert not built.was_cached and again.was_cached
        assert flaw in again.flaw and again.flaw == Trace.open(path).flaw


def test_a_malformed_trace_is_looked_at_each_time(folder, path):
    path.write_bytes(chained([HEADER, *BODY, frame(Frame.RECORDS, b"\x09\0\0\0"), SEAL]))
    assert all(
        "malformed" in each.flaw and len(each) == 167 and not each.was_cached for each in map(opened, [path] * 2)
    )


def test_other_code_does_not_use_it(folder, path, monkeypatch):
    opened(path)
    monkeypatch.setattr(cache, "_code", lambda: b"a later release")
    assert not opened(path).was_cached


def test_a_damaged_cache_is_replaced(folder, path):
    expected, (file,) = answers(path), folder.iterdir()
    good = file.read_bytes()
    flips = (good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :] for at in range(0, len(good), len(good) // 20))
    for bad in (b"", good[:30], good[:-1], good + b"x", *flips):
        file.unlink()
        file.touch(0o600)
        file.write_bytes(bad)
        assert not opened(path).was_cached and opened(path).was_cached
    assert answers(path) == expected


def test_what_others_could_write_is_not_used(folder, path):
    opened(path)
    next(folder.iterdir()).chmod(0o666)
    assert not opened(path).was_cached
    folder.chmod(0o777)
    assert not opened(path).was_cached


def test_it_works_where_nothing_can_be_stored(folder, path, monkeypatch):
    expected = answers(path)
    for place in (path, "/proc/nowhere", "relative"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(place))
        monkeypatch.delenv("HOME", raising=False)
        assert answers(path) == expected and not opened(path).was_cached


def test_the_least_recently_used_go(folder, path, monkeypatch):
    def visit(number):
        path.write_bytes(WHOLE + b"x" * number)
        for file in folder.glob("*"):
            os.utime(file, (0, file.stat().st_mtime - 10))
        return opened(path).was_cached

    visit(1)
    monkeypatch.setattr(cache, "MAX_BYTES", next(folder.iterdir()).stat().st_size * 5 // 2)
    assert [visit(number) for number in (2, 1, 3, 1, 2)] == [False, True, False, True, False]
    assert len(list(folder.iterdir())) == 2


def test_a_trace_too_large_for_the_model_is_answered_but_not_reconstructed(path, monkeypatch):
    small = c2sr.Trace(path)
    expected = answers(path), small.resources(), small.cat("kept"), small.cat("./conf")
    monkeypatch.setattr(format, "MAX_LOADED_RECORDS", 100)
    large = c2sr.Trace(path)
    assert (answers(path), large.resources(), large.cat("kept"), large.cat("./conf")) == expected
    with pytest.raises(Error, match="no event 9999"):
        large.cat("kept", at=9999)
    with pytest.raises(Error, match="too large to be held in memory"):
        large.reconstruct()


def test_a_bomb_of_records_or_entries_is_refused(path):
    records = frame(Frame.RECORDS, pack_heads(bytes(HEAD.size * 200_000)))
    entries = Frame.ENTRIES, zstandard.compress(bytes(30 << 20)), 30 << 20
    for bomb, reason in ((records, "too many records"), (entries, "of entries")):
        path.write_bytes(chained([HEADER, *[bomb] * 100, SEAL]))
        with pytest.raises(Error, match=reason):
            c2sr.Trace(path)


def test_records_that_keep_changing_frames_are_refused(path, monkeypatch):
    path.write_bytes(chained([HEADER, *(waits(range(start, 4000, 20)) for start in range(20)), SEAL]))
    assert opened(path).columns["id"].tolist() == list(range(4000))
    monkeypatch.setattr(store, "HELD_BYTES", 100_000)
    monkeypatch.setattr(store, "_FREE_BYTES", 0)
    with pytest.raises(Error, match="too far out of order"):
        opened(path)


def test_a_model_that_outgrows_its_memory_is_refused(path, monkeypatch):
    monkeypatch.setattr(indexer, "MAX_MODEL_BYTES", -1 << 40)
    with pytest.raises(Error, match="too many paths"):
        opened(path)


def test_the_commands_share_the_cache(path, tmp_path):
    path.write_bytes(chained([HEADER, waits(range(1, index.CACHED_RECORDS + 1)), SEAL]))
    env = ENV | {"HOME": str(tmp_path)}
    assert json.loads(command("info", "--json", path, env=env).stdout)["calls"] == index.CACHED_RECORDS
    (file,) = (tmp_path / ".cache/c2sr/index").iterdir()
    inode = file.stat().st_ino
    assert json.loads(command("events", "--json", path, "--filter", "id == 77", env=env).stdout)["time_ns"] == 77 * 77
    assert file.stat().st_ino == inode


def test_a_small_trace_needs_no_numpy(path):
    script = """
import sys, c2sr, c2sr.cli.reconstruct, c2sr.reconstruct.search
trace = c2sr.Trace(sys.argv[1])
trace.flaw, trace.cat("kept"), trace.resources()
assert "c2sr.index.index" not in sys.modules
trace.info(), trace.processes(), list(trace.events())
assert "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, path], check=True)
