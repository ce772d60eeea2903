"""Puts the clocks forward to the moment of a request that is played long after the server's start."""

from c2sr.model.entities import Event
from c2sr.model.timelines import SECOND
from c2sr.reconstruct.pairing import Track
from c2sr.reconstruct.projection import Projection

_STILL = SECOND // 4  # for so long they stay at that moment, and then they run on
_SMALL_STEP = SECOND // 10


class Moments(Projection):
    _moment: dict[str, int] | None = None
    _own: frozenset[Event] = frozenset()
    _moved: int | None = None  # by the attempt's clock: when the moment was first read

    def move_on(self, moment: dict[str, int], own: frozenset[Event]) -> bool:
        """The zones of the calls in `own` stay as they are. Returns whether a program could mind the step."""
        steps = [((self._moment or {}).get(name, 0), value) for name, value in moment.items()]
        if moment:
            self._moment, self._own, self._moved = moment, own, None
        return any(new - old > _SMALL_STEP or new // SECOND > old // SECOND for old, new in steps)

    def clock(self, event: Event, track: Track, name: str) -> int | None:
        value, call, now = super().clock(event, track, name), self.calls[-1], self.time.at(event.time)
        if value is None or name not in (moment := self._moment or {}) or (call.zone and call.zone.event in self._own):
            return value
        self._moved = now if self._moved is None else self._moved
        if (least := moment[name] + max(now - self._moved - _STILL, 0)) > value:
            call.overtaken, value = True, least
        return value
