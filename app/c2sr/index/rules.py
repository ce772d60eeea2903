"""Which calls the loop may settle by itself, in their ordinary cases. The model is asked about all others.

A call belongs here only while the model does nothing with it but what its action says.
"""

import fcntl
import socket
import termios
from typing import Any

from c2sr._native._index import lib
from c2sr.model.doubts import REMAPPING
from c2sr.syscalls.table import BY_NAME, SYSCALLS, Capture, Family, Syscall, by_number
from c2sr.trace.entries import Header
from c2sr.trace.records import Flag

_NAMES = {
    lib.ACTION_NONE: """
        poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2 epoll_ctl nanosleep clock_nanosleep pause
        rt_sigtimedwait rt_sigsuspend alarm getitimer setitimer timer_settime timer_gettime timerfd_settime
        timerfd_gettime getcwd getrlimit prlimit64 getrusage times sysinfo uname getuid geteuid getgid getegid getppid
        sched_getaffinity semop semtimedop flock fsync fdatasync fadvise64 fstatfs setsockopt getsockname getpeername
        shutdown fcntl ioctl""",
    lib.ACTION_NONE_IF_FAILED: "accept accept4",
    lib.ACTION_TAKE: "read readv pread64 preadv preadv2 recvfrom recvmsg",
    lib.ACTION_GIVE: "write writev pwrite64 pwritev pwritev2 sendto sendmsg",
    lib.ACTION_TRANSFER: "sendfile copy_file_range splice",
    lib.ACTION_SEEK: "lseek",
    lib.ACTION_CLOSE: "close",
    lib.ACTION_STAT: "fstat newfstatat",
    lib.ACTION_LOOKUP: "stat lstat statx access faccessat faccessat2 readlink readlinkat getxattr lgetxattr",
    lib.ACTION_OPEN: "open openat",
    lib.ACTION_TIMING: "clock_gettime gettimeofday time getrandom",
}
ACTIONS: dict[int, int] = {BY_NAME[name].number: action for action, names in _NAMES.items() for name in names.split()}

_FROM_STRACE: dict[int, int] = {
    call.number: lib.ACTION_NONE
    for call in SYSCALLS
    if (call.family == Family.QUIET and call.name not in REMAPPING)
    or (ACTIONS.get(call.number) == lib.ACTION_NONE and call.family == Family.WAIT and "fd" not in call.positions)
}

_LOCKS = (fcntl.F_GETLK, fcntl.F_SETLK, fcntl.F_SETLKW, fcntl.F_OFD_GETLK, fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW)
_PLAIN_RECEIVE = (
    "flags",
    [0, socket.MSG_DONTWAIT, socket.MSG_WAITALL, socket.MSG_NOSIGNAL, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL],
)
_CHOICES: dict[str, tuple[str, list[int]]] = {
    "fcntl": ("command", [fcntl.F_GETFD, fcntl.F_GETFL, *_LOCKS]),
    "ioctl": ("request", [termios.TCGETS, termios.TIOCGWINSZ, termios.FIONREAD, termios.FIONBIO]),
    "recvfrom": _PLAIN_RECEIVE,
    "recvmsg": _PLAIN_RECEIVE,
}
_ARGUMENTS = ("fd", "source", "dirfd", "path", "offset", "source_offset", "stat", "time")


def _rule(call: Syscall, action: int) -> dict[str, object]:
    chooser, choices = _CHOICES.get(call.name, ("", []))
    values = (p for p, a in enumerate(call.arguments) if a.capture in (Capture.VALUE, Capture.ROOM))
    return {name: call.positions.get(name, -1) for name in _ARGUMENTS} | {
        "action": action,
        "keyed": sum(1 << position for position in values),
        "choice": call.positions.get(chooser, -1),
        "choice_count": len(choices),
        "choices": choices,
    }


def teach(indexer: Any, header: Header) -> None:
    """In a log, any call may tell something new of its descriptor, and any audit record of its process."""
    indexer.harmless_flags = Flag.REFERS | Flag.VDSO
    actions = (_FROM_STRACE if header.imported == "strace" else {}) if header.imported else ACTIONS
    for number, action in actions.items():
        indexer.rules[number] = _rule(by_number(number), action)
