"""A trace's index: a row for each event, tables for the rest, and single events decoded on demand."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from c2sr._native._index import lib
from c2sr.errors import Error
from c2sr.index import cache, rows
from c2sr.index.apart import run_apart
from c2sr.index.indexer import ForIndex, run_passes
from c2sr.index.memory import rare_collections
from c2sr.index.store import Store
from c2sr.index.tables import Tables
from c2sr.model.entities import Conversation, Event, Image, Kind, Medium, Process, Resource, Thread
from c2sr.model.tree import Node
from c2sr.syscalls.table import by_number
from c2sr.trace.frames import Blob, Progress
from c2sr.trace.reader import Trace
from c2sr.trace.records import Record

CACHED_RECORDS = 20_000  # with fewer, building it again is as quick
_PART = "events"


class Index:
    """`columns` are as in native/index/index.h, where `source` counts from 1. `Columns` has them for numpy."""

    def __init__(self, trace: Trace, progress: Progress | None = None, apart: bool = False) -> None:
        """If `apart`, a large index is built by another process, which takes its memory with it when it ends."""
        self.trace = trace
        worthwhile = trace.records >= CACHED_RECORDS
        with rare_collections():
            stored = cache.load(trace.file, _PART, Tables.from_plain) if worthwhile else None
        self.was_cached = stored is not None
        if apart and worthwhile and not stored and cache.is_usable():
            run_apart(trace, _build_for_the_cache, progress=progress)
            stored = cache.load(trace.file, _PART, Tables.from_plain)
        self.columns, self.tables = stored or _build(trace, progress)
        # Only a trace with no malformed frame is cached, so the chain's check has the last word.
        self.flaw = trace.file.flaw if stored else trace.flaw
        self.is_cacheable = worthwhile and self.flaw == trace.file.flaw
        if self.is_cacheable and not stored:
            cache.save(trace.file, _PART, self.columns, self.tables.plain())
        self._threads: dict[int, Thread] = {}

    def __len__(self) -> int:
        return len(self.columns["id"])

    @cached_property
    def resources(self) -> list[Resource]:
        """With their names, kinds and labels alone."""
        return [Resource(r.name, Kind(r.kind), number, r.label) for number, r in enumerate(self.tables.resources)]

    @cached_property
    def _protocols(self) -> dict[tuple[int, int], str]:
        return {(resource, number): protocol for resource, number, protocol in self.tables.protocols}

    def events(self, wanted: Iterable[int]) -> Iterator[tuple[Event, rows.Told | None]]:
        """Of these rows, best in rising order. Each event has what `rows.tell` needs, or comes with the result."""
        store = Store(self.trace.file, self.tables.frames)
        for row in wanted:
            record = self.record(store, row)
            thread = self._thread(self.columns["actor"][row])
            call, result = by_number(record.number), self.columns["result"][row]
            result_or_none = result if self.columns["form"][row] & rows.RESULT else None
            event = Event(record, record.id, record.time, call, result_or_none, thread, thread.process.image)
            self._fill(event, row)
            yield event, self.tables.told.get(row)

    def record(self, store: Store, row: int) -> Record:
        place, groups = self.columns["place"][row], self.columns["groups"]
        at = place - lib.GROUPED
        record = store.call([place] if at < 0 else groups[at + 1 : at + 1 + groups[at]])
        if record is None:
            raise Error(f"{self.trace.name} was changed while it was being read")
        return record

    def blob(self, content: int) -> Blob | None:
        """By its number in the `content` column or in a table."""
        if not content:
            return None
        keys, size = self.tables.contents[content - 1]
        return self.trace.blob(list(keys), size)

    def _thread(self, number: int) -> Thread:
        if number not in self._threads:
            actor = self.tables.actors[number]
            process = Process(actor.pid, Image(self.tables.programs[actor.program]), Node(), 0, {}, index=actor.process)
            self._threads[number] = Thread(actor.tid, process)
        return self._threads[number]

    def _fill(self, event: Event, row: int) -> None:
        columns = self.columns
        if (number := columns["resource"][row]) >= 0:
            event.resource = self.resources[number]
        if source := columns["source"][row]:
            event.source = self.resources[source - 1]
        if (talk := columns["conversation"][row]) >= 0 and event.resource:
            protocol = self._protocols.get((number, talk), "")
            event.conversation = Conversation(event.resource, talk, Medium.SOCKET, protocol=protocol)
        if (form := columns["form"][row]) & rows.OFFSET:
            event.offset = columns["offset"][row]
        event.data, event.messages = rows.data_of(event, form, self.blob(columns["content"][row]))


def _build_for_the_cache(trace: Trace, progress: Progress) -> list[None]:
    Index(trace, progress)
    return []


def _build(trace: Trace, progress: Progress | None) -> tuple[dict[str, memoryview], Tables]:
    done, _ = run_passes(trace, ForIndex, progress)
    return done.columns, done.tables()
