"""How times are shown: in UTC, in another zone, or relative to an event. Each way has a label to stand beside them."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from c2sr import text
from c2sr.errors import Error

_SECOND = 10**9
_DAY = 86_400 * _SECOND
_LAST_SECOND = 253_402_000_000  # datetime ends with the year 9999


def zone_names() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name or name == "UTC")


def _signed(seconds: int) -> str:
    hours, minutes = divmod(abs(seconds) // 60, 60)
    return f"{'−' if seconds < 0 else '+'}{hours:02d}:{minutes:02d}"


class Timing(StrEnum):
    """What the times of an imported trace lack. They are stored as if they were UTC."""

    TRUE = ""
    NO_ZONE = "no-zone"
    NO_DATE = "no-date"  # the first day is stored as the first of 1970
    RELATIVE = "relative"  # they count from the first event
    NONE = "none"  # an event's id stands in, as microseconds


_LACKING = {
    Timing.NO_ZONE: "zone unknown",
    Timing.NO_DATE: "date unknown",
    Timing.RELATIVE: "from the start",
    Timing.NONE: "no times",
}


@dataclass(frozen=True)
class Clock:
    """Its methods take nanoseconds since 1970."""

    zone: ZoneInfo | None = None  # None is UTC
    since: tuple[int, int] | None = None  # an event's id and time
    timing: Timing = Timing.TRUE

    def of(self, timing: str) -> "Clock":
        """For a trace whose header says this. Times that are not true ones are in no zone."""
        if not timing:
            return self
        known = Timing(timing) if timing in list(Timing) else Timing.NONE
        return Clock(None, None if known == Timing.NONE else self.since, known)

    @classmethod
    def in_zone(cls, name: str) -> "Clock":
        try:
            return cls(None if name.upper() == "UTC" else ZoneInfo(name))
        except (ZoneInfoNotFoundError, ValueError, OSError):
            import difflib

            names = {each.lower(): each for each in zone_names()}
            close = [each for key, each in names.items() if key.rpartition("/")[2] == name.lower()]
            close += [names[key] for key in difflib.get_close_matches(name.lower(), names, 1)]
            hint = f"did you mean {close[0]}?" if close else "a name looks like Europe/Berlin"
            raise Error(f"there is no time zone named {name}; {hint}") from None

    def offset(self, time: int) -> int:
        """What is added to this time before it is shown."""
        if self.since:
            return -self.since[1]
        moment = datetime.fromtimestamp(min(max(time // _SECOND, 0), _LAST_SECOND), self.zone) if self.zone else None
        ahead = moment.utcoffset() if moment else None
        return int(ahead.total_seconds()) * _SECOND if ahead else 0

    @property
    def name(self) -> str:
        if self.since:
            return f"since event {self.since[0]}"
        return _LACKING[self.timing] if self.timing else self.zone.key if self.zone else "UTC"

    def label(self, time: int) -> str:
        """Short, and exact for this time: a zone's offset may change within a trace."""
        if self.timing and not self.since:
            return f"({self.timing.replace('-', ' ').replace('none', 'no times')})"
        return f"UTC{_signed(self.offset(time) // _SECOND)}" if self.zone and not self.since else self.name

    def time_of_day(self, time: int | None, decimals: int = 6) -> str:
        if time is None or self.timing == Timing.NONE:
            return "–"
        shown = time + self.offset(time)
        if not self.since and self.timing != Timing.RELATIVE:
            return text.time_of_day(shown)[: 9 + decimals].rstrip(".")
        seconds, rest = divmod(abs(shown), _SECOND)
        fraction = f".{rest:09d}"[: 1 + decimals].rstrip(".")
        return f"{'−' if shown < 0 else '+'}{seconds:,}{fraction} s"

    def date(self, time: int) -> str:
        if self.timing in (Timing.NO_DATE, Timing.RELATIVE, Timing.NONE):
            return f"day {time // _DAY + 1:,}" * (self.timing == Timing.NO_DATE)
        return text.date(time if self.since else time + self.offset(time))

    def heading(self, time: int) -> str:
        """What stands beside an axis of times of day."""
        return self.label(time) if self.since else f"{self.date(time)} {self.label(time)}".lstrip()

    def tick(self, time: int, decimals: int) -> str:
        """On an axis. Without times, it is one of events."""
        return f"event {time // 1000:,}" if self.timing == Timing.NONE else self.time_of_day(time, decimals)

    def moment(self, time: int | None) -> str:
        if time is None or self.timing == Timing.NONE:
            return "time unknown"
        if self.since:
            return f"{self.time_of_day(time)} {self.name} ({Clock(timing=self.timing).moment(time)})"
        return f"{self.date(time)} {self.time_of_day(time)} {self.label(time)}".lstrip()
