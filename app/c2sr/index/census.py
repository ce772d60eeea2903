"""What the index's tables say of programs, processes and resources. It is noted while the pass runs."""

import os
from collections import Counter
from typing import Any

import msgpack

from c2sr._native._index import lib
from c2sr.index.lean import LeanBuilder
from c2sr.index.memory import pointer, zeros
from c2sr.index.tables import TEXT, ImageRow, Mark, ProcessRow, ResourceRow, TalkRow
from c2sr.model import dns
from c2sr.model.entities import Conversation, Event, Image, Kind, Medium, Process, Resource
from c2sr.model.names import open_flags
from c2sr.model.summary import describe_path, describe_resource
from c2sr.model.tree import Node, walk
from c2sr.syscalls.table import BY_NAME, Family
from c2sr.text import count, encode
from c2sr.trace.logged import who_in
from c2sr.trace.records import Flag

_OWN = {
    **dict.fromkeys((Family.READ, Family.MAP, Family.EXEC), Mark.READ),
    **dict.fromkeys((Family.WRITE, Family.TRANSFER, Family.RESIZE), Mark.WRITTEN),
    Family.CHANGE: Mark.ALTERED,
}
_MAKERS = ("mkdir", "mknod", "symlink", "link", "rename")
_UID_ARGUMENTS = {"setuid": "user", "setreuid": "effective", "setresuid": "effective"}
_NAMING = (Family.OPEN, Family.CHANGE, Family.EXEC)
_UNCHANGED = -1


def _by_call(marks: dict[Family, Mark]) -> memoryview:
    table = zeros("B", 1 << 16, dense=False)
    for call in BY_NAME.values():
        table[call.number] = marks.get(call.family, 0)
    return table


def _id(event: Event | None) -> int | None:
    return event.id if event else None


def _talk_row(talk: Conversation) -> TalkRow:
    first = talk.opened or next((message.event for message in talk.messages), None)
    nature = talk.datagrams, talk.serving, talk.internal
    totals, other_end = (talk.sent, talk.received, talk.error), _id(talk.other_end)
    medium, host, protocol = str(talk.medium), talk.host, talk.protocol
    return TalkRow(medium, _id(first), *nature, talk.local, talk.remote, host, protocol, *totals, other_end)


def _rank(name: str, talks: list[Conversation]) -> int:
    # A peer that never answered still matters, and so does a port that nobody called.
    if name.startswith(("tcp:", "udp:", "inet:")):
        return 0
    used = any((t.sent or t.received) and t.medium in (Medium.SOCKET, Medium.INHERITED) for t in talks)
    return 1 if used else 2


