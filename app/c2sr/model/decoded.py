"""A call's arguments in full, with what they pointed to. The text is the trace's own: escape it to show it."""

import os
import stat
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from c2sr.model.entities import Event
from c2sr.syscalls.arguments import constant, open_flags, signal_name
from c2sr.syscalls.constants import clone_flags, named
from c2sr.syscalls.structs import AT_FDCWD, Address, Stat, folder_entries, strings
from c2sr.syscalls.table import Argument, Capture, Family
from c2sr.text import count, decode, moment
from c2sr.trace.records import Flag, Part, Side

_HEX_BYTES = 64
_SECOND = 10**9
_NO_LIMIT = (1 << 64) - 1
_SPECIAL_TIMES = {(1 << 30) - 1: "UTIME_NOW", (1 << 30) - 2: "UTIME_OMIT"}
_LOGGED_NUMBERS = ("fd", "new", "mode", "length", "pid", "signal", "status", "domain", "type")
_TEXTS = ("target", "folder")
_NUMBERS = (Capture.VALUE, Capture.FD, Capture.SOURCE, Capture.DIRFD, Capture.OFFSET, Capture.ROOM)
_MESSAGES = (Capture.MSG_IN, Capture.MSG_OUT, Capture.MMSG_IN, Capture.MMSG_OUT)
_FLAGS = {
    Flag.FRESH: "The file was new to the recording, or had changed since a recorded process last saw it",
    Flag.CREATED: "This call made the file",
    Flag.REFERS: "The bytes come from the stored copy of the file",
    Flag.VDSO: "The vDSO answered, without the kernel",
    Flag.ANSWERED: "The reconstruction gave this result, not the kernel",
    Flag.REFUSED: "The reconstruction refused this call",
    Flag.INTENT: "Its thread was killed in the call, which may or may not have taken effect",
    Flag.WAITS: "The thread waited for the reconstruction's answer",
    Flag.INWARD: "This vmsplice read from the pipe",
    Flag.TRAPPED: "The program's own seccomp filter stopped the call",
}
_LOG_FLAGS = {
    Flag.CREATED: _FLAGS[Flag.CREATED],
    Flag.INTENT: "The log has no result for the call, which may or may not have taken effect",
    Flag.PARTIAL: "The log has only part of the call's path or arguments",
    Flag.CAPTURED: "Bytes that the log cut off were taken from a capture of packets",
}

When = Callable[[int], str]  # shows nanoseconds since 1970


class Value(NamedTuple):
    name: str
    text: str
    parts: tuple["Value", ...] = ()  # of a list they are named by number, from 0


def _listed(name: str, noun: str, plural: str, words: list[bytes]) -> Value:
    return Value(name, count(len(words), noun, plural), tuple(Value(str(n), decode(w)) for n, w in enumerate(words)))


def _fields(name: str, text: str, **fields: object) -> Value:
    return Value(name, text, tuple(Value(key, str(value)) for key, value in fields.items()))


def _date(nanoseconds: int, when: When) -> str:
    return when(nanoseconds) if 0 <= nanoseconds < 1 << 63 else f"{nanoseconds} ns since 1970"


def _stat(name: str, status: Stat, when: When) -> Value:
    mode = status.mode & 0xFFFF
    return _fields(
        name,
        f"{stat.filemode(mode)}, {count(status.size, 'byte')}",
        mode=f"{mode:06o}",
        size=status.size,
        uid=status.uid,
        gid=status.gid,
        links=status.links,
        device=hex(status.device),
        inode=status.inode,
        **{key: _date(getattr(status, key), when) for key in ("atime", "mtime", "ctime")},
    )


def _ending(status: int) -> str:
    if os.WIFEXITED(status):
        return f"exit {os.WEXITSTATUS(status)}"
    if os.WIFSIGNALED(status):
        return f"killed by {signal_name(os.WTERMSIG(status))}" + ", core dumped" * os.WCOREDUMP(status)
    return f"stopped by {signal_name(os.WSTOPSIG(status))}" if os.WIFSTOPPED(status) else "continued"


