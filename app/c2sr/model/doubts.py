"""Finds the files that may change in ways that a log does not show, or does not tie to them."""

import mmap
import os
import re
from collections.abc import Iterable

from c2sr.model.entities import Description, Event, Process
from c2sr.model.logged_files import LoggedFiles, blur
from c2sr.model.tree import Node
from c2sr.syscalls.table import Family
from c2sr.trace.logged import passed_in
from c2sr.trace.records import Part

REMAPPING = "mprotect", "pkey_mprotect", "mremap"
_RANGE = re.compile(rb"\w+\(0x([\da-f]{1,16}), (\d{1,20}), (.*)")
_MAKES_WRITABLE = re.compile(rb"PROT_WRITE|\A(?:0x)?[2367]\b")
_OTHERS_DESCRIPTOR = re.compile(rb"/proc/(\d{1,7})/fd/(\d{1,9})")
_CHANGES = Family.WRITE, Family.TRANSFER, Family.RESIZE
_MAX_MAPPINGS = 256


def _node(description: Description | None) -> Node | None:
    return description.place.node if description and description.place else None


class Doubts:
    def __init__(self, files: LoggedFiles, processes: dict[int, Process]) -> None:
        self._files, self._processes = files, processes
        self._mapped: dict[int, tuple[int, Node, bool]] = {}  # by address: the end, and whether it takes stores
        self._openers: dict[int, tuple[Process, Description]] = {}  # by descriptor, among those without a parent

    def after(self, event: Event) -> None:
        """Of a call that worked."""
        family, process = event.family, event.process
        if family == Family.SEND:
            self._passed(event, passed_in(event.record))
        elif family == Family.MAP:
            self._map(event)
        elif family == Family.QUIET and self._mapped and event.call.name in REMAPPING:
            self._remap(event)
        elif family == Family.OPEN and event.place and event.description:
            self._open(event, event.place.path, event.description)
        elif family in _CHANGES and process.parent is None:
            self._change_by_stranger(event)
        elif event.call.name == "wait4" and (child := self._processes.get(event.result or 0)):
            self._reap(event, child)
        elif event.child and event.child.process is process and self._files.lacks_order:
            self._files.tangled.add(process)
            self.share(event, process)

    def share(self, event: Event, process: Process) -> None:
        """Somebody out of sight has all its descriptors. One that closes on execve can be used or copied before."""
        for descriptor in process.descriptors.values():
            self._lend(event, descriptor.description)

    @staticmethod
    def _lend(event: Event, description: Description) -> Node | None:
        """Returns the file, if it can be written."""
        description.placed = False
        if (node := _node(description)) and description.flags & os.O_ACCMODE:
            blur(node, event.id)
            return node
        return None

    def _passed(self, event: Event, fds: Iterable[int]) -> None:
        table = event.process.descriptors
        for fd in fds:
            if fd in table and (node := self._lend(event, table[fd].description)):
                self._files.exposed.add(node)

    def _reap(self, event: Event, child: Process) -> None:
        if child.status is not None:
            self._files.overlaps.note_reaped(child, event)

    def _expose(self, event: Event, node: Node) -> None:
        if node not in self._files.exposed:
            self._files.exposed.add(node)
            blur(node, event.id)

    def _open(self, event: Event, path: bytes, description: Description) -> None:
        if event.process.parent is None:
            self._openers[event.result or 0] = event.process, description
        found = _OTHERS_DESCRIPTOR.fullmatch(path) if description.flags & (os.O_ACCMODE | os.O_TRUNC) else None
        owner = self._processes.get(int(found[1])) if found else None
        descriptor = owner.descriptors.get(int(found[2])) if found and owner else None
        if descriptor and (node := _node(descriptor.description)):
            self._expose(event, node)

    def _change_by_stranger(self, event: Event) -> None:
        """The threads that strace -p attaches to look like processes, but they share their descriptors."""
        opener, description = self._openers.get(fd := event.value("fd", -1), (event.process, None))
        held = opener.descriptors.get(fd)
        is_told = event.description and event.description.described
        if opener is not event.process and held and held.description is description and not is_told:
            for each in filter(None, (description, event.description)):
                self._lend(event, each)

    def _map(self, event: Event) -> None:
        is_shared = event.value("flags") & mmap.MAP_SHARED
        if is_shared and event.node and event.description and event.description.flags & os.O_ACCMODE:
            start, stores = event.result or 0, bool(event.value("protection") & mmap.PROT_WRITE)
            if len(self._mapped) >= _MAX_MAPPINGS:
                del self._mapped[next(iter(self._mapped))]
            self._mapped[start] = start + event.value("size"), event.node, stores

    def _remap(self, event: Event) -> None:
        """A shared mapping becomes writable, or one that is writable grows."""
        if not (found := _RANGE.match(event.record.part(Part.TEXT) or b"")):
            return
        low, moves = int(found[1], 16), event.call.name == "mremap"
        for start, (end, node, stores) in self._mapped.items():
            is_touched = start < low + max(int(found[2]), 1) and low < end
            if is_touched and (stores if moves else not stores and _MAKES_WRITABLE.search(found[3])):
                self._expose(event, node)
