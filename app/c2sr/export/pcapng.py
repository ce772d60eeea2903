"""The network's conversations as a capture. The bytes are the recorded ones; all around them is made up."""

import errno
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from c2sr.export.connections import Connection, Ip, connections
from c2sr.export.packets import ACK, FIN, MAX_DATAGRAM_BYTES, RST, SYN, Packet, Side, Stream, datagram
from c2sr.export.source import TOOL, Source
from c2sr.export.spool import Spool, spool_in
from c2sr.importers.capture.files import MADE_UP
from c2sr.model.entities import Event
from c2sr.model.following import is_cut, new_bytes
from c2sr.model.layers import peel
from c2sr.protocols.keylog import Keys
from c2sr.syscalls.arguments import error_name
from c2sr.syscalls.table import Family
from c2sr.text import printable
from c2sr.trace.frames import Progress

_SECTION, _INTERFACE, _NAMES, _PACKET, _SECRETS = 0x0A0D0D0A, 1, 4, 6, 10
_COMMENT, _INTERFACE_NAME, _APPLICATION, _RESOLUTION = 1, 2, 4, 9
_BYTE_ORDER, _RAW_IP, _TLS_KEY_LOG, _NANOSECONDS = 0x1A2B3C4D, 101, 0x544C534B, b"\x09"
_MAX_TEXT = 4000  # characters. An option has 65,535 bytes at most
_NAMES_PER_BLOCK, _KEYS_PER_BLOCK = 1000, 10_000
_FIRST_PORT, _PORTS = 49152, 16384
_SPREAD = 0x9E3779B1  # another first sequence number tells an analyser that the same ports are a new connection
_AFTER_A_SYN = (0, errno.ECONNREFUSED, errno.ETIMEDOUT, errno.EHOSTUNREACH, errno.ECONNRESET)
_MADE_UP = (
    "This is no capture from a network. The payloads are what the trace's events sent and received, at their times. "
    "Packet headers, sizes of packets, sequence numbers, handshakes and closes are made up."
)
Said = tuple[Event, Packet, str]


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _options(options: Iterable[tuple[int, bytes]]) -> bytes:
    return b"".join(struct.pack("<HH", code, len(value)) + _padded(value) for code, value in options) + bytes(4)


def _block(kind: int, body: bytes) -> bytes:
    size = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + size + body + size


def _comment(text: str) -> tuple[int, bytes]:
    return _COMMENT, printable(text, _MAX_TEXT).encode()


class _UsedKeys(Keys):
    """Notes the handshakes whose secrets a decryption asks for. A renegotiation's is itself encrypted."""

    def __init__(self, keys: Keys) -> None:
        super().__init__()
        self._all, self._randoms, self.guesses = keys, set[bytes](), 0
        self.decrypted, self.plaintexts = keys.decrypted, keys.plaintexts

    def secret(self, label: str, random: bytes) -> bytes | None:
        self._randoms.add(random.hex().encode())
        return self._all.secret(label, random)

    def masters(self) -> list[bytes]:
        self.guesses += 1
        return self._all.masters()

    def lines(self) -> list[bytes]:
        return [line for line in self._all.text().splitlines(True) if line.split()[1] in self._randoms]


def _sides(connection: Connection, number: int) -> tuple[Side, Side, str]:
    """With what is unknown of them."""
    version = next((end.ip.version for end in (connection.server, connection.client) if end.ip), 4)
    sides, lacking = list[Side](), list[str]()
    for whose, (ip, port) in (("client", connection.client), ("server", connection.server)):
        address = ip.packed if ip and ip.version == version else bytes(4 if version == 4 else 16)
        sides.append(Side(address, port or _FIRST_PORT + (2 * number + len(sides)) % _PORTS))
        lacking += [f"the {whose}'s address is unknown"] * (not any(address))
        lacking += [f"the {whose}'s port is made up"] * (not port)
    lacking += ["the log does not say that this is TCP"] * (connection.transport == "inet")
    return sides[0], sides[1], "; ".join(lacking)


def _lack(packet: Packet, why: str) -> str:
    return f"{packet.missing:,} bytes are not captured: {why}" * bool(packet.missing)


