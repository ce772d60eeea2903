"""Fuzzes the collector through a real ring. The input is the records that a hostile program logs.

Its / and /proc are folders in a temporary one. Inodes differ from run to run, so a short part stands for a stat.
"""

import atexit
import contextlib
import functools
import io
import mmap
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import c2sr
from c2sr.record.collector import Collector
from c2sr.record.ring import Ring
from c2sr.syscalls.structs import Stat
from c2sr.trace.entries import Header, Snapshot
from c2sr.trace.reader import Trace
from c2sr.trace.records import HEAD, Flag, Look, Moment, Note, Part, Record, pack, payload_size, unpack
from c2sr.trace.writer import TraceWriter
from traces import changed_record

SECRET = b"outside the root"
_FILES = ["root/a", "root/d/b", "root/empty", "root/fifo", "root/d", "root/s", "secret"]
_PATHS = [b"/a", b"/d/b", b"/empty", b"/fifo", b"/d", b"/s", b"/../secret", b"/up/secret", b"/out", b"/loop", b"/no/x"]
_LAYOUT = ("next_id", "channels_used", "head", "has_intent", "desk", "data", "channel_bytes", "max_payload")
_STAND_IN = struct.Struct("<BB8s")  # a file, and one word of its stat to replace


@functools.cache
def _world():
    folder = Path(tempfile.mkdtemp(prefix="c2sr-fuzz-"))
    atexit.register(shutil.rmtree, folder)
    for name in ("root/d", "proc/1/fd"):
        (folder / name).mkdir(parents=True)
    for name, data in {"root/a": b"a" * 5000, "root/d/b": b"b", "root/empty": b"", "secret": SECRET}.items():
        (folder / name).write_bytes(data)
    os.mkfifo(folder / "root/fifo")
    links = {"root/s": "d/b", "root/up": "..", "root/out": folder / "secret", "root/loop": "loop"}
    links |= {"proc/1/root": "../../root/d"} | {f"proc/1/fd/{fd}": folder / name for fd, name in enumerate(_FILES[:-1])}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    here = Path(__file__).parent
    subprocess.run(["gcc", "-I", here / "../../native/include", "-o", folder / "layout", here / "layout.c"], check=True)
    layout = dict(zip(_LAYOUT, map(int, subprocess.check_output([folder / "layout"]).split()), strict=True))
    return folder, SimpleNamespace(**layout), [Stat.of(os.lstat(folder / name)).pack() for name in _FILES]


def look(kind, path=b"", file=0, length=5000, own_root=0, moment=0, offset=0):
    parts = {(0, 0): path, (Part.STAT, 0): _STAND_IN.pack(file, 255, b"")}
    return pack(Record(1, 1, 0, (kind, file, offset, length, own_root, moment), 0, 1, 1, Note.LOOK, 0, parts))


def joined(records):
    return b"".join(head + payload for head, payload in records)


def seeds():
    for kind in (Look.PATH, Look.CONTENT):
        for own_root in (0, 1):
            yield joined(look(kind, path, min(file, 6), own_root=own_root) for file, path in enumerate(_PATHS))
    moments = (Moment.MAPPED, Moment.MAPPED, Moment.SYNCED, Moment.UNMAPPED)
    yield joined(look(Look.MAPPING, file=f, length=5000 - 999 * m, moment=m) for f in (0, 1, 3) for m in moments)
    parts = {(Part.DATA, 0): b"aaa", (Part.OFFSET, 0): bytes(8), (Part.LOCAL, 0): b"\0"}
    write = Record(2, 1, 0, (3, 0, 3), 3, 1, 1, 1, Flag.INTENT, parts)
    yield joined([pack(write), look(Look.INTENT), look(Look.DOOR), pack(write)])


def _records(data):
    at = 0
    while len(head := data[at : at + HEAD.size]) == HEAD.size:
        at += HEAD.size + payload_size(head)
        yield head, data[at - payload_size(head) : at]


def mutate(data, max_size, seed):
    chance = random.Random(seed)
    records, others = list(_records(data)), list(_records(b"".join(seeds())))
    for _ in range(chance.choice([1, 3, 10])):
        index = chance.randrange(len(records) + 1)
        if index == len(records) or chance.random() < 0.1:
            records.insert(index, chance.choice(others))
        else:
            records[index] = changed_record(records[index], chance.choice(others), chance)
    return joined(records[-30:])[:max_size]


def _with_real_stats(head, payload, stats):
    record = unpack(head, payload)
    for (tag, index), data in record.parts.items():
        if tag == Part.STAT and len(data) == _STAND_IN.size:
            file, word, value = _STAND_IN.unpack(data)
            real = stats[file % len(stats)]
            record.parts[tag, index] = (real[: 8 * word] + value + real[8 * word + 8 :])[: len(real)]
        elif tag == Part.LOCAL and len(data) == 1:
            record.parts[tag, index] = stats[data[0] % len(stats)][:16]
    return pack(record)


def _play(data, ring, collector):
    _, at, stats = _world()
    with mmap.mmap(ring.fd, 0) as shared, mmap.mmap(ring.stores[0], 0) as store:
        struct.pack_into("<I", shared, at.channels_used, 1)
        position = 0
        for number, record in enumerate(_records(data)):
            head, payload = _with_real_stats(*record, stats)
            logged, flags = head + payload[: at.max_payload], HEAD.unpack(head)[-2]
            if flags == Flag.INTENT:
                store[at.desk : at.desk + len(logged)] = logged
                struct.pack_into("<I", shared, at.has_intent, 1)
                continue
            start = position % at.channel_bytes
            first, rest = logged[: at.channel_bytes - start], logged[at.channel_bytes - start :]
            store[at.data + start : at.data + start + len(first)] = first
            store[at.data : at.data + len(rest)] = rest
            position += len(logged)
            struct.pack_into("<Q", shared, at.head, position)
            shared[at.next_id : at.next_id + 8] = head[:8]
            if number % 4 == 3:
                collector.collect()
                collector.sweep()
    while collector.collect().more:
        pass
    collector.sweep(all_gone=True)


def collected(data):
    """The trace."""
    folder, file = _world()[0], io.BytesIO()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(os.close, root := os.open(folder / "root", os.O_PATH))
        cleanup.callback(os.close, proc := os.open(folder / "proc", os.O_PATH))
        cleanup.callback((ring := Ring(b"")).close)
        writer = TraceWriter(file, Header([b"x"], b"/", 0))
        cleanup.callback((collector := Collector(ring, writer, root, proc)).close)
        collector.snapshots.follows_roots = True
        _play(data, ring, collector)
    writer.seal()
    return file.getvalue()


def check(data):
    """The collector must survive, leak nothing, stay under its root, and leave a trace that is whole."""
    _world()
    before = len(os.listdir("/proc/self/fd"))
    written = collected(data)
    assert len(os.listdir("/proc/self/fd")) <= before
    with open(os.memfd_create("trace"), "wb", 0) as file:
        file.write(written)
        path = f"/proc/self/fd/{file.fileno()}"
        assert not c2sr.verify_trace(path).problems
        trace = Trace.open(path)
        assert c2sr.Trace(path).info().complete
    secret = Stat.unpack(_world()[2][-1]).identity
    for snapshot in trace.of_type(Snapshot):
        assert snapshot.stat.identity != secret and SECRET not in trace.blob(snapshot.chunks, snapshot.size).read(
            0, snapshot.size
        )
    return True


if __name__ == "__main__":
    check(Path(sys.argv[1]).read_bytes())
