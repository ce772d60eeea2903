"""Where the SBEGIN and SEND handles lie on screen, and how they look."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QFontMetrics, QPainter, QPen

from c2sr.gui import theme
from c2sr.gui.investigation import Edge
from c2sr.gui.widgets.canvas import write
from c2sr.model.entities import Event

FLAG_PIXELS = 18
COLOURS = {Edge.BEGIN: theme.BEGIN, Edge.END: theme.END}
NICKNAMES = {Edge.BEGIN: "first call", Edge.END: "last call"}
MEANINGS = {
    Edge.BEGIN: "the first call: the scene starts here, and a reconstruction must make this call again",
    Edge.END: "the last call (the scene's end, not a network send): a reconstruction is stopped once it has made it",
}
_REACH = 5
_PADDING = 6
_NARROWEST_FLAG, _WIDEST_FLAG = 190, 290


class Handle(NamedTuple):
    edge: Edge
    event: Event
    x: float | None  # None while it is out of sight, with its flag waiting at that side
    flag: QRectF
    text: str


def _handle(edge: Edge, event: Event, name: str, x: float, plot: QRectF) -> Handle:
    text = f"{'◂ ' * (x < plot.left())}{edge} · {NICKNAMES[edge]}{' ▸' * (x > plot.right())}\t{name}"
    heading, _, name = text.partition("\t")
    wanted = _heading_pixels(heading) + QFontMetrics(theme.font(larger=-1)).horizontalAdvance(name) + 2 * _PADDING + 2
    width = min(wanted, _WIDEST_FLAG, plot.width() / 2 - 1)
    pole = min(max(x, plot.left()), plot.right())
    left = pole - 1 if pole + width <= plot.right() else pole - width + 1
    flag = QRectF(left, plot.top() - FLAG_PIXELS, width, FLAG_PIXELS - 1)
    return Handle(edge, event, x if x == pole else None, flag, text)


def _heading_pixels(heading: str) -> int:
    return QFontMetrics(theme.font(bold=True, larger=-1)).horizontalAdvance(heading) + _PADDING + 2


def place(edges: list[tuple[Edge, Event, str, float]], plot: QRectF) -> list[Handle]:
    """Each flag hangs outward if there is room, which leaves the span between them free to be dragged.
    Flags that would overlap make way for each other, so that both can always be grabbed."""
    edges = sorted(edges, key=lambda edge: edge[-1])
    handles = [_handle(*edge, plot) for edge in edges]
    if len(handles) < 2:
        return handles
    left, right, pole = handles[0].flag, handles[1].flag, min(max(edges[0][-1], plot.left()), plot.right())
    if pole - left.width() >= 0:
        left.moveRight(pole + 1)
    if left.right() > right.left():
        if left.left() <= pole <= left.left() + 1 and right.left() - left.left() >= _NARROWEST_FLAG:
            left.setRight(right.left() - 2)
            return handles
        left.moveLeft(max(min(pole + 1, right.left() - 1) - left.width(), 0))
        right.moveLeft(max(right.left(), left.right() + 1))
    return handles


def handle_at(handles: list[Handle], point: QPointF) -> Handle | None:
    if flagged := [handle for handle in handles if handle.flag.contains(point)]:
        return flagged[0]
    reach = [(abs(h.x - point.x()), h) for h in handles if h.x is not None and point.y() >= h.flag.top()]
    distance, nearest = min(reach, key=lambda pair: pair[0], default=(0, None))
    return nearest if distance <= _REACH else None


def bridge(handles: list[Handle]) -> QRectF:
    """Between the two flags. Dragging it moves the whole scene."""
    if len(handles) < 2:
        return QRectF()
    left, right = handles[0].flag, handles[1].flag
    return QRectF(left.right(), left.top(), max(right.left() - left.right(), 0), left.height())


def paint_poles(painter: QPainter, handles: list[Handle], bottom: float) -> None:
    """Behind the marks, or a lane whose only events lie on a pole would look empty."""
    for handle in handles:
        if handle.x is not None:
            top = handle.flag.top() + 3
            painter.fillRect(QRectF(round(handle.x) - 1, top, 2, bottom - top), theme.ink(COLOURS[handle.edge]))


def paint_flags(painter: QPainter, handles: list[Handle], held: Edge | None) -> None:
    """`held` is the one that the arrow keys move."""
    span = bridge(handles)
    painter.fillRect(span.adjusted(0, 3, 0, -3), theme.ink(theme.GREEN, 0.22))
    for at in (-4, 0, 4) if span.width() > 20 else ():
        painter.fillRect(
            QRectF(round(span.center().x()) + at, span.top() + 5, 1, span.height() - 10), theme.ink(theme.GREEN)
        )
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for handle in handles:
        painter.setPen(QPen(theme.ink(theme.TEXT), 1.5) if handle.edge == held else QPen(Qt.PenStyle.NoPen))
        painter.setBrush(theme.ink(COLOURS[handle.edge]))
        painter.drawRoundedRect(handle.flag, 3, 3)
        box, (heading, _, name) = handle.flag.adjusted(_PADDING, 0, -_PADDING, 0), handle.text.partition("\t")
        write(painter, box, heading, theme.ON_COLOUR, theme.font(bold=True, larger=-1))
        write(painter, box.adjusted(_heading_pixels(heading), 0, 0, 0), name, theme.ON_COLOUR, theme.font(larger=-1))
