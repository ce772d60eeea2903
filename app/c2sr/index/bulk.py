"""The bytes that many events moved, taken straight from the unpacked frames, without making the events."""

from collections.abc import Iterator
from socket import MSG_ERRQUEUE, MSG_TRUNC
from typing import Any

import numpy as np
from numpy.typing import NDArray

from c2sr._native._index import lib
from c2sr.index import rows
from c2sr.index.index import Index
from c2sr.index.store import Store
from c2sr.syscalls.table import Family, by_number
from c2sr.trace.records import HEAD, Flag, Part

Rows = NDArray[np.intp]
_ROWS_AT_ONCE = 1 << 14
_BYTES_AT_ONCE = 8 << 20
_HELD_BYTES = 32 << 20  # a batch visits each frame once
_PART_HEAD = 8  # its size, and then its tag and its index as one number
_PARTS_LOOKED_AT = 6
_FLAGS_AT = -3  # in a head, counted in 16 bits
_MAX_MESSAGES = 1024


class Bulk(Store):
    def __init__(self, index: Index, room: int | None = None) -> None:
        """With `room` for unpacked frames, it may be asked for the same again and again."""
        super().__init__(index.trace.file, index.tables.frames, browsing=room is not None)
        self._room = room or _HELD_BYTES
        self._index, self._first_records = index, np.array(self._firsts, np.int64)
        self._place, self._result, self._form = (np.asarray(index.columns[n]) for n in ("place", "result", "form"))

    def batches(self, among: NDArray[np.bool_]) -> Iterator[tuple[Rows, list[bytes]]]:
        """Rising rows, and what is logged of each one's data. That may be its start only, or nothing."""
        for start in range(0, len(among), _ROWS_AT_ONCE):
            found = np.flatnonzero(among[start : start + _ROWS_AT_ONCE]) + start
            sizes = np.where(self._form[found] & rows.DATA == rows.LOGGED, self._result[found], 0).astype(np.int64)
            cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BYTES_AT_ONCE)) + 1
            for batch, wanted in zip(np.split(found, cuts), np.split(sizes, cuts), strict=True):
                if len(batch):
                    yield batch, self._logged(batch, wanted)

    def plain_pieces(self, row: int) -> list[bytes] | None:
        """Of a row whose data is said to be elsewhere, if its record has it after all and it is all one peer's.

        So it is with most messages that bring descriptors, with a resolver's questions, and with a folder's entries.
        That spares a pass.
        """
        call = by_number(self._index.columns["call"][row])
        if call.family not in (Family.SEND, Family.RECEIVE, Family.LIST):
            return None
        record, result = self._index.record(self, row), int(self._result[row])
        if record.flags & Flag.INTENT or any(tag in (Part.REMOVED, Part.CUT) for tag, _ in record.parts):
            return None
        if call.family == Family.LIST:
            return [record.part(call.positions["entries"]) or b""]
        flags = record.args[call.positions["flags"]] if "flags" in call.positions else 0  # a capture has none
        if call.family == Family.RECEIVE and flags & (MSG_TRUNC | MSG_ERRQUEUE):
            return None
        if "messages" not in call.positions:
            data = record.part(Part.DATA) or b""
            return [data[:result]] if len(data) >= result else None
        if result > _MAX_MESSAGES or len({record.part(Part.ADDRESS, number) for number in range(result)}) > 1:
            return None
        return [record.part(Part.DATA, number) or b"" for number in range(result)]

    def any_flag(self, batch: Rows, flag: int) -> bool:
        places = self._place[batch].astype(np.int64)
        frames = np.where(places < lib.GROUPED, np.searchsorted(self._first_records, places, "right") - 1, -1)
        for frame in np.unique(frames[frames >= 0]).tolist():
            heads = (self._held.get(frame) or self.unpack(frame)).heads
            flags = np.frombuffer(heads, "<u2").reshape(-1, HEAD.size // 2)[:, _FLAGS_AT]
            if (flags[places[frames == frame] - self._firsts[frame]] & flag).any():
                return True
        return any(self._index.record(self, row).flags & flag for row in batch[frames < 0].tolist())

    def pointed(
        self, among: NDArray[np.bool_], calls: NDArray[Any], tags: NDArray[np.int8]
    ) -> Iterator[tuple[int, list[bytes]]]:
        """What one argument of each row's call points to. `tags` has its position for each call."""
        for start in range(0, len(among), _ROWS_AT_ONCE):
            batch = np.flatnonzero(among[start : start + _ROWS_AT_ONCE]) + start
            places, wanted, left = (
                self._place[batch].astype(np.int64),
                tags[calls[batch]],
                np.ones(len(batch), np.bool_),
            )
            frames = np.where(places < lib.GROUPED, np.searchsorted(self._first_records, places, "right") - 1, -1)
            for frame in np.unique(frames[frames >= 0]).tolist():
                own = np.flatnonzero(frames == frame)
                payloads, starts, lengths = self._parts(frame, places[own], wanted[own])
                left[own] = lengths < 0
                for row, first, size in zip(batch[own].tolist(), starts.tolist(), lengths.tolist(), strict=True):
                    if size > 0:
                        yield row, [payloads[first : first + size].tobytes()]
            for row, tag in zip(batch[left].tolist(), wanted[left].tolist(), strict=True):
                if part := self._index.record(self, row).part(tag):
                    yield row, [part]

    def places(self, batch: Rows, sizes: NDArray[np.int64]) -> Iterator[tuple[memoryview, Rows, NDArray[np.int64]]]:
        """Frame by frame: its payloads, the positions in `batch` whose data it has in one piece, and their starts."""
        places = self._place[batch].astype(np.int64)
        frames = np.where(
            (sizes > 0) & (places < lib.GROUPED), np.searchsorted(self._first_records, places, "right"), 0
        )
        order = np.argsort(frames, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(frames[order])) + 1) if len(batch) else ():
            if frame := int(frames[own[0]]):
                payloads, starts, lengths = self._parts(frame - 1, places[own], np.full(len(own), Part.DATA))
                yield payloads, own[lengths >= sizes[own]], starts[lengths >= sizes[own]]

    def _logged(self, batch: Rows, sizes: NDArray[np.int64]) -> list[bytes]:
        data, left = np.full(len(batch), b"", object), sizes > 0
        for payloads, own, starts in self.places(batch, sizes):
            spans = zip(starts.tolist(), (starts + sizes[own]).tolist(), strict=True)
            data[own] = np.fromiter([payloads[start:end].tobytes() for start, end in spans], object, len(own))
            left[own] = False
        for at in np.flatnonzero(left).tolist():
            data[at] = (self._index.record(self, int(batch[at])).part(Part.DATA) or b"")[: sizes[at]]
        return list(data.tolist())

    def _parts(
        self, frame: int, places: NDArray[np.int64], tags: NDArray[Any]
    ) -> tuple[memoryview, NDArray[np.int64], NDArray[np.int64]]:
        """The frame's payloads, and where each record's first part with its tag starts, and its size or else -1."""
        _, payloads, bounds, _ = self._held.get(frame) or self.unpack(frame)
        records, edges = places - self._firsts[frame], np.asarray(bounds)
        at, end = edges[records].astype(np.int64), edges[records + 1].astype(np.int64)
        words: NDArray[np.uint32] = np.ndarray(max(len(payloads) - 3, 0), "<u4", payloads, strides=(1,))
        starts, sizes, seeking = np.zeros_like(at), np.full(len(places), -1, np.int64), np.arange(len(places))
        for _ in range(_PARTS_LOOKED_AT):
            seeking = seeking[at[seeking] + _PART_HEAD <= end[seeking]]
            here = at[seeking]
            size, is_wanted = words[here], words[here + 4] == tags[seeking]
            at[seeking] = here + _PART_HEAD + size
            whole = is_wanted & (at[seeking] <= end[seeking])
            starts[seeking[whole]], sizes[seeking[whole]] = here[whole] + _PART_HEAD, size[whole]
            seeking = seeking[~is_wanted]
        return payloads, starts, sizes
