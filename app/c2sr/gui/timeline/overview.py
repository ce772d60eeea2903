"""The whole trace in one strip, with a frame round what the lanes show."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QWheelEvent

from c2sr.clock import Timing
from c2sr.gui import theme
from c2sr.gui.investigation import Edge
from c2sr.gui.timeline.gestures import NOTCH, LanesView
from c2sr.gui.timeline.handles import COLOURS
from c2sr.gui.timeline.plot import GUTTER
from c2sr.gui.widgets.canvas import Canvas, write
from c2sr.text import duration

_HEIGHT, _MARGIN = 34, 5
_NARROWEST_FRAME = 4
_BINS = 300


def _merged(spans: np.ndarray, distance: float) -> list[list[float]]:
    """Those that lie closer than `distance` become one."""
    found: list[list[float]] = []
    for start, end in sorted(spans.tolist()):
        if found and start - found[-1][1] < distance:
            found[-1][1] = max(found[-1][1], end)
        else:
            found.append([start, end])
    return found


class Overview(Canvas):
    def __init__(self, view: LanesView) -> None:
        super().__init__()
        self._view, self._document = view, view.document
        self._held: float | None = None  # how far from the frame's middle, in time
        self._gaps = _merged(view.gap_times, view.whole.length / _BINS)
        self._bars = pg.BarGraphItem(x0=[0], width=1, y0=0, height=[0], pen=pg.mkPen(None))
        self.add(self._bars)
        self.add_layer(self._paint)
        self.setFixedHeight(_HEIGHT)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        view.span_changed.connect(self.viewport().update)
        view.investigation.scene_changed.connect(self.viewport().update)
        view.investigation.chain_changed.connect(self.viewport().update)
        view.investigation.attempt_moved.connect(self.viewport().update)

    def _x_of(self, time: float) -> float:
        return GUTTER + self._view.whole.share(time) * self._view.area.width()

    def _time_at(self, x: float) -> float:
        return self._view.whole.at((x - GUTTER) / self._view.area.width())

    def arrange(self) -> None:
        document = self._document
        counts = np.diff(document.ranks_at(np.linspace(document.first, document.last + 1, _BINS + 1)))
        density = np.sqrt(counts)  # so that a burst does not flatten the rest
        edges = np.linspace(self._x_of(self._document.first), self._x_of(self._document.last), len(density) + 1)
        heights = np.maximum(density / max(density.max(), 1) * (_HEIGHT - 2 * _MARGIN - 2), counts > 0)
        self._bars.setOpts(brush=theme.ink(theme.FAINT))
        self._bars.setOpts(x0=edges[:-1], width=max(edges[1] - edges[0], 1), y0=_HEIGHT - _MARGIN, height=-heights)
        super().arrange()

    def _paint(self, painter: QPainter) -> None:
        if not len(self._document.index):
            return
        length = duration(int(self._document.last - self._document.first))
        text = "whole trace" + f", {length}" * (self._document.model.header.timing != Timing.NONE)
        write(painter, QRectF(10, 0, GUTTER - 20, _HEIGHT), text, theme.MUTED, theme.font(larger=-1))
        left, right = (round(self._x_of(time)) for time in self._view.span)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(theme.ink(theme.BLUE, 0.8))
        painter.setBrush(theme.ink(theme.BLUE, 0.12))
        painter.drawRoundedRect(QRectF(left + 0.5, 3.5, max(right - left - 1, _NARROWEST_FRAME), _HEIGHT - 7), 3, 3)
        for start, end in self._gaps:
            band = QRectF(self._x_of(start) - 1, _HEIGHT - _MARGIN, self._x_of(end) - self._x_of(start) + 2, 2)
            painter.fillRect(band, theme.ink(theme.YELLOW))
        for x in {round(self._x_of(self._document.time_of(event))) for event in self._view.investigation.chain}:
            painter.fillRect(QRectF(x - 1, _MARGIN, 2, _HEIGHT - 2 * _MARGIN), theme.ink(theme.CHAIN))
        if position := self._view.investigation.attempt_position:
            x = round(self._x_of(self._document.time_of(position.event)))
            painter.fillRect(QRectF(x - 1, _MARGIN, 2, _HEIGHT - 2 * _MARGIN), theme.ink(theme.BLUE))
        for edge in Edge:
            if event := self._view.investigation.edge(edge):
                x = round(self._x_of(self._document.time_of(event)))
                painter.fillRect(QRectF(x - 1, _MARGIN, 2, _HEIGHT - 2 * _MARGIN), theme.ink(COLOURS[edge]))

    def hint_at(self, point: QPointF) -> list[str]:
        return ["Events over the whole trace. Click or drag to move the view."]

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and event.position().x() >= GUTTER:
            time, span = self._time_at(event.position().x()), self._view.span
            self._held = time - span.at(0.5) if span.start <= time <= span.end else 0
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._held is not None:
            span = self._view.span
            self._view.show_span(span.shifted(self._time_at(event.position().x()) - self._held - span.at(0.5)))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._held = None

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._view.zoom(event.angleDelta().y() / NOTCH, 0.5)
