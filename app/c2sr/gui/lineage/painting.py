"""Paints a lineage's boxes and arrows, and knows which of them lies at a point."""

from itertools import pairwise
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPen, QPolygonF

from c2sr.figures import captions
from c2sr.figures.chain import LABEL_WIDTH, LINE, PADDING, Drawing, Point
from c2sr.gui import theme
from c2sr.gui.widgets.canvas import write
from c2sr.lineage import wording
from c2sr.lineage.values import Edge, Lineage, Node

_REACH = 5
_LEGIBLE = 0.4  # below this scale, no text is painted


class Pick(NamedTuple):
    is_edge: bool
    at: int  # among the answer's nodes, or its edges


def _polygon(points: list[Point]) -> QPolygonF:
    return QPolygonF([QPointF(*point) for point in points])


def _is_near(point: complex, start: complex, end: complex) -> bool:
    share = ((point - start) / (end - start)).real if end != start else 0
    return abs(start + (end - start) * min(max(share, 0), 1) - point) <= _REACH


class Picture:
    def __init__(self, found: Lineage, drawn: Drawing) -> None:
        self.found, self.drawn, self._remarks = found, drawn, captions.remarks(found)
        self._boxes = [QRectF(*box) for box in drawn.boxes]
        self._lines = [_polygon(arrow.points) for arrow in drawn.arrows]
        self._labels = [QRectF(x - LABEL_WIDTH / 2 - 4, y - LINE, LABEL_WIDTH + 8, LINE) for _, (x, y) in drawn.arrows]
        self._reach = [
            line.boundingRect().adjusted(-_REACH, -_REACH, _REACH, _REACH) | label
            for line, label in zip(self._lines, self._labels, strict=True)
        ]

    def box_of(self, pick: Pick) -> QRectF:
        return (self._labels if pick.is_edge else self._boxes)[pick.at]

    def pick_at(self, point: QPointF) -> Pick | None:
        for is_edge, boxes in ((False, self._boxes), (True, self._labels)):
            if (at := next((at for at, box in enumerate(boxes) if box.contains(point)), None)) is not None:
                return Pick(is_edge, at)
        spot = complex(point.x(), point.y())
        for at, (reach, arrow) in enumerate(zip(self._reach, self.drawn.arrows, strict=True)):
            if reach.contains(point) and any(
                _is_near(spot, complex(*a), complex(*b)) for a, b in pairwise(arrow.points)
            ):
                return Pick(True, at)
        return None

    def paint(self, painter: QPainter, seen: QRectF, chosen: Pick | None, path: set[int]) -> None:
        """`path` has the nodes that lead to the chosen one."""
        has_text = painter.transform().m11() >= _LEGIBLE
        for at, edge in enumerate(self.found.edges):
            if self._reach[at].intersects(seen):
                is_lit = chosen == Pick(True, at) or (edge.source in path and edge.target in path)
                self._paint_edge(painter, at, edge, is_lit, has_text)
        for node, box in zip(self.found.nodes, self._boxes, strict=True):
            if box.intersects(seen):
                is_chosen = chosen == Pick(False, node.id)
                frame = theme.CHAIN if node.id in path else theme.TEXT if node.asked else theme.FAINT
                painter.setPen(QPen(theme.ink(frame), 2 if node.asked or is_chosen else 1))
                painter.setBrush(theme.ink(theme.SELECTED if is_chosen else theme.RAISED))
                painter.drawRoundedRect(box, 4, 4)
                if has_text:
                    self._write_node(painter, node, box)

    def _paint_edge(self, painter: QPainter, at: int, edge: Edge, is_lit: bool, has_text: bool) -> None:
        is_weak, styles = captions.is_weak(edge), Qt.PenStyle
        colour = theme.YELLOW if is_weak else theme.CHAIN if is_lit else theme.MUTED
        style = styles.DotLine if is_weak else styles.SolidLine if edge.exact else styles.DashLine
        painter.setPen(QPen(theme.ink(colour), 2 if is_lit else 1.2, style))
        painter.drawPolyline(self._lines[at])
        painter.setPen(styles.NoPen)
        painter.setBrush(theme.ink(colour))
        painter.drawPolygon(_polygon(self.drawn.arrows[at].head()))
        if has_text:
            font = theme.font(larger=-1 if len(captions.label(edge)) < 10 else -2)
            write(painter, self._labels[at], captions.label(edge), colour, font, Qt.AlignmentFlag.AlignHCenter)

    def _write_node(self, painter: QPainter, node: Node, box: QRectF) -> None:
        kind = theme.BLUE if node.title.startswith("/") else theme.ORANGE if node.conversation else theme.PROCESS
        lines = [(wording.deed(node), theme.TEXT), (captions.place(node), kind), (captions.extent(node), theme.MUTED)]
        lines += [(text, theme.YELLOW if is_open else theme.TEXT) for text, is_open in self._remarks[node.id]]
        for at, (text, colour) in enumerate(lines):
            line = QRectF(box.x() + 5, box.y() + PADDING + LINE * at, box.width() - 7, LINE)
            write(painter, line, text, colour, theme.font(larger=-1), is_path=at == 1)
