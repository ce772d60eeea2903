"""Decodes one connection that may speak HTTP/1, HTTP/2 or WebSocket, as its bytes come."""

import re
from collections.abc import Callable
from functools import partial

from c2sr.protocols.http1 import Http1, Sink
from c2sr.protocols.http2 import PREFACE, Http2
from c2sr.protocols.messages import MAX_HEAD_BYTES, Malformed, Transcript, Trip
from c2sr.protocols.websocket import Frames
from c2sr.text import printable

HTTP1, HTTP2 = "http/1.1", "http/2"
_REQUEST_LINE = re.compile(rb"[A-Z][A-Z_-]{2,19} [^ \r\n]+ HTTP/1\.[01]\r?\n")
_LINE_SO_FAR = re.compile(rb"[A-Z_-]{0,20}|[A-Z][A-Z_-]{2,19} [^\n]*")


def protocol_of(head: bytes) -> str | None:
    """From a client's first bytes. Empty if it is no HTTP, and None if that cannot be told yet."""
    if head.startswith(PREFACE):
        return HTTP2
    if _REQUEST_LINE.match(head, 0, MAX_HEAD_BYTES):
        return HTTP1
    return None if PREFACE.startswith(head) or (len(head) < MAX_HEAD_BYTES and _LINE_SO_FAR.fullmatch(head)) else ""


class Decoder:
    """What is malformed stops its own direction. The other goes on, as far as it can be understood alone."""

    def __init__(self) -> None:
        self.protocol: str | None = None  # as `protocol_of` gives it
        self._transcript = Transcript()
        self.trips, self.settings = self._transcript.trips, self._transcript.settings
        self.stopped: dict[bool, Malformed] = {}  # by whether it is the client's direction
        self._early = {True: bytearray(), False: bytearray()}
        self._fed = {True: 0, False: 0}
        self._http1 = Http1(self._transcript, self._switch)
        self._http2: Http2 | None = None
        self._upgradable = True

    @property
    def problem(self) -> str | None:
        for from_client, whose in ((True, "client"), (False, "server")):
            if error := self.stopped.get(from_client):
                return f"the {whose}'s bytes are not decoded from byte {error.position:,} on: {error}"
        return None

    def feed(self, from_client: bool, data: bytes) -> list[Trip]:
        """Returns the trips that have grown."""
        if self.protocol is None:
            self._early[from_client] += data
            if from_client and (protocol := protocol_of(bytes(self._early[True][:MAX_HEAD_BYTES]))) is not None:
                self.protocol, self._upgradable = protocol, protocol == HTTP1
                self._http2 = Http2(self._transcript) if protocol == HTTP2 else None
                for side in (True, False):
                    self._feed(side, bytes(self._early.pop(side)))
        else:
            self._feed(from_client, data)
        return self._grown()

    def _grown(self) -> list[Trip]:
        grown, self._transcript.touched = list(self._transcript.touched), {}
        return grown

    def _feed(self, from_client: bool, data: bytes) -> None:
        if not self.protocol or from_client in self.stopped:
            return
        if self._upgradable:
            self._http1.add(from_client, data)
            self._advance()
        elif self._http2:
            self._attempt(from_client, partial(self._http2.feed, from_client, data, self._fed[from_client]))
        self._fed[from_client] += len(data)

    def _advance(self) -> None:
        """Each direction may have been waiting for the other."""
        known = -1
        while known != len(self.trips):
            known = len(self.trips)
            for side in (True, False, True):
                self._attempt(side, partial(self._http1.advance, side))

    def _attempt(self, from_client: bool, step: Callable[[], None]) -> None:
        try:
            if from_client not in self.stopped:
                step()
        except Malformed as error:
            self.stopped[from_client] = error

    def _switch(self, trip: Trip, protocol: str) -> tuple[Sink, Sink]:
        if protocol == "websocket":
            return Frames(self._transcript, trip, True).feed, Frames(self._transcript, trip, False).feed
        if protocol == "h2c":
            self.protocol, self._http2 = HTTP2, Http2(self._transcript, trip)
            return partial(self._http2.feed, True), partial(self._http2.feed, False)

        def refuse(_: bytes, position: int) -> None:
            raise Malformed(position, f"the connection was switched to {printable(protocol, 40) or 'something else'}")

        return refuse, refuse

    def finish(self, closed: bool) -> list[Trip]:
        """No more bytes will come. `closed` if the server was seen to end the connection."""
        if self._upgradable and self.protocol:
            if closed:
                self._http1.close()
                self._advance()
            self._attempt(False, self._http1.finish)
        if self._http2:
            for side in (True, False):
                self._attempt(side, partial(self._http2.finish, side))
        return self._grown()
