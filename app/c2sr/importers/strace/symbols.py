"""The names that strace prints, with their values on x86-64. A name means the same on every processor."""

import errno
import fcntl
import os
import signal
import socket
import stat
import termios
from types import ModuleType

from c2sr.syscalls import arguments, constants
from c2sr.syscalls.structs import AT_FDCWD
from c2sr.syscalls.table import SYSCALLS, Syscall

_FIRST_REAL_TIME_SIGNAL = 32


def _of(module: ModuleType, *prefixes: str) -> dict[str, int]:
    return {name: int(v) for name, v in vars(module).items() if name.startswith(prefixes) and isinstance(v, int)}


_ERRORS = _of(errno, "E") | {name: value for value, name in arguments.KERNEL_ERRORS.items()}
_VALUES = (
    _of(os, "O_", "SEEK_")
    | _of(socket, "AF_", "SOCK_", "MSG_", "SOL_", "IPPROTO_")
    | _of(fcntl, "F_", "FD_")
    | _of(termios, "TC", "TIOC", "FIO")
    | _of(stat, "S_I")
    | _of(signal, "SIG")
    | constants.VALUES
    | _ERRORS
    | {f"PF{name[2:]}": value for name, value in _of(socket, "AF_").items()}
    | {f"{prefix}_{name}": socket.AF_UNIX for prefix in ("AF", "PF") for name in ("FILE", "LOCAL")}
    | {f"SIGRT_{n}": _FIRST_REAL_TIME_SIGNAL + n for n in range(33)}
    | {f"DT_{name}": getattr(stat, f"S_IF{name}") >> 12 for name in ("DIR", "REG", "LNK", "CHR", "BLK", "SOCK")}
    | {"DT_FIFO": stat.S_IFIFO >> 12, "DT_UNKNOWN": 0, "SIGRTMIN": _FIRST_REAL_TIME_SIGNAL}
    | {"NULL": 0, "AT_FDCWD": AT_FDCWD, "F_OK": 0, "PROT_NONE": 0, "MAP_SHARED_VALIDATE": 3, "WSTOPPED": 2}
    | {"__O_TMPFILE": os.O_TMPFILE & ~os.O_DIRECTORY, "FICLONE": 0x40049409, "FICLONERANGE": 0x4020940D}
    | {"BTRFS_IOC_CLONE": 0x40049409, "BTRFS_IOC_CLONE_RANGE": 0x4020940D, "FALLOC_FL_UNSHARE_RANGE": 0x40}
)
SYMBOLS = {name.encode(): value for name, value in _VALUES.items()}
ERRORS = {name.encode(): value for name, value in _ERRORS.items()}

# Other processors, and older versions of strace, have other names for calls that take the same arguments.
_OTHER_NAMES = {
    "mmap": "mmap2 old_mmap",
    "newfstatat": "fstatat fstatat64",
    "pread64": "pread",
    "pwrite64": "pwrite",
    "sendto": "send",
    "recvfrom": "recv",
    "wait4": "waitpid",
    "select": "_newselect oldselect",
    "getrlimit": "ugetrlimit",
    "lseek": "_llseek llseek",
    "fadvise64": "fadvise64_64 arm_fadvise64_64",
    "rt_sigreturn": "sigreturn",
    "rt_sigaction": "sigaction",
    "rt_sigprocmask": "sigprocmask",
    "clock_gettime": "clock_gettime64",
    "exit": "_exit",
}
CALLS: dict[bytes, Syscall] = {
    name.encode(): call
    for call in SYSCALLS
    for name in (f"{call.name}32", f"{call.name}64", f"{call.name}_time64", *_OTHER_NAMES.get(call.name, "").split())
} | {call.name.encode(): call for call in SYSCALLS}
