"""Names for the numbers in arguments and results. Bits without a name are kept."""

import errno
import fcntl
import os
import signal
import socket
import termios
from types import ModuleType

_ACCESS = ("O_RDONLY", "O_WRONLY", "O_RDWR", "O_ACCMODE")
_OPEN_FLAGS = (
    "TMPFILE CREAT EXCL NOCTTY TRUNC APPEND NONBLOCK SYNC DSYNC DIRECT DIRECTORY NOFOLLOW NOATIME CLOEXEC PATH"
)


def _names(module: ModuleType, prefix: str, names: str) -> dict[int, str]:
    return {getattr(module, prefix + name): prefix + name for name in names.split()}


_NAMED = {
    "domain": _names(socket, "AF_", "UNIX INET INET6 NETLINK PACKET VSOCK"),
    "command": _names(fcntl, "F_", "DUPFD DUPFD_CLOEXEC GETFD SETFD GETFL SETFL GETLK SETLK SETLKW"),
    "request": _names(termios, "", "TCGETS TCSETS TCSETSW TCSETSF TIOCGWINSZ TIOCGPGRP FIONREAD FIONBIO FIOCLEX"),
    "whence": _names(os, "SEEK_", "SET CUR END DATA HOLE"),
}
# No program sees these, but strace does.
KERNEL_ERRORS = {512: "ERESTARTSYS", 513: "ERESTARTNOINTR", 514: "ERESTARTNOHAND", 516: "ERESTART_RESTARTBLOCK"}
_SOCKET_TYPES = _names(socket, "SOCK_", "STREAM DGRAM RAW SEQPACKET")
_SOCKET_FLAGS = _names(socket, "SOCK_", "NONBLOCK CLOEXEC")


def constant(argument: str, value: int) -> str | None:
    """The name of a value, where the argument's name settles what it means."""
    return signal_name(value) if argument == "signal" else _NAMED.get(argument, {}).get(value)


def socket_type(value: int) -> str:
    flags = [name for bit, name in _SOCKET_FLAGS.items() if value & bit]
    kind = value & ~sum(_SOCKET_FLAGS)
    return "|".join([_SOCKET_TYPES.get(kind, hex(kind)), *flags])


def open_flags(flags: int) -> str:
    names = [_ACCESS[flags & os.O_ACCMODE]]
    flags &= ~os.O_ACCMODE
    for name in _OPEN_FLAGS.split():
        bits = getattr(os, f"O_{name}")
        if flags & bits == bits:
            names.append(f"O_{name}")
            flags &= ~bits
    return "|".join(names + [hex(flags)] * bool(flags))


def error_name(result: int | None) -> str | None:
    """ENOENT for -2, and so on; None unless the result is an error."""
    if result is None or not -4096 < result < 0:
        return None
    return errno.errorcode.get(-result) or KERNEL_ERRORS.get(-result, f"E{-result}")


def error_meaning(result: int | None) -> str:
    """Empty unless the result is an error."""
    if -(result or 0) in KERNEL_ERRORS:
        return "Interrupted by a signal"
    return os.strerror(-result) if result is not None and error_name(result) else ""


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
