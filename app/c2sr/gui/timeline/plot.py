"""The picture of the lanes: where everything lies, and how it is painted."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QPainter, QPen
from PySide6.QtWidgets import QScrollBar

from c2sr.gui import theme
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.outline import Branch
from c2sr.gui.timeline import handles, raster
from c2sr.gui.timeline.lanes import Lane, Lanes
from c2sr.gui.timeline.raster import LANE_PIXELS
from c2sr.gui.timeline.span import TimeSpan, ticks
from c2sr.gui.widgets.canvas import Canvas, write
from c2sr.model.entities import Event
from c2sr.text import date

GUTTER, RIGHT_MARGIN, INDENT = 190, 4, 11
_AXIS_PIXELS = 20
_TOP = _AXIS_PIXELS + handles.FLAG_PIXELS
_NARROWEST_GAP = 5
_HALF_A_LABEL = 50


class Plot(Canvas):
    span_changed = Signal()

    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self.investigation, self.document = investigation, investigation.document
        self.lanes = Lanes(self.document)
        self.whole = self.span = TimeSpan(self.document.first, self.document.last).padded(0.02)
        self.handles: list[handles.Handle] = []
        self.pointed: Branch | None = None  # the lane in which a dragged handle snaps
        self.scrollbar = QScrollBar()
        self._ticks: list[tuple[int, str]] = []
        self._gap_times = self._find_gaps()
        self._image = pg.ImageItem(axisOrder="row-major")
        self._axis = pg.AxisItem("top", pen=theme.LINE, textPen=theme.MUTED, maxTickLength=3)
        self._axis.setStyle(tickFont=theme.font(larger=-1), tickTextOffset=1, hideOverlappingLabels=_HALF_A_LABEL)
        self._axis.setHeight(_AXIS_PIXELS - 1)
        self.add_layer(self._paint_behind)
        self.add(self._image)
        self.add(self._axis)
        self.add_layer(self._paint_in_front)
        self.scrollbar.valueChanged.connect(self.arrange)
        investigation.scene_changed.connect(self.arrange)
        investigation.filtered.connect(self._refilter)

    @property
    def area(self) -> QRectF:
        return QRectF(GUTTER, _TOP, max(self.width() - GUTTER - RIGHT_MARGIN, 1), max(self.height() - _TOP, 1))

    @property
    def scene_span(self) -> TimeSpan | None:
        scene = self.investigation.scene
        return TimeSpan(*sorted(map(self.document.time_of, (scene.begin, scene.end)))) if scene else None

    def x_of(self, time: float) -> float:
        return GUTTER + self.span.share(time) * self.area.width()

    def time_at(self, x: float) -> float:
        return self.span.at((x - GUTTER) / self.area.width())

    def lane_at(self, y: float) -> Lane | None:
        position = self.scrollbar.value() + int((y - _TOP) // LANE_PIXELS)
        return self.lanes.listed[position] if _TOP <= y < self.height() and position < len(self.lanes.listed) else None

    def point_of(self, event: Event, branch: Branch) -> QPointF:
        top = _TOP + ((self.lanes.position(branch) or 0) - self.scrollbar.value()) * LANE_PIXELS
        return QPointF(self.x_of(self.document.time_of(event)), top + LANE_PIXELS / 2)

    def gaps_within(self, span: TimeSpan) -> list[int]:
        found = np.flatnonzero((self._gap_times[:, 0] <= span.end) & (self._gap_times[:, 1] >= span.start))
        return [int(index) for index in found]

    def show_span(self, span: TimeSpan) -> None:
        self.span = span.within(self.whole)
        self.arrange()
        self.span_changed.emit()

    def use_room(self) -> None:
        self.lanes.fill(self.scrollbar.pageStep())
        self.arrange()

    def reveal_lane(self, branch: Branch) -> None:
        position, page = self.lanes.position(branch), self.scrollbar.pageStep()
        if position is not None:
            self.scrollbar.setValue(min(max(self.scrollbar.value(), position - page + 1), position))

    def arrange(self) -> None:
        area, page = self.area, max(int(self.area.height()) // LANE_PIXELS, 1)
        self.scrollbar.setPageStep(page)
        self.scrollbar.setMaximum(max(len(self.lanes.listed) - page, 0))
        self.scrollbar.setEnabled(self.scrollbar.maximum() > 0)
        visible, width = [lane for lane, _ in self._visible()], int(area.width())
        image = raster.render(self.lanes, visible, self.document.times, self.span, self.scene_span, width)
        self._image.setImage(image, autoLevels=False)
        self._image.setPos(area.topLeft())
        self._ticks = ticks(self.span, self.document.origin, width) if self.lanes.listed else []
        self._axis.setGeometry(QRectF(GUTTER, 0, width, _AXIS_PIXELS - 1))
        last = self.time_at(self.width() - _HALF_A_LABEL)  # a later label would be cut off
        self._axis.setTicks([[(self.span.share(time), text * (time <= last)) for time, text in self._ticks]])
        edges = ((edge, self.investigation.edge(edge)) for edge in Edge)
        self.handles = handles.place([(e, at, self.x_of(self.document.time_of(at))) for e, at in edges if at], area)
        super().arrange()

    def _refilter(self) -> None:
        self.lanes.set_mask(self.investigation.mask)
        self.arrange()

    def _find_gaps(self) -> np.ndarray:
        gaps = self.document.model.gaps if len(self.document.times) else []
        rows = np.array([[self.document.row_of(id) for id in (gap.first, gap.last)] for gap in gaps], np.int64)
        return np.sort(self.document.times[rows.reshape(-1, 2)], axis=1)

    def _visible(self) -> list[tuple[Lane, QRectF]]:
        first = self.scrollbar.value()
        lanes = self.lanes.listed[first : first + self.scrollbar.pageStep() + 1]
        return [(lane, QRectF(0, _TOP + at * LANE_PIXELS, self.width(), LANE_PIXELS)) for at, lane in enumerate(lanes)]

    def _band(self, span: TimeSpan) -> QRectF:
        left, right = (min(max(self.x_of(time), GUTTER), self.area.right()) for time in span)
        return QRectF(left, _TOP, right - left, self.area.height())

    def _paint_behind(self, painter: QPainter) -> None:
        if not self.lanes.listed:
            write(painter, QRectF(self.rect()), "No events", theme.MUTED, theme.font(), Qt.AlignmentFlag.AlignHCenter)
            return
        day = date(self.document.origin + int(max(self.span.start, self.document.first)))
        write(painter, QRectF(10, 0, GUTTER - 20, _AXIS_PIXELS - 4), f"{day} UTC", theme.MUTED, theme.font(larger=-1))
        for lane, box in self._visible():
            self._paint_lane(painter, lane, box)
        for time, _ in self._ticks:
            painter.fillRect(QRectF(round(self.x_of(time)), _TOP, 1, self.height()), theme.faded(theme.LINE, 0.5))
        if self.scene_span:
            painter.fillRect(self._band(self.scene_span), theme.faded(theme.GREEN, 0.06))
        self._paint_gaps(painter)

    def _paint_lane(self, painter: QPainter, lane: Lane, box: QRectF) -> None:
        branch = lane.branch
        if branch is self.pointed:
            painter.fillRect(box, QColor(theme.LINE))
        elif branch.resource and branch.resource is self.investigation.selected_resource:
            painter.fillRect(box, theme.faded(theme.SELECTED, 0.8))
        label = QRectF(8 + lane.depth * INDENT, box.top(), 0, LANE_PIXELS)
        label.setRight(GUTTER - 6)
        colour = theme.MUTED if branch.is_group else theme.TEXT
        if branch.children:
            write(painter, label, "▾" if lane.open else "▸", theme.MUTED, theme.font())
        font = theme.font(bold=not lane.depth, larger=-1)
        write(painter, label.adjusted(INDENT, 0, 0, 0), branch.title, colour, font, is_path=True)

    def _paint_gaps(self, painter: QPainter) -> None:
        """Gaps are merged by pixel, since there may be one for every event."""
        width = int(self.area.width())
        pixels = (self._gap_times[self.gaps_within(self.span)] - self.span.start) * width / self.span.length
        reach = _NARROWEST_GAP / 2
        starts, ends = np.clip(pixels + np.array([-reach, reach]), 0, width).astype(np.int64).T
        depth = np.cumsum(np.bincount(starts, minlength=width + 1) - np.bincount(ends, minlength=width + 1))
        for left, right in np.flatnonzero(np.diff(depth > 0, prepend=False)).reshape(-1, 2).tolist():
            band = QRectF(GUTTER + left, _TOP, right - left, self.area.height())
            painter.fillRect(band, QBrush(theme.faded(theme.YELLOW, 0.3), Qt.BrushStyle.BDiagPattern))
            painter.fillRect(QRectF(band.left(), _TOP, band.width(), 2), QColor(theme.YELLOW))

    def _paint_in_front(self, painter: QPainter) -> None:
        handles.paint(painter, self.handles, self.height())
        event, outline = self.investigation.selected_event, self.document.outline
        if event is None:
            return
        painter.setClipRect(self.area)
        painter.setPen(QPen(QColor("white"), 1.5))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        resources = [outline.of_resource[resource.index] for resource in (event.resource, event.source) if resource]
        for branch in (outline.of_process[event.process.index], *resources):
            centre = self.point_of(event, branch)
            painter.drawRoundedRect(QRectF(centre.x() - 3.5, centre.y() - 8, 8, 16), 2, 2)
