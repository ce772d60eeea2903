"""All that one lifted peer answered in the recording, and which of it fits a request of the attempt."""

import hashlib
from collections import defaultdict
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from c2sr.model.content import first_difference
from c2sr.model.entities import Conversation, Event
from c2sr.model.web import Recorded, WebExchange
from c2sr.protocols.messages import HttpMessage
from c2sr.reconstruct.dialogues import Peer
from c2sr.reconstruct.ledgers import EXCERPT_BYTES, Difference, context
from c2sr.reconstruct.lifting import Lifted, contents
from c2sr.text import encode

# These say how a request travels, or are random by design.
_OF_THE_CONNECTION = frozenset(
    ("connection", "content-length", "host", "http2-settings", "keep-alive", "te", "transfer-encoding", "upgrade")
) | {"sec-websocket-key"}
_VALIDATORS = ("if-none-match", "if-modified-since")
_CONDITIONS = {304: _VALIDATORS, 206: ("range", "if-range"), 416: ("range",), 412: ("if-match", "if-unmodified-since")}
_MAX_COMPARED = 2000  # requests to look through for the nearest miss


class Fit(Enum):
    EXACT = auto()
    BY_SHAPE = auto()


class Match(NamedTuple):
    exchange: WebExchange
    fit: Fit
    repeated: bool  # the attempt has had this reply already


def _host(request: HttpMessage, secure: bool) -> str:
    return request.host.lower().removesuffix(":443" if secure else ":80")


def shape_of(request: HttpMessage, secure: bool) -> tuple[object, ...]:
    path, _, query = request.path.partition("?")
    # A parameter without a value, as in /a.js?1700000000, is all value.
    names = frozenset(part.partition("=")[0] if "=" in part else "" for part in query.split("&") if part)
    return secure, request.method, _host(request, secure), path, names, request.upgrade == "websocket"


def spelled(request: HttpMessage, secure: bool) -> bytes:
    """Equal for two requests that match exactly. A finding's offset counts in this."""
    names = sorted({name for name, _ in request.headers} - _OF_THE_CONNECTION)
    lines = [f"{request.method} {_host(request, secure)}{request.path}"]
    lines += [f"{name}: {request.header(name)}" for name in names]
    return encode("\n".join([*lines, "", ""])) + bytes(request.body)


def _identity(request: HttpMessage, secure: bool) -> tuple[object, ...]:
    return shape_of(request, secure), hashlib.sha256(spelled(request, secure)).digest()


def difference(expected: bytes, actual: bytes, event: Event | None) -> Difference:
    at = first_difference(expected, actual)
    at = min(len(expected), len(actual)) if at is None else at
    return Difference(
        at, expected[at : at + EXCERPT_BYTES], actual[at : at + EXCERPT_BYTES], event, context(actual, at)
    )


def _meets_conditions(request: HttpMessage, exchange: WebExchange) -> bool:
    """A 304 or a part answers only the request that has the same conditions."""
    names = _CONDITIONS.get(exchange.response.status, ()) if exchange.response else ()
    return all(request.header(name) == exchange.request.header(name) for name in names)


def first_event(exchange: WebExchange) -> Event:
    return exchange.request.pieces[0].event


def _last_event(exchange: WebExchange) -> Event:
    return max((said.pieces[-1].event for said in contents(exchange) if said.pieces), key=lambda event: event.id)


def _reply(exchange: WebExchange) -> object:
    return exchange.response and (exchange.response.status, exchange.response.body)


