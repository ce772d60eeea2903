"""Cuts a followed stream into pages that cost about the same to show, however long or short its turns are."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from c2sr.model.content import Range
from c2sr.model.entities import Event
from c2sr.model.following import Turn

_HEADING = 64  # what a turn counts for beyond its bytes


class Pages:
    """An offset here counts through all turns, with room for a heading after each."""

    def __init__(self, turns: list[Turn], page_bytes: int) -> None:
        self.turns, self._page_bytes = turns, page_bytes
        self.starts = [0, *accumulate(turn.content.size + _HEADING for turn in turns)]
        self.count = -(-max(self.starts[-1] - _HEADING, len(turns) > 0) // page_bytes)
        self._of_event: dict[int, Range] = {}
        for turn, start in zip(turns, self.starts, strict=False):
            for message in turn.messages:
                first = start + message.position - turn.position
                self._of_event[message.event.id] = (
                    self._of_event.get(message.event.id, (first,))[0],
                    first + message.data.size,
                )

    def page_of(self, offset: int) -> int:
        return min(offset // self._page_bytes, max(self.count - 1, 0))

    def on_page(self, page: int) -> Iterator[tuple[Turn, int, Range]]:
        """Each turn with its offset, and the range of its own bytes that the page has."""
        first, end = page * self._page_bytes, (page + 1) * self._page_bytes
        for at in range(bisect_right(self.starts, first) - 1, len(self.turns)):
            turn, start = self.turns[at], self.starts[at]
            if start >= end and page < self.count - 1:
                return
            if start >= first or first < start + turn.content.size:
                yield turn, start, (max(first - start, 0), min(end - start, turn.content.size))

    def event_at(self, offset: int) -> Event:
        at = min(bisect_right(self.starts, offset), len(self.turns)) - 1
        turn = self.turns[at]
        position = turn.position + offset - self.starts[at]
        return turn.messages[bisect_right(turn.messages, position, key=lambda m: m.position) - 1].event

    def range_of(self, id: int) -> Range | None:
        """Of an event's bytes."""
        return self._of_event.get(id)

    def offset_near(self, id: int) -> int:
        """Of the turn that was under way at any event."""
        return self.starts[max(bisect_right(self.turns, id, key=lambda turn: turn.messages[0].event.id) - 1, 0)]

    def offset_of(self, sent: bool, position: int) -> int | None:
        """Of a byte, counted from the start of its direction."""
        for turn, start in zip(self.turns, self.starts, strict=False):
            if turn.sent == sent and 0 <= position - turn.position < turn.content.size:
                return start + position - turn.position
        return None
