"""Runs attempts until one is consistent, the budget is spent, or timing turns out not to matter."""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import islice

from c2sr.errors import Error
from c2sr.reconstruct import findings
from c2sr.reconstruct.adjustment import Slot, by_distance
from c2sr.reconstruct.keep import Keeper, stream_of
from c2sr.reconstruct.projection import CallKey, Projection, TimingCall
from c2sr.reconstruct.results import Attempt, Choice, Reconstruction, Verdict
from c2sr.reconstruct.scene import Scene
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.supervisor import Setting, run_attempt
from c2sr.reconstruct.verdict import Judgement, judge
from c2sr.text import count, decode
from c2sr.trace.reader import Trace

PROJECTIONS = ("order", "nearest")
_MAX_CALLS = 48  # that are reassigned together
_MAX_ZONES = 32  # that one call may take
_MAX_LISTED = 32
_PATIENCE = 12  # adjustments that change nothing, before asking whether any can
_CONTROL_AFTER = 40
_MAX_REPEATS = 5000  # assignments in a row that give values which have been tried


@dataclass(frozen=True)
class Options:
    strict: bool = False
    projection: str = "order"
    attempts: int = 200
    seconds: float = 120
    timeout: float | None = None  # of one attempt; by default it follows from the recording
    keep: str | None = None
    force: bool = False


@dataclass(frozen=True)
class _Proposal:
    purpose: str
    adjusted: dict[CallKey, int]
    distance: int | None = None


@dataclass(frozen=True)
class _Run:
    proposal: _Proposal
    judgement: Judgement
    calls: list[TimingCall]

    @property
    def outcome(self) -> object:
        """Equal for two runs that went wrong in the same way."""
        wrong = (self.judgement.cause, *self.judgement.deviations)
        return self.judgement.progress, {(f.kind, f.resource, f.offset, f.actual) for f in wrong if f}

    @property
    def mendable(self) -> bool:
        reached = self.judgement.begin_reproduced and self.judgement.end_reproduced
        return not reached or any(finding.kind in findings.BY_BYTES for finding in self.judgement.deviations)

    def groups(self) -> list[list[TimingCall]]:
        """The calls that have a choice, by anchor, backward from where the attempt went wrong."""
        wrong = [f for f in (self.judgement.cause, *self.judgement.deviations) if f and f.attempt_event]
        at = next((f.attempt_event for f in wrong if f.kind in findings.BY_BYTES or f is wrong[0]), None)
        by_anchor: dict[int, list[TimingCall]] = {}
        for call in reversed(self.calls):
            choices = {call.value(index) for index in range(min(len(call.zones), 4 * _MAX_ZONES))}
            if (at is None or call.after < at) and len(choices) > (call.taken is not None):
                by_anchor.setdefault(call.key[0], []).insert(0, call)
        return [calls[-_MAX_CALLS:] for calls in by_anchor.values()]


def _distance(call: TimingCall, index: int | None) -> int:
    return 0 if index is None else abs(call.zones[index].delta - call.delta)


def _slot(call: TimingCall) -> Slot:
    nearest_first = sorted(range(len(call.zones)), key=lambda index: _distance(call, index))[:_MAX_ZONES]
    return Slot(
        {index: _distance(call, index) for index in nearest_first}, call.taken, call.key[:2] if call.grain else None
    )


def _is_in_doubt(calls: list[TimingCall], run: _Run) -> bool:
    """Whether the attempt made other timing calls after this anchor than the recording did."""
    made = [call for call in run.calls if call.key[0] == calls[0].key[0]]
    return any([c.taken for c in made if c.zones == call.zones] != list(range(len(call.zones))) for call in calls)


_Steps = Generator[_Proposal, _Run, str]  # is sent each proposal's run, and returns why it ended


class _Search:
    """Proposes the attempts after the first. It starts afresh from any that gets further."""

    def __init__(self, base: _Run) -> None:
        self._base = base
        self._tried: set[frozenset[tuple[CallKey, int | bytes]]] = {frozenset()}
        self._controlled = False

    def _proposal(self, purpose: str, calls: list[TimingCall], zones: tuple[int, ...]) -> _Proposal | None:
        """None if these values have been tried."""
        pairs = list(zip(calls, zones, strict=True))
        values = frozenset((c.key, c.value(z)) for c, z in pairs if c.taken is None or c.value(z) != c.value(c.taken))
        if values in self._tried:
            return None
        self._tried.add(values)
        adjusted = self._base.proposal.adjusted | {call.key: zone for call, zone in pairs}
        return _Proposal(purpose, adjusted, sum(_distance(call, zone) for call, zone in pairs))

    def _matters(self, calls: list[TimingCall]) -> Generator[_Proposal, _Run, bool]:
        """Between them, the last zones and the first give each call another value than it had."""
        for zones in (tuple(len(call.zones) - 1 for call in calls), (0,) * len(calls)):
            if (proposal := self._proposal("probe", calls, zones)) and (yield proposal).outcome != self._base.outcome:
                return True
        return False

    def _is_steady(self) -> Generator[_Proposal, _Run, bool]:
        if self._controlled:
            return True
        self._controlled = True
        return (yield _Proposal("control", self._base.proposal.adjusted)).outcome == self._base.outcome

    def _adjustments(self, calls: list[TimingCall]) -> Iterator[_Proposal]:
        assignments = by_distance([_slot(call) for call in calls])
        proposals = (self._proposal("adjustment", calls, zones) for _, zones in assignments)
        while proposal := next(filter(None, islice(proposals, _MAX_REPEATS)), None):
            yield proposal

    def steps(self) -> _Steps:
        base, groups = self._base, self._base.groups()
        unsteady = "The outcome changed when the first assignment was run again, so it depends on something that is "
        unsteady += "not recorded, such as a memory address or a race."
        if not groups:
            return "The outcome does not depend on timing: no timing call before it could take another value."
        window: list[TimingCall] = []
        asked_all, tried = False, 0
        for group in groups:
            calls = sorted(window + group, key=lambda call: call.number)[-_MAX_CALLS:]
            patience, matters = _PATIENCE if _is_in_doubt(group, base) else 0, False
            proposals = self._adjustments(calls)
            while (matters or patience > 0) and (proposal := next(proposals, None)):
                matters |= (yield proposal).outcome != base.outcome and not window
                patience, tried = patience - 1, tried + 1
                if tried == _CONTROL_AFTER and not (yield from self._is_steady()):
                    return unsteady
            if not matters and not asked_all and not window:
                asked_all = True
                if not (yield from self._matters([call for each in groups for call in each])):
                    return (
                        "The outcome does not depend on timing: it was the same with the earliest and the latest zones."
                    )
                if not (yield from self._is_steady()):
                    return unsteady
            if matters or (yield from self._matters(group)):
                window = calls
                for proposal in proposals:
                    yield proposal
        return "No other assignment of the timing calls is left to try."


