"""A command that runs as the recorder's child, with its rights, environment and descriptors."""

import contextlib
import os
import signal
import socket
import sys

from c2sr._native import built
from c2sr.errors import LaunchError
from c2sr.record.host import (
    describe_descriptor,
    describe_host,
    inheritable,
    original_environment,
    runtime_path,
    working_folder,
)
from c2sr.record.plan import Plan
from c2sr.record.ring import adopt_orphans
from c2sr.record.settings import Settings
from c2sr.record.subject import Subject
from c2sr.text import decode
from c2sr.trace.entries import Orphans

_MAX_ORPHANS = 100_000


def find_program(name: bytes, env: list[bytes], folder: bytes) -> bytes:
    """Searches as execvp does."""
    search = next((variable[5:] for variable in env if variable.startswith(b"PATH=")), os.fsencode(os.defpath))
    paths = [name] if b"/" in name else [os.path.join(part or b".", name) for part in search.split(b":")]
    existing = [path for path in paths if name and os.path.exists(os.path.join(folder, path))]
    for path in existing:
        if os.path.isfile(full := os.path.join(folder, path)) and os.access(full, os.X_OK):
            return path
    if existing:
        raise LaunchError(f"cannot run {decode(name)}: it is not an executable file", 126)
    raise LaunchError(f"cannot run {decode(name)}: no such command", 127)


def is_from_keyboard(number: int) -> bool:
    """The terminal sends Ctrl-C to its whole foreground group."""
    if number not in (signal.SIGINT, signal.SIGQUIT):
        return False
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _is_injector(pid: int) -> bool:
    """Or gone already, as only the porter's children can be."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/comm", "rb") as name:
        return name.read() == b"c2sr-injector\n"
    return True


class Command(Subject):
    """It is meant to have this process to itself: it adopts and reaps every orphan."""

    def __init__(self, settings: Settings, cleanup: contextlib.ExitStack) -> None:
        self._env, self._pid = original_environment(), 0
        self._orphans: list[int] = []
        self._is_over = False
        self.header = describe_host([os.fsencode(word) for word in settings.command], working_folder())
        self._program = find_program(self.header.command[0], self._env, self.header.folder)
        self.entries = [describe_descriptor(fd) for fd in inheritable()]
        self.root, self.proc = os.open("/", os.O_PATH), os.open("/proc", os.O_PATH)
        cleanup.callback(os.close, self.root)
        cleanup.callback(os.close, self.proc)
        self.runtime, self.listener = runtime_path(cleanup), cleanup.enter_context(socket.socket(socket.AF_UNIX))

    def start(self, ticket: bytes) -> None:
        adopt_orphans()
        steps = Plan()
        if signal.signal(signal.SIGCHLD, lambda *_: None) == signal.SIG_IGN:  # so that it ends the wait for the ring
            steps.ignore(signal.SIGCHLD)
        plan = steps.execute(ticket, self._program, self.header.command, self._env)
        os.set_inheritable(plan, True)
        launcher = built("c2sr-launcher")
        restored = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores them
        self._pid = os.posix_spawn(launcher, [launcher, f"{plan:x}"], {}, setsigdef=restored)
        os.close(plan)
        # The other end of a pipe must notice when the command closes it.
        with open(os.devnull, "r+b") as null:
            for fd in set(inheritable()) - {sys.stderr.fileno() if sys.stderr else -1}:
                os.dup2(null.fileno(), fd, inheritable=False)

    def _note_status(self, wait_status: int) -> None:
        code = os.waitstatus_to_exitcode(wait_status)
        self.status = code if code >= 0 else 128 - code

    def _note_end(self, ended: os.waitid_result) -> None:
        """Of each child, before it is reaped."""

    def poll(self) -> bool:
        try:
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                self._note_end(ended)
                if ended.si_pid == self._pid:
                    self._note_status(os.waitpid(self._pid, 0)[1])
                    continue
                if len(self._orphans) <= _MAX_ORPHANS and not _is_injector(ended.si_pid):
                    self._orphans.append(ended.si_pid)
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(ended.si_pid, 0)
        except ChildProcessError:
            if len(self._orphans) <= _MAX_ORPHANS and not self._is_over:
                self.entries.append(Orphans(self._orphans))
            self._is_over = True
            return False
        return True

    def signal(self, number: int) -> bool:
        """Passes it on. Once the command has exited, it ends the wait for what that left running."""
        if self.status is None and not is_from_keyboard(number):
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, number)
        return self.status is not None

    def finish(self) -> None:
        while self._pid and self.status is None:
            pid, wait_status = os.waitpid(-1, 0)
            if pid == self._pid:
                self._note_status(wait_status)
