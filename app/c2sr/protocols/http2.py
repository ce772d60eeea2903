"""Both directions of an HTTP/2 connection (RFC 9113), as an onlooker sees them."""

from dataclasses import dataclass, field

import hpack
from hyperframe import frame as frames
from hyperframe.exceptions import HyperframeError

from c2sr.protocols.messages import MAX_HEAD_BYTES, Headers, HttpMessage, Malformed, Transcript, Trip, as_headers
from c2sr.protocols.websocket import Frames

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_HEADER_BYTES = 9
_MAX_TABLE_BYTES = 1 << 20


@dataclass
class _Block:
    """Fields that are spread over several frames."""

    first: frames.HeadersFrame | frames.PushPromiseFrame
    start: int
    data: bytearray = field(default_factory=bytearray)


class _Side:
    def __init__(self, from_client: bool) -> None:
        self.from_client, self.owes_preface = from_client, from_client
        self.held, self.position = bytearray(), 0
        self.block: _Block | None = None
        self.fields = hpack.Decoder(MAX_HEAD_BYTES)
        self.fields.max_allowed_table_size = _MAX_TABLE_BYTES
        self.sockets: dict[Trip, Frames] = {}


class Http2:
    def __init__(self, transcript: Transcript, upgraded: Trip | None = None) -> None:
        """The request that led to an upgrade is stream 1."""
        self._transcript, self._sides = transcript, (_Side(False), _Side(True))
        self._trips: dict[int, Trip] = {}
        if upgraded and upgraded.response:
            upgraded.interim.append(upgraded.response)
            upgraded.stream, upgraded.response, self._trips[1] = 1, None, upgraded

    def feed(self, from_client: bool, data: bytes, position: int) -> None:
        side = self._sides[from_client]
        side.position = position - len(side.held)
        side.held += data
        if side.owes_preface:
            if not PREFACE.startswith(side.held[: len(PREFACE)]):
                raise Malformed(side.position, "the HTTP/2 preface is wrong")
            if len(side.held) < len(PREFACE):
                return
            del side.held[: len(PREFACE)]
            side.owes_preface, side.position = False, side.position + len(PREFACE)
        while len(side.held) >= (size := _HEADER_BYTES + int.from_bytes(side.held[:3], "big")):
            raw, start = memoryview(bytes(side.held[:size])), side.position
            del side.held[:size]
            side.position += size
            try:
                frame, _ = frames.Frame.parse_frame_header(raw[:_HEADER_BYTES])
                frame.parse_body(raw[_HEADER_BYTES:])
            except HyperframeError:
                raise Malformed(start, "an HTTP/2 frame is malformed") from None
            self._frame(side, frame, start)

    def finish(self, from_client: bool) -> None:
        """Takes what there is of a DATA frame that was cut off."""
        side = self._sides[from_client]
        held, side.held = side.held, bytearray()
        if len(held) > _HEADER_BYTES and held[3] == frames.DataFrame.type and not (side.owes_preface or side.block):
            padded = bool(held[4] & 0x8)
            end = _HEADER_BYTES + int.from_bytes(held[:3], "big") - held[_HEADER_BYTES] * padded
            start, stream = side.position, int.from_bytes(held[5:9], "big") & 0x7FFFFFFF
            side.position += len(held)
            self._data(side, stream, bytes(held[_HEADER_BYTES + padded : max(end, 0)]), start, padded, False)

    def _frame(self, side: _Side, frame: frames.Frame, start: int) -> None:
        continues = isinstance(frame, frames.ContinuationFrame)
        if continues != (side.block is not None) or (side.block and side.block.first.stream_id != frame.stream_id):
            raise Malformed(start, "an HTTP/2 CONTINUATION frame is missing or out of place")
        if isinstance(frame, frames.HeadersFrame | frames.PushPromiseFrame):
            side.block = _Block(frame, start)
        if side.block:
            assert isinstance(frame, frames.HeadersFrame | frames.PushPromiseFrame | frames.ContinuationFrame)
            side.block.data += frame.data
            if len(side.block.data) > MAX_HEAD_BYTES:
                raise Malformed(side.block.start, f"a head is larger than {MAX_HEAD_BYTES >> 10} KiB, the limit")
            if "END_HEADERS" in frame.flags:
                block, side.block = side.block, None
                self._head(side, block)
        elif isinstance(frame, frames.DataFrame):
            self._data(side, frame.stream_id, frame.data, start, "PADDED" in frame.flags, "END_STREAM" in frame.flags)
        elif isinstance(frame, frames.SettingsFrame) and not side.from_client:
            self._transcript.settings.update(frame.settings)
        elif isinstance(frame, frames.RstStreamFrame) and not side.from_client and frame.stream_id in self._trips:
            trip = self._trips[frame.stream_id]
            trip.reset, self._transcript.touched[trip] = frame.error_code, None

    def _head(self, side: _Side, block: _Block) -> None:
        try:
            decoded = side.fields.decode(bytes(block.data), raw=True)
        except (hpack.HPACKError, ValueError, OverflowError):
            raise Malformed(block.start, "the compressed fields of an HTTP/2 head are damaged or too large") from None
        fields, first = as_headers((bytes(pair[0]), bytes(pair[1])) for pair in decoded), block.first
        self._transcript.spend(block.start, sum(len(name) + len(value) + 32 for name, value in fields), 1)
        pseudo = {name: value for name, value in fields if name.startswith(":")}
        headers = [pair for pair in fields if pair[0] not in pseudo]
        trip = self._trips.get(first.stream_id)
        if isinstance(first, frames.PushPromiseFrame):
            promised = self._begin(first.promised_stream_id, pseudo, headers, block.start)
            promised.pushed, promised.request.complete, promised.request.from_client = True, True, side.from_client
            return promised.request.cover(block.start, side.position)
        if trip is None and not side.from_client:
            raise Malformed(block.start, "they answer no request")
        message = None if trip is None else trip.request if side.from_client else trip.response
        if trip is None:
            message = (trip := self._begin(first.stream_id, pseudo, headers, block.start)).request
        elif message is None:
            status = pseudo.get(":status", "")
            if not (len(status) == 3 and status.isascii() and status.isdigit()):
                raise Malformed(block.start, "an HTTP/2 response has no status")
            message = trip.reply(int(status), headers, "2")
        elif message.complete:
            raise Malformed(block.start, "an HTTP/2 stream goes on after its end")
        else:
            message.trailers += headers
        opens_socket = message.upgrade or (
            trip.request.upgrade and trip.request.version == "2" and message.status == 200
        )
        if opens_socket and trip.request.upgrade == "websocket":
            side.sockets[trip] = Frames(self._transcript, trip, side.from_client)
        message.complete |= "END_STREAM" in first.flags or trip in side.sockets
        message.cover(block.start, side.position)
        self._transcript.touched[trip] = None
        return None

    def _begin(self, stream: int, pseudo: dict[str, str], headers: Headers, start: int) -> Trip:
        if ":method" not in pseudo or stream in self._trips:
            raise Malformed(start, "an HTTP/2 request has no method, or no stream of its own")
        request = HttpMessage(True, method=pseudo[":method"], path=pseudo.get(":path", ""), headers=headers)
        request.host, request.upgrade = pseudo.get(":authority") or request.header("host"), pseudo.get(":protocol", "")
        request.version = "2"
        self._trips[stream] = self._transcript.begin(Trip(stream, request))
        return self._trips[stream]

    def _data(self, side: _Side, stream: int, data: bytes, start: int, padded: bool, ends: bool) -> None:
        trip = self._trips.get(stream)
        if trip in side.sockets:
            side.sockets[trip].feed(data, start + _HEADER_BYTES + padded)
            return
        message = None if trip is None else trip.request if side.from_client else trip.response
        if trip is None or message is None or message.complete:
            raise Malformed(start, "an HTTP/2 DATA frame belongs to no open message")
        self._transcript.spend(start, len(data))
        message.body += data
        message.complete = ends
        message.cover(start, side.position)
        self._transcript.touched[trip] = None
