"""What the analyst has chosen in one trace: the filter, the selection and the scene. Every view follows this."""

import shlex
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoStack
from PySide6.QtWidgets import QWidget

from c2sr.clock import Clock
from c2sr.errors import Error
from c2sr.gui.asking import Ask
from c2sr.gui.case.folder import CaseFolder
from c2sr.gui.commands import Command
from c2sr.gui.document import Document
from c2sr.gui.history import Step
from c2sr.gui.jobs import Jobs
from c2sr.index.columns import Column, Mask
from c2sr.model.entities import Event, Process, Resource
from c2sr.reconstruct.lacks import require_strace
from c2sr.reconstruct.scene import Scene, choose_scene
from c2sr.text import encode

_REMEMBERED_STEPS = 500


class Edge(StrEnum):
    BEGIN = "SBEGIN"
    END = "SEND"


@dataclass(frozen=True)
class Draft:
    """A scene as it was asked for, which may be none that exists. None stands for the default."""

    begin: int | None = None
    end: int | None = None
    command: str | None = None

    def id_of(self, edge: Edge) -> int | None:
        return self.begin if edge == Edge.BEGIN else self.end

    def words(self) -> list[bytes] | None:
        try:
            return [encode(word) for word in shlex.split(self.command or "")] or None
        except ValueError as error:
            raise Error(f"the command cannot be split into words: {str(error).lower()}") from None


class Spot(NamedTuple):
    """Some bytes of the selected resource."""

    start: int
    end: int
    conversation: int | None = None  # of a stream, where the bytes count from the start of one direction
    sent: bool = False
    version: int | None = None  # of a file: the event after which it held them
    decrypted: bool = False  # they count in the plaintext of TLS


class Selection(NamedTuple):
    event: Event | None = None
    resource: Resource | None = None
    process: Process | None = None
    spot: Spot | None = None


class AttemptPosition(NamedTuple):
    number: int
    event: Event  # the last recorded one that it has reproduced
    running: bool


