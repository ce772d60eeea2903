"""Puts the analyst's bytes in the place of recorded responses."""

import hashlib
import re
from dataclasses import replace

from c2sr.errors import Error
from c2sr.model.automata import Exchange
from c2sr.model.bodies import bodies
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Medium, Message
from c2sr.reconstruct import findings
from c2sr.reconstruct.interactive.interaction import Interaction
from c2sr.reconstruct.script import Script
from c2sr.text import count
from c2sr.trace.entries import Handled

_NAME = re.compile(r"(?:(.+)@)?([0-9]{1,18})", re.DOTALL)
_FRAMING = re.compile(
    rb"^(?:content-length|transfer-encoding|content-encoding)[ \t]*:.*\n", re.IGNORECASE | re.MULTILINE
)
_WITH_BODY = re.compile(rb"HTTP/1\.[01] (?!1|204|304)")
_LISTED = 5


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_played(script: Script, talk: Conversation) -> bool:
    return talk in script.inherited or (talk.medium == Medium.SOCKET and not script.runs_for_real(talk))


def find_event(script: Script, name: int | str) -> Event:
    """Of a name such as 412, "tcp:10.0.0.1:80@412" or, where it sent just one response, "tcp:10.0.0.1:80"."""
    model = script.scene.model
    if found := _NAME.fullmatch(str(name)):
        event = model.event(int(found[2]))
        if found[1] and not any(message.conversation.resource.name == found[1] for message in event.messages):
            raise Error(f"event {event.id} moved no bytes on {found[1]}")
        return event
    talks = model.resource(str(name)).conversations
    firsts = [each.received[0].event for talk in talks for each in script.exchanges(talk) if each.received]
    if len(firsts) != 1:
        some = ", ".join(str(event.id) for event in firsts[:_LISTED])
        choice = f"; add one of these events, as in {name}@{firsts[0].id}: {some}" if firsts else ""
        raise Error(f"{name} sent {count(len(firsts), 'response')}{choice}")
    return firsts[0]


def find_exchange(script: Script, event: Event) -> Exchange:
    """Where the call both received and sent, as a splice does, what it received."""
    for talk in (message.conversation for message in sorted(event.messages, key=lambda message: message.sent)):
        if not _is_played(script, talk):
            raise Error(f"the other end of {talk.resource.name} runs on the stage too, so it has no response to edit")
        for exchange in script.exchanges(talk):
            if exchange.received and any(m.event is event for m in (*exchange.sent, *exchange.received)):
                return exchange
    raise Error(f"event {event.id} is neither a request that was answered nor a part of a response")


def with_body(response: bytes, at: int, body: bytes) -> bytes | None:
    """HTTP/1 responses, with another body in the one that holds the offset `at`, or else the next that has one."""
    start = 0
    for old in bodies(response, lambda: None):
        if _WITH_BODY.match(response, start) and at < old.end:
            head = _FRAMING.sub(b"", response[start : old.start]).rstrip(b"\r\n")
            return b"%s%s\r\nContent-Length: %d\r\n\r\n%s%s" % (
                response[:start],
                head,
                len(body),
                body,
                response[old.end :],
            )
        start = old.end
    return None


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


def _edited(exchange: Exchange, event: Event, new: bytes, is_body: bool) -> Exchange:
    own = next((message for message in exchange.received if message.event is event), exchange.received[0])
    if is_body:
        whole = with_body(exchange.reply.head(), own.position - exchange.received[0].position, new)
        if whole is None or exchange.conversation.datagrams:
            raise Error(f"event {event.id} belongs to no HTTP response with a body; replace the whole response")
        new = whole
    if exchange.conversation.datagrams:
        received = [m._replace(data=Content.of(new)) if m is own else m for m in exchange.received]
        return replace(exchange, received=received)
    return replace(exchange, received=_refilled(exchange.received, new))


def edited_responses(script: Script, wish: Interaction) -> tuple[dict[Conversation, list[Exchange]], list[Handled]]:
    edited: dict[Conversation, list[Exchange]] = {}
    notes = []
    for is_body, edits in ((False, wish.responses), (True, wish.bodies)):
        for name, new in edits.items():
            exchange = find_exchange(script, event := find_event(script, name))
            talk = exchange.conversation
            exchanges = edited.setdefault(talk, list(script.exchanges(talk)))
            if exchanges[exchange.index] is not exchange:
                raise Error(f"the response at event {event.id} is edited twice")
            exchanges[exchange.index] = _edited(exchange, event, new, is_body)
            what = f"the {'body of the ' * is_body}response from {talk.resource.name} at event {event.id}"
            text = f"the analyst replaced {what} ({count(len(new), 'byte')}, SHA-256 {digest_of(new)})"
            notes.append(Handled(findings.ALTERED, text, talk.resource.name, event.id))
    return edited, notes
