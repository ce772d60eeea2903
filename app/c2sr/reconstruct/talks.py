"""What is said inside a lifted connection: HTTP and WebSocket by their messages, anything else by its bytes."""

import errno
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from c2sr.model.automata import Exchange
from c2sr.model.entities import Event
from c2sr.model.web import Recorded, WebExchange, WebSocketMessage
from c2sr.protocols.messages import CLOSE, MAX_HEAD_BYTES, PING, PONG, SocketMessage, Trip
from c2sr.protocols.web import HTTP2, Decoder
from c2sr.reconstruct import findings
from c2sr.reconstruct.dialogues import Dialogue, Peer
from c2sr.reconstruct.ledgers import Difference, Outcome
from c2sr.reconstruct.lifting import Lifted
from c2sr.reconstruct.repertoire import Fit, Repertoire, difference, first_event, spelled
from c2sr.reconstruct.results import Finding
from c2sr.reconstruct.speakers import Http1Speaker, Http2Speaker, Say, socket_frame
from c2sr.text import printable

Report = Callable[[Finding], None]


class ByteTalk(Dialogue):
    """The wire level's dialogue, over plaintext."""

    def __init__(self, peer: Peer, origins: list[Lifted], connection: Lifted | None, pinned: bool) -> None:
        self.said: list[Say] = []
        self._origins = {each.plain: each for each in origins}
        own = connection.plain if connection in origins and connection else None
        super().__init__(peer, own or (None if pinned else peer.choose(None)), pinned)

    def _take(self, exchange: Exchange) -> None:
        super()._take(exchange)
        self.said += [Say(message.data.head(), message.event) for message in exchange.received]

    @property
    def ended_by(self) -> Lifted | None:
        return None if self.refused else self._origins.get(self.conversation)

    @property
    def ending(self) -> int | None:
        is_done = not self._upcoming() and not self._request
        return 0 if is_done and self.ended_by and self.ended_by.said_goodbye else super().ending


@dataclass(eq=False)
class _Served:
    """A request of the attempt, and the recorded exchange that answers it."""

    exchange: WebExchange
    origin: Lifted
    unread: deque[tuple[int, Event]]  # the recorded reads of the response, each with how much of it that took
    checked: int = 0  # of the response's body
    seen: int = 0  # the attempt's WebSocket messages that have been dealt with
    open: list[SocketMessage] = field(default_factory=list)  # those that are not whole yet
    next: int = 0  # of the recorded WebSocket messages
    released: deque[tuple[WebSocketMessage, Lifted]] = field(default_factory=deque)
    is_over: bool = False


def _reads(exchange: WebExchange) -> deque[tuple[int, Event]]:
    """The end of a response counts as one byte more."""
    response = exchange.response
    sizes = {piece.event: piece.size for piece in response.pieces} if response else {}
    if response and response.complete and not response.until_close:
        sizes[response.pieces[-1].event] += 1
    return deque((size, event) for event, size in sizes.items())


def _line(trip: Trip) -> str:
    return printable(f"{trip.request.method} {trip.request.host}{trip.request.path}", 100)


def _is_turn(message: SocketMessage) -> bool:
    """Whether a server's next messages may depend on it."""
    return message.from_client and message.opcode not in (PING, PONG)


