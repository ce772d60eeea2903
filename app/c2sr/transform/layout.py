"""Where cells lie in their files and streams, to find those that have only a part of a secret."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from c2sr.model.content import Content, Range
from c2sr.model.history import History, Origin
from c2sr.secrets.shapes import merged

SEAM = 512  # bytes on either side
_SHORTEST_RUN = 4


class _Loadable(Protocol):
    @property
    def load(self) -> Callable[[], bytes]: ...

    def __hash__(self) -> int: ...


C = TypeVar("C", bound=_Loadable)


class _Extent(NamedTuple):
    space: Hashable
    start: int
    end: int
    inner: int  # where that start is in the cell


def _unmarked(content: Content) -> Content:
    """A copy that does not say what is redacted, since each such mark slows every later change."""
    copy = Content(content.size)
    for start, end in content.known():
        copy.put(start, content.slice(start, end))
    return copy


def seams(history: History) -> Iterator[tuple[int, Content]]:
    """The bytes around each place where a row of writes met other bytes, with their offset."""
    state, start, end = Content(), 0, 0

    def around() -> Iterator[tuple[int, Content]]:
        met = [at for at in (start, end) if start < end and at and state.known(at - 1, at + 1) == [(at - 1, at + 1)]]
        for low, high in merged((max(at - SEAM, 0), min(at + SEAM, state.size)) for at in met):
            yield low, state.slice(low, high)

    for _, origin, offset, content in history.versions:
        if origin != Origin.WRITTEN or offset != end:
            yield from around()
            start = end = offset
        if origin == Origin.RESIZED:
            state.resize(offset)
        elif origin in (Origin.WRITTEN, Origin.SEEN):
            state.put(offset, _unmarked(content))
            end += content.size
        else:
            state = _unmarked(content)
    yield from around()


def _agreeing(one: bytes, other: bytes) -> list[Range]:
    """All, or else the runs that are too long to be chance."""
    if one == other or len(one) != len(other):
        return [(0, len(one))] * (one == other)
    same = np.frombuffer(one, np.uint8) == np.frombuffer(other, np.uint8)
    edges = np.flatnonzero(np.diff(same, prepend=False, append=False)).reshape(-1, 2)
    return [(a, b) for a, b in edges[edges[:, 1] - edges[:, 0] >= _SHORTEST_RUN].tolist()]


class Layout(Generic[C]):
    """All is added before anything is asked."""

    def __init__(self) -> None:
        self._extents: dict[C, list[_Extent]] = defaultdict(list)
        self._spaces: dict[Hashable, list[tuple[_Extent, C]]] = defaultdict(list)
        self._reach: dict[Hashable, list[int]] = {}
        self._asked: set[tuple[Hashable, int, bytes]] = set()
        self._load = lru_cache(8)(lambda cell: cell.load())

    def add(self, cell: C, space: Hashable, start: int, size: int, inner: int = 0) -> None:
        self._extents[cell].append(extent := _Extent(space, start, start + size, inner))
        self._spaces[space].append((extent, cell))

    def _within(self, space: Hashable, start: int, end: int) -> Iterator[tuple[_Extent, C]]:
        own = self._spaces[space]
        if space not in self._reach:
            own.sort(key=lambda each: each[0].start)
            self._reach[space] = list(accumulate((extent.end for extent, _ in own), max))
        first, last = bisect_right(self._reach[space], start), bisect_left(own, end, key=lambda each: each[0].start)
        return (each for each in own[first:last] if each[0].end > start)

    def echoes(self, pieces: Iterable[tuple[C, int, int]]) -> Iterator[tuple[C, int, int]]:
        """The same bytes at the same offset, in other cells. What was answered before is not answered again."""
        ahead = list(pieces)
        for cell, first, last in ahead:
            for own in self._extents.get(cell, ()):
                shift = own.start - own.inner
                start, end = max(first + shift, own.start), min(last + shift, own.end)
                if start >= end or len(self._spaces[own.space]) == 1:
                    continue
                value = self._load(cell)[start - shift : end - shift]
                if (own.space, start, value) in self._asked:
                    continue
                self._asked.add((own.space, start, value))
                for extent, other in (each for each in self._within(own.space, start, end) if each[1] is not cell):
                    low, high = max(start, extent.start), min(end, extent.end)
                    at = low - extent.start + extent.inner
                    for a, b in _agreeing(value[low - start : high - start], self._load(other)[at : at + high - low]):
                        yield other, at + a, at + b
                        if len(self._extents[other]) > 1:  # a copy also lies in its source
                            ahead.append((other, at + a, at + b))
