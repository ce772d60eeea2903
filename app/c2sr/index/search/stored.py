"""Searches the files that the recorder stored. Each content is searched once, however many paths had it."""

import stat
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice

from c2sr.index.index import Index
from c2sr.index.search.hits import Found, Hit, Needle, Where
from c2sr.index.search.runs import Run
from c2sr.index.search.tally import Tally
from c2sr.index.store import Store
from c2sr.index.tables import Mark
from c2sr.model.content import Content
from c2sr.syscalls.table import Family, by_number
from c2sr.text import decode
from c2sr.trace.entries import Entry, PathFact, Snapshot
from c2sr.trace.format import Frame
from c2sr.trace.frames import MALFORMED, Blob, Progress
from c2sr.trace.records import Side
from c2sr.trace.unpacking import EntryUnpacker

_USED = (Mark.READ | Mark.WRITTEN).value


def _entries(index: Index, progress: Progress) -> Iterator[Entry]:
    """`Trace.entries` would unpack all records too, and keep all entries."""
    file, unpacker = index.trace.file, EntryUnpacker()
    for number, frame in enumerate(file.frames):
        if frame.kind == Frame.ENTRIES:
            progress(number / len(file.frames))
            try:
                entries = unpacker.unpack(file.unpack(frame), frame.stored)
            except MALFORMED:
                return  # the index ends here too, with a gap
            yield from entries


class StoredFiles:
    def __init__(self, index: Index, needle: Needle, tally: Tally) -> None:
        self._index, self._needle, self._tally = index, needle, tally
        self._store = Store(index.trace.file, index.tables.frames, browsing=True)
        self._matches: dict[tuple[bytes, ...], tuple[Found, ...]] = {}
        # A row and a size, by resource, offset and chunks. Plain tuples, which Python's collector soon ignores.
        self._versions: dict[tuple[int, int, tuple[bytes, ...]], tuple[int, int]] = {}
        self._paths: dict[tuple[int, int], bytes] = {}  # without links, by device and inode
        self.sizes: dict[int, int] = {}  # by resource: the most that it is known to have held

    def matches(self, blob: Blob, wait: Callable[[], None]) -> tuple[Found, ...]:
        if blob.keys not in self._matches:

            def step(size: int) -> None:
                self._tally.spend(size)
                wait()

            found = Run(self._needle).feed_content(0, Content.of(blob), step)
            self._matches[blob.keys] = tuple(islice(found, self._tally.coverage.limit + 1))
        return self._matches[blob.keys]

    def _snapshots(self, progress: Progress) -> Iterator[Snapshot]:
        for entry in _entries(self._index, progress):
            if isinstance(entry, Snapshot):
                yield entry
            elif isinstance(entry, PathFact):
                self._paths[entry.stat.identity] = entry.path

    def survey(self, progress: Progress) -> None:
        """Finds out what is stored, without reading it."""
        index, whole = self._index, set[int]()
        for snapshot in self._snapshots(progress):
            if (blob := index.trace.blob(snapshot.chunks, snapshot.size)) is None or not len(index):
                continue
            row = min(bisect_left(index.columns["id"], snapshot.event), len(index) - 1)
            resource = self._resource(snapshot, row)
            self.sizes[resource] = max(self.sizes.get(resource, 0), snapshot.stat.size)
            if snapshot.size == snapshot.stat.size:
                whole.add(resource)
            self._versions.setdefault((resource, snapshot.offset, blob.keys), (row, blob.size))
        self._tally.coverage.partial_files = sum(
            row.type == stat.S_IFREG and bool(row.marks & _USED) and not row.marks & Mark.CREATED.value
            for number, row in enumerate(index.tables.resources)
            if not row.content and number not in whole
        )

    def search(self, progress: Progress) -> None:
        for step, ((resource, offset, keys), (row, size)) in enumerate(self._versions.items()):
            blob = Blob(self._index.trace.file, keys, size)
            is_written = by_number(self._index.columns["call"][row]).family == Family.STORES
            for found in self.matches(blob, partial(progress, step / len(self._versions))):
                shifted = found._replace(offset=offset + found.offset)
                self._tally.add(Hit(row, resource, Where.WRITTEN if is_written else Where.STORED, None, shifted), True)

    @cached_property
    def _named(self) -> dict[str, int]:
        return {row.name: number for number, row in enumerate(self._index.tables.resources)}

    def _resource(self, snapshot: Snapshot, row: int) -> int:
        """Of the files that an event touched, the one that was stored. It is -1 if the event does not tell."""
        columns, identity = self._index.columns, snapshot.stat.identity
        own, source, call = columns["resource"][row], columns["source"][row] - 1, by_number(columns["call"][row])
        if columns["id"][row] != snapshot.event:
            return -1
        if source < 0 and call.family not in (Family.EXEC, Family.TAKEOVER, Family.RECEIVE, Family.HANDLE):
            return own
        record = self._index.record(self._store, row)
        try:
            paths = [(note.stat(), note.part(0) or b"") for note in record.loaded]
            paths += [(file.stat, file.path) for file in record.open_files()]
            sides = [(record.stat(Side.TARGET), own), (record.stat(Side.SOURCE), source)]
            sides.append((record.stat(Side.BEFORE), source if source >= 0 else own))
        except struct.error:
            return -1
        paths.append((snapshot.stat, self._paths.get(identity, b"")))
        sides += [(status, self._named.get(decode(path), -1)) for status, path in paths]
        return next((each for status, each in sides if each >= 0 and status and status.identity == identity), -1)
