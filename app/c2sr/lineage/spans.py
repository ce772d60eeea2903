"""Many ranges at once. Each has a tag, which follows it through whatever is done to it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from c2sr.errors import Error

Numbers = NDArray[np.int64]
MAX_PAIRS = 20_000_000


class TooMuch(Error):
    """One step of a query is beyond a limit. The others go on."""


def numbers(values: ArrayLike) -> Numbers:
    return np.asarray(values, np.int64)


def distinct(values: NDArray[Any]) -> Numbers:
    """As np.unique, which hashes, and takes far longer on numbers that are nearly in order."""
    ordered = np.sort(values, axis=None, kind="stable")
    return numbers(ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered)


def spread(firsts: Numbers, ends: Numbers) -> tuple[Numbers, Numbers]:
    """Every number of each range, after the range's own position."""
    counts = np.maximum(ends - firsts, 0)
    if (total := int(counts.sum())) > MAX_PAIRS:
        raise TooMuch(f"more than {MAX_PAIRS:,} ranges overlap, which is the limit")
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(total) + (firsts - (np.cumsum(counts) - counts))[owners]


@dataclass(frozen=True, eq=False)
class Spans:
    start: Numbers
    end: Numbers
    tag: Numbers

    @classmethod
    def of(cls, start: ArrayLike = (), end: ArrayLike = (), tag: ArrayLike | None = None) -> "Spans":
        """By default each is tagged with its position."""
        starts = np.atleast_1d(numbers(start))
        tags = np.arange(len(starts)) if tag is None else np.broadcast_to(numbers(tag), starts.shape)
        return cls(starts, np.atleast_1d(numbers(end)), tags)

    @classmethod
    def joined(cls, parts: Iterable["Spans"]) -> "Spans":
        every = [cls.of(), *parts]
        return cls(*(np.concatenate([getattr(part, name) for part in every]) for name in ("start", "end", "tag")))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: Any) -> "Spans":
        return Spans(self.start[which], self.end[which], self.tag[which])

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.start.tolist(), self.end.tolist(), strict=True)

    @cached_property
    def sizes(self) -> Numbers:
        return self.end - self.start

    @property
    def size(self) -> int:
        return int(self.sizes.sum())

    def shifted(self, by: ArrayLike) -> "Spans":
        return Spans(self.start + numbers(by), self.end + numbers(by), self.tag)

    def tagged(self, tag: ArrayLike | None = None) -> "Spans":
        return Spans.of(self.start, self.end, tag)

    def merged(self) -> "Spans":
        """In order, with none empty, and none that touch. The tags are new."""
        own = self[self.end > self.start]
        if len(own) < 2:
            return own.tagged()
        own = own[np.argsort(own.start, kind="stable")]
        reach = np.maximum.accumulate(own.end)
        firsts = np.flatnonzero(np.concatenate([[True], own.start[1:] > reach[:-1]]))
        return Spans.of(own.start[firsts], reach[np.append(firsts[1:], len(own)) - 1])

    @cached_property
    def _ordered(self) -> tuple[Numbers, Numbers, Numbers, Numbers]:
        order = np.argsort(self.start, kind="stable")
        return order, self.start[order], self.end[order], np.maximum.accumulate(self.end[order])

    def meet(self, others: "Spans") -> tuple["Spans", Numbers]:
        """What these have in common with the others, with our tags, and which of the others each part is in."""
        order, starts, ends, reach = others._ordered
        firsts = np.searchsorted(reach, self.start, "right")
        ours, theirs = spread(firsts, np.searchsorted(starts, self.end))
        start, end = np.maximum(self.start[ours], starts[theirs]), np.minimum(self.end[ours], ends[theirs])
        return Spans(start, end, self.tag[ours])[end > start], order[theirs[end > start]]

    def __and__(self, others: "Spans") -> "Spans":
        return self.meet(others.merged())[0]

    def __sub__(self, others: "Spans") -> "Spans":
        taken, far = others.merged(), np.iinfo(np.int64)
        return self.meet(Spans.of(np.append(far.min, taken.end), np.append(taken.start, far.max)))[0]


def runs(mask: NDArray[np.bool_], shortest: int = 1) -> Spans:
    """Where the mask is set so many times in a row."""
    width = 1
    while width < shortest:  # short runs may be far more than long ones, so they are worn away first
        step = min(width, shortest - width)
        mask, width = mask[:-step] & mask[step:], width + step
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return Spans.of(edges[::2], edges[1::2] + shortest - 1)


def groups(keys: NDArray[Any]) -> Iterator[tuple[int, Numbers]]:
    """Each key, with the rising positions that have it."""
    order = np.argsort(keys, kind="stable")
    found, firsts = np.unique(keys[order], return_index=True)
    return zip(found.tolist(), np.split(order, firsts[1:]), strict=False)
