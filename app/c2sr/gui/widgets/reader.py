"""Read-only text in several colours."""

from collections.abc import Iterable
from typing import NamedTuple

from PySide6.QtCore import QEvent
from PySide6.QtGui import QFont, QPaintEvent, QTextCharFormat, QTextCursor, QTextOption
from PySide6.QtWidgets import QPlainTextEdit

from c2sr.gui import theme
from c2sr.gui.widgets.table import paint_empty
from c2sr.text import printable


class Span(NamedTuple):
    """What c2sr says about content has a colour of its own, which the content cannot imitate."""

    text: str
    colour: theme.Colour = theme.TEXT
    bold: bool = False
    fixed_pitch: bool = False
    behind: theme.Colour | None = None


class Reader(QPlainTextEdit):
    def __init__(self, empty: str = "", fixed_pitch: bool = False) -> None:
        super().__init__()
        self.empty, self._fixed_pitch = empty, fixed_pitch
        self._spans: list[Span] = []
        self.setReadOnly(True)
        self.setUndoRedoEnabled(False)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.document().setDocumentMargin(9)

    def display(self, spans: Iterable[Span]) -> None:
        self.clear()
        self._spans = list(spans)
        cursor = QTextCursor(self.document())
        cursor.beginEditBlock()
        styles: dict[Span, QTextCharFormat] = {}
        for span in self._spans:
            look = span._replace(text="")
            if look not in styles:
                styles[look] = self._style(look)
            cursor.insertText(printable(span.text, keep="\n\t"), styles[look])
        cursor.endEditBlock()
        self.moveCursor(QTextCursor.MoveOperation.Start)

    def clear(self) -> None:
        self._spans = []
        super().clear()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if theme.is_change(event) and getattr(self, "_spans", None):
            position = self.verticalScrollBar().value()
            self.display(self._spans)
            self.verticalScrollBar().setValue(position)

    def _style(self, span: Span) -> QTextCharFormat:
        style = QTextCharFormat()
        style.setFont(theme.monospace(-1) if span.fixed_pitch or self._fixed_pitch else theme.font())
        style.setFontWeight(QFont.Weight.Bold if span.bold else QFont.Weight.Normal)
        style.setForeground(theme.ink(span.colour))
        if span.behind:
            style.setBackground(theme.ink(span.behind))
        return style

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.document().isEmpty():
            paint_empty(self.viewport(), self.empty)
