"""Sorts a log's records by their stamps, on disk. That alone joins interleaved ones, rotated files and overlaps."""

import heapq
import marshal
import os
from collections.abc import Iterator
from typing import BinaryIO

import zstandard

from c2sr.errors import Error

# Adjacent records of one event: key, node, the file's number, the first line's number, the lines as they were logged,
# and the same in the raw format if that is different.
Piece = tuple[int, bytes, int, int, bytes, bytes]
# A key is a time in microseconds, then this bit if the record has no stamp, then a serial number.
UNSTAMPED, TIME_SHIFT = 1 << 40, 41
INTERPRETED = b" (interpreted)"  # ends a raw record that was made from what `ausearch -i` printed

RUN_BYTES = 16 << 20
MAX_RUNS = 4096
_BATCH_BYTES = 64 << 10
_OVERHEAD = 200  # of a piece in memory


def joined(pieces: list[Piece]) -> tuple[bytes, list[bytes]]:
    """An event's text and raw records, with each record once, however many files have it and in whichever format."""
    exact = [piece for piece in pieces if not piece[5].endswith(INTERPRETED)]
    if 0 < len(exact) < len(pieces) and any(b"type=SYSCALL " in (piece[5] or piece[4]) for piece in exact):
        pieces = exact
    texts: list[bytes] = []
    records: dict[tuple[bytes, bytes], bytes] = {}
    for piece in pieces:
        for text, raw in zip(piece[4].split(b"\n"), (piece[5] or piece[4]).split(b"\n"), strict=True):
            # What ausearch printed says more than its raw form.
            said = (text if raw.endswith(INTERPRETED) else raw).partition(b"\x1d")[0].partition(b"audit(")[2]
            if (key := (raw[: raw.index(b" ")], said.partition(b")")[2].strip(b": "))) not in records:
                records[key] = raw
                texts.append(text)
    return b"\n".join(texts), list(records.values())


class Sorter:
    def __init__(self, spool: BinaryIO) -> None:
        self._spool, self._compressor = spool, zstandard.ZstdCompressor(level=-1)
        self._runs: list[list[tuple[int, int]]] = []  # each batch's start and size
        self._pieces: list[Piece] = []
        self._held = self._end = 0
        self.count = 0

    def add(self, pieces: list[Piece], size: int) -> None:
        self._pieces += pieces
        self.count += len(pieces)
        self._held += size + _OVERHEAD * len(pieces)
        if self._held >= RUN_BYTES:
            self._store()

    def _store(self) -> None:
        if len(self._runs) == MAX_RUNS:
            raise Error(f"the logs hold more than the limit of {MAX_RUNS * RUN_BYTES >> 30} GiB; import them in parts")
        pieces, self._pieces, self._held = self._pieces, [], 0
        pieces.sort()
        self._runs.append([])
        start = size = 0
        for end, piece in enumerate(pieces, 1):
            size += len(piece[4]) + _OVERHEAD
            if size >= _BATCH_BYTES or end == len(pieces):
                data = self._compressor.compress(marshal.dumps(pieces[start:end]))
                self._spool.write(data)
                self._runs[-1].append((self._end, len(data)))
                start, size, self._end = end, 0, self._end + len(data)

    def _stored(self, run: list[tuple[int, int]], unpacker: zstandard.ZstdDecompressor) -> Iterator[Piece]:
        for start, size in run:
            yield from marshal.loads(unpacker.decompress(os.pread(self._spool.fileno(), size, start)))

    def __iter__(self) -> Iterator[Piece]:
        self._spool.flush()
        self._pieces.sort()
        unpacker = zstandard.ZstdDecompressor()
        return iter(heapq.merge(*(self._stored(run, unpacker) for run in self._runs), self._pieces))
