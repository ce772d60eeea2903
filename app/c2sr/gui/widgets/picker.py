"""A list that narrows as the analyst types: the command palette, and any other choice among many."""

from collections.abc import Callable
from typing import NamedTuple

from PySide6.QtCore import QEvent, QObject, QPoint, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QFrame, QLineEdit, QWidget

from c2sr.gui import theme
from c2sr.gui.widgets.panels import column
from c2sr.gui.widgets.table import Cell, Heading, Table

_WIDTH, _HEIGHT = 600, 340
_HEADINGS = (Heading("", fixed_pitch=False, is_path=True), Heading("", 110, fixed_pitch=False))
_LIST_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


class Choice(NamedTuple):
    title: str
    aside: str
    act: Callable[[], object]
    words: str = ""  # that also find it
    enabled: bool = True


class Picker(QFrame):
    def __init__(
        self, window: QWidget, prompt: str, choices: list[Choice], more: Callable[[str], list[Choice]] = lambda _: []
    ) -> None:
        """`more` adds choices that depend on what has been typed."""
        super().__init__(window, Qt.WindowType.Popup)
        self.setObjectName("picker")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._window, self._choices, self._more = window, choices, more
        self.shown: list[Choice] = []
        self.field = QLineEdit(placeholderText=prompt)
        self.table = Table(_HEADINGS, self._cells, "Nothing has such a name", headed=False)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(column(self.field, self.table, margins=(8, 8, 8, 8), gap=6))
        self.field.textChanged.connect(self._narrow)
        self.field.returnPressed.connect(self._take)
        self.table.clicked.connect(self._take)
        self.field.installEventFilter(self)

    def present(self) -> None:
        self.resize(min(_WIDTH, self._window.width()), _HEIGHT)
        self.move(self._window.mapToGlobal(QPoint((self._window.width() - self.width()) // 2, 60)))
        self.show()
        self._narrow("")
        self.field.setFocus()

    def _cells(self, row: int) -> list[Cell]:
        choice = self.shown[row]
        return [Cell(choice.title, theme.TEXT if choice.enabled else theme.FAINT), Cell(choice.aside, theme.MUTED)]

    def _narrow(self, text: str) -> None:
        words = text.lower().split()
        found = [c for c in self._choices if all(word in f"{c.title} {c.words}".lower() for word in words)]
        found.sort(key=lambda c: (not c.enabled, sum(word not in c.title.lower() for word in words)))
        self.shown = found + self._more(text.strip())
        self.table.fill(len(self.shown))
        self.table.choose(0 if self.shown else None)

    def _take(self) -> None:
        if (row := self.table.chosen) is not None and self.shown[row].enabled:
            self.close()
            self.shown[row].act()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and event.key() in _LIST_KEYS:
            QApplication.sendEvent(self.table, event)
            return True
        return False
