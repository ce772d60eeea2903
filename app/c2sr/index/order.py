"""The events in the order of their times, as a whole and for each resource and process.

Ids follow the order in which calls were logged, and a call that blocked began earlier than its id suggests.
An event's *rank* is its place in the order of times.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from c2sr.index.columns import Column, IndexColumns

Ranks = NDArray[np.int32]  # rising
_DIGIT_BITS = 16


class _Groups:
    """Ranks by key. Those with the key -1 belong to nobody."""

    def __init__(self, keys: Column, count: int, ranks: Ranks | None = None) -> None:
        shifted: Column = keys.astype(np.uint16 if count < (1 << _DIGIT_BITS) - 1 else np.uint32)
        shifted += 1
        # numpy sorts 16 bits in linear time, and no more.
        order = np.argsort(shifted.astype(np.uint16, copy=False), kind="stable").astype(np.int32)
        if shifted.itemsize > 2:
            order = order[np.argsort((shifted[order] >> _DIGIT_BITS).astype(np.uint16), kind="stable")]
        self._ends = np.searchsorted(shifted[order], np.arange(count + 1, dtype=shifted.dtype), side="right")
        self._ranks: Ranks = order if ranks is None else ranks[order]

    def __getitem__(self, key: int) -> Ranks:
        return self._ranks[self._ends[key] : self._ends[key + 1]]


class Order:
    def __init__(self, columns: IndexColumns) -> None:
        self._columns = columns
        self.rows: Ranks = np.argsort(columns.time, kind="stable").astype(np.int32)  # by rank
        self.times: Column = columns.time.take(self.rows)
        np.maximum(self.times, 0, out=self.times)

    @cached_property
    def _own(self) -> _Groups:
        return _Groups(self._columns.resource.take(self.rows), len(self._columns.resources))

    @cached_property
    def _sources(self) -> _Groups:
        columns = self._columns
        ranks = np.flatnonzero((columns.source >= 0).take(self.rows)).astype(np.int32)
        rows = self.rows[ranks]
        keys = np.where(columns.source[rows] == columns.resource[rows], -1, columns.source[rows])
        return _Groups(keys, len(columns.resources), ranks)

    @cached_property
    def _processes(self) -> _Groups:
        return _Groups(self._columns.process.take(self.rows), len(self._columns.index.tables.processes))

    def prepare(self) -> None:
        """Does now what the first questions would."""
        _ = self._own, self._sources, self._processes

    def of_resource(self, index: int) -> Ranks:
        """With the events that take from it, as a transfer or a rename does."""
        own, taken = self._own[index], self._sources[index]
        if len(own) and len(taken):
            return np.sort(np.concatenate([own, taken]), kind="stable")
        return own if len(own) else taken

    def of_resources(self, indexes: list[int]) -> Ranks:
        columns = self._columns
        if len(indexes) * 1000 < len(columns) or len(indexes) < 50:
            parts = [part for index in indexes for part in (self._own[index], self._sources[index])]
            if sum(map(len, parts)) * 20 < len(columns) or len(columns) < 10_000:
                return np.unique(np.concatenate([self.rows[:0], *parts]))
        chosen = np.zeros(len(columns.resources) + 1, np.bool_)  # the last place is for -1
        chosen[indexes] = True
        touched = chosen.take(columns.resource) | chosen.take(columns.source)
        return np.flatnonzero(touched.take(self.rows)).astype(np.int32)

    def of_process(self, index: int) -> Ranks:
        return self._processes[index]

    def of_processes(self, indexes: list[int]) -> Ranks:
        return np.sort(np.concatenate([self.rows[:0], *map(self.of_process, indexes)]), kind="stable")

    def rank_of(self, row: int) -> int:
        time = max(int(self._columns.time[row]), 0)
        first, end = (int(np.searchsorted(self.times, time, side)) for side in ("left", "right"))
        return first + int(np.argmax(self.rows[first:end] == row))

    def rows_of(self, ranks: Ranks) -> Ranks:
        """In the order of their ids."""
        return np.sort(self.rows[ranks], kind="stable")
