"""Runs attempts until one is consistent, the budget is spent, or timing turns out not to matter."""

import contextlib
import copy
import gc
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from c2sr.errors import Error
from c2sr.model.entities import Zone
from c2sr.reconstruct import edits, findings, recipes
from c2sr.reconstruct.clues import Clues
from c2sr.reconstruct.comparison import compare, size_of
from c2sr.reconstruct.description import describe, sharing_zones, timeline_of
from c2sr.reconstruct.interactive.attendance import Analyst, Attendance
from c2sr.reconstruct.interactive.displaced import run_displaced
from c2sr.reconstruct.interactive.interaction import Interaction
from c2sr.reconstruct.interactive.variation import Variation
from c2sr.reconstruct.keep import TOOL_OUTPUT, Keeper, heard_on, stream_of
from c2sr.reconstruct.lifting import LEVELS
from c2sr.reconstruct.moments import Moments
from c2sr.reconstruct.pins import Pins, call_name, edge_zone
from c2sr.reconstruct.projection import Projection
from c2sr.reconstruct.proposals import Proposal, Run, Search, Steps
from c2sr.reconstruct.recipes import Clerk, Recipe
from c2sr.reconstruct.results import Attempt, Comparison, Reconstruction, Verdict
from c2sr.reconstruct.scene import Scene, Trial
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.supervisor import Setting, run_attempt
from c2sr.reconstruct.verdict import Judgement, judge
from c2sr.text import count, decode
from c2sr.trace.frames import Frames
from c2sr.trace.reader import Trace

PROJECTIONS = ("order", "nearest")
DEFAULT_SECONDS = 120
MAX_COMPARED_BYTES = 64 << 20
MAX_SPENT_TRACES = 64
_OF_A_RECIPE = ("strict", "projection", "timeout", "real_time", "level")


@dataclass(frozen=True)
class Options:
    strict: bool = False
    projection: str = "order"
    attempts: int = 200
    seconds: float | None = None  # of one search; by default DEFAULT_SECONDS, or twice `timeout` if that is more
    timeout: float | None = None  # of one attempt; by default it follows from the recording
    keep: str | None = None
    force: bool = False
    compare: bool = False  # keep each attempt's output, and its calls beside the recording's
    real_time: bool = False  # skip no wait
    level: str = "auto"  # at which peers are matched

    def following(self, recipe: Recipe) -> "Options":
        rules = {name: getattr(recipe, name) for name in _OF_A_RECIPE}
        return replace(self, **rules)

    @property
    def budget(self) -> float:
        return max(DEFAULT_SECONDS, 2 * (self.timeout or 0)) if self.seconds is None else self.seconds


@dataclass(frozen=True)
class Watcher:
    """Who follows the attempts, on the thread that runs them, and can stop them."""

    on_start: Callable[[int], None] | None = None
    on_position: Callable[[int], None] | None = None
    on_attempt: Callable[[Attempt], None] | None = None
    cancel: threading.Event = field(default_factory=threading.Event)


def _merit(judgement: Judgement) -> tuple[int, ...]:
    """Higher is better."""
    reached = judgement.begin_reproduced + judgement.end_reproduced
    return (
        not judgement.model.header.altered,
        -list(Verdict).index(judgement.verdict),
        reached,
        judgement.progress,
        -len(judgement.deviations) * (reached == 2),
    )


def _trial(run: Run) -> Trial:
    judgement, lacking = run.judgement, (findings.MISSING, findings.UNRECORDED_ACCESS)
    is_good = not run.mendable and not any(finding.kind in lacking for finding in judgement.deviations)
    return Trial(is_good, judgement.begin_reproduced, (*judgement.deviations, *judgement.notes))


def _check(options: Options) -> None:
    if options.projection not in PROJECTIONS:
        raise Error(f"the projection is {' or '.join(PROJECTIONS)}, not {options.projection}")
    if options.level not in LEVELS:
        raise Error(f"the level is {', '.join(LEVELS[:-1])} or {LEVELS[-1]}, not {options.level}")
    limits = (options.attempts, options.budget, 1 if options.timeout is None else options.timeout)
    if not all(0 < limit < math.inf for limit in limits):
        raise Error("the number of attempts and the time limits must be above zero")


