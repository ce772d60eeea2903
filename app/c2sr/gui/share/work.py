"""The line of a dialog that runs one slow step at a time: what it is doing, Cancel, and how it ended."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.jobs import Job, Jobs
from c2sr.gui.widgets.forms import thin_bar
from c2sr.gui.widgets.labels import Label, link, sentence
from c2sr.gui.widgets.panels import column, row

T = TypeVar("T")


class WorkLine(QWidget):
    """A cancelled step is waited for: it may still finish, and then its file must not go unmentioned."""

    changed = Signal()

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs, self._doing, self.busy = jobs, "", False
        self._job: Job | None = None
        self.state, self._bar = Label(wrap=True), thin_bar()
        self._bar.setRange(0, 0)
        self.cancel = link("Cancel", self._cancel)
        self.setLayout(column(self._bar, row(self.state, self.cancel, grow=self.state), gap=4))
        self._set_busy(False)

    def start(self, work: Callable[[], T], done: Callable[[T], object], cancelled: str) -> None:
        """`work` is to call `tell` often."""

        def run(job: Job) -> T:
            self._job = job
            return work()

        def finish(result: T) -> None:
            self._end("", theme.MUTED)
            done(result)

        self._doing = ""
        self.state.say("Starting…", theme.MUTED)
        self._set_busy(True)
        self._job = self._jobs.start(
            self,
            run,
            finish,
            lambda message: self._end(f"{sentence(message)}.", theme.RED),
            stopped=partial(self._end, cancelled, theme.YELLOW),
        )

    def tell(self, doing: str) -> None:
        """On the worker's thread. Raises Cancelled."""
        assert self._job
        self._job.progress()
        if doing != self._doing:
            self._doing = doing
            self._job.post(lambda: self.state.say(f"{doing}…"))

    def refuse(self, message: str) -> None:
        self.state.say(f"{sentence(message)}.", theme.RED)

    def drop(self) -> None:
        self._jobs.drop(self)

    def _cancel(self) -> None:
        if self._job:
            self._job.cancel.set()
            self.state.say("Cancelling…")

    def _end(self, text: str, colour: theme.Colour) -> None:
        self.state.say(text, colour)
        self._set_busy(False)

    def _set_busy(self, busy: bool) -> None:
        self.busy = busy
        self._bar.setVisible(busy)
        self.cancel.setVisible(busy)
        self.changed.emit()
