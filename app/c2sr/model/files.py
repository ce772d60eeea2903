"""What calls do to files and folders (the paper's random-access resources)."""

import os
import stat
from collections.abc import Callable

from c2sr.model.budget import Cost
from c2sr.model.content import Content
from c2sr.model.entities import Description, Event
from c2sr.model.history import History, Origin
from c2sr.model.model import Model
from c2sr.model.names import Names, open_flags
from c2sr.model.tree import MAX_DEPTH, Listing, Node, Place
from c2sr.syscalls.structs import Stat, folder_entries
from c2sr.syscalls.table import Family
from c2sr.trace import logged
from c2sr.trace.entries import Snapshot
from c2sr.trace.frames import Blob
from c2sr.trace.records import Flag, Part, Side

BlobSource = Callable[[list[bytes], int], Blob | bytes | None]

_RENAME_EXCHANGE = 2
_KEEP_SIZE, _PUNCH_HOLE, _ZERO_RANGE = 0x01, 0x02, 0x10


def is_generated(path: bytes) -> bool:
    """Whether the kernel makes the file's content as it is read."""
    return path.startswith((b"/proc/", b"/sys/"))


def logged_data(event: Event, size: int, index: int = 0) -> Content:
    """`size` bytes, unknown as far as the record lacks them."""
    content = Content.of(event.record.part(Part.DATA, index) or b"")
    if (Part.REMOVED, index) in event.record.parts:
        content.without(event.record.removed(index))
    if (Part.CUT, index) in event.record.parts:
        for offset, piece in logged.later_pieces(event.record, index):
            content.put(offset, Content.of(piece))
    return content if content.size == size else content.slice(0, size)


