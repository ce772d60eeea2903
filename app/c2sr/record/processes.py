"""Other processes, as /proc shows them. Any of them may end at any moment."""

import contextlib
import os

from c2sr.trace.entries import Running

_MAX_WORDS_BYTES = 8 << 20


def _read(pid: int, name: str, limit: int = -1) -> bytes:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read(limit)
    return b""


def _all() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def status(pid: int) -> dict[str, str]:
    """Empty if there is no such process."""
    lines = (line.partition(":") for line in _read(pid, "status").decode("ascii", "replace").split("\n"))
    return {name: value.strip() for name, _, value in lines if value}


def is_running(pid: int) -> bool:
    found = status(pid)
    return bool(found) and (found["State"][0] not in "ZX" or found.get("Threads") != "1")


def words(pid: int, name: str) -> list[bytes]:
    data = _read(pid, name, _MAX_WORDS_BYTES).rstrip(b"\0")
    return data.split(b"\0") if data else []


def namespace(pid: int, kind: str) -> int:
    return os.stat(f"/proc/{pid}/ns/{kind}").st_ino


def root_of(pid: int) -> bytes:
    return os.readlink(b"/proc/%d/root" % pid).rstrip(b"/")


def describe(pid: int, top: bytes) -> Running:
    """With its paths named from the folder `top`. Raises OSError if it is gone or out of our reach."""

    def link(name: str) -> bytes:
        return os.readlink(os.fsencode(f"/proc/{pid}/{name}")).removeprefix(top) or b"/"

    umask = int(status(pid).get("Umask", "22"), 8)
    found = Running(pid, words(pid, "cmdline"), words(pid, "environ"), link("cwd"), umask, link("root").rstrip(b"/"))
    for name in ("exe", *(f"fd/{fd}" for fd in os.listdir(f"/proc/{pid}/fd"))):
        with contextlib.suppress(OSError):
            if (path := link(name)).startswith(b"/"):
                found.inodes.append(os.stat(f"/proc/{pid}/{name}").st_ino % (1 << 63))
                found.paths.append(path)
                found.program = path if name == "exe" else found.program
    return found


def writable_mappings(pid: int) -> dict[tuple[int, int], bytes]:
    """The shared ones of files that have a name, by device and inode."""
    found = {}
    for fields in (line.split(None, 5) for line in _read(pid, "maps").split(b"\n")):
        if len(fields) == 6 and fields[1][1::2] == b"ws":
            with contextlib.suppress(OSError):
                file = os.stat(b"/proc/%d/root" % pid + fields[5].removeprefix(root_of(pid)))
                found[file.st_dev, file.st_ino] = fields[5]
    return found


def _children_by_parent() -> dict[int, list[int]]:
    found: dict[int, list[int]] = {}
    for pid in _all():
        if fields := _read(pid, "stat").rpartition(b")")[2].split():
            found.setdefault(int(fields[1]), []).append(pid)
    return found


def children(pid: int) -> list[int]:
    return _children_by_parent().get(pid, [])


def family(pid: int) -> list[int]:
    found, by_parent = [pid], _children_by_parent()
    for member in found:
        found += by_parent.pop(member, [])
    return found


def mapping(name: bytes) -> set[int]:
    """The processes that have a file of this name mapped."""
    return {pid for pid in _all() if name in _read(pid, "maps")}