class Repertoire:
    def __init__(self, peer: Peer, lifted: dict[Conversation, Lifted]) -> None:
        self.peer, self.lifted, self._scene = peer, lifted, peer.script.scene
        self.used: set[WebExchange] = set()
        self.passed: set[Event] = set()
        self.origins: dict[WebExchange, Lifted] = {}
        self._paid: dict[Event, set[Recorded]] = defaultdict(set)
        self._by_shape: dict[tuple[object, ...], list[WebExchange]] = defaultdict(list)
        self._by_text: dict[tuple[object, ...], list[WebExchange]] = defaultdict(list)
        self._previous: dict[WebExchange, WebExchange] = {}  # on the same connection
        self._plain_peers: dict[frozenset[Lifted], Peer] = {}
        for each in lifted.values():
            exchanges = each.web.exchanges if each.web and each.is_web else []
            whole = [exchange for exchange in exchanges if exchange.request.complete and exchange.request.pieces]
            self.origins |= dict.fromkeys(whole, each)
            self._previous |= {later: earlier for earlier, later in pairwise(e for e in whole if not e.pushed)}
        self._ranks = {exchange: self._rank(exchange) for exchange in self.origins}
        for exchange in sorted(self.origins, key=self._ranks.__getitem__):
            secure = self.origins[exchange].tls is not None
            self._by_shape[shape_of(exchange.request, secure)].append(exchange)
            self._by_text[_identity(exchange.request, secure)].append(exchange)

    def _rank(self, exchange: WebExchange) -> tuple[bool, bool, tuple[int, int]]:
        """The analyst's command gets the reply that SBEGIN belongs to, or else one that was not cut off."""
        scene, response = self._scene, exchange.response
        beside = self.origins[exchange].wire is scene.begin.conversation
        chosen = beside and any(scene.begin in said.events for said in contents(exchange))
        by_hand, cut_off = bool(scene.command), response is None or not response.complete
        return by_hand and not chosen, by_hand and cut_off, self.peer.rank(first_event(exchange), _last_event(exchange))

    def for_host(self, name: str, secure: bool) -> list[Lifted]:
        """The connections that tell how the peer spoke under this name."""
        alike = [each for each in self.lifted.values() if each.has_content and (each.tls is not None) == secure]
        return [each for each in alike if name in each.hosts] or alike

    def claim(self, name: str) -> Lifted | None:
        """The free recorded connection that one to this host most likely repeats."""

        def rank(each: Lifted) -> tuple[bool, tuple[int, int]]:
            chosen = bool(self._scene.command) and each.wire is self._scene.begin.conversation
            return not chosen, self.peer.rank(each.calls[0].event, each.calls[-1].event)

        free = (e for e in self.lifted.values() if e.tls and e.sni == name and e.wire not in self.peer.claimed)
        if found := min(free, key=rank, default=None):
            self.peer.claimed.add(found.wire)
        return found

    def plain_peer(self, connections: list[Lifted]) -> Peer:
        """For what is no HTTP: the wire level's automata, over the plaintext."""
        key = frozenset(connections)
        if key not in self._plain_peers:
            self._plain_peers[key] = Peer(self.peer.script, [each.plain for each in connections if each.plain])
        return self._plain_peers[key]

    def fitting(self, request: HttpMessage, secure: bool) -> list[WebExchange]:
        return [e for e in self._by_shape.get(shape_of(request, secure), ()) if _meets_conditions(request, e)]

    def take(self, request: HttpMessage, secure: bool, connection: Lifted | None) -> Match | None:
        exact = self._by_text.get(_identity(request, secure))
        fitting = exact or self.fitting(request, secure)
        free = [exchange for exchange in fitting if exchange not in self.used]
        own = (exchange for exchange in free if self.origins[exchange] is connection and not self._scene.command)
        found = next(own, None) or next(iter(free or fitting[-1:]), None)
        if found is None:
            return None
        self.used.add(found)
        return Match(found, Fit.EXACT if exact else Fit.BY_SHAPE, not free)

    def nearest_miss(self, request: HttpMessage, secure: bool) -> Difference:
        text = spelled(request, secure)
        others = self._by_shape.get(shape_of(request, secure)) or sorted(self.origins, key=self._ranks.__getitem__)
        misses = (difference(spelled(e.request, secure), text, first_event(e)) for e in others[:_MAX_COMPARED])
        return max(misses, key=lambda miss: miss.offset, default=difference(b"", text, None))

    def skipped_before(self, exchange: WebExchange) -> bool:
        """On its own connection. Between connections, a client's order means little."""
        scene, earlier = self._scene, self._previous.get(exchange)
        if scene.command and not self._ranks[exchange][0]:
            return False
        left_out = earlier is not None and earlier not in self.used and _last_event(earlier).id >= scene.origin
        return left_out or _last_event(exchange).id < scene.origin

    def is_ambiguous(self, exchange: WebExchange) -> bool:
        """Whether the same request also got another reply, so that the reply may depend on what was skipped."""
        alike = self._by_text[_identity(exchange.request, self.origins[exchange].tls is not None)]
        return any(other.response and other.response.complete and _reply(other) != _reply(exchange) for other in alike)

    def pay(self, connection: Lifted, said: Recorded, event: Event) -> bool:
        """The attempt has moved this call's share of one message. Returns whether that completes the call."""
        paid = self._paid[event]
        is_new = said not in paid
        paid.add(said)
        return is_new and len(paid) == connection.loads[event]
