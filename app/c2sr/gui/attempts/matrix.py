"""The paper's Fig. 9(e): the distance from each call to each zone. A click gives the call that zone."""

from PySide6.QtCore import QAbstractTableModel, QEvent, QModelIndex, QRectF, Qt
from PySide6.QtGui import QKeyEvent, QPainter, QPen
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView, QWidget

from c2sr.gui import theme
from c2sr.gui.attempts import explanations
from c2sr.gui.attempts.adjuster import Adjuster
from c2sr.gui.widgets.canvas import write
from c2sr.gui.widgets.labels import tooltip
from c2sr.gui.widgets.table import ROOT, Index
from c2sr.reconstruct.edits import Zones
from c2sr.reconstruct.results import Timeline
from c2sr.reconstruct.wording import milliseconds

_ROW_PIXELS = 21
_LEAST_COLUMNS = 3
_CHOOSING = (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter)
_TEXT, _HINT = Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole


class _Distances(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.timeline: Timeline | None = None
        self.values: tuple[tuple[int, ...], ...] = ()
        self.largest = 1
        self.zones: Zones = {}
        self.pinned: set[str] = set()

    def show(self, timeline: Timeline | None) -> None:
        self.beginResetModel()
        self.timeline, self.values = timeline, timeline.distances_ns if timeline else ()
        self.largest = max([1, *map(max, self.values)])
        self.endResetModel()

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.values)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.timeline.calls) if self.timeline and not parent.isValid() else 0

    def data(self, index: Index, role: int = _TEXT) -> str | None:
        if self.timeline is None or role not in (_TEXT, _HINT):
            return None
        text = milliseconds(self.values[index.row()][index.column()])
        call, zone = self.timeline.calls[index.column()], self.timeline.zones[index.row()]
        hint = f"t{call.call} lies {text} ms from TZ{zone.zone}. Click to give it that zone.", explanations.MATRIX
        return text if role == _TEXT else tooltip(*hint)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _TEXT) -> str | None:
        timeline, across = self.timeline, orientation == Qt.Orientation.Horizontal
        if (
            timeline is None
            or role not in (_TEXT, _HINT)
            or section >= len(timeline.calls if across else timeline.zones)
        ):
            return None
        if across:
            call = timeline.calls[section]
            title = f"t{call.call}{'⚑' * (call.name in self.pinned)}"
            return title if role == _TEXT else tooltip(*explanations.call(timeline, call))
        zone = timeline.zones[section]
        return f"TZ{zone.zone}" if role == _TEXT else tooltip(*explanations.zone(timeline, zone))


class _Shading(QStyledItemDelegate):
    def __init__(self, distances: _Distances, parent: QWidget) -> None:
        super().__init__(parent)
        self._distances = distances

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        table, box = self._distances, QRectF(option.rect).adjusted(1, 1, -1, -1)
        assert table.timeline
        call, zone = table.timeline.calls[index.column()], table.timeline.zones[index.row()]
        distance, is_given = table.values[index.row()][index.column()], table.zones.get(call.name) == zone.zone
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setBrush(theme.ink(theme.Colour.PINK_TINT, 0.1 + 0.9 * distance / table.largest))
        outline = theme.ink(theme.TEXT if zone.zone == call.zone else theme.BLUE)
        painter.setPen(QPen(outline, 1.3) if is_given else Qt.PenStyle.NoPen)
        painter.drawRoundedRect(box, 3, 3)
        if option.state & QStyle.StateFlag.State_HasFocus:
            painter.setPen(QPen(theme.ink(theme.BLUE), 1, Qt.PenStyle.DotLine))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRect(box.adjusted(2, 2, -2, -2))
        right = Qt.AlignmentFlag.AlignRight
        write(painter, box.adjusted(0, 0, -4, 0), milliseconds(distance), theme.TEXT, theme.font(larger=-1), right)
        painter.restore()


class Matrix(QTableView):
    def __init__(self, adjuster: Adjuster) -> None:
        super().__init__()
        self._adjuster, self._distances = adjuster, _Distances(self)
        self._room = 0
        self.setModel(self._distances)
        self.setItemDelegate(_Shading(self._distances, self))
        self.setAccessibleName("Distances between calls and zones")
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setCornerButtonEnabled(False)
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setStyleSheet("QTableCornerButton::section { background: transparent; border: none; }")
        for header in (self.horizontalHeader(), self.verticalHeader()):
            header.setFont(theme.font(larger=-1))
            header.setSectionsClickable(False)
            header.setMinimumSectionSize(_ROW_PIXELS)
            header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(_ROW_PIXELS)
        self.clicked.connect(self._choose)
        adjuster.changed.connect(self._follow)

    def fit(self, room: int) -> None:
        """As many whole columns as there is room for."""
        self._room, width = room, self.horizontalHeader().defaultSectionSize()
        frame = self.verticalHeader().sizeHint().width() + 12
        self.setFixedWidth(
            frame + width * min(self._distances.columnCount(), max((room - frame) // width, _LEAST_COLUMNS))
        )

    def _follow(self) -> None:
        table, timeline, call = self._distances, self._adjuster.timeline, self._adjuster.call
        table.zones, table.pinned = self._adjuster.zones(timeline) if timeline else {}, set(self._adjuster.edits.pins)
        if timeline is not table.timeline:
            table.show(timeline)
            width = max(self.fontMetrics().horizontalAdvance(milliseconds(table.largest)) + 6, 48)
            self.horizontalHeader().setDefaultSectionSize(width)
            self.fit(self._room)
        numbers = [zone.zone for zone in timeline.zones] if timeline else []
        if timeline and call and (zone := table.zones[call.name]) and zone in numbers and not self.hasFocus():
            self.setCurrentIndex(table.index(numbers.index(zone), timeline.calls.index(call)))
        self.viewport().update()
        self.horizontalHeader().viewport().update()

    def _look(self, index: Index) -> None:
        if (timeline := self._distances.timeline) and index.isValid():
            self._adjuster.look_at(timeline, timeline.calls[index.column()].name)

    def _choose(self, index: QModelIndex) -> None:
        self._look(index)
        if (timeline := self._distances.timeline) and index.isValid():
            self._adjuster.move_call(timeline.calls[index.column()], timeline.zones[index.row()].zone)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            event.setAccepted(event.key() in (*_CHOOSING, Qt.Key.Key_P) and not event.modifiers())
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _CHOOSING:
            self._choose(self.currentIndex())
        elif event.key() == Qt.Key.Key_P:
            self._look(self.currentIndex())
            self._adjuster.toggle_pin()
        else:
            super().keyPressEvent(event)

    def keyboardSearch(self, search: str) -> None:
        """Typing looks for nothing here."""
