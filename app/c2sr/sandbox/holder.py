"""One sandbox, from the outside. native/host/holder.c owns its namespaces, and bubblewrap runs nested in them."""

import contextlib
import errno
import os
import select
import shutil
import socket
import struct
import subprocess
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from c2sr._native import built
from c2sr.errors import Error
from c2sr.sandbox import network
from c2sr.text import byte_count, decode, encode

PRIVATE = b".c2sr"  # the folder of the stage that holds c2sr's own files and the real /proc
LAUNCHER = b"/.c2sr/launcher"
RUNTIME = b"/.c2sr/runtime.so"
DEVICES = (b"null", b"zero", b"full", b"random", b"urandom")
FIRST_FD = 3
MAX_FDS = 190
FIRST_PID = 3  # the command's, unless another is asked for
EVERYBODY = -1
STAGE_MOUNT, ANNEX_MOUNT = b"/tmp", b"/sys"  # in the holder's namespace

_NOBODY = 65534
_MESSAGE = struct.Struct("<4i")
_SOCKET, _NEXT_PID, _SPAWN, _MOUNT, _KILL, _ANNEX, _VISIT = range(7)
_READ_ONLY, _WRITABLE, _MOVE = range(3)
_DONE, _ERROR, _EXITED, _EMPTY = range(4)
_PATIENCE_SECONDS = 30
_OWN_PROCESSES = 2  # the holder and bubblewrap


@dataclass(frozen=True)
class Caps:
    memory: int = 4 << 30
    disk: int = 1 << 30  # beyond the staged files
    files: int = 100_000
    processes: int = 1000  # threads count too


class Usage(NamedTuple):
    threads: int
    memory: int
    ticks: int  # of CPU time

    def excess(self, caps: Caps) -> str:
        """Why the target has to be stopped, if it has."""
        if self.memory > caps.memory:
            return f"it was stopped for using more than {byte_count(caps.memory)} of memory"
        if self.threads > caps.processes:
            return f"it was stopped for running more than {caps.processes:,} processes and threads"
        return ""


class SandboxError(Error):
    def __init__(self, reason: str) -> None:
        super().__init__(f"there is no sandbox, so nothing was run: {reason}")
        self.reason = reason


def _explain(step: str, number: int) -> str:
    reason = f"cannot {step} ({os.strerror(number)})"
    if number not in (errno.EPERM, errno.EACCES, errno.ENOSPC, errno.EINVAL):
        return reason
    return f"{reason}. c2sr needs user namespaces, which this system restricts; `c2sr doctor` says how to allow them"


