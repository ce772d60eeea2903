"""The picture of the lanes: where everything lies. `decor` paints what is not an event's mark."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Signal
from PySide6.QtGui import QTransform
from PySide6.QtWidgets import QScrollBar

from c2sr.gui import theme
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.outline import Branch
from c2sr.gui.timeline import handles
from c2sr.gui.timeline.lanes import Lane, Lanes, Matches
from c2sr.gui.timeline.marks import Marks, find_matches
from c2sr.gui.timeline.raster import LANE_PIXELS, Picture, Single
from c2sr.gui.timeline.span import TimeSpan, ticks
from c2sr.gui.widgets.canvas import Canvas
from c2sr.model.entities import Event

GUTTER, RIGHT_MARGIN, INDENT = 200, 4, 11
AXIS_PIXELS = 20
TOP = AXIS_PIXELS + handles.FLAG_PIXELS
_HALF_A_LABEL = 50


class Plot(Canvas):
    span_changed = Signal()
    lanes_changed = Signal()

    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self.investigation, self.document = investigation, investigation.document
        self.lanes, self.marks = Lanes(self.document.outline), Marks(investigation, self.arrange)
        self.whole = self.span = TimeSpan(self.document.first, self.document.last).padded(0.02)
        self.scrollbar = QScrollBar()
        self.handles: list[handles.Handle] = []
        self.visible: list[int] = []  # the positions of the lanes on screen, from the top
        self.singles: list[Single] = []
        self.ticks: list[tuple[int, str]] = []
        self.gap_times = self._find_gaps()
        self.pointed: Branch | None = None  # the lane in which a dragged handle snaps
        self.current: Branch | None = None  # the lane that the keys work on
        self.held: Edge | None = None  # the handle that the arrow keys move
        self.hover: QPointF | None = None
        self.likely: list[Event] = []  # SBEGINs on offer
        self._by_process: tuple[Branch, list[Branch]] | None = None
        self._image = pg.ImageItem(axisOrder="row-major")
        self._axis = pg.AxisItem("top", maxTickLength=3)
        self._axis.setStyle(tickFont=theme.font(larger=-1), tickTextOffset=1, hideOverlappingLabels=_HALF_A_LABEL)
        self._axis.setHeight(AXIS_PIXELS - 1)
        self.scrollbar.valueChanged.connect(self.arrange)
        investigation.scene_changed.connect(self._follow_scene)
        investigation.case.changed.connect(self._follow_scene)
        investigation.filtered.connect(self._follow_filter)
        investigation.clock_changed.connect(self.arrange)
        investigation.chain_changed.connect(self.viewport().update)
        investigation.attempt_moved.connect(self.viewport().update)

    def add_marks(self) -> None:
        self.add(self._image)
        self.add(self._axis)

    @property
    def area(self) -> QRectF:
        return QRectF(GUTTER, TOP, max(self.width() - GUTTER - RIGHT_MARGIN, 1), max(self.height() - TOP, 1))

    @property
    def page(self) -> int:
        """How many lanes fit."""
        return max(int(self.area.height()) // LANE_PIXELS, 1)

    @property
    def fixed(self) -> int:
        """How many pinned lanes stay where they are. They may take half of the room, and any more scroll."""
        return min(len(self.lanes.pinned), self.page // 2)

    @property
    def scene_span(self) -> TimeSpan | None:
        scene = self.investigation.scene
        return TimeSpan(*sorted(map(self.document.time_of, (scene.begin, scene.end)))) if scene else None

    def x_of(self, time: float) -> float:
        return GUTTER + self.span.share(time) * self.area.width()

    def time_at(self, x: float) -> float:
        return self.span.at((x - GUTTER) / self.area.width())

    def lane_at(self, y: float) -> Lane | None:
        slot = int((y - TOP) // LANE_PIXELS)
        return self.lanes.listed[self.visible[slot]] if y < self.height() and 0 <= slot < len(self.visible) else None

    def box_of(self, position: int | None) -> QRectF | None:
        """Of a lane that is on screen."""
        if position is None or position not in self.visible:
            return None
        return QRectF(0, TOP + self.visible.index(position) * LANE_PIXELS, self.width(), LANE_PIXELS)

    def point_of(self, event: Event, branch: Branch) -> QPointF:
        box = self.box_of(self.lanes.position(branch))
        return QPointF(self.x_of(self.document.time_of(event)), box.center().y() if box else -LANE_PIXELS)

    def gaps_within(self, span: TimeSpan) -> np.ndarray:
        return np.flatnonzero((self.gap_times[:, 0] <= span.end) & (self.gap_times[:, 1] >= span.start))

    def show_span(self, span: TimeSpan) -> None:
        self.span = span.within(self.whole)
        self.arrange()
        self.span_changed.emit()

    def use_room(self) -> None:
        self.lanes.fill(self.page)
        self.arrange()

    def reveal_lane(self, branch: Branch | None) -> None:
        position = self.lanes.position(branch) if branch else None
        if position is not None and position >= self.fixed:
            self.arrange()  # so that the scroll bar knows its range
            lowest = position - self.page + 1
            self.scrollbar.setValue(min(max(self.scrollbar.value(), lowest), position - self.fixed))

    def show_by_process(self, wanted: bool) -> None:
        def show(tree: tuple[Branch, list[Branch]] | None) -> None:
            self._by_process, self.lanes.by_process, self.current = tree or self._by_process, tree, None
            self.lanes.relist()
            self.scrollbar.setValue(0)
            self.arrange()
            self.lanes_changed.emit()

        jobs, outline = self.investigation.jobs, self.document.outline
        jobs.drop(self.lanes)
        if wanted and self._by_process is None:
            jobs.start(self.lanes, lambda job: outline.by_process(job.progress), show, lambda _: None)
        else:
            show(self._by_process if wanted else None)

    def arrange(self) -> None:
        area, page, fixed, listed = self.area, self.page, self.fixed, self.lanes.listed
        self.scrollbar.setPageStep(page - fixed)
        self.scrollbar.setMaximum(max(len(listed) - page, 0))
        self.scrollbar.setEnabled(self.scrollbar.maximum() > 0)
        first = fixed + self.scrollbar.value()
        self.visible = [*range(fixed), *range(first, min(first + page - fixed + 1, len(listed)))]
        self._draw_marks([listed[position] for position in self.visible], area)
        clock, width = self.investigation.clock, int(area.width())
        self.ticks = ticks(self.span, self.document.origin, width, clock) if len(self.document.index) else []
        self._axis.setPen(theme.ink(theme.LINE))
        self._axis.setTextPen(theme.ink(theme.MUTED))
        self._axis.setGeometry(QRectF(GUTTER, 0, width, AXIS_PIXELS - 1))
        last = self.time_at(self.width() - _HALF_A_LABEL)  # a later label would be cut off
        self._axis.setTicks([[(self.span.share(time), text * (time <= last)) for time, text in self.ticks]])
        edges, name = ((edge, self.investigation.edge(edge)) for edge in Edge), self.document.model.short_name
        placed = [(edge, at, name(at), self.x_of(self.document.time_of(at))) for edge, at in edges if at]
        self.handles = handles.place(placed, area)
        super().arrange()

    def _draw_marks(self, lanes: list[Lane], area: QRectF) -> None:
        self.marks.prepare(lane.branch for lane in lanes if lane.has_marks)
        ratio = self.devicePixelRatioF()  # so that the marks are as fine as the screen
        width = max(int(area.width() * ratio), 1)
        picture = Picture(self.document, self.marks, lanes, self.span, self.investigation.scene, width)
        self.singles = [single._replace(x=single.x / ratio, room=single.room / ratio) for single in picture.singles]
        self._image.setImage(picture.image, autoLevels=False)
        self._image.setTransform(QTransform.fromScale(1 / ratio, 1))
        self._image.setPos(area.topLeft())

    def _follow_scene(self) -> None:
        self.marks.follow_scene()
        self.arrange()

    def _follow_filter(self) -> None:
        """Lanes in which nothing passes the filter are left out."""

        def show(matches: Matches | None) -> None:
            self.lanes.matches = matches
            self.lanes.relist()
            self.arrange()

        investigation, mask = self.investigation, self.investigation.mask
        self.marks.follow_filter()
        investigation.jobs.drop(find_matches)
        show(None if mask is None else self.lanes.matches)
        if mask is not None:
            investigation.jobs.start(find_matches, lambda _: find_matches(investigation, mask), show, lambda _: None)

    def _find_gaps(self) -> np.ndarray:
        document = self.document
        gaps = document.model.gaps if len(document.index) else []
        rows = np.array([[document.row_of(id) for id in (gap.first, gap.last)] for gap in gaps], np.int64)
        times = np.maximum(document.columns.time[rows.reshape(-1, 2)], 0) - document.origin
        return np.sort(times.astype(np.float64), axis=1)
