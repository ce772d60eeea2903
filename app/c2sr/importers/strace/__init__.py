"""Logs of strace."""

import os
from collections.abc import Callable, Iterator

from c2sr.clock import Timing
from c2sr.importers.sink import Sink
from c2sr.importers.sources import LogFile
from c2sr.importers.strace.calls import Line
from c2sr.importers.strace.lines import Lines
from c2sr.importers.strace.merging import by_thread, merged
from c2sr.importers.strace.native import Loop, SharedLoop
from c2sr.importers.strace.processes import Processes
from c2sr.importers.strace.stamps import Stamps, Style
from c2sr.importers.strace.threads import Threads, attached_threads, first_thread
from c2sr.importers.times import Calendar
from c2sr.syscalls.structs import NO_STAT
from c2sr.text import count
from c2sr.trace.entries import OPEN_END, STANDARD_NAMES, Inherited

_MICROSECOND = 1000


class _Reading:
    def __init__(self, logs: list[LogFile], sink: Sink, loop: Loop | None) -> None:
        self._logs, self._sink, self._loop = logs, sink, loop
        self.stamps: list[Stamps] = []
        self.is_set = len(logs) > 1

    def _start(self, log: LogFile, tid: int, time: int) -> Lines:
        self.stamps.append(stamps := Stamps())
        stamps.latest = time
        return Lines(log, self._sink, Threads(tid), stamps, self._loop)

    def lines(self) -> Iterator[list[Line]]:
        if not self.is_set:
            return self._start(self._logs[0], first_thread(self._logs[0]), 0).read()
        logs = by_thread(self._logs)
        return merged(logs, lambda tid, time: self._start(logs[tid], tid, time))

    def timing(self, calendar: Calendar) -> tuple[Timing, Callable[[int, int], int] | None]:
        """And what makes an event's time from its id and its line's time. The first lines settle both."""
        style = self.stamps[0].style
        if style == Style.ABSOLUTE:
            return Timing.TRUE, None
        if style == Style.OF_DAY:
            return calendar.for_times_of_day, (lambda _, time: calendar.after_midnight(time)) if calendar.day else None
        if style == Style.RELATIVE and not self.is_set:
            return Timing.RELATIVE, None
        return Timing.NONE, lambda id, _: id * _MICROSECOND


def read(logs: list[LogFile], sink: Sink, calendar: Calendar, in_c: bool = True) -> None:
    """The trace is the same with and without the loop in C."""
    sink.header.imported = "strace"
    for fd, name in enumerate(STANDARD_NAMES):
        sink.note(Inherited(fd, name, os.O_WRONLY if fd else os.O_RDONLY, NO_STAT, fd))
    is_set = len(logs) > 1
    processes = Processes(sink, in_c and not is_set, *attached_threads(logs[0]))
    reading, timing = _Reading(logs, sink, SharedLoop() if in_c and is_set else processes.loop), None
    for lines in reading.lines():
        if lines and timing is None:
            timing, processes.true_time = reading.timing(calendar)
            processes.namespaces.is_ordered = not reading.is_set or reading.stamps[0].is_exact
            if first := reading.stamps[0].first:  # a log may start in the middle of a line
                reading.stamps[0].strays += sum(not line[1] for line in lines)
                lines = [(id, time or first, took, tid, call) for id, time, took, tid, call in lines]
        processes.add(lines)
    if timing is None:
        return
    sink.header.timing = timing.value
    processes.finish()
    sink.header.lacks += ["overlaps"] * (reading.is_set and "overlaps" not in sink.header.lacks)
    if not processes.namespaces.is_ordered:
        sink.header.lacks.append("order")
        text = (
            "the files have no exact times, so the order between their processes and threads is not known (strace -ttt)"
        )
        sink.gap("order", text, 1, OPEN_END)
    if timing != Timing.NONE and (strays := sum(stamps.strays for stamps in reading.stamps)):
        sink.gap("times", f"{count(strays, 'line')} had no time of the log's kind, and took a neighbour's", 1, OPEN_END)
