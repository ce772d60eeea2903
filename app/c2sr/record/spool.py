"""Compresses and writes on a thread of its own, so that programs wait for neither."""

import contextlib
import os
import threading
from collections import deque

from c2sr.trace.entries import Header
from c2sr.trace.output import Job, Output
from c2sr.trace.writer import TraceWriter

_MAX_BYTES = 72 << 20
_HURRY_BYTES = 8 << 20  # with this much waiting, speed counts for more than size
_LAST_RESORT_BYTES = 48 << 20  # and with this much, the program would soon have to wait
_NICENESS = 10


class SpoolingWriter(TraceWriter):
    """An error in writing is raised by `check`, or by whichever call comes next."""

    def __init__(self, output: Output, header: Header, batch_bytes: int, nice: bool = True) -> None:
        super().__init__(output, header, batch_bytes)
        self._queue: deque[tuple[list[Job], int]] = deque()
        self._bytes = 0
        self._changed = threading.Condition()
        self._error: BaseException | None = None
        threading.Thread(target=self._work, args=(nice,), name="c2sr-spool", daemon=True).start()

    def check(self) -> None:
        if self._error:
            raise self._error

    def _write(self, jobs: list[Job], size: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._bytes < _MAX_BYTES or self._error)
            self.check()
            self._queue.append((jobs, size))
            self._bytes += size
            self._changed.notify_all()

    @property
    def is_behind(self) -> bool:
        return self._bytes > _HURRY_BYTES

    def settle(self) -> None:
        super().settle()
        with self._changed:
            self._changed.wait_for(lambda: not self._queue or self._error)
        self.check()

    def _work(self, nice: bool) -> None:
        with contextlib.suppress(OSError):
            if nice:
                os.nice(_NICENESS)  # on Linux, of this thread alone
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._queue)
                self.output.write(self._queue[0][0], self.is_behind + (self._bytes > _LAST_RESORT_BYTES))
                with self._changed:
                    self._bytes -= self._queue.popleft()[1]
                    self._changed.notify_all()
        except BaseException as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()
