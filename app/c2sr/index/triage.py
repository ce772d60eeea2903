"""What a responder asks first: what ran, which files were changed, and who was talked to."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from c2sr.index.columns import Column
from c2sr.index.lasts import last_contents
from c2sr.index.library import Library, NeedsPass
from c2sr.index.tables import CHANGED, Mark, ResourceRow
from c2sr.model.entities import Kind, Resource
from c2sr.model.names import open_flags
from c2sr.syscalls.arguments import error_name
from c2sr.syscalls.table import BY_NAME, Family
from c2sr.text import byte_count, count, decode
from c2sr.trace.frames import Progress

_DEEDS = {Mark.CREATED: "created", Mark.WRITTEN: "written", Mark.EXECUTED: "executed", Mark.RENAMED: "renamed"}
_DEEDS |= {Mark.DELETED: "deleted"}
_CHANGING = (Family.WRITE, Family.TRANSFER, Family.RESIZE, Family.CHANGE, Family.STORES)
_TRANSFERS = [call.number for call in BY_NAME.values() if call.family == Family.TRANSFER]
_MAY_CHANGE = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
_PEERS = ("tcp:", "udp:", "inet:", "unix:")
_LISTED_NAMES = 1000
_LOOKED_AT = 1 << 16  # rows at a time


@dataclass(frozen=True)
class Program:
    event: int  # its execve, or the `attach` that found it running
    time_ns: int | None
    pid: int
    uid: int | None  # the effective one
    user: str | None
    path: str
    argv: list[str]
    sha256: str | None
    dropped: bool  # a recorded process made or changed that path


@dataclass(frozen=True)
class ChangedFile:
    name: str
    changes: list[str]
    event: int  # the first call that wrote, renamed or deleted it; failing that, the first that used it
    time_ns: int | None
    pid: int
    process: str
    size: int | None  # of its last content, deleted or not
    sha256: str | None


@dataclass(frozen=True)
class Peer:
    name: str
    hosts: list[str]  # its names; for a listener, the addresses of its clients
    listening: bool  # a recorded process is the listening side
    event: int  # the first
    time_ns: int | None
    pid: int
    process: str
    conversations: int
    sent: int
    received: int
    errors: list[str]  # of the connections that failed
    lookups: list[str]  # the names that were asked of a name server


@dataclass(frozen=True)
class Triage:
    programs: list[Program]
    files: list[ChangedFile]
    peers: list[Peer]
    gaps: int  # while there are any, more may have happened


def user_text(program: Program) -> str:
    return program.user or ("user not recorded" if program.uid is None else f"uid {program.uid}")


def traffic_text(peer: Peer) -> str:
    words = ["listening"] * peer.listening + [count(peer.conversations, "client" if peer.listening else "conversation")]
    if peer.sent or peer.received:
        words.append(f"{byte_count(peer.sent)} sent, {byte_count(peer.received)} received")
    return ", ".join(words + [f"failed: {' '.join(peer.errors)}"] * bool(peer.errors))


def _quiet(_: float) -> None:
    pass


class _Survey:
    def __init__(self, library: Library, progress: Progress) -> None:
        self._library, self._model, self._progress = library, library.model, progress
        self._tables, self._columns = library.model.index.tables, library.model.columns
        self._changing = np.zeros(1 << 16, np.bool_)
        self._changing[[call.number for call in BY_NAME.values() if call.family in _CHANGING]] = True

    def programs(self) -> Iterator[Program]:
        model, header = self._model, self._model.header
        for image, row in zip(model.images, self._tables.images, strict=True):
            self._progress(0)
            if row.process is None or header.imported == "pcap":
                continue
            id = self._tables.processes[row.process].first if row.event is None else row.event
            if (event := model.find_event(id)) is None:
                continue
            ran = event.resource if event.family in (Family.EXEC, Family.TAKEOVER) else None  # a log may start later
            path = ran.name if ran else decode(image.path)
            dropped = bool(ran and self._tables.resources[ran.index].marks & CHANGED)
            user = header.user if row.uid == header.uid and header.user else "root" if row.uid == 0 else None
            argv = [decode(word) for word in image.argv]
            yield Program(event.id, event.time, event.process.pid, row.uid, user, path, argv, None, dropped)

    def _first_change(self, resource: Resource) -> int | None:
        columns, rows = self._columns, self._library.rows_of(resource)
        for start in range(0, len(rows), _LOOKED_AT):
            part = rows[start : start + _LOOKED_AT]
            copied_from = (columns.resource[part] != resource.index) & np.isin(columns.call[part], _TRANSFERS)
            if len(found := part[self._changing[columns.call[part]] & (columns.result[part] >= 0) & ~copied_from]):
                opened = self._opened_to_change(rows[: np.searchsorted(rows, found[0])])
                return int(found[0]) if opened is None else opened
        worked = rows[columns.result[rows] >= 0]
        opened = self._opened_to_change(worked)
        return int(worked[0]) if opened is None and len(worked) else opened

    def _opened_to_change(self, rows: Column) -> int | None:
        """In a log without writes, such an open is all that shows of them."""
        for row in rows[:_LISTED_NAMES].tolist() if "writes" in self._model.header.lacks else ():
            event = self._model.at(row)
            if event.family == Family.OPEN and event.succeeded and open_flags(event) & _MAY_CHANGE:
                return int(row)
        return None

    def file(self, resource: Resource, row: ResourceRow) -> ChangedFile | None:
        if (first := self._first_change(resource)) is None:
            return None
        event = self._model.at(first)
        deeds = [word for mark, word in _DEEDS.items() if row.marks & mark]
        deeds = ["metadata changed"] * (not row.marks & CHANGED & ~Mark.ALTERED) + deeds
        return ChangedFile(resource.name, deeds, event.id, event.time, event.process.pid, event.image.name, None, None)

    def peer(self, resource: Resource, lookups: list[str]) -> Peer | None:
        ranks, talks = self._library.order.of_resource(resource.index), self._model.talks(resource)
        if not len(ranks):
            return None
        event = self._model.at(int(self._library.order.rows[ranks[0]]))
        listening = event.family in (Family.BIND, Family.ACCEPT) or any(talk.serving for talk in talks)
        hosts = {talk.remote[1] if talk.serving and talk.remote else talk.host: None for talk in talks}
        errors = {error_name(-talk.error) or "?": None for talk in talks if talk.error}
        # Between two recorded processes, each connection is listed once for each end.
        own = [talk for talk in talks if talk.serving == listening]
        totals = len(own), sum(talk.sent for talk in own), sum(talk.received for talk in own)
        first = event.id, event.time, event.process.pid, event.image.name
        named = [host for host in hosts if host][:_LISTED_NAMES]
        return Peer(resource.name, named, listening, *first, *totals, list(errors), lookups[:_LISTED_NAMES])

    def lookups(self) -> dict[int, dict[str, None]]:
        """By resource."""
        found: dict[int, dict[str, None]] = {}
        for id, lookup in self._tables.lookups:
            found.setdefault(int(self._columns.resource[self._model.row_of(id)]), {})[lookup.name] = None
        return found


def survey(library: Library, progress: Progress = _quiet) -> Triage:
    """From the index alone, and so without sizes and hashes. Each list is in the order of events."""
    finder, model = _Survey(library, progress), library.model
    lookups = finder.lookups()
    files: list[ChangedFile | None] = []
    peers: list[Peer | None] = []
    for resource, row in zip(model.resources, model.index.tables.resources, strict=True):
        if resource.kind == Kind.RANDOM_ACCESS and row.marks & CHANGED.value:
            progress(resource.index / len(model.resources))
            files.append(finder.file(resource, row))
        elif resource.kind == Kind.SEQUENTIAL and row.rank < 2 and resource.name.startswith(_PEERS):
            progress(resource.index / len(model.resources))
            peers.append(finder.peer(resource, list(lookups.get(resource.index, ()))))
    return Triage(
        list(finder.programs()),
        sorted(filter(None, files), key=lambda file: file.event),
        sorted(filter(None, peers), key=lambda peer: peer.event),
        len(model.gaps),
    )


def hash_programs(triage: Triage, library: Library, patient: bool, progress: Progress = _quiet) -> Triage:
    """Unless `patient`, those that would take another pass over the trace are left without."""
    model, rows = library.model, library.model.index.tables.images
    if patient:  # one pass for all
        library.excerpts((model.row_of(r.event) for r in rows if r.event is not None and not r.content), progress)

    def hashed(number: int, program: Program) -> Program:
        progress(number / len(triage.programs))
        try:
            return replace(program, sha256=library.program_sha256(model.event(program.event).image, progress, patient))
        except NeedsPass:
            return program

    return replace(triage, programs=[hashed(*each) for each in enumerate(triage.programs)])


def hash_files(triage: Triage, library: Library, progress: Progress = _quiet) -> Triage:
    """In a large trace that may take a pass."""
    contents = last_contents(library, [file.name for file in triage.files], progress)

    def hashed(number: int, file: ChangedFile) -> ChangedFile:
        progress(number / len(triage.files))
        content = contents[file.name]
        return file if content is None or content.endless else replace(file, size=content.size, sha256=content.sha256())

    return replace(triage, files=[hashed(*each) for each in enumerate(triage.files)])
