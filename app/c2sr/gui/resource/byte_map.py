"""A file's bytes as a grid: found, written, unknown or redacted."""

from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter

from c2sr.gui import theme
from c2sr.gui.widgets.canvas import Canvas, write
from c2sr.model.content import Content, Range
from c2sr.readings import missing
from c2sr.text import byte_count, count

_COLUMNS, _ROWS = 32, 8
_MARGIN, _LINE = 10, 18
_LARGEST_CELL = 14
_FOUND, _WRITTEN, _UNKNOWN, _REDACTED = range(4)
_STEPS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1, Qt.Key.Key_Up: -_COLUMNS, Qt.Key.Key_Down: _COLUMNS}
_LEGEND = (
    ("known, not written", theme.Colour.BLUE_TINT),
    ("known, written", theme.BLUE),
    ("unknown", theme.Colour.YELLOW_TINT),
    ("redacted", theme.REDACTED),
)


class Cells(NamedTuple):
    size: int
    bytes_each: int
    states: NDArray[np.uint8]
    totals: tuple[int, ...]  # with the redacted only if there are any


def _total(ranges: list[Range]) -> int:
    return sum(end - start for start, end in ranges)


def cells_of(content: Content, written: list[Range]) -> Cells:
    """One unknown or redacted byte makes its whole cell so, so that none can hide."""
    each = max(-(-content.size // (_COLUMNS * _ROWS)), 1)
    states, lacking = np.full(-(-content.size // each), _FOUND, np.uint8), list(missing(content))
    unknown, redacted = ([(start, end) for start, end, own in lacking if own == wanted] for wanted in (False, True))
    for state, ranges in ((_WRITTEN, written), (_UNKNOWN, unknown), (_REDACTED, redacted)):
        for start, end in ranges:
            states[start // each : -(-end // each)] = state
    known_written = sum(_total(content.known(*each_range)) for each_range in written)
    others = known_written, _total(unknown), *[_total(redacted)] * bool(redacted)
    return Cells(content.size, each, states, (content.size - sum(others), *others))


class ByteMap(Canvas):
    picked = Signal(object)  # a Range

    def __init__(self) -> None:
        super().__init__()
        self.cells: Cells | None = None
        self._note = ""
        self._chosen: int | None = None
        self._image = pg.ImageItem(axisOrder="row-major")
        self.add(self._image)
        self.add_layer(self._paint)

    def show_cells(self, cells: Cells | None, note: str = "") -> None:
        self.cells, self._note, self._chosen = cells, note, None
        self.arrange()

    def _cell_size(self) -> tuple[int, int]:
        width = max((self.width() - 2 * _MARGIN) // _COLUMNS, 2)
        room = self.height() - _MARGIN - (len(self.cells.totals if self.cells else _LEGEND) + 1) * _LINE
        return width, max(min(room // self._rows(), width, _LARGEST_CELL), 3)

    def _rows(self) -> int:
        return -(-len(self.cells.states) // _COLUMNS) if self.cells else 1

    def arrange(self) -> None:
        self._image.setVisible(self.cells is not None)
        if self.cells:
            colours = np.array(
                [[c.red(), c.green(), c.blue(), 255] for c in (theme.ink(c) for _, c in _LEGEND)], np.uint8
            )
            flat = np.zeros((self._rows() * _COLUMNS, 4), np.uint8)
            flat[: len(self.cells.states)] = colours[self.cells.states]
            width, height = self._cell_size()
            image = flat.reshape(-1, _COLUMNS, 4).repeat(height, axis=0).repeat(width, axis=1)
            image[height - 1 :: height] = image[:, width - 1 :: width] = 0
            self._image.setImage(image, autoLevels=False)
            self._image.setPos(_MARGIN, _MARGIN / 2)
        super().arrange()

    def _paint(self, painter: QPainter) -> None:
        small = theme.font(larger=-1)
        if self.cells is None:
            write(painter, QRectF(_MARGIN, 0, self.width() - _MARGIN, 2 * _LINE), self._note, theme.MUTED, small)
            return
        if self._chosen is not None:
            painter.setPen(theme.ink(theme.TEXT))
            painter.drawRect(self.box_of(self._chosen).adjusted(-1, -1, -1, -1))
        line = QRectF(_MARGIN, _MARGIN + self._rows() * self._cell_size()[1], self.width() - 2 * _MARGIN, _LINE)
        for (meaning, colour), total in zip(_LEGEND, self.cells.totals, strict=False):
            painter.fillRect(QRectF(line.left(), line.center().y() - 5, 9, 9), theme.ink(colour))
            text = f"{count(total, 'byte')} {meaning}"
            write(painter, line.adjusted(16, 0, 0, 0), text, theme.TEXT if total else theme.FAINT, small)
            line.translate(0, _LINE)
        write(painter, line, f"A cell is {byte_count(self.cells.bytes_each)}.", theme.MUTED, small)

    def box_of(self, cell: int) -> QRectF:
        (width, height), (down, across) = self._cell_size(), divmod(cell, _COLUMNS)
        return QRectF(_MARGIN + across * width, _MARGIN / 2 + down * height, width, height)

    def _cell_at(self, point: QPointF) -> int | None:
        width, height = self._cell_size()
        across, down = int((point.x() - _MARGIN) // width), int((point.y() - _MARGIN / 2) // height)
        cell = down * _COLUMNS + across
        return cell if self.cells and 0 <= across < _COLUMNS and 0 <= cell < len(self.cells.states) else None

    def hint_at(self, point: QPointF) -> list[str]:
        cell = self._cell_at(point)
        if cell is None or self.cells is None:
            return []
        start, state = cell * self.cells.bytes_each, self.cells.states[cell]
        meaning = _LEGEND[state][0] + ", at least in part" * bool(state != _FOUND and self.cells.bytes_each > 1)
        return [f"Bytes {start:,}–{min(start + self.cells.bytes_each, self.cells.size) - 1:,}: {meaning}"]

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (cell := self._cell_at(event.position())) is not None:
            self._pick(cell)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.cells and (step := _STEPS.get(Qt.Key(event.key()))):
            self._pick(0 if self._chosen is None else min(max(self._chosen + step, 0), len(self.cells.states) - 1))
        else:
            event.ignore()

    def _pick(self, cell: int) -> None:
        assert self.cells
        self._chosen, each = cell, self.cells.bytes_each
        self.viewport().update()
        self.picked.emit((cell * each, min((cell + 1) * each, self.cells.size)))
