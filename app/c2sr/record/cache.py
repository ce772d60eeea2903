"""Keeps the system's larger files compressed between recordings, by the hash of their content.

A recorded program can write here too. So what comes out is unpacked and compared, which is four times quicker than
compressing again.
"""

import contextlib
import os

import zstandard

from c2sr.caches import cache_folder
from c2sr.trace.output import Chunk

MAX_BYTES = 256 << 20


def _open_folder() -> int | None:
    try:
        return os.open(cache_folder("chunks", make=True), os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None


class ChunkCache:
    def __init__(self) -> None:
        self._folder = _open_folder()
        self._decompressor = zstandard.ZstdDecompressor()
        self._room: int | None = None

    def compressed(self, chunk: Chunk, compressor: zstandard.ZstdCompressor) -> bytes:
        if self._folder is None:
            return compressor.compress(chunk.data)
        found = self._read(chunk)
        if found is None:
            found = compressor.compress(chunk.data)
            with contextlib.suppress(OSError):
                self._write(self._folder, chunk.key.hex(), found)
        return found

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self._folder)

    def _read(self, chunk: Chunk) -> bytes | None:
        with contextlib.suppress(OSError, zstandard.ZstdError), open(chunk.key.hex(), "rb", opener=self._open) as file:
            found = file.read(2 * chunk.size) or b""
            declared = zstandard.frame_content_size(found) == chunk.size
            if declared and self._decompressor.decompress(found, allow_extra_data=False) == chunk.data:
                return found
        return None

    def _write(self, folder: int, name: str, data: bytes) -> None:
        if self._room is None or self._room < len(data):
            self._room = self._make_room(folder)
        self._room -= len(data)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)
        with open(name, "xb", opener=self._open) as file:
            file.write(data)

    @staticmethod
    def _make_room(folder: int) -> int:
        """Drops what was used longest ago, and returns the bytes that are free."""
        found = [(name, os.stat(name, dir_fd=folder, follow_symlinks=False)) for name in os.listdir(folder)]
        used = sum(status.st_size for _, status in found)
        for name, status in sorted(found, key=lambda each: each[1].st_atime):
            if used > MAX_BYTES * 3 // 4:
                os.unlink(name, dir_fd=folder)
                used -= status.st_size
        return MAX_BYTES - used
