"""Which left-out events an excerpt cannot do without: those that made its threads, descriptors and files."""

import posixpath
import stat
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from c2sr.index.columns import IndexColumns, Mask
from c2sr.index.index import Index
from c2sr.index.store import Store
from c2sr.index.tables import CHANGED
from c2sr.model.entities import Kind
from c2sr.syscalls.structs import signed
from c2sr.syscalls.table import BY_NAME, Family, by_number
from c2sr.trace.entries import Entry, Snapshot
from c2sr.trace.format import Frame
from c2sr.trace.records import PID_BITS, Record
from c2sr.trace.unpacking import EntryUnpacker

Rows = NDArray[np.intp]  # rising
MAX_FOLLOWED_CHANGES = 20_000  # in all; a file that needs more becomes unknown
_FEW = 32
_CHANGES = (Family.WRITE, Family.TRANSFER, Family.RESIZE, Family.CHANGE, Family.STORES, Family.MAP)
_TAKES = (Family.READ, Family.MAP, Family.EXEC)
_MAKES_DESCRIPTORS = ("socket", "dup", "dup2", "dup3")
_MOVES_PROCESS = ("chdir", "fchdir", "chroot", "umask", "attach", "detach")


def as_rows(rows: Iterable[int]) -> Rows:
    return np.array(sorted(rows), np.intp)


def last_before(rows: Rows, others: Rows) -> Rows:
    """For each of `others`, the last of `rows` before it."""
    at = np.unique(np.searchsorted(rows, others))
    return rows[at[at > 0] - 1]