class Census:
    def __init__(self, builder: LeanBuilder) -> None:
        self._builder, self._model = builder, builder.model
        header = self._model.header
        self._first_uid = None if header.attached or "user" in header.lacks else header.uid  # or the recorder's own
        self._is_blind = "writes" in header.lacks  # then an open for writing is all that shows of a write
        self._uids: dict[Process, int | None] = {}
        self._starts: dict[Image, tuple[int, int | None, int]] = {}  # its process, uid and content
        self._marks: dict[Resource, int] = {}
        self._nodes: dict[Resource, Node] = {}  # what each path led to last
        self._rebound: set[Resource] = set()  # those that have led to several
        self._loaded: Counter[Resource] = Counter()

    def take(self, event: Event) -> None:
        """Gets each event that the model was asked about, which includes all that change a name or a process."""
        for resource, node in ((event.resource, event.node), (event.source, event.source_node), *event.loaded):
            if resource and node and self._nodes.setdefault(resource, node) is not node:
                self._nodes[resource] = node
                self._rebound.add(resource)
        family = event.call.family
        if (who := who_in(event.record)) and who.uid >= 0:
            self._uids[event.process] = who.uid
        if event.image.event is event or event.call.name == "attach" or (who and event.image not in self._starts):
            self._start(event)
        elif event.child:
            self._uids.setdefault(event.child.process, self._uid(event.process))
        elif (name := _UID_ARGUMENTS.get(event.call.name)) and event.succeeded and event.value(name) != _UNCHANGED:
            self._uids[event.process] = event.value(name) & 0xFFFFFFFF
        if family in _NAMING and event.resource and event.succeeded:
            self._mark_name(event, event.resource)

    def _uid(self, process: Process) -> int | None:
        return self._uids.get(process, None if process.index else self._first_uid)

    def _start(self, event: Event) -> None:
        if event.result is None and event.family == Family.EXEC:
            self._uids[event.process] = None  # it ran unrecorded, perhaps because it is set-uid
        content = self._builder.files.content_number(self._builder.program(event))
        self._starts[event.image] = event.process.index, self._uid(event.process), content
        if event.family in (Family.EXEC, Family.TAKEOVER):
            self._mark(event.resource, Mark.EXECUTED | Mark.READ)
        self._loaded.update({r for r, _ in event.loaded if r not in (event.resource, event.source)})

    def _mark(self, resource: Resource | None, mark: Mark) -> None:
        if resource:
            self._marks[resource] = self._marks.get(resource, 0) | mark.value

    def _mark_name(self, event: Event, resource: Resource) -> None:
        name = event.call.name.removesuffix("2").removesuffix("at")
        if event.family == Family.OPEN and event.node and event.node.history and not event.node.history.generated:
            if event.record.flags & Flag.CREATED or event.node.created == event.id:
                self._mark(resource, Mark.CREATED)
            elif open_flags(event) & os.O_TRUNC or (self._is_blind and open_flags(event) & os.O_ACCMODE):
                self._mark(resource, Mark.WRITTEN)
        elif name in ("unlink", "rmdir"):
            self._mark(resource, Mark.DELETED)
        elif name in _MAKERS:
            self._mark(resource, Mark.CREATED)
            self._mark(event.source if name == "rename" else None, Mark.RENAMED)

    def processes(self, spans: dict[int, tuple[int, int]]) -> list[ProcessRow]:
        return [
            ProcessRow(
                p.pid,
                p.parent.index if p.parent else None,
                p.image.index,
                spans[p.index][0] if p.index in spans else None,
                spans[p.index][1] if p.index in spans else None,
                _id(p.started),
                _id(p.exit),
                p.status,
                p.signal,
                self._uid(p),
            )
            for p in self._model.processes
        ]

    def images(self) -> list[ImageRow]:
        return [
            ImageRow(
                image.name,
                _id(image.event),
                image.path,
                image.argv,
                [] if image.event else image.env,
                image.folder,
                image.previous.index if image.previous else None,
                *self._starts.get(image, (None, None, 0)),
            )
            for image in self._model.images
        ]

    def lookups(self) -> list[tuple[int, dns.Lookup]]:
        talks = (talk for resource in self._model.resources for talk in resource.conversations if talk.protocol)
        events = {message.event: None for talk in talks for message in talk.messages}
        return [(e.id, lookup) for e in sorted(events, key=lambda event: event.id) for lookup in dns.lookups(e)]

    def resources(self, loop: Any) -> list[ResourceRow]:
        """While the loop's columns still have their full width."""
        resources = self._model.resources
        counts, marks = zeros("I", len(resources)), zeros("B", len(resources))
        own, as_source = _by_call(_OWN), _by_call({Family.TRANSFER: Mark.READ})
        lib.mark_uses(loop, pointer(own), pointer(as_source), pointer(counts), pointer(marks))
        return [
            self._row(r, events + self._loaded[r], used | self._marks.get(r, 0))
            for r, events, used in zip(resources, counts, marks, strict=True)
        ]

    def _row(self, resource: Resource, events: int, marks: int) -> ResourceRow:
        row = ResourceRow(resource.name, str(resource.kind), resource.label, events, marks, 0, "", 0, 0, b"")
        if resource.kind == Kind.TIMING:
            return row._replace(summary=count(events, "call"))
        if resource.kind == Kind.RANDOM_ACCESS:
            return self._path_row(resource, row)
        talks = resource.conversations
        packed = msgpack.packb(list(map(_talk_row, talks)), unicode_errors=TEXT)
        return row._replace(
            summary=describe_resource(self._model, resource), rank=_rank(resource.name, talks), conversations=packed
        )

    def _path_row(self, resource: Resource, row: ResourceRow) -> ResourceRow:
        root, files, met = self._model.root, self._builder.files, self._nodes.get(resource)
        now = walk(root, root, encode(resource.name), follow=False).node
        if (node := now or met) is None:
            return row._replace(summary="not found")
        history, marks = node.history, row.marks | Mark.MET.value | Mark.GONE.value * (now is None)
        # The model has missed writes to a stale file, and a file that has left the path may have changed since.
        exact = history if history and not files.stale(node) and (now or len(history.versions) == 1) else None
        written = history is not None and (history.modified or bool(marks & Mark.WRITTEN.value))
        if written and not marks & Mark.CREATED.value:  # through a mapping, say, or under another name
            marks |= Mark.WRITTEN.value
        single = exact and len(exact.versions) == 1 and node is met and resource not in self._rebound
        return row._replace(
            marks=marks,
            type=node.type,
            summary=describe_path(node.type, exact.current if exact else None, written, gone=now is None),
            content=files.content_number(exact.current.blob) if exact and single else 0,
        )
