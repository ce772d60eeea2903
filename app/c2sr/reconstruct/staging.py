"""Decides what stands on the stage: each recorded file as the task first found it."""

import copy
import stat
from dataclasses import dataclass, replace

from c2sr.errors import Error
from c2sr.model.content import Content
from c2sr.model.entities import Event
from c2sr.model.files import is_generated
from c2sr.model.tree import Node, walk
from c2sr.reconstruct.needs import needed_earlier
from c2sr.reconstruct.scene import Scene
from c2sr.reconstruct.script import alters, reads, writes
from c2sr.reconstruct.trust import Trust
from c2sr.sandbox.holder import DEVICES, PRIVATE
from c2sr.syscalls.structs import Stat
from c2sr.syscalls.table import Family
from c2sr.text import byte_count, decode, encode

MAX_STAGED_BYTES = 16 << 30
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 4000
_REAL_PROC = b"/" + PRIVATE + b"/proc/"
_LINKS = {
    b"proc/self": _REAL_PROC + b"self",
    b"proc/thread-self": _REAL_PROC + b"thread-self",
    b"dev/fd": b"/proc/self/fd",
    b"dev/stdin": b"/proc/self/fd/0",
    b"dev/stdout": b"/proc/self/fd/1",
    b"dev/stderr": b"/proc/self/fd/2",
}
_SANDBOX_OWNS = {PRIVATE, *_LINKS, *(b"dev/" + name for name in DEVICES)}


@dataclass(slots=True)
class Staged:
    path: bytes  # below the root
    type: int
    node: Node | None = None
    status: Stat | None = None
    content: Content | None = None
    target: bytes = b""
    open_ended: bool = False  # what lies past the content is unknown too
    edited: bool = False  # the analyst put it there
    supplied: bool = False  # the recording has no such name
    moment: int = 0  # the event that found it so

    @property
    def stands_in(self) -> bool:
        """For a device, a socket, or a name that was only listed."""
        return self.content is not None and self.node is not None and self.node.history is None and not self.edited

    @property
    def guarded(self) -> bool:
        """Whether the supervisor must see each read."""
        generated = is_generated(b"/" + self.path) and not self.edited
        return self.content is not None and (generated or self.open_ended or not self.content.complete)


