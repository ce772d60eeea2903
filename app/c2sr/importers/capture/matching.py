"""Finds the captured connection of each one in a log. A wrong match would put words into a program's mouth."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from c2sr.importers.capture.store import Flow, Outcome, Store, sockaddr
from c2sr.importers.times import SECOND
from c2sr.model.entities import Conversation, Message
from c2sr.syscalls.structs import Address
from c2sr.syscalls.table import Family

MAX_RIVALS = 100
MAX_SKEW = 300 * SECOND
ENOUGH_BYTES = 16  # that must agree where the log lacks a port
_HEAD_BYTES = 32
_ANY_HOST = "0.0.0.0", "::"
Key = tuple[bool, Address | None, int]  # whether it is UDP, the peer, and the own port or 0


class Verdict(Enum):
    MATCHED = auto()
    AMBIGUOUS = auto()
    CONTRADICTED = auto()
    UNALIGNED = auto()
    ABSENT = auto()


class End(NamedTuple):
    """One of a flow's two sockets."""

    stream: int  # that it sent
    host: str
    serving: bool | None
    time: int

    def stream_of(self, sent: bool) -> int:
        return self.stream ^ (not sent)


class Match(NamedTuple):
    verdict: Verdict
    end: End | None = None
    reach: tuple[int, int] = (0, 0)  # how far the received and the sent bytes are shown to be in step


def key_of(talk: Conversation) -> Key:
    remote = talk.remote if talk.remote and talk.remote.is_internet else None
    return talk.datagrams, remote, talk.local.port if talk.local else 0


def has_both_ports(talk: Conversation) -> bool:
    return all(key_of(talk)[1:])


class Ends:
    """The captured sockets that have the addresses of logged ones."""

    def __init__(self, flows: Iterable[Flow], talks: list[Conversation], has_times: bool) -> None:
        self._has_times = has_times
        self.by_key: dict[Key, list[End]] = {key_of(talk): [] for talk in talks}
        for flow in flows:
            if flow.outcome != Outcome.REFUSED:
                self._add(flow, False)
                self._add(flow, True)

    def _add(self, flow: Flow, serving: bool) -> None:
        ours, theirs = (flow.server, flow.client) if serving else (flow.client, flow.server)
        local, remote = Address.unpack(sockaddr(ours)), Address.unpack(sockaddr(theirs))
        assert local
        role = None if flow.outcome == Outcome.UNSEEN else serving
        end = End(2 * flow.number + (flow.client_side ^ serving), local.host, role, flow.time)
        keys = ((bool(flow.datagrams), *rest) for rest in ((remote, local.port), (remote, 0), (None, local.port)))
        for key in keys:
            if key in self.by_key:
                self.by_key[key].append(end)

    def fits(self, talk: Conversation, end: End) -> bool:
        if talk.local and talk.local.host not in (*_ANY_HOST, end.host):
            return False
        if talk.datagrams:
            return True
        if _saw_opening(talk) and end.serving not in (None, talk.serving):
            return False
        if self._has_times and talk.opened and _saw_opening(talk) and not has_both_ports(talk):
            return abs(talk.opened.time - end.time) <= MAX_SKEW
        return True


def _saw_opening(talk: Conversation) -> bool:
    return talk.opened is not None and talk.opened.family in (Family.CONNECT, Family.ACCEPT)


