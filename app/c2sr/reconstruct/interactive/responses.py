"""Finds the response that the analyst means, at the level at which its peer is played, and replaces it."""

import copy
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.model.automata import Exchange
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Medium, Message
from c2sr.model.web import Piece, WebExchange, WebMessage, WebSocketMessage
from c2sr.reconstruct.interactive import http_text
from c2sr.reconstruct.lifting import Lifted
from c2sr.reconstruct.script import Script
from c2sr.text import count

_NAME = re.compile(r"(?:(.+)@)?([0-9]{1,18})", re.DOTALL)
_SCHEMES = re.compile(r"(?:http|ws)(s?)://")
_LISTED = 5


class Response(NamedTuple):
    title: str
    event: Event
    whole: Content
    at: int | None  # where in that to look for an HTTP response; None if it is a message without a head
    put: Callable[[bytes], None]
    identity: object


def _url(exchange: WebExchange, lifted: Lifted) -> str:
    host = exchange.request.host.removesuffix(":443" if lifted.tls else ":80")
    return f"http{'s' * bool(lifted.tls)}://{host}{exchange.request.path}"


def _said(exchange: WebExchange) -> list[WebMessage | WebSocketMessage]:
    """By the server. The response that opens a WebSocket is made afresh on the stage."""
    if exchange.messages:
        return [message for message in exchange.messages if not (message.from_client or message.is_control)]
    return [exchange.response] if exchange.response and exchange.response.pieces else []


def _only(name: str, events: list[Event]) -> Event:
    if len(events) != 1:
        some = ", ".join(str(event.id) for event in events[:_LISTED])
        choice = f"; add one of these events, as in {name}@{events[0].id}: {some}" if events else ""
        raise Error(f"{name} sent {count(len(events), 'response')}{choice}")
    return events[0]


def _refilled(messages: list[Message], data: bytes) -> list[Message]:
    """The same calls get as much as they did, and the last one the rest, so that they stay the clocks' anchors."""
    taken, first = [message for message in messages if not message.peeked] or messages, messages[0].position
    found: list[Message] = []
    for message in taken:
        start = message.position - first
        piece = data[start : None if message is taken[-1] else start + message.data.size]
        if piece or not found:
            found.append(message._replace(data=Content.of(piece)))
    return found


