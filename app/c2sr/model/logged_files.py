"""Files as a log shows them: often with no size, no type and no offsets. What it leaves open stays unknown."""

import mmap
import os
import stat

from c2sr.model.content import Content
from c2sr.model.entities import Description, Event, Process
from c2sr.model.files import BlobSource, Files, is_generated, logged_data
from c2sr.model.history import History, Origin
from c2sr.model.model import Model
from c2sr.model.names import Names, open_flags
from c2sr.model.overlaps import Overlaps
from c2sr.model.tree import Node, Place, walk
from c2sr.syscalls.table import Family
from c2sr.trace.logged import RESULT, SEEN, Described, Nature
from c2sr.trace.records import Flag, Part, Side

_RWF_APPEND = 0x10


def as_file(node: Node) -> History | None:
    """Until a log says otherwise, what is read or written by its path is a regular file."""
    node.type = node.type or stat.S_IFREG
    if node.type == stat.S_IFREG and node.history is None:
        node.history = History(0, Origin.FOUND, 0)
        node.history.lose_end()
    return node.history


def blur(node: Node, event: int) -> None:
    """Anything may have been written."""
    if node.type in (0, stat.S_IFREG) and (history := as_file(node)) and not history.generated:
        history.write(event, 0, Content.unending())


def type_by_name(path: bytes, nature: int = Nature.FILE) -> int:
    is_device = path.startswith(b"/dev/") and not path.startswith((b"/dev/shm", b"/dev/mqueue", b"/dev/hugepages"))
    return stat.S_IFCHR if nature == Nature.DEVICE or is_device else 0


