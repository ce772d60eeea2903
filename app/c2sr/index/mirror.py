"""Keeps the loop's copies of threads, descriptors and files in step with the model, both ways."""

import stat
from collections.abc import Callable, MutableMapping
from dataclasses import replace
from socket import SOCK_STREAM
from typing import Any

from c2sr._native._index import ffi, lib
from c2sr.model.content import Content
from c2sr.model.entities import Description, Descriptor, Event, Kind, Medium, Message, Process
from c2sr.model.names import Names
from c2sr.model.tree import Node
from c2sr.syscalls.table import Family
from c2sr.trace.frames import Blob

FileKey = tuple[int, bytes]  # the event that first saw it, and its name: the same in every pass
_NEVER = 1 << 62
_SECOND = 10**9
_FD_LIMIT = 1 << 31
_LOOKS = (Family.OPEN, Family.STAT, Family.PROBE, Family.FACT)
_FD_ARGUMENTS = ("fd", "source", "dirfd")
_SLOTS: int = lib.DESCRIPTIONS
_CLOSED, _KNOWN, _OPENED = lib.STANDING_CLOSED, lib.STANDING_KNOWN, lib.STANDING_OPENED


class Table(dict[int, Descriptor]):
    """A process's descriptors, which say when the model changes them."""

    __slots__ = ("_touched", "number")

    def __init__(self, content: dict[int, Descriptor], number: int, touched: list[tuple["Table", int]]) -> None:
        super().__init__(content)
        self.number, self._touched = number, touched

    def __setitem__(self, fd: int, descriptor: Descriptor) -> None:
        super().__setitem__(fd, descriptor)
        self._touched.append((self, fd))

    def __delitem__(self, fd: int) -> None:
        super().__delitem__(fd)
        self._touched.append((self, fd))

    def pop(self, fd: int, /, *default: Any) -> Any:
        self._touched.append((self, fd))
        return super().pop(fd, *default)

    # dict's own would go around the methods above.
    update = MutableMapping.update
    setdefault = MutableMapping.setdefault
    popitem = MutableMapping.popitem
    clear = MutableMapping.clear


class FileCopies:
    """The loop skips reads and writes, so the model's history of a file is right only until it is `stale`."""

    def __init__(self, indexer: Any, names: Names, watched: Callable[[FileKey], bool]) -> None:
        self._indexer, self._names, self._watched = indexer, names, watched
        self.all = indexer.files = ffi.new("struct file[]", 1024)
        self.numbers: dict[Node, int] = {}
        self.nodes: dict[int, Node] = {}
        self._keys: list[FileKey] = [(0, b"")]
        self._states: list[object] = [None]
        self.contents: dict[tuple[tuple[bytes, ...], int], int] = {}  # by chunks and size, from 1

    def number(self, node: Node | None) -> int:
        """0 for a node of unknown type, about which the model may yet change its mind."""
        if node is None or not node.type:
            return 0
        return self.numbers.get(node) or self.update(node)

    def _add(self, node: Node) -> int:
        number = self.numbers[node] = len(self._keys)
        if number == len(self.all):
            old, self.all = self.all, ffi.new("struct file[]", 2 * number)
            ffi.memmove(self.all, old, ffi.sizeof(old))
            self._indexer.files = self.all
        self.nodes[number] = node
        self._keys.append((node.stats[0][0] if node.stats else node.created, node.name))
        self._states.append(None)
        self.all[number].watched = self._watched(self._keys[-1])
        return number

    def update(self, node: Node, altered: bool = False) -> int:
        if not node.type:
            return 0
        number = self.numbers.get(node) or self._add(node)
        history, identity = node.history, node.identity
        owns = identity is not None and self._names.node_with(identity) is node
        file = self.all[number]
        mtime = history.mtime if history else None
        blob = history.current.blob if history and mtime is not None and not history.generated else None
        state = identity, owns, history and (len(history.versions), history.retouched, mtime, blob)
        if state == self._states[number] and not altered:
            return number
        self._states[number] = state
        file.version = (file.version + 1) & 0xFFFFFFFF
        file.identified = owns and (history is not None or node.type != stat.S_IFREG)
        file.device, file.inode = identity or (0, 0)
        # A file whose time the model does not know has been written, and is likely to be written again.
        file.stale |= history is not None and mtime is None and not file.watched
        file.has_content = history is not None
        file.content = self.content_number(blob)
        if history and mtime is not None and abs(mtime) < _NEVER and history.current.size < _NEVER:
            file.size, (file.seconds, file.nanoseconds) = history.current.size, divmod(mtime, _SECOND)
        else:
            file.size = -1
        return number

    def content_number(self, blob: Blob | None) -> int:
        return self.contents.setdefault((blob.keys, blob.size), len(self.contents) + 1) if blob else 0

    def stale(self, node: Node | None) -> FileKey | None:
        number = self.numbers.get(node, 0) if node else 0
        return self._keys[number] if self.all[number].stale else None

    def content(self, node: Node) -> int:
        file = self.all[self.numbers.get(node, 0)]
        return 0 if file.stale else int(file.content)


