"""Which assignment TPA tries next, and when it gives up."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice

from c2sr.reconstruct import findings
from c2sr.reconstruct.adjustment import Slot, by_distance
from c2sr.reconstruct.clues import Clue, Clues
from c2sr.reconstruct.loans import Loan, merged
from c2sr.reconstruct.pins import CallKey, Pins
from c2sr.reconstruct.projection import TimingCall, nearest_zones
from c2sr.reconstruct.verdict import Judgement

MAX_CALLS = 48  # that are reassigned together
_MAX_ZONES = 32  # that one call may take
_PATIENCE = 12  # adjustments that change nothing, before asking whether any can
_CONTROL_AFTER, _CONTROL_AFTER_CALLS = 40, 20_000  # adjustments, or the calls that they made
_MAX_CLUES = 6  # that are followed without getting further
_MAX_REPEATS = 5000  # assignments in a row that give values which have been tried


@dataclass(frozen=True)
class Proposal:
    purpose: str
    adjusted: dict[CallKey, int]
    distance: int | None = None
    loans: tuple[Loan, ...] = ()
    by_site: bool = False
    reason: str = ""

    @property
    def guidance(self) -> object:
        return self.by_site, frozenset((loan.place, loan.ranks, loan.zone.event) for loan in self.loans)

    def with_clue(self, clue: Clue) -> "Proposal":
        """What was adjusted among a place's former zones means nothing among those that are lent to it."""
        places = {loan.place[:2] for loan in clue.loans}
        adjusted = {key: zone for key, zone in self.adjusted.items() if key[:2] not in places}
        return Proposal("clue", adjusted, None, merged(self.loans, clue.loans), self.by_site, clue.reason)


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

    @property
    def advance(self) -> tuple[int, int]:
        """Higher for a run that went wrong later, if only by a byte."""
        differences = (f.offset or 0 for f in self.judgement.matcher.findings if f.kind in findings.BY_BYTES)
        return self.judgement.progress, next(differences, 0)

    @cached_property
    def groups(self) -> list[list[TimingCall]]:
        """The calls that have a choice, by anchor, backward from where the attempt went wrong."""
        at = self.wrong_at
        by_anchor: dict[int, list[TimingCall]] = {}
        for call in reversed(self.calls):
            is_full = len(by_anchor.get(call.key[0], ())) == MAX_CALLS
            if not is_full and (at is None or call.after < at) and _has_a_choice(call):
                by_anchor.setdefault(call.key[0], []).insert(0, call)
        return list(by_anchor.values())


def _has_a_choice(call: TimingCall) -> bool:
    if not call.allowed or call.taken is None:
        return bool(call.allowed)
    others = chain(call.allowed[-1:], call.allowed[: 4 * _MAX_ZONES])
    return any(call.value(index) != call.value(call.taken) for index in others)


def distance_of(call: TimingCall, index: int | None) -> int:
    return 0 if index is None else abs(call.zones[index].delta - call.delta)


def _slot(call: TimingCall) -> Slot:
    nearest_first = nearest_zones(call.delta, call.zones, call.allowed, _MAX_ZONES)
    return Slot(
        {index: distance_of(call, index) for index in nearest_first},
        call.taken,
        (call.place, call.zones[0].event) if call.grain else None,
    )


def _is_in_doubt(calls: list[TimingCall], run: Run) -> bool:
    """Whether the attempt made other timing calls after this anchor than the recording did."""
    made = [call for call in run.calls if call.key[0] == calls[0].key[0]]
    timelines = {call.zones[0].event: call.zones for call in calls}.values()
    return any([call.taken for call in made if call.zones is zones] != list(range(len(zones))) for zones in timelines)


def _from_the_end(run: Run) -> Iterator[Clue]:
    """Where there are more calls than TPA moves together, those that are missing or extra may all be early ones."""
    at, lasts = run.wrong_at, dict[tuple[object, ...], TimingCall]()
    for call in run.calls:
        if call.grain and call.zones and (at is None or call.after < at):
            lasts[call.place] = call
    for call in reversed(lasts.values()):
        count, is_free = len(call.zones), len(call.allowed) == len(call.zones)
        if max(call.rank + 1, count) > MAX_CALLS and call.taken != count - 1 and is_free:
            loan = Loan(call.place, range(call.rank, call.rank + 1), call.zones, range(count - 1, count), True)
            made = f"{call.rank + 1:,} calls on {call.key[1]} after event {call.key[0]}"
            yield Clue([loan], f"there were {made}, and {count:,} in the recording, so they are counted from the last")
            return


