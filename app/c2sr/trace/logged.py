"""The parts that only an imported trace's records have: what a log said, in place of what the recorder would look up.

A part that is too short for its layout counts as absent.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from c2sr.trace.records import Part, Record

RESULT = -1  # as a descriptor: the one that the call returned
CUT_MARK = "…".encode()  # ends a path, an argument or a list of which the log has only the start
SEEN = struct.Struct("<Iq")  # a file's mode, and its size or -1
UNTIL = struct.Struct("<Q")  # the other line of a read or a write that has two
AT_MOST = 1  # the index of such a part that has, instead, the most nanoseconds that the call can have taken
_DESCRIBED = struct.Struct("<iBxHHHHQ")
_RIGHTS = struct.Struct("<Qii")
WHO = struct.Struct("<Iq?")
_SIZE, _PIECE = struct.Struct("<I"), struct.Struct("<II")


class Nature(IntEnum):
    OTHER = 0  # such as an eventfd, or anything at all
    FILE = 1  # or whatever else has a path
    DEVICE = 2
    PIPE = 3
    SOCKET = 4


class Described(NamedTuple):
    """What a descriptor led to. A number that the log does not tell is 0, and an address or a path is empty."""

    fd: int
    nature: int
    family: int = 0
    type: int = 0
    inode: int = 0
    local: bytes = b""  # a struct sockaddr
    peer: bytes = b""
    path: bytes = b""

    def pack(self) -> bytes:
        head = _DESCRIBED.pack(*self[:4], len(self.local), len(self.peer), self.inode)
        return head + self.local + self.peer + self.path

    @classmethod
    def unpack(cls, data: bytes) -> "Described | None":
        if len(data) < _DESCRIBED.size:
            return None
        fd, nature, family, kind, ours, theirs, inode = _DESCRIBED.unpack_from(data)
        rest = data[_DESCRIBED.size :]
        return cls(fd, nature, family, kind, inode, rest[:ours], rest[ours : ours + theirs], rest[ours + theirs :])


class Who(NamedTuple):
    """The calling process, where a log has no clone and no execve to tell of it."""

    parent: int  # or 0
    uid: int  # the effective one, or -1
    new: bool  # it is not the process that had this pid before
    program: bytes

    def pack(self) -> bytes:
        return WHO.pack(*self[:3]) + self.program


def who_in(record: Record) -> Who | None:
    data = record.parts.get((Part.WHO, 0), b"")
    return Who._make((*WHO.unpack_from(data), data[WHO.size :])) if len(data) >= WHO.size else None


def pack_passed(fds: Sequence[int]) -> bytes:
    """A control message of SCM_RIGHTS."""
    return _RIGHTS.pack(_RIGHTS.size + 4 * len(fds), 1, 1) + struct.pack(f"<{len(fds)}i", *fds)


def passed_in(record: Record) -> Iterator[int]:
    for (tag, _), data in record.parts.items():
        if tag == Part.CONTROL and len(data) % 4 == 0:
            yield from (fd for (fd,) in struct.iter_unpack("<i", data[_RIGHTS.size :]))


def pack_cut(size: int, pieces: Iterable[tuple[int, bytes]] = ()) -> bytes:
    """For data of which the DATA part is only the start: its whole size, and what else is known, by offset."""
    return _SIZE.pack(size) + b"".join(_PIECE.pack(offset, len(piece)) + piece for offset, piece in pieces)


def message_size(record: Record, index: int) -> int:
    cut = record.parts.get((Part.CUT, index), b"")
    return _SIZE.unpack_from(cut)[0] if len(cut) >= _SIZE.size else len(record.parts.get((Part.DATA, index), b""))


def later_pieces(record: Record, index: int) -> Iterator[tuple[int, bytes]]:
    cut, at, end = record.parts.get((Part.CUT, index), b""), _SIZE.size, 0
    while at + _PIECE.size <= len(cut):
        offset, size = _PIECE.unpack_from(cut, at)
        if offset < end:  # each would cost a shift of all the others
            return
        at, end = at + _PIECE.size + size, offset + size
        yield offset, cut[at - size : at]
