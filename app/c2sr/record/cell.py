"""The files that an isolated command sees, or the analyst's tools. docs/sandbox.md is the policy.

Everything is mounted in the holder's namespace, so the collector sees under the sandbox's root what the target sees.
"""

import contextlib
import glob
import os
import stat
from collections.abc import Iterator

from c2sr.errors import LaunchError
from c2sr.record.luggage import Luggage, holds_programs
from c2sr.record.walk import walk
from c2sr.sandbox.annex import Annex
from c2sr.sandbox.holder import DEVICES, PRIVATE, Sandbox
from c2sr.syscalls.structs import Stat
from c2sr.text import decode

HOST = "sandbox"
_SYSTEM = b"/usr /bin /sbin /lib /lib32 /lib64 /libx32".split()
# What programs need in order to run, and what tells nothing of this host's users, network or services.
_ETC = b"""
    alternatives debian_version fonts java-*/*.cfg java-*/security ld.so.cache ld.so.conf ld.so.conf.d locale.alias
    localtime lsb-release magic mime.types os-release protocols python3*/sitecustomize.py services shells
    ssl/certs/ca-certificates.crt terminfo timezone
""".split()
_SETTINGS = (b"/usr/etc", b"/usr/local/etc")
_SCRATCH = (b"/tmp", b"/var/tmp", b"/dev/shm")
_LINKS = {
    b"/dev/fd": b"/proc/self/fd",
    b"/dev/stdin": b"/proc/self/fd/0",
    b"/dev/stdout": b"/proc/self/fd/1",
    b"/dev/stderr": b"/proc/self/fd/2",
}


def user_and_home(uid: int) -> tuple[str, str]:
    return ("user", "/home/user") if uid else ("root", "/root")


def _own_etc(uid: int, gid: int) -> dict[bytes, str]:
    user, home = user_and_home(uid)
    return {
        b"passwd": f"{user}:x:{uid}:{gid}::{home}:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
        b"group": f"{user}:x:{gid}:\nnogroup:x:65534:\n",
        b"hostname": f"{HOST}\n",
        b"hosts": f"127.0.0.1 localhost {HOST}\n::1 localhost\n",
        b"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        # Nothing listens there, so a query is sent, recorded and refused.
        b"resolv.conf": "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n",
    }


def _host_sockets() -> set[bytes]:
    with open("/proc/net/unix", "rb") as table:
        rows = [line.rstrip(b"\n").split(None, 7) for line in table]
    return {os.path.realpath(row[7]) for row in rows if len(row) == 8 and row[7].startswith(b"/")}


class Cell:
    """Only before the target runs. Whatever is placed first stays."""

    def __init__(self, sandbox: Sandbox | Annex) -> None:
        self._sandbox = sandbox
        self._covers = 0

    def furnish(self, luggage: Luggage, folder: bytes, uid: int, gid: int) -> None:
        self._show_system()
        self._hide_in_system(folder)
        for path, (status, target) in luggage.items.items():
            try:
                self._copy(path, status, target)
            except OSError as error:
                raise LaunchError(f"cannot copy {decode(path)} into the sandbox: {error.strerror}") from None
        for name, text in _own_etc(uid, gid).items():
            self._write(b"/etc/" + name, text.encode())
        for path in _SCRATCH:
            self._folder(path, 0o1777)
        self._folder(user_and_home(uid)[1].encode(), 0o700)
        self._sandbox.freeze(b"/etc")
        self._sandbox.freeze(b"/" + PRIVATE)

    def _show_system(self) -> None:
        etc = [path for pattern in _ETC for path in glob.glob(b"/etc/" + pattern)]
        self._folder(b"/etc")
        for path in [*_SYSTEM, *etc, *(b"/dev/" + name for name in DEVICES)]:
            if os.path.islink(path):
                self._link(path, os.readlink(path))
            elif os.path.exists(path):
                self._folder(path) if os.path.isdir(path) else self._write(path, b"")
                self._sandbox.show(path)
        for path, target in _LINKS.items():
            self._link(path, target)
        self._folder(b"/proc")
        self._sandbox.move_proc()

    def _hide_in_system(self, folder: bytes) -> None:
        """Some hosts keep more than programs in /usr. And a socket takes connections on a read-only mount too."""
        private = {os.path.realpath(path) for path in (*_SETTINGS, os.path.expanduser(b"~"), folder)}
        for path in sorted({path for path in private if not holds_programs(path)} | _host_sockets()):
            if path.startswith(tuple(top + b"/" for top in _SYSTEM)) and self._exists(path):
                self._covers += 1
                cover = b"/%s/covers/%d" % (PRIVATE, self._covers)
                self._folder(cover) if os.path.isdir(path) else self._write(cover, b"")
                self._sandbox.cover(path, cover)

    def _exists(self, path: bytes) -> bool:
        handle = walk(self._sandbox.root, path)
        if handle is not None:
            os.close(handle)
        return handle is not None

    @contextlib.contextmanager
    def _place(self, path: bytes) -> Iterator[tuple[int, bytes]]:
        """The folder and the name to make. `walk` finds it, since the kernel would follow a copied link to the host."""
        parent, name = os.path.split(path)
        if not self._exists(parent):
            self._folder(parent)
        folder = walk(self._sandbox.root, parent)
        if folder is None:
            raise LaunchError(f"cannot make {decode(path)} in the sandbox: a link on the way leads nowhere")
        try:
            with contextlib.suppress(FileExistsError):
                yield folder, name
                os.chown(name, *self._sandbox.owner, dir_fd=folder, follow_symlinks=False)
        finally:
            os.close(folder)

    def _folder(self, path: bytes, mode: int = 0o755) -> None:
        with self._place(path) as (folder, name):
            os.mkdir(name, dir_fd=folder)
            os.chmod(name, mode, dir_fd=folder)

    def _link(self, path: bytes, target: bytes) -> None:
        with self._place(path) as (folder, name):
            os.symlink(target, name, dir_fd=folder)

    @staticmethod
    def _create(folder: int, name: bytes, mode: int) -> int:
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        os.fchmod(fd, mode)
        return fd

    def _write(self, path: bytes, data: bytes) -> None:
        with self._place(path) as place, open(self._create(*place, 0o644), "wb") as file:
            file.write(data)

    def _copy(self, path: bytes, status: Stat, target: bytes) -> None:
        mode = status.mode & 0o1777
        if status.type == stat.S_IFDIR:
            self._folder(path, mode | 0o700)
        elif status.type == stat.S_IFLNK:
            self._link(path, target)
        else:
            with (
                self._place(path) as place,
                open(self._create(*place, mode | 0o400), "wb") as copy,
                open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as original,
            ):
                if Stat.of(os.fstat(original.fileno())).identity != status.identity:
                    raise LaunchError(f"cannot copy {decode(path)} into the sandbox: it was replaced meanwhile")
                left = status.size
                while left and (sent := os.sendfile(copy.fileno(), original.fileno(), None, left)):
                    left -= sent
                os.utime(copy.fileno(), ns=(status.atime, status.mtime))
