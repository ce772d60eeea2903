"""Slow work runs on threads of its own, and answers on the UI thread."""

import threading
import time
import traceback
from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from c2sr.errors import Cancelled, Error, explain

T = TypeVar("T")
Answer = Callable[[], object]
_TURN_SECONDS, _PAUSE_SECONDS = 0.01, 0.0002
_HEAD_START_SECONDS = 0.3


class Job:
    """The worker's side of a job."""

    def __init__(self, send: Callable[["Job", Answer], None], progressed: Callable[[float], None] | None) -> None:
        self.cancel = threading.Event()
        self.dropped = False  # nobody wants its answers any more
        self._lock = threading.Lock()
        self._send, self._progressed, self._percent = send, progressed, -1
        self._turn_ends = 0.0

    def post(self, answer: Answer) -> None:
        """Has `answer` called on the UI thread."""
        with self._lock:
            if not self.dropped:
                self._send(self, answer)

    def drop(self) -> None:
        """From now on the worker leaves Qt alone, so whoever waited for it may be deleted."""
        with self._lock:
            self.dropped = True
        self.cancel.set()

    def progress(self, share: float = 0) -> None:
        if self.cancel.is_set():
            raise Cancelled
        # Work that lets go of the interpreter's lock often and briefly gets it back each time, before the UI wakes.
        if time.monotonic() > self._turn_ends:
            time.sleep(_PAUSE_SECONDS)
            self._turn_ends = time.monotonic() + _TURN_SECONDS
        if self._progressed and int(100 * share) != self._percent:
            self._percent = int(100 * share)
            self.post(partial(self._progressed, share))


def failure_text(error: Exception) -> str:
    if isinstance(error, Error | OSError | MemoryError):
        return explain(error)
    traceback.print_exception(error)
    return f"this is a bug in c2sr, and the terminal has the details: {error!r}"


class Jobs(QObject):
    """Each key has one job at a time, so a slow answer to an old question never replaces a newer one."""

    _answered = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._current: dict[Hashable, Job] = {}
        self._threads: list[threading.Thread] = []
        self._held: list[Answer] | None = None
        self.endings: list[Answer] = []  # slow tidying up, which is done when all jobs are dropped
        self._answered.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def start(
        self,
        key: Hashable,
        work: Callable[[Job], T],
        done: Callable[[T], object],
        failed: Callable[[str], object],
        progressed: Callable[[float], None] | None = None,
        stopped: Answer = lambda: None,
    ) -> Job:
        self.drop(key)
        job = self._current[key] = Job(self._answered.emit, progressed)

        def finish(answer: Answer) -> None:
            del self._current[key]
            answer()

        def run() -> None:
            answer: Answer
            try:
                answer = partial(done, work(job))
            except Cancelled:
                answer = stopped
            except Exception as error:
                answer = partial(failed, failure_text(error))
            job.post(partial(finish, answer))

        self.see_through(run)
        return job

    def see_through(self, work: Answer) -> None:
        """On a thread that `join` waits for."""
        if self._held is not None:
            self._held.append(work)
            return
        thread = threading.Thread(target=work, name="c2sr-job")
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()

    def hold(self) -> None:
        """No job starts until `release`: beside a busy one, each of the UI thread's calls into Qt has to wait."""
        self._held = self._held or []

    def release(self) -> None:
        """Each gets a head start on the next, so that the UI thread has a core while the first answers are painted."""
        held, self._held = self._held or [], None

        def stagger() -> None:
            threads = [threading.Thread(target=work, name="c2sr-job") for work in held]
            for thread in threads:
                thread.start()
                thread.join(_HEAD_START_SECONDS)
            for thread in threads:
                thread.join()

        self.see_through(stagger)

    def drop(self, key: Hashable) -> None:
        """Cancels a job and forgets it: none of its answers will arrive."""
        if job := self._current.pop(key, None):
            job.drop()

    def drop_all(self) -> None:
        for key in list(self._current):
            self.drop(key)
        self._held = None
        while self.endings:
            self.see_through(self.endings.pop())

    def take_over(self, other: "Jobs") -> None:
        """Drops the other's jobs. `join` here waits for their threads, so the other may go at once."""
        other.drop_all()
        self._threads += other._threads

    @property
    def idle(self) -> bool:
        return not self._current

    def join(self) -> None:
        for thread in self._threads:
            thread.join()

    def _deliver(self, job: Job, answer: Answer) -> None:
        if not job.dropped:
            answer()
