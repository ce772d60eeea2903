"""A virtual table: only the rows on screen are ever worked out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QPoint, QRectF, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QGuiApplication,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView, QWidget

from c2sr.gui import theme
from c2sr.gui.widgets.labels import shortened, tooltip
from c2sr.text import printable

Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()
_NARROWEST_STRETCH = 130
_CACHED_ROWS = 500
_CELL_CHARACTERS = 1000
_DIM_OPACITY = 0.5
_STRIPE_PIXELS = 4


class Heading(NamedTuple):
    title: str
    width: int = 0  # those with 0 share what is left
    hint: str = ""
    fixed_pitch: bool = True
    is_path: bool = False  # its end says more than its start
    is_stripe: bool = False  # it shows only its cells' badges, as stripes
    share: float = 1


class Cell(NamedTuple):
    text: str
    colour: theme.Colour = theme.TEXT
    badge: theme.Colour | None = None  # the colour of a mark behind the text
    hint: str = ""
    behind: theme.Colour | None = None  # of the whole cell
    dim: bool = False
    tags: tuple[tuple[str, theme.Colour], ...] = ()  # badges at its right end
    marked: tuple[int, int] | None = None  # the characters that stand out, and stay in sight
    is_prose: bool = False  # in the window's own font, whatever its column's
    keeps_start: bool = False  # when it is too long, even in a column of paths


def copy(text: str) -> None:
    """With control characters escaped, since it may be pasted into a terminal."""
    QGuiApplication.clipboard().setText(printable(text, keep="\t\n"))


class _Rows(QAbstractTableModel):
    def __init__(self, cells: Callable[[int], Sequence[Cell]], parent: QWidget) -> None:
        super().__init__(parent)
        self.headings: Sequence[Heading] = ()
        self.size = 0
        self.cache: dict[int, Sequence[Cell]] = {}
        self.cells = cells

    def cell(self, index: Index) -> Cell:
        if index.row() not in self.cache:
            if len(self.cache) > _CACHED_ROWS:
                self.cache.clear()
            cells = self.cells(index.row())
            self.cache[index.row()] = [c._replace(text=printable(c.text, _CELL_CHARACTERS)) for c in cells]
        return self.cache[index.row()][index.column()]

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else self.size

    def columnCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.headings)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role == Qt.ItemDataRole.DisplayRole:
            return self.cell(index).text
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(self.cell(index).hint or self.cell(index).text)
        return None

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> str | None:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.headings):
            return None
        if role == Qt.ItemDataRole.DisplayRole:
            return self.headings[section].title
        return tooltip(self.headings[section].hint) if role == Qt.ItemDataRole.ToolTipRole else None


class _CellPainter(QStyledItemDelegate):
    """Unlike Qt's own, it keeps a cell's colour while the row is selected."""

    def __init__(self, rows: _Rows, parent: QWidget) -> None:
        super().__init__(parent)
        self._rows = rows
        self._fonts = {True: theme.monospace(-1), False: theme.font()}

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        cell, heading, box = self._rows.cell(index), self._rows.headings[index.column()], QRectF(option.rect)
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(box, theme.ink(theme.SELECTED))
        elif cell.behind:
            painter.fillRect(box, theme.ink(cell.behind))
        elif cell.dim:
            painter.setOpacity(_DIM_OPACITY)
        painter.setFont(self._fonts[heading.fixed_pitch and not cell.is_prose])
        if not heading.is_stripe:
            self._write(painter, box.adjusted(4, 0, -4, 0), cell, heading)
        elif cell.badge:
            painter.fillRect(QRectF(box.x(), box.y() + 1, _STRIPE_PIXELS, box.height() - 2), theme.ink(cell.badge))
        painter.restore()

    def _write(self, painter: QPainter, box: QRectF, cell: Cell, heading: Heading) -> None:
        metrics, text = painter.fontMetrics(), cell.text
        for word, colour in cell.tags:
            place = QRectF(box)
            place.setLeft(box.right() - metrics.horizontalAdvance(word) - 4)
            _paint_badge(painter, place.adjusted(-3, 0, 0, 0), colour)
            painter.setPen(theme.ink(theme.ON_COLOUR))
            painter.drawText(place, Qt.AlignmentFlag.AlignVCenter, word)
            box.setRight(place.left() - 7)
        if cell.marked:
            before, match = text[: cell.marked[0]], text[slice(*cell.marked)]
            room = max(box.width() - metrics.horizontalAdvance(match), 0) * 0.4
            before = metrics.elidedText(before, Qt.TextElideMode.ElideLeft, int(room))
            text, left = before + text[cell.marked[0] :], box.x() + metrics.horizontalAdvance(before)
            place = QRectF(left, box.y() + 3, metrics.horizontalAdvance(match), box.height() - 6)
            painter.fillRect(place.intersected(box), theme.ink(theme.Colour.YELLOW_TINT))
        text = shortened(text, metrics, int(box.width()), heading.is_path and not cell.keeps_start)
        if cell.badge:
            _paint_badge(
                painter, QRectF(box.x() - 3, box.y(), metrics.horizontalAdvance(text) + 7, box.height()), cell.badge
            )
        painter.setPen(theme.ink(cell.colour))
        painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, text)


def _paint_badge(painter: QPainter, box: QRectF, colour: theme.Colour) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(theme.ink(colour))
    painter.drawRoundedRect(box.adjusted(0, 3, 0, -3), 3, 3)


class Table(QTableView):
    picked = Signal(int)  # by the analyst, not by `choose`
    menu_wanted = Signal(int, int, QPoint)  # a row, a column or -1 if a key asked, and a place on the screen
    row_pixels = 21

    def __init__(
        self, headings: Sequence[Heading], cells: Callable[[int], Sequence[Cell]], empty: str, headed: bool = True
    ) -> None:
        super().__init__()
        self.empty, self._headed = empty, headed
        self._rows, self._quiet = _Rows(cells, self), False
        self.setModel(self._rows)
        self.setItemDelegate(_CellPainter(self._rows, self))
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerItem)
        self.setObjectName("rows")
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(self.row_pixels)
        self.verticalHeader().setDefaultSectionSize(self.row_pixels)
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.horizontalHeader().setMinimumSectionSize(_STRIPE_PIXELS)
        # A header that highlights asks whether the whole column is selected, row by row.
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setSectionsClickable(False)
        self.selectionModel().selectionChanged.connect(self._announce)
        self.fill(0, headings)

    def fill(self, size: int, headings: Sequence[Heading] | None = None) -> None:
        """Starts afresh, with nothing selected."""
        self._rows.beginResetModel()
        self._rows.size, self._rows.headings = size, headings or self._rows.headings
        self._rows.cache.clear()
        self._rows.endResetModel()
        self.horizontalHeader().setVisible(size > 0 and self._headed)
        for section, heading in enumerate(headings or ()):
            self.setColumnWidth(section, heading.width)
        self._stretch()
        self.updateGeometries()  # or the scroll bar would keep its old range for a moment, and hold `reveal` back

    def grow(self, size: int) -> None:
        """Adds rows at the end, and keeps the selection."""
        if not self._rows.size:
            self.fill(size)
        elif size > self._rows.size:
            self._rows.beginInsertRows(ROOT, self._rows.size, size - 1)
            self._rows.size = size
            self._rows.endInsertRows()
            self.updateGeometries()

    def set_heading(self, section: int, heading: Heading) -> None:
        self._rows.headings = [*self._rows.headings[:section], heading, *self._rows.headings[section + 1 :]]
        self._rows.headerDataChanged.emit(Qt.Orientation.Horizontal, section, section)
        self.setColumnWidth(section, heading.width)
        self._stretch()
        self.refresh()

    def _stretch(self) -> None:
        """Qt's own stretching would squeeze the column to nothing sooner than scroll."""
        sections = [section for section, heading in enumerate(self._rows.headings) if not heading.width]
        left = self.viewport().width() - self.horizontalHeader().length() + sum(map(self.columnWidth, sections))
        shares = [self._rows.headings[section].share for section in sections]
        for section, share in zip(sections, shares, strict=True):
            self.setColumnWidth(section, max(int(left * share / sum(shares)), _NARROWEST_STRETCH))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._stretch()
        super().resizeEvent(event)
        if self.chosen is not None and event.size().height() < event.oldSize().height():
            self.reveal(self.chosen)

    def refresh(self) -> None:
        """The rows are the same, but what they say has changed."""
        self._rows.cache.clear()
        self.viewport().update()

    @property
    def chosen(self) -> int | None:
        selection = self.selectionModel().selection()
        return None if selection.isEmpty() else selection.first().top()

    def choose(self, row: int | None, reveal: bool = True) -> None:
        self._quiet = True
        if row is None:
            self.clearSelection()
        elif row != self.chosen:
            if reveal:
                self.reveal(row)
            self.setAutoScroll(False)
            self.setCurrentIndex(self._rows.index(row, 0))
            self.setAutoScroll(True)
        self._quiet = False

    def reveal(self, row: int) -> None:
        if not 0 <= self.rowViewportPosition(row) <= self.viewport().height() - self.row_pixels:
            self.scrollTo(self._rows.index(row, max(self.columnAt(0), 0)), QTableView.ScrollHint.PositionAtCenter)

    @property
    def rows_in_sight(self) -> range:
        first = max(self.rowAt(0), 0)
        return range(first, min(first + self.viewport().height() // self.row_pixels + 1, self._rows.size))

    def copy_row(self, row: int) -> None:
        cells = zip(self._rows.headings, self._rows.cells(row), strict=False)
        copy("\t".join(printable(cell.text) for heading, cell in cells if not heading.is_stripe))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """The chosen row can be picked again, since another view may have moved the selection meanwhile."""
        again = event.button() == Qt.MouseButton.LeftButton and self.rowAt(int(event.position().y())) == self.chosen
        super().mousePressEvent(event)
        if again:
            self._announce()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._announce()
        if event.matches(QKeySequence.StandardKey.Copy) and self.chosen is not None:
            self.copy_row(self.chosen)
        elif event.key() in (Qt.Key.Key_Home, Qt.Key.Key_End) and self._rows.size:
            self.setCurrentIndex(self._rows.index(0 if event.key() == Qt.Key.Key_Home else self._rows.size - 1, 0))
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if event.reason() == QContextMenuEvent.Reason.Keyboard and self.chosen is not None:
            self.reveal(self.chosen)
            below = QPoint(self.viewport().width() // 3, self.rowViewportPosition(self.chosen) + self.row_pixels)
            self.menu_wanted.emit(self.chosen, -1, self.viewport().mapToGlobal(below))
        elif (row := self.rowAt(event.y())) >= 0:
            self.menu_wanted.emit(row, self.columnAt(event.x()), event.globalPos())

    def keyboardSearch(self, search: str) -> None:
        """Qt's own would work out every row."""

    def _announce(self) -> None:
        if not self._quiet and self.chosen is not None:
            self.picked.emit(self.chosen)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._rows.size:
            paint_empty(self.viewport(), self.empty)


def paint_empty(viewport: QWidget, text: str) -> None:
    with QPainter(viewport) as painter:
        painter.setPen(theme.ink(theme.MUTED))
        painter.setFont(theme.font())
        flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
        painter.drawText(viewport.rect().adjusted(16, 0, -16, 0), flags, printable(text))
