"""A file to import, as people save one: perhaps compressed, with a byte-order mark or with CRLF."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import zstandard

from c2sr.errors import Error

MAX_LINE_BYTES = 128 << 20
MAX_LINES = 200_000_000
MAX_FILES = 100_000
_BLOCK_BYTES = 64 << 10
_PACKINGS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    zstandard.FRAME_HEADER: lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
}
_NUMBERED = re.compile(r"\.\d+(\.(gz|bz2|xz|zst))?\Z")
_BROKEN = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zstandard.ZstdError, OSError)


class LogFile:
    def __init__(self, path: str) -> None:
        try:
            status = os.stat(path)
        except (OSError, ValueError) as error:
            raise Error(f"cannot open {path}: {getattr(error, 'strerror', None) or error}") from None
        if not stat.S_ISREG(status.st_mode):
            raise Error(f"{path} is not a regular file; save the log to one first")
        self.path, self.size, self.identity = path, status.st_size, (status.st_dev, status.st_ino)
        self.number = 0  # among those of one import
        self.format = ""
        self.done = 0  # of the stored bytes
        self.lines = self.unread = 0
        self.flaw = ""  # why it could not be read to its end

    def _open(self) -> io.FileIO:
        try:
            return io.FileIO(self.path)
        except OSError as error:
            raise Error(f"cannot open {self.path}: {error.strerror}") from None

    def sha256(self) -> str:
        with self._open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def blocks(self) -> Iterator[bytes]:
        """Decompressed. They end early if the packing is damaged."""
        file = io.BufferedReader(_Stored(self))
        head = file.peek(8)
        if unpack := next((unpack for magic, unpack in _PACKINGS.items() if head.startswith(magic)), None):
            yield from self._unpacked(unpack(file))
        else:
            yield from iter(lambda: file.read(_BLOCK_BYTES), b"")

    def _unpacked(self, stream: io.BufferedIOBase) -> Iterator[bytes]:
        try:
            yield from iter(lambda: stream.read1(_BLOCK_BYTES), b"")
        except _BROKEN as error:
            self.flaw = f"its compressed data is cut off or damaged ({error})"

    def _utf8(self) -> Iterator[bytes]:
        blocks = self.blocks()
        first = next(blocks, b"")
        if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            decoder = codecs.getincrementaldecoder("utf-16")("replace")
            yield decoder.decode(first).encode()
            yield from (decoder.decode(block).encode() for block in blocks)
        else:
            yield first.removeprefix(codecs.BOM_UTF8)
            yield from blocks

    def text(self) -> Iterator[bytes]:
        """Runs of whole lines, each line with a plain newline. A last line that has none comes alone."""
        rest: list[bytes] = []
        waiting = self.lines = 0
        only_returns: bool | None = None
        for block in self._utf8():
            if only_returns is None:
                only_returns = b"\n" not in block and b"\r" in block[:-1]
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if only_returns else block
            lines, newline, tail = block.rpartition(b"\n")
            if newline:
                whole = b"".join([*rest, lines, newline])
                rest, waiting, self.lines = [], 0, self.lines + whole.count(b"\n")
                yield whole.replace(b"\r\n", b"\n") if b"\r" in whole else whole
            rest.append(tail)
            waiting += len(tail)
            if waiting > MAX_LINE_BYTES:
                raise Error(
                    f"line {self.lines + 1:,} of {self.path} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
                )
            if self.lines > MAX_LINES:
                raise Error(f"{self.path} has more than {MAX_LINES:,} lines, which is the limit")
        if waiting:
            self.lines += 1
            yield b"".join(rest).removesuffix(b"\r")

    def head(self, size: int, as_text: bool = True) -> bytes:
        found = bytearray()
        for block in self._utf8() if as_text else self.blocks():
            found += block
            if len(found) >= size:
                break
        self.done = 0
        return bytes(found[:size])


class _Stored(io.RawIOBase):
    """Opens the file for each read, since strace -ff leaves more files than may be open at once."""

    def __init__(self, log: LogFile) -> None:
        self._log, self._at = log, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._at == self._log.size:
            return 0
        with self._log._open() as file:
            size = os.preadv(file.fileno(), [memoryview(buffer)[: self._log.size - self._at]], self._at)
        self._log.done = self._at = self._at + size
        return size


def is_candidate(entry: os.DirEntry[str]) -> bool:
    """Whether a folder stands for it. A trace made earlier, and its case, may lie among the logs."""
    return entry.is_file() and ".c2sr" not in entry.name


def gather(paths: list[str]) -> list[LogFile]:
    """A folder stands for the files in it. A file that is named twice counts once."""
    found: dict[tuple[int, int], LogFile] = {}
    for path in paths:
        names = [path]
        if os.path.isdir(path):
            names = sorted(entry.path for entry in os.scandir(path) if is_candidate(entry))
            if not names:
                raise Error(f"the folder {path} holds no log")
        for log in map(LogFile, names):
            found.setdefault(log.identity, log)
        if len(found) > MAX_FILES:
            raise Error(f"that is more than {MAX_FILES:,} files, which is the limit")
    for number, log in enumerate(found.values()):
        log.number = number
    return list(found.values())


def rest_of_set(logs: list[LogFile]) -> list[str]:
    """Files whose names differ from the first one's only by a number at the end, as after strace -ff or a rotation."""
    folder, name = os.path.split(os.path.abspath(logs[0].path))
    stem, named = _NUMBERED.sub("", name), {os.path.abspath(log.path) for log in logs}
    try:
        found = [entry for entry in os.scandir(folder) if _NUMBERED.sub("", entry.name) == stem and entry.is_file()]
    except OSError:
        return []
    return sorted({entry.path for entry in found} - named)
