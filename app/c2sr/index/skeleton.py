"""A model that stands on the index: it opens at once, and makes each event when somebody asks for it.

It has every process, program, resource and gap. It has no file tree, no zones and no lists of messages or of a
resource's events: `Order` and `Library` answer for those.
"""

import threading
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, cast

import msgpack
import numpy as np

from c2sr.index import rows
from c2sr.index.columns import IndexColumns
from c2sr.index.index import Index
from c2sr.index.store import Store
from c2sr.index.tables import TEXT, ImageRow, ProcessRow, TalkRow
from c2sr.model import summary
from c2sr.model.content import Content
from c2sr.model.dns import Lookup
from c2sr.model.entities import Conversation, Event, Image, Medium, Message, Process, Resource, Thread
from c2sr.model.model import Model
from c2sr.model.plaintext import note_tls
from c2sr.protocols.keylog import Keys
from c2sr.syscalls.structs import Address, strings
from c2sr.syscalls.table import by_number
from c2sr.text import printable
from c2sr.trace.entries import TlsKeys
from c2sr.trace.records import Record

_ARRAY_HEAD, _PICKED, _MANY_TALKS = 5, 8, 10_000
_NOT_KEPT = ("description", "source_description", "place", "source_place", "node", "source_node", "child")


class _Event(Event):
    """What is in the columns is there at once. The rest unpacks a frame, which may take some milliseconds."""

    __slots__ = ("__weakref__", "_model", "row")

    def __init__(self, model: "Skeleton", row: int) -> None:
        columns, resources = model.index.columns, model.resources
        self._model, self.row = model, row
        self.id, self.time, self.call = columns["id"][row], columns["time"][row], by_number(columns["call"][row])
        self.result = columns["result"][row] if columns["form"][row] & rows.RESULT else None
        self.thread, self.image = model.actor(columns["actor"][row])
        own, source = columns["resource"][row], columns["source"][row]
        self.resource, self.source = resources[own] if own >= 0 else None, resources[source - 1] if source else None
        self.loaded = ()

    def __getattr__(self, name: str) -> Any:
        """Is called only for what has not been set yet."""
        model, row = self._model, self.row
        columns = model.index.columns
        if name in _NOT_KEPT:
            return None
        if name == "record":
            self.record = model.record(row)
        elif name == "conversation":
            number = columns["conversation"][row]
            self.conversation = model.conversation(self.resource, number) if self.resource and number > 0 else None
        elif name == "offset":
            told = model.index.tables.told.get(row)
            return told.offset if told else columns["offset"][row] if columns["form"][row] & rows.OFFSET else None
        elif name in ("data", "messages"):
            self.data, self.messages = model.moved(self, row)
        return object.__getattribute__(self, name)


class _Image(Image):
    __slots__ = ("_model", "_row")

    def __init__(self, model: "Skeleton", index: int, row: ImageRow) -> None:
        self._model, self._row, self.index = model, row, index
        self.name, self.path, self.argv, self.folder = row.name, row.path, row.argv, row.folder
        self.previous = None if row.previous is None else model.images[row.previous]

    def __getattr__(self, name: str) -> Any:
        if name == "event":
            self.event = self._model.find_event(self._row.event)
        elif name == "env":
            return strings(self.event.pointed("env")) if self.event else self._row.env
        return object.__getattribute__(self, name)


class _Process(Process):
    __slots__ = ("_model", "_row")

    def __init__(self, model: "Skeleton", index: int, row: ProcessRow) -> None:
        self._model, self._row, self.index = model, row, index
        self.pid, self.status, self.signal, self.image = row.pid, row.status, row.signal, model.images[row.image]
        self.parent, self.children = None if row.parent is None else model.processes[row.parent], []
        if self.parent:
            self.parent.children.append(self)

    def __getattr__(self, name: str) -> Any:
        model = self._model
        if name in ("started", "exit"):
            return model.find_event(getattr(self._row, name))
        if name == "events":
            self.events = cast(list[Event], _Events(model, np.flatnonzero(model.columns.process == self.index).data))
        return object.__getattribute__(self, name)


class _Events(Sequence[Event]):
    def __init__(self, model: "Skeleton", rows: Sequence[int]) -> None:
        self._model, self._rows = model, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, at: Any) -> Any:
        return _Events(self._model, self._rows[at]) if isinstance(at, slice) else self._model.at(self._rows[at])

    def __iter__(self) -> Iterator[Event]:
        return map(self._model.at, self._rows)