def _of_udp(connection: Connection, client: Side, server: Side) -> Iterator[Said]:
    for message in new_bytes(connection.talk):
        sides = (client, server) if message.sent != connection.talk.serving else (server, client)
        packet = datagram(*sides, message.data)
        cut = f"cut from {message.data.size:,} bytes" * (message.data.size > MAX_DATAGRAM_BYTES)
        yield message.event, packet, cut or _lack(packet, message.data.lack())


def _of_tcp(connection: Connection, stream: Stream, lacks_start: bool) -> Iterator[Said]:
    """It shows an answer to the SYN, and a close, only where a call's result implies one."""
    talk, opened, last = connection.talk, connection.talk.opened, connection.last
    ours, is_open = not talk.serving, bool(talk.sent or talk.received or talk.ended or connection.other)
    if opened and opened.family in (Family.CONNECT, Family.ACCEPT) and not (lacks_start and talk.messages):
        failure = f"the connect failed with {error_name(-talk.error)}" * bool(talk.error)
        is_open = is_open or (opened.succeeded and not talk.error)
        yield opened, stream.signal(True, SYN), failure or "the trace does not show it to succeed" * (not is_open)
        if talk.error == errno.ECONNREFUSED:
            yield opened, stream.signal(False, RST | ACK), failure
            return
        if is_open:
            yield opened, stream.signal(False, SYN | ACK), ""
            yield opened, stream.signal(True, ACK), ""
    reset = None if is_cut(talk) else connection.reset
    ended = None if is_cut(talk) else talk.ended
    if ended and reset and reset.id <= ended.id:  # after a reset, a read finds an end that no FIN made
        ended = None
    if ended and any(not each.sent and each.event.id > ended.id for each in talk.messages):
        ended = None
    for message in new_bytes(talk):
        if ended and ended.id < message.event.id:
            yield ended, stream.signal(not ours, FIN | ACK), ""
            ended = None
        why = message.data.lack()
        for packet in stream.carry(message.sent == ours, message.data):
            yield message.event, packet, _lack(packet, why)
    if ended:
        yield ended, stream.signal(not ours, FIN | ACK), ""
    if reset:
        yield reset, stream.signal(not ours, RST | ACK), ""
    elif is_open and last and last.call.name == "close" and not is_cut(talk):
        yield last, stream.signal(ours, FIN | ACK), ""


def _why_left_out(connection: Connection) -> str:
    talk = connection.talk
    if connection.transport == "raw":
        return "left out: raw and ICMP sockets are neither TCP nor UDP"
    if not connection.transport:
        return "left out: on a Unix socket, or on one of which no address is known"
    if talk.error not in _AFTER_A_SYN and not (talk.sent or talk.received or talk.datagrams):
        return f"left out: the connect failed with {error_name(-talk.error)}, so no packet need have left"
    return ""