class Sheet(IndexColumns):
    """A trace's columns, records and entries, as all its excerpts share them."""

    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self.tables, self._store = index.tables, Store(index.trace.file, index.tables.frames, browsing=True)
        self._records: dict[int, Record] = {}

    def record(self, row: int) -> Record:
        if row not in self._records:
            self._records[row] = self.index.record(self._store, row)
        return self._records[row]

    def row_of(self, id: int) -> int:
        return int(np.searchsorted(self.id, self.id.dtype.type(min(id, self.id[-1]))))

    @cached_property
    def entries(self) -> list[Entry]:
        """A trace whose index was cached has no malformed frame, so its records need not be looked through."""
        file, unpacker = self.index.trace.file, EntryUnpacker()
        if not self.index.was_cached:
            return self.index.trace.entries
        frames = (frame for frame in file.frames if frame.kind == Frame.ENTRIES)
        return [entry for frame in frames for entry in unpacker.unpack(file.unpack(frame), frame.stored)]

    @cached_property
    def family(self) -> NDArray[np.uint8]:
        table = np.full(1 << 16, Family.UNSUPPORTED, np.uint8)
        for call in BY_NAME.values():
            table[call.number] = call.family
        return table[self.call]

    def of(self, *families: Family, rows: Rows | None = None) -> Mask:
        table = np.zeros(256, np.bool_)
        table[list(families)] = True
        return table[self.family if rows is None else self.family[rows]]

    def named(self, names: Iterable[str]) -> Mask:
        return self.calls(BY_NAME[name].number for name in names)

    def touching(self, resources: Iterable[int]) -> Mask:
        table = np.zeros(len(self.resources) + 1, np.bool_)
        table[list(resources)] = True
        found: Mask = table[self.resource]
        found[self.with_source] |= table[self.source[self.with_source]]
        return found

    def touched(self, rows: Rows) -> set[int]:
        return set(np.unique(np.concatenate([self.resource[rows], self.source[rows]])).tolist()) - {-1}

    @cached_property
    def with_source(self) -> Rows:
        return np.flatnonzero(self.source >= 0)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Of the resources."""
        return {row.name: number for number, row in enumerate(self.tables.resources)}

    @cached_property
    def changed(self) -> set[int]:
        marks = int(CHANGED)
        return {number for number, row in enumerate(self.tables.resources) if row.marks & marks}

    @cached_property
    def snapshots(self) -> Rows:
        return as_rows({self.row_of(entry.event) for entry in self.entries if isinstance(entry, Snapshot)})

    @cached_property
    def makers(self) -> Rows:
        """The calls whose result is a new descriptor."""
        makes = self.of(Family.OPEN, Family.ACCEPT, Family.HANDLE) | self.named(_MAKES_DESCRIPTORS)
        return np.flatnonzero(makes & (self.result >= 0))

    @cached_property
    def connects(self) -> Rows:
        """Pairs of a resource and a conversation in one number, and the row that opened it. They are sorted."""
        rows = np.flatnonzero((self.family == Family.CONNECT) & (self.conversation > 0))
        keys = (self.resource[rows].astype(np.intp) << 32) | self.conversation[rows].astype(np.intp)
        return np.column_stack([keys, rows])[np.argsort(keys, kind="stable")]

    @cached_property
    def structure(self) -> Rows:
        """The calls that start threads and programs, or change what paths mean to them."""
        shapes = self.of(Family.CLONE, Family.EXEC) | self.named(_MOVES_PROCESS)
        return np.flatnonzero(shapes & (self.result >= 0))


def with_folders(names: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for name in names:
        while name.startswith("/") and name not in found:
            found.add(name)
            name = posixpath.dirname(name)
    return found


class Context:
    """`rows` are all that go into the model. After each row in `blurs`, that file's content is unknown."""

    def __init__(self, sheet: Sheet, task: Rows, wanted: Iterable[int] = (), aside: Rows | None = None) -> None:
        """`wanted` are files to be staged although the task's rows do not name them. `aside` are more rows."""
        self._sheet, self._task, self._room = sheet, task, MAX_FOLLOWED_CHANGES
        self._kept = np.zeros(len(sheet), np.bool_)
        self._kept[task] = True
        self._until = int(task[-1])
        self.files: set[int] = set()
        self.interrupted: set[int] = set()  # files that left-out events touched
        self.blurs: list[tuple[int, int]] = []
        self._actors: set[int] = set()
        self._made: dict[tuple[int, int], Rows] = {}
        self._follow_files(set(wanted))
        self._keep(task[:0] if aside is None else aside)
        self._follow_descriptors()
        self.rows: Rows = np.flatnonzero(self._kept)

    def _keep(self, rows: Rows) -> Rows:
        """Returns those that are new."""
        new = rows[~self._kept[rows]]
        self._kept[new] = True
        return new

    def _follow_files(self, wanted: set[int]) -> None:
        sheet, task, listed = self._sheet, self._task, self._sheet.tables.resources
        taken = sheet.touched(task[sheet.of(*_TAKES, rows=task)]) | set(np.unique(sheet.source[task]).tolist()) | wanted
        links = {number for number in sheet.changed if listed[number].type == stat.S_IFLNK}
        ahead = sheet.touched(task) | wanted | links | sheet.touched(np.flatnonzero(sheet.family == Family.STORES))
        while ahead := {number for number in ahead - self.files if listed[number].kind == Kind.RANDOM_ACCESS}:
            self.files |= ahead
            rows = np.flatnonzero(sheet.touching(ahead)[: self._until + 1])
            added = [task[:0]]
            for number, own in self._by_file(rows, ahead):
                added.append(self._follow(number, own, number in taken, number in wanted))
            folders = with_folders(listed[number].name for number in ahead)
            # What was renamed, linked or copied into a file is needed as much as that file.
            ahead = sheet.touched(np.concatenate(added))
            taken |= ahead
            ahead |= {sheet.numbers[name] for name in folders if sheet.numbers.get(name) in sheet.changed}

    def _by_file(self, rows: Rows, files: set[int]) -> Iterable[tuple[int, Rows]]:
        """Only those that left-out events touched."""
        sheet = self._sheet
        moved = rows[sheet.source[rows] >= 0]
        keys, both = np.concatenate([sheet.resource[rows], sheet.source[moved]]), np.concatenate([rows, moved])
        order = np.argsort(keys, kind="stable")
        keys, both = keys[order], both[order]
        for number in sorted(files & set(np.unique(keys[~self._kept[both]]).tolist())):
            first, end = np.searchsorted(keys, [number, number + 1])
            yield number, np.sort(both[first:end], kind="stable")

    def _follow(self, number: int, own: Rows, is_taken: bool, is_wanted: bool) -> Rows:
        sheet, kept = self._sheet, self._kept[own]
        left, uses = own[~kept], np.append(own[kept], self._until)
        self.interrupted.add(number)
        stored = np.intersect1d(left, sheet.snapshots, assume_unique=True)
        needed = [
            stored if len(stored) <= _FEW else last_before(stored, uses),
            left[sheet.resource[left] == number][: _FEW * is_wanted],
        ]
        if number in sheet.changed:
            left = left[sheet.result[left] >= 0]
            opens, changes = left[sheet.family[left] == Family.OPEN], left[sheet.of(*_CHANGES, rows=left)]
            changes = changes[(sheet.resource[changes] == number) | (sheet.family[changes] == Family.CHANGE)]
            # Any open may have made or emptied it. Where there are too many to look at, the next stat tells.
            needed.append(opens[: _FEW if len(opens) <= _FEW else 1])
            if len(changes) <= (self._room if is_taken else min(self._room, _FEW)):
                self._room -= len(changes)
                needed.append(changes)
            else:
                renames = last_before(changes[sheet.family[changes] == Family.CHANGE], uses)
                needed += renames, changes[sheet.of(Family.MAP, Family.STORES, rows=changes)][:_FEW]
                seen = np.concatenate([[0], uses, *needed])
                first = np.unique(np.searchsorted(changes, seen, "right"))
                self.blurs += [(row, number) for row in changes[first[first < len(changes)]].tolist()]
        return self._keep(np.unique(np.concatenate(needed)))

    def _follow_descriptors(self) -> None:
        sheet, rows = self._sheet, np.flatnonzero(self._kept)
        left = sheet.makers[~self._kept[sheet.makers]]
        # Where a process has all its own, there is nothing to look for.
        lacking = set(np.unique(sheet.process[left]).tolist())
        for number, process in enumerate(sheet.tables.processes):
            lacking |= {number} if process.parent in lacking else set()
        while len(rows):
            actors = set(np.unique(sheet.actor[rows]).tolist()) - self._actors
            self._actors |= actors
            found = {row for actor in actors for row in self._origins(actor)}
            for row in rows[np.isin(sheet.process[rows], list(lacking))].tolist():
                found.update(self._makers(row))
                found.update(self._opener(row))
            rows = self._keep(as_rows(found))

    def _origins(self, number: int) -> list[int]:
        sheet = self._sheet
        actor, rows = sheet.tables.actors[number], sheet.structure
        own = rows[(sheet.process[rows] == actor.process) & (rows <= self._until)]
        is_clone = sheet.family[own] == Family.CLONE
        made = own[is_clone & (sheet.result[own] == actor.tid % (1 << PID_BITS))]
        started = sheet.tables.processes[actor.process].started
        return [*own[~is_clone].tolist(), *made.tolist(), *([] if started is None else [sheet.row_of(started)])]

    def _opener(self, row: int) -> Iterable[int]:
        """The connect that gave its socket a peer."""
        sheet = self._sheet
        if (number := sheet.conversation[row]) > 0 and len(connects := sheet.connects):
            key = (int(sheet.resource[row]) << 32) | int(number)
            at = min(int(np.searchsorted(connects[:, 0], key)), len(connects) - 1)
            yield from connects[at, 1:].tolist() * bool(connects[at, 0] == key)

    def _makers(self, row: int) -> Iterable[int]:
        sheet, record = self._sheet, self._sheet.record(row)
        positions = by_number(record.number).positions
        for fd in (signed(record.args[positions[name]]) for name in ("fd", "source", "dirfd") if name in positions):
            process: int | None = int(sheet.process[row])
            before = row
            while process is not None and fd >= 0:
                if (process, fd) not in self._made:
                    same = sheet.makers[sheet.result[sheet.makers] == fd]
                    self._made[process, fd] = same[sheet.process[same] == process]
                if at := np.searchsorted(made := self._made[process, fd], before):
                    yield int(made[at - 1])
                    break
                listed = sheet.tables.processes[process]
                process, before = listed.parent, sheet.row_of(listed.started or 0)
