"""The frames that the views sit in."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QLayout, QSplitter, QStackedWidget, QTabBar, QWidget

Margins = tuple[int, int, int, int]
Part = QWidget | QLayout | None  # None is empty space


def _box(
    direction: QBoxLayout.Direction, parts: tuple[Part, ...], grow: Part, margins: Margins, gap: int
) -> QBoxLayout:
    box = QBoxLayout(direction)
    box.setContentsMargins(*margins)
    box.setSpacing(gap)
    for part in parts:
        if part is None:
            box.addStretch(1)
        elif isinstance(part, QLayout):
            box.addLayout(part, int(part is grow))
        else:
            box.addWidget(part, int(part is grow))
    return box


def row(*parts: Part, grow: Part = None, margins: Margins = (0, 0, 0, 0), gap: int = 6) -> QBoxLayout:
    return _box(QBoxLayout.Direction.LeftToRight, parts, grow, margins, gap)


def column(*parts: Part, grow: Part = None, margins: Margins = (0, 0, 0, 0), gap: int = 0) -> QBoxLayout:
    return _box(QBoxLayout.Direction.TopToBottom, parts, grow, margins, gap)


def holding(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def split(orientation: Qt.Orientation, *parts: tuple[QWidget, int, int]) -> QSplitter:
    """Each part comes with its size and its share of any more room."""
    splitter = QSplitter(orientation)
    splitter.setHandleWidth(6)
    splitter.setChildrenCollapsible(False)
    for index, (widget, _, stretch) in enumerate(parts):
        splitter.addWidget(widget)
        splitter.setStretchFactor(index, stretch)
    splitter.setSizes([size for _, size, _ in parts])
    return splitter


class Panel(QFrame):
    """Tabs, with room for a few tools beside them."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("panel")
        self.tabs, self.pages = QTabBar(), QStackedWidget()
        self.tabs.setDrawBase(False)
        self.tabs.setExpanding(False)
        self.tabs.setUsesScrollButtons(False)
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.tabs.currentChanged.connect(self.pages.setCurrentIndex)
        self.tools = row(self.tabs, margins=(2, 0, 6, 0))
        self.tools.addStretch(0)
        rule = QFrame()
        rule.setObjectName("rule")
        rule.setFixedHeight(1)
        self.body = column(holding(column(self.tools, rule)), self.pages, grow=self.pages, margins=(1, 0, 1, 3))
        self.setLayout(self.body)

    def add_page(self, title: str, page: QWidget, first: bool = False) -> None:
        at = 0 if first else self.pages.count()
        self.pages.insertWidget(at, page)
        self.tabs.insertTab(at, title)

    def take_focus(self) -> None:
        """Gives it to the largest part of the page that takes keys."""
        page = self.pages.currentWidget()
        parts = [page, *page.findChildren(QWidget)] if page else []
        takers = [w for w in parts if w.isVisible() and w.isEnabled() and w.focusPolicy() & Qt.FocusPolicy.TabFocus]
        max(takers, key=lambda w: w.width() * w.height(), default=self.tabs).setFocus(Qt.FocusReason.TabFocusReason)

    def show_page(self, page: QWidget) -> None:
        self.tabs.setCurrentIndex(self.pages.indexOf(page))

    def retitle(self, page: QWidget, title: str) -> None:
        self.tabs.setTabText(self.pages.indexOf(page), title)
