"""A query and its answer as plain values. Their text and bytes may hold anything that a trace can."""

from dataclasses import dataclass, field

LINKAGES = ("copy", "decode", "influence", "human", "process")  # within a process, the strictest first
DEFAULT_SECONDS, DEFAULT_RUNS = 60.0, 60


@dataclass(frozen=True)
class Question:
    forward: bool
    resource: str | None = None
    start: int | None = None  # in the content that `cat` gives, or in the data of `event`
    end: int | None = None
    at: int | None = None  # a file's version after this event
    conversation: int | None = None
    direction: str | None = None  # sent or received
    text: bytes | None = None  # wherever these bytes stand in it, under encodings too
    event: int | None = None  # in place of a resource
    linkage: str | None = None  # try all up to this one. By default, each only where the stricter ones find little
    seconds: float = DEFAULT_SECONDS
    runs: int = DEFAULT_RUNS  # of influence


@dataclass(frozen=True)
class Node:
    """Bytes that one program moved on one resource."""

    id: int
    resource: str | None
    event: int | None  # the first that moved one of them
    action: str  # read, wrote, mapped, executed, passed or got (arguments), held (a file's version), or renamed
    title: str  # the resource, with a peer's name
    time_ns: int | None
    pid: int | None
    process: str | None
    conversation: int | None
    size: int
    ranges: list[tuple[int, int]]  # in the file, in that direction of the stream, or in the arguments; the first 100
    events: list[int]  # the first 1,000
    asked: bool = False  # the question is about these bytes


@dataclass(frozen=True)
class Edge:
    source: int  # `from` in JSON
    target: int  # `to`
    linkage: str  # one of LINKAGES, or between processes file, pipe, socket, transfer, exec or rename
    decoded: list[str]  # the encodings that were taken off the source, the outermost first
    encoded: list[str]  # and those that the target is under
    exact: bool  # if not, only some of the bytes at its ends may be connected
    note: str
    source_bytes: bytes  # the start of each side, as the calls moved it
    target_bytes: bytes
    plain_bytes: bytes  # and of what they have in common under their encodings


@dataclass(frozen=True)
class Stop:
    """Why some of a node's bytes are followed no further."""

    node: int
    reason: str  # outside, unread, text, unshown, refused, gap or budget
    message: str
    size: int


@dataclass(frozen=True)
class Possible:
    """What the program read before it wrote a node's bytes, or wrote after it read them. No flow is shown."""

    node: int
    resource: str | None
    event: int


@dataclass(frozen=True)
class Lineage:
    forward: bool
    subject: str  # what was asked about, in words
    nodes: list[Node] = field(default_factory=list)  # in the order in which they were found; `id` is the position
    edges: list[Edge] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    possible: list[Possible] = field(default_factory=list)
    runs: int = 0  # that influence took
    complete: bool = True  # False while it grows, and if a budget ran out
