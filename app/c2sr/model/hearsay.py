"""Brings processes and descriptors into line with what a log says of them, and notes where it must lack calls."""

import os
import posixpath
import socket
import stat
from functools import cached_property

from c2sr.model.doubts import Doubts
from c2sr.model.entities import Conversation, Description, Descriptor, Event, Image, Kind, Medium, Process, Socket
from c2sr.model.files import is_generated
from c2sr.model.logged_files import LoggedFiles, as_file, blur, type_by_name
from c2sr.model.model import Model
from c2sr.model.names import Names
from c2sr.model.streams import Streams
from c2sr.model.tree import UNPLACED, Node, Place, walk
from c2sr.syscalls.structs import Address
from c2sr.syscalls.table import Family
from c2sr.text import decode
from c2sr.trace.entries import Gap, Header
from c2sr.trace.logged import RESULT, Described, Nature, Who, who_in
from c2sr.trace.records import Flag, Part, Record

UNLOGGED = "unlogged"  # the kind of gap for a child of which the log has no line
_USES_CONTENT = (Family.READ, Family.WRITE, Family.TRANSFER, Family.RESIZE, Family.MAP)
_ON_SOCKETS = (Family.CONNECT, Family.BIND, Family.SEND, Family.RECEIVE, Family.ACCEPT)
_SETS_A_SIZE = (Family.OPEN, Family.CHANGE, Family.RESIZE)
_MAKES_ONE = (Family.OPEN, Family.ACCEPT, Family.HANDLE)
_STANDARD_LINKS = {b"fd": b"", b"stdin": b"/0", b"stdout": b"/1", b"stderr": b"/2"}  # in /dev, to /proc/self/fd


def start_folder(header: Header, pid: int, is_first: bool) -> bytes:
    if is_first:
        return header.folder or b"/" + UNPLACED + b")"
    return b"/" + UNPLACED + b" of %d)" % pid


