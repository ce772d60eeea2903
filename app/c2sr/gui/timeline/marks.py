"""The events of each lane that pass the filter, and those of them that belong to the scene's task."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.outline import Branch
from c2sr.gui.timeline.lanes import Matches
from c2sr.gui.timeline.span import TimeSpan
from c2sr.index.columns import Mask
from c2sr.index.order import Ranks
from c2sr.model.entities import Event

_AT_ONCE = 60_000  # events that the UI thread may look at for one frame; a job does the rest
_KEPT_BYTES = 160 << 20


class LaneMarks(NamedTuple):
    shown: Ranks
    in_task: Ranks | None  # None while it is being worked out


class Marks:
    def __init__(self, investigation: Investigation, arrived: Callable[[], None]) -> None:
        self._investigation, self._document, self._arrived = investigation, investigation.document, arrived
        self._known: dict[Branch, LaneMarks] = {}
        self._asked: list[Branch] = []
        self._start: Event | None = None
        self.task: Mask | None = None  # by actor; None if it has them all
        self.follow_scene()

    def follow_filter(self) -> None:
        self._forget({})

    def follow_scene(self) -> None:
        scene = self._investigation.scene
        if scene is None or scene.start is self._start:
            return
        self._start, images = scene.start, {image.index for image in scene.images}
        task = np.array([actor.image in images for actor in self._document.index.tables.actors])
        self.task = None if task.all() else task
        self._forget({b: LaneMarks(m.shown, m.shown if self.task is None else None) for b, m in self._known.items()})

    def _forget(self, rest: dict[Branch, LaneMarks]) -> None:
        self._known, self._asked = rest, []
        self._investigation.jobs.drop(self)

    def _work_out(self, branch: Branch, shown: Ranks | None, mask: Mask | None, task: Mask | None) -> LaneMarks:
        rows = self._document.order.rows
        if shown is None:
            shown = self._document.outline.ranks(branch)
            shown = shown if mask is None else shown[mask[rows[shown]]]
        return LaneMarks(shown, shown if task is None else shown[task[self._document.columns.actor[rows[shown]]]])

    def get(self, branch: Branch) -> LaneMarks | None:
        return self._known.get(branch)

    def prepare(self, branches: Iterable[Branch]) -> None:
        """For these lanes: the small ones now, and the large ones a little later."""
        mask, task, allowance = self._investigation.mask, self.task, _AT_ONCE
        later: list[tuple[Branch, Ranks | None]] = []
        wanted = dict.fromkeys(branches)
        for branch in wanted:
            known = self._known.get(branch)
            if known and known.in_task is not None:
                continue
            shown = known.shown if known else None
            cost = branch.size if shown is None else len(shown)
            if cost <= allowance or self._document.is_quick:
                self._known[branch], allowance = self._work_out(branch, shown, mask, task), allowance - cost
            else:
                later.append((branch, shown))
        if sum(marks.shown.nbytes for marks in self._known.values()) > _KEPT_BYTES or len(self._known) > 2000:
            self._known = {branch: marks for branch, marks in self._known.items() if branch in wanted}
        if any(branch not in self._asked for branch, _ in later):
            self._asked = [branch for branch, _ in later]
            self._start_job(sorted(later, key=lambda each: each[0].size), mask, task)

    def _start_job(self, later: list[tuple[Branch, Ranks | None]], mask: Mask | None, task: Mask | None) -> None:
        def take(branch: Branch, marks: LaneMarks) -> None:
            self._known[branch] = marks
            self._asked.remove(branch)
            self._arrived()

        def work(job: Job) -> None:
            for branch, shown in later:
                job.progress()
                marks = self._work_out(branch, shown, mask, task)
                job.post(lambda branch=branch, marks=marks: take(branch, marks))  # type: ignore[misc]

        self._investigation.jobs.start(self, work, lambda _: None, lambda _: None)

    def within(self, branch: Branch, span: TimeSpan) -> Ranks:
        """As far as they are known yet."""
        if (marks := self.get(branch)) is None:
            return self._document.order.rows[:0]
        first, end = np.searchsorted(marks.shown, self._document.ranks_at(np.array([span.start, span.end + 1])))
        return marks.shown[first:end]

    def nearest(self, branch: Branch, time: float, within: TimeSpan) -> Event | None:
        ranks, document = self.within(branch, within), self._document
        after = int(np.searchsorted(ranks, document.ranks_at(np.array([time]))[0]))
        near = (document.model.at(int(row)) for row in document.order.rows[ranks[max(after - 1, 0) : after + 1]])
        return min(near, key=lambda event: abs(document.time_of(event) - time), default=None)

    def beside(self, branch: Branch, event: Event, step: int) -> Event | None:
        """The lane's event just after this one, or with a step of -1 just before it."""
        marks, document = self.get(branch), self._document
        if marks is None:
            return None
        rank = np.int32(document.order.rank_of(document.row_of(event.id)))
        at = int(np.searchsorted(marks.shown, rank, side="right" if step > 0 else "left")) - (step < 0)
        return document.model.at(int(document.order.rows[marks.shown[at]])) if 0 <= at < len(marks.shown) else None


def find_matches(investigation: Investigation, mask: Mask) -> Matches:
    """Slow."""
    columns, outline = investigation.document.columns, investigation.document.outline

    def present(size: int, *sides: np.ndarray) -> set[int]:
        seen = np.zeros(size + 1, np.bool_)  # the last place is for -1
        for column in sides:
            seen[column[mask]] = True
        return set(np.flatnonzero(seen[:-1]).tolist())

    resources = present(len(outline.of_resource), columns.resource, columns.source)
    matches = Matches(resources, present(len(outline.of_process), columns.process), set())
    for found, branches in ((matches.resources, outline.of_resource), (matches.processes, outline.of_process)):
        for index in found:
            branch: Branch | None = branches[index]
            while branch and branch not in matches.branches:
                matches.branches.add(branch)
                branch = branch.parent
    return matches
