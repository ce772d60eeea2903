"""Rebuilds the descriptors that the scene's command was started with."""

import contextlib
import fcntl
import os
import socket
import stat
import termios
from dataclasses import replace

from c2sr.errors import Error
from c2sr.model.entities import Conversation, Description, Medium
from c2sr.reconstruct.links import Link, shut_down, type_end_of_file
from c2sr.reconstruct.script import Script, is_supplied
from c2sr.reconstruct.staging import Staging
from c2sr.record.plan import Plan
from c2sr.sandbox.holder import FIRST_FD, MAX_FDS, Sandbox
from c2sr.syscalls.structs import NO_STAT, Stat
from c2sr.text import decode, encode
from c2sr.trace.entries import Inherited

_KEPT_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_PATH
_NULL_DEVICE = os.makedev(1, 3)
_PIPE_BYTES = 1 << 20
HIGHEST_FD = 800


class Inheritance:
    """`fds` go into the sandbox, where the plan's steps move them to their numbers."""

    def __init__(self, script: Script, staging: Staging, sandbox: Sandbox, by_hand: int | None = None) -> None:
        """`by_hand` is a terminal that takes the place of the recorded one, or else of the standard streams."""
        self._script, self._staging, self._sandbox, self._by_hand = script, staging, sandbox, by_hand
        inherited = (description.inherited for description, _ in script.scene.start.image.descriptors.values())
        self._had_terminal = any(entry and entry.terminal for entry in inherited)
        self.entries: list[Inherited] = []
        self.links: dict[int, tuple[Link, Conversation]] = {}  # by group
        self.fds: list[int] = []
        self._passed: dict[int, int] = {}
        self._paths: dict[int, tuple[bytes, int, int]] = {}

    def prepare(self) -> None:
        groups: dict[Description, Inherited] = {}
        for fd, (description, position) in sorted(self._script.scene.start.image.descriptors.items()):
            if not 0 <= fd <= HIGHEST_FD or len(self.entries) >= MAX_FDS:
                raise Error(f"the command inherited descriptor {fd}; the stage has {MAX_FDS}, numbered to {HIGHEST_FD}")
            first = groups[description] = groups.get(description) or self._make(fd, description, position)
            self.entries.append(replace(first, fd=fd))

    def add(self, entry: Inherited, fd: int) -> None:
        """A copy of `fd`, with a number above all that were recorded."""
        self._passed[entry.fd] = len(self.fds)
        self.fds.append(os.dup(fd))
        self.entries.append(entry)

    def _make(self, fd: int, description: Description, position: int) -> Inherited:
        flags, talk = description.flags & _KEPT_FLAGS, description.conversation
        name = description.resource.name if description.resource else "/dev/null"
        if talk is None or is_supplied(name) or talk.medium == Medium.KERNEL:
            return self._file(fd, description, name, flags, position)
        original = description.inherited
        terminal = original.terminal if original else b""
        if self._by_hand is not None and (terminal if self._had_terminal else fd < FIRST_FD):
            self._passed[fd] = len(self.fds)
            self.fds.append(os.dup(self._by_hand))
            size = fcntl.ioctl(self._by_hand, termios.TIOCGWINSZ, bytes(8))
            return Inherited(fd, name, flags, Stat.of(os.fstat(self._by_hand)), fd, terminal=size)
        if original and original.stat.type == stat.S_IFCHR and original.stat.rdev == _NULL_DEVICE and fd == 0:
            self._paths[fd] = b"/dev/null", flags, 0
            return Inherited(fd, name, flags, original.stat, fd)
        link, theirs = self._stream(talk, description, terminal)
        self.links[fd] = link, talk
        self._passed[fd] = len(self.fds)
        self.fds.append(theirs)
        os.set_blocking(theirs, not flags & os.O_NONBLOCK)
        self._sandbox.hand_over(theirs)
        return Inherited(fd, name, flags, Stat.of(os.fstat(theirs)), fd, terminal=terminal)

    def _file(self, fd: int, description: Description, name: str, flags: int, position: int) -> Inherited:
        node = description.place.node if description.place else None
        staged = next((path for path, entry in self._staging.by_path.items() if node and entry.node is node), None)
        devices = {"random:random": "/dev/random", "random:urandom": "/dev/urandom", "/dev/zero": "/dev/zero"}
        path = staged or (b"/" if node is self._script.scene.model.root else encode(devices.get(name, "/dev/null")))
        if staged is None and node and node.history:
            return self._nameless(fd, description, name, flags, position)
        self._paths[fd] = path, flags, position
        status = Stat.of(os.stat(path[1:] or b".", dir_fd=self._sandbox.root)) if staged else NO_STAT
        return Inherited(fd, decode(path), flags, status, fd, is_file=True, offset=position)

    def _nameless(self, fd: int, description: Description, name: str, flags: int, position: int) -> Inherited:
        """A file that was deleted or never had a name, such as a shell's here-document."""
        assert description.place and description.place.node and description.place.node.history
        content = description.place.node.history.at(self._script.scene.start.id)
        if not content.complete or content.size > _PIPE_BYTES * 256:
            raise Error(
                f"the command inherited {name}, which is deleted and not wholly recorded; choose an earlier SBEGIN"
            )
        theirs = os.memfd_create("c2sr-nameless")
        self._passed[fd] = len(self.fds)
        self.fds.append(theirs)
        for offset, block in content.blocks():
            os.pwrite(theirs, block, offset)
        os.lseek(theirs, position, os.SEEK_SET)
        fcntl.fcntl(theirs, fcntl.F_SETFL, flags & os.O_APPEND)
        return Inherited(fd, name, flags, Stat.of(os.fstat(theirs)), fd, is_file=True, offset=position)

    def _stream(self, talk: Conversation, description: Description, terminal: bytes) -> tuple[Link, int]:
        if terminal:
            return self._terminal(terminal)
        access = description.flags & os.O_ACCMODE
        if access == os.O_RDWR and (talk.received or talk.ended or talk.medium == Medium.SOCKET):
            kind = socket.SOCK_SEQPACKET if talk.datagrams else socket.SOCK_STREAM
            ours, theirs = (end.detach() for end in socket.socketpair(socket.AF_UNIX, kind))
            return Link(ours, hang_up=shut_down), theirs
        reading, writing = os.pipe()
        with contextlib.suppress(PermissionError):
            fcntl.fcntl(reading, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        return (Link(writing, listens=False), reading) if access == os.O_RDONLY else (Link(reading), writing)

    @staticmethod
    def _terminal(size: bytes) -> tuple[Link, int]:
        """A new one, so that the program prints as it did. It is connected to nothing but the supervisor."""
        ours, theirs = os.openpty()
        settings = termios.tcgetattr(theirs)
        settings[1] &= ~termios.OPOST
        settings[3] &= ~(termios.ECHO | termios.ISIG)
        termios.tcsetattr(theirs, termios.TCSANOW, settings)
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, size[:8].ljust(8, b"\0"))
        return Link(ours, hang_up=type_end_of_file), theirs

    def arrange(self, plan: Plan) -> None:
        spare = max([FIRST_FD + len(self.fds), *(entry.fd for entry in self.entries if entry.fd <= HIGHEST_FD)]) + 1
        for index in range(len(self.fds)):
            plan.duplicate(FIRST_FD + index, spare + index)
        for fd in range(FIRST_FD + len(self.fds)):
            plan.close(fd)
        for entry in self.entries:
            if entry.fd != entry.group:
                plan.duplicate(entry.group, entry.fd)
            elif entry.fd in self._passed:
                plan.duplicate(spare + self._passed[entry.fd], entry.fd)
            else:
                plan.open(entry.fd, *self._paths[entry.fd])
        for index in range(len(self.fds)):
            plan.close(spare + index)
        for entry in [entry for entry in self.entries if entry.terminal and self._by_hand is not None][:1]:
            plan.take_terminal(entry.fd)

    def release(self) -> None:
        """Closes our copies of the target's ends."""
        while self.fds:
            os.close(self.fds.pop())

    def close(self) -> None:
        self.release()
        for link, _ in self.links.values():
            link.close()
