"""The file system as far as the recording saw it, at any event."""

import stat
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from c2sr.model.history import History
from c2sr.syscalls.structs import FolderEntry, Stat

MAX_LINKS = 40
UNPLACED = b"(unknown folder"  # so starts the name of a working folder that a log does not tell
MAX_DEPTH = 2048  # no path that the kernel accepts has more names


class Binding(NamedTuple):
    """From this event on, a name leads to this node, or to nothing."""

    event: int
    node: "Node | None"
    made: bool  # the event made it so, as opposed to finding it so


@dataclass(slots=True, eq=False)
class Listing:
    event: int
    entries: list[FolderEntry] = field(default_factory=list)
    complete: bool = False


@dataclass(slots=True, eq=False)
class Node:
    """A file, folder, link or device: an inode, whatever its names."""

    type: int = 0  # as in st_mode; 0 while unknown
    parent: "Node | None" = None
    name: bytes = b""
    created: int = 0  # the event, or 0 if no recorded process made it
    exclusive: bool = False  # it had to be new, as a temporary file must
    names: int = 0  # how many lead to it now
    identity: tuple[int, int] | None = None  # device and inode
    stats: list[tuple[int, Stat]] = field(default_factory=list)
    history: History | None = None
    target: bytes | None = None
    entries: dict[bytes, list[Binding]] = field(default_factory=dict)
    listings: list[Listing] = field(default_factory=list)
    watcher: "Callable[[tuple[Node, bytes]], None] | None" = None  # is told of each name that is bound here

    @property
    def path(self) -> bytes:
        names: list[bytes] = []
        node = self
        while node.parent and len(names) < MAX_DEPTH:
            names.append(node.name)
            node = node.parent
        return b"/" + b"/".join(reversed(names))

    def child(self, name: bytes, event: int | None = None) -> "Node | None":
        """After the event; by default, last."""
        bindings = self.entries.get(name, ())
        count = len(bindings) if event is None else bisect_right(bindings, event, key=lambda b: b.event)
        return bindings[count - 1].node if count else None

    def bind(self, name: bytes, node: "Node | None", event: int, made: bool) -> None:
        """What is found under a name that was never seen before is taken to have been there all along."""
        if self.watcher:
            self.watcher((self, name))
        if replaced := self.child(name):
            replaced.names -= 1
        bindings = self.entries.setdefault(name, [])
        from_the_start = not bindings and not made and not self.knows_all_names
        bindings.append(Binding(0 if from_the_start else event, node, made))
        if node:
            node.parent, node.name, node.names = self, name, node.names + 1

    @property
    def knows_all_names(self) -> bool:
        return bool(self.created) or any(listing.complete for listing in self.listings)


class Place(NamedTuple):
    """Where a path leads. If it breaks off early, `folder` and `name` say where, and `rest` what was left."""

    folder: Node
    name: bytes
    node: Node | None
    rest: tuple[bytes, ...] = ()

    @property
    def path(self) -> bytes:
        return b"/".join([self.folder.path.rstrip(b"/"), self.name, *self.rest])

    @property
    def known(self) -> bool:
        """Whether the recording says anything about this name, be it only that it was absent."""
        blocked = self.node is not None or self.folder.type not in (0, stat.S_IFDIR)
        return blocked or self.name in self.folder.entries or self.folder.knows_all_names


def place_of(node: Node) -> Place:
    return Place(node.parent or node, node.name, node)


# Given a folder, a name and whether to follow it: a link that only the asking process has, as in /proc/self.
Detour = Callable[[Node, bytes, bool], "bytes | Node | None"]


def walk(
    root: Node, start: Node, path: bytes, follow: bool = True, event: int | None = None, detour: Detour | None = None
) -> Place:
    """Resolves a path as the kernel would have, after `event`; by default, last."""
    node = root if path.startswith(b"/") else start
    ahead, links = [name for name in path.split(b"/")[::-1] if name], 0
    follow |= path.endswith(b"/")
    place = place_of(node)
    while ahead:
        name = ahead.pop()
        if name == b".." and node.name.startswith(UNPLACED):
            name = node.name + b"^"  # nor is its parent known, which gets a name of its own
            if root.child(name) is None:
                root.bind(name, Node(stat.S_IFDIR), 0, made=False)
            node = root
        if name in (b".", b".."):
            node = node.parent or node if name == b".." and node is not root else node
            place = place_of(node)
            continue
        follows = follow or bool(ahead)
        special = detour(node, name, follows) if detour else None
        if isinstance(special, Node):
            node, place = special, place_of(special)
            continue
        child = node.child(name, event)
        target = special or (child.target if child and follows else None)
        if target and links < MAX_LINKS:
            links += 1
            node = root if target.startswith(b"/") else node
            place = place_of(node)
            ahead += [name for name in target.split(b"/")[::-1] if name]
        elif child is None:
            return Place(node, name, None, tuple(name for name in reversed(ahead) if name != b"."))
        else:
            node, place = child, Place(node, name, child)
    return place
