"""A command that runs in the sandbox: no network, the system's programs read-only, and throwaway files."""

import contextlib
import os
import resource
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from c2sr.errors import LaunchError
from c2sr.record.cell import HOST, Cell, user_and_home
from c2sr.record.command import find_program, is_from_keyboard
from c2sr.record.host import (
    describe_descriptor,
    describe_host,
    inheritable,
    original_environment,
    working_folder,
)
from c2sr.record.luggage import Luggage
from c2sr.record.plan import Plan
from c2sr.record.settings import Settings
from c2sr.record.subject import ENDING_SIGNALS, Subject
from c2sr.sandbox.holder import EVERYBODY, FIRST_FD, FIRST_PID, RUNTIME, Caps, Sandbox, SandboxError
from c2sr.sandbox.relay import Relay
from c2sr.sandbox.rights import file_rights_of
from c2sr.text import byte_count
from c2sr.trace.entries import STANDARD_NAMES

CAPS = Caps()
MAX_TRACE_BYTES = 4 << 30  # unless the analyst gives a size
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_HARMLESS = (b"LANG=", b"LANGUAGE=", b"LC_ALL=", b"LC_CTYPE=", b"TERM=", b"TZ=")
_LAST_REQUEST = 3  # a suspect need not heed signals, so this many end it
_TURN_SECONDS = 0.02
_WATCHDOG_SECONDS = 0.2
_KILLED, _NOT_STARTED = 128 + signal.SIGKILL, 125


def _environment(uid: int, folder: bytes) -> list[bytes]:
    user, home = user_and_home(uid)
    own = [f"PATH={_PATH}", f"HOME={home}", f"USER={user}", f"LOGNAME={user}", "SHELL=/bin/sh"]
    kept = [variable for variable in original_environment() if variable.startswith(_HARMLESS)]
    return [*map(os.fsencode, own), b"PWD=" + folder, *kept]


@contextlib.contextmanager
def _setting_up() -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        raise LaunchError(str(error)) from None
    except OSError as error:
        raise LaunchError(str(SandboxError(f"cannot set it up ({error.strerror})"))) from None


