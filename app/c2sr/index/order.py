"""The events in the order of their times, as a whole and for each resource and process.

Ids follow the order in which calls were logged, and a call that blocked began earlier than its id suggests.
An event's *rank* is its place in the order of times.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from c2sr._native._index import ffi, lib
from c2sr.index import cache
from c2sr.index.columns import Column
from c2sr.index.index import Index
from c2sr.index.memory import pointer, zeros

Ranks = NDArray[np.int32]  # rising
_PART, _CACHED_EVENTS = "order", 1_000_000
_SPARSE = 20  # with fewer than one event in so many, sorting a group's own is quicker than looking at all


def _keys(column: memoryview, first: int = 0, table: Column | None = None) -> Any:
    looked_up = (ffi.NULL, 0) if table is None else (pointer(table.data), len(table))
    return ffi.new("struct keys *", (pointer(column), column.itemsize, first, *looked_up))


def _grouped(keys: Any, others: Any, rows: memoryview, count: int) -> tuple[memoryview, memoryview]:
    ends, ranks = zeros("I", count + 1), zeros("i", len(rows) * (2 if others else 1))
    lib.group_ranks(keys, others, pointer(rows), len(rows), count, pointer(ends[1:]), pointer(ranks))
    return ends, ranks[: ends[-1]]


def _sort(index: Index) -> dict[str, memoryview]:
    columns, tables, count = index.columns, index.tables, len(index)
    made = {"times": zeros("q", count), "rows": (rows := zeros("i", count))}
    spare = zeros("Q", count // 2, dense=False), zeros("I", count // 2, dense=False)
    lib.rank_by_time(pointer(columns["time"]), count, *map(pointer, (*made.values(), *spare)))
    own, sources = _keys(columns["resource"]), _keys(columns["source"], first=1)
    made["resource ends"], made["by resource"] = _grouped(own, sources, rows, len(tables.resources))
    processes = np.array([actor.process for actor in tables.actors], np.int32)
    actors = _keys(columns["actor"], table=processes)
    made["process ends"], made["by process"] = _grouped(actors, ffi.NULL, rows, len(tables.processes))
    return made


class _Groups:
    def __init__(self, ends: memoryview, ranks: memoryview) -> None:
        self._ends, self._ranks = ends, np.asarray(ranks)

    def __getitem__(self, key: int) -> Ranks:
        return self._ranks[self._ends[key] : self._ends[key + 1]]


class Order:
    """Making it lets other threads run."""

    def __init__(self, index: Index) -> None:
        file, worthwhile = index.trace.file, index.is_cacheable and len(index) >= _CACHED_EVENTS
        stored = cache.load(file, _PART, bool) if worthwhile else None
        made = stored[0] if stored else _sort(index)
        if worthwhile and not stored:
            cache.save(file, _PART, made)
        self._columns = index.columns
        self.times: Column = np.asarray(made["times"])
        self.rows: Ranks = np.asarray(made["rows"])  # by rank
        self._resources = _Groups(made["resource ends"], made["by resource"])
        self._processes = _Groups(made["process ends"], made["by process"])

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
