"""A scene of an imported strace log. A log holds no program, so those are borrowed from a root that the analyst names.

The model here is made for the stage alone: what it takes from the root, or makes up, is never shown as evidence.
"""

import contextlib
import hashlib
import os
import posixpath
import re
import stat
import struct
import termios
from dataclasses import replace

from c2sr.errors import Error
from c2sr.model.budget import Budget
from c2sr.model.builder import Builder
from c2sr.model.content import Content
from c2sr.model.entities import Event
from c2sr.model.facts import Fact, Facts
from c2sr.model.history import Origin
from c2sr.model.logged_files import as_file
from c2sr.model.names import Names, open_flags
from c2sr.model.tree import Node, Place
from c2sr.reconstruct import findings, lacks
from c2sr.reconstruct.results import Finding
from c2sr.reconstruct.scene import Scene, SceneOrder, choose_scene
from c2sr.record.walk import reopen, walk
from c2sr.syscalls.structs import AT_FDCWD, Stat
from c2sr.syscalls.table import Family
from c2sr.text import byte_count, count, decode
from c2sr.trace.entries import PathFact
from c2sr.trace.frames import Progress
from c2sr.trace.logged import SEEN
from c2sr.trace.reader import Trace
from c2sr.trace.records import Flag, Part

MAX_BORROWED_BYTES = 2 << 30
_LIVE = (b"/proc/", b"/sys/", b"/dev/")
_SCRIPT = re.compile(rb"#![ \t]*([^ \t\n\0]+)")
_ELF_64, _ELF_HEAD, _SEGMENT = b"\x7fELF\2\1", struct.Struct("<32xQ14xHH"), struct.Struct("<I4xQ16xQ")
_PT_INTERP, _MAX_INTERPRETERS = 3, 5
_SEARCHED = b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin".split(b":")
_ON_TERMINALS = termios.TCGETS, termios.TIOCGWINSZ
_WINDOW = struct.pack("<4H", 24, 80, 0, 0)
_PROGRESS_STEP = 4096
_STAND_IN_PID = 1000


class _Root(Facts):
    """Tells the model of folders and links as it comes to them. Whether a file was there is for the log to say."""

    def __init__(self, fd: int | None) -> None:
        super().__init__()
        self._fd = fd
        self._seen: dict[bytes, PathFact | None] = {}
        self._told: set[bytes] = set()

    def look(self, path: bytes) -> PathFact | None:
        def note(name: bytes, status: Stat | None, target: bytes) -> None:
            self._seen.setdefault(name, PathFact(0, name, status, target) if status else None)

        is_new = path not in self._seen and not (path + b"/").startswith(_LIVE)
        if is_new and self._fd is not None and (handle := walk(self._fd, path, note)) is not None:
            os.close(handle)
        return self._seen.setdefault(path, None)

    def early(self, path: bytes) -> Fact | None:
        fact = None if path in self._told else self.look(path)
        self._told.add(path)
        return fact if fact and fact.stat.type in (stat.S_IFDIR, stat.S_IFLNK) else None

    def read(self, path: bytes, room: int) -> tuple[bytes, Stat]:
        """Raises OSError."""
        handle = None if self._fd is None or path.startswith(_LIVE) else walk(self._fd, path)
        if handle is None:
            raise OSError(0, "there is no such file")
        try:
            if (status := Stat.of(os.fstat(handle))).type != stat.S_IFREG:
                raise OSError(0, "it is no regular file")
            if status.size > room:
                raise OSError(0, f"the programs are larger than the limit of {byte_count(MAX_BORROWED_BYTES)}")
            with open(reopen(handle), "rb") as file:
                return file.read(status.size), status
        finally:
            os.close(handle)


