"""What the API gives of a resource beyond its bytes: its automaton, its stream, its versions and their differences."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from c2sr.errors import Error, NotKnown
from c2sr.figures.tree import Tree
from c2sr.index.library import MAX_MESSAGES, Library
from c2sr.model.content import Content, Range
from c2sr.model.contents import require_heard
from c2sr.model.decoding import NOTHING, Payload, Step
from c2sr.model.differences import Difference, compare
from c2sr.model.entities import Conversation, Kind, Medium, Resource
from c2sr.model.following import turns
from c2sr.model.history import Origin
from c2sr.model.layers import TLS, Layers
from c2sr.model.revisions import is_made, sizes
from c2sr.model.utterances import spoken
from c2sr.model.versions import PathVersion

_LARGEST_TURN = 16 << 20


@dataclass(frozen=True)
class State:
    number: int  # from 1; the start is 0
    parent: int
    request: str  # a label for the transition that leads to it
    reply: str
    sent: int  # bytes
    received: int
    conversations: list[int]  # that pass through it
    events: list[int]  # the first of this exchange, for each of them


@dataclass(frozen=True)
class Automaton:
    states: list[State]  # each branch to its end before the next
    left_out: str | None  # why these are not all that the resource has
    protocol: str | None = None  # what it speaks, and why some of that cannot be read


@dataclass(frozen=True)
class Turn:
    conversation: int
    direction: str
    event: int  # that moved its first byte
    time_ns: int | None
    offset: int  # in its direction
    size: int
    data: bytes | None  # None if unknown
    decrypted: bool = False  # then the offset counts in the plaintext
    redacted: bool = False  # which is why `data` is None


@dataclass(frozen=True)
class Version:
    number: int
    origin: str
    size: int | None  # None where a log does not tell
    event: int | None  # that made it, or that came upon it
    time_ns: int | None
    pid: int | None  # None unless a recorded process made it
    process: str | None


def missing(content: Content, start: int = 0, end: int | None = None) -> Iterator[tuple[int, int, bool]]:
    """The ranges that are not known, each with whether it is redacted."""
    for at, last in content.unknown(start, end):
        joined: list[Range] = []
        for a, b in content.removed(at, last):
            joined.append((joined.pop()[0] if joined and joined[-1][1] >= a else a, b))
        for a, b in joined:
            yield from [(at, a, False)] * (at < a) + [(a, b, True)]
            at = b
        yield from [(at, last, False)] * (at < last)


def _stretches(content: Content) -> Iterator[tuple[int, int, bytes | None, bool]]:
    for start, end, is_known, is_redacted in sorted(
        [(a, b, True, False) for a, b in content.known()] + [(a, b, False, own) for a, b, own in missing(content)]
    ):
        for at in range(start, end, _LARGEST_TURN if is_known else end - start):
            last = min(at + _LARGEST_TURN, end) if is_known else end
            yield at, last - at, content.read(at, last) if is_known else None, is_redacted
    if not content.size:
        yield 0, 0, b"", False


def _turn_values(layers: Layers, sent: bool | None) -> Iterator[Turn]:
    talk = layers.clear
    for turn in turns(talk, sent):
        at, direction = 0, "sent" if turn.sent else "received"
        for start, size, data, redacted in _stretches(turn.content):
            while at + 1 < len(turn.messages) and turn.messages[at + 1].position <= turn.position + start:
                at += 1
            event = turn.messages[at].event
            decrypted = layers.is_decrypted and turn.position + start + size > layers.prelude[turn.sent]
            offset = turn.position + start
            yield Turn(talk.number, direction, event.id, event.time, offset, size, data, decrypted, redacted)


class Readings:
    def __init__(self, library: Library) -> None:
        self._model, self._library = library.model, library

    def _stream(self, name: str, number: int | None) -> tuple[Resource, list[range]]:
        if (resource := self._library.find(name)).kind != Kind.SEQUENTIAL:
            raise Error(f"{resource.name} is no stream: it is a {resource.kind} resource")
        if not (total := len(self._model.talks(resource))):
            raise NotKnown(f"the trace has nothing that was sent to or received from {resource.name}")
        if number is None:
            return resource, self._library.batches(resource, MAX_MESSAGES, MAX_MESSAGES)
        if not 1 <= number <= total:
            raise Error(f"{resource.name} has conversations 1 to {total}, and none numbered {number}")
        return resource, [range(number, number + 1)]

    def speaks_dns(self, name: str, number: int | None) -> bool:
        index = self._library.find(name).index
        return any(own == index and number in (None, talk) for own, talk, _ in self._model.index.tables.protocols)

    def automaton(self, name: str, number: int | None, wire: bool) -> Automaton:
        resource, batches = self._stream(name, number)
        tree = Tree(self._library.conversations(resource, batches[0]), peel=self._library.layers, wire=wire)
        states = [
            State(
                state.number,
                state.parent.number if state.parent else 0,
                state.transition,
                state.label,
                state.visits[0].request.size,
                state.visits[0].reply.size,
                [visit.conversation.number for visit in state.visits],
                [visit.first.id for visit in state.visits],
            )
            for state in tree.states[1:]
        ]
        return Automaton(states, tree.left_out(batches[-1][-1] if number is None else 1) or None, tree.note or None)

    def follow(
        self, name: str, number: int | None, sent: bool | None, wire: bool, warn: Callable[[str], None]
    ) -> Iterator[Turn]:
        resource, batches = self._stream(name, number)
        require_heard(self._model, resource, self._model.talks(resource))
        talks = (talk for batch in batches for talk in self._library.conversations(resource, batch, limit=sys.maxsize))

        def peeled(talk: Conversation) -> Layers:
            if (layers := Layers(talk, talk) if wire else self._library.layers(talk)).sealed:
                warn(f"conversation {talk.number} is {layers.describe()}")
            return layers

        return (turn for talk in talks for turn in _turn_values(peeled(talk), sent))

    def _peeled(self, name: str, at: int | None, number: int | None, sent: bool | None) -> tuple[Layers, bool] | None:
        """With the direction. None unless these name one direction of one socket's conversation."""
        resource = self._library.find(name)
        talks = self._model.talks(resource) if resource.kind == Kind.SEQUENTIAL else []
        used = [own for own, talk in enumerate(talks, 1) if talk.sent or talk.received] if number is None else [number]
        if len(used) != 1 or not 1 <= used[0] <= len(talks) or (row := talks[used[0] - 1]).medium != Medium.SOCKET:
            return None
        if sent is None and row.sent and row.received:
            return None
        (talk,) = self._library.conversations(resource, used, limit=sys.maxsize)
        if at is not None:
            last = self._model.event(at).id
            talk.messages = [message for message in talk.messages if message.event.id <= last]
        return self._library.layers(talk), bool(row.sent) if sent is None else sent

    def decrypted(self, name: str, at: int | None, number: int | None, sent: bool | None) -> tuple[Content, str] | None:
        """With why there is more to it. None if the arguments choose no direction of a socket."""
        if (found := self._peeled(name, at, number, sent)) is None:
            return None
        layers, sent = found
        if not layers.is_decrypted:
            why = layers.describe() if layers.cipher else "not encrypted; leave out --decrypted for its bytes"
            raise NotKnown(f"conversation {layers.wire.number} of {name} is {why}")
        return layers.clear.content(sent), layers.sealed

    def payloads(self, name: str, at: int | None, number: int | None, sent: bool | None) -> list[Payload] | None:
        """None where the stream's own bytes tell as much."""
        if (found := self._peeled(name, at, number, sent)) is None:
            return None
        layers, sent = found
        if layers.cipher and not layers.is_decrypted:
            raise NotKnown(f"conversation {layers.wire.number} of {name} is {layers.describe()}")
        decoded = layers.decode()
        utterances = [each for each in spoken(layers.clear, decoded).utterances if each.sent == sent]
        if not layers.is_decrypted and all(each.is_literal for each in utterances):
            return None
        if decoded:
            inner = [payload for each in utterances if not each.is_control for payload in each.payloads()]
        else:
            inner = [Payload(layers.clear.content(sent).read(), ())]
        if not inner or not inner[0].data:
            raise NotKnown(layers.sealed or NOTHING)
        size = max(message.position + message.data.size for message in layers.wire.messages if message.sent == sent)
        outer = [Step(TLS, layers.prelude[sent], size, layers.clear.content(sent).size)] * layers.is_decrypted
        inner[-1] = replace(inner[-1], flaw=inner[-1].flaw or layers.sealed or (decoded and decoded.problem) or None)
        return [replace(payload, steps=(*outer, *payload.steps)) for payload in inner]

    def _versions(self, name: str) -> list[PathVersion]:
        if (resource := self._library.find(name)).kind != Kind.RANDOM_ACCESS:
            raise Error(f"{resource.name} has no versions: it is a {resource.kind} resource")
        found = self._library.every_version(resource)
        if not found.versions:
            raise NotKnown(found.note or f"{resource.name} has no versions: it is no regular file")
        return found.versions

    def versions(self, name: str) -> list[Version]:
        versions, values = self._versions(name), list[Version]()
        for version, size in zip(versions, sizes(versions), strict=True):
            event = None if version.origin == Origin.FOUND else self._model.find_event(version.event)
            when = (event.id, event.time) if event else (None, None)
            who = (event.process.pid, event.image.name) if event and is_made(version) else (None, None)
            values.append(Version(len(values) + 1, str(version.origin), size, *when, *who))
        return values

    def pair(self, name: str, old: int | None, new: int | None) -> tuple[tuple[int, Content], tuple[int, Content]]:
        """Two versions with their numbers. By default the first and the last."""
        versions = self._versions(name)
        old, new = 1 if old is None else old, len(versions) if new is None else new
        for number in (old, new):
            if not 1 <= number <= len(versions):
                raise Error(f"{name} has versions 1 to {len(versions)}, and none numbered {number}")
        return (old, versions[old - 1].content()), (new, versions[new - 1].content())

    def diff(self, name: str, old: int | None, new: int | None) -> Difference:
        (_, before), (_, after) = self.pair(name, old, new)
        return compare(before, after)
