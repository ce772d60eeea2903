"""Answers the runtime's looks: notes the folders and links on a path, and stores files."""

import contextlib
import os
import stat
from collections.abc import Callable

from c2sr.record.walk import open_quietly, reopen, walk
from c2sr.syscalls.structs import Stat, signed
from c2sr.text import byte_count, decode
from c2sr.trace.entries import Absent, Entry, Gap, PathFact, Snapshot
from c2sr.trace.format import CHUNK_BYTES
from c2sr.trace.frames import Blob
from c2sr.trace.records import PID_BITS, Record
from c2sr.trace.writer import TraceWriter

MAX_SNAPSHOT_BYTES = 4 << 30
MAX_RANGE_BYTES = 256 << 20  # of a mapping, or of an unfinished write

_REMEMBERED = 50_000  # paths; one that is forgotten is only noted again
_FOLDERS_KEPT, _PLAIN_DEPTH = 64, 64
_OWN_ROOT = 4  # the argument of a look
_PLAINLY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Unavailable(Exception):
    """The message says why a file could not be stored."""


def _is_public(status: Stat) -> bool:
    """Whether it is one of the system's files, of which a copy gives nothing away."""
    return status.uid == 0 and bool(status.mode & stat.S_IROTH) and bool(status.links)


class Snapshots:
    def __init__(self, writer: TraceWriter, root: int, proc: int, emit: Callable[[Entry], None]) -> None:
        """`root` and `proc` are the programs' / and /proc."""
        self._writer, self._root, self._proc, self._emit = writer, root, proc, emit
        self._facts: dict[bytes, tuple[int, int, bytes]] = {}
        self._folders: dict[bytes, int] = {}
        self.known: dict[tuple[int, ...], Blob] = {}  # file versions that another trace holds compressed
        self.withheld: set[tuple[int, int]] = set()  # files whose bytes are not all real
        self.contents: dict[tuple[bytes, ...], Blob | bytes] | None = None  # if set, gets all that is stored
        self.max_bytes = MAX_SNAPSHOT_BYTES
        self.only_device: int | None = None
        self.host_pids: dict[int, int] = {}  # of processes in nested pid namespaces
        self.follows_roots = False  # in a sandbox, some process's root is the host's

    def _in_proc(self, pid: int) -> str:
        """Relative to the programs' /proc, or else in ours."""
        return f"/proc/{host}" if (host := self.host_pids.get(pid)) else str(pid)

    def is_gone(self, pid: int, tid: int) -> bool:
        """False where that cannot be told."""
        if pid >> PID_BITS and pid not in self.host_pids:
            return False
        thread = "" if pid >> PID_BITS or tid == pid else f"/task/{tid}"
        return bool(pid) and not os.access(self._in_proc(pid) + thread, os.F_OK, dir_fd=self._proc)

    def _note(self, event: int, path: bytes, status: Stat | None, target: bytes = b"") -> None:
        if self._facts.get(path) != (fact := (status.inode, status.type, target) if status else (0, 0, b"")):
            if len(self._facts) > _REMEMBERED:
                self._facts.clear()
            self._facts[path] = fact
            self._emit(PathFact(event, path, status, target) if status else Absent(event, path))

    def _walk(self, event: int, path: bytes, root: int | None = None, prefix: bytes = b"") -> int | None:
        root = self._root if root is None else root
        return walk(root, path, lambda name, status, target: self._note(event, prefix + name, status, target))

    def _walk_for(self, note: Record, path: bytes) -> int | None:
        if not (note.args[_OWN_ROOT] and self.follows_roots):
            return self._walk(note.id, path)
        try:
            root = os.open(f"{self._in_proc(note.pid)}/root", os.O_PATH, dir_fd=self._proc)
        except OSError:
            return None
        try:
            ours, theirs = (os.readlink(b"/proc/self/fd/%d" % fd).rstrip(b"/") for fd in (self._root, root))
            return self._walk(note.id, path, root, theirs.removeprefix(ours))
        finally:
            os.close(root)

    def note_path(self, path: bytes) -> None:
        """For a path that is in use before the first call."""
        if (handle := self._walk(0, path)) is not None:
            os.close(handle)

    def forget_folders(self) -> None:
        """Before the programs are let go on, since they may then move them."""
        while self._folders:
            os.close(self._folders.popitem()[1])

    def _plain_folder(self, event: int, path: bytes, depth: int = 0) -> int | None:
        """The short way, for the many paths that lead through nothing but folders which were just seen."""
        if not path or path in self._folders:
            return self._folders[path] if path else self._root
        above, _, name = path.rpartition(b"/")
        if name in (b"", b".", b"..") or path == b"/proc" or depth > _PLAIN_DEPTH or path[:1] != b"/":
            return None
        if (parent := self._plain_folder(event, above, depth + 1)) is None:
            return None
        try:
            folder = self._folders[path] = os.open(name, os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY, dir_fd=parent)
        except (OSError, ValueError):
            return None
        self._note(event, path, Stat.of(os.fstat(folder)))
        return folder

    def _plainly(self, note: Record) -> tuple[int, bytes, os.stat_result | None] | None:
        """The folder, the last name and what that is. None where the path has to be walked."""
        above, _, name = (note.part(0) or b"").rstrip(b"/").rpartition(b"/")
        if len(self._folders) > _FOLDERS_KEPT:
            self.forget_folders()
        if note.args[_OWN_ROOT] or name in (b"", b".", b"..") or (folder := self._plain_folder(note.id, above)) is None:
            return None
        try:
            found = os.stat(name, dir_fd=folder, follow_symlinks=False)
        except FileNotFoundError:
            return folder, name, None
        except (OSError, ValueError):
            return None
        return None if stat.S_ISLNK(found.st_mode) else (folder, name, found)

    def _open_plainly(self, note: Record, wanted: Stat) -> int | None:
        folder, name, found = (self.only_device is None and self._plainly(note)) or (0, b"", None)
        if found and (found.st_dev, found.st_ino) == wanted.identity and stat.S_ISREG(found.st_mode):
            with contextlib.suppress(OSError):
                return open_quietly(name, _PLAINLY, folder)
        return None

    def look_at_path(self, note: Record) -> None:
        path = note.part(0) or b""
        if path[:1] == b"/" and (plain := self._plainly(note)):
            self._note(note.id, path.rstrip(b"/"), Stat.of(plain[2]) if plain[2] else None)
        elif (handle := self._walk_for(note, path)) is not None:
            os.close(handle)

    def look_at_content(self, note: Record, wanted: Stat) -> bool:
        """Returns whether the snapshot was taken."""
        _, fd, offset, length = note.args[:4]
        path = note.part(0) or b""
        if wanted.identity in self.withheld:
            self.look_at_path(note)
            return False
        try:
            file = self._open_plainly(note, wanted)
            if file is None:
                file = self.open(wanted.identity, self._walk_for(note, path) if path else None, note.pid, fd)
            try:
                size = max(0, min(length, wanted.size - offset))
                self._emit(Snapshot(note.id, wanted, offset, size, self._store(file, wanted, offset, size)))
            finally:
                os.close(file)
        except Unavailable as reason:
            message = f"{decode(path) or 'a file that was mapped or passed on'} could not be stored: {reason}"
            self._emit(Gap("snapshot", message, note.id, note.id, note.pid))
            return False
        return True

    def open(self, identity: tuple[int, int], by_path: int | None, pid: int = 0, fd: int = -1) -> int:
        """Takes `by_path` over. Failing that, goes by the process's descriptor. Raises Unavailable."""

        def is_it(handle: int) -> bool:
            found = Stat.of(os.fstat(handle))
            allowed = self.only_device in (None, found.device) or found.links == 0
            return found.identity == identity and stat.S_ISREG(found.mode) and allowed

        with contextlib.ExitStack() as cleanup:
            if by_path is not None:
                cleanup.callback(os.close, by_path)
            try:
                if by_path is None or not is_it(by_path):
                    by_path = os.open(f"{self._in_proc(pid)}/fd/{signed(fd)}", os.O_PATH, dir_fd=self._proc)
                    cleanup.callback(os.close, by_path)
                    if not is_it(by_path):
                        raise FileNotFoundError
                return reopen(by_path)
            except FileNotFoundError:
                raise Unavailable("it was gone before the collector got to it") from None
            except OSError as error:
                raise Unavailable(error.strerror) from None

    def look_again(self, event: int, path: bytes, identity: tuple[int, int], offset: int, length: int) -> None:
        """At a range as it is now, if the file is still there."""
        with contextlib.suppress(Unavailable):
            file = self.open(identity, walk(self._root, path))
            try:
                self.store_range(event, file, offset, length)
            finally:
                os.close(file)

    def store_range(self, event: int, file: int, offset: int, length: int) -> None:
        """Raises Unavailable."""
        status = Stat.of(os.fstat(file))
        size = max(0, min(length, status.size - offset))
        if size > min(self.max_bytes, MAX_RANGE_BYTES) or status.identity in self.withheld:
            raise Unavailable("it is too large")
        self._emit(Snapshot(event, status, offset, size, self._compress(file, offset, size, public=False)))

    def _store(self, file: int, wanted: Stat, offset: int, size: int) -> list[bytes]:
        if size > self.max_bytes and wanted.version not in self.known:
            raise Unavailable(f"it is larger than {byte_count(self.max_bytes)}")
        chunks = (
            self._copy(blob)
            if (blob := self.known.get(wanted.version)) and blob.size == size
            else self._compress(file, offset, size, _is_public(wanted))
        )
        now = os.fstat(file)
        same = (now.st_ino, now.st_size, now.st_mtime_ns) == (wanted.inode, wanted.size, wanted.mtime)
        # Removing a name moves ctime and leaves the content alone.
        if not same or (now.st_ctime_ns != wanted.ctime and now.st_nlink):
            raise Unavailable("it changed while it was being stored")
        return chunks

    def _copy(self, blob: Blob) -> list[bytes]:
        for stored in blob.stored():
            self._writer.add_chunk(*stored)
        if self.contents is not None:
            self.contents[blob.keys] = blob
        return list(blob.keys)

    def _compress(self, file: int, offset: int, size: int, public: bool) -> list[bytes]:
        chunks, blocks = [], []
        for start in range(0, size, CHUNK_BYTES):
            block = self._read(file, offset + start, min(CHUNK_BYTES, size - start))
            chunks += self._writer.add_content(block, public)
            blocks += [block] * (self.contents is not None)
        if self.contents is not None:
            self.contents[tuple(chunks)] = b"".join(blocks)
        return chunks

    @staticmethod
    def _read(file: int, offset: int, size: int) -> bytes:
        try:
            data = os.pread(file, size, offset)
        except OSError as error:
            raise Unavailable(error.strerror) from None
        if len(data) != size:
            raise Unavailable("it is shorter than its size says")
        return data
