"""A resource's content at an event."""

import stat
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from c2sr.errors import Error, NotKnown
from c2sr.model import dns
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Kind, Medium, Resource, Zone
from c2sr.model.model import Model
from c2sr.model.timelines import SECOND
from c2sr.model.tree import UNPLACED, Node, walk
from c2sr.text import encode, printable


class Held(NamedTuple):
    """What a path held."""

    node: Node
    event: int | None  # the moment to look at the node
    gone: bool  # the name had been deleted or renamed by the time asked for


def held(model: Model, resource: Resource, at: int | None = None) -> Held | None:
    """What the path led to after event `at`, or else what it last led to before. None if nothing, ever."""
    path = encode(resource.name)
    if node := walk(model.root, model.root, path, follow=False, event=at).node:
        return Held(node, at, gone=False)
    earlier = [node for event, node in resource.nodes if at is None or event <= at]
    if not earlier:
        return None
    uses = (e.id for e in resource.events if earlier[-1] in (e.node, e.source_node) and (at is None or e.id <= at))
    return Held(earlier[-1], max(uses, default=at), gone=True)


def folder_names(node: Node, at: int | None) -> list[bytes]:
    return sorted(name for name in node.entries if node.child(name, at) and not name.startswith(UNPLACED))


def file_content(model: Model, resource: Resource, at: int | None = None) -> Content:
    """A file's bytes, a link's target, or a folder's known names, one to a line."""
    found = held(model, resource, at)
    if found is None:
        raise NotKnown(f"{resource.name} did not exist {'at that event' if at else 'while the recording looked'}")
    node = found.node
    if node.history:
        return node.history.at(found.event)
    if node.type == stat.S_IFDIR:
        return Content.of(b"".join(name + b"\n" for name in folder_names(node, found.event)))
    if node.target is None:
        raise NotKnown(f"the content of {resource.name} was not recorded")
    return Content.of(node.target)


def zone_text(zone: Zone) -> str:
    if isinstance(zone.value, bytes):
        return zone.value.hex()
    return "{}.{:09d}".format(*divmod(zone.value, SECOND))


class _Counted(Protocol):
    @property
    def sent(self) -> int: ...
    @property
    def received(self) -> int: ...


def is_unheard(model: Model, talks: Iterable[_Counted]) -> bool:
    """A log without writes does not show that a stream was silent."""
    return "writes" in model.header.lacks and not any(talk.sent or talk.received for talk in talks)


def require_heard(model: Model, resource: Resource, talks: Iterable[_Counted]) -> None:
    if is_unheard(model, talks):
        raise NotKnown(f"the log does not have what went through {resource.name}")


def _pick_conversation(resource: Resource, number: int | None) -> Conversation:
    conversations = resource.conversations
    if number is not None and 1 <= number <= len(conversations):
        return conversations[number - 1]
    if not conversations:
        raise NotKnown(f"the trace has nothing that was sent to or received from {resource.name}")
    used = [conversation for conversation in conversations if conversation.messages] or conversations[:1]
    if number is None and len(used) == 1:
        return used[0]
    raise Error(f"{resource.name} has conversations 1 to {len(conversations)}: choose one with --conversation")


def stream_content(
    resource: Resource, at: int | None, number: int | None, sent: bool | None, decoded: bool = False
) -> Content:
    conversation = _pick_conversation(resource, number)
    if sent is None:
        if conversation.sent and conversation.received and conversation.medium != Medium.PIPE:
            raise Error(f"bytes went both ways on {resource.name}: choose with --direction sent or received")
        sent = bool(conversation.sent)
    messages = [m for m in conversation.messages if m.sent == sent and (at is None or m.event.id <= at)]
    if decoded and conversation.protocol != "dns":
        raise NotKnown(f"{resource.name} speaks no protocol that c2sr decodes; leave out --decoded for its bytes")
    if decoded:
        lookups = (dns.parse(message.data.head()) or "(not DNS)" for message in messages if not message.peeked)
        return Content.of("".join(f"{printable(str(lookup))}\n" for lookup in lookups).encode())
    content = Content()
    for message in messages:
        content.put(message.position, message.data)
    return content


def content_of(
    model: Model,
    resource: Resource,
    at: int | None = None,
    conversation: int | None = None,
    sent: bool | None = None,
    decoded: bool = False,
) -> Content:
    """After event `at`; by default the last, deleted or not."""
    if at is not None:
        model.event(at)
    if resource.kind == Kind.SEQUENTIAL:
        require_heard(model, resource, resource.conversations)
        return stream_content(resource, at, conversation, sent, decoded)
    if conversation is not None or sent is not None or decoded:
        raise Error(f"{resource.name} is no stream: it has no conversations, directions or protocol")
    if resource.kind == Kind.RANDOM_ACCESS:
        return file_content(model, resource, at)
    zones = [zone for zone in resource.zones if at is None or zone.event.id <= at]
    return Content.joined(
        Content.of(zone.value if isinstance(zone.value, bytes) else f"{zone_text(zone)}\n".encode()) for zone in zones
    )
