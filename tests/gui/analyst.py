"""Works the window with the mouse and the keyboard."""

import os

from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QContextMenuEvent, QKeySequence, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from c2sr.gui.window import Window

LEFT = Qt.MouseButton.LeftButton
PATIENCE_MS = 120_000


def texts(table):
    """Each row as a dictionary, by the columns' titles."""
    model = table.model()
    titles = [model.headerData(column, Qt.Orientation.Horizontal) for column in range(model.columnCount())]
    return [
        {title: model.index(row, column).data() for column, title in enumerate(titles)}
        for row in range(model.rowCount())
    ]


def pixel(point):
    return QPointF(point).toPoint()


class Analyst:
    def __init__(self, qtbot):
        self._qtbot = qtbot
        self.window = Window()
        qtbot.addWidget(self.window)
        self.window.showNormal()
        self.window.resize(1366, 740)
        qtbot.waitExposed(self.window)
        self.until(self.window.isActiveWindow)

    @property
    def workspace(self):
        return self.window.workspace

    @property
    def lanes(self):
        return self.workspace.timeline.view

    def until(self, condition):
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def settle(self):
        self.until(lambda: self.window.jobs.idle and (self.workspace is None or self.workspace.jobs.idle))
        QApplication.processEvents()

    def open(self, path, begin=None, end=None):
        self.window.open_trace(os.fspath(path), begin, end)
        self.settle()
        return self.workspace

    def click(self, widget, point=None):
        assert widget.isVisible() and widget.isEnabled()
        QTest.mouseClick(widget, LEFT, pos=widget.rect().center() if point is None else pixel(point))

    def click_row(self, table, row):
        table.scrollTo(index := table.model().index(row, 0))
        self.click(table.viewport(), table.visualRect(index).center())

    def click_tab(self, panel, page):
        self.click(panel.tabs, panel.tabs.tabRect(panel.pages.indexOf(page)).center())

    def select(self, name):
        """In the list of resources."""
        document, listing = self.workspace.investigation.document, self.workspace.sidebar.resources
        index = listing.branches.index_of(document.outline.of_resource[document.model.resource(name).index])
        listing.scrollTo(index)
        self.click(listing.viewport(), listing.visualRect(index).center())
        self.settle()

    def drag(self, widget, start, end):
        start, end = pixel(start), pixel(end)
        QTest.mousePress(widget, LEFT, pos=start)
        QTest.mouseMove(widget, (start + end) / 2)
        QTest.mouseMove(widget, end)
        QTest.mouseRelease(widget, LEFT, pos=end)

    def mark(self, event):
        """Where an event lies in its resource's lane."""
        branch = self.lanes.document.outline.of_resource[event.resource.index]
        self.lanes.reveal_lane(branch)
        return self.lanes.point_of(event, branch)

    def drag_handle(self, edge, target):
        handle = next(handle for handle in self.lanes.handles if handle.edge == edge)
        self.drag(self.lanes.viewport(), handle.flag.center(), target)

    def wheel(self, widget, point, notches):
        keys, phase = Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
        turn = QPoint(0, 120 * notches)
        event = QWheelEvent(
            point, widget.mapToGlobal(point), QPoint(), turn, Qt.MouseButton.NoButton, keys, phase, False
        )
        QApplication.sendEvent(widget, event)

    def from_context_menu(self, widget, point, text):
        point = pixel(point)
        QApplication.sendEvent(
            widget, QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, widget.mapToGlobal(point))
        )
        self.choose(QApplication.activePopupWidget(), text)

    def type(self, field, text, enter=True):
        """In place of what the field holds."""
        self.click(field)
        field.selectAll()
        QTest.keyClick(field, Qt.Key.Key_Delete)
        QTest.keyClicks(field, text)
        if enter:
            QTest.keyClick(field, Qt.Key.Key_Return)
        self.settle()

    def press(self, keys, widget=None):
        """Such as "Ctrl+Z"."""
        QTest.keySequence(widget or QApplication.focusWidget() or self.window, QKeySequence(keys))
        self.settle()

    def choose(self, menu, text):
        """By its text, without the marks for letters."""
        action = next(action for action in menu.actions() if action.text().replace("&", "") == text)
        assert action.isEnabled()
        self.click(menu, menu.actionGeometry(action).center())
        self.until(lambda: QApplication.activePopupWidget() is not menu)

    def from_menu(self, title, *texts):
        """From the menu bar, through any submenu."""
        bar = self.window.menus
        self.click(
            bar, bar.actionGeometry(next(a for a in bar.actions() if a.text().replace("&", "") == title)).center()
        )
        for text in texts:
            self.choose(QApplication.activePopupWidget(), text)
        self.settle()

    def pick(self, text):
        """The first choice in the open palette."""
        field = QApplication.activePopupWidget().field
        QTest.keyClicks(field, text)
        QTest.keyClick(field, Qt.Key.Key_Return)
        self.settle()

    def reconstruct(self):
        self.click(self.workspace.reconstruct_button)
        self.settle()
        return self.workspace.attempts
