"""Shows a page of bytes, and knows which of them lie under the pointer or in the selection."""

import base64
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from itertools import accumulate

from PySide6.QtCore import QEvent, QPoint, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QFontMetrics,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QResizeEvent,
    QTextCursor,
)
from PySide6.QtWidgets import QApplication, QMenu, QPlainTextEdit, QTextEdit

from c2sr.gui import theme
from c2sr.gui.resource.dump import Block, Piece, Run, pieces, width_of
from c2sr.gui.widgets.reader import Reader
from c2sr.model.content import Range
from c2sr.text import count, printable

_LINE_MARGINS = 30
_WIDTHS = (32, 16, 8)


def _as_text(runs: list[Run]) -> str:
    """The clipboard may be pasted into a terminal, so control characters are escaped."""
    parts = (f"⟦{run.lack}⟧".encode() if run.data is None else run.data for run in runs)
    return "\r\n".join(printable(line, keep="\n\t") for line in b"".join(parts).split(b"\r\n"))


def _as_hex(runs: list[Run]) -> str:
    return " ".join(run.digits for run in runs)


def _as_base64(runs: list[Run]) -> str:
    return base64.b64encode(b"".join(run.data or b"" for run in runs)).decode()


class DumpView(Reader):
    picked = Signal(object)  # an offset, which may not fit Qt's int
    redaction_wanted = Signal(object)  # the known stretches of the selection

    def __init__(self, in_hex: bool = False) -> None:
        super().__init__(fixed_pitch=True)
        self.in_hex, self._hex_width = in_hex, 0
        self.menu_at: Callable[[int], QMenu | None] = lambda offset: None  # to which the ways to copy are added
        self._blocks: list[Block] = []
        self._pieces: list[Piece] = []
        self._positions = [0]
        self._marked: Range = (0, 0)
        flags = Qt.TextInteractionFlag
        self.setTextInteractionFlags(flags.TextSelectableByMouse | flags.TextSelectableByKeyboard)

    def show_blocks(self, blocks: list[Block], marked: Range = (0, 0)) -> None:
        self._blocks, self._hex_width = blocks, self._fitting_width()
        self._pieces = list(pieces(blocks, self._hex_width))
        self._positions = [0, *accumulate(width_of(piece.span.text) for piece in self._pieces)]
        modes = QPlainTextEdit.LineWrapMode
        self.setExtraSelections([])
        self.setLineWrapMode(modes.NoWrap if self.in_hex else modes.WidgetWidth)
        self.display(piece.span for piece in self._pieces)
        self.mark(marked)

    def _fitting_width(self) -> int:
        if not self.in_hex:
            return 0
        characters = (self.width() - _LINE_MARGINS) / QFontMetrics(theme.monospace(-1)).horizontalAdvance("0")
        return next((width for width in _WIDTHS if 11 + 4 * width <= characters), _WIDTHS[-1])

    def mark(self, marked: Range, reveal: bool = True) -> None:
        """Highlights these bytes. An empty range is only brought into view."""
        (start, end), self._marked, selections = marked, marked, []
        for piece, position in zip(self._pieces, self._positions, strict=False):
            if max(piece.run.start, start) < min(piece.run.end, end):
                edges = list(piece.edges())
                cursor = QTextCursor(self.document())
                cursor.setPosition(position + max(at for at, byte in edges if byte <= max(start, piece.run.start)))
                last = min(at for at, byte in edges if byte >= min(end, piece.run.end))
                cursor.setPosition(position + last, QTextCursor.MoveMode.KeepAnchor)
                selection = QTextEdit.ExtraSelection()
                selection.cursor = cursor
                selection.format.setBackground(theme.ink(theme.BLUE, 0.3))
                selections.append(selection)
        self.setExtraSelections(selections)
        if selections and reveal:
            self._reveal(selections[0].cursor.selectionStart())
        elif reveal and self._pieces and self._pieces[0].run.start < start == end < self._pieces[-1].run.end:
            self._reveal(next(at for p, at in zip(self._pieces, self._positions, strict=False) if p.run.end > start))

    def _reveal(self, position: int) -> None:
        cursor = QTextCursor(self.document())
        cursor.setPosition(position)
        if not self.viewport().rect().contains(self.cursorRect(cursor)):
            self.setTextCursor(cursor)
            self.centerCursor()

    def offset_at(self, position: int) -> int:
        """Of the byte that is shown at, or next after, a position in the text."""
        index = min(bisect_right(self._positions, position), len(self._pieces)) - 1
        return max(byte for at, byte in self._pieces[index].edges() if at <= position - self._positions[index])

    def _end_at(self, position: int) -> int:
        index = min(bisect_right(self._positions, position - 1), len(self._pieces)) - 1
        return min(byte for at, byte in self._pieces[index].edges() if at >= position - self._positions[index])

    def selected_runs(self) -> list[Run]:
        cursor = self.textCursor()
        if not cursor.hasSelection():
            return []
        start, end = sorted((self.offset_at(cursor.selectionStart()), self._end_at(cursor.selectionEnd())))
        runs = (run for block in self._blocks for run in block.runs)
        return [run.cut(start, end) for run in runs if max(run.start, start) < min(run.end, end)]

    def _copy(self, form: Callable[[list[Run]], str]) -> None:
        if runs := self.selected_runs():
            QApplication.clipboard().setText(form(runs))

    def _offset_under(self, point: QPoint) -> int:
        return self.offset_at(self.cursorForPosition(point).position())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self._copy(_as_hex if self.in_hex else _as_text)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self._pieces:
            self.picked.emit(self.offset_at(self.textCursor().position()))
        else:
            super().keyPressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if event.button() == Qt.MouseButton.LeftButton and self._pieces and not self.textCursor().hasSelection():
            self.picked.emit(self._offset_under(event.position().toPoint()))

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if not self._pieces:
            return
        by_key = event.reason() == QContextMenuEvent.Reason.Keyboard
        offset = self.offset_at(self.textCursor().position()) if by_key else self._offset_under(event.pos())
        menu, runs = self.menu_at(offset) or QMenu(self), self.selected_runs()
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addSeparator()
        size = count(sum(run.end - run.start for run in runs), "byte") if runs else "selected bytes"
        for name, form in (("text", _as_text), ("hex", _as_hex), ("base64", _as_base64)):
            action = menu.addAction(f"Copy {size} as {name}", partial(self._copy, form))
            action.setEnabled(bool(runs) and (form is not _as_base64 or all(run.data for run in runs)))
        known = [run.data for run in runs if run.data]
        menu.addAction("Redact this…", partial(self.redaction_wanted.emit, known)).setEnabled(bool(known))
        menu.addAction("Select this page", self.selectAll)
        menu.popup(event.globalPos())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._blocks and self._fitting_width() != self._hex_width:
            self.show_blocks(self._blocks, self._marked)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if theme.is_change(event) and getattr(self, "_pieces", None):
            self.mark(self._marked, reveal=False)
