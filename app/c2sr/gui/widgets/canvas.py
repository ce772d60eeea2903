"""A pyqtgraph view whose coordinates are pixels, for figures that draw only what is on screen."""

from collections.abc import Callable

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QFont, QHelpEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QGraphicsItem, QToolTip

from c2sr.gui import theme
from c2sr.gui.widgets.labels import shortened, tooltip
from c2sr.text import printable

_EVERYWHERE = QRectF(0, 0, 1 << 15, 1 << 15)


class _Layer(pg.GraphicsObject):  # type: ignore[misc]
    def __init__(self, draw: Callable[[QPainter], None]) -> None:
        super().__init__()
        self._draw = draw

    def boundingRect(self) -> QRectF:
        return _EVERYWHERE

    def paint(self, painter: QPainter, *_: object) -> None:
        self._draw(painter)


class Canvas(pg.GraphicsView):  # type: ignore[misc]
    """Its items are made once. One that became garbage could be freed by a job's thread, which Qt does not survive."""

    def __init__(self) -> None:
        self._items: list[QGraphicsItem] = []
        super().__init__(background=theme.ink(theme.PANEL))
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)

    def add(self, item: QGraphicsItem) -> None:
        """Above all that were added before."""
        item.setZValue(len(self._items))
        self._items.append(item)
        self.addItem(item)

    def add_layer(self, draw: Callable[[QPainter], None]) -> None:
        self.add(_Layer(draw))

    def arrange(self) -> None:
        """Brings the items up to date, their colours too."""
        self.viewport().update()

    def hint_at(self, point: QPointF) -> list[str]:
        return []

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if self._items:
            self.arrange()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if self._items and theme.is_change(event):
            self.setBackground(theme.ink(theme.PANEL))
            self.arrange()

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            QToolTip.showText(event.globalPos(), tooltip(*self.hint_at(QPointF(event.pos()))), self)
            return True
        return bool(super().viewportEvent(event))


def write(
    painter: QPainter,
    box: QRectF,
    text: str,
    colour: theme.Colour,
    font: QFont,
    align: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignLeft,
    is_path: bool = False,
) -> None:
    """One line of plain text, shortened to fit."""
    painter.setFont(font)
    painter.setPen(theme.ink(colour))
    text = shortened(printable(text), painter.fontMetrics(), int(box.width()), is_path)
    painter.drawText(box, align | Qt.AlignmentFlag.AlignVCenter, text)
