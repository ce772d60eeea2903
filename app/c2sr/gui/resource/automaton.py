"""One conversation's automaton, drawn from top to bottom."""

from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QWheelEvent
from PySide6.QtWidgets import QApplication, QScrollBar

from c2sr.gui import theme
from c2sr.gui.widgets.canvas import Canvas, write

_X, _TOP, _PITCH, _RADIUS = 32, 20, 54, 13
_LABEL_X = 56


class Step(NamedTuple):
    transition: str
    state: str


class Part(NamedTuple):
    """A step's transition, which holds what was sent, or its state, which holds what came back."""

    step: int
    sent: bool


class Automaton(Canvas):
    picked = Signal(object)  # a Part

    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.chosen: Part | None = None
        self._note = ""
        self.scrollbar = QScrollBar()
        self.scrollbar.setSingleStep(_PITCH // 3)
        self._graph = pg.GraphItem()
        self.add_layer(self._paint_choice)
        self.add(self._graph)
        self.add_layer(self._paint_labels)
        self.scrollbar.valueChanged.connect(self.arrange)

    def show_steps(self, steps: list[Step], note: str = "") -> None:
        """`note` stands in for the steps if there are none."""
        self.steps, self.chosen, self._note = steps, None, note
        self.scrollbar.setValue(0)
        self.arrange()

    def choose(self, part: Part) -> None:
        self.chosen = part
        if not 0 <= self.point_of(part).y() - _RADIUS <= self.height() - 2 * _RADIUS:
            self.scrollbar.setValue((part.step + 1) * _PITCH - self.height() // 2)
        self.arrange()

    def _y(self, state: float) -> float:
        return _TOP + state * _PITCH - self.scrollbar.value()

    def point_of(self, part: Part) -> QPointF:
        return QPointF(_X, self._y(part.step + (0.5 if part.sent else 1)))

    def _part_at(self, point: QPointF) -> Part | None:
        step, is_state = divmod(round(2 * (point.y() - self._y(0)) / _PITCH) - 1, 2)
        return Part(step, not is_state) if 0 <= step < len(self.steps) else None

    def _visible(self) -> range:
        """The states on screen, and one beyond at each end. State 0 is the start."""
        first = max((self.scrollbar.value() - _TOP) // _PITCH, 0)
        return range(first, min(first + self.height() // _PITCH + 3, len(self.steps) + 1) if self.steps else 0)

    def arrange(self) -> None:
        self.scrollbar.setPageStep(self.height())
        self.scrollbar.setMaximum(max(2 * _TOP + len(self.steps) * _PITCH - self.height(), 0))
        self.scrollbar.setEnabled(self.scrollbar.maximum() > 0)
        states = self._visible()
        self._graph.setVisible(len(states) > 1)
        if len(states) > 1:
            fills = [theme.ORANGE if self.chosen == Part(state - 1, False) else theme.PANEL for state in states]
            self._graph.setData(
                pos=np.array([(_X, self._y(state)) for state in states], np.float64),
                adj=np.array([(at, at + 1) for at in range(len(states) - 1)]),
                pen=pg.mkPen(theme.ink(theme.MUTED), width=1.5),
                size=2 * _RADIUS,
                symbolPen=pg.mkPen(theme.ink(theme.ORANGE), width=1.3),
                symbolBrush=[pg.mkBrush(theme.ink(fill)) for fill in fills],
                antialias=True,
            )
        super().arrange()

    def _label_box(self, part: Part) -> QRectF:
        return QRectF(_LABEL_X, self.point_of(part).y() - 10, self.width() - _LABEL_X - 6, 20)

    def _paint_choice(self, painter: QPainter) -> None:
        if self.chosen:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.ink(theme.SELECTED))
            painter.drawRoundedRect(self._label_box(self.chosen).adjusted(-5, 0, 4, 0), 3, 3)

    def _paint_labels(self, painter: QPainter) -> None:
        centred = Qt.AlignmentFlag.AlignHCenter
        if not self.steps:
            write(painter, QRectF(self.rect()), self._note, theme.MUTED, theme.font(), centred)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for state in self._visible():
            y, arrived, left = self._y(state), Part(state - 1, False), Part(state - 1, True)
            circle = QRectF(_X - 2 * _RADIUS, y - _RADIUS, 4 * _RADIUS, 2 * _RADIUS)
            ink = theme.ON_COLOUR if self.chosen == arrived else theme.TEXT
            write(painter, circle, str(state or "S"), ink, theme.font(bold=True, larger=-1 - 2 * (state > 99)), centred)
            if not state:
                write(painter, self._label_box(arrived), "start", theme.FAINT, theme.font())
                continue
            tip = y - _RADIUS - 1
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.ink(theme.ORANGE if self.chosen == left else theme.MUTED))
            painter.drawPolygon([QPointF(_X, tip), QPointF(_X - 4.5, tip - 8), QPointF(_X + 4.5, tip - 8)])
            step, ink = self.steps[state - 1], theme.TEXT if self.chosen == left else theme.MUTED
            write(painter, self._label_box(left), step.transition, ink, theme.monospace(-1))
            write(painter, self._label_box(arrived), step.state, theme.TEXT, theme.font())

    def hint_at(self, point: QPointF) -> list[str]:
        part = self._part_at(point)
        if part is None:
            return []
        step = self.steps[part.step]
        return [f"Sent: {step.transition}" if part.sent else f"Received: {step.state}"]

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        on_part = self._part_at(event.position()) is not None
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor if on_part else Qt.CursorShape.ArrowCursor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if part := self._part_at(event.position()):
            self.picked.emit(part)

    def wheelEvent(self, event: QWheelEvent) -> None:
        QApplication.sendEvent(self.scrollbar, event)
