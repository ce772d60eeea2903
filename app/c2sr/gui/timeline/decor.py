"""All that is painted behind and in front of the events' marks."""

from itertools import islice

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QFontMetrics, QPainter, QPen

from c2sr.gui import theme
from c2sr.gui.timeline import handles
from c2sr.gui.timeline.lanes import Lane
from c2sr.gui.timeline.plot import AXIS_PIXELS, GUTTER, INDENT, TOP, Plot
from c2sr.gui.timeline.raster import LANE_PIXELS
from c2sr.gui.timeline.span import TimeSpan
from c2sr.gui.widgets.canvas import write

PIN_PIXELS = 20  # at the right end of a lane's name
_NARROWEST_GAP = 5
_CASE_MARKS = 200
_ROOM_FOR_A_NAME = 44
_CENTRED = Qt.AlignmentFlag.AlignHCenter


def _band(plot: Plot, span: TimeSpan) -> QRectF:
    left, right = (min(max(plot.x_of(time), GUTTER), plot.area.right()) for time in span)
    return QRectF(left, TOP, right - left, plot.area.height())


def paint_behind(plot: Plot, painter: QPainter) -> None:
    document, clock = plot.document, plot.investigation.clock
    if not plot.lanes.listed:
        text = "No event matches the filter" if len(document.index) else "The trace has no events"
        write(painter, QRectF(plot.rect()), text, theme.MUTED, theme.font(), _CENTRED)
    if not len(document.index):
        return
    start = document.origin + int(min(max(plot.span.start, document.first), document.last))
    label = clock.heading(start)
    write(painter, QRectF(10, 0, GUTTER - 20, AXIS_PIXELS - 4), label, theme.MUTED, theme.font(larger=-1))
    for slot, position in enumerate(plot.visible):
        box = QRectF(0, TOP + slot * LANE_PIXELS, plot.width(), LANE_PIXELS)
        _paint_lane(plot, painter, plot.lanes.listed[position], box)
    for time, _ in plot.ticks:
        painter.fillRect(QRectF(round(plot.x_of(time)), TOP, 1, plot.height()), theme.ink(theme.LINE, 0.5))
    if plot.scene_span:
        painter.fillRect(_band(plot, plot.scene_span), theme.ink(theme.GREEN, 0.06))
    if plot.fixed:
        painter.fillRect(QRectF(0, TOP + plot.fixed * LANE_PIXELS - 1, plot.width(), 1), theme.ink(theme.FAINT))
    _paint_gaps(plot, painter)
    _paint_case_marks(plot, painter)
    _paint_attempt_line(plot, painter)
    handles.paint_poles(painter, plot.handles, plot.height())


def _paint_case_marks(plot: Plot, painter: QPainter) -> None:
    """A dotted line at each event that the case cites."""
    model = plot.investigation.model
    events = filter(None, map(model.find_event, islice(plot.investigation.case.by_event, _CASE_MARKS)))
    times = (time for event in events if 0 <= plot.span.share(time := plot.document.time_of(event)) <= 1)
    painter.setPen(QPen(theme.ink(theme.PINK), 1, Qt.PenStyle.DotLine))
    for x in {round(plot.x_of(time)) for time in times}:
        painter.drawLine(QPointF(x, TOP), QPointF(x, plot.height()))


def _paint_attempt_line(plot: Plot, painter: QPainter) -> None:
    if (position := plot.investigation.attempt_position) and 0 <= plot.span.share(
        time := plot.document.time_of(position.event)
    ) <= 1:
        painter.setPen(QPen(theme.ink(theme.BLUE), 2, Qt.PenStyle.DashLine))
        painter.drawLine(QPointF(round(plot.x_of(time)), TOP), QPointF(round(plot.x_of(time)), plot.height()))


