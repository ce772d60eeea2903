"""Pins: timing calls that the analyst has fixed to a zone, and the names by which calls and edges are given."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise

from c2sr.errors import Error
from c2sr.model.entities import Event, Kind, Resource, Zone
from c2sr.reconstruct.script import Script
from c2sr.text import printable

CallKey = tuple[int, str, int]  # the same call in every attempt: its anchor's id, its resource, and its rank there
_CALL = re.compile(r"(.+)@([0-9]{1,18})\.([1-9][0-9]{0,8})")
_EDGE = re.compile(r"(.+):TZ([0-9]{1,18})", re.IGNORECASE)


def _short(resource: str) -> str:
    return resource.partition(":")[2] or resource


def is_clock(resource: str) -> bool:
    """A clock's zones never go back. Random values may come in any order."""
    return resource.startswith("clock:")


def call_name(key: CallKey) -> str:
    """realtime@412.2 is the second call on clock:realtime after event 412."""
    return f"{_short(key[1])}@{key[0]}.{key[2] + 1}"


def _resource(script: Script, name: str) -> Resource:
    timing = [resource for resource in script.scene.model.resources if resource.kind == Kind.TIMING and resource.zones]
    found = next((resource for resource in timing if name in (resource.name, _short(resource.name))), None)
    if found is None:
        known = ", ".join(_short(resource.name) for resource in timing[:20]) or "none"
        raise Error(f"the recording has no timing resource {printable(name, 40)}: it has {known}")
    return found


def _zone(script: Script, resource: Resource, number: int) -> Zone:
    def number_of(zone: Zone) -> int:
        return script.zone_numbers[zone.event]

    zones = resource.zones
    at = bisect_left(zones, number, key=number_of) if isinstance(number, int) else len(zones)
    if at == len(zones) or number_of(zones[at]) != number:
        span = f"TZ{number_of(zones[0])} to TZ{number_of(zones[-1])}"
        known = f"those of this scene are among {span}" if script.scene.excerpt else f"its zones are {span}"
        raise Error(f"{resource.name} has no zone TZ{number}: {known}")
    return zones[at]


def _pin(script: Script, name: str, number: int) -> tuple[CallKey, Zone]:
    found = _CALL.fullmatch(name) if isinstance(name, str) else None
    if found is None:
        raise Error(
            f"{printable(str(name), 40)} is not a timing call's name, such as realtime@412.2; --matrix prints them. "
            "A number such as t4 will not do, since it may be another call in the next attempt"
        )
    resource, anchor = _resource(script, found[1]), script.scene.model.event(int(found[2]))
    zones, zone = script.zones.get((anchor, resource.name)), _zone(script, resource, number)
    if not zones:
        raise Error(f"{name} cannot be pinned: no zone of {resource.name} has event {anchor.id} as its anchor")
    if zone.anchor is not anchor:
        first, last = (script.zone_numbers[zones[index].event] for index in (0, -1))
        span = f"only TZ{first}" if first == last else f"zones from TZ{first} to TZ{last}"
        raise Error(f"{name} cannot take TZ{number}, whose anchor is event {zone.anchor.id}: it can take {span}")
    return (anchor.id, resource.name, int(found[3]) - 1), zone


def edge_zone(script: Script, name: str, delta: int) -> Zone:
    """realtime:TZ3 is the edge at which that zone starts. Raises Error unless it can be moved there."""
    found = _EDGE.fullmatch(name) if isinstance(name, str) else None
    if found is None:
        raise Error(f"{printable(str(name), 40)} is not an edge's name, such as realtime:TZ3 for the start of TZ3")
    resource = _resource(script, found[1])
    zone = _zone(script, resource, int(found[2]))
    if script.zones[zone.anchor, resource.name][0] is zone:
        raise Error(f"{name} is no edge between two zones: it is the first zone after event {zone.anchor.id}")
    if not isinstance(delta, int) or delta < 0:
        raise Error(f"the edge {name} needs a time after its anchor, in whole nanoseconds")
    return zone


def index_of(zones: Sequence[Zone], zone: Zone) -> int | None:
    at = bisect_left(zones, zone.event.id, key=lambda each: each.event.id)
    return at if at < len(zones) and zones[at] is zone else None


class Pins:
    def __init__(self, zones: Mapping[CallKey, Zone]) -> None:
        """Raises Error if they would have a clock go back."""
        self.zones = dict(sorted(zones.items(), key=lambda item: item[0]))
        self.events: set[Event] = {zone.event for zone in zones.values()}
        self._keys = [key for key in self.zones if is_clock(key[1])]
        for one, other in pairwise(self._keys):
            if one[:2] == other[:2] and zones[one].event.id > zones[other].event.id:
                names = f"{call_name(other)} cannot have an earlier zone than {call_name(one)}"
                raise Error(f"{names}: a clock never goes back")

    @classmethod
    def named(cls, script: Script, zones: Mapping[str, int]) -> "Pins":
        """From each call's name and its zone's number. Raises Error for a pin that no attempt could keep."""
        found: dict[CallKey, Zone] = {}
        for name, number in zones.items():
            key, zone = _pin(script, name, number)
            if found.setdefault(key, zone) is not zone:
                raise Error(f"{call_name(key)} is pinned to two zones")
        return cls(found)

    def _neighbour(self, key: CallKey, position: int) -> Zone | None:
        is_there = 0 <= position < len(self._keys) and self._keys[position][:2] == key[:2]
        return self.zones[self._keys[position]] if is_there else None

    def binds(self, key: CallKey) -> bool:
        """Whether this clock call is pinned, or a later one after the same anchor."""
        return self._neighbour(key, bisect_left(self._keys, key)) is not None

    def allowed(self, key: CallKey, zones: Sequence[Zone]) -> range:
        """The indices into `zones` that the call may take."""
        if key in self.zones and (index := index_of(zones, self.zones[key])) is not None:
            return range(index, index + 1)
        earlier = self._neighbour(key, bisect_left(self._keys, key) - 1)
        later = self._neighbour(key, bisect_right(self._keys, key))
        low, high = (index_of(zones, zone) if zone else None for zone in (earlier, later))
        return range(low or 0, len(zones) if high is None else high + 1)
