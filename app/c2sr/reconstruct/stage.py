"""Puts the staged files into a sandbox, and afterwards takes out what the attempt wrote."""

import contextlib
import os
import stat
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from c2sr.errors import Error
from c2sr.model.tree import Node
from c2sr.reconstruct.staging import Staged, Staging
from c2sr.record.ring import MAX_GUARDED
from c2sr.record.walk import reopen, walk
from c2sr.sandbox.holder import DEVICES, PRIVATE, Sandbox
from c2sr.syscalls.structs import Stat
from c2sr.text import byte_count, decode
from c2sr.trace.entries import Left, PathFact
from c2sr.trace.format import CHUNK_BYTES
from c2sr.trace.frames import Blob
from c2sr.trace.writer import TraceWriter

MAX_LEFT_FILE_BYTES = 256 << 20
MAX_LEFT_BYTES = 1 << 30
_PAGE_BYTES = 4096
_MAX_DEPTH = 100
_FILLERS = 2
_FILLED_ASIDE_BYTES = 16 << 20
_TOO_MANY_GUARDED = f"the scene has more than {MAX_GUARDED:,} files that are not wholly known, which is the limit"
_KINDS = {stat.S_IFLNK: "a link", stat.S_IFIFO: "a named pipe", stat.S_IFSOCK: "a socket"}


def _without_holes(block: bytes) -> Iterator[tuple[int, bytes]]:
    """Programs such as cp ask where a file's holes are."""
    pages = ((start, block[start : start + _PAGE_BYTES]) for start in range(0, len(block), _PAGE_BYTES))
    return ((start, page) for start, page in pages if page.count(0) < len(page))


def _fill(fd: int, entry: Staged) -> None:
    assert entry.content
    is_sparse = entry.status is not None and entry.status.blocks * 512 < entry.status.size
    for offset, block in entry.content.blocks(zeros=False):
        for start, piece in _without_holes(block) if is_sparse else [(0, block)]:
            os.pwrite(fd, piece, offset + start)
    os.ftruncate(fd, entry.content.size)
    os.utime(fd, ns=(entry.status.atime, entry.status.mtime) if entry.status else (0, 0))


@contextlib.contextmanager
def _placing(entry: Staged) -> Iterator[None]:
    try:
        yield
    except (OSError, OverflowError) as error:
        reason = error.strerror if isinstance(error, OSError) else "its size or time is impossible"
        raise Error(f"cannot put /{decode(entry.path)} on the stage: {reason}") from None


def _fill_and_close(fd: int, entry: Staged) -> None:
    with open(fd, "wb", buffering=0), _placing(entry):
        _fill(fd, entry)


