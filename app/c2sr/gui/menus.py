"""The menu bar, its shortcuts, and the options for a reconstruction that it holds."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar

from c2sr.gui.investigation import Draft, Edge
from c2sr.gui.widgets.labels import tooltip
from c2sr.gui.workspace import Workspace
from c2sr.reconstruct.search import Options

_PROJECTIONS = {
    "order": ("Project by &order", "The k-th timing call after an anchor gets the k-th zone"),
    "nearest": ("Project to the &nearest zone", "Each timing call gets the zone nearest in time, as in the paper"),
}


class Commands(Protocol):
    workspace: Workspace | None

    def ask_for_trace(self) -> None: ...
    def try_demo(self) -> None: ...
    def record(self) -> None: ...
    def reload(self) -> None: ...
    def verify(self) -> None: ...
    def reconstruct(self) -> None: ...
    def ask_where_to_keep(self) -> None: ...
    def close(self) -> bool: ...


def _set_edge(edge: Edge, workspace: Workspace) -> None:
    if event := workspace.investigation.selected_event:
        workspace.investigation.set_edge(edge, event.id)


def _has_event(workspace: Workspace) -> bool:
    return workspace.investigation.selected_event is not None


def _focus_filter(workspace: Workspace) -> None:
    workspace.filter_bar.field.setFocus()
    workspace.filter_bar.field.selectAll()


class Menus(QMenuBar):
    def __init__(self, window: Commands) -> None:
        super().__init__()
        self._window = window
        self._conditions: dict[QAction, Callable[[Workspace], bool]] = {}
        file = self.addMenu("&File")
        file.addAction("&Open…", QKeySequence("Ctrl+O"), window.ask_for_trace)
        self._add(file, "Re&load", "F5", lambda _: window.reload())
        file.addAction("&Verify…", window.verify)
        file.addSeparator()
        file.addAction("&Record…", QKeySequence("Ctrl+N"), window.record)
        file.addAction("Try the &demo", window.try_demo)
        file.addSeparator()
        file.addAction("&Quit", QKeySequence("Ctrl+Q"), window.close)
        self._fill_view(self.addMenu("&View"))
        self._fill_scene(self.addMenu("&Scene"))
        self._fill_reconstruct(self.addMenu("&Reconstruct"))
        self.refresh()

    def options(self, keep: str | None = None) -> Options:
        projection = next(rule for rule, action in self.projections.items() if action.isChecked())
        return Options(strict=self.strict.isChecked(), projection=projection, keep=keep)

    def refresh(self) -> None:
        workspace = self._window.workspace
        for action, condition in self._conditions.items():
            action.setEnabled(workspace is not None and condition(workspace))

    def _add(
        self,
        menu: QMenu,
        text: str,
        keys: str,
        act: Callable[[Workspace], object],
        condition: Callable[[Workspace], bool] = lambda _: True,
    ) -> None:
        action = menu.addAction(text)
        action.setShortcut(QKeySequence(keys))
        action.triggered.connect(lambda: self._window.workspace and act(self._window.workspace))
        self._conditions[action] = condition

    def _fill_view(self, menu: QMenu) -> None:
        self._add(menu, "&Filter", "Ctrl+F", _focus_filter)
        menu.addSeparator()
        self._add(menu, "Zoom &in", "Ctrl++", lambda w: w.timeline.view.zoom(2))
        self._add(menu, "Zoom &out", "Ctrl+-", lambda w: w.timeline.view.zoom(-2))
        self._add(menu, "Zoom to &scene", "Z", lambda w: w.timeline.zoom_to_scene())
        self._add(menu, "&Whole trace", "F", lambda w: w.timeline.zoom_out_fully())

    def _fill_scene(self, menu: QMenu) -> None:
        for edge, keys in ((Edge.BEGIN, "Ctrl+B"), (Edge.END, "Ctrl+E")):
            self._add(menu, f"Set the selected event as {edge}", keys, partial(_set_edge, edge), _has_event)
        menu.addSeparator()
        self._add(menu, "&Reset", "", lambda w: w.investigation.set_draft(Draft()))

    def _fill_reconstruct(self, menu: QMenu) -> None:
        window = self._window
        self._add(menu, "&Reconstruct", "Ctrl+R", lambda _: window.reconstruct(), lambda w: w.runner.ready)
        keep = "Reconstruct and &keep the files…"
        self._add(menu, keep, "Ctrl+Shift+R", lambda _: window.ask_where_to_keep(), lambda w: w.runner.ready)
        self._add(menu, "&Stop", "Esc", lambda w: w.runner.stop(), lambda w: w.runner.busy)
        menu.addSeparator()
        self.strict = menu.addAction("S&trict: any deviation is a failure")
        self.strict.setCheckable(True)
        menu.addSeparator()
        menu.setToolTipsVisible(True)
        group = QActionGroup(menu)
        self.projections: dict[str, QAction] = {}
        for rule, (text, hint) in _PROJECTIONS.items():
            action = self.projections[rule] = group.addAction(menu.addAction(text))
            action.setCheckable(True)
            action.setChecked(rule == Options().projection)
            action.setToolTip(tooltip(hint))
