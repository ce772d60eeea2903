"""Tells to which connection, or exchange of datagrams, each packet belongs."""

from collections import OrderedDict
from dataclasses import dataclass, field

import dpkt
from dpkt.tcp import TCP, TH_ACK, TH_FIN, TH_RST, TH_SYN
from dpkt.udp import UDP

from c2sr.importers.capture.files import Packet
from c2sr.importers.capture.headers import Carried
from c2sr.importers.capture.store import Copy, Flow, Hint, Outcome, Piece, Store, Stream, What
from c2sr.importers.times import SECOND

MAX_FOLLOWED = 100_000  # flows at once
MAX_JUMP = 128 << 20  # of a sequence number within one connection
UDP_IDLE = 120 * SECOND
_ECHO = SECOND  # for so long, the same packet may be seen again on another interface
_MIRRORED = SECOND // 1000  # and for so long where nothing but its id says so
_REMEMBERED = 16_384  # datagrams
_HALF = 1 << 31
_PORT_CLASSES = 1024, 32_768  # where those of the system end, and those of clients begin


@dataclass(slots=True)
class _Side:
    origin: int | None = None  # the sequence number of offset 0
    top: int = 0  # the highest offset so far
    first: int | None = None
    fin: int | None = None
    end_turn: int = 0
    end_time: int = 0
    spoke: bool = False

    def offset(self, number: int) -> int:
        """The nearest that this sequence number can mean."""
        if self.origin is None:
            self.origin = number
        return self.top + (number - self.origin - self.top + _HALF) % (2 * _HALF) - _HALF

    def fits(self, number: int, size: int) -> bool:
        if self.origin is None:
            return True
        at = self.offset(number)
        if self.first is not None and at < self.first - 1:
            return False
        return abs(at - self.top) <= MAX_JUMP and (self.fin is None or at < self.fin + (0 if size else 2))


@dataclass(slots=True)
class _Followed:
    number: int
    datagrams: bool
    ends: tuple[bytes, bytes]  # the sender of its first packet first
    turn: int
    time: int
    latest: int
    client: int | None = None
    outcome: Outcome = Outcome.UNSEEN
    sides: tuple[_Side, _Side] = field(default_factory=lambda: (_Side(), _Side()))
    before: "_Followed | None" = None  # between the same ports. Late packets of it may still come

    def meet(self, turn: int, time: int) -> None:
        self.latest = max(self.latest, time)
        if turn < self.turn:  # it waited for a fragment
            self.turn, self.time = turn - 1, time


def _port_class(end: bytes) -> int:
    return sum(int.from_bytes(end[-2:]) >= edge for edge in _PORT_CLASSES)


