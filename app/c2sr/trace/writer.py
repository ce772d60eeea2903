"""Gathers entries, records and contents into frames, and seals the trace."""

import hashlib
import time
from collections.abc import Callable
from typing import BinaryIO

from c2sr.trace.entries import Entry, Header, to_map
from c2sr.trace.format import CHUNK_BYTES, Frame
from c2sr.trace.output import Chunk, Entries, Job, Output, Records
from c2sr.trace.records import HEAD

Signer = Callable[[bytes, int], dict[str, bytes]]  # from the last link and the time, to more fields for the seal
BATCH_BYTES = 2 << 20
_BATCH_ENTRIES = 1000
_REMEMBERED_CHUNKS = 100_000  # twice over; one that is forgotten may be stored again


def _rough_size(value: object) -> int:
    if isinstance(value, list):
        return sum(map(_rough_size, value))
    return len(value) if isinstance(value, bytes) else 0


class TraceWriter:
    def __init__(self, file: BinaryIO | Output, header: Header, batch_bytes: int = BATCH_BYTES) -> None:
        self.output = file if isinstance(file, Output) else Output(file)
        self._batch_bytes = batch_bytes
        self._entries: list[dict[str, object]] = []
        self._records = Records([], [], 1)
        self._jobs: list[Job] = []
        self._entry_bytes = self._record_bytes = self._job_bytes = 0
        self._chunks: set[bytes] = set()
        self._older_chunks: set[bytes] = set()
        self.records = 0
        self.written = 0  # before compression
        self.output.write([Entries([to_map(header)])])

    def add(self, entry: Entry) -> None:
        self._entries.append(values := to_map(entry))
        # A program chooses its paths, and long ones must not make a frame larger than a reader takes.
        self._entry_bytes += sum(map(_rough_size, values.values()))
        if len(self._entries) >= _BATCH_ENTRIES or self._entry_bytes >= BATCH_BYTES:
            self.flush()

    def add_records(self, heads: bytes, payloads: bytes, next_id: int = 0) -> None:
        """With these, every finished call with an id below `next_id` has been added."""
        if not heads:
            return
        self._records.heads.append(heads)
        self._records.payloads.append(payloads)
        self._records = self._records._replace(next_id=max(next_id, self._records.next_id))
        self.records += len(heads) // HEAD.size
        self._record_bytes += len(heads) + len(payloads)
        if self._record_bytes >= self._batch_bytes:
            self.flush()

    def add_content(self, data: bytes, public: bool = False) -> list[bytes]:
        """Stores the bytes unless they are stored already, and returns the keys of their chunks."""
        keys = []
        for start in range(0, len(data), CHUNK_BYTES):
            block = data[start : start + CHUNK_BYTES]
            keys.append(hashlib.sha256(block).digest())
            self._add_chunk(Chunk(keys[-1], block, len(block), public=public))
        return keys

    def add_chunk(self, key: bytes, compressed: bytes, size: int) -> None:
        self._add_chunk(Chunk(key, compressed, size, compressed=True))

    def _add_chunk(self, chunk: Chunk) -> None:
        is_new = chunk.key not in self._chunks and chunk.key not in self._older_chunks
        if len(self._chunks) >= _REMEMBERED_CHUNKS:
            self._older_chunks, self._chunks = self._chunks, set()
        self._chunks.add(chunk.key)
        if is_new:
            self._jobs.append(chunk)
            self._job_bytes += chunk.size
            if self._job_bytes >= self._batch_bytes // 2:
                self._pass_on()

    def flush(self) -> None:
        """Entries go first, so that a cut trace never has calls without what was seen for them."""
        if self._entries:
            self._jobs.append(Entries(self._entries))
            self._job_bytes += 300 * len(self._entries) + self._entry_bytes
            self._entries, self._entry_bytes = [], 0
        if self._record_bytes:
            self._jobs.append(self._records)
            self._job_bytes += self._record_bytes
            self._records, self._record_bytes = Records([], [], self._records.next_id), 0
        if self._jobs:
            self._pass_on()

    def _pass_on(self) -> None:
        jobs, size = self._jobs, self._job_bytes
        self._jobs, self._job_bytes = [], 0
        self.written += size
        self._write(jobs, size)

    def _write(self, jobs: list[Job], size: int) -> None:
        self.output.write(jobs)

    @property
    def is_behind(self) -> bool:
        """Whether much is waiting to be written."""
        return False

    def settle(self) -> None:
        """Returns when all that was added is in the file."""
        self.flush()

    def seal(self, sign: Signer | None = None, last: list[Entry] | None = None) -> None:
        """`last` are a few short entries, for which there is room even in a trace that is full."""
        self.settle()
        if last:
            self.output.write_ending(Frame.ENTRIES, [to_map(entry) for entry in last])
        now = time.time_ns()
        self.output.write_ending(Frame.SEAL, {"sealed": now, **(sign(self.output.chain, now) if sign else {})})