def _paint_lane(plot: Plot, painter: QPainter, lane: Lane, box: QRectF) -> None:
    branch, small = lane.branch, theme.font(larger=-1)
    hovered = plot.hover is not None and box.contains(plot.hover)
    if branch is plot.pointed:
        painter.fillRect(box, theme.ink(theme.LINE))
    elif branch.resource and branch.resource is plot.investigation.selected_resource:
        painter.fillRect(box, theme.ink(theme.SELECTED, 0.8))
    elif hovered:
        painter.fillRect(box, theme.ink(theme.RAISED))
    if branch is plot.current and plot.hasFocus() and plot.held is None:
        painter.fillRect(QRectF(0, box.top() + 2, 3, LANE_PIXELS - 4), theme.ink(theme.BLUE))
    label = QRectF(8 + lane.depth * INDENT, box.top(), 0, LANE_PIXELS)
    label.setRight(GUTTER - 6)
    if branch in plot.lanes.pinned or hovered:
        label.setRight(GUTTER - PIN_PIXELS)
        _paint_pin(painter, QPointF(GUTTER - PIN_PIXELS / 2, box.center().y()), branch in plot.lanes.pinned)
    if branch.has_children and not lane.pinned:
        write(painter, label, "▾" if lane.open else "▸", theme.MUTED, theme.font())
    title = branch.title
    if lane.pinned and branch.resource and branch.process:
        title += f" ({branch.process.pid or '?'})"
    colour = theme.TEXT if not branch.is_group else theme.MUTED if lane.depth else branch.colour
    font = theme.font(bold=not lane.depth and not lane.pinned, larger=-1)
    write(painter, label.adjusted(INDENT, 0, 0, 0), title, colour, font, is_path=True)
    if lane.has_marks and plot.marks.get(branch) is None:
        write(painter, box.adjusted(GUTTER + 6, 0, 0, 0), "finding its events…", theme.FAINT, small)


def _paint_pin(painter: QPainter, centre: QPointF, pinned: bool) -> None:
    ink = theme.ink(theme.BLUE if pinned else theme.MUTED)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.translate(centre)
    painter.rotate(0 if pinned else 40)
    painter.setPen(QPen(ink, 1.1))
    painter.setBrush(QBrush(ink) if pinned else QBrush())
    painter.drawPolygon(
        [QPointF(*xy) for xy in ((-2.5, -5.5), (2.5, -5.5), (1.7, -1), (4, 1.5), (-4, 1.5), (-1.7, -1))]
    )
    painter.drawLine(QPointF(0, 1.5), QPointF(0, 6))
    painter.restore()


def _paint_gaps(plot: Plot, painter: QPainter) -> None:
    """Gaps are merged by pixel, since there may be one for every event."""
    width = int(plot.area.width())
    pixels = (plot.gap_times[plot.gaps_within(plot.span)] - plot.span.start) * width / plot.span.length
    reach = _NARROWEST_GAP / 2
    starts, ends = np.clip(pixels + np.array([-reach, reach]), 0, width).astype(np.int64).T
    depth = np.cumsum(np.bincount(starts, minlength=width + 1) - np.bincount(ends, minlength=width + 1))
    for left, right in np.flatnonzero(np.diff(depth > 0, prepend=False)).reshape(-1, 2).tolist():
        band = QRectF(GUTTER + left, TOP, right - left, plot.area.height())
        painter.fillRect(band, QBrush(theme.ink(theme.YELLOW, 0.3), Qt.BrushStyle.BDiagPattern))
        painter.fillRect(QRectF(band.left(), TOP, band.width(), 2), theme.ink(theme.YELLOW))


