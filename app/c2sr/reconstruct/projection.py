"""Projects the recorded timelines onto an attempt (the paper's Fig. 8): gives each timing call its value."""

import random
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from c2sr.model.entities import Event, Process, Thread, Zone
from c2sr.model.timelines import MONOTONIC, SECOND, ended
from c2sr.reconstruct.loans import Loan, Loans, Place
from c2sr.reconstruct.pace import PATIENCE, SLACK, Pace
from c2sr.reconstruct.pairing import Track
from c2sr.reconstruct.pins import CallKey, Pins, index_of
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.sites import Site, Sites, site_of
from c2sr.reconstruct.waits import VirtualTime

_MAX_RANDOM_BYTES = 32 << 20
_KEPT_RANDOM_BYTES = 16  # of those that were made up
_UNPAIRED = -2  # a key's rank counts down from here in a thread that stands for none, so that no pin can name it
_GRAIN = {"time": SECOND, "gettimeofday": 1000}


def nearest(delta: int, zones: Sequence[int]) -> int:
    """The zone whose Δ is closest."""
    return min(range(len(zones)), key=lambda zone: abs(zones[zone] - delta))


def nearest_zones(delta: int, zones: Sequence[Zone], among: range, most: int) -> list[int]:
    """Nearest first. The zones of one anchor lie in the order of their Δ."""
    middle = bisect_left(among, delta, key=lambda index: zones[index].delta)
    near = among[max(middle - most, 0) : middle + most]
    return sorted(near, key=lambda index: abs(zones[index].delta - delta))[:most]


def _narrowed(allowed: range, wanted: range) -> range:
    return range(max(allowed.start, wanted.start), min(allowed.stop, wanted.stop)) or allowed


class _Reading(NamedTuple):
    """What a clock last told a thread."""

    value: int
    zone: Zone | None
    anchor: Event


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
    lent: bool = False  # a loan chose its zone
    displaced: bool = False  # its zone was recorded at another site, though one of its own site is there
    given: int | bytes | None = None

    @property
    def place(self) -> Place:
        return Place(*self.key[:2], self.key[2] >= 0)

    @property
    def rank(self) -> int:
        return self.key[2] if self.key[2] >= 0 else _UNPAIRED - self.key[2]

    def value(self, index: int) -> int | bytes:
        """As far as the program can tell it."""
        value = self.zones[index].value
        return value if isinstance(value, bytes) else value // self.grain


class _Supply:
    """Random values in their order, of which each is given out once."""

    def __init__(self, zones: list[Zone], spent: set[Event]) -> None:
        self.zones, self._spent = zones, spent
        self._first = 0

    def first_free(self) -> int | None:
        while self._first < len(self.zones) and self.zones[self._first].event in self._spent:
            self._first += 1
        return self._first if self._first < len(self.zones) else None

    def go_on_after(self, zone: Zone) -> None:
        self._first = bisect_right(self.zones, zone.event.id, key=lambda each: each.event.id)


