"""The fields of the filter language. This one list feeds the evaluation, the error messages and the help."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from c2sr.errors import Error
from c2sr.index.columns import NONE, BaseColumns, Column, Datum, Mask, Reading
from c2sr.index.requests import survey
from c2sr.index.tables import CHANGED, Mark
from c2sr.index.traffic import Account
from c2sr.model.decoded import arguments_of, flattened
from c2sr.model.entities import Kind
from c2sr.model.texts import Texts
from c2sr.syscalls.table import BY_NAME, Family, Syscall, by_number
from c2sr.text import encode

_SEARCHED_BYTES, _SEARCHED_PER_BYTE = 2 << 30, 100_000  # holes and repeated reads take no room in a trace

# A row, its values, and perhaps a key. The values are None if an earlier row had the same key, and so the same values.
Values = tuple[int, Sequence[bytes] | None, Hashable]


class Names(NamedTuple):
    codes: Column  # by row
    names: Sequence[bytes]
    owners: Sequence[int]  # each name's code
    size: int = 0  # how many codes there are, if more than names


@dataclass(frozen=True)
class NumberField:
    help: str
    read: Callable[[BaseColumns], tuple[Column, Mask | None]]  # the values, and where there are any
    of_actor: bool = False


@dataclass(frozen=True)
class NameField:
    """Each event has one of a few names, so a test runs once per name."""

    help: str
    read: Callable[[BaseColumns], Names]
    allowed: Iterable[str] = ()  # if given, any other value is a typo


@dataclass(frozen=True)
class BytesField:
    help: str
    read: Callable[[BaseColumns, Mask, Reading], Iterable[Values]]
    folded: bool = False  # the values are in lower case


@dataclass(frozen=True)
class NumbersField:
    """An event may have several."""

    help: str
    read: Callable[[BaseColumns, Mask, Reading], tuple[Column, Column]]  # rows, and one value for each


Field = NumberField | NumbersField | NameField | BytesField


def searched_bytes_limit(file_size: float) -> float:
    return _SEARCHED_BYTES + _SEARCHED_PER_BYTE * file_size


@cache
def _call_names(count: int) -> list[bytes]:
    return [by_number(number).name.encode() for number in range(count)]


def _calls(columns: BaseColumns) -> Names:
    names = _call_names(int(columns.call.max(initial=0)) + 1)
    return Names(columns.call, names, range(len(names)))


def _programs(columns: BaseColumns) -> Names:
    names = [encode(name) for name in columns.program_names]
    if by_actor := columns.actors("program"):
        return Names(by_actor[0], [names[program] for program in by_actor[1].tolist()], range(len(by_actor[1])))
    return Names(columns.program, names, range(len(names)))


def _program_arguments(columns: BaseColumns) -> Names:
    codes, images = columns.images
    pairs = [(word, number) for number, argv in enumerate(images) for word in argv[1:]]
    return Names(codes, [word for word, _ in pairs], [number for _, number in pairs], len(images))


def _kinds(columns: BaseColumns) -> Names:
    names = {kind: kind.encode() for kind in Kind}
    return Names(columns.resource, [names[r.kind] for r in columns.resources], range(len(columns.resources)))


ACTIONS = ("read", "write", "open", "execute", "delete", "rename", "link", "truncate", "connect", "accept")
_BY_FAMILY = {
    **dict.fromkeys((Family.READ, Family.RECEIVE), "read"),
    **dict.fromkeys((Family.WRITE, Family.SEND, Family.TRANSFER, Family.STORES), "write"),
    Family.OPEN: "open",
    Family.EXEC: "execute",
    Family.CONNECT: "connect",
    Family.ACCEPT: "accept",
}
_BY_NAME = {"unlink": "delete", "rmdir": "delete", "rename": "rename", "link": "link", "symlink": "link"}
_BY_NAME |= {"truncate": "truncate", "ftruncate": "truncate"}
_FATES = {mark.name.lower().encode(): mark for mark in CHANGED & ~Mark.ALTERED | Mark.EXECUTED if mark.name}


def action_of(call: Syscall) -> str | None:
    return _BY_FAMILY.get(call.family) or _BY_NAME.get(call.name.removesuffix("2").removesuffix("at"))


def _actions(columns: BaseColumns) -> Names:
    named = [(action.encode(), call.number) for call in BY_NAME.values() if (action := action_of(call))]
    return Names(columns.call, [name for name, _ in named], [number for _, number in named], 1 << 16)


def _logs(columns: BaseColumns) -> Names:
    calls = [call.number for call in BY_NAME.values() if columns.imported]
    return Names(columns.call, [encode(columns.imported)] * len(calls), calls, 1 << 16)


def _fates(columns: BaseColumns) -> Names:
    marked = [(number, marks) for number, marks in enumerate(columns.marks) if marks & (CHANGED | Mark.EXECUTED).value]
    pairs = [(name, number) for name, mark in _FATES.items() for number, marks in marked if marks & mark.value]
    return Names(columns.resource, [name for name, _ in pairs], [number for _, number in pairs], len(columns.marks))


def _decoded_arguments(columns: BaseColumns, among: Mask, reading: Reading) -> Iterator[Values]:
    for row, event in columns.events(among):
        yield row, [encode(f"{name}={text}") for name, text in flattened(arguments_of(event)).items()], None


def _unseen(name: str, columns: BaseColumns, data: Iterable[Datum]) -> Iterator[tuple[Datum, bool]]:
    """Each with whether its bytes must be read, as long as there are not too many of those."""
    seen: set[Hashable] = set()
    left = searched_bytes_limit(columns.file_size)
    for datum in data:
        _, content, key = datum
        if key in seen:
            yield datum, False
            continue
        left -= len(content) if isinstance(content, bytes) else sum(end - start for start, end in content.known())
        if left < 0:
            raise Error(
                f"`{name}` has more bytes to search than the limit for a trace of this size; "
                "put a test before it that leaves fewer events"
            )
        if key is not None:
            seen.add(key)
        yield datum, True


def _data(columns: BaseColumns, among: Mask, reading: Reading) -> Iterator[Values]:
    """Each known run of bytes by itself, so that no match spans an unknown range."""
    for (row, content, key), is_new in _unseen("data", columns, columns.data(among, reading)):
        if not is_new:
            yield row, None, key
        elif isinstance(content, bytes):
            yield row, (content,) if content else (), key
        else:
            yield row, [content.read(start, end) for start, end in content.known()], key


def _sha256(columns: BaseColumns, among: Mask, reading: Reading) -> Iterator[Values]:
    for (row, content, key), is_new in _unseen("sha256", columns, columns.data(among, reading, programs=True)):
        if not is_new:
            yield row, None, key
        elif isinstance(content, bytes):
            yield row, [hashlib.sha256(content).hexdigest().encode()] if content else (), key
        else:
            digest = content.sha256() if content.size else None
            yield row, [digest.encode()] if digest else (), key


def _keyless(found: Iterable[tuple[int, list[bytes]]]) -> Iterator[Values]:
    return ((row, values, None) for row, values in found)


def _surveyed(name: str, among: Mask, reading: Reading) -> Iterable[tuple[int, list[bytes]]]:
    assert reading.traffic and reading.accounts is not None
    found = reading.traffic().once(survey, reading.progress)
    reading.accounts.append(found.account)
    return found.by_row(name, among)


def _spoken(name: str, help: str, folded: bool = False) -> dict[str, Field]:
    return {name: BytesField(help, lambda _, among, reading: _keyless(_surveyed(name, among, reading)), folded)}


def _statuses(_: BaseColumns, among: Mask, reading: Reading) -> tuple[Column, Column]:
    pairs = [(row, int(value)) for row, values in _surveyed("http.status", among, reading) for value in values]
    table = np.array(pairs, np.int32).reshape(-1, 2)
    return table[:, 0], table[:, 1]


def _decoded(columns: BaseColumns, among: Mask, reading: Reading) -> Iterator[Values]:
    """What one message holds goes with all the calls that carried it."""
    assert reading.traffic and reading.accounts is not None
    traffic, left, key = reading.traffic(), searched_bytes_limit(columns.file_size), 0
    touched = {*np.unique(columns.resource[among]).tolist(), *np.unique(columns.source[among]).tolist()}
    reading.accounts.append(account := Account())

    def spend(size: int) -> None:
        nonlocal left
        reading.progress(0)
        if (left := left - size) < 0:
            raise Error("`decoded` has more bytes to search than the limit for a trace of this size")

    for layers in traffic.layers(reading.progress, among=touched):
        texts = Texts(layers, layers.decode(), spend)
        for _, group in groupby(texts, key=lambda text: (text.messages[0].sent, text.messages[0].position)):
            own = list(group)
            rows = [row for row in map(traffic.model.row_of, {m.event.id for m in own[0].messages}) if among[row]]
            values, key = [text.data for text in own], key + 1
            yield from ((row, None if at else values, key) for at, row in enumerate(rows))
        account.add(layers.wire, texts.unread)


FIELDS: dict[str, Field] = {
    "id": NumberField("the event's id", lambda c: (c.id, None)),
    "time": NumberField(
        'nanoseconds since 1970, or a date such as "2026-03-04 14:02:09.5" in UTC', lambda c: (c.time, None)
    ),
    "call": NameField("the system call's name", _calls, BY_NAME),
    "action": NameField(f"what the call does, whichever it is: {', '.join(ACTIONS)}", _actions, ACTIONS),
    "result": NumberField(
        "its result; an error is negative, or a name such as ENOENT", lambda c: (c.result, c.has_result)
    ),
    "pid": NumberField("the process id", lambda c: (c.pid, None), of_actor=True),
    "tid": NumberField("the thread id", lambda c: (c.tid, None), of_actor=True),
    "process.name": NameField("the running program's file name", _programs),
    "process.argv": NameField("any of that program's arguments, without its own name", _program_arguments),
    "resource": NameField(
        "the resource's name; a peer also goes by HOST:PORT", lambda c: Names(c.resource, *c.resource_names)
    ),
    "source": NameField(
        "the resource that a transfer, rename or link takes from", lambda c: Names(c.source, *c.resource_names)
    ),
    "kind": NameField("random-access, sequential or timing", _kinds, list(Kind)),
    "file": NameField(
        "what befell that path anywhere in the trace: created, written, deleted, renamed, executed",
        _fates,
        [name.decode() for name in _FATES],
    ),
    "log": NameField("what the trace was imported from: strace, auditd or pcap", _logs, ("strace", "auditd", "pcap")),
    "path": BytesField("a path as the call gave it, with any ..", lambda c, among, _: _keyless(c.paths(among))),
    "argument": BytesField("any argument as NAME=VALUE, such as fd=0. It is slow, so put it last", _decoded_arguments),
    "conversation": NumberField("its number within the resource", lambda c: (c.conversation, c.conversation != NONE)),
    "data": BytesField("the bytes that the call read or wrote", _data),
    "sha256": BytesField("the hash of those bytes, or of the program that an execve ran", _sha256, folded=True),
    "argv": BytesField("any argument of an execve", lambda c, among, _: _keyless(c.arguments(among))),
    "dns.name": BytesField(
        "a name that the call looked up or got an answer for",
        lambda c, among, _: _keyless(c.lookups(among)),
        folded=True,
    ),
    **_spoken("tls.sni", "the name that the client of the call's TLS connection asked for", folded=True),
    **_spoken("http.host", "the host of a request that the call carried or answered, with or without its port", True),
    **_spoken("http.path", "that request's path, with or without its query"),
    **_spoken("http.method", "its method, such as POST"),
    "http.status": NumbersField("the status of its response", _statuses),
    "decoded": BytesField("a message that the call carried, also under TLS, HTTP, compression and base64", _decoded),
}
