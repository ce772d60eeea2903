"""Files that programs have mapped shared. Each is held open, to be read when a mapping is synced or ends."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from c2sr.record.ring import Ring
from c2sr.record.snapshots import Snapshots, Unavailable
from c2sr.syscalls.structs import Stat, signed
from c2sr.trace.records import STORES, Moment, Part, Record, Side

MAX_FILES = 400
_KEEP = -2
_MAX_RANGES = 10_000  # of one file
_SHARE_OF_TIME = 20  # a program that syncs all the time is held up for no more than one part in this many
_FREE_SECONDS = 0.002


@dataclass
class _Held:
    fd: int
    ranges: list[tuple[int, int, int]] = field(default_factory=list)  # pid, start, end; empty if it is only read
    rests_until: float = 0


class MappedFiles:
    def __init__(self, ring: Ring, snapshots: Snapshots) -> None:
        self._ring, self._snapshots = ring, snapshots
        self._files: dict[tuple[int, int], _Held] = {}

    def look(self, note: Record, identity: tuple[int, int]) -> None:
        _, fd, offset, length, _, moment = note.args
        if moment == Moment.MAPPED and identity not in self._files:
            self._hold(identity, note.pid, fd)
        held = self._files.get(identity)
        if held is None:
            return
        if moment == Moment.MAPPED:
            held.ranges += [(note.pid, offset, offset + length)] * (len(held.ranges) < _MAX_RANGES)
            return
        if length and (moment == Moment.UNMAPPED or time.monotonic() > held.rests_until):
            self._store(note.id, held, offset, length)
        if moment == Moment.UNMAPPED:
            held.ranges = list(self._without(held.ranges, note.pid, offset, offset + length))[:_MAX_RANGES]
            if not held.ranges and signed(fd) != _KEEP:  # at once: an open file stands in the way of a lease
                os.close(self._files.pop(identity).fd)

    @staticmethod
    def _without(ranges: list[tuple[int, int, int]], pid: int, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        for owner, low, high in ranges:
            if owner != pid or (low == high) != (start == end) or (low == high and low != start):
                yield owner, low, high
            else:
                yield from ((pid, a, b) for a, b in ((low, min(high, start)), (max(low, end), high)) if a < b)

    def _hold(self, identity: tuple[int, int], pid: int, fd: int) -> None:
        if len(self._files) >= MAX_FILES:
            self._release_unmapped()
        with contextlib.suppress(Unavailable):
            if len(self._files) < MAX_FILES:
                self._files[identity] = _Held(self._snapshots.open(identity, None, pid, fd))

    def _store(self, event: int, held: _Held, offset: int, length: int) -> None:
        started = time.monotonic()
        with contextlib.suppress(Unavailable):  # the model then knows that it lacks these bytes
            self._snapshots.store_range(event, held.fd, offset, length)
        took = time.monotonic() - started
        held.rests_until = started + _SHARE_OF_TIME * took * (took > _FREE_SECONDS)

    def sweep(self, all_gone: bool = False) -> Iterator[Record]:
        """A process that is killed cannot say that its mappings end. Yields the events that it would have logged."""
        for held in self._files.values():
            gone = [each for each in held.ranges if all_gone or self._snapshots.is_gone(each[0], each[0])]
            ended = set(gone)
            held.ranges = [each for each in held.ranges if each not in ended]
            for pid, start, end in dict.fromkeys(each for each in gone if each[1] < each[2]):
                if (event := self._ring.take_id()) >> 63:
                    return
                self._store(event, held, start, end - start)
                arguments = start, end - start, Moment.UNMAPPED
                parts = {(Part.STAT, Side.TARGET): Stat.of(os.fstat(held.fd)).pack()}
                yield Record(event, time.time_ns(), 0, arguments, 0, pid, pid, STORES, 0, parts)
        self._release_unmapped()

    def _release_unmapped(self) -> None:
        for identity in [identity for identity, held in self._files.items() if not held.ranges]:
            os.close(self._files.pop(identity).fd)

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1].fd)
