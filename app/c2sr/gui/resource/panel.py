"""Shows the selected resource in the way that suits its kind."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget

from c2sr.gui import theme
from c2sr.gui.investigation import Investigation
from c2sr.gui.resource.content import ContentPanel
from c2sr.gui.resource.files import FileView
from c2sr.gui.resource.streams import StreamView
from c2sr.gui.resource.zones import ZonesView
from c2sr.gui.widgets.labels import Label, ShortLabel, tooltip
from c2sr.gui.widgets.panels import Panel, column, holding
from c2sr.model.entities import Kind, Resource

_TITLES = {Kind.SEQUENTIAL: "Automaton", Kind.RANDOM_ACCESS: "Byte map", Kind.TIMING: "Zones"}


class ResourcePanel(Panel):
    def __init__(self, investigation: Investigation, content: ContentPanel) -> None:
        super().__init__()
        self._investigation, self._content = investigation, content
        self._shown: Resource | None = None
        self.title, self.detail = ShortLabel(middle=True), ShortLabel(colour=theme.MUTED)
        self.title.setFont(theme.font(bold=True, larger=1))
        self.detail.setFont(theme.font(larger=-1))
        self.stream = StreamView(investigation, content)
        self.file = FileView(investigation, content)
        self.zones = ZonesView(investigation, content)
        nothing = Label("Select a resource or an event", theme.MUTED, wrap=True)
        nothing.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._views = QStackedWidget()
        for view in (nothing, self.stream, self.file, self.zones):
            self._views.addWidget(view)
        heading = column(self.title, self.detail, margins=(10, 7, 10, 3), gap=2)
        self._page = holding(column(heading, self._views, grow=self._views))
        self.add_page("Resource", self._page)
        investigation.selected.connect(self._follow_selection)

    def _follow_selection(self) -> None:
        resource, event = self._investigation.selected_resource, self._investigation.selected_event
        unrelated = event is not None and resource not in (event.resource, event.source)
        if resource is None or (unrelated and resource is self._shown):
            return
        if resource is not self._shown:
            self._content.show_nothing("")
        self._shown = resource
        branch = self._investigation.document.outline.of_resource[resource.index]
        self.retitle(self._page, _TITLES[resource.kind])
        self.title.say(branch.title, branch.colour)
        self.title.setToolTip(tooltip(resource.name))
        self.detail.say(self._investigation.document.outline.detail(branch))
        views: dict[Kind, StreamView | FileView | ZonesView] = {
            Kind.SEQUENTIAL: self.stream,
            Kind.RANDOM_ACCESS: self.file,
            Kind.TIMING: self.zones,
        }
        self._views.setCurrentWidget(views[resource.kind])
        views[resource.kind].show_resource(resource, event)
