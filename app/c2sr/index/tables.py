"""What an index holds beside its columns, as plain values that msgpack can store."""

from dataclasses import astuple
from typing import Any, NamedTuple

from c2sr.index.rows import Told
from c2sr.trace.entries import Gap
from c2sr.trace.frames import Location


class Actor(NamedTuple):
    """Who made a call. `process` and `program` are positions in their tables."""

    pid: int
    tid: int
    process: int
    program: int


class ProcessRow(NamedTuple):
    pid: int
    parent: int | None
    name: str
    argv: list[bytes]
    folder: bytes
    first: int | None
    last: int | None
    status: int | None
    signal: int


class ResourceRow(NamedTuple):
    name: str
    kind: str
    label: str


class Tables(NamedTuple):
    frames: list[tuple[Location, int]]  # those with records, and how many
    actors: list[Actor]
    programs: list[str]
    processes: list[ProcessRow]
    resources: list[ResourceRow]
    protocols: list[tuple[int, int, str]]  # resource, conversation, protocol
    contents: list[tuple[tuple[bytes, ...], int]]  # chunks and size; the column counts from 1
    told: dict[int, Told]  # by row
    gaps: list[Gap]
    calls: int  # the events that are system calls
    asked: int  # the events that the model was asked about

    def plain(self) -> list[object]:
        told, gaps = list(self.told.items()), [astuple(gap) for gap in self.gaps]
        return [*self[:7], told, gaps, self.calls, self.asked]

    @classmethod
    def from_plain(cls, values: Any) -> "Tables":
        frames, actors, programs, processes, resources, protocols, contents, told, gaps, calls, asked = values
        return cls(
            [(Location(*location), count) for location, count in frames],
            list(map(Actor._make, actors)),
            programs,
            list(map(ProcessRow._make, processes)),
            list(map(ResourceRow._make, resources)),
            list(map(tuple, protocols)),
            [(tuple(keys), size) for keys, size in contents],
            {row: Told(*words) for row, words in told},
            [Gap(*gap) for gap in gaps],
            calls,
            asked,
        )
