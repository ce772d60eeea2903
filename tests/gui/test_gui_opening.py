"""What the analyst may do while a trace's views are still being made."""

import pytest
from PySide6.QtCore import QEvent, QPointF
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from c2sr.gui import workspace as views
from c2sr.gui.investigation import Edge
from c2sr.gui.workspace import Workspace


def midway(monkeypatch, action):
    """Does it once, on the UI thread, between two steps of making the next trace's views."""
    build, acted = Workspace.build, []

    def interrupted(workspace, *arguments):
        monkeypatch.setattr(Workspace, "build", build)
        steps = build(workspace, *arguments)
        yield next(steps)
        workspace.window().jobs.start(midway, lambda _: None, lambda _: acted.append(action()), pytest.fail)
        while not acted:
            yield
        yield from steps

    monkeypatch.setattr(Workspace, "build", interrupted)


def workspaces(analyst):
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    return analyst.window.findChildren(Workspace)


def test_cancel_leaves_the_open_trace(analyst, monkeypatch, download, ticket):
    before = analyst.open(download.path)
    midway(monkeypatch, lambda: analyst.click(analyst.window.notice.button))
    assert analyst.open(ticket.path) is before and before.isVisible() and workspaces(analyst) == [before]


def test_a_second_trace_takes_the_place_of_one_that_is_opening(analyst, monkeypatch, download, ticket):
    midway(monkeypatch, lambda: analyst.window.open_trace(str(ticket.path)))
    opened = analyst.open(download.path)
    assert opened.investigation.document.path == str(ticket.path) and workspaces(analyst) == [opened]


@pytest.mark.parametrize(("keys", "stays"), [("Ctrl+W", True), ("Ctrl+Q", False)])
def test_closing_and_quitting(analyst, monkeypatch, download, keys, stays):
    midway(monkeypatch, lambda: QTest.keySequence(analyst.window, QKeySequence(keys)))
    assert analyst.open(download.path) is None and not workspaces(analyst)
    assert analyst.window.isVisible() == stays and not analyst.window.notice.isVisible()


def test_a_view_that_fails_ends_the_opening_with_a_message(analyst, monkeypatch, download):
    def fail(*_):
        raise MemoryError

    before, notice = analyst.open(download.path), analyst.window.notice
    monkeypatch.setattr(views, "Summary", fail)
    assert analyst.open(download.path) is before and workspaces(analyst) == [before]
    assert notice.isVisible() and not notice.working and "memory" in notice.message.text()


def test_reload_keeps_the_layout_and_what_was_chosen_meanwhile(analyst, monkeypatch, download):
    before, end = analyst.open(download.path), download.model.events[77].id
    analyst.drag(before.arrangement.splitters["body"].handle(1), QPointF(3, 100), QPointF(63, 100))
    width = before.sidebar.width()
    analyst.select(download.name("second"))
    midway(monkeypatch, lambda: before.investigation.set_edge(Edge.END, end))
    analyst.press("F5")
    after = analyst.workspace
    assert after is not before and after.sidebar.width() == pytest.approx(width, abs=2)
    assert (after.investigation.scene.end.id, after.content.text.toPlainText()) == (end, "<b>two</b>")
