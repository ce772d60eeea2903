"""Finds what is left of a secret where an imported log cut a buffer, an argument or a path short."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Stump(NamedTuple):
    start: int
    end: int
    secret: bytes
    offset: int  # in that


class Stumps:
    """A secret's start may stand before a cut, and its end after one, where the next call's bytes follow."""

    def __init__(self, secrets: Iterable[bytes], shortest: int, longest: int) -> None:
        self._sizes = range(longest, shortest - 1, -1)
        self._heads: dict[bytes, bytes] = {}
        self._tails: dict[bytes, bytes] = {}
        for secret in secrets:
            for size in range(shortest, min(longest + 1, len(secret))):
                self._heads[secret[:size]] = self._tails[secret[-size:]] = secret

    def around(self, data: bytes, cut: int) -> Iterator[Stump]:
        """The longest on each side."""
        before, after = data[max(cut - self._sizes.start, 0) : cut], data[cut : cut + self._sizes.start]
        if head := next((each for size in self._sizes if (each := before[-size:]) in self._heads), None):
            yield Stump(cut - len(head), cut, self._heads[head], 0)
        if tail := next((each for size in self._sizes if (each := after[:size]) in self._tails), None):
            yield Stump(cut, cut + len(tail), self._tails[tail], len(self._tails[tail]) - len(tail))
