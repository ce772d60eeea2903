"""A decoded conversation as what was said in it: requests, responses, WebSocket messages, and the rest."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from c2sr.model.automata import first_line
from c2sr.model.content import Content
from c2sr.model.decoding import Payload, Step, unwrapped
from c2sr.model.entities import Conversation, Message
from c2sr.model.following import new_bytes
from c2sr.model.web import Piece, Web, WebExchange, WebMessage, WebSocketMessage
from c2sr.protocols import messages
from c2sr.protocols.web import HTTP1
from c2sr.text import byte_count, encode, printable

_OPCODES = {messages.TEXT: "text", messages.BINARY: "binary", messages.CLOSE: "close"}
_OPCODES |= {messages.PING: "ping", messages.PONG: "pong"}


@dataclass(slots=True, eq=False)
class Utterance:
    exchange: WebExchange
    value: WebMessage | WebSocketMessage
    sent: bool
    messages: list[Message]  # the stretches of the stream that carried it. There is at least one

    @property
    def is_request(self) -> bool:
        return self.value is self.exchange.request

    @property
    def is_control(self) -> bool:
        return isinstance(self.value, WebSocketMessage) and self.value.is_control

    @property
    def is_literal(self) -> bool:
        """Whether the stream's own bytes can be read."""
        return isinstance(self.value, WebMessage) and self.value.version.startswith("1")

    @property
    def carried(self) -> Content:
        return Content.joined(message.data for message in self.messages)

    @property
    def head(self) -> bytes:
        """The fields, written out as text."""
        if not isinstance(value := self.value, WebMessage):
            return b""
        first = f"{value.method} {value.path}" if self.is_request else str(value.status)
        host = [("host", value.host)] * (self.is_request and not value.header("host"))
        fields = (f"{name}: {text}" for name, text in (*host, *value.headers, *value.trailers))
        return encode("\n".join([first, *fields, "\n"]))

    @property
    def content(self) -> Content:
        return self.carried if self.is_literal else Content.of(self.head + self.value.body)

    @property
    def is_written_out(self) -> bool:
        """Whether `content` begins with our own rendering of HTTP/2's compressed fields."""
        return isinstance(self.value, WebMessage) and not self.is_literal

    def payloads(self) -> list[Payload]:
        value, last = self.value, self.messages[-1]
        is_http = isinstance(value, WebMessage)
        name = "WebSocket message" if not is_http else "HTTP body" if self.is_literal else "HTTP/2 body"
        step = Step(name, self.messages[0].position, last.position + last.data.size, len(value.body))
        body = Payload(bytes(value.body), (step,), None if value.complete else "it is cut short")
        return unwrapped(body, value.header("content-encoding").lower() if isinstance(value, WebMessage) else "")

    def label(self, limit: int, with_host: bool) -> str:
        value, size = self.value, byte_count(sum(message.data.size for message in self.messages))
        if isinstance(value, WebSocketMessage):
            words = [_socket_label(value, limit)]
        elif self.is_request:
            words = [
                printable(f"{value.method} {value.host * with_host}{value.path}", limit),
                *[size] * (not self.sent),
            ]
            words += ["pushed"] * self.exchange.pushed
        else:
            words = [printable(f"{value.status} {value.reason}".strip(), limit), *[size] * (not self.sent)]
        return " · ".join(words + ["incomplete"] * (not value.complete))


def _socket_label(value: WebSocketMessage, limit: int) -> str:
    kind = f"WebSocket {_OPCODES.get(value.opcode, f'opcode {value.opcode}')}"
    if value.opcode == messages.TEXT and value.body:
        return f"{kind}: {first_line(Content.of(bytes(value.body[: 4 * limit])), limit)}"
    if value.opcode == messages.CLOSE and len(value.body) > 1:
        return f"{kind} {int.from_bytes(value.body[:2])}"
    return f"{kind} · {byte_count(len(value.body))}" if value.body else kind


class Spoken(NamedTuple):
    utterances: list[Utterance]  # each exchange's together
    rest: list[Message]  # what follows the last that could be decoded


class _Stream:
    def __init__(self, own: list[Message]) -> None:
        self.own, self.end = own, 0
        self._starts = [message.position for message in own]

    def slices(self, pieces: list[Piece]) -> Iterator[Message]:
        for piece in pieces:
            self.end = max(self.end, piece.end)
            for at in range(max(bisect_right(self._starts, piece.start) - 1, 0), len(self.own)):
                message = self.own[at]
                if (start := max(piece.start, message.position)) >= piece.end:
                    break
                end = min(piece.end - message.position, message.data.size)
                yield message._replace(
                    event=piece.event, position=start, data=message.data.slice(start - message.position, end)
                )


def spoken(clear: Conversation, decoded: Web | None) -> Spoken:
    fresh = list(new_bytes(clear))
    if decoded is None:
        return Spoken([], fresh)
    streams = {sent: _Stream([message for message in fresh if message.sent == sent]) for sent in (False, True)}
    found: list[Utterance] = []
    for exchange in decoded.exchanges:
        for value in (exchange.request, *exchange.interim, exchange.response, *exchange.messages):
            if value is not None:
                sent = value.from_client != clear.serving
                if said := list(streams[sent].slices(value.pieces)):
                    found.append(Utterance(exchange, value, sent, said))
    rest: list[Message] = []
    # HTTP/2 has frames of its own around the messages.
    for message in fresh if decoded.protocol == HTTP1 or decoded.problem else ():
        if (known := max(streams[message.sent].end - message.position, 0)) < message.data.size:
            rest.append(message._replace(position=message.position + known, data=message.data.slice(known)))
    return Spoken(found, rest)
