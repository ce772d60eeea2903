"""Which attempt, timeline and call the analyst is looking at, and what they have moved and pinned."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from c2sr.errors import Error
from c2sr.gui.attempts.run import Run, Runner
from c2sr.gui.investigation import Investigation
from c2sr.reconstruct import edits
from c2sr.reconstruct.edits import Zones
from c2sr.reconstruct.results import Attempt, Choice, Timeline


@dataclass(frozen=True)
class Edits:
    """Moves belong to one attempt, and pins to the whole table."""

    base: int | None = None
    zones: Mapping[str, int | None] = field(default_factory=dict)
    edges: Mapping[int, int] = field(default_factory=dict)  # the Δ at which a zone starts, by the zone's event
    pins: Mapping[str, int] = field(default_factory=dict)


def _identity(timeline: Timeline) -> tuple[object, ...]:
    return timeline.resource, timeline.anchor, timeline.calls[0].name


class Adjuster(QObject):
    picked = Signal()  # another attempt
    changed = Signal()

    def __init__(self, investigation: Investigation, runner: Runner) -> None:
        super().__init__(runner)
        self._investigation, self._runner = investigation, runner
        self._run: Run | None = None
        self._table = 0  # counts the runs, so that an undo step neither touches a later one nor keeps its own alive
        self._place: tuple[object, ...] = ()
        self._name = ""
        self._edits = Edits()
        self._preview: Edits | None = None
        self.follows = True  # new rows are selected as they come, until the analyst picks one
        self.number: int | None = None
        self.attempt: Attempt | None = None
        self.problem = ""  # why the last move was refused
        runner.started.connect(self._start)
        runner.changed.connect(self._follow)

    def _start(self) -> None:
        if self._runner.run is not self._run:
            self._run, self._table, self._edits, self._place = self._runner.run, self._table + 1, Edits(), ()
            self._show(None)
        self.follows, self._preview = True, None

    def _follow(self) -> None:
        run = self._runner.run
        if run and self.follows:
            last = next((attempt for attempt in reversed(run.attempts.values()) if attempt), None)
            # After a search with pins or an adjustment, the verdict may still be an earlier attempt's.
            is_first_search = run.result is not None and not run.active and run.searches == 1
            chosen = run.deciding if is_first_search else last
            self._show(chosen.number if chosen else None)
        else:
            self._show(self.number)

    def _show(self, number: int | None) -> None:
        attempt = self._run.attempts.get(number) if self._run and number else None
        if number != self.number or attempt is not self.attempt:
            self.number, self.attempt, self._preview, self.problem = number, attempt, None, ""
            self.picked.emit()
        self.changed.emit()

    def pick(self, number: int | None) -> None:
        self.follows = False
        self._show(number)

    @property
    def ending(self) -> str:
        """Why TPA gave up, if it was the last to run."""
        run = self._run
        is_over = run and not run.active and not run.is_cut_short and len(run.attempts) > 1
        return run.result.search if run and run.result and is_over else ""

    @property
    def timeline(self) -> Timeline | None:
        timelines = self.attempt.timelines if self.attempt else ()
        return next((each for each in timelines if _identity(each) == self._place), next(iter(timelines), None))

    @property
    def call(self) -> Choice | None:
        calls = self.timeline.calls if self.timeline else ()
        return next((call for call in calls if call.name == self._name), None)

    def look_at(self, timeline: Timeline, name: str = "") -> None:
        self.follows, self._place, self._name, self.problem = False, _identity(timeline), name, ""
        self.changed.emit()

    def look_at_call(self, name: str) -> None:
        for timeline in self.attempt.timelines if self.attempt else ():
            if any(call.name == name for call in timeline.calls):
                self.look_at(timeline, name)

    def _here(self, state: Edits) -> Edits:
        return state if state.base == self.number else Edits(self.number, pins=state.pins)

    @property
    def edits(self) -> Edits:
        """Of the selected attempt, with the drag that is under way."""
        return self._here(self._preview or self._edits)

    def zones(self, timeline: Timeline, state: Edits | None = None) -> Zones:
        """What an adjusted attempt would have."""
        state = state or self.edits
        return edits.around(timeline, {c.name: state.zones.get(c.name, c.zone) for c in timeline.calls}, state.pins)

    def projected(self) -> dict[str, Choice]:
        """The first attempt's calls."""
        return calls_of(self._run.attempts.get(1) if self._run else None)

    def moves(self) -> list[tuple[Choice, int | None]]:
        """The selected attempt's calls that would get another zone."""
        timelines = self.attempt.timelines if self.attempt else ()
        pairs = (pair for each in timelines for pair in zip(each.calls, self.zones(each).values(), strict=True))
        return [(call, zone) for call, zone in pairs if zone != call.zone]

    def try_call(self, name: str, zone: int) -> None:
        """Shows the move until it is kept or dropped. A pinned call takes its pin along."""
        state, self.problem = self._here(self._edits), ""
        if timeline := self.timeline:
            try:
                before = self.zones(timeline, state)
                zones = edits.move_call(timeline, before, name, zone, state.pins)
                pins = {**state.pins, name: zone} if name in state.pins else state.pins
                self._preview = replace(state, zones={**state.zones, **zones}, pins=pins) if zones != before else None
            except Error as error:
                self._preview, self.problem = None, str(error)
        self.changed.emit()

    def try_edges(self, deltas: Mapping[int, int]) -> None:
        """The Δ at which each zone is to start, by its index."""
        state, self.problem = self._here(self._edits), ""
        if timeline := self.timeline:
            zones, edges = self.zones(timeline, state), dict(state.edges)
            for index, delta in deltas.items():
                zones = edits.move_edge(timeline, zones, timeline.zones[index].zone, delta, state.pins)
                edges[timeline.zones[index].event] = delta
            self._preview = replace(state, zones={**state.zones, **zones}, edges=edges)
        self.changed.emit()

    def keep(self, text: str) -> None:
        if self._preview:
            self._change(text, self._preview)

    def drop(self) -> None:
        self._preview, self.problem = None, ""
        self.changed.emit()

    def move_call(self, call: Choice, zone: int) -> None:
        self.try_call(call.name, zone)
        self.keep(f"moving t{call.call}")

    @property
    def can_pin(self) -> bool:
        timeline, call = self.timeline, self.call
        return bool(timeline and call and self.zones(timeline)[call.name] in [zone.zone for zone in timeline.zones])

    def toggle_pin(self) -> None:
        timeline, call, state = self.timeline, self.call, self.edits
        if call and call.name in state.pins:
            pins = {name: zone for name, zone in state.pins.items() if name != call.name}
            self._change(f"unpinning t{call.call}", replace(self._edits, pins=pins))
        elif timeline and call and self.can_pin and (zone := self.zones(timeline)[call.name]):
            self._change(f"pinning t{call.call}", replace(self._edits, pins={**state.pins, call.name: zone}))

    @property
    def can_reset(self) -> bool:
        return bool(self._edits.zones or self._edits.pins)

    def reset(self) -> None:
        if self.can_reset:
            self._change("resetting the moves and pins", Edits())

    def _change(self, text: str, state: Edits) -> None:
        take = partial(self._take, self._table, self.number, self.timeline)
        self._investigation.change(text, partial(take, state), partial(take, self._edits))

    def _take(self, table: int, number: int | None, timeline: Timeline | None, state: Edits) -> None:
        if table == self._table:
            self._edits, self._preview, self.problem = state, None, ""
            self._place = _identity(timeline) if timeline else self._place
            self.pick(number)

    @property
    def can_run(self) -> bool:
        return not self._runner.busy and bool(self.moves())

    def run(self) -> None:
        if self.attempt and self.can_run:
            zones: dict[str, int] = {}
            for timeline in self.attempt.timelines:
                if (shown := self.zones(timeline)) != edits.assigned(timeline):
                    zones |= {name: zone for name, zone in shown.items() if zone}
            self._runner.adjust(self.attempt.number, zones, self._edits.pins)

    @property
    def can_search(self) -> bool:
        return not self._runner.busy and bool(self._edits.pins)

    def search(self) -> None:
        if self.can_search:
            self._runner.search(self._edits.pins)


def calls_of(attempt: Attempt | None) -> dict[str, Choice]:
    """All that it lists, by name."""
    if attempt is None:
        return {}
    return {call.name: call for calls in (attempt.assignment, *(t.calls for t in attempt.timelines)) for call in calls}
