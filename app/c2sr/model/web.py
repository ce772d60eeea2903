"""A conversation as HTTP requests, responses and WebSocket messages, each with the calls that carried it."""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from c2sr.model.content import Content, Range
from c2sr.model.entities import Conversation, Event, Message
from c2sr.protocols.compression import MAX_DECODED_BYTES, Decoded, decompress
from c2sr.protocols.messages import MAX_HEAD_BYTES, Carried, HttpMessage, SocketMessage, Trip
from c2sr.protocols.web import HTTP1, Decoder, protocol_of

_FIRST_LOOK_BYTES = 256


class Piece(NamedTuple):
    """One call's share of a message."""

    event: Event
    start: int  # in its direction of the conversation
    end: int
    size: int  # of the body, once this share had been decoded


@dataclass(eq=False)
class Recorded(Carried):
    pieces: list[Piece] = field(default_factory=list)

    @property
    def events(self) -> list[Event]:
        return list(dict.fromkeys(piece.event for piece in self.pieces))


@dataclass(eq=False)
class WebMessage(HttpMessage, Recorded):
    def decoded(self, limit: int = MAX_DECODED_BYTES) -> Decoded:
        """The body without its Content-Encoding."""
        data, flaw = decompress(bytes(self.body), self.tokens("content-encoding"), limit)
        return Decoded(data, flaw or (None if self.complete else "the body is cut short"))


@dataclass(eq=False)
class WebSocketMessage(SocketMessage, Recorded):
    pass


@dataclass(eq=False)
class WebExchange:
    conversation: Conversation
    request: WebMessage
    response: WebMessage | None
    interim: list[WebMessage]  # 1xx responses. The 101 that opens a WebSocket is the response itself
    messages: list[WebSocketMessage]  # of both directions, by their first call; control frames too
    stream: int  # HTTP/2's number for it, or 0
    reset: int | None  # the code with which the server reset the stream
    pushed: bool  # the server made the request up


@dataclass(eq=False)
class Web:
    protocol: str  # "http/1.1" or "http/2"
    exchanges: list[WebExchange]
    problem: str | None  # where and why decoding stopped. A message that is merely cut off is not `complete`
    settings: dict[int, int]  # an HTTP/2 server's


class _Direction:
    def __init__(self, conversation: Conversation, sent: bool) -> None:
        messages = [message for message in conversation.messages if message.sent == sent]
        self._taken = [message for message in messages if not message.peeked]
        self._peeked = [message for message in messages if message.peeked]
        self._ends = [message.position + message.data.size for message in self._taken]

    def _within(self, start: int, end: int) -> list[Message]:
        """What was only peeked at counts if nothing read it afterwards."""
        first = last = bisect_right(self._ends, start)
        while last < len(self._taken) and self._taken[last].position < end:
            last += 1
        unread = max(start, self._ends[-1] if self._ends else 0)
        peeks = (m for m in reversed(self._peeked) if m.position + m.data.size > unread)
        return self._taken[first:last] + ([peek] if unread < end and (peek := next(peeks, None)) else [])

    def pieces(self, carried: Carried) -> list[Piece]:
        found: list[Piece] = []
        for span in carried.spans:
            for message in self._within(span.start, span.end):
                start, end = max(span.start, message.position), min(span.end, message.position + message.data.size)
                if found and found[-1].event is message.event and found[-1].end == start:
                    start = found.pop().start
                found.append(Piece(message.event, start, end, max(span.size - (span.end - end), 0)))
        return found


def _exchange(conversation: Conversation, trip: Trip, directions: dict[bool, _Direction]) -> WebExchange:
    def located(message: HttpMessage) -> WebMessage:
        return WebMessage(**vars(message), pieces=directions[message.from_client].pieces(message))

    messages = [WebSocketMessage(**vars(m), pieces=directions[m.from_client].pieces(m)) for m in trip.messages]
    messages.sort(key=lambda message: message.pieces[0].event.id if message.pieces else 0)
    response, interim = located(trip.response) if trip.response else None, list(map(located, trip.interim))
    more = trip.stream, trip.reset, trip.pushed
    return WebExchange(conversation, located(trip.request), response, interim, messages, *more)


def _past_redactions(conversation: Conversation, closed: bool | None, contents: dict[bool, Content]) -> Web | None:
    """What is redacted in a head of HTTP/1 reads as stars, so that the rest can be decoded. A body gets none."""

    def starred(holes: dict[bool, list[Range]]) -> dict[bool, Content]:
        copies = {side: content.slice() for side, content in contents.items()}
        for side, (start, end) in ((side, hole) for side, own in holes.items() for hole in own):
            copies[side].put(start, Content.of(b"*" * (end - start)))
        return copies

    def is_in_head(side: bool, hole: Range) -> bool:
        at = bisect_right(heads[side], (hole[0], hole[1] + MAX_HEAD_BYTES)) - 1
        return at >= 0 and hole[1] <= heads[side][at][1]

    holes = {
        side: list(takewhile(lambda r: r[1] - r[0] < MAX_HEAD_BYTES, each.removed())) for side, each in contents.items()
    }
    trial, heads = _decode(conversation, closed, starred(holes)), {True: list[Range](), False: list[Range]()}
    for exchange in trial.exchanges if trial and trial.protocol == HTTP1 else ():
        for message in filter(None, (exchange.request, exchange.response)):
            heads[message.from_client] += [span[:2] for span in message.spans[:1] if not span.size]
    return _decode(
        conversation, closed, starred({s: list(takewhile(partial(is_in_head, s), own)) for s, own in holes.items()})
    )


def decode(conversation: Conversation, closed: bool | None = None, to_show: bool = False) -> Web | None:
    """None unless the client begins with an HTTP request. Pass the plaintext of a TLS connection.

    `closed` says whether the server ended the connection, where the conversation's own `ended` does not tell.
    What is decoded `to_show` is never played.
    """
    if conversation.datagrams:
        return None
    contents = {side: conversation.content(sent=side != conversation.serving) for side in (True, False)}
    is_redacted = to_show and any(content.removed() for content in contents.values())
    return (_past_redactions if is_redacted else _decode)(conversation, closed, contents)


def _decode(conversation: Conversation, closed: bool | None, contents: dict[bool, Content]) -> Web | None:
    asked = contents[True]
    protocol = protocol_of(asked.head(_FIRST_LOOK_BYTES))
    if not (protocol_of(asked.head(MAX_HEAD_BYTES)) if protocol is None else protocol):
        return None
    decoder, lacking = Decoder(), None
    # The client's bytes go first: another thread's read of a response can be logged before the request's write.
    for from_client, content in contents.items():
        unknown = content.unknown()
        for _, block in content.blocks(0, unknown[0][0] if unknown else None):
            decoder.feed(from_client, block)
            if from_client in decoder.stopped:
                break
        if unknown:
            whose, why = "client" if from_client else "server", content.lack(*unknown[0])
            lacking = lacking or f"the {whose}'s bytes are not decoded from byte {unknown[0][0]:,} on: it is {why}"
    if closed is None:
        # A recorded server has said all that it logged. A client knows only if it read to the end.
        closed = conversation.serving or (conversation.ended is not None and conversation.ended.result == 0)
    decoder.finish(closed and not lacking)
    directions = {side: _Direction(conversation, side != conversation.serving) for side in (True, False)}
    exchanges = [_exchange(conversation, trip, directions) for trip in decoder.trips]
    return Web(decoder.protocol or "", exchanges, lacking or decoder.problem, decoder.settings)
