"""Builds the model one call at a time: processes here, descriptors and resources in the modules beside it."""

import contextlib
import os
import posixpath
import stat
import struct
from collections.abc import Callable
from dataclasses import replace

from c2sr.model import gaps
from c2sr.model.adoption import Adoption
from c2sr.model.budget import Budget, Cost
from c2sr.model.descriptors import Descriptors, close, install
from c2sr.model.entities import Description, Descriptor, Event, Image, Kind, Medium, Process, Resource, Thread
from c2sr.model.facts import Facts
from c2sr.model.files import BlobSource, Files, logged_data
from c2sr.model.finish import finish
from c2sr.model.hearsay import Hearsay, start_folder
from c2sr.model.logged_files import LoggedFiles
from c2sr.model.mappings import Mappings
from c2sr.model.model import Model
from c2sr.model.names import Names
from c2sr.model.plaintext import note_tls
from c2sr.model.restoring import Restoring
from c2sr.model.streams import Streams
from c2sr.model.timelines import note_timing, timing_name
from c2sr.model.tree import Node, Place, walk
from c2sr.syscalls.structs import AT_FDCWD, strings
from c2sr.syscalls.table import INWARD_VMSPLICE, Family, by_number
from c2sr.text import decode, encode
from c2sr.trace.entries import (
    OPEN_END,
    Absent,
    Ending,
    Entry,
    Gap,
    Header,
    Inherited,
    Opened,
    Orphans,
    PathFact,
    PipeName,
    Restored,
    Running,
    Snapshot,
)
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace
from c2sr.trace.records import PID_BITS, Flag, Part, Record, Side

_CLONE_VM, _CLONE_FILES, _CLONE_THREAD = 0x100, 0x400, 0x10000
_TRACE_ME = 0
_MAX_TRANSFER_BYTES = 1 << 31
_PROGRESS_STEP = 4096
_MOVES_BYTES = (Family.READ, Family.RECEIVE, Family.WRITE, Family.SEND, Family.TRANSFER)


