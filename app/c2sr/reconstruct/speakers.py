"""Puts recorded replies into the protocol that the attempt's connection speaks. Only a running attempt needs this."""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h2.settings
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hyperframe.exceptions import HyperframeError
from wsproto.frame_protocol import FrameProtocol, Opcode
from wsproto.utilities import generate_accept_token

from c2sr.model.entities import Event
from c2sr.model.web import WebExchange, WebMessage
from c2sr.protocols.messages import Headers, Trip
from c2sr.reconstruct.lifting import Lifted
from c2sr.text import encode

_FRAMING = ("connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade")
_MAX_STREAMS = 1000
_STEP_BYTES = 256 << 10


class Say(NamedTuple):
    data: bytes
    event: Event | None = None  # the recorded call that read it


def socket_frame(opcode: int, payload: bytes) -> bytes:
    """A server's, whole and not compressed, which every client takes whatever extension was agreed on."""
    frame = FrameProtocol(client=False, extensions=[]).send_data(payload)
    frame[0] = frame[0] & 0xF0 | Opcode(opcode)
    return bytes(frame)


def _body(response: WebMessage) -> Iterator[Say]:
    at = 0
    for piece in response.pieces:
        for start in range(at, piece.size, _STEP_BYTES):
            yield Say(bytes(response.body[start : min(start + _STEP_BYTES, piece.size)]), piece.event)
        at = max(at, piece.size)


def _portable(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(encode(name), encode(value)) for name, value in headers if name not in _FRAMING]


class Http1Speaker:
    def __init__(self, said: list[Say]) -> None:
        self.said = said
        self.ended_by: Lifted | None = None  # whose way of ending the connection is repeated
        self.is_over = False
        self._is_busy = False  # a response was left unfinished, so none can follow it
        self._continued: Trip | None = None

    def hear(self, data: bytes) -> None:
        pass

    def _raw(self, message: WebMessage, origin: Lifted) -> Iterator[Say]:
        return (Say(origin.received.read(piece.start, piece.end), piece.event) for piece in message.pieces)

    def interim(self, trip: Trip, exchange: WebExchange, origin: Lifted) -> None:
        if self._continued is not trip and not (self.is_over or self._is_busy):
            self._continued = trip
            for message in exchange.interim:
                if message.version != "2" and message.status != 101:
                    self.said += self._raw(message, origin)

    def respond(self, trip: Trip, exchange: WebExchange, origin: Lifted, is_last: bool) -> None:
        self.interim(trip, exchange, origin)
        response = exchange.response
        if self.is_over or self._is_busy:
            return
        if response and not response.version.startswith("1."):  # it has no bytes of HTTP/1 to repeat
            self._translate(response)
        elif response and response.status == 101:
            token = encode(response.header("sec-websocket-accept"))
            head = b"".join(say.data for say in self._raw(response, origin))
            fresh = generate_accept_token(encode(trip.request.header("sec-websocket-key")))
            self.said.append(Say(head.replace(token, fresh) if token else head, response.pieces[-1].event))
            return
        elif response:
            self.said += self._raw(response, origin)
        if response and response.complete:
            asked = {*response.tokens("connection"), *trip.request.tokens("connection")}
            is_old = "1.0" in (response.version, trip.request.version) and "keep-alive" not in asked
            ends = response.until_close or "close" in asked or is_old or (is_last and origin.is_ended)
        else:
            self._is_busy, ends = True, origin.is_ended or exchange.reset is not None
        if ends:
            self.end(trip, origin)

    def _translate(self, response: WebMessage) -> None:
        has_body = response.method != "HEAD" and response.status not in (204, 304)
        chunked = has_body and not response.header("content-length")
        fields = [*_portable(response.headers), *[(b"transfer-encoding", b"chunked")] * chunked]
        lines = [b"HTTP/1.1 %d %s" % (response.status, encode(response.reason)), *map(b": ".join, fields)]
        head = b"\r\n".join([*lines, b"", b""])
        self.said.append(Say(head, response.pieces[0].event))
        self.said += [Say(b"%x\r\n%s\r\n" % (len(d), d) if chunked else d, event) for d, event in _body(response)]
        self.said += [Say(b"0\r\n\r\n", response.pieces[-1].event)] * (chunked and response.complete)

    def upgrade(self, trip: Trip, exchange: WebExchange, origin: Lifted) -> "Http2Speaker | None":
        """To HTTP/2, if it is asked for as it was granted then."""
        switch = next((message for message in exchange.interim if message.status == 101), None)
        if switch is None or trip.request.upgrade != "h2c" or self.is_over or self._is_busy:
            return None
        self.said += self._raw(switch, origin)
        return Http2Speaker(self.said, origin.web.settings if origin.web else {}, trip.request.header("http2-settings"))

    def send(self, trip: Trip, say: Say) -> None:
        self.said += [say] * (not self.is_over)

    def end(self, trip: Trip, origin: Lifted | None) -> None:
        if not self.is_over:
            self.is_over, self.ended_by = True, origin

    def refuse(self, trip: Trip) -> None:
        self.end(trip, None)


