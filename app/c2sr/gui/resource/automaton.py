"""An automaton, drawn from top to bottom. Only what is on screen is painted."""

from typing import NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QFocusEvent, QKeyEvent, QMouseEvent, QPainter, QPen, QWheelEvent
from PySide6.QtWidgets import QApplication, QScrollBar

from c2sr.figures.automaton import Fold, Layout, Node, lay_out
from c2sr.figures.tree import State, Tree
from c2sr.gui import theme
from c2sr.gui.widgets.canvas import Canvas, write
from c2sr.text import count

_LEFT, _TOP, _PITCH, _RADIUS = 24, 16, 48, 11
_INDENT, _COLUMN, _LABEL_GAP = 24, 250, 21
_BEND = 15  # how far below a state its branches part, where they stand side by side
_CENTRED = Qt.AlignmentFlag.AlignHCenter
_KEY = Qt.Key


class Part(NamedTuple):
    """A transition, which holds what was sent, or the state that it leads to, which holds what came back."""

    shows: State | Fold
    sent: bool = False


class Badge(NamedTuple):
    part: Part
    text: str
    colour: theme.Colour
    filled: bool = True


def _aside(state: State, sent: bool) -> str:
    if sent:
        return f"reply {state.reply}" if state.reply else ""
    return f"×{len(state.visits):,}" if len(state.visits) > 1 else ""


