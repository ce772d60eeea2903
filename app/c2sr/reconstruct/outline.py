"""A scene as rows of the index, before any model is built."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from c2sr.errors import Error
from c2sr.index.columns import Mask
from c2sr.index.index import Index
from c2sr.index.skeleton import Skeleton
from c2sr.model.entities import Kind
from c2sr.reconstruct.context import Rows, Sheet
from c2sr.reconstruct.excerpt import excerpt_of
from c2sr.reconstruct.scene import Scene, SceneOrder, choose_scene
from c2sr.trace import format
from c2sr.trace.frames import Progress

_AFTER_END = 200_000  # rows that are kept past SEND, where there are too many to keep all


class Outline:
    def __init__(self, index: Index, order: SceneOrder, progress: Progress | None = None) -> None:
        self.sheet, self._progress = Sheet(index), progress
        self.sketch = choose_scene(Skeleton(index), *order[:3])
        sketch, sheet = self.sketch, self.sheet
        self.start, self.begin, self.end = (sheet.row_of(e.id) for e in (sketch.start, sketch.begin, sketch.end))
        images = {image.index for image in sketch.images}
        self._is_in_task = np.array([actor.image in images for actor in index.tables.actors], np.bool_)

    @cached_property
    def in_task(self) -> Mask:
        found: Mask = self._is_in_task[self.sheet.actor]
        found[: self.start] = False
        return found

    @cached_property
    def ancestry(self) -> Rows:
        """What gave the command its descriptors, its folder and its user."""
        sheet, lineage = self.sheet, [int(self.sheet.process[self.start])]
        while (parent := sheet.tables.processes[lineage[-1]].parent) is not None:
            lineage.append(parent)
        return np.flatnonzero(np.isin(sheet.process[: self.start], lineage))

    def task_rows(self) -> Rows:
        """The analyst's command may do what any process did, so it gets all events if they can be held."""
        sheet, limit = self.sheet, format.MAX_LOADED_RECORDS
        if self.sketch.command and sheet.index.trace.loadable:
            return np.arange(len(sheet))
        rows = np.flatnonzero(self.in_task)
        return rows if len(rows) <= limit else rows[rows <= self.end + _AFTER_END]

    def is_most(self, rows: Rows) -> bool:
        return 2 * len(rows) > len(self.sheet) and self.sheet.index.trace.loadable

    def stream_rows(self, rows: Rows) -> Rows:
        """What other processes did with the same peers and pipes, since a verdict may depend on that."""
        sheet = self.sheet
        streams = (number for number in sheet.touched(rows) if sheet.resources[number].kind == Kind.SEQUENTIAL)
        return np.flatnonzero(sheet.touching(streams) & ~self.in_task)

    def scene(
        self, rows: Rows, others: Rows | None = None, wanted: Iterable[int] = (), aside: Rows | None = None
    ) -> Scene:
        """`rows` are what the task consists of. `others` are of other processes, and the rest as for Context."""
        sheet, sketch = self.sheet, self.sketch
        edges = np.array([self.start, self.begin, self.end])
        rows = np.unique(np.concatenate([self.ancestry, rows, edges, *([] if others is None else [others])]))
        if len(rows) > format.MAX_LOADED_RECORDS:
            raise Error(
                f"the scene is too large to be held in memory: it has {len(rows):,} events, "
                f"and the limit is {format.MAX_LOADED_RECORDS:,}; choose an earlier SEND or a smaller task"
            )
        model, excerpt = excerpt_of(sheet, rows, wanted, self._progress, aside)
        # The verdict asks for the gaps of the task's processes, and does not know of those that are left out.
        pids = {actor.pid for actor, within in zip(sheet.tables.actors, self._is_in_task, strict=True) if within}
        for gap in model.gaps:
            gap.pid = 0 if gap.pid in pids else gap.pid
        begin, end, start = (model.event(event.id) for event in (sketch.begin, sketch.end, sketch.start))
        return replace(sketch, model=model, begin=begin, end=end, start=start, excerpt=excerpt)
