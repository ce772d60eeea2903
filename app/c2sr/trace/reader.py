"""Reads a trace's entries and calls."""

import contextlib
import os
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import zstandard

from c2sr.errors import Error
from c2sr.text import byte_count, decode
from c2sr.trace import format, records
from c2sr.trace.entries import Derived, Entry, Header, Source
from c2sr.trace.format import FRAME_HEAD, Frame
from c2sr.trace.frames import MALFORMED, Frames, Location, Progress, open_file
from c2sr.trace.packing import record_count, unpack_records
from c2sr.trace.unpacking import EntryUnpacker

E = TypeVar("E", bound=Entry)
Visitor = Callable[[Location, bytearray, memoryview], None]  # gets a frame of records, its heads and its payloads
_COUNT_BYTES = 4


class _Scan(NamedTuple):
    entries: list[Entry]
    flaw: str
    frames: list[Location]  # those before the first malformed one


def _malformed(frame: Location, error: Exception) -> str:
    return f"it is malformed at byte {frame.start - FRAME_HEAD.size:,}: {error}"


class Trace:
    """`calls` are in the order of their ids. `flaw` says why the trace is not complete, and is empty if it is."""

    def __init__(
        self, fd: int, name: str, progress: Progress | None = None, lazy: bool = False, size: int | None = None
    ) -> None:
        """Takes `fd` over. If `lazy`, only the chain, the limits and the header are looked at for now."""
        report = progress or (lambda _: None)
        file = self.file = Frames(fd, name, lambda share: report(share if lazy else 0.2 * share), size)
        self.name, self.size, self.version = name, file.size, file.version
        self.blob, self.read = file.blob, file.read
        self._scan: _Scan | None = None
        self.unpacked = sum(frame.size for frame in file.frames)
        self._check_sizes()
        self.records = self._count_records()  # no fewer than `scan` finds
        self.header = self._find_header()
        if not lazy:
            self.calls = self._load(lambda share: report(0.2 + 0.8 * share))

    @classmethod
    def open(cls, path: str | os.PathLike[str], progress: Progress | None = None, lazy: bool = False) -> "Trace":
        return cls(open_file(path), os.fspath(path), progress, lazy)

    @cached_property
    def calls(self) -> list[records.Record]:
        """Raises Error unless the trace is `loadable`."""
        return self._load(None)

    def load(self, progress: Progress) -> None:
        """Makes `calls` ready."""
        if "calls" not in vars(self):
            self.calls = self._load(progress)

    @property
    def entries(self) -> list[Entry]:
        return (self._scan or self.scan()).entries

    @property
    def flaw(self) -> str:
        return (self._scan or self.scan()).flaw

    @property
    def loadable(self) -> bool:
        return self.records <= format.MAX_LOADED_RECORDS and self.unpacked <= format.MAX_LOADED_BYTES

    def of_type(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.entries if isinstance(entry, kind)]

    def peek_at(self, kind: type[E]) -> list[E]:
        """As `of_type`, without unpacking any records."""
        if self._scan:
            return self.of_type(kind)
        found: list[E] = []
        unpacker = EntryUnpacker()
        with contextlib.suppress(*MALFORMED):
            for frame in self.file.frames:
                if frame.kind == Frame.ENTRIES:
                    found += [entry for entry in self._entries(frame, unpacker) if isinstance(entry, kind)]
        return found

    @cached_property
    def derivations(self) -> list[Derived]:
        """How it was made from a recording, stage by stage."""
        return self.peek_at(Derived) if self.version > format.RECORDED_VERSION else []

    @cached_property
    def sources(self) -> list[Source]:
        """The files that it was imported from."""
        return self.peek_at(Source) if self.header.imported else []

    def source_name(self, number: int) -> str:
        return decode(self.sources[number].name) if 0 <= number < len(self.sources) else "?"

    @property
    def sha256(self) -> str:
        return self.file.sha256

    def require_loadable(self) -> None:
        if not self.loadable:
            raise Error(
                f"{self.name} is too large to be held in memory, as a reconstruction needs it: "
                f"it has {self.records:,} records in {byte_count(self.unpacked)}, "
                f"and the limit is {format.MAX_LOADED_RECORDS:,} in {byte_count(format.MAX_LOADED_BYTES)}"
            )

    def scan(self, visit: Visitor | None = None, progress: Progress | None = None) -> _Scan:
        """Unpacks the frames one at a time, up to the first that is malformed."""
        entries: list[Entry] = []
        unpacker = EntryUnpacker()
        flaw, frames = self.file.flaw, self._scan.frames if self._scan else self.file.frames
        for number, frame in enumerate(frames):
            if progress:
                progress(number / len(frames))
            try:
                if frame.kind == Frame.RECORDS:
                    heads, payloads = unpack_records(self.file.unpack(frame))
                    if visit:
                        visit(frame, heads, payloads)
                elif not self._scan:
                    entries += self._entries(frame, unpacker)
            except MALFORMED as error:
                flaw, frames = _malformed(frame, error), frames[:number]
                break
        self._scan = self._scan or _Scan(entries, flaw, frames)
        return self._scan

    def _entries(self, frame: Location, unpacker: EntryUnpacker) -> list[Entry]:
        data = self.file.unpack(frame)
        return unpacker.unpack(data, frame.stored) if frame.kind == Frame.ENTRIES else []

    def _find_header(self) -> Header:
        flaw, unpacker = self.file.flaw, EntryUnpacker()
        for frame in self.file.frames:
            try:
                entries = self._entries(frame, unpacker)
            except MALFORMED as error:
                flaw = _malformed(frame, error)
                break
            if entries and isinstance(entries[0], Header):
                return entries[0]
            if entries:
                break
        raise Error(f"{self.name} holds no recording: {flaw or 'its header is missing'}")

    def _check_sizes(self) -> None:
        entries = sum(frame.size for frame in self.file.frames if frame.kind == Frame.ENTRIES)
        for what, size, limit in (
            ("events", self.unpacked, format.allowed(format.UNPACKED_BYTES, self.size)),
            ("entries", entries, format.allowed(format.ENTRY_BYTES, self.size)),
        ):
            if size > limit:
                raise Error(
                    f"{self.name} unpacks to {byte_count(size)} of {what}, "
                    f"and for a file of its size the limit is {byte_count(limit)}"
                )

    def _declared_count(self, frame: Location, decompressor: zstandard.ZstdDecompressor) -> int | None:
        """None if the frame is malformed."""
        if frame.kind != Frame.RECORDS:
            return 0
        try:
            count = record_count(decompressor.stream_reader(self.read(frame.start, frame.stored)).read(_COUNT_BYTES))
        except MALFORMED:
            return None
        return count if count <= format.MAX_FRAME_RECORDS else None

    def _count_records(self) -> int:
        """A recording may be longer than can be read. It then opens up to there, as if it were cut."""
        file, decompressor = self.file, zstandard.ZstdDecompressor()
        count, entries, limit = 0, 0, format.allowed(format.RECORDS, self.size)
        for number, frame in enumerate(file.frames):
            if (more := self._declared_count(frame, decompressor)) is None:
                break
            entries += frame.size * (frame.kind == Frame.ENTRIES)
            if count + more > limit:
                raise Error(f"{self.name} has too many records: for a file of its size the limit is {limit:,}")
            if count + more > format.MAX_RECORDS or entries > format.MAX_ENTRY_BYTES:
                del file.frames[number:]
                file.flaw = f"it is longer than c2sr can read, and only its first {count:,} records are shown"
                break
            count += more
        return count

    def _load(self, progress: Progress | None) -> list[records.Record]:
        self.require_loadable()
        assembler = records.Assembler()
        calls: list[records.Record] = []

        def assemble(_: Location, heads: bytearray, payloads: memoryview) -> None:
            for head, payload in records.split(bytes(heads), bytes(payloads)):
                if call := assembler.add(head, payload):
                    calls.append(call)

        self.scan(assemble, progress)
        return sorted(calls + assembler.unfinished(), key=lambda record: record.id)
