"""The packets of pcap and pcapng files.

dpkt's readers give neither a packet's length on the wire nor its interface, and take all times for the first one's.
"""

import heapq
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dpkt import pcap, pcapng

from c2sr.errors import Error
from c2sr.importers.sources import MAX_LINES, LogFile
from c2sr.importers.times import SECOND

MAX_PACKET_BYTES = 1 << 20  # segmentation offload makes up to half of that
MAX_BLOCK_BYTES = 64 << 20
MAX_INTERFACES = 65_536
MAX_FILES_AT_ONCE = 256
NO_LINK = -1
MADE_UP = b"c2sr (made-up headers)"  # the name of the interface in an export
_STATISTICS, _SECRETS = 5, 10  # types of blocks
_DROPS = 5, 7  # options of the statistics: by the interface, and by the system
_TLS_KEYS = 0x544C534B
_SECTION = pcapng.PCAPNG_BT_SHB.to_bytes(4)
_ORDERS = {pcapng.BYTE_ORDER_MAGIC.to_bytes(4, "little"): "<", pcapng.BYTE_ORDER_MAGIC.to_bytes(4, "big"): ">"}
_PACKET_HEADS = {pcapng.PCAPNG_BT_EPB: "IIIII", pcapng.PCAPNG_BT_PB: "H2xIIII"}


class Packet(NamedTuple):
    time: int
    log: LogFile
    number: int  # from 1, as Wireshark counts
    interface: int
    link: int
    data: bytes
    size: int  # on the wire


@dataclass
class Extras:
    """What files hold besides packets."""

    on_keys: Callable[[bytes], None] = lambda _: None
    dropped: int = 0
    timeless: int = 0
    is_export: bool = False


@dataclass
class _Interface:
    link: int = NO_LINK
    snap: int = 0
    ticks: int = 10**6  # in a second
    offset: int = 0
    dropped: int = 0


class _Damage(Exception):
    pass


class _Bytes:
    def __init__(self, log: LogFile) -> None:
        self._blocks, self._held, self._at = log.blocks(), b"", 0

    def _holds(self, size: int) -> bool:
        parts, held = [self._held[self._at :]], len(self._held) - self._at
        while held < size and (block := next(self._blocks, b"")):
            parts.append(block)
            held += len(block)
        self._held, self._at = b"".join(parts), 0
        return held >= size

    def has_more(self) -> bool:
        return self._at < len(self._held) or self._holds(1)

    def take(self, size: int) -> bytes:
        if self._at + size > len(self._held) and not self._holds(size):
            raise _Damage("it is cut off")
        self._at += size
        return self._held[self._at - size : self._at]


def _pcap(log: LogFile, source: _Bytes) -> Iterator[Packet]:
    head = source.take(24)
    order = ">" if head[0] == pcap.TCPDUMP_MAGIC >> 24 else "<"
    magic, link = struct.unpack(order + "I16xI", head)
    record = struct.Struct(order + "IIII" + "8x" * (magic == pcap.MODPCAP_MAGIC))
    tick, link = 1 if magic == pcap.TCPDUMP_MAGIC_NANO else 1000, link & 0xFFFF  # the rest tells of a frame's checksum
    while source.has_more():
        seconds, ticks, kept, size = record.unpack(source.take(record.size))
        if kept > MAX_PACKET_BYTES:
            raise _Damage(f"it declares a packet of {kept:,} bytes, and the limit is {MAX_PACKET_BYTES:,}")
        yield Packet(seconds * SECOND + ticks * tick, log, log.lines + 1, 0, link, source.take(kept), size)


