"""A conversation's bytes in the order in which they went, both ways."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Message


class Turn(NamedTuple):
    """One datagram, or all that went one way before anything went the other."""

    sent: bool
    position: int  # counts the bytes before it, in its direction
    content: Content
    messages: list[Message]


def is_cut(conversation: Conversation) -> bool:
    """Whether messages are missing from its end."""
    held = sum(message.data.size for message in conversation.messages if not message.peeked)
    return held < conversation.sent + conversation.received


def new_bytes(conversation: Conversation) -> Iterator[Message]:
    """Bytes that were peeked at and then read count once."""
    seen = {False: 0, True: 0}
    for message in conversation.messages:
        known = seen[message.sent] - message.position
        if conversation.datagrams:
            yield from [message] * (not message.peeked)
        elif known < message.data.size:
            seen[message.sent] = message.position + message.data.size
            yield (
                message._replace(position=message.position + known, data=message.data.slice(known))
                if known > 0
                else message
            )


def turns_of(messages: Iterable[Message], datagrams: bool) -> list[Turn]:
    found: list[Turn] = []
    for message in messages:
        if not found or found[-1].sent != message.sent or datagrams:
            found.append(Turn(message.sent, message.position, Content(), []))
        found[-1].content.put(message.position - found[-1].position, message.data)
        found[-1].messages.append(message)
    return found


def turns(conversation: Conversation, sent: bool | None = None) -> list[Turn]:
    """`sent` leaves the other direction out."""
    return [turn for turn in turns_of(new_bytes(conversation), conversation.datagrams) if sent in (None, turn.sent)]
