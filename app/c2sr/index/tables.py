"""What an index holds beside its columns, as plain values that msgpack can store."""

from dataclasses import astuple
from enum import IntFlag, auto
from typing import Any, NamedTuple

from c2sr.index.rows import Told
from c2sr.model.dns import Lookup
from c2sr.trace.entries import Gap
from c2sr.trace.frames import Location

TEXT = "surrogatepass"  # how msgpack is to treat names that are not UTF-8


class Actor(NamedTuple):
    """Who made a call. `process`, `program` and `image` are positions in their tables."""

    pid: int
    tid: int
    process: int
    program: int
    image: int


class ProcessRow(NamedTuple):
    pid: int
    parent: int | None  # its position
    image: int  # the last that it ran
    first: int | None  # these four are ids
    last: int | None
    started: int | None
    exit: int | None
    status: int | None
    signal: int
    uid: int | None  # the effective one, in the end


class ImageRow(NamedTuple):
    name: str
    event: int | None  # the id of its execve
    path: bytes
    argv: list[bytes]
    env: list[bytes]  # only if there is no execve to read it from
    folder: bytes
    previous: int | None
    process: int | None  # that started it, or was found running it
    uid: int | None
    content: int  # of its program, or 0 if the index cannot tell


class Mark(IntFlag):
    """What the recorded processes did to a path."""

    READ = auto()  # or mapped, or executed
    WRITTEN = auto()  # or resized
    ALTERED = auto()  # a name or the metadata
    CREATED = auto()
    DELETED = auto()
    RENAMED = auto()  # to another name
    EXECUTED = auto()
    MET = auto()  # it led to something at least once
    GONE = auto()  # and in the end it did not


CHANGED = Mark.WRITTEN | Mark.ALTERED | Mark.CREATED | Mark.DELETED | Mark.RENAMED


class ResourceRow(NamedTuple):
    name: str
    kind: str
    label: str
    events: int
    marks: int
    type: int  # of what a path led to last, as in st_mode
    summary: str
    content: int  # if a path only ever held one version, and that is stored whole
    rank: int  # of a stream: 0 for a peer on a network, 1 for another that carried bytes, 2 for the rest
    conversations: bytes  # packed TalkRows, since a server may have millions that nobody asks for


class TalkRow(NamedTuple):
    """As a Conversation, with ids for its events."""

    medium: str
    opened: int | None
    datagrams: bool
    serving: bool
    internal: bool
    local: tuple[int, str, int] | None
    remote: tuple[int, str, int] | None
    host: str
    protocol: str
    sent: int
    received: int
    error: int
    other_end: int | None


class Tables(NamedTuple):
    frames: list[tuple[Location, int]]  # those with records, and how many
    actors: list[Actor]
    programs: list[str]
    processes: list[ProcessRow]
    images: list[ImageRow]
    resources: list[ResourceRow]
    protocols: list[tuple[int, int, str]]  # resource, conversation, protocol
    contents: list[tuple[tuple[bytes, ...], int]]  # chunks and size; the column counts from 1
    lookups: list[tuple[int, Lookup]]  # with their events' ids, in that order
    cuts: list[tuple[int, int, int]]  # a row, its file, and the size that it gave that file or else rows.FOUND_CHANGED
    told: dict[int, Told]  # by row
    gaps: list[Gap]
    calls: int  # the events that are system calls
    asked: int  # the events that the model was asked about

    def plain(self) -> list[object]:
        told, gaps = list(self.told.items()), [astuple(gap) for gap in self.gaps]
        return [*self[:-4], told, gaps, self.calls, self.asked]

    @classmethod
    def from_plain(cls, values: Any) -> "Tables":
        plain = cls._make(values)
        told, gaps = values[-4:-2]
        return plain._replace(
            frames=[(Location(*location), count) for location, count in plain.frames],
            actors=list(map(Actor._make, plain.actors)),
            processes=list(map(ProcessRow._make, plain.processes)),
            images=list(map(ImageRow._make, plain.images)),
            resources=list(map(ResourceRow._make, plain.resources)),
            protocols=[(resource, number, protocol) for resource, number, protocol in plain.protocols],
            contents=[(tuple(keys), size) for keys, size in plain.contents],
            lookups=[(id, Lookup._make((*lookup[:-1], tuple(lookup[-1])))) for id, lookup in plain.lookups],
            cuts=[(row, file, size) for row, file, size in plain.cuts],
            told={row: Told(*words) for row, words in told},
            gaps=[Gap(*gap) for gap in gaps],
        )