def _options(order: str, data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 4 <= len(data):
        code, size = struct.unpack_from(order + "HH", data, at)
        if code == pcapng.PCAPNG_OPT_ENDOFOPT:
            return
        yield code, data[at + 4 : at + 4 + size]
        at += 4 + size + -size % 4


def _interface(order: str, body: bytes) -> _Interface:
    made = _Interface(*struct.unpack_from(order + "H2xI", body))
    for code, value in _options(order, body[8:]):
        if code == pcapng.PCAPNG_OPT_IF_TSRESOL:
            (power,) = struct.unpack("B", value)
            made.ticks = (2 if power & 0x80 else 10) ** (power & 0x7F)
        elif code == pcapng.PCAPNG_OPT_IF_TSOFFSET:
            made.offset = struct.unpack(order + "q", value)[0] * SECOND
    return made


def _blocks(source: _Bytes) -> Iterator[tuple[str, int, bytes]]:
    """Each one's byte order, type and body."""
    order = "<"
    while source.has_more():
        head = source.take(12)
        if head.startswith(_SECTION) and not (order := _ORDERS.get(head[8:], "")):
            raise _Damage("a section has no byte order")
        kind, size = struct.unpack_from(order + "II", head)
        if size < len(head) or size % 4 or size > MAX_BLOCK_BYTES:
            raise _Damage(f"it declares a block of {size:,} bytes")
        rest = head[8:] + source.take(size - len(head))
        if rest[-4:] != head[4:8]:
            raise _Damage("a block's two lengths differ")
        yield order, kind, rest[:-4]


def _pcapng(log: LogFile, source: _Bytes, extras: Extras) -> Iterator[Packet]:
    interfaces: dict[int, _Interface] = {}
    time, undeclared = 0, _Interface()
    for order, kind, body in _blocks(source):
        if layout := _PACKET_HEADS.get(kind):
            number, high, low, kept, size = struct.unpack_from(order + layout, body)
            if 20 + kept > len(body):
                raise _Damage("a packet is longer than its block")
            interface = interfaces.get(number, undeclared)
            time = (high << 32 | low) * SECOND // interface.ticks + interface.offset
            yield Packet(time, log, log.lines + 1, number, interface.link, body[20 : 20 + kept], size)
        elif kind == pcapng.PCAPNG_BT_SPB:
            (size,), interface = struct.unpack_from(order + "I", body), interfaces.get(0, undeclared)
            extras.timeless += 1
            yield Packet(
                time, log, log.lines + 1, 0, interface.link, body[4:][: min(size, interface.snap or size)], size
            )
        elif kind == pcapng.PCAPNG_BT_SHB:
            if (version := struct.unpack_from(order + "4xH", body)[0]) != pcapng.PCAPNG_VERSION_MAJOR:
                raise _Damage(f"a section has the unknown version {version}")
            interfaces = {}
        elif kind == pcapng.PCAPNG_BT_IDB:
            if len(interfaces) >= MAX_INTERFACES:
                raise _Damage(f"a section has more than {MAX_INTERFACES:,} interfaces, which is the limit")
            interfaces[len(interfaces)] = _interface(order, body)
            extras.is_export |= (pcapng.PCAPNG_OPT_IF_NAME, MADE_UP) in _options(order, body[8:])
        elif kind == _STATISTICS:
            interface = interfaces.get(struct.unpack_from(order + "I", body)[0], undeclared)
            counts = (value for code, value in _options(order, body[12:]) if code in _DROPS)
            dropped = max(sum(struct.unpack(order + "Q", value)[0] for value in counts), interface.dropped)
            extras.dropped, interface.dropped = extras.dropped + dropped - interface.dropped, dropped
        elif kind == _SECRETS:
            sort, size = struct.unpack_from(order + "II", body)
            if sort == _TLS_KEYS:
                extras.on_keys(body[8 : 8 + size])


def _packets(log: LogFile, extras: Extras) -> Iterator[Packet]:
    """Up to any damage, which becomes the file's flaw."""
    log.lines, log.flaw, source = 0, "", _Bytes(log)
    try:
        for packet in _pcapng(log, source, extras) if log.format == "pcapng" else _pcap(log, source):
            log.lines += 1
            if log.lines > MAX_LINES:
                raise Error(f"{log.path} has more than {MAX_LINES:,} packets, which is the limit")
            yield packet
    except (_Damage, struct.error) as error:
        why = error if isinstance(error, _Damage) else "a block is malformed"
        log.flaw = log.flaw or (f"after packet {log.lines:,}, {why}" if log.lines else f"before any packet, {why}")


def _start(log: LogFile) -> int:
    first = next(_packets(log, Extras()), None)
    log.done = 0
    return first.time if first else 0


def packets(logs: list[LogFile], extras: Extras) -> Iterator[Packet]:
    """Each file's in their order, and the files woven together by time. One is opened only when its time has come."""
    waiting = sorted(((_start(log), log.number, log) for log in logs), reverse=True)
    heap: list[tuple[int, int, Packet, Iterator[Packet]]] = []
    while waiting or heap:
        if waiting and (not heap or waiting[-1][0] <= heap[0][0]):
            rest = _packets(waiting.pop()[2], extras)
        else:
            _, _, packet, rest = heapq.heappop(heap)
            yield packet
        if not (heap or waiting):
            yield from rest
        elif following := next(rest, None):
            heapq.heappush(heap, (following.time, following.log.number, following, rest))
        if len(heap) > MAX_FILES_AT_ONCE:
            raise Error(f"more than {MAX_FILES_AT_ONCE} of the captures cover the same moment, which is the limit")
