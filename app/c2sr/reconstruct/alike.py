"""The recorded requests that are like SBEGIN's. Any of them fits the analyst's command, and SBEGIN says which."""

import hashlib
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.index.library import Library
from c2sr.model import automata
from c2sr.model.entities import Conversation, Event, Medium
from c2sr.model.layers import Layers
from c2sr.reconstruct.repertoire import shape_of
from c2sr.text import byte_count, printable
from c2sr.trace.frames import Progress

MAX_CONVERSATIONS = 1000  # on each side of SBEGIN's
MAX_LISTED = 200
_MAX_LOOKED_AHEAD = 5000


class Alike(NamedTuple):
    conversation: int
    request: str
    reply: str
    same_reply: bool  # as that to SBEGIN's request
    chosen: bool  # it is SBEGIN's
    begin: int  # the scene, moved there
    end: int | None  # None if nothing there is like SEND


class _Turn(NamedTuple):
    talk: Conversation
    is_first: bool
    asked: list[Event]
    answered: list[Event]
    request: Hashable
    reply: Hashable
    labels: tuple[str, str]

    @property
    def last(self) -> Event:
        return (self.answered or self.asked)[-1]


def _turns(layers: Layers) -> Iterator[_Turn]:
    talk, web = layers.wire, layers.decode()
    for at, exchange in enumerate(web.exchanges if web else ()):
        request, response = exchange.request, exchange.response
        reply = response and (response.status, hashlib.sha256(response.body).digest())
        answer = f"{response.status} · {byte_count(len(response.body))}" if response else "no reply"
        labels = printable(f"{request.method} {request.host}{request.path}", automata.LABEL_CHARACTERS), answer
        if request.events:
            said = request.events, response.events if response else []
            yield _Turn(talk, not at, *said, shape_of(request, layers.tls is not None), reply, labels)
    for each in () if web else automata.exchanges(layers.clear):
        if each.sent:
            said = [m.event for m in each.sent], [m.event for m in each.received]
            sides = automata.identity(each, True), automata.identity(each, False)
            yield _Turn(talk, not each.index, *said, *sides, (each.transition, each.state))


def _begin_in(turn: _Turn, own: _Turn, begin: Event) -> Event:
    if begin in own.answered and turn.answered:
        return turn.answered[0]
    return turn.talk.opened if begin.id < own.asked[0].id and turn.is_first and turn.talk.opened else turn.asked[0]


def _end_in(library: Library, turn: _Turn, own: _Turn, end: Event) -> Event | None:
    """Beyond the connection, it is the first such call after the reply: on that resource, or else by that thread."""
    if end.conversation and (end.resource, end.conversation.number) == (own.talk.resource, own.talk.number):
        return turn.asked[-1] if end in own.asked else turn.last
    model, row = library.model, library.model.row_of(turn.last.id)
    later = [event for event in model.events[row : row + _MAX_LOOKED_AHEAD] if event.call is end.call]
    same = (e for e in later if e.resource is end.resource and e.process is turn.last.process)
    by_thread = (e for e in later if e.thread is turn.last.thread and e.resource is not turn.talk.resource)
    return next(same, None) or next(by_thread, None)


def alike_of(library: Library, begin: Event, end: Event | None, progress: Progress = lambda _: None) -> list[Alike]:
    """In the recorded order, with SBEGIN's own. It is empty unless SBEGIN is on a connection that the program made."""
    if end and end.id < begin.id:
        raise Error(f"SEND (event {end.id}) comes before SBEGIN (event {begin.id})")
    talk = begin.conversation
    if talk is None or talk.serving or talk.medium != Medium.SOCKET:
        return []
    total = len(library.model.talks(talk.resource))
    numbers = range(max(talk.number - MAX_CONVERSATIONS, 1), min(talk.number + MAX_CONVERSATIONS, total) + 1)
    turns: list[_Turn] = []
    for each in library.conversations(talk.resource, numbers, progress):
        progress(0)
        turns += _turns(library.layers(each))
    own = next((turn for turn in turns if turn.talk.number == talk.number and turn.last.id >= begin.id), None)
    if own is None:
        return []

    def moved(turn: _Turn) -> Alike:
        first, last = (
            (begin, end) if turn is own else (_begin_in(turn, own, begin), end and _end_in(library, turn, own, end))
        )
        said = turn.reply == own.reply, turn is own
        return Alike(turn.talk.number, *turn.labels, *said, first.id, last.id if last else None)

    alike = sorted((turn for turn in turns if turn.request == own.request), key=lambda turn: turn.asked[0].id)
    start = max(next(at for at, turn in enumerate(alike) if turn is own) - MAX_LISTED // 2, 0)
    return [moved(turn) for turn in alike[start : start + MAX_LISTED]]
