"""One row per event, in the order of their ids, as numpy arrays."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from c2sr.index import rows
from c2sr.index.bulk import Bulk
from c2sr.index.excerpts import Excerpt, excerpt_of, pass_for_events
from c2sr.index.index import Index
from c2sr.model import dns
from c2sr.model.content import Content
from c2sr.model.entities import Event, Resource
from c2sr.model.model import Model
from c2sr.syscalls.structs import strings
from c2sr.syscalls.table import SYSCALLS, Family
from c2sr.text import encode
from c2sr.trace.frames import Progress

if TYPE_CHECKING:
    from c2sr.index.traffic import Account, Traffic

Column = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
NONE = -1  # in `resource`, `source` and `conversation`
_LARGEST = (1 << 63) - 1
_ROWS_AT_ONCE = 1 << 16
EXECS = [call.number for call in SYSCALLS if call.family == Family.EXEC]
_FEW_CODES = 6  # comparing with so many is quicker than a table

Excerpts = Callable[[list[int], Progress], dict[int, Excerpt]]


class Reading(NamedTuple):
    """How contents are got at. Without `excerpts`, what the rows cannot tell takes a pass in this process."""

    progress: Progress
    excerpts: Excerpts | None = None
    traffic: "Callable[[], Traffic] | None" = None
    accounts: "list[Account] | None" = None  # each field that decodes streams adds one


# A row, its bytes, and perhaps a key. Where the key has come before, so have the bytes, and they may be left out.
Datum = tuple[int, bytes | Content, Hashable]


def where(table: Mask, codes: Column) -> Mask:
    """`table.take(codes)`, but quicker. The table's last place is for the code -1."""
    for wanted in (True, False):
        if len(places := np.flatnonzero(table == wanted)) <= _FEW_CODES:
            found = np.zeros(len(codes), np.bool_)
            for place in places.tolist():
                found |= codes == (place if place < len(table) - 1 else NONE)
            return found if wanted else np.logical_not(found, out=found)
    found = np.empty(len(codes), np.bool_)
    for start in range(0, len(codes), _ROWS_AT_ONCE):  # numpy widens the codes first, and so they stay in the cache
        found[start : start + _ROWS_AT_ONCE] = table.take(codes[start : start + _ROWS_AT_ONCE])
    return found


def rows_of(mask: Mask) -> Column:
    """In 32 bits, without ever holding them all in 64."""
    found, size = np.empty(np.count_nonzero(mask), np.int32), 0
    for start in range(0, len(mask), _ROWS_AT_ONCE):
        part = np.flatnonzero(mask[start : start + _ROWS_AT_ONCE])
        found[size : size + len(part)] = part + start
        size += len(part)
    return found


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
    marks: list[int]  # by resource
    images: tuple[Column, list[list[bytes]]]  # a code for each row, and each code's argv
    file_size: float
    imported: str  # the format of the log, if any

    def __len__(self) -> int:
        return len(self.id)

    @cached_property
    def resource_names(self) -> tuple[list[bytes], list[int]]:
        """Each name that a resource goes by, and that resource's index."""
        labelled = [resource for resource in self.resources if resource.label]
        names = [*(encode(r.name) for r in self.resources), *(encode(r.title) for r in labelled)]
        return names, [*range(len(self.resources)), *(resource.index for resource in labelled)]

    def actors(self, name: str) -> tuple[Column, Column] | None:
        """If a column has one value for each actor: each row's actor, and those values."""
        return None

    # Each of these yields rows in any order, and leaves out those that have nothing of the kind.

    def data(self, among: Mask, reading: Reading, programs: bool = False) -> Iterator[Datum]:
        """What each call read or wrote. With `programs`, also the file that an execve ran."""
        raise NotImplementedError

    def arguments(self, among: Mask) -> Iterator[tuple[int, list[bytes]]]:
        raise NotImplementedError

    def events(self, among: Mask) -> Iterator[tuple[int, Event]]:
        raise NotImplementedError

    def paths(self, among: Mask) -> Iterator[tuple[int, list[bytes]]]:
        return ((row, [path]) for row, event in self.events(among) if (path := event.pointed("path")))

    def lookups(self, among: Mask) -> Iterator[tuple[int, list[bytes]]]:
        raise NotImplementedError


def _excerpted(excerpts: Iterable[tuple[int, Excerpt]], programs: bool) -> Iterator[Datum]:
    for row, excerpt in excerpts:
        if content := (excerpt.program if programs else None) or excerpt.data:
            yield row, content, content.blob and content.blob.keys


class Columns(BaseColumns):
    """Of a model that is in memory."""

    def __init__(self, model: Model) -> None:
        self.model, self.resources = model, model.resources
        self.file_size, self.imported = model.budget.file_size, model.header.imported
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
        self.images = column(event.image.index for event in events), [image.argv for image in model.images]

    def data(self, among: Mask, reading: Reading, programs: bool = False) -> Iterator[Datum]:
        return _excerpted(((row, excerpt_of(self.model.events[row])) for row in rows_in(among)), programs)

    def arguments(self, among: Mask) -> Iterator[tuple[int, list[bytes]]]:
        return ((row, strings(self.model.events[row].pointed("argv"))) for row in rows_in(among))

    def events(self, among: Mask) -> Iterator[tuple[int, Event]]:
        return ((row, self.model.events[row]) for row in rows_in(among))

    def lookups(self, among: Mask) -> Iterator[tuple[int, list[bytes]]]:
        return ((row, [encode(each.name) for each in dns.lookups(self.model.events[row])]) for row in rows_in(among))


