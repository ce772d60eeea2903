"""Descriptors that a process did not open itself: it was sent them, or had them before the recording."""

import os
import socket
import stat
from collections import deque
from dataclasses import replace

from c2sr.model.entities import Conversation, Description, Descriptor, Event, Kind, Medium, Socket
from c2sr.model.files import Files
from c2sr.model.model import Model
from c2sr.model.names import Names
from c2sr.model.streams import Streams
from c2sr.model.tree import Node, Place, walk
from c2sr.syscalls.structs import Address
from c2sr.trace.entries import STANDARD_NAMES, Inherited, Running
from c2sr.trace.records import OpenFile

_DELETED = b" (deleted)"
_Key = tuple[tuple[int, int], int]


def _key(file: OpenFile) -> _Key:
    """The two ends of a pipe are one inode."""
    return file.stat.identity, file.flags & os.O_ACCMODE


class Adoption:
    def __init__(self, model: Model, names: Names, streams: Streams, files: Files) -> None:
        self._model, self._names, self._streams, self._files = model, names, streams, files
        self._in_flight: dict[_Key, deque[Description]] = {}
        self._shared: dict[_Key, Description] = {}
        self._pipes: dict[tuple[int, int], Conversation] = {}

    def send(self, event: Event) -> None:
        for file in event.record.open_files():
            if descriptor := event.process.descriptors.get(file.fd):
                self._in_flight.setdefault(_key(file), deque()).append(descriptor.description)

    def receive(self, event: Event, running: Running | None = None) -> None:
        """`running` is for an `attach`."""
        is_first = running is not None and event.process.index == 0
        # Listeners go first, so that their connections are known as theirs.
        for file in sorted(self.open_files(event, running), key=lambda file: not file.listening):
            if file.fd >= 0:
                sent = self._in_flight.get(_key(file))
                description = sent.popleft() if sent else self._describe(event, file, is_first)
                event.process.descriptors[file.fd] = Descriptor(description, file.close_on_exec, event.id)

    @staticmethod
    def open_files(event: Event, running: Running | None) -> list[OpenFile]:
        """With their paths from the outer root. In a root of its own, a process may have no /proc to ask."""
        paths = dict(zip(running.inodes, running.paths, strict=False)) if running else {}
        root = event.process.root.path.rstrip(b"/") if event.process.root else b""

        def named(file: OpenFile) -> OpenFile:
            outer = paths.get(file.stat.inode) if (root or not file.path) and file.domain == 0 else None
            return file._replace(path=outer or (root + file.path if file.path.startswith(b"/") else file.path))

        return [named(file) for file in event.record.open_files()]

    def place_of(self, event: Event, file: OpenFile) -> Place:
        root, path = self._model.root, file.path
        if not file.stat.links or not path.startswith(b"/"):
            node = self._names.node_with(file.stat.identity)
            if node and node.parent:
                place = Place(node.parent, node.name, node)
            else:
                folder, _, name = path.removesuffix(_DELETED).rpartition(b"/")
                known = self._names.found(walk(root, root, folder or b"/"), event.id, kind=stat.S_IFDIR).node or root
                place = Place(Node(stat.S_IFDIR, known.parent, known.name), name or b"#nameless", None)
        else:
            place = walk(root, root, path, follow=False)
        place = self._names.found(place, event.id, file.stat)
        if place.node:
            self._files.meet(place.node, event.id, file.stat, fresh=file.fresh)
        return place

    def _describe(self, event: Event, file: OpenFile, is_first: bool) -> Description:
        if file.stat.type in (stat.S_IFREG, stat.S_IFDIR) and not file.path.startswith(b"anon_inode:"):
            place = self.place_of(event, file)
            resource, renames = self._names.resource_at(place), self._names.renames
            made = Description(resource, file.flags, place, max(file.offset, 0), opened=event.id, renames=renames)
            # Two that write at one place are taken for duplicates, as after `> log 2>&1`.
            writes = file.flags & os.O_ACCMODE != os.O_RDONLY
            twin = self._shared.get(_key(file))
            if writes and twin and (twin.flags, twin.position) == (made.flags, made.position):
                return twin
            self._shared[_key(file)] = made
            return made
        is_standard = is_first and file.fd < len(STANDARD_NAMES) and file.domain in (0, socket.AF_UNIX)
        if is_standard and (file.stat.type == stat.S_IFCHR or _key(file) not in self._shared):
            description = self._standard(file)
            self._shared.setdefault(_key(file), description)
            return description
        if _key(file) not in self._shared:
            self._shared[_key(file)] = self._stream(event, file)
        return self._shared[_key(file)]

    def _standard(self, file: OpenFile) -> Description:
        resource = self._model.name_resource(STANDARD_NAMES[file.fd], Kind.SEQUENTIAL)
        entry = Inherited(file.fd, resource.name, file.flags, file.stat, file.fd)
        if file.stat.type == stat.S_IFCHR:
            entry = replace(entry, terminal=file.local)
        talk = self._streams.begin(resource, Medium.INHERITED, None)
        return Description(resource, file.flags, conversation=talk, inherited=entry)

    def _stream(self, event: Event, file: OpenFile) -> Description:
        local, remote = Address.unpack(file.local), Address.unpack(file.peer)
        is_pair = file.domain == socket.AF_UNIX and remote and not remote.host and not (local and local.host)
        if file.stat.type == stat.S_IFSOCK and not is_pair:
            return self._streams.adopt(event, Socket(file.domain, file.type), local, remote, file.listening)
        if file.path.startswith(b"/"):
            place = self.place_of(event, file)
            resource, talk = self._names.resource_at(place), None
            if place.node and resource.kind == Kind.SEQUENTIAL:
                talk = self._streams.open_special(event, resource, place.node, file.stat.type == stat.S_IFIFO)
            return Description(resource, file.flags, place, conversation=talk)
        if file.stat.type not in (stat.S_IFIFO, stat.S_IFSOCK):
            return Description()
        if file.stat.identity not in self._pipes:
            self._pipes[file.stat.identity] = self._streams.begin(self._streams.new_pipe(), Medium.PIPE, event)
        talk = self._pipes[file.stat.identity]
        return Description(talk.resource, file.flags, conversation=talk)
