"""Reads captures into a store, and counts what it leaves out."""

import contextlib
import itertools
import sqlite3
from collections import Counter
from collections.abc import Iterator

import dpkt
from dpkt.ip import IP_PROTO_TCP, IP_PROTO_UDP

from c2sr.errors import Error
from c2sr.importers.capture.assembly import assemble
from c2sr.importers.capture.files import Extras, Packet, packets
from c2sr.importers.capture.flows import MAX_FOLLOWED, Flows
from c2sr.importers.capture.fragments import Fragments
from c2sr.importers.capture.headers import (
    Carried,
    NotUnderstood,
    OtherProtocol,
    carried_by,
    other_protocol,
    past_extensions,
)
from c2sr.importers.capture.store import Store
from c2sr.importers.sink import Sink
from c2sr.importers.sources import LogFile
from c2sr.text import byte_count, count, printable
from c2sr.trace.entries import TlsKeys

MAX_SECRET_BYTES = 256 << 20
_KEYS_PER_ENTRY = 1 << 20
_STEPS_PER_REPORT = 4096
_SHOWN_BYTES, _NAMED_PROTOCOLS = 64, 8
_REFUSALS = NotUnderstood, OtherProtocol, dpkt.UnpackError


def packet_name(log: LogFile, number: int) -> str:
    return f"packet {number:,} of {printable(log.path)}"


class Capture:
    def __init__(self, store: Store, sink: Sink) -> None:
        self.store, self._sink = store, sink
        self.extras, self.flows, self._fragments = Extras(self._add_keys), Flows(store), Fragments(self._deliver)
        self.packets = self._secret_bytes = 0
        self.first_refusal = ""
        self._others: Counter[str] = Counter()
        self._steps = itertools.count(1)

    def step(self) -> None:
        if next(self._steps) % _STEPS_PER_REPORT == 0:
            self._sink.report()

    def _add_keys(self, text: bytes) -> None:
        self._secret_bytes += len(text) + 64  # and the entry around them
        if self._secret_bytes > MAX_SECRET_BYTES:
            raise Error(f"the capture's secrets are larger than the limit of {MAX_SECRET_BYTES >> 20} MiB")
        at = 0
        while at < len(text):
            end = text.rfind(b"\n", at, at + _KEYS_PER_ENTRY) + 1 if at + _KEYS_PER_ENTRY < len(text) else len(text)
            end = end or at + _KEYS_PER_ENTRY
            self._sink.note(TlsKeys(text[at:end].rstrip(b"\0\n") + b"\n"))
            at = end

    def _refuse(self, packet: Packet, error: Exception) -> None:
        if isinstance(error, OtherProtocol):
            self._others[str(error)] += 1
            return
        why = "a header is cut off" if isinstance(error, dpkt.NeedData) else "a header is malformed"
        why = str(error) if isinstance(error, NotUnderstood) else why
        self.first_refusal = self.first_refusal or f"packet {packet.number:,} is not understood: {why}"
        shown = packet.data[:_SHOWN_BYTES].hex(" ") + " …" * (len(packet.data) > _SHOWN_BYTES)
        self._sink.not_understood(packet.log, packet.number, f"{why}: {shown}".encode())

    def _deliver(self, packet: Packet, turn: int, found: Carried) -> None:
        try:
            found = past_extensions(found)
            if found.protocol not in (IP_PROTO_TCP, IP_PROTO_UDP):
                raise other_protocol(found.protocol)
            if found.size and not found.data:
                raise NotUnderstood("the header of TCP or UDP is cut off, or in a fragment that was not captured")
            (self.flows.add_segment if found.protocol == IP_PROTO_TCP else self.flows.add_datagram)(packet, turn, found)
        except _REFUSALS as error:
            self._refuse(packet, error)

    def read(self, logs: list[LogFile]) -> None:
        for packet in packets(logs, self.extras):
            self.packets += 1
            self.step()
            try:
                found = carried_by(packet)
                take = self._fragments.add if found.offset or found.more else self._deliver
                take(packet, 2 * self.packets, found)
            except _REFUSALS as error:
                self._refuse(packet, error)
        self._fragments.close()
        self.flows.close()
        assemble(self.store, self.step)

    def left_out(self) -> Iterator[str]:
        if total := self._others.total():
            common = self._others.most_common(_NAMED_PROTOCOLS)
            names = ", ".join(f"{name}: {times:,}" for name, times in common) + ", …" * (
                len(common) < len(self._others)
            )
            yield f"left out as neither TCP nor UDP: {count(total, 'packet')} ({names})"
        if self.flows.strays:
            yield f"left out for sequence numbers that fit no connection: {count(self.flows.strays, 'empty packet')}"
        if self.flows.reset_bytes:
            yield f"left out as no part of a stream: {byte_count(self.flows.reset_bytes)} in packets with RST"

    def doubts(self) -> Iterator[tuple[str, str]]:
        """Each as a gap's kind and message."""
        if self.extras.is_export:
            what = "the capture is an export of c2sr, with made-up handshakes and closes"
            yield "made-up", f"{what}; only its comments say which ports and times are made up too, and what is missing"
        if self.extras.dropped:
            yield "lost", f"the capturing program says that it dropped {count(self.extras.dropped, 'packet')}"
        if first := self._fragments.first_disputed:
            what = f"IP fragments differ from earlier copies ({self._fragments.disputed:,})"
            yield (
                "disputed",
                f"{what}, first in {packet_name(first.log, first.number)}; the receiver may have taken either",
            )
        if self.flows.forgotten:
            what = f"more than {MAX_FOLLOWED:,} flows were open at once"
            yield (
                "split",
                f"{what}, so {count(self.flows.forgotten, 'idle connection')} may go on as another conversation",
            )


@contextlib.contextmanager
def loaded(logs: list[LogFile], sink: Sink) -> Iterator[Capture]:
    try:
        with sink.scratch() as file, contextlib.closing(Store(file)) as store:
            capture = Capture(store, sink)
            capture.read(logs)
            yield capture
    except sqlite3.OperationalError as error:
        raise Error(f"cannot keep the capture's packets in a temporary file ({error}); TMPDIR says where") from None
