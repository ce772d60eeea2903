"""What the mouse and the keys do on the lanes."""

from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QContextMenuEvent, QFocusEvent, QKeyEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication

from c2sr.errors import Error
from c2sr.gui.context import event_menu, subject_menu
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.outline import Branch
from c2sr.gui.timeline import decor, drags
from c2sr.gui.timeline.handles import MEANINGS, Handle, bridge, handle_at
from c2sr.gui.timeline.lanes import Lane
from c2sr.gui.timeline.plot import AXIS_PIXELS, GUTTER, INDENT, Plot
from c2sr.gui.timeline.span import TimeSpan
from c2sr.model.entities import Event
from c2sr.model.summary import describe_event, result_text
from c2sr.text import count

NOTCH = 120
_PICK_PIXELS = 5
_ZOOM_PER_NOTCH = 0.75
_GAPS_IN_A_HINT = 3
_Key, _Cursor = Qt.Key, Qt.CursorShape
_ACROSS = {_Key.Key_Left: -1, _Key.Key_Right: 1}


@dataclass
class _Press:
    point: QPointF
    handle: Handle | None
    drag: drags.Drag
    dragging: bool = False


class LanesView(Plot):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__(investigation)
        self._press: _Press | None = None
        self.add_layer(partial(decor.paint_behind, self))
        self.add_marks()
        self.add_layer(partial(decor.paint_in_front, self))
        self.setMinimumSize(GUTTER + 160, 100)
        self.setAccessibleName("Timeline")
        investigation.selected.connect(self._follow_selection)

    def zoom(self, notches: float, share: float | None = None) -> None:
        """By default round the pointer, or else the selected event, or else the middle."""
        event = self.investigation.selected_event
        pointed = self.span.share(self.time_at(self.hover.x())) if self.hover else None
        selected = self.span.share(self.document.time_of(event)) if event else None
        shares = (each for each in (share, pointed, selected) if each is not None and 0 <= each <= 1)
        self.show_span(self.span.zoomed(_ZOOM_PER_NOTCH**notches, next(shares, 0.5)))

    def pan(self, share: float) -> None:
        self.show_span(self.span.shifted(share * self.span.length))

    def hold(self, edge: Edge) -> None:
        """From now on the arrow keys move this handle."""
        self.held = edge
        self.setFocus()
        if event := self.investigation.edge(edge):
            self.investigation.select_event(event)
            self._bring_into_sight(event)
        self.viewport().update()

    def toggle_pin(self, branch: Branch) -> None:
        self.lanes.toggle_pin(branch)
        self.arrange()

    def _bring_into_sight(self, event: Event) -> None:
        if not 0 <= self.span.share(time := self.document.time_of(event)) <= 1:
            self.show_span(self.span.shifted(time - self.span.at(0.5)))

    def _follow_selection(self) -> None:
        event, resource, process, _ = self.investigation.selection
        if event:
            self._bring_into_sight(event)
        own = resource if event is None or resource in (event.resource, event.source) else None
        lane = self.lanes.position(self.current) if self.current else None
        if self._press is None and (event is None or lane not in self.lanes.positions_of(event) or not self.hasFocus()):
            self.current = self.lanes.branch_of(own, process)
            self.reveal_lane(self.current if own else None)
        self.viewport().update()

    def _around(self, x: float, pixels: float = _PICK_PIXELS) -> TimeSpan:
        return TimeSpan(self.time_at(x - pixels), self.time_at(x + pixels))

    def _event_at(self, point: QPointF) -> Event | None:
        lane = self.lane_at(point.y())
        if lane is None or not lane.has_marks or point.x() < GUTTER:
            return None
        return self.marks.nearest(lane.branch, self.time_at(point.x()), self._around(point.x()))

    def _fold(self, lane: Lane, is_open: bool) -> None:
        if lane.branch.has_children and not lane.pinned:
            self.lanes.set_open(lane.branch, is_open)
            self.arrange()

    def _choose(self, lane: Lane) -> None:
        branch = lane.branch
        if branch.resource:
            self.investigation.select_resource(branch.resource)
        elif branch.process:
            self.investigation.select_process(branch.process)
        else:
            self._fold(lane, not lane.open)
        self.current = branch

    def _click(self, point: QPointF) -> None:
        if (lane := self.lane_at(point.y())) is None:
            return
        self.current = lane.branch
        if event := self._event_at(point):
            self.investigation.select_event(event, lane.branch.resource)
        elif point.x() >= GUTTER:
            return
        elif point.x() >= GUTTER - decor.PIN_PIXELS:
            self.toggle_pin(lane.branch)
        elif lane.branch.has_children and point.x() < 10 + (lane.depth + 1) * INDENT:
            self._fold(lane, not lane.open)
        else:
            self._choose(lane)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            event.ignore()  # the window takes back and forward
            return
        point = event.position()
        handle, marking = handle_at(self.handles, point), event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if handle:
            drag = drags.move_handle(self, point, handle)
        elif bridge(self.handles).contains(point):
            drag = drags.move_scene(self, point)
        elif point.x() >= GUTTER and (marking or point.y() < AXIS_PIXELS):
            drag = drags.mark_scene(self, point)
        else:
            drag = drags.pan(self, point)
        self._press, self.held = _Press(point, handle, drag), None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point, press = event.position(), self._press
        self.hover = point
        if press is None:
            on_bridge = _Cursor.OpenHandCursor if bridge(self.handles).contains(point) else _Cursor.ArrowCursor
            self.viewport().setCursor(_Cursor.SizeHorCursor if handle_at(self.handles, point) else on_bridge)
        else:
            press.dragging |= (point - press.point).manhattanLength() >= QApplication.startDragDistance() / 2
            if press.dragging:
                self.viewport().setCursor(_Cursor.SizeHorCursor if press.handle else _Cursor.ClosedHandCursor)
                press.drag(point)
        self.viewport().update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        press = self._press
        if press is None or event.button() != Qt.MouseButton.LeftButton:
            return
        if press.handle and (press.dragging or press.handle.flag.contains(press.point)):
            self.hold(press.handle.edge)
        elif not press.dragging:
            self._click(press.point)
        self._press = self.pointed = None
        self.viewport().unsetCursor()
        self.viewport().update()

    def leaveEvent(self, event: QEvent) -> None:
        self.hover = None
        self.viewport().update()

    def focusInEvent(self, event: QFocusEvent) -> None:
        self.current = self.current or next((lane.branch for lane in self.lanes.listed), None)
        self.viewport().update()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.viewport().update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        across, up = event.angleDelta().x() / NOTCH, event.angleDelta().y() / NOTCH
        if event.position().x() < GUTTER or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            QApplication.sendEvent(self.scrollbar, event)
        elif abs(across) > abs(up):
            self.pan(-across / 10)
        else:
            self.zoom(up, self.span.share(self.time_at(event.position().x())))
        event.accept()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, position = _Key(event.key()), self.lanes.position(self.current) if self.current else None
        lane = None if position is None else self.lanes.listed[position]
        down = {_Key.Key_Up: -1, _Key.Key_Down: 1, _Key.Key_PageUp: -self.page, _Key.Key_PageDown: self.page}
        if key in _ACROSS and self.held:
            same_resource = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            self.investigation.nudge(self.held, _ACROSS[key], same_resource)
            self.hold(self.held)
        elif key in down and self.lanes.listed:
            self.held = None
            self._step_down(position, down[key])
        elif key in _ACROSS and lane:
            self._step_across(lane, _ACROSS[key])
        elif key in (_Key.Key_Return, _Key.Key_Enter) and lane and not self.held:
            self._choose(lane)
        elif key == _Key.Key_Space and lane:
            self._fold(lane, not lane.open)
        elif key in (_Key.Key_Return, _Key.Key_Enter):
            self.held = None
        else:
            event.ignore()
        self.viewport().update()

    def _step_down(self, position: int | None, steps: int) -> None:
        listed, pinned = self.lanes.listed, self.lanes.pinned
        at = min(max((-1 if position is None else position) + steps, 0), len(listed) - 1)
        while listed[at].branch in pinned and not listed[at].pinned and 0 < at < len(listed) - 1:
            at += 1 if steps > 0 else -1  # its pinned copy stands for it
        self.current = listed[at].branch
        self.reveal_lane(self.current)

    def _step_across(self, lane: Lane, step: int) -> None:
        """To the lane's next event or the one before. On a heading, the keys fold and open it."""
        if not lane.has_marks or (lane.branch.is_group and not lane.pinned and step > 0 and not self._is_in(lane)):
            self._fold(lane, step > 0)
            return
        selected = self.investigation.selected_event
        if selected:
            found = self.marks.beside(lane.branch, selected, step)
        else:
            found = self.marks.nearest(lane.branch, self.span.start if step > 0 else self.span.end, self.whole)
        if found:
            self.investigation.select_event(found, lane.branch.resource)
            self.current = lane.branch

    def _is_in(self, lane: Lane) -> bool:
        event = self.investigation.selected_event
        return event is not None and self.lanes.position(lane.branch) in self.lanes.positions_of(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        point, investigation = QPointF(event.pos()), self.investigation
        by_key, lane = event.reason() == QContextMenuEvent.Reason.Keyboard, self.lane_at(point.y())
        found = investigation.selected_event if by_key else self._event_at(point)
        if (branch := self.current if by_key else lane.branch if lane else None) is None:
            return
        if found:
            self.current = branch
            investigation.select_event(found, branch.resource)
            menu = event_menu(self, investigation, found)
        else:
            menu = subject_menu(self, investigation, branch.resource, branch.process)
        menu.addSeparator()
        menu.addAction(
            f"{'Unpin' if branch in self.lanes.pinned else 'Pin'} this lane", partial(self.toggle_pin, branch)
        )
        menu.popup(event.globalPos())

    def hint_at(self, point: QPointF) -> list[str]:
        handle, lane = handle_at(self.handles, point), self.lane_at(point.y())
        if handle and not self._event_at(point):
            advice = "Drag it into a lane to snap to that lane's events. After a click, the arrow keys move it."
            return [f"{handle.edge} is {MEANINGS[handle.edge]}.", describe_event(handle.event), advice]
        if bridge(self.handles).contains(point):
            return ["Drag this to move the whole scene"]
        if point.y() < AXIS_PIXELS and point.x() >= GUTTER:
            return ["Drag along the axis to mark a scene"]
        if lane and GUTTER - decor.PIN_PIXELS <= point.x() < GUTTER:
            return ["Unpin this lane (P)" if lane.branch in self.lanes.pinned else "Pin this lane to the top (P)"]
        if point.x() < GUTTER:
            return [lane.branch.title, self.document.outline.detail(lane.branch)] if lane else []
        event, gaps = self._event_at(point), self.gaps_within(self._around(point.x()))[:_GAPS_IN_A_HINT]
        lines = (
            self._describe(event, len(self.marks.within(lane.branch, self._around(point.x()))))
            if event and lane
            else []
        )
        return lines + [f"Gap: {self.document.model.gaps[index].message}" for index in gaps]

    def _describe(self, event: Event, crowd: int) -> list[str]:
        try:
            summary = self.document.model.summary(event)
        except Error as error:
            summary = str(error)
        outcome = f"{summary}  → {result_text(event)}" if result_text(event) else summary
        others = [f"{count(crowd - 1, 'more event')} under the pointer; zoom in to tell them apart"] * (crowd > 1)
        return [describe_event(event), outcome.strip(), self.investigation.clock.moment(event.time), *others]
