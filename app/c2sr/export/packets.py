"""Made-up IP, TCP and UDP headers around recorded bytes. No IO."""

import struct
from collections.abc import Iterator
from socket import IPPROTO_TCP, IPPROTO_UDP
from typing import NamedTuple

from c2sr.model.content import Content

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
SEGMENT_BYTES = 32_768
MAX_DATAGRAM_BYTES = 65_507
_HOPS, _DONT_FRAGMENT, _WINDOW = 64, 0x4000, 0xFFFF
# The largest window, so that no analyser finds it full for lack of acknowledgements.
_SYN_OPTIONS = struct.pack("!BBHBBBB", 2, 4, SEGMENT_BYTES, 1, 3, 3, 14)


class Side(NamedTuple):
    address: bytes
    port: int


class Packet(NamedTuple):
    data: bytes
    missing: int = 0  # the bytes at its end that are not known, and so not captured


def checksum(data: bytes) -> int:
    """The sum of 16-bit words in ones' complement is the whole number's remainder by 0xFFFF."""
    return -int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF


def _in_ip(source: Side, target: Side, protocol: int, payload: bytes, sum_at: int, missing: int) -> Packet:
    """A checksum over unknown bytes stays zero."""
    size, addresses = len(payload) + missing, source.address + target.address
    if not missing:
        own = checksum(addresses + struct.pack("!HH", protocol, size) + payload)
        own = own or (0xFFFF if protocol == IPPROTO_UDP else 0)  # to UDP, zero says that there is none
        payload = payload[:sum_at] + own.to_bytes(2) + payload[sum_at + 2 :]
    if len(source.address) == 16:
        return Packet(struct.pack("!IHBB", 6 << 28, size, protocol, _HOPS) + addresses + payload, missing)
    head = struct.pack("!BBHHHBB", 0x45, 0, 20 + size, 0, _DONT_FRAGMENT, _HOPS, protocol)
    return Packet(head + checksum(head + addresses).to_bytes(2) + addresses + payload, missing)


def datagram(source: Side, target: Side, content: Content) -> Packet:
    """It is captured up to its first unknown byte."""
    size = min(content.size, MAX_DATAGRAM_BYTES)
    data = content.head(size)
    head = struct.pack("!HHHH", source.port, target.port, 8 + size, 0)
    return _in_ip(source, target, IPPROTO_UDP, head + data, 6, size - len(data))


def _segments(content: Content) -> Iterator[tuple[int, bytes, int]]:
    """Each with its offset, its known bytes, and how many unknown ones follow them.

    A long unknown run gets a segment at each end. Those between are missing, so that its length costs nothing.
    """
    known = content.known()
    runs = known if known and known[0][0] == 0 else [(0, 0), *known]
    for (start, end), following in zip(runs, [*(each[0] for each in runs[1:]), content.size], strict=True):
        at = start
        for at in range(start, max(end, start + 1), SEGMENT_BYTES):
            data = content.read(at, min(at + SEGMENT_BYTES, end))
            yield at, data, min(following - at, SEGMENT_BYTES) - len(data)
        if at + SEGMENT_BYTES < following:
            last = max(at + SEGMENT_BYTES, following - SEGMENT_BYTES)
            yield last, b"", following - last


class Stream:
    """One connection of TCP. Its methods take whether the client is the sender."""

    def __init__(self, client: Side, server: Side, first_number: int) -> None:
        self._sides, self._first = {True: client, False: server}, first_number
        self._next = {True: 0, False: 0}

    def _packet(self, client: bool, flags: int, number: int, data: bytes = b"", missing: int = 0) -> Packet:
        source, target, options = self._sides[client], self._sides[not client], _SYN_OPTIONS * bool(flags & SYN)
        numbers = (self._first + number) % 2**32, (self._first + self._next[not client]) % 2**32 * bool(flags & ACK)
        head = struct.pack(
            "!HHIIBBHHH", source.port, target.port, *numbers, (20 + len(options)) << 2, flags, _WINDOW, 0, 0
        )
        return _in_ip(source, target, IPPROTO_TCP, head + options + data, 16, missing)

    def signal(self, client: bool, flags: int) -> Packet:
        packet = self._packet(client, flags, self._next[client])
        self._next[client] += bool(flags & (SYN | FIN))
        return packet

    def carry(self, client: bool, content: Content) -> Iterator[Packet]:
        for offset, data, missing in _segments(content):
            yield self._packet(client, PSH | ACK, self._next[client] + offset, data, missing)
        self._next[client] += content.size
