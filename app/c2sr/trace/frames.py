"""A trace file as frames in a hash chain, and the contents that its chunks hold."""

import hashlib
import itertools
import os
import stat
import struct
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import msgpack
import zstandard

from c2sr.errors import Error
from c2sr.trace import format
from c2sr.trace.format import CHUNK_BYTES, FILE_HEAD, FRAME_HEAD, HASH_BYTES, Frame
from c2sr.trace.seal import Seal, fingerprint

Progress = Callable[[float], None]  # gets the share done; raises Cancelled to stop the work
MALFORMED = (ValueError, TypeError, struct.error, zstandard.ZstdError, msgpack.UnpackException)
_CACHED_CHUNKS = 32
_READ_AHEAD = 128 << 10


class Location(NamedTuple):
    """Of a frame's body."""

    kind: int
    start: int
    stored: int
    size: int


def decompress(stored: bytes, size: int) -> bytes:
    # A stream reader, because the one-shot call believes the size that the frame itself claims.
    data = zstandard.ZstdDecompressor().stream_reader(stored).read(size + 1)
    if len(data) != size:
        raise ValueError("its size is not the declared one")
    return data


def chunk_content(key: bytes, stored: bytes, size: int) -> bytes:
    """Raises one of MALFORMED."""
    if not 0 < size <= CHUNK_BYTES:
        raise ValueError("no chunk has that size")
    data = decompress(stored, size)
    if hashlib.sha256(data).digest() != key:
        raise ValueError("its content does not match its SHA-256")
    return data


def check_head(head: bytes, name: str) -> int:
    """Returns the format's version."""
    if not head:
        raise Error(f"{name} is empty")
    if head.startswith(b"PK\3\4") and name.endswith(".c2sr-case"):
        raise Error(f"{name} is a packed case; `c2sr case unpack` gives its trace")
    if not format.MAGIC.startswith(head[: len(format.MAGIC)]):
        raise Error(f"{name} is not a c2sr trace")
    if len(head) < FILE_HEAD.size:
        raise Error(f"{name} holds no recording: it is cut off at byte {len(head)}")
    version: int = FILE_HEAD.unpack(head)[1]
    if version > format.VERSION:
        raise Error(
            f"{name} has trace format {version}, and this c2sr reads up to {format.VERSION}: it needs a newer c2sr"
        )
    return version


def open_file(path: str | os.PathLike[str]) -> int:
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
    return fd


