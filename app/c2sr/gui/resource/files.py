"""A random-access resource: one of its versions, as a byte map."""

from bisect import bisect_right
from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.investigation import Investigation
from c2sr.gui.resource.byte_map import ByteMap, Cells, cells_of
from c2sr.gui.resource.content import ContentPanel
from c2sr.gui.widgets.labels import ShortLabel
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.stepper import Stepper
from c2sr.model.content import Content
from c2sr.model.contents import file_content, held
from c2sr.model.entities import Event, Resource
from c2sr.model.history import History, Origin
from c2sr.model.model import Model
from c2sr.model.tree import Node


class _Version(NamedTuple):
    since: int  # the event from which the path led to it
    history: History
    event: int  # that made it
    origin: Origin


def _versions(model: Model, resource: Resource) -> list[_Version]:
    """Of every file that the path led to. What became of one after it left the path is no version of the path."""
    last_use: dict[Node | None, int] = {node: e.id for e in resource.events for node in (e.node, e.source_node)}
    final = held(model, resource)
    versions: dict[tuple[Node, int], _Version] = {}
    earliest = 0
    for met, node in resource.nodes:
        if node.history is None:
            continue
        stays = final is not None and not final.gone and final.node is node
        for version in node.history.versions:
            if stays or version.event <= last_use.get(node, met):
                since = max(version.event, met if earliest else 0)
                versions.setdefault((node, version.event), _Version(since, node.history, version.event, version.origin))
        earliest = earliest or met
    return sorted(versions.values(), key=lambda version: version.since)


def _look_at(version: _Version) -> tuple[Content, Cells]:
    content = version.history.at(version.event)
    return content, cells_of(content, version.history.written(version.event))


class FileView(QWidget):
    def __init__(self, investigation: Investigation, content: ContentPanel) -> None:
        super().__init__()
        self._model, self._jobs, self._content = investigation.model, investigation.jobs, content
        self._resource: Resource | None = None
        self._versions: list[_Version] = []
        self._bytes: Content | None = None
        self.stepper, self.caption, self.map = Stepper(), ShortLabel(colour=theme.MUTED), ByteMap()
        self.stepper.moved.connect(self._open)
        self.map.picked.connect(self._show_offset)
        self.setLayout(column(self.stepper, row(self.caption, margins=(10, 2, 10, 2)), self.map, grow=self.map))

    def show_resource(self, resource: Resource, event: Event | None) -> None:
        if resource is self._resource:
            self._offer(resource, self._versions, event)
            return
        self._resource = None
        self._fail("")
        self.stepper.offer("Version", 0)
        self._jobs.start(
            self._content,
            lambda _: _versions(self._model, resource),
            lambda versions: self._offer(resource, versions, event),
            self._fail,
        )

    def _fail(self, message: str) -> None:
        self._bytes = None
        self.caption.say("")
        self.map.show_cells(None)
        self._content.show_nothing(message)

    def _offer(self, resource: Resource, versions: list[_Version], event: Event | None) -> None:
        self._resource, self._versions = resource, versions
        at = event.id if event else None
        if not versions:
            self._jobs.start(self._content, lambda _: file_content(self._model, resource, at), self._list, self._fail)
            return
        made = len(versions) if at is None else bisect_right(versions, at, key=lambda version: version.since)
        self.stepper.offer("Version", len(versions), max(made - 1, 0))
        self._open(self.stepper.index, (event.offset or 0) if event and event.resource is resource else 0)

    def _list(self, content: Content) -> None:
        self.map.show_cells(None, "Only a regular file has a byte map.")
        self._content.show_content("known names, or a link's target", content)

    def _open(self, index: int, offset: int = 0) -> None:
        version = self._versions[index]

        def show(result: tuple[Content, Cells]) -> None:
            self._bytes, cells = result
            self.caption.say(self._describe(version))
            self.map.show_cells(cells if cells.size else None, "The file is empty in this version.")
            self._show_offset(offset)

        self._jobs.start(self._content, lambda _: _look_at(version), show, self._fail)

    def _describe(self, version: _Version) -> str:
        if version.origin == Origin.FOUND:
            return "as the recording found it"
        event = self._model.events[min(self._model.row_of(version.event), len(self._model.events) - 1)]
        by = "" if version.origin == Origin.OUTSIDE else f" by {event.image.name} {event.process.pid}"
        return f"{version.origin}{by}, event {version.event}"

    def _show_offset(self, offset: int) -> None:
        if self._bytes is not None:
            self._content.show_content(f"version {self.stepper.index + 1:,}", self._bytes, offset)
