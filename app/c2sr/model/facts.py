"""What the collector saw of paths, held back until the model gets to the event that it was seen for."""

import heapq
from collections.abc import Iterator

from c2sr.trace.entries import Absent, PathFact

Fact = PathFact | Absent


class Facts:
    def __init__(self) -> None:
        self._queue: list[tuple[int, int, Fact]] = []
        self._first: dict[bytes, tuple[int, Fact]] = {}
        self._given: set[int] = set()
        self._count = 0

    def add(self, fact: Fact) -> None:
        self._count += 1
        heapq.heappush(self._queue, (fact.event, self._count, fact))
        self._first.setdefault(fact.path, (self._count, fact))

    def due(self, event: int) -> Iterator[Fact]:
        while self._queue and self._queue[0][0] <= event:
            _, number, fact = heapq.heappop(self._queue)
            if number not in self._given:
                self._given.add(number)
                yield fact

    def early(self, path: bytes) -> Fact | None:
        """A name is looked at once. If two threads came to it together, that may have been for the later call."""
        number, fact = self._first.get(path, (0, None))
        if number in self._given:
            return None
        self._given.add(number)
        return fact
