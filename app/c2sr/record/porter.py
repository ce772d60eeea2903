"""Lets new programs in: hands out the ring, and sends for the injector where no loader brings the runtime."""

import contextlib
import hmac
import os
import select
import signal
import socket
import struct
import threading

from c2sr._native import built
from c2sr.errors import Error
from c2sr.record.ring import Ring
from c2sr.record.walk import walk
from c2sr.trace.records import PID_BITS

_TOKEN_BYTES = 8
_RING, _INJECTION, _INTRODUCTION = b"rip"
_GREETING = struct.Struct("<8sII")  # the token, the errand and a pid
_MAX_HOST_PIDS = 10_000
_CREDENTIALS = struct.Struct("<iII")
_MAX_CALLERS = 128
_MAX_INJECTORS = 64
_PAGE_BITS = 12


class Porter:
    """For as long as its thread lives, programs know that the collector does."""

    def __init__(self, ring: Ring, listener: socket.socket, contained: bool) -> None:
        """`listener` is a new Unix stream socket in the programs' network namespace."""
        self._ring, self._contained, self._token = ring, contained, os.urandom(_TOKEN_BYTES)
        self._stores = {0: 0, os.geteuid(): 0}  # by user
        self.host_pids: dict[int, int] = {}  # by the trace's pid, of processes in nested pid namespaces
        self._listeners: dict[int, socket.socket] = {}
        self._callers: dict[int, socket.socket] = {}
        self._injectors: set[int] = set()
        self._cleanup = contextlib.ExitStack()
        self._waiting = self._cleanup.enter_context(select.epoll())
        self._has_door = self._closed = False
        listener.bind(b"\0c2sr-" + ring.name)
        self._listen(listener)
        self._thread = threading.Thread(target=self._serve, name="c2sr-porter", daemon=True)
        self._thread.start()

    def ticket(self, enter_sandboxes: bool) -> bytes:
        """native/include/injection.h has its fields. The pass must do as an anonymous mapping's offset."""
        ring, token = self._ring, int.from_bytes(self._token, "little")
        secret = (int.from_bytes(os.urandom(6)) | 1) << _PAGE_BITS if enter_sandboxes else 0
        by_proc = (0, 0, 0, 0) if self._contained else (os.getpid(), ring.fd, ring.stores[0], os.fstat(ring.fd).st_ino)
        return ring.name + b":" + b"".join(b"%x:" % number for number in (token, secret, *by_proc))

    def open_door(self, root: int) -> None:
        """A socket in the programs' /tmp, for those in another network namespace. It goes when the recording ends."""
        if self._has_door or self._contained or (folder := walk(root, b"/tmp")) is None:
            return
        self._has_door, name = True, b".c2sr-" + self._ring.name
        self._cleanup.callback(os.close, folder)
        door = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        mask = os.umask(0)  # the token is what keeps others out
        with contextlib.suppress(OSError):
            door.bind(b"/proc/self/fd/%d/%s" % (folder, name))
            self._cleanup.callback(self._remove, name, folder)
            self._listen(door)
        os.umask(mask)

    @staticmethod
    def _remove(name: bytes, folder: int) -> None:
        with contextlib.suppress(OSError):
            os.unlink(name, dir_fd=folder)

    def _listen(self, listener: socket.socket) -> None:
        listener.listen(socket.SOMAXCONN)
        self._listeners[listener.fileno()] = self._cleanup.enter_context(listener)
        self._waiting.register(listener, select.EPOLLIN)

    def close(self) -> None:
        self._closed = True
        next(iter(self._listeners.values())).shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._cleanup.close()

    def _serve(self) -> None:
        """Anybody can connect, so no caller is waited for, and only the token gets an answer."""
        self._ring.guard()
        try:
            while not self._closed:
                for fd, _ in self._waiting.poll():
                    with contextlib.suppress(OSError, Error):
                        self._on_ready(fd)
                    if fd in self._callers:
                        self._dismiss(fd)
                while len(self._callers) > _MAX_CALLERS:
                    self._dismiss(next(iter(self._callers)))
        finally:
            self._ring.unguard()
            self._ring.stop()
            for fd in list(self._callers):
                self._dismiss(fd)
            self._reap(0 if self._contained else os.WNOHANG)

    def _dismiss(self, fd: int) -> None:
        self._waiting.unregister(fd)
        self._callers.pop(fd).close()

    def _on_ready(self, fd: int) -> None:
        if fd in self._listeners:
            caller = self._listeners[fd].accept()[0]
            self._callers[caller.fileno()] = caller
            self._waiting.register(caller, select.EPOLLIN)
            return
        caller = self._callers[fd]
        token, errand, alias = _GREETING.unpack(caller.recv(_GREETING.size, socket.MSG_DONTWAIT).ljust(_GREETING.size))
        if not hmac.compare_digest(token, self._token):
            return
        pid, uid, _ = _CREDENTIALS.unpack(caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
        if errand == _RING:
            number = self._store_for(uid)
            rights = struct.pack("<ii", self._ring.fd, self._ring.stores[number])
            caller.sendmsg([bytes([number])], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)], socket.MSG_DONTWAIT)
        elif errand == _INJECTION and pid:
            self._inject(caller, pid)
        elif errand == _INTRODUCTION and alias >> PID_BITS and not self._contained:
            self.host_pids[alias] = pid
            if len(self.host_pids) > _MAX_HOST_PIDS:
                del self.host_pids[next(iter(self.host_pids))]

    def _store_for(self, uid: int) -> int:
        """Once there are no more, further users share the last."""
        if not self._contained and uid not in self._stores:
            self._stores[uid] = self._ring.add_store() or len(self._ring.stores) - 1
        return self._stores.get(uid, 0)

    def _inject(self, caller: socket.socket, pid: int) -> None:
        """The kernel says who called, so a program can have none injected but itself."""
        self._reap(os.WNOHANG)
        if len(self._injectors) < _MAX_INJECTORS:
            words = [built("c2sr-injector"), "exec", built("c2sr-runtime.so"), str(pid)]
            actions = [(os.POSIX_SPAWN_DUP2, caller.fileno(), 0), (os.POSIX_SPAWN_CLOSE, 1), (os.POSIX_SPAWN_CLOSE, 2)]
            self._injectors.add(os.posix_spawn(words[0], words, {}, file_actions=actions, setpgroup=0, resetids=True))

    def _reap(self, options: int) -> None:
        for pid in list(self._injectors):
            try:
                if not options:
                    os.kill(pid, signal.SIGKILL)
                ended = os.waitpid(pid, options)[0]
            except (ChildProcessError, ProcessLookupError):  # the recorder reaps whatever child ends
                ended = pid
            self._injectors.discard(ended)
