"""Where an audit log shows that it lacks events: by its serial numbers, or in so many words."""

import re
from dataclasses import dataclass
from itertools import pairwise

from c2sr.importers.audit.lines import LOSS, SERIALS
from c2sr.importers.sink import Sink
from c2sr.text import count, decode, printable
from c2sr.trace.entries import OPEN_END, Gap

LISTED = 20  # of each sort; one gap stands for the rest
_MAX_SPANS, _SEARCHED_BYTES = 20_000, 1000
_EARLY, _FAR = 2000, 10_000  # a serial number from just after a boot, and a distance that no slow call explains
_SWITCH = re.compile(rb" (?:op=set )?audit_enabled=(\d) old=\d.{0,400} res=(?:1|yes)")
_STEP = re.compile(rb" sec=(-?\d{1,12}) ")


@dataclass(slots=True)
class _Sort:
    first: int
    last: int
    times: int = 0


class Gaps:
    """However many a log has, the analyst gets a few lines."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._sorts: dict[tuple[str, str], _Sort] = {}

    def add(self, kind: str, sort: str, first: int, last: int, message: str = "") -> None:
        """`sort` says what they all have in common, and `message` what is special to this one."""
        known = self._sorts.setdefault((kind, sort), _Sort(first, last))
        known.times += 1
        if known.times <= LISTED:
            self._sink.note(Gap(kind, message or sort, first, last))
        if known.times <= LISTED + 1:
            known.first, known.last = first, last
        known.first, known.last = min(known.first, first), max(known.last, last)

    def finish(self) -> None:
        for (kind, sort), known in self._sorts.items():
            if known.times > LISTED:
                self._sink.note(
                    Gap(kind, f"{sort} ({count(known.times - LISTED, 'more time')})", known.first, known.last)
                )
            self._sink.caveats.append(sort + f" ({known.times:,} times)" * (known.times > 1))


class Losses:
    """Of one machine. Events come by the time at which their calls began, and are numbered as they end."""

    def __init__(self, gaps: Gaps, origin: int) -> None:
        """`origin` is the serial number that is given as 0 here."""
        self._gaps, self._origin = gaps, origin
        self._spans: list[list[int]] = []  # of serials in a row: the first, the last, and their events
        self._span = [0, -2, 0, 0]
        self._early: set[int] = set()
        self._lowest, self._highest = SERIALS, -1
        self._off: dict[str, int] = {}  # what has stopped, and at which event

    def rebooted(self, serial: int, event: int, says_so: bool) -> bool:
        """Takes in an event's number, and returns whether the kernel has begun to count anew."""
        span, logged, anew = self._span, (serial + self._origin) % SERIALS, False
        if logged < _EARLY or says_so:
            lowest, highest = min(self._lowest, span[0]), max(self._highest, span[1])
            anew = bool(self._spans) and (
                logged in self._early
                or not lowest - _FAR < serial < highest + _FAR
                or (says_so and highest > serial + _EARLY // 20)
            )
            if anew:
                self._spans = [each for each in self._spans if not says_so or each[1] > serial]
                self._settle(0)
                self._spans, self._early, self._lowest, self._highest = [], set(), SERIALS, -1
            self._early.add(logged)
        if serial == span[1] + 1 and not anew:
            span[1], span[3] = serial, event
            return False
        if self._spans:
            self._lowest, self._highest = min(self._lowest, span[0]), max(self._highest, span[1])
        if len(self._spans) >= _MAX_SPANS:
            self._settle(_MAX_SPANS // 2)
        self._span = [serial, serial, event, event]
        self._spans.append(self._span)
        return anew

    def _settle(self, kept: int) -> None:
        """Reports the holes, but for the latest, which calls that began later may yet fill."""
        joined: list[list[int]] = []
        for span in sorted(self._spans):
            if not joined or span[0] > joined[-1][1] + 1:
                joined.append(span)
            elif span[1] > joined[-1][1]:
                joined[-1][1], joined[-1][3] = span[1], span[3]
        done = max(len(joined) - 1 - kept, 0)
        for before, after in pairwise(joined[: done + 1]):
            start, size = (before[1] + 1 + self._origin) % SERIALS, after[0] - before[1] - 1
            sort = "serial numbers are missing: events were lost, filtered out or removed"
            text = f"the log lacks {count(size, 'event')} from serial number {start} on: lost, filtered out or removed"
            self._gaps.add("lost", sort, min(before[3], after[2]), max(before[3], after[2]), text)
        self._spans = joined[done:]

    def note(self, kind: bytes, line: bytes, event: int) -> None:
        """Takes in a record that may say something of the logging itself."""
        if kind == LOSS:
            said = printable(decode(line.partition(b"): ")[2].rpartition(b": ")[2][:100]))
            self._gaps.add("lost", "the kernel dropped records", event, event, f"the kernel dropped records: {said}")
        elif kind in (b"DAEMON_END", b"DAEMON_ABORT", b"DAEMON_START"):
            self._switch("auditd was not running", kind == b"DAEMON_START", event)
        elif kind == b"CONFIG_CHANGE" and (found := _SWITCH.search(line, 0, _SEARCHED_BYTES)):
            self._switch("auditing was switched off", found[1] != b"0", event)
        elif kind == b"TIME_INJOFFSET" and (found := _STEP.search(line)) and int(found[1]) < -1:
            self._gaps.add("clock", "the clock was set back, so the order of events may be wrong", event, event)

    def _switch(self, what: str, on: bool, event: int) -> None:
        if not on:
            self._off.setdefault(what, event)
        elif what in self._off:
            self._gaps.add("stopped", what, self._off.pop(what), event)

    def finish(self) -> None:
        self._settle(0)
        for what in list(self._off):
            self._switch(what, True, OPEN_END)
