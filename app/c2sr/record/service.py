"""A service's command. The recorder is its main process for systemd, and so has to behave as the real one does."""

import contextlib
import os
import resource
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from c2sr.errors import LaunchError
from c2sr.record import processes
from c2sr.record.command import Command
from c2sr.record.notify import Notifier, is_ours
from c2sr.record.recorder import Recorder
from c2sr.record.ring import keep_freed_memory
from c2sr.record.settings import Settings

_NAMED = ("HUP", "INT", "QUIT", "ABRT", "USR1", "USR2", "ALRM", "TERM", "WINCH", "PWR", "IO", "PROF", "VTALRM")
_RELAYED = (*(signal.Signals[f"SIG{name}"] for name in _NAMED), *range(signal.SIGRTMIN, signal.NSIG))
# A program takes the sockets that systemd passes only if this names its own pid, which is not known before it runs.
_CLAIM_SOCKETS = ["/bin/sh", "-c", 'export LISTEN_PID=$$; exec "$@"', "sh"]
_ABOUT_THE_RECORDER = (b"WATCHDOG_PID=", b"LISTEN_PIDFDID=", b"SYSTEMD_EXEC_PID=", b"NOTIFY_SOCKET=")
_STOP_SECONDS, _LINGER_SECONDS = 10, 1  # for what outlives the main process: once it is told to stop, and otherwise
_IDLE_SECONDS = 0.05


@dataclass(frozen=True)
class Manners:
    forking: bool = False  # it is ready once the command has exited, and what that left is the main process
    pid_file: str | None = None
    stop_all: int | None = None  # the signal that stops it, if each of its processes is to get that


class Service(Command):
    def __init__(
        self, settings: Settings, cleanup: contextlib.ExitStack, manners: Manners, end_recording: Callable[[], None]
    ) -> None:
        super().__init__(settings, cleanup)
        self._manners, self._end_recording = manners, end_recording
        self.may_be_nice = processes.status(os.getpid()).get("Seccomp") == "0"  # SystemCallFilter=~@resources is common
        self._env = [variable for variable in self._env if not variable.startswith(_ABOUT_THE_RECORDER)]
        self._notifier = Notifier(address, cleanup) if (address := os.environ.get("NOTIFY_SOCKET")) else None
        if self._notifier:
            self._env.append(b"NOTIFY_SOCKET=" + self._notifier.address)
        self._main: int | None = None  # None while a daemon is forking, and if it has no one main process
        self._is_forking, self._is_done = manners.forking, False
        self._told: set[int] = set()
        self._deadline: float | None = None
        self.ending: int | None = None  # the main process's exit status, or minus its signal

    def start(self, ticket: bytes) -> None:
        super().start(ticket)
        self._main = self._pid

    def _relay(self) -> None:
        for pid in self._notifier.relay() if self._notifier else ():
            if self.ending is None and is_ours(pid):
                self._main = pid

    def _note_end(self, ended: os.waitid_result) -> None:
        self._relay()  # while it can still be told for one of ours. It may have named its successor
        if ended.si_pid == self._main:
            status = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
            self._main, self.ending = None, None if self._is_forking and status == 0 else status

    def _find_daemon(self) -> None:
        if self._manners.pid_file:
            try:
                with open(os.open(self._manners.pid_file, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                    pid = int(file.readline(32))
            except (OSError, ValueError):
                return  # many a daemon writes it after its parent has exited
            if not is_ours(pid):
                return
            self._main = pid
        elif not (left := processes.children(os.getpid())):
            return
        elif len(left) == 1:
            self._main = left[0]
        self._is_forking = False
        if self._notifier:
            self._notifier.send(b"READY=1")

    def _stop_all(self, number: int) -> None:
        for pid in set(processes.family(os.getpid())[1:]) - self._told:
            self._told.add(pid)
            with contextlib.suppress(OSError):
                os.kill(pid, number)
                os.kill(pid, signal.SIGCONT)

    def poll(self) -> bool:
        self._relay()
        running = super().poll()
        if self._is_forking and self._main is None and self.ending is None:
            self._find_daemon()
        if self._main and not os.path.exists(f"/proc/{self._main}"):  # another of its processes has reaped it
            self._main, self.ending = None, 0
        if self.ending is not None and self._deadline is None:
            self._deadline = time.monotonic() + (_STOP_SECONDS if self._manners.stop_all else _LINGER_SECONDS)
            if self._manners.stop_all:
                self._stop_all(self._manners.stop_all)
        self._is_done = not running or (self._deadline is not None and time.monotonic() > self._deadline)
        if running and self._is_done:
            self._end_recording()
        return running

    def signal(self, number: int) -> bool:
        if self._is_done:
            return True
        if number == self._manners.stop_all:
            self._told.clear()
            self._stop_all(number)
        elif self.ending is None:
            for pid in [self._main] if self._main else processes.children(os.getpid()):
                with contextlib.suppress(OSError):
                    os.kill(pid, number)
        return False

    def finish(self) -> None:
        """The service outlives a recording that has ended early."""
        while self._pid and not self._is_done and self.poll():
            time.sleep(_IDLE_SECONDS)


def record_service(settings: Settings, manners: Manners, say: Callable[[str], None]) -> int:
    """Gives this process over to the service, and ends it as the main process ended: by its signal, if by one."""
    services: list[Service] = []

    def subject(settings: Settings, cleanup: contextlib.ExitStack) -> Service:
        services.append(Service(settings, cleanup, manners, lambda: recorder.pass_signal(signal.SIGTERM)))
        return services[0]

    if os.environ.get("LISTEN_PID") == str(os.getpid()):
        settings = replace(settings, command=[*_CLAIM_SOCKETS, *settings.command])
    recorder = Recorder(settings, lambda message: say(message.partition(" (Ctrl-C")[0]), subject)
    keep_freed_memory()
    for number in _RELAYED:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: recorder.pass_signal(number))
    try:
        recorder.run()
    except LaunchError as error:
        if not services or services[0].status is None or not os.path.exists(settings.output):
            raise
        say(str(error))  # the trace is cut short, but the service has run to its own end
    if (ending := services[0].ending or 0) < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-ending, signal.SIG_DFL)
        signal.raise_signal(-ending)
    return ending if ending >= 0 else 128 - ending
