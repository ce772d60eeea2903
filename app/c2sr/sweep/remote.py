"""What runs in a Dask worker. Each of its threads has a process of its own, so that no trace can end the worker."""

import contextlib
import os
import socket
import threading
from dataclasses import replace

from c2sr.errors import Cancelled
from c2sr.sweep.values import Question, Swept, Target
from c2sr.sweep.worker import Worker
from c2sr.version import __version__


class _Crew:
    """The processes of one sweep."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.idle: dict[int, Worker] = {}  # by thread


_crews: dict[str, _Crew] = {}
_lock = threading.Lock()


def obstacle(version: str, folder: str, paths: list[str]) -> str | None:
    """Why this worker cannot take part. `paths` are a few of the traces."""
    if version != __version__:
        return f"has c2sr {__version__}, and this is {version}"
    if not os.path.isdir(folder):
        return f"does not see the folder {folder}; every worker needs it at that same path"
    if not any(map(os.path.exists, paths)):
        return f"does not see the traces in {folder}; every worker needs them at that same path"
    return None


def examine(sweep: str, version: str, folder: str, target: Target, question: Question) -> Swept:
    """A worker that joins midway has not been asked for obstacles."""
    machine, thread = socket.gethostname(), threading.get_ident()
    if why := obstacle(version, folder, [target.path]):
        return Swept(target.path, error=f"the worker on {machine} {why}")
    with _lock:
        crew = _crews.setdefault(sweep, _Crew())
        worker = crew.idle.pop(thread, None) or Worker(crew.stop)
    try:
        with contextlib.suppress(Cancelled):
            result = worker.examine(target, question)
            return replace(result, error=f"{result.error} (on {machine})") if result.error else result
        return Swept(target.path, error="the sweep was stopped")
    finally:
        with _lock:
            if crew.stop.is_set():
                worker.close()
            else:
                crew.idle[thread] = worker


def finish(sweep: str) -> None:
    """The crew stays on record, for any task that is still on its way."""
    with _lock:
        crew = _crews.setdefault(sweep, _Crew())
        crew.stop.set()
        while crew.idle:
            crew.idle.popitem()[1].close()
