"""A derived trace in memory, and its way into a file: whole and checked, or not at all."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from c2sr.model.budget import Budget
from c2sr.model.builder import Builder
from c2sr.model.content import Content
from c2sr.model.model import Model
from c2sr.model.restoring import pairs
from c2sr.saving import new_file
from c2sr.trace import format
from c2sr.trace.entries import OPEN_END, Derived, Entry, Gap, Header, Heard, Left, Restored, Snapshot, Unread
from c2sr.trace.frames import Blob, Progress
from c2sr.trace.logged import CUT_MARK
from c2sr.trace.output import Output
from c2sr.trace.reader import Trace
from c2sr.trace.records import Part, Record, pack_call
from c2sr.trace.writer import TraceWriter

_PROGRESS_STEP = 2048
_CALLED = re.compile(rb"\w{1,40}\(")
Stored = Snapshot | Restored | Left | Heard


def stored_size(entry: Stored) -> int:
    return sum(end - start for start, end in pairs(entry.ranges)) if isinstance(entry, Restored) else entry.size


class Draft:
    """Its records and entries may be the parent's own, so they are replaced and never changed."""

    def __init__(self, parent: Trace, header: Header) -> None:
        self.parent, self.header = parent, header
        self.entries: list[Entry] = list(parent.derivations)
        self.records: list[Record] = []
        self._made: dict[tuple[bytes, ...], bytes] = {}

    @classmethod
    def of(cls, parent: Trace, progress: Progress) -> "Draft":
        parent.load(progress)
        draft = cls(parent, replace(parent.header))
        draft.records = list(parent.calls)
        draft.entries = [entry for entry in parent.entries if not isinstance(entry, Header)]
        if parent.flaw:
            last = draft.records[-1].id if draft.records else 0
            draft.entries.append(Gap("incomplete", f"the parent trace is not complete: {parent.flaw}", last, OPEN_END))
        return draft

    def drop_logged_text(self) -> None:
        """A log's own lines spell secrets in ways that no search would find."""

        def bare(record: Record) -> Record:
            parts = {key: data[:4] if key[0] == Part.CUT else data for key, data in record.parts.items()}
            name = _CALLED.match(parts.get((Part.TEXT, 0), b""))
            parts[Part.TEXT, 0] = (name[0] if name else b"") + CUT_MARK
            parts.pop((Part.TEXT, 1), None)
            return replace(record, parts=parts)

        if self.header.imported:
            self.records = list(map(bare, self.records))
            self.entries = [entry for entry in self.entries if not isinstance(entry, Unread)]

    @contextlib.contextmanager
    def restored_afterwards(self) -> Iterator[None]:
        before = self.header, list(self.entries), list(self.records)
        try:
            yield
        finally:
            self.header, self.entries[:], self.records[:] = before

    def store(self, content: Content) -> list[bytes]:
        """The keys of its chunks. Unknown bytes are stored as zeros, and the entry must say where they are."""
        if blob := content.blob:
            return list(blob.keys)
        data = bytearray(content.size)
        for offset, block in content.blocks():
            data[offset : offset + len(block)] = block
        step = format.CHUNK_BYTES
        keys = [hashlib.sha256(data[at : at + step]).digest() for at in range(0, len(data), step)]
        self._made[tuple(keys)] = bytes(data)
        return keys

    def blob(self, keys: list[bytes], size: int) -> Blob | bytes | None:
        return self._made[tuple(keys)] if tuple(keys) in self._made else self.parent.blob(keys, size)

    def usable_chunks(self, entry: Entry) -> list[bytes]:
        """Its keys, or none if its content cannot be put together, as in a trace that was cut short."""
        if isinstance(entry, Stored) and (size := stored_size(entry)) and self.blob(entry.chunks, size) is not None:
            return entry.chunks
        return []

    def builder(self) -> Builder:
        builder = Builder(self.header, self.blob)
        builder.model.budget = Budget(self.parent.size)
        return builder

    def model(self, progress: Progress) -> Model:
        builder = self.builder()
        for entry in self.entries:
            builder.add_entry(entry)
        for number, record in enumerate(self.records):
            if number % _PROGRESS_STEP == 0:
                progress(0)
            builder.add(record)
        return builder.finish("")

    def _write(self, writer: TraceWriter, stage: Derived, progress: Progress) -> None:
        entries: list[Entry] = [*self.entries, stage]
        for entry in entries:
            keys = self.usable_chunks(entry)
            if tuple(keys) in self._made:
                writer.add_content(self._made[tuple(keys)])
            for key in (key for key in keys if key in self.parent.file.chunks and tuple(keys) not in self._made):
                progress(0)
                writer.add_chunk(key, *self.parent.file.stored(key))
            writer.add(entry)
        for number, record in enumerate(self.records):
            if number % _PROGRESS_STEP == 0:
                progress(0)
            for head, payload in pack_call(record):
                writer.add_records(head, payload)
        writer.seal()

    @contextlib.contextmanager
    def written(self, path: str, force: bool, stage: Derived, progress: Progress) -> Iterator[Trace]:
        """It gets its name only if the block ends well."""
        with new_file(path, force, self.parent.file.fd, may_be_trace=True) as file:
            version = max(format.DERIVED_VERSION, self.parent.version)
            self._write(TraceWriter(Output(file, version=version), self.header), stage, progress)
            os.fsync(file.fileno())
            yield Trace(os.dup(file.fileno()), path, lazy=True)