class WebTalk:
    """Follows both directions as an onlooker, which is all that a verdict can do. A live one also answers."""

    def __init__(self, repertoire: Repertoire, name: str, secure: bool, report: Report) -> None:
        self._repertoire, self._name, self._secure, self._report = repertoire, name, secure, report
        self._scene, self._decoder = repertoire.peer.script.scene, Decoder()
        self.said: list[Say] = []
        self.connection: Lifted | None = None  # the recorded one that it follows
        self._speaker: Http1Speaker | Http2Speaker | None = None
        self._settings: dict[int, int] | None = None
        self._unheard = bytearray()
        self._served: dict[Trip, _Served | None] = {}
        self._continued: set[Trip] = set()
        self._is_broken = False
        self._last_send: Event | None = None
        self._latest, self._sent_size = bytearray(), 0  # of all that the program sent
        self.level = ""

    def go_live(self, origins: list[Lifted], alpn: str) -> None:
        self._settings = next((each.web.settings for each in origins if each.web and each.web.settings), {})
        if alpn == "h2":
            self._speaker = Http2Speaker(self.said, self._settings)

    @property
    def ending(self) -> int | None:
        if not self._is_broken and not (self._speaker and self._speaker.is_over):
            return None
        last = self.ended_by.wire.ended if self.ended_by else None
        return errno.ECONNRESET if last and last.result == -errno.ECONNRESET else 0

    @property
    def ended_by(self) -> Lifted | None:
        return self._speaker.ended_by if self._speaker else None

    def _hear(self, data: bytes) -> None:
        if self._settings is None:
            return
        self._unheard += data
        if self._speaker is None and (protocol := self._decoder.protocol):
            self._speaker = Http2Speaker(self.said, self._settings) if protocol == HTTP2 else Http1Speaker(self.said)
        if self._speaker:
            self._speaker.hear(bytes(self._unheard))
            self._unheard.clear()

    def move(self, event: Event, sent: bool, data: bytes) -> Outcome:
        outcome, trips = Outcome(), self._decoder.feed(sent, data)
        self.level = "HTTP/2" if self._decoder.protocol == HTTP2 else "HTTP/1.1"
        if sent:
            self._hear(data)
            self._last_send, self._sent_size = event, self._sent_size + len(data)
            self._latest += data
            del self._latest[:-MAX_HEAD_BYTES]
        for trip in trips:
            if trip not in self._served and trip.request.complete:
                self._served[trip] = self._answer(event, trip, outcome)
            elif trip not in self._served and trip.request.header("expect") and trip not in self._continued:
                self._encourage(trip)
            if served := self._served.get(trip):
                self._follow_response(event, trip, served, outcome)
                self._follow_socket(event, trip, served, outcome)
        if not self._is_broken and (self._decoder.protocol == "" or True in self._decoder.stopped):
            self._is_broken, why = True, self._decoder.problem or "it is no HTTP"
            text = f"the recording holds no reply to what was sent to {self._name}: {why}"
            self._report(Finding(findings.UNRECORDED_REQUEST, text, self._name, None, event.id))
        return outcome

    def _unfinished_head(self) -> bytes:
        last = next(reversed(self._decoder.trips), None)
        if self._decoder.protocol == HTTP2 or (last and (last.request.upgrade or not last.request.complete)):
            return b""
        left = self._sent_size - (last.request.spans[-1].end if last and last.request.spans else 0)
        return bytes(self._latest[-left:]).strip() if left > 0 else b""

    def _unfinished(self) -> Iterator[tuple[bytes, Iterator[bytes]]]:
        """What was sent of each request or message that is not whole, and the recorded ones that it may begin."""
        exchanges = [
            exchange for each in self._repertoire.lifted.values() if each.web for exchange in each.web.exchanges
        ]
        for trip in self._decoder.trips:
            if not trip.request.complete and not trip.pushed:
                yield spelled(trip.request, self._secure), (spelled(e.request, self._secure) for e in exchanges)
            for message in trip.messages:
                if message.from_client and not message.complete:
                    yield message.payload, (m.payload for e in exchanges for m in e.messages if m.from_client)

    def conclude(self) -> None:
        """Only whole requests have been matched, but unrecorded bytes have left the program all the same."""
        strange = [sent for sent, recorded in self._unfinished() if not any(r.startswith(sent) for r in recorded)]
        if head := self._unfinished_head():
            plains = (each.plain.content(sent=True) for each in self._repertoire.lifted.values() if each.plain)
            strange += [head] * (not any(head in content.head() for content in plains))
        if strange and self._last_send and not self._is_broken:
            sent = findings.quoted(strange[0])
            text = f"what was sent to {self._name} is unfinished, and begins nothing recorded: {sent}"
            self._report(Finding(findings.UNRECORDED_REQUEST, text, self._name, None, self._last_send.id))

    def _encourage(self, trip: Trip) -> None:
        """The client waits for a 100 before it sends the body, by which its request will be matched."""
        self._continued.add(trip)
        fitting = self._repertoire.fitting(trip.request, self._secure)
        if self._speaker and (exchange := next((each for each in fitting if each.interim), None)):
            self._speaker.interim(trip, exchange, self._repertoire.origins[exchange])

    def _differs(self, kind: str, subject: str, event: Event, found: Difference, more: str = "") -> None:
        finding = findings.differing(kind, subject, self._name, event, found)
        self._report(replace(finding, message=finding.message + more))

    def _pay(self, origin: Lifted, said: Recorded, events: list[Event], outcome: Outcome) -> None:
        outcome.reproduced += [event for event in events if self._repertoire.pay(origin, said, event)]
        outcome.reached = events[-1] if events else outcome.reached

    def _answer(self, event: Event, trip: Trip, outcome: Outcome) -> _Served | None:
        repertoire, subject = self._repertoire, f"the request {_line(trip)} to {self._name}"
        match = repertoire.take(trip.request, self._secure, self.connection)
        if match is None:
            outcome.difference = repertoire.nearest_miss(trip.request, self._secure)
            self._differs(findings.UNRECORDED_REQUEST, subject, event, outcome.difference)
            if self._speaker:
                self._speaker.refuse(trip)
            return None
        exchange, origin = match.exchange, repertoire.origins[match.exchange]
        self.connection, recorded = origin, first_event(exchange)
        if match.fit == Fit.BY_SHAPE:
            texts = (spelled(request, self._secure) for request in (exchange.request, trip.request))
            found = difference(next(texts), next(texts), recorded)
            self._differs(findings.BY_SHAPE, subject, event, found, "; it got the reply to one of the same shape")
        if match.repeated:
            harmless = self._scene.command and trip.request.method in ("GET", "HEAD", "OPTIONS")
            kind = findings.REPEATED if harmless else findings.UNRECORDED_REQUEST
            text = f"{subject} was made more often than in the recording, and got the same reply again"
            self._report(Finding(kind, text, self._name, recorded.id, event.id))
        elif repertoire.skipped_before(exchange):
            kind, text = findings.SKIPPED, f"exchanges with {self._name} were skipped to reach {_line(trip)}"
            if repertoire.is_ambiguous(exchange):
                kind, text = findings.AMBIGUOUS_SKIP, f"{text}, which has differing recorded replies"
            self._report(Finding(kind, text, self._name, recorded.id, event.id))
        if exchange.messages or (exchange.stream and trip.request.upgrade == "h2c"):
            self.level = "WebSocket" if exchange.messages else "HTTP/2"
        self._pay(origin, exchange.request, exchange.request.events, outcome)
        if isinstance(self._speaker, Http1Speaker):
            self._speaker = self._speaker.upgrade(trip, exchange, origin) or self._speaker
        if self._speaker:
            is_last = not self._scene.command and origin.web is not None and origin.web.exchanges[-1] is exchange
            self._speaker.respond(trip, exchange, origin, is_last)
        served = _Served(exchange, origin, _reads(exchange))
        if trip.request.upgrade == "websocket" and exchange.messages:
            self._release(trip, served)
        return served

    def _follow_response(self, event: Event, trip: Trip, served: _Served, outcome: Outcome) -> None:
        got, recorded = trip.response, served.exchange.response
        if got is None or recorded is None or not served.unread:
            return
        start, served.checked = served.checked, len(got.body)
        if got.status != recorded.status or got.body[start:] != recorded.body[start : len(got.body)]:
            texts = (b"%d\n" % response.status + response.body for response in (recorded, got))
            outcome.difference = difference(next(texts), next(texts), None)
            self._differs(findings.OTHER_BYTES, f"the reply to {_line(trip)}", event, outcome.difference)
            served.unread.clear()
        done = []
        while served.unread and served.unread[0][0] <= len(got.body) + got.complete:
            done.append(served.unread.popleft()[1])
        self._pay(served.origin, recorded, done, outcome)

    def _release(self, trip: Trip, served: _Served) -> None:
        """What the server said before the client next spoke."""
        messages = served.exchange.messages
        while served.next < len(messages) and not _is_turn(message := messages[served.next]):
            served.next += 1
            if message.from_client or not message.complete or message.opcode in (PING, PONG):
                continue
            served.released += [(message, served.origin)] * (not message.is_control)
            if self._speaker:
                self._speaker.send(trip, Say(socket_frame(message.opcode, message.payload), message.pieces[-1].event))
        if served.next == len(messages) and served.origin.is_ended:
            self._end_socket(trip, served, served.origin)

    def _end_socket(self, trip: Trip, served: _Served, origin: Lifted | None) -> None:
        if self._speaker and not served.is_over:
            self._speaker.end(trip, origin)
        served.is_over = True

    def _follow_socket(self, event: Event, trip: Trip, served: _Served, outcome: Outcome) -> None:
        waiting, served.seen = served.open + trip.messages[served.seen :], len(trip.messages)
        served.open = [message for message in waiting if not message.complete]
        for message in (message for message in waiting if message.complete):
            if _is_turn(message):
                self._on_turn(event, trip, served, message, outcome)
            elif message.from_client and message.opcode == PING and self._speaker:
                self._speaker.send(trip, Say(socket_frame(PONG, message.payload)))
            elif not message.is_control:
                recorded, origin = served.released.popleft() if served.released else (None, served.origin)
                if recorded and recorded.body == message.body:
                    self._pay(origin, recorded, recorded.events, outcome)
                else:
                    outcome.difference = difference(recorded.payload if recorded else b"", message.payload, None)
                    self._differs(findings.OTHER_BYTES, f"a message from {self._name}", event, outcome.difference)

    def _find_turn(self, trip: Trip, served: _Served, message: SocketMessage) -> tuple[WebExchange, int] | None:
        """Further on in this socket, or else in another one that was opened alike."""
        repertoire, own = self._repertoire, served.exchange
        others = [e for e in repertoire.fitting(trip.request, self._secure) if e is not own]
        for exchange in [own] if message.opcode == CLOSE else [own, *others]:
            for index in range(served.next if exchange is own else 0, len(exchange.messages)):
                recorded = exchange.messages[index]
                is_alike = recorded.from_client and recorded.complete and recorded.opcode == message.opcode
                if is_alike and (recorded.body == message.body or message.opcode == CLOSE):
                    return exchange, index
        return None

    def _on_turn(self, event: Event, trip: Trip, served: _Served, message: SocketMessage, outcome: Outcome) -> None:
        found, ahead = self._find_turn(trip, served, message), served.exchange.messages[served.next : served.next + 1]
        if found is None:
            if message.opcode != CLOSE:
                expected = (ahead[0].payload, ahead[0].events[0]) if ahead else (b"", None)
                outcome.difference = difference(expected[0], message.payload, expected[1])
                subject = f"a WebSocket message to {self._name}"
                self._differs(findings.UNRECORDED_REQUEST, subject, event, outcome.difference)
            return self._end_socket(trip, served, None)
        exchange, index = found
        recorded = exchange.messages[index]
        if recorded not in ahead and not recorded.is_control:
            text = f"WebSocket messages of {self._name} were skipped to reach {findings.quoted(recorded.payload)}"
            self._report(Finding(findings.SKIPPED, text, self._name, recorded.events[0].id, event.id))
        served.exchange, served.origin, served.next = exchange, self._repertoire.origins[exchange], index + 1
        if not recorded.is_control:
            self._pay(served.origin, recorded, recorded.events, outcome)
        return self._release(trip, served)
