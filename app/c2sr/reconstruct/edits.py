"""What the analyst's moves do to one timeline's calls. Each gives a new assignment, and runs nothing."""

import math
from collections.abc import Mapping

from c2sr.errors import Error
from c2sr.reconstruct.pins import is_clock
from c2sr.reconstruct.results import Timeline

Zones = dict[str, int | None]  # by each call's name, in the calls' order; None where the recorded values ran out


def assigned(timeline: Timeline) -> Zones:
    return {call.name: call.zone for call in timeline.calls}


def _order(zone: int | None) -> float:
    return math.inf if zone is None else zone


def around(timeline: Timeline, zones: Zones, fixed: Mapping[str, int]) -> Zones:
    """The fixed calls take their zones, and a clock's other calls give way as little as keeps it from going back."""
    zones = {name: fixed.get(name, zone) for name, zone in zones.items()}
    if is_clock(timeline.resource):
        for names, closer in ((list(zones), max), (list(reversed(zones)), min)):
            bound = None
            for name in names:
                bound = fixed.get(name, bound)
                if bound is not None and name not in fixed:
                    zones[name] = closer(zones[name], bound, key=_order)
    return zones


def move_call(timeline: Timeline, zones: Zones, name: str, zone: int, pins: Mapping[str, int]) -> Zones:
    """Raises Error if another call's pin is in the way."""
    moved = around(timeline, zones, {name: zone})
    for call in timeline.calls:
        if call.name != name and call.name in pins and moved[call.name] != zones[call.name]:
            raise Error(f"t{call.call} is pinned to TZ{pins[call.name]}, and a clock never goes back")
    return moved


def move_edge(timeline: Timeline, zones: Zones, zone: int, delta: int, pins: Mapping[str, int]) -> Zones:
    """`zone` now starts at `delta`: calls before that get an earlier zone, and the others that one or a later."""
    numbers = [each.zone for each in timeline.zones]
    earlier, moved = numbers[numbers.index(zone) - 1], dict(zones)
    for call in timeline.calls:
        if (call.delta_ns < delta) != (_order(zones[call.name]) < zone):
            moved[call.name] = earlier if call.delta_ns < delta else zone
    return around(timeline, moved, pins)
