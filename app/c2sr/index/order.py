"""The events in the order of their times, as a whole and for each resource and process.

Ids follow the order in which calls were logged, and a call that blocked began earlier than its id suggests.
An event's *rank* is its place in the order of times.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from c2sr._native._index import ffi, lib
from c2sr.index.columns import Column
from c2sr.index.index import Index
from c2sr.index.memory import pointer, zeros

Ranks = NDArray[np.int32]  # rising
_SPARSE = 20  # with fewer than one event in so many, sorting a group's own is quicker than looking at all


def _keys(column: memoryview, first: int = 0, table: Column | None = None) -> Any:
    looked_up = (ffi.NULL, 0) if table is None else (pointer(table.data), len(table))
    return ffi.new("struct keys *", (pointer(column), column.itemsize, first, *looked_up))


class _Groups:
    def __init__(self, keys: Any, others: Any, rows: Ranks, count: int) -> None:
        ends, ranks = zeros("I", count + 1), zeros("i", len(rows) * (2 if others else 1))
        lib.group_ranks(keys, others, pointer(rows.data), len(rows), count, pointer(ends[1:]), pointer(ranks))
        self.ends, self._ranks = ends, np.asarray(ranks)

    def __getitem__(self, key: int) -> Ranks:
        return self._ranks[self.ends[key] : self.ends[key + 1]]


class Order:
    """Making it lets other threads run."""

    def __init__(self, index: Index) -> None:
        columns, tables, count = index.columns, index.tables, len(index)
        times, rows = zeros("q", count), zeros("i", count)
        spare = zeros("Q", count // 2, dense=False), zeros("I", count // 2, dense=False)
        lib.rank_by_time(pointer(columns["time"]), count, *map(pointer, (times, rows, *spare)))
        self._columns = columns
        self.times: Column = np.asarray(times)
        self.rows: Ranks = np.asarray(rows)  # by rank
        processes = np.array([actor.process for actor in tables.actors], np.int32)
        own, sources = _keys(columns["resource"]), _keys(columns["source"], first=1)
        self._resources = _Groups(own, sources, self.rows, len(tables.resources))
        self._processes = _Groups(_keys(columns["actor"], table=processes), ffi.NULL, self.rows, len(tables.processes))

    def of_resource(self, index: int) -> Ranks:
        """With the events that take from it, as a transfer or a rename does."""
        return self._resources[index]

    def of_process(self, index: int) -> Ranks:
        return self._processes[index]

    def of_resources(self, indexes: list[int]) -> Ranks:
        return self._union([self._resources[index] for index in indexes])

    def of_processes(self, indexes: list[int]) -> Ranks:
        return self._union([self._processes[index] for index in indexes])

    def _union(self, parts: list[Ranks]) -> Ranks:
        ranks = np.concatenate([self.rows[:0], *parts])
        if len(ranks) * _SPARSE < len(self.rows):
            ranks.sort()
            return ranks[np.diff(ranks, prepend=-1) > 0]
        present = np.zeros(len(self.rows), np.bool_)
        present[ranks] = True
        return np.flatnonzero(present).astype(np.int32)

    def rank_of(self, row: int) -> int:
        time = max(self._columns["time"][row], 0)
        first, end = (int(np.searchsorted(self.times, time, side)) for side in ("left", "right"))
        return first + int(np.argmax(self.rows[first:end] == row))

    def rows_of(self, ranks: Ranks) -> Ranks:
        """In the order of their ids."""
        return np.sort(self.rows[ranks], kind="stable")
