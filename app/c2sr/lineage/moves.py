"""Every call that took bytes in or gave them out, from the index's columns.

A byte's *address* is its move's number times SLOT, plus its place in the move. So no span of addresses crosses a call.
"""

import re
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from c2sr.index import rows as forms
from c2sr.index.bulk import Bulk
from c2sr.index.library import Library
from c2sr.index.tables import Mark
from c2sr.lineage.spans import Numbers, Spans, distinct, numbers
from c2sr.model.content import Content
from c2sr.model.entities import Resource
from c2sr.syscalls.table import BY_NAME, Family
from c2sr.trace.frames import Progress

SLOT_BITS = 34
SLOT = 1 << SLOT_BITS
_HELD_BYTES = 256 << 20  # of unpacked frames
_SMALL_RECORDS = 20_000
_INTERPRETER = re.compile(r"(python|perl|ruby|php|node|lua|java)[0-9.]*")
_PROGRAM_TEXT = re.compile(
    r"\.(so[.0-9]*|pyc|mo)$|^/(usr/(local/)?)?(lib(32|64|exec)?|share/(locale|perl[^/]*|zoneinfo|nodejs))(/|$)"
    r"|/lib/(python[0-9.]*|node_modules)(/|$)|^/etc/(ld\.so\.cache|locale\.alias|python3)"
)


class Way(IntEnum):
    CALL = 0  # through the program's memory
    TRANSFER = 1  # by the kernel alone; the same call is a move of both tables
    ARGUMENTS = 2  # with the environment, at an execve; it too is in both
    MAPPING = 3
    PROGRAM = 4  # the file that an execve ran


def move_of(addresses: Numbers) -> Numbers:
    return addresses >> SLOT_BITS


def place_in(addresses: Numbers) -> Numbers:
    return addresses & SLOT - 1


def channel_of(resource: Numbers, conversation: Numbers) -> Numbers:
    """A stream's. A file's is its negative number, and that of an execve's arguments is 0."""
    return numbers((resource + 1) << 32 | np.maximum(conversation, 0))


def _families() -> NDArray[np.uint8]:
    table = np.full(1 << 16, Family.UNSUPPORTED, np.uint8)
    for call in BY_NAME.values():
        table[call.number] = call.family
    return table


