"""Opens a trace as far as its frames are whole and its hash chain holds."""

import hashlib
import os
import stat
import struct
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import msgpack
import zstandard

from c2sr.errors import Error
from c2sr.text import byte_count
from c2sr.trace import format, records
from c2sr.trace.entries import Entry, Header, from_map
from c2sr.trace.format import CHUNK_BYTES, FILE_HEAD, FRAME_HEAD, HASH_BYTES, Frame

Progress = Callable[[float], None]  # gets the share done; raises Cancelled to stop the work
E = TypeVar("E", bound=Entry)
_CACHED_CHUNKS = 32
_MALFORMED = (ValueError, TypeError, struct.error, zstandard.ZstdError, msgpack.UnpackException)


class _Location(NamedTuple):
    kind: int
    start: int
    stored: int
    size: int


def _decompress(stored: bytes, size: int) -> bytes:
    # A stream reader, because the one-shot call believes the size that the frame itself claims.
    data = zstandard.ZstdDecompressor().stream_reader(stored).read(size + 1)
    if len(data) != size:
        raise ValueError("its size is not the declared one")
    return data


class _Chunks:
    """Owns the open file, which stays open for as long as any content refers to it."""

    def __init__(self, fd: int, name: str) -> None:
        self.fd, self._name = fd, name
        self.locations: dict[bytes, _Location] = {}
        self._cache: dict[bytes, bytes] = {}
        weakref.finalize(self, os.close, fd)

    def stored(self, key: bytes) -> tuple[bytes, int]:
        location = self.locations[key]
        return os.pread(self.fd, location.stored - HASH_BYTES, location.start + HASH_BYTES), location.size

    def content(self, key: bytes) -> bytes:
        data = self._cache.get(key)
        if data is None:
            try:
                data = _decompress(*self.stored(key))
            except _MALFORMED as error:
                raise Error(f"{self._name} holds a file's content that cannot be unpacked: {error}") from None
            if len(self._cache) >= _CACHED_CHUNKS:
                self._cache.clear()
            self._cache[key] = data
        return data


class Blob:
    """Stored content, unpacked when it is read."""

    def __init__(self, chunks: _Chunks, keys: tuple[bytes, ...], size: int) -> None:
        self._chunks, self.keys, self.size = chunks, keys, size

    def read(self, offset: int, size: int) -> bytes:
        pieces = []
        while size > 0:
            index, start = divmod(offset, CHUNK_BYTES)
            pieces.append(self._chunks.content(self.keys[index])[start : start + size])
            offset, size = offset + len(pieces[-1]), size - len(pieces[-1])
        return b"".join(pieces)

    def stored(self) -> list[tuple[bytes, bytes, int]]:
        """Each chunk's key, compressed bytes and size, to copy it into another trace."""
        return [(key, *self._chunks.stored(key)) for key in self.keys]


