"""From the text of one call to the fields of its record."""

import re
import struct
from collections.abc import Callable
from functools import cache
from operator import getitem
from typing import NamedTuple

from c2sr.importers.strace import buffers, structures
from c2sr.importers.strace.buffers import Dump, part
from c2sr.importers.strace.descriptors import address, described, descriptor
from c2sr.importers.strace.symbols import CALLS, ERRORS
from c2sr.importers.strace.syntax import CALL, STRING, Memo, integer, items, number, string
from c2sr.syscalls.structs import AT_FDCWD, signed
from c2sr.syscalls.table import BY_NAME, SYSCALLS, Capture, Family, Syscall
from c2sr.trace.logged import CUT_MARK, RESULT
from c2sr.trace.records import PART, Flag, Part

FOREIGN, SIGNALLED, ENDED = (BY_NAME[name] for name in ("foreign", "signalled", "ended"))
MAX_TEXT_BYTES = 16 << 10
CLONE_THREAD = 0x10000
_LONG_TEXT_BYTES, _LONG = 600, re.compile(STRING)
_SHOWN = re.compile(rb'"(?:\\x..|\\[0-7]{1,3}|\\.|[^"\\]){0,64}')
_VALUES = struct.Struct("<6Qq")
CALL_HEAD = struct.Struct(f"<Qqq{_VALUES.size}sIIHHI")  # a record's, with a call's `values` as one field
_MASK = (1 << 64) - 1
_RESULT = re.compile(rb"(\?|-?\d{1,20}|0x[\da-f]{1,16})(?:<(.*>(?:\(deleted\))?))?(?: (\w+)?(.*))?")
_OUTER_PID = re.compile(rb"/\* (\d{1,7}) in strace's PID NS \*/")
_BITS = ("flags", "protection", "mode", "mask", "options", "type", "value")  # 0 is harmless where a name is not known
_MOVES = (Family.READ, Family.WRITE, Family.RECEIVE, Family.SEND, Family.TRANSFER, Family.RANDOM)
_DOUBTFUL = (Family.WRITE, Family.SEND, Family.TRANSFER, Family.RESIZE, Family.CHANGE, Family.EXEC)  # without a result
_GIVING = (*_DOUBTFUL, Family.CONNECT, Family.SIGNAL, Family.CLONE, Family.EXIT)
# These take effect where they begin. What any other call takes may be there only when it returns.
GIVING = {call.number for call in SYSCALLS if call.family in _GIVING or call.name in ("close", "shutdown")}
CLONES = {call.number for call in SYSCALLS if call.family == Family.CLONE}
EXITS = {call.number for call in SYSCALLS if call.family == Family.EXIT}
MOVING = {call.number for call in SYSCALLS if call.family in (Family.READ, Family.WRITE, Family.TRANSFER)}
OF_THREADS = CLONES | EXITS
_NO_ARGUMENT = 0, b""

Arguments = list[bytes | None]
Converter = Memo[tuple[int, bytes]]


class Call(NamedTuple):
    values: bytes  # the arguments and the result, packed
    number: int
    flags: int
    payload: bytes
    result: int | None

    def returning(self, result: int | None) -> "Call":
        values = _VALUES.pack(*_VALUES.unpack(self.values)[:-1], result or 0)
        return self._replace(values=values, flags=self.flags | Flag.UNFINISHED * (result is None), result=result)

    @property
    def clone_flags(self) -> int:
        """They are clone3's first part, and clone's first argument."""
        size, tag, _ = PART.unpack_from(self.payload)
        return int.from_bytes(self.payload[PART.size :][:size] if tag == 0 else self.values[:8], "little")


Line = tuple[int, int, int, int, Call]  # its number, time, duration and thread


class Result(NamedTuple):
    value: int | None
    note: bytes = b""


def _result(text: bytes) -> Result | None:
    if not (found := _RESULT.fullmatch(text)) or text.endswith(b"<unfinished ...>"):
        return None
    written, note, word, rest = found.groups(b"")
    if word in ERRORS:
        return Result(-ERRORS[word])
    if written == b"-1" and (word or rest):  # an error that has no name
        digits = re.search(rb"\d{1,4}", word + rest)
        return Result(-(int(digits[0]) & 0xFFF or 0xFFF) if digits else -0xFFF)
    outer = _OUTER_PID.search(rest)
    value = integer(outer[1] if outer else written)
    return Result(None if value is None else signed(value, 64), note)