class LoggedFiles(Files):
    def __init__(self, model: Model, names: Names, blobs: BlobSource) -> None:
        super().__init__(model, names, blobs)
        self.overlaps = Overlaps(model.header)
        self.lacks_order, self._lacks_seeks = "order" in model.header.lacks, "seeks" in model.header.lacks
        self.exposed: set[Node] = set()  # can be written out of sight at any time
        self.tangled: set[Process] = set()  # have threads whose calls are missing, or in no known order

    def open(self, event: Event) -> Description:
        flags, told = open_flags(event), self._told(event)
        if told and told.path.startswith(b"/") and event.has("path") and flags & os.O_TMPFILE != os.O_TMPFILE:
            self._follow(event, told.path)
        is_named = event.has("path") and flags & os.O_TMPFILE != os.O_TMPFILE
        if (place := event.place) and is_named and not event.record.flags & Flag.CREATED:
            kind = stat.S_IFDIR if flags & os.O_DIRECTORY else type_by_name(place.path, told.nature if told else 0)
            was_absent = place.node is None and place.known and not place.rest
            must_be_new = flags & os.O_EXCL or (was_absent and "writes" not in self._model.header.lacks)
            if flags & os.O_CREAT and must_be_new and not kind:
                event.place = self._create(event, place, stat.S_IFREG, exclusive=bool(flags & os.O_EXCL))
            else:
                event.place = self._names.found(place, event.id, kind=0 if place.node and place.node.type else kind)
        description = super().open(event)
        node = event.node if description.place else None
        if node and is_generated(node.path):
            if node.history:
                node.history.regenerate(event.id)
        elif node and flags & (os.O_ACCMODE | os.O_TRUNC | os.O_CREAT) and (history := as_file(node)):
            if flags & os.O_TRUNC:
                history.resize(event.id, 0)
            is_racing = self.lacks_order and flags & os.O_TRUNC and self.overlaps.races(event, node)
            is_unseen = "writes" in self._model.header.lacks or self._is_doubtful(event, node)
            if is_racing or (flags & os.O_ACCMODE and is_unseen):
                blur(node, event.id)
        return description

    @staticmethod
    def _told(event: Event) -> Described | None:
        found = (Described.unpack(data) for (tag, _), data in event.record.parts.items() if tag == Part.DESCRIBED)
        return next((told for told in found if told and told.fd == RESULT), None)

    def _follow(self, event: Event, path: bytes) -> None:
        """The kernel's name for the file wins. The name that was given leads there through links that no log shows."""
        root, given = event.process.root or self._model.root, event.place
        if event.description or (given and (given.path == path or is_generated(given.path))):
            return
        real = self._names.complete(walk(self._model.root, self._model.root, path, follow=False), event.id)
        if given and root is self._model.root and not open_flags(event) & os.O_EXCL:
            given = self._names.complete(given, event.id)
            node = real.node or given.node or Node()
            if given.node is not node and node.type != stat.S_IFDIR and not open_flags(event) & os.O_DIRECTORY:
                given.folder.bind(given.name, node, event.id, made=False)
            if real.node is None and node.type != stat.S_IFDIR:
                real.folder.bind(real.name, node, event.id, made=False)
            real = Place(real.folder, real.name, real.folder.child(real.name))
            if real.node:
                real.node.parent, real.node.name = real.folder, real.name
        event.place = real

    def _position(self, event: Event, description: Description, side: int) -> int | None:
        if self._model.header.imported == "auditd":
            return None
        if not self._moves(event, side):
            return event.record.offset(side) if event.family == Family.TRANSFER else event.value("offset")
        return description.position if description.placed and not self._lacks_seeks else None

    def _forget_reads(self, description: Description, history: History) -> None:
        """Two were under way at once, so the one before may have been taken for the wrong offset too."""
        description.placed = False
        found = history.versions[-1]
        if found.origin in (Origin.FOUND, Origin.OUTSIDE):
            for content in (found.content, history.current):
                content.put(0, Content(content.size))
                content.endless = True

    def read(self, event: Event, description: Description, node: Node, side: int, size: int) -> Content:
        history = node.history
        if history and description.placed and self._moves(event, side) and self.overlaps.races(event, description):
            self._forget_reads(description, history)
        offset = self._position(event, description, side)
        if history is None or offset is None or (self.lacks_order and event.process in self.tangled):
            return logged_data(event, size)
        event.offset = self._offset(event, description, side, size)
        if event.family == Family.TRANSFER:
            event.source_offset = offset
            if event.record.flags & Flag.CAPTURED:
                history.learn(event.id, offset, logged_data(event, size))
            data = history.current.slice(offset, offset + size)
        else:
            data = logged_data(event, size)
            if not history.generated and not history.current.endless and size and offset + size > history.current.size:
                history.restart(event.id, Origin.OUTSIDE, 0)
                history.lose_end()
            history.learn(event.id, offset, data)
        if size == 0 and event.value("size", 0) and event.family != Family.TRANSFER:
            history.open_ended = False
            if history.current.endless and offset == history.current.size:
                history.find_end(event.id, offset)
        return data

    def write(self, event: Event, description: Description, node: Node, data: Content) -> None:
        if (history := node.history) is None or not data.size:
            return
        appends = description.flags & os.O_APPEND or (
            event.call.name == "pwritev2" and event.value("flags") & _RWF_APPEND
        )
        history.writer, event.offset = event.thread, None
        if self._is_racing(event, description, bool(appends)) or self._is_doubtful(event, node):
            description.placed = False
            blur(node, event.id)
        elif appends and history.current.endless:
            description.placed = False
            history.write(event.id, history.current.size, Content.unending())
        elif appends:
            event.offset, description.placed = history.current.size, True
            description.position = event.offset + data.size
            history.write(event.id, event.offset, data)
        elif self._position(event, description, Side.TARGET) is None:
            blur(node, event.id)
        else:
            super().write(event, description, node, data)

    def _is_racing(self, event: Event, description: Description, appends: bool) -> bool:
        """Two writes at one file position were under way at once, so the log does not tell which came first."""
        if appends or self.lacks_order:
            return self.overlaps.races(event, event.node)
        return self._moves(event, Side.TARGET) and self.overlaps.races(event, description)

    @staticmethod
    def _moves(event: Event, side: int) -> bool:
        """Whether it uses the descriptor's own position."""
        given = event.value("offset" if side == Side.TARGET else "source_offset", -1)
        return not given if event.family == Family.TRANSFER else given < 0

    def _is_doubtful(self, event: Event, node: Node) -> bool:
        return self._lacks_seeks or node in self.exposed or event.process in self.tangled

    def map(self, event: Event, node: Node) -> None:
        super().map(event, node)
        stores = event.value("flags") & mmap.MAP_SHARED and event.value("protection") & mmap.PROT_WRITE
        if stores and node.history and node.history.current.endless:
            blur(node, event.id)

    def write_unfinished(self, event: Event, node: Node, offered: Content) -> bool:
        if event.family not in (Family.READ, Family.RECEIVE):
            blur(node, event.id)
        return False

    def resize(self, event: Event, node: Node) -> None:
        history = as_file(node)
        if self._is_doubtful(event, node) or (history and history.current.endless and event.call.name == "fallocate"):
            blur(node, event.id)
        else:
            super().resize(event, node)

    def list_folder(self, event: Event, description: Description, node: Node) -> None:
        """A listing counts only while the log has every name in it."""
        node.type = node.type or stat.S_IFDIR
        if event.result and event.pointed("entries") is None:
            description.placed = False
        if description.placed:
            super().list_folder(event, description, node)

    def observe(self, event: Event) -> None:
        seen = event.record.part(Part.SEEN)
        mode, size = SEEN.unpack(seen) if seen else (0, -1)
        kind = stat.S_IFMT(mode & 0xFFFF)
        if kind and event.place and not event.description:
            event.place = self._names.found(event.place, event.id, kind=kind)
        super().observe(event)
        if node := event.node:
            node.type = node.type or kind
            if kind == stat.S_IFREG and not is_generated(node.path):
                self._note_size(node, event, size)

    def seek(self, event: Event, description: Description) -> None:
        super().seek(event, description)
        description.placed = not (event.node and event.node.type == stat.S_IFDIR and event.result)
        if event.node and event.value("whence") == os.SEEK_END and not is_generated(event.node.path):
            self._note_size(event.node, event, (event.result or 0) - event.value("offset"))

    def _note_size(self, node: Node, event: Event, size: int) -> None:
        """Another thread's write may be logged after a stat that came before it."""
        history = as_file(node)
        if history is None or size < 0 or node in self.exposed:
            return
        if ("writes" in self._model.header.lacks or self._is_doubtful(event, node)) and history.modified:
            return
        if history.current.endless and size >= history.current.size:
            history.find_end(event.id, size)
        elif size > history.current.size or (size < history.current.size and history.writer in (None, event.thread)):
            history.restart(event.id, Origin.OUTSIDE, size)
