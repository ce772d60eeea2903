"""What the mouse does on the lanes."""

import math
from dataclasses import dataclass

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QContextMenuEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication

from c2sr.gui.context import event_menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.timeline.handles import MEANINGS, Handle, handle_at
from c2sr.gui.timeline.plot import GUTTER, INDENT, Plot
from c2sr.gui.timeline.raster import LANE_PIXELS
from c2sr.gui.timeline.span import TimeSpan
from c2sr.model.entities import Event
from c2sr.model.summary import describe_event, summarise
from c2sr.text import moment

_PICK_PIXELS = 5
NOTCH = 120
_ZOOM_PER_NOTCH = 0.75
_GAPS_IN_A_HINT = 3
_ALWAYS = TimeSpan(-math.inf, math.inf)


@dataclass
class _Press:
    point: QPointF
    span: TimeSpan
    first_lane: int
    handle: Handle | None
    dragging: bool = False


class LanesView(Plot):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__(investigation)
        self._press: _Press | None = None
        self.setMinimumSize(GUTTER + 160, 100)
        investigation.selected.connect(self._follow_selection)

    def zoom(self, notches: float, share: float = 0.5) -> None:
        self.show_span(self.span.zoomed(_ZOOM_PER_NOTCH**notches, share))

    def _follow_selection(self) -> None:
        event, resource = self.investigation.selected_event, self.investigation.selected_resource
        if event and not 0 <= self.span.share(time := self.document.time_of(event)) <= 1:
            self.show_span(self.span.shifted(time - self.span.at(0.5)))
        if resource and self._press is None and (event is None or resource in (event.resource, event.source)):
            self.reveal_lane(self.document.outline.of_resource[resource.index])
        self.viewport().update()

    def _around(self, x: float) -> TimeSpan:
        return TimeSpan(self.time_at(x - _PICK_PIXELS), self.time_at(x + _PICK_PIXELS))

    def _event_at(self, point: QPointF) -> Event | None:
        lane = self.lane_at(point.y())
        if lane is None or not lane.has_marks or point.x() < GUTTER:
            return None
        row = self.lanes.nearest(lane.branch, self.time_at(point.x()), self._around(point.x()))
        return None if row is None else self.document.model.events[row]

    def _snap(self, handle: Handle, point: QPointF, grabbed: QPointF) -> None:
        lane, x = self.lane_at(point.y()), point.x()
        if point.y() < self.area.top() and handle.x is not None:
            x += handle.x - grabbed.x()  # a flag is held some way from its pole
        time = self.time_at(min(max(x, GUTTER), self.area.right()))
        everything = self.document.outline.processes
        own = [(lane.branch, self.span)] if lane and lane.has_marks else []
        for branch, within in (*own, (everything, self.span), (everything, _ALWAYS)):
            if (row := self.lanes.nearest(branch, time, within)) is not None:
                self.pointed = branch if own and branch is own[0][0] else None
                self.investigation.set_edge(handle.edge, self.document.model.events[row].id)
                break
        self.viewport().update()

    def _click(self, point: QPointF) -> None:
        lane = self.lane_at(point.y())
        if lane is None:
            return
        branch = lane.branch
        if event := self._event_at(point):
            self.investigation.select_event(event, branch.resource)
        elif point.x() >= GUTTER:
            return
        elif branch.is_group or (branch.children and point.x() < 10 + (lane.depth + 1) * INDENT):
            self.lanes.toggle(lane)
            self.arrange()
        elif branch.resource:
            self.investigation.select_resource(branch.resource)
        elif branch.process:
            self.investigation.select_process(branch.process)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            point = event.position()
            self._press = _Press(point, self.span, self.scrollbar.value(), handle_at(self.handles, point))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point, press = event.position(), self._press
        if press is None:
            on_handle = handle_at(self.handles, point) is not None
            self.viewport().setCursor(Qt.CursorShape.SizeHorCursor if on_handle else Qt.CursorShape.ArrowCursor)
            return
        moved = point - press.point
        press.dragging |= moved.manhattanLength() >= QApplication.startDragDistance() / 2
        if press.dragging and press.handle:
            self._snap(press.handle, point, press.point)
        elif press.dragging:
            self.viewport().setCursor(Qt.CursorShape.ClosedHandCursor)
            self.scrollbar.setValue(press.first_lane - int(moved.y() / LANE_PIXELS))
            self.show_span(press.span.shifted(-moved.x() * press.span.length / self.area.width()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        press = self._press
        if press is None or event.button() != Qt.MouseButton.LeftButton:
            return
        if press.handle and (press.dragging or press.handle.flag.contains(press.point)):
            if held := self.investigation.edge(press.handle.edge):
                self.investigation.select_event(held)
        elif not press.dragging:
            self._click(press.point)
        self._press = self.pointed = None
        self.viewport().unsetCursor()
        self.viewport().update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        across, up = event.angleDelta().x() / NOTCH, event.angleDelta().y() / NOTCH
        if event.position().x() < GUTTER or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            QApplication.sendEvent(self.scrollbar, event)
        elif abs(across) > abs(up):
            self.show_span(self.span.shifted(-across * self.span.length / 10))
        else:
            self.zoom(up, self.span.share(self.time_at(event.position().x())))
        event.accept()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if found := self._event_at(QPointF(event.pos())):
            self.investigation.select_event(found)
            event_menu(self, self.investigation, found).popup(event.globalPos())

    def hint_at(self, point: QPointF) -> list[str]:
        handle, lane = handle_at(self.handles, point), self.lane_at(point.y())
        if handle:
            advice = "Drag it into a lane to snap to that lane's events."
            return [f"{handle.edge}, {MEANINGS[handle.edge]}", describe_event(handle.event), advice]
        if point.x() < GUTTER:
            return [lane.branch.title, lane.branch.detail] if lane else []
        event, gaps = self._event_at(point), self.gaps_within(self._around(point.x()))[:_GAPS_IN_A_HINT]
        lines = [describe_event(event), summarise(event), moment(event.time)] if event else []
        return lines + [f"Gap: {self.document.model.gaps[index].message}" for index in gaps]
