"""Indexes on disk. Whatever goes wrong here, the index is simply built again."""

import contextlib
import hashlib
import mmap
import os
import stat
import struct
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgpack

import c2sr.index
from c2sr._native import _index
from c2sr.caches import cache_folder
from c2sr.index.tables import TEXT
from c2sr.trace.frames import Frames
from c2sr.version import __version__

MAX_BYTES = 8 << 30
_HEAD = struct.Struct("<32sQ")  # the key, and the size of the tables
_CHECKSUM_BYTES, _CHECKED_BYTES = 4, 16 << 20
_ALIGNMENT = 64
_SUFFIX, _UNFINISHED = ".index", ".part"
_ABANDONED_SECONDS = 3600

Columns = dict[str, memoryview]
T = TypeVar("T")


@cache
def _code() -> bytes:
    """Differs between releases, and between two states of a working copy."""
    package, digest = Path(c2sr.index.__file__).parents[1], hashlib.sha256(__version__.encode())
    sources = (path for part in ("syscalls", "trace", "model", "index") for path in (package / part).glob("*.*"))
    for path in [*sorted(sources), package / "text.py", Path(_index.__file__)]:
        digest.update(path.read_bytes())
    return digest.digest()


def _key(file: Frames, part: str) -> bytes:
    """The chain has just been worked out from the file, and covers every byte that the index comes from."""
    return hashlib.sha256(_code() + file.chain + repr((file.size, file.flaw, part)).encode()).digest()


def _folder(make: bool) -> Path:
    """Raises OSError unless it is ours alone."""
    folder = Path(cache_folder("index", make))
    _require_private(folder.lstat(), stat.S_IFDIR)
    return folder


def is_usable() -> bool:
    try:
        return os.access(_folder(make=True), os.W_OK)
    except OSError:
        return False


def _require_private(status: os.stat_result, kind: int) -> None:
    if stat.S_IFMT(status.st_mode) != kind or status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError("others could have written it")


def _padding(size: int) -> int:
    return -size % _ALIGNMENT


def load(file: Frames, part: str, tables: Callable[[Any], T]) -> tuple[Columns, T] | None:
    """An index is kept in parts, since not every question needs all. `tables` gets the plain values."""
    try:
        key = _key(file, part)
        fd = os.open(_folder(make=False) / (key.hex() + _SUFFIX), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            _require_private(os.fstat(fd), stat.S_IFREG)
            mapped = mmap.mmap(fd, 0, prot=mmap.PROT_READ)
            with contextlib.suppress(OSError):
                os.utime(fd)  # the least recently used go first
        finally:
            os.close(fd)
        stored = _parse(memoryview(mapped), key) if _is_intact(mapped) else None
        return stored and (stored[0], tables(stored[1]))
    except (OSError, ValueError, TypeError, struct.error, msgpack.UnpackException):
        return None


def _is_intact(mapped: mmap.mmap) -> bool:
    body, checksum = memoryview(mapped)[:-_CHECKSUM_BYTES], 0
    for at in range(0, len(body), _CHECKED_BYTES):
        checksum = zlib.crc32(body[at : at + _CHECKED_BYTES], checksum)
        mapped.madvise(mmap.MADV_DONTNEED, at, _CHECKED_BYTES)  # few questions touch every page
    return checksum == int.from_bytes(mapped[-_CHECKSUM_BYTES:], "little")


def _parse(whole: memoryview, key: bytes) -> tuple[Columns, Any] | None:
    found, size = _HEAD.unpack_from(whole)
    if found != key:
        return None
    at = _HEAD.size + size
    layout, tables = msgpack.unpackb(whole[_HEAD.size : at], unicode_errors=TEXT)
    columns = {}
    for name, code, size in layout:
        at += _padding(at)
        columns[name] = whole[at : at + size].cast(code)
        at += size
    return columns, tables


def _pieces(key: bytes, columns: Columns, tables: object) -> Iterator[memoryview]:
    layout = [(name, column.format, column.nbytes) for name, column in columns.items()]
    packed = msgpack.packb([layout, tables], unicode_errors=TEXT)
    yield memoryview(_HEAD.pack(key, len(packed)) + packed)
    at = _HEAD.size + len(packed)
    for column in columns.values():
        yield memoryview(bytes(_padding(at)))
        yield column
        at += _padding(at) + column.nbytes


def save(file: Frames, part: str, columns: Columns, tables: object = None) -> None:
    with contextlib.suppress(OSError, OverflowError):
        key, folder = _key(file, part), _folder(make=True)
        pieces = list(_pieces(key, columns, tables))
        size = sum(piece.nbytes for piece in pieces) + _CHECKSUM_BYTES
        if size > MAX_BYTES:
            return
        _make_room(folder, MAX_BYTES - size)
        fd, name = tempfile.mkstemp(_UNFINISHED, dir=folder)
        try:
            with open(fd, "wb") as output:
                checksum = 0
                for piece in pieces:
                    output.write(piece)
                    checksum = zlib.crc32(piece, checksum)
                output.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))
            os.replace(name, folder / (key.hex() + _SUFFIX))
        except BaseException:
            os.unlink(name)
            raise


def _make_room(folder: Path, room: int) -> None:
    files = [(entry.stat(follow_symlinks=False), entry.path) for entry in os.scandir(folder)]
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        if path.endswith(_SUFFIX):
            room -= status.st_size
        abandoned = path.endswith(_UNFINISHED) and status.st_mtime < time.time() - _ABANDONED_SECONDS
        if abandoned or (room < 0 and path.endswith(_SUFFIX)):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