class Moves:
    """All takes or all gives, in the order of their rows."""

    def __init__(self, ledger: "Ledger", gives: bool, kinds: dict[Way, Numbers]) -> None:
        self.gives, self._ledger, library = gives, ledger, ledger.library
        self._library, self._model = library, library.model
        rows = np.concatenate(list(kinds.values()))
        order = np.argsort(rows, kind="stable")
        self.row: Numbers = rows[order]
        self.way = np.repeat(np.array(list(kinds), np.uint8), list(map(len, kinds.values())))[order]
        is_source = (self.way == Way.TRANSFER) & (not gives)
        self.size, self.resource, self.offset = self._of("result"), self._of("resource"), self._of("offset")
        file, talk, sources = self._of("file"), self._of("conversation"), self.row[is_source]
        self.resource[is_source], talk[is_source] = self._of("source", sources) - 1, 1
        file[is_source], self.offset[is_source] = self._of("source_file", sources), self._of("source_offset", sources)
        self.channel = np.where(file > 0, -file, channel_of(self.resource, talk)) * (self.way != Way.ARGUMENTS)
        self.offset[self.channel >= 0] = 0
        self.process, self.image = (each[self._of("actor")] for each in ledger.actors)
        if gives:
            self.image[self.way == Way.ARGUMENTS] = ledger.previous[self.image[self.way == Way.ARGUMENTS]]
        self.size[self.way >= Way.ARGUMENTS] = SLOT - 1
        self._is_settled = self.way < Way.ARGUMENTS
        self._placed: set[int] = set()
        self._mend(is_source)

    def _of(self, column: str, rows: Numbers | None = None) -> Numbers:
        return numbers(np.asarray(self._model.index.columns[column])[self.row if rows is None else rows])

    def _mend(self, is_source: NDArray[np.bool_]) -> None:
        """Where the row does not say all."""
        model, told = self._model, self._model.index.tables.told
        for move in np.flatnonzero((self._of("form") & forms.TOLD != 0) & self._is_settled).tolist():
            self.size[move] = told[int(self.row[move])].size or 0
        np.clip(self.size, 0, SLOT - 1, out=self.size)
        spliced = np.flatnonzero(is_source & (self.channel > 0) & (self.resource >= 0)).tolist()
        unsure = [move for move in spliced if len(model.talks(model.resources[self.resource[move]])) > 1]
        excerpts = self._library.excerpts(self.row[unsure].tolist(), self._ledger.progress)
        for move in unsure:
            for said in excerpts[int(self.row[move])].messages[:1]:
                self.channel[move] = channel_of(numbers(said.resource), numbers(said.conversation))

    def __len__(self) -> int:
        return len(self.row)

    def whole(self, moves: Numbers) -> Spans:
        """Their addresses, tagged with their numbers."""
        self.settle(moves)
        return Spans.of(moves << SLOT_BITS, (moves << SLOT_BITS) + self.size[moves], moves)

    def settle(self, moves: Numbers) -> None:
        """Gives sizes to those whose records have to be read for that."""
        for move in moves[~self._is_settled[moves]].tolist():
            self._ledger.progress(0)
            self._is_settled[move], event = True, self._model.at(int(self.row[move]))
            if self.way[move] == Way.MAPPING:
                size = event.value("size")
            elif self.way[move] == Way.PROGRAM:
                size = status.size if (status := event.record.stat()) else 0
            else:
                size = self.data(move).size
            self.size[move] = min(max(size, 0), SLOT - 1)

    def on(self, channels: Numbers) -> Numbers:
        """The moves on these channels, with their sizes and offsets worked out."""
        moves = np.flatnonzero(np.isin(self.channel, channels))
        self.settle(moves)
        if new := [each for each in distinct(channels).tolist() if each > 0 and each not in self._placed]:
            self._placed.update(new)
            own = moves[np.isin(self.channel[moves], new)]
            own = own[np.argsort(self.channel[own], kind="stable")]
            sizes = (
                self.size[own] * (self._of("form", self.row[own]) & forms.PEEKED == 0)
                if not self.gives
                else self.size[own]
            )
            before = np.cumsum(sizes) - sizes
            self.offset[own] = before - before[np.searchsorted(self.channel[own], self.channel[own])]
        return moves

    def in_channel(self, spans: Spans) -> Spans:
        """From addresses to places in files and streams."""
        moves = move_of(spans.start)
        channels = distinct(self.channel[moves])
        if any(each > 0 and each not in self._placed for each in channels.tolist()):
            self.on(channels[channels > 0])
        return spans.shifted(self.offset[moves] - (moves << SLOT_BITS))

    def twins(self, spans: Spans) -> Spans:
        """The same bytes in the other table, of transfers or arguments."""
        moves, other = move_of(spans.start), self._ledger.takes if self.gives else self._ledger.gives
        return spans.shifted((np.searchsorted(other.row, self.row[moves]) - moves) << SLOT_BITS)

    def resource_of(self, move: int) -> Resource | None:
        return self._model.resources[number] if (number := self.resource[move]) >= 0 else None

    def data(self, move: int) -> Content:
        row, way, library, progress = int(self.row[move]), self.way[move], self._library, self._ledger.progress
        event, start = self._model.at(row), int(self.offset[move])
        if way == Way.ARGUMENTS:
            return Content.of((event.pointed("argv") or b"") + (event.pointed("env") or b""))
        if way == Way.PROGRAM:
            return library.program(event.image, progress) or Content()
        if way == Way.MAPPING:
            content = self._ledger.content(event.resource, event.id) if event.resource else None
            return content.slice(start, min(start + event.value("size"), content.size)) if content else Content()
        if self._model.columns.form[row] & forms.DATA == forms.ELSEWHERE:
            if event.source and (blob := self._ledger.only_content(event.source)):
                start = self._model.index.columns["source_offset"][row]
                return blob.slice(start, start + int(self.size[move]))
            if pieces := self._ledger.bulk.plain_pieces(row):
                return Content.of(b"".join(pieces))
        return library.data(row, progress) or Content(int(self.size[move]))

    def are_at_hand(self, moves: Numbers) -> NDArray[np.bool_]:
        """Whether their data can be had without the whole model, or another pass."""
        if self._model.index.trace.records <= _SMALL_RECORDS:
            return np.ones(len(moves), np.bool_)
        way, rows = self.way[moves], self.row[moves]
        is_told = (way > Way.ARGUMENTS) | (self._model.columns.form[rows] & forms.DATA == forms.ELSEWHERE)
        resources = np.where(way == Way.TRANSFER, self._of("source", rows) - 1, self.resource[moves])
        found: NDArray[np.bool_] = ~is_told | (self._ledger.has_one_content[resources] & (way != Way.CALL))
        return found

    def locate(self, moves: Numbers) -> tuple[list[tuple[memoryview, Spans]], dict[int, Content]]:
        """Of rising moves: where in which frame's payloads each has its bytes, and the data of those that have not."""
        rows, ledger, frames = self.row[moves], self._ledger, list[tuple[memoryview, Spans]]()
        form = np.where(self.way[moves] < Way.ARGUMENTS, self._model.columns.form[rows] & forms.DATA, 0)
        is_left, logged = np.ones(len(moves), np.bool_), np.flatnonzero(form == forms.LOGGED)
        for payloads, own, starts in ledger.bulk.places(rows[logged], self.size[moves[logged]]):
            ledger.progress(0)
            frames.append((payloads, Spans.of(starts, starts + self.size[moves[logged[own]]], moves[logged[own]])))
            is_left[logged[own]] = False
        if not self._library.is_small:  # one pass for all
            needy = rows[(form == forms.ELSEWHERE) & (self.way[moves] == Way.CALL)].tolist()
            self._library.excerpts([row for row in needy if not ledger.bulk.plain_pieces(row)], ledger.progress)
        others = {}
        for move in moves[is_left].tolist():
            ledger.progress(0)
            others[move] = self.data(move)
        return frames, others

    def all_data(self, moves: Numbers) -> dict[int, bytes | Content]:
        frames, others = self.locate(moves)
        places = ((move, data[a:b]) for data, own in frames for move, (a, b) in zip(own.tag.tolist(), own, strict=True))
        return {**{move: data.tobytes() for move, data in places}, **others}


