"""The fields of the filter language. This one list feeds the evaluation, the error messages and the help."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from c2sr.index.columns import NONE, BaseColumns, Column, Mask, Need
from c2sr.model import dns
from c2sr.model.entities import Event, Kind
from c2sr.syscalls.structs import strings
from c2sr.syscalls.table import BY_NAME, Family, by_number
from c2sr.text import encode


@dataclass(frozen=True)
class NumberField:
    help: str
    read: Callable[[BaseColumns], tuple[Column, Mask | None]]  # the values, and where there are any


@dataclass(frozen=True)
class NameField:
    """Each event has one of a few names, so a test runs once per name."""

    help: str
    read: Callable[[BaseColumns], tuple[Column, Sequence[Sequence[str]]]]  # codes, and each code's names
    allowed: Iterable[str] = ()  # if given, any other value is a typo


@dataclass(frozen=True)
class BytesField:
    help: str
    read: Callable[[Event], Iterable[bytes]]
    need: Need
    folded: bool = False  # the values are in lower case


Field = NumberField | NameField | BytesField


def _calls(columns: BaseColumns) -> tuple[Column, list[list[str]]]:
    return columns.call, [[by_number(number).name] for number in range(int(columns.call.max(initial=0)) + 1)]


def _names(columns: BaseColumns) -> list[tuple[str, ...]]:
    return [(r.name, r.title) if r.label else (r.name,) for r in columns.resources]


def _data(event: Event) -> Iterable[bytes]:
    """Each known run of bytes by itself, so that no match spans an unknown range."""
    return (event.data.read(start, end) for start, end in event.data.known()) if event.data else ()


def _sha256(event: Event) -> Iterable[bytes]:
    content = event.data
    if event.family == Family.EXEC and event.node and event.node.history:
        content = event.node.history.at(event.id)
    digest = content.sha256() if content and content.size else None
    return [digest.encode()] if digest else []


FIELDS: dict[str, Field] = {
    "id": NumberField("the event's id", lambda c: (c.id, None)),
    "time": NumberField(
        'nanoseconds since 1970, or a date such as "2026-03-04 14:02:09.5" in UTC', lambda c: (c.time, None)
    ),
    "call": NameField("the system call's name", _calls, BY_NAME),
    "result": NumberField(
        "its result; an error is negative, or a name such as ENOENT", lambda c: (c.result, c.has_result)
    ),
    "pid": NumberField("the process id", lambda c: (c.pid, None)),
    "tid": NumberField("the thread id", lambda c: (c.tid, None)),
    "process.name": NameField("the running program's file name", lambda c: (c.program, [[n] for n in c.program_names])),
    "resource": NameField(
        "the resource's name; a peer also goes by HOST:PORT",
        lambda c: (c.resource, _names(c)),
    ),
    "source": NameField(
        "the resource that a transfer, rename or link takes from",
        lambda c: (c.source, _names(c)),
    ),
    "kind": NameField(
        "random-access, sequential or timing", lambda c: (c.resource, [[r.kind] for r in c.resources]), list(Kind)
    ),
    "conversation": NumberField("its number within the resource", lambda c: (c.conversation, c.conversation != NONE)),
    "data": BytesField("the bytes that the call read or wrote", _data, Need.DATA),
    "sha256": BytesField(
        "the hash of those bytes, or of the program that an execve ran", _sha256, Need.DATA_OR_PROGRAM, folded=True
    ),
    "argv": BytesField("any argument of an execve", lambda e: strings(e.pointed("argv")), Need.ARGUMENTS),
    "dns.name": BytesField(
        "a name that the call looked up or got an answer for",
        lambda e: [encode(lookup.name) for lookup in dns.lookups(e)],
        Need.LOOKUPS,
        folded=True,
    ),
}
