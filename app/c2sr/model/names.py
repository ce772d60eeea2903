"""Finds what a call's paths and descriptors stand for, and keeps the tree in step with what was seen."""

import errno
import stat

from c2sr.model.budget import Cost
from c2sr.model.entities import Description, Event, Kind, Resource
from c2sr.model.facts import Fact, Facts
from c2sr.model.history import History, Origin
from c2sr.model.model import Model
from c2sr.model.tree import Node, Place, place_of, walk
from c2sr.syscalls.structs import AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, Stat
from c2sr.syscalls.table import Family
from c2sr.text import decode
from c2sr.trace.entries import Absent
from c2sr.trace.records import Flag

_O_NOFOLLOW = 0o400000
_RANDOM_DEVICES = {b"/dev/random": "random:random", b"/dev/urandom": "random:urandom"}
_ON_THE_LINK = {
    *("lstat", "readlink", "readlinkat", "lchown", "lgetxattr", "llistxattr", "lsetxattr", "lremovexattr"),
    *("unlink", "unlinkat", "rmdir", "rename", "renameat", "renameat2", "link", "linkat", "symlink", "symlinkat"),
    *("mkdir", "mkdirat", "mknod", "mknodat"),
}
_PROVES_ABSENCE = (Family.OPEN, Family.STAT, Family.PROBE)


def open_flags(event: Event) -> int:
    if event.call.name == "creat":
        return 0o1101  # O_CREAT | O_WRONLY | O_TRUNC
    if event.call.name == "memfd_create":
        return 2 | (event.value("flags") & 1) << 19  # O_RDWR, and MFD_CLOEXEC as O_CLOEXEC
    how = event.pointed("how")
    return int.from_bytes(how[:8], "little") if how else event.value("flags")


def _follows(event: Event) -> bool:
    if event.family == Family.OPEN:
        return not open_flags(event) & _O_NOFOLLOW
    return event.call.name not in _ON_THE_LINK and not event.value("flags") & AT_SYMLINK_NOFOLLOW


