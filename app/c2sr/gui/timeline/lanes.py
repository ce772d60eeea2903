"""Which lanes are open, and which events lie where in them. Nothing here paints."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from c2sr.gui.document import Document
from c2sr.gui.outline import Branch
from c2sr.gui.timeline.span import TimeSpan
from c2sr.index.columns import Column, Mask
from c2sr.model.entities import Kind

_PROCESSES_SHARE = 0.25  # of the lanes in sight


class Lane(NamedTuple):
    branch: Branch
    depth: int
    open: bool

    @property
    def has_marks(self) -> bool:
        """An open group is only a heading."""
        return not (self.open and self.branch.is_group)


class Lanes:
    def __init__(self, document: Document) -> None:
        self._document, outline = document, document.outline
        self._roots = [root for root in (outline.processes, *outline.resources.children) if root.children]
        self._open = {outline.processes: False}
        if clocks := outline.kinds.get(Kind.TIMING):
            self._open[clocks] = False
        self._mask: Mask | None = None
        self._shown: dict[Branch, tuple[Column, NDArray[np.float64]]] = {}
        self.listed = list(self._walk(self._roots, 0))

    def _walk(self, branches: list[Branch], depth: int) -> Iterator[Lane]:
        for branch in branches:
            is_open = bool(branch.children) and self._open.get(branch, not branch.folded)
            yield Lane(branch, depth, is_open)
            if is_open:
                yield from self._walk(branch.children, depth + 1)

    def fill(self, room: int) -> None:
        """Opens the processes, unless they would push the resources out of sight."""
        processes = len(self._document.outline.of_process)
        if 0 < processes <= max(room * _PROCESSES_SHARE, room - len(self.listed)):
            self.toggle(self.listed[0])

    def toggle(self, lane: Lane) -> None:
        self._open[lane.branch] = not lane.open
        self.listed = list(self._walk(self._roots, 0))

    def position(self, branch: Branch) -> int | None:
        """Of its lane, or of the folded one that stands for it."""
        line = {branch, *branch.ancestors()}
        return max((at for at, lane in enumerate(self.listed) if lane.branch in line), default=None)

    def set_mask(self, mask: Mask | None) -> None:
        self._mask = mask
        self._shown.clear()

    def _events(self, branch: Branch) -> tuple[Column, NDArray[np.float64]]:
        if branch not in self._shown:
            rows = branch.rows if self._mask is None else branch.rows[self._mask[branch.rows]]
            self._shown[branch] = rows, self._document.times[rows]
        return self._shown[branch]

    def counts(self, branch: Branch, span: TimeSpan, pixels: int) -> NDArray[np.intp]:
        """Events per pixel. One search for each pixel, however many events there are."""
        return np.diff(np.searchsorted(self._events(branch)[1], np.linspace(*span, pixels + 1)))

    def nearest(self, branch: Branch, time: float, within: TimeSpan) -> int | None:
        """The row of the nearest event that passes the filter."""
        rows, times = self._events(branch)
        after = int(np.searchsorted(times, time))
        near = [at for at in (after - 1, after) if 0 <= at < len(rows) and within.start <= times[at] <= within.end]
        return int(rows[min(near, key=lambda at: abs(times[at] - time))]) if near else None
