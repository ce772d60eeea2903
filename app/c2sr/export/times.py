"""A trace's times as an export may state them. An imported log may lack its date, its zone, or all times."""

import time
from functools import lru_cache

from c2sr.index.library import Library
from c2sr.trace.entries import Header

SECOND = 10**9
_LACKS = {
    "no-zone": "the log's time zone is unknown",
    "no-date": "the log has times of day, but no date",
    "relative": "the log has only times since its first event",
    "none": "the log has no times",
}
REMEDY = "`c2sr import --date` and `--zone` can supply a missing date and zone"


def timing_of(header: Header) -> str:
    """Empty if the times are true."""
    return getattr(header, "timing", "")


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
        self._timing = timing_of(library.model.header)
        self.are_true, self.are_measured = not self._timing, self._timing != "none"
        self.lack = _LACKS.get(self._timing, "the log's times are not absolute") if self._timing else ""
        self._first = int(library.order.times[0]) if len(library.order.times) else 0

    def as_logged(self, nanoseconds: int) -> str | None:
        """What is known of a time that is not true, in a form that claims no more."""
        if self._timing == "no-zone":
            return _wall(nanoseconds)
        if self._timing == "no-date":
            return _wall(nanoseconds).partition("T")[2]
        return f"{(nanoseconds - self._first) / SECOND:.6f}" if self._timing == "relative" else None

    def stamp(self, nanoseconds: int) -> int:
        """For a format that must have a time. One that is not true starts in 1970, where nobody takes it for one."""
        return max(nanoseconds - (0 if self.are_true else self._first), 0) if self.are_measured else 0

    @property
    def stamps_caveat(self) -> str:
        how = "count from 1970-01-01 as the first event" if self.are_measured else "are all 1970-01-01"
        return f"the times are not real, and {how}: {self.lack}. {REMEDY}"
