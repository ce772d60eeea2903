"""Shows a `Screen`, and takes the keys for it."""

import threading

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QFont,
    QFontMetricsF,
    QGuiApplication,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QFrame

from c2sr.gui import theme
from c2sr.gui.context import new_menu
from c2sr.gui.interactive.keys import bytes_of
from c2sr.reconstruct.interactive.screen import Line, Screen, runs, text_of
from c2sr.reconstruct.interactive.styles import Style, rgb_of
from c2sr.reconstruct.interactive.terminal import COLUMNS, ROWS

_FRAME_MS = 25
_MARGIN = 6
_SLICE_BYTES = 512  # so that painting never waits long for the screen
_ANSI = (theme.FAINT, theme.RED, theme.GREEN, theme.YELLOW, theme.BLUE, theme.PINK, theme.BLUE, theme.TEXT)
_CLIPBOARD_KEYS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier
Place = tuple[int, int]  # a line, counted from the first that there ever was, and a column


class SharedScreen:
    """The job's thread feeds it, so a program that floods its terminal holds up only itself."""

    def __init__(self) -> None:
        self.screen, self.lock, self.is_changed = Screen(ROWS, COLUMNS), threading.Lock(), True

    def feed(self, data: bytes) -> bytes:
        answer = b""
        for at in range(0, len(data), _SLICE_BYTES):
            with self.lock:
                answer += self.screen.feed(data[at : at + _SLICE_BYTES])
            self.is_changed = True
        return answer


def _ink(colour: int | None, default: theme.Colour) -> QColor:
    if colour is not None and colour >= 2 * len(_ANSI):
        return QColor(*rgb_of(colour))
    return theme.ink(default if colour is None else _ANSI[colour % len(_ANSI)])


def _inks(style: Style) -> tuple[QColor, QColor]:
    """The theme's colours are all about as bright, so none can be read on another."""
    front, behind = _ink(style.foreground, theme.TEXT), _ink(style.background or None, theme.PANEL)
    if style.background and style.background < 2 * len(_ANSI):
        front = theme.ink(theme.ON_COLOUR)
    return (behind, front) if style.reverse else (front, behind)


