"""Fuzzes all that reads a trace. Inputs are trace files, so the commands reproduce what it finds."""

import contextlib
import os
import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import msgpack
import zstandard

import c2sr
from agreement import check_agreement
from c2sr.gui.document import Document
from c2sr.model.automata import exchanges
from c2sr.reconstruct.scene import choose_scene
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.staging import Staging
from c2sr.reconstruct.verdict import judge
from c2sr.syscalls.table import SYSCALLS
from c2sr.trace.format import Frame
from c2sr.trace.frames import MALFORMED
from c2sr.trace.packing import pack_heads, unpack_records
from c2sr.trace.records import HEAD, Note, split
from c2sr.trace.verify import affected, headline, meaning, sealing
from forgery import HEAD as FILE_HEAD
from forgery import chained, frame, frames, pieces
from incidents import PYTHON

ODD = [0, 1, 2, 3, 4, 5, 8, 16, 255, 4096, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**62, 2**63 - 1, 2**63]
ODD += [2**64 - less for less in (1, 2, 100, 512)]
PART = struct.Struct("<IHH")
_PATHS = [b"", b"/", b".", b"..", b"/proc/self/fd/3", b"/dev/stdin", b"a/" * 1500, b"\xff\0", b"s", b"d", b"e/a"]
_FIELDS = [(0, 8), *((at, 8) for at in range(8, 80, 8)), (80, 4), (84, 4), (90, 2)]  # offset and size in a head
_FILTER = 'data contains "x" or argv or dns.name or http.status or decoded == x or resource matches "a$" or id'
_SHELL = "echo a > f; cat f given | tr a b >> f; mv f g; (cd /; ls -d . >&2) & wait; exec date"


def records_of(parts):
    unpacked = (unpack_records(zstandard.decompress(stored)) for kind, stored, _ in parts if kind == Frame.RECORDS)
    return [record for heads, payloads in unpacked for record in split(bytes(heads), bytes(payloads))]


def _frame_of(records):
    heads, payloads = (b"".join(column) for column in zip(*records, strict=True))
    return frame(Frame.RECORDS, pack_heads(heads) + payloads)


def _trimmed(parts):
    records = sorted(records_of(parts), key=lambda record: HEAD.unpack(record[0])[0])
    own = next((index for index, (_, payload) in enumerate(records) if b"the imports end here" in payload), 0)
    kept = [part for part in parts[:-1] if part[0] == Frame.ENTRIES or (part[0] == Frame.CHUNK and part[2] < 2000)]
    return [*kept, _frame_of(records[: min(own, 30)] + records[own:]), parts[-1]]


def seeds():
    """Real recordings, less the programs, libraries and imports that would make each run slow."""
    busy = [PYTHON, "-IS", Path(__file__).with_name("busy.py")]
    for command in (["sh", "-c", _SHELL], [*busy, "files"], [*busy, "streams"]):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "given").write_text("HTTP/1.1 200 OK\r\n\r\n")
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            path = Path(folder, "t")
            assert c2sr.record_command(command, path, cwd=folder, env={"PATH": os.defpath}, **quiet) == 0
            yield chained(_trimmed(frames(path.read_bytes())))


def scrambled(data, chance):
    data, at = bytearray(data), chance.randrange(len(data) + 1)
    match chance.randrange(5):
        case 0:
            del data[at:]
        case 1:
            data[at:at] = chance.randbytes(chance.choice([1, 4, 40]))
        case 2:
            data[at : at + 1] = chance.randbytes(1)
        case _:
            size = chance.choice([2, 4, 8])
            at -= at % size
            data[at : at + size] = chance.choice(ODD).to_bytes(8, "little")[:size]
    return bytes(data)


def _parts(payload):
    at, found = 0, []
    while at + PART.size <= len(payload):
        size, tag, index = PART.unpack_from(payload, at)
        found.append([tag, index, payload[at + PART.size : at + PART.size + size]])
        at += PART.size + size
    return found


def changed_record(record, other, chance):
    """`other` lends values that mean something in this trace: descriptors, pids, paths and inodes."""
    head, parts = bytearray(record[0]), _parts(record[1])
    at, size = chance.choice(_FIELDS)
    part = chance.choice(parts) if parts else [0, 0, b""]
    match chance.randrange(10):
        case 0 | 1:
            head[at : at + size] = chance.choice(ODD).to_bytes(8, "little")[:size]
        case 2:
            head[at : at + size] = other[0][at : at + size]
        case 3:
            head[at + chance.randrange(min(size, 3))] ^= 1 << chance.randrange(8)
        case 4:
            notes = Note.PARTS + chance.randrange(8)
            head[88:90] = (notes if chance.random() < 0.2 else chance.choice(SYSCALLS).number).to_bytes(2, "little")
        case 5 | 6:
            part[2] = scrambled(part[2], chance)
        case 7:
            part[2] = chance.choice(chance.choice([_PATHS, [p[2] for p in _parts(other[1])] or _PATHS]))
        case 8:
            part[:2] = chance.randrange(14), chance.choice([0, 1, 2, 1023])
        case 9:
            parts = [p for p in parts + _parts(other[1]) if chance.random() < 0.7]
    payload = b"".join(PART.pack(len(data), tag, index) + data for tag, index, data in parts)
    head[-4:] = len(payload).to_bytes(4, "little")
    return bytes(head), payload