class Names:
    def __init__(self, model: Model, facts: Facts) -> None:
        self._model, self._facts = model, facts
        self._by_identity: dict[tuple[int, int], Node] = {}
        self._proc = Node(stat.S_IFDIR)
        model.root.bind(b"proc", self._proc, 0, made=False)
        self._self = Node(stat.S_IFDIR)  # each process's own folder: naming them alike lets two runs be compared
        self._proc.bind(b"self", self._self, 0, made=False)
        self._fds = Node(stat.S_IFDIR)
        self._self.bind(b"fd", self._fds, 0, made=False)
        self.renames = 0

    def resource_at(self, place: Place) -> Resource:
        path = place.path
        if path in _RANDOM_DEVICES:
            return self._model.name_resource(_RANDOM_DEVICES[path], Kind.TIMING)
        streams = place.node is not None and place.node.type in (stat.S_IFCHR, stat.S_IFIFO)
        return self._model.name_resource(decode(path), Kind.SEQUENTIAL if streams else Kind.RANDOM_ACCESS)

    def node_with(self, identity: tuple[int, int]) -> Node | None:
        """The last that was seen with this device and inode."""
        return self._by_identity.get(identity)

    def resolve(self, event: Event, dirfd: int, path: bytes, follow: bool) -> Place | Description | None:
        """A description where the path stands for a descriptor: an empty one, or one in /proc/self/fd."""
        process = event.process
        start, root = process.folder, process.root or self._model.root
        if dirfd != AT_FDCWD and not path.startswith(b"/"):
            descriptor = process.descriptors.get(dirfd)
            if descriptor is None or not path:
                return descriptor.description if descriptor else None
            if not descriptor.description.place or not descriptor.description.place.node:
                return None
            start = descriptor.description.place.node
        reached: list[Description] = []

        def detour(folder: Node, name: bytes, follows: bool) -> bytes | Node | None:
            if folder is self._proc and name in (b"thread-self", b"%d" % process.pid):
                return self._self
            if folder is self._self and follows and name in (b"cwd", b"root", b"exe"):
                program = process.image.event.node if process.image.event else None
                return {b"cwd": process.folder, b"root": root, b"exe": program}[name]
            if folder is self._fds and follows and name.isdigit() and int(name[:10]) in process.descriptors:
                description = process.descriptors[int(name[:10])].description
                if description.place and description.place.node:
                    return description.place.node
                reached.append(description)
            if follows and name in folder.entries and (child := folder.child(name)) and child.target:
                self._model.budget.spend(Cost.LINK_BYTE * len(child.target), "following of links")
            return None

        place = walk(root, start, path, follow, detour=detour)
        makes_names = event.family in (Family.CHANGE, Family.BIND) or event.record.flags & (
            Flag.CREATED | Flag.QUESTION
        )
        while not place.known and not reached and (place.rest or not makes_names):
            fact = self._facts.early(place._replace(rest=()).path)
            if fact is None:
                break
            self.note_fact(fact, event.id)
            place = walk(root, start, path, follow, detour=detour)
        return reached[0] if reached and not place.rest else place

    def _current(self, description: Description) -> Resource | None:
        """An open file goes by its new name after a rename."""
        place = description.place
        if place and place.node and description.renames != self.renames:
            description.renames = self.renames
            if place.folder.child(place.name) is not place.node:
                description.place = place = place_of(place.node)
            if place.node and place.node.parent:
                description.resource = self.resource_at(place)
        return description.resource

    def _target(self, event: Event, fd: str, dirfd: str, path: str, follow: bool) -> Place | Description | None:
        if event.has(path) and (event.has(dirfd) or event.family != Family.UNSUPPORTED):
            given = event.pointed(path)
            if given or event.has(dirfd):
                return self.resolve(event, event.value(dirfd, AT_FDCWD), given or b"", follow)
        descriptor = event.process.descriptors.get(event.value(fd, -1))
        return descriptor.description if descriptor else None

    def locate(self, event: Event) -> None:
        """Fills in what the call refers to. Changes nothing, so it also serves for a call that has yet to run."""
        target = self._target(event, "fd", "dirfd", "path", _follows(event))
        if isinstance(target, Description):
            event.description, event.resource = target, self._current(target)
            event.place, event.conversation = target.place, target.conversation
        elif target:
            event.place, event.resource = target, self.resource_at(target)
        event.node = event.place.node if event.place else None
        if event.family not in (Family.TRANSFER, Family.CHANGE):
            return
        follows = event.call.name == "linkat" and bool(event.value("flags") & AT_SYMLINK_FOLLOW)
        source = self._target(event, "source", "old_dirfd", "old", follows)
        if isinstance(source, Description):
            event.source_description, event.source, event.source_place = source, self._current(source), source.place
        elif source:
            event.source_place, event.source = source, self.resource_at(source)
        event.source_node = event.source_place.node if event.source_place else None

    def complete(self, place: Place, event: int) -> Place:
        """A call got through, so the folders on its way exist even if nobody looked at them."""
        for name in place.rest:
            self._model.budget.spend(Cost.NAME, "folders")
            folder = place.folder.child(place.name) or Node(stat.S_IFDIR)
            if folder.parent is None:
                place.folder.bind(place.name, folder, event, made=False)
            place = Place(folder, name, folder.child(name))
        return place

    def found(self, place: Place, event: int, status: Stat | None = None, kind: int = 0) -> Place:
        """Something exists at `place`. Returns the place with its node."""
        place = self.complete(place, event)
        node, kind = place.node, status.type if status else kind
        if node and node.parent and self._is_another(node, status, kind):
            node = None
        if node is None:
            twin = self._by_identity.get(status.identity) if status and status.links > 1 else None
            node = twin if twin and twin.type == kind == stat.S_IFREG and twin.names else Node()
            place.folder.bind(place.name, node, event, made=False)
        node.type = node.type or kind
        if status:
            self.note_stat(node, event, status)
        return Place(place.folder, place.name, node, place.rest)

    @staticmethod
    def _is_another(node: Node, status: Stat | None, kind: int) -> bool:
        if kind and node.type and kind != node.type:
            return True
        # Folders keep their node, since a mount or an overlay can change their numbers.
        return bool(status and node.identity and node.type == stat.S_IFREG and node.identity[1] != status.inode)

    def note_stat(self, node: Node, event: int, status: Stat) -> None:
        node.stats.append((event, status))
        node.type = node.type or status.type
        node.identity = status.identity
        self._by_identity[node.identity] = node
        if node.type == stat.S_IFREG and node.history is None:
            node.history = History(0, Origin.FOUND, status.size, status.mtime)

    def note_fact(self, fact: Fact, event: int) -> None:
        """The collector looks a little late, so its facts only add what the calls have not told."""
        place = walk(self._model.root, self._model.root, fact.path, follow=False)
        node = place.node
        if isinstance(fact, Absent):
            if not place.known and not place.rest:
                place.folder.bind(place.name, None, event, made=False)
            return
        if node and node.target is not None and node.target != fact.target:
            place.folder.bind(place.name, None, event, made=False)
            place, node = place._replace(node=None), None
        if node is None or not node.stats or node.type != fact.stat.type:
            node = self.found(place, event, fact.stat).node
        if node and fact.target:
            node.target = fact.target

    def note_failure(self, event: Event) -> None:
        place = event.place
        if event.result != -errno.ENOENT or place is None or event.description or place.node is self._model.root:
            return
        was_there = place.node is not None and event.family in _PROVES_ABSENCE and place.node.target is None
        if was_there or not (place.known or place.rest or event.source_place):
            place.folder.bind(place.name, None, event.id, made=False)
            event.node = None
