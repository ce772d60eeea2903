"""The filter, with its count of matches and its errors in place."""

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFrame, QLineEdit

from c2sr.gui import theme
from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.widgets.labels import Label, sentence, tooltip
from c2sr.gui.widgets.panels import row
from c2sr.index.columns import Column, Mask
from c2sr.index.fields import FIELDS
from c2sr.index.filter import Filter, FilterError
from c2sr.text import count

_PAUSE_MS = 350
_Outcome = tuple[str, Mask | None, Column | None] | FilterError


class FilterBar(QFrame):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation = investigation
        self._entered = False
        self.setObjectName("field")
        self.field = QLineEdit()
        self.field.setFont(theme.monospace())
        self.field.setPlaceholderText('Filter, such as  kind != timing and data contains "GET"')
        self.field.setToolTip(tooltip(*(f"{name}: {field.help}" for name, field in FIELDS.items())))
        self.field.setClearButtonEnabled(True)
        self.matches = Label(colour=theme.MUTED)
        self.error = Label(colour=theme.RED, wrap=True)  # the toolbar puts it below the field
        self.error.hide()
        self.setLayout(row(self.field, self.matches, grow=self.field, margins=(4, 0, 10, 0)))
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(lambda: self._apply(entered=False))
        self.field.textChanged.connect(self._edited)
        self.field.returnPressed.connect(lambda: self._apply(entered=True))
        investigation.filter_wanted.connect(self._replace)
        investigation.commands.append(Command(Menu.EDIT, 20, "&Filter the events", self._focus, "Ctrl+F; /"))
        self._count()

    def _focus(self) -> None:
        self.field.setFocus()
        self.field.selectAll()

    def _edited(self) -> None:
        self._investigation.jobs.drop(self)
        self._pause.start()

    def _replace(self, text: str) -> None:
        self.field.setText(text)
        self._apply(entered=True)

    def _apply(self, entered: bool) -> None:
        self._pause.stop()
        self._entered = entered
        text, columns = self.field.text(), self._investigation.document.columns

        def work(job: Job) -> _Outcome:
            try:
                mask = Filter(text).apply(columns, job.progress)
            except FilterError as error:
                return error
            return (text, mask, np.flatnonzero(mask).astype(np.int32)) if text.strip() else ("", None, None)

        self._investigation.jobs.start(
            self, work, self._show, self._fail, lambda share: self.matches.say(f"filtering, {share:.0%}")
        )

    def _show(self, outcome: _Outcome) -> None:
        if not isinstance(outcome, FilterError):
            self._investigation.set_filter(*outcome)
            self._set_state("applied" if outcome[0] else "")
            return
        text, position = self.field.text(), outcome.position
        if not self._entered and position >= len(text):
            self._set_state("")  # it is only unfinished
            return
        self._fail(str(outcome))
        if self._entered:  # while the analyst types, a selection would swallow the next key
            self.field.setSelection(position, len(text[position:].partition(" ")[0]) or 1)

    def _fail(self, message: str) -> None:
        self.error.say(sentence(message))
        self._set_state("wrong")

    def _set_state(self, state: str) -> None:
        self.error.setVisible(state == "wrong")
        self.setProperty("state", state)
        self.style().polish(self)
        self._count(current=state == "applied")

    def _count(self, current: bool = False) -> None:
        everything = count(len(self._investigation.model.events), "event")
        if self._investigation.mask is None:
            self.matches.say(everything)
        else:
            self.matches.say(f"{'' if current else 'last filter: '}{len(self._investigation.shown):,} of {everything}")
