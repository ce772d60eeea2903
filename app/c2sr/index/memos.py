"""Has the loop remember what a path led to, and forget it when a name on the way changes."""

import errno
import stat
from dataclasses import replace
from typing import Any

from c2sr._native._index import ffi, lib
from c2sr.index.mirror import FileCopies, Mirror
from c2sr.index.rules import ACTIONS
from c2sr.model.entities import Event
from c2sr.model.tree import Node, walk
from c2sr.syscalls.structs import AT_FDCWD

Link = Node | tuple[Node, bytes]  # what an answer can depend on: a node's identity, or a name in a folder


class Memos:
    """An answer is remembered only if the call changed nothing, so that making it again would change nothing."""

    def __init__(self, indexer: Any, root: Node, mirror: Mirror, files: FileCopies) -> None:
        self._indexer, self._root, self._mirror, self._files = indexer, root, mirror, files
        self._proc = root.child(b"proc")
        self._dependent: dict[Link, set[int]] = {}
        self._candidate = -1
        self._version = 0
        indexer.memo_epoch = 1

    def changed(self, link: Link) -> None:
        for memo in self._dependent.pop(link, ()):
            self._indexer.memos[memo].epoch = 0
            if memo == self._candidate:
                self._candidate = -1

    def forget_all(self) -> None:
        lib.forget_memos(self._indexer)
        self._dependent.clear()
        self._candidate = -1

    def consider(self, event: Event, memo: int) -> None:
        """Before the effects of a call that is likely to come again."""
        if ACTIONS[event.call.number] == lib.ACTION_TIMING:
            self._candidate = memo
        elif links := self._links(event):
            for link in links:
                self._dependent.setdefault(link, set()).add(memo)
                if isinstance(link, tuple):
                    link[0].watcher = self.changed
            self._candidate, self._version = memo, self._version_of(event.node)

    def _version_of(self, node: Node | None) -> int:
        number = self._files.number(node)
        return int(self._files.all[number].version)

    def _links(self, event: Event) -> list[Link]:
        """Empty if the answer depends on more: on the process, as in /proc, or on something not yet known."""
        place, path, dirfd = event.place, event.pointed("path") or b"", event.value("dirfd", AT_FDCWD)
        if place is None or event.description or event.result == -errno.ENOTDIR or (place.node and not place.node.type):
            return []
        start: Node | None = event.process.folder
        if dirfd != AT_FDCWD and not path.startswith(b"/"):
            folder = event.process.descriptors[dirfd].description.place
            start = folder.node if folder else None
        if start is None:
            return []
        steps = [(place.folder, place.name)]
        root = event.process.root or self._root
        walk(root, start, path, detour=lambda folder, name, _: steps.append((folder, name)))
        folders = {start, *(folder for folder, _ in steps)}
        # A walk gets into /proc through /proc itself, unless it starts there.
        if self._proc in folders or start.path.startswith(b"/proc/") or root.path.startswith(b"/proc/"):
            return []
        if any(folder.type != stat.S_IFDIR for folder in folders):
            return []
        return [*steps, place.node] if place.node else [*steps]

    def learn(self, event: Event, form: int) -> None:
        """After the call's effects, and after the mirror has published them."""
        memo, self._candidate = self._candidate, -1
        if memo < 0 or event.resource is None or event.conversation or form & lib.FORM_TOLD:
            return
        action, file = ACTIONS[event.call.number], self._files.number(event.node)
        copy = self._files.all[file]
        # Whether a stat shows a written file changed depends on which thread asks.
        steady = copy.version == self._version and (copy.size >= 0 or not copy.has_content)
        if file and not (copy.stale or steady):
            return
        outcome: object = {"resource": event.resource.index, "file": file}
        if action == lib.ACTION_OPEN and event.succeeded:
            if (made := event.process.descriptors.get(event.result or 0)) is None:
                return  # a malformed record, which the model has passed over
            self._mirror.openings[memo] = made._replace(description=replace(made.description))
            outcome = self._mirror.copy_of(made.description)
        lib.remember(self._indexer, ffi.new("struct description *", outcome), form)
