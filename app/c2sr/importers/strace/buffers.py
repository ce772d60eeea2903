"""The bytes that a call moved, as far as its strings and hex dumps show them."""

import re
from itertools import islice

from c2sr.importers.strace.descriptors import address, descriptor
from c2sr.importers.strace.syntax import fields, first_item, integer, items, string
from c2sr.trace.logged import pack_cut, pack_passed
from c2sr.trace.records import PART, Part

Pieces = list[tuple[int, bytes]]  # by offset
Dump = list[list[bytearray]]  # each message's buffers
MAX_MOVED = 1 << 31
_MAX_MESSAGES, _MAX_CONTROLS = 1024, 16
_RIGHTS = re.compile(rb"cmsg_type=(?:SCM_RIGHTS|0x1(?: /\* SCM_RIGHTS \*/)?), (?:cmsg_data=)?(?=[\[{]\d)")


def part(tag: int, data: bytes | None, index: int = 0) -> bytes:
    return PART.pack(len(data), tag, index) + data if data else b""


def _packed(pieces: Pieces, size: int, index: int) -> bytes:
    start, later, end = [], [], 0
    for offset, piece in pieces:
        if piece := piece[: max(size - offset, 0)]:
            if offset == end:
                start.append(piece)
                end += len(piece)
            else:
                later.append((offset, piece))
    return part(Part.DATA, b"".join(start), index) + (part(Part.CUT, pack_cut(size, later), index) * (end < size))


def _shown(text: bytes | None, size: int, dumped: bytearray | None) -> bytes:
    """A string that is said to be whole but is too short was edited, so none of it counts."""
    data, is_cut = string(text) or (b"", True)
    if len(data) < size and not is_cut:
        return b""
    return bytes(dumped) if dumped and dumped.startswith(data) else data


def buffer(text: bytes | None, size: int, room: int, dump: Dump | None) -> bytes:
    """`size` bytes were moved, of which the program saw `room` at most."""
    data = _shown(text, min(size, room), dump[0][0] if dump else None)
    return part(Part.DATA, data) if len(data) == size else _packed([(0, data)], size, 0)


def vector(text: bytes | None, size: int, dumped: list[bytearray] | None, index: int = 0) -> bytes:
    pieces: Pieces = []
    at = 0
    for place, item in enumerate(items(text)):
        base, length, *_ = (*items(item), b"", b"")
        room = integer(length.removeprefix(b"iov_len="))
        if room is None or room < 0 or at >= size:
            break
        used, more = min(room, size - at), dumped[place] if dumped and place < len(dumped) else None
        pieces.append((at, _shown(base.removeprefix(b"iov_base="), used, more)[:room]))
        at += room
    return _packed(pieces, size, index)


def message(text: bytes | None, size: int | None, dumped: list[bytearray] | None, index: int = 0) -> bytes:
    told = {name.partition(b"(")[0]: value for name, value in fields(text).items()}  # once, msg_iov(2)=
    data = vector(told.get(b"msg_iov"), size, dumped, index) if size else b""
    return part(Part.ADDRESS, address(told.get(b"msg_name")), index) + data + part(Part.CONTROL, _passed(text), index)


def _passed(text: bytes | None) -> bytes:
    """Older versions give the control messages no name, and their descriptors braces."""
    controls = b", ".join(item for item in items(text) if item.startswith((b"msg_control=", b"{cmsg_len=")))
    lists = (first_item(controls, found.end()) for found in islice(_RIGHTS.finditer(controls), _MAX_CONTROLS))
    fds = [descriptor(item)[0] for each in lists for item in items(each)]
    return pack_passed(fds) if fds else b""


def messages(text: bytes | None, count: int, dump: Dump | None) -> bytes | None:
    """None if the size of one is not known."""
    packed = []
    for index, item in enumerate(items(text)[: min(count, _MAX_MESSAGES)]):
        header, length, *_ = (*items(item), b"", b"")
        size = integer(length.removeprefix(b"msg_len="))
        if size is None or not 0 <= size <= MAX_MOVED:
            return None
        dumped = dump[index] if dump and index < len(dump) else None
        packed.append(message(header.removeprefix(b"msg_hdr="), size, dumped, index))
    return b"".join(packed) if len(packed) == count else None
