"""Names for the numbers in arguments and results. Bits without a name are kept."""

import errno
import os
import signal

_ACCESS = ("O_RDONLY", "O_WRONLY", "O_RDWR", "O_ACCMODE")
_OPEN_FLAGS = (
    "TMPFILE CREAT EXCL NOCTTY TRUNC APPEND NONBLOCK SYNC DSYNC DIRECT DIRECTORY NOFOLLOW NOATIME CLOEXEC PATH"
)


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
    return errno.errorcode.get(-result, f"E{-result}")


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
