"""A whole model of only some of a trace's events. What the others changed is followed, or becomes unknown."""

import os
import stat
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from c2sr.index import rows as forms
from c2sr.index.index import Index
from c2sr.model.budget import Budget
from c2sr.model.builder import Builder
from c2sr.model.content import Content
from c2sr.model.entities import Event, Medium
from c2sr.model.history import History, Origin
from c2sr.model.model import Model
from c2sr.model.names import open_flags
from c2sr.model.tree import walk
from c2sr.reconstruct.context import Context, Rows, Sheet, with_folders
from c2sr.reconstruct.scene import Excerpt
from c2sr.syscalls.table import Family
from c2sr.text import decode, encode
from c2sr.trace.entries import Absent, Entry, Gap, PathFact
from c2sr.trace.frames import Progress

_PROGRESS_STEP = 4096
_LOST = "the part of the trace that was read for this scene does not show where a descriptor of {} came from"


class _Builder(Builder):
    def __init__(self, sheet: Sheet, context: Context) -> None:
        trace = sheet.index.trace
        super().__init__(trace.header, trace.blob)
        self.model.budget = Budget(trace.size)
        self._sheet, self._context, self._row = sheet, context, 0
        self._interrupted = {sheet.resources[number].name for number in context.interrupted}
        self._blurred: set[History] = set()
        self.lost: list[Gap] = []
        for entry in self._entries():
            self.add_entry(entry)

    def _entries(self) -> Iterable[Entry]:
        """Without the names that only left-out events came upon, of which there may be very many."""
        sheet = self._sheet
        ids = set(sheet.id[self._context.rows].tolist())
        facts = [entry for entry in sheet.entries if isinstance(entry, PathFact) and entry.target]
        names = (sheet.resources[number].name for number in sheet.touched(self._context.rows) | self._context.files)
        loaded = (note.part(0) or b"" for row in self._execves() for note in sheet.record(row).loaded)
        others = (decode(os.path.normpath(path)) for path in (*loaded, *(fact.path for fact in facts)))
        paths = set(map(encode, with_folders((*names, *others))))
        return (e for e in sheet.entries if not isinstance(e, PathFact | Absent) or e.event in ids or e.path in paths)

    def _execves(self) -> list[int]:
        rows = self._context.rows
        return list(rows[self._sheet.family[rows] == Family.EXEC].tolist())

    def blur(self, row: int, number: int) -> None:
        root = self.model.root
        node = walk(root, root, encode(self._sheet.resources[number].name), follow=False).node
        if node and node.history:
            node.history.restart(int(self._sheet.id[row]), Origin.OUTSIDE, node.history.current.size)
            self._blurred.add(node.history)

    def add_row(self, row: int) -> Event:
        sheet, self._row = self._sheet, row
        number = sheet.index.columns["resource"][row]
        name = sheet.resources[number].name if number >= 0 else None
        if name and name.startswith("pipe:") and not self.model.find_resource(name):
            self.streams.next_pipe = name
        event = self.add(sheet.record(row))
        self.streams.next_pipe = None
        if name != (event.resource.name if event.resource else None) and event.data and event.data.size:
            self.lost.append(Gap("excerpt", _LOST.format(event.image.name), event.id, event.id))
        if (talk := event.conversation) and talk.opened is event and talk.medium == Medium.SOCKET:
            talk.number = sheet.index.columns["conversation"][row]
        return event

    def _apply(self, event: Event) -> None:
        is_transfer = event.family == Family.TRANSFER
        for resource, node in ((event.resource, event.node), (event.source, event.source_node)):
            if node and node.history and not node.history.generated and resource and resource.name in self._interrupted:
                if node is event.node and node.identity:
                    self._catch_up(event, node.history, node.identity)
                if node is (event.source_node if is_transfer else event.node):
                    self._take_stored(event, node.history)
        super()._apply(event)

    def _catch_up(self, event: Event, history: History, identity: tuple[int, int]) -> None:
        """The runtime tells only the first call after a change that there was one, and that may be left out."""
        status = event.record.stat() if event.family in (Family.OPEN, Family.EXEC) else None
        if (
            status
            and status.identity == identity
            and not (event.family == Family.OPEN and open_flags(event) & os.O_TRUNC)
        ):
            retimed = history.mtime not in (None, status.mtime) and not history.retouched
            if status.type == stat.S_IFREG and (retimed or status.size != history.current.size):
                history.restart(event.id, Origin.OUTSIDE, status.size, status.mtime)
        offset = event.record.offset() or 0
        if history in self._blurred and offset > history.current.size:  # or what lies between would count as zeros
            history.restart(event.id, Origin.OUTSIDE, offset)

    def _take_stored(self, event: Event, history: History) -> None:
        columns = self._sheet.index.columns
        is_stored = columns["form"][self._row] & forms.DATA == forms.STORED
        blob = self._sheet.index.blob(columns["content"][self._row]) if is_stored else None
        if blob and getattr(history.current.blob, "keys", None) != blob.keys:
            if history.current.size != blob.size:
                history.restart(event.id, Origin.OUTSIDE, blob.size)
            history.learn(event.id, 0, Content.of(blob))


