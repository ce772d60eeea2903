"""The plain values that the Python API gives back. Their fields are those of the commands' JSON."""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from c2sr.clock import Timing
from c2sr.model import entities, summary
from c2sr.model.decoded import arguments_of, flattened, logged_text
from c2sr.syscalls.arguments import error_name
from c2sr.syscalls.structs import strings
from c2sr.syscalls.table import Family
from c2sr.text import decode
from c2sr.trace import entries

if TYPE_CHECKING:
    from c2sr.index.rows import Told
    from c2sr.index.tables import ProcessRow, Tables

V = TypeVar("V")


@dataclass(frozen=True)
class Gap:
    kind: str
    message: str
    first: int
    last: int | None  # None if it lasts to the end
    pid: int | None


@dataclass(frozen=True)
class Stage:
    operation: str  # slice or redact
    detail: str
    parent_sha256: str
    parent_events: int
    begin: int | None  # the scene that it reconstructs by default
    end: int | None


@dataclass(frozen=True)
class Source:
    """A file that was imported."""

    name: str
    format: str
    sha256: str
    bytes: int
    lines: int  # or packets
    unread: int  # those that were not understood

    @classmethod
    def of(cls, entry: entries.Source) -> "Source":
        return cls(decode(entry.name), entry.format, entry.sha256, entry.size, entry.lines, entry.unread)


@dataclass(frozen=True)
class UnreadLine:
    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Info:
    path: str
    format: int
    bytes: int
    sha256: str
    complete: bool
    flaw: str | None  # why it is not complete
    command: list[str]
    folder: str
    host: str
    user: str
    kernel: str
    tool: str
    started_ns: int | None
    ended_ns: int | None
    status: int | None
    attempt: bool  # it is the trace of a reconstruction
    isolated: bool  # it was recorded in the sandbox
    attached: int | None  # the process that was running already
    signed_by: str | None  # the fingerprint of the key that the seal names; `verify` checks it against one of yours
    events: int
    calls: int  # the events that are system calls
    processes: int
    resources: int
    gaps: list[Gap]
    altered: list[str]  # what the analyst changed, if it is the trace of a what-if or is redacted
    derived: list[Stage]  # how it was made from a recording
    imported: str | None = None  # strace, auditd or pcap
    timing: str | None = None  # what a log's times lack: no-zone, no-date, relative or none
    sources: list[Source] = field(default_factory=list)


@dataclass(frozen=True)
class Event:
    id: int
    time_ns: int | None  # None if a log does not tell the true time
    pid: int
    tid: int
    process: str
    call: str
    resource: str | None
    source: str | None
    conversation: int | None
    offset: int | None
    size: int | None  # of the bytes that it read or wrote
    result: int | None
    error: str | None
    summary: str
    argv: list[str] | None
    env: list[str] | None
    arguments: dict[str, str] | None = None  # decoded, if they were asked for
    logged_ns: int | None = None  # in place of `time_ns`: as the log has it, which `Info.timing` explains


@dataclass(frozen=True)
class Hit:
    event: int  # the call that moved its last byte, or at which the file was stored
    resource: str | None
    where: str  # sent, received, read, written, stored, argv or env
    conversation: int | None
    offset: int
    before: bytes
    match: bytes
    after: bytes
    under: list[str] = field(default_factory=list)  # such as TLS and gzip; the offset counts in what the last gave


@dataclass(frozen=True)
class Search:
    hits: list[Hit]
    truncated: bool  # there are more
    searched: int  # bytes
    caveats: list[str]  # what could not be searched
    unread_streams: int | None = None  # that hold more than could be decrypted or decoded; None if that was not tried


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int | None
    name: str
    argv: list[str]
    folder: str
    first_event: int | None
    last_event: int | None
    status: int | None  # 128 + N for signal N
    signal: int | None
    uid: int | None = None  # the effective one, in the end


@dataclass(frozen=True)
class Conversation:
    number: int
    host: str | None
    protocol: str | None  # None at the wire level
    internal: bool
    first_event: int | None
    sent: int
    received: int


@dataclass(frozen=True)
class Resource:
    name: str
    kind: str
    label: str | None
    events: int
    summary: str
    conversations: list[Conversation]


@dataclass(frozen=True)
class Beginning:
    event: int
    call: str
    resource: str | None
    reason: str


@dataclass(frozen=True)
class Alike:
    conversation: int
    request: str
    reply: str
    same_reply: bool  # as that to SBEGIN's request
    chosen: bool  # it is SBEGIN's
    begin: int
    end: int | None


@dataclass(frozen=True)
class Page:
    url: str
    event: int  # the request for it
    command: list[str]


def as_known(value: V, header: entries.Header) -> V:
    """With None for the stand-ins that an imported trace stores for an unknown time or pid."""
    if not header.imported:
        return value
    if isinstance(value, list):
        return type(value)(as_known(each, header) for each in value)
    if not is_dataclass(value) or isinstance(value, type):
        return value
    old = {each.name: getattr(value, each.name) for each in fields(value)}
    new: dict[str, Any] = {n: as_known(v, header) for n, v in old.items() if v and isinstance(v, list)}
    new |= {name: None for name in ("pid", "tid") if old.get(name) == 0}
    new |= {name: None for name in ("time_ns", "started_ns", "ended_ns") if header.timing and name in old}
    if "logged_ns" in old and header.timing not in (Timing.TRUE, Timing.NONE):
        new["logged_ns"] = old["time_ns"]
    return replace(value, **new)


def _words(event: entities.Event, name: str) -> list[str] | None:
    data = event.pointed(name)
    return None if data is None and logged_text(event) else [decode(word) for word in strings(data)]


def event_value(event: entities.Event, told: "Told | None" = None, arguments: bool = False) -> Event:
    is_exec = event.family == Family.EXEC
    offset, size, text = told or (event.offset, event.data.size if event.data else None, summary.summarise(event))
    return Event(
        event.id,
        event.time,
        event.record.pid,
        event.record.tid,
        event.image.name,
        event.call.name,
        event.resource.name if event.resource else None,
        event.source.name if event.source else None,
        event.conversation.number if event.conversation else None,
        offset,
        size,
        None if event.family in (Family.EXIT, Family.REMARK) else event.result,
        error_name(event.result),
        text,
        _words(event, "argv") if is_exec else None,
        _words(event, "env") if is_exec else None,
        flattened(arguments_of(event)) if arguments else None,
    )


def process_value(tables: "Tables", row: "ProcessRow") -> Process:
    image, parent = tables.images[row.image], None if row.parent is None else tables.processes[row.parent].pid
    program = image.name, [decode(word) for word in image.argv], decode(image.folder)
    return Process(row.pid, parent, *program, row.first, row.last, row.status, row.signal or None, row.uid)


def conversation_value(talk: entities.Conversation) -> Conversation:
    first = talk.opened or (talk.messages[0].event if talk.messages else None)
    names = talk.host or None, talk.protocol or None
    return Conversation(talk.number, *names, talk.internal, first.id if first else None, talk.sent, talk.received)
