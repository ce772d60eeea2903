"""A trace's records by their number in the file, with a few frames unpacked at a time."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from c2sr._native._index import ffi, lib
from c2sr.errors import Error
from c2sr.index.memory import pointer
from c2sr.trace.frames import MALFORMED, Frames, Location
from c2sr.trace.packing import unpack_records
from c2sr.trace.records import HEAD, Assembler, Record

HELD_BYTES = 128 << 20
_FRAME_COST = 16 << 10  # the least that a frame counts as, in bytes
# Blocked calls are logged late, so real traces revisit frames. One that does little else would take for ever.
_VISITS, _FREE_BYTES = 16, 8 << 30


class _Unpacked(NamedTuple):
    heads: bytearray
    payloads: memoryview
    starts: memoryview
    cost: int


class Store:
    """`frames` is for the loop: it points to whatever is unpacked."""

    def __init__(self, file: Frames, counts: list[tuple[Location, int]], browsing: bool = False) -> None:
        """While `browsing`, somebody asks for each record, so no number of visits is too many."""
        self._file, self._room = file, HELD_BYTES // (1 + browsing)
        self._locations = [location for location, _ in counts]
        self._firsts: list[int] = []
        self._held: dict[int, _Unpacked] = {}
        self._allowance = math.inf if browsing else _FREE_BYTES + _VISITS * sum(_cost(*frame) for frame in counts)
        self.frames = ffi.new("struct frame[]", len(counts) + 1)
        first = 0
        for frame, (_, count) in zip(self.frames, counts, strict=False):
            frame.first, frame.count = first, count
            self._firsts.append(first)
            first += count

    def unpack(self, number: int) -> _Unpacked:
        frame, location = self.frames[number], self._locations[number]
        cost = _cost(location, frame.count)
        self._allowance -= cost
        if self._allowance < 0:
            raise Error(f"{self._file.name} has its records too far out of order to be read in reasonable time")
        self._make_room(cost)
        try:
            heads, payloads = unpack_records(self._file.unpack(location))
        except MALFORMED:
            heads, payloads = bytearray(), memoryview(b"")
        if len(heads) != frame.count * HEAD.size:
            raise Error(f"{self._file.name} was changed while it was being read")
        starts = memoryview(bytearray(4 * (frame.count + 1))).cast("I")
        frame.heads, frame.payloads, frame.starts = pointer(heads), pointer(payloads), pointer(starts)
        lib.find_payloads(frame.heads, frame.count, len(payloads), pointer(starts))
        held = self._held[number] = _Unpacked(heads, payloads, starts, cost)
        self._room -= cost
        return held

    def _make_room(self, cost: int) -> None:
        """Lets go of the frames that the loop is through with, and then of the oldest."""
        for number in [n for n in self._held if self.frames[n].done >= self.frames[n].count]:
            self._drop(number)
        while self._held and self._room < cost:
            self._drop(next(iter(self._held)))

    def _drop(self, number: int) -> None:
        self.frames[number].heads = ffi.NULL
        self._room += self._held.pop(number).cost

    def _record(self, number: int) -> tuple[bytes, bytes]:
        frame = bisect_right(self._firsts, number) - 1
        heads, payloads, starts, _ = self._held.get(frame) or self.unpack(frame)
        at = number - self._firsts[frame]
        return bytes(heads[at * HEAD.size : (at + 1) * HEAD.size]), bytes(payloads[starts[at] : starts[at + 1]])

    def call(self, numbers: Iterable[int]) -> Record | None:
        """What the records with one id come to."""
        assembler, found = Assembler(), None
        for number in numbers:
            found = assembler.add(*self._record(number)) or found
        return found or next(iter(assembler.unfinished()), None)


def _cost(location: Location, count: int) -> int:
    return max(location.size + count * HEAD.size, _FRAME_COST)
