"""Which assignment TPA tries next, and when it gives up."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import islice

from c2sr.reconstruct import findings
from c2sr.reconstruct.adjustment import Slot, by_distance
from c2sr.reconstruct.pins import CallKey, Pins
from c2sr.reconstruct.projection import TimingCall
from c2sr.reconstruct.verdict import Judgement

MAX_CALLS = 48  # that are reassigned together
_MAX_ZONES = 32  # that one call may take
_PATIENCE = 12  # adjustments that change nothing, before asking whether any can
_CONTROL_AFTER = 40
_MAX_REPEATS = 5000  # assignments in a row that give values which have been tried


@dataclass(frozen=True)
class Proposal:
    purpose: str
    adjusted: dict[CallKey, int]
    distance: int | None = None


@dataclass(frozen=True)
class Run:
    proposal: Proposal
    judgement: Judgement
    calls: list[TimingCall]
    pins: Pins
    held: Pins  # the pins, and the zones that the analyst chose for this attempt alone

    @property
    def outcome(self) -> object:
        """Equal for two runs that went wrong in the same way."""
        wrong = (self.judgement.cause, *self.judgement.deviations)
        return self.judgement.progress, {(f.kind, f.resource, f.offset, f.actual) for f in wrong if f}

    @property
    def mendable(self) -> bool:
        reached = self.judgement.begin_reproduced and self.judgement.end_reproduced
        return not reached or any(finding.kind in findings.BY_BYTES for finding in self.judgement.deviations)

    @property
    def wrong_at(self) -> int | None:
        """The attempt's own event at which it went wrong."""
        wrong = [f for f in (self.judgement.cause, *self.judgement.deviations) if f and f.attempt_event]
        return next((f.attempt_event for f in wrong if f.kind in findings.BY_BYTES or f is wrong[0]), None)

    def groups(self) -> list[list[TimingCall]]:
        """The calls that have a choice, by anchor, backward from where the attempt went wrong."""
        at = self.wrong_at
        by_anchor: dict[int, list[TimingCall]] = {}
        for call in reversed(self.calls):
            choices = {call.value(index) for index in call.allowed[: 4 * _MAX_ZONES]}
            if (at is None or call.after < at) and len(choices) > (call.taken is not None):
                by_anchor.setdefault(call.key[0], []).insert(0, call)
        return [calls[-MAX_CALLS:] for calls in by_anchor.values()]


def distance_of(call: TimingCall, index: int | None) -> int:
    return 0 if index is None else abs(call.zones[index].delta - call.delta)


def _slot(call: TimingCall) -> Slot:
    nearest_first = sorted(call.allowed, key=lambda index: distance_of(call, index))[:_MAX_ZONES]
    return Slot(
        {index: distance_of(call, index) for index in nearest_first}, call.taken, call.key[:2] if call.grain else None
    )


def _is_in_doubt(calls: list[TimingCall], run: Run) -> bool:
    """Whether the attempt made other timing calls after this anchor than the recording did."""
    made = [call for call in run.calls if call.key[0] == calls[0].key[0]]
    return any([c.taken for c in made if c.zones == call.zones] != list(range(len(call.zones))) for call in calls)


Steps = Generator[Proposal, Run, str]  # is sent each proposal's run, and returns why it ended


class Search:
    """Proposes the attempts after the first. It starts afresh from any that gets further."""

    def __init__(self, base: Run) -> None:
        self._base = base
        self._tried: set[frozenset[tuple[CallKey, int | bytes]]] = {frozenset()}
        self._controlled = False

    def _proposal(self, purpose: str, calls: list[TimingCall], zones: tuple[int, ...]) -> Proposal | None:
        """None if these values have been tried."""
        pairs = list(zip(calls, zones, strict=True))
        values = frozenset((c.key, c.value(z)) for c, z in pairs if c.taken is None or c.value(z) != c.value(c.taken))
        if values in self._tried:
            return None
        self._tried.add(values)
        adjusted = self._base.proposal.adjusted | {call.key: zone for call, zone in pairs}
        return Proposal(purpose, adjusted, sum(distance_of(call, zone) for call, zone in pairs))

    def _matters(self, calls: list[TimingCall]) -> Generator[Proposal, Run, bool]:
        """Between them, the last zones and the first give each call another value than it had."""
        for zones in (tuple(call.allowed[end] for call in calls) for end in (-1, 0)):
            if (proposal := self._proposal("probe", calls, zones)) and (yield proposal).outcome != self._base.outcome:
                return True
        return False

    def _is_steady(self) -> Generator[Proposal, Run, bool]:
        if self._controlled:
            return True
        self._controlled = True
        return (yield Proposal("control", self._base.proposal.adjusted)).outcome == self._base.outcome

    def _adjustments(self, calls: list[TimingCall]) -> Iterator[Proposal]:
        assignments = by_distance([_slot(call) for call in calls])
        proposals = (self._proposal("adjustment", calls, zones) for _, zones in assignments)
        while proposal := next(filter(None, islice(proposals, _MAX_REPEATS)), None):
            yield proposal

    def steps(self) -> Steps:
        base, groups = self._base, self._base.groups()
        unsteady = "The outcome changed when the first assignment was run again, so it depends on something that is "
        unsteady += "not recorded, such as a memory address or a race."
        free = "the timing calls that the pins leave free" if base.pins.zones else "timing"
        if not groups and base.pins.zones:
            return "The pins leave no timing call before the outcome that could take another value."
        if not groups:
            return "The outcome does not depend on timing: no timing call before it could take another value."
        window: list[TimingCall] = []
        asked_all, tried = False, 0
        for group in groups:
            calls = sorted(window + group, key=lambda call: call.number)[-MAX_CALLS:]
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
                    same = "it was the same with the earliest and the latest zones"
                    return f"The outcome does not depend on {free}: {same}."
                if not (yield from self._is_steady()):
                    return unsteady
            if matters or (yield from self._matters(group)):
                window = calls
                for proposal in proposals:
                    yield proposal
        return (
            f"No other assignment of the timing calls{' that keeps the pins' * bool(base.pins.zones)} is left to try."
        )
