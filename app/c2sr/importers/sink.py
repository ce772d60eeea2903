"""Takes an importer's records. They wait in a nameless file, since only the whole log tells what the header says."""

import os
import tempfile
from collections.abc import Sequence
from typing import BinaryIO

from c2sr.errors import Error
from c2sr.importers.sources import LogFile
from c2sr.text import count, encode, printable
from c2sr.trace import format
from c2sr.trace.entries import OPEN_END, Entry, Gap, Header, Source, Unread
from c2sr.trace.format import Frame
from c2sr.trace.frames import Frames, Progress
from c2sr.trace.output import Output
from c2sr.trace.records import HEAD, Record, pack_call
from c2sr.trace.writer import TraceWriter
from c2sr.version import __version__

KEPT_LINES, KEPT_LINE_BYTES = 20_000, 2000  # of those that were not understood
_RECORDS_PER_REPORT = 4096


class Sink:
    def __init__(self, logs: Sequence[LogFile], folder: str, progress: Progress) -> None:
        self.logs, self._folder, self._progress = logs, folder, progress
        self.header = Header([], b"", 0, f"c2sr {__version__}", lacks=["user"])
        self._spool = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._writer = TraceWriter(self._spool, self.header)
        self._total, self._kept = sum(log.size for log in logs) or 1, 0
        self._reports = 0
        self.events = self._last_id = self._first_unread = 0
        self.caveats: list[str] = []  # for the analyst who imports

    def another(self) -> "Sink":
        other = Sink(self.logs, self._folder, self._progress)
        other.header = self.header
        return other

    def go_on_from(self, other: "Sink") -> None:
        """Its records and entries are going to be added here."""
        self._kept, self._first_unread, self.caveats = other._kept, other._first_unread, other.caveats

    def scratch(self) -> BinaryIO:
        """A nameless file beside the trace."""
        return tempfile.TemporaryFile(dir=self._folder)

    def close(self) -> None:
        self._spool.close()

    def report(self) -> None:
        """Call it now and then: it may raise Cancelled."""
        self._reports += 1
        if self._reports % (len(self.logs) // 16 + 1) == 0:
            self._progress(min(sum(log.done for log in self.logs) / self._total, 1))
        if self._writer.records > format.MAX_RECORDS:
            raise Error(f"the log has more than {format.MAX_RECORDS:,} events, which is the limit of a trace")

    def add(self, record: Record) -> None:
        for head, payload in pack_call(record):
            self._writer.add_records(head, payload)
        self.events, self._last_id = self.events + 1, max(self._last_id, record.id)
        if self.events % _RECORDS_PER_REPORT == 0:
            self.report()

    def add_packed(self, heads: list[bytes], payloads: list[bytes]) -> None:
        """A whole event each. Together they must be well below a frame's limit."""
        self.add_batch(b"".join(heads), b"".join(payloads))

    def add_batch(self, heads: bytes, payloads: bytes) -> None:
        if heads:
            self.events += len(heads) // HEAD.size
            self._last_id = max(self._last_id, HEAD.unpack(heads[-HEAD.size :])[0])
        self._writer.add_records(heads, payloads)

    def note(self, entry: Entry) -> None:
        self._writer.add(entry)

    def not_understood(self, log: LogFile, line: int, text: bytes, event: int = 0) -> None:
        """`event` is the id of one beside it; by default, of the last."""
        log.unread += 1
        self._first_unread = self._first_unread or event or self._last_id or 1
        if self._kept < KEPT_LINES:
            self._kept += 1
            self.note(Unread(log.number, line, text[:KEPT_LINE_BYTES]))

    def gap(self, kind: str, message: str, first: int, last: int | None = None) -> None:
        """One that concerns the whole log, and that the analyst should hear of at once."""
        self.note(Gap(kind, message, first, first if last is None else last))
        self.caveats.append(message)

    def describe_sources(self) -> list[Source]:
        sources = []
        for log in self.logs:
            sources.append(Source(encode(log.path), str(log.format), log.sha256(), log.size, log.lines, log.unread))
            self.note(sources[-1])
            if log.flaw:
                self.gap("incomplete", f"{printable(log.path)} is not whole: {log.flaw}", self._last_id, OPEN_END)
        for noun in ("line", "packet"):
            if unread := sum(log.unread for log in self.logs if (noun == "packet") == log.format.startswith("pcap")):
                text = f"{count(unread, noun)} of the log {'was' if unread == 1 else 'were'} not understood"
                self.gap("unread", text, self._first_unread)
        return sources

    def write(self, file: BinaryIO) -> None:
        self._writer.settle()
        spooled = Frames(os.dup(self._spool.fileno()), "the imported events")
        writer = TraceWriter(Output(file, version=format.IMPORTED_VERSION), self.header)
        for frame in spooled.frames[1:]:
            self._progress(1)
            writer.output.copy(Frame(frame.kind), spooled.read(frame.start, frame.stored), frame.size)
        writer.seal()
