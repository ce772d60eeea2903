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


def describe(pid: int) -> Running:
    """Raises OSError if it is gone or out of our reach."""
    root, folder = (os.readlink(b"/proc/%d/%s" % (pid, name)) for name in (b"root", b"cwd"))
    umask = int(status(pid).get("Umask", "22"), 8)
    folder = folder.removeprefix(root.rstrip(b"/")) or b"/"
    return Running(pid, words(pid, "cmdline"), words(pid, "environ"), folder, umask)


def _parents() -> dict[int, int]:
    fields = ((pid, _read(pid, "stat").rpartition(b")")[2].split()) for pid in _all())
    return {pid: int(found[1]) for pid, found in fields if found}


def children(pid: int) -> list[int]:
    if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):  # a kernel can be built without these files
        return [child for child, parent in _parents().items() if parent == pid]
    with contextlib.suppress(OSError):
        lists = (_read(pid, f"task/{tid}/children") for tid in os.listdir(f"/proc/{pid}/task"))
        return [int(child) for found in lists for child in found.split()]
    return []


def family(pid: int) -> list[int]:
    found = [pid]
    for member in found:
        found += children(member)
    return found


def mapping(name: bytes) -> set[int]:
    """The processes that have a file of this name mapped."""
    return {pid for pid in _all() if name in _read(pid, "maps")}