def _by_site(run: Run, calls: Iterable[TimingCall]) -> Iterator[Proposal]:
    displaced = next((call for call in calls if call.displaced), None)
    if displaced and not run.proposal.by_site and not run.pins.zones:
        reason = (
            f"t{displaced.number} got the zone of a call from elsewhere in the program, so calls are counted by site"
        )
        yield replace(run.proposal, purpose="clue", distance=None, by_site=True, reason=reason)


def _last_calls(run: Run) -> list[TimingCall]:
    """Those that the thread which went wrong made after its last anchor, if other threads could disturb it."""
    at = run.wrong_at
    thread = run.judgement.model.event(at).thread if at else None
    if at is None or thread is None or all(event.thread is thread for event in thread.process.events):
        return []
    own = [call for call in run.calls if call.thread is thread and call.after < at]
    return [call for call in own if call.key[0] == own[-1].key[0]]


Steps = Generator[Proposal, Run, str]  # is sent each proposal's run, and returns why it ended


class Search:
    """Proposes the attempts after the first. It starts afresh from any that gets further."""

    def __init__(self, base: Run, clues: Clues) -> None:
        self._base, self._clues = base, clues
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
        distance = sum(distance_of(call, zone) for call, zone in pairs)
        return replace(self._base.proposal, purpose=purpose, adjusted=adjusted, distance=distance, reason="")

    def _clued(self, latest: Run) -> Iterator[Proposal]:
        base = self._base
        for run in [latest] * (latest is not base) + [base]:
            yield from map(run.proposal.with_clue, self._clues.find(run.judgement, run.calls, run.pins))
        yield from _by_site(base, chain(*base.groups[:1]))
        yield from map(base.proposal.with_clue, _from_the_end(base))

    def _follow_clues(self) -> Generator[Proposal, Run, None]:
        """Each attempt may show the next clue. TPA goes on from the one that got furthest."""
        run, followed = self._base, {self._base.proposal.guidance}
        while len(followed) <= _MAX_CLUES:
            # Where threads disturb each other's counts, a loan would go to another call in the next attempt.
            proposals = chain(_by_site(self._base, _last_calls(self._base)), self._clued(run))
            proposal = next((proposal for proposal in proposals if proposal.guidance not in followed), None)
            if proposal is None:
                return
            followed.add(proposal.guidance)
            run = yield proposal
            if run.advance > self._base.advance:
                self._base = run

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
        return (
            yield replace(self._base.proposal, purpose="control", distance=None, reason="")
        ).outcome == self._base.outcome

    def _adjustments(self, calls: list[TimingCall]) -> Iterator[Proposal]:
        assignments = by_distance([_slot(call) for call in calls])
        proposals = (self._proposal("adjustment", calls, zones) for _, zones in assignments)
        while proposal := next(filter(None, islice(proposals, _MAX_REPEATS)), None):
            yield proposal

    def steps(self) -> Steps:
        yield from self._follow_clues()
        base, groups = self._base, self._base.groups
        unsteady = "The outcome changed when the first assignment was run again, so it depends on something that is "
        unsteady += "not recorded, such as a memory address or a race."
        free = "the timing calls that the pins leave free" if base.pins.zones else "timing"
        if not groups and base.pins.zones:
            return "The pins leave no timing call before the outcome that could take another value."
        if not groups:
            return "The outcome does not depend on timing: no timing call before it could take another value."
        window: list[TimingCall] = []
        asked_all, tried, spent = False, 0, 0
        for group in groups:
            calls = sorted(window + group, key=lambda call: call.number)[-MAX_CALLS:]
            patience, matters = _PATIENCE if _is_in_doubt(group, base) else 0, False
            proposals = self._adjustments(calls)
            while (matters or patience > 0) and (proposal := next(proposals, None)):
                run = yield proposal
                matters |= run.outcome != base.outcome and not window
                patience, tried, spent = patience - 1, tried + 1, spent + len(run.judgement.model.events)
                if (tried >= _CONTROL_AFTER or spent >= _CONTROL_AFTER_CALLS) and not (yield from self._is_steady()):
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
