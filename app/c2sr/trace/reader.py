"""Loads a trace's entries and calls."""

import os
from typing import TypeVar

import msgpack

from c2sr.errors import Error
from c2sr.text import byte_count
from c2sr.trace import format, records
from c2sr.trace.entries import Entry, Header, from_map
from c2sr.trace.format import FRAME_HEAD, Frame
from c2sr.trace.frames import MALFORMED, Frames, Progress, open_file
from c2sr.trace.packing import record_count, unpack_records

E = TypeVar("E", bound=Entry)


class Trace:
    """`calls` are in the order of their ids. `flaw` says why the trace is not complete, and is empty if it is."""

    def __init__(self, fd: int, name: str, progress: Progress | None = None) -> None:
        """Takes `fd` over."""
        self._progress = progress or (lambda _: None)
        file = self.file = Frames(fd, name, lambda share: self._progress(0.2 * share))
        self.name, self.size, self.version, self.flaw = name, file.size, file.version, file.flaw
        self.blob, self.read = file.blob, file.read
        self.calls: list[records.Record] = []
        self.entries: list[Entry] = []
        self._load()
        if not self.entries or not isinstance(self.entries[0], Header):
            raise Error(f"{name} holds no recording: {self.flaw or 'its header is missing'}")
        self.header: Header = self.entries[0]

    @classmethod
    def open(cls, path: str | os.PathLike[str], progress: Progress | None = None) -> "Trace":
        return cls(open_file(path), os.fspath(path), progress)

    def of_type(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.entries if isinstance(entry, kind)]

    @property
    def sha256(self) -> str:
        return self.file.sha256

    def _load(self) -> None:
        frames = self.file.frames
        total = sum(frame.size for frame in frames)
        if total > format.MAX_LOADED_BYTES:
            limit = byte_count(format.MAX_LOADED_BYTES)
            raise Error(f"{self.name} unpacks to {byte_count(total)} of events, and the limit is {limit}")
        assembler, count = records.Assembler(), 0
        for number, frame in enumerate(frames):
            self._progress(0.2 + 0.8 * number / len(frames))
            try:
                data = self.file.unpack(frame)
                if frame.kind == Frame.ENTRIES:
                    self.entries += filter(None, [from_map(values) for values in msgpack.unpackb(data)])
                elif frame.kind == Frame.RECORDS:
                    count += self._load_records(data, assembler, format.MAX_RECORDS - count)
            except MALFORMED as error:
                self.flaw = f"it is malformed at byte {frame.start - FRAME_HEAD.size:,}: {error}"
                break
        self.calls += assembler.unfinished()
        self.calls.sort(key=lambda record: record.id)

    def _load_records(self, data: bytes, assembler: records.Assembler, room: int) -> int:
        heads, payloads = unpack_records(data)
        if record_count(data) > room:
            raise Error(f"{self.name} has more than {format.MAX_RECORDS:,} records, which is the limit")
        for head, payload in records.split(bytes(heads), bytes(payloads)):
            if call := assembler.add(head, payload):
                self.calls.append(call)
        return record_count(data)
