"""Shows an image as large as it is, or as fits."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QBrush, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.resource.imaging import Picture
from c2sr.gui.widgets.table import paint_empty

_MARGIN = 8
_SMALLEST_SIDE = 64  # or a tracking pixel could not be seen


class PictureView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.picture: Picture | None = None
        self.empty = ""

    def show_picture(self, picture: Picture | None, empty: str = "") -> None:
        self.picture, self.empty = picture, empty
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.picture is None:
            paint_empty(self, self.empty)
            return
        image, room = self.picture.image, QRectF(self.rect()).adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
        largest = max(_SMALLEST_SIDE // max(image.width(), image.height()), 1)
        scale = min(room.width() / image.width(), room.height() / image.height(), largest)
        box = QRectF(0, 0, image.width() * scale, image.height() * scale)
        box.moveCenter(room.center())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, scale < 1)
            painter.fillRect(box, QBrush(theme.ink(theme.FAINT), Qt.BrushStyle.Dense4Pattern))
            painter.drawImage(box, image)
