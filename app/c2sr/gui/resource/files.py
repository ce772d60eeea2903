"""A random-access resource: one of its versions, as a byte map."""

from bisect import bisect_right

from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.investigation import Investigation
from c2sr.gui.resource.byte_map import ByteMap, Cells, cells_of
from c2sr.gui.resource.content import ContentPanel
from c2sr.gui.widgets.labels import ShortLabel
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.stepper import Stepper
from c2sr.index.excerpts import PathContents
from c2sr.model.content import Content
from c2sr.model.entities import Event, Resource
from c2sr.model.history import Origin
from c2sr.model.versions import PathVersion


def _look_at(version: PathVersion) -> tuple[Content, Cells]:
    content = version.content()
    return content, cells_of(content, version.written())


class FileView(QWidget):
    def __init__(self, investigation: Investigation, content: ContentPanel) -> None:
        super().__init__()
        self._model, self._jobs, self._content = investigation.model, investigation.jobs, content
        self._resource: Resource | None = None
        self._library, self._contents = investigation.document.library, PathContents([])
        self._bytes: Content | None = None
        self.stepper, self.caption, self.map = Stepper(), ShortLabel(colour=theme.MUTED), ByteMap()
        self.stepper.moved.connect(self._open)
        self.map.picked.connect(self._show_offset)
        self.setLayout(column(self.stepper, row(self.caption, margins=(10, 2, 10, 2)), self.map, grow=self.map))

    def show_resource(self, resource: Resource, event: Event | None) -> None:
        if resource is self._resource:
            self._offer(resource, self._contents, event)
            return
        self._resource = None
        self._fail("")
        self.stepper.offer("Version", 0)
        self._jobs.start(
            self._content,
            lambda job: self._library.path(resource, job.progress, patient=False),
            lambda contents: self._offer(resource, contents, event),
            self._fail,
        )

    def _fail(self, message: str) -> None:
        self._bytes = None
        self.caption.say("")
        self.map.show_cells(None)
        self._content.show_nothing(message)

    def _offer(self, resource: Resource, contents: PathContents, event: Event | None) -> None:
        self._resource, self._contents, versions = resource, contents, contents.versions
        at = event.id if event else None
        if not versions:
            self._list(contents.other) if contents.other is not None else self._fail(contents.note)
            return
        made = len(versions) if at is None else bisect_right(versions, at, key=lambda version: version.since)
        self.stepper.offer("Version", len(versions), max(made - 1, 0))
        self._open(self.stepper.index, (event.offset or 0) if event and event.resource is resource else 0)

    def _list(self, content: Content) -> None:
        self.map.show_cells(None, "Only a regular file has a byte map.")
        self._content.show_content("known names, or a link's target", content)

    def _open(self, index: int, offset: int = 0) -> None:
        version = self._contents.versions[index]

        def show(result: tuple[Content, Cells]) -> None:
            self._bytes, cells = result
            self.caption.say(self._describe(version))
            self.map.show_cells(cells if cells.size else None, "The file is empty in this version.")
            self._show_offset(offset)

        self._jobs.start(self._content, lambda _: _look_at(version), show, self._fail)

    def _describe(self, version: PathVersion) -> str:
        if version.origin == Origin.FOUND:
            return "as the recording found it"
        event = self._model.events[min(self._model.row_of(version.event), len(self._model.events) - 1)]
        by = "" if version.origin == Origin.OUTSIDE else f" by {event.image.name} {event.process.pid}"
        return f"{version.origin}{by}, event {version.event}"

    def _show_offset(self, offset: int) -> None:
        if self._bytes is not None:
            self._content.show_content(f"version {self.stepper.index + 1:,}", self._bytes, offset)
