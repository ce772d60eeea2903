"""The attempts at one scene, from the click on Reconstruct through every adjustment. It keeps that scene."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from c2sr.case.runs import Clerk, recipe_of
from c2sr.gui.investigation import Draft, Investigation
from c2sr.gui.jobs import Job
from c2sr.reconstruct.interactive.interaction import Interaction
from c2sr.reconstruct.interactive.relay import News
from c2sr.reconstruct.recipes import Recipe
from c2sr.reconstruct.remote import RemoteSeries
from c2sr.reconstruct.results import Attempt, Comparison, Reconstruction
from c2sr.reconstruct.scene import Scene, SceneOrder
from c2sr.reconstruct.search import Options, Watcher
from c2sr.text import decode
from c2sr.trace.reader import Trace


def order_of(draft: Draft, scene: Scene) -> SceneOrder:
    return SceneOrder(draft.begin, draft.end, scene.command)


class Run:
    def __init__(
        self, draft: Draft, scene: Scene, options: Options, trace: Trace, again: tuple[int, Recipe] | None
    ) -> None:
        self.draft, self.scene, self.options = draft, scene, options
        order, clerk = (again[1].order, Clerk(again[0])) if again else (order_of(draft, scene), Clerk())
        order = order._replace(root=scene.root)
        self.series = RemoteSeries(trace, order, replace(options, compare=True), clerk)
        self.attempts: dict[int, Attempt | None] = {}  # None from its start until its end
        self.active, self.stopping = True, False
        self.best: Attempt | None = None
        self.result: Reconstruction | None = None  # of the last search or adjustment that came to its end
        self.is_cut_short = False  # the last one did not
        self.searches = 0  # and adjustments
        self.error = ""

    @property
    def deciding(self) -> Attempt | None:
        """What the analyst has just taken part in is shown as it is, even if another attempt was better."""
        if self.result and self.result.deciding.purpose == "interactive":
            return self.attempts[self.result.deciding.number]
        return self.best if self.result else None

    def comparison(self, number: int) -> Comparison | None:
        return self.series.comparisons.get(number)

    def is_for(self, scene: Scene | None) -> bool:
        def identity(scene: Scene) -> tuple[object, ...]:
            # Only under the analyst's command does it matter whether an edge was chosen or left at its default.
            own = scene.command and (scene.command, scene.begin_given, scene.end_given)
            return scene.begin, scene.end, scene.root, own

        return scene is not None and identity(scene) == identity(self.scene)


class Runner(QObject):
    changed = Signal()
    started = Signal()  # a search or an adjustment
    moved = Signal(int, object)  # the running attempt's number, and the id of the event that it has got to

    def __init__(self, investigation: Investigation) -> None:
        super().__init__(investigation)
        self._investigation = investigation
        self._job: Job | None = None
        self.run: Run | None = None

    @property
    def busy(self) -> bool:
        return self.run is not None and self.run.active

    @property
    def ready(self) -> bool:
        return self._investigation.scene is not None and not self.busy

    def _new_run(self, scene: Scene, options: Options, again: tuple[int, Recipe] | None = None) -> Run:
        investigation, jobs = self._investigation, self._investigation.jobs
        if self.run:
            jobs.endings.remove(self.run.series.close)
            jobs.see_through(self.run.series.close)
        self.run = Run(investigation.draft, scene, options, investigation.document.trace, again)
        jobs.endings.append(self.run.series.close)
        return self.run

    def start(self, options: Options, attempts: int | None = None) -> None:
        """A new table. `attempts` is the budget of this first search alone."""
        if (scene := self._investigation.scene) and not self.busy:
            self._work(
                self._new_run(scene, options), lambda series, job, watcher: series.search(watcher, {}, {}, attempts)
            )

    def interact(
        self,
        options: Options,
        wish: Interaction,
        base: int | None,
        pins: Mapping[str, int],
        listen: Callable[[Job, News], None],
    ) -> None:
        """Adds to the table with the zones of attempt `base`, unless that is for another scene or other options."""
        run, scene = self.run, self._investigation.scene
        if scene and not self.busy:
            if run is None or not run.is_for(scene) or run.options != options:
                run, base, pins = self._new_run(scene, options), None, {}
            self._work(
                run, lambda series, job, watcher: series.interact(watcher, partial(listen, job), wish, base, pins)
            )

    def repeat(self, number: int, failed: Callable[[str], None]) -> None:
        """The case's attempt with this number, in a new table."""
        investigation, case = self._investigation, self._investigation.case.case

        def start(recipe: Recipe) -> None:
            command = shlex.join(map(decode, recipe.command)) if recipe.command else None
            investigation.set_draft(Draft(recipe.begin, recipe.end, command), "taking a stored attempt's scene")
            if (scene := investigation.scene) and not self.busy:
                run = self._new_run(scene, Options().following(recipe), (number, recipe))
                self._work(run, lambda series, job, watcher: series.repeat(watcher, recipe))

        investigation.jobs.start((self, "recipe"), lambda _: recipe_of(case.folder, number), start, failed)

    def search(self, pins: Mapping[str, int]) -> None:
        if self.run and not self.busy:
            self._work(self.run, lambda series, job, watcher: series.search(watcher, pins, {}))

    def adjust(self, base: int, zones: Mapping[str, int], pins: Mapping[str, int]) -> None:
        if self.run and not self.busy:
            self._work(self.run, lambda series, job, watcher: series.adjust(watcher, base, zones, pins))

    def _work(self, run: Run, act: Callable[[RemoteSeries, Job, Watcher], Reconstruction]) -> None:
        def note(number: int, attempt: Attempt | None, best: Attempt | None) -> None:
            run.attempts[number], run.best = attempt, best
            if attempt is None:
                self.moved.emit(number, None)
            self.changed.emit()

        def end(result: Reconstruction | None = None, error: str = "") -> None:
            run.active, run.result, run.is_cut_short, run.error = False, result or run.result, not result, error
            self.changed.emit()

        def work(job: Job) -> Reconstruction:
            series = run.series
            watcher = Watcher(
                lambda number: job.post(partial(note, number, None, series.best)),
                lambda id: job.post(partial(self.moved.emit, len(series.attempts) + 1, id)),
                lambda attempt: job.post(partial(note, attempt.number, attempt, series.best)),
                job.cancel,
            )
            return act(series, job, watcher)

        run.active, run.stopping, run.error, run.searches = True, False, "", run.searches + 1
        self._job = self._investigation.jobs.start(self, work, end, lambda error: end(error=error), stopped=end)
        self.started.emit()
        self.changed.emit()

    def stop(self) -> None:
        if self.run and self.run.active and self._job:
            self.run.stopping = True
            self._job.cancel.set()
            self.changed.emit()
