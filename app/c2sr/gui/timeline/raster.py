"""The lanes on screen as one image: single events where they are few, and their density where they are many."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from c2sr.gui import theme
from c2sr.gui.document import Document
from c2sr.gui.timeline.lanes import Lane
from c2sr.gui.timeline.marks import LaneMarks, Marks
from c2sr.gui.timeline.span import TimeSpan
from c2sr.reconstruct.scene import Scene

LANE_PIXELS = 18
_MARK_MARGIN, _BAR_MARGIN = 3, 7
_TALLEST, _SHORTEST = LANE_PIXELS - 4, 4
_BAR, _DIM, _LIT = 60, 80, 255  # opacities
_FEW = 4000  # up to so many in a lane are looked at one by one
_CROWD = 12  # in one pixel; from there on the lane shows density
_NAMED, _APART = 40, 6
_DOWN = np.arange(LANE_PIXELS)[:, None]


class Single(NamedTuple):
    """An event with enough room beside it for its name."""

    lane: int
    row: int
    x: float
    room: float
    lit: bool


class Picture:
    """`image` is RGBA by row and column, with `width` columns for the span."""

    def __init__(
        self, document: Document, marks: Marks, lanes: list[Lane], span: TimeSpan, scene: Scene | None, width: int
    ) -> None:
        self._document, self._task, self._span, self._width = document, marks.task, span, width
        edges = np.linspace(*span, width + 1)
        self._edges = document.ranks_at(edges)
        self._rows = [document.row_of(event.id) for event in (scene.begin, scene.end)] if scene else None
        self._in_scene = np.ones(width, np.bool_)
        if scene:
            start, end = sorted(map(document.time_of, (scene.begin, scene.end)))
            self._in_scene = (edges[1:] >= start) & (edges[:-1] <= end)
        self.singles: list[Single] = []
        image = np.zeros((max(len(lanes), 1), LANE_PIXELS, width), np.uint32)
        for number, lane in enumerate(lanes):
            if lane.has_marks and (own := marks.get(lane.branch)):
                ink = theme.ink(lane.branch.colour)
                colour = ink.blue() << 16 | ink.green() << 8 | ink.red()
                image[number] = self._opacities(number, lane, own).astype(np.uint32) << 24 | colour
        self.image = image.view(np.uint8).reshape(-1, width, 4)

    def _counts(self, number: int, marks: LaneMarks) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Of all events in each pixel, and of those that the scene covers. The cost follows the pixels."""
        document, places = self._document, np.searchsorted(marks.shown, self._edges)
        counts = np.diff(places)
        if self._rows is None:
            return counts, counts
        if places[-1] - places[0] > _FEW:
            own = marks.shown[:0] if marks.in_task is None else marks.in_task
            in_task = counts if own is marks.shown else np.diff(np.searchsorted(own, self._edges))
            return counts, in_task * self._in_scene
        ranks = marks.shown[places[0] : places[-1]]
        rows, pixels = document.order.rows[ranks], np.repeat(np.arange(self._width), counts)
        lit = (self._rows[0] <= rows) & (rows <= self._rows[1])
        if self._task is not None:
            lit &= self._task[document.columns.actor[rows]]
        if len(rows) <= _NAMED:
            rooms = np.diff(pixels, append=self._width)
            alone = np.diff(pixels, prepend=-_APART) >= _APART  # one name must not seem to stand for a cluster
            found = zip(*(column[alone].tolist() for column in (rows, pixels, rooms, lit)), strict=True)
            self.singles += [Single(number, *each) for each in found]
        return counts, np.bincount(pixels[lit], minlength=self._width)

    def _opacities(self, number: int, lane: Lane, marks: LaneMarks) -> NDArray[np.uint8]:
        strip = np.zeros((LANE_PIXELS, self._width), np.uint8)
        process = lane.branch.process if lane.branch.resource is None else None
        if process and len(life := self._document.order.of_process(process.index)):
            alive = (self._edges[1:] > life[0]) & (self._edges[:-1] <= life[-1])
            strip[_BAR_MARGIN:-_BAR_MARGIN] = alive * _BAR
        counts, lit = self._counts(number, marks)
        most = int(counts.max())
        for each, opacity in ((counts, _DIM), (lit, _LIT)):
            wide = each.copy()
            wide[1:] = np.where(each[1:] > 0, each[1:], each[:-1])  # one pixel would be too thin to see
            if most < _CROWD:
                strip[_MARK_MARGIN:-_MARK_MARGIN, wide > 0] = opacity
            else:
                heights = np.where(wide > 0, _SHORTEST + np.sqrt(wide / most) * (_TALLEST - _SHORTEST), 0)
                strip[abs(_DOWN + 0.5 - LANE_PIXELS / 2) * 2 <= heights] = opacity
        return strip
