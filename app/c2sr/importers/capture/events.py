"""A capture by itself, as events from the clients' point of view."""

import errno
import socket
from collections import Counter
from functools import lru_cache

from c2sr.clock import Timing
from c2sr.errors import Error
from c2sr.importers.capture.loading import Capture, packet_name
from c2sr.importers.capture.store import Flow, Outcome, Piece, Total, What, sockaddr
from c2sr.importers.sink import Sink
from c2sr.syscalls.structs import Address
from c2sr.syscalls.table import BY_NAME
from c2sr.text import count
from c2sr.trace.entries import Gap
from c2sr.trace.logged import Described, Nature, Who, pack_cut
from c2sr.trace.records import HEAD, PART, Part

STAND_IN = b"(capture)"  # the name of pid 0, which stands for whatever sent the packets
MAX_LISTED_GAPS = 1000  # of each kind
_CONNECTION, _SENT, _RECEIVED = (BY_NAME[name].number for name in ("connection", "sent", "received"))
_BATCH_BYTES = 1 << 20
_RESULTS: dict[int, int] = {Outcome.REFUSED: -errno.ECONNREFUSED, Outcome.UNANSWERED: -errno.EINPROGRESS}
_REMARKS: dict[int, str] = {Outcome.UNANSWERED: ", no answer captured", Outcome.UNSEEN: ", no handshake captured"}
_SUMS = {
    "before": "the capture lacks the start of {}",
    "lost": "packets are missing from {}",
    "cut": "packets are cut short in {}",
    "disputed": "packets disagree about the bytes of {}",
}


def _part(tag: int, data: bytes) -> bytes:
    return PART.pack(len(data), tag, 0) + data


def _between(flow: Flow) -> str:
    return f"{Address.unpack(sockaddr(flow.client))} → {Address.unpack(sockaddr(flow.server))}"


def _opening(flow: Flow) -> bytes:
    client, server = sockaddr(flow.client), sockaddr(flow.server)
    kind = socket.SOCK_DGRAM if flow.datagrams else socket.SOCK_STREAM
    told = Described(flow.number, Nature.SOCKET, client[0], kind, 0, client, server)
    text = _between(flow) + ("" if flow.datagrams else _REMARKS.get(flow.outcome, ""))
    return _part(Part.ADDRESS, server) + _part(Part.DESCRIBED, told.pack()) + _part(Part.TEXT, text.encode())


