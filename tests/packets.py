"""Captures with the mishaps that a loopback never has."""

import struct
from socket import AF_INET, AF_INET6, inet_pton

from dpkt.tcp import TH_ACK, TH_FIN, TH_SYN

START = 1_700_000_000 * 10**9
CLIENT, SERVER = ("192.0.2.1", 40_000), ("192.0.2.2", 80)
CLIENT6, SERVER6 = ("2001:db8::1", 40_000), ("2001:db8::2", 80)


def ip(source, target, protocol, data, id=0, offset=0, more=False, length=None):
    if ":" not in source:
        size, hosts = 20 + len(data) if length is None else length, (inet_pton(AF_INET, h) for h in (source, target))
        return struct.pack(">BxHHHBB2x4s4s", 0x45, size, id, more << 13 | offset // 8, 64, protocol, *hosts) + data
    if offset or more:
        protocol, data = 44, struct.pack(">BxHI", protocol, offset | more, id) + data
    size, hosts = len(data) if length is None else length, (inet_pton(AF_INET6, h) for h in (source, target))
    return struct.pack(">B3xHBB16s16s", 0x60, size, protocol, 64, *hosts) + data


def datagram(data, source=CLIENT, target=SERVER):
    return struct.pack(">HHH2x", source[1], target[1], 8 + len(data)) + data


def udp(data, source=CLIENT, target=SERVER, **options):
    return ip(source[0], target[0], 17, datagram(data, source, target), **options)


class Connection:
    """Side 0 is the client."""

    def __init__(self, client=CLIENT, server=SERVER, numbers=(1000, 9000)):
        self.ends, self.numbers, self.sizes = (client, server), numbers, [0, 0]

    def segment(self, side, start, data=b"", flags=TH_ACK, **options):
        source, target = self.ends[side], self.ends[1 - side]
        numbers = (self.numbers[side] + 1 + start, self.numbers[1 - side] + 1 + self.sizes[1 - side])
        head = struct.pack(">HHIIBBH4x", source[1], target[1], *(n % 2**32 for n in numbers), 0x50, flags, 999)
        return ip(source[0], target[0], 6, head + data, **options)

    def open(self):
        return [self.segment(0, -1, flags=TH_SYN), self.segment(1, -1, flags=TH_SYN | TH_ACK), self.segment(0, 0)]

    def say(self, side, data, **options):
        self.sizes[side] += len(data)
        return self.segment(side, self.sizes[side] - len(data), data, **options)

    def close(self):
        return [self.segment(side, self.sizes[side], flags=TH_FIN | TH_ACK) for side in (0, 1)]

    def whole(self, request, reply):
        return [*self.open(), self.say(0, request), self.say(1, reply), *self.close()]


def pcap(frames, link=101, order="<", magic=0xA1B2C3D4, snap=1 << 18, first=0, step=1):
    """The frames are `step` milliseconds apart."""
    data = [struct.pack(order + "IHH8xII", magic, 2, 4, snap, link)]
    for number, frame in enumerate(frames):
        seconds, rest = divmod(START + (first + number * step) * 10**6, 10**9)
        ticks, kept = rest if magic == 0xA1B23C4D else rest // 1000, frame[:snap]
        data += struct.pack(order + "4I", seconds, ticks, len(kept), len(frame)), bytes(8 * (magic == 0xA1B2CD34)), kept
    return b"".join(data)


class Section:
    """Makes the blocks of pcapng."""

    def __init__(self, order="<"):
        self.order = order
        self.head = self.block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1)

    def block(self, kind, layout, *values, data=b""):
        body = struct.pack(self.order + layout, *values) + data + bytes(-len(data) % 4)
        size = struct.pack(self.order + "I", len(body) + 12)
        return struct.pack(self.order + "I", kind) + size + body + size

    def interface(self, link=101, resolution=6, offset=0):
        return self.block(1, "H2xI HHB3x HHq", link, 0, 9, 1, resolution, 14, 8, offset)

    def packet(self, frame, ticks=START // 1000, interface=0):
        return self.block(6, "5I", interface, *divmod(ticks, 2**32), len(frame), len(frame), data=frame)

    def secrets(self, text):
        return self.block(10, "II", 0x544C534B, len(text), data=text)
