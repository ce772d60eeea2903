"""Everything in a trace that is not a call. Each entry is a msgpack map with its type's name.

Readers ignore types and fields that they do not know, so a field with a default can be added freely.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, get_args, get_origin

from c2sr.syscalls.structs import Stat
from c2sr.text import decode, encode


@dataclass(slots=True)
class Header:
    command: list[bytes]
    folder: bytes
    started: int
    tool: str = ""
    host: str = ""
    kernel: str = ""
    user: str = ""
    uid: int = 0
    gid: int = 0
    umask: int = 0o22
    monotonic: int = 0  # that clock at `started`
    attempt: bool = False
    isolated: bool = False  # it was recorded in the sandbox
    attached: int = 0  # the process that was running already
    keyless: bool = False  # no keys of TLS were to be taken
    altered: str = ""  # what the analyst changed for this attempt, a line for each
    imported: str = ""  # the format of the log that it was made from
    timing: str = ""  # what its times lack: see `c2sr.clock.Timing`
    lacks: list[str] = field(default_factory=list)  # what a log does not show, such as "user"


@dataclass(slots=True)
class Inherited:
    """A descriptor that the command was started with."""

    fd: int
    name: str  # a resource's name
    flags: int
    stat: Stat
    group: int  # descriptors of one group are duplicates
    is_file: bool = False
    offset: int = 0
    terminal: bytes = b""  # the window size, if it is one


@dataclass(slots=True)
class Running:
    """A process that was there before the recording, as /proc showed it."""

    pid: int  # as its `attach` event names it
    argv: list[bytes]
    env: list[bytes]
    folder: bytes
    umask: int
    root: bytes = b""  # if it is not the first process's; like the other paths, from that one's root
    program: bytes = b""
    inodes: list[int] = field(default_factory=list)  # of its open files
    paths: list[bytes] = field(default_factory=list)


@dataclass(slots=True)
class Orphans:
    """The recorder saw the last process end. These are all that it had to reap besides the command."""

    pids: list[int]


@dataclass(slots=True)
class PathFact:
    """A name that the collector saw while the event's path was being resolved."""

    event: int
    path: bytes
    stat: Stat
    target: bytes = b""


@dataclass(slots=True)
class Absent:
    """The name at which the event's path broke off."""

    event: int
    path: bytes


@dataclass(slots=True)
class Snapshot:
    event: int
    stat: Stat
    offset: int
    size: int
    chunks: list[bytes]
    removed: list[int] = field(default_factory=list)  # starts and ends, in the chunks, of what is redacted


@dataclass(slots=True)
class Gap:
    """Something that could not be recorded, from one event to another."""

    kind: str
    message: str
    first: int
    last: int  # or OPEN_END
    pid: int = 0  # 0 if it concerns all


@dataclass(slots=True)
class Ending:
    """How the command ended, as its parent saw it."""

    status: int  # 128 + N for signal N
    stopped: str = ""  # why the supervisor ended an attempt early


@dataclass(slots=True)
class Left:
    """A file that an attempt wrote, read from the stage after the last process was gone."""

    path: bytes
    size: int = 0
    chunks: list[bytes] = field(default_factory=list)
    skipped: str = ""  # why the content was not taken


@dataclass(slots=True)
class Heard:
    """What really arrived at the supervisor's end of an attempt's stream."""

    resource: str
    conversation: int
    size: int
    chunks: list[bytes]


@dataclass(slots=True)
class TlsKeys:
    """Secrets that the program's TLS library gave up, as whole lines of the NSS key log format."""

    lines: bytes


@dataclass(slots=True)
class Handled:
    """Something that the analyst did in an attempt. It becomes a finding of that kind."""

    kind: str
    message: str
    resource: str = ""
    event: int = 0  # in the recording


@dataclass(slots=True)
class Derived:
    """How this trace was made from another. There is one for each stage, the first first."""

    parent: str  # its SHA-256
    operation: str  # slice or redact
    detail: str
    parent_events: int = 0
    begin: int = 0  # the scene that `reconstruct` takes by default, if any
    end: int = 0
    command: list[bytes] = field(default_factory=list)
    added: list[int] = field(default_factory=list)  # the first calls of further clients' requests
    why: str = ""
    in_full: bool = False