class Builder:
    def __init__(self, header: Header, blobs: BlobSource, names: Callable[[Model, Facts], Names] = Names) -> None:
        self.model = Model(header)
        self._facts = Facts()
        self.names = names(self.model, self._facts)
        self.streams = Streams(self.model, self.names)
        self._files = (LoggedFiles if header.imported else Files)(self.model, self.names, blobs)
        self._descriptors = Descriptors(self.model, self.streams, self._files)
        self._adoption = Adoption(self.model, self.names, self.streams, self._files)
        self._mappings = Mappings(self.model, self.names, self._files)
        self._running: dict[int, Running] = {}
        self._unborn: dict[int, Thread] = {}  # by the number of the pid namespace that each was cloned into
        self._threads: dict[int, Thread] = {}
        self._processes: dict[int, Process] = {}
        self.restoring = Restoring(self.model, self.names, self.streams, self._processes, blobs)
        self._hearsay: Hearsay | None = None
        if isinstance(self._files, LoggedFiles):
            self._hearsay = Hearsay(self.model, self.names, self.streams, self._files, self._processes)
        self._inherited: list[Inherited] = []
        self._ending: Ending | None = None
        self._orphans: Orphans | None = None
        self._has_strays = False  # a process ended that nobody saw start

    def add_entry(self, entry: Entry) -> None:
        if isinstance(entry, PathFact | Absent):
            self._facts.add(entry)
        elif isinstance(entry, Snapshot):
            self._files.add_snapshot(entry)
        elif isinstance(entry, Inherited):
            self._inherited.append(entry)
        elif isinstance(entry, Running):
            self._running[entry.pid] = entry
        elif isinstance(entry, Orphans):
            self._orphans = entry
        elif isinstance(entry, Gap):
            self.model.gaps.append(replace(entry))
        elif isinstance(entry, Ending):
            self._ending = entry
        elif isinstance(entry, Restored | Opened | PipeName):
            self.restoring.add(entry)
        else:
            note_tls(self.model.keys, entry)

    def thread_of(self, record: Record) -> Thread:
        if self._unborn and (born := self._unborn.pop(record.pid >> PID_BITS, None)):
            born.tid = born.process.pid = record.pid
            self._threads[record.pid], self._processes[record.pid] = born, born.process
        thread = self._threads.get(record.tid)
        if thread is None or thread.process.pid != record.pid:
            thread = self._threads[record.tid] = Thread(record.tid, self._process(record.pid))
        return thread

    def preview(self, record: Record) -> Event:
        """The event that a call is or would be, with what it refers to, but without its effects."""
        for fact in self._facts.due(record.id):
            self.names.note_fact(fact, record.id)
        if self._hearsay and self._hearsay.is_newcomer(record):
            del self._processes[record.pid]
            self._threads.pop(record.tid, None)
        thread = self.thread_of(record)
        if self.restoring.waiting:
            self.restoring.catch_up(record.id)
        reads = record.flags & Flag.INWARD and record.number == INWARD_VMSPLICE.number
        call = INWARD_VMSPLICE if reads else by_number(record.number)
        event = Event(record, record.id, record.time, call, record.result, thread, thread.process.image)
        if self._hearsay:
            self._hearsay.before(event)
        if call.family in (Family.CLOCK, Family.RANDOM):
            event.resource = self.model.name_resource(timing_name(event), Kind.TIMING)
        elif call.family == Family.STORES:
            with contextlib.suppress(struct.error):  # `add` meets it again, and leaves a gap
                self._mappings.locate(event)
        else:
            self.names.locate(event)
            self.streams.locate(event)
        return event

    def add(self, record: Record) -> Event:
        event = self.preview(record)
        try:
            self._apply(event)
            if self._hearsay:
                self._hearsay.after(event)
            note_timing(event)
            self._mappings.after(event)
        except (struct.error, ValueError) as error:
            self._gap("malformed", f"this {event.call.name} call cannot be understood: {error}", event, event.id)
        self._charge(event)
        for events in (self.model.events, event.thread.events, event.process.events):
            events.append(event)
        touched = ((event.resource, event.node), (event.source, event.source_node), *event.loaded)
        for resource, node in touched:
            if resource:
                self._list(resource, event, node)
        return event

    def _charge(self, event: Event) -> None:
        budget, family = self.model.budget, event.family
        if event.data and event.data.piece_count > 1:
            budget.spend(Cost.PIECE * event.data.piece_count, "copying between files")
        elif (
            family == Family.EXEC
            or event.call.name == "close_range"
            or (event.child and event.child.tid == event.child.process.pid)
        ):
            budget.spend(Cost.DESCRIPTOR * len(event.process.descriptors), "inherited descriptors")

    def finish(self, flaw: str) -> Model:
        self._mappings.finish()
        unseen = self._has_strays or not self._orphans or not self._processes.keys() >= set(self._orphans.pids)
        if unseen and not self.model.header.attempt:
            gaps.reopen(self.model.gaps)
        finish(self.model, self._ending, flaw)
        return self.model

    def _list(self, resource: Resource, event: Event, node: Node | None) -> None:
        if resource.index < 0:
            resource.index = len(self.model.resources)
            self.model.resources.append(resource)
        if not resource.events or resource.events[-1] is not event:
            resource.events.append(event)
        if node and (not resource.nodes or resource.nodes[-1][1] is not node):
            resource.nodes.append((event.id, node))

    def _gap(self, kind: str, message: str, event: Event, last: int = OPEN_END) -> None:
        self.model.gaps.append(Gap(kind, message, event.id, last, event.process.pid))

    def _register(self, process: Process) -> Process:
        process.index = len(self.model.processes)
        self.model.processes.append(process)
        self._processes[process.pid] = process
        return process

    def _enter(self, image: Image) -> Image:
        image.index = len(self.model.images)
        self.model.images.append(image)
        return image

    def _process(self, pid: int) -> Process:
        if pid in self._processes:
            return self._processes[pid]
        header, first = self.model.header, not self.model.processes
        path = start_folder(header, pid, first) if header.imported else header.folder
        folder = self._found(path, stat.S_IFDIR).node or self.model.root
        descriptors = self._first_descriptors() if first else {}
        image = self._enter(Image("c2sr" if first and not header.imported else "?"))
        return self._register(Process(pid, image, folder, header.umask, descriptors))

    def _found(self, path: bytes, kind: int) -> Place:
        return self.names.found(walk(self.model.root, self.model.root, path), 0, kind=kind)

    def _first_descriptors(self) -> dict[int, Descriptor]:
        groups: dict[int, Description] = {}
        for entry in self._inherited:
            if entry.group in groups:
                continue
            description = groups[entry.group] = Description(None, entry.flags, position=entry.offset, inherited=entry)
            if entry.is_file:
                description.place = self.names.found(self._found(encode(entry.name), entry.stat.type), 0, entry.stat)
                description.resource = self.names.resource_at(description.place)
            else:
                description.resource = self.model.name_resource(entry.name, Kind.SEQUENTIAL)
                description.conversation = self.streams.begin(description.resource, Medium.INHERITED, None)
        return {entry.fd: Descriptor(groups[entry.group]) for entry in self._inherited}

    def _apply(self, event: Event) -> None:
        family, description = event.family, event.description
        if event.record.flags & Flag.INTENT:
            self._killed_in(event)
        elif family == Family.EXEC:
            self._execute(event)
        elif family == Family.EXIT:
            self._exit(event)
        elif family == Family.CONNECT and description and description.socket:
            self.streams.connect(event, description, description.socket)
        elif event.call.name == "close":
            close(event, event.value("fd"))
        elif not event.succeeded:
            self.names.note_failure(event)
            self.streams.note_failure(event)
        elif family in _MOVES_BYTES:
            self._move_bytes(event)
            if family == Family.SEND:
                self._adoption.send(event)
            elif family == Family.RECEIVE:
                self._adoption.receive(event)
        elif family == Family.DESCRIPTOR:
            self._descriptors.apply(event)
        else:
            self._on_success(event)

    def _on_success(self, event: Event) -> None:
        family, description, node, name = event.family, event.description, event.node, event.call.name
        if family == Family.OPEN:
            self._open(event)
        elif family in (Family.STAT, Family.PROBE, Family.FACT):
            self._files.observe(event)
            if name == "chdir" and event.node:
                event.node.type, event.process.folder = stat.S_IFDIR, event.node
            elif name == "chroot" and event.node:
                event.node.type, event.process.root = stat.S_IFDIR, event.node
        elif family == Family.CHANGE:
            self._files.change(event)
        elif family == Family.RESIZE and node:
            self._files.resize(event, node)
        elif family == Family.MAP and node:
            self._mappings.map(event, node)
        elif family == Family.STORES:
            self._mappings.note_stores(event)
        elif family == Family.LIST and description and node:
            self._files.list_folder(event, description, node)
        elif family == Family.BIND and description and description.socket:
            self.streams.bind(event, description, description.socket)
        elif family in (Family.ACCEPT, Family.HANDLE):
            made = self.streams.accept(event) if family == Family.ACCEPT else Description()
            install(event, event.result or 0, made, event.value("flags"))
            self._adoption.receive(event)
        elif family == Family.CLONE and self.model.header.imported != "auditd":  # which has only ppid to go by
            self._clone(event)
        elif family == Family.RANDOM:
            event.data = logged_data(event, event.result or 0)
        elif family == Family.UNSUPPORTED and (name != "ptrace" or event.value("request") != _TRACE_ME):
            self._gap("unsupported", f"what {name} did is not recorded", event, event.id)
        elif name == "attach":
            self._attach(event)
        elif name == "detach":
            self._gap(*gaps.let_go(event.image.name, event.value("reason")), event)
        elif name == "umask":
            event.process.umask = event.value("mask") & 0o777
        elif name == "wait4":
            self._reaped(event)

    def _killed_in(self, event: Event) -> None:
        node, talk = event.node, event.conversation
        if event.family in _MOVES_BYTES:
            event.data = logged_data(event, min(event.record.offered, _MAX_TRANSFER_BYTES))
            if node and node.type == stat.S_IFREG and self._files.write_unfinished(event, node, event.data):
                return
        # What got into a pipe shows in its reader's calls. Every `yes | head` ends like this.
        if not (talk and talk.internal):
            self._gap("killed", gaps.killed_in(event.image.name, event.call.name, self.model.header), event, event.id)

    def _attach(self, event: Event) -> None:
        process, running = event.process, self._running.get(event.value("process"))
        if running and running.root:
            process.root = self._found(running.root, stat.S_IFDIR).node
        program = next((file for file in self._adoption.open_files(event, running) if file.fd < 0), None)
        if program:
            event.place = self._adoption.place_of(event, program)
            event.node, event.resource = event.place.node, self.names.resource_at(event.place)
        path = event.place.path if event.place else (running and running.program) or b"?"
        image = event.image = process.image = self._enter(Image(decode(posixpath.basename(path)), None, path))
        if running:
            image.argv, image.env, image.folder, image.umask = running.argv, running.env, running.folder, running.umask
            process.folder = self._found(running.folder, stat.S_IFDIR).node or self.model.root
            process.umask = running.umask & 0o777
        parent = self._processes.get(self._pid_in(event, event.value("parent")))
        if parent and parent.index < process.index and process.parent is None:
            process.parent = parent
            parent.children.append(process)
        self._adoption.receive(event, running)
        text = f"{image.name} was running already: what it did before is not known, nor is each clock that it reads"
        self._gap("before", text, event, event.id)

    @staticmethod
    def _pid_in(event: Event, pid: int) -> int:
        """As the trace names a process that the event's own knows by this number."""
        return pid + (event.record.pid >> PID_BITS << PID_BITS)

    def _open(self, event: Event) -> None:
        description = event.description = self._files.open(event)
        node, resource = event.node, description.resource
        if node and resource and resource.kind == Kind.SEQUENTIAL:
            description.conversation = self.streams.open_special(event, resource, node, node.type == stat.S_IFIFO)
            event.conversation = description.conversation
        install(event, event.result or 0, description, description.flags)

    def _take(self, event: Event, description: Description | None, node: Node | None, side: int) -> None:
        size = event.result or 0
        if description and node and node.type == stat.S_IFREG:
            event.data = self._files.read(event, description, node, side, size)
        elif description and (description.conversation or description.socket):
            event.data = self.streams.transfer(event, description, sent=False)
        else:
            event.data = logged_data(event, size)

    def _move_bytes(self, event: Event) -> None:
        description, node = event.description, event.node
        if not 0 <= (event.result or 0) <= _MAX_TRANSFER_BYTES:
            raise ValueError("no call moves that many bytes")
        if event.family in (Family.READ, Family.RECEIVE):
            self._take(event, description, node, Side.TARGET)
            return
        if event.family == Family.TRANSFER:
            self._take(event, event.source_description, event.source_node, Side.SOURCE)
            if event.data and not event.data.complete:
                self._gap("transfer", f"the bytes that this {event.call.name} moved are not recorded", event, event.id)
        if description and node and node.type == stat.S_IFREG:
            event.data = event.data or logged_data(event, event.result or 0)
            self._files.write(event, description, node, event.data)
        elif description and (description.conversation or description.socket):
            event.data = self.streams.transfer(event, description, sent=True, data=event.data)
        else:
            event.data = event.data or logged_data(event, event.result or 0)

    def _clone(self, event: Event) -> None:
        parent, tid = event.process, self._pid_in(event, event.result or 0)
        arguments = event.pointed("arguments")
        flags = int.from_bytes(arguments[:8], "little") if arguments else event.value("flags")
        process = parent
        if not flags & _CLONE_THREAD:
            if self._hearsay and self._hearsay.takes_early_child(event):
                return
            descriptors = parent.descriptors if flags & _CLONE_FILES else dict(parent.descriptors)
            process = self._register(
                Process(tid, parent.image, parent.folder, parent.umask, descriptors, parent, event)
            )
            process.root = parent.root
            parent.children.append(process)
            if not flags & _CLONE_VM:
                self._mappings.inherit(parent, process)
        event.child = self._threads[tid] = Thread(tid, process, anchor=event)
        if space := event.record.number_in(Part.SPACE):
            self._unborn[space] = event.child

    def _execute(self, event: Event) -> None:
        process, status = event.process, event.record.stat()
        if event.place and status:
            event.place = event.place if event.description else self.names.found(event.place, event.id, status)
            event.node = event.place.node
            if event.node:
                self._files.meet(event.node, event.id, status, fresh=False)
        if event.result:
            if status is None:
                self.names.note_failure(event)
            return
        if process.image.event is None and process.image.path:
            self._end_gaps(process, event.id - 1)
        process.descriptors = {fd: d for fd, d in process.descriptors.items() if not d.close_on_exec}
        given = event.pointed("path") or b""
        path = given if event.call.name == "execve" or not event.place else event.place.path
        event.image = process.image = Image(
            decode(posixpath.basename(path)),
            event,
            path,
            strings(event.pointed("argv")),
            strings(event.pointed("env")),
            process.folder.path,
            process.umask,
            {fd: (d.description, d.description.position) for fd, d in process.descriptors.items()},
            process.image,
        )
        self._enter(event.image)
        self._threads[process.pid] = event.thread  # whichever thread called, it is now the first
        for note in event.record.loaded:
            place, status = self.names.resolve(event, AT_FDCWD, note.part(0) or b"", follow=True), note.stat()
            if isinstance(place, Place) and status and (place := self.names.found(place, event.id, status)).node:
                self._files.meet(place.node, event.id, status, fresh=False)
                event.loaded += ((self.names.resource_at(place), place.node),)
        if event.result is None:
            why = gaps.why_unfollowed(event.record.number_in(Part.REASON))
            self._gap("program", f"{decode(path)} ran unrecorded: {why}", event)

    def _exit(self, event: Event) -> None:
        if event.call.name == "exit_group" or event.thread.tid == event.process.pid:
            event.process.exit, event.process.status = event, event.value("status") & 0xFF

    def _reaped(self, event: Event) -> None:
        child, data = self._processes.get(self._pid_in(event, event.result or 0)), event.pointed("status")
        status = int.from_bytes(data, "little") & 0xFFFF if data else None
        self._has_strays |= child is None and bool(event.result)
        if child is None or (status is not None and not os.WIFEXITED(status) and not os.WIFSIGNALED(status)):
            return
        if status is not None:
            child.signal = os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0
            child.status = 128 + child.signal if child.signal else os.WEXITSTATUS(status)
        self._end_gaps(child, event.id)

    def _end_gaps(self, process: Process, last: int) -> None:
        for gap in self.model.gaps:
            if gap.pid == process.pid and gap.last == OPEN_END:
                gap.last = last


def build(trace: Trace, progress: Progress | None = None) -> Model:
    builder = Builder(trace.header, trace.blob)
    builder.model.budget = Budget(trace.size)
    for entry in trace.entries:
        builder.add_entry(entry)
    for number, record in enumerate(trace.calls):
        if progress and number % _PROGRESS_STEP == 0:
            progress(number / len(trace.calls))
        builder.add(record)
    return builder.finish(trace.flaw)
