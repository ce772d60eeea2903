"""The times of logs that lack the kernel's own: ausearch's, in its user's locale, and the journal's."""

import re
from calendar import monthrange
from collections.abc import Callable, Iterable
from datetime import date
from functools import cached_property

from c2sr.clock import Timing
from c2sr.errors import Error
from c2sr.importers.times import DAY, SECOND, Calendar
from c2sr.text import decode, printable

DATE = rb"\d{1,4}[^\d()\n]{1,5}\d\d?[^\d()\n]{1,5}\d{1,4}[^\d()\n]{0,4}?"
_IN_A_STAMP = re.compile(rb"^[^(\n]{0,400}msg=audit\((%s) \d\d:" % DATE, re.MULTILINE)
_TIME = rb"(\d\d):(\d\d):(\d\d)(?:[.,](\d{1,9}))?"
_WHOLE = re.compile(rb"(\d{4})-(\d\d)-(\d\d)[T ]%s(?:(Z| UTC| GMT)|([+-]\d\d):?(\d\d))?" % _TIME)
_YEARLESS = re.compile(rb"([A-Za-z]{3}) +(\d\d?) %s" % _TIME)
_SECONDS = re.compile(rb"(\d{9,10})\.(\d{6}) ")
_MONTHS = b"jan feb mar apr may jun jul aug sep oct nov dec".split()
_EPOCH = date(1970, 1, 1)
_COMMON_YEAR = 2001
_MAX_DATES = 100_000
_ORDERS = {"mdy": (2, 0, 1), "dmy": (2, 1, 0), "ymd": (0, 1, 2)}


def _reading(written: bytes, order: str) -> date | None:
    fields = re.findall(rb"\d+", written)
    year, month, day = (int(fields[at]) for at in _ORDERS[order])
    if len(fields[0]) == 4:
        year, month, day = map(int, fields)
    elif order == "mdy" and b"/" not in written:  # whoever starts with the month writes slashes
        return None
    try:
        found = date(year + (0 if year > 99 else 2000 if year < 70 else 1900), month, day)
    except ValueError:
        return None
    return found if 1970 <= found.year <= 2100 else None


def _of_day(hour: bytes, minute: bytes, second: bytes, fraction: bytes | None) -> int:
    return (int(hour) * 3600 + int(minute) * 60 + int(second)) * SECOND + int((fraction or b"").ljust(9, b"0"))


class Dates:
    """Its times are nanoseconds, or None for what is no time. `timings` says what they lack."""

    def __init__(self, calendar: Calendar, whole_text: Callable[[], Iterable[bytes]]) -> None:
        self._calendar, self._whole_text = calendar, whole_text
        self.timings: set[Timing] = set()
        self._year = self._month = self._leap_days = 0

    def next_file(self) -> None:
        self._month = self._leap_days = 0
        self._calendar.start_over()

    @cached_property
    def _days(self) -> dict[bytes, int]:
        """All dates of the logs must make sense in one order of day and month, and in no other."""
        written: dict[bytes, None] = {}
        for text in self._whole_text():
            if len(written) < _MAX_DATES:
                written |= dict.fromkeys(_IN_A_STAMP.findall(text))
        readings = {order: {each: day for each in written if (day := _reading(each, order))} for order in _ORDERS}
        fitting = [readings["mdy"], readings["dmy"]]
        valid = fitting[0].keys() | fitting[1].keys()
        fitting = [days for days in fitting if days.keys() == valid]
        given = self._calendar.day
        if given and (named := [days for days in (*fitting, readings["ymd"]) if given in days.values()]):
            self._calendar.used.add("date")
            fitting = [days for days in named if given == min(days.values())] or named
        if not fitting:
            raise Error("the logs' dates have day and month in both orders; import each by itself")
        if differing := [each for each in fitting[0] if fitting[0][each] != fitting[-1].get(each)]:
            first = differing[0]
            raise Error(
                f"ausearch wrote the date {printable(decode(first))}, which is {fitting[0][first]} or "
                f"{fitting[-1].get(first, 'none')} by its locale; give the log's first day with --date"
            )
        return {each: (day - _EPOCH).days for each, day in fitting[0].items()}

    def _local(self, days: int, time: int) -> int:
        self.timings.add(self._calendar.for_local_times)
        return self._calendar.local(days * DAY + time)

    def of_ausearch(self, day: bytes, *time: bytes) -> int | None:
        return self._local(self._days[day], _of_day(*time)) if day in self._days else None

    def of_journal(self, prefix: bytes) -> int | None:
        if found := _SECONDS.match(prefix):
            self.timings.add(Timing.TRUE)
            return int(found[1]) * SECOND + int(found[2]) * 1000
        if found := _WHOLE.search(prefix):
            if (day := _reading(b"-".join(found.group(1, 2, 3)), "ymd")) is None:
                return None
            days, time = (day - _EPOCH).days, _of_day(*found.group(4, 5, 6, 7))
            if not found[8] and not found[9]:
                return self._local(days, time)
            self.timings.add(Timing.TRUE)
            minutes = int(found[9]) * 60 + int(found[9][:1] + found[10]) if found[9] else 0
            return days * DAY + time - minutes * 60 * SECOND
        if (found := _YEARLESS.match(prefix)) and found[1].lower() in _MONTHS and 1 <= int(found[2]) <= 31:
            return self._yearless(_MONTHS.index(found[1].lower()) + 1, int(found[2]), _of_day(*found.group(3, 4, 5, 6)))
        return None

    def _yearless(self, month: int, day: int, time: int) -> int | None:
        given = self._calendar.day
        if not self._month:
            self._year = given.year + (month < given.month - 1) if given else _COMMON_YEAR
        self._year, self._month = self._year + (month < self._month - 6), month
        if self._year > 2100:
            return None
        days = (date(self._year, month, 1) - _EPOCH).days + day - 1
        if given:
            self._calendar.used.add("date")
            return self._local(days, time) if day <= monthrange(self._year, month)[1] else None
        self.timings.add(Timing.NO_DATE)
        self._leap_days |= (month, day) == (2, 29)
        return (days + (self._leap_days and (month > 2 or self._year > _COMMON_YEAR))) * DAY + time