RESULTS = Memo(_result, None)


def _descriptor(text: bytes, position: int) -> tuple[int, bytes]:
    fd, note = descriptor(text)
    told = described(fd, note) if note else None
    if told and fd == AT_FDCWD:
        return fd & _MASK, part(Part.FOLDER, told.path)
    return fd & _MASK, part(Part.DESCRIBED, told.pack(), position) if told and fd >= 0 else b""


def _text(text: bytes, position: int) -> tuple[int, bytes]:
    """What strace could not read is a path all the same."""
    if text == b"NULL":
        return _NO_ARGUMENT
    data, is_cut = string(text) or (b"", True)
    data = data.partition(b"\0")[0] + CUT_MARK * is_cut
    return 1, PART.pack(len(data), position, 0) + data


@cache
def _converter(capture: Capture, name: str, position: int) -> Converter:
    """To the argument's value, and the parts that it adds."""

    def plain(text: bytes) -> tuple[int, bytes]:
        value = number(text.partition(b"<")[0])
        return (-(name not in _BITS) if value is None else value) & _MASK, b""

    def offset(text: bytes) -> tuple[int, bytes]:
        value = integer(text.partition(b"]")[0][1:])
        packed = value.to_bytes(8, "little") if value is not None and 0 <= value < 1 << 62 else None
        return text != b"NULL", part(Part.OFFSET, packed, capture == Capture.SOURCE_POSITION)

    def structure(text: bytes) -> tuple[int, bytes]:
        brief = structures.seen(text) if name.startswith("stat") else None
        return text != b"NULL", part(position, structures.PACKERS[name](text)) + part(Part.SEEN, brief)

    if capture in (Capture.FD, Capture.SOURCE, Capture.DIRFD):
        return Memo(lambda text: _descriptor(text, position), (_MASK, b""))
    if capture in (Capture.PATH, Capture.TEXT):
        return Memo(lambda text: _text(text, position), _text(b"", position))
    if capture in (Capture.ADDRESS_IN, Capture.ADDRESS_OUT):
        return Memo(lambda text: (text != b"NULL", part(Part.ADDRESS, address(text))), _NO_ARGUMENT)
    if capture in (Capture.POSITION, Capture.SOURCE_POSITION):
        return Memo(offset, (1, b""))
    if capture in (Capture.VALUE, Capture.OFFSET, Capture.ROOM):
        return Memo(plain, _NO_ARGUMENT)
    return Memo(structure if name in structures.PACKERS else lambda _: _NO_ARGUMENT, _NO_ARGUMENT)


def _strings(text: bytes | None, position: int) -> tuple[bytes, bool]:
    """Their part, and whether they are cut. There is none if strace only counted them."""
    if text == b"NULL" or text == b"[]" or b"/* 0 vars */" in (text or b"")[:40]:
        return PART.pack(0, position, 0), False
    found = [string(item) for item in items(text)]
    if not any(found):
        return b"", True
    words = [word or (b"", True) for word in found]
    packed = b"".join(word.partition(b"\0")[0] + CUT_MARK * is_cut + b"\0" for word, is_cut in words)
    return part(position, packed), any(is_cut for _, is_cut in words)


# Adds to the values and the parts what depends on more than one argument. Returns flags.
Finish = Callable[[Arguments, list[int], list[bytes], Result, Dump | None], int]


def _finish_move(position: int, capture: Capture) -> Finish:
    def finish(texts: Arguments, values: list[int], parts: list[bytes], result: Result, dump: Dump | None) -> int:
        size, text = max(result.value or 0, 0), texts[position]
        if size > buffers.MAX_MOVED:
            return 0
        if capture in (Capture.MSG_IN, Capture.MSG_OUT):
            parts.append(buffers.message(text, size, dump[0] if dump else None))
        elif not size:
            pass
        elif capture in (Capture.DATA_IN, Capture.DATA_OUT):
            parts.append(buffers.buffer(text, size, values[position + 1], dump))
        elif capture in (Capture.IOV_IN, Capture.IOV_OUT):
            parts.append(buffers.vector(text, size, dump[0] if dump else None))
        else:
            parts.append((packed := buffers.messages(text, size, dump)) or b"")
            return Flag.PARTIAL if packed is None else 0
        return 0

    return finish


