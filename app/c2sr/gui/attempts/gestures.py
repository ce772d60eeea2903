"""Moving calls and edges in the figure, with the mouse and with keys."""

from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QContextMenuEvent, QFocusEvent, QKeyEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QMenu

from c2sr.gui.attempts.adjuster import Adjuster
from c2sr.gui.attempts.figure import Figure
from c2sr.gui.context import event_menu
from c2sr.gui.investigation import Investigation

Key = Qt.Key
_STEPS = {Key.Key_Left: -1, Key.Key_Right: 1}
_OWN_KEYS = (*_STEPS, Key.Key_Up, Key.Key_Down, Key.Key_P)
_DRAG_PIXELS = 4
_NARROWEST_ZONE = 6
_PAST_A_CALL = 7


class AdjustableFigure(Figure):
    def __init__(self, investigation: Investigation, adjuster: Adjuster) -> None:
        super().__init__(adjuster)
        self._investigation = investigation
        self._pressed: QPointF | None = None  # where a call or an edge was taken hold of
        self._dragging = False
        self._starts: list[float] = []  # of the zones on the axis, before the move that is under way
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Timeline projection")
        self.viewport().setMouseTracking(True)
        adjuster.picked.connect(self._let_go)

    def _let_go(self) -> None:
        self._pressed, self._dragging, self.pointer = None, False, None
        self.viewport().update()

    def _choose(self, call: int | None, edge: int | None = None) -> None:
        if self.timeline:
            self.edge, self._starts = edge, [x - self.origin for x in self.starts()]
            self.adjuster.look_at(self.timeline, "" if call is None else self.timeline.calls[call].name)

    def _try_edge(self, index: int, x: float) -> None:
        """An edge pushes those that are in its way."""
        assert self.axis
        starts, last = self._starts, len(self._starts) - 1
        x = min(
            max(x - self.origin, starts[0] + _NARROWEST_ZONE * index), starts[-1] - _NARROWEST_ZONE * (last - index)
        )
        places = {other: x + _NARROWEST_ZONE * (other - index) for other in range(1, last)}
        pushed = {other: at for other, at in places.items() if (at - starts[other]) * (other - index) >= 0}
        self.adjuster.try_edges({other: self.axis.delta_at(at) for other, at in pushed.items()})

    def _keep(self) -> None:
        if self.timeline and self.edge is not None:
            self.adjuster.keep(f"moving the edge of TZ{self.timeline.zones[self.edge].zone}")
        elif call := self.adjuster.call:
            self.adjuster.keep(f"moving t{call.call}")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = event.position()
        if event.button() != Qt.MouseButton.LeftButton or not self.timeline:
            return
        call, edge, zone = self.call_at(point), self.edge_at(point), self.zone_at(point)
        if call is not None or edge is not None:
            self._choose(call, edge)
            self._pressed = point
        elif zone is not None:
            self._investigation.select_id(self.timeline.zones[zone].event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point, shapes = event.position(), Qt.CursorShape
        if self._pressed is None or not self.timeline:
            shape = shapes.ArrowCursor if self.edge_at(point) is None else shapes.SplitHCursor
            self.viewport().setCursor(shape if self.call_at(point) is None else shapes.OpenHandCursor)
            return
        self._dragging |= (point - self._pressed).manhattanLength() >= _DRAG_PIXELS
        if self._dragging and self.edge is not None:
            self._try_edge(self.edge, point.x())
        elif self._dragging and (call := self.adjuster.call):
            self.pointer = point
            self.adjuster.try_call(call.name, self.timeline.zones[self.zone_above(point.x())].zone)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            if self._dragging:
                self._keep()
            self._let_go()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (call := self.call_at(event.position())) is not None:
            self._choose(call)
            self.adjuster.toggle_pin()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.scroller.setValue(self.scroller.value() - (event.angleDelta().y() or event.angleDelta().x()) // 2)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        point, by_mouse = QPointF(event.pos()), event.reason() == QContextMenuEvent.Reason.Mouse
        if self.timeline and by_mouse and (zone := self.zone_at(point)) is not None:
            if recorded := self._investigation.model.find_event(self.timeline.zones[zone].event):
                event_menu(self, self._investigation, recorded).popup(event.globalPos())
            return
        if by_mouse:
            self._choose(self.call_at(point))
        if call := self.adjuster.call:
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            text = f"{'Unpin' if call.name in self.adjuster.edits.pins else 'Pin'} t{call.call}"
            menu.addAction(text, self.adjuster.toggle_pin).setEnabled(self.adjuster.can_pin)
            menu.popup(event.globalPos())

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        if event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason):
            self.start_somewhere()

    def start_somewhere(self) -> None:
        """So that the keys have something to move."""
        if self.edge is None and self.adjuster.call is None:
            self._choose(0)

    def _is_own(self, event: QKeyEvent) -> bool:
        plain = not event.modifiers() & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier)
        return plain and (event.key() in _OWN_KEYS or (event.key() == Key.Key_Escape and self._dragging))

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride and self._is_own(event):
            event.accept()
            return True
        return bool(super().event(event))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        timeline, call, key = self.timeline, self.adjuster.call, Key(event.key())
        if not timeline or not self._is_own(event):
            event.ignore()
        elif key == Key.Key_Escape:
            self._let_go()
            self.adjuster.drop()
        elif key == Key.Key_P:
            self.adjuster.toggle_pin()
        elif key == Key.Key_Up and call and len(timeline.zones) > 1:
            self._choose(None, max(self.zone_above(self.dot(timeline.calls.index(call)).x()), 1))
        elif key == Key.Key_Down and self.edge is not None:
            x = self.starts()[self.edge]
            self._choose(min(range(len(timeline.calls)), key=lambda index: abs(self.dot(index).x() - x)))
        elif key in _STEPS and event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._shift(_STEPS[key])
        elif self.edge is not None:
            self._choose(None, min(max(self.edge + _STEPS.get(key, 0), 1), len(timeline.zones) - 1))
        else:
            index = timeline.calls.index(call) + _STEPS.get(key, 0) if call else 0
            self._choose(min(max(index, 0), len(timeline.calls) - 1))
        if self.timeline and self.edge is not None:
            self.reveal(self.starts()[self.edge])

    def _shift(self, step: int) -> None:
        """A call goes to the next zone, and an edge past the next call."""
        assert self.timeline
        timeline, numbers = self.timeline, [zone.zone for zone in self.timeline.zones]
        if self.edge is not None:
            self._choose(None, self.edge)
            x = self.starts()[self.edge]
            ahead = [dot for index in range(len(timeline.calls)) if step * ((dot := self.dot(index).x()) - x) >= 0]
            if ahead:
                self._try_edge(self.edge, ahead[0 if step > 0 else -1] + step * _PAST_A_CALL)
                self._keep()
        elif call := self.adjuster.call:
            zone = self.adjuster.zones(timeline)[call.name]
            index = (numbers.index(zone) if zone and zone in numbers else len(numbers)) + step
            if 0 <= index < len(numbers):
                self.adjuster.move_call(call, numbers[index])
