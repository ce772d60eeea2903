"""An attempt as plain values: its outcome, and the timelines and distances of the paper's Fig. 9."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from c2sr.model.entities import Event, Zone
from c2sr.reconstruct.pins import call_name
from c2sr.reconstruct.projection import TimingCall
from c2sr.reconstruct.proposals import MAX_CALLS, Run, distance_of
from c2sr.reconstruct.results import Attempt, Choice, Timeline, TimeZone
from c2sr.reconstruct.script import Script
from c2sr.text import count
from c2sr.trace.records import Flag

_MAX_LISTED = 32
_MAX_TIMELINES = 6
_MAX_ZONES = 64
_SHOWN_RANDOM_BYTES = 16


def _is_chosen(run: Run, call: TimingCall) -> bool:
    return call.lent or call.key in run.proposal.adjusted or call.key in run.held.zones


def _choice(script: Script, run: Run, call: TimingCall) -> Choice:
    zone, event = (script.zone_numbers[call.zone.event], call.zone.event.id) if call.zone else (None, None)
    pinned = call.zone is not None and run.pins.zones.get(call.key) is call.zone and not call.overtaken
    return Choice(call.number, call.key[1], zone, event, _is_chosen(run, call), call_name(call.key), call.delta, pinned)


def _time_zone(script: Script, zone: Zone) -> TimeZone:
    value = zone.value
    if isinstance(value, bytes):
        shown = value[:_SHOWN_RANDOM_BYTES].hex() + "…" * (len(value) > _SHOWN_RANDOM_BYTES)
        return TimeZone(script.zone_numbers[zone.event], zone.event.id, zone.delta, shown)
    return TimeZone(script.zone_numbers[zone.event], zone.event.id, zone.delta, value)


def _near(calls: list[TimingCall]) -> list[int]:
    """The zones that the calls have, then those next to them or nearest in time."""
    zones = calls[0].zones
    centres = [len(zones) - 1 if call.taken is None else call.taken for call in calls]
    centres += [min(bisect_left(zones, call.delta, key=lambda zone: zone.delta), len(zones) - 1) for call in calls]
    outward = (at + side * step for step in range(_MAX_ZONES) for at in centres for side in (-1, 1))
    return sorted(list(dict.fromkeys(index for index in outward if 0 <= index < len(zones)))[:_MAX_ZONES])


def timeline_of(script: Script, run: Run, calls: list[TimingCall], whole: bool = False) -> Timeline:
    zones, listed, wrong_at = calls[0].zones, calls, run.wrong_at

    def importance(call: TimingCall) -> tuple[bool, bool, bool, int]:
        return call.key in run.pins.zones, _is_chosen(run, call), not wrong_at or call.after < wrong_at, call.number

    if not whole:
        in_play = [call for call in calls if any(importance(call)[:3])] or calls  # later ones cannot mend anything
        listed = sorted(sorted(in_play, key=importance)[-MAX_CALLS:], key=lambda call: call.number)
    indices = range(len(zones)) if whole or len(zones) <= _MAX_ZONES else _near(listed)
    return Timeline(
        calls[0].key[1],
        calls[0].key[0],
        tuple(_choice(script, run, call) for call in listed),
        tuple(_time_zone(script, zones[index]) for index in indices),
        len(calls) - len(listed),
        len(zones) - len(indices),
    )


def sharing_zones(run: Run) -> list[list[TimingCall]]:
    """The calls that have the same zones to choose from: random bytes come only from calls of the same size."""
    by_first: dict[Event, list[TimingCall]] = {}
    for call in run.calls:
        if call.zones and call.zones[0].anchor.id == call.key[0]:  # zones that are lent make no timeline
            by_first.setdefault(call.zones[0].event, []).append(call)
    return list(by_first.values())


def _timelines(run: Run) -> list[list[TimingCall]]:
    wrong_at = run.wrong_at

    def importance(calls: list[TimingCall]) -> tuple[bool, bool, int]:
        return any(_is_chosen(run, call) for call in calls), not wrong_at or calls[0].after < wrong_at, calls[-1].number

    def has_a_choice(calls: list[TimingCall]) -> bool:
        return len(calls[0].zones) > 1 or any(call.taken is None or _is_chosen(run, call) for call in calls)

    return sorted(filter(has_a_choice, sharing_zones(run)), key=importance, reverse=True)


def _not_applied(script: Script, run: Run) -> Iterator[str]:
    made = {call.key: call for call in run.calls if call.zones or call.zone}
    counts = Counter(key[:2] for key in made)
    for key, zone in run.held.zones.items():
        call = made.get(key)
        if call is None:
            why = f"the attempt made {count(counts[key[:2]], 'call')} on {key[1]} after event {key[0]}"
        elif call.zone is not zone:
            why = "the call asked for another number of bytes than that zone has"
        elif call.overtaken:
            why = "the clock had already passed that zone's value"
        else:
            continue
        yield f"{call_name(key)}=TZ{script.zone_numbers[zone.event]} was not applied: {why}"


def _reached(script: Script, run: Run) -> int | None:
    """What a program does once it has failed, such as closing a socket, says nothing about how far it got."""
    matcher, wrong_at = run.judgement.matcher, run.wrong_at
    if run.judgement.end_reproduced:
        return script.scene.end.id
    pairs = (pair for pair in reversed(matcher.pairs) if pair.agrees and pair.in_step)
    in_time = (pair.recorded for pair in pairs if wrong_at is None or pair.event.id < wrong_at)
    return next((event.id for event in in_time if event and event in matcher.reproduced), None)


def describe(number: int, script: Script, run: Run, duration: int, time_to_end: int | None = None) -> Attempt:
    judgement, timelines = run.judgement, _timelines(run)
    in_play = {call.number for call in chain(*run.groups[:1])} if run.mendable else set()
    chosen = [call for call in run.calls if _is_chosen(run, call)]
    in_play = in_play or {call.number for call in (run.held.zones and chosen) or run.calls[-_MAX_LISTED:]}
    listed = [call for call in run.calls if call.number in in_play or _is_chosen(run, call)]
    distance = run.proposal.distance
    if distance is None:
        distance = sum(distance_of(call, call.taken) for call in listed)
    unlogged = Flag.VDSO * bool(script.scene.borrowed)
    return Attempt(
        number,
        run.proposal.purpose,
        tuple(_choice(script, run, call) for call in listed),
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
        tuple(timeline_of(script, run, calls) for calls in timelines[:_MAX_TIMELINES]),
        len(timelines[_MAX_TIMELINES:]),
        _reached(script, run),
        tuple(_not_applied(script, run)),
        (
            sum(e.is_call and not e.record.flags & unlogged for e in judgement.model.events)
            - judgement.matcher.asides.calls
        )
        / max(script.scene.recorded_calls, 1),
        time_to_end if judgement.end_reproduced else None,
        tuple(judgement.model.header.altered.splitlines()),
        run.proposal.reason,
    )