class Events:
    def __init__(self, capture: Capture, sink: Sink) -> None:
        self._capture, self._store, self._sink = capture, capture.store, sink
        self._flow = lru_cache(4096)(self._store.flow)
        self._id = 0
        self._gaps: dict[tuple[str, int], Gap] = {}  # by their kind and stream
        self._listed: Counter[str] = Counter()
        self._unlisted: dict[str, Gap] = {}

    def _message(self, kind: str, flow: Flow, stream: int) -> str:
        who = f"{_between(flow)}, from the {'client' if stream % 2 == flow.client_side else 'server'}"
        if kind == "before" and flow.outcome == Outcome.UNSEEN:
            return f"{_between(flow)}: no handshake was captured, so bytes may be missing and the sides may be swapped"
        if kind == "before":
            return f"{who}: the SYN was not captured, so earlier bytes may be missing"
        if flow.datagrams:
            return f"{who}: datagrams are cut short, by the snap length or for lack of a fragment"
        total = self._store.total(stream)
        if kind == "lost":
            size = count(total.lost, "byte") + ", and one more or the FIN" * total.doubt
            return f"{who}: the capture lacks {size if total.lost else 'the last byte or the FIN'}"
        if kind == "cut":
            return f"{who}: the capture has cut {count(total.cut, 'byte')} off its packets"
        return (
            f"{who}: {packet_name(self._sink.logs[total.log], total.packet)} differs at byte {total.disputed:,} from "
            f"an earlier copy{f', as do {total.disputes - 1:,} more' * (total.disputes > 1)}; "
            "the earlier is shown, and the receiver may have taken either"
        )

    def _gap(self, kind: str, flow: Flow, stream: int) -> None:
        gap = self._gaps.get((kind, stream)) or self._unlisted.get(kind)
        if gap is None and self._listed[kind] >= MAX_LISTED_GAPS:
            text = _SUMS[kind].format("more conversations than can be listed")
            gap = self._unlisted[kind] = Gap(kind, text, self._id, self._id)
        elif gap is None:
            self._listed[kind] += 1
            gap = self._gaps[kind, stream] = Gap(kind, self._message(kind, flow, stream), self._id, self._id)
        gap.last = self._id

    def _check_ends(self, flow: Flow) -> None:
        """The gaps that no piece stands for."""
        totals: list[Total] = [self._store.total(2 * flow.number + side) for side in (0, 1)]
        late = [total for total in totals if (total.size or total.doubt) and not total.from_start]
        for total in totals[:1] if flow.outcome == Outcome.UNSEEN else late:
            self._gap("before", flow, total.stream)
        for total in totals:
            if total.doubt and not total.lost:
                self._gap("lost", flow, total.stream)

    def _record(self, piece: Piece, flow: Flow) -> tuple[int, int, bytes]:
        """Its call, result and parts."""
        call = _SENT if piece.stream % 2 == flow.client_side else _RECEIVED
        if piece.what == What.OPENING:
            if not flow.datagrams:
                self._check_ends(flow)
            return _CONNECTION, _RESULTS.get(flow.outcome, 0), _opening(flow)
        if piece.what == What.RESET and call == _RECEIVED:
            return call, -errno.ECONNRESET, _part(Part.TEXT, b"RST")
        if piece.what in (What.FIN, What.RESET):
            return call, 0, _part(Part.TEXT, b"FIN" if piece.what == What.FIN else b"RST")
        parts = _part(Part.DATA, self._store.read(piece.place, piece.known))
        if piece.known < piece.size:
            self._gap("lost" if piece.what == What.LOST else "cut", flow, piece.stream)
            parts += _part(Part.CUT, pack_cut(piece.size))
        if piece.what == What.DISPUTED:
            self._gap("disputed", flow, piece.stream)
        return call, piece.size, parts

    def _add_records(self) -> None:
        heads: list[bytes] = []
        payloads: list[bytes] = []
        held, query = 0, "SELECT * FROM Piece ORDER BY turn, start >= 0, rowid"
        for piece in map(Piece._make, self._store.rows(query)):
            self._id += 1
            flow = self._flow(piece.stream // 2)
            call, result, parts = self._record(piece, flow)
            if self._id == 1:
                self._sink.header.started = piece.time
                parts += _part(Part.WHO, Who(0, -1, False, STAND_IN).pack())
            size = piece.size or int(piece.what == What.FIN and call == _RECEIVED)  # asking for nothing finds no end
            heads.append(
                HEAD.pack(self._id, piece.time, 0, flow.number, 0, size, 0, 0, 0, result, 0, 0, call, 0, len(parts))
            )
            payloads.append(parts)
            if (held := held + HEAD.size + len(parts)) >= _BATCH_BYTES:
                self._sink.add_packed(heads, payloads)
                self._sink.report()
                heads, payloads, held = [], [], 0
        self._sink.add_packed(heads, payloads)

    def _add_gaps(self) -> None:
        sink, capture = self._sink, self._capture
        for gap in (*self._gaps.values(), *self._unlisted.values()):
            sink.note(gap)
        for kind, text in _SUMS.items():
            if flows := len({stream // 2 for other, stream in self._gaps if other == kind}):
                sink.caveats.append(text.format("over " * (kind in self._unlisted) + count(flows, "conversation")))
        for kind, text in (*capture.doubts(), *(("left-out", text) for text in capture.left_out())):
            sink.gap(kind, text, 1, self._id)
        if capture.extras.timeless == capture.packets:
            sink.header.timing = Timing.NONE.value
        elif timeless := capture.extras.timeless:
            text = f"packets without a time ({timeless:,}) are shown with that of the packet before them"
            sink.gap("time", text, 1, self._id)
        if capture.flows.echoes:
            sink.caveats.append(f"captured more than once, and counted once: {count(capture.flows.echoes, 'datagram')}")

    def write(self, first: str, flaw: str) -> None:
        """`first` and `flaw` are for saying why a file has no event."""
        if not self._capture.flows.count:
            why = self._capture.first_refusal or next(self._capture.left_out(), flaw) or "it has no packet"
            raise Error(f"{first} holds no TCP or UDP that c2sr can read: {why}")
        self._sink.header.imported = "pcap"
        self._add_records()
        self._add_gaps()
