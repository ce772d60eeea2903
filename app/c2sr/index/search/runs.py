"""Searches bytes that arrive piece by piece, as if they had come at once."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from c2sr.index.search.hits import Found, Needle, found_in
from c2sr.model.content import Content


class Run:
    """A piece that does not start where the last one ended starts afresh, so no match spans unknown bytes."""

    __slots__ = ("_needle", "_resume", "end", "tail")

    def __init__(self, needle: Needle) -> None:
        self._needle, self._resume = needle, 0
        self.end, self.tail = 0, b""

    def feed(self, position: int, data: bytes) -> Iterable[Found]:
        """The matches that end in this piece. They must be taken before the next is fed."""
        needle = self._needle
        if position != self.end:
            self.tail, self._resume = b"", position
        joined = self.tail + data
        self.end, self.tail = position + len(data), joined[-needle.margin :]
        if (joined.lower() if needle.folds else joined).find(needle.data) < 0:
            return ()
        return self._matches(joined, self.end - len(joined))

    def _matches(self, joined: bytes, base: int) -> Iterator[Found]:
        size = len(self._needle.data)
        for at in self._needle.places(joined, max(self._resume - base, 0)):
            self._resume = base + at + size
            yield found_in(joined, at, size, base)

    def feed_content(self, position: int, content: Content, step: Callable[[int], None]) -> Iterator[Found]:
        """`step` gets the size of each block. A hole may be endless, so only its two ends are looked at."""
        margin, at = self._needle.margin, 0
        for start, block in chain(content.blocks(zeros=False), [(content.size, b"")]):
            for low, high in content.known(at, start):
                ends = [(low, high)] if high - low <= 2 * margin else [(low, low + margin), (high - margin, high)]
                for first, end in ends:
                    yield from self.feed(position + first, bytes(end - first))
            if block:
                step(len(block))
                yield from self.feed(position + start, block)
            at = start + len(block)

    def copy(self) -> "Run":
        other = Run(self._needle)
        other.end, other.tail, other._resume = self.end, self.tail, self._resume
        return other
