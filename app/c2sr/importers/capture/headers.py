"""From a frame to what its IP packet carries."""

from collections.abc import Mapping
from typing import NamedTuple

import dpkt
from dpkt import ethernet, ip, ip6, pcap

from c2sr.importers.capture.files import MAX_PACKET_BYTES, NO_LINK, Packet
from c2sr.importers.times import LATEST

# The size of a link's header, and where in it the type of its payload is.
_TYPED = {pcap.DLT_EN10MB: (14, 12), pcap.DLT_LINUX_SLL: (16, 14), pcap.DLT_LINUX_SLL2: (20, 0)}
_RAW = 101, 12, 14  # as files should have it, and as some systems write it. dpkt has only this system's
_LOOP = 108
_BARE = dict.fromkeys((*_RAW, pcap.DLT_IPV4, pcap.DLT_IPV6), 0) | {pcap.DLT_NULL: 4, _LOOP: 4}
_BY_VERSION = {4: ethernet.ETH_TYPE_IP, 6: ethernet.ETH_TYPE_IP6}
_TAGS = ethernet.ETH_TYPE_8021Q, ethernet.ETH_TYPE_8021AD, ethernet.ETH_TYPE_QINQ1, ethernet.ETH_TYPE_QINQ2
_EXTENSIONS = ip.IP_PROTO_HOPOPTS, ip.IP_PROTO_ROUTING, ip.IP_PROTO_DSTOPTS, ip.IP_PROTO_AH
_MAX_NESTED = 16  # tags, or extension headers
_LAST_LENGTH = 1500  # a type up to this is IEEE 802.3's length
_LINK_NAMES = {0x806: "ARP", 0x8847: "MPLS", 0x8863: "PPPoE", 0x8864: "PPPoE", 0x888E: "EAPOL", 0x88CC: "LLDP"}
_IP_NAMES = {1: "ICMP", 2: "IGMP", 4: "IP in IP", 41: "IPv6 in IP", 47: "GRE", 50: "ESP", 58: "ICMPv6", 132: "SCTP"}


class NotUnderstood(Exception):
    """Says why."""


class OtherProtocol(Exception):
    """Names it."""


class Carried(NamedTuple):
    source: bytes
    target: bytes
    protocol: int
    data: bytes  # the start that was captured
    size: int
    id: int  # or 0
    place: bytes  # the link's header
    offset: int = 0  # of a fragment
    more: bool = False


class _IP(ip.IP):  # type: ignore[misc]
    _protosw: Mapping[int, type] = {}  # or dpkt would go into tunnels without end, and into first fragments


def _without_link(packet: Packet) -> tuple[int, int]:
    """The payload's type, and where it starts."""
    data = packet.data
    if packet.link in _BARE and len(data) > (start := _BARE[packet.link]):
        if data[start] >> 4 not in _BY_VERSION:
            raise NotUnderstood("it is neither IPv4 nor IPv6")
        return _BY_VERSION[data[start] >> 4], start
    if packet.link not in _TYPED and packet.link not in _BARE:
        raise NotUnderstood(
            "its interface is not declared" if packet.link == NO_LINK else f"the link type {packet.link} is not known"
        )
    start, at = _TYPED.get(packet.link, (len(data) + 1, 0))
    for _ in range(_MAX_NESTED):
        if len(data) < start:
            raise dpkt.NeedData
        if (kind := int.from_bytes(data[at : at + 2])) not in _TAGS:
            break
        start, at = start + 4, start + 2
    return kind, start


def _ip4(data: bytes, size: int, place: bytes) -> Carried:
    head = _IP(data)
    size = (head.len or size) - 4 * head.hl  # an interface that cuts segments up by itself fills the length in later
    if head.v != 4 or size < 0:
        raise dpkt.UnpackError
    return Carried(head.src, head.dst, head.p, head.data, size, head.id, place, 8 * head.offset, bool(head.mf))


def past_extensions(found: Carried) -> Carried:
    for _ in range(_MAX_NESTED):
        if found.protocol not in _EXTENSIONS:
            break
        if len(found.data) < 2:
            raise dpkt.NeedData
        size = 8 + found.data[1] * (4 if found.protocol == ip.IP_PROTO_AH else 8)
        if size > found.size:
            raise dpkt.UnpackError
        found = found._replace(protocol=found.data[0], data=found.data[size:], size=found.size - size)
    return found


def _ip6(data: bytes, size: int, place: bytes) -> Carried:
    head = ip6.IP6()
    dpkt.Packet.unpack(head, data)  # its own would take a later fragment's bytes for more headers
    if head.v != 6:
        raise dpkt.UnpackError
    size = head.plen or size - head.__hdr_len__
    found = past_extensions(Carried(head.src, head.dst, head.nxt, head.data[:size], size, 0, place))
    if found.protocol != ip.IP_PROTO_FRAGMENT:
        return found
    part = ip6.IP6FragmentHeader(found.data)
    rest = found.data[8:], found.size - 8
    return Carried(head.src, head.dst, part.nxt, *rest, part.id, place, 8 * part.frag_off, bool(part.m_flag))


def carried_by(packet: Packet) -> Carried:
    """Raises NotUnderstood, OtherProtocol, or dpkt's UnpackError."""
    if not 0 <= packet.time < LATEST:
        raise NotUnderstood("its time is not between 1970 and 2116")
    if (size := max(packet.size, len(packet.data))) > MAX_PACKET_BYTES:
        raise NotUnderstood(f"it has {size:,} bytes, and the limit is {MAX_PACKET_BYTES:,}")
    kind, start = _without_link(packet)
    if kind not in _BY_VERSION.values():
        raise OtherProtocol(_LINK_NAMES.get(kind, f"EtherType {kind:#06x}" if kind > _LAST_LENGTH else "no EtherType"))
    return (_ip4 if kind == ethernet.ETH_TYPE_IP else _ip6)(packet.data[start:], size - start, packet.data[:start])


def other_protocol(number: int) -> OtherProtocol:
    return OtherProtocol(_IP_NAMES.get(number, f"IP protocol {number}"))