class Projection:
    def __init__(
        self,
        script: Script,
        rule: str,
        adjusted: Mapping[CallKey, int],
        pins: Pins | None = None,
        loans: Sequence[Loan] = (),
        by_site: bool = False,
    ) -> None:
        self._script, self._rule, self._adjusted, self._pins = script, rule, adjusted, pins or Pins({})
        self._loans, self._sites, self._by_site = Loans(loans), Sites(), by_site
        self._threaded: set[Process] = set()
        self.calls: list[TimingCall] = []
        self.time = VirtualTime()
        self._pace = Pace(self.time)
        self._ranks: Counter[Place] = Counter()
        self._lowest: dict[tuple[Place, Event], int] = {}  # by the first of the zones
        self._latest: dict[tuple[Thread, str], _Reading] = {}
        self._spent = self._pins.events | {loan.zone.event for loan in loans}
        self._supplies: dict[tuple[object, str, int], _Supply] = {}
        self._made_up: Counter[str] = Counter()

    def _begin(self, event: Event, track: Track, name: str, grain: int) -> TimingCall:
        """With no zones yet."""
        place = Place(track.anchor.id, name, track.thread is not None)
        rank, delta = self._ranks[place], self.time.at(event.time) - self.time.at(track.since)
        self._ranks[place] += 1
        if event.thread.tid != event.process.pid:
            self._threaded.add(event.process)
        key = track.anchor.id, name, rank if place.paired else _UNPAIRED - rank
        call = TimingCall(len(self.calls) + 1, key, event.thread, event.id, delta, [], None, grain, range(0))
        self.calls.append(call)
        return call

    def _zones(self, track: Track, name: str) -> list[Zone]:
        return self._script.zones.get((track.anchor, name), []) if track.thread else []

    def _offer(self, call: TimingCall, own: list[Zone]) -> tuple[Loan | None, Loan | None]:
        """Sets the zones that a clock call may take, and returns the loans around it. Pins go before loans."""
        guide, following = self._loans.around(call.place, call.rank)
        if guide and guide.zones is not own and self._pins.binds(call.key):
            guide = None
        call.zones = guide.zones if guide else own
        call.allowed = self._pins.allowed(call.key, call.zones)
        if guide and call.rank in guide.ranks:
            call.lent, call.allowed = True, _narrowed(call.allowed, guide.span)
        if following and following.zones is call.zones:
            call.allowed = _narrowed(call.allowed, range(following.span.stop))
        return guide, following

    def _choose_by_site(self, call: TimingCall, site: Site) -> int | None:
        """A call that is one too many for its site shares the zone that the clock has reached, for a while."""
        zones, key = call.zones, (call.place, call.zones[0].event)
        reached = self._lowest.get(key, 0)
        index = self._sites.take(call.place, zones, site, reached, call.delta)
        if index is None and call.delta > zones[-1].delta + PATIENCE:
            return None
        self._lowest[key] = max(reached, index or 0)
        return reached if index is None else index

    def _choose(self, call: TimingCall, guide: Loan | None, event: Event, track: Track) -> int | None:
        zones = call.zones
        if not zones:
            return None
        lowest = self._lowest.get((call.place, zones[0].event), 0)
        if (index := self._adjusted.get(call.key, len(zones))) >= len(zones):
            index = guide.index(call.rank) if guide else call.rank
            if not guide and event.process in self._threaded:
                index = self._pace.index(event, track, call.place, call.rank, zones)
            if not guide and self._rule == "nearest" and call.delta < zones[-1].delta + PATIENCE:
                above = bisect_left(zones, call.delta, lowest, key=lambda zone: zone.delta)
                below = max(above - 1, lowest)
                index = below + nearest(call.delta, [zone.delta for zone in zones[below : above + 1]])
        if index < 0 and len(call.allowed) == len(zones) and not self._pins.binds(call.key):
            return None
        # A value that is made up would lie beyond a pinned or a lent one.
        if index >= len(zones) and call.allowed.stop == len(zones) and not self._pins.binds(call.key):
            return None
        index = min(max(index, lowest, call.allowed[0]), call.allowed[-1])
        self._lowest[call.place, zones[0].event] = index
        return index

    def clock(self, event: Event, track: Track, name: str) -> int | None:
        """None if the recording says nothing about this clock."""
        call = self._begin(event, track, name, _GRAIN.get(event.call.name, 1))
        guide, following = self._offer(call, self._zones(track, name))
        site = self._sites.of(event, call.zones[0] if call.zones and not call.rank and not guide else None)
        is_free = len(call.allowed) == len(call.zones) > 0 and not guide and call.key not in self._adjusted
        if by_site := self._by_site and is_free and not self._pins.zones:
            call.taken = self._choose_by_site(call, site)
        else:
            call.taken = self._choose(call, guide, event, track)
        call.zone = None if call.taken is None else call.zones[call.taken]
        if call.zones and not (call.zone and site_of(call.zone.event) == site):
            call.displaced = bool(self._sites.indices(call.zones, site))
        value = int(call.zone.value) if call.zone else self._extrapolate(track, name, call)
        if value is None:
            return None
        if following and value > int(following.zone.value) and not self._pins.binds(call.key):
            call.zone, value = following.zone, int(following.zone.value)
            call.taken = index_of(call.zones, call.zone)
        if call.zone:
            self._pace.note(event, call.zone)
        latest = self._latest.get((event.thread, name))
        if latest and not self._may_go_back(latest, call, track.anchor, SLACK * by_site):
            call.overtaken, value = latest.value // call.grain > value // call.grain, max(value, latest.value)
        zone = latest.zone if latest and call.overtaken else call.zone
        self._latest[event.thread, name], call.given = _Reading(value, zone, track.anchor), value
        return value

    def _may_go_back(self, latest: _Reading, call: TimingCall, anchor: Event, slack: int) -> bool:
        """A clock goes back where the recording's did, as time() does just after a finer reading. It also does where
        a thread of a pool takes on a job that was done earlier, or by another thread."""
        if call.thread.process in self._threaded and anchor is not latest.anchor:
            is_other_job = anchor.thread is not latest.anchor.thread or anchor.id < latest.anchor.id
            if is_other_job and anchor.process is latest.anchor.process:
                return True
        if call.zone is None:
            return False
        in_order = latest.zone is not None and latest.zone.event.id < call.zone.event.id
        return in_order or 0 < latest.value - int(call.zone.value) <= slack

    def _extrapolate(self, track: Track, name: str, call: TimingCall) -> int | None:
        """The clock goes on from the anchor, but waits a while short of the next recorded value."""
        model, anchor = self._script.scene.model, track.anchor
        resource = model.find_resource(name)
        samples = resource.zones if resource else []
        is_past = call.zones and (call.place, call.zones[0].event) in self._lowest
        since = call.zones[-1].event if is_past else anchor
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
        if upcoming and now - since.time < PATIENCE:
            value = min(value, int(upcoming.value))
        return max(value, 0)

    def _supply(self, owner: object, name: str, size: int, zones: Iterable[Zone]) -> _Supply:
        if (owner, name, size) not in self._supplies:
            fitting = [zone for zone in zones if zone.event.value("size") == size]
            self._supplies[owner, name, size] = _Supply(fitting, self._spent)
        return self._supplies[owner, name, size]

    def _spare(self, process: Process, name: str, size: int) -> _Supply:
        resource = self._script.scene.model.find_resource(name)
        zones = (zone for zone in (resource.zones if resource else ()) if zone.event.process is process)
        return self._supply(process, name, size, zones)

    def randomness(self, event: Event, track: Track, name: str, size: int) -> bytes:
        call = self._begin(event, track, name, 0)
        own = self._supply(call.place, name, size, self._zones(track, name))
        call.zones, call.allowed = own.zones, self._pins.allowed(call.key, own.zones)
        spare = self._spare(track.thread.process, name, size) if track.thread else None
        pinned, loan = self._pins.zones.get(call.key), self._loans.around(call.place, call.rank)[0]
        chosen = index_of(call.zones, pinned) if pinned else self._adjusted.get(call.key)
        if loan and call.rank in loan.ranks and not pinned:
            call.lent, call.zone, call.allowed = True, loan.zone, range(0)
            call.taken = index_of(call.zones, loan.zone)
            if spare:
                spare.go_on_after(loan.zone)
        else:
            call.taken = chosen if chosen is not None and chosen < len(call.zones) else own.first_free()
            call.zone = None if call.taken is None else call.zones[call.taken]
        if call.zone is None and spare and (index := spare.first_free()) is not None:
            call.zone = spare.zones[index]
        if call.zone and isinstance(call.zone.value, bytes):
            self._spent.add(call.zone.event)
            value = call.zone.value
        else:
            # Seeded, so that two attempts differ only where their assignments do.
            self._made_up[name] += 1
            value = random.Random(f"{name} {self._made_up[name]}").randbytes(min(size, _MAX_RANDOM_BYTES))
        call.given = value if call.zone else value[:_KEPT_RANDOM_BYTES]
        return value
