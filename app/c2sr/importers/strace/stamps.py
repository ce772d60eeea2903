"""The times at the starts of lines, as nanoseconds in the log's own reckoning."""

import re
from enum import Enum, auto

from c2sr.importers.strace.syntax import Memo
from c2sr.importers.times import DAY, LATEST, SECOND

_DURATION = re.compile(rb"(\d{1,8})(?:[.,](\d{1,9}))?>")
_SCALES: list[int] = [10 ** (9 - digits) for digits in range(10)]
_STEP_BACK = 2 * 3600 * SECOND  # a clock that goes back by more has passed midnight
_LONGEST_PAUSE = 10**7  # in seconds; a larger number counts from 1970


class Style(Enum):
    NONE = auto()
    RELATIVE = auto()
    OF_DAY = auto()
    ABSOLUTE = auto()


def _duration(text: bytes) -> int:
    found = _DURATION.fullmatch(text)
    return int(found[1]) * SECOND + int(found[2] or 0) * _SCALES[len(found[2] or b"")] if found else -1


class Stamps:
    durations = Memo(_duration, -1)  # from what follows the < of -T, to -1 if it is something else

    def __init__(self) -> None:
        self.style, self.is_coarse = Style.NONE, False
        self.latest = 0  # set it to a time just before the first line's, and that tells the day
        self.seconds, self.base = b"", 0
        self.first = 0  # the first time on a clock
        self.strays = 0  # times of another style than the first

    @property
    def is_on_a_clock(self) -> bool:
        return self.style in (Style.ABSOLUTE, Style.OF_DAY)

    @property
    def is_exact(self) -> bool:
        """Enough to put the lines of several files in order."""
        return self.is_on_a_clock and not self.is_coarse

    def time(self, seconds: bytes, fraction: bytes) -> int:
        if seconds != self.seconds:
            return self._new_second(seconds, fraction)
        return self.base + int(fraction) * _SCALES[len(fraction)] if fraction else self.base

    def _new_second(self, seconds: bytes, fraction: bytes) -> int:
        if not seconds:
            return self.latest
        if b":" in seconds:
            hour, minute, second = map(int, seconds.split(b":"))
            style, base = Style.OF_DAY, self.latest // DAY * DAY + ((hour * 60 + minute) * 60 + second) * SECOND
            if base < self.latest - _STEP_BACK:
                base += DAY
        else:
            style, base = Style.RELATIVE if int(seconds) < _LONGEST_PAUSE else Style.ABSOLUTE, int(seconds) * SECOND
        if self.style == Style.NONE:
            self.style, self.is_coarse = style, not fraction
        time = base + int(fraction or 0) * _SCALES[len(fraction)] + self.latest * (style == Style.RELATIVE)
        if style != self.style or time >= LATEST // 2 * (1 + (style == Style.ABSOLUTE)):
            self.strays += 1
            return self.latest
        self.first = self.first or time * (style != Style.RELATIVE)
        self.seconds, self.base, self.latest = b"?" if style == Style.RELATIVE else seconds, base, time
        return time