class _End(NamedTuple):
    trailers: Headers
    reset: int | None
    event: Event | None


class Http2Speaker:
    def __init__(self, said: list[Say], recorded: dict[int, int], offer: str | None = None) -> None:
        """`offer` are the settings in a request to upgrade."""
        self.said = said
        self.ended_by: Lifted | None = None
        self.is_over = False
        config = h2.config.H2Configuration(False, validate_inbound_headers=False, validate_outbound_headers=False)
        self._h2 = h2.connection.H2Connection(config)
        # Where a browser opens its WebSocket depends on whether the server offers to carry one.
        carries_sockets = int(recorded.get(SettingCodes.ENABLE_CONNECT_PROTOCOL) == 1)
        ours = {
            SettingCodes.MAX_CONCURRENT_STREAMS: _MAX_STREAMS,
            SettingCodes.ENABLE_CONNECT_PROTOCOL: carries_sockets,
        }
        self._h2.local_settings = h2.settings.Settings(client=False, initial_values=ours)
        self._queues: dict[int, deque[Say | _End]] = {}  # what flow control holds back, by stream
        try:
            self._h2.initiate_connection() if offer is None else self._h2.initiate_upgrade_connection(encode(offer))
        except (h2.exceptions.H2Error, HyperframeError, ValueError):
            self.is_over = True
        self._emit(None)

    def _emit(self, event: Event | None) -> None:
        if data := self._h2.data_to_send():
            self.said.append(Say(data, event))

    def hear(self, data: bytes) -> None:
        try:
            for event in () if self.is_over else self._h2.receive_data(data):
                if isinstance(event, h2.events.DataReceived):
                    self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        except h2.exceptions.H2Error:
            self.is_over = True
        self._emit(None)
        for stream in list(self._queues):
            self._flush(stream)

    def _flush(self, stream: int) -> None:
        queue = self._queues[stream]
        try:
            while queue and self._step(stream, queue):
                pass
        except h2.exceptions.H2Error:  # the client has reset the stream, or left
            queue.clear()
        if not queue:
            del self._queues[stream]

    def _step(self, stream: int, queue: deque[Say | _End]) -> bool:
        item = queue[0]
        if isinstance(item, Say):
            room = min(self._h2.local_flow_control_window(stream), self._h2.max_outbound_frame_size)
            if room <= 0:
                return False
            queue.popleft()
            queue.extendleft([item._replace(data=item.data[room:])] * (len(item.data) > room))
            ends = len(queue) == 1 and isinstance(last := queue[0], _End) and not last.trailers and last.reset is None
            self._h2.send_data(stream, item.data[:room], end_stream=ends)
            if ends:
                queue.clear()
        elif queue.popleft() and item.reset is not None:
            self._h2.reset_stream(stream, item.reset)
        elif item.trailers:
            self._h2.send_headers(stream, _portable(item.trailers), end_stream=True)
        else:
            self._h2.end_stream(stream)
        self._emit(item.event)
        return True

    def _queue(self, trip: Trip, items: list[Say | _End]) -> None:
        self._queues.setdefault(trip.stream or 1, deque()).extend(items)
        self._flush(trip.stream or 1)

    def _head(self, trip: Trip, message: WebMessage) -> None:
        with contextlib.suppress(h2.exceptions.H2Error):
            self._h2.send_headers(trip.stream or 1, [(b":status", b"%d" % message.status), *_portable(message.headers)])
        self._emit(message.pieces[0].event)

    def interim(self, trip: Trip, exchange: WebExchange, origin: Lifted) -> None:
        for message in exchange.interim:
            if message.status == 100:
                self._head(trip, message)

    def respond(self, trip: Trip, exchange: WebExchange, origin: Lifted, is_last: bool) -> None:
        response, items = exchange.response, list[Say | _End]()
        for message in exchange.interim:
            if message.status > 101:
                self._head(trip, message)
        if response:
            self._head(trip, response)
            items += _body(response)
        if response and trip.request.upgrade == "websocket" and response.status == 200:
            return
        if response and response.complete:
            items.append(_End(response.trailers, None, response.pieces[-1].event))
        elif exchange.reset is not None or origin.is_ended:
            items.append(_End([], ErrorCodes.CANCEL if exchange.reset is None else exchange.reset, None))
        self._queue(trip, items)

    def send(self, trip: Trip, say: Say) -> None:
        self._queue(trip, [say])

    def end(self, trip: Trip, origin: Lifted | None) -> None:
        self._queue(trip, [_End([], None, None)])

    def refuse(self, trip: Trip) -> None:
        """Not with REFUSED_STREAM, which asks the client to try again."""
        self._queue(trip, [_End([], ErrorCodes.CANCEL, None)])
