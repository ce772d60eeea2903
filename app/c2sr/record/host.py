"""What the command starts with: this host, this user, and the descriptors that it inherits."""

import contextlib
import fcntl
import os
import pwd
import stat
import termios
import time

from c2sr._native import built
from c2sr.errors import LaunchError
from c2sr.syscalls.structs import Stat
from c2sr.trace.entries import STANDARD_NAMES, Header, Inherited
from c2sr.version import __version__


def _status_field(name: str) -> str:
    with open("/proc/self/status") as status:
        return next(line.split()[1] for line in status if line.startswith(f"{name}:"))


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return ""


def describe_host(command: list[bytes], folder: bytes) -> Header:
    system = os.uname()
    return Header(
        command,
        folder,
        time.time_ns(),
        tool=f"c2sr {__version__}",
        host=system.nodename,
        kernel=system.release,
        user=user_name(os.geteuid()),
        uid=os.geteuid(),
        gid=os.getegid(),
        umask=int(_status_field("Umask"), 8),
        monotonic=time.monotonic_ns(),
    )


def working_folder() -> bytes:
    try:
        return os.getcwdb()
    except OSError as error:
        raise LaunchError(f"cannot record in this folder, which may have been deleted: {error.strerror}") from None


def runtime_path(cleanup: contextlib.ExitStack) -> bytes:
    """As LD_PRELOAD can take it, which a space or a colon would split."""
    path = built("c2sr-runtime.so")
    if " " in path or ":" in path:
        cleanup.callback(os.close, fd := os.open(path, os.O_PATH))
        path = f"/proc/{os.getpid()}/fd/{fd}"
    return os.fsencode(path)


def original_environment() -> list[bytes]:
    """As this process got it: Python changes os.environ when it starts in the C locale."""
    with open("/proc/self/environ", "rb") as file:
        return [variable for variable in file.read().split(b"\0") if variable]


def inheritable() -> list[int]:
    found = []
    for fd in map(int, os.listdir("/proc/self/fd")):
        try:
            if os.get_inheritable(fd):
                found.append(fd)
        except OSError:
            continue  # the listing's own descriptor
    return sorted(found)


def describe_descriptor(fd: int) -> Inherited:
    status = Stat.of(os.fstat(fd))
    entry = Inherited(fd, f"fd:{fd}", fcntl.fcntl(fd, fcntl.F_GETFL), status, group=fd)
    if stat.S_ISREG(status.mode) and not entry.flags & os.O_PATH:
        entry.offset = os.lseek(fd, 0, os.SEEK_CUR)
    if os.isatty(fd):
        entry.terminal = fcntl.ioctl(fd, termios.TIOCGWINSZ, bytes(8))
    if fd < len(STANDARD_NAMES):
        entry.name = STANDARD_NAMES[fd]
    elif status.type in (stat.S_IFREG, stat.S_IFDIR) and status.links:
        entry.name, entry.is_file = os.readlink(f"/proc/self/fd/{fd}"), True
    return entry
