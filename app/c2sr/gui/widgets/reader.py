"""Read-only text in several colours."""

from collections.abc import Iterable
from typing import NamedTuple

from PySide6.QtGui import QColor, QFont, QPaintEvent, QTextCharFormat, QTextCursor, QTextOption
from PySide6.QtWidgets import QPlainTextEdit

from c2sr.gui import theme
from c2sr.gui.widgets.table import paint_empty
from c2sr.text import printable


class Span(NamedTuple):
    """What c2sr says about content has a colour of its own, which the content cannot imitate."""

    text: str
    colour: str = theme.TEXT
    bold: bool = False
    fixed_pitch: bool = False


class Reader(QPlainTextEdit):
    def __init__(self, empty: str = "", fixed_pitch: bool = False) -> None:
        super().__init__()
        self.empty, self._fixed_pitch = empty, fixed_pitch
        self.setReadOnly(True)
        self.setUndoRedoEnabled(False)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.document().setDocumentMargin(9)

    def display(self, spans: Iterable[Span]) -> None:
        self.clear()
        cursor = QTextCursor(self.document())
        cursor.beginEditBlock()
        styles: dict[Span, QTextCharFormat] = {}
        for span in spans:
            look = span._replace(text="")
            if look not in styles:
                styles[look] = self._style(look)
            cursor.insertText(printable(span.text, keep="\n\t"), styles[look])
        cursor.endEditBlock()
        self.moveCursor(QTextCursor.MoveOperation.Start)

    def _style(self, span: Span) -> QTextCharFormat:
        style = QTextCharFormat()
        style.setFont(theme.monospace(-1) if span.fixed_pitch or self._fixed_pitch else theme.font())
        style.setFontWeight(QFont.Weight.Bold if span.bold else QFont.Weight.Normal)
        style.setForeground(QColor(span.colour))
        return style

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.document().isEmpty():
            paint_empty(self.viewport(), self.empty)