_OF_ACTORS = ("pid", "tid", "process", "program")


def _of_actor(name: str) -> Any:
    def column(self: "IndexColumns") -> Column:
        actor, values = self.actors(name)
        return values.take(actor)

    return cached_property(column)


class IndexColumns(BaseColumns):
    """Of an index, whose memory they share. Those that it does not store are made when they are first used."""

    pid, tid, process, program = map(_of_actor, _OF_ACTORS)

    def __init__(self, index: Index) -> None:
        self.index, self.resources, self.program_names = index, index.resources, index.tables.programs
        self.file_size, self.actor = index.trace.size, self._stored("actor")
        self.imported = index.trace.header.imported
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

    def actors(self, name: str) -> tuple[Column, Column]:
        values = [getattr(actor, name) for actor in self.index.tables.actors]
        return self.actor, np.array(values, np.min_scalar_type(-max(values, default=0) - 1))

    def calls(self, numbers: Iterable[int]) -> Mask:
        """The rows with one of these calls."""
        table = np.zeros((1 << 16) + 1, np.bool_)
        table[list(numbers)] = True
        return where(table, self.call)

    def data(self, among: Mask, reading: Reading, programs: bool = False) -> Iterator[Datum]:
        form, index = self.form & rows.DATA, self.index
        contents, offsets = self._stored("content"), self._stored("offset")
        elsewhere = among & (form == rows.ELSEWHERE)
        bulk, seen = Bulk(index), set[Hashable]()
        for row in rows_in(elsewhere):
            if (pieces := bulk.plain_pieces(row)) is not None:
                elsewhere[row] = False
                yield row, b"".join(pieces), None
        if programs:
            elsewhere |= among & self.calls(EXECS)
            for image in index.tables.images:
                row = bisect_left(index.columns["id"], image.event or 0)
                if image.event and row < len(self) and elsewhere[row] and (blob := index.blob(image.content)):
                    elsewhere[row] = False
                    yield row, Content.of(blob), blob.keys
        # The pass comes first, since it may take the longest, and then has its share of the progress.
        share = 0.8 if elsewhere.any() else 0
        if share:
            excerpts = (reading.excerpts or self._pass)(list(rows_in(elsewhere)), lambda s: reading.progress(share * s))
            yield from _excerpted(excerpts.items(), programs)
        for batch, logged in bulk.batches(among & ((form == rows.LOGGED) | (form == rows.STORED))):
            reading.progress(share + (1 - share) * batch[0] / len(self))
            facts = (column[batch].tolist() for column in (form, contents, offsets, self.result))
            for row, data, kind, content, offset, size in zip(batch.tolist(), logged, *facts, strict=True):
                if kind == rows.STORED:
                    key = content, offset, size
                    yield row, b"" if key in seen else self._slice(*key), key
                    seen.add(key)
                else:
                    yield row, data if len(data) == size else Content.of(data).slice(0, size), None

    def _slice(self, content: int, offset: int, size: int) -> Content:
        blob = self.index.blob(content)
        return Content.of(blob).slice(offset, offset + size) if blob else Content(size)

    def _pass(self, wanted: list[int], progress: Progress) -> dict[int, Excerpt]:
        return dict(pass_for_events(self.index.trace, progress, np.array(wanted, np.int32).tobytes()))

    def arguments(self, among: Mask) -> Iterator[tuple[int, list[bytes]]]:
        runs = among & self.calls(EXECS)
        for row, (event, _) in zip(rows_in(runs), self.index.events(rows_in(runs)), strict=True):
            yield row, strings(event.pointed("argv"))

    def events(self, among: Mask) -> Iterator[tuple[int, Event]]:
        return zip(rows_in(among), (event for event, _ in self.index.events(rows_in(among))), strict=True)

    def paths(self, among: Mask) -> Iterator[tuple[int, list[bytes]]]:
        places = np.full(1 << 16, NONE, np.int8)
        for call in SYSCALLS:
            places[call.number] = call.positions.get("path", NONE)
        return Bulk(self.index).pointed(among & self.calls(np.flatnonzero(places >= 0).tolist()), self.call, places)

    @cached_property
    def images(self) -> tuple[Column, list[list[bytes]]]:  # type: ignore[override]
        tables = self.index.tables
        return self.actors("image")[1].take(self.actor), [image.argv for image in tables.images]

    @cached_property
    def marks(self) -> list[int]:  # type: ignore[override]
        return [row.marks for row in self.index.tables.resources]

    def lookups(self, among: Mask) -> Iterator[tuple[int, list[bytes]]]:
        for id, group in groupby(self.index.tables.lookups, key=lambda pair: pair[0]):
            if (row := bisect_left(self.index.columns["id"], id)) < len(self) and among[row]:
                yield row, [encode(lookup.name) for _, lookup in group]