def _zone_numbers(sheet: Sheet, model: Model) -> dict[int, int]:
    zones, found = np.flatnonzero(sheet.form & forms.ZONE), dict[int, int]()
    for resource in model.resources:
        if resource.zones:
            own = sheet.id[zones[sheet.resource[zones] == sheet.numbers.get(resource.name, -1)]]
            ids = [zone.event.id for zone in resource.zones]
            found.update(zip(ids, (np.searchsorted(own, ids) + 1).tolist(), strict=True))
    return found


def _set_aside(event: Event) -> None:
    """It anchors no zone, and what it sent to a client is no part of what that client is played."""
    event.is_anchor, calls = False, event.thread.events
    calls.pop()
    if event.thread.anchor is event:
        event.thread.anchor = next((call for call in reversed(calls) if call.is_anchor), None)
    for message in reversed(event.messages):
        if (talk := message.conversation).serving:
            talk.messages.pop()
            talk.sent, talk.received = (
                (message.position, talk.received) if message.sent else (talk.sent, message.position)
            )


def _build(sheet: Sheet, task: Rows, context: Context, progress: Progress | None) -> tuple[Model, Excerpt]:
    builder, blurs, aside = _Builder(sheet, context), sorted(context.blurs, reverse=True), set[Event]()
    is_own = np.isin(context.rows, task).tolist()
    for number, row in enumerate(context.rows.tolist()):
        if progress and number % _PROGRESS_STEP == 0:
            progress(number / len(is_own))
        while blurs and blurs[-1][0] < row:
            builder.blur(*blurs.pop())
        event = builder.add_row(row)
        if not is_own[number]:
            aside.add(event)
            _set_aside(event)
    model = builder.finish("")
    # Whether a gap ends, and where, may be told by a left-out event. Of a transfer's bytes, fewer may be known here.
    known = {(gap.kind, gap.pid) for gap in sheet.tables.gaps}
    own = [gap for gap in model.gaps if gap.kind == "transfer" or (gap.kind, gap.pid) not in known]
    model.gaps[:] = [*map(replace, sheet.tables.gaps), *(gap for gap in own if gap not in sheet.tables.gaps)]
    model.gaps += builder.lost[:1] and [replace(builder.lost[0], last=builder.lost[-1].last)]
    return model, Excerpt(frozenset(aside), _zone_numbers(sheet, model), sheet.tables.calls)


def excerpt_of(
    sheet: Sheet, rows: Rows, wanted: Iterable[int] = (), progress: Progress | None = None, aside: Rows | None = None
) -> tuple[Model, Excerpt]:
    """The model also has the events that `rows` depend on, which the Excerpt lists. The rest is as for Context."""
    wanted = set(wanted)
    while True:
        context = Context(sheet, rows, wanted, aside)
        model, excerpt = _build(sheet, rows, context, progress)
        # The columns do not say which libraries a program was started with.
        loaded = {sheet.numbers.get(r.name, -1) for i in model.images if i.event for r, _ in i.event.loaded}
        missed = (loaded & sheet.changed) - context.files - wanted
        if not missed:
            return model, excerpt
        wanted |= missed


def model_of(index: Index, rows: Rows) -> Model:
    """Only the frames that hold those rows' records are unpacked."""
    return excerpt_of(Sheet(index), rows)[0]
