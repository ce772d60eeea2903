"""Contents from a trace too large for the whole model: another pass, which keeps only what one question needs."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from c2sr._native._index import ffi
from c2sr.index import rows
from c2sr.index.index import Index
from c2sr.index.indexer import Focus, Pass, run_passes
from c2sr.index.mirror import FileKey
from c2sr.model.content import Content
from c2sr.model.contents import content_of, held
from c2sr.model.entities import Conversation, Event, Kind, Resource, Zone
from c2sr.model.model import Model
from c2sr.model.tree import Node
from c2sr.syscalls.table import Family
from c2sr.text import decode, encode
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace
from c2sr.trace.records import Flag

_FEW_FILES = 1000
_LAST_ID = (1 << 64) - 1


class _Events(Focus):
    def __init__(self, wanted: memoryview) -> None:
        self.wanted = self._rows = wanted
        self.found: dict[int, Event] = {}

    def take(self, done: Pass, row: int, event: Event) -> None:
        if self._rows[row]:
            self.found[row] = event
            if event.record.flags & Flag.REFERS or event.family == Family.EXEC:
                done.require(event.source_node or event.node)


def exact_events(trace: Trace, wanted: memoryview, progress: Progress | None = None) -> dict[int, Event]:
    """By row, with their data and the programs that they ran. `wanted` has a byte for each row."""
    return run_passes(trace, lambda: _Events(wanted), progress)[1].found


class _Uses(Focus):
    """Leaves each resource with the last file that its name led to, which is what `held` looks for."""

    def __init__(self, index: Index, at: int | None) -> None:
        self.uses = ffi.new("struct use[]", len(index.resources))
        self.until = _LAST_ID if at is None else min(max(at, 0), _LAST_ID)
        self._last: dict[Resource, tuple[int, Node]] = {}

    def take(self, done: Pass, row: int, event: Event) -> None:
        touched = (event.resource, event.node), (event.source, event.source_node), *event.loaded
        for resource, node in touched if event.id <= self.until else ():
            earlier = self._last_use(done, resource) if resource and not node else None
            node = earlier[1] if earlier and earlier[1] in (event.node, event.source_node) else node
            if resource and node:
                self._last[resource] = event.id, node

    def _last_use(self, done: Pass, resource: Resource) -> tuple[int, Node] | None:
        ours, theirs = self._last.get(resource), self.uses[resource.index]
        if theirs.file and (ours is None or theirs.id > ours[0]):
            return theirs.id, done.builder.files.nodes[theirs.file]
        return ours

    def finish(self, done: Pass) -> None:
        for resource in done.model.resources:
            if last := self._last_use(done, resource):
                stand_in = replace(done.model.events[-1], id=last[0], node=last[1], source_node=None)
                resource.nodes, resource.events = [last], [stand_in]


class _Content(_Uses):
    def __init__(self, index: Index, resource: Resource, at: int | None, conversation: int | None) -> None:
        super().__init__(index, at)
        self._resource, self._at, self._number = resource, at, conversation
        self._used: set[Conversation] = set()
        self._zones: list[Zone] = []
        if resource.kind == Kind.TIMING:
            self.wanted = (np.asarray(index.columns["resource"]) == resource.index).view(np.uint8).data

    def watches(self, file: FileKey) -> bool:
        """A guess, which mostly spares a second pass."""
        return self._resource.kind == Kind.RANDOM_ACCESS and self._resource.name.endswith("/" + decode(file[1]))

    def keeps(self, conversation: Conversation) -> bool:
        # Without a number there is an answer only if a single conversation was used.
        chosen = len(self._used) < 2 if self._number is None else conversation.number == self._number
        return chosen and conversation.resource.name == self._resource.name

    def take(self, done: Pass, row: int, event: Event) -> None:
        super().take(done, row, event)
        self._used.update(m.conversation for m in event.messages if self.keeps(m.conversation))
        if event.resource and event.resource.index == self._resource.index:
            self._zones += event.resource.zones

    def finish(self, done: Pass) -> None:
        super().finish(done)
        resource = done.model.resources[self._resource.index]
        resource.zones = self._zones
        if resource.kind == Kind.RANDOM_ACCESS and (found := held(done.model, resource, self._at)):
            done.require(found.node)


def _find(index: Index, name: str) -> Resource:
    """As `Model.resource`. Only a path that is not a resource's own name needs the file tree."""
    by_name, by_title = (r for r in index.resources if r.name == name), (r for r in index.resources if r.title == name)
    return next(by_name, None) or next(by_title, None) or run_passes(index.trace, Focus)[0].model.resource(name)


def _events_around(index: Index, id: int) -> list[Event]:
    """The first, the last, and the one with this id: enough for `Model.event` to find it or to say why not."""
    last = len(index) - 1
    wanted = sorted({0, min(bisect_left(index.columns["id"], id), last), last})
    return [event for event, _ in index.events(wanted)]


def content(
    index: Index, name: str, at: int | None, conversation: int | None, sent: bool | None, decoded: bool
) -> Content:
    """As `content_of`."""
    resource = index.resources[_find(index, name).index]
    model = run_passes(index.trace, lambda: _Content(index, resource, at, conversation))[0].model
    model.events = _events_around(index, at or 0)
    return content_of(model, model.resources[resource.index], at, conversation, sent, decoded)


class _Files(_Uses):
    def __init__(self, index: Index, names: Collection[str]) -> None:
        super().__init__(index, None)
        self._names, self._own = names, {encode(name.rpartition("/")[2]) for name in names}

    def watches(self, file: FileKey) -> bool:
        return file[1] in self._own or len(self._own) > _FEW_FILES

    def finish(self, done: Pass) -> None:
        super().finish(done)
        for name in self._names:
            if found := held(done.model, done.model.resource(name)):
                done.require(found.node)


def files(index: Index, names: Collection[str], progress: Progress) -> Model:
    """A model that has followed the files with these names."""
    return run_passes(index.trace, lambda: _Files(index, names), progress)[0].model


class _Everything(_Uses):
    def __init__(self, index: Index) -> None:
        super().__init__(index, None)
        self.loaded: Counter[int] = Counter()
        self.zone: Zone | None = None

    def watches(self, file: FileKey) -> bool:
        return True

    def take(self, done: Pass, row: int, event: Event) -> None:
        super().take(done, row, event)
        if event.loaded:
            self.loaded.update({r.index for r, _ in event.loaded if r not in (event.resource, event.source)})
        if event.resource and event.resource.zones:
            self.zone = event.resource.zones[-1]


def resources(index: Index) -> tuple[Model, list[int]]:
    """A model that is good for describing its resources, and how many events each has."""
    done, focus = run_passes(index.trace, lambda: _Everything(index))
    model = done.model
    del done
    own, source, form = (np.asarray(index.columns[name]) for name in ("resource", "source", "form"))
    moved = np.flatnonzero(source)
    others = source[moved] - 1
    events = _tally(own, len(model.resources)) + _tally(others[others != own[moved]], len(model.resources))
    zones = _tally(own[form & rows.ZONE != 0], len(model.resources))
    for resource in model.resources:
        resource.zones = [focus.zone] * int(zones[resource.index]) if focus.zone else []  # they are only counted
    return model, [count + focus.loaded[number] for number, count in enumerate(events.tolist())]


def _tally(numbers: NDArray[np.integer[Any]], size: int) -> NDArray[np.intp]:
    return np.bincount(numbers[numbers >= 0], minlength=size)