class Responses:
    """`exchanges` and `lifted` collect the edited copies. The script's own are never changed."""

    def __init__(self, script: Script) -> None:
        self._script, self._model = script, script.scene.model
        self.exchanges: dict[Conversation, list[Exchange]] = {}
        self.lifted: dict[Conversation, Lifted] = {}

    def find(self, name: int | str) -> Response:
        """By an event such as 412; by a resource or a URL that sent just one; or by both, as in "stdin@412"."""
        named = _NAME.fullmatch(str(name))
        place = named[1] if named else str(name)
        url = _SCHEMES.sub(r"http\1://", place, count=1) if place and _SCHEMES.match(place) else None
        event = self._model.event(int(named[2])) if named else _only(place, list(self._firsts(place, url)))
        if (talk := event.conversation) and talk.ended is event and not event.messages:  # it read the end
            event = next((message.event for message in reversed(talk.messages) if not message.sent), event)
        talks = [message.conversation for message in sorted(event.messages, key=lambda message: message.sent)]
        talks = [talk for talk in talks if url or place in (None, talk.resource.name)]
        if place and not talks:
            raise Error(f"event {event.id} moved no bytes on {place}")
        for talk in dict.fromkeys(talks):
            if response := self._on(talk, event, url):
                return response
        raise Error(f"event {event.id} is neither a request that was answered nor a part of a response")

    def _firsts(self, place: str, url: str | None) -> Iterator[Event]:
        resources = self._model.resources if url else [self._model.resource(place)]
        for talk in (talk for resource in resources for talk in resource.conversations):
            lifted = self._script.lifting.of(talk)
            if url and not lifted and talk.medium == Medium.SOCKET:
                lifted = Lifted(talk, self._model.keys)
            if lifted and lifted.web and lifted.is_web:
                exchanges = (each for each in lifted.web.exchanges if url in (None, _url(each, lifted)))
                yield from (said.events[0] for each in exchanges for said in _said(each))
            elif not url:
                exchanges_of_bytes = self._script.exchanges((lifted and lifted.plain) or talk)
                yield from (each.received[0].event for each in exchanges_of_bytes if each.received)

    def _on(self, talk: Conversation, event: Event, url: str | None) -> Response | None:
        script = self._script
        if talk not in script.inherited and (talk.medium != Medium.SOCKET or script.runs_for_real(talk)):
            raise Error(f"the other end of {talk.resource.name} runs on the stage too, so it has no response to edit")
        lifted = script.lifting.of(talk)
        if lifted and lifted.is_web:
            return self._on_web(lifted, event, url)
        for exchange in script.exchanges((lifted and lifted.plain) or talk):
            if exchange.received and any(m.event is event for m in (*exchange.sent, *exchange.received)):
                own = next((m for m in exchange.received if m.event is event), exchange.received[0])
                title = f"the response from {talk.resource.name} at event {event.id}"
                put, at = partial(self._put_bytes, exchange, own), own.position - exchange.received[0].position
                if talk.datagrams:
                    return Response(title, event, own.data, None, put, (exchange, event))
                return Response(title, event, exchange.reply, at, put, exchange)
        return None

    def _put_bytes(self, exchange: Exchange, own: Message, new: bytes) -> None:
        talk = exchange.conversation
        exchanges = self.exchanges.setdefault(talk, list(self._script.exchanges(talk)))
        received = exchanges[exchange.index].received
        if talk.datagrams:
            received = [m._replace(data=Content.of(new)) if m is own else m for m in received]
        exchanges[exchange.index] = replace(exchange, received=received if talk.datagrams else _refilled(received, new))

    def _on_web(self, lifted: Lifted, event: Event, url: str | None) -> Response | None:
        assert lifted.web
        found = [
            (number, exchange, said)
            for number, exchange in enumerate(lifted.web.exchanges)
            for said in (_said(exchange) if url in (None, _url(exchange, lifted)) else ())
            if event in said.events or (said is exchange.response and event in exchange.request.events)
        ]
        if len(urls := list(dict.fromkeys(_url(exchange, lifted) for _, exchange, _ in found))) > 1:
            some = ", ".join(urls[:_LISTED])
            raise Error(f"event {event.id} carried {len(urls)} responses; name one by its URL: {some}")
        for number, exchange, said in found[:1]:
            where = f"from {urls[0]} at event {event.id}"
            if isinstance(said, WebSocketMessage):
                put = partial(self._put_message, lifted, number, exchange.messages.index(said))
                return Response(f"the WebSocket message {where}", event, Content.of(said.payload), None, put, said)
            pieces = (lifted.received.slice(piece.start, piece.end) for piece in said.pieces)
            whole = Content.of(http_text.spelled(said)) if said.version == "2" else Content.joined(pieces)
            return Response(
                f"the response {where}", event, whole, 0, partial(self._put_web, lifted, number, said), said
            )
        return None

    def _copy(self, original: Lifted) -> tuple[Lifted, list[WebExchange]]:
        if original.wire not in self.lifted:
            assert original.web
            made = self.lifted[original.wire] = copy.copy(original)
            made.web = replace(original.web, exchanges=list(original.web.exchanges))
            made.received = original.received.slice()
        made = self.lifted[original.wire]
        assert made.web
        return made, made.web.exchanges

    def _put_message(self, original: Lifted, number: int, index: int, new: bytes) -> None:
        exchanges = self._copy(original)[1]
        messages = list(exchanges[number].messages)
        messages[index] = replace(messages[index], body=bytearray(new), complete=True)
        exchanges[number] = replace(exchanges[number], messages=messages)

    def _put_web(self, original: Lifted, number: int, old: WebMessage, new: bytes) -> None:
        """The new text goes after all that was received, and the last of the same calls gets all of it."""
        if (message := http_text.parsed(new, old.method)) is None:
            raise Error("that peer is played by its protocol, so the new response must be one whole response of HTTP/1")
        lifted, exchanges = self._copy(original)
        start, (*earlier, last) = lifted.received.size, old.events
        lifted.received.put(start, Content.of(new))
        pieces = [
            *(Piece(each, start, start, 0) for each in earlier),
            Piece(last, start, start + len(new), len(message.body)),
        ]
        message.host, message.path, message.version = old.host, old.path, "2" if old.version == "2" else message.version
        response = WebMessage(**vars(message), pieces=pieces)
        exchanges[number] = replace(exchanges[number], response=response, reset=None)