class Flows:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._followed: OrderedDict[tuple[bool, bytes, bytes], _Followed] = OrderedDict()
        self._listeners: set[bytes] = set()
        self._recent: OrderedDict[int, tuple[int, object]] = OrderedDict()
        self.count = self.forgotten = self.echoes = self.strays = self.reset_bytes = 0

    def _find(self, datagrams: bool, source: bytes, target: bytes) -> _Followed | None:
        key = (datagrams, source, target) if source < target else (datagrams, target, source)
        if flow := self._followed.get(key):
            self._followed.move_to_end(key)
        return flow

    def _begin(self, datagrams: bool, source: bytes, target: bytes, turn: int, time: int) -> _Followed:
        key = (datagrams, source, target) if source < target else (datagrams, target, source)
        flow = _Followed(self.count, datagrams, (source, target), turn, time, time, before=self._followed.get(key))
        self._followed[key], self.count = flow, self.count + 1
        if flow.before:
            self._leave(flow.before.before)
            flow.before.before = None
        if len(self._followed) > MAX_FOLLOWED:
            oldest = self._followed.popitem(last=False)[1]
            is_open = not oldest.datagrams and any(s.spoke for s in oldest.sides)
            self.forgotten += is_open and not any(side.end_turn for side in oldest.sides)
            self._leave(oldest)
        return flow

    def _client_of(self, flow: _Followed) -> int:
        if flow.client is not None:
            return flow.client
        first, second = flow.ends
        if not flow.datagrams and (first in self._listeners) != (second in self._listeners):
            return int(first in self._listeners)
        return int(_port_class(first) < _port_class(second))

    def _leave(self, flow: _Followed | None) -> None:
        if flow is None:
            return
        client, add = self._client_of(flow), self._store.add
        ends = flow.ends[client], flow.ends[1 - client]
        add(Flow(flow.number, flow.datagrams, *ends, client, flow.outcome, flow.turn, flow.time))
        add(Piece(2 * flow.number + client, -1, 0, 0, 0, flow.turn, flow.time, What.OPENING))
        for index, side in enumerate(() if flow.datagrams else flow.sides):
            add(Stream(2 * flow.number + index, side.first, side.fin, side.end_turn, side.end_time))
        self._leave(flow.before)

    def close(self) -> None:
        for flow in self._followed.values():
            self._leave(flow)
        self._followed.clear()

    def _is_echo(self, packet: Packet, found: Carried, what: tuple[object, ...]) -> bool:
        """A program may well send the same twice, but then with another id, or past the same interface."""
        key, place = hash((*what, found.id)), (packet.log.number, packet.interface, found.place)
        time, first_place = self._recent.get(key, (-2 * _ECHO, None))
        if abs(packet.time - time) <= (_ECHO if place != first_place else _MIRRORED if found.id else -1):
            return True
        self._recent[key] = packet.time, place
        self._recent.move_to_end(key)
        if len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)
        return False

    def add_datagram(self, packet: Packet, turn: int, found: Carried) -> None:
        head = UDP(found.data)
        size = (head.ulen or found.size) - head.__hdr_len__
        if size < 0 or (head.ulen > found.size and not found.more):
            raise dpkt.UnpackError
        source, target, data = found.source + found.data[:2], found.target + found.data[2:4], head.data[:size]
        if self._is_echo(packet, found, (source, target, size, data)):
            self.echoes += 1
            return
        flow = self._find(True, source, target)
        if flow is None or packet.time - flow.latest > UDP_IDLE:
            flow = self._begin(True, source, target, turn, packet.time)
        flow.meet(turn, packet.time)
        stream = 2 * flow.number + (source != flow.ends[0])
        self._store.add(Piece(stream, 0, size, len(data), self._store.keep(data), turn, packet.time))

    @staticmethod
    def _takes_syn(flow: _Followed, index: int, head: TCP, time: int) -> bool:
        side, other = flow.sides[index], flow.sides[1 - index]
        if (side.end_turn or other.end_turn) and time - flow.latest > _ECHO:
            return False
        if side.first is not None and side.offset(head.seq + 1) == side.first:
            return True
        if side.origin is not None and side.first is None:  # overtaken by later packets
            return time - flow.time <= _ECHO and -MAX_JUMP <= side.offset(head.seq + 1) <= 0
        answers = other.first is not None and other.first <= other.offset(head.ack) <= other.top
        if head.flags & TH_ACK:
            return answers and not side.spoke
        return side.origin is None and other.first is not None and not other.end_turn  # both open at once

    def _connection(self, source: bytes, target: bytes, head: TCP, size: int, time: int) -> _Followed | None:
        flow = self._find(False, source, target)
        while flow:
            index = int(source != flow.ends[0])
            if (
                self._takes_syn(flow, index, head, time)
                if head.flags & TH_SYN
                else flow.sides[index].fits(head.seq, size)
            ):
                return flow
            flow = flow.before
        return None

    def add_segment(self, packet: Packet, turn: int, found: Carried) -> None:
        head, time = TCP(found.data), packet.time
        flags, data, size = head.flags, head.data, found.size - 4 * head.off
        if size < 0:
            raise dpkt.UnpackError
        if flags & TH_RST:  # what it carries is no part of the stream
            self.reset_bytes, size = self.reset_bytes + size, 0
        source, target = found.source + found.data[:2], found.target + found.data[2:4]
        flow = self._connection(source, target, head, size, time)
        if flow is None and not (size or flags & TH_SYN) and self._find(False, source, target):
            self.strays += 1
            return
        flow = flow or self._begin(False, source, target, turn, time)
        flow.meet(turn, time)
        index = int(source != flow.ends[0])
        side, other, stream = flow.sides[index], flow.sides[1 - index], 2 * flow.number + index
        if flags & TH_RST:
            if flow.outcome == Outcome.UNANSWERED and index != flow.client:
                flow.outcome = Outcome.REFUSED
            elif not side.end_turn and flow.outcome != Outcome.REFUSED:
                side.end_turn, side.end_time = turn, time
            return
        if flags & TH_SYN:
            self._shake_hands(flow, index, head)
        elif flow.outcome in (Outcome.UNANSWERED, Outcome.REFUSED):
            flow.outcome = Outcome.ACCEPTED
        start = side.offset(head.seq + bool(flags & TH_SYN))
        # To keep a connection alive, some systems send its last sequence number again, with any byte.
        is_probe = size == 1 and start + 1 == side.top and data in (b"\0", b"") and not flags & TH_FIN
        if size and not is_probe:
            where = self._store.keep(data), turn, time, packet.log.number, packet.number
            self._store.add(Copy(stream, start, size, len(data), *where))
            side.spoke = True
        elif start > side.top and side.fin is None:
            self._store.add(Hint(stream, start, turn, time))
        side.top = max(side.top, start + size)
        if flags & TH_FIN and side.fin is None:
            side.fin, side.end_turn, side.end_time = start + size, turn, time
        if flags & TH_ACK and other.fin is None and 0 < (reach := other.offset(head.ack)) - other.top <= MAX_JUMP:
            other.top = reach
            self._store.add(Hint(stream ^ 1, reach, turn - 1, time))

    def _shake_hands(self, flow: _Followed, index: int, head: TCP) -> None:
        side = flow.sides[index]
        if side.first is not None and side.offset(head.seq + 1) != side.first:  # a second answer, with a new cookie
            side.origin, side.top = None, 0
        side.first = side.offset(head.seq + 1)
        if head.flags & TH_ACK:
            flow.client, flow.outcome = 1 - index if flow.client is None else flow.client, Outcome.ACCEPTED
            if len(self._listeners) < MAX_FOLLOWED:
                self._listeners.add(flow.ends[index])
        elif flow.client is None:
            flow.client = index
            flow.outcome = Outcome.UNANSWERED if flow.sides[1 - index].origin is None else Outcome.ACCEPTED
