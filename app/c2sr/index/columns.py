"""One row per event, in the order of their ids, as numpy arrays."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from c2sr.index import rows
from c2sr.index.focus import exact_events
from c2sr.index.index import Index
from c2sr.model.entities import Event, Resource
from c2sr.model.model import Model
from c2sr.syscalls.table import SYSCALLS, Family

Column = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
NONE = -1  # in `resource`, `source` and `conversation`
_LARGEST = (1 << 63) - 1
_ROWS_AT_ONCE = 1 << 16
_EXECS = [call.number for call in SYSCALLS if call.family == Family.EXEC]


class Need(Enum):
    """What a filter is going to read of an event."""

    DATA = auto()
    DATA_OR_PROGRAM = auto()
    ARGUMENTS = auto()
    LOOKUPS = auto()


def rows_in(mask: Mask) -> Iterator[int]:
    for start in range(0, len(mask), _ROWS_AT_ONCE):
        yield from (np.flatnonzero(mask[start : start + _ROWS_AT_ONCE]) + start).tolist()


class BaseColumns:
    """A column may be as narrow as its values allow, so widen it before doing arithmetic. `time` has 64 bits."""

    id: Column
    time: Column
    pid: Column
    tid: Column
    call: Column
    result: Column
    has_result: Mask
    process: Column
    program: Column
    resource: Column
    source: Column
    conversation: Column
    program_names: list[str]
    resources: list[Resource]
    file_size: float

    def __len__(self) -> int:
        return len(self.id)

    def events(self, among: Mask, need: Need) -> Iterator[tuple[int, Event]]:
        """With their rows, in any order. Those that have nothing of the kind may be left out."""
        raise NotImplementedError


class Columns(BaseColumns):
    """Of a model that is in memory."""

    def __init__(self, model: Model) -> None:
        self.model, self.resources = model, model.resources
        self.file_size = model.budget.file_size
        events = model.events

        def column(values: Iterable[int]) -> Column:
            return np.fromiter(values, np.int64, len(events))

        self.id = column(min(event.id, _LARGEST) for event in events)
        self.time = column(event.time for event in events)
        self.pid = column(event.record.pid for event in events)
        self.tid = column(event.record.tid for event in events)
        self.call = column(event.call.number for event in events)
        self.result = column(event.result or 0 for event in events)
        self.has_result = column(event.result is not None for event in events).astype(np.bool_)
        self.process = column(event.process.index for event in events)
        self.resource = column(event.resource.index if event.resource else NONE for event in events)
        self.source = column(event.source.index if event.source else NONE for event in events)
        self.conversation = column(event.conversation.number if event.conversation else NONE for event in events)
        names: dict[str, int] = {}
        self.program = column(names.setdefault(event.image.name, len(names)) for event in events)
        self.program_names = list(names)

    def events(self, among: Mask, need: Need) -> Iterator[tuple[int, Event]]:
        return ((row, self.model.events[row]) for row in rows_in(among))


def _of_actor(field: int) -> Any:
    def column(self: "IndexColumns") -> Column:
        values = [actor[field] for actor in self.index.tables.actors]
        table = np.array(values, np.min_scalar_type(-max(values, default=0) - 1))
        return table.take(self.actor)

    return cached_property(column)


class IndexColumns(BaseColumns):
    """Of an index, whose memory they share. Those that it does not store are made when they are first used."""

    pid, tid, process, program = map(_of_actor, range(4))

    def __init__(self, index: Index) -> None:
        self.index, self.resources, self.program_names = index, index.resources, index.tables.programs
        self.file_size, self.actor = index.trace.size, self._stored("actor")
        self.id, self.time, self.call, self.result = map(self._stored, ("id", "time", "call", "result"))
        self.resource, self.conversation, self.form = map(self._stored, ("resource", "conversation", "form"))

    def _stored(self, name: str) -> Column:
        return np.asarray(self.index.columns[name])

    @cached_property
    def has_result(self) -> Mask:  # type: ignore[override]
        return (self.form & rows.RESULT).astype(np.bool_)

    @cached_property
    def source(self) -> Column:  # type: ignore[override]
        return self._stored("source") - 1

    def events(self, among: Mask, need: Need) -> Iterator[tuple[int, Event]]:
        data, runs = self.form & rows.DATA, np.isin(self.call, _EXECS)
        own: Mask = (data == rows.LOGGED) | (data == rows.STORED)
        elsewhere: Mask = data == rows.ELSEWHERE
        if need == Need.ARGUMENTS:
            own, elsewhere = runs, np.zeros_like(runs)
        elif need == Need.DATA_OR_PROGRAM:
            elsewhere |= runs
        elif need == Need.LOOKUPS:
            speakers = sorted({resource for resource, _, _ in self.index.tables.protocols})
            own &= np.isin(self.resource, speakers)
            elsewhere &= (self.form & rows.MESSAGE != 0) & bool(speakers)
        own, elsewhere = own & among, elsewhere & among
        for row, (event, _) in zip(rows_in(own), self.index.events(rows_in(own)), strict=True):
            yield row, event
        if elsewhere.any():
            yield from exact_events(self.index.trace, elsewhere.view(np.uint8).data).items()
