"""What the analyst has chosen in one trace: the filter, the selection and the scene. Every view follows this."""

import shlex
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from PySide6.QtCore import QObject, Signal

from c2sr.errors import Error
from c2sr.gui.document import Document
from c2sr.gui.jobs import Jobs
from c2sr.index.columns import Column, Mask
from c2sr.model.entities import Event, Process, Resource
from c2sr.reconstruct.scene import Scene, choose_scene
from c2sr.text import encode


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


class Investigation(QObject):
    filtered = Signal()
    filter_wanted = Signal(str)
    selected = Signal()
    scene_changed = Signal()

    def __init__(self, document: Document, jobs: Jobs, draft: Draft, parent: QObject) -> None:
        super().__init__(parent)
        self.document, self.model, self.jobs = document, document.model, jobs
        self.mask: Mask | None = None
        self.shown: Column = np.arange(len(self.model.events))  # the rows that pass the filter
        self.selected_event: Event | None = None
        self.selected_resource: Resource | None = None
        self.selected_process: Process | None = None
        self.scene: Scene | None = None
        self.problem = ""  # why there is no scene
        self.set_draft(draft)

    def set_filter(self, mask: Mask | None, shown: Column) -> None:
        self.mask, self.shown = mask, shown
        self.filtered.emit()

    def select_event(self, event: Event, resource: Resource | None = None) -> None:
        """`resource` picks one of the two that a transfer has. An event with none leaves the last one on show."""
        self._select(event, resource or event.resource or self.selected_resource, event.process)

    def select_id(self, id: int) -> None:
        if self.model.events:
            self.select_event(self.model.events[self.document.row_of(id)])

    def select_resource(self, resource: Resource) -> None:
        self._select(None, resource, None)

    def select_process(self, process: Process) -> None:
        own_start = process.image.event if process.image.event and process.image.event.process is process else None
        event = own_start or next(iter(process.events), None)
        self._select(event, (event.resource if event else None) or self.selected_resource, process)

    def _select(self, event: Event | None, resource: Resource | None, process: Process | None) -> None:
        if (event, resource, process) != (self.selected_event, self.selected_resource, self.selected_process):
            self.selected_event, self.selected_resource, self.selected_process = event, resource, process
            self.selected.emit()

    def edge(self, edge: Edge) -> Event | None:
        """Where a handle stands, also while the two make no scene."""
        id = self.draft.id_of(edge)
        if not self.model.events:
            return None
        if id is None and self.scene:
            return self.scene.begin if edge == Edge.BEGIN else self.scene.end
        if id is None:
            root = self.model.processes[0]
            return self.model.events[0] if edge == Edge.BEGIN else root.exit or root.events[-1]
        event = self.model.events[self.document.row_of(id)]
        return event if event.id == id else None

    def set_edge(self, edge: Edge, id: int | None) -> None:
        if id != self.draft.id_of(edge):
            self.set_draft(replace(self.draft, begin=id) if edge == Edge.BEGIN else replace(self.draft, end=id))

    def set_command(self, command: str | None) -> None:
        self.set_draft(replace(self.draft, command=command))

    def set_draft(self, draft: Draft) -> None:
        self.draft = draft
        try:
            self.scene, self.problem = choose_scene(self.model, draft.begin, draft.end, draft.words()), ""
        except Error as error:
            self.scene, self.problem = None, str(error)
        self.scene_changed.emit()
