"""Finds a log's datagrams in a capture. They have no sequence numbers, so each must be told by its size and start."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from c2sr.importers.capture.matching import ENOUGH_BYTES, End, Ends, Verdict, has_both_ports, key_of
from c2sr.importers.capture.store import Piece, Store
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Message


@dataclass
class _Alike:
    """Datagrams that the log cannot tell apart, and the captured ones that are like them."""

    logged: list[Message] = field(default_factory=list)
    captured: int = 0
    piece: Piece | None = None
    digest: bytes = b""
    differ: bool = False
    flows: set[int] = field(default_factory=set)

    def meet(self, piece: Piece, data: bytes) -> None:
        digest = hashlib.sha256(data).digest()
        self.differ |= self.piece is not None and digest != self.digest
        self.captured, self.piece, self.digest = self.captured + 1, piece, digest
        self.flows.add(piece.stream // 2)


class Datagrams:
    def __init__(self, store: Store, ends: Ends, step: Callable[[], None]) -> None:
        self._store, self._ends, self._step = store, ends, step
        self.found: list[tuple[Message, Piece]] = []
        self.flows: set[int] = set()

    def _compare(self, talks: list[Conversation], ends: list[End]) -> Iterator[_Alike]:
        groups: dict[tuple[bool, int], dict[bytes, _Alike]] = {}  # by direction and size, and then by their start
        for message in (message for talk in talks for message in talk.messages):
            heads = groups.setdefault((message.sent, message.data.size), {})
            heads.setdefault(message.data.head(), _Alike()).logged.append(message)
        lengths = {key: set(map(len, heads)) for key, heads in groups.items()}
        for sent, piece in (
            (s, p) for end in ends for s in (False, True) for p in self._store.pieces(end.stream_of(s))
        ):
            self._step()
            if heads := groups.get((sent, piece.size), {}):
                data = self._store.read(piece.place, piece.known)
                for length in lengths[sent, piece.size]:
                    if length <= len(data) and (alike := heads.get(data[:length])):
                        alike.meet(piece, data)
        return (alike for heads in groups.values() for alike in heads.values())

    def _judge(self, alike: _Alike) -> Verdict:
        first, piece = alike.logged[0], alike.piece
        if piece is None:
            return Verdict.ABSENT
        if not has_both_ports(first.conversation) and len(first.data.head()) < min(ENOUGH_BYTES, first.data.size):
            return Verdict.AMBIGUOUS
        if not first.data.complete and (alike.differ or alike.captured < sum(not m.peeked for m in alike.logged)):
            return Verdict.AMBIGUOUS
        content = Content.of(self._store.read(piece.place, piece.known))
        if any(message.data.contradicts(0, content) is not None for message in alike.logged):
            return Verdict.CONTRADICTED
        self.found += [(message, piece) for message in alike.logged]
        self.flows |= alike.flows
        return Verdict.MATCHED

    def match(self, talks: list[Conversation]) -> Iterator[Verdict]:
        """One for each datagram that the log has cut."""
        pools: defaultdict[object, list[Conversation]] = defaultdict(list)
        for talk in talks:
            pools[key_of(talk), talk.local].append(talk)
        for pool in pools.values():
            ends = [end for end in self._ends.by_key[key_of(pool[0])] if self._ends.fits(pool[0], end)]
            for alike in self._compare(pool, ends):
                verdict = self._judge(alike)
                yield from (verdict for message in alike.logged if not message.data.complete)
