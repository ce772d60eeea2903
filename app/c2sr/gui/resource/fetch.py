"""Gets contents from the library, and stands in for a view while that takes long or needs the analyst's consent."""

from collections.abc import Callable
from typing import TypeVar

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QStackedWidget, QWidget

from c2sr.gui import theme
from c2sr.gui.jobs import Job, Jobs
from c2sr.gui.widgets.forms import thin_bar
from c2sr.gui.widgets.labels import Label, button, sentence
from c2sr.gui.widgets.panels import column, holding, row
from c2sr.index.library import NeedsPass

T = TypeVar("T")
_UNNOTICED_MS = 200
_NEEDS_PASS = "The index does not hold this. It takes another pass over the trace, which may last longer than indexing."


class Fetcher(QStackedWidget):
    def __init__(self, jobs: Jobs, view: QWidget, empty: str = "") -> None:
        super().__init__()
        self._jobs, self._view = jobs, view
        self._retry: Callable[[], None] = lambda: None
        self.message, self._bar = Label(colour=theme.MUTED, wrap=True), thin_bar()
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.go, self.cancel = button("Read it", lambda: self._retry()), button("Cancel", self._give_up)
        buttons = row(None, self.go, self.cancel, None)
        self._notice = holding(column(None, self.message, self._bar, buttons, None, margins=(16, 0, 16, 0), gap=8))
        self._timer = QTimer(self, singleShot=True, interval=_UNNOTICED_MS)
        self._timer.timeout.connect(lambda: self._show("Reading the trace…", working=True))
        self.addWidget(view)
        self.addWidget(self._notice)
        self.say(empty)

    def say(self, message: str) -> None:
        """In place of the view. Whatever was being fetched is given up."""
        self._jobs.drop(self)
        self._show(sentence(message))

    def fetch(self, work: Callable[[Job, bool], T], done: Callable[[T], object], patient: bool = False) -> None:
        """`work` is told whether it may take a pass."""

        def attempt(job: Job) -> list[T]:
            try:
                return [work(job, patient)]
            except NeedsPass:
                return []

        def finish(found: list[T]) -> None:
            self._timer.stop()
            if found:
                self.setCurrentWidget(self._view)
                done(found[0])
            else:
                self._retry = lambda: self.fetch(work, done, patient=True)
                self._show(_NEEDS_PASS, retry=True)

        self._retry = lambda: self.fetch(work, done, patient)
        self._bar.setValue(0)
        if patient or self.currentWidget() is self._notice:
            self._show("Reading the trace…" * patient, working=patient)
        self._timer.start()
        self._jobs.start(self, attempt, finish, self.say, lambda share: self._bar.setValue(int(100 * share)))

    def _give_up(self) -> None:
        self._jobs.drop(self)
        self._show("Reading was cancelled.", retry=True)

    def _show(self, message: str, working: bool = False, retry: bool = False) -> None:
        self._timer.stop()
        self.message.say(message)
        self._bar.setVisible(working)
        self.cancel.setVisible(working)
        self.go.setVisible(retry)
        self.setCurrentWidget(self._notice)
