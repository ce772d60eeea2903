"""A resource's automaton: its conversations as one tree, merged for as long as they said the same."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from c2sr.model.automata import Exchange, identity
from c2sr.model.entities import Conversation
from c2sr.model.following import is_cut
from c2sr.model.layers import Layers
from c2sr.model.spoken_automata import spoken_exchanges, wire_exchanges
from c2sr.text import count
from c2sr.trace.frames import Progress

_LABEL_CHARACTERS = 160
_NOTES = 3


@dataclass(slots=True, eq=False)
class State:
    """With the transition that leads to it. The start has number 0, and no parent."""

    parent: "State | None" = None
    transition: str = ""
    label: str = "start"
    number: int = 0
    reply: int = 0  # counts from 1 where its parent got differing replies to this request
    visits: list[Exchange] = field(default_factory=list)  # one for each conversation that passes through it
    children: list["State"] = field(default_factory=list)
    chain: list["State"] = field(default_factory=list)  # the run without a branch that it is part of
    link: int = 0  # its place in there


class Place(NamedTuple):
    """What one conversation sent on the way to a state, or received in it."""

    state: State
    sent: bool
    exchange: Exchange | None = None  # None at the start


class Tree:
    def __init__(
        self,
        conversations: Sequence[Conversation],
        progress: Progress = lambda _: None,
        peel: Callable[[Conversation], Layers] = lambda talk: Layers(talk, talk),
        wire: bool = False,
    ) -> None:
        """With `wire`, nothing is decrypted or decoded."""
        self.layers: dict[int, Layers] = {}
        self.notes: dict[int, str] = {}  # what each conversation speaks, and why some of it cannot be read
        self.conversations = {talk.number: talk for talk in conversations}
        self.cut = [talk.number for talk in conversations if is_cut(talk)]
        self.start = State()
        self.places: list[Place] = []  # where something was said, in the order of the events
        self._of_event: dict[int, Place] = {}
        self._paths: dict[int, list[Place]] = {}
        branches: dict[State, dict[Hashable, dict[Hashable, State]]] = {}
        for done, talk in enumerate(conversations):
            state, path = self.start, self._paths.setdefault(talk.number, [])
            layers = self.layers[talk.number] = peel(talk)
            decoded = None if wire else layers.decode()
            self.notes[talk.number] = layers.describe(decoded, wire)
            for exchange in wire_exchanges(layers) if wire else spoken_exchanges(layers, decoded):
                progress(done / len(conversations))
                state = self._follow(state, exchange, branches.setdefault(state, {}))
                path += self._note(state, exchange)
            path.sort(key=first_id)
            self.places += path
        for state, requests in branches.items():
            for replies in requests.values():
                state.children += replies.values()
                for number, child in enumerate(replies.values(), 1):
                    child.reply = number * (len(replies) > 1)
        self.places.sort(key=first_id)
        self.states = list(self._numbered())

    def _follow(self, state: State, exchange: Exchange, requests: dict[Hashable, dict[Hashable, State]]) -> State:
        alone = len(self.conversations) == 1  # then nothing need be read but the labels
        replies = requests.setdefault(alone or identity(exchange, True), {})
        if (reply := alone or identity(exchange, False)) not in replies:
            transition, label = (exchange.label(sent, _LABEL_CHARACTERS) for sent in (True, False))
            replies[reply] = State(state, transition, label)
        replies[reply].visits.append(exchange)
        return replies[reply]

    def _note(self, state: State, exchange: Exchange) -> list[Place]:
        places = [Place(state, sent, exchange) for sent in (True, False) if exchange.said(sent)]
        for place in places:
            for message in exchange.said(place.sent):
                self._of_event.setdefault(message.event.id, place)
        return places

    def _numbered(self) -> Iterator[State]:
        ahead, number = [self.start], 0
        while ahead:
            state = ahead.pop()
            if state.parent and len(state.parent.children) == 1:
                state.chain = state.parent.chain
            state.number, state.link, number = number, len(state.chain), number + 1
            state.chain.append(state)
            yield state
            ahead += reversed(state.children)

    def take_apart(self) -> None:
        """Frees it and its conversations' messages bit by bit. Python's collector would stop every thread to do so."""
        self.places, self._of_event, self._paths = [], {}, {}
        for state in self.states:
            state.parent, state.children, state.chain, state.visits = None, [], [], []
        for layers in self.layers.values():
            layers.release()

    def place_of(self, id: int) -> Place | None:
        """Of an event that sent or received something."""
        return self._of_event.get(id)

    def place_after(self, id: int, conversation: int) -> Place | None:
        """Where a conversation stood after any event, such as its connect. None if that is not drawn."""
        if (path := self._paths.get(conversation)) is None:
            return None
        at = bisect_right(path, id, key=first_id)
        if at == len(path) and conversation in self.cut:
            return None
        return path[at - 1] if at else Place(self.start, False)

    def place_holding(self, conversation: int, sent: bool, position: int) -> Place | None:
        """Of a byte, counted from the start of its direction."""
        for place in self._paths.get(conversation, ()):
            said = place.exchange.said(sent) if place.sent == sent and place.exchange else ()
            if any(0 <= position - message.position < message.data.size for message in said):
                return place
        return None

    def is_decoded(self, conversation: int) -> bool:
        """Whether it shows other bytes than the wire had."""
        return self.layers[conversation].is_decrypted or self.notes[conversation].startswith(("HTTP/2", "WebSocket"))

    @property
    def note(self) -> str:
        """Of all its conversations."""
        counts = Counter(self.notes.values())
        words = [f"{text} ({times:,})" if len(counts) > 1 else text for text, times in counts.most_common() if text]
        return " · ".join(words[:_NOTES] + ["…"] * (len(words) > _NOTES))

    def left_out(self, total: int) -> str:
        """In words, for a resource with so many conversations. Empty if the tree has everything."""
        numbers, notes = list(self.conversations), []
        if 0 < len(numbers) < total:
            some = f"conversations {numbers[0]:,}–{numbers[-1]:,}" if numbers[1:] else f"conversation {numbers[0]:,}"
            notes.append(f"only {some} of {total:,}")
        for number in self.cut[:1]:
            calls = count(len(self.conversations[number].messages), "message")
            notes.append(f"only the first {calls}" + f" of conversation {number:,}" * (len(numbers) > 1))
        return ", and ".join(notes)


def first_id(place: Place) -> int:
    return place.exchange.said(place.sent)[0].event.id if place.exchange else 0