def _finish_exec(position: int) -> Finish:
    def finish(texts: Arguments, values: list[int], parts: list[bytes], result: Result, dump: Dump | None) -> int:
        argv, is_cut = _strings(texts[position], position)
        parts += argv, _strings(texts[position + 1], position + 1)[0]
        return Flag.PARTIAL * is_cut

    return finish


def _finish_clone(texts: Arguments, values: list[int], parts: list[bytes], result: Result, dump: Dump | None) -> int:
    if parts and parts[0]:  # clone3's structure
        return 0
    flags = next((number(text[6:]) for text in texts if text and text.startswith(b"flags=")), None)
    values[:2] = (flags or 0) & _MASK, 0
    return Flag.PARTIAL * (flags is None)


def _finish_open(texts: Arguments, values: list[int], parts: list[bytes], result: Result, dump: Dump | None) -> int:
    if result.note and (told := described(RESULT, result.note)):
        parts.append(part(Part.DESCRIBED, told.pack(), len(values)))
    return 0


def _finish_accept(texts: Arguments, values: list[int], parts: list[bytes], result: Result, dump: Dump | None) -> int:
    if result.note and (told := described(RESULT, result.note)):
        parts += part(Part.LOCAL, told.local), b"" if parts[1] else part(Part.ADDRESS, told.peer)
    return 0


def _finish(call: Syscall) -> Finish | None:
    for position, argument in enumerate(call.arguments):
        if argument.capture >= Capture.DATA_IN:
            return _finish_move(position, argument.capture)
        if argument.capture == Capture.STRINGS:
            return _finish_exec(position)
    by_family: dict[Family, Finish] = {Family.OPEN: _finish_open, Family.ACCEPT: _finish_accept}
    return _finish_clone if call.name.startswith("clone") else by_family.get(call.family)


class _Plan(NamedTuple):
    call: Syscall
    converters: list[Converter]
    finish: Finish | None
    padding: list[int]


def converters_of(call: Syscall) -> list[Converter]:
    arguments = enumerate(call.arguments)
    return [_converter(a.capture, structures.packer_name(call, a) or a.name, position) for position, a in arguments]


def _plan(name: bytes) -> _Plan:
    call = CALLS.get(name, FOREIGN)
    return _Plan(call, converters_of(call), _finish(call), [0] * (6 - len(call.arguments)))


_PLANS = Memo(_plan, _plan(b""))


def _shorten(found: re.Match[bytes]) -> bytes:
    start = _SHOWN.match(found[0])
    return found[0] if not start or start.end() >= len(found[0]) - 1 else start[0] + CUT_MARK + b'"'


def _record(text: bytes, name: bytes, texts: Arguments, result: Result, dump: Dump | None, flags: int) -> Call:
    call, converters, finish, padding = _PLANS[name]
    if name.endswith(b"llseek"):  # its result is its third argument
        texts, moved = [*texts[:2], *texts[3:], None], integer((texts[2] or b"")[1:-1])
        result = result if result.value != 0 else Result(moved if moved is None else signed(moved, 64))
    values, parts = map(list, zip(*map(getitem, converters, texts), strict=True)) if converters else ([], [])
    values += padding
    if finish:
        flags |= finish(texts, values, parts, result, dump)
    if len(text) > _LONG_TEXT_BYTES:
        text = _LONG.sub(_shorten, text) if call.family in _MOVES else text
        text = text if len(text) <= MAX_TEXT_BYTES else text[:MAX_TEXT_BYTES] + CUT_MARK
    parts += PART.pack(len(text), Part.TEXT, 0), text
    if result.value is None:
        flags |= Flag.INTENT if call.family in _DOUBTFUL else Flag.UNFINISHED
    return Call(_VALUES.pack(*values, result.value or 0), call.number, flags, b"".join(parts), result.value)


def remark(call: Syscall, text: bytes, *values: int) -> Call:
    packed = _VALUES.pack(*(value & _MASK for value in values), *[0] * (7 - len(values)))
    return Call(packed, call.number, 0, part(Part.TEXT, text[:MAX_TEXT_BYTES]), 0)


def parse(text: bytes, dump: Dump | None = None, shown: bytes = b"", flags: int = 0) -> Call | None:
    """None unless it is a whole call. `shown` is what the log has, if `text` had to be mended."""
    if (found := CALL.fullmatch(text)) is None:
        return None
    name, *texts, ending = found.groups()
    result = RESULTS[ending]
    return None if result is None else _record(shown or text, name, texts, result, dump, flags)
