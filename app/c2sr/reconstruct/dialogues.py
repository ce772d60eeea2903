"""Walks a peer's automata as an attempt talks to it. The stage sends what is released here, and nothing else."""

import errno
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from c2sr.model import dns
from c2sr.model.automata import Exchange
from c2sr.model.content import Content, first_difference
from c2sr.model.entities import Conversation, Event, Message
from c2sr.reconstruct.ledgers import EXCERPT_BYTES, Difference, Outcome, context
from c2sr.reconstruct.script import Script

_MAX_COMPARED = 2000  # requests to look through for the nearest miss


class Peer:
    """All recorded conversations with one resource, and which parts of them the attempt has used."""

    def __init__(self, script: Script, conversations: list[Conversation]) -> None:
        self.script, self._scene = script, script.scene
        self.conversations = conversations
        self.used: set[Exchange] = set()
        self.claimed: set[Conversation] = set()

    def rank(self, first: Event, last: Event) -> tuple[int, int]:
        """From the origin on in order, then backward; the task's own before anybody else's."""
        if last.id >= self._scene.origin:
            return (0 if self._scene.includes(first) else 1), first.id
        return 2, -first.id

    @cached_property
    def exchanges(self) -> list[Exchange]:
        found = [e for conversation in self.conversations for e in self.script.exchanges(conversation) if e.sent]
        return sorted(found, key=lambda exchange: self.rank(exchange.first, exchange.last))

    def choose(self, hint: Conversation | None) -> Conversation | None:
        """The conversation that a new connection most likely repeats."""
        wanted = self._scene.begin.conversation if self._scene.command else hint
        if wanted and wanted.resource is self.conversations[0].resource and wanted not in self.claimed:
            return wanted
        free = [(c, c.opened) for c in self.conversations if c not in self.claimed and c.opened]
        ranked = ((self.rank(opened, c.messages[-1].event if c.messages else opened), c) for c, opened in free)
        return min(ranked, key=lambda item: item[0], default=(None, None))[1]

    def skipped_before(self, exchange: Exchange) -> bool:
        if exchange.last.id < self._scene.origin:
            return True
        earlier = (e for e in self.exchanges if self._scene.origin <= e.last.id and e.first.id < exchange.first.id)
        return any(other not in self.used for other in earlier)

    def is_ambiguous(self, exchange: Exchange) -> bool:
        """Whether the same request also got another reply, so that the reply may depend on what was skipped."""
        request, reply = self.script.request(exchange), exchange.reply
        others = (e.reply for e in self.exchanges if e is not exchange and self.script.request(e) == request)
        return any(other.size != reply.size or other.contradicts(0, reply) is not None for other in others)


class _Expected(NamedTuple):
    start: int  # in the attempt's own stream
    end: int
    message: Message
    drained: bool  # the recorded call took all that had arrived


def is_draining(event: Event) -> bool:
    return not event.has("buffer") or (event.result or 0) < event.value("size")


