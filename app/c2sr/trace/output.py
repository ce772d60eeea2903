"""Compresses frames and appends them to the chain, up to a limit of size."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple, Protocol

import msgpack
import zstandard

from c2sr.trace import format
from c2sr.trace.entries import OPEN_END
from c2sr.trace.format import FILE_HEAD, FRAME_HEAD, HASH_BYTES, MAGIC, RECORDED_VERSION, Frame
from c2sr.trace.packing import pack_heads, record_count

SMALL_BYTES = 128 << 10  # below this, compressing a chunk is as quick as finding it in the cache
ENDING_BYTES = 2048  # kept free for the last entries and the seal
_LEVELS = 1, -1, -1000  # by hurry: the last hardly compresses at all


class Chunk(NamedTuple):
    key: bytes
    data: bytes
    size: int
    compressed: bool = False
    public: bool = False  # it is no secret, so it may go into the cache


class Entries(NamedTuple):
    maps: list[dict[str, object]]


class Records(NamedTuple):
    heads: list[bytes]
    payloads: list[bytes]
    next_id: int  # with these, every finished call with a lower id is stored


Job = Chunk | Entries | Records


class Cache(Protocol):
    def compressed(self, chunk: Chunk, compressor: zstandard.ZstdCompressor) -> bytes: ...


def _uncompressed(data: bytes) -> bytes:
    """A zstd frame of raw blocks (RFC 8878), which no level of the library guarantees."""
    pieces = [zstandard.FRAME_HEADER, b"\xa0", len(data).to_bytes(4, "little")]  # one segment, and its size
    for start in range(0, len(data), zstandard.BLOCKSIZE_MAX):
        block = data[start : start + zstandard.BLOCKSIZE_MAX]
        pieces += (len(block) << 3 | (start + len(block) == len(data))).to_bytes(3, "little"), block
    return b"".join(pieces)


class Output:
    """Once a frame does not fit, `full` is set, and `first_missing` says from which event on something is lacking."""

    def __init__(
        self, file: BinaryIO, max_size: int | None = None, cache: Cache | None = None, version: int = RECORDED_VERSION
    ) -> None:
        self._file, self._cache = file, cache
        self._room = OPEN_END if max_size is None else max_size - ENDING_BYTES
        self._compressors = [zstandard.ZstdCompressor(level=level) for level in _LEVELS]
        self._pieces = [FILE_HEAD.pack(MAGIC, version)]
        self.chain, self._size, self._frames = hashlib.sha256(self._pieces[0]).digest(), FILE_HEAD.size, 0
        self._whole = self.chain, 0, 0  # the same three, as of the last write that worked
        self.full = self._closed = False
        self._held: Counter[tuple[int, int]] = Counter()  # by the allowance that it counts against
        self._left_out: set[bytes] = set()
        self._next_id = self._stored_id = 1
        self._first_left_out = OPEN_END

    @property
    def first_missing(self) -> int:
        return min(self._stored_id, self._first_left_out)

    def write(self, jobs: Sequence[Job], hurry: int = 0) -> None:
        compressor = self._compressors[hurry]
        for job in self._with_small_chunks_compressed(jobs, compressor):
            if isinstance(job, Chunk):
                if self.full or not self._append(Frame.CHUNK, job.key + self._chunk(job, compressor), job.size):
                    self._left_out.add(job.key)
            elif isinstance(job, Entries):
                self._closed = self._closed or not self._add(Frame.ENTRIES, msgpack.packb(self._stored(job.maps)))
            elif not self._closed:
                data = b"".join([pack_heads(b"".join(job.heads)), *job.payloads])
                self._closed = not self._add(Frame.RECORDS, data, compressor)
                self._next_id = self._next_id if self._closed else job.next_id
        self._flush()

    def copy(self, kind: Frame, stored: bytes, size: int) -> None:
        """A frame of another file, as it is stored there."""
        self._append(kind, stored, size)
        self._flush()

    def write_ending(self, kind: Frame, content: object) -> None:
        """Into the room that was kept for it."""
        self._room = OPEN_END
        self._add(kind, msgpack.packb(content))
        self._flush()

    def step_back(self) -> None:
        """After a write has failed: cuts the file back to a whole frame, which may leave room for a last word."""
        self._pieces.clear()
        self.chain, self._size, self._frames = self._whole
        os.ftruncate(self._file.fileno(), self._size)
        self._file.seek(self._size)

    @staticmethod
    def _with_small_chunks_compressed(jobs: Sequence[Job], compressor: zstandard.ZstdCompressor) -> list[Job]:
        """In one call, since each call hands the interpreter over to the collector's thread and back."""
        done = list(jobs)
        small = {at: job for at, job in enumerate(jobs) if isinstance(job, Chunk) and job.size < SMALL_BYTES}
        small = {at: chunk for at, chunk in small.items() if not chunk.compressed}
        if len(small) > 1 and "multi_compress_to_buffer" in zstandard.backend_features:
            results = compressor.multi_compress_to_buffer([chunk.data for chunk in small.values()])
            for number, (at, chunk) in enumerate(small.items()):
                done[at] = Chunk(chunk.key, results[number].tobytes(), chunk.size, compressed=True)
        return done

    def _chunk(self, chunk: Chunk, compressor: zstandard.ZstdCompressor) -> bytes:
        if chunk.compressed:
            return chunk.data
        if chunk.public and self._cache and chunk.size >= SMALL_BYTES:
            return self._cache.compressed(chunk, self._compressors[0])
        return compressor.compress(chunk.data)

    def _stored(self, maps: list[dict[str, object]]) -> list[dict[str, object]]:
        """Without the snapshots whose content did not fit."""
        if not self._left_out:
            return maps
        kept = []
        for values in maps:
            chunks, event = values.get("chunks"), values.get("event")
            if isinstance(chunks, list) and isinstance(event, int) and not self._left_out.isdisjoint(chunks):
                self._first_left_out = min(self._first_left_out, event)
            else:
                kept.append(values)
        return kept

    def _add(self, kind: Frame, data: bytes, compressor: zstandard.ZstdCompressor | None = None) -> bool:
        """Readers refuse a trace that holds too much for its size, and no program may make us write one."""
        self._held[format.UNPACKED_BYTES] += len(data)
        if kind == Frame.RECORDS:
            self._held[format.RECORDS] += record_count(data)
        else:
            self._held[format.ENTRY_BYTES] += len(data)
        is_modest = all(held <= format.allowed(allowance, self._size) for allowance, held in self._held.items())
        stored = (compressor or self._compressors[0]).compress(data) if is_modest else _uncompressed(data)
        return self._append(kind, stored, len(data))

    def _append(self, kind: Frame, stored: bytes, size: int) -> bool:
        end = self._size + FRAME_HEAD.size + len(stored) + HASH_BYTES
        if end > self._room and self._frames:
            self.full = True
            return False
        head = FRAME_HEAD.pack(kind, self._frames % (1 << 32), len(stored), size)
        link = hashlib.sha256(self.chain + head)
        link.update(stored)
        self.chain, self._size, self._frames = link.digest(), end, self._frames + 1
        self._pieces += head, stored, self.chain
        return True

    def _flush(self) -> None:
        data = memoryview(b"".join(self._pieces))
        self._pieces.clear()
        while data:
            data = data[self._file.write(data) :]
        self._file.flush()
        self._whole, self._stored_id = (self.chain, self._size, self._frames), self._next_id