class Automaton(Canvas):
    picked = Signal(object)  # a Part
    menu_wanted = Signal(object, QPoint)

    def __init__(self) -> None:
        super().__init__()
        self.tree: Tree | None = None
        self.chosen: Part | None = None
        self.badges: list[Badge] = []
        self.figure = Layout([], 0, 0, False)
        self._nodes: dict[State | Fold, Node] = {}
        self._opened: set[State] = set()
        self._columns, self._note = 1, ""
        self.scrollbar = QScrollBar()
        self.scrollbar.setSingleStep(_PITCH // 3)
        self._graph = pg.GraphItem()
        self.add_layer(self._paint_choice)
        self.add(self._graph)
        self.add_layer(self._paint_labels)
        self.scrollbar.valueChanged.connect(self.arrange)

    def show_tree(self, tree: Tree | None, note: str = "") -> None:
        """`note` stands beside the start if nothing follows it."""
        self.tree, self.chosen, self.badges, self._opened, self._note = tree, None, [], set(), note
        self._lay_out()
        self.scrollbar.setValue(0)

    def set_badges(self, badges: list[Badge]) -> None:
        if badges != self.badges:
            self.badges = badges
            hidden = any(badge.part.shows not in self._nodes for badge in badges)
            self._lay_out() if hidden else self.arrange()

    def choose(self, part: Part | None) -> None:
        self.chosen = part
        if part and isinstance(part.shows, State) and part.shows not in self._nodes:
            self._opened.add(part.shows)
            self._lay_out()
        if part:
            self.reveal(part)
        self.arrange()

    def reveal(self, part: Part) -> None:
        y = int(self.point_of(part).y())
        if not -_PITCH < y < self.height() + _PITCH:
            self.scrollbar.setValue(self.scrollbar.value() + y - self.height() // 2)
        else:
            self.scrollbar.setValue(self.scrollbar.value() + min(y - _TOP, 0) + max(y + _TOP - self.height(), 0))

    def _lay_out(self) -> None:
        self._columns = max(self.width() // _COLUMN, 1)
        parts = [self.chosen, *(badge.part for badge in self.badges)]
        shown = {*self._opened, *(part.shows for part in parts if part and isinstance(part.shows, State))}
        self.figure = lay_out(self.tree, shown, self._columns) if self.tree else Layout([], 0, 0, False)
        self._nodes = {node.shows: node for node in self.figure.nodes}
        if self.chosen and self.chosen.shows not in self._nodes:
            self.chosen = None
        self.arrange()

    def _centre(self, node: Node) -> QPointF:
        figure, width = self.figure, self.width()
        step = width / figure.columns if figure.side_by_side else min(_INDENT, 0.35 * width / figure.columns)
        return QPointF(_LEFT + node.column * step, _TOP + node.row * _PITCH - self.scrollbar.value())

    def point_of(self, part: Part) -> QPointF:
        return self._centre(self._nodes[part.shows]) - QPointF(0, 21 * part.sent)

    def _label_box(self, part: Part) -> QRectF:
        point, right = self.point_of(part), self.width() - 4.0
        if self.figure.side_by_side:
            right = min(right, point.x() + self.width() / self.figure.columns - _RADIUS - 10)
        return QRectF(point.x() + _LABEL_GAP, point.y() - 9, right - point.x() - _LABEL_GAP, 18)

    def _on_screen(self) -> list[Node]:
        first, last = ((self.scrollbar.value() + y - _TOP) // _PITCH for y in (0, self.height()))
        return [node for node in self.figure.nodes if first <= node.row <= last + 1]

    @staticmethod
    def _parts(nodes: list[Node]) -> list[Part]:
        has_transition = (node.parent is not None and isinstance(node.shows, State) for node in nodes)
        pairs = zip(nodes, has_transition, strict=True)
        return [Part(node.shows, sent) for node, has in pairs for sent in (True, False) if has or not sent]

    def _edges(self) -> list[tuple[float, float]]:
        """Two points for each straight stretch that shows. The branches of one state share their stem."""
        first, last = ((self.scrollbar.value() + y - _TOP) // _PITCH for y in (0, self.height()))
        stretches, stems = [], set()
        for node in self.figure.nodes:
            if not (node.parent and node.parent.row <= last + 1 and node.row >= first) or node.parent in stems:
                continue
            stems |= {node.parent} if node.row > last + 1 else set()
            start, end = self._centre(node.parent), self._centre(node)
            bend = start.y() + _BEND if self.figure.side_by_side else end.y() - _PITCH + _BEND + 4
            corners = [(start.x(), start.y()), (start.x(), bend), (end.x(), bend), (end.x(), end.y())]
            seen = [(x, min(max(y, -_PITCH), self.height() + _PITCH)) for x, y in corners]
            stretches += [seen[at] for at in (0, 1, 1, 2, 2, 3)]
        return stretches

    def arrange(self) -> None:
        if max(self.width() // _COLUMN, 1) != self._columns:
            self._lay_out()
            return
        self.scrollbar.setPageStep(self.height())
        self.scrollbar.setMaximum(max(2 * _TOP + (self.figure.rows - 1) * _PITCH - self.height(), 0))
        self.scrollbar.setEnabled(self.scrollbar.maximum() > 0)
        nodes, corners = self._on_screen(), self._edges()
        self._graph.setVisible(bool(nodes))
        if nodes:
            centres, folds = [self._centre(node) for node in nodes], [isinstance(n.shows, Fold) for n in nodes]
            fills = [theme.ORANGE if self.chosen == Part(node.shows) else theme.PANEL for node in nodes]
            rings = [pg.mkPen(theme.ink(theme.BLUE if is_fold else theme.ORANGE), width=1.3) for is_fold in folds]
            corners = corners or [(centres[0].x(), centres[0].y())] * 2
            self._graph.setData(
                pos=np.array([(point.x(), point.y()) for point in centres] + corners, np.float64),
                adj=np.arange(len(corners)).reshape(-1, 2) + len(nodes),
                pen=pg.mkPen(theme.ink(theme.MUTED), width=1.3),
                size=[2 * _RADIUS] * len(nodes) + [0] * len(corners),
                symbolPen=rings + [pg.mkPen(None)] * len(corners),
                symbolBrush=[pg.mkBrush(theme.ink(fill)) for fill in fills] + [pg.mkBrush(None)] * len(corners),
                antialias=True,
            )
        super().arrange()

    def _paint_choice(self, painter: QPainter) -> None:
        if self.chosen:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(theme.ink(theme.BLUE)) if self.hasFocus() else QPen(Qt.PenStyle.NoPen))
            painter.setBrush(theme.ink(theme.SELECTED))
            painter.drawRoundedRect(self._label_box(self.chosen).adjusted(-5, 0, 2, 0), 3, 3)

    def _paint_labels(self, painter: QPainter) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for part in self._parts(self._on_screen()):
            shows, point, box, is_chosen = part.shows, self.point_of(part), self._label_box(part), part == self.chosen
            circle = QRectF(point.x() - 2 * _RADIUS, point.y() - _RADIUS, 4 * _RADIUS, 2 * _RADIUS)
            if isinstance(shows, Fold):
                write(painter, circle, "+", theme.ON_COLOUR if is_chosen else theme.BLUE, theme.font(True), _CENTRED)
                write(painter, box, shows.label, theme.BLUE, theme.font())
                continue
            self._paint_asides(painter, part, box)
            if part.sent:
                tip = point + QPointF(0, 20 - _RADIUS)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(theme.ink(theme.ORANGE if is_chosen else theme.MUTED))
                painter.drawPolygon([tip, tip + QPointF(-4, -8), tip + QPointF(4, -8)])
                write(painter, box, shows.transition, theme.TEXT if is_chosen else theme.MUTED, theme.monospace(-1))
                continue
            name = str(shows.number or "S")
            font = theme.font(bold=len(name) < 3, larger=-1 - min(max(len(name) - 1, 0), 4))
            write(painter, circle, name, theme.ON_COLOUR if is_chosen else theme.TEXT, font, _CENTRED)
            label = shows.label if shows.parent or shows.children else self._note
            write(painter, box, label, theme.TEXT if shows.parent else theme.MUTED, theme.font())

    def _paint_asides(self, painter: QPainter, part: Part, box: QRectF) -> None:
        """From the right, and takes their room from `box`."""
        assert isinstance(part.shows, State)
        badges = [badge for badge in self.badges if badge.part == part][::-1]
        if aside := _aside(part.shows, part.sent):
            badges.append(Badge(part, aside, theme.ORANGE, filled=False))
        for badge in badges:
            font = theme.font(bold=badge.filled, larger=-1 - badge.filled)
            painter.setFont(font)
            width = painter.fontMetrics().horizontalAdvance(badge.text) + 8
            own = QRectF(box.right() - width, box.top() + 2, width, box.height() - 4)
            if badge.filled:
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(theme.ink(badge.colour))
                painter.drawRoundedRect(own, 3, 3)
            write(painter, own, badge.text, theme.ON_COLOUR if badge.filled else badge.colour, font, _CENTRED)
            box.setRight(own.left() - 3)

    def _part_at(self, point: QPointF) -> Part | None:
        parts = self._parts(self._on_screen())[::-1]
        reach = (-_LABEL_GAP - _RADIUS, -3, 0, 3)
        return next((part for part in parts if self._label_box(part).adjusted(*reach).contains(point)), None)

    def hint_at(self, point: QPointF) -> list[str]:
        if (part := self._part_at(point)) is None:
            return []
        if isinstance(state := part.shows, Fold):
            return [f"Click to show {len(state.opening()):,} of them"]
        if not state.visits:
            return ["The start, before anything was said"]
        numbers = ", ".join(str(visit.conversation.number) for visit in state.visits[:12])
        return [
            f"Sent: {state.transition}" if part.sent else f"Received: {state.label}",
            f"{count(len(state.visits), 'conversation')} went this way: {numbers}" + ", …" * (len(state.visits) > 12),
            "The same request got another reply, or one that is not wholly known" if state.reply else "",
        ]

    def _take(self, part: Part) -> None:
        if isinstance(part.shows, Fold):
            self._opened.update(opening := part.shows.opening())
            self._lay_out()
            if self.chosen is None:
                self.choose(Part(opening[0], True))
        else:
            self.picked.emit(part)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        on_part = self._part_at(event.position()) is not None
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor if on_part else Qt.CursorShape.ArrowCursor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (part := self._part_at(event.position())):
            self._take(part)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        by_key = event.reason() == QContextMenuEvent.Reason.Keyboard
        part = self.chosen if by_key else self._part_at(QPointF(event.pos()))
        if part and isinstance(part.shows, State):
            self.menu_wanted.emit(
                part, self.mapToGlobal(self.point_of(part).toPoint()) if by_key else event.globalPos()
            )

    def _sideways(self, part: Part, step: int) -> Part | None:
        """The start of the next branch, from anywhere in this one."""
        node = self._nodes[part.shows]
        while node.parent:
            others = [each for each in self.figure.nodes if each.parent is node.parent]
            if len(others) > 1:
                return self._parts([others[min(max(others.index(node) + step, 0), len(others) - 1)]])[0]
            node = node.parent
        return None

    def keyPressEvent(self, event: QKeyEvent) -> None:
        parts, key, page = self._parts(self.figure.nodes), _KEY(event.key()), 2 * self.height() // _PITCH
        steps = {_KEY.Key_Up: -1, _KEY.Key_Down: 1, _KEY.Key_PageUp: -page, _KEY.Key_PageDown: page}
        steps |= {_KEY.Key_Home: -len(parts), _KEY.Key_End: len(parts)}
        target = None
        if parts and key in steps:
            target = parts[min(max((parts.index(self.chosen) if self.chosen else 0) + steps[key], 0), len(parts) - 1)]
        elif self.chosen and key in (_KEY.Key_Left, _KEY.Key_Right):
            target = self._sideways(self.chosen, 1 if key == _KEY.Key_Right else -1)
        elif self.chosen and key in (_KEY.Key_Return, _KEY.Key_Enter, _KEY.Key_Space):
            self._take(self.chosen)
        else:
            event.ignore()
        if target:
            self.choose(target) if isinstance(target.shows, Fold) else self._take(target)

    def focusInEvent(self, event: QFocusEvent) -> None:
        self.viewport().update()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self.viewport().update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        QApplication.sendEvent(self.scrollbar, event)
