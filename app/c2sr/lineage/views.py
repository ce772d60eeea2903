"""Bytes as a program moved them, and what lies under their encodings, with the way from each to the other."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from c2sr.lineage.moves import SLOT_BITS, Moves, move_of
from c2sr.lineage.spans import Numbers, Spans, numbers
from c2sr.model.content import Content

MAX_FOCUSES = 8
_MAX_FOCUSED_SPANS, _MAX_PLACES = 512, 16
_BEFORE, _AFTER = 24, 40  # the bytes by which a place is recognised


@dataclass(frozen=True, eq=False)
class Coding:
    """Each of `inner` stands for the same of `outer`: at the `ratio` of their sizes, or else only as a whole."""

    inner: Spans
    outer: Spans
    ratio: tuple[int, int] | None = (1, 1)

    def _across(self, spans: Spans, near: Spans, far: Spans, ratio: tuple[int, int] | None) -> Spans:
        parts, at = spans.meet(near)
        if ratio is None:
            return Spans(far.start[at], far.end[at], parts.tag)
        start = far.start[at] + (parts.start - near.start[at]) * ratio[1] // ratio[0]
        end = np.minimum(far.start[at] - (near.start[at] - parts.end) * ratio[1] // ratio[0], far.end[at])
        if ratio == (1, 1):
            is_escape = near.sizes[at] != far.sizes[at]
            start, end = np.where(is_escape, far.start[at], start), np.where(is_escape, far.end[at], end)
        return Spans(start, end, parts.tag)[end > start]

    def up(self, spans: Spans) -> Spans:
        return self._across(spans, self.inner, self.outer, self.ratio)

    def down(self, spans: Spans) -> Spans:
        return self._across(spans, self.outer, self.inner, self.ratio and self.ratio[::-1])


@dataclass(eq=False)
class View:
    """The `coding` of one without a parent leads to addresses."""

    data: bytes
    walls: Numbers  # rising, from 0 to the end; nothing reaches across one
    coding: Coding
    parent: "View | None" = None
    name: str = ""  # of the encoding. One without a name is only a step on the way
    children: "list[View]" = field(default_factory=list)

    @cached_property
    def steps(self) -> tuple[str, ...]:
        """The outermost first."""
        return (*self.parent.steps, *filter(None, self.name.split(", "))) if self.parent else ()

    @cached_property
    def is_exact(self) -> bool:
        """Whether a range of it is a range of about as many bytes in the calls."""
        return self.coding.ratio is not None and (self.parent is None or self.parent.is_exact)

    @property
    def is_shown(self) -> bool:
        return bool(self.name) or self.parent is None

    def every(self) -> "Iterator[View]":
        """It and all below it that are more than a step, the outer ones first."""
        ahead = [self]
        for view in ahead:
            ahead += view.children
        return (view for view in ahead if view.is_shown)

    def outward(self) -> "list[View]":
        """It and all above it."""
        return [self, *(self.parent.outward() if self.parent else ())]

    def addresses(self, spans: Spans) -> Spans:
        above = self.coding.up(spans)
        return self.parent.addresses(above) if self.parent else above

    def between_walls(self, positions: Numbers) -> Spans:
        at = np.clip(np.searchsorted(self.walls, positions, "right"), 1, len(self.walls) - 1)
        return Spans.of(self.walls[at - 1], self.walls[at])

    def image(self, addresses: Spans, focuses: "Focuses") -> Spans:
        """What it has of these."""
        return self.within(self.parent.image(addresses, focuses) if self.parent else addresses, focuses)

    def within(self, outer: Spans, focuses: "Focuses") -> Spans:
        """What it has of its parent's spans."""
        return self.narrowed(self.coding.down(outer).merged(), focuses)

    def narrowed(self, spans: Spans, focuses: "Focuses") -> Spans:
        """Those that hold what a focus means are cut down to that."""
        for focus in focuses if len(spans) and self.is_shown else ():
            if len(found := focus.find(self, spans)):
                parts, at = found.meet(spans)
                is_left = np.ones(len(spans), np.bool_)
                is_left[at] = False
                return Spans.joined([parts.tagged(spans.tag[at]), spans[is_left]])
        return spans


