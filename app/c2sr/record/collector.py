"""Moves records from the ring into the trace, and does the looks that they ask for."""

import re
import struct
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from c2sr.record.mapped import MappedFiles
from c2sr.record.ring import Batch, Notice, Ring
from c2sr.record.snapshots import Snapshots
from c2sr.text import count
from c2sr.trace.entries import OPEN_END, Entry, Gap, TlsKeys
from c2sr.trace.records import Look, Note, Part, Record, pack, unpack
from c2sr.trace.writer import TraceWriter

_IDENTITY = struct.Struct("<QQ")
_MAX_QUEUED_BYTES = 16 << 20
_LONGEST_DELAY_SECONDS = 0.5
# Only the secrets that decrypt records are kept.
_KEY_LINE = re.compile(rb"(?m)^(?:CLIENT_RANDOM|[A-Z_]{7,17}TRAFFIC_SECRET(?:_0)?) [\da-fA-F]{64} [\da-fA-F]{64,128}$")
_KEY_LINES_PER_ENTRY = 1000


class _Looks(NamedTuple):
    """Those of one drain."""

    notices: Iterator[Notice]
    batch: Batch
    since: float


class Collector:
    def __init__(
        self, ring: Ring, writer: TraceWriter, root: int, proc: int, observer: Callable[[Entry], None] | None = None
    ) -> None:
        self._ring, self._writer, self._observer = ring, writer, observer
        self.snapshots = Snapshots(writer, root, proc, self.emit)
        self._mapped = MappedFiles(ring, self.snapshots)
        self._queue: deque[_Looks] = deque()
        self._queued_bytes = self._threads_lost = 0
        self._corrupt = False
        self._key_lines: list[bytes] = []
        self.next_id = 1  # every finished call with a lower id is stored, with its looks
        self.open_door: Callable[[], None] = lambda: None

    def emit(self, entry: Entry) -> None:
        self._writer.add(entry)
        if self._observer:
            self._observer(entry)

    def collect(self, patient: bool = False) -> Batch:
        """Stores one drain. `more` says that there is more to do at once.

        A program waits for a full channel, and seldom for its looks. So `patient` lets those wait for the drains.
        """
        batch = self._ring.drain()
        self._queue.append(_Looks(batch.notices(), batch._replace(heads=b"", payloads=b""), time.monotonic()))
        self._queued_bytes += len(batch.packed_notices)
        interrupted = self._do_looks(patient)
        self.snapshots.forget_folders()
        self._store_keys()
        self._note_losses(batch)
        self._writer.add_records(batch.heads, batch.payloads, self.next_id)
        return batch._replace(more=True) if interrupted else batch

    def _do_looks(self, patient: bool) -> bool:
        """Returns whether it stopped for a drain."""
        while self._queue:
            notices, batch, since = self._queue[0]
            may_wait = patient and self._queued_bytes < _MAX_QUEUED_BYTES and not self._ring.is_awaited()
            if may_wait and self._writer.is_behind and time.monotonic() - since < _LONGEST_DELAY_SECONDS:
                return False
            for notice in notices:
                if notice.record.number == Note.LOOK:
                    self._look(notice.record)
                    if patient and self._queued_bytes < _MAX_QUEUED_BYTES and self._ring.has_rung():
                        return True
            self._queue.popleft()
            self._queued_bytes -= len(batch.packed_notices)
            if not batch.more:
                self.snapshots.forget_folders()
                self._ring.serve(batch.looks_asked)
                self.next_id = min(batch.next_id, OPEN_END)
        return False

    def _look(self, note: Record) -> None:
        kind, fd, offset, length = note.args[:4]
        try:
            wanted = note.stat()
        except struct.error:
            return
        if max(note.id, offset + length) > OPEN_END:
            return
        if kind == Look.PATH:
            self.snapshots.look_at_path(note)
        elif kind == Look.CONTENT and wanted and not self.snapshots.look_at_content(note, wanted):
            self._ring.distrust(wanted.identity)
        elif kind == Look.MAPPING and wanted:
            self._mapped.look(note, wanted.identity)
        elif kind == Look.INTENT:
            self._salvage(fd)
        elif kind == Look.DOOR:
            self.open_door()
        elif kind == Look.KEYS:
            self._key_lines += _KEY_LINE.findall(note.part(0) or b"")

    def _store_keys(self) -> None:
        lines, self._key_lines = self._key_lines, []
        for first in range(0, len(lines), _KEY_LINES_PER_ENTRY):
            self.emit(TlsKeys(b"\n".join([*lines[first : first + _KEY_LINES_PER_ENTRY], b""])))

    def _salvage(self, channel: int) -> None:
        """Stores the call in which a thread was killed. If that wrote to a file, the file shows how far it got."""
        if (found := self._ring.take_intent(channel)) is None:
            return
        call = unpack(*found)
        identity, offset = call.part(Part.LOCAL) or b"", call.offset()
        if len(identity) == _IDENTITY.size and offset is not None and call.id <= OPEN_END:
            file = _IDENTITY.unpack(identity)
            self.snapshots.look_again(call.id, self._ring.written_path(file), file, offset, max(call.result or 0, 0))
        self._writer.add_records(*found)

    def sweep(self, all_gone: bool = False) -> None:
        """Takes up what killed processes have left."""
        for channel, pid, tid in self._ring.intents():
            if all_gone or self.snapshots.is_gone(pid, tid):
                self._salvage(channel)
        for record in self._mapped.sweep(all_gone):
            self._writer.add_records(*pack(record))

    def close(self) -> None:
        self.snapshots.forget_folders()
        self._mapped.close()

    def _note_losses(self, batch: Batch) -> None:
        if batch.corrupt and not self._corrupt:
            self._corrupt = True
            self.emit(Gap("overwritten", "a program overwrote its log, so calls are missing", self.next_id, OPEN_END))
        if batch.threads_lost and not self._threads_lost:
            self._threads_lost = batch.threads_lost
            threads = count(batch.threads_lost, "thread")
            self.emit(Gap("thread", f"at least {threads} could not be followed", self.next_id, OPEN_END))
