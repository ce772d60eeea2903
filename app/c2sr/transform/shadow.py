"""Keeps a slice's files and descriptors in step with the parent's, by adding an entry wherever they would differ.

The slice's own model is built as it goes, so that each entry says only what a reader would not know by then.
"""

import os
import stat
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from c2sr.model.content import Content, Range
from c2sr.model.entities import Description, Event, Medium, Process
from c2sr.model.files import is_generated
from c2sr.model.history import History, Origin
from c2sr.model.model import Model
from c2sr.model.restoring import Patch
from c2sr.model.tree import Node, walk
from c2sr.secrets.shapes import merged
from c2sr.syscalls.structs import Address
from c2sr.text import encode
from c2sr.trace.entries import Opened, Restored
from c2sr.transform.drafts import Draft

ALL: Range = 0, 1 << 62


def edges(ranges: Iterable[Range]) -> list[int]:
    return [edge for each in ranges for edge in each]


def _child(folder: Node, name: bytes, event: int) -> Node | None:
    """As the event found it."""
    bindings = folder.entries.get(name, [])
    count = bisect_right(bindings, event, key=lambda binding: binding.event)
    while count and bindings[count - 1].event == event and bindings[count - 1].made:
        count -= 1
    return bindings[count - 1].node if count else None


def _alike(ours: Description, theirs: Description) -> bool:
    """The parent's is as it was in the end, and a socket gets its name only once it is connected."""
    if ours.socket and ours.resource is None:
        return theirs.socket is not None
    return (ours.resource and ours.resource.name) == (theirs.resource and theirs.resource.name)


