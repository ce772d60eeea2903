"""The paper's Fig. 9(c): the recorded zones above an attempt's calls, with a line from each call to its zone."""

from bisect import bisect_right

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QFontMetrics, QPainter, QPen
from PySide6.QtWidgets import QScrollBar

from c2sr.gui import theme
from c2sr.gui.attempts import explanations
from c2sr.gui.attempts.adjuster import Adjuster
from c2sr.gui.attempts.axis import Axis
from c2sr.gui.widgets.canvas import Canvas, write
from c2sr.reconstruct.results import Choice, Timeline, Verdict

_LEFT, _RIGHT, _TOP = 80, 4, 6
_LINE = 14
_TALLEST = 230
_DOT, _REACH = 5, 10
_EDGE_REACH = 5
_CENTRED = Qt.AlignmentFlag.AlignHCenter


def _short(nanoseconds: int) -> str:
    """In milliseconds, to four digits."""
    return f"{nanoseconds / 1e6:.{min(max(10 - len(str(abs(nanoseconds))), 0), 3)}f}"


class Figure(Canvas):
    def __init__(self, adjuster: Adjuster) -> None:
        super().__init__()
        self.adjuster = adjuster
        self.scroller = QScrollBar(Qt.Orientation.Horizontal)
        self.scroller.setSingleStep(20)
        self.scroller.hide()
        self.timeline: Timeline | None = None
        self.axis: Axis | None = None
        self.empty = ""
        self.edge: int | None = None  # the index of the zone whose start is chosen, in place of a call
        self.pointer: QPointF | None = None  # where a call is being dragged
        self._width = 0
        self._revealed: Choice | None = None
        self.add_layer(self._draw)
        self.scroller.valueChanged.connect(lambda: self.viewport().update())
        adjuster.changed.connect(self.arrange)

    def minimumSizeHint(self) -> QSize:
        return QSize(200, 40)

    def arrange(self) -> None:
        timeline, width = self.adjuster.timeline, self.viewport().width() - _LEFT - _RIGHT
        if timeline is not self.timeline or width != self._width:
            self.edge = self.edge if timeline is self.timeline else None
            self.timeline, self._width, self.axis = timeline, width, None
            if timeline:
                measure = QFontMetrics(theme.font(larger=-1)).horizontalAdvance
                last_zone, last_call = timeline.zones[-1], timeline.calls[-1]
                zone_room = max(map(measure, (f"TZ{last_zone.zone}", _short(last_zone.delta_ns)))) + 10
                call_room = max(map(measure, (f"t{last_call.call}⚑", _short(last_call.delta_ns)))) + 4
                self.axis = Axis(timeline, width, zone_room, call_room)
            self.scroller.setPageStep(max(width, 1))
            self.scroller.setRange(0, round(self.axis.width - width) if self.axis else 0)
            self.scroller.setVisible(self.scroller.maximum() > 0)
        if timeline and (call := self.adjuster.call) and call is not self._revealed:
            self._revealed = call
            self.reveal(self.dot(timeline.calls.index(call)).x())
        super().arrange()

    def reveal(self, x: float) -> None:
        if not _LEFT <= x <= _LEFT + self._width:
            self.scroller.setValue(round(x - self.origin - self._width / 2))

    @property
    def origin(self) -> float:
        return _LEFT - self.scroller.value()

    @property
    def _band(self) -> QRectF:
        return QRectF(0, _TOP, self.viewport().width(), 2 * _LINE + 6)

    def starts(self) -> list[float]:
        """Of each zone as it has been moved, and then the end of the last."""
        assert self.timeline and self.axis
        moved, zones = self.adjuster.edits.edges, zip(self.timeline.zones, self.axis.zones, strict=True)
        xs = [self.axis.x_of(moved[zone.event]) if zone.event in moved else x for zone, x in zones]
        return [self.origin + x for x in (*xs, self.axis.width)]

    def box(self, index: int, starts: list[float] | None = None) -> QRectF:
        left, right = (starts or self.starts())[index : index + 2]
        return QRectF(left, self._band.top(), right - left, self._band.height())

    def dot(self, index: int) -> QPointF:
        assert self.axis
        return QPointF(self.origin + self.axis.calls[index], min(self.viewport().height(), _TALLEST) - 2 * _LINE - 9)

    def call_at(self, point: QPointF) -> int | None:
        """Its label counts too."""
        if not self.timeline or point.y() < self.dot(0).y() - _REACH or point.x() < _LEFT - _REACH:
            return None
        gap, index = min((abs(self.dot(index).x() - point.x()), index) for index in range(len(self.timeline.calls)))
        return index if gap <= _REACH + 4 else None

    def _is_in_band(self, point: QPointF) -> bool:
        return bool(self.timeline) and self._band.adjusted(_LEFT, -4, 0, 4).contains(point)

    def edge_at(self, point: QPointF) -> int | None:
        edges = enumerate(self.starts()[1:-1], 1) if self._is_in_band(point) else ()
        gap, index = min(((abs(x - point.x()), index) for index, x in edges), default=(0.0, None))
        return index if gap <= _EDGE_REACH else None

    def zone_above(self, x: float) -> int:
        return max(bisect_right(self.starts()[:-1], x) - 1, 0)

    def zone_at(self, point: QPointF) -> int | None:
        return self.zone_above(point.x()) if self._is_in_band(point) else None

    def hint_at(self, point: QPointF) -> list[str]:
        if self.timeline is None:
            return []
        if (index := self.call_at(point)) is not None:
            return [*explanations.call(self.timeline, self.timeline.calls[index]), explanations.CALL_KEYS]
        if (index := self.edge_at(point)) is not None:
            return [f"The edge at which TZ{self.timeline.zones[index].zone} starts", explanations.EDGE]
        if (index := self.zone_at(point)) is not None:
            return [*explanations.zone(self.timeline, self.timeline.zones[index]), explanations.ZONE]
        return [explanations.FIGURE, explanations.DELTA]

    def _draw(self, painter: QPainter) -> None:
        timeline, attempt = self.timeline, self.adjuster.attempt
        if timeline is None or attempt is None:
            painter.setPen(theme.ink(theme.MUTED))
            painter.setFont(theme.font())
            room = QRectF(self.viewport().rect()).adjusted(16, 0, -16, 0)
            painter.drawText(room, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.empty)
            return
        small, level, starts = theme.font(larger=-1), self.dot(0).y(), self.starts()
        for top, text, colour in (
            (_TOP + 3, "recorded", theme.MUTED),
            (_TOP + 3 + _LINE, "Δ in ms", theme.FAINT),
            (level - _LINE / 2, f"attempt {attempt.number}", theme.MUTED),
            (level + 7 + _LINE, "Δ in ms", theme.FAINT),
        ):
            write(painter, QRectF(4, top, _LEFT - 8, _LINE), text, colour, small)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        left = _LEFT - (24 if self.scroller.value() == 0 else 2)
        painter.setClipRect(QRectF(left, 0, self.viewport().width(), self.viewport().height()))
        painter.setPen(theme.ink(theme.LINE))
        painter.drawLine(QPointF(_LEFT, level), QPointF(starts[-1], level))
        zones, first = self.adjuster.zones(timeline), self.adjuster.projected()
        self._draw_zones(painter, timeline, starts, set(zones.values()))
        boxes = {zone.zone: self.box(index, starts) for index, zone in enumerate(timeline.zones)}
        for index, call in enumerate(timeline.calls):
            zone, was, colour = zones[call.name], call.zone, theme.BLUE
            if zone == was:
                was = first[call.name].zone if call.name in first else was
                colour = theme.GREEN if attempt.verdict == Verdict.CONSISTENT and zone != was else theme.PINK
            self._draw_link(painter, self.dot(index), boxes.get(zone or 0), boxes.get(was or 0), colour)
            self._draw_call(painter, self.dot(index), call, colour)

    def _draw_zones(self, painter: QPainter, timeline: Timeline, starts: list[float], used: set[int | None]) -> None:
        small, moved, call = theme.font(larger=-1), self.adjuster.edits.edges, self.adjuster.call
        target = self.adjuster.zones(timeline)[call.name] if call and self.edge is None else None
        for index, zone in enumerate(timeline.zones):
            box = self.box(index, starts).adjusted(1, 0, -1, 0)
            if box.right() < 0 or box.left() > self.viewport().width():
                continue
            painter.setPen(QPen(theme.ink(theme.BLUE), 1.5) if zone.zone == target else Qt.PenStyle.NoPen)
            painter.setBrush(theme.ink(theme.Colour.PINK_TINT, 1 if zone.zone in used else 0.45))
            painter.drawRoundedRect(box, 3, 3)
            left = max(box.x(), _LEFT) + 5  # a zone that is scrolled half out of sight keeps its name
            line = QRectF(left, box.y() + 3, max(box.right() - left - 1, 0), _LINE)
            write(painter, line, f"TZ{zone.zone}", theme.TEXT, small)
            delta = _short(moved.get(zone.event, zone.delta_ns))
            if painter.fontMetrics().horizontalAdvance(delta) < line.width():
                write(
                    painter, line.translated(0, _LINE), delta, theme.BLUE if zone.event in moved else theme.MUTED, small
                )
        for index, zone in enumerate(timeline.zones[1:], 1):
            is_lit = index == self.edge or zone.event in moved
            reach = self._band.height() / 2 + 3 if is_lit else 5
            painter.setPen(QPen(theme.ink(theme.BLUE if is_lit else theme.MUTED), 2 + (index == self.edge)))
            middle = QPointF(starts[index], self._band.center().y())
            painter.drawLine(middle - QPointF(0, reach), middle + QPointF(0, reach))
            if is_lit:
                painter.setPen(QPen(theme.ink(theme.BLUE), 1, Qt.PenStyle.DotLine))
                painter.drawLine(middle, QPointF(starts[index], self.dot(0).y() + _DOT))

    def _draw_link(
        self, painter: QPainter, dot: QPointF, box: QRectF | None, former: QRectF | None, colour: theme.Colour
    ) -> None:
        def foot(box: QRectF) -> QPointF:
            inset = min(box.width() / 2, 16)
            return QPointF(min(max(dot.x(), box.left() + inset), box.right() - inset), box.bottom())

        if former and former is not box:
            painter.setPen(QPen(theme.ink(theme.RED), 1, Qt.PenStyle.DashLine))
            painter.drawLine(foot(former), dot)
        if box:
            painter.setPen(QPen(theme.ink(theme.MUTED), 1) if former is box else QPen(theme.ink(colour), 2))
            painter.drawLine(foot(box), dot)

    def _draw_call(self, painter: QPainter, dot: QPointF, call: Choice, colour: theme.Colour) -> None:
        is_pinned, is_chosen = call.name in self.adjuster.edits.pins, call is self.adjuster.call and self.edge is None
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.ink(colour))
        if is_pinned:
            painter.drawRect(QRectF(dot.x() - _DOT, dot.y() - _DOT, 2 * _DOT, 2 * _DOT))
        else:
            painter.drawEllipse(dot, _DOT, _DOT)
        if is_chosen and self.pointer is not None:
            painter.setBrush(theme.ink(theme.BLUE, 0.6))
            painter.drawEllipse(self.pointer, _DOT, _DOT)
        if is_chosen:
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(QPen(theme.ink(theme.TEXT if self.hasFocus() else theme.FAINT), 1.5))
            painter.drawEllipse(dot, _DOT + 3.5, _DOT + 3.5)
        line, small = QRectF(dot.x() - 60, dot.y() + 8, 120, _LINE), theme.font(larger=-1)
        write(painter, line, f"t{call.call}{'⚑' * is_pinned}", theme.BLUE if is_pinned else theme.TEXT, small, _CENTRED)
        write(painter, line.translated(0, _LINE - 1), _short(call.delta_ns), theme.MUTED, small, _CENTRED)