class Staging:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._first_by_path: dict[bytes, int] = {}
        self._first_touch: dict[Node, int] = {}
        self._first_use: dict[Node, int] = {}
        self._made: set[int] = set()
        self._otherwise = scene.begin.id if scene.clients else scene.file_origin  # for what the task does not touch
        for event in scene.task:
            if event.id >= scene.file_origin:
                self._note(event)
        for event in needed_earlier(scene, self._first_by_path):
            self._note(event)
        root = scene.model.root
        self.root = Staged(b"", stat.S_IFDIR, root)
        self.entries = [Staged(name, stat.S_IFDIR, root.child(name) or Node()) for name in (b"dev", b"proc")]
        self.entries += [Staged(path, stat.S_IFLNK, target=target) for path, target in _LINKS.items()]
        self._collect()
        self.by_path = {b"/" + entry.path: entry for entry in self.entries}
        self.bytes = sum(end - start + 4096 for e in self.entries if e.content for start, end in e.content.known())
        if self.bytes > MAX_STAGED_BYTES:
            raise Error(
                f"the scene needs {byte_count(self.bytes)} of files; the limit is {byte_count(MAX_STAGED_BYTES)}"
            )

    def _note(self, event: Event) -> None:
        self._made.add(event.id)
        uses = reads(event) or writes(event) or alters(event) or event.family in (Family.MAP, Family.EXEC)
        uses &= not (self._scene.clients and writes(event) and not event.source)  # a log is as the server opened it
        for resource, node in ((event.resource, event.node), (event.source, event.source_node), *event.loaded):
            path = encode(resource.name) if resource else b""
            while path.startswith(b"/") and path not in self._first_by_path:
                self._first_by_path[path] = event.id
                path = path.rpartition(b"/")[0]
            if node:
                self._first_touch.setdefault(node, event.id)
                if uses:
                    self._first_use.setdefault(node, event.id)

    def _occupant(self, folder: Node, name: bytes, path: bytes) -> Node | None:
        """What the name led to when the task first came to it, leaving out whatever the task itself put there."""
        moment, found = self._first_by_path.get(b"/" + path, self._otherwise), None
        for binding in folder.entries[name]:
            if binding.event > moment or (binding.made and (binding.event == moment or binding.event in self._made)):
                break
            found = binding.node
        return found

    def _collect(self) -> None:
        root = self._scene.model.root
        pids = {b"proc/%d" % pid for pid in {event.process.pid for event in self._scene.task}}
        self.entries += [Staged(path, stat.S_IFLNK, target=_REAL_PROC + path[5:]) for path in sorted(pids)]
        ahead, seen = [(root, b"")], {root}
        while ahead:
            folder, prefix = ahead.pop()
            for name in folder.entries:
                path = prefix + name
                unusable = name in (b"", b".", b"..") or b"/" in name or b"\0" in name or len(name) > _MAX_NAME_BYTES
                node = None if unusable or len(path) > _MAX_PATH_BYTES else self._occupant(folder, name, path)
                if node is None or path in _SANDBOX_OWNS or path in pids:
                    continue
                is_folder = node.type == stat.S_IFDIR or (node.type == 0 and bool(node.entries))
                if path not in (b"dev", b"proc"):
                    moment = self._first_use.get(node) or self._first_touch.get(node) or self._otherwise
                    self.entries.append(self.entry(path, node, moment, is_folder))
                if is_folder and node not in seen:
                    seen.add(node)
                    ahead.append((node, path + b"/"))

    def entry(self, path: bytes, node: Node, moment: int, is_folder: bool = False) -> Staged:
        earlier = [status for event, status in node.stats if event <= moment]
        status = earlier[-1] if earlier else node.stats[0][1] if node.stats else None
        if is_folder or node.type == stat.S_IFIFO:
            return Staged(path, stat.S_IFDIR if is_folder else node.type, node, status)
        if node.target and b"\0" not in node.target and len(node.target) <= _MAX_PATH_BYTES:
            return Staged(path, stat.S_IFLNK, node, status, target=node.target)
        if node.history is None:
            return Staged(path, stat.S_IFREG, node, status, Content(), open_ended=True)
        content = node.history.at(moment, before=True)
        open_ended = node.history.open_ended or content.endless
        return Staged(path, stat.S_IFREG, node, status, content, open_ended=open_ended, moment=moment)

    def copy(self) -> "Staging":
        """For `put` and `provide` to change."""
        other = copy.copy(self)
        other.by_path = dict(self.by_path)
        return other

    def real_path(self, path: bytes) -> bytes:
        root, folder = self._scene.model.root, self._scene.start.image.folder
        return walk(root, root, path if path.startswith(b"/") else folder + b"/" + path, event=self._scene.origin).path

    def _make_way(self, path: bytes) -> bool:
        """Adds the folders that lead to a real path. Returns False if nothing can be put there."""
        names = path.split(b"/")[1:]
        folders = [b"/" + b"/".join(names[:depth]) for depth in range(1, len(names))]
        blocked = any(self.by_path[each].type != stat.S_IFDIR for each in folders if each in self.by_path)
        is_odd = any(name in (b"", b".", b"..") or b"\0" in name for name in names)
        if blocked or is_odd or names[0] == PRIVATE or path[1:] in _SANDBOX_OWNS:
            return False
        for folder in folders:
            self.by_path.setdefault(folder, Staged(folder[1:], stat.S_IFDIR, Node(), edited=True))
        return True

    def provide(self, path: bytes, target: bytes = b"") -> None:
        """Adds a link, or without a target a folder, unless something recorded is in the way."""
        if self._make_way(path):
            self.by_path.setdefault(path, Staged(path[1:], stat.S_IFLNK if target else stat.S_IFDIR, target=target))
        self.entries = list(self.by_path.values())

    def put(self, path: bytes, data: bytes) -> None:
        """Replaces the file at a real path, under all of its names, or adds it."""
        if (path in self.by_path and self.by_path[path].content is None) or not self._make_way(path):
            raise Error(f"no file can be put at {decode(path)} on the stage")
        old = self.by_path.setdefault(path, Staged(path[1:], stat.S_IFREG, Node()))
        status = old.status if old.status and old.status.type == stat.S_IFREG else None
        for name, entry in self.by_path.items():
            if entry.node is old.node:
                self.by_path[name] = replace(
                    entry, status=status, content=Content.of(data), open_ended=False, edited=True
                )
        self.entries, self.bytes = list(self.by_path.values()), self.bytes + len(data) + 4096

    def add_trust(self, trust: Trust) -> None:
        recorded, files = set(self.by_path), trust.files()
        for path in trust.extended:
            if (entry := self.by_path.get(path)) and entry.content and entry.content.complete:
                files[path] = entry.content.read() + b"\n" + trust.authority.pem
        for path, data in files.items():
            if len(path) <= _MAX_PATH_BYTES and self._make_way(path):
                entry = self.by_path.setdefault(path, Staged(path[1:], stat.S_IFREG))
                if entry.type == stat.S_IFREG:
                    entry.content, entry.open_ended, self.bytes = Content.of(data), False, self.bytes + len(data) + 4096
        for path in [path for path in self.by_path if path not in recorded]:
            entry = self.by_path[path] = replace(self.by_path[path], node=None, edited=False, supplied=True)
            self.entries.append(entry)

    def find_program(self, name: bytes, env: list[bytes], folder: bytes) -> bytes:
        """Searches the recorded PATH for the analyst's command. Raises Error unless the stage can run it."""
        search = next((variable[5:] for variable in env if variable.startswith(b"PATH=")), b"/usr/bin:/bin")
        root = self._scene.model.root
        for path in [name] if b"/" in name else [(part or b".") + b"/" + name for part in search.split(b":")]:
            full = path if path.startswith(b"/") else folder + b"/" + path
            entry = self.by_path.get(walk(root, root, full, event=self._scene.origin).path)
            if entry and entry.content and entry.content.size and not entry.guarded:
                return path
        raise Error(
            f"cannot run {decode(name)}: the trace holds no such program, and only recorded files are on the stage"
        )