class Shadow:
    def __init__(self, draft: Draft, parent: Model, kept: set[int]) -> None:
        """`kept` has the ids of the slice's events."""
        self._draft, self._parent, self._kept = draft, parent, kept
        self.builder = draft.builder()
        self._root = self.builder.model.root
        self.stands_for: dict[Node, Node] = {self._root: parent.root}  # the parent's, by ours
        self.described: dict[Description, Description] = {}  # ours, by the parent's
        self.fresh: set[Description] = set()  # ours that a kept call made, and that have not been used yet
        self._synced: dict[Node, int] = {}  # ours, with how many foreign versions of the parent's they have
        self._foreign: dict[History, list[int]] = {}
        self._needs: dict[tuple[Node, int], list[Range]] = defaultdict(list)

    def patch(self, patch: Patch) -> None:
        self._draft.entries.append(patch)
        self.builder.add_entry(patch)
        self.builder.restoring.catch_up(patch.event)

    def _foreign_versions(self, history: History, event: int) -> list[int]:
        """The positions of those up to the event that the slice's events do not explain."""
        if history not in self._foreign:
            self._foreign[history] = [
                at
                for at, version in enumerate(history.versions)
                if version.origin == Origin.OUTSIDE
                or (version.origin != Origin.SEEN and version.event not in self._kept)
            ]
        found = self._foreign[history]
        return found[: bisect_right(found, event, key=lambda at: history.versions[at].event)]

    def need(self, node: Node | None, event: int, wanted: Range) -> None:
        """These bytes of the file, as it was then, are read and in no record."""
        if node and node.history:
            self._needs[node, len(self._foreign_versions(node.history, event))].append(wanted)

    def _theirs(self, path: bytes, event: int) -> tuple[Node | None, bool]:
        """What a real path led to in the parent, and whether that is known."""
        folder: Node | None = self._parent.root
        *above, name = path.split(b"/")[1:]
        for each in above:
            folder = folder and _child(folder, each, event)
        return (
            (_child(folder, name, event), name in folder.entries or folder.knows_all_names) if folder else (None, False)
        )

    @staticmethod
    def _status(node: Node, event: int) -> bytes:
        at = bisect_right(node.stats, event, key=lambda each: each[0])
        return node.stats[max(at - 1, 0)][1].pack() if node.stats else b""

    def _name(self, folder: Node, name: bytes, event: int, moment: int) -> None:
        path = folder.path.rstrip(b"/") + b"/" + name
        if path.startswith(b"/proc/self") or path == b"/proc":
            return
        (theirs, is_known), ours = self._theirs(path, moment), folder.child(name)
        if theirs is None:
            if is_known and (ours or not (name in folder.entries or folder.knows_all_names)):
                self.patch(Restored(event, path, exists=False))
            return
        if ours and ours not in self.stands_for and ours.type in (0, theirs.type) and ours.history is None:
            is_new = False  # it was only listed, or lay on the way
        elif not (is_new := self.stands_for.get(ours) is not theirs if ours else True):
            return
        size = theirs.history.at(moment, before=True).size if theirs.history and not theirs.history.generated else 0
        facts = theirs.type, self._status(theirs, moment), theirs.target or b"", size
        self.patch(Restored(event, path, 0, 0, True, is_new or (ours is not None and not ours.type), *facts))
        if made := folder.child(name):
            self.stands_for[made] = theirs

    def path(
        self, path: bytes, event: int, start: Node | None = None, root: Node | None = None, moment: int = 0
    ) -> Node | None:
        """Brings each name on its way up to date, through links. Returns what its last name is."""

        def visit(folder: Node, name: bytes, _: bool) -> None:
            self._name(folder, name, event, moment or event)

        root = root or self._root
        walk(root, start or root, path, detour=visit)
        return walk(root, start or root, path, follow=False).node

    def content(
        self, ours: Node | None, theirs: Node | None, event: int, where: tuple[bytes, int, int], moment: int = 0
    ) -> None:
        """`where` names the file as Restored does."""
        if ours is None or theirs is None or theirs.history is None or is_generated(theirs.path):
            return
        history, moment = theirs.history, moment or event
        foreign, since = self._foreign_versions(history, moment), self._synced.get(ours)
        is_ours = theirs.created in self._kept
        if since == len(foreign) or (since is None and is_ours and not foreign):
            return
        self._synced[ours], now, stale = len(foreign), history.at(moment, before=True), list[Range]()
        changed = since is not None or is_ours or (ours.history is not None and ours.history.current.size != now.size)
        for version in (history.versions[at] for at in foreign[since or 0 :] if changed):
            last = version.offset + version.content.size if version.origin == Origin.WRITTEN else ALL[1]
            stale.append((version.offset, last))
        have = ours.history.current.slice(0, now.size) if ours.history else Content(now.size)
        for start, end in (stale := merged(stale)):
            have.put(start, Content(min(end, now.size) - start))
        lacking = (each for wanted in merged(self._needs[theirs, len(foreign)]) for each in have.unknown(*wanted))
        ranges = merged(each for wanted in lacking for each in (*now.known(*wanted), *now.removed(*wanted)))
        if ranges or changed or ours.history is None:
            data = Content.joined(now.slice(*each) for each in ranges)
            patch = Restored(event, *where, kind=theirs.type, status=self._status(theirs, moment), size=now.size)
            patch.changed, patch.stale, patch.ranges = changed, edges(stale), edges(ranges)
            patch.chunks, patch.removed = self._draft.store(data), edges(data.removed())
            self.patch(patch)

    def _holder(self, description: Description, process: Process) -> list[int]:
        for each in (process, *self.builder.model.processes[::-1]):
            if (fd := next((fd for fd, own in each.descriptors.items() if own.description is description), -1)) >= 0:
                return [each.pid, fd]
        return []

    def _opened(self, theirs: Description, name: str, made: Opened) -> None:
        talk, kind, place = theirs.conversation, theirs.socket, theirs.place
        made.name, made.flags = name, theirs.flags & 0xFFFFFFFF
        if place and place.node:
            made.path = encode(name) if name.startswith("/") else place.path
            made.nameless = place.node.type == stat.S_IFREG and self._theirs(made.path, made.event)[0] is not place.node
            if made.nameless:  # the stage cannot guard such a file's unknown bytes
                self.need(place.node, made.event, ALL)
            else:
                self.path(made.path, made.event)
        if theirs.inherited:
            made.status, made.terminal = theirs.inherited.stat.pack(), theirs.inherited.terminal
        if kind:
            made.socket = [max(kind.family, 0), kind.type, int(kind.listening)]
            ends = [each or Address(0, "") for each in ((talk and talk.local) or kind.local, talk and talk.remote)]
            made.hosts, made.ports = [encode(each.host) for each in ends], [each.port for each in ends]
        if talk:
            pair = (message for each in talk.resource.conversations for message in each.messages)
            ways = (
                {message.sent for message in pair if message.event.id in self._kept}
                if talk.medium == Medium.PIPE
                else ()
            )
            is_outside = (
                talk.medium == Medium.PIPE and not place and (len(ways) < 2 or theirs.flags & os.O_ACCMODE == os.O_RDWR)
            )
            made.medium, made.conversation, made.serving = (
                str(Medium.INHERITED if is_outside else talk.medium),
                talk.number,
                talk.serving,
            )

    def descriptor(
        self, event: Event, process: Process, fd: int, theirs: Description, offset: int
    ) -> Description | None:
        """Gives the process that descriptor, unless it has it."""
        own, ours = process.descriptors.get(fd), self.described.get(theirs)
        if ours is None and own and own.description in self.fresh and _alike(own.description, theirs):
            self.fresh.discard(ours := self.described.setdefault(theirs, own.description))
        if own is None or own.description is not ours:
            made = Opened(
                event.id, process.pid, fd, like=self._holder(ours, process) if ours else [], offset=max(offset, 0)
            )
            resource = (
                event.resource
                if theirs is event.description
                else event.source
                if theirs is event.source_description
                else None
            )
            if not made.like:
                resource = resource or theirs.resource
                self._opened(theirs, resource.name if resource else "", made)
            self.patch(made)
            if (own := process.descriptors.get(fd)) is None:
                return None
            self.described[theirs] = own.description
        if own.description.place and theirs.place:
            self.content(own.description.place.node, theirs.place.node, event.id, (b"", process.pid, fd))
        return own.description
