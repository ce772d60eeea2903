"""Turns a log's local times into true ones, if the analyst has given what the log lacks."""

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

from c2sr.clock import Clock, Timing
from c2sr.errors import Error

SECOND, DAY = 10**9, 86_400 * 10**9
LATEST = 1 << 62
_EPOCH = datetime(1970, 1, 1)
_OFFSET = re.compile(r"(?:UTC)?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?")


def _zone(name: str) -> tzinfo:
    if found := _OFFSET.fullmatch(name):
        return timezone(int(found[1] + "1") * timedelta(hours=int(found[2]), minutes=int(found[3] or 0)))
    return Clock.in_zone(name).zone or UTC


def _day(text: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise Error(f"{text} is no date; write it as year, month and day, such as 2026-03-01") from None
    if not 1971 <= day.year <= 2100:
        raise Error(f"the date {text} is not between 1971 and 2100")
    return day


class Calendar:
    def __init__(self, day: str | None = None, zone: str | None = None) -> None:
        """`day` is that of the log's first line."""
        self.day, self.zone = _day(day) if day else None, _zone(zone) if zone else None
        self.used: set[str] = set()  # of "date" and "zone"
        self._minute, self._shift = -1, 0
        self._latest: int | None = None

    def start_over(self) -> None:
        """The times that follow are another file's, and may be earlier."""
        self._minute, self._latest = -1, None

    @property
    def for_times_of_day(self) -> Timing:
        return self.for_local_times if self.day else Timing.NO_DATE

    @property
    def for_local_times(self) -> Timing:
        return Timing.TRUE if self.zone else Timing.NO_ZONE

    def after_midnight(self, time: int) -> int:
        """From the nanoseconds since the first day began."""
        if self.day is None:
            return time
        self.used.add("date")
        return self.local((self.day - _EPOCH.date()).days * DAY + time)

    def local(self, time: int) -> int:
        """From a wall clock's nanoseconds since its 1970. Times must come about in their order."""
        if self.zone is None:
            return time
        if (minute := time // (60 * SECOND)) != self._minute:
            self.used.add("zone")
            self._minute, self._shift = minute, self._shift_at(_EPOCH + timedelta(minutes=minute), time)
        self._latest = time - self._shift
        return self._latest

    def _shift_at(self, wall: datetime, time: int) -> int:
        """When the clocks go back, an hour comes twice."""
        offsets = (wall.replace(tzinfo=self.zone, fold=fold).utcoffset() or timedelta() for fold in (0, 1))
        first, second = (int(offset.total_seconds()) * SECOND for offset in offsets)
        if first != second and self._latest is None:
            raise Error(
                f"in {self.zone}, {wall:%Y-%m-%d %H:%M} {'came twice' if first > second else 'was skipped'}; "
                "give the zone as an offset, such as +02:00"
            )
        return second if self._latest is not None and time - first < self._latest - 300 * SECOND else first