class Hearsay:
    def __init__(
        self, model: Model, names: Names, streams: Streams, files: LoggedFiles, processes: dict[int, Process]
    ) -> None:
        self._model, self._names, self._streams, self._processes = model, names, streams, processes
        self._pipes: dict[int, Conversation] = {}
        self._inodes: dict[Conversation, int] = {}
        self._replaced: Descriptor | None = None
        self._files, self._doubts = files, Doubts(files, processes)
        if model.header.imported == "strace":
            model.root.bind(b"dev", devices := Node(stat.S_IFDIR), 0, made=False)
            for name, rest in _STANDARD_LINKS.items():
                devices.bind(name, Node(stat.S_IFLNK, target=b"/proc/self/fd" + rest), 0, made=False)

    @cached_property
    def _unlogged(self) -> set[int]:
        return {gap.first for gap in self._model.gaps if gap.kind == UNLOGGED}

    def is_newcomer(self, record: Record) -> bool:
        """Whether its pid has gone to another process."""
        return record.pid in self._processes and bool((who := who_in(record)) and who.new)

    def takes_early_child(self, clone: Event) -> bool:
        """strace -z prints a call when it returns, so a child's first lines may come before its clone."""
        parent, child = clone.process, self._processes.get(clone.result or 0)
        if "overlaps" not in self._model.header.lacks or not child or child.parent or child.index <= parent.index:
            return False
        child.parent = parent
        parent.children.append(child)
        self._doubts.share(clone, parent)
        return True

    def before(self, event: Event) -> None:
        """Before the call's paths and descriptors are looked up."""
        record, process = event.record, event.process
        if who := who_in(record):
            self._meet(event, who)
        for (tag, _), data in record.parts.items():
            if tag == Part.FOLDER and data.startswith(b"/") and data != process.folder.path:
                process.folder = self._found(data, event, stat.S_IFDIR).node or process.folder
            elif tag == Part.DESCRIBED and (told := Described.unpack(data)) and told.fd >= 0:
                self._describe(event, told, data[4:])
        if event.family in _ON_SOCKETS:
            self._expect_socket(event)
        elif event.family in _USES_CONTENT and event.succeeded:
            for name in ("fd", "source"):
                self._expect_file(event, process.descriptors.get(event.value(name, -1)))
        makes_one = event.family in _MAKES_ONE or event.call.name == "socket"
        self._replaced = process.descriptors.get(event.result or 0) if makes_one and event.succeeded else None

    def _found(self, path: bytes, event: Event, kind: int = 0) -> Place:
        place = walk(self._model.root, self._model.root, path)
        return self._names.found(place, event.id, kind=0 if place.node and place.node.type else kind)

    def _meet(self, event: Event, who: Who) -> None:
        process, parent = event.process, self._processes.get(who.parent)
        if parent and parent.index < process.index and process.parent is None:
            process.parent = parent
            parent.children.append(process)
            process.image = process.image if process.image.path else parent.image
        runs_another = event.family == Family.EXEC and event.result == 0
        ran = process.image.event  # by a name that may be a link's or a script's
        is_stated = process.image.path == who.program or (
            ran and (stated := who_in(ran.record)) and stated.program == who.program
        )
        if who.program and not runs_another and not is_stated:
            process.image = Image(decode(posixpath.basename(who.program)), None, who.program, previous=process.image)
            process.image.index, process.image.folder = len(self._model.images), process.folder.path
            self._model.images.append(process.image)
        event.image = process.image

    @staticmethod
    def _expect_file(event: Event, descriptor: Descriptor | None) -> None:
        node = descriptor.description.place.node if descriptor and descriptor.description.place else None
        if node and node.history is None and (history := as_file(node)) and is_generated(node.path):
            history.current.endless = history.versions[0].content.endless = False
            history.regenerate(event.id)

    def _expect_socket(self, event: Event) -> None:
        table, fd = event.process.descriptors, event.value("fd")
        known = table[fd].description if fd in table else None
        address = Address.unpack(event.record.part(Part.ADDRESS))
        if address and fd >= 0 and not (known and (known.socket or known.conversation)):
            table[fd] = Descriptor(Description(flags=os.O_RDWR, socket=Socket(address.family, 0)))

    def _describe(self, event: Event, told: Described, said: bytes) -> None:
        table = event.process.descriptors
        known = table[told.fd].description if told.fd in table else None
        if known and known.described == said:
            return
        if known is None or not self._agrees(event, known, told):
            known = self._adopt(event, told)
            table[told.fd] = Descriptor(known)
        known.described = said

    def _agrees(self, event: Event, known: Description, told: Described) -> bool:
        """Takes in what is news."""
        talk, kind, node = known.conversation, known.socket, known.place.node if known.place else None
        if known.inherited:
            return not (told.nature == Nature.SOCKET and told.family != socket.AF_UNIX and told.peer)
        if told.nature == Nature.SOCKET and kind:
            local, remote = Address.unpack(told.local), Address.unpack(told.peer)
            if remote and remote.is_internet and talk and talk.remote and not talk.datagrams:
                was = talk.local if talk.local and talk.local.port else local
                if remote.port != talk.remote.port or (local and was and local.port != was.port):
                    return False
            self._streams.note_local(known, local)
            return True
        if told.nature in (Nature.PIPE, Nature.SOCKET) and talk and talk.medium == Medium.PIPE:
            if told.nature == Nature.PIPE:
                self._pipes.setdefault(told.inode, talk)
            return self._inodes.setdefault(talk, told.inode) == told.inode
        if told.nature in (Nature.FILE, Nature.DEVICE) and node:
            # After a rename or a chroot, and in /proc, the kernel's name may not be ours.
            is_other = known.described and node.path != told.path and not (self._names.renames or event.process.root)
            return not is_other or is_generated(told.path) or not node.names or node.parent is None
        return told.nature == Nature.OTHER and not (node or talk or kind)

    def _adopt(self, event: Event, told: Described) -> Description:
        if told.nature in (Nature.FILE, Nature.DEVICE) and told.path.startswith(b"/"):
            place = self._found(told.path, event, type_by_name(told.path, told.nature))
            made = Description(self._names.resource_at(place), place=place, renames=self._names.renames, placed=False)
            if place.node and made.resource and made.resource.kind == Kind.SEQUENTIAL:
                is_pipe = place.node.type == stat.S_IFIFO
                made.conversation = self._streams.open_special(event, made.resource, place.node, is_pipe)
            return made
        if told.nature == Nature.PIPE:
            if told.inode not in self._pipes:
                self._pipes[told.inode] = self._streams.begin(self._streams.new_pipe(), Medium.PIPE, event)
            return Description(self._pipes[told.inode].resource, conversation=self._pipes[told.inode])
        if told.nature != Nature.SOCKET:
            return Description()
        kind, local, remote = Socket(told.family, told.type), Address.unpack(told.local), Address.unpack(told.peer)
        if event.family in (Family.CONNECT, Family.BIND):
            kind.local = local
            return Description(flags=os.O_RDWR, socket=kind)
        made = self._streams.adopt(event, kind, local, remote, event.family == Family.ACCEPT)
        if made.resource is None and told.inode and event.family != Family.ACCEPT:
            made.resource = self._model.name_resource(f"socket:[{told.inode}]", Kind.SEQUENTIAL)
            made.conversation = self._streams.begin(made.resource, Medium.SOCKET, event)
        return made

    def after(self, event: Event) -> None:
        name, description = event.call.name, event.description
        if event.record.flags & Flag.PARTIAL:
            self._gap("cut", f"the log has only part of this {name}'s path or arguments", event)
        if event.family == Family.CLONE and event.id in self._unlogged:
            self._doubts.share(event, event.process)
            if event.child and event.child.process is event.process:
                self._files.tangled.add(event.process)
        if not event.succeeded:
            return
        node = event.node if event.family in _SETS_A_SIZE and "writes" in self._model.header.lacks else None
        if node and node.history and not node.history.current.endless:
            blur(node, event.id)  # anybody may write to it from now on, unseen
        if self._model.header.imported == "strace":
            self._doubts.after(event)
        if name == "getsockname" and description:
            self._streams.note_local(description, Address.unpack(event.record.part(Part.ADDRESS)))
        elif name == "ended" and event.thread.tid == event.process.pid:
            event.process.signal = event.value("signal") & 0x7F
            event.process.status = 128 + event.process.signal if event.process.signal else event.value("status") & 0xFF
        elif event.family == Family.EXEC and event.place:
            event.place = event.place if description else self._names.found(event.place, event.id)
            if node := event.place.node:
                event.node = node
                as_file(node)
        elif event.family == Family.OPEN and description:
            told = (data for (tag, _), data in event.record.parts.items() if tag == Part.DESCRIBED)
            description.described = next((d[4:] for d in told if (t := Described.unpack(d)) and t.fd == RESULT), b"")
        # A descriptor that a log only names may have been closed by an execve.
        if self._replaced and self._replaced.made and self._model.header.imported == "strace":
            text = "a descriptor was made anew that the log does not show closed: calls were filtered out or lost"
            self._gap("filtered", text, event)

    def _gap(self, kind: str, message: str, event: Event) -> None:
        self._model.gaps.append(Gap(kind, message, event.id, event.id, event.process.pid))
