"""Which recorded peers are matched above the wire level, and what their calls carried."""

import copy
from collections import Counter
from functools import cached_property

from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Image, Medium, Message, Resource
from c2sr.model.keyless import why_no_keys
from c2sr.model.plaintext import first_bytes, is_tls, plaintext
from c2sr.model.web import Recorded, Web, WebExchange, decode
from c2sr.protocols.http2 import PREFACE
from c2sr.protocols.keylog import Keys
from c2sr.protocols.tls import NO_KEYS
from c2sr.protocols.web import HTTP2
from c2sr.trace.entries import Header

LEVELS = ("auto", "wire", "protocol")
_SWITCH = b"HTTP/1.1 101"
_LOOK_BYTES = 4096


def contents(exchange: WebExchange) -> list[Recorded]:
    """What a task owes or is owed. Interim responses and control frames only keep the connection going."""
    said = [exchange.request, *([exchange.response] if exchange.response else [])]
    return [*said, *(message for message in exchange.messages if not message.is_control)]


class Lifted:
    """One recorded connection, taken apart."""

    def __init__(self, wire: Conversation, keys: Keys) -> None:
        self.wire, self.tls = wire, plaintext(wire, keys)
        self.plain = self.tls.conversation if self.tls else wire
        self.sni = self.tls.sni.lower() if self.tls else ""
        self.said_goodbye = self.tls is not None and self.tls.closed
        self.is_ended = self.said_goodbye or wire.ended is not None
        # A re-executed server is played the recorded bytes of its client, whatever their protocol.
        asks = self.plain if not wire.serving else None
        self.web: Web | None = decode(asks, True if self.said_goodbye else None) if asks else None

    @property
    def has_content(self) -> bool:
        return self.plain is not None and bool(self.plain.messages)

    @property
    def is_web(self) -> bool:
        """HTTP/1 that is malformed stays bytes. HTTP/2 cannot, since its frames depend on timing."""
        return self.web is not None and (not self.web.problem or self.web.protocol == HTTP2)

    @cached_property
    def received(self) -> Content:
        return self.plain.content(sent=False) if self.plain else Content()

    @cached_property
    def calls(self) -> list[Message]:
        return list({message.event: message for message in self.wire.messages}.values())

    @cached_property
    def rows(self) -> dict[Event, int]:
        return {message.event: row for row, message in enumerate(self.calls)}

    @cached_property
    def loads(self) -> Counter[Event]:
        """How many messages each call had a share in."""
        if self.web and self.is_web:
            said = (message for exchange in self.web.exchanges for message in contents(exchange))
            return Counter(event for message in said for event in message.events)
        return Counter(message.event for message in self.plain.messages) if self.plain else Counter()

    @cached_property
    def _understood(self) -> int:
        """The last call of which it is known what it carried."""
        if (self.tls and self.tls.problem) or (self.web and self.is_web and self.web.problem):
            return max((event.id for event in self.loads), default=0)
        return max((message.event.id for message in self.calls), default=0)

    def is_control(self, event: Event) -> bool:
        """Whether the call carried only a handshake, control frames or a part of a record."""
        return event not in self.loads and event.id <= self._understood

    @cached_property
    def hosts(self) -> set[str]:
        """A browser sends the requests for several hosts over one connection, if its certificate names them all."""
        asked = (exchange.request.host.lower() for exchange in self.web.exchanges) if self.web and self.tls else ()
        return {self.sni, *(host.partition(":")[0] for host in asked)}


def _changes_protocol(conversation: Conversation) -> bool:
    """A quick look, since most peers speak nothing but HTTP/1."""
    if first_bytes(conversation, True, len(PREFACE)) == PREFACE:
        return True
    heads = (message.data.head(len(_SWITCH)) for message in conversation.messages if not message.sent)
    return _SWITCH in first_bytes(conversation, False, _LOOK_BYTES) or _SWITCH in heads


def _program(image: Image) -> Content | None:
    event = image.event
    return event.node.history.at(event.id) if event and event.node and event.node.history else None


class Lifting:
    def __init__(self, level: str, keys: Keys, inherited: set[Conversation]) -> None:
        self.level, self._keys, self._inherited = level, keys, inherited
        self._peers: dict[tuple[Resource, bool], dict[Conversation, Lifted]] = {}

    def peer(self, resource: Resource, serving: bool) -> dict[Conversation, Lifted]:
        """Empty for one that stays at the wire level."""
        if (resource, serving) not in self._peers:
            streams = (c for c in resource.conversations if c.medium == Medium.SOCKET and not c.datagrams)
            talks = [c for c in streams if c.serving == serving and c not in self._inherited]
            self._peers[resource, serving] = self._lift(talks, serving) if self.level != "wire" else {}
        return self._peers[resource, serving]

    def _lift(self, talks: list[Conversation], serving: bool) -> dict[Conversation, Lifted]:
        if not self._keys.is_empty and any(map(is_tls, talks)):
            found = {talk: Lifted(talk, self._keys) for talk in talks}
            return found if any(each.tls and each.has_content for each in found.values()) else {}
        if serving or not (self.level == "protocol" or any(map(_changes_protocol, talks))):
            return {}
        found = {talk: Lifted(talk, self._keys) for talk in talks}
        spoken = [each for each in found.values() if each.wire.messages]
        return found if spoken and all(each.is_web for each in spoken) else {}

    def of(self, conversation: Conversation) -> Lifted | None:
        return self.peer(conversation.resource, conversation.serving).get(conversation)

    def replacing(self, connection: Lifted) -> "Lifting":
        """A copy in which an edited connection stands for the recorded one."""
        other, wire = copy.copy(self), connection.wire
        place = wire.resource, wire.serving
        other._peers = self._peers | {place: self.peer(*place) | {wire: connection}}
        return other

    def is_control(self, event: Event) -> bool:
        lifted = self.of(event.conversation) if event.conversation else None
        return lifted is not None and lifted.is_control(event)

    def obstacle(self, conversation: Conversation | None, header: Header) -> str:
        """Why a recorded connection of TLS is not matched by its plaintext, as a sentence to follow a finding."""
        plain = plaintext(conversation, self._keys) if conversation and is_tls(conversation) else None
        if conversation is None or plain is None or (self.of(conversation) and plain.conversation):
            return ""
        bytewise = "The connection is TLS, whose bytes are the same only if all of its randomness is"
        if self.level == "wire":
            return f". {bytewise}, and the wire level was asked for"
        why = "it was inherited" if conversation in self._inherited else plain.problem or "it carried nothing"
        if why == NO_KEYS:
            image = conversation.messages[0].event.image
            why = why_no_keys(header, image, _program(image))
        return f". {bytewise}, and it is not decrypted: {why}"
