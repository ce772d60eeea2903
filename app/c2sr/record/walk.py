"""Resolves a path one name at a time, under a root that it can never leave."""

import os
import stat
from collections.abc import Callable

from c2sr.syscalls.structs import Stat

MAX_LINKS = 40
Visitor = Callable[[bytes, Stat | None, bytes], None]  # a name's real path, its stat if it exists, a link's target


def _is_per_process(names: list[bytes]) -> bool:
    """Below /proc/self we would find our own process, and not the program's."""
    return len(names) == 2 and names[0] == b"proc" and (names[1] in (b"self", b"thread-self") or names[1].isdigit())


def walk(root: int, path: bytes, visit: Visitor | None = None) -> int | None:
    """An O_PATH descriptor of what `path` leads to, or None. Opening that way disturbs no device or pipe."""
    names: list[bytes] = []
    opened = [os.dup(root)]
    ahead, links = path.split(b"/")[::-1], 0

    def climb(depth: int) -> None:
        while len(names) > max(depth, 0):
            names.pop()
            os.close(opened.pop())

    try:
        while ahead:
            name = ahead.pop()
            if name == b"..":
                climb(len(names) - 1)
            elif name not in (b"", b"."):
                if _is_per_process([*names, name]):
                    return None
                opened.append(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=opened[-1]))
                names.append(name)
                status = Stat.of(os.fstat(opened[-1]))
                target = os.readlink(b"", dir_fd=opened[-1]) if stat.S_ISLNK(status.mode) else b""
                if visit:
                    visit(b"/" + b"/".join(names), status, target)
                if target:
                    links += 1
                    if links > MAX_LINKS:
                        return None
                    climb(0 if target.startswith(b"/") else len(names) - 1)
                    ahead += target.split(b"/")[::-1]
        return opened.pop()
    except FileNotFoundError:
        if visit:
            visit(b"/" + b"/".join([*names, name]), None, b"")
        return None
    except (OSError, ValueError):
        return None
    finally:
        for fd in opened:
            os.close(fd)


def open_quietly(path: bytes, flags: int, folder: int | None = None) -> int:
    """Without changing its access time, if we may."""
    try:
        return os.open(path, flags | os.O_NOATIME, dir_fd=folder)
    except PermissionError:
        return os.open(path, flags, dir_fd=folder)


def reopen(handle: int, flags: int = os.O_RDONLY) -> int:
    """Really opens what an O_PATH descriptor stands for. It does not wait for somebody's lease."""
    return open_quietly(b"/proc/self/fd/%d" % handle, flags | os.O_NONBLOCK)