class Series:
    """All attempts at one scene, by any number of searches and adjustments. The best of them gives the verdict.

    Its methods raise Error if no attempt can be made, and Cancelled. The attempts that have ended outlast both.
    """

    def __init__(self, scene: Scene, options: Options, clerk: tuple[Clerk, Trace] | None = None) -> None:
        """The clerk comes with the recording."""
        _check(options)
        self._clerk = clerk
        self._keeper = Keeper(options.keep, options.force) if options.keep is not None else None
        self._options, self._script = options, Script(scene, options.level)
        self._setting = Setting(self._script, options.timeout, real_time=options.real_time)
        self._variants = scene.variants
        self._settings: list[Setting] = []  # each attempt's, since a scene's variants have their own
        self.attempts: list[Attempt] = []
        self.comparisons: dict[int, Comparison] = {}
        self._proposals: list[Proposal] = []  # what repeats each attempt
        self._best: tuple[Attempt, Judgement, Trace] | None = None
        self._interactive: Reconstruction | None = None  # the last, taken before its trace may be discarded
        self._spent: weakref.WeakSet[Frames] = weakref.WeakSet()
        self._kept: tuple[int, tuple[str, ...]] = 0, ()  # the attempt that is in the folder, and what was left out

    @property
    def best(self) -> Attempt | None:
        return self._best[0] if self._best else None

    @property
    def deciding(self) -> tuple[Scene, Judgement]:
        """The best attempt's."""
        assert self._best
        return self._settings[self._best[0].number - 1].script.scene, self._best[1]

    def _attempt(
        self,
        proposal: Proposal,
        pins: Pins,
        held: Pins,
        watcher: Watcher,
        setting: Setting | None = None,
        displaced: Callable[[], Trace] | None = None,
        wish: Interaction | None = None,
    ) -> Run:
        setting = setting or self._setting
        script, options, number = setting.script, self._options, len(self.attempts) + 1
        if watcher.on_start:
            watcher.on_start(number)
        setting.cancel, setting.reached = watcher.cancel, None
        kind = Moments if script.scene.clients else Projection
        started = time.monotonic_ns()
        projection = kind(script, options.projection, proposal.adjusted, held, proposal.loans, proposal.by_site)
        trace = displaced() if displaced else run_attempt(setting, projection, watcher.on_position)
        time_to_end = (setting.reached or time.monotonic_ns()) - started
        run = Run(proposal, judge(script, trace, options.strict), projection.calls, pins, held)
        attempt = describe(number, script, run, time.monotonic_ns() - started, time_to_end)
        if options.compare:
            self.comparisons[number] = compare(number, script, run.judgement, trace, watcher.cancel)
        self.attempts.append(attempt)
        self._settings.append(self._setting)
        chosen = {call.key: call.taken for call in run.calls if call.key in held.zones and call.taken is not None}
        self._proposals.append(replace(proposal, adjusted=proposal.adjusted | chosen, distance=None, reason=""))
        if self._clerk:
            where = script.scene.begin.id, script.scene.end.id, [*map(decode, script.scene.argv)]
            self._clerk[0].attempted(self._clerk[1], where, attempt, self._recipe(run, wish or Interaction()))
        if setting is not self._setting:
            self._interactive = self._result("", (attempt, run.judgement, trace))
        other = self._best
        if other is None or self._rank(attempt, run.judgement) > self._rank(*other[:2]):
            self._best = attempt, run.judgement, trace
        assert self._best is not None
        if other:
            self._discard(trace if self._best is other else other[2])
        self._forget(spared=(1, self._best[0].number, number))
        if watcher.on_attempt:
            watcher.on_attempt(attempt)
        return run

    def _recipe(self, run: Run, wish: Interaction) -> Recipe:
        script, scene, proposal = self._script, self._script.scene, run.proposal
        return Recipe(
            scene.begin.id if scene.begin_given else None,
            scene.end.id if scene.end_given else None,
            scene.command,
            scene.variant,
            **{name: getattr(self._options, name) for name in _OF_A_RECIPE},
            adjusted=[(*key, index) for key, index in proposal.adjusted.items()],
            loans=[recipes.lent(loan) for loan in proposal.loans],
            by_site=proposal.by_site,
            pins=recipes.named(script, run.pins),
            held=recipes.named(script, run.held),
            files=recipes.edits(wish.files),
            responses=recipes.edits(wish.responses),
            bodies=recipes.edits(wish.bodies),
            under=list(wish.under),
            debugger=wish.debugger,
            root=scene.root,
        )

    def _rank(self, attempt: Attempt, judgement: Judgement) -> tuple[int, ...]:
        clients = self._settings[attempt.number - 1].script.scene.clients
        return *_merit(judgement), -len(clients.requests) if clients else 0

    def _use(self, setting: Setting) -> None:
        setting.deadline, self._setting, self._script = self._setting.deadline, setting, setting.script

    def _vary(self, base: Run, pins: Mapping[str, int], watcher: Watcher, last: int) -> Run:
        """Tries the scene's variants, once, and goes on with the best."""
        variants, self._variants = self._variants, None
        if variants is None or _trial(base).is_good:
            return base
        steps = variants(_trial(base))
        with contextlib.suppress(StopIteration):
            scene = next(steps)
            while len(self.attempts) < last and time.monotonic() < self._setting.deadline:
                self._use(replace(self._setting, script=Script(scene, self._options.level)))
                fixed = Pins.named(self._script, pins)
                run = self._attempt(Proposal("variant", {}), fixed, fixed, watcher)
                base = run if self.best is self.attempts[-1] else base
                scene = steps.send(_trial(run))
        assert self.best
        self._use(self._settings[self.best.number - 1])
        return base

    def _discard(self, trace: Trace) -> None:
        """A model is full of cycles, so its trace's file stays open until the collector comes round."""
        os.ftruncate(trace.file.fd, 0)
        self._spent.add(trace.file)
        if len(self._spent) > MAX_SPENT_TRACES:
            gc.collect()

    def _forget(self, spared: tuple[int, ...]) -> None:
        excess = sum(map(size_of, self.comparisons.values())) - MAX_COMPARED_BYTES
        for number in list(self.comparisons):
            if excess > 0 and number not in spared:
                excess -= size_of(self.comparisons.pop(number))

    def _past_edges(self, run: Run, edges: list[tuple[Zone, str, int]], idle: list[str]) -> Pins:
        """The pins, and the calls of this run that the edges give another zone."""
        script, zones = self._script, dict(run.pins.zones)
        for zone, name, delta in edges:
            calls = next((calls for calls in sharing_zones(run) if zone in calls[0].zones[1:]), None)
            if calls is None:
                idle.append(f"the edge {name} was not applied: no call of the first attempt could take that zone")
                continue
            timeline = timeline_of(script, run, calls, whole=True)
            pinned = {call_name(key): script.zone_numbers[each.event] for key, each in run.pins.zones.items()}
            so_far = {call_name(key): script.zone_numbers[each.event] for key, each in zones.items()}
            before = edits.around(timeline, edits.assigned(timeline), so_far)
            after = edits.move_edge(timeline, before, script.zone_numbers[zone.event], delta, pinned)
            moved = {call: number for call, number in after.items() if number and number != before[call]}
            if not moved:
                idle.append(f"the edge {name} was not applied: it gives no call of the first attempt another zone")
            zones |= Pins.named(script, moved).zones
        return Pins(zones)

    def search(
        self, watcher: Watcher, pins: Mapping[str, int], edges: Mapping[str, int], attempts: int | None = None
    ) -> Reconstruction:
        """Projects afresh, and has TPA go on. Edges are laid over that first attempt, and pin what they move."""
        options = replace(self._options, attempts=attempts or self._options.attempts)
        fixed = Pins.named(self._script, pins)
        moved = [(edge_zone(self._script, name, delta), name, delta) for name, delta in edges.items()]
        if moved and options.attempts < 2:
            raise Error("an edge needs two attempts: the first shows where the calls fall, and the second moves them")
        deadline, last = time.monotonic() + options.budget, len(self.attempts) + options.attempts
        self._setting.deadline = deadline
        base = run = self._attempt(Proposal("projection", {}), fixed, fixed, watcher)
        if not moved:
            base = run = self._vary(base, pins, watcher, last)
            fixed = base.pins
        idle: list[str] = []
        if moved and (further := self._past_edges(run, moved, idle)).zones != fixed.zones:
            fixed = further
            base = run = self._attempt(Proposal("manual", {}), fixed, fixed, watcher)
        steps: Steps | None = None
        reason = ""
        if base.mendable and self._script.scene.is_free:
            reason = "TPA has nothing to adjust, since a browser's clocks and random numbers run free."
        while base.mendable and not reason:
            if len(self.attempts) >= last or time.monotonic() > deadline:
                spent = count(options.attempts, "attempt") if len(self.attempts) >= last else f"{options.budget:g} s"
                reason = f"The budget of {spent} is spent."
                break
            try:
                proposal = steps.send(run) if steps else next(steps := Search(run, Clues(self._script)).steps())
            except StopIteration as end:
                reason = end.value
                break
            run = self._attempt(proposal, fixed, fixed, watcher)
            if _merit(run.judgement) > _merit(base.judgement):
                base, steps = run, None
        result = self._result(reason)
        return replace(result, not_applied=(*idle, *result.not_applied))

    def adjust(self, watcher: Watcher, base: int, zones: Mapping[str, int], pins: Mapping[str, int]) -> Reconstruction:
        """One attempt: that with the number `base` again, but with these zones and pins."""
        self._use(self._settings[base - 1])
        fixed, held = Pins.named(self._script, pins), Pins.named(self._script, {**zones, **pins})
        self._setting.deadline = time.monotonic() + self._options.budget
        self._attempt(replace(self._proposals[base - 1], purpose="manual"), fixed, held, watcher)
        return self._result("")

    def repeat(self, watcher: Watcher, recipe: Recipe) -> Reconstruction:
        """One attempt, as a stored one. The scene and the options must be the recipe's."""
        script, proposal = self._script, recipe.proposal(self._script)
        fixed, held = (Pins.named(script, dict(pairs)) for pairs in (recipe.pins, recipe.held))
        if wish := recipe.interaction:
            return self._interact(watcher, Analyst(), self.vary(wish), proposal, fixed)
        self._attempt(proposal, fixed, held, watcher)
        return self._result("")

    def vary(self, interaction: Interaction) -> Variation:
        return Variation(self._script, self._setting.staging, interaction)

    def interact(
        self, watcher: Watcher, analyst: Analyst, variation: Variation, base: int | None, pins: Mapping[str, int]
    ) -> Reconstruction:
        """One attempt with the analyst, and with the zones of that numbered `base`. The result is about it alone."""
        proposal = replace(self._proposals[base - 1], purpose="interactive") if base else Proposal("interactive", {})
        return self._interact(watcher, analyst, variation, proposal, Pins.named(self._script, pins))

    def _interact(
        self, watcher: Watcher, analyst: Analyst, variation: Variation, proposal: Proposal, fixed: Pins
    ) -> Reconstruction:
        setting = copy.copy(self._setting)
        setting.script, setting.staging, setting.deadline = variation.script, variation.staging, math.inf
        setting.attendant = attendance = Attendance(variation, analyst, setting.caps, watcher.cancel)
        under = list(variation.interaction.under)
        displaced = partial(run_displaced, setting, attendance, under) if under else None
        self._attempt(proposal, fixed, fixed, watcher, setting, displaced, variation.interaction)
        assert self._interactive
        return self._interactive

    def _result(self, reason: str, decided: tuple[Attempt, Judgement, Trace] | None = None) -> Reconstruction:
        decided = decided or self._best
        assert decided is not None
        (deciding, judgement, trace), scene = decided, self._script.scene
        if self._keeper and self._kept[0] != deciding.number:
            self._kept = deciding.number, self._keeper.keep(trace, judgement.model)
        stdout, stderr = (stream_of(trace, fd).read() for fd in (1, 2))
        where = scene.begin.id, scene.end.id, tuple(map(decode, scene.argv))
        more = deciding.not_applied, dict(self.comparisons), heard_on(trace, TOOL_OUTPUT).read()
        result = Reconstruction(tuple(self.attempts), deciding, reason, stdout, stderr, self._kept[1], *where, *more)
        if self._clerk:
            self._clerk[0].decided(result, trace)
        return replace(result, not_stored=(self._clerk and self._clerk[0].problem) or None)


