"""Runs a pass in a process of its own.

A pass over a large trace can take a gigabyte, which Python would not give back, and collecting that much garbage
would hold every other thread up for seconds.
"""

import ctypes
import gc
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from select import select
from typing import IO, Any, NamedTuple, TypeVar

from c2sr.errors import Error, explain
from c2sr.trace.frames import Blob, Progress
from c2sr.trace.reader import Trace

T = TypeVar("T")
_SET_PARENT_DEATH_SIGNAL = 1
_REPORT_SECONDS = 0.05
_PROGRESS, _VALUE, _ERROR, _END = range(4)


class Reference(NamedTuple):
    """To the very bytes of an open trace, for a process that inherits its descriptor."""

    fd: int
    name: str
    size: int  # it may have grown since
    chain: bytes

    @classmethod
    def to(cls, trace: Trace) -> "Reference":
        return cls(trace.file.fd, trace.name, trace.size, trace.file.chain)

    def open(self) -> Trace:
        trace = Trace(os.dup(self.fd), self.name, lazy=True, size=self.size)
        os.set_inheritable(self.fd, False)
        if trace.file.chain != self.chain:
            raise Error(f"{self.name} was changed while it was being read")
        return trace


def ended_early(child: "subprocess.Popen[bytes]", doing: str) -> Error:
    killed = child.wait() == -signal.SIGKILL
    why = "was killed, perhaps for lack of memory" if killed else "failed; the terminal has the details"
    return Error(f"the process that {doing} {why}")


class _Sender(pickle.Pickler):
    def persistent_id(self, value: object) -> object:
        return (b"".join(value.keys), value.size) if isinstance(value, Blob) else None


class _Receiver(pickle.Unpickler):
    """Only our own code writes to the pipe. The trace's bytes travel as values."""

    def __init__(self, pipe: IO[bytes], trace: Trace) -> None:
        super().__init__(pipe)
        self._trace = trace

    def persistent_load(self, name: Any) -> Blob | None:
        keys, size = name
        return self._trace.blob([keys[at : at + 32] for at in range(0, len(keys), 32)], size)


def run_apart(
    trace: Trace, work: Callable[..., Iterable[T]], *arguments: object, progress: Progress | None = None
) -> list[T]:
    """What `work(trace, progress, *arguments)` yields. It must be a module's function, and its values small."""
    report, file, share = progress or (lambda _: None), trace.file, 0.0
    found: list[T] = []
    words = [sys.executable, "-I", "-m", __name__]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [file.fd]}
    with subprocess.Popen(words, start_new_session=True, **pipes) as child:
        assert child.stdin and child.stdout
        try:
            pickle.dump((Reference.to(trace), work, arguments), child.stdin)
            child.stdin.close()
            while True:
                report(share)
                if not select([child.stdout], [], [], 2 * _REPORT_SECONDS)[0]:
                    continue
                kind, value = _Receiver(child.stdout, trace).load()
                if kind == _END:
                    return found
                if kind == _ERROR:
                    raise Error(value)
                if kind == _VALUE:
                    found.append(value)
                else:
                    share = value
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise ended_early(child, f"was reading {trace.name}") from None
        finally:
            child.kill()


def _serve() -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    gc.set_threshold(100_000)
    reference, work, arguments = pickle.load(sys.stdin.buffer)
    reported = 0.0

    def send(kind: int, value: object) -> None:
        _Sender(sys.stdout.buffer).dump((kind, value))
        sys.stdout.buffer.flush()

    def progress(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_SECONDS:
            reported = time.monotonic()
            send(_PROGRESS, share)

    try:
        for value in work(reference.open(), progress, *arguments):
            send(_VALUE, value)
        send(_END, None)
    except (Error, OSError, MemoryError) as error:
        send(_ERROR, explain(error))
    os._exit(0)  # freeing a large model piece by piece takes seconds


if __name__ == "__main__":
    _serve()
