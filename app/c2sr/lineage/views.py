"""Bytes as a program moved them, and what lies under their encodings, with the way from each to the other."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from c2sr.lineage.moves import SLOT_BITS, Moves, move_of
from c2sr.lineage.native import copy_pieces
from c2sr.lineage.spans import Numbers, Spans, distinct, numbers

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

    def up_at(self, positions: Numbers, last: bool) -> Numbers:
        """The first, or the last, outer byte that each inner one stands for."""
        inner, outer, at = self.inner, self.outer, np.searchsorted(self.inner.start, positions, "right") - 1
        whole = outer.end[at] - 1 if last else outer.start[at]
        if self.ratio is None:
            return whole
        exact = outer.start[at] + (positions - inner.start[at]) * self.ratio[1] // self.ratio[0]
        return np.where(inner.sizes[at] == outer.sizes[at], exact, whole) if self.ratio == (1, 1) else exact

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

    def address_at(self, positions: Numbers, last: bool = False) -> Numbers:
        above = self.coding.up_at(positions, last)
        return self.parent.address_at(above, last) if self.parent else above

    @cached_property
    def stretches(self) -> Spans:
        """Between the walls."""
        return Spans.of(self.walls[:-1], self.walls[1:])

    @cached_property
    def pieces(self) -> Spans:
        """Cut at the walls, and wherever the coding has a new part."""
        edges = distinct(np.concatenate([self.walls, self.coding.inner.start]))
        return Spans.of(edges[:-1], edges[1:])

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
        walls = other.walls[distinct(near.meet(other.stretches)[1])[:_MAX_PLACES]].tolist()
        if aligned := [wall - low for wall in walls if other.data.startswith(mark, wall + first - low)]:
            yield from aligned  # a program may have read the same twice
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
        own = self.spans.meet(self.view.stretches)[0]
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


def in_a_row(sizes: Numbers) -> Spans:
    ends = np.cumsum(sizes)
    return Spans.of(ends - sizes, ends)


def view_of(table: Moves, moves: Numbers) -> View:
    """The known bytes of these rising moves, those of each channel in a row."""
    frames, others = table.locate(moves)
    known = [(move, start, each.read(start, end)) for move, each in others.items() for start, end in each.known()]
    firsts = numbers([(move << SLOT_BITS) + start for move, start, _ in known])
    loose = in_a_row(numbers([len(data) for *_, data in known]))
    parts = [(payloads, spans, spans.tag << SLOT_BITS) for payloads, spans in frames]
    parts.append((memoryview(b"".join(data for *_, data in known)), loose, firsts))
    starts, sizes = np.concatenate([part[2] for part in parts]), np.concatenate([part[1].sizes for part in parts])
    order = np.lexsort((starts, table.channel[move_of(starts)]))
    order = order[sizes[order] > 0]
    outer, inner = Spans.of(starts[order], starts[order] + sizes[order]), in_a_row(sizes[order])
    places, data, at = np.zeros(len(starts), np.int64), bytearray(inner.size), 0
    places[order] = inner.start
    for payloads, spans, _ in parts:
        copy_pieces(payloads, spans, data, places[at : (at := at + len(spans))])
    ends, owners = inner.end, move_of(outer.start)
    channels, is_whole = table.channel[owners], outer.sizes == table.size[owners]
    goes_on = (channels[1:] == channels[:-1]) & (channels[1:] != 0) & is_whole[1:] & is_whole[:-1]
    if not table.gives:  # others may write to the same log, but a reader that jumps has something else
        offsets = table.offset[owners]
        goes_on &= (channels[1:] > 0) | (offsets[1:] == offsets[:-1] + outer.sizes[:-1])
    walls = distinct(np.concatenate([[0], ends[:-1][~goes_on], ends[-1:]]))
    return View(bytes(data), walls, Coding(inner, outer))