def _time(event: Event, data: bytes, when: When) -> str:
    seconds, rest = struct.unpack("<qq", data.ljust(16, b"\0"))
    if event.call.name == "utimensat" and rest in _SPECIAL_TIMES:
        return _SPECIAL_TIMES[rest]
    total = seconds * _SECOND + rest * (1000 if event.call.name in ("gettimeofday", "utimes", "futimesat") else 1)
    is_date = event.family == Family.CHANGE or (event.family == Family.CLOCK and event.value("clock") in (0, 5))
    return _date(total, when) if is_date else "{}{}.{:09d} s".format("-" * (total < 0), *divmod(abs(total), _SECOND))


def _structure(event: Event, name: str, data: bytes, when: When) -> Value | None:
    """Raises struct.error or ValueError if the bytes are not what they should be."""
    call = event.call.name
    if name in ("stat", "statx"):
        return _stat(name, Stat.unpack(data), when)
    if name == "time":
        return Value(name, _time(event, data, when))
    if name == "times" and event.family == Family.CHANGE:
        half = len(data) // 2
        return _fields(name, "", atime=_time(event, data[:half], when), mtime=_time(event, data[half:], when))
    if name == "fds":
        return Value(name, "{}, {}".format(*struct.unpack("<ii", data)))
    if (call, name) == ("wait4", "status") and event.result:
        return Value(name, _ending(struct.unpack("<i", data)[0]))
    if call == "getdents64":
        return _listed(name, "entry", "entries", [entry.name for entry in folder_entries(data)])
    if call == "uname":
        names = (decode(field.partition(b"\0")[0]) for field in struct.unpack("65s" * 6, data))
        return _fields(name, "", **dict(zip(("system", "host", "release", "version", "machine"), names, strict=False)))
    if event.has("limit"):
        soft, hard = ("unlimited" if each == _NO_LIMIT else each for each in struct.unpack("<QQ", data))
        return Value(name, f"soft {soft}, hard {hard}")
    if call == "openat2":
        flags, mode, resolve = struct.unpack("<3Q", data)
        return _fields(name, "", flags=open_flags(flags), mode=f"{mode:04o}", resolve=hex(resolve))
    if call == "clone3":
        flags, _, _, _, signal, stack, size = struct.unpack_from("<7Q", data)
        ends_with = signal_name(signal) if signal else 0
        return _fields(name, "", flags=clone_flags(flags), exit_signal=ends_with, stack=hex(stack), stack_size=size)
    if name == "groups":
        return Value(name, ", ".join(str(group) for (group,) in struct.iter_unpack("<I", data)))
    if name in _TEXTS or "xattr" in call:
        return Value(name, decode(data.removesuffix(b"\0")))
    return Value(name, str(int.from_bytes(data, "little", signed=True))) if len(data) == 4 else None


def _address(data: bytes | None) -> str:
    address = Address.unpack(data)
    if address is None:
        return ""
    return f"{constant('domain', address.family) or f'family {address.family}'} {address}".rstrip()


def _number(event: Event, argument: Argument) -> str:
    value = event.value(argument.name)
    if argument.capture == Capture.DIRFD and value == AT_FDCWD:
        return "AT_FDCWD"
    if argument.type == "open_flags":
        return open_flags(value & 0xFFFFFFFF)
    if argument.type == "address":
        return hex(value) if value else "NULL"
    plain = {"hex": hex(value), "mode": f"{value & 0xFFFF:04o}"}.get(argument.type, str(value))
    return named(event.call.name, argument.name, event.value) or plain


def _messages(event: Event) -> Iterator[Value]:
    """Numbered, if the call takes several."""
    kinds = {Part.ADDRESS: "address", Part.DATA: "data", Part.CONTROL: "control"}
    for (tag, number), data in sorted(event.record.parts.items(), key=lambda part: part[0][::-1]):
        if tag in kinds and data:
            text = _address(data) if tag == Part.ADDRESS else count(len(data), "byte")
            edges = event.record.removed(number) if tag == Part.DATA else []
            text += f", {sum(edges[1::2]) - sum(edges[::2]):,} redacted" * bool(edges)
            yield Value(f"{number}.{kinds[tag]}" if event.has("messages") else kinds[tag], text)


