"""The window's view of the case. Changes are made in order on a thread, and another process's show within seconds."""

import os
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from c2sr.case.case import Case, Details, Item, log_deed
from c2sr.case.database import FILE_NAME, LogEntry
from c2sr.case.runs import Run
from c2sr.errors import Error
from c2sr.gui.document import Document
from c2sr.gui.jobs import Job, Jobs

_POLL_MS = 2000
Change = Callable[[Case], object]


class Contents(NamedTuple):
    folder: str | None = None
    details: Details = Details()
    items: tuple[Item, ...] = ()
    runs: tuple[Run, ...] = ()
    log: tuple[LogEntry, ...] = ()


class CaseFolder(QObject):
    changed = Signal()
    failed = Signal(str)

    def __init__(self, document: Document, jobs: Jobs, parent: QObject) -> None:
        super().__init__(parent)
        self.case, self._jobs = Case(document.trace, lambda: document.library), jobs
        self.contents, self.problem = Contents(), ""
        self.by_event: dict[int, list[Item]] = {}
        self._waiting: deque[Change] = deque()
        self._errors: deque[str] = deque()
        self._afterwards: list[Callable[[], None]] = []
        self._turn = threading.Lock()
        self._stamp: object = None
        self.flushes: list[Callable[[], None]] = []  # each saves what is being typed
        jobs.endings.append(self._work_off)
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self._poll)
        self._timer.start()
        self.change(partial(log_deed, what="opened the trace in the window", begin=False))

    def change(self, change: Change, then: Callable[[], None] | None = None) -> None:
        """It is made even if the window closes first. `then` is called once it has been tried."""
        self._afterwards += [then] if then else []
        self._waiting.append(change)
        self.refresh()

    def flush(self) -> None:
        """Before the jobs are dropped."""
        self._timer.stop()
        for save in self.flushes:
            save()

    def refresh(self) -> None:
        self._jobs.start(self, self._read, self._show, self.complain)

    def _place(self) -> tuple[int, int, int] | None:
        """What changes whenever the case does, or when one is made beside the trace."""
        folder = self.contents.folder
        try:
            status = os.stat(os.path.join(folder, FILE_NAME) if folder else self.case.beside)
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _poll(self) -> None:
        if (stamp := self._place()) != self._stamp and not self._waiting:
            self._stamp = stamp
            self.refresh()

    def _work_off(self) -> None:
        with self._turn:
            while self._waiting:
                try:
                    self._waiting[0](self.case)
                except Error as error:
                    self._errors.append(str(error))
                finally:
                    self._waiting.popleft()

    def _read(self, _: Job) -> Contents:
        self._work_off()
        case, self._stamp = self.case, self._place()
        return Contents(case.folder, case.details(), tuple(case.items()), tuple(case.runs()), tuple(case.log()))

    def _show(self, contents: Contents) -> None:
        if contents != self.contents or self.problem:
            self.contents, self.problem, self.by_event = contents, "", {}
            for item in contents.items:
                for id in item.events if item.kind not in ("scene", "figure") else ():
                    self.by_event.setdefault(id, []).append(item)
            self.changed.emit()
        while self._afterwards:
            self._afterwards.pop(0)()
        while self._errors:
            self.complain(f"this was not saved: {self._errors.popleft()}")

    def complain(self, message: str) -> None:
        self.problem = message
        self.changed.emit()
        self.failed.emit(message)

    def toggle_bookmark(self, id: int) -> None:
        def toggle(case: Case) -> None:
            own = [item for item in case.items("bookmark") if id in item.events]
            case.remove(own[0].number) if own else case.bookmark(id)

        self.change(toggle)
