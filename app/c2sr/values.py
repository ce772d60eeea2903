"""The plain values that the Python API gives back. Their fields are those of the commands' JSON."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from c2sr.model import entities, summary
from c2sr.model.decoded import arguments_of, flattened
from c2sr.syscalls.arguments import error_name
from c2sr.syscalls.structs import strings
from c2sr.syscalls.table import Family
from c2sr.text import decode

if TYPE_CHECKING:
    from c2sr.index.rows import Told
    from c2sr.index.tables import ProcessRow, Tables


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
    started_ns: int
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


@dataclass(frozen=True)
class Event:
    id: int
    time_ns: int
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


def _words(data: bytes | None) -> list[str]:
    return [decode(word) for word in strings(data)]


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
        None if event.family == Family.EXIT else event.result,
        error_name(event.result),
        text,
        _words(event.pointed("argv")) if is_exec else None,
        _words(event.pointed("env")) if is_exec else None,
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
