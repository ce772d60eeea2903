"""A random-access resource: its versions, and each one's byte map."""

from bisect import bisect_left, bisect_right

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QWidget

from c2sr.gui import asking, theme
from c2sr.gui.context import event_menu, questions_menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.resource import rows
from c2sr.gui.resource.byte_map import ByteMap, Cells, cells_of
from c2sr.gui.resource.content import ContentPanel, Shown
from c2sr.gui.resource.fetch import Fetcher
from c2sr.gui.widgets.labels import Label
from c2sr.gui.widgets.panels import column, holding, row
from c2sr.gui.widgets.stepper import Stepper
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.index.excerpts import PathContents
from c2sr.model.content import Content, Range
from c2sr.model.entities import Event, Resource
from c2sr.model.history import Origin
from c2sr.model.revisions import is_made, sizes
from c2sr.model.versions import PathVersion
from c2sr.text import byte_count

_HEADINGS = (Heading("No.", 56), Heading("Size", 66), Heading("Made"))


def _look_at(version: PathVersion) -> tuple[Content, Cells]:
    content = version.content()
    return content, cells_of(content, version.written())


class FileView(QWidget):
    def __init__(self, investigation: Investigation, content: ContentPanel) -> None:
        super().__init__()
        self._investigation, self._jobs, self._content = investigation, investigation.jobs, content
        self._resource: Resource | None = None
        self._contents, self._sizes = PathContents([]), list[int | None]()
        self._bytes: Content | None = None
        self._picking = False
        self.stepper, self.map = Stepper(), ByteMap()
        self.caption, self.note = Label(colour=theme.MUTED, wrap=True), Label(colour=theme.YELLOW, wrap=True)
        for label in (self.caption, self.note):
            label.setFont(theme.font(larger=-1))
            label.setContentsMargins(10, 2, 10, 2)
        self.listing = self.table = Table(_HEADINGS, self._cells, "")
        self.fetcher = Fetcher(
            self._jobs, holding(column(self.stepper, self.note, self.caption, self.map, grow=self.map))
        )
        self.setLayout(row(self.fetcher))
        self.stepper.moved.connect(self._pick)
        self.table.picked.connect(self._pick)
        self.map.picked.connect(self._show_range)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.map.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.customContextMenuRequested.connect(self._offer_menu)
        rows.offer_menus(self.table, investigation, self._event_of, self._ask)
        investigation.clock_changed.connect(self._describe)
        investigation.askers |= dict.fromkeys((self, self.table), self._ask)
        content.diff.source_of = self._source

    def leave(self) -> None:
        self._resource, self._contents, self._bytes = None, PathContents([]), None
        self._jobs.drop(self)
        self.fetcher.say("")
        self.table.empty = "The Byte map tab says why there are no versions"
        self.table.fill(0)

    def show_resource(self, resource: Resource) -> None:
        library = self._investigation.document.library

        def work(job: Job, patient: bool) -> tuple[PathContents, list[int | None]]:
            contents = library.path(resource, job.progress, patient)
            return contents, sizes(contents.versions)

        if resource is not self._resource:
            self._resource = resource
            self.fetcher.fetch(work, self._take)
        elif self._contents.versions and not self._picking:
            self._follow_selection()

    def _take(self, found: tuple[PathContents, list[int | None]]) -> None:
        contents, self._sizes = found
        self._contents = contents
        self.table.fill(len(contents.versions))
        self.note.say(f"Showing {contents.note}")
        self.note.setVisible(bool(contents.numbers))
        self.map.show_cells(None)
        self._content.diff.offer(contents, 0, 0)
        if contents.versions:
            self._follow_selection()
        elif contents.other is not None:
            self.fetcher.say("Only a regular file has a byte map and versions")
            self._content.show_content(Shown("known names, or a link's target", contents.other))
        else:
            self.fetcher.say(contents.note)
            self._content.show_nothing("There is no content")

    def _follow_selection(self) -> None:
        versions, selection = self._contents.versions, self._investigation.selection
        event, spot = selection.event, selection.spot
        at = spot.version if spot and spot.version is not None else None if spot or not event else event.id
        index = len(versions) - 1 if at is None else max(bisect_right(versions, at, key=lambda v: v.since) - 1, 0)
        if spot and spot.version is not None:
            # What a file held before it came to this path counts from when it came.
            later = bisect_left(versions, spot.version, key=lambda version: version.since)
            index = next((n for n in range(later, len(versions)) if versions[n].event == spot.version), index)
        is_exact = not self._contents.numbers or at is None or at >= versions[-1].since or versions[index].event == at
        if spot and is_exact:
            self._open(index, (spot.start, spot.end))
        else:
            own = event if event and event.resource is self._resource else None
            offset = spot.start if spot else (own.offset or 0) if own else 0
            self._open(index, (offset, offset))

    def _event_of(self, index: int) -> Event | None:
        version = self._contents.versions[index]
        return None if version.origin == Origin.FOUND else self._investigation.model.find_event(version.event)

    def _pick(self, index: int) -> None:
        event = self._event_of(index)
        if event and self._resource:
            self._picking = True
            self._investigation.select_event(event, self._resource)
            self._picking = False
        offset = (event.offset or 0) if event else 0
        self._open(index, (offset, offset))

    def _ask(self, index: int | None = None) -> asking.Ask | None:
        """About a version, by default the one on show."""
        return self._source(self.stepper.index if index is None else index).all() if self._contents.versions else None

    def _offer_menu(self, point: QPoint) -> None:
        if self._contents.versions and (event := self._event_of(self.stepper.index)):
            event_menu(self, self._investigation, event, ask=self._ask()).popup(self.mapToGlobal(point))
        elif ask := self._ask():
            questions_menu(self, self._investigation, ask).popup(self.mapToGlobal(point))

    def _open(self, index: int, marked: Range) -> None:
        contents = self._contents

        def show(result: tuple[Content, Cells]) -> None:
            self._bytes, cells = result
            why = (
                "Neither its size nor any byte is known."
                if self._bytes.endless
                else "The file is empty in this version."
            )
            self.map.show_cells(cells if cells.size else None, why)
            # A file is often emptied just before it is written again.
            earlier = next((at for at in reversed(range(index)) if self._sizes[at]), max(index - 1, 0))
            self._content.diff.offer(contents, index, earlier)
            self._show_range(marked)

        self.stepper.offer("Sample" if contents.numbers else "Version", len(contents.versions), index)
        self.table.choose(index)
        self._describe()
        self._jobs.start(self, lambda _: _look_at(contents.versions[index]), show, self._content.show_nothing)

    def _story(self, index: int) -> str:
        version, event = self._contents.versions[index], self._event_of(index)
        if event is None:
            return "as the recording found it"
        how = version.origin if is_made(version) or version.origin == Origin.SEEN else f"{version.origin}, and met"
        earlier = f"; at this path from event {version.since}" if version.since > version.event else ""
        return f"{how} by {rows.who_and_when(self._investigation, event)}, event {event.id}{earlier}"

    def _describe(self) -> None:
        if self._contents.versions:
            index = self.stepper.index
            more = "; its size is unknown, so more bytes may follow" * (self._sizes[index] is None)
            self.caption.say(f"Version {self._contents.number(index):,}: {self._story(index)}{more}")

    def _source(self, index: int) -> asking.Source:
        assert self._resource
        return asking.Source(asking.of_version(self._resource, self._contents, index))

    def _show_range(self, marked: Range) -> None:
        if self._bytes is not None:
            number = self._contents.number(self.stepper.index)
            source = self._source(self.stepper.index)
            self._content.show_content(Shown(f"version {number:,}", self._bytes, marked, source=source))

    def _cells(self, index: int) -> list[Cell]:
        number, event = Cell(f"{self._contents.number(index):,}", theme.MUTED), self._event_of(index)
        size = self._sizes[index]
        return [
            rows.marked(number, self._investigation, lambda edge: edge is event),
            Cell("unknown", theme.YELLOW) if size is None else Cell(byte_count(size), hint=f"{size:,} bytes"),
            Cell(self._story(index)),
        ]