@dataclass(slots=True)
class Restored:
    """In a slice: what a name, or an open file, was by the time of an event, as left-out events had it."""

    event: int
    path: bytes  # empty for an open file
    pid: int = 0
    fd: int = 0
    exists: bool = True
    new: bool = False  # it is another file than the name led to
    kind: int = 0  # as in st_mode
    status: bytes = b""  # a struct stat
    target: bytes = b""
    size: int = 0
    changed: bool = False  # since the slice last had it
    stale: list[int] = field(default_factory=list)  # starts and ends of what changed
    ranges: list[int] = field(default_factory=list)  # and of what the chunks have, one after another
    chunks: list[bytes] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)


@dataclass(slots=True)
class Opened:
    """In a slice: a descriptor that a left-out event made."""

    event: int
    pid: int
    fd: int
    close_on_exec: bool = False
    like: list[int] = field(default_factory=list)  # the pid and descriptor that it is a duplicate of
    name: str = ""
    path: bytes = b""
    nameless: bool = False
    flags: int = 0
    offset: int = 0
    medium: str = ""
    conversation: int = 0  # its number in the parent
    serving: bool = False
    socket: list[int] = field(default_factory=list)  # family, type, and whether it listens
    hosts: list[bytes] = field(default_factory=list)  # the local one and the remote one
    ports: list[int] = field(default_factory=list)
    status: bytes = b""  # if the recorded command inherited it
    terminal: bytes = b""


@dataclass(slots=True)
class PipeName:
    """In a slice: what the parent calls the pipe that this event makes."""

    event: int
    name: str


@dataclass(slots=True)
class Decrypted:
    """A connection of TLS whose keys and ciphertext are gone. `first` is the id of its first message."""

    first: int
    sni: str = ""
    alpn: str = ""
    version: str = ""
    resumed: bool = False
    closed: bool = False
    problem: str = ""


@dataclass(slots=True)
class Plaintext:
    """Of the records of TLS that a call completed."""

    call: int
    data: bytes
    removed: list[int] = field(default_factory=list)


@dataclass(slots=True)
class Source:
    """A file that was imported."""

    name: bytes
    format: str
    sha256: str
    size: int
    lines: int = 0  # or packets
    unread: int = 0  # those that were not understood


@dataclass(slots=True)
class Unread:
    """A line that was not understood. `source` counts from 0, and `line` from 1."""

    source: int
    line: int
    text: bytes


Entry = (
    Header
    | Source
    | Unread
    | Derived
    | Restored
    | Opened
    | PipeName
    | Decrypted
    | Plaintext
    | Handled
    | Inherited
    | Running
    | Orphans
    | PathFact
    | Absent
    | Snapshot
    | Gap
    | Ending
    | Left
    | Heard
    | TlsKeys
)
STANDARD_NAMES = ("stdin", "stdout", "stderr")
OPEN_END = (1 << 63) - 1
_TYPES = {kind.__name__: kind for kind in get_args(Entry)}


_WRITERS: dict[object, Callable[[Any], bytes]] = {str: encode, Stat: Stat.pack}
_FIELDS = {kind: [(f.name, _WRITERS.get(f.type)) for f in fields(kind)] for kind in get_args(Entry)}


def to_map(entry: Entry) -> dict[str, object]:
    values: dict[str, object] = {"type": type(entry).__name__}
    for name, write in _FIELDS[type(entry)]:
        values[name] = write(getattr(entry, name)) if write else getattr(entry, name)
    if isinstance(entry, Snapshot) and not entry.removed:
        del values["removed"]
    elif isinstance(entry, Header) and not entry.imported:
        del values["imported"], values["timing"], values["lacks"]
    return values


def _typed(value: Any, kind: Any) -> object:
    if get_origin(kind) is list and isinstance(value, list):
        return [_typed(item, get_args(kind)[0]) for item in value]
    readers: dict[type, Callable[[bytes], object]] = {str: decode, Stat: Stat.unpack}
    if kind in readers and isinstance(value, bytes):
        return readers[kind](value)
    if type(value) is not kind or (kind is int and not 0 <= value <= OPEN_END):
        raise ValueError(f"{value!r:.40} where {kind.__name__} belongs")
    return value


def from_map(values: object) -> Entry | None:
    """Raises ValueError, TypeError or struct.error on a malformed entry."""
    if not isinstance(values, dict):
        raise ValueError("an entry that is not a map")
    kind = _TYPES.get(values.get("type"))
    if kind is None:
        return None
    entry: Entry = kind(**{f.name: _typed(values[f.name], f.type) for f in fields(kind) if f.name in values})
    return entry
