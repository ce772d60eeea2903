"""A command that runs as the recorder's child, with its rights, environment and descriptors."""

import contextlib
import os
import signal
import socket

from c2sr._native import built
from c2sr.errors import LaunchError
from c2sr.record.host import describe_descriptor, describe_host, inheritable, original_environment, runtime_path
from c2sr.record.plan import Plan
from c2sr.record.ring import adopt_orphans
from c2sr.record.settings import Settings
from c2sr.record.subject import Subject
from c2sr.text import decode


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


class Command(Subject):
    """It is meant to have this process to itself: it adopts and reaps every orphan."""

    def __init__(self, settings: Settings, cleanup: contextlib.ExitStack) -> None:
        self._env, self._pid = original_environment(), 0
        self.header = describe_host([os.fsencode(word) for word in settings.command], os.getcwdb())
        self._program = find_program(self.header.command[0], self._env, self.header.folder)
        self.entries = [describe_descriptor(fd) for fd in inheritable()]
        self.root, self.proc = os.open("/", os.O_PATH), os.open("/proc", os.O_PATH)
        cleanup.callback(os.close, self.root)
        cleanup.callback(os.close, self.proc)
        self.runtime, self.listener = runtime_path(cleanup), cleanup.enter_context(socket.socket(socket.AF_UNIX))

    def start(self, ticket: bytes) -> None:
        adopt_orphans()
        plan = Plan().execute(ticket, self._program, self.header.command, self._env)
        os.set_inheritable(plan, True)
        launcher = built("c2sr-launcher")
        restored = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores them
        self._pid = os.posix_spawn(launcher, [launcher, f"{plan:x}"], {}, setsigdef=restored)
        os.close(plan)

    def _note_status(self, wait_status: int) -> None:
        code = os.waitstatus_to_exitcode(wait_status)
        self.status = code if code >= 0 else 128 - code

    def poll(self) -> bool:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    self._note_status(ended[1])
        except ChildProcessError:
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
