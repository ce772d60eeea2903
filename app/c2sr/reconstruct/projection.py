"""Projects the recorded timelines onto an attempt (the paper's Fig. 8): gives each timing call its value."""

import random
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from c2sr.model.entities import Event, Thread, Zone
from c2sr.model.timelines import MONOTONIC, SECOND, ended
from c2sr.reconstruct.pairing import Track
from c2sr.reconstruct.pins import CallKey, Pins
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.waits import VirtualTime

_PATIENCE = SECOND // 4
_MAX_RANDOM_BYTES = 32 << 20
_GRAIN = {"time": SECOND, "gettimeofday": 1000}


def nearest(delta: int, zones: Sequence[int], lowest: int = 0) -> int:
    """The zone whose Δ is closest, from `lowest` on."""
    return min(range(lowest, len(zones)), key=lambda zone: abs(zones[zone] - delta))


@dataclass(slots=True)
class TimingCall:
    number: int
    key: CallKey
    thread: Thread  # the attempt's
    after: int  # the id of the attempt's last event before it
    delta: int
    zones: list[Zone]  # all that it could take
    taken: int | None  # an index into them
    grain: int  # in nanoseconds, for a clock; 0 for randomness
    allowed: range  # the indices that the pins leave it
    zone: Zone | None = None
    overtaken: bool = False  # the clock had passed its zone's value, so it got a later one

    def value(self, index: int) -> int | bytes:
        """As far as the program can tell it."""
        value = self.zones[index].value
        return value if isinstance(value, bytes) else value // self.grain


class Projection:
    def __init__(self, script: Script, rule: str, adjusted: Mapping[CallKey, int], pins: Pins | None = None) -> None:
        self._script, self._rule, self._adjusted, self._pins = script, rule, adjusted, pins or Pins({})
        self.calls: list[TimingCall] = []
        self.time = VirtualTime()
        self._ranks: Counter[tuple[int, str]] = Counter()
        self._lowest: dict[tuple[int, str], int] = {}
        self._latest: dict[tuple[Thread, str], tuple[int, Zone | None]] = {}
        self._spent: set[Event] = set()

    def _begin(self, event: Event, track: Track, name: str, zones: list[Zone], grain: int) -> TimingCall:
        place = track.anchor.id, name
        key = (*place, self._ranks[place])
        self._ranks[place] += bool(track.thread)
        delta, allowed = self.time.at(event.time) - self.time.at(track.since), self._pins.allowed(key, zones)
        call = TimingCall(len(self.calls) + 1, key, event.thread, event.id, delta, zones, None, grain, allowed)
        self.calls.append(call)
        return call

    def _zones(self, track: Track, name: str) -> list[Zone]:
        return self._script.zones.get((track.anchor, name), []) if track.thread else []

    def clock(self, event: Event, track: Track, name: str) -> int | None:
        """None if the recording says nothing about this clock."""
        call = self._begin(event, track, name, self._zones(track, name), _GRAIN.get(event.call.name, 1))
        place, rank, zones = call.key[:2], call.key[2], call.zones
        lowest = self._lowest.get(place, 0)
        if call.key in self._adjusted and self._adjusted[call.key] < len(zones):
            call.taken = max(self._adjusted[call.key], lowest)
        elif zones and self._rule == "nearest" and call.delta < zones[-1].delta + _PATIENCE:
            call.taken = nearest(call.delta, [zone.delta for zone in zones], lowest)
        elif rank < len(zones):
            call.taken = max(rank, lowest)
        if call.taken is not None:
            call.taken = min(max(call.taken, call.allowed[0]), call.allowed[-1])
        elif zones and self._pins.binds(call.key):  # a value that is made up would lie beyond the pinned one
            call.taken = call.allowed[-1]
        if call.taken is None:
            value = self._extrapolate(track, name, call)
        else:
            call.zone, self._lowest[place] = zones[call.taken], call.taken
            value = int(call.zone.value)
        if value is None:
            return None
        # A clock goes back only where the recording's did, as time() does just after a finer reading.
        latest, previous = self._latest.get((event.thread, name), (value, None))
        if not (call.zone and previous and previous.event.id < call.zone.event.id):
            call.overtaken, value = latest // call.grain > value // call.grain, max(value, latest)
        self._latest[event.thread, name] = value, call.zone
        return value

    def _extrapolate(self, track: Track, name: str, call: TimingCall) -> int | None:
        """The clock goes on from the anchor, but waits a while short of the next recorded value."""
        model, anchor = self._script.scene.model, track.anchor
        resource = model.find_resource(name)
        samples = resource.zones if resource else []
        since = call.zones[-1].event if call.zones else anchor
        position = bisect_right(samples, since.id, key=lambda zone: zone.event.id)
        now = max(ended(anchor) + call.delta, since.time)
        if samples:
            sample = samples[max(position - 1, 0)]
            value = int(sample.value) + now - sample.event.time
        elif "realtime" in name:
            value = now
        elif name.startswith((MONOTONIC, "clock:boottime")):
            value = model.header.monotonic + now - model.header.started
        else:
            return None
        upcoming = next((z for z in samples[position : position + 64] if z.event.thread is anchor.thread), None)
        if upcoming and now - since.time < _PATIENCE:
            value = min(value, int(upcoming.value))
        return max(value, 0)

    def randomness(self, event: Event, track: Track, name: str, size: int) -> bytes:
        def fits(zone: Zone) -> bool:
            return zone.event.value("size") == size

        def is_free(zone: Zone) -> bool:
            return zone.event not in self._spent and zone.event not in self._pins.events

        call = self._begin(event, track, name, list(filter(fits, self._zones(track, name))), 0)
        free = (index for index, zone in enumerate(call.zones) if is_free(zone))
        chosen = call.allowed[0] if self._pins.zones.get(call.key) in call.zones else self._adjusted.get(call.key)
        call.taken = chosen if chosen is not None and chosen < len(call.zones) else next(free, None)
        call.zone = None if call.taken is None else call.zones[call.taken]
        resource = self._script.scene.model.find_resource(name)
        if call.zone is None and resource and track.thread:
            unspent = (zone for zone in resource.zones if is_free(zone) and fits(zone))
            call.zone = next((zone for zone in unspent if zone.event.process is track.thread.process), None)
        if call.zone and isinstance(call.zone.value, bytes):
            self._spent.add(call.zone.event)
            return call.zone.value
        # Seeded, so that two attempts differ only where their assignments do.
        self._ranks[0, name] += 1
        return random.Random(f"{name} {self._ranks[0, name]}").randbytes(min(size, _MAX_RANDOM_BYTES))