def _interpreter(content: Content) -> bytes | None:
    head = content.head(4096)
    if script := _SCRIPT.match(head):
        return script[1]
    with contextlib.suppress(struct.error):
        table, size, number = _ELF_HEAD.unpack_from(head) if head.startswith(_ELF_64) else (0, 0, 0)
        for kind, start, length in (_SEGMENT.unpack_from(head, (table & 0xFFFF) + n * size) for n in range(number)):
            if kind == _PT_INTERP:
                return content.slice(start, start + min(length, 4096)).head().partition(b"\0")[0]
    return None


class _Builder(Builder):
    def __init__(self, trace: Trace, root: _Root, name: str) -> None:
        super().__init__(trace.header, trace.blob, lambda model, _: Names(model, root))
        self.model.budget = Budget(trace.size)
        self._root, self._name, self._room = root, name, MAX_BORROWED_BYTES
        self._loading: dict[int, Event] = {}  # by pid, the execve
        self._stats: dict[object, Stat] = {}
        self.borrowed: dict[Node, str] = {}  # with their hashes

    def _apply(self, event: Event) -> None:
        record, description = event.record, event.description
        if event.succeeded and event.family == Family.OPEN and event.place and event.node is None:
            flags = open_flags(event)
            if flags & os.O_CREAT and (flags & os.O_TRUNC or not self._root.look(event.place.path)):
                event.record = replace(record, flags=record.flags | Flag.CREATED)
        elif event.succeeded and event.family == Family.STAT:
            self._complete_stat(event)
        elif event.succeeded and event.value("request") in _ON_TERMINALS and description and description.inherited:
            description.inherited = replace(description.inherited, terminal=_WINDOW)
        super()._apply(event)

    def _complete_stat(self, event: Event) -> None:
        """Without -v, strace gives only the mode and the size."""
        name, seen, node = "statx" if event.has("statx") else "stat", event.record.part(Part.SEEN), event.node
        if event.pointed(name) or not seen or len(seen) != SEEN.size or (node and node.created):
            return
        mode, size = SEEN.unpack(seen)
        key = event.place.path if event.place else event.description
        if key not in self._stats:
            found, header = self._root.look(key) if isinstance(key, bytes) else None, self.model.header
            made_up = Stat(1, len(self._stats) + 2, 1, mode, header.uid, header.gid, 0, 0, 4096, 0, 0, 0, 0)
            self._stats[key] = found.stat if found and found.stat.type == stat.S_IFMT(mode & 0xFFFF) else made_up
        status = self._stats[key]._replace(mode=mode & 0xFFFF, size=max(size, 0), blocks=(max(size, 0) + 511) // 512)
        packed = status.pack_statx() if name == "statx" else status.pack()
        event.record = replace(event.record, parts=event.record.parts | {(event.call.positions[name], 0): packed})

    def follow(self, event: Event) -> None:
        """An attempt does not see the loader's calls, which end with an arch_prctl, so they can anchor nothing."""
        if event.family == Family.EXEC and event.result == 0:
            self._loading[event.process.pid] = event
        elif event.call.name == "arch_prctl" and b"ARCH_SET_FS" in (event.record.part(Part.TEXT) or b""):
            start = self._loading.pop(event.process.pid, None)
            for earlier in reversed(event.thread.events) if start else ():
                if earlier is start:
                    event.thread.anchor = start
                    break
                earlier.is_anchor = False

    def borrow(self, node: Node, event: Event) -> None:
        history = as_file(node)
        if history is None or history.generated or history.versions[0].origin != Origin.FOUND:
            return
        base, path = history.versions[0].content, node.path
        if base.complete or history.at(event.id).complete:
            return
        try:
            data, status = self._root.read(path, self._room)
        except OSError as error:
            raise Error(f"event {event.id} needs {decode(path)} from {self._name}, but {error.strerror}") from None
        content, at = Content.of(data), base.contradicts(0, Content.of(data))
        if at is not None or len(data) < base.size or (len(data) > base.size and not base.endless):
            how = f"has {len(data):,} bytes, not {base.size:,}" if at is None else f"differs at byte {at:,}"
            raise Error(f"{decode(path)} in {self._name} is not the file that the log shows: it {how}")
        base.resize(0)
        base.put(0, content)
        history.current, self._room = history.at(), self._room - len(data)
        node.stats = node.stats or [(0, status)]
        self.borrowed[node] = hashlib.sha256(data).hexdigest()

    def borrow_program(self, event: Event) -> None:
        node = event.node
        for _ in range(_MAX_INTERPRETERS):
            if node is None:
                return
            self.borrow(node, event)
            content = node.history.at(event.id) if node.history else Content()
            node.stats = node.stats or [
                (0, Stat(1, 1, 1, stat.S_IFREG | 0o755, 0, 0, 0, content.size, 4096, 1 << 40, 0, 0, 0))
            ]
            path = _interpreter(content)
            place = self.names.resolve(event, AT_FDCWD, path, follow=True) if path else None
            if not isinstance(place, Place) or not (node := (place := self.names.found(place, 0)).node):
                return
            event.loaded += ((self.names.resource_at(place), node),)


def _environment(scene: Scene) -> list[bytes]:
    """One in which the task's programs are found."""
    folders = (posixpath.dirname(image.path) for image in scene.model.images if image in scene.images)
    searched = dict.fromkeys([*(folder for folder in folders if folder.startswith(b"/")), *_SEARCHED])
    return [b"PATH=" + b":".join(searched), b"PWD=" + scene.start.image.folder]


def _findings(scene: Scene, borrowed: dict[Node, str], root: str) -> tuple[Finding, ...]:
    files = count(len(borrowed), "program or mapped file", "programs and mapped files")
    text = (
        f"the trace is an strace log, so {files} came from {root}, as did folders and links. They agree with the "
        "sizes and bytes that the log shows, which does not prove them the same. Clocks, and whatever else the log "
        "leaves out, were made up"
    )
    if scene.start.pointed("env") is None:
        text += ", as was the environment (strace -v keeps it)"
    listed = (
        Finding(findings.SUPPLIED, f"from {root}, with the SHA-256 {h}", decode(n.path)) for n, h in borrowed.items()
    )
    return Finding(findings.BORROWED, text), *(replace(f, message=f"{f.resource} came {f.message}") for f in listed)


def borrowed_scene(trace: Trace, order: SceneOrder, progress: Progress) -> Scene:
    """Raises Error, with what is missing, if the log does not hold enough."""
    lacks.require_strace(trace.header)
    trace.require_loadable()
    trace.load(progress)
    name = os.path.abspath(order.root or "/")
    try:
        fd = os.open(name, os.O_PATH | os.O_DIRECTORY)
    except (OSError, ValueError) as error:
        raise Error(f"cannot use {order.root} as the root: {getattr(error, 'strerror', error)}") from None
    try:
        builder = _Builder(trace, _Root(fd if order.root else None), name)
        for entry in trace.entries:
            builder.add_entry(entry)
        for number, record in enumerate(trace.calls):
            if number % _PROGRESS_STEP == 0:
                progress(number / len(trace.calls))
            builder.follow(builder.add(record))
        scene = choose_scene(builder.finish(trace.flaw), *order[:3])
        events = [event for event in scene.task if event.id <= scene.end.id and event.succeeded]
        programs = [event for event in events if event.family in (Family.EXEC, Family.MAP) and event.node]
        lacks.require_whole(scene, events, {event.node for event in programs}, bool(order.root))
        for event in programs:
            builder.borrow_program(event) if event.family == Family.EXEC else builder.borrow(
                event.node or Node(), event
            )
    finally:
        os.close(fd)
    deviation, *notes = _findings(scene, builder.borrowed, name)
    if scene.start.pointed("env") is None:
        scene.start.image.env = _environment(scene)
    scene.start.process.pid = scene.start.process.pid or _STAND_IN_PID
    return replace(scene, notes=tuple(notes), borrowed=deviation, root=name)