class Trace:
    """`calls` are in the order of their ids. `flaw` says why the trace is not complete, and is empty if it is."""

    def __init__(self, fd: int, name: str, progress: Progress | None = None) -> None:
        """Takes `fd` over."""
        self.name = name
        self._chunks = _Chunks(fd, name)
        self.size = os.fstat(fd).st_size
        self.calls: list[records.Record] = []
        self.entries: list[Entry] = []
        self.flaw = ""
        self._progress = progress or (lambda _: None)
        self._load(self._walk_frames(self._check_head()))
        if not self.entries or not isinstance(self.entries[0], Header):
            raise Error(f"{name} holds no recording: {self.flaw or 'its header is missing'}")
        self.header: Header = self.entries[0]

    @classmethod
    def open(cls, path: str | os.PathLike[str], progress: Progress | None = None) -> "Trace":
        name = os.fspath(path)
        try:
            fd = os.open(name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except OSError as error:
            raise Error(f"cannot open {name}: {error.strerror}") from None
        except ValueError:
            raise Error(f"cannot open {name}: no file has such a name") from None
        if not stat.S_ISREG(mode := os.fstat(fd).st_mode):
            os.close(fd)
            raise Error(f"{name} is {'a folder' if stat.S_ISDIR(mode) else 'not a regular file'}, so it is no trace")
        return cls(fd, name, progress)

    def of_type(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.entries if isinstance(entry, kind)]

    def blob(self, keys: list[bytes], size: int) -> Blob | None:
        """None if a chunk was cut off, or the chunks do not add up."""
        found = [self._chunks.locations.get(key) for key in keys]
        sizes = [location.size for location in found if location]
        whole = len(sizes) == len(keys) and sum(sizes) == size and all(s == CHUNK_BYTES for s in sizes[:-1])
        return Blob(self._chunks, tuple(keys), size) if whole else None

    def read(self, offset: int, size: int) -> bytes:
        """The file's own bytes."""
        return os.pread(self._chunks.fd, max(0, min(size, self.size - offset)), offset)

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for offset in range(0, self.size, CHUNK_BYTES):
            digest.update(self.read(offset, CHUNK_BYTES))
        return digest.hexdigest()

    def _check_head(self) -> bytes:
        head = self.read(0, FILE_HEAD.size)
        if not head:
            raise Error(f"{self.name} is empty")
        if not format.MAGIC.startswith(head[: len(format.MAGIC)]):
            raise Error(f"{self.name} is not a c2sr trace")
        if len(head) < FILE_HEAD.size:
            raise Error(f"{self.name} holds no recording: it is cut off at byte {len(head)}")
        self.version: int = FILE_HEAD.unpack(head)[1]
        if self.version > format.VERSION:
            raise Error(
                f"{self.name} has trace format {self.version}, and this c2sr reads up to {format.VERSION}: "
                "it needs a newer c2sr"
            )
        return head

    def _walk_frames(self, file_head: bytes) -> list[_Location]:
        chain, at = hashlib.sha256(file_head).digest(), len(file_head)
        frames: list[_Location] = []
        while not self.flaw:
            self._progress(0.2 * at / self.size)
            head = self.read(at, FRAME_HEAD.size)
            kind, stored, size = FRAME_HEAD.unpack(head.ljust(FRAME_HEAD.size, b"\0"))
            end = at + FRAME_HEAD.size + stored + HASH_BYTES
            if not head:
                self.flaw = "it has no seal: the recording is still running, or was interrupted"
            elif max(stored, size) > format.MAX_FRAME_BYTES:
                self.flaw = f"it is damaged: the frame at byte {at:,} claims an impossible size"
            elif end > self.size:
                self.flaw = f"it is cut off in the frame at byte {at:,}"
            else:
                body = memoryview(self.read(at + len(head), stored + HASH_BYTES))
                link = hashlib.sha256(chain + head)
                link.update(body[:stored])
                chain = link.digest()
                if chain != body[stored:]:
                    self.flaw = f"it is damaged: the frame at byte {at:,} does not match its hash"
                elif kind == Frame.SEAL:
                    self.flaw = f"{self.size - end:,} bytes follow its seal" if end < self.size else ""
                    break
                elif kind != Frame.CHUNK:
                    frames.append(_Location(kind, at + len(head), stored, size))
                elif stored > HASH_BYTES and 0 < size <= CHUNK_BYTES:
                    self._chunks.locations[bytes(body[:HASH_BYTES])] = _Location(kind, at + len(head), stored, size)
            at = end
        return frames

    def _load(self, frames: list[_Location]) -> None:
        total = sum(frame.size for frame in frames)
        if total > format.MAX_LOADED_BYTES:
            limit = byte_count(format.MAX_LOADED_BYTES)
            raise Error(f"{self.name} unpacks to {byte_count(total)} of events, and the limit is {limit}")
        assembler, count = records.Assembler(), 0
        for number, frame in enumerate(frames):
            self._progress(0.2 + 0.8 * number / len(frames))
            try:
                data = _decompress(self.read(frame.start, frame.stored), frame.size)
                if frame.kind == Frame.ENTRIES:
                    self.entries += filter(None, [from_map(values) for values in msgpack.unpackb(data)])
                elif frame.kind == Frame.RECORDS:
                    count += self._load_records(data, assembler, format.MAX_RECORDS - count)
            except _MALFORMED as error:
                self.flaw = f"it is malformed at byte {frame.start - FRAME_HEAD.size:,}: {error}"
                break
        self.calls += assembler.unfinished()
        self.calls.sort(key=lambda record: record.id)

    def _load_records(self, data: bytes, assembler: records.Assembler, room: int) -> int:
        count = int.from_bytes(data[:4], "little")
        end = 4 + count * records.HEAD.size
        if end > len(data):
            raise ValueError("it has fewer records than it declares")
        if count > room:
            raise Error(f"{self.name} has more than {format.MAX_RECORDS:,} records, which is the limit")
        for head, payload in records.split(data[4:end], data[end:]):
            if call := assembler.add(head, payload):
                self.calls.append(call)
        return count
