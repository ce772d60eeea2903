"""All the views of one trace. Another trace gets another workspace, so nothing can linger from the last."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from c2sr.gui.attempts.orders import RECONSTRUCT_HINT, Orders
from c2sr.gui.attempts.panel import AttemptsPanel
from c2sr.gui.attempts.run import Runner
from c2sr.gui.document import Document
from c2sr.gui.events import EventsPanel
from c2sr.gui.filter_bar import FilterBar
from c2sr.gui.investigation import Draft, Investigation
from c2sr.gui.jobs import Jobs
from c2sr.gui.resource.content import ContentPanel
from c2sr.gui.resource.panel import ResourcePanel
from c2sr.gui.sidebar import Sidebar
from c2sr.gui.timeline.panel import TimelinePanel
from c2sr.gui.widgets.labels import button
from c2sr.gui.widgets.panels import column, row, split

_ACROSS, _DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
_ONE_ATTEMPT_PIXELS, _ATTEMPTS_SHARE = 112, 0.29


class Workspace(QWidget):
    def __init__(self, document: Document, draft: Draft, ask_for_trace: Callable[[], None]) -> None:
        super().__init__()
        self.jobs = Jobs(self)
        self.investigation = investigation = Investigation(document, self.jobs, draft, self)
        self.runner = Runner(investigation)
        self.orders = Orders(investigation, self.runner, self)
        self.filter_bar = FilterBar(investigation)
        self.reconstruct_button = button("▶  Reconstruct", self.orders.reconstruct, RECONSTRUCT_HINT, primary=True)
        self.sidebar = Sidebar(investigation)
        self.timeline = TimelinePanel(investigation)
        self.events = EventsPanel(investigation)
        self.content = ContentPanel(self.jobs)
        self.resource = ResourcePanel(investigation, self.content)
        self.attempts = AttemptsPanel(investigation, self.runner)
        self._enlarged = False
        self._lay_out(button("Open…", ask_for_trace))
        self.runner.changed.connect(self._follow_run)
        investigation.scene_changed.connect(self._follow_run)
        self._follow_run()

    def _lay_out(self, open_button: QWidget) -> None:
        centre = split(_DOWN, (self.timeline, 430, 2), (self.events, 220, 1))
        right = split(_DOWN, (self.resource, 360, 1), (self.content, 290, 1))
        above = split(_ACROSS, (centre, 800, 1), (right, 330, 0))
        main = self._main = split(_DOWN, (above, 490, 1), (self.attempts, _ONE_ATTEMPT_PIXELS, 0))
        body = split(_ACROSS, (self.sidebar, 220, 0), (main, 1130, 1))
        toolbar = row(open_button, self.filter_bar, self.reconstruct_button, grow=self.filter_bar, gap=8)
        self.filter_bar.error.setIndent(open_button.sizeHint().width() + 16)
        self.setLayout(column(toolbar, self.filter_bar.error, body, grow=body, margins=(6, 2, 6, 0), gap=6))

    def _follow_run(self) -> None:
        self.reconstruct_button.setEnabled(self.runner.ready)
        run = self.runner.run
        self.attempts.setVisible(run is not None)
        if run and not self._enlarged and any(attempt and attempt.cause for attempt in run.attempts.values()):
            self._enlarged = True  # only once, since the analyst may then want it smaller
            whole = sum(self._main.sizes())
            height = max(int(whole * _ATTEMPTS_SHARE), self.attempts.height())
            self._main.setSizes([whole - height, height])

    def start_somewhere(self) -> None:
        """On the scene that was asked for, or else on the first resource that is worth a look.

        The views scroll to it, so they must have their sizes by now.
        """
        investigation, scene = self.investigation, self.investigation.scene
        self.timeline.view.use_room()
        if scene and investigation.draft != Draft():
            self.timeline.zoom_to_scene()
            investigation.select_event(scene.begin)
            return
        entries = (entry for kind in investigation.document.outline.resources.children for entry in kind.children)
        if resource := next((entry.resource for entry in entries if entry.resource), None):
            investigation.select_resource(resource)
