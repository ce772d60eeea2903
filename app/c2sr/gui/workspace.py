"""All the views of one trace. Another trace gets another workspace, so nothing can linger from the last."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtWidgets import QMenu, QWidget

from c2sr.gui.arrangement import Arrangement
from c2sr.gui.attempts.orders import RECONSTRUCT_HINT, Orders
from c2sr.gui.attempts.panel import AttemptsPanel
from c2sr.gui.attempts.run import Runner
from c2sr.gui.case.page import CasePage
from c2sr.gui.commands import Command, Menu
from c2sr.gui.document import Document
from c2sr.gui.events import EventsPanel
from c2sr.gui.events.details import DetailsPage
from c2sr.gui.export import ExportDialog
from c2sr.gui.filter_bar import FilterBar
from c2sr.gui.interactive.desk import Desk
from c2sr.gui.investigation import Draft, Investigation
from c2sr.gui.jobs import Jobs
from c2sr.gui.leads import LeadsPage
from c2sr.gui.lineage.orders import question_commands
from c2sr.gui.lineage.page import LineagePage
from c2sr.gui.navigation import Navigation
from c2sr.gui.report import ReportDialog
from c2sr.gui.resource.content import ContentPanel
from c2sr.gui.resource.follow import FollowView
from c2sr.gui.resource.orders import resource_commands
from c2sr.gui.resource.panel import ResourcePanel
from c2sr.gui.share.sharing import Sharing
from c2sr.gui.sidebar import Sidebar
from c2sr.gui.summary import Summary
from c2sr.gui.timeline.panel import TimelinePanel
from c2sr.gui.widgets.labels import button, tooltip
from c2sr.gui.widgets.panels import column, row

_REPORT_HINT = "An incident report, as PDF or HTML"


class NamedScene(NamedTuple):
    title: str
    explanation: str
    draft: Draft


class Workspace(QWidget):
    def __init__(self, document: Document, draft: Draft, scenes: Sequence[NamedScene]) -> None:
        super().__init__()
        self.jobs, self.scenes = Jobs(self), scenes
        self.jobs.hold()
        self.investigation = Investigation(document, self.jobs, draft, self)
        self.runner = Runner(self.investigation)
        self.orders = Orders(self.investigation, self.runner, self)
        self.arrangement = Arrangement(self)

    def build(self, ask_for_trace: Callable[[], None], record: Callable[[], None]) -> Iterator[None]:
        """Makes the views. It yields between them, so that the window can answer meanwhile."""
        investigation, place = self.investigation, self.arrangement.place
        self._make_toolbar(button("Open…", ask_for_trace, "Ctrl+O"), button("Record…", record, "Ctrl+N"))
        self.sidebar = Sidebar(investigation)
        place("lists", self.sidebar)
        yield
        self.timeline = TimelinePanel(investigation)
        place("timeline", self.timeline)
        yield
        self.events = EventsPanel(investigation)
        place("events", self.events)
        yield
        self.leads = LeadsPage(investigation, self._show_scene)
        self.events.add_page("Leads", self.leads, first=True)
        self.summary = Summary(investigation, self.leads)
        self.events.add_page("Summary", self.summary, first=True)
        self.content = ContentPanel(investigation)
        place("content", self.content)
        yield
        self.resource = ResourcePanel(investigation, self.content)
        place("resource", self.resource)
        yield
        self.details = DetailsPage(investigation, self.resource, [self.events.table, self.events.search])
        self.follow = FollowView(investigation)
        self.events.add_page("Follow stream", self.follow)
        investigation.commands += resource_commands(investigation, self.content, self.follow)
        yield
        self.lineage = LineagePage(investigation, self.resource, self._show_scene)
        self.events.add_page("Lineage", self.lineage)
        investigation.commands += question_commands(investigation, self)
        yield
        self.case = CasePage(investigation, self.runner, self._show_scene)
        self.events.add_page("Case", self.case)
        self.attempts = AttemptsPanel(investigation, self.runner)
        place("attempts", self.attempts)
        self.desk = Desk(investigation, self.runner, self.orders, self.attempts.adjuster, self)
        self.sharing = Sharing(investigation, lambda: self.timeline.view.span, self)
        self._connect()
        yield

    def _make_toolbar(self, *buttons: QWidget) -> None:
        self.navigation = Navigation(self.investigation)
        self.filter_bar = FilterBar(self.investigation)
        self.reconstruct_button = button("▶  Reconstruct", self.orders.reconstruct, RECONSTRUCT_HINT, primary=True)
        self.scenes_button = button("Scenes ▾", self._offer_scenes, "The scenes that come with this trace")
        self.report_button = button("Report…", self.make_report, _REPORT_HINT)
        leading = *buttons, self.navigation
        toolbar = row(
            *leading,
            self.filter_bar,
            self.scenes_button,
            self.report_button,
            self.reconstruct_button,
            grow=self.filter_bar,
            gap=8,
        )
        self.filter_bar.error.setIndent(sum(widget.sizeHint().width() + 8 for widget in leading) + 8)
        body = self.arrangement.body
        self.setLayout(column(toolbar, self.filter_bar.error, body, grow=body, margins=(6, 2, 6, 0), gap=6))
        self.scenes_button.setVisible(bool(self.scenes))

    def _connect(self) -> None:
        investigation = self.investigation
        investigation.commands += self.arrangement.commands()
        investigation.commands += [
            Command(Menu.SCENE, 40, s.title, partial(self._take, s), hint=s.explanation) for s in self.scenes
        ]
        investigation.commands += [
            Command(Menu.CASE, 30, "Show the l&eads", partial(self.events.show_page, self.leads)),
            Command(Menu.CASE, 40, "&Report…", self.make_report, "Ctrl+Shift+O", _REPORT_HINT),
            Command(Menu.FILE, 40, "Ex&port…", self.export, hint="For Timesketch, Wireshark and other tools"),
        ]
        self.leads.changed.connect(self._count_leads)
        self.case.wanted.connect(partial(self.events.show_page, self.case))
        self.events.details_wanted.connect(self.details.present)
        investigation.stream_wanted.connect(self._follow_stream)
        self.lineage.wanted.connect(self._show_lineage)
        self.lineage.bytes_wanted.connect(self._open_bytes)
        self.runner.changed.connect(self._follow_run)
        investigation.scene_changed.connect(self._follow_run)
        investigation.selected.connect(self._leave_summary)
        self._follow_run()

    def _offer_scenes(self) -> None:
        menu = QMenu(self, toolTipsVisible=True)
        menu.aboutToHide.connect(menu.deleteLater)
        for scene in self.scenes:
            action = menu.addAction(scene.title, partial(self._take, scene))
            action.setToolTip(tooltip(scene.explanation))
            action.setCheckable(True)
            action.setChecked(scene.draft == self.investigation.draft)
        menu.popup(self.scenes_button.mapToGlobal(self.scenes_button.rect().bottomLeft()))

    def _take(self, scene: NamedScene) -> None:
        self._show_scene(scene.draft)

    def _show_scene(self, draft: Draft) -> None:
        self.investigation.set_draft(draft, "choosing a scene")
        self.timeline.zoom_to_scene()

    def _count_leads(self) -> None:
        self.events.retitle(self.leads, f"Leads ({len(self.leads.leads):,})" if self.leads.leads else "Leads")

    def make_report(self) -> None:
        self.report = ReportDialog(self.investigation, self.leads, self)
        self.report.open()

    def export(self) -> None:
        self.exporter = ExportDialog(self.investigation, self.leads.rules, self)
        self.exporter.open()

    def _follow_run(self) -> None:
        self.reconstruct_button.setEnabled(self.runner.ready)
        self.arrangement.show_attempts(self.runner.run is not None)

    def _follow_stream(self) -> None:
        self.events.show_page(self.follow)
        self.arrangement.focus(self.events)
        self.follow.setFocus()

    def _show_lineage(self) -> None:
        self.events.show_page(self.lineage)
        self.arrangement.focus(self.events)
        self.lineage.setFocus()

    def _open_bytes(self) -> None:
        """Of the selection. A command line is no content, and stands in the details."""
        event = self.investigation.selected_event
        if event and event.image.event is event and not self.investigation.selection.spot:
            self.details.present()
            self.arrangement.focus(self.resource)
        else:
            self.resource.show_page(self.resource.figure_page)
            self.arrangement.focus(self.content)

    def _leave_summary(self) -> None:
        """Once the analyst picks an event on the timeline, its neighbours in the table are what matters."""
        on_summary = self.events.pages.currentWidget() is self.summary
        if on_summary and self.investigation.selected_event and self.timeline.view.hasFocus():
            self.events.show_page(self.events.table)

    def start_somewhere(self) -> None:
        """On the scene that was asked for, or else on the summary and the first resource that is worth a look.

        The views scroll to it, so they must have their sizes by now.
        """
        investigation, scene = self.investigation, self.investigation.scene
        self.timeline.view.use_room()
        entries = (entry for kind in investigation.document.outline.resources.children for entry in kind.children)
        if scene and investigation.draft != Draft():
            self.timeline.zoom_to_scene()
            investigation.select_event(scene.begin)
        elif resource := next((entry.resource for entry in entries if entry.resource), None):
            investigation.select_resource(resource)
        self.events.show_page(self.summary)
        self.timeline.view.scrollbar.setValue(0)
        self.timeline.view.setFocus()

    def go_on_from(self, old: "Workspace") -> None:
        """`old` shows an earlier reading of the same trace."""
        investigation, before = self.investigation, old.investigation
        if before.root:
            investigation.set_root(before.root)
        investigation.set_draft(before.draft)
        investigation.set_clock(before.clock)
        if text := old.filter_bar.field.text():
            investigation.filter_wanted.emit(text)
        if before.selected_event:
            investigation.select_id(before.selected_event.id)
        elif before.selected_resource and (same := investigation.model.find_resource(before.selected_resource.name)):
            investigation.select_resource(same)