class Stage:
    def __init__(self, sandbox: Sandbox, staging: Staging) -> None:
        self._sandbox, self._root, self._staging = sandbox, sandbox.root, staging
        self.device = os.fstat(sandbox.root).st_dev
        self.proc_device = os.stat(PRIVATE + b"/proc", dir_fd=sandbox.root).st_dev
        self.staged: dict[int, Staged] = {}  # by inode
        self.blobs: dict[tuple[int, ...], Blob] = {}  # by file version
        self.links: list[PathFact] = []
        self._as_staged: dict[int, Stat] = {}
        files: dict[Node | None, bytes] = {}
        with ThreadPoolExecutor(_FILLERS) as fillers:
            filled = [self._place(entry, files, fillers) for entry in staging.entries]
            for future in filter(None, filled):
                future.result()
        for entry in staging.entries:
            if entry.type == stat.S_IFDIR and entry.status:  # or a cache that goes by them is made anew
                with _placing(entry):
                    os.utime(entry.path, ns=(entry.status.atime, entry.status.mtime), dir_fd=self._root)
        for name in DEVICES:
            os.close(sandbox.create(b"dev/" + name, 0o644))
        for entry in (staging.root, *staging.entries):
            self._register(entry)
        self.guarded = [inode for inode, entry in self.staged.items() if entry.guarded]
        if len(self.guarded) > MAX_GUARDED:
            raise Error(_TOO_MANY_GUARDED)

    def by_inode(self, identity: tuple[int, int] | None) -> Staged | None:
        return self.staged.get(identity[1]) if identity and identity[0] == self.device else None

    def at(self, path: bytes) -> Staged | None:
        """What is at the path now, if it was staged. The target may have moved things."""
        handle = walk(self._root, path)
        if handle is None:
            return None
        identity = Stat.of(os.fstat(handle)).identity
        os.close(handle)
        return self.by_inode(identity)

    def names_in(self, path: bytes) -> set[bytes]:
        with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
            if (handle := walk(self._root, path)) is not None:
                cleanup.callback(os.close, handle)
                cleanup.callback(os.close, folder := reopen(handle, os.O_RDONLY | os.O_DIRECTORY))
                names = set(map(os.fsencode, os.listdir(folder))) - {PRIVATE}
                staged = ((name, self.by_path(path.rstrip(b"/") + b"/" + name)) for name in names)
                return {name for name, entry in staged if not (entry and entry.supplied)}
        return set()

    def by_path(self, path: bytes) -> Staged | None:
        return self._staging.by_path.get(path)

    def _place(self, entry: Staged, files: dict[Node | None, bytes], fillers: Executor) -> Future[None] | None:
        # The target owns everything and may open it; a refusal that was recorded is repeated by the supervisor.
        path, mode, root = entry.path, entry.status.mode & 0o777 if entry.status else 0o644, self._root
        with _placing(entry):
            if entry.type == stat.S_IFDIR:
                os.mkdir(path, dir_fd=root)
                os.chmod(path, mode | 0o700, dir_fd=root)
            elif entry.type == stat.S_IFLNK:
                os.symlink(entry.target, path, dir_fd=root)
            elif entry.type == stat.S_IFIFO:
                os.mkfifo(path, 0o600, dir_fd=root)
            elif entry.node in files:
                os.link(files[entry.node], path, src_dir_fd=root, dst_dir_fd=root, follow_symlinks=False)
            elif entry.content:
                files[entry.node] = path
                fd = self._sandbox.create(path, mode | 0o600 | 0o100 * bool(mode & 0o111))
                if entry.content.size >= _FILLED_ASIDE_BYTES:
                    return fillers.submit(_fill_and_close, fd, entry)
                _fill_and_close(fd, entry)
                return None
            self._sandbox.hand_over(path)
        return None

    def refill(self, fd: int, entry: Staged) -> None:
        """Gives an open file of the stage another version, while the attempt runs."""
        before = Stat.of(os.fstat(fd))
        os.ftruncate(fd, 0)
        _fill(fd, entry)
        status = Stat.of(os.fstat(fd))
        self.staged[status.inode] = entry
        if not before.size or self._as_staged.get(status.inode, status).version == before.version:
            self._as_staged[status.inode] = status  # unless the attempt has written it, which is to be confirmed
        if entry.content and (blob := entry.content.blob):
            self.blobs[status.version] = blob
        self.guarded = [inode for inode, each in self.staged.items() if each.guarded]
        if len(self.guarded) > MAX_GUARDED:
            raise Error(_TOO_MANY_GUARDED)

    def _register(self, entry: Staged) -> None:
        status = Stat.of(os.stat(entry.path or b".", dir_fd=self._root, follow_symlinks=False))
        self.staged[status.inode], self._as_staged[status.inode] = entry, status
        if entry.content and (blob := entry.content.blob):
            self.blobs[status.version] = blob
        if entry.target and entry.node:
            self.links.append(PathFact(0, b"/" + entry.path, status, entry.target))

    def harvest(self, writer: TraceWriter, rewritten: set[int]) -> None:
        """Once the target is dead or stopped. `rewritten` are guarded files of which the attempt wrote every byte."""
        room = MAX_LEFT_BYTES
        for folder, name, path, status in self._changed(self._root, b"", 0):
            left = Left(path, status.size)
            if status.type != stat.S_IFREG:
                left.skipped = f"it is {_KINDS.get(status.type, 'a folder that is nested too deeply')}"
            elif status.inode in self.staged and self.staged[status.inode].guarded and status.inode not in rewritten:
                left.skipped = "some of its bytes are unknown"
            elif status.size > min(MAX_LEFT_FILE_BYTES, room):
                limit = MAX_LEFT_FILE_BYTES if status.size > MAX_LEFT_FILE_BYTES else MAX_LEFT_BYTES
                left.skipped = f"its {byte_count(status.size)} go past the limit of {byte_count(limit)}"
            else:
                room -= status.size
                with open(self._open(folder, name, status), "rb") as file:
                    while block := file.read(min(CHUNK_BYTES, status.size - file.tell())):
                        left.chunks += writer.add_content(block)
            writer.add(left)

    @staticmethod
    def _open(folder: int, name: bytes, seen: Stat) -> int:
        """A target that is only stopped can wake itself, and put a link or a pipe where the file was seen."""
        handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
        try:
            if ((found := Stat.of(os.fstat(handle))).identity, found.type) != (seen.identity, seen.type):
                raise Error(f"{decode(name)} was replaced while the attempt's files were being read")
            needed = 0o500 if seen.type == stat.S_IFDIR else 0o400
            if seen.mode & needed != needed:
                os.chmod(f"/proc/self/fd/{handle}", seen.mode & 0o777 | needed)
            return reopen(handle)
        finally:
            os.close(handle)

    def _changed(self, folder: int, prefix: bytes, depth: int) -> Iterator[tuple[int, bytes, bytes, Stat]]:
        if not depth:
            os.fchmod(folder, 0o755)
        for name in map(os.fsencode, os.listdir(folder)):
            path = prefix + b"/" + name
            if path[1:] == PRIVATE or (prefix == b"/dev" and name in DEVICES):
                continue
            status = Stat.of(os.stat(name, dir_fd=folder, follow_symlinks=False))
            if status.device != self.device:  # mounted for the analyst
                continue
            before = self._as_staged.get(status.inode)
            if status.type == stat.S_IFDIR and depth < _MAX_DEPTH:
                with contextlib.ExitStack() as cleanup:
                    cleanup.callback(os.close, inner := self._open(folder, name, status))
                    yield from self._changed(inner, path, depth + 1)
            elif before is None or (status.type == stat.S_IFREG and before.version != status.version):
                yield folder, name, path, status