def _argument(event: Event, position: int, when: When) -> Value:
    argument, record = event.call.arguments[position], event.record
    name, kind, data = argument.name, argument.capture, record.part(position)
    pointer = hex(record.args[position]) if record.args[position] else "NULL"
    if kind in _NUMBERS:
        return Value(name, _number(event, argument))
    if kind in (Capture.POSITION, Capture.SOURCE_POSITION):
        offset = record.offset(Side.TARGET if kind == Capture.POSITION else Side.SOURCE)
        return Value(name, str(offset) if record.args[position] and offset is not None else pointer)
    if kind in (Capture.ADDRESS_IN, Capture.ADDRESS_OUT):
        return Value(name, _address(record.part(Part.ADDRESS) if record.args[position] else None) or pointer)
    if kind in _MESSAGES:
        return Value(name, pointer, tuple(_messages(event)))
    if data is None:
        return Value(name, pointer)
    if kind in (Capture.PATH, Capture.TEXT):
        return Value(name, decode(data))
    if kind == Capture.STRINGS:
        return _listed(name, "variable" if name == "env" else "argument", "", strings(data))
    try:
        found = _structure(event, name, data, when)
    except (struct.error, ValueError):
        found = None
    more = f" … ({len(data):,} bytes)" * (len(data) > _HEX_BYTES)
    return found or Value(name, data[:_HEX_BYTES].hex(" ") + more)


def logged_text(event: Event) -> str:
    """Empty unless the event was imported."""
    text = event.record.part(Part.TEXT) or b""
    start, equals, result = text.rpartition(b" = ")  # strace pads a line so that the results stand in a column
    return decode(start.rstrip(b" ") + equals + result)


def is_logged(event: Event, position: int) -> bool:
    """Whether a log has this number in all its forms. An audit record has four, and ausearch turns some into words."""
    argument, record = event.call.arguments[position], event.record
    is_kept = argument.name in _LOGGED_NUMBERS or argument.type == "open_flags"
    has_all = event.result is not None and not record.flags & Flag.PARTIAL
    return position < 4 and is_kept and event.is_call and ((Part.WHO, 0) in record.parts or has_all)


def _as_logged(event: Event, text: str) -> Iterator[Value]:
    """Numbers that a log does not tell are stored as stand-ins, so only its own words and its strings are shown."""
    for position, argument in enumerate(event.call.arguments):
        is_string = argument.capture in (Capture.PATH, Capture.TEXT, Capture.STRINGS)
        if (is_string and (position, 0) in event.record.parts) or is_logged(event, position):
            yield _argument(event, position, moment)
    if address := _address(event.record.part(Part.ADDRESS)):
        yield Value("address", address)
    first, *rest = text.split("\n")
    yield Value("logged", first, tuple(Value(str(n), line) for n, line in enumerate(rest, 1)))
    if stack := event.record.part(Part.TEXT, 1):
        yield _listed("stack", "frame", "", stack.splitlines())


def arguments_of(event: Event, when: When = moment) -> list[Value]:
    """A pointer stands for itself where what it led to was not recorded, or is the call's data."""
    if text := logged_text(event):
        return list(_as_logged(event, text))
    if not event.call.arguments and event.family in (Family.OTHER, Family.UNSUPPORTED, Family.WAIT):
        return [Value("registers", " ".join(map(hex, event.record.args)))]
    return [_argument(event, position, when) for position in range(len(event.call.arguments))]


def flattened(values: list[Value]) -> dict[str, str]:
    """A part is named like `stat.size` or `argv.0`."""
    flat = {}
    for name, text, parts in values:
        if text or not parts:
            flat[name] = text
        flat.update((f"{name}.{part.name}", part.text) for part in parts)
    return flat


def recorder_notes(event: Event) -> list[str]:
    return [text for flag, text in (_LOG_FLAGS if logged_text(event) else _FLAGS).items() if event.record.flags & flag]
