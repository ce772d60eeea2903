"""Records as the runtime writes them (native/include/ring.h), and their assembly into calls."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from c2sr.syscalls.structs import Stat

HEAD = struct.Struct("<Qqq6QqIIHHI")
PART = struct.Struct("<IHH")
_OPEN_FILE = struct.Struct("<iIII???xHHq144s128s128s")
_RESTART = -512
_SPILL_BYTES = 1 << 20
PID_BITS = 22  # the bits above them count nested pid namespaces
STORES = 0x3F02  # the number of that event


class Note:
    PARTS, RESULT, LOADED, LOOK, NEXT = range(0x4000, 0x4005)


class Flag:
    UNFINISHED, FRESH, CREATED, REFERS, VDSO, ANSWERED, REFUSED, INTENT = (1 << bit for bit in range(8))
    WAITS, BEFORE, AMEND, INWARD, TRAPPED, PARTIAL, CAPTURED = (1 << bit for bit in range(8, 15))
    QUESTION = BEFORE | AMEND


class Part:
    DATA, ADDRESS, CONTROL, LOCAL, STAT, OFFSET, OPEN_FILE, REASON, SPACE, REMOVED = range(6, 16)
    TEXT, CUT, SEEN, FOLDER, DESCRIBED, WHO, UNTIL = range(16, 23)  # in imported traces: see `logged`


class Side:
    TARGET, SOURCE, BEFORE = range(3)


class Reason:
    """Why a program was not followed."""

    PRIVILEGED, NOT_64_BIT, NOT_INJECTED, OTHER_RECORDER, SECCOMP, STRICT_SECCOMP, SWITCHED_OFF, DEBUGGED = range(1, 9)


class Look:
    """What the runtime asks of the collector."""

    PATH, CONTENT, MAPPING, INTENT, DOOR, KEYS = range(6)


class Moment:
    """Of a `stores` event."""

    MAPPED, SYNCED, UNMAPPED = range(3)


class OpenFile(NamedTuple):
    """What a descriptor led to, as the kernel told the runtime."""

    fd: int  # or -1 for the program's own file
    flags: int
    domain: int
    type: int
    close_on_exec: bool
    listening: bool
    fresh: bool
    offset: int
    stat: Stat
    local: bytes  # for a terminal, its size
    peer: bytes
    path: bytes

    @classmethod
    def unpack(cls, data: bytes) -> "OpenFile":
        fd, flags, domain, kind, *marks, ours, theirs, offset, status, local, peer = _OPEN_FILE.unpack_from(data)
        names = local[:ours], peer[:theirs], data[_OPEN_FILE.size :]
        return cls._make((fd, flags, domain, kind, *marks, offset, Stat.unpack(status), *names))


@dataclass(slots=True, eq=False)
class Record:
    id: int
    time: int
    duration: int
    args: tuple[int, ...]
    result: int | None
    pid: int
    tid: int
    number: int
    flags: int
    parts: dict[tuple[int, int], bytes]
    loaded: list["Record"] = field(default_factory=list)
    offered: int = 0  # the bytes that a call was given, if its thread was killed in it

    def part(self, tag: int, index: int = 0) -> bytes | None:
        return self.parts.get((tag, index))

    def stat(self, side: int = Side.TARGET) -> Stat | None:
        data = self.parts.get((Part.STAT, side))
        return Stat.unpack(data) if data else None

    def removed(self, index: int = 0) -> list[int]:
        """The starts and ends of what is redacted in its data."""
        data = self.parts.get((Part.REMOVED, index), b"")
        return list(struct.unpack_from(f"<{len(data) // 4}I", data))

    def number_in(self, tag: int) -> int:
        return int.from_bytes(self.parts.get((tag, 0), b"")[:4], "little")

    def open_files(self) -> list[OpenFile]:
        return [OpenFile.unpack(data) for (tag, _), data in self.parts.items() if tag == Part.OPEN_FILE]

    def offset(self, side: int = Side.TARGET) -> int | None:
        data = self.parts.get((Part.OFFSET, side))
        offset = int.from_bytes(data[:8], "little", signed=True) if data else -1
        return offset if offset >= 0 else None


def _join(payloads: tuple[bytes, ...]) -> dict[tuple[int, int], bytes]:
    """Stops where a payload makes no sense; the model then finds the call's data missing."""
    parts: dict[tuple[int, int], bytes] = {}
    pieces: dict[tuple[int, int], list[bytes]] = {}  # of the few that come in several
    for payload in payloads:
        at, end = 0, len(payload)
        while at + PART.size <= end:
            size, tag, index = PART.unpack_from(payload, at)
            at += PART.size + size
            if at > end:
                break
            if (key := (tag, index)) in parts:
                pieces.setdefault(key, [parts[key]]).append(payload[at - size : at])
            else:
                parts[key] = payload[at - size : at]
    for key, value in pieces.items():
        parts[key] = b"".join(value)
    return parts


