"""In a slice, brings names, files and descriptors to where the left-out events had brought them."""

import contextlib
import heapq
import socket
import stat
import struct

from c2sr.model.budget import Cost
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Description, Descriptor, Kind, Medium, Process, Socket
from c2sr.model.files import BlobSource
from c2sr.model.history import History, Origin
from c2sr.model.model import Model
from c2sr.model.names import Names
from c2sr.model.streams import Streams
from c2sr.model.tree import Node, Place, walk
from c2sr.syscalls.structs import Address, Stat
from c2sr.text import decode
from c2sr.trace.entries import Inherited, Opened, PipeName, Restored

Patch = Restored | Opened | PipeName


def pairs(edges: list[int]) -> list[tuple[int, int]]:
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=False) if start < end]


class Restoring:
    def __init__(
        self, model: Model, names: Names, streams: Streams, processes: dict[int, Process], blobs: BlobSource
    ) -> None:
        self._model, self._names, self._streams, self._processes, self._blobs = model, names, streams, processes, blobs
        self.waiting: list[tuple[int, int, Patch]] = []
        self.count = self._added = 0  # of those that were applied
        self._touched: list[Node] = []
        self._talks: dict[tuple[str, int], Conversation] = {}

    def add(self, patch: Patch) -> None:
        self._added += 1
        heapq.heappush(self.waiting, (patch.event, self._added, patch))

    def take_touched(self) -> list[Node]:
        touched, self._touched = self._touched, []
        return touched

    def catch_up(self, event: int) -> None:
        """One that makes no sense is passed over, and what it should have told stays unknown."""
        while self.waiting and self.waiting[0][0] <= event:
            patch = heapq.heappop(self.waiting)[2]
            self.count += 1
            with contextlib.suppress(struct.error, ValueError, KeyError):
                if isinstance(patch, PipeName):
                    self._streams.next_pipe = patch.name if patch.event == event and patch.name[:5] == "pipe:" else None
                elif isinstance(patch, Restored):
                    self._restore(patch)
                else:
                    made = Descriptor(self._describe(patch), patch.close_on_exec)
                    self._processes[patch.pid].descriptors[patch.fd] = made

    def _place(self, path: bytes, event: int) -> Place:
        return self._names.complete(walk(self._model.root, self._model.root, path, follow=False), event)

    def _node(self, patch: Restored) -> Node | None:
        if not patch.path:
            place = self._processes[patch.pid].descriptors[patch.fd].description.place
            return place.node if place else None
        place = self._place(patch.path, patch.event)
        if place.node is self._model.root or (patch.exists and place.node and not patch.new):
            return place.node
        node = Node(stat.S_IFMT(patch.kind & 0xFFFF)) if patch.exists else None
        place.folder.bind(place.name, node, patch.event, made=False)
        return node

    def _restore(self, patch: Restored) -> None:
        if (node := self._node(patch)) is None:
            return
        self._touched.append(node)
        status = Stat.unpack(patch.status) if patch.status else None
        if node.type == stat.S_IFREG and node.history is None and status:
            node.history = History(0, Origin.FOUND, patch.size)
        if status:
            self._names.note_stat(node, patch.event, status)
        node.target = patch.target or node.target
        if history := node.history:
            self._fill(history, patch)
            history.mtime, history.retouched = status.mtime if status else None, True

    def _fill(self, history: History, patch: Restored) -> None:
        self._model.budget.spend(Cost.PIECE * (history.current.piece_count + len(patch.ranges)), "restoring of files")
        if patch.changed:
            kept = history.current.slice(0, patch.size)
            for start, end in pairs(patch.stale):
                kept.put(start, Content(min(end, patch.size) - start))
            history.restart(patch.event, Origin.OUTSIDE, patch.size)
            history.learn(patch.event, 0, kept)
        ranges, at = pairs(patch.ranges), 0
        if ranges and (blob := self._blobs(patch.chunks, sum(end - start for start, end in ranges))) is not None:
            content = Content.of(blob).without(patch.removed)
            for start, end in ranges:
                history.learn(patch.event, start, content.slice(at, at := at + end - start))

    def _nameless(self, patch: Opened) -> Place:
        folder, _, name = patch.path.rpartition(b"/")
        known = self._names.found(self._place(folder or b"/", patch.event), patch.event, kind=stat.S_IFDIR).node
        hidden, node = Node(stat.S_IFDIR, known.parent, known.name) if known else Node(stat.S_IFDIR), Node(stat.S_IFREG)
        hidden.bind(name, node, patch.event, made=False)
        return Place(hidden, name, node)

    def _describe(self, patch: Opened) -> Description:
        if patch.like:
            pid, fd = patch.like
            return self._processes[pid].descriptors[fd].description
        made = Description(None, patch.flags, position=patch.offset, renames=self._names.renames)
        if patch.status:
            status = Stat.unpack(patch.status)
            made.inherited = Inherited(patch.fd, patch.name, patch.flags, status, patch.fd, terminal=patch.terminal)
        if patch.path:
            made.place = self._nameless(patch) if patch.nameless else self._place(patch.path, patch.event)
            made.resource = self._names.resource_at(made.place)
        elif patch.name:
            made.resource = self._model.name_resource(patch.name, Kind.SEQUENTIAL)
        local = remote = None
        if patch.socket:
            family, kind, listening = patch.socket
            ends = zip(patch.hosts, patch.ports, strict=True)
            local, remote = (Address(family, decode(host), port) if host or port else None for host, port in ends)
            made.socket = Socket(family, kind, local, bool(listening))
            if listening:
                self._streams.note_listener(made.socket)
        if patch.medium and made.resource:
            if (key := (made.resource.name, patch.conversation)) not in self._talks:
                talk = self._talks[key] = self._streams.begin(made.resource, Medium(patch.medium), None)
                talk.local, talk.remote, talk.serving = local, remote, patch.serving
                talk.datagrams = made.socket is not None and made.socket.type == socket.SOCK_DGRAM
            made.conversation = self._talks[key]
        return made
