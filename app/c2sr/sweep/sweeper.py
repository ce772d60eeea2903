"""One sweep: threads hand the traces to workers, and the caller's own thread takes the results."""

import contextlib
import os
import queue
import threading
from collections import deque
from collections.abc import Callable
from functools import partial

from c2sr.errors import Cancelled, Error
from c2sr.sweep.asking import blind_spots
from c2sr.sweep.values import MAX_JOBS, Question, Sweep, Swept, Target
from c2sr.sweep.walk import list_traces
from c2sr.sweep.worker import Worker
from c2sr.text import count

_WAIT_SECONDS = 0.05
_MOST_DEFAULT_JOBS = 8  # each may take gigabytes for a large trace


def default_jobs() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS)


class Sweeper:
    def __init__(
        self,
        folder: str | os.PathLike[str],
        question: Question,
        jobs: int | None = None,
        scheduler: str | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        """Lists the traces. Raises Error if there are none."""
        if jobs is not None and scheduler is not None:
            raise Error("the number of jobs is for local processes; on a cluster, the workers' threads decide")
        if jobs is not None and not (isinstance(jobs, int) and 1 <= jobs <= MAX_JOBS):
            raise Error(f"the number of jobs is from 1 to {MAX_JOBS}, and not {jobs}")
        if not os.fspath(folder):
            raise Error("choose the folder to sweep")
        if "\0" in os.fspath(folder):
            raise Error("a folder's name cannot hold a NUL")
        self.folder, self.question = _absolute(os.fspath(folder)), question
        self._jobs, self._scheduler, self._cancel = jobs or default_jobs(), scheduler, cancel or threading.Event()
        self._stop = threading.Event()
        self._arrivals: queue.SimpleQueue[Swept | BaseException] = queue.SimpleQueue()
        self._results: list[Swept] = []
        self._targets, self._failures, self.skipped = list_traces(self.folder, self._give_way)
        self.total, self.notes = len(self._targets) + len(self._failures), blind_spots(question)
        if not self.total:
            others = f", only {count(len(self.skipped), 'other file')}; a log must be imported first" * bool(
                self.skipped
            )
            raise Error(f"there is no trace in {self.folder} or below it{others}")

    @property
    def so_far(self) -> Sweep:
        return Sweep.of(self._results, self.skipped, self.notes)

    def run(self, report: Callable[[Swept], object]) -> Sweep:
        """However it ends, all its processes have ended too."""
        threads = [threading.Thread(target=self._guarded, args=(work,), name="c2sr-sweep") for work in self._shares()]
        try:
            for thread in threads:
                thread.start()
            while len(self._results) < self.total:
                self._results.append(result := self._next())
                report(result)
        finally:
            self._stop.set()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
        return self.so_far

    def _next(self) -> Swept:
        """What the listing could not read comes last, so that a cluster's fault is told before any result."""
        while True:
            self._give_way()
            if len(self._results) >= len(self._targets):
                return self._failures[len(self._results) - len(self._targets)]
            with contextlib.suppress(queue.Empty):
                if isinstance(arrival := self._arrivals.get(timeout=_WAIT_SECONDS), BaseException):
                    raise arrival
                return arrival

    def _give_way(self) -> None:
        if self._cancel.is_set():
            raise Cancelled

    def _shares(self) -> list[Callable[[], None]]:
        if self._scheduler is None:
            return [partial(self._work_through, deque(self._targets))] * min(self._jobs, len(self._targets))
        from c2sr.sweep.cluster import Cluster

        cluster = Cluster(self._scheduler, self.question, self._arrivals.put, self._stop)
        return [partial(cluster.sweep, self.folder, self._targets)] if self._targets else []

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:  # or the caller would wait for ever
            self._arrivals.put(error)

    def _work_through(self, ahead: deque[Target]) -> None:
        with contextlib.closing(Worker(self._stop)) as worker:
            while not self._stop.is_set():
                try:
                    target = ahead.popleft()
                except IndexError:
                    return
                self._arrivals.put(worker.examine(target, self.question))


def _absolute(folder: str) -> str:
    """Links keep their names, by which a cluster's workers may know the folder, unless a `..` must go through one."""
    return os.path.realpath(folder) if os.pardir in folder.split(os.sep) else os.path.abspath(folder)