class Connections:
    def __init__(self, store: Store, ends: Ends, closed: set[Conversation], step: Callable[[], None]) -> None:
        """`closed` are those of which the log has the last call."""
        self._store, self._ends, self._closed, self._step = store, ends, closed, step
        self._by_head: dict[tuple[Key, bool, int], dict[bytes | None, list[End]]] = {}
        self._taken: set[End] = set()
        self._claims: Counter[End] = Counter()
        self._crowds: set[int] = set()

    def _rivals(self, talk: Conversation) -> tuple[list[End], list[End]]:
        """Those that begin as it does, and those that might."""
        first, key = talk.messages[0], key_of(talk)
        head, ends = first.data.head(_HEAD_BYTES), self._ends.by_key[key]
        if len(ends) < 2 or not _saw_opening(talk):
            return ends, []
        if (groups := self._by_head.get((key, first.sent, len(head)))) is None:
            groups = self._by_head[key, first.sent, len(head)] = {}
            for end in ends:
                self._step()
                if end not in self._taken:
                    start = self._store.content(end.stream_of(first.sent), 0, len(head))
                    is_known = start.complete and self._store.total(end.stream_of(first.sent)).from_start
                    groups.setdefault(start.read() if is_known else None, []).append(end)
        return groups.setdefault(head, []), groups.setdefault(None, [])

    def _sizes_differ(self, talk: Conversation, end: End) -> bool:
        sent, received = self._store.total(end.stream), self._store.total(end.stream ^ 1)
        if sent.from_start and (
            (sent.to_end and talk.sent > sent.size) or (talk in self._closed and talk.sent < sent.size)
        ):
            return True
        saw_end = talk.ended is not None and talk.ended.result == 0 and talk in self._closed
        differs = talk.received != received.size if saw_end else talk.received > received.size
        return bool(received.from_start and received.to_end and differs)

    def _agreeing(self, message: Message, stream: int) -> int | None:
        """How many bytes both know, or None if one of them differs."""
        same = 0
        for start, end in message.data.known():
            captured = self._store.content(stream, message.position + start, end - start)
            if message.data.contradicts(start, captured) is not None:
                return None
            same += sum(last - first for first, last in captured.known())
        return same

    def _compare(self, talk: Conversation, end: End) -> Match:
        totals = self._store.total(end.stream ^ 1), self._store.total(end.stream)
        sizes = talk.received, talk.sent
        if not any(total.from_start for total in totals):
            return Match(Verdict.UNALIGNED, end)
        if not _saw_opening(talk):  # then only the whole of both directions shows that nothing came before
            whole = all(t.from_start and t.to_end and t.size == size for t, size in zip(totals, sizes, strict=True))
            if not whole:
                return Match(Verdict.UNALIGNED, end)
        if self._sizes_differ(talk, end):
            return Match(Verdict.CONTRADICTED, end)
        # If the log lacks a call, all later ones are out of step. Agreeing bytes, or the same sum, speak against that.
        reach = [
            size if total.from_start and total.size == size else 0 for total, size in zip(totals, sizes, strict=True)
        ]
        agreeing = 0
        for message in talk.messages:
            self._step()
            same = self._agreeing(message, end.stream_of(message.sent)) if totals[message.sent].from_start else 0
            if same is None:
                return Match(Verdict.CONTRADICTED, end)
            if same:
                agreeing += same
                reach[message.sent] = max(reach[message.sent], message.position + message.data.size)
        is_shown = has_both_ports(talk) or (agreeing >= ENOUGH_BYTES and talk.sent == totals[True].size)
        return Match(Verdict.MATCHED if is_shown and any(reach) else Verdict.AMBIGUOUS, end, (reach[0], reach[1]))

    def _find(self, talk: Conversation) -> Match:
        alike, unknown = self._rivals(talk)
        if len(alike) + len(unknown) > MAX_RIVALS:
            for crowd in (alike, unknown):
                if id(crowd) not in self._crowds:
                    self._crowds.add(id(crowd))
                    self._claims.update(crowd)
            return Match(Verdict.AMBIGUOUS)
        fitting = [end for end in (*alike, *unknown) if end not in self._taken and self._ends.fits(talk, end)]
        tried = [self._compare(talk, end) for end in fitting]
        possible = [match for match in tried if match.verdict != Verdict.CONTRADICTED]
        self._claims.update(match.end for match in possible if match.end)
        if len(possible) == 1:
            return possible[0]
        if possible:
            is_unaligned = all(match.verdict == Verdict.UNALIGNED for match in possible)
            return Match(Verdict.UNALIGNED if is_unaligned else Verdict.AMBIGUOUS)
        others = (end for end in self._ends.by_key[key_of(talk)] if end not in self._taken)
        return Match(Verdict.CONTRADICTED if any(self._ends.fits(talk, end) for end in others) else Verdict.ABSENT)

    def match(self, talks: list[Conversation]) -> dict[Conversation, Match]:
        """Those whose ports are both known choose first."""
        found: dict[Conversation, Match] = {}
        rounds: defaultdict[bool, list[Conversation]] = defaultdict(list)
        for talk in talks:
            rounds[has_both_ports(talk)].append(talk)
        for group in (rounds[True], rounds[False]):
            for talk, match in [(talk, self._find(talk)) for talk in group]:
                is_contested = match.verdict == Verdict.MATCHED and match.end and self._claims[match.end] > 1
                found[talk] = Match(Verdict.AMBIGUOUS) if is_contested else match
                if found[talk].verdict == Verdict.MATCHED and match.end:
                    self._taken.add(match.end)
        return found
