"""Clues: where the bytes that an attempt should have written hold a recorded clock or random value, and its own bytes
hold, in the same form, the value that one of its calls got, that call should have had that zone."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice
from typing import Generic, NamedTuple, TypeVar

from c2sr.model.entities import Event, Zone
from c2sr.reconstruct import findings
from c2sr.reconstruct.loans import Loan
from c2sr.reconstruct.pins import Pins, index_of
from c2sr.reconstruct.projection import TimingCall
from c2sr.reconstruct.script import Script, writes
from c2sr.reconstruct.spellings import PREFIX_BYTES, bytes_in, times_in
from c2sr.reconstruct.verdict import Judgement
from c2sr.text import encode

_MAX_BYTES = 2048  # of one call, around its first difference
_MAX_CONTRASTS = 4  # of each kind
_MAX_SIGHTINGS = 64
_MAX_PLACES = 256  # that one clue changes
_NEVER = 1 << 62

T = TypeVar("T", Zone, TimingCall)


class Clue(NamedTuple):
    loans: list[Loan]
    reason: str


class _Contrast(NamedTuple):
    recorded: Event
    expected: bytes
    before: int  # the id of the attempt's event
    actual: bytes


class _Sighting(NamedTuple, Generic[T]):
    form: tuple[str, str, object]  # the resource, the form's words, and its variant
    at: int
    value: range | bytes
    sources: list[T]  # in their order


class _Values(Generic[T]):
    """Zones or calls, by the values that they gave."""

    def __init__(self, items: Iterable[tuple[str, int | bytes | None, T]], id_of: Callable[[T], int]) -> None:
        self._id_of: Callable[[T], int] = id_of
        self._clocks: dict[str, list[tuple[int, T]]] = defaultdict(list)
        self._random: dict[bytes, list[tuple[str, T]]] = defaultdict(list)
        for name, value, item in items:
            if isinstance(value, int):
                self._clocks[name].append((value, item))
            elif value and len(value) >= PREFIX_BYTES[0]:
                self._random[value[: PREFIX_BYTES[-1]]].append((name, item))
        for readings in self._clocks.values():
            readings.sort(key=lambda reading: reading[0])

    def _times(self, data: bytes) -> Iterator[_Sighting[T]]:
        for time in times_in(data) if self._clocks else ():
            for name, readings in self._clocks.items():
                if time.high > readings[0][0] and time.low <= readings[-1][0]:
                    low, high = (bisect_left(readings, end, key=lambda r: r[0]) for end in (time.low, time.high))
                    sources = [item for _, item in readings[low:high]]
                    yield _Sighting((name, time.form, time.variant), time.at, range(time.low, time.high), sources)

    def _bytes(self, data: bytes) -> Iterator[_Sighting[T]]:
        for form, start, decoded in bytes_in(data) if self._random else ():
            for at in range(len(decoded)):
                for prefix in {decoded[at : at + size] for size in PREFIX_BYTES}:
                    for name, item in self._random.get(prefix, ())[:1]:
                        yield _Sighting((name, form, None), start + at, prefix, [item])

    def sightings(self, data: bytes, before: int) -> Iterator[_Sighting[T]]:
        """Of what was given up to that event."""
        for found in (self._bytes(data), self._times(data)):
            for sighting in islice((sighting for sighting in found if sighting.sources), _MAX_SIGHTINGS):
                if sources := sorted((s for s in sighting.sources if self._id_of(s) < before), key=self._id_of):
                    yield sighting._replace(sources=sources)


def _shown(event: Event, start: int = 0) -> bytes:
    """What a call shows to the outside."""
    name = encode(event.resource.name) if event.resource else b""
    data = event.data.slice(min(start, event.data.size)).head(_MAX_BYTES) if event.data else b""
    return name + b" " + (b" ".join(event.image.argv)[:_MAX_BYTES] if event.image.event is event else data)


def _fineness(sighting: _Sighting[Zone]) -> int:
    return sighting.value.stop - sighting.value.start if isinstance(sighting.value, range) else 0


class Clues:
    def __init__(self, script: Script) -> None:
        self._script, self._scene = script, script.scene

    @cached_property
    def _recorded(self) -> _Values[Zone]:
        zones = ((r.name, zone.value, zone) for r in self._scene.model.resources for zone in r.zones)
        return _Values(zones, lambda zone: zone.event.id)

    def _differences(self, judgement: Judgement) -> Iterator[_Contrast]:
        wrong = [f for f in judgement.matcher.findings if f.kind in findings.BY_BYTES and f.attempt_event]
        for finding in wrong[:_MAX_CONTRASTS]:
            event = judgement.model.event(finding.attempt_event or 0)
            recorded = self._scene.model.event(finding.event) if finding.event else self._scene.end
            within = (finding.offset or 0) - (recorded.offset or 0)
            start = max(within - _MAX_BYTES // 4, 0) if recorded.data and within < recorded.data.size else 0
            yield _Contrast(recorded, _shown(recorded, start), event.id, _shown(event, start))
            # The difference may lie in another call of the request, or in what was encrypted.
            yield _Contrast(recorded, finding.before + finding.expected, event.id, finding.before + finding.actual)

    def _omissions(self, judgement: Judgement) -> Iterator[_Contrast]:
        """A task that runs alone may have written what another task did, which is no difference."""
        scene, matcher = self._scene, judgement.matcher
        calls = (event for event in scene.end.process.events if scene.begin.id <= event.id <= scene.end.id)
        owed = [event for event in calls if event not in matcher.reproduced and writes(event)]
        for recorded in owed[: _MAX_CONTRASTS - 1] + owed[_MAX_CONTRASTS - 1 :][-1:]:
            resource = recorded.resource and judgement.model.find_resource(recorded.resource.name)
            if event := next(filter(writes, reversed(resource.events if resource else [])), None):
                yield _Contrast(recorded, _shown(recorded), event.id, _shown(event))

    def find(self, judgement: Judgement, calls: list[TimingCall], pins: Pins) -> Iterator[Clue]:
        """The likeliest first."""
        contrasts = [*self._differences(judgement), *self._omissions(judgement)]
        given = None
        for contrast in sorted(contrasts, key=lambda contrast: contrast.recorded.id < self._scene.begin.id):
            if expected := list(self._recorded.sightings(contrast.expected, contrast.recorded.id)):
                given = given or _Values(((call.key[1], call.given, call) for call in calls), lambda call: call.after)
                actual = list(given.sightings(contrast.actual, contrast.before))
                if clue := self._clue(contrast.recorded, _pairs(expected, actual), calls, pins):
                    yield clue

    def _clue(
        self, event: Event, pairs: list[tuple[_Sighting[Zone], list[TimingCall]]], calls: list[TimingCall], pins: Pins
    ) -> Clue | None:
        loans: list[Loan] = []
        reasons, served = [], set[int]()
        for wanted, suspects in sorted(pairs, key=lambda pair: _fineness(pair[0])):
            # What a finer value does for these calls will mostly do for a coarser one. If not, that is the next clue.
            if served.isdisjoint(call.number for call in suspects) and (
                more := self._lend(event, wanted, suspects, calls, pins)
            ):
                loans += more
                served.update(call.number for call in suspects)
                zone, (name, form, _) = more[-1].zone, wanted.form
                reasons.append(f"TZ{self._script.zone_numbers[zone.event]} of {name} as {form}")
        return Clue(loans, f"event {event.id} holds {', and '.join(reasons)}") if loans else None

    def _lend(
        self, event: Event, wanted: _Sighting[Zone], suspects: list[TimingCall], calls: list[TimingCall], pins: Pins
    ) -> list[Loan]:
        """Empty if a pin stands against it."""
        last, value = suspects[-1], wanted.value
        zone = max(
            wanted.sources, key=lambda z: (z.event.process is event.process, z.event.thread is event.thread, z.event.id)
        )
        if isinstance(value, bytes):
            is_free = last.key not in pins.zones and zone.event not in pins.events
            return [Loan(last.place, range(last.rank, last.rank + 1), [zone], range(1))] * is_free
        zones = self._script.zones[zone.anchor, last.key[1]]
        low = high = index_of(zones, zone) or 0
        while low and zones[low - 1].value in value:
            low -= 1
        ours = [call for call in calls if call.thread is last.thread and call.key[1] == last.key[1]]
        ahead = [
            c for c in ours if c.number < suspects[0].number and isinstance(c.given, int) and c.given >= value.stop
        ]
        loans = [
            Loan(place, range(_NEVER, _NEVER + 1), zones, range(high, high + 1)) for place in {c.place for c in ahead}
        ]
        for place, group in groupby(suspects, lambda call: call.place):
            ranks = [call.rank for call in group]
            is_foreign = place.anchor != zone.anchor.id or not place.paired
            loans.append(Loan(place, range(ranks[0], ranks[-1] + 1), zones, range(low, high + 1), is_foreign))
        return [] if _is_against(pins, ours, last, value) else loans[-_MAX_PLACES:]


def _is_against(pins: Pins, calls: Sequence[TimingCall], suspect: TimingCall, value: range) -> bool:
    """Whether the clock could not get from the pinned calls to this value, and on to the pinned calls after it."""
    pinned = ((call.number, int(zone.value)) for call in calls if (zone := pins.zones.get(call.key)))
    return any(
        (number <= suspect.number and given >= value.stop) or (number >= suspect.number and given < value.start)
        for number, given in pinned
    )


def _pairs(
    expected: list[_Sighting[Zone]], actual: list[_Sighting[TimingCall]]
) -> list[tuple[_Sighting[Zone], list[TimingCall]]]:
    """Each expected value that the attempt did not write, with the calls whose value it wrote in that place."""
    pairs = []
    for wanted in expected:
        alike = (sighting for sighting in actual if sighting.form == wanted.form)
        found = min(alike, key=lambda sighting: abs(sighting.at - wanted.at), default=None)
        if found and found.value != wanted.value:
            pairs.append((wanted, found))
    shared = []
    for wanted, found in pairs:
        # Where one value stands for several that should differ, the later ones have the last of its calls.
        rivals = list(dict.fromkeys(w.value for w, f in pairs if (f.form, f.value) == (found.form, found.value)))
        turn, calls = rivals.index(wanted.value), found.sources
        spare = len(calls) - len(rivals)
        shared.append((wanted, calls if spare < 0 else calls[spare + turn if turn else 0 : spare + turn + 1]))
    return shared