def reconstruct(
    scene: Scene,
    options: Options | None = None,
    *,
    pins: Mapping[str, int] | None = None,
    edges: Mapping[str, int] | None = None,
    on_start: Callable[[int], None] | None = None,
    on_position: Callable[[int], None] | None = None,
    on_attempt: Callable[[Attempt], None] | None = None,
    cancel: threading.Event | None = None,
    interaction: Interaction | None = None,
    analyst: Analyst | None = None,
    clerk: tuple[Clerk, Trace] | None = None,
    recipe: Recipe | None = None,
) -> Reconstruction:
    """Raises Error if no attempt can be made, and Cancelled once `cancel` is set."""
    watcher = Watcher(on_start, on_position, on_attempt, cancel or threading.Event())
    series = Series(scene, options := options or Options(), clerk)
    if recipe:
        return series.repeat(watcher, recipe)
    if interaction is None:
        return series.search(watcher, pins or {}, edges or {})
    variation, base = series.vary(interaction), None
    # The zones are found first, so that the analyst is called once. A run by hand or under a tool cannot use them.
    if edges or not (interaction.is_driven or interaction.under or options.attempts == 1):
        base = series.search(watcher, pins or {}, edges or {}).deciding.number
    return series.interact(watcher, analyst or Analyst(), variation, base, pins or {})
