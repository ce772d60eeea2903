"""Appends frames to a trace, and seals it."""

import hashlib
import time
from collections.abc import Callable
from typing import BinaryIO

import msgpack
import zstandard

from c2sr.trace.entries import Entry, Header, to_map
from c2sr.trace.format import CHUNK_BYTES, FILE_HEAD, FRAME_HEAD, MAGIC, VERSION, Frame
from c2sr.trace.packing import pack_heads
from c2sr.trace.records import HEAD

Signer = Callable[[bytes, int], dict[str, bytes]]  # from the last link and the time, to more fields for the seal
_BATCH_BYTES = 4 << 20
_BATCH_ENTRIES = 1000


class TraceWriter:
    def __init__(self, file: BinaryIO, header: Header) -> None:
        self._file = file
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._entries: list[dict[str, object]] = []
        self._heads, self._payloads = bytearray(), bytearray()
        self._chunks: set[bytes] = set()
        head = FILE_HEAD.pack(MAGIC, VERSION)
        file.write(head)
        self._chain = hashlib.sha256(head).digest()
        self.loaded_bytes = self.records = 0  # what a reader will have to hold
        self._frames = 0
        self.written = 0  # before compression
        self.add(header)
        self.flush()

    def add(self, entry: Entry) -> None:
        self._entries.append(to_map(entry))
        if len(self._entries) >= _BATCH_ENTRIES:
            self.flush()

    def add_records(self, heads: bytes, payloads: bytes) -> None:
        self._heads += heads
        self._payloads += payloads
        self.records += len(heads) // HEAD.size
        self.loaded_bytes += len(heads) + len(payloads)
        if len(self._heads) + len(self._payloads) >= _BATCH_BYTES:
            self.flush()

    def add_content(self, data: bytes) -> list[bytes]:
        """Stores the bytes unless they are stored already, and returns the keys of their chunks."""
        keys = []
        for start in range(0, len(data), CHUNK_BYTES):
            chunk = data[start : start + CHUNK_BYTES]
            keys.append(hashlib.sha256(chunk).digest())
            if keys[-1] not in self._chunks:
                self.add_chunk(keys[-1], self._compressor.compress(chunk), len(chunk))
        return keys

    def add_chunk(self, key: bytes, compressed: bytes, size: int) -> None:
        if key not in self._chunks:
            self._chunks.add(key)
            self._write(Frame.CHUNK, key + compressed, size)

    def flush(self) -> None:
        """Entries go first, so that a cut trace never has calls without what was seen for them."""
        if self._entries:
            self._compress(Frame.ENTRIES, msgpack.packb(self._entries))
            self._entries.clear()
        if self._heads:
            self._compress(Frame.RECORDS, pack_heads(self._heads) + self._payloads)
            self._heads.clear()
            self._payloads.clear()
        self._file.flush()

    def seal(self, sign: Signer | None = None) -> None:
        self.flush()
        now = time.time_ns()
        self._compress(Frame.SEAL, msgpack.packb({"sealed": now, **(sign(self._chain, now) if sign else {})}))
        self._file.flush()

    def _compress(self, kind: Frame, data: bytes) -> None:
        self._write(kind, self._compressor.compress(data), len(data))

    def _write(self, kind: Frame, stored: bytes, size: int) -> None:
        self.written += size
        head = FRAME_HEAD.pack(kind, self._frames % (1 << 32), len(stored), size)
        self._frames += 1
        link = hashlib.sha256(self._chain + head)
        link.update(stored)
        self._chain = link.digest()
        for piece in (head, stored, self._chain):
            self._file.write(piece)
