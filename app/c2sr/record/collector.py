"""Moves records from the ring into the trace, and does the looks that they ask for."""

from collections.abc import Callable

from c2sr.record.ring import Batch, Notice, Ring
from c2sr.record.snapshots import Snapshots
from c2sr.text import count
from c2sr.trace.entries import OPEN_END, Entry, Gap
from c2sr.trace.records import HEAD, Flag, Note, payload_size
from c2sr.trace.writer import TraceWriter


def _is_stored(notice: Notice) -> bool:
    return notice.record.number not in (Note.LOOK, Note.NEXT) and not notice.record.flags & Flag.QUESTION


def _without(batch: Batch, dropped: list[Notice]) -> tuple[bytes, bytes]:
    heads, payloads, head_at, payload_at = [], [], 0, 0
    for notice in dropped:
        start = notice.position * HEAD.size
        heads.append(batch.heads[head_at:start])
        payloads.append(batch.payloads[payload_at : notice.payload_offset])
        head_at = start + HEAD.size
        payload_at = notice.payload_offset + payload_size(batch.heads[start:head_at])
    return b"".join([*heads, batch.heads[head_at:]]), b"".join([*payloads, batch.payloads[payload_at:]])


class Collector:
    def __init__(
        self, ring: Ring, writer: TraceWriter, root: int, proc: int, observer: Callable[[Entry], None] | None = None
    ) -> None:
        self._ring, self._writer, self._observer = ring, writer, observer
        self.snapshots = Snapshots(writer, root, proc, self.emit)
        self._threads_lost = 0
        self._corrupt = False
        self.next_id = 1

    def emit(self, entry: Entry) -> None:
        self._writer.add(entry)
        if self._observer:
            self._observer(entry)

    def collect(self) -> Batch:
        """One drain. The batch that comes back holds only the records that were stored, and all notices."""
        batch = self._ring.drain()
        for notice in batch.notices:
            if notice.record.number == Note.LOOK and (lost := self.snapshots.look(notice.record)):
                self._ring.distrust(lost.identity)
        if not batch.more:
            self._ring.serve(batch.looks_asked)
        self._note_losses(batch)
        self.next_id = min(batch.next_id, OPEN_END)
        heads, payloads = _without(batch, [notice for notice in batch.notices if not _is_stored(notice)])
        self._writer.add_records(heads, payloads)
        return batch._replace(heads=heads, payloads=payloads)

    def _note_losses(self, batch: Batch) -> None:
        if batch.corrupt and not self._corrupt:
            self._corrupt = True
            self.emit(Gap("overwritten", "a program overwrote its log, so calls are missing", self.next_id, OPEN_END))
        if batch.threads_lost and not self._threads_lost:
            self._threads_lost = batch.threads_lost
            threads = count(batch.threads_lost, "thread")
            self.emit(Gap("thread", f"at least {threads} could not be followed", self.next_id, OPEN_END))
