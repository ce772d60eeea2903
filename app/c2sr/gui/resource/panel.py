"""Shows the selected resource in the way that suits its kind."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget, QWidget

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
_LIST_TITLES = {Kind.SEQUENTIAL: "Exchanges", Kind.RANDOM_ACCESS: "Versions"}


def _stacked(*views: QWidget) -> QStackedWidget:
    stack = QStackedWidget()
    for view in views:
        stack.addWidget(view)
    return stack


def _title() -> ShortLabel:
    title = ShortLabel(middle=True)
    title.setFont(theme.font(bold=True, larger=1))
    return title


class ResourcePanel(Panel):
    """Others may add pages. The selection changes the tab only where that has nothing to show."""

    def __init__(self, investigation: Investigation, content: ContentPanel) -> None:
        super().__init__()
        self._investigation, self._content = investigation, content
        self._shown: Resource | None = None
        self.title, self._list_title, self.detail = _title(), _title(), ShortLabel(colour=theme.MUTED)
        self.detail.setFont(theme.font(larger=-1))
        self.stream = StreamView(investigation, content)
        self.file = FileView(investigation, content)
        self.zones = ZonesView(investigation, content)
        self._by_kind: dict[Kind, StreamView | FileView | ZonesView] = {
            Kind.SEQUENTIAL: self.stream,
            Kind.RANDOM_ACCESS: self.file,
            Kind.TIMING: self.zones,
        }
        nothing = Label("Select a resource or an event", theme.MUTED, wrap=True)
        nothing.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._views = _stacked(nothing, *self._by_kind.values())
        self._lists = _stacked(self.stream.listing, self.file.listing)
        heading = column(self.title, self.detail, margins=(10, 7, 10, 2), gap=2)
        self.figure_page = holding(column(heading, self._views, grow=self._views))
        self.list_page = holding(
            column(column(self._list_title, margins=(10, 7, 10, 2)), self._lists, grow=self._lists)
        )
        self.add_page("Resource", self.figure_page)
        self.add_page("", self.list_page)
        self.tabs.setTabVisible(self.pages.indexOf(self.list_page), False)
        investigation.selected.connect(self._follow_selection)

    def _follow_selection(self) -> None:
        resource, event = self._investigation.selected_resource, self._investigation.selected_event
        unrelated = event is not None and resource not in (event.resource, event.source)
        if resource is None or (unrelated and resource is self._shown and not self._investigation.selection.spot):
            return
        if resource is not self._shown:
            self._begin(resource)
        self._by_kind[resource.kind].show_resource(resource)

    def _begin(self, resource: Resource) -> None:
        if self._shown:
            self._by_kind[self._shown.kind].leave()
        self._shown, view, outline = resource, self._by_kind[resource.kind], self._investigation.document.outline
        branch = outline.of_resource[resource.index]
        self._content.begin(resource.title.rpartition("/")[2], has_versions=view is self.file)
        for title in (self.title, self._list_title):
            title.say(branch.title, theme.KINDS[resource.kind])
            title.setToolTip(tooltip(resource.name))
        self.detail.say(outline.detail(branch))
        self._views.setCurrentWidget(view)
        if view.listing:
            self._lists.setCurrentWidget(view.listing)
            self.retitle(self.list_page, _LIST_TITLES[resource.kind])
        elif self.pages.currentWidget() is self.list_page:
            self.show_page(self.figure_page)
        self.tabs.setTabVisible(self.pages.indexOf(self.list_page), view.listing is not None)
        self.retitle(self.figure_page, _TITLES[resource.kind])
