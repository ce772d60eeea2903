"""A trace's times as an export may state them. An imported log may lack its date, its zone, or all times."""

import time
from functools import lru_cache

from c2sr.clock import Timing
from c2sr.index.library import Library

SECOND = 10**9
_LACKS: dict[str, str] = {
    Timing.NO_ZONE: "the log's time zone is unknown",
    Timing.NO_DATE: "the log has times of day, but no date",
    Timing.RELATIVE: "the log has only times since its first event",
    Timing.NONE: "the log has no times",
}
_REMEDIES: dict[str, str] = {Timing.NO_ZONE: "--zone", Timing.NO_DATE: "--date and --zone"}


@lru_cache(maxsize=64)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def _wall(nanoseconds: int) -> str:
    return f"{_second(nanoseconds // SECOND)}.{nanoseconds % SECOND // 1000:06d}"


def iso(nanoseconds: int) -> str:
    """To the microsecond, which is as far as most readers go."""
    return _wall(nanoseconds) + "Z"


class Times:
    def __init__(self, library: Library) -> None:
        self._timing = library.model.header.timing
        self.are_true, self.are_measured = not self._timing, self._timing != Timing.NONE
        self.lack = _LACKS.get(self._timing, "the log's times are not absolute") if self._timing else ""
        if self._timing in _REMEDIES:
            self.lack += f" (import it again with {_REMEDIES[self._timing]})"
        self._first = int(library.order.times[0]) if len(library.order.times) else 0

    def as_logged(self, nanoseconds: int) -> str | None:
        """What is known of a time that is not true, in a form that claims no more."""
        if self._timing == Timing.NO_ZONE:
            return _wall(nanoseconds)
        if self._timing == Timing.NO_DATE:
            return _wall(nanoseconds).partition("T")[2]
        return f"{(nanoseconds - self._first) / SECOND:.6f}" if self._timing == Timing.RELATIVE else None

    def stamp(self, nanoseconds: int) -> int:
        """For a format that must have a time. One that is not true starts in 1970, where nobody takes it for one."""
        return max(nanoseconds - (0 if self.are_true else self._first), 0) if self.are_measured else 0

    @property
    def stamps_caveat(self) -> str:
        how = "count from 1970-01-01 as the first event" if self.are_measured else "are all 1970-01-01"
        return f"the times are not real, and {how}: {self.lack}"
