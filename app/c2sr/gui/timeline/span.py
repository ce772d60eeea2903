"""The stretch of time on show, and its ticks. Times are nanoseconds from the document's origin."""

import math
from typing import NamedTuple

from c2sr.clock import Clock

_NARROWEST = 5_000
_SECOND = 10**9
_DAY = 86_400 * _SECOND
_STEPS = [
    *(factor * 10**power for power in range(3, 9) for factor in (1, 2, 5)),
    *(factor * unit * _SECOND for unit in (1, 60) for factor in (1, 2, 5, 10, 15, 30)),
    *(hours * 3600 * _SECOND for hours in (1, 2, 6, 12)),
]
_TICK_PIXELS = 115


class TimeSpan(NamedTuple):
    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start

    def share(self, time: float) -> float:
        return (time - self.start) / self.length

    def at(self, share: float) -> float:
        return self.start + share * self.length

    def padded(self, share: float) -> "TimeSpan":
        margin = max(self.length * share, _NARROWEST)
        return TimeSpan(self.start - margin, self.end + margin)

    def shifted(self, by: float) -> "TimeSpan":
        return TimeSpan(self.start + by, self.end + by)

    def zoomed(self, factor: float, share: float) -> "TimeSpan":
        """The time at `share` stays where it is."""
        length = max(self.length * factor, _NARROWEST)
        start = self.at(share) - share * length
        return TimeSpan(start, start + length)

    def within(self, whole: "TimeSpan") -> "TimeSpan":
        length = min(max(self.length, _NARROWEST), whole.length)
        start = min(max(self.start, whole.start), whole.end - length)
        return TimeSpan(start, start + length)


def ticks(span: TimeSpan, origin: int, pixels: int, clock: Clock) -> list[tuple[int, str]]:
    """Times that are round on this clock, with as many digits as tell them apart."""
    wanted = span.length * _TICK_PIXELS / max(pixels, 1)
    step = next((step for step in _STEPS if step >= wanted), math.ceil(wanted / _DAY) * _DAY)
    shift = origin + clock.offset(origin + int(span.start))
    times = range(-(-(math.ceil(span.start) + shift) // step) * step - shift, math.floor(span.end) + 1, step)
    if step >= _DAY and not clock.since and clock.date(origin):
        return [(time, clock.date(origin + time)) for time in times]
    return [(time, clock.tick(origin + time, max(0, 10 - len(str(step))))) for time in times]
