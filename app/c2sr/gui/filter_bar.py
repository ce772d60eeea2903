"""The filter, with completion, history, its count of matches and its errors in place."""

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit

from c2sr.gui import settings, theme
from c2sr.gui.commands import Command, Menu
from c2sr.gui.events.suggestions import Suggestions
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.widgets.labels import Label, link, sentence, tooltip
from c2sr.gui.widgets.panels import row
from c2sr.index.columns import Column, Mask, rows_of
from c2sr.index.completion import Completion, Entry, Vocabulary, complete
from c2sr.index.fields import FIELDS
from c2sr.index.filter import Filter, FilterError
from c2sr.index.traffic import Account
from c2sr.text import count

_PAUSE_MS = 350
_HISTORY, _REMEMBERED = "filters", 30
_STEPS: dict[int, int] = {Qt.Key.Key_Down: 1, Qt.Key.Key_Up: -1, Qt.Key.Key_PageDown: 9, Qt.Key.Key_PageUp: -9}
_TAKING_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Tab)
_Outcome = tuple[str, Mask | None, Column | None, Account | None] | FilterError


def _units(text: str) -> int:
    """Qt counts in UTF-16."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


class FilterBar(QFrame):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation, self._vocabulary = (
            investigation,
            Vocabulary(investigation.document.columns, investigation.document.traffic),
        )
        self._entered, self._remembered = False, ""
        self.setObjectName("field")
        self.field = QLineEdit()
        self.field.setFont(theme.monospace())
        self.field.setPlaceholderText('Filter, such as  kind != timing and data contains "GET"')
        self.field.setToolTip(tooltip(*(f"{name}: {field.help}" for name, field in FIELDS.items())))
        self.field.setClearButtonEnabled(True)
        self.matches = Label(colour=theme.MUTED)
        self.stop = link("■ Stop", self._stop, "Esc")
        self.stop.hide()
        self.earlier = link("▾", self._toggle_history, "Earlier filters (Down)")
        self.earlier.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.suggestions = Suggestions(self)
        self.error = Label(colour=theme.RED, wrap=True)  # the toolbar puts it below the field
        self.error.hide()
        self.setLayout(row(self.field, self.matches, self.stop, self.earlier, grow=self.field, margins=(4, 0, 4, 0)))
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(lambda: self._apply(entered=False))
        self.field.textChanged.connect(self._edited)
        self.field.textEdited.connect(self._typed)
        self.field.returnPressed.connect(lambda: self._apply(entered=True))
        self.field.installEventFilter(self)
        investigation.filter_wanted.connect(self._replace)
        investigation.commands += [
            Command(Menu.EDIT, 20, "&Filter the events", self._focus, "Ctrl+F; /"),
            Command(Menu.EDIT, 20, "&Clear the filter", lambda: self._replace(""), enabled=self.field.text),
        ]
        self._count()

    def _focus(self) -> None:
        self.field.setFocus()
        self.field.selectAll()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FocusOut:
            self._close_suggestions()
            self._remember()
        elif event.type() == QEvent.Type.MouseButtonPress:
            self._close_suggestions()
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            return self._press(event)
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            has_use = self.field.text() or self.suggestions.isVisible()
            if event.key() == Qt.Key.Key_Escape and has_use:
                event.accept()  # otherwise it would stop a reconstruction
        return False

    def _press(self, event: QKeyEvent) -> bool:
        """Whether the key was not for the field."""
        key, suggestions = event.key(), self.suggestions
        if key in _STEPS and suggestions.isVisible():
            suggestions.step(_STEPS[key])
        elif key == Qt.Key.Key_Down:
            self._toggle_history()
        elif key in _TAKING_KEYS and suggestions.has_choice:
            suggestions.take()
        elif key == Qt.Key.Key_Space and event.modifiers() == Qt.KeyboardModifier.ControlModifier:
            self._suggest()
        elif key == Qt.Key.Key_Escape and suggestions.isVisible():
            self._close_suggestions()
        elif key == Qt.Key.Key_Escape:
            self._stop() if self.stop.isVisible() else self._replace("")
        else:
            if key in (Qt.Key.Key_Left, Qt.Key.Key_Right, Qt.Key.Key_Home, Qt.Key.Key_End):
                self._close_suggestions()
            return False
        return True

    def _edited(self) -> None:
        self._investigation.jobs.drop(self)
        self.stop.hide()
        self.suggestions.table.choose(None)
        self._pause.start()

    def _typed(self, text: str) -> None:
        if text.strip():
            self._suggest()
        else:
            self._apply(entered=True)

    def _suggest(self) -> None:
        text, units = self.field.text(), self.field.cursorPosition()
        cursor = len(text.encode("utf-16-le", "surrogatepass")[: 2 * units].decode("utf-16-le", "surrogatepass"))

        def offer(completion: Completion) -> None:
            back = self.field.fontMetrics().horizontalAdvance(text[completion.start : cursor])
            x = max(self.field.cursorRect().x() - back, 0)
            self.suggestions.offer(completion.entries, lambda entry: self._insert(text, completion, entry), x)

        jobs, vocabulary = self._investigation.jobs, self._vocabulary
        jobs.start(self.suggestions, lambda job: complete(text, cursor, vocabulary, job.progress), offer, self._fail)

    def _insert(self, text: str, completion: Completion, entry: Entry) -> None:
        if text != self.field.text():
            return
        text, cursor = completion.applied(text, entry)
        self.field.selectAll()
        self.field.insert(text)  # which can be undone
        self.field.setCursorPosition(_units(text[:cursor]))
        self._close_suggestions()
        if cursor == len(text) and not completion.is_value:
            self._suggest()

    def _close_suggestions(self) -> None:
        self._investigation.jobs.drop(self.suggestions)
        self.suggestions.hide()

    def _toggle_history(self) -> None:
        was_open = self.suggestions.isVisible()
        self._close_suggestions()
        self.field.setFocus()
        if was_open:
            return
        if texts := [text for text in settings.recall_texts(_HISTORY)[:_REMEMBERED] if text]:
            self.suggestions.offer([Entry(text, "") for text in texts], lambda e: self._replace(e.text), wide=True)
        else:
            self._suggest()

    def _remember(self) -> None:
        text = self._investigation.filter_text
        if text and text == self.field.text() and text.strip() != self._remembered:
            self._remembered = text.strip()
            settings.remember_text(_HISTORY, self._remembered, _REMEMBERED)

    def _replace(self, text: str) -> None:
        self.field.setText(text)
        self._apply(entered=True)

    def _apply(self, entered: bool) -> None:
        self._pause.stop()
        self._entered = entered
        text, document = self.field.text(), self._investigation.document
        if entered:
            self._close_suggestions()

        def work(job: Job) -> _Outcome:
            if not text.strip():
                return "", None, None, None
            try:
                test = Filter(text)
                mask = test.apply(document.columns, job.progress, document.library.excerpts, lambda: document.traffic)
            except FilterError as error:
                return error
            return text, mask, rows_of(mask), test.account

        self._investigation.jobs.start(self, work, self._show, self._fail, self._show_progress)

    def _show_progress(self, share: float) -> None:
        self.matches.say(f"filtering, {share:.0%}")
        self.stop.show()

    def _stop(self) -> None:
        self._investigation.jobs.drop(self)
        self._set_state("")

    def _show(self, outcome: _Outcome) -> None:
        is_choosing = not self._entered and self.suggestions.isVisible()
        if not isinstance(outcome, FilterError):
            if is_choosing and outcome[2] is not None and not len(outcome[2]):
                self._set_state("")  # half a name should not empty every view
                return
            self._investigation.set_filter(*outcome[:3])
            self._set_state("applied" if outcome[0] else "")
            if account := outcome[3]:
                self.error.say(f"{account}.", theme.YELLOW if account.unread else theme.MUTED)
                self.error.show()
            if self._entered:
                self._remember()
            return
        text, position = self.field.text(), outcome.position
        if is_choosing or (not self._entered and position >= len(text)):
            self._set_state("")  # it is only unfinished
            return
        self._fail(str(outcome))
        if self._entered:  # while the analyst types, a selection would swallow the next key
            self.field.setSelection(_units(text[:position]), _units(text[position:].partition(" ")[0]) or 1)

    def _fail(self, message: str) -> None:
        self.error.say(sentence(message), theme.RED)
        self._set_state("wrong")

    def _set_state(self, state: str) -> None:
        self.stop.hide()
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