class _Capture:
    def __init__(self, source: Source, spool: Spool, with_keys: bool, progress: Progress) -> None:
        self._source, self._spool, self._with_keys, self._progress = source, spool, with_keys, progress
        self._keys, self._names = _UsedKeys(source.model.keys), defaultdict[Ip, dict[str, None]](dict)
        gaps = source.model.gaps if source.model.header.imported == "pcap" else ()
        self._late = [range(gap.first, gap.last + 1) for gap in gaps if gap.kind == "before"]

    def add(self, number: int, connection: Connection) -> None:
        source, talk, before = self._source, connection.talk, len(self._spool)
        if why := _why_left_out(connection):
            source.note("connection", why, bool(talk.sent or talk.received or connection.transport))
            return
        client, server, lacking = _sides(connection, number)
        stream, time, id = Stream(client, server, number * _SPREAD), 0, 0
        # A handshake would claim that the first captured byte is the stream's first.
        is_late = talk.opened is not None and any(talk.opened.id in span for span in self._late)
        for event, packet, remark in (
            _of_udp(connection, client, server) if talk.datagrams else _of_tcp(connection, stream, is_late)
        ):
            self._progress(0)
            # Threads may log out of order, and a stream must not.
            time, id = max(time, source.times.stamp(event.time)), max(id, event.id)
            who = f"Made-up headers. Event {event.id}, {event.call.name} by {event.image.name}"
            who += f" ({event.process.pid})" * bool(event.process.pid)
            words = who, lacking, remark, "the time is not real" * (not source.times.are_true)
            head = struct.pack("<5I", 0, *divmod(time, 1 << 32), len(packet.data), len(packet.data) + packet.missing)
            comment = _options([_comment("; ".join(filter(None, words)))])
            self._spool.add(time, id, _block(_PACKET, head + _padded(packet.data) + comment))
        if len(self._spool) > before:
            self._account_for(connection, lacking)

    def _account_for(self, connection: Connection, lacking: str) -> None:
        talk, other, note = connection.talk, connection.other, self._source.note
        if connection.host and connection.server.ip:
            self._names[connection.server.ip][connection.host] = None
        holes = not all(message.data.complete for message in talk.messages)
        note("connection", "with unknown or redacted bytes, which show as truncated packets or missing segments", holes)
        note("connection", "with an unknown address, port or protocol, as the packets' comments say", bool(lacking))
        is_nowhere = talk.serving and not connection.server.port
        note("connection", "accepted on an unknown port, and so shown twice if the client is traced too", is_nowhere)
        note("connection", "exported whole, with events that were not chosen", connection.is_partly_chosen)
        note("connection", "cut off after 200,000 calls or 512 MiB, which are the limits", is_cut(talk))
        unread = bool(other and (other.sent > talk.received or other.received > talk.sent))
        note("connection", "shown as one recorded end saw it, without bytes that only the other did", unread)
        guesses, layers = self._keys.guesses, peel(talk, self._keys)
        if layers.is_decrypted and talk.messages[0].event.id in self._keys.decrypted:
            note("connection", "of TLS without ciphertext: the trace has only the plaintext, which `har` exports")
        elif layers.is_decrypted and not self._with_keys:
            note("connection", "of TLS without keys, as was asked")
        elif layers.is_decrypted and self._keys.guesses > guesses:
            note("connection", "of TLS resumed with no key of its own, so Wireshark needs the session's first one")
        elif layers.sealed:
            note("connection", f"not all decryptable: {layers.sealed}")
        layers.release()

    def head(self) -> Iterator[bytes]:
        """All that a reader needs before the first packet."""
        comments = map(_comment, [_MADE_UP, *self._source.origin_lines()])
        options = _options([*comments, (_APPLICATION, TOOL.encode())])
        yield _block(_SECTION, struct.pack("<IHHq", _BYTE_ORDER, 1, 0, -1) + options)
        options = _options([(_INTERFACE_NAME, MADE_UP), (_RESOLUTION, _NANOSECONDS)])
        yield _block(_INTERFACE, struct.pack("<HHI", _RAW_IP, 0, 0) + options)
        names = [
            (1 if ip.version == 4 else 2, ip.packed + printable(name, 255).encode() + b"\0")
            for ip, own in self._names.items()
            for name in own
        ]
        for at in range(0, len(names), _NAMES_PER_BLOCK):
            yield _block(_NAMES, _options(names[at : at + _NAMES_PER_BLOCK]))
        lines = self._keys.lines() if self._with_keys else []
        for at in range(0, len(lines), _KEYS_PER_BLOCK):
            text = b"".join(lines[at : at + _KEYS_PER_BLOCK])
            yield _block(_SECRETS, struct.pack("<II", _TLS_KEY_LOG, len(text)) + _padded(text))


def write_pcapng(source: Source, file: BinaryIO, folder: str, with_keys: bool) -> int:
    if not source.times.are_true:
        source.say(source.times.stamps_caveat)
    if source.model.header.imported not in ("", "pcap"):
        source.say("a connection may have carried more than the log shows, which need not have every send and receive")
    with spool_in(folder) as spool:
        capture = _Capture(source, spool, with_keys, progress := source.stage("Making the packets"))
        for number, connection in enumerate(connections(source, progress)):
            capture.add(number, connection)
        file.writelines(capture.head())
        file.writelines(spool.in_order(source.stage("Writing the packets")))
        return len(spool)