class Dialogue:
    """One byte stream of the attempt."""

    def __init__(self, peer: Peer, conversation: Conversation | None, pinned: bool = False) -> None:
        """A pinned dialogue stays within its conversation, in order."""
        self.peer, self._script, self._pinned = peer, peer.script, pinned
        self.conversation = conversation
        self.replies = Content()  # all that has been released
        self.refused = False
        self.skips: list[Exchange] = []  # reached by leaving others out
        self._next = 0
        self._request = bytearray()
        self._candidate: Exchange | None = None
        self._ticked = 0  # the candidate's messages that are complete
        self._expected: deque[_Expected] = deque()
        self._received = self._due = 0
        self._spoken = False
        if conversation:
            peer.claimed.add(conversation)
            if (greeting := self._upcoming()) and not greeting.sent:
                self._take(greeting)

    def _own(self) -> list[Exchange]:
        return self._script.exchanges(self.conversation) if self.conversation else []

    def _upcoming(self) -> Exchange | None:
        own = self._own()
        return own[self._next] if self._next < len(own) else None

    def _candidates(self) -> Iterator[Exchange]:
        scene, ahead = self._script.scene, self._own()[self._next :]
        if self._pinned:
            yield from ahead[:1]
            return
        if scene.command:
            ahead = [exchange for exchange in ahead if exchange.last.id >= scene.origin]
        fresh = (e for e in self.peer.exchanges if e.index == 0 and e.last.id >= scene.origin and not self._spoken)
        for group in (ahead[:1], fresh, ahead, self.peer.exchanges):
            yield from (exchange for exchange in group if exchange not in self.peer.used)

    def _fits(self, exchange: Exchange, data: memoryview, checked: bool) -> bool:
        request, have = self._script.request(exchange), len(self._request)
        if request is None or len(request) <= have or not (checked or request.startswith(self._request)):
            return False
        return memoryview(request)[have : have + len(data)] == data[: len(request) - have]

    def send(self, sent: bytes) -> Outcome:
        outcome, data = Outcome(), memoryview(sent)
        while data and not self.refused:
            exchange = self._candidate
            if exchange is None or not self._fits(exchange, data, checked=True):
                exchange = next((e for e in self._candidates() if self._fits(e, data, checked=False)), None)
                self._candidate, self._ticked = exchange, 0
            if exchange is None:
                self.refused, outcome.difference = True, self._nearest_miss(bytes(self._request) + data)
                break
            missing = len(self._script.request(exchange) or b"") - len(self._request)
            self._request += data[:missing]
            self._tick(exchange, outcome)
            if len(data) >= missing:
                self._advance(exchange, outcome)
            data = data[missing:]
        return outcome

    def _tick(self, exchange: Exchange, outcome: Outcome) -> None:
        reached = exchange.sent[0].position + len(self._request)
        while self._ticked < len(exchange.sent) and (message := exchange.sent[self._ticked]).position < reached:
            outcome.reached = message.event
            if message.position + message.data.size > reached:
                return
            self._ticked += 1
            if all(later.event is not message.event for later in exchange.sent[self._ticked : self._ticked + 1]):
                outcome.reproduced.append(message.event)

    def _advance(self, exchange: Exchange, outcome: Outcome) -> None:
        scene, conversation = self._script.scene, exchange.conversation
        beside = exchange.first.conversation is scene.begin.conversation  # the exchange's own may be its plaintext
        chosen = beside and exchange.first.id <= scene.begin.id <= exchange.last.id
        in_order = exchange is self._upcoming() or (exchange.index == 0 and not self._spoken)
        skipped = not in_order or (scene.command and not self._pinned and self.peer.skipped_before(exchange))
        if skipped and not (scene.command and chosen):
            self.skips.append(exchange)
        if conversation is not self.conversation and not self._spoken:
            self.peer.claimed -= {self.conversation}
            self.peer.claimed.add(conversation)
            outcome.reproduced += [conversation.opened] if conversation.opened and exchange.index == 0 else []
        self._spoken, self._request, self._candidate = True, bytearray(), None
        self._take(exchange)

    def _take(self, exchange: Exchange) -> None:
        self.peer.used.add(exchange)
        self.conversation, self._next = exchange.conversation, exchange.index + 1
        for message in exchange.received:
            start = self.replies.size + message.position - exchange.received[0].position
            self.expect(start, start + message.data.size, message)
        self.replies.put(self.replies.size, exchange.reply)

    def expect(self, start: int, end: int, message: Message) -> None:
        """The recorded call is reproduced once this range of `replies` has been read."""
        self._expected.append(_Expected(start, end, message, is_draining(message.event)))

    @property
    def can_go_on(self) -> bool:
        """Whether the peer has more to say, should the program fall silent."""
        return False

    def go_on(self) -> None:
        pass

    def _nearest_miss(self, actual: bytes) -> Difference:
        best = Difference(0, b"", actual[:EXCERPT_BYTES], None)
        for _, exchange in zip(range(_MAX_COMPARED), self._candidates(), strict=False):
            expected = exchange.request.head(len(actual) + EXCERPT_BYTES)
            at = first_difference(expected, actual)
            at = min(len(expected), len(actual)) if at is None else at
            if best.event is None or at > best.offset:
                excerpts = expected[at : at + EXCERPT_BYTES], actual[at : at + EXCERPT_BYTES]
                best = Difference(at, *excerpts, exchange.first, context(actual, at))
        return best

    def receive(self, data: Content, peeked: bool) -> Outcome:
        outcome, start, end = Outcome(), self._received, self._received + data.size
        at = self.replies.contradicts(start, data)
        if at is not None or end > self.replies.size:
            at = max(self.replies.size, start) if at is None else at
            expected, actual = self.replies.slice(at).head(EXCERPT_BYTES), data.slice(at - start).head(EXCERPT_BYTES)
            outcome.difference = Difference(at, expected, actual, None, context(self.replies, at))
            self._expected.clear()
        self._received = start if peeked else end
        if end >= self._due:
            self._due = 0  # the next piece may come
        unfinished = []
        while self._expected and self._expected[0].start < end and not (peeked and outcome.reproduced):
            expected_call = self._expected.popleft()
            message = expected_call.message
            if expected_call.end > end or (peeked and not message.peeked):
                unfinished.append(expected_call)
            elif not message.partial:
                outcome.reproduced.append(message.event)
        self._expected.extendleft(reversed(unfinished))
        outcome.reached = outcome.reproduced[-1] if outcome.reproduced else None
        outcome.reached = outcome.reached or (unfinished[0].message.event if unfinished else None)
        return outcome

    @property
    def due(self) -> int:
        """How much of `replies` should have arrived, for the next read to get just what it got in the recording."""
        if self._received >= self._due:
            self._due = next((each.end for each in self._expected if each.drained), self.replies.size)
        return self._due

    def lies_beyond(self, horizon: int | None) -> bool:
        """Whether what the peer would say or do next was seen only after that event."""
        last = self.conversation.ended if self.conversation else None
        upcoming = self._expected[0].message.event if self._expected else last
        return horizon is not None and upcoming is not None and upcoming.id > horizon

    @property
    def is_drained(self) -> bool:
        return self._received >= self.replies.size

    @property
    def ending(self) -> int | None:
        """Once the peer has no more to say: 0 if it closed the stream, or the errno with which it broke off."""
        if self.refused:
            return 0
        last = self.conversation.ended if self.conversation and not self._upcoming() else None
        if last is None or self._request:
            return None
        return errno.ECONNRESET if last.result == -errno.ECONNRESET else 0


