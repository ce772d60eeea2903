"""Regular expressions, matched in a process of their own: `re` holds up every thread, and cannot be interrupted."""

import contextlib
import marshal
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from select import select
from types import TracebackType

from c2sr.errors import Error

FLAGS = re.IGNORECASE | re.DOTALL
MAX_SECONDS = 5  # of the processor's time, for one batch of values
_BYTES_PER_SECOND = 1 << 20  # a batch gets a second more for each so many
_WAIT_SECONDS = 0.05
# The timer's signal ends the process, so it cannot outlive its parent for long either.
_MATCHER = f"""
import marshal, re, signal, sys, warnings
warnings.simplefilter("ignore")
def take():
    size = int.from_bytes(sys.stdin.buffer.read(8), "little")
    return marshal.loads(sys.stdin.buffer.read(size)) if size else sys.exit()
signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
while True:
    pattern, seconds, values = take()
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    search = re.compile(pattern, {int(FLAGS)}).search
    sys.stdout.buffer.write(bytes(search(value) is not None for value in values))
    sys.stdout.buffer.flush()
"""


_idle: ContextVar["list[subprocess.Popen[bytes]] | None"] = ContextVar("idle", default=None)


class TooSlow(Exception):
    pass


def _end(child: "subprocess.Popen[bytes]") -> None:
    with child:
        child.kill()


@contextlib.contextmanager
def shared_process() -> Iterator[None]:
    """Within it, one expression after another takes the same process."""
    token = _idle.set(idle := list["subprocess.Popen[bytes]"]())
    try:
        yield
    finally:
        _idle.reset(token)
        for child in idle:
            _end(child)


class Matcher:
    """A context manager. `pattern` must compile. `wait` is called now and then, and may raise Cancelled."""

    def __init__(self, pattern: bytes, wait: Callable[[], None]) -> None:
        self._pattern, self._wait = pattern, wait

    def __enter__(self) -> "Matcher":
        words, pipe = [sys.executable, "-I", "-S", "-c", _MATCHER], subprocess.PIPE
        idle = _idle.get()
        self._child = (
            idle.pop()
            if idle
            else subprocess.Popen(words, 0, None, pipe, pipe, subprocess.DEVNULL, start_new_session=True)
        )
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        if kind is None and (idle := _idle.get()) is not None:
            idle.append(self._child)
        else:
            _end(self._child)

    def _send(self, value: tuple[bytes, float, list[bytes]]) -> None:
        assert self._child.stdin
        packed = marshal.dumps(value)
        left = memoryview(len(packed).to_bytes(8, "little") + packed)
        try:
            while left:
                left = left[self._child.stdin.write(left) :]
        except BrokenPipeError:
            raise self._failure() from None

    def _failure(self) -> Exception:
        if self._child.wait() == -signal.SIGVTALRM:
            return TooSlow()
        return Error("the process that matched the regular expression ended early, probably for lack of memory")

    def found_in(self, values: list[bytes]) -> list[bool]:
        assert self._child.stdout
        self._send((self._pattern, MAX_SECONDS + sum(map(len, values)) / _BYTES_PER_SECOND, values))
        answers = b""
        while len(answers) < len(values):
            self._wait()
            if select([self._child.stdout], [], [], _WAIT_SECONDS)[0]:
                if not (more := self._child.stdout.read(len(values) - len(answers))):
                    raise self._failure()
                answers += more
        return list(map(bool, answers))