def _changed_entry(entry, other, chance):
    name = chance.choice(list(entry))
    value = entry[name]
    if name in other and chance.random() < 0.4:
        value = other[name]
    elif isinstance(value, bool):
        value = not value
    elif isinstance(value, int):
        value = chance.choice([number for number in ODD if number < 2**63])
    elif isinstance(value, bytes):
        value = scrambled(value, chance) if name == "stat" or chance.random() < 0.5 else chance.choice(_PATHS)
    elif isinstance(value, list):
        value = value * chance.choice([0, 2])
    return entry | {name: value}


def _changed_list(items, change, chance):
    for _ in range(chance.choice([1, 2, 8, 30]) if items else 0):
        # The later ones are the program's own, and the earlier ones its start-up.
        index, other = max(chance.randrange(len(items)) for _ in range(2)), chance.choice(items)
        if chance.random() < 0.05 and len(items) > 1:
            del items[index]
        else:
            items[index] = change(items[index], other, chance)
    return items


def _changed_frame(kind, stored, size, chance):
    data = zstandard.decompress(stored) if kind != Frame.CHUNK else b""
    if kind == Frame.RECORDS and chance.random() < 0.97:
        return _frame_of(_changed_list(records_of([(kind, stored, size)]), changed_record, chance))
    if kind == Frame.ENTRIES and chance.random() < 0.95:
        return frame(kind, msgpack.packb(_changed_list(msgpack.unpackb(data), _changed_entry, chance)))
    return frame(kind, scrambled(data, chance)) if data else (kind, scrambled(stored, chance), size)


def mutate(data, max_size, seed):
    """Mostly the unpacked content under a new chain, since the hashes would stop anything else at the door."""
    chance = random.Random(seed)
    try:
        if chance.random() < 0.05:
            parts = pieces(data)
            moved = parts.pop(chance.randrange(len(parts)))
            for _ in range(chance.randrange(3)):
                parts.insert(chance.randrange(len(parts) + 1), chance.choice([moved, scrambled(moved, chance)]))
            return (FILE_HEAD + b"".join(parts))[:max_size]
        parts = frames(data)
        weights = [{Frame.RECORDS: 6, Frame.ENTRIES: 2}.get(kind, 0.02) * len(stored) + 1 for kind, stored, _ in parts]
        for index in chance.choices(range(len(parts)), weights, k=2):
            parts[index] = _changed_frame(*parts[index], chance)
        return chained(parts)[:max_size]
    except (*MALFORMED, LookupError, AttributeError, OverflowError):  # an earlier mutation left nothing to take apart
        return scrambled(data, chance)[:max_size]


def _read(path):
    result = c2sr.verify_trace(path)
    assert headline(result) and meaning(result) and sealing(result)
    assert all(isinstance(affected(problem), str) and problem.offset <= result.bytes for problem in result.problems)
    trace = c2sr.Trace(path)
    assert not (result.ok and trace.flaw), "verify passed a trace that does not open whole"
    assert len(list(trace.events(_FILTER, on_caveat=len))) <= trace.info().events
    assert all(each.complete or not each.sha256 for each in trace.transfers(on_caveat=len))
    trace.processes()
    check_agreement(path)
    for resource in trace.resources():
        with contextlib.suppress(c2sr.Error):
            stream = {"conversation": 1, "direction": "sent"} if resource.conversations else {}
            trace.cat(resource.name, end=100, **stream)
    document = Document(path, lambda _: None)
    for resource in document.model.resources:
        assert all(e.transition and e.state for c in resource.conversations for e in exchanges(c))
    scene = choose_scene(document.library.whole())
    Staging(scene)
    judge(Script(scene), document.trace)


def check(data):
    """Anything but an Error is a finding. Nothing is run or staged. Returns whether there was no Error."""
    with open(os.memfd_create("trace"), "wb", 0) as file, contextlib.suppress(c2sr.Error):
        file.write(data)
        _read(f"/proc/self/fd/{file.fileno()}")
        return True
    return False


if __name__ == "__main__":
    check(Path(sys.argv[1]).read_bytes())