def paint_in_front(plot: Plot, painter: QPainter) -> None:
    model, small = plot.document.model, theme.font(larger=-2)
    for single in plot.singles:
        if single.room >= _ROOM_FOR_A_NAME:
            name = model.at(single.row).call.name
            box = QRectF(GUTTER + single.x + 7, TOP + single.lane * LANE_PIXELS, single.room - 12, LANE_PIXELS)
            if (wanted := QFontMetrics(small).horizontalAdvance(name) + 2) <= box.width():
                if plot.lanes.listed[plot.visible[single.lane]].branch.resource is None:  # its bar would strike it out
                    painter.fillRect(QRectF(box.left() - 2, box.top() + 6, wanted + 2, 6), theme.ink(theme.PANEL))
                write(painter, box, name, theme.MUTED if single.lit else theme.FAINT, small)
    _paint_pointer(plot, painter)
    handles.paint_flags(painter, plot.handles, plot.held if plot.hasFocus() else None)
    painter.setClipRect(plot.area)
    _paint_chain(plot, painter)
    _paint_likely(plot, painter)
    _paint_attempt(plot, painter)
    if event := plot.investigation.selected_event:
        painter.setPen(QPen(theme.ink(theme.TEXT), 1.5))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        x = plot.x_of(plot.document.time_of(event))
        for box in filter(None, map(plot.box_of, plot.lanes.positions_of(event))):
            painter.drawRoundedRect(QRectF(x - 3.5, box.center().y() - 8, 8, 16), 2, 2)


def _paint_chain(plot: Plot, painter: QPainter) -> None:
    """A diamond in each lane of the lineage's events, on a line that shows where those lanes are out of sight."""
    times = ((event, plot.document.time_of(event)) for event in plot.investigation.chain)
    placed = [(event, round(plot.x_of(time))) for event, time in times if 0 <= plot.span.share(time) <= 1]
    for x in {x for _, x in placed}:
        painter.fillRect(QRectF(x, TOP, 1, plot.height()), theme.ink(theme.CHAIN, 0.3))
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(theme.ink(theme.PANEL))
    painter.setBrush(theme.ink(theme.CHAIN))
    for x, position in {(x, position) for event, x in placed for position in plot.lanes.positions_of(event)}:
        if box := plot.box_of(position):
            corners = ((-5, 0), (0, -7), (5, 0), (0, 7))
            painter.drawPolygon([QPointF(x + 0.5 + across, box.center().y() + down) for across, down in corners])
    painter.restore()


def _paint_likely(plot: Plot, painter: QPainter) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(theme.ink(theme.BEGIN))
    for event in plot.likely:
        x = plot.x_of(plot.document.time_of(event))
        painter.drawPolygon([QPointF(x - 4, TOP), QPointF(x + 4, TOP), QPointF(x, TOP + 6)])


def _tag(painter: QPainter, x: float, top: float, text: str, colour: theme.Colour, within: QRectF) -> None:
    """A label that is centred on x, as far as there is room."""
    font = theme.font(larger=-1)
    box = QRectF(0, top, QFontMetrics(font).horizontalAdvance(text) + 12, 16)
    box.moveLeft(max(min(x - box.width() / 2, within.right() - box.width()), within.left()))
    painter.setPen(theme.ink(colour, 0.6))
    painter.setBrush(theme.ink(theme.RAISED))
    painter.drawRoundedRect(box, 3, 3)
    write(painter, box, text, colour, font, _CENTRED)


def _paint_attempt(plot: Plot, painter: QPainter) -> None:
    if (position := plot.investigation.attempt_position) is None:
        return
    x, area = plot.x_of(plot.document.time_of(position.event)), plot.area
    text = f"attempt {position.number} {'is here' if position.running else 'got this far'}"
    text = "◂ " * (x < area.left()) + text + " ▸" * (x > area.right())
    _tag(painter, x, area.bottom() - 18, text, theme.BLUE, area)


def _paint_pointer(plot: Plot, painter: QPainter) -> None:
    if plot.hover is None or not plot.area.contains(plot.hover) or not len(plot.document.index):
        return
    x = plot.hover.x()
    painter.fillRect(QRectF(round(x), AXIS_PIXELS, 1, plot.height()), theme.ink(theme.MUTED, 0.35))
    time = plot.document.origin + int(plot.time_at(x))
    _tag(painter, x, 0.5, plot.investigation.clock.tick(time, 6), theme.TEXT, plot.area)
