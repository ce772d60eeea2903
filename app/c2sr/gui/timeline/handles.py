"""Where the SBEGIN and SEND handles lie on screen, and how they look."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter, QPen

from c2sr.gui import theme
from c2sr.gui.investigation import Edge
from c2sr.gui.widgets.canvas import write
from c2sr.model.entities import Event
from c2sr.model.summary import short_name

FLAG_PIXELS = 18
COLOURS = {Edge.BEGIN: theme.BEGIN, Edge.END: theme.END}
MEANINGS = {Edge.BEGIN: "the first call to reproduce", Edge.END: "the last call to reproduce"}
_REACH = 5
_PADDING = 6
_NARROWEST_FLAG, _WIDEST_FLAG = 150, 250


class Handle(NamedTuple):
    edge: Edge
    event: Event
    x: float | None  # None while it is out of sight, with its flag waiting at that side
    flag: QRectF
    text: str


def _handle(edge: Edge, event: Event, x: float, plot: QRectF) -> Handle:
    text = f"{'◂ ' * (x < plot.left())}{edge}{' ▸' * (x > plot.right())}  {short_name(event)}"
    wanted = QFontMetrics(theme.font(bold=True, larger=-1)).horizontalAdvance(text) + 2 * _PADDING + 2
    width = min(wanted, _WIDEST_FLAG, plot.width() / 2)
    pole = min(max(x, plot.left()), plot.right())
    left = pole - 1 if pole + width <= plot.right() else pole - width + 1
    flag = QRectF(left, plot.top() - FLAG_PIXELS, width, FLAG_PIXELS - 1)
    return Handle(edge, event, x if x == pole else None, flag, text)


def place(edges: list[tuple[Edge, Event, float]], plot: QRectF) -> list[Handle]:
    """Flags that would overlap make way for each other, so that both can always be grabbed."""
    edges = sorted(edges, key=lambda edge: edge[2])
    handles = [_handle(*edge, plot) for edge in edges]
    if len(handles) == 2 and handles[0].flag.right() > handles[1].flag.left():
        left, right = handles[0].flag, handles[1].flag
        if left.left() <= edges[0][2] <= left.left() + 1 and right.left() - left.left() >= _NARROWEST_FLAG:
            left.setRight(right.left() - 2)
            return handles
        left.moveLeft(max(min(max(edges[0][2], plot.left()) + 1, right.left() - 1) - left.width(), 0))
        right.moveLeft(max(right.left(), left.right() + 1))
    return handles


def handle_at(handles: list[Handle], point: QPointF) -> Handle | None:
    if flagged := [handle for handle in handles if handle.flag.contains(point)]:
        return flagged[0]
    reach = [(abs(h.x - point.x()), h) for h in handles if h.x is not None and point.y() >= h.flag.top()]
    distance, nearest = min(reach, key=lambda pair: pair[0], default=(0, None))
    return nearest if distance <= _REACH else None


def paint(painter: QPainter, handles: list[Handle], bottom: float) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for handle in handles:
        if handle.x is not None:
            painter.setPen(QPen(QColor(COLOURS[handle.edge]), 2))
            painter.drawLine(QPointF(round(handle.x), handle.flag.top() + 3), QPointF(round(handle.x), bottom))
    for handle in handles:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(COLOURS[handle.edge]))
        painter.drawRoundedRect(handle.flag, 3, 3)
        box = handle.flag.adjusted(_PADDING, 0, -_PADDING, 0)
        write(painter, box, handle.text, theme.WINDOW, theme.font(bold=True, larger=-1))
