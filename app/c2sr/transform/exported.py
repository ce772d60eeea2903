"""The text that an export hides from a search of its bytes: in JSON's strings, across packets, and under TLS."""

import json
import struct
from collections.abc import Callable, Iterator
from socket import IPPROTO_TCP

from c2sr.protocols.keylog import Keys
from c2sr.protocols.tls import Reader
from c2sr.protocols.tls_hellos import START_BYTES, starts_tls
from c2sr.text import encode

PCAPNG = b"\x0a\x0d\x0d\x0a"
_INTERFACE, _PACKET, _SECRETS, _RAW_IP, _SYN = 1, 6, 10, 101, 2
_LITTLE_ENDIAN = b"\x4d\x3c\x2b\x1a"
_FOREIGN = "the capture is cut short or is not c2sr's, so its packets were searched only one by one, and not decrypted"
_FRAMED = (
    "in a capture, HTTP/2's headers, masked WebSocket messages and compressed chunks are not decoded; scan the trace"
)
_End = bytes  # an address and a port
_Said = list[tuple[_End, bytes]]


def _strings(value: object) -> Iterator[str]:
    """A pair of a name and a value, which is how HAR has a header, reads as one again."""
    waiting = [value]
    while waiting:
        match waiting.pop():
            case {"name": str(name), "value": str(text), **rest}:
                yield f"{name}: {text}"
                waiting.append(rest)
            case dict(own):
                waiting += own.values()
            case list(own):
                waiting += own
            case str(text):
                yield text


def in_json(data: bytes) -> bytes:
    """Of one value, or of one on each line. Empty if it is neither."""
    for parts in ([data], data.splitlines()):
        try:
            return encode("\n".join(text for part in parts for text in _strings(json.loads(part))))
        except (ValueError, RecursionError):
            continue
    return b""


def _blocks(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from("<II", data, at)
        if data[8:12] != _LITTLE_ENDIAN or size < 12 or at + size > len(data):
            raise ValueError
        yield kind, data[at + 8 : at + size - 4]
        at += size


def _connections(data: bytes, keys: Keys, give_way: Callable[[], None]) -> list[_Said]:
    """An export has each segment once and in order, so joining them gives the stream."""
    found, current = list[_Said](), dict[frozenset[_End], _Said]()
    for kind, body in _blocks(data):
        give_way()
        if kind == _INTERFACE and (int.from_bytes(body[:2], "little") != _RAW_IP or b"c2sr" not in body):
            raise ValueError
        if kind == _SECRETS:
            keys.add(body[8 : 8 + int.from_bytes(body[4:8], "little")])
        elif kind == _PACKET:
            ip = body[20 : 20 + int.from_bytes(body[12:16], "little")]
            protocol, first, width = (ip[6], 8, 16) if ip[0] >> 4 == 6 else (ip[9], 12, 4)
            if protocol == IPPROTO_TCP:
                tcp = ip[first + 2 * width :]
                sender = ip[first : first + width] + tcp[:2]
                ends = frozenset((sender, ip[first + width : first + 2 * width] + tcp[2:4]))
                if ends not in current or tcp[13] == _SYN:
                    found.append([])
                    current[ends] = found[-1]
                current[ends] += [(sender, payload) for payload in [tcp[4 * (tcp[12] >> 4) :]] if payload]
    return found


def _decrypted(said: _Said, keys: Keys, caveats: set[str], give_way: Callable[[], None]) -> Iterator[bytes]:
    """From the client's hello on, which may follow a prelude."""
    for at, (client, payload) in enumerate(said):
        head = b"".join(own[:START_BYTES] for end, own in said[at : at + START_BYTES] if end == client)
        if payload[0] == 0x16 and starts_tls(head[:START_BYTES]):
            reader, plain = Reader(keys), {True: list[bytes](), False: list[bytes]()}
            for end, own in said[at:]:
                give_way()
                for piece in reader.pieces(end == client, own):
                    plain[piece.from_client].append(piece.data)
            if reader.problem:
                caveats.add(f"a connection of TLS was not searched to its end: {reader.problem}")
            yield from map(b"".join, plain.values())
            return


def in_capture(data: bytes, caveats: set[str], give_way: Callable[[], None]) -> Iterator[tuple[str, bytes]]:
    try:
        connections = _connections(data, keys := Keys(), give_way)
    except (ValueError, IndexError, struct.error):
        caveats.add(_FOREIGN)
        return
    for number, said in enumerate(connections, 1):
        caveats.add(_FRAMED)
        for way, sender in enumerate(dict.fromkeys(end for end, _ in said), 1):
            if len(own := [payload for end, payload in said if end == sender]) > 1:
                yield f"its connection {number}, direction {way}", b"".join(own)
        for way, plain in enumerate(_decrypted(said, keys, caveats, give_way), 1):
            yield f"its connection {number}, direction {way}, decrypted", plain
