"""A free-running attempt: a browser's hundred threads are not followed call by call.

Its files and peers are staged and matched as ever. Its clocks, its randomness and what its processes say to each other
are the kernel's, so such an attempt is never consistent.
"""

from c2sr.model.entities import Event
from c2sr.model.timelines import is_timing
from c2sr.reconstruct.answer import PROCEED, Answer
from c2sr.reconstruct.answers import Answers, is_like_end
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.stage import Stage
from c2sr.record import ring
from c2sr.syscalls.table import MAX_NUMBER, SYSCALLS, Family, Syscall

_UNLOGGED_FAMILIES = (Family.CLOCK, Family.RANDOM, Family.WAIT, Family.STAT, Family.HANDLE)
_BRINGS_A_FILE = ("pidfd_getfd", "open_by_handle_at")
_UNLOGGED = frozenset(
    (
        *("access", "faccessat", "faccessat2", "readlink", "readlinkat", "pread64", "readahead", "fadvise64"),
        *("pipe", "pipe2", "socketpair", "memfd_create", "epoll_ctl", "fsync", "fdatasync", "flock", "quotactl"),
        *("prctl", "getcwd", "getpriority", "setpriority", "statfs", "fstatfs", "getrusage", "sysinfo"),
        *("getuid", "geteuid", "getgid", "getegid", "getresuid", "getresgid"),
    )
)
_ON_A_DESCRIPTOR = (
    *(Family.READ, Family.WRITE, Family.SEND, Family.RECEIVE),
    *(Family.MAP, Family.RESIZE, Family.DESCRIPTOR),
)
_STORED_AGAIN_BYTES = 1 << 20
HEADLESS = b"MOZ_HEADLESS=1"


def _is_unlogged(call: Syscall) -> bool:
    by_family = call.family in _UNLOGGED_FAMILIES and call.name not in _BRINGS_A_FILE
    return by_family or call.name in _UNLOGGED or call.name.startswith("sched_get")


def free_watch_table(script: Script) -> bytes:
    table, scene = bytearray(MAX_NUMBER), script.scene
    for call in SYSCALLS:
        if _is_unlogged(call) and call not in (scene.begin.call, scene.end.call):
            table[call.number] = ring.WATCH_NEVER
            continue
        if call.family in _ON_A_DESCRIPTOR and not call.name.startswith(("dup", "close_range")):
            table[call.number] |= ring.WATCH_OUTER_ONLY
        if call.family in (Family.CONNECT, Family.SEND, Family.BIND, Family.EXEC) or call.name == "uname":
            table[call.number] |= ring.WATCH_BEFORE
        if call.family in (Family.CONNECT, Family.ACCEPT, Family.BIND) or is_like_end(script, call):
            table[call.number] |= ring.WATCH_AFTER
    return bytes(table)


def without_display(env: list[bytes]) -> list[bytes]:
    """What a display's server said cannot be played to a browser that runs free, so Firefox is told to need none."""
    has_display = any(each.startswith((b"DISPLAY=", b"WAYLAND_DISPLAY=")) for each in env)
    return [*env, HEADLESS] if has_display and HEADLESS not in env else env


def not_stored_again(stage: Stage) -> set[tuple[int, int]]:
    """The large staged files. The recording has them, and hashing them once more takes seconds."""
    sizes = ((inode, entry.content.size) for inode, entry in stage.staged.items() if entry.content)
    return {(stage.device, inode) for inode, size in sizes if size > _STORED_AGAIN_BYTES}


class FreeAnswers(Answers):
    def before(self, event: Event) -> Answer:
        return PROCEED if event.resource and is_timing(event) else super().before(event)