def payload_size(head: bytes) -> int:
    return int.from_bytes(head[-4:], "little")


def unpack(head: bytes, *payloads: bytes) -> Record:
    values = HEAD.unpack(head)
    result, pid, tid, number, flags = values[9:14]
    return Record(values[0], values[1], values[2], values[3:9], result, pid, tid, number, flags, _join(payloads))


def pack(record: Record) -> tuple[bytes, bytes]:
    """The head and the payload."""
    payload = b"".join(PART.pack(len(data), *key) + data for key, data in record.parts.items())
    arguments = (*record.args, 0, 0, 0, 0, 0, 0)[:6]
    ending = record.result or 0, record.pid, record.tid, record.number, record.flags, len(payload)
    return HEAD.pack(record.id, record.time, record.duration, *arguments, *ending), payload


def pack_call(record: Record) -> Iterator[tuple[bytes, bytes]]:
    """All the records that `Assembler` makes this call from."""
    parts = record.parts
    if sum(map(len, parts.values())) > _SPILL_BYTES and not record.flags & Flag.INTENT:
        for key, data in parts.items():
            for at in range(0, len(data) or 1, _SPILL_BYTES):
                yield pack(replace(record, number=Note.PARTS, flags=0, parts={key: data[at : at + _SPILL_BYTES]}))
        parts = {}
    yield pack(replace(record, parts=parts, result=record.offered if record.flags & Flag.INTENT else record.result))
    if record.flags & Flag.UNFINISHED and not record.flags & Flag.INTENT:
        yield from map(pack, record.loaded)
        if record.result is not None:
            yield pack(replace(record, time=record.time + record.duration, number=Note.RESULT, flags=0, parts={}))


def split(heads: bytes, payloads: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each record's head and payload."""
    at = 0
    for start in range(0, len(heads) - HEAD.size + 1, HEAD.size):
        head = heads[start : start + HEAD.size]
        size = payload_size(head)
        yield head, payloads[at : at + size]
        at += size


class Assembler:
    """Joins each call with the notes that complete it."""

    def __init__(self) -> None:
        self._spilled: dict[int, list[bytes]] = {}
        self._unfinished: dict[int, Record] = {}
        self._intents: dict[int, Record] = {}
        self._seen: set[int] = set()

    def add(self, head: bytes, payload: bytes) -> Record | None:
        """Returns the call that this record completes, if any."""
        id, number = int.from_bytes(head[:8], "little"), int.from_bytes(head[-8:-6], "little")
        if number == Note.PARTS:
            self._spilled.setdefault(id, []).append(payload)
        elif number < Note.PARTS and head[-6] & Flag.INTENT:
            record = self._intents[id] = unpack(head, payload)
            record.offered, record.result = max(record.result or 0, 0), None
        elif number < Note.PARTS and id not in self._seen:
            self._seen.add(id)
            record = unpack(head, *self._spilled.pop(id, ()), payload)
            if not record.flags & Flag.UNFINISHED:
                return record
            record.result = None
            self._unfinished[id] = record
        elif number == Note.LOADED and id in self._unfinished:
            self._unfinished[id].loaded.append(unpack(head, payload))
        elif number == Note.RESULT and id in self._unfinished:
            record, note = self._unfinished.pop(id), unpack(head)
            record.result, record.duration = note.result, note.time - record.time
            return None if note.result == _RESTART else record
        return None

    def unfinished(self) -> list[Record]:
        """Calls that were announced and never reported back, or whose thread was killed before it had logged them."""
        return [*self._unfinished.values(), *(record for id, record in self._intents.items() if id not in self._seen)]
