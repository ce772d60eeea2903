"""The process in which traces are examined, one after another. `worker` is the other end of its socket."""

import ctypes
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection

from c2sr.errors import Error, explain
from c2sr.index.memory import resident
from c2sr.index.patterns import shared_process
from c2sr.sweep.examine import examine, open_target
from c2sr.sweep.values import Question, Swept, Target

_SET_PARENT_DEATH_SIGNAL = 1
_IDLE_SECONDS = 60  # on a cluster, nobody may be left to say that the sweep is over
_KEPT_BYTES = 1 << 30  # Python would not give back what a large trace has taken


def _answer(target: Target, question: Question, tell_host: Callable[[str | None], None]) -> Swept:
    host = None
    try:
        trace = open_target(target)
        tell_host(host := trace.header.host or None)
        return examine(trace, question)
    except (Error, OSError, MemoryError) as error:
        return Swept(target.path, host, error=explain(error).replace(target.path, "it"))
    except Exception as error:
        traceback.print_exception(error)
        return Swept(target.path, host, error=f"this is a bug in c2sr, and the terminal has the details: {error!r}")


def _serve(line: Connection) -> None:
    """To each request it answers with None at once, then with the host, and last with the result."""
    while line.poll(_IDLE_SECONDS):
        target, question = line.recv()
        line.send(None)
        line.send(_answer(target, question, line.send))
        gc.collect()  # which closes the trace
        if resident() > _KEPT_BYTES:
            return


def main() -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    os.set_inheritable(fd := int(sys.argv[1]), False)
    gc.set_threshold(100_000)
    gc.freeze()
    try:
        with shared_process():
            _serve(Connection(fd))
    except (EOFError, ConnectionError):
        pass  # the sweep is over
    os._exit(0)


if __name__ == "__main__":
    main()