class Focus(NamedTuple):
    """The bytes that are really meant by encoded ones. A block of gzip, or a group of base64, holds others too."""

    view: View
    spans: Spans

    def _shifts(self, start: int, other: View, near: Spans) -> Iterator[int]:
        ((low, high),) = self.view.between_walls(numbers([start]))
        first = max(low, start - _BEFORE)
        mark = self.view.data[first : min(high, start + _AFTER)]
        for wall in np.unique(other.between_walls(near.start).start)[:_MAX_PLACES].tolist():
            if other.data.startswith(mark, wall + first - low):
                yield wall - low
                return
        for at, end in islice(near, _MAX_FOCUSED_SPANS):
            at = max(at - _BEFORE - _AFTER, 0) - 1
            while (at := other.data.find(mark, at + 1, end + _BEFORE + _AFTER)) >= 0:
                yield at - first

    def _is_at(self, start: int, end: int, other: View, shift: int) -> bool:
        """As far as the other goes."""
        size = min(end + shift, int(other.between_walls(numbers([start + shift])).end[0])) - start - shift
        return other.data.startswith(memoryview(self.view.data)[start : start + size], start + shift)

    def find(self, other: View, near: Spans) -> Spans:
        """Where another view has the same bytes, around `near`."""
        if len(self.spans) > _MAX_FOCUSED_SPANS:
            return Spans.of()
        own = self.spans.meet(Spans.of(self.view.walls[:-1], self.view.walls[1:]))[0]
        near = near.merged()
        places = [
            (start + shift, end + shift)
            for start, end in own
            for shift in islice(self._shifts(start, other, near), _MAX_PLACES)
            if self._is_at(start, end, other, shift)
        ]
        return Spans.of(*zip(*places, strict=True)).merged() & near if places else Spans.of()


Focuses = tuple[Focus, ...]


def with_focus(focuses: Focuses, view: View, spans: Spans) -> Focuses:
    return (Focus(view, spans.merged()), *focuses)[:MAX_FOCUSES] if view.parent else focuses


def _known(moves: Numbers, data: list[bytes | Content]) -> tuple[list[bytes], Spans]:
    """The stretches of known bytes, and their addresses."""
    pieces: list[bytes] = []
    starts: list[int] = []
    for start, each in zip((moves << SLOT_BITS).tolist(), data, strict=True):
        if isinstance(each, bytes):
            pieces.append(each)
            starts.append(start)
        else:
            for first, end in each.known():
                pieces.append(each.read(first, end))
                starts.append(start + first)
    sizes = np.fromiter(map(len, pieces), np.int64, len(pieces))
    return pieces, Spans.of(starts, numbers(starts) + sizes)


def view_of(table: Moves, moves: Numbers) -> View:
    """The known bytes of these rising moves, those of each channel in a row."""
    data = table.all_data(moves)
    order = np.argsort(table.channel[moves], kind="stable")
    pieces, outer = _known(moves[order], [data[at] for at in order.tolist()])
    ends, owners = np.cumsum(outer.sizes), move_of(outer.start)
    channels, is_whole = table.channel[owners], outer.sizes == table.size[owners]
    goes_on = (channels[1:] == channels[:-1]) & (channels[1:] != 0) & is_whole[1:] & is_whole[:-1]
    if not table.gives:  # others may write to the same log, but a reader that jumps has something else
        offsets = table.offset[owners]
        goes_on &= (channels[1:] > 0) | (offsets[1:] == offsets[:-1] + outer.sizes[:-1])
    walls = np.unique(np.concatenate([[0], ends[:-1][~goes_on], ends[-1:]]))
    return View(b"".join(pieces), walls, Coding(Spans.of(ends - outer.sizes, ends), outer))
