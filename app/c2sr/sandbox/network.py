"""Sets up the sandbox's network: one loopback device, on which every address is local."""

import contextlib
import os
import socket
import struct
from collections.abc import Iterable

_LOOPBACK = 1
_NEW_LINK, _NEW_ADDRESS, _NEW_ROUTE = 16, 20, 24
_REQUEST, _ACKNOWLEDGE, _CREATE = 0x1, 0x4, 0x400
_UP = 1
_ADDRESS, _LOCAL_ADDRESS, _NO_DUPLICATE_CHECK = 1, 2, 2
_LOCAL_TABLE, _BOOT_PROTOCOL, _HOST_SCOPE, _LOCAL_ROUTE = 255, 3, 254, 2
_ROUTE_DEVICE, _ROUTE_SOURCE = 4, 7


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("<HH", 4 + len(value), kind) + value


def _ask(netlink: socket.socket, kind: int, body: bytes) -> None:
    flags = _REQUEST | _ACKNOWLEDGE | (_CREATE if kind != _NEW_LINK else 0)
    netlink.send(struct.pack("<IHHII", 16 + len(body), kind, flags, 0, 0) + body)
    if error := -struct.unpack_from("<i", netlink.recv(4096), 16)[0]:
        raise OSError(error, os.strerror(error))


def _route_everything(netlink: socket.socket, family: int, source: bytes) -> None:
    head = struct.pack("<8BI", family, 0, 0, 0, _LOCAL_TABLE, _BOOT_PROTOCOL, _HOST_SCOPE, _LOCAL_ROUTE, 0)
    device = _attribute(_ROUTE_DEVICE, _LOOPBACK.to_bytes(4, "little"))
    _ask(netlink, _NEW_ROUTE, head + device + _attribute(_ROUTE_SOURCE, source))


def raise_loopback(netlink: socket.socket) -> None:
    _ask(netlink, _NEW_LINK, struct.pack("<BxHiII", socket.AF_UNSPEC, 0, _LOOPBACK, _UP, _UP))


def configure(netlink: socket.socket, own_addresses: Iterable[bytes]) -> None:
    """`own_addresses` are the recorded host's: by them, libc decides which kinds of name to look up."""
    raise_loopback(netlink)
    sources = {4: socket.inet_aton("127.0.0.1"), 16: socket.inet_pton(socket.AF_INET6, "::1")}
    for address in own_addresses:
        family = socket.AF_INET if len(address) == 4 else socket.AF_INET6
        head = struct.pack("<4BI", family, 8 * len(address), _NO_DUPLICATE_CHECK, 0, _LOOPBACK)
        with contextlib.suppress(OSError):  # it is there already, or this kernel has no IPv6
            _ask(netlink, _NEW_ADDRESS, head + _attribute(_LOCAL_ADDRESS, address) + _attribute(_ADDRESS, address))
            if len(address) == 4 and address[0] != 127:
                sources[4] = address
    _route_everything(netlink, socket.AF_INET, sources[4])
    with contextlib.suppress(OSError):
        _route_everything(netlink, socket.AF_INET6, sources[16])


def addresses_in(replies: bytes) -> list[bytes]:
    """The interface addresses in what a program received over netlink."""
    found, at = [], 0
    while at + 24 <= len(replies):
        length, kind = struct.unpack_from("<IH", replies, at)
        inner, end = at + 24, min(at + length, len(replies))
        attributes = {}
        while kind == _NEW_ADDRESS and inner + 4 <= end:
            size, tag = struct.unpack_from("<HH", replies, inner)
            attributes[tag] = replies[inner + 4 : inner + size]
            inner += max(4, size + 3 & ~3)
        address = attributes.get(_LOCAL_ADDRESS) or attributes.get(_ADDRESS, b"")
        if len(address) in (4, 16):
            found.append(address)
        at += max(16, length + 3 & ~3)
    return found
