"""Makes a trace of only some events of a model, with no content that they do not read."""

import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from socket import AF_UNIX
from typing import NamedTuple

from c2sr.model.content import Range
from c2sr.model.entities import Description, Event, Image, Medium, Process
from c2sr.model.model import Model
from c2sr.model.plaintext import first_bytes
from c2sr.model.tree import Node, walk
from c2sr.syscalls.structs import AT_FDCWD, Address
from c2sr.syscalls.table import Family
from c2sr.text import encode, printable
from c2sr.trace.entries import Decrypted, Ending, Gap, Orphans, PipeName, Plaintext, Running, Snapshot, TlsKeys
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace
from c2sr.trace.records import Flag, Part, Record, Side
from c2sr.transform.drafts import Draft
from c2sr.transform.shadow import ALL, Shadow

_MOVES_PROCESS = ("chdir", "fchdir", "chroot", "umask", "attach", "detach")
_MOVES_BYTES = (Family.READ, Family.WRITE, Family.TRANSFER)
_CLIENT_RANDOM = re.compile(rb"\x16\x03...\x01...\x03.(.{32})", re.DOTALL)
_HELLO_BYTES = 20 << 10
_PROGRESS_STEP = 512


class Extra(NamedTuple):
    """A file that the slice's events do not name, or not all that is needed of it."""

    path: bytes
    moment: int
    ranges: list[Range]


def with_origins(model: Model, events: Iterable[Event], root: Event | None) -> list[Event]:
    """With the calls that made their threads and programs, or moved their processes, back to the execve `root`."""
    kept, floor = set(events), root.id if root else 0
    clones = {event.child: event for event in model.events if event.child}
    moves: dict[Process, list[Event]] = defaultdict(list)
    for event in model.events:
        if event.call.name in _MOVES_PROCESS and event.id >= floor:
            moves[event.process].append(event)
    ahead, seen = sorted(kept, key=lambda event: event.id), set[tuple[object, Image]]()
    while ahead:
        if ((event := ahead.pop()).thread, event.image) in seen and event is not event.image.event:
            continue
        seen.add((event.thread, event.image))
        image = event.image.previous if event is event.image.event else event.image
        origins = clones.get(event.thread), image and image.event, *(e for e in moves[event.process] if e.id < event.id)
        if event is not root:
            new = [each for each in origins if each and each.id >= floor and each not in kept]
            kept.update(new)
            ahead += new
    return sorted(kept | ({root} if root else set()), key=lambda event: event.id)


def _links(model: Model) -> dict[Node | None, list[bytes]]:
    """By what they lead to. The loader follows them unseen."""
    found, ahead, seen = defaultdict(list), [model.root], {model.root}
    for folder in ahead:
        for node in {binding.node for bindings in folder.entries.values() for binding in bindings} - seen:
            if node:
                seen.add(node)
                ahead.append(node)
                if node.target and node.type == stat.S_IFLNK and not node.path.startswith(b"/proc/"):
                    found[walk(model.root, model.root, node.path).node].append(node.path)
    return found


