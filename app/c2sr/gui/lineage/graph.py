"""The lineage's graph, to pan, zoom and pick in."""

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QToolTip

from c2sr.case.chains import on_the_way
from c2sr.figures import captions
from c2sr.figures.chain import GAP, lay_out
from c2sr.gui import theme
from c2sr.gui.lineage.painting import Pick, Picture
from c2sr.gui.lineage.search import Answer
from c2sr.gui.widgets.labels import tooltip
from c2sr.gui.widgets.table import paint_empty
from c2sr.lineage import wording

_NARROWEST, _USUAL, _WIDEST, _MARGIN, _SCROLL_BAR = 124, 156, 190, 8, 12
_TURNS = 30  # the room for an arrow that leads to the next band
_THIN = 3  # a graph with more in a column would be harder to read in bands
_SCALES, _ZOOM_STEP = (0.02, 2.0), 1.2
_ACROSS = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}
_DOWN = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}
_ZOOMS = {Qt.Key.Key_Plus: 1, Qt.Key.Key_Equal: 1, Qt.Key.Key_Minus: -1}


class GraphView(QAbstractScrollArea):
    picked = Signal()
    activated = Signal()
    menu_wanted = Signal(QPoint)

    def __init__(self) -> None:
        super().__init__()
        self.empty, self.scale = "", 1.0
        self.picture: Picture | None = None
        self.chosen: Pick | None = None
        self.path: set[int] = set()
        self._answer: Answer | None = None
        self._arranged_for = 0  # this width
        self._held: QPointF | None = None
        self._is_dragged = self._is_moved = False
        self.setFrameShape(QAbstractScrollArea.Shape.NoFrame)
        self.setAccessibleName("Lineage")
        for bar in (self.horizontalScrollBar(), self.verticalScrollBar()):
            bar.setSingleStep(24)
            bar.actionTriggered.connect(self._note_move)

    def _note_move(self) -> None:
        self._is_moved = True

    def show_answer(self, answer: Answer | None) -> None:
        """The next after None is another question's. Any other has grown from the last."""
        self._answer = answer
        if answer is None:
            self.chosen, self.scale, self._is_moved = None, 1.0, False
        self._arrange()
        self._find_path()

    def _arrange(self) -> None:
        self.picture, self._arranged_for = None, self.width()
        if self._answer:
            found, layers, _ = self._answer
            room, columns = self.width() - 2 * _MARGIN - _SCROLL_BAR, max(len(layers.columns), 1)
            is_thin = max(map(len, layers.columns), default=0) <= _THIN
            across = min(max((room - _TURNS + GAP) // (_NARROWEST + GAP), 2), columns) if is_thin else columns
            drawn = lay_out(found, layers, _USUAL, across)
            if (fitting := _USUAL + (room - drawn.width) // across) >= _NARROWEST:
                drawn = lay_out(found, layers, min(fitting, _WIDEST), across)
            self.picture = Picture(found, drawn)
        self._set_ranges()
        asked = next((node for node in self._answer.found.nodes if node.asked), None) if self._answer else None
        if (self.chosen or asked) and not self._is_moved:
            self.reveal(self.chosen or Pick(False, asked.id if asked else 0))

    def _set_ranges(self) -> None:
        size = (self.picture.drawn.width, self.picture.drawn.height) if self.picture else (0, 0)
        rooms = self.viewport().width(), self.viewport().height()
        for bar, wanted, room in zip((self.horizontalScrollBar(), self.verticalScrollBar()), size, rooms, strict=True):
            bar.setPageStep(room)
            bar.setMaximum(max(int(wanted * self.scale) + 2 * _MARGIN - room, 0))
        self.viewport().update()

    def _transform(self) -> QTransform:
        x, y = _MARGIN - self.horizontalScrollBar().value(), _MARGIN - self.verticalScrollBar().value()
        return QTransform(self.scale, 0, 0, self.scale, x, y)

    def place_of(self, pick: Pick) -> QRectF:
        assert self.picture
        return self._transform().mapRect(self.picture.box_of(pick))

    def _pick_at(self, point: QPointF) -> Pick | None:
        return self.picture.pick_at(self._transform().inverted()[0].map(point)) if self.picture else None

    def _pan(self, by: QPointF) -> None:
        for bar, step in ((self.horizontalScrollBar(), by.x()), (self.verticalScrollBar(), by.y())):
            bar.setValue(bar.value() + round(step))

    def reveal(self, pick: Pick) -> None:
        box, room = self.place_of(pick).adjusted(-_MARGIN, -_MARGIN, _MARGIN, _MARGIN), self.viewport().size()
        x, y = max(box.right() - room.width(), 0), max(box.bottom() - room.height(), 0)
        self._pan(QPointF(min(x, box.left()), min(y, box.top())))

    def zoom(self, scale: float, around: QPointF | None = None) -> None:
        around, self._is_moved = around or QPointF(self.viewport().rect().center()), True
        held, self.scale = self._transform().inverted()[0].map(around), min(max(scale, _SCALES[0]), _SCALES[1])
        self._set_ranges()
        self._pan(self._transform().map(held) - around)

    def fit(self) -> None:
        """Or back to the full size."""
        if self.picture and self.scale == 1:
            room, drawn = self.maximumViewportSize(), self.picture.drawn
            shares = (room.width() - 2 * _MARGIN) / drawn.width, (room.height() - 2 * _MARGIN) / drawn.height
            self.zoom(min(*shares, 1))
        else:
            self.zoom(1)
            self._is_moved = False
            self._arrange()

    def _find_path(self) -> None:
        is_node = self._answer and self.chosen and not self.chosen.is_edge
        self.path = (
            on_the_way(self._answer.found, self.chosen.at) if is_node and self._answer and self.chosen else set()
        )

    def choose(self, pick: Pick | None) -> None:
        self.chosen = pick
        self._find_path()
        if pick:
            self.reveal(pick)
        self.viewport().update()
        self.picked.emit()

    def _step(self, across: int, down: int) -> None:
        """Across, along the arrows; down, among all nodes or all edges by where they lie."""
        if not (picture := self.picture) or not picture.found.nodes:
            return
        chosen, edges = self.chosen, picture.found.edges
        if chosen is None:
            self.choose(Pick(False, 0))
        elif down:
            picks = [Pick(chosen.is_edge, at) for at in range(len(edges if chosen.is_edge else picture.found.nodes))]
            picks.sort(key=lambda pick: (picture.box_of(pick).x(), picture.box_of(pick).y()))
            self.choose(picks[(picks.index(chosen) + down) % len(picks)])
        elif chosen.is_edge:
            self.choose(Pick(False, edges[chosen.at].target if across > 0 else edges[chosen.at].source))
        elif own := [
            Pick(True, at) for at, e in enumerate(edges) if (e.source if across > 0 else e.target) == chosen.at
        ]:
            self.choose(min(own, key=lambda pick: picture.box_of(pick).y()))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            painter.fillRect(event.rect(), theme.ink(theme.PANEL))
            if self.picture:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setTransform(transform := self._transform())
                seen = transform.inverted()[0].mapRect(QRectF(self.viewport().rect()))
                self.picture.paint(painter, seen, self.chosen, self.path)
        if not self.picture:
            paint_empty(self.viewport(), self.empty)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._set_ranges() if self.width() == self._arranged_for else self._arrange()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._held, self._is_dragged = event.position() if event.button() == Qt.MouseButton.LeftButton else None, False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._held is not None:
            by = self._held - event.position()
            if self._is_dragged or by.manhattanLength() >= QApplication.startDragDistance():
                self._held, self._is_dragged, self._is_moved = event.position(), True, True
                self._pan(by)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._held is not None and not self._is_dragged:
            self.choose(self._pick_at(event.position()))
        self._held = None

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.chosen and self.chosen == self._pick_at(event.position()):
            self.activated.emit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom(self.scale * _ZOOM_STEP ** (event.angleDelta().y() / 120), event.position())
        else:
            super().wheelEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (key := Qt.Key(event.key())) in _ACROSS or key in _DOWN:
            self._step(_ACROSS.get(key, 0), _DOWN.get(key, 0))
        elif key in _ZOOMS:
            self.zoom(self.scale * _ZOOM_STEP ** _ZOOMS[key])
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.chosen:
            self.activated.emit()
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if event.reason() != QContextMenuEvent.Reason.Keyboard:
            self.choose(self._pick_at(QPointF(event.pos())))
        self.menu_wanted.emit(event.globalPos())

    def _hint(self, pick: Pick | None) -> list[str]:
        if not (pick and self.picture):
            return []
        found = self.picture.found
        if pick.is_edge:
            return [wording.linkage(edge := found.edges[pick.at]), captions.meaning(found, edge)]
        node, stops = found.nodes[pick.at], (wording.stop(stop) for stop in found.stops if stop.node == pick.at)
        return [f"{wording.deed(node)} {wording.place(node)}", captions.extent(node), *stops]

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            QToolTip.showText(event.globalPos(), tooltip(*self._hint(self._pick_at(QPointF(event.pos())))), self)
            return True
        return super().viewportEvent(event)
