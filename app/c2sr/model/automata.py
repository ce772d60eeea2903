"""A conversation as an automaton (the paper's Fig. 7): what was sent is a transition, what came back a state."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from c2sr.model import dns
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Message
from c2sr.text import byte_count, printable

LABEL_CHARACTERS = 60
_HTTP_LINE = re.compile(rb"HTTP/1\.[01] [ -~]+|[A-Z]+ [!-~]+ HTTP/1\.[01]")
MAX_COMPARED_BYTES = 64 << 20


@dataclass(slots=True, eq=False)
class Exchange:
    """One transition and the state that it leads to. Where the peer spoke first, nothing was sent."""

    conversation: Conversation
    index: int
    sent: list[Message] = field(default_factory=list)
    received: list[Message] = field(default_factory=list)

    @property
    def first(self) -> Event:
        return (self.sent or self.received)[0].event

    @property
    def last(self) -> Event:
        return (self.received or self.sent)[-1].event

    @property
    def request(self) -> Content:
        return self.content(True)

    @property
    def reply(self) -> Content:
        return self.content(False)

    @property
    def transition(self) -> str:
        return self.label(True)

    @property
    def state(self) -> str:
        return self.label(False)

    def said(self, sent: bool) -> list[Message]:
        return self.sent if sent else self.received

    def content(self, sent: bool) -> Content:
        return _laid_out(self.said(sent))

    def label(self, sent: bool, limit: int = LABEL_CHARACTERS) -> str:
        """Of the transition, or of the state."""
        if sent:
            return _label(self.conversation, self.request, limit) if self.sent else "(the peer speaks first)"
        if not self.received:
            return "no reply"
        label = _label(self.conversation, reply := self.reply, limit)
        return (
            label if self.conversation.protocol or label.endswith("binary") else f"{label} · {byte_count(reply.size)}"
        )


def _laid_out(messages: list[Message]) -> Content:
    """By position, so that bytes which were peeked at and then read count once."""
    content = Content()
    for message in messages:
        content.put(message.position - messages[0].position, message.data)
    return content


def first_line(content: Content, limit: int = LABEL_CHARACTERS) -> str:
    head = content.head(4 * limit)
    line = head.strip().partition(b"\n")[0].strip()
    if not head:
        part = "partly " * bool(content.removed() and content.known())
        return f"{byte_count(content.size)} {part}{content.lack()}" if content.size else "nothing"
    if sum(byte < 0x20 and byte not in b"\t\r\n\x1b" for byte in head) * 20 > len(head) or b"\0" in line:
        return f"{byte_count(content.size)} binary"
    for version in (b"HTTP/1.1", b"HTTP/1.0"):
        line = line.removesuffix(b" " + version).removeprefix(version + b" ")
    is_cut = b"\n" not in head.lstrip() and bool(content.removed(len(head), len(head) + 1))
    return printable(line or head, limit) + "⟦redacted⟧" * is_cut


def _label(conversation: Conversation, content: Content, limit: int) -> str:
    lookup = dns.parse(content.head()) if conversation.protocol == "dns" else None
    if line := _HTTP_LINE.match(content.head(4 * limit)):
        content = content.slice(0, line.end())  # or a binary body would hide it
    return printable(str(lookup), limit) if lookup else first_line(content, limit)


def exchanges(conversation: Conversation, wanted: Callable[[Event], bool] | None = None) -> list[Exchange]:
    """How the bytes were split into calls makes no difference. Datagrams keep their edges."""
    messages = [message for message in conversation.messages if wanted is None or wanted(message.event)]
    if conversation.datagrams:
        return _datagram_exchanges(conversation, messages)
    found: list[Exchange] = []
    seen = 0  # how far the peer's bytes had been seen when the program last began to send
    for message in messages:
        if message.sent and (not found or found[-1].received):
            seen = max((m.position + m.data.size for m in found[-1].received), default=0) if found else 0
            found.append(Exchange(conversation, len(found)))
        elif not found:
            found.append(Exchange(conversation, 0))
        if not message.sent and message.position < seen:
            # These bytes were peeked at before the request was sent, so they belong to the earlier state.
            known = min(seen - message.position, message.data.size)
            found[-2].received.append(
                message._replace(data=message.data.slice(0, known), partial=known < message.data.size)
            )
            message = message._replace(position=seen, data=message.data.slice(known))
        if message.data.size:
            (found[-1].sent if message.sent else found[-1].received).append(message)
    return found


def _datagram_exchanges(conversation: Conversation, messages: Iterable[Message]) -> list[Exchange]:
    found: list[Exchange] = []
    asked: dict[tuple[bytes, tuple[str, str]], Exchange] = {}
    for message in messages:
        if message.peeked:
            continue
        data = message.data.head() if conversation.protocol == "dns" else b""
        lookup = dns.parse(data)
        key = (data[: dns.ID_BYTES], lookup.question) if lookup else None
        if message.sent or not found:
            found.append(Exchange(conversation, len(found)))
        if message.sent:
            found[-1].sent.append(message)
            if key:
                asked[key] = found[-1]
        else:
            (asked.get(key, found[-1]) if key else found[-1]).received.append(message)
    return found


def _dns_meaning(message: Content) -> Hashable:
    """The question and the answer, without the id and the lifetimes, which change from one lookup to the next."""
    from dns.message import from_wire

    if not message.complete or (lookup := dns.parse(data := message.read())) is None:
        return None
    answers = from_wire(data).answer if lookup.is_reply else []
    records = frozenset((answer.name, answer.rdtype, record) for answer in answers for record in answer)
    return lookup.question, lookup.is_reply, lookup.outcome, records


def identity(exchange: Exchange, sent: bool) -> Hashable:
    """Equal for two requests, or two replies, only if they are known to be the same."""
    messages, conversation = exchange.said(sent), exchange.conversation
    if conversation.protocol == "dns" and all(meanings := tuple(_dns_meaning(m.data) for m in messages)):
        return meanings
    content = exchange.content(sent)
    digest = content.sha256() if content.size <= MAX_COMPARED_BYTES else None
    return (digest, tuple(m.data.size for m in messages) if conversation.datagrams else ()) if digest else object()
