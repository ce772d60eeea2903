"""Keeps the threads of one process at about the same recorded time.

Which thread makes the idle rounds, and how many, differs between runs. By order alone, one would get a zone from before
a sleep after it, and sleep again; another would get one from after the sleep before it, and see deadlines pass.
"""

from bisect import bisect_left
from collections import Counter

from c2sr.model.entities import Event, Zone
from c2sr.model.timelines import SECOND, ended
from c2sr.reconstruct.loans import Place
from c2sr.reconstruct.pairing import Track
from c2sr.reconstruct.waits import VirtualTime
from c2sr.syscalls.table import Family

PATIENCE = SECOND // 4  # a pause is at least this long
SLACK = SECOND // 20
_LOOKED_BACK = 64


def _was_woken(zone: Zone, since: Event) -> bool:
    """By a descriptor or a child. The stage does not repeat a peer's delay, so that may be much sooner now."""
    calls = zone.event.thread.events
    at = bisect_left(calls, zone.event.id, key=lambda event: event.id)
    between = (event for event in calls[max(at - _LOOKED_BACK, 0) : at] if event.id > since.id)
    return any(event.family in (Family.WAIT, Family.READ) and (event.result or 0) > 0 for event in between)


class Pace:
    def __init__(self, time: VirtualTime) -> None:
        self._time = time
        self._moved: Counter[Place] = Counter()  # from a call's rank to its zone
        self._lead: int | None = None  # the most by which a zone's recorded time was ahead of the virtual time

    def note(self, event: Event, zone: Zone) -> None:
        lead = zone.event.time - self._time.at(event.time)
        self._lead = lead if self._lead is None else max(self._lead, lead)

    def _recorded_now(self, event: Event, track: Track) -> int:
        """As far as any thread has got."""
        leads = [ended(each.anchor) - self._time.at(each.since) for each in (track, *track.all.values())]
        return self._time.at(event.time) + max(leads + ([] if self._lead is None else [self._lead]))

    def index(self, event: Event, track: Track, place: Place, rank: int, zones: list[Zone]) -> int:
        """The zone that is next in order, but on this side of any pause. It is -1 if none is due yet."""
        index = rank + self._moved[place]
        if index >= len(zones):
            return index
        zone, slept = zones[index], self._time.skipped(track.since, event.time)
        delta = self._time.at(event.time) - self._time.at(track.since)
        if zone.delta < slept - PATIENCE:
            woken = bisect_left(zones, slept - SLACK, index, key=lambda each: each.delta)
            if woken < len(zones) and zones[woken].delta <= delta + SLACK:
                self._moved[place] += woken - index
                return woken
        before = zones[index - 1].event if index else zone.anchor
        is_early = zone.event.time - ended(before) > PATIENCE and zone.delta > delta + PATIENCE
        if is_early and zone.event.time > self._recorded_now(event, track) + PATIENCE and not _was_woken(zone, before):
            self._moved[place] -= 1
            return index - 1
        return index