class Investigation(QObject):
    filtered = Signal()
    filter_wanted = Signal(str)
    selected = Signal()
    scene_changed = Signal()
    clock_changed = Signal()
    attempt_moved = Signal()
    stream_wanted = Signal()  # the analyst wants to follow the selected event's or resource's stream
    edit_wanted = Signal(object)  # for a what-if: a file's path, or an event of a response
    item_wanted = Signal(object)  # the analyst wants to write this item of the case
    lineage_wanted = Signal(bool, object)  # forward or not, and an Ask
    figure_wanted = Signal(object)  # the analyst wants to see this figure of the case
    chain_changed = Signal()
    slice_wanted = Signal(object)  # of this process
    redaction_wanted = Signal(object)  # of these literals
    trace_wanted = Signal(str)  # the analyst wants to open another

    def __init__(self, document: Document, jobs: Jobs, draft: Draft, parent: QObject) -> None:
        super().__init__(parent)
        self.document, self.model, self.jobs = document, document.model, jobs
        self.commands: list[Command] = []  # each view adds its own while it is made
        self.askers: dict[QWidget, Callable[[], Ask | None]] = {}  # what "this" is while a view has the focus
        self.chain: list[Event] = []  # of the lineage that is on show
        self.case = CaseFolder(document, jobs, self)
        self.history = QUndoStack(self)
        self.history.setUndoLimit(_REMEMBERED_STEPS)
        self.filter_text = ""  # that `mask` stands for
        self.mask: Mask | None = None
        self.shown: Sequence[int] = range(len(self.model.events))  # the rows that pass the filter
        self._selections, self._position = [Selection()], 0
        self.clock = Clock().of(self.model.header.timing)
        self.root: str | None = None  # the folder that has the programs of an imported log
        self.attempt_position: AttemptPosition | None = None
        self.scene: Scene | None = None  # of the skeleton, so it cannot be run as it is
        self.problem = ""  # why there is no scene
        self._take(draft)

    def set_filter(self, text: str, mask: Mask | None, shown: Column | None) -> None:
        self.filter_text, self.mask = text, mask
        self.shown = range(len(self.model.events)) if shown is None else shown.data
        self.filtered.emit()

    def set_clock(self, clock: Clock) -> None:
        self.clock = clock.of(self.model.header.timing)
        self.clock_changed.emit()

    def set_root(self, folder: str) -> None:
        self.root = folder
        self._take(self.draft)

    def set_chain(self, events: list[Event]) -> None:
        self.chain = events
        self.chain_changed.emit()

    def count_from(self, event: Event) -> None:
        self.set_clock(Clock(since=(event.id, event.time)))

    def set_attempt_position(self, number: int, id: int | None, running: bool = False) -> None:
        """`id` is that of a recorded event. Without one, no attempt is shown to be anywhere."""
        event = self.model.find_event(id)
        position = AttemptPosition(number, event, running) if event else None
        if position != self.attempt_position:
            self.attempt_position = position
            self.attempt_moved.emit()

    @property
    def selection(self) -> Selection:
        return self._selections[self._position]

    @property
    def selected_event(self) -> Event | None:
        return self.selection.event

    @property
    def selected_resource(self) -> Resource | None:
        return self.selection.resource

    @property
    def selected_process(self) -> Process | None:
        return self.selection.process

    def select_event(self, event: Event, resource: Resource | None = None, spot: Spot | None = None) -> None:
        """`resource` picks one of the two that a transfer has. An event with none leaves the last one on show."""
        self._select(Selection(event, resource or event.resource or self.selected_resource, event.process, spot))

    def select_id(self, id: int) -> None:
        if self.model.events:
            self.select_event(self.model.events[self.document.row_of(id)])

    def select_resource(self, resource: Resource, spot: Spot | None = None) -> None:
        self._select(Selection(None, resource, None, spot))

    def select_process(self, process: Process) -> None:
        own_start = process.image.event if process.image.event and process.image.event.process is process else None
        event = own_start or self.model.find_event(self.document.index.tables.processes[process.index].first)
        self._select(Selection(event, (event.resource if event else None) or self.selected_resource, process))

    def _select(self, selection: Selection) -> None:
        if selection != self.selection:
            earlier = self._selections[: self._position + 1] if self.selection != Selection() else []
            self._selections = [*earlier[-_REMEMBERED_STEPS:], selection]
            self._position = len(self._selections) - 1
            self.selected.emit()

    def can_go(self, steps: int) -> bool:
        return 0 <= self._position + steps < len(self._selections)

    def go(self, steps: int) -> None:
        """Back or forward among the selections."""
        if self.can_go(steps):
            self._position += steps
            self.selected.emit()

    def edge(self, edge: Edge) -> Event | None:
        """Where a handle stands, also while the two make no scene."""
        id = self.draft.id_of(edge)
        if id is not None or not self.model.events:
            return self.model.find_event(id)
        if self.scene:
            return self.scene.begin if edge == Edge.BEGIN else self.scene.end
        last = self.model.find_event(self.document.index.tables.processes[0].last)
        return self.model.events[0] if edge == Edge.BEGIN else self.model.processes[0].exit or last

    def change(
        self, text: str, do: Callable[[], object], undo: Callable[[], object], gesture: Hashable | None = None
    ) -> None:
        """Does something that can be undone. `text` follows the word Undo."""
        self.history.push(Step(text, do, undo, gesture))

    def set_edge(self, edge: Edge, id: int | None, gesture: Hashable | None = None) -> None:
        draft = replace(self.draft, begin=id) if edge == Edge.BEGIN else replace(self.draft, end=id)
        self.set_draft(draft, f"setting {edge}", gesture)

    def nudge(self, edge: Edge, step: int, same_resource: bool = False) -> None:
        """To the next event that passes the filter, or with a step of -1 to the one before."""
        if (event := self.edge(edge)) is None:
            return
        rows = self.shown
        if same_resource and event.resource:
            own = self.document.library.rows_of(event.resource)
            rows = (own if self.mask is None else own[self.mask[own]]).data
        row = self.model.row_of(event.id)
        at = bisect_right(rows, row) if step > 0 else bisect_left(rows, row) - 1
        if 0 <= at < len(rows):
            self.set_edge(edge, self.model.events[rows[at]].id)

    def set_command(self, command: str | None, gesture: Hashable | None = None) -> None:
        self.set_draft(replace(self.draft, command=command), "editing the command", gesture)

    def set_draft(self, draft: Draft, text: str = "changing the scene", gesture: Hashable | None = None) -> None:
        if draft != self.draft:
            self.change(text, partial(self._take, draft), partial(self._take, self.draft), gesture)

    def _take(self, draft: Draft) -> None:
        self.draft = draft
        try:
            if self.model.header.imported:
                require_strace(self.model.header)
            scene = choose_scene(self.model, draft.begin, draft.end, draft.words())
            self.scene, self.problem = replace(scene, root=self.root), ""
        except Error as error:
            self.scene, self.problem = None, str(error)
        self.scene_changed.emit()
