"""The dialog that starts a recording, shows it running, and stops it."""

import time

from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QDialog, QWidget

from c2sr.errors import Error
from c2sr.gui import theme
from c2sr.gui.jobs import Jobs
from c2sr.gui.record.form import FieldError, Form
from c2sr.gui.record.job import Recording
from c2sr.gui.widgets.forms import make_default
from c2sr.gui.widgets.labels import Label, button, link, sentence
from c2sr.gui.widgets.panels import column, row
from c2sr.text import byte_count

_TICK_MS = 200
_STRIP_PIXELS = 560
GRACE_SECONDS = 5.0  # for a command to heed SIGTERM, once its window is gone


class RecordDialog(QDialog):
    trace_wanted = Signal(str)
    uncontained = Signal(bool)

    def __init__(self, jobs: Jobs, parent: QWidget) -> None:
        super().__init__(parent)
        self._jobs, self._began = jobs, 0.0
        self.recording: Recording | None = None
        self.setWindowTitle("Record")
        self.form, self.message = Form(jobs), Label(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.peek_button = link("Open it so far", self._peek, "The recording goes on, and F5 shows what has come since")
        self.kill_button = button("Kill it", self._kill, "Send the command SIGKILL. The trace is still sealed")
        self.stop_button = button("■  Stop", self.stop, "End the recording, seal the trace and open it")
        self.close_button = button("Close", self.close)
        self.start_button = button("●  Record", self.start, primary=True)
        buttons = self.peek_button, self.kill_button, self.stop_button, self.close_button, self.start_button
        bottom = row(self.message, *buttons, grow=self.message, margins=(13, 0, 0, 0), gap=8)
        self._body = column(self.form, bottom, grow=self.form, margins=(12, 12, 12, 12), gap=12)
        self.setLayout(self._body)
        make_default(self, self.start_button)
        self._timer = QTimer(self, interval=_TICK_MS)
        self._timer.timeout.connect(self._follow)
        self._follow()
        self._full_size = QSize(800, 500)
        self.resize(self._full_size)

    def present(self) -> None:
        self.show()
        self.activateWindow()
        if not self.recording:
            self.message.say("")
            self.form.begin()

    def start(self) -> None:
        if self.recording:
            return
        try:
            recording = self.form.recording()
        except Error as error:
            self.message.say(sentence(str(error)), theme.RED)
            if isinstance(error, FieldError):
                error.field.setFocus()
            return
        self.recording, self._began = recording, time.monotonic()
        self._jobs.start(self, lambda _: recording.run(), self._done, self._failed, stopped=self._never_started)
        self._timer.start()
        self.uncontained.emit(not recording.settings.isolate)
        self._follow()
        self.message.setFocus()  # so that a second Enter presses nothing

    def stop(self) -> None:
        if self.recording:
            self.recording.stop.set()
            self._follow()

    def shut_down(self) -> None:
        """Returns once the trace is sealed, or is about to be."""
        self._timer.stop()
        self.hide()
        if recording := self.recording:
            recording.stop.set()
            while not recording.ended.wait(GRACE_SECONDS):
                recording.kill()

    def reject(self) -> None:
        """A recording must not go on unseen, so closing stops it, and the dialog stays until it has ended."""
        if self.recording:
            self.stop()
        else:
            self.form.passphrase.clear()
            super().reject()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if not (self.recording and event.key() == Qt.Key.Key_Escape):  # too easily pressed to end a recording
            super().keyPressEvent(event)

    def _peek(self) -> None:
        """The dialog stays on top of the trace, so it shrinks to its last line."""
        if self.recording:
            if self.form.isVisible():
                self._full_size = self.size()
                self.form.hide()
                self._fit(QSize(_STRIP_PIXELS, 0))
            self.trace_wanted.emit(self.recording.settings.output)

    def _fit(self, size: QSize) -> None:
        self._body.activate()
        self.resize(size)

    def _kill(self) -> None:
        if self.recording:
            self.recording.kill()

    def _follow(self) -> None:
        recording = self.recording
        stopping, size = bool(recording and recording.stop.is_set()), recording.size if recording else None
        self.form.setEnabled(recording is None)
        for each in (self.start_button, self.close_button):
            each.setVisible(recording is None)
        self.stop_button.setVisible(recording is not None)
        self.stop_button.setEnabled(not stopping)
        self.kill_button.setVisible(bool(recording and stopping and recording.can_be_killed))
        self.peek_button.setVisible(bool(size) and not stopping)
        if recording:
            minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
            state = "Stopping" if stopping else "Starting" if size is None else "Recording"
            where = "isolated" if recording.settings.isolate else "not contained"
            facts = f"● {state}", f"{minutes // 60}:{minutes % 60:02}:{seconds:02}", byte_count(size or 0), where
            self.message.say(" · ".join(facts), theme.GREEN if recording.settings.isolate else theme.YELLOW)

    def _end(self, message: str, colour: theme.Colour) -> None:
        self.recording = None
        self._timer.stop()
        self._follow()
        self.message.say(message, colour)
        self.uncontained.emit(False)
        if self.form.isHidden():
            self.form.show()
            self._fit(self._full_size)
        self.form.begin()

    def _failed(self, message: str) -> None:
        self._end(sentence(message), theme.RED)

    def _never_started(self) -> None:
        self._end("It was stopped before anything was recorded", theme.MUTED)

    def _done(self, path: str) -> None:
        self._end("", theme.MUTED)
        self.form.suggest_output()
        self.close()
        self.trace_wanted.emit(path)