class Frames:
    """The file as far as its frames are whole and its chain holds. `flaw` says why that is not all of it.

    `frames` are those that are neither chunks nor the seal. `chain` is the last link that held.
    `signed_by` is the fingerprint of the key that the seal names, if the file is whole and that key signed it.
    Anyone can sign with a key of their own, so it is no reason for trust.
    """

    def __init__(self, fd: int, name: str, progress: Progress | None = None, size: int | None = None) -> None:
        """Takes `fd` over, which stays open for as long as any content refers to it. Bytes past `size` are ignored."""
        self.fd, self.name = fd, name
        weakref.finalize(self, os.close, fd)
        self.size = os.fstat(fd).st_size if size is None else size
        self.frames: list[Location] = []
        self.chunks: dict[bytes, Location] = {}
        self.flaw = ""
        self.signed_by: str | None = None
        self.open_ended = False  # it is whole as far as it goes, as while it is being written
        self._cache: dict[bytes, bytes] = {}
        head = self.read(0, FILE_HEAD.size)
        self.version = check_head(head, name)
        self._walk(head, progress or (lambda _: None))

    def read(self, offset: int, size: int) -> bytes:
        """The file's own bytes."""
        return os.pread(self.fd, max(0, min(size, self.size - offset)), offset)

    def unpack(self, frame: Location) -> bytes:
        """Raises one of MALFORMED."""
        return decompress(self.read(frame.start, frame.stored), frame.size)

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for offset in range(0, self.size, CHUNK_BYTES):
            digest.update(self.read(offset, CHUNK_BYTES))
        return digest.hexdigest()

    def blob(self, keys: list[bytes], size: int) -> "Blob | None":
        """None if a chunk was cut off, or the chunks do not add up."""
        found = [self.chunks.get(key) for key in keys]
        sizes = [location.size for location in found if location]
        whole = len(sizes) == len(keys) and sum(sizes) == size and all(s == CHUNK_BYTES for s in sizes[:-1])
        return Blob(self, tuple(keys), size) if whole else None

    def stored(self, key: bytes) -> tuple[bytes, int]:
        location = self.chunks[key]
        return self.read(location.start + HASH_BYTES, location.stored - HASH_BYTES), location.size

    def content(self, key: bytes) -> bytes:
        data = self._cache.get(key)
        if data is None:
            try:
                data = chunk_content(key, *self.stored(key))
            except MALFORMED as error:
                raise Error(f"{self.name} holds a file's content that is damaged: {error}") from None
            if len(self._cache) >= _CACHED_CHUNKS:
                self._cache.clear()
            self._cache[key] = data
        return data

    def _walk(self, file_head: bytes, progress: Progress) -> None:
        self.chain, at = hashlib.sha256(file_head).digest(), len(file_head)
        block, base = memoryview(b""), at

        def read(offset: int, size: int) -> memoryview:
            """A trace may have a small frame for each of a hundred thousand files."""
            nonlocal block, base
            if offset + size > base + len(block):
                progress(offset / self.size)
                block, base = memoryview(self.read(offset, max(size, _READ_AHEAD))), offset
            return block[offset - base : offset - base + size]

        for expected in itertools.count():
            head = bytes(read(at, FRAME_HEAD.size))
            kind, number, stored, size = FRAME_HEAD.unpack(head.ljust(FRAME_HEAD.size, b"\0"))
            end = at + FRAME_HEAD.size + stored + HASH_BYTES
            self.open_ended = len(head) < FRAME_HEAD.size or (number == expected and end > self.size)
            if not head:
                self.flaw = "it has no seal: the recording is still running, or was interrupted"
            elif max(stored, size) > format.MAX_FRAME_BYTES:
                self.flaw = f"it is damaged: the frame at byte {at:,} claims an impossible size"
            elif end > self.size:
                self.flaw = f"it is cut off in the frame at byte {at:,}" + ", or still being written" * self.open_ended
            else:
                body = read(at + len(head), stored + HASH_BYTES)
                link = hashlib.sha256(self.chain + head)
                link.update(body[:stored])
                if link.digest() != body[stored:]:
                    self.flaw = f"it is damaged: the frame at byte {at:,} does not match its hash"
                    break
                if number != expected:
                    self.flaw = f"it is damaged: frame {number} stands at byte {at:,}, where frame {expected} belongs"
                    break
                earlier, self.chain = self.chain, link.digest()
                if kind == Frame.SEAL:
                    self.flaw = self._check_seal(Location(kind, at + len(head), stored, size), earlier)
                    break
                if kind != Frame.CHUNK:
                    self.frames.append(Location(kind, at + len(head), stored, size))
                elif stored > HASH_BYTES and 0 < size <= CHUNK_BYTES:
                    self.chunks[bytes(body[:HASH_BYTES])] = Location(kind, at + len(head), stored, size)
            if self.flaw:
                break
            at = end

    def _check_seal(self, frame: Location, link: bytes) -> str:
        """Returns the flaw, if any."""
        if extra := self.size - (frame.start + frame.stored + HASH_BYTES):
            return f"{extra:,} bytes follow its seal"
        try:
            seal = Seal.unpack(self.unpack(frame))
        except MALFORMED as error:
            return f"it is malformed at byte {frame.start - FRAME_HEAD.size:,}: {error}"
        if seal.key and not seal.signs(link):
            return "its signature is false: it was rewritten after it was signed"
        self.signed_by = fingerprint(seal.key) if seal.key else None
        return ""


class Blob:
    """Stored content, unpacked when it is read."""

    def __init__(self, frames: Frames, keys: tuple[bytes, ...], size: int) -> None:
        self._frames, self.keys, self.size = frames, keys, size

    def read(self, offset: int, size: int) -> bytes:
        pieces = []
        while size > 0:
            index, start = divmod(offset, CHUNK_BYTES)
            pieces.append(self._frames.content(self.keys[index])[start : start + size])
            offset, size = offset + len(pieces[-1]), size - len(pieces[-1])
        return b"".join(pieces)

    def stored(self) -> list[tuple[bytes, bytes, int]]:
        """Each chunk's key, compressed bytes and size, to copy it into another trace."""
        return [(key, *self._frames.stored(key)) for key in self.keys]
