"""Finds the traces below a folder, and accounts for everything else that is there."""

import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from c2sr.case.database import FILE_NAME
from c2sr.case.places import ENDING
from c2sr.errors import Error
from c2sr.sweep.values import HEAD_BYTES, Swept, Target
from c2sr.trace.format import MAGIC
from c2sr.trace.frames import open_file

_ENDINGS = (".c2sr", ".c2sr-case")
_PACKED = tuple(f".c2sr.{ending}" for ending in ("gz", "bz2", "xz", "zst", "lz4", "zip", "7z", "gpg", "age"))


class Listing(NamedTuple):
    targets: list[Target]
    failures: list[Swept]  # what is or may hold a trace, and cannot be read
    skipped: list[str]


def head_of(path: str) -> bytes:
    """Raises Error or OSError."""
    with open(open_file(path), "rb") as file:
        return file.read(HEAD_BYTES)


class _Walk:
    def __init__(self, top: str) -> None:
        self.found, self.ahead = Listing([], [], []), [top]
        self._real_top = os.path.realpath(top)

    def fail(self, path: str, why: str) -> None:
        self.found.failures.append(Swept(path, error=why))

    def take(self, path: str) -> None:
        """Raises Error or OSError."""
        is_link, mode = os.path.islink(path), os.stat(path).st_mode
        if is_link and os.path.commonpath([os.path.realpath(path), self._real_top]) == self._real_top:
            self.found.skipped.append(path)  # it is met under its own name
        elif not stat.S_ISDIR(mode):
            self._take_file(path, mode)
        elif is_link:  # a host's collected files may hold one to /
            self.fail(path, "it is a link to a folder elsewhere, which is not followed; sweep that folder too")
        elif path.endswith(ENDING) and os.path.isfile(os.path.join(path, FILE_NAME)):
            self.found.skipped.append(path)  # a case's traces are of the analyst's attempts, and of no host
        else:
            self.ahead.append(path)

    def _take_file(self, path: str, mode: int) -> None:
        is_named = path.endswith(_ENDINGS)
        if stat.S_ISREG(mode) and ((head := head_of(path)).startswith(MAGIC) or is_named):
            self.found.targets.append(Target(path, head))
        elif is_named:
            self.fail(path, "it is not a regular file, so it is no trace")
        elif path.endswith(_PACKED):
            self.fail(path, "it is compressed or encrypted; unpack it first")
        else:
            self.found.skipped.append(path)


def list_traces(folder: str, give_way: Callable[[], None]) -> Listing:
    """`folder` is absolute. A trace is known by its name or its first bytes. `give_way` may raise Cancelled."""
    walk = _Walk(folder)
    while walk.ahead:
        current = walk.ahead.pop()
        try:
            names = sorted(os.listdir(current))
        except OSError as error:
            if current == folder:
                raise Error(f"cannot sweep {folder}: {error.strerror}") from None
            walk.fail(current, f"cannot list this folder: {error.strerror}")
            continue
        for path in (os.path.join(current, name) for name in names):
            give_way()
            try:
                walk.take(path)
            except OSError as error:
                walk.fail(path, f"cannot open it: {error.strerror}")
            except Error as error:
                walk.fail(path, str(error).replace(path, "it"))
    return walk.found