class Mirror:
    def __init__(self, indexer: Any, names: Names, files: FileCopies, kept: Callable[[Description], bool]) -> None:
        """The model hears of every byte that goes through a description that is `kept`."""
        self._indexer, self._names, self._files, self._kept = indexer, names, files, kept
        self._descriptions, self._descriptors = indexer.descriptions, indexer.descriptors
        self._tables: list[Table] = []
        self._touched: list[tuple[Table, int]] = []
        self._slots: dict[Description, int] = {}
        self._holders: dict[int, tuple[Description, int]] = {}  # with its serial
        self._serial = self._naming = 0
        self._standing: dict[Process, object] = {}
        self._contexts: dict[object, int] = {}
        self.openings: dict[int, Descriptor] = {}  # what each memo of an open makes
        self.seen: list[Node] = []  # nodes that the event has told of, which need not be its own
        indexer.actor_epoch = 1

    def adopt(self, process: Process) -> Table:
        table = process.descriptors
        if not isinstance(table, Table):
            table = process.descriptors = Table(table, len(self._tables), self._touched)
            self._tables.append(table)
        return table

    def catch_up(self) -> None:
        """Tells the model what the loop has done since it last asked."""
        indexer = self._indexer
        if count := indexer.changed_description_count:
            for slot in indexer.changed_descriptions[0:count]:
                self._take_over(self._holders[slot][0], self._descriptions[slot])
            indexer.changed_description_count = 0
        if count := indexer.changed_descriptor_count:
            for place in indexer.changed_descriptors[0:count]:
                self._install(self._descriptors[place])
            indexer.changed_descriptor_count = 0

    @staticmethod
    def _take_over(description: Description, copy: Any) -> None:
        description.position, copy.changed = copy.position, False
        if talk := description.conversation:
            sent, received = copy.sent, copy.received
            if not talk.messages and talk.opened and (sent or received):  # the model asks whether there were any
                talk.messages.append(Message(talk.opened, talk, bool(sent), 0, Content(sent or received)))
            talk.sent += sent
            talk.received += received
            copy.sent = copy.received = 0

    def _install(self, copy: Any) -> None:
        table, copy.changed = self._tables[copy.table], False
        if copy.standing != _OPENED:
            dict.pop(table, copy.fd, None)
            return
        like = self.openings[copy.memo]
        description = replace(like.description, position=copy.own.position, opened=copy.made)
        table[copy.fd] = like._replace(description=description, made=copy.made)

    def rename(self) -> None:
        """Open files may now go by other names, or be of another type."""
        self._naming = self._indexer.renames = self._naming + 1

    def copy_of(self, description: Description, serial: int = 0) -> tuple[object, ...]:
        """As a struct description."""
        resource, talk, kind = description.resource, description.conversation, description.socket
        node = description.place.node if description.place else None
        naming = -1 if node is None else self._naming if description.renames == self._names.renames else _NEVER
        position = description.position
        if (resource and resource.index < 0) or (node and not node.type) or abs(position) >= _NEVER:
            naming, position = _NEVER, 0
        nature, takes, gives = lib.NATURE_OTHER, False, False
        if node and node.type == stat.S_IFREG:
            nature = lib.NATURE_REGULAR if node.history else nature
        elif talk is None:
            nature = nature if kind or (resource and resource.kind == Kind.TIMING) else lib.NATURE_PLAIN
        elif not talk.datagrams and talk.resource is resource and (kind is None or kind.type == SOCK_STREAM):
            # The first request names a client's peer, and the first message dates an inherited stream.
            client = talk.medium == Medium.SOCKET and not talk.serving
            takes = not self._kept(description) and bool(talk.messages or (talk.opened and not client))
            nature, gives = lib.NATURE_STREAM, takes and (talk.sent > 0 or not client)
        numbers = resource.index if resource else -1, talk.number if talk else -1, self._files.number(node)
        return serial, position, 0, 0, naming, *numbers, nature, takes, gives, False

    def _publish(self, description: Description) -> int:
        slot = self._slots.get(description)
        if slot is None:
            self._serial += 1
            slot = self._slots[description] = self._serial % _SLOTS
            if slot in self._holders:
                del self._slots[self._holders[slot][0]]
            self._holders[slot] = description, self._serial
        self._descriptions[slot] = self.copy_of(description, self._holders[slot][1])
        return slot

    def publish(self, event: Event, actor: int, regroups: bool) -> None:
        """Tells the loop what the model has made of an event. `regroups` if it may have changed other threads."""
        indexer, process, record = self._indexer, event.process, event.record
        altered = event.call.family not in _LOOKS
        for node in (event.node, event.source_node):
            if node in self._files.numbers:
                self._files.update(node, altered)
        while self.seen:
            self._files.update(self.seen.pop(), altered)
        table, positions, touched = self.adopt(process), event.call.positions, self._touched
        touched += [(table, event.value(name)) for name in _FD_ARGUMENTS if name in positions]
        slots = {d: self._publish(d) for d in (event.description, event.source_description) if d}
        for holder, fd in touched:
            if 0 <= fd < _FD_LIMIT:
                found = holder.get(fd)
                slot = (slots.get(found.description) or self._publish(found.description)) if found else 0
                lib.know_descriptor(indexer, holder.number, fd, _KNOWN if found else _CLOSED, slot)
        touched.clear()
        context = process.folder, process.root
        standing = table.number, context, process.image, process.pid
        # The model looks for descriptor -1 where a call has none, and a forged pipe can make that one.
        unusual = regroups or -1 in table
        if unusual or self._standing.setdefault(process, standing) != standing:
            self._standing[process] = standing
            indexer.actor_epoch += 1
        if not unusual:
            number = self._contexts.setdefault(context, len(self._contexts))
            lib.know_actor(indexer, record.pid, record.tid, actor, table.number, number)
