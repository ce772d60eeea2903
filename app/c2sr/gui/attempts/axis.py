"""Lays a timeline's zones and calls out on one axis: in their true order, and to scale where there is room.

Calls lie microseconds or seconds apart, often on the same timeline, so a linear axis would hide most of them.
"""

from itertools import accumulate

import numpy as np

from c2sr.reconstruct.results import Timeline

_GAP = 14  # between a call and a zone's edge, so that an edge can be put between them
_HALVINGS = 16


class Axis:
    def __init__(self, timeline: Timeline, width: float, zone_room: float, call_room: float) -> None:
        """`self.width` is larger than `width` if the marks need more room."""
        zones = accumulate((zone.delta_ns for zone in timeline.zones), max)
        calls = accumulate((call.delta_ns for call in timeline.calls), max)
        self._marks = sorted([*((delta, False) for delta in zones), *((delta, True) for delta in calls)])
        self._rooms = {False: zone_room, True: call_room}
        span = max(self._marks[-1][0] - self._marks[0][0], 1)
        low, high = 0.0, width / span
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if self._place(middle)[-1] + zone_room <= width else (low, middle)
        places = self._place(low)
        self.width = max(width, places[-1] + zone_room)
        self.zones = [x for x, (_, is_call) in zip(places, self._marks, strict=True) if not is_call]
        self.calls = [x for x, (_, is_call) in zip(places, self._marks, strict=True) if is_call]
        self._xs = [*places, self.width]
        self._deltas = [float(delta) for delta, _ in self._marks]
        self._deltas.append(self._deltas[-1] + max(span / 8, 1000))

    def _place(self, scale: float) -> list[float]:
        places: list[float] = []
        latest: dict[bool, float] = {}
        for index, (delta, is_call) in enumerate(self._marks):
            x = places[-1] + max(_GAP, scale * (delta - self._marks[index - 1][0])) if places else 0.0
            latest[is_call] = max(x, latest[is_call] + self._rooms[is_call]) if is_call in latest else x
            places.append(latest[is_call])
        return places

    def x_of(self, delta: int) -> float:
        return float(np.interp(float(delta), self._deltas, self._xs))

    def delta_at(self, x: float) -> int:
        return round(float(np.interp(x, self._xs, self._deltas)))
