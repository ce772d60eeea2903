"""What HTTP/1, HTTP/2 and WebSocket carry, as values that do not depend on which of them carried it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from c2sr.text import decode

MAX_HEAD_BYTES = 256 << 10
MAX_HELD_BYTES = 1 << 30  # heads, bodies and inflated messages of one connection
MAX_MESSAGES = 1_000_000  # of one connection

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
Headers = list[tuple[str, str]]  # in their order, with names in lower case


class Malformed(Exception):
    """One direction cannot be decoded from `position` on."""

    def __init__(self, position: int, why: str) -> None:
        super().__init__(why)
        self.position = position


class Span(NamedTuple):
    """A stretch of one direction of the stream, and how long the message's body was at the end of it."""

    start: int
    end: int
    size: int


@dataclass(eq=False)
class Carried:
    from_client: bool
    body: bytearray = field(default_factory=bytearray)  # without chunks or frames, but still compressed
    complete: bool = False
    spans: list[Span] = field(default_factory=list)

    def cover(self, start: int, end: int) -> None:
        if start < end:
            self.spans.append(Span(start, end, len(self.body)))


@dataclass(eq=False)
class HttpMessage(Carried):
    """A request or a response. A response repeats the method, host and path of its request."""

    method: str = ""
    host: str = ""  # with the port, if that was given
    path: str = ""  # with the query
    status: int = 0
    reason: str = ""
    version: str = "1.1"
    headers: Headers = field(default_factory=list)
    trailers: Headers = field(default_factory=list)
    upgrade: str = ""  # the protocol that a request asks for
    until_close: bool = False  # only the end of the connection ends the body

    def header(self, name: str) -> str:
        return ("; " if name == "cookie" else ", ").join(value for key, value in self.headers if key == name)

    def tokens(self, name: str) -> list[str]:
        return [word for token in self.header(name).lower().split(",") if (word := token.strip())]


@dataclass(eq=False)
class SocketMessage(Carried):
    """A WebSocket message, or a control frame. Its body is unmasked and inflated."""

    opcode: int = BINARY

    @property
    def payload(self) -> bytes:
        return bytes(self.body)

    @property
    def is_control(self) -> bool:
        return self.opcode >= CLOSE


@dataclass(eq=False)
class Trip:
    """A request, and all that came of it."""

    stream: int  # HTTP/2's number for it, or 0
    request: HttpMessage
    response: HttpMessage | None = None
    interim: list[HttpMessage] = field(default_factory=list)  # 1xx responses, apart from a 101
    messages: list[SocketMessage] = field(default_factory=list)
    reset: int | None = None  # the code with which the server reset the stream
    pushed: bool = False  # the server made the request up

    def reply(self, status: int, headers: Headers, version: str) -> HttpMessage:
        asked = self.request
        made = HttpMessage(False, method=asked.method, host=asked.host, path=asked.path, status=status)
        made.headers, made.version = headers, version
        if 100 <= status < 200 and status != 101:
            made.complete = True
            self.interim.append(made)
        else:
            self.response = made
        return made


def as_headers(pairs: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [(decode(name).lower(), decode(value)) for name, value in pairs]


class Transcript:
    """What the decoders of one connection have found, within the limits."""

    def __init__(self) -> None:
        self.trips: list[Trip] = []
        self.touched: dict[Trip, None] = {}
        self.settings: dict[int, int] = {}  # an HTTP/2 server's
        self.room = MAX_HELD_BYTES
        self._messages = 0

    def spend(self, position: int, size: int, messages: int = 0) -> None:
        self.room -= size
        self._messages += messages
        if self.room < 0:
            raise Malformed(position, f"the connection holds more than {MAX_HELD_BYTES >> 20:,} MiB, the limit")
        if self._messages > MAX_MESSAGES:
            raise Malformed(position, f"the connection has more than {MAX_MESSAGES:,} messages, the limit")

    def begin(self, trip: Trip) -> Trip:
        self.trips.append(trip)
        self.touched[trip] = None
        return trip
