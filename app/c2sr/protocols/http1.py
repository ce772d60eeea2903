"""Both directions of an HTTP/1 connection, as an onlooker sees them."""

from collections import deque
from collections.abc import Callable

import h11

from c2sr.protocols.messages import MAX_HEAD_BYTES, HttpMessage, Malformed, Transcript, Trip, as_headers
from c2sr.text import decode, encode

Sink = Callable[[bytes, int], None]  # takes bytes, and their position
_SLICE_BYTES = 16 << 10  # h11 copies what it has not used yet whenever it is asked how much that is


class _Side:
    """h11 plays one end of a connection, so each message gets a parser of its own that expects just that."""

    def __init__(self) -> None:
        self.held = bytearray()
        self.position = 0  # of the first held byte
        self.parser: h11.Connection | None = None
        self.message: HttpMessage | None = None
        self.used = 0  # up to where the bytes have been given to a message
        self.closed = False
        self.sink: Sink | None = None  # after an upgrade

    def next_event(self) -> tuple[object, int]:
        """With the position at which its bytes begin. The event is None until more bytes come."""
        assert self.parser
        start, what = self.used, "a message's body" if self.message else "a message's head"
        too_long = Malformed(start, f"{what} has a line or fields of more than {MAX_HEAD_BYTES >> 10} KiB, the limit")
        try:
            while (event := self.parser.next_event()) is h11.NEED_DATA:
                if not self.held:
                    return None, start
                self.parser.receive_data(piece := bytes(self.held[:_SLICE_BYTES]))
                del self.held[:_SLICE_BYTES]
                self.position += len(piece)
        except h11.RemoteProtocolError as error:
            where = self.message.spans[0].start if self.message else start
            raise too_long if error.error_status_hint == 431 else Malformed(where, f"{what} is malformed") from None
        self.used = self.position - len(self.parser.trailing_data[0])
        if self.message is None and self.used - start > MAX_HEAD_BYTES:
            raise too_long
        return event, start

    def end_message(self) -> None:
        assert self.parser
        self.held[:0] = self.parser.trailing_data[0]
        self.position, self.parser, self.message = self.used, None, None

    def skip_blank_lines(self) -> None:
        """Some clients end a body with a line break that its length leaves out."""
        while self.held.startswith((b"\r", b"\n")):
            del self.held[:1]
            self.position = self.used = self.position + 1


class Http1:
    def __init__(self, transcript: Transcript, switch: Callable[[Trip, str], tuple[Sink, Sink]]) -> None:
        """`switch` gives what takes the client's bytes and the server's after an upgrade."""
        self._transcript, self._switch = transcript, switch
        self._client, self._server = _Side(), _Side()
        self._unanswered: deque[Trip] = deque()

    def add(self, from_client: bool, data: bytes) -> None:
        (self._client if from_client else self._server).held += data

    def advance(self, from_client: bool) -> None:
        side, step = (self._client, self._request) if from_client else (self._server, self._response)
        while not (side.sink and side.parser is None):
            if not step(side):
                return
        if side.held:
            data, side.held = bytes(side.held), bytearray()
            side.position += len(data)
            side.sink(data, side.position - len(data))

    def close(self) -> None:
        """The server has ended the connection."""
        self._server.closed = True

    def finish(self) -> None:
        if self._server.held and not self._unanswered:
            raise Malformed(self._server.position, "they answer no request")

    def _request(self, side: _Side) -> bool:
        if side.parser is None:
            last = self._unanswered[-1].request if self._unanswered else None
            if last and (last.upgrade or last.method == "CONNECT"):
                return False  # only the response tells what the next bytes are
            side.skip_blank_lines()
            if not side.held:
                return False
            side.parser = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        event, start = side.next_event()
        if isinstance(event, h11.Request):
            self._transcript.spend(start, side.used - start, 1)
            request = side.message = HttpMessage(True, method=decode(event.method), path=decode(event.target))
            request.headers, request.version = as_headers(event.headers), decode(event.http_version)
            request.host, request.upgrade = request.header("host"), next(iter(request.tokens("upgrade")), "")
            self._unanswered.append(self._transcript.begin(Trip(0, request)))
        return self._take(side, self._transcript.trips[-1], event, start) if event else False

    def _response(self, side: _Side) -> bool:
        if side.parser is None:
            side.skip_blank_lines()
            if not side.held or not self._unanswered:
                return False
            side.parser, asked = h11.Connection(h11.CLIENT, MAX_HEAD_BYTES), self._unanswered[0].request
            headers = [("host", "any"), *[("upgrade", "any")] * bool(asked.upgrade)]
            side.parser.send(h11.Request(method=encode(asked.method), target="/", headers=headers))
        trip, (event, start) = self._unanswered[0], side.next_event()
        if event is None and side.closed and side.message and side.message.until_close:
            event = h11.EndOfMessage()
        if isinstance(event, h11.Response | h11.InformationalResponse):
            self._transcript.spend(start, side.used - start, 1)
            response = trip.reply(event.status_code, as_headers(event.headers), decode(event.http_version))
            response.reason = decode(event.reason)
            if response is not trip.response:
                response.cover(start, side.used)
                return True
            side.message = response
            if response.status == 101 or (response.method == "CONNECT" and response.status < 300):
                self._take(side, trip, h11.EndOfMessage(), start)
                protocol = next(iter(response.tokens("upgrade")), "") if response.status == 101 else "a tunnel"
                self._client.sink, self._server.sink = self._switch(trip, protocol)
                return True
            framed = response.header("content-length") or response.header("transfer-encoding")
            response.until_close = not (framed or response.method == "HEAD" or response.status in (204, 304))
        return self._take(side, trip, event, start) if event else False

    def _take(self, side: _Side, trip: Trip, event: object, start: int) -> bool:
        message = side.message
        assert message
        if isinstance(event, h11.Data):
            self._transcript.spend(start, len(event.data))
            message.body += event.data
        message.cover(start, side.used)
        if isinstance(event, h11.EndOfMessage):
            message.trailers, message.complete = as_headers(event.headers), True
            side.end_message()
            if side is self._server:
                self._unanswered.popleft()
        self._transcript.touched[trip] = None
        return True
