"""One pass over a trace: the loop fills in the rows that it can, and the model is asked about the others."""

import gc
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from c2sr._native._index import ffi, lib
from c2sr.errors import Error
from c2sr.index import rows, rules
from c2sr.index.census import Census
from c2sr.index.lean import LeanBuilder
from c2sr.index.memory import Code, keep_freed_pages, narrowed, pointer, rare_collections, resident, zeros
from c2sr.index.mirror import FileKey
from c2sr.index.store import Store
from c2sr.index.tables import Actor, Tables
from c2sr.model.entities import Conversation, Event
from c2sr.model.model import Model
from c2sr.model.tree import Node
from c2sr.syscalls.table import FIRST_NOTICE, Family
from c2sr.text import byte_count
from c2sr.trace.frames import Location, Progress
from c2sr.trace.reader import Trace
from c2sr.trace.records import HEAD, Record

MAX_MODEL_BYTES = 4 << 30  # for processes, paths, conversations and whatever a focus keeps
_ROW_BYTES = 64
_NO_STOP = (1 << 64) - 1
_EVENTS_PER_BREATH, _PAUSES_PER_REPORT = 1 << 16, 1 << 10
_CAREFUL_PASS = 3
_REGROUPS = (Family.CLONE, Family.EXEC, Family.EXIT)
_DENSE: dict[str, Code] = {
    "time": "q",
    "result": "q",
    "actor": "i",
    "resource": "i",
    "conversation": "i",
    "call": "H",
    "form": "B",
}
_SPARSE: dict[str, Code] = {"offset": "q", "source_offset": "q"}
_SPARSE |= dict.fromkeys(("source", "content", "file", "source_file"), "i")
_NARROWED = (*_SPARSE, "actor", "resource", "conversation", "result", "id", "place")


class Focus:
    """What a pass keeps. This one keeps no more than the lean model."""

    makes_columns = False
    wanted: memoryview | None = None  # a byte for each row, which is set if the model must be asked about it
    uses: Any = None  # a struct use for each resource, which the loop fills in up to the event `until`
    until = 0

    def watches(self, file: FileKey) -> bool:
        """Whether the model must follow its content."""
        return False

    def take(self, done: "Pass", row: int, event: Event) -> None:
        """Gets each event that the model was asked about."""

    def keeps(self, conversation: Conversation) -> bool:
        """Whether all its messages are needed."""
        return False

    def finish(self, done: "Pass") -> None:
        """The last chance to `require` a file."""


class ForIndex(Focus):
    makes_columns = True


F = TypeVar("F", bound=Focus)