class Isolated(Subject):
    contained = True
    runtime = RUNTIME

    def __init__(self, settings: Settings, cleanup: contextlib.ExitStack) -> None:
        self._settings, self._running = settings, cleanup.enter_context(contextlib.ExitStack())
        self._signals: deque[tuple[int, int]] = deque()
        self._requests = 0
        self._over = False
        with _setting_up():
            self._relay = Relay(inheritable())
            cleanup.callback(self._pass_on_the_rest)
            cleanup.callback(self._relay.close)
            command = [os.fsencode(word) for word in settings.command]
            self.header = header = replace(describe_host(command, working_folder()), host=HOST, isolated=True)
            self._env = _environment(header.uid, header.folder)
            self._program = self._find_program()
            luggage = Luggage(header.folder)
            for word in (self._program, *command[1:]):
                luggage.add_word(word)
            for path in settings.expose:
                luggage.expose(os.fsencode(path))
            self._sandbox = sandbox = cleanup.enter_context(Sandbox(CAPS, luggage.bytes, len(luggage.items)))
            cleanup.callback(self._running.close)
            Cell(sandbox).furnish(luggage, header.folder, header.uid, header.gid)
            sandbox.raise_loopback()
            self.root, self.proc = sandbox.root, sandbox.proc
            self.listener = cleanup.enter_context(sandbox.socket(socket.AF_UNIX, socket.SOCK_STREAM))
            self.entries = []
            for fd, pipe in self._relay.theirs.items():
                sandbox.hand_over(pipe)
                self.entries.append(replace(describe_descriptor(pipe), fd=fd, group=fd, name=STANDARD_NAMES[fd]))

    def _find_program(self) -> bytes:
        """The system's comes first: the analyst's PATH may lead to a wrapper whose files are not in the sandbox."""
        name, folder = self.header.command[0], self.header.folder
        try:
            return find_program(name, self._env, folder)
        except LaunchError:
            return find_program(name, original_environment(), folder)

    def _plan(self, ticket: bytes) -> int:
        plan = Plan()
        for fd in range(FIRST_FD):
            plan.close(fd)
        for passed, fd in enumerate(self._relay.theirs, FIRST_FD):
            plan.duplicate(passed, fd)
            plan.close(passed)
        plan.enter(self.header.folder)
        plan.umask(self.header.umask)
        plan.limit(resource.RLIMIT_NPROC, CAPS.processes)
        plan.limit(resource.RLIMIT_DATA, 2 * CAPS.memory)
        plan.limit(resource.RLIMIT_CORE, 1)  # 1, since the kernel pipes a core to the host's handler even at 0
        plan.confine()
        return plan.execute(ticket, self._program, self.header.command, self._env)

    def start(self, ticket: bytes) -> None:
        header, fds = self.header, list(self._relay.theirs.values())
        with _setting_up():
            self._running.callback(os.close, trace := os.open(self._settings.output, os.O_PATH))
            self._running.callback(os.close, plan := self._plan(ticket))
            # The target decides what the collector looks at.
            self._running.enter_context(file_rights_of(*self._sandbox.owner))
            self._sandbox.launch(plan, fds, uid=header.uid, gid=header.gid, host=HOST, leader=True)
        self._relay.start()
        self._warden = threading.Thread(target=self._watch, args=(trace,), name="c2sr-warden", daemon=True)
        self._warden.start()
        self._running.callback(self._end)

    def _watch(self, trace: int) -> None:
        """A thread, since a target can keep the collector busy. It alone talks to the holder from here on."""
        sandbox, checked = self._sandbox, time.monotonic()
        try:
            while not sandbox.empty:
                if not self.stopped and time.monotonic() - checked > _WATCHDOG_SECONDS:
                    checked, self.stopped = time.monotonic(), self._reason_to_stop(trace)
                if self.stopped or self._over:
                    sandbox.signal(EVERYBODY, signal.SIGKILL)  # the holder stays, for the collector needs its mounts
                while self._signals and sandbox.signal(*self._signals[0]):  # or else it has yet to start
                    self._signals.popleft()
                sandbox.poll(_TURN_SECONDS)
                if sandbox.status is not None:
                    self._signals.clear()
                    self.status = _NOT_STARTED if sandbox.complaint() else sandbox.status
        except (SandboxError, OSError):
            self.stopped = "it was stopped, because the sandbox's first process died"
        finally:
            if not sandbox.empty:
                sandbox.kill()
            if self.status is None:
                self.status = _KILLED

    def _reason_to_stop(self, trace: int) -> str:
        if self._requests >= _LAST_REQUEST:
            return f"it was stopped, having run on after {_LAST_REQUEST} signals"
        if self._settings.max_size is None and os.fstat(trace).st_size > MAX_TRACE_BYTES:
            return f"it was stopped when its trace had grown to {byte_count(MAX_TRACE_BYTES)}; --max-size allows more"
        return self._sandbox.usage().excess(CAPS)

    def poll(self) -> bool:
        return self._warden.is_alive()

    def signal(self, number: int) -> bool:
        """It is in no group of the terminal's, so Ctrl-C has to be passed on too, to all that would have got it."""
        self._requests += number in ENDING_SIGNALS
        if self.status is None:
            self._signals.append((-FIRST_PID if is_from_keyboard(number) else FIRST_PID, number))
        return self.status is not None

    def _end(self) -> None:
        self._over = True
        self._warden.join()

    def finish(self) -> None:
        """Nothing in the sandbox runs on unrecorded."""
        self._running.close()

    def _pass_on_the_rest(self) -> None:
        """After the seal, so that a slow reader does not hold that up. A signal ends the wait."""
        requests = self._requests
        while not self._relay.wait(_TURN_SECONDS) and requests == self._requests:
            pass