class Ledger:
    """It serves one query at a time, which sets `progress`. That may raise Cancelled."""

    def __init__(self, library: Library, progress: Progress) -> None:
        self.library, self.model, self.progress = library, library.model, progress
        self.tables, columns = library.model.index.tables, library.model.columns
        self.bulk = Bulk(library.model.index, _HELD_BYTES)
        self.actors = [numbers([getattr(each, name) for each in self.tables.actors]) for name in ("process", "image")]
        self.previous = numbers([-1 if image.previous is None else image.previous for image in self.tables.images])
        family = _families()[columns.call]
        rows = np.flatnonzero(columns.form & forms.DATA)
        rows = rows[(columns.result[rows] > 0) | (columns.form[rows] & forms.TOLD != 0)]
        is_transfer = np.asarray(self.model.index.columns["source"])[rows] > 0
        transfers, rows = rows[is_transfer], rows[~is_transfer]
        is_give = np.isin(family[rows], (Family.WRITE, Family.SEND, Family.STORES, Family.TRANSFER))
        starts = numbers([self.model.row_of(each.event) for each in self.tables.images if each.event is not None])
        mapped = np.flatnonzero(family == Family.MAP)
        files, both = np.asarray(self.model.index.columns["file"]), {Way.TRANSFER: transfers, Way.ARGUMENTS: starts}
        self.gives = Moves(self, True, {Way.CALL: rows[is_give], **both})
        more = {Way.MAPPING: mapped[(files[mapped] > 0) & (columns.form[mapped] & forms.OFFSET != 0)]}
        self.takes = Moves(
            self, False, {Way.CALL: rows[~is_give], **both, **more, Way.PROGRAM: starts[files[starts] > 0]}
        )

    @cached_property
    def is_program_text(self) -> NDArray[np.bool_]:
        """By resource, and False for none: a library, a module or a locale that the recording did not change."""
        changed = int(Mark.WRITTEN | Mark.CREATED)
        rows = self.tables.resources
        return np.array([*(not row.marks & changed and bool(_PROGRAM_TEXT.search(row.name)) for row in rows), False])

    @cached_property
    def made_programs(self) -> Numbers:
        """The takes of programs whose files recorded calls wrote. Their text is data like any other."""
        moves = np.flatnonzero(self.takes.way == Way.PROGRAM)
        return moves[np.isin(self.takes.channel[moves], distinct(self.gives.channel[self.gives.channel < 0]))]

    @cached_property
    def has_one_content(self) -> NDArray[np.bool_]:
        return np.array([*(bool(row.content) for row in self.tables.resources), False])

    def only_content(self, resource: Resource) -> Content | None:
        blob = self.model.index.blob(self.tables.resources[resource.index].content)
        return Content.of(blob) if blob else None

    def content(self, resource: Resource, event: int | None) -> Content | None:
        """A file's, after that event or in the end."""
        versions = self.library.path(resource, self.progress).versions
        earlier = [version for version in versions if event is None or version.since <= event]
        return (earlier[-1].history.at(event) if event else earlier[-1].content()) if earlier else None

    def inputs_of(self, process: int, image: int) -> Numbers:
        """The takes that reached a program's memory: its own, and those before each fork that led to it."""
        takes, until = self.takes, np.zeros(len(self.tables.processes), np.int64)
        own: int | None = process
        limit = len(self.model.events)
        while own is not None:
            until[own], row = limit, self.tables.processes[own]
            own, limit = row.parent, min(limit, self.model.row_of(row.started or 0))
        moves = np.flatnonzero(takes.image == image)
        way, is_text = takes.way[moves], self.is_program_text[takes.resource[moves]]
        # Any other program that reads a library may be copying it.
        is_loaded = is_text & ((way == Way.MAPPING) | bool(_INTERPRETER.fullmatch(self.tables.images[image].name)))
        is_data = (way == Way.ARGUMENTS) | (((way == Way.CALL) | (way == Way.MAPPING)) & ~is_loaded)
        is_data[way == Way.PROGRAM] = np.isin(moves[way == Way.PROGRAM], self.made_programs)
        return numbers(moves[is_data & (takes.row[moves] < until[takes.process[moves]])])

    def outputs_of(self, process: int, image: int) -> Numbers:
        gives = self.gives
        return np.flatnonzero((gives.image == image) & (gives.process == process) & (gives.way != Way.TRANSFER))

    def heirs(self, process: int, image: int, row: int) -> list[int]:
        """The process, and the copies of it that were forked after that row, if they gave anything out."""
        found, id = {process}, self.model.columns.id[row]
        for number, other in enumerate(self.tables.processes[process + 1 :], process + 1):
            if other.parent in found and (other.started or 0) > id:
                found.add(number)
        giving = self.gives.process[(self.gives.image == image) & (self.gives.row > row)]
        return sorted(found.intersection(distinct(giving).tolist()))
