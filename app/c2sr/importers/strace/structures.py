"""The kernel's structures, packed as on x86-64. One that the log has only in part is None."""

import os
import re
import struct
from collections.abc import Callable

from c2sr.importers.strace.descriptors import descriptor
from c2sr.importers.strace.syntax import fields, integer, items, number, whole_string
from c2sr.syscalls.structs import Stat
from c2sr.syscalls.table import Argument, Syscall
from c2sr.trace.logged import SEEN

_SECOND = 10**9
_DEVICE = re.compile(rb"makedev\((\w+), (\w+)\)")
_ABBREVIATED = re.compile(rb"\bstx?_mode=([^,}]+)(?:.*? stx?_size=(\d{1,18})\b)?")
_EXITED = re.compile(rb"WEXITSTATUS\(s\) == (\d{1,3})\b")
_SIGNALLED = re.compile(rb"W(TERM|STOP)SIG\(s\) == (\w+)")
_UNAME = (b"sysname", b"nodename", b"release", b"version", b"machine", b"domainname")
_NAME_BYTES = 65


def _pack(layout: str, *values: int | None) -> bytes | None:
    try:
        return struct.pack(layout, *values)
    except struct.error:
        return None


def _values(text: bytes | None) -> list[int | None]:
    """Older versions leave the fields' names out."""
    return [number(item.rpartition(b"=")[2]) for item in items(text)]


def pair(text: bytes | None) -> bytes | None:
    return _pack("<qq", *_values(text))


def _pairs(text: bytes | None) -> bytes | None:
    found = [pair(item.partition(b" /*")[0]) for item in items(text)]
    return b"".join(filter(None, found)) if len(found) == 2 and all(found) else None


def _int(text: bytes | None) -> bytes | None:
    return _pack("<i", *_values(text)) if text and text.startswith(b"[") else None


def _long(text: bytes | None) -> bytes | None:
    return _pack("<q", *_values(text))


def _ints(text: bytes | None) -> bytes | None:
    return _pack(f"<{len(values := _values(text))}I", *values)


def _descriptors(text: bytes | None) -> bytes | None:
    return _pack("<II", *(descriptor(item)[0] for item in items(text)))


def _status(text: bytes | None) -> bytes | None:
    if exited := _EXITED.search(text or b""):
        return _pack("<i", int(exited[1]) << 8)
    if (found := _SIGNALLED.search(text or b"")) and (signal := number(found[2])):
        return _pack("<i", signal if found[1] == b"TERM" else signal << 8 | 0x7F)
    return None


def _device(text: bytes) -> int | None:
    found = _DEVICE.search(text)
    major, minor = (integer(found[1]), integer(found[2])) if found else (None, None)
    return number(text) if major is None or minor is None else os.makedev(major & 0xFFFFFF, minor & 0xFFFFFF)


def _stat_of(values: list[int | None], times: list[list[int | None]], pack: Callable[[Stat], bytes]) -> bytes | None:
    values += [t[0] * _SECOND + t[1] if len(t) == 2 and t[0] is not None and t[1] is not None else None for t in times]
    try:
        return None if None in values else pack(Stat._make(values))
    except (struct.error, OverflowError):
        return None


def _stat(text: bytes | None) -> bytes | None:
    if not text or b"st_ino=" not in text:
        return None
    told = fields(text)
    values = [_device(told.get(b"st_dev", b""))]
    values += [number(told.get(b"st_" + name)) for name in (b"ino", b"nlink", b"mode", b"uid", b"gid")]
    values += [_device(told.get(b"st_rdev", b"0")), number(told.get(b"st_size", b"0" * (b"st_rdev" in told)))]
    values += [number(told.get(b"st_blksize")), number(told.get(b"st_blocks"))]
    times = [[number(told.get(b"st_%ctime%s" % (kind, end))) for end in (b"", b"_nsec")] for kind in b"amc"]
    return _stat_of(values, times, Stat.pack)


def _statx(text: bytes | None) -> bytes | None:
    if not text or b"stx_ino=" not in text:
        return None
    told = fields(text)
    dev, rdev = (
        _device(b"makedev(%s, %s)" % (told.get(name + b"_major", b""), told.get(name + b"_minor", b"")))
        for name in (b"stx_dev", b"stx_rdev")
    )
    values = [dev, *(number(told.get(b"stx_" + name)) for name in (b"ino", b"nlink", b"mode", b"uid", b"gid")), rdev]
    values += [number(told.get(b"stx_" + name)) for name in (b"size", b"blksize", b"blocks")]
    times = [_values(told.get(b"stx_%ctime" % kind, b"").partition(b" /*")[0]) for kind in b"amc"]
    return _stat_of(values, times, Stat.pack_statx)


def seen(text: bytes) -> bytes | None:
    """The mode and the size, which is all of a stat that strace prints without -v."""
    found = _ABBREVIATED.search(text)
    mode = number(found[1]) if found else None
    return None if not found or mode is None else SEEN.pack(mode & 0xFFFF, int(found[2] or -1))


def _uname(text: bytes | None) -> bytes | None:
    told = fields(text)
    names = [whole_string(told.get(name)) for name in _UNAME]
    return None if None in names else b"".join((name or b"")[:64].ljust(_NAME_BYTES, b"\0") for name in names)


def _entries(text: bytes | None) -> bytes | None:
    packed = []
    for told in map(fields, items(text)):
        values = [number(told.get(name)) for name in (b"d_ino", b"d_off", b"d_reclen", b"d_type")]
        head, name = _pack("<QQHB", *values), whole_string(told.get(b"d_name"))
        if head is None or not name or b"/" in name or not 0 < (padding := (values[2] or 0) - len(head + name)) <= 8:
            return None
        packed.append(head + name + bytes(padding))
    return b"".join(packed) or None


def _flags_of(size: int) -> Callable[[bytes | None], bytes | None]:
    def pack(text: bytes | None) -> bytes | None:
        flags = number(fields((text or b"").partition(b" => ")[0]).get(b"flags"))
        return None if flags is None else _pack(f"<Q{size - 8}x", flags)

    return pack


def _folder(text: bytes | None) -> bytes | None:
    return found + b"\0" if (found := whole_string(text)) else None


# By the argument's name and, where that is not enough, its call.
PACKERS: dict[str, Callable[[bytes | None], bytes | None]] = {
    "stat": _stat,
    "statx": _statx,
    "fds": _descriptors,
    "status": _status,
    "time": pair,
    "time of time": _long,
    "times of utimensat": _pairs,
    "name of uname": _uname,
    "entries of getdents64": _entries,
    "arguments": _flags_of(8),
    "how": _flags_of(24),
    "folder": _folder,
    "target": whole_string,
    "value": whole_string,
    "value of getsockopt": _int,
    "value of setsockopt": _int,
    "groups": _ints,
    "real": _int,
    "effective": _int,
    "saved": _int,
}


def packer_name(call: Syscall, argument: Argument) -> str | None:
    return next((name for name in (f"{argument.name} of {call.name}", argument.name) if name in PACKERS), None)
