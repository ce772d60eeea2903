"""Chooses the host's files that an isolated command gets copies of: those that it names, and the exposed ones."""

import os
import re
import stat

from c2sr.errors import LaunchError
from c2sr.record.walk import walk
from c2sr.syscalls.structs import Stat
from c2sr.text import byte_count, decode

MAX_BYTES = 4 << 30
MAX_FILES = 100_000
_PAGE_BYTES = 4096
_KERNELS = re.compile(rb"/(proc|sys)(/|$)")
_PROGRAMS = re.compile(
    rb"/(usr(/local)?/)?(s?bin|lib|lib32|lib64|libx32)(/|$)|/usr(/local)?(/(libexec|share|include)(/|$)|$)"
)

Items = dict[bytes, tuple[Stat, bytes]]  # by real path, each folder before what it holds; with a link's target


def holds_programs(path: bytes) -> bool:
    """Whether it is, or is in, one of the folders that the system's programs need as they are."""
    return _PROGRAMS.match(path) is not None


class Luggage:
    def __init__(self, folder: bytes) -> None:
        self._folder = folder
        self.items: Items = {}
        self.bytes = 0
        if found := self._find(folder):
            self._add(found[1])

    def _find(self, word: bytes) -> tuple[bytes, Items] | None:
        """The real path, and the folders and links that lead to it."""
        way: Items = {}

        def visit(name: bytes, status: Stat | None, target: bytes) -> None:
            if status:
                way[name] = status, target

        path, root = os.path.join(self._folder, word), os.open("/", os.O_PATH)
        handle = walk(root, path, visit)
        os.close(root)
        if handle is None:
            return None
        os.close(handle)
        return None if any(map(_KERNELS.match, way)) else (os.path.realpath(path), way)

    def _add(self, items: Items) -> None:
        for path, (status, target) in items.items():
            if path not in self.items:
                self.items[path] = status, target
                self.bytes += _PAGE_BYTES + status.size * (status.type == stat.S_IFREG and not holds_programs(path))
            if self.bytes > MAX_BYTES or len(self.items) > MAX_FILES:
                limits = f"{byte_count(MAX_BYTES)} and {MAX_FILES:,} files"
                raise LaunchError(f"cannot copy {decode(path)} into the sandbox: the limit is {limits} in all")

    def add_word(self, word: bytes) -> None:
        """If it names a regular file. What /etc keeps from other users has to be exposed on purpose."""
        path, way = self._find(word) or (b"", {})
        if path in way and way[path][0].type == stat.S_IFREG and os.access(path, os.R_OK):
            is_public = all(
                status.mode & stat.S_IROTH for name, (status, _) in way.items() if name.startswith(b"/etc/")
            )
            if is_public:
                self._add(way)

    def expose(self, word: bytes) -> None:
        try:
            kind = stat.S_IFMT(os.stat(word).st_mode)
            found = self._find(word)
            if found is None or kind not in (stat.S_IFREG, stat.S_IFDIR):
                raise LaunchError(f"cannot expose {decode(word)}: only ordinary files and folders can be copied")
            self._add(found[1])
            ahead = [found[0]] if kind == stat.S_IFDIR else []
            while ahead:
                ahead += self._add_folder(ahead.pop())
        except OSError as error:
            raise LaunchError(f"cannot expose {os.fsdecode(error.filename or word)}: {error.strerror}") from None

    def _add_folder(self, folder: bytes) -> list[bytes]:
        """Returns the folders in it. Links are not followed; sockets, pipes and devices are left out."""
        inner = []
        with os.scandir(folder) as entries:
            for entry in entries:
                status = Stat.of(entry.stat(follow_symlinks=False))
                if _KERNELS.match(entry.path) or holds_programs(entry.path):
                    continue
                if status.type in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                    self._add({entry.path: (status, os.readlink(entry.path) if entry.is_symlink() else b"")})
                if status.type == stat.S_IFDIR:
                    inner.append(entry.path)
        return inner