class Datagrams:
    """One datagram socket's talk with one peer. DNS is matched by its question, whatever the query's id."""

    def __init__(self, peer: Peer, conversation: Conversation | None) -> None:
        self.peer, self._script = peer, peer.script
        self.conversation = conversation
        self.replies: list[bytes] = []
        self.skips: list[Exchange] = []
        self._expected: list[tuple[bytes, Event]] = []
        self._unanswered: dict[Event, int] = {}
        self.is_dns = any(conversation.protocol == "dns" for conversation in peer.conversations)
        if conversation:
            peer.claimed.add(conversation)
            for exchange in self._script.exchanges(conversation)[:1]:
                if not exchange.sent:
                    self._take(exchange, None)

    def send(self, data: bytes) -> Outcome:
        query = dns.parse(data) if self.is_dns else None

        def fits(exchange: Exchange) -> bool:
            request = self._script.request(exchange)
            recorded = dns.parse(request) if query and request else None
            return recorded.question == query.question if query and recorded else request == data

        scene = self._script.scene
        own = self._script.exchanges(self.conversation) if self.conversation and not scene.command else []
        fitting = [exchange for exchange in (*own, *self.peer.exchanges) if exchange.sent and fits(exchange)]
        # A resolver asks again when it is impatient, and a name server has no state that the question changes.
        exchange = next((e for e in fitting if e not in self.peer.used), fitting[-1] if fitting and query else None)
        if exchange is None:
            if query:
                self.replies.append(dns.refusal(data))
            return Outcome(difference=self._miss(data))
        if scene.command and not query and self.peer.skipped_before(exchange):
            self.skips.append(exchange)
        self._take(exchange, data[: dns.ID_BYTES] if query else None)
        event = exchange.first
        waiting = [e for e in self._script.exchanges(exchange.conversation) if e.sent and e.first is event]
        return Outcome([event] if self.peer.used.issuperset(waiting) else [], event)

    def _miss(self, data: bytes) -> Difference:
        exchange = next((e for e in self.peer.exchanges if e not in self.peer.used), None)
        expected = exchange.request.head() if exchange else b""
        at = first_difference(expected, data)
        at = min(len(expected), len(data)) if at is None else at
        excerpts = expected[at : at + EXCERPT_BYTES], data[at : at + EXCERPT_BYTES]
        return Difference(at, *excerpts, exchange.first if exchange else None, context(data, at))

    def _take(self, exchange: Exchange, query_id: bytes | None) -> None:
        self.peer.used.add(exchange)
        for message in exchange.received:
            if message.data.complete:
                reply = message.data.read()
                self.replies.append(query_id + reply[dns.ID_BYTES :] if query_id else reply)
                self._expected.append((self.replies[-1], message.event))

    def receive(self, data: Content, peeked: bool) -> Outcome:
        received = data.head()
        index = next((i for i, (reply, _) in enumerate(self._expected) if reply == received), None)
        if index is None or peeked:
            return Outcome()
        event = self._expected.pop(index)[1]
        self._unanswered[event] = self._unanswered.get(event, len(event.messages)) - 1
        return Outcome([event] if self._unanswered[event] <= 0 else [], event)

    def lies_beyond(self, horizon: int | None) -> bool:
        return horizon is not None and bool(self._expected) and self._expected[0][1].id > horizon