class Pass:
    """If `missed` is not empty afterwards, it needed the content of those files, and must be run again."""

    def __init__(self, trace: Trace, focus: Focus, watched: set[FileKey] | None, progress: Progress) -> None:
        """The model follows the content of the `watched` files, where None is all."""
        self._trace, self._focus, self._progress = trace, focus, progress
        self.missed: set[FileKey] = set()
        self.asked = 0
        self._counts: list[tuple[Location, int]] = []
        self._actors: dict[tuple[int, int, int, int], int] = {}
        self._told: dict[int, rows.Told] = {}
        self._cuts: list[tuple[int, int, int]] = []
        self._untold: list[tuple[int, Event]] = []
        self._area = zeros("B", ffi.sizeof("struct indexer"), dense=False)
        self._loop = ffi.cast("struct indexer *", pointer(self._area))
        self._row = ffi.new("struct row *")
        keep_freed_pages()
        self._order()
        self._prepare(watched)
        self._run()

    def _order(self) -> None:
        loop, room = self._loop, self._trace.records
        self.columns = {"id": zeros("Q", room), "place": zeros("i", room)}
        loop.ids, loop.places = pointer(self.columns["id"]), pointer(self.columns["place"])

        def note(frame: Location, heads: bytearray, _: memoryview) -> None:
            count = len(heads) // HEAD.size
            if loop.records + count > room:
                raise Error(f"{self._trace.name} was changed while it was being read")
            if count:
                lib.note_ids(pointer(heads), count, loop.records, loop.ids, loop.places)
                loop.records += count
                self._counts.append((frame, count))

        self._trace.scan(note, lambda share: self._progress(0.25 * share))
        spare = zeros("Q", loop.records // 2, dense=False), zeros("I", loop.records // 2, dense=False)
        lib.sort_records(loop.ids, loop.places, loop.records, *map(pointer, spare))

    def _prepare(self, watched: set[FileKey] | None) -> None:
        loop, trace, focus = self._loop, self._trace, self._focus
        for name, code in (_DENSE | _SPARSE).items() if focus.makes_columns else ():
            self.columns[name] = zeros(code, loop.records, dense=name in _DENSE)
            setattr(loop.columns, name, pointer(self.columns[name]))
        self.columns["groups"] = zeros("i", loop.records * 3 // 2, dense=False)
        loop.groups = pointer(self.columns["groups"])
        if focus.makes_columns and trace.derivations and trace.header.altered:  # only the model knows what is redacted
            focus.wanted = memoryview(b"\1" * loop.records)
        if focus.wanted is not None:
            self._wanted = zeros("B", loop.records, dense=False)
            self._wanted[: len(focus.wanted)] = focus.wanted
            loop.wanted = pointer(self._wanted)
        self._store = Store(trace.file, self._counts)
        loop.frames, loop.frame_count = self._store.frames, len(self._counts)
        rules.teach(loop, trace.header)
        if focus.uses is not None:
            loop.uses, loop.use_count, loop.until = focus.uses, len(focus.uses), focus.until
        self.builder = LeanBuilder(
            trace, loop, lambda key: watched is None or key in watched or focus.watches(key), focus.keeps
        )
        self._census = Census(self.builder) if focus.makes_columns else None
        for entry in trace.entries:
            self.builder.add_entry(entry)
        # An entry that names an event takes effect at the first call from there on.
        self._stops = [*sorted({entry.event for entry in trace.entries if hasattr(entry, "event")}), _NO_STOP]

    def _run(self) -> None:
        loop, pauses = self._loop, 0
        limit = resident() + loop.records * _ROW_BYTES + MAX_MODEL_BYTES
        while (pause := lib.run(loop, _EVENTS_PER_BREATH)) != lib.PAUSE_DONE:
            if pause == lib.PAUSE_ASK:
                self._ask()
            elif pause == lib.PAUSE_FRAME:
                self._store.unpack(loop.frame)
            pauses += 1
            if pause != lib.PAUSE_ASK or pauses % _PAUSES_PER_REPORT == 0:
                self._progress(0.25 + 0.75 * loop.start / loop.records)
                if resident() > limit:
                    raise Error(
                        f"{self._trace.name} has too many paths, processes, connections or wanted events: "
                        f"they take more than {byte_count(MAX_MODEL_BYTES)} of memory, which is the limit"
                    )
        self.builder.mirror.catch_up()
        self.model: Model = self.builder.model
        if loop.rows:  # the gap of an incomplete trace starts there
            self.model.events.append(replace(self._last, id=self.columns["id"][loop.rows - 1]))
        self.builder.finish(self._trace.flaw)
        self._focus.finish(self)

    def _ask(self) -> None:
        loop = self._loop
        record = self._store.call(self.columns["place"][loop.start : loop.end])
        if record is None:
            lib.skip_call(loop)
            return
        self.asked += 1
        builder, row = self.builder, loop.rows
        builder.mirror.catch_up()
        event = self._last = builder.add(record)
        who = record.pid, record.tid, event.process.index, event.image.index
        actor = self._actors.setdefault(who, len(self._actors))
        builder.mirror.publish(event, actor, event.call.family in _REGROUPS or not event.is_call)
        form = self._add_row(event, record, actor)
        builder.memos.learn(event, form)
        if form & rows.TOLD and (event.source or event.child or any(m.conversation.datagrams for m in event.messages)):
            self._untold.append((row, event))  # a peer's name and protocol, or a child's pid, are known only later
        elif form & rows.TOLD:
            self._told[row] = rows.tell(event)
        self.require(builder.decided_by(event))
        self._focus.take(self, row, event)
        if self._census:
            self._census.take(event)
        builder.let_go(event)
        if record.id >= loop.next_stop:
            loop.next_stop = self._stops[min(bisect_right(self._stops, record.id), len(self._stops) - 1)]

    def _add_row(self, event: Event, record: Record, actor: int) -> int:
        form, content, offset = rows.form_of(event, self.builder.files)
        resource, source, talk = event.resource, event.source, event.conversation
        numbers = resource.index if resource else -1, source.index + 1 if source else 0, talk.number if talk else -1
        *files, start = rows.files_of(event, self.builder.files) if self._census else (0, 0, 0)
        self._row[0] = (
            event.time,
            event.result or 0,
            offset,
            start,
            actor,
            *numbers,
            content,
            *files,
            event.call.number,
            form,
        )
        if self._census and (size := rows.cut_by(event)) is not None:
            self._cuts.append((self._loop.rows, files[0], size))
        lib.add_row(self._loop, self._row)
        return form

    def require(self, node: Node | None) -> None:
        """The result depends on the model's having followed this file's content."""
        if key := self.builder.files.stale(node):
            self.missed.add(key)

    def tables(self) -> Tables:
        """Also cuts `columns` down to their final form."""
        loop, model, census = self._loop, self.model, self._census
        assert census
        resources = census.resources(loop)
        first, last, calls = zeros("Q", len(self._actors)), zeros("Q", len(self._actors)), zeros("I", 1 << 16)
        lib.tally(loop, pointer(first), pointer(last), pointer(calls))
        spans: dict[int, tuple[int, int]] = {}
        for (_, _, process, _), start, end in zip(self._actors, first, last, strict=True):
            known = spans.get(process, (start, end))
            spans[process] = min(start, known[0]), max(end, known[1])
        lib.clamp_ids(loop.ids, loop.rows)
        self._narrow(loop.rows, loop.groups_used)
        programs: dict[str, int] = {}
        return Tables(
            frames=self._counts,
            actors=[
                Actor(*who[:3], programs.setdefault(model.images[who[3]].name, len(programs)), who[3])
                for who in self._actors
            ],
            programs=list(programs),
            processes=census.processes(spans),
            images=census.images(),
            resources=resources,
            protocols=[(r.index, c.number, c.protocol) for r in model.resources for c in r.conversations if c.protocol],
            contents=list(self.builder.files.contents),
            lookups=census.lookups(),
            cuts=self._cuts,
            told=self._told | {row: rows.tell(event) for row, event in self._untold},
            gaps=model.gaps,
            calls=sum(calls[:FIRST_NOTICE]),
            asked=self.asked,
        )

    def _narrow(self, count: int, groups: int) -> None:
        columns = self.columns
        columns["id"] = columns["id"].cast("B").cast("q")
        for name in columns:
            columns[name] = columns[name][: groups if name == "groups" else count]
        for name in _NARROWED:
            columns[name] = narrowed(columns[name])


def run_passes(trace: Trace, make_focus: Callable[[], F], progress: Progress | None = None) -> tuple[Pass, F]:
    """A second pass follows the files that the first one missed, and a third would follow all."""
    missed: set[FileKey] = set()
    passes = 0
    while True:
        focus, passes = make_focus(), passes + 1
        watched = None if passes == _CAREFUL_PASS else missed
        with rare_collections():
            done = Pass(trace, focus, watched, progress or (lambda _: None))
        if not done.missed:
            return done, focus
        missed = missed | done.missed
        del done, focus
        gc.collect()  # a model is full of cycles
