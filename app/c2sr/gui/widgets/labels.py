"""Labels, tooltips and links that show text as it is."""

import html
import re
from collections.abc import Callable

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QFontMetrics, QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QMenu, QPushButton, QToolTip, QWidget

from c2sr.gui import theme
from c2sr.text import printable

_TOOLTIP_CHARACTERS = 1500
_TOOLTIP_LINE = 90
_ORDINARY_START = re.compile(
    r"(the|an?|its?|this|there|cannot|choose|that|no|none|nothing|all|every|(event|attempt|byte)s?) "
)


def tooltip(*lines: str) -> str:
    """A tooltip cannot be told to be plain, so this is rich text with everything escaped."""
    safe = [printable(line, _TOOLTIP_CHARACTERS) for line in lines if line]
    wrapping = "pre-wrap" if any(len(line) > _TOOLTIP_LINE for line in safe) else "pre"
    return f"<p style='white-space:{wrapping}'>{'<br>'.join(map(html.escape, safe))}</p>" if safe else ""


def shortened(text: str, metrics: QFontMetrics, pixels: int, is_path: bool = False) -> str:
    """A path keeps its end, and loses whole folders where it can."""
    if not (is_path and text.startswith("/")):
        return metrics.elidedText(text, Qt.TextElideMode.ElideRight, pixels)
    end = metrics.elidedText(text, Qt.TextElideMode.ElideLeft, pixels)
    return "…" + end[end.index("/") :] if end != text and "/" in end else end


def sentence(message: str) -> str:
    """Messages are written to follow "c2sr: ". A name at the start keeps its case."""
    return message[0].upper() + message[1:] if _ORDINARY_START.match(message) else message


def dye(widget: QWidget, colour: theme.Colour) -> None:
    """The text of a label or a link, in any theme."""
    if widget.property("ink") != colour.name:
        widget.setProperty("ink", colour.name)
        # Any earlier, the style would take the font that it finds for the widget's own, and put it back later.
        if widget.testAttribute(Qt.WidgetAttribute.WA_WState_Polished):
            widget.style().polish(widget)


def menu_text(text: str, limit: int = 60) -> str:
    """For a menu, a tab or a button, where an & would mark a letter and a tab would start a shortcut."""
    return printable(text, limit).replace("&", "&&")


class Label(QLabel):
    def __init__(self, text: str = "", colour: theme.Colour = theme.TEXT, wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wrap)
        self.say(text, colour)

    def say(self, text: str, colour: theme.Colour | None = None) -> None:
        self.setText(printable(text))
        if colour:
            dye(self, colour)


class ShortLabel(Label):
    """Never widens the window: it leaves text out, and has all of it in its tooltip."""

    def __init__(self, text: str = "", colour: theme.Colour = theme.TEXT, middle: bool = False) -> None:
        super().__init__(text, colour)
        self._elide = Qt.TextElideMode.ElideMiddle if middle else Qt.TextElideMode.ElideRight

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def sizeHint(self) -> QSize:
        return super().sizeHint() + QSize(2, 0)

    def _shortened(self) -> str:
        return self.fontMetrics().elidedText(self.text(), self._elide, self.contentsRect().width())

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and not self.toolTip() and self._shortened() != self.text():
            QToolTip.showText(event.globalPos(), tooltip(self.text()), self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.contentsRect(), int(self.alignment()), self._shortened())


def link(text: str, action: Callable[[], object], hint: str = "") -> QPushButton:
    made = button(text, action, hint)
    made.setObjectName("link")
    made.setCursor(Qt.CursorShape.PointingHandCursor)
    return made


def as_drop_down(made: QPushButton, fill: Callable[[QMenu], None], hint: str) -> None:
    """`fill` is called each time that the menu opens."""

    def offer() -> None:
        menu = QMenu(made)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        fill(menu)
        menu.popup(made.mapToGlobal(made.rect().bottomLeft()))

    made.setObjectName("link")
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.setCursor(Qt.CursorShape.PointingHandCursor)
    made.setToolTip(tooltip(hint))
    made.clicked.connect(offer)


def drop_down(fill: Callable[[QMenu], None], hint: str) -> QPushButton:
    as_drop_down(made := QPushButton(), fill, hint)
    return made


def button(text: str, action: Callable[[], object], hint: str = "", primary: bool = False) -> QPushButton:
    made = QPushButton(text)
    made.setObjectName("primary" if primary else "")
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.setToolTip(tooltip(hint))
    made.clicked.connect(lambda: action())
    return made
