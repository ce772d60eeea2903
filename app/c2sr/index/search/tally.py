"""Collects the hits of one search, without those that say nothing new, and keeps it within its limits."""

from collections.abc import Callable

from c2sr.errors import Error
from c2sr.index.fields import searched_bytes_limit
from c2sr.index.search.hits import Coverage, Hit, Where


class Full(Exception):
    """There are more hits than are wanted."""


class Tally:
    def __init__(self, coverage: Coverage, file_size: int, report: Callable[[Hit], None]) -> None:
        self.coverage, self._report, self._most_bytes = coverage, report, searched_bytes_limit(file_size)
        self._seen: set[object] = set()
        self._places: set[tuple[int, int]] = set()  # in files
        self._count = 0

    def spend(self, size: int) -> None:
        self.coverage.searched += size
        if self.coverage.searched > self._most_bytes:
            raise Error("there are more bytes to search than the limit for a trace of this size")

    def add(self, hit: Hit, in_file: bool = False) -> None:
        """A place in a file is listed each time that it is written, but when it is read only if it is new."""
        place = hit.resource, hit.found.offset
        if hit.conversation is not None:
            key: object = (*place, hit.conversation, hit.where.value, *hit[-2:])  # peeked bytes come again
        else:
            key = (*place, hit.row, in_file or hit.where.value)
        if key in self._seen or (in_file and hit.where == Where.READ and place in self._places):
            return
        if self._count == self.coverage.limit:
            self.coverage.is_cut = True
            raise Full
        self._count += 1
        self._seen.add(key)
        if in_file:
            self._places.add(place)
        self._report(hit)