class Sandbox:
    """Closing it kills all that runs inside. So does the death of this process."""

    def __init__(self, caps: Caps, staged_bytes: int = 0, staged_files: int = 0, monotonic: int | None = None) -> None:
        bubblewrap = shutil.which("bwrap") or shutil.which("bwrap", path=os.defpath)
        if bubblewrap is None:
            raise SandboxError("bubblewrap is not installed (Debian and Ubuntu: apt install bubblewrap)")
        self._bubblewrap = bubblewrap
        self.root = self.proc = self._complaints = -1
        self.status: int | None = None  # the command's, once it has ended
        self.empty = False
        options = f"mode=0755,size={staged_bytes + caps.disk},nr_inodes={staged_files + caps.files}"
        offset = 0 if monotonic is None else (monotonic - time.monotonic_ns()) // 10**9 + 1
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            words = [built("c2sr-holder"), str(theirs.fileno()), options, f"monotonic {offset} 0\nboottime {offset} 0"]
            nothing = subprocess.DEVNULL
            self._holder = subprocess.Popen(
                words, 0, None, nothing, nothing, nothing, pass_fds=[theirs.fileno()], cwd="/", env={}, process_group=0
            )
        try:
            self._reply()
            self.owner = self._map_ids()
            self._control.send(b"g")
            self.root, self.proc = self._reply(), self._reply()
            for source, name in (("c2sr-launcher", LAUNCHER), ("c2sr-runtime.so", RUNTIME)):
                with open(built(source), "rb") as file, open(self.create(name[1:], 0o755), "wb") as copy:
                    copy.write(file.read())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _map_ids(self) -> tuple[int, int]:
        """Returns who owns the stage, seen from outside. Root hands it to nobody, and stays mapped to fill it."""

        def write(name: str, text: str) -> None:
            with open(f"/proc/{self._holder.pid}/{name}", "wb", buffering=0) as file:
                file.write(text.encode())

        uid, gid = os.geteuid(), os.getegid()
        try:
            write("setgroups", "deny")
            if uid == 0:
                with contextlib.suppress(PermissionError):  # root of a user namespace may have no other id
                    write("uid_map", f"0 {_NOBODY} 1\n1 0 1")
                    write("gid_map", f"0 {_NOBODY} 1\n1 {gid} 1")
                    return _NOBODY, _NOBODY
            write("uid_map", f"0 {uid} 1")
            write("gid_map", f"0 {gid} 1")
        except OSError as error:
            raise SandboxError(_explain("map ids into the user namespace", error.errno or 0)) from None
        return uid, gid

    def _receive(self) -> tuple[int, int]:
        data, fds, _, _ = socket.recv_fds(self._control, 4096, 1)
        for fd in fds:
            os.set_inheritable(fd, False)
        if not data:
            raise SandboxError("its first process died")
        kind, value, _, _ = _MESSAGE.unpack_from(data)
        if kind == _ERROR and (step := data[_MESSAGE.size :].decode()):
            raise SandboxError(_explain(step, value))
        if kind == _ERROR:
            raise OSError(value, os.strerror(value))
        if kind == _EXITED:
            code = os.waitstatus_to_exitcode(value)
            self.status = code if code >= 0 else 128 - code
        self.empty |= kind == _EMPTY
        return kind, fds[0] if fds else -1

    def _ready(self, seconds: float) -> bool:
        waiting = select.poll()
        waiting.register(self._control, select.POLLIN)
        return bool(waiting.poll(seconds * 1000))

    def _reply(self) -> int:
        while self._ready(_PATIENCE_SECONDS):
            kind, fd = self._receive()
            if kind == _DONE:
                return fd
        raise SandboxError("its first process does not answer")

    def _request(
        self, kind: int, values: tuple[int, ...] = (0, 0, 0), text: bytes = b"", fds: Iterable[int] = ()
    ) -> int:
        socket.send_fds(self._control, [_MESSAGE.pack(kind, *values) + text], list(fds))
        return self._reply()

    def poll(self, seconds: float = 0) -> None:
        """Brings `status` and `empty` up to date."""
        while self._ready(0 if self.empty else seconds):
            self._receive()

    def hand_over(self, path: bytes | int) -> None:
        """Gives a descriptor's file, or a path that we have just made on the stage, to the target's user."""
        if self.owner[0] == os.geteuid():
            return
        if isinstance(path, int):
            os.fchown(path, *self.owner)
        else:
            os.chown(path, *self.owner, dir_fd=self.root, follow_symlinks=False)

    def create(self, path: bytes, mode: int) -> int:
        """A new file on the stage. Only before the target runs: it could plant links on the way."""
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self.root)
        self.hand_over(fd)
        os.fchmod(fd, mode)
        return fd

    @contextlib.contextmanager
    def _netlink(self) -> Iterator[socket.socket]:
        try:
            with self.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as netlink:
                yield netlink
        except OSError as error:
            raise SandboxError(_explain("set up the private network", error.errno or 0)) from None

    def socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        """A new socket in the sandbox's network."""
        return socket.socket(family, kind, protocol, self._request(_SOCKET, (family, kind, protocol)))

    def connect_network(self, own_addresses: Iterable[bytes] = ()) -> None:
        with self._netlink() as netlink:
            network.configure(netlink, own_addresses)

    def raise_loopback(self) -> None:
        """In place of `connect_network`: no other address has a route."""
        with self._netlink() as netlink:
            network.raise_loopback(netlink)

    def _mount(self, kind: int, source: bytes, path: bytes, root: bytes = STAGE_MOUNT) -> None:
        try:
            self._request(_MOUNT, (kind, 0, 0), source + b"\0" + root + path)
        except OSError as error:
            reason = "that needs Linux 5.12" if error.errno == errno.ENOSYS else error.strerror
            raise SandboxError(f"cannot mount {decode(path)} in it ({reason})") from None

    def show(self, path: bytes) -> None:
        """Mounts the host's file or folder read-only over the stage's of that path, which leads through no link."""
        self._mount(_READ_ONLY, path, path)

    def cover(self, path: bytes, by: bytes) -> None:
        """Mounts one of the stage's files or folders over another."""
        self._mount(_WRITABLE, STAGE_MOUNT + by, path)

    def freeze(self, path: bytes) -> None:
        self._mount(_READ_ONLY, STAGE_MOUNT + path, path)

    def move_proc(self) -> None:
        """From the private folder to /proc."""
        self._mount(_MOVE, b"%s/%s/proc" % (STAGE_MOUNT, PRIVATE), b"/proc")

    def lend(self, source: bytes, path: bytes) -> None:
        """Like `show`, but under another name, and even from the host's /tmp."""
        hidden = os.path.realpath(STAGE_MOUNT) + b"/"
        self._mount(_READ_ONLY, os.path.realpath(source).removeprefix(hidden), path)

    def make_annex(self, size: int, files: int) -> int:
        """Returns its root. `Annex` is what uses this and the next two."""
        try:
            return self._request(_ANNEX, text=b"mode=0755,size=%d,nr_inodes=%d" % (size, files))
        except OSError as error:
            raise SandboxError(f"cannot make room for the tools ({error.strerror})") from None

    def bind(self, source: bytes, root: bytes, path: bytes, writable: bool = False) -> None:
        self._mount(_WRITABLE if writable else _READ_ONLY, source, path, root)

    def visit(self, pid: int, plan: int, terminal: int) -> None:
        """Starts the annex's launcher there, beside that process and with the right to debug it."""
        self._request(_VISIT, (pid, 0, 0), b"%s\0%x" % (LAUNCHER, FIRST_FD), [*[terminal] * FIRST_FD, plan])

    def signal(self, pid: int, number: int) -> bool:
        """As kill(2) inside. Returns whether there was such a process."""
        try:
            self._request(_KILL, (pid, number, 0))
        except ProcessLookupError:
            return False
        return True

    def suggest_pid(self, pid: int) -> None:
        """The next process or thread gets this id, if it is free and the kernel lets us choose."""
        with contextlib.suppress(OSError):
            self._request(_NEXT_PID, text=b"%d" % (pid - 1))

    def launch(
        self,
        plan: int,
        fds: list[int],
        pid: int = 0,
        uid: int = 0,
        gid: int = 0,
        host: str = "stage",
        leader: bool = False,
        devices: Iterable[bytes] = DEVICES,
    ) -> None:
        """Starts the launcher. It gets `fds` from FIRST_FD on, and nothing of the analyst's.

        A `leader` has a process group without bubblewrap, which a signal to the group would end.
        """
        words = [encode(self._bubblewrap), b"--unshare-user", b"--unshare-uts", b"--unshare-cgroup-try"]
        words += [b"--uid", b"%d" % uid, b"--gid", b"%d" % gid, b"--cap-drop", b"ALL", b"--chdir", b"/"]
        words += [b"--hostname", encode(host).replace(b"\0", b"")[:64] or b"stage", b"--bind", STAGE_MOUNT, b"/"]
        for name in devices:
            words += [b"--dev-bind", b"/dev/" + name, b"/dev/" + name]
        words += [b"--new-session"] * leader
        words += [b"--", LAUNCHER, b"%x" % (FIRST_FD + len(fds))]
        if pid > FIRST_PID:
            self.suggest_pid(pid - 1)  # bubblewrap takes one, and forks once
        self._complaints = os.memfd_create("c2sr-bubblewrap")
        with open(os.devnull, "r+b") as null:
            self._request(
                _SPAWN, text=b"\0".join(words), fds=[null.fileno(), null.fileno(), self._complaints, *fds, plan]
            )

    def complaint(self) -> str:
        """What bubblewrap said, if it could not start the launcher."""
        return decode(os.pread(self._complaints, 1000, 0)).strip()

    def usage(self) -> Usage:
        threads = pages = ticks = 0
        for name in filter(str.isdigit, os.listdir(self.proc)):
            with (
                contextlib.suppress(OSError, IndexError),
                open(os.open(f"{name}/stat", 0, dir_fd=self.proc), "rb") as file,
            ):
                fields = file.read().rpartition(b")")[2].split()
                threads, pages = threads + int(fields[17]), pages + int(fields[21])
                ticks += (int(fields[11]) + int(fields[12])) * (name != "1")
        return Usage(threads - _OWN_PROCESSES, pages * os.sysconf("SC_PAGE_SIZE"), ticks)

    def kill(self) -> None:
        """Returns when nothing is left running. The stage can still be read."""
        self._control.close()
        self._holder.wait()

    def close(self) -> None:
        self.kill()
        for fd in (self.root, self.proc, self._complaints):
            if fd >= 0:
                os.close(fd)
        self.root = self.proc = self._complaints = -1


def sandbox_problem() -> str | None:
    """Really starts a sandbox. None if that works."""
    empty_plan = os.memfd_create("c2sr-plan")
    try:
        with Sandbox(Caps()) as sandbox:
            sandbox.connect_network()
            sandbox.launch(empty_plan, [])
            sandbox.poll(_PATIENCE_SECONDS)
            return sandbox.complaint() or None
    except SandboxError as error:
        return error.reason
    finally:
        os.close(empty_plan)