class _Distiller:
    def __init__(self, draft: Draft, model: Model, events: list[Event], root: Event | None) -> None:
        self._draft, self._model, self._events, self._root = draft, model, events, root
        self.ids = {event.id for event in events}
        self._shadow, self._links = Shadow(draft, model, self.ids), _links(model)
        self._folders: dict[tuple[Process, int], Description] = {}  # the parent's, by process and descriptor
        self.builder, self._lost = self._shadow.builder, list[Gap]()
        self._used = {each for event in events for each in (event.description, event.source_description)}
        for event in events:
            self._note_needs(event)

    def _note_needs(self, event: Event) -> None:
        need, size = self._shadow.need, event.data.size if event.data else 0
        for node in (event.node, *(node for _, node in event.loaded)) if event.family == Family.EXEC else ():
            need(node, event.id, ALL)
        if event.family == Family.MAP and event.node and event.node.history:
            is_library = event.node.history.at(event.id).head(4) == b"\x7fELF"
            need(
                event.node,
                event.id,
                ALL if is_library else (event.offset or 0, (event.offset or 0) + event.value("size")),
            )
        elif event.source_node and event.data and (event.record.flags & Flag.REFERS or event.family != Family.TRANSFER):
            need(event.source_node, event.id, (event.source_offset, event.source_offset + size))
        elif event.record.flags & Flag.REFERS:
            need(event.node, event.id, (event.offset or 0, (event.offset or 0) + size))

    def _folder(self, event: Event, fd: int) -> Description | None:
        process: Process | None = event.process
        while process and (process, fd) not in self._folders:
            process = process.parent
        return self._folders[process, fd] if process else None

    def _descriptors(self, event: Event, process: Process) -> Record:
        """The record gets the offsets that it had left to be worked out from left-out calls."""
        record, own = event.record, "fd" if event.has("fd") else "dirfd"
        sides = (
            (own, event.description, event.offset, Side.TARGET),
            ("source", event.source_description, event.source_offset, Side.SOURCE),
        )
        for name, theirs, offset, side in sides:
            is_by_path = event.family == Family.OPEN or bool(event.pointed("path"))
            if theirs and not is_by_path and (fd := event.value(name, -1)) >= 0:
                ours = self._shadow.descriptor(event, process, fd, theirs, offset or 0)
                is_file = theirs.place and theirs.place.node and theirs.place.node.history
                if ours and is_file and event.data and event.family in _MOVES_BYTES and record.offset(side) is None:
                    place = {(Part.OFFSET, side): (offset or 0).to_bytes(8, "little")}
                    record = replace(record, parts=record.parts | place) if ours.position != offset else record
        for fd, (theirs, position) in event.image.descriptors.items() if event is event.image.event else ():
            if event is self._root or theirs in self._used:
                self._shadow.descriptor(event, process, fd, theirs, position)
        return record

    def _paths(self, event: Event, process: Process) -> None:
        shadow = self._shadow
        for name, folder in (("path", "dirfd"), ("old", "old_dirfd")):
            start, fd = process.folder, event.value(folder, AT_FDCWD)
            if (given := event.pointed(name)) and not given.startswith(b"/") and fd != AT_FDCWD:
                theirs = self._folder(event, fd)
                ours = shadow.descriptor(event, process, fd, theirs, 0) if theirs and fd >= 0 else None
                start = ours.place.node or start if ours and ours.place else start
            if given:
                shadow.path(given, event.id, start, process.root)
        address = Address.unpack(event.record.part(Part.ADDRESS))
        if address and address.family == AF_UNIX and address.host and not address.host.startswith("@"):
            shadow.path(encode(address.host), event.id, process.folder, process.root)
        for note in event.record.loaded:
            shadow.path(note.part(0) or b"", event.id, process.folder, process.root)
        named = (
            (event.resource, event.node, event.description),
            (event.source, event.source_node, event.source_description),
        )
        for resource, node, description in (*named, *((resource, node, None) for resource, node in event.loaded)):
            if (
                resource
                and resource.name.startswith(("/", "unix:/"))
                and (not description or event.family == Family.OPEN)
            ):
                path = encode(resource.name.removeprefix("unix:"))
                if (own := shadow.path(path, event.id)) and shadow.stands_for.get(own) is node:
                    shadow.content(own, node, event.id, (path, 0, 0))
        loaded: list[Node | None] = [node for _, node in event.loaded]
        for node in loaded + [event.node] * bool(loaded):
            while node:
                for link in self._links.pop(node, ()):
                    shadow.path(link, event.id)
                node = node.parent

    def _add(self, event: Event) -> None:
        shadow, process = self._shadow, self._shadow.builder.thread_of(event.record).process
        record = self._descriptors(event, process)
        self._paths(event, process)
        if event.call.name in ("pipe", "pipe2", "socketpair") and event.resource:
            shadow.patch(PipeName(event.id, event.resource.name))
        self._draft.records.append(record)
        made = shadow.builder.add(record)
        for ours, theirs in ((made.node, event.node), (made.source_node, event.source_node)):
            if ours and theirs:
                shadow.stands_for.setdefault(ours, theirs)
        if event.family == Family.OPEN and event.description and made.description:
            shadow.described[event.description] = made.description
        elif event.family in (Family.DESCRIPTOR, Family.ACCEPT, Family.HANDLE, Family.RECEIVE) or not event.is_call:
            shadow.fresh.update(own.description for own in process.descriptors.values() if own.made == event.id)
        names = (each.resource and each.resource.name for each in (event, made))
        if event.data and event.data.size and len(set(names)) > 1:
            text = f"the slice does not show what a descriptor of {printable(event.image.name, 60)} led to"
            self._lost.append(Gap("excerpt", text, event.id, event.id, event.process.pid))

    def _links_to(self, node: Node | None) -> Iterator[bytes]:
        """Or to a folder above it. The analyst's command may go by links that no kept event names."""
        while node:
            yield from self._links.get(node, ())
            node = node.parent

    def run(self, extras: Iterable[Extra], progress: Progress) -> Model:
        shadow, first = self._shadow, self._events[0]
        found = [(each, walk(self._model.root, self._model.root, each.path, event=each.moment).node) for each in extras]
        for extra, node in found:
            for wanted in extra.ranges:
                shadow.need(node, extra.moment, wanted)
        shadow.builder.thread_of(first.record)
        shadow.path(self._draft.header.folder, first.id)
        touched = {node for event in self._events for node in (event.node, event.source_node)}
        for extra, node in (each for each in found if each[1] not in touched):
            ours = shadow.path(extra.path, first.id, moment=extra.moment)
            shadow.content(ours, node, first.id, (extra.path, 0, 0), extra.moment)
        for extra, node in found:
            for link in self._links_to(node) if extra.ranges else ():
                if walk(self._model.root, self._model.root, link, event=extra.moment).node:
                    shadow.path(link, first.id, moment=extra.moment)
        for number, event in enumerate(self._model.events):
            if number % _PROGRESS_STEP == 0:
                progress(0)
            if event.id in self.ids:
                self._add(event)
            if event.description and event.succeeded and event.node and event.node.type == stat.S_IFDIR:
                makes = event.family == Family.OPEN or event.call.name.startswith(("dup", "fcntl"))
                for fd in {event.value("fd", -1), (event.result or 0) if makes else -1} - {-1, 0}:
                    self._folders[event.process, fd] = event.description
        self._draft.entries += self._lost
        return shadow.builder.finish("")


