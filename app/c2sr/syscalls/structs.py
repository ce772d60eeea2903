"""The kernel's structures on x86-64, as values."""

import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from c2sr.text import decode

AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
AT_SYMLINK_FOLLOW = 0x400

_STAT = struct.Struct("<3Q3I4xQ9q24x")
_STATX = struct.Struct("<IIQ3IH2x4Q" + "qI4x" * 4 + "4I112x")
_STATX_BASIC_FIELDS = 0x7FF
_DIRENT = struct.Struct("<QqHB")
_SECOND = 10**9
STAT_BYTES = _STAT.size


def signed(value: int, bits: int = 32) -> int:
    value &= (1 << bits) - 1
    return value - (1 << bits) if value >> (bits - 1) else value


class Stat(NamedTuple):
    device: int
    inode: int
    links: int
    mode: int
    uid: int
    gid: int
    rdev: int
    size: int
    block_size: int
    blocks: int
    atime: int
    mtime: int
    ctime: int

    @property
    def type(self) -> int:
        return self.mode & 0o170000

    @property
    def identity(self) -> tuple[int, int]:
        return self.device, self.inode

    @property
    def version(self) -> tuple[int, ...]:
        """Equal for as long as nobody changes the file."""
        return self.device, self.inode, self.size, self.mtime, self.ctime

    @classmethod
    def of(cls, s: os.stat_result) -> "Stat":
        identity = s.st_dev, s.st_ino, s.st_nlink, s.st_mode, s.st_uid, s.st_gid, s.st_rdev
        return cls(*identity, s.st_size, s.st_blksize, s.st_blocks, s.st_atime_ns, s.st_mtime_ns, s.st_ctime_ns)

    @classmethod
    def unpack(cls, data: bytes) -> "Stat":
        """Reads a struct stat or a struct statx."""
        if len(data) == _STATX.size:
            _, block_size, _, links, uid, gid, mode, inode, size, blocks, _, *rest = _STATX.unpack(data)
            atime, _, ctime, mtime = (rest[i] * _SECOND + rest[i + 1] for i in range(0, 8, 2))
            rdev, device = (os.makedev(rest[i] & 0x7FFFFFFF, rest[i + 1] & 0x7FFFFFFF) for i in (8, 10))
            return cls(device, inode, links, mode, uid, gid, rdev, size, block_size, blocks, atime, mtime, ctime)
        fields = _STAT.unpack(data)
        times = fields[10] * _SECOND + fields[11], fields[12] * _SECOND + fields[13], fields[14] * _SECOND + fields[15]
        return cls._make(fields[:10] + times)

    def pack(self) -> bytes:
        return _STAT.pack(
            *self[:10], *divmod(self.atime, _SECOND), *divmod(self.mtime, _SECOND), *divmod(self.ctime, _SECOND)
        )

    def pack_statx(self) -> bytes:
        times = (part for time in (self.atime, 0, self.ctime, self.mtime) for part in divmod(time, _SECOND))
        devices = (part(device) for device in (self.rdev, self.device) for part in (os.major, os.minor))
        head = _STATX_BASIC_FIELDS, self.block_size, 0, self.links, self.uid, self.gid, self.mode
        return _STATX.pack(*head, self.inode, self.size, self.blocks, 0, *times, *devices)


NO_STAT = Stat._make([0] * len(Stat._fields))


class Address(NamedTuple):
    family: int
    host: str  # for a Unix socket its path, or @ and its abstract name
    port: int = 0

    def __str__(self) -> str:
        if self.family == socket.AF_INET6:
            return f"[{self.host}]:{self.port}"
        return f"{self.host}:{self.port}" if self.family == socket.AF_INET else self.host

    @property
    def is_internet(self) -> bool:
        return self.family in (socket.AF_INET, socket.AF_INET6)

    @classmethod
    def unpack(cls, data: bytes | None) -> "Address | None":
        """IPv4 addresses that are mapped into IPv6 come back as IPv4: they are the same peer."""
        if not data or len(data) < 2:
            return None
        family, port = int.from_bytes(data[:2], "little"), int.from_bytes(data[2:4])
        if family == socket.AF_INET and len(data) >= 8:
            return cls(family, socket.inet_ntop(family, data[4:8]), port)
        if family == socket.AF_INET6 and len(data) >= 24:
            if data[8:20] == bytes(10) + b"\xff\xff":
                return cls(socket.AF_INET, socket.inet_ntop(socket.AF_INET, data[20:24]), port)
            return cls(family, socket.inet_ntop(family, data[8:24]), port)
        if family == socket.AF_UNIX:
            return cls(family, decode(b"@" + data[3:] if data[2:3] == b"\0" else data[2:].partition(b"\0")[0]))
        return cls(family, "")


class FolderEntry(NamedTuple):
    name: bytes
    type: int  # as in st_mode, or 0 if the file system does not say
    packed: bytes


def folder_entries(data: bytes) -> Iterator[FolderEntry]:
    """Reads what getdents64 stored."""
    at = 0
    while at < len(data):
        _, _, length, kind = _DIRENT.unpack_from(data, at)
        if length <= _DIRENT.size:
            raise ValueError("a folder entry without a name")
        packed = data[at : at + length]
        yield FolderEntry(packed[_DIRENT.size :].partition(b"\0")[0], kind << 12, packed)
        at += length


def strings(data: bytes | None) -> list[bytes]:
    """Reads NUL-ended strings, such as an execve's arguments."""
    return data.split(b"\0")[:-1] if data else []
