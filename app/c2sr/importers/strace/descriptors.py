"""Socket addresses, and what -y and -yy say of a descriptor."""

import re
import socket
import struct

from c2sr.importers.strace.syntax import STRING, fields, integer, number, unescape, whole_string
from c2sr.trace.logged import Described, Nature

_DELETED = b" (deleted)"
_DEVICE = re.compile(rb"<(?:char|block) \d+:\d+>\Z")
_ENDS = re.compile(rb"(\[[^\]]+\]|[\da-f.:]+):(\d{1,5})(?:->(\[[^\]]+\]|[\da-f.:]+):(\d{1,5}))?")
_UNIX = re.compile(rb"(\d{1,19})(?:->\d+)?(?:,(@?" + STRING + rb"))?")
_QUOTED = re.compile(STRING)
_PORT = re.compile(rb"htons\((\d{1,5})\)")
_SOCKETS = {
    b"TCP": (socket.AF_INET, socket.SOCK_STREAM),
    b"UDP": (socket.AF_INET, socket.SOCK_DGRAM),
    b"TCPv6": (socket.AF_INET6, socket.SOCK_STREAM),
    b"UDPv6": (socket.AF_INET6, socket.SOCK_DGRAM),
    b"UNIX": (socket.AF_UNIX, 0),
    b"UNIX-STREAM": (socket.AF_UNIX, socket.SOCK_STREAM),
    b"NETLINK": (socket.AF_NETLINK, socket.SOCK_RAW),
    **dict.fromkeys((b"socket", b"RAW", b"RAWv6", b"PING", b"PINGv6", b"PACKET", b"SCTP", b"MPTCP"), (0, 0)),
}
_MAX_PATH_BYTES = 108


def _internet(family: int, host: bytes, port: int) -> bytes:
    if len(host) != (4 if family == socket.AF_INET else 16) or port > 0xFFFF:
        return b""
    head = struct.pack("<H", family) + port.to_bytes(2)
    return head + host + bytes(8) if family == socket.AF_INET else head + bytes(4) + host + bytes(4)


def _host(family: int, text: bytes) -> bytes:
    try:
        return socket.inet_pton(family, text.decode())
    except (OSError, ValueError):
        return b""


def _unix(text: bytes) -> bytes:
    name = whole_string(text.removeprefix(b"@"))
    if text and (name is None or len(name) > _MAX_PATH_BYTES):
        return b""
    return struct.pack("<H", socket.AF_UNIX) + b"\0" * text.startswith(b"@") + (name or b"")


def _quoted(text: bytes) -> bytes:
    return (whole_string(found[0]) if (found := _QUOTED.search(text)) else None) or b""


def address(text: bytes | None) -> bytes:
    """A struct sockaddr, or nothing."""
    told = fields(text)
    family = number(told.get(b"sa_family"))
    if family == socket.AF_UNIX:
        return _unix(told.get(b"sun_path") or told.get(b"path") or b"")
    if family not in (socket.AF_INET, socket.AF_INET6):
        return b"" if family is None else struct.pack("<H", family & 0xFFFF)
    written = told.get(b"sin_port") or told.get(b"sin6_port") or b""
    named, raw = _PORT.search(written), _quoted(written)
    if not named and len(raw) != 2:
        return b""
    written = told.get(b"sin_addr") or told.get(b"sin6_addr") or next((k for k in told if b"inet_pton" in k), b"")
    host = _quoted(written) if written.startswith(b'"') else _host(family, _quoted(written))
    return _internet(family, host, int(named[1]) if named else int.from_bytes(raw))


def _socket(fd: int, family: int, kind: int, text: bytes) -> Described:
    told = Described(fd, Nature.SOCKET, family, kind)
    if family in (socket.AF_INET, socket.AF_INET6) and (ends := _ENDS.fullmatch(text)):
        local, peer = (
            _internet(family, _host(family, ends[i].strip(b"[]")), int(ends[i + 1])) if ends[i] else b"" for i in (1, 3)
        )
        return told._replace(local=local, peer=peer)
    if found := _UNIX.fullmatch(text):
        local = _unix(found[2]) if found[2] else b""
        return told._replace(inode=int(found[1]), local=local, peer=_unix(b"") if local and b"->" in text else b"")
    return told


def described(fd: int, note: bytes) -> Described | None:
    """`note` is what follows the number's <."""
    inner, closed, after = note.rpartition(b">")
    if not closed:
        return None
    device = _DEVICE.search(inner)
    if inner.startswith((b"/", b"\\x2f")):
        path = unescape(inner[: device.start()] if device else inner)
        if path is None or b"\0" in path:
            return None
        nature = Nature.DEVICE if device and b"char" in device[0] else Nature.FILE
        return Described(fd, nature, path=path + _DELETED * after.startswith(b"(deleted)"))
    name, _, rest = ((unescape(inner) or b"") if inner.startswith(b"\\x") else inner).partition(b":")
    rest = rest.removeprefix(b"[").removesuffix(b"]")
    if name == b"pipe":
        return Described(fd, Nature.PIPE, inode=abs(integer(rest) or 0) % (1 << 64))
    return _socket(fd, *_SOCKETS[name], rest) if name in _SOCKETS else Described(fd, Nature.OTHER)


def descriptor(text: bytes) -> tuple[int, bytes]:
    """Its number, which is -1 if it cannot be read, and its note."""
    written, _, note = text.partition(b"<")
    fd = number(written)
    return fd if fd is not None and -(1 << 31) <= fd < 1 << 31 else -1, note
