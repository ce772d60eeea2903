"""Answers the runtime's looks: notes the folders and links on a path, and stores files."""

import contextlib
import os
import stat
import struct
import time
from collections.abc import Callable, Iterator

from c2sr.record.walk import reopen, walk
from c2sr.syscalls.structs import Stat, signed
from c2sr.text import byte_count, decode
from c2sr.trace.entries import OPEN_END, Absent, Entry, Gap, PathFact, Snapshot
from c2sr.trace.format import CHUNK_BYTES
from c2sr.trace.frames import Blob
from c2sr.trace.records import Record
from c2sr.trace.writer import TraceWriter

MAX_SNAPSHOT_BYTES = 4 << 30
_TIMESTAMP_TICK = 20_000_000  # within one, a file can change again and look the same


class _Failed(Exception):
    pass


class Snapshots:
    def __init__(self, writer: TraceWriter, root: int, proc: int, emit: Callable[[Entry], None]) -> None:
        """`root` and `proc` are the programs' / and /proc."""
        self._writer, self._root, self._proc, self._emit = writer, root, proc, emit
        self._facts: dict[bytes, tuple[int, int, bytes]] = {}
        self._stored: dict[tuple[int, ...], list[bytes]] = {}
        self.known: dict[tuple[int, ...], Blob] = {}  # file versions that another trace holds compressed
        self.withheld: set[tuple[int, int]] = set()  # files whose bytes are not all real
        self.contents: dict[tuple[bytes, ...], Blob | bytes] | None = None  # if set, gets all that is stored
        self.max_bytes = MAX_SNAPSHOT_BYTES
        self.only_device: int | None = None

    def _walk(self, event: int, path: bytes) -> int | None:
        def visit(name: bytes, status: Stat | None, target: bytes) -> None:
            if self._facts.get(name) != (fact := (status.inode, status.type, target) if status else (0, 0, b"")):
                self._facts[name] = fact
                self._emit(PathFact(event, name, status, target) if status else Absent(event, name))

        return walk(self._root, path, visit)

    def note_path(self, path: bytes) -> None:
        """For a path that is in use before the first call."""
        if (handle := self._walk(0, path)) is not None:
            os.close(handle)

    def look(self, note: Record) -> Stat | None:
        """Returns the file's stat if a snapshot was asked for and could not be taken."""
        wants_snapshot, fd, offset, length = note.args[:4]
        path = note.part(0) or b""
        if max(note.id, offset) > OPEN_END:
            return None
        with contextlib.ExitStack() as cleanup:
            handle = self._walk(note.id, path) if path else None
            if handle is not None:
                cleanup.callback(os.close, handle)
            try:
                wanted = note.stat() if wants_snapshot else None
            except struct.error:
                return None
            if wanted is None or wanted.identity in self.withheld:
                return wanted
            try:
                with self._open(wanted, handle, f"{note.pid}/fd/{signed(fd)}") as file:
                    size = max(0, min(length, wanted.size - offset))
                    self._emit(Snapshot(note.id, wanted, offset, size, self._store(file, wanted, offset, size)))
            except _Failed as reason:
                message = f"{decode(path) or 'a mapped file'} could not be stored: {reason}"
                self._emit(Gap("snapshot", message, note.id, note.id, note.pid))
                return wanted
        return None

    @contextlib.contextmanager
    def _open(self, wanted: Stat, by_path: int | None, descriptor: str) -> Iterator[int]:
        def is_it(handle: int) -> bool:
            found = Stat.of(os.fstat(handle))
            allowed = self.only_device in (None, found.device) or found.links == 0
            return found.identity == wanted.identity and stat.S_ISREG(found.mode) and allowed

        with contextlib.ExitStack() as cleanup:
            try:
                if by_path is None or not is_it(by_path):
                    by_path = os.open(descriptor, os.O_PATH, dir_fd=self._proc)
                    cleanup.callback(os.close, by_path)
                    if not is_it(by_path):
                        raise FileNotFoundError
                file = reopen(by_path)
            except FileNotFoundError:
                raise _Failed("it was gone before the collector got to it") from None
            except OSError as error:
                raise _Failed(error.strerror) from None
            cleanup.callback(os.close, file)
            yield file

    def _store(self, file: int, wanted: Stat, offset: int, size: int) -> list[bytes]:
        key = (*wanted.version, offset, size)
        if key in self._stored:
            return self._stored[key]
        if size > self.max_bytes and wanted.version not in self.known:
            raise _Failed(f"it is larger than {byte_count(self.max_bytes)}")
        settled = time.time_ns() - wanted.ctime > _TIMESTAMP_TICK
        chunks = (
            self._copy(blob)
            if (blob := self.known.get(wanted.version)) and blob.size == size
            else self._compress(file, offset, size)
        )
        now = Stat.of(os.fstat(file))
        # Removing a name moves ctime and leaves the content alone.
        if (now.size, now.mtime) != (wanted.size, wanted.mtime) or (now.ctime != wanted.ctime and now.links):
            raise _Failed("it changed while it was being stored")
        if settled:
            self._stored[key] = chunks
        return chunks

    def _copy(self, blob: Blob) -> list[bytes]:
        for stored in blob.stored():
            self._writer.add_chunk(*stored)
        if self.contents is not None:
            self.contents[blob.keys] = blob
        return list(blob.keys)

    def _compress(self, file: int, offset: int, size: int) -> list[bytes]:
        chunks, blocks = [], []
        for start in range(0, size, CHUNK_BYTES):
            block = self._read(file, offset + start, min(CHUNK_BYTES, size - start))
            chunks += self._writer.add_content(block)
            blocks += [block] * (self.contents is not None)
        if self.contents is not None:
            self.contents[tuple(chunks)] = b"".join(blocks)
        return chunks

    @staticmethod
    def _read(file: int, offset: int, size: int) -> bytes:
        try:
            data = os.pread(file, size, offset)
        except OSError as error:
            raise _Failed(error.strerror) from None
        if len(data) != size:
            raise _Failed("it is shorter than its size says")
        return data