class Files:
    def __init__(self, model: Model, names: Names, blobs: BlobSource) -> None:
        self._model, self._names, self._blobs = model, names, blobs
        self._by_event: dict[tuple[int, tuple[int, int]], Snapshot] = {}
        self._by_version: dict[tuple[int, ...], Snapshot] = {}

    def add_snapshot(self, snapshot: Snapshot) -> None:
        self._by_event[snapshot.event, snapshot.stat.identity] = snapshot
        if snapshot.size == snapshot.stat.size:
            self._by_version[snapshot.stat.version] = snapshot

    def meet(self, node: Node, event: int, status: Stat, fresh: bool) -> None:
        """A call came upon a regular file. `fresh` is the runtime's word that it is new or has changed."""
        history = node.history
        if history is None or status.type != stat.S_IFREG:
            return
        snapshot = self._by_event.get((event, status.identity))
        if snapshot is None and not history.current.complete and not history.modified:
            snapshot = self._by_version.get(status.version)  # another process asked for it, a moment later
        blob = self._blobs(snapshot.chunks, snapshot.size) if snapshot else None
        if snapshot and blob is not None:
            if history.current.piece_count and getattr(history.current.blob, "keys", None) != tuple(snapshot.chunks):
                self._model.budget.spend(Cost.COMPARED_KILOBYTE * snapshot.size >> 10, "comparing of files")
            history.reconcile(event, status, Content.of(blob).without(snapshot.removed), snapshot.offset)
        elif fresh:
            history.reconcile(event, status, None)

    def open(self, event: Event) -> Description:
        flags, status, place = open_flags(event), event.record.stat(), event.place
        if event.description and not place:  # /dev/stdout, say
            old = event.description
            return Description(old.resource, flags, conversation=old.conversation, inherited=old.inherited)
        if event.call.name == "memfd_create" or (place and flags & os.O_TMPFILE == os.O_TMPFILE):
            place = self._nameless(event)
        elif place is None:
            return Description()
        elif event.record.flags & Flag.CREATED:
            place = self._create(event, place, stat.S_IFREG, exclusive=bool(flags & os.O_EXCL))
        place = event.place = self._names.found(place, event.id, status)
        node = event.node = place.node
        event.resource = self._names.resource_at(place)
        if node and node.history and status:
            if is_generated(place.path):
                node.history.regenerate(event.id)
            elif flags & os.O_TRUNC and status.size == 0:
                node.history.resize(event.id, 0)
            else:
                self.meet(node, event.id, status, bool(event.record.flags & Flag.FRESH))
        return Description(event.resource, flags, place, opened=event.id, renames=self._names.renames)

    def _nameless(self, event: Event) -> Place:
        """Named as /proc/PID/fd names it, in a folder that nothing leads to."""
        folder = event.node or self._model.root
        hidden = Node(stat.S_IFDIR, folder.parent, folder.name)
        name = b"memfd:" + (event.pointed("name") or b"").replace(b"/", b"_") if event.has("name") else b"#nameless"
        return self._create(event, Place(hidden, name, None), stat.S_IFREG)

    def _create(self, event: Event, place: Place, kind: int, exclusive: bool = False) -> Place:
        place = self._names.complete(place, event.id)
        node = event.node = Node(kind, created=event.id, exclusive=exclusive)
        if kind == stat.S_IFREG:
            node.history = History(event.id, Origin.CREATED, 0)
        place.folder.bind(place.name, node, event.id, made=True)
        return place._replace(node=node)

    def _before_use(self, event: Event, node: Node, side: int) -> History | None:
        status = event.record.stat(side)
        if status and node.history and not node.history.generated:
            self.meet(node, event.id, status, fresh=True)
        return node.history

    def _offset(self, event: Event, description: Description, side: int, size: int) -> int:
        offset = event.record.offset(side)
        own_position = "offset" if side == Side.TARGET else "source_offset"
        given = event.value(own_position, -1) if event.family != Family.TRANSFER else event.value(own_position) - 1
        if offset is None:
            offset = description.position if given < 0 or event.family == Family.TRANSFER else given
        if given < 0:
            description.position = offset + size
        return offset

    def read(self, event: Event, description: Description, node: Node, side: int, size: int) -> Content:
        history = self._before_use(event, node, side)
        offset = event.offset = self._offset(event, description, side, size)
        event.source_offset = offset if side == Side.SOURCE else 0
        if history is None:
            return logged_data(event, size)
        if event.record.flags & Flag.REFERS:
            return history.current.slice(offset, offset + size)
        data = logged_data(event, size)
        history.learn(event.id, offset, data)
        if size == 0 and event.value("size", 1):
            history.open_ended = False
        return data

    def write(self, event: Event, description: Description, node: Node, data: Content) -> None:
        history = self._before_use(event, node, Side.TARGET)
        event.offset = self._offset(event, description, Side.TARGET, data.size)
        if history and data.size:
            history.write(event.id, event.offset, data)
            history.writer = event.thread

    def seek(self, event: Event, description: Description) -> None:
        description.position, description.listing = event.result or 0, None

    def resize(self, event: Event, node: Node) -> None:
        history = self._before_use(event, node, Side.TARGET)
        if history is None:
            return
        mode, start, length = event.value("mode"), max(event.value("offset"), 0), max(event.value("length"), 0)
        size, history.writer = history.current.size, event.thread
        if event.call.name != "fallocate":
            history.resize(event.id, length)
        elif mode & ~(_KEEP_SIZE | _PUNCH_HOLE | _ZERO_RANGE):  # the rest of the file has moved
            history.write(event.id, start, Content(size - start))
        else:
            history.resize(event.id, size if mode & _KEEP_SIZE else max(size, start + length))
            if mode & (_PUNCH_HOLE | _ZERO_RANGE):
                history.write(event.id, start, Content.zeros(min(length, history.current.size - start)))

    def reflink(self, event: Event, node: Node, source: Node) -> None:
        if source.history and (history := self._before_use(event, node, Side.TARGET)):
            event.offset, event.data = 0, source.history.current.slice()
            history.write(event.id, 0, event.data)

    def map(self, event: Event, node: Node) -> None:
        self._before_use(event, node, Side.TARGET)
        event.offset = max(event.value("offset"), 0)

    def snapshot_at(self, event: Event, identity: tuple[int, int]) -> Content | None:
        snapshot = self._by_event.get((event.id, identity))
        blob = self._blobs(snapshot.chunks, snapshot.size) if snapshot else None
        return None if snapshot is None or blob is None else Content.of(blob).without(snapshot.removed)

    def write_unfinished(self, event: Event, node: Node, offered: Content) -> bool:
        """The thread was killed in this write. Returns whether the file, looked at afterwards, shows what it did."""
        history, offset = self._before_use(event, node, Side.TARGET), event.record.offset()
        if history is None or offset is None:
            return False
        found = self.snapshot_at(event, node.identity) if node.identity else None
        if found is not None and found.size and offered.known() and offered.contradicts(0, found) is None:
            written, settled = found, True
        elif found is not None and history.current.contradicts(offset, found) is None and offered.known():
            return True
        else:
            written, settled = Content(offered.size), False
        event.offset, event.data = offset, written
        history.write(event.id, offset, written)
        history.retouched = True
        return settled

    def list_folder(self, event: Event, description: Description, node: Node) -> None:
        if event.call.name != "getdents64":
            return
        if description.listing is None:
            description.listing = Listing(event.id)
            node.listings.append(description.listing)
        data = event.pointed("entries") or b""
        event.data = Content.of(data)
        for entry in folder_entries(data):
            description.listing.entries.append(entry)
            # A folder is read ahead, so a listing may still show a name that has just been removed.
            if entry.name not in (b".", b"..") and not self._removed_since(node, entry.name, description.opened):
                self._names.found(Place(node, entry.name, node.child(entry.name)), event.id, kind=entry.type)
        description.listing.complete |= event.result == 0

    @staticmethod
    def _removed_since(folder: Node, name: bytes, event: int) -> bool:
        last = folder.entries[name][-1] if name in folder.entries else None
        return last is not None and last.node is None and last.event > event

    def observe(self, event: Event) -> None:
        """A stat or another lookup that worked."""
        data = event.pointed("stat") or event.pointed("statx")
        # On a stage, an answered stat tells of the recorded host's file, and not of the one that is there.
        status = Stat.unpack(data) if data and not event.record.flags & Flag.ANSWERED else None
        if event.description:
            if event.node and status:
                self._names.note_stat(event.node, event.id, status)
        elif event.place:
            target = event.pointed("target") if event.family == Family.PROBE else None
            event.place = self._names.found(event.place, event.id, status, stat.S_IFLNK if target else 0)
            event.node = event.place.node
            whole = target and len(target) < event.value("size") and not event.place.path.startswith(b"/proc/self/")
            if event.node and whole:
                event.node.target = target
        if status and event.node and event.node.history and not is_generated(event.node.path):
            event.node.history.check(event.id, status, event.node.history.writer is event.thread)

    def change(self, event: Event) -> None:
        name, place = event.call.name.removesuffix("2").removesuffix("at"), event.place
        if place is None:
            return
        subject = event.source_node or event.node
        if subject and (status := event.record.stat(Side.BEFORE)) and status.identity == subject.identity:
            self.meet(subject, event.id, status, fresh=True)
        if name == "mkdir":
            self._create(event, place, stat.S_IFDIR, exclusive=True)
        elif name == "mknod":
            self._create(event, place, stat.S_IFMT(event.value("mode") & 0xFFFF) or stat.S_IFREG)
        elif name == "symlink":
            if link := self._create(event, place, stat.S_IFLNK).node:
                link.target = event.pointed("target")
        elif name in ("rename", "link"):
            self._rename(event, place, keep=name == "link")
        else:
            place = place if event.description else self._names.found(place, event.id)
            event.node = place.node
            if name in ("unlink", "rmdir"):
                place.folder.bind(place.name, None, event.id, made=True)
            elif name == "truncate" and event.node:
                self.resize(event, event.node)
        for node in (event.node, event.source_node):
            if node and node.history:
                node.history.retouched = True

    def _rename(self, event: Event, place: Place, keep: bool) -> None:
        if event.source_place is None:
            return
        source, place = self._names.found(event.source_place, event.id), self._names.complete(place, event.id)
        event.source_node = event.node = source.node
        if source.node is place.node or self._is_inside(place.folder, source.node):
            return
        swaps = event.call.name == "renameat2" and event.value("flags") & _RENAME_EXCHANGE
        if not keep:
            other = self._names.found(place, event.id).node if swaps else None
            source.folder.bind(source.name, other, event.id, made=True)
        place.folder.bind(place.name, source.node, event.id, made=True)
        self._names.renames += 1

    @staticmethod
    def _is_inside(folder: Node | None, node: Node | None) -> bool:
        """The kernel refuses such a rename, but a forged trace could use it to make the tree a loop."""
        for _ in range(MAX_DEPTH):
            if folder is None or folder is node:
                break
            folder = folder.parent
        return folder is not None
