"""Likely SBEGINs for a SEND: the lookups, connections and programs that led to it.

These are inferences from who started whom and from what came last. They do not follow any bytes.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from c2sr.errors import Error
from c2sr.index import rows
from c2sr.index.order import Order
from c2sr.index.skeleton import Skeleton
from c2sr.index.tables import Mark
from c2sr.model.entities import Conversation, Event, Kind, Medium, Process, Resource
from c2sr.reconstruct.scene import choose_scene
from c2sr.syscalls.table import SYSCALLS, Family
from c2sr.text import printable

MAX_BEGINNINGS = 8
_GENERATIONS = 8
_LOOKED_AT = 2000  # of a process's latest reads from peers
_NAME = 60
_TAKES = [call.number for call in SYSCALLS if call.family in (Family.READ, Family.RECEIVE)]
_GIVES = [call.number for call in SYSCALLS if call.family in (Family.WRITE, Family.TRANSFER)]
_RENAMES = [call.number for call in SYSCALLS if call.name.startswith("rename")]


class Beginning(NamedTuple):
    event: Event
    reason: str


def _name(event: Event) -> str:
    return printable(event.image.name, _NAME)


class _Finder:
    def __init__(self, model: Skeleton, order: Order) -> None:
        self._model, self._order, self._columns = model, order, model.columns

    @cached_property
    def _is_peer(self) -> np.ndarray:
        listed = self._model.index.tables.resources
        return np.array([*(row.kind == Kind.SEQUENTIAL and row.rank < 2 for row in listed), False])

    def _before(self, ranks: np.ndarray, event: Event) -> np.ndarray:
        found = self._order.rows[ranks]
        return np.sort(found[found < self._model.row_of(event.id)], kind="stable")

    def _last_heard(self, process: Process, before: Event) -> Conversation | None:
        columns, own = self._columns, self._before(self._order.of_process(process.index), before)
        own = own[self._is_peer[columns.resource[own]]]
        own = own[np.isin(columns.call[own], _TAKES) & (columns.form[own] & rows.MESSAGE != 0)]
        talks = (self._model.at(row).conversation for row in own[::-1][:_LOOKED_AT].tolist())
        return next((talk for talk in talks if talk and talk.medium == Medium.SOCKET and not talk.protocol), None)

    def _last_write(self, resource: Resource | None, before: Event, renames: int = 0) -> Event | None:
        changed = Mark.WRITTEN | Mark.CREATED
        if resource is None or not self._model.index.tables.resources[resource.index].marks & changed:
            return None
        columns, own = self._columns, self._before(self._order.of_resource(resource.index), before)
        own = own[(columns.resource[own] == resource.index) & (columns.result[own] >= 0)]
        own = own[np.isin(columns.call[own], _GIVES + _RENAMES)]
        last = self._model.at(int(own[-1])) if len(own) else None
        if last and last.family == Family.CHANGE:
            return self._last_write(last.source, last, renames + 1) if renames < _GENERATIONS else None
        return last

    def _lookup(self, talk: Conversation, opened: Event) -> Event | None:
        """The question whose answer was the last to give the peer's address."""
        lookups, address = self._model.index.tables.lookups, talk.remote.host if talk.remote else None
        earlier = reversed(lookups[: bisect_left(lookups, opened.id, key=lambda pair: pair[0])])
        answer = next((lookup for _, lookup in earlier if address in lookup.addresses), None)
        if answer is None or (talk.host and talk.host.lower() != answer.name):
            return None
        return self._model.find_event(
            next((id for id, q in earlier if not q.is_reply and q.question == answer.question), None)
        )

    def opening(self, talk: Conversation | None, which: str) -> Iterator[Beginning]:
        if talk is None or talk.opened is None or talk.medium != Medium.SOCKET or talk.protocol:
            return
        peer = printable(str(talk.remote) if talk.serving and talk.remote else talk.host or talk.resource.title, _NAME)
        if not talk.serving and (lookup := self._lookup(talk, talk.opened)):
            yield Beginning(lookup, f"It looked up {peer}, {which}")
        yield Beginning(talk.opened, f"It {'accepted' if talk.serving else 'connected to'} {peer}, {which}")

    def _written(self, resource: Resource | None, use: Event) -> Iterator[Beginning]:
        if resource and resource.kind == Kind.RANDOM_ACCESS and (write := self._last_write(resource, use)):
            path = printable(resource.name.rpartition("/")[2], _NAME)
            which = f"the last peer that {_name(write)} heard from before it wrote {path}"
            yield from self.opening(self._last_heard(write.process, write), which)

    def _lineage(self, end: Event) -> Iterator[tuple[Process, Event, str]]:
        """SEND's process and its ancestors, each with the call that led on towards SEND."""
        process, event, deed = end.process, end, "SEND"
        for _ in range(_GENERATIONS):
            yield process, event, deed
            if process.parent is None or (started := process.started) is None:
                return
            process, event, deed = process.parent, started, f"it started {printable(process.image.name, _NAME)}"

    def find(self, end: Event) -> Iterator[Beginning]:
        yield from self.opening(end.conversation, "the peer of SEND")
        image, starts = end.image, list[Event]()
        while image.event and len(starts) < _GENERATIONS:
            starts.append(image.event)
            if image.previous is None:
                break
            image = image.previous
        for start in starts:
            yield from self._written(start.resource, start)
        yield from self._written(end.source or end.resource, end)
        for process, event, deed in self._lineage(end):
            which = f"the last peer that {_name(event)} heard from before {deed}"
            yield from self.opening(self._last_heard(process, event), which)
        for start in starts:
            relation = "which made SEND" if start.image is end.image else "from which SEND descends"
            yield Beginning(start, f"It started {_name(start)}, {relation}")


def openings(model: Skeleton, order: Order, talk: Conversation | None, which: str) -> Iterator[Beginning]:
    return _Finder(model, order).opening(talk, which)


def opening_of(model: Skeleton, order: Order, talk: Conversation) -> list[Event]:
    """Its lookup if there was one, and its connect or accept."""
    return [beginning.event for beginning in openings(model, order, talk, "")]


def makes_a_scene(model: Skeleton, begin: Event, end: Event) -> bool:
    try:
        choose_scene(model, begin.id, end.id)
    except Error:
        return False
    return begin is not end


def guessed_beginnings(model: Skeleton, order: Order, end: Event) -> Iterator[Beginning]:
    """The likeliest first. Not each makes a scene."""
    return _Finder(model, order).find(end)