def _keys(parent: Model, own: Model, ids: set[int]) -> Iterator[TlsKeys | Decrypted | Plaintext]:
    """Of the connections that the slice has."""
    talks = (talk for resource in own.resources for talk in resource.conversations if talk.medium == Medium.SOCKET)
    hellos = () if parent.keys.is_empty else (first_bytes(talk, not talk.serving, _HELLO_BYTES) for talk in talks)
    randoms = {random.hex().encode() for hello in hellos for random in _CLIENT_RANDOM.findall(hello)}
    if lines := [line for line in parent.keys.text().splitlines(True) if line.split()[1] in randoms]:
        yield TlsKeys(b"".join(lines))
    yield from (entry for id, entry in parent.keys.decrypted.items() if id in ids)
    yield from (entry for id, entry in parent.keys.plaintexts.items() if id in ids)


def distil(
    trace: Trace, model: Model, events: list[Event], root: Event | None, extras: Iterable[Extra], progress: Progress
) -> Draft:
    """`events` have their origins. `root` is the execve that they descend from, unless they go back to the start."""
    header = replace(trace.header)
    if root:
        image = root.image
        header = replace(header, command=image.argv, folder=image.folder, umask=image.umask, attached=0)
    draft = Draft(trace, header)
    distiller, by_id = _Distiller(draft, model, events, root), {event.id: event for event in events}
    looks = {id for id, event in by_id.items() if event.family == Family.STORES or event.record.flags & Flag.INTENT}
    pids = {event.value("process") for event in events if event.call.name == "attach"}
    for entry in (*(trace.peek_at(Snapshot) if looks else ()), *(trace.peek_at(Running) if pids else ())):
        if entry.event in looks if isinstance(entry, Snapshot) else entry.pid in pids:
            draft.entries.append(entry)
            distiller.builder.add_entry(entry)
    own = distiller.run(extras, progress)
    draft.entries += _keys(model, own, distiller.ids)
    pids, shown = {0, *(event.process.pid for event in events)}, {(gap.kind, gap.first) for gap in own.gaps}
    for gap in model.gaps:
        if (
            gap.pid in pids
            and gap.first <= events[-1].id
            and gap.last >= events[0].id
            and (gap.kind, gap.first) not in shown
        ):
            draft.entries.append(replace(gap))
    if not any(gap.kind in ("program", "seccomp", "switched-off") for gap in model.gaps):
        draft.entries.append(Orphans([]))
    if (first := events[0].process).status is not None and first.events and first.events[-1].id in by_id:
        draft.entries.append(Ending(first.status))
    return draft