def _assignment(script: Script, run: _Run) -> tuple[Choice, ...]:
    adjusted = run.proposal.adjusted
    in_play = {call.number for group in run.groups()[:1] for call in group} if run.mendable else set()
    in_play = in_play or {call.number for call in run.calls[-_MAX_LISTED:]}
    listed = [call for call in run.calls if call.key in adjusted or call.number in in_play]
    return tuple(
        Choice(
            call.number,
            call.key[1],
            script.zone_numbers[call.zone.event] if call.zone else None,
            call.zone.event.id if call.zone else None,
            call.key in adjusted,
        )
        for call in listed
    )


def _describe(number: int, script: Script, run: _Run, duration: int) -> Attempt:
    judgement, assignment = run.judgement, _assignment(script, run)
    distance = run.proposal.distance
    if distance is None:
        distance = sum(_distance(run.calls[choice.call - 1], run.calls[choice.call - 1].taken) for choice in assignment)
    return Attempt(
        number,
        run.proposal.purpose,
        assignment,
        distance,
        duration,
        judgement.verdict,
        judgement.cause,
        judgement.deviations,
        judgement.notes,
        judgement.begin_reproduced,
        judgement.end_reproduced,
        judgement.recorded_content_only,
        len(judgement.model.events),
    )


def _merit(judgement: Judgement) -> tuple[int, ...]:
    """Higher is better."""
    reached = judgement.begin_reproduced + judgement.end_reproduced
    return (
        -list(Verdict).index(judgement.verdict),
        reached,
        judgement.progress,
        -len(judgement.deviations) * (reached == 2),
    )


def _check(options: Options) -> None:
    if options.projection not in PROJECTIONS:
        raise Error(f"the projection is {' or '.join(PROJECTIONS)}, not {options.projection}")
    limits = (options.attempts, options.seconds, 1 if options.timeout is None else options.timeout)
    if not all(0 < limit < math.inf for limit in limits):
        raise Error("the number of attempts and the time limits must be above zero")


def reconstruct(
    scene: Scene,
    options: Options | None = None,
    *,
    on_start: Callable[[int], None] | None = None,
    on_attempt: Callable[[Attempt], None] | None = None,
    cancel: threading.Event | None = None,
) -> Reconstruction:
    """Raises Error if no attempt can be made, and Cancelled once `cancel` is set."""
    options = options or Options()
    _check(options)
    keeper = Keeper(options.keep, options.force) if options.keep is not None else None
    script = Script(scene)
    setting = Setting(script, options.timeout, cancel=cancel or threading.Event())
    deadline = time.monotonic() + options.seconds
    attempts: list[Attempt] = []
    best: tuple[Attempt, _Run, Trace] | None = None
    proposal, reason = _Proposal("projection", {}), ""
    steps: _Steps | None = None
    while True:
        if on_start:
            on_start(len(attempts) + 1)
        started, projection = time.monotonic_ns(), Projection(script, options.projection, proposal.adjusted)
        trace = run_attempt(setting, projection)
        run = _Run(proposal, judge(script, trace, options.strict), projection.calls)
        attempts.append(_describe(len(attempts) + 1, script, run, time.monotonic_ns() - started))
        if on_attempt:
            on_attempt(attempts[-1])
        if best is None or _merit(run.judgement) > _merit(best[1].judgement):
            best, steps = (attempts[-1], run, trace), None
        if not best[1].mendable:
            break
        if len(attempts) >= options.attempts or time.monotonic() > deadline:
            spent = (
                count(options.attempts, "attempt") if len(attempts) >= options.attempts else f"{options.seconds:g} s"
            )
            reason = f"The budget of {spent} is spent."
            break
        try:
            proposal = steps.send(run) if steps else next(steps := _Search(run).steps())
        except StopIteration as end:
            reason = end.value
            break
    deciding, run, trace = best
    not_kept = keeper.keep(trace, run.judgement.model) if keeper else ()
    stdout, stderr = (stream_of(trace, fd).read() for fd in (1, 2))
    where = scene.begin.id, scene.end.id, tuple(map(decode, scene.argv))
    return Reconstruction(tuple(attempts), deciding, reason, stdout, stderr, not_kept, *where)
