"""Examines traces in another process, so that one which crashes or hangs costs only its own answer.

The process is a fresh interpreter: a fork is unsafe beside threads, and `multiprocessing` would run the caller's
script again.
"""

import contextlib
import glob
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path

from c2sr.errors import Cancelled, Error
from c2sr.sweep.values import Question, Swept, Target

_WAIT_SECONDS = 0.05
_START_SECONDS, _END_SECONDS = 120, 5
_STARTS = 3
_LOST = (EOFError, ConnectionError, TimeoutError)
# The analyst's own rules come with the question, and a worker's machine may have others.
_SETTINGS = {"XDG_CONFIG_HOME": os.devnull, "OPENBLAS_NUM_THREADS": "1"}


def _ending(status: int | None) -> str:
    if status is None or status >= 0:
        return f"ended with the status {status}"
    if status == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    return f"ended with signal {-status} ({signal.strsignal(-status)})"


def _kill_with_helpers(pid: int) -> None:
    """Those that match a regular expression would run on for seconds. A stopped process cannot free their ids."""
    os.kill(pid, signal.SIGSTOP)
    for path in glob.glob(f"/proc/{pid}/task/*/children"):
        with contextlib.suppress(OSError):
            for helper in Path(path).read_text().split():
                os.kill(int(helper), signal.SIGKILL)
    os.kill(pid, signal.SIGKILL)


class Worker:
    """Its process ends with the thread that started it, so one thread must do all the examining."""

    def __init__(self, stop: threading.Event) -> None:
        self._stop = stop
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    def examine(self, target: Target, question: Question) -> Swept:
        """Raises Cancelled once `stop` is set, and Error if no process can be started."""
        line, host = self._hand_over(target, question), None
        deadline = time.monotonic() + question.seconds
        try:
            while not isinstance(answer := self._receive(line, deadline), Swept):
                host = answer
            return answer
        except TimeoutError:
            self.close()
            return Swept(target.path, host, error=f"it was not done within the time limit of {question.seconds:g} s")
        except _LOST:
            return Swept(target.path, host, error=f"the process that searched it {_ending(self.close())}")

    def _hand_over(self, target: Target, question: Question) -> Connection:
        """A process that ends before it has taken the trace, as an idle one does, is not that trace's fault."""
        for _ in range(_STARTS):
            _, line = self._running = self._running or self._start()
            try:
                line.send((target, question))
                self._receive(line, time.monotonic() + _START_SECONDS)
                return line
            except _LOST:
                status = self.close()
        raise Error(f"the process that is to search the traces does not start: it {_ending(status)}")

    def _start(self) -> tuple["subprocess.Popen[bytes]", Connection]:
        try:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                child = subprocess.Popen(
                    [sys.executable, "-P", "-m", "c2sr.sweep.child", str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    env=os.environ | _SETTINGS,
                    start_new_session=True,  # Ctrl+C is for the caller
                )
                return child, Connection(ours.detach())
        except OSError as error:
            raise Error(f"cannot start a process to search the traces: {error.strerror}") from None

    def _receive(self, line: Connection, deadline: float) -> Swept | str | None:
        while not self._stop.is_set():
            if line.poll(_WAIT_SECONDS):
                answer: Swept | str | None = line.recv()
                return answer
            if time.monotonic() > deadline:
                raise TimeoutError
        raise Cancelled

    def close(self) -> int | None:
        """Ends the process, and returns its status."""
        if self._running is None:
            return None
        (child, line), self._running = self._running, None
        if child.poll() is None:
            _kill_with_helpers(child.pid)
        line.close()
        with contextlib.suppress(subprocess.TimeoutExpired):  # it may be stuck on a dead network share
            child.wait(_END_SECONDS)
        return child.returncode