class Skeleton(Model):
    """It may be read from several threads. An event is the same object for as long as anybody holds it."""

    def __init__(self, index: Index) -> None:
        super().__init__(index.trace.header)
        tables = index.tables
        self.index, self.columns, self.gaps, self.resources = index, IndexColumns(index), tables.gaps, index.resources
        self.events = cast(list[Event], _Events(self, range(len(index))))
        self._named = {resource.name: resource for resource in self.resources}
        for number, image in enumerate(tables.images):
            self.images.append(_Image(self, number, image))
        for number, process in enumerate(tables.processes):
            self.processes.append(_Process(self, number, process))
        self._store, self._unpacking = Store(index.trace.file, tables.frames, browsing=True), threading.Lock()
        self._made: weakref.WeakValueDictionary[int, Event] = weakref.WeakValueDictionary()
        self._making = threading.RLock()
        self._threads: dict[tuple[int, int], Thread] = {}
        self._talk_rows: dict[Resource, list[Any]] = {}
        self._talks: dict[tuple[Resource, int], Conversation] = {}

    @cached_property
    def keys(self) -> Keys:
        keys, trace = Keys(), self.index.trace
        for entry in trace.entries if trace.derivations else trace.peek_at(TlsKeys):
            note_tls(keys, entry)
        return keys

    def at(self, row: int) -> Event:
        with self._making:
            if (event := self._made.get(row)) is None:
                event = self._made[row] = _Event(self, row)
            return event

    def row_of(self, id: int) -> int:
        return bisect_left(self.index.columns["id"], id)

    def find_event(self, id: int | None) -> Event | None:
        row = len(self.events) if id is None else self.row_of(id)
        return self.at(row) if row < len(self.events) and self.index.columns["id"][row] == id else None

    def moved(self, event: Event, row: int) -> tuple[Content | None, tuple[Message, ...]]:
        """The event's `data` and `messages`, without keeping them."""
        columns = self.index.columns
        return rows.data_of(event, columns["form"][row], self.index.blob(columns["content"][row]))

    def record(self, row: int) -> Record:
        with self._unpacking:
            return self.index.record(self._store, row)

    def actor(self, number: int) -> tuple[Thread, Image]:
        actor = self.index.tables.actors[number]
        if (key := (actor.process, actor.tid)) not in self._threads:
            self._threads[key] = Thread(actor.tid, self.processes[actor.process])
        return self._threads[key], self.images[actor.image]

    def _packed_talks(self, resource: Resource, size: int | None = None) -> Any:
        unpacker = msgpack.Unpacker(use_list=False, unicode_errors=TEXT, max_buffer_size=0)
        unpacker.feed(self.index.tables.resources[resource.index].conversations[:size] or b"\x90")
        return unpacker

    def talk_count(self, resource: Resource) -> int:
        return int(self._packed_talks(resource, _ARRAY_HEAD).read_array_header())

    def _talk_row(self, resource: Resource, number: int) -> TalkRow:
        """The first few of a server's very many are picked out, which spares unpacking all."""
        if resource in self._talk_rows or len(self._talks) >= _PICKED or self.talk_count(resource) < _MANY_TALKS:
            return self.talks(resource)[number - 1]
        (unpacker := self._packed_talks(resource)).read_array_header()
        for _ in range(number - 1):
            unpacker.skip()
        return TalkRow(*unpacker.unpack())

    def talks(self, resource: Resource) -> list[TalkRow]:
        """Its conversations, in the order of their numbers."""
        if resource not in self._talk_rows:
            unpacker = self._packed_talks(resource)
            # One by one, so that other threads get their turn.
            self._talk_rows[resource] = [TalkRow(*unpacker.unpack()) for _ in range(unpacker.read_array_header())]
        return self._talk_rows[resource]

    def conversation(self, resource: Resource, number: int) -> Conversation | None:
        """Without its messages."""
        if (resource, number) not in self._talks:
            if not 0 < number <= len(self._talk_rows.get(resource, ())) and not 0 < number <= self.talk_count(resource):
                return None
            row = self._talk_row(resource, number)
            values: dict[str, Any] = row._asdict() | {
                "medium": Medium(row.medium),
                "opened": self.find_event(row.opened),
                "other_end": self.find_event(row.other_end),
                "local": row.local and Address(*row.local),
                "remote": row.remote and Address(*row.remote),
            }
            self._talks.setdefault((resource, number), Conversation(resource, number, **values))
        return self._talks[resource, number]

    def lookups(self, event: Event) -> list[Lookup]:
        listed = self.index.tables.lookups
        first, end = (find(listed, event.id, key=lambda pair: pair[0]) for find in (bisect_left, bisect_right))
        return [lookup for _, lookup in listed[first:end]]

    def summary(self, event: Event) -> str:
        told = self.index.tables.told.get(self.row_of(event.id))
        return told.summary if told else summary.summarise(event)

    def short_name(self, event: Event) -> str:
        """As `summary.short_name`, but from the index alone."""
        lookups = self.lookups(event)
        return f"dns {printable(lookups[0].name, 40)}" if lookups else summary.call_on_subject(event)