class TerminalView(QAbstractScrollArea):
    typed = Signal(bytes)
    resized = Signal(int, int)

    def __init__(self, shared: SharedScreen) -> None:
        super().__init__()
        self._shared, self._screen, self.ended = shared, shared.screen, False
        self._selection: tuple[Place, Place] | None = None
        self._pressed: Place = 0, 0
        metrics = QFontMetricsF(theme.monospace(1))
        self._width, self._height = metrics.horizontalAdvance("M"), round(metrics.height())
        self._ascent = metrics.ascent()
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.viewport().setCursor(Qt.CursorShape.IBeamCursor)
        self.setAccessibleName("Terminal")
        timer = QTimer(self, interval=_FRAME_MS)
        timer.timeout.connect(self._follow)
        timer.start()

    def _follow(self) -> None:
        if self._shared.is_changed:
            self._shared.is_changed, bar, screen = False, self.verticalScrollBar(), self._screen
            is_at_the_end, last = bar.value() == bar.maximum(), min(screen.scrolled, (1 << 31) - 1)
            bar.setRange(max(last - len(screen.history), 0), last)
            bar.setPageStep(screen.rows)
            bar.setValue(last if is_at_the_end else bar.value())
            self.viewport().update()

    def _lines(self, first: int, last: int) -> list[Line]:
        screen = self._screen
        with self._shared.lock:
            rows = range(max(first - screen.scrolled, -len(screen.history)), min(last - screen.scrolled, screen.rows))
            return [list(screen.history[row] if row < 0 else screen.lines[row]) for row in rows]

    def _top(self) -> int:
        bar = self.verticalScrollBar()
        return self._screen.scrolled if bar.value() == bar.maximum() else bar.value()

    def text(self) -> str:
        return "\n".join(map(text_of, self._lines(0, self._screen.scrolled + self._screen.rows))).rstrip()

    def _selected(self, number: int) -> slice:
        """The columns of that line."""
        (first, start), (last, end) = sorted(self._selection or ((0, 0), (0, 0)))
        if not first <= number <= last:
            return slice(0, 0)
        return slice(start if number == first else 0, end if number == last else self._screen.columns)

    def copy(self) -> None:
        """Everything, unless something is selected."""
        (first, _), (last, _) = sorted(self._selection or ((0, 0), (0, 0)))
        lines = (text_of(line[self._selected(n)]) for n, line in enumerate(self._lines(first, last + 1), first))
        QGuiApplication.clipboard().setText("\n".join(lines) if self._selection else self.text())

    def paste(self) -> None:
        self._type(QGuiApplication.clipboard().text().replace("\n", "\r").encode("utf-8", "replace"))

    def _type(self, keys: bytes) -> None:
        if keys and not self.ended:
            self._selection = None
            self.verticalScrollBar().setValue(self.verticalScrollBar().maximum())
            self.typed.emit(self._screen.keys(keys))

    def _box(self, row: int, column: int, cells: int) -> QRectF:
        return QRectF(_MARGIN + column * self._width, _MARGIN + row * self._height, cells * self._width, self._height)

    def _paint_line(self, painter: QPainter, row: int, line: Line, selected: slice) -> None:
        for column, cells, style in runs(line):
            front, behind = _inks(style)
            font = QFont(theme.monospace(1))
            font.setBold(style.bold)
            font.setUnderline(style.underline)
            painter.setFont(font)
            painter.setPen(front)
            painter.fillRect(self._box(row, column, len(cells)), behind)
            # Other scripts are drawn cell by cell, since their glyphs are not as wide and may run from the right.
            pieces = [text] if (text := "".join(cells)).isascii() else cells
            for at, piece in enumerate(pieces, column):
                painter.drawText(self._box(row, at, 1).topLeft() + QPointF(0, self._ascent), piece)
        painter.fillRect(self._box(row, selected.start, selected.stop - selected.start), theme.ink(theme.BLUE, 0.35))

    def paintEvent(self, event: QPaintEvent) -> None:
        screen, top = self._screen, self._top()
        with QPainter(self.viewport()) as painter:
            painter.fillRect(event.rect(), theme.ink(theme.PANEL))
            for row, line in enumerate(self._lines(top, top + screen.rows)):
                self._paint_line(painter, row, line, self._selected(top + row))
            if screen.shows_cursor and not self.ended:
                box = self._box(screen.scrolled + screen.row - top, min(screen.column, screen.columns - 1), 1)
                painter.fillRect(box, theme.ink(theme.TEXT, 0.55 if self.hasFocus() else 0.2))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        size = self.viewport().size()
        rows, columns = (size.height() - 2 * _MARGIN) // self._height, (size.width() - 2 * _MARGIN) // self._width
        with self._shared.lock:
            self._screen.resize(rows, int(columns))
        self._shared.is_changed = True
        self.resized.emit(self._screen.rows, self._screen.columns)

    def event(self, event: QEvent) -> bool:
        """Every key is the program's, Tab and Esc too."""
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride and not self.ended:
            event.setAccepted(event.modifiers() != _CLIPBOARD_KEYS or event.key() in (Qt.Key.Key_C, Qt.Key.Key_V))
            return True
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and not self.ended:
            self.keyPressEvent(event)
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        scrolls = event.key() in (Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)
        if event.modifiers() == _CLIPBOARD_KEYS and event.key() in (Qt.Key.Key_C, Qt.Key.Key_V):
            self.copy() if event.key() == Qt.Key.Key_C else self.paste()
        elif scrolls and event.modifiers() == Qt.KeyboardModifier.ShiftModifier:
            bar = self.verticalScrollBar()
            bar.setValue(bar.value() + bar.pageStep() * (-1 if event.key() == Qt.Key.Key_PageUp else 1))
        elif self.ended:
            super().keyPressEvent(event)
        else:
            self._type(bytes_of(event))

    def _place(self, event: QMouseEvent) -> Place:
        point = event.position() - QPointF(_MARGIN, _MARGIN)
        row = min(max(int(point.y() // self._height), 0), self._screen.rows - 1)
        return self._top() + row, min(max(round(point.x() / self._width), 0), self._screen.columns)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._pressed, self._selection = self._place(event), None
            self.viewport().update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            self._selection = self._pressed, self._place(event)
            self.viewport().update()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = new_menu(self)
        menu.addAction("Copy" if self._selection else "Copy all", self.copy)
        menu.addAction("Paste", self.paste).setEnabled(not self.ended)
        menu.popup(event.globalPos())
