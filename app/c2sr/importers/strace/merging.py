"""Puts the files of strace -ff, one for each thread, into one order."""

import heapq
import re
from collections.abc import Callable, Iterator
from itertools import chain, count

from c2sr.errors import Error
from c2sr.importers.sources import LogFile
from c2sr.importers.strace.buffers import part
from c2sr.importers.strace.calls import CLONES, MOVING
from c2sr.importers.strace.lines import Line, Lines
from c2sr.importers.strace.stamps import Style
from c2sr.importers.strace.threads import CHILD
from c2sr.syscalls.table import SYSCALLS, Family
from c2sr.trace.logged import AT_MOST, UNTIL
from c2sr.trace.records import Part

_PID = re.compile(r"\.([1-9]\d{0,6})(?:\.(?:gz|bz2|xz|zst|txt|log))*\Z")
_WAITING = (Family.READ, Family.RECEIVE, Family.ACCEPT, Family.WAIT)
_WAITS = {call.number for call in SYSCALLS if call.family in _WAITING}
_BATCH = 1000


def by_thread(logs: list[LogFile]) -> dict[int, LogFile]:
    found: dict[int, LogFile] = {}
    for log in logs:
        named = _PID.search(log.path)
        if not named or int(named[1]) in found:
            why = "is for the same pid as another" if named else "does not end in a pid"
            raise Error(f"{log.path} {why}, so these are not the files of one strace -ff; import each by itself")
        found[int(named[1])] = log
    return found


def _bounded(line: Line, took: int) -> Line:
    """No line shows that two calls overlapped, so a read or a write says how long it can have taken."""
    call = line[4]
    if call.number not in MOVING:
        return line
    return *line[:4], call._replace(payload=call.payload + part(Part.UNTIL, UNTIL.pack(took), AT_MOST))


def _keyed(lines: Lines) -> Iterator[tuple[int, Line]]:
    """A line has the time at which its call began. One that waits may take what was given until the next began."""
    last: Line | None = None
    for line in chain.from_iterable(lines.read()):
        if last:
            took = last[2] or max(line[1] - last[1], 0)
            yield last[1] + took * (last[4].number in _WAITS), _bounded(last, took) if lines.stamps.is_exact else last
        last = line
    if last:
        yield last[1] + last[2], last


def merged(logs: dict[int, LogFile], start: Callable[[int, int], Lines]) -> Iterator[list[Line]]:
    """With new numbers. A file is started, by its thread and the time, when its parent's clone is reached.

    Without times, each child runs to its end first.
    """
    children = {int(tid) for log in logs.values() for text in log.text() for tid in CHILD.findall(text)}
    waiting, numbers, ranks = dict.fromkeys(sorted(logs)), count(1), count(0, -1)
    heap: list[tuple[int, int, Line, Iterator[tuple[int, Line]], Lines]] = []

    def advance(rank: int, source: Iterator[tuple[int, Line]], lines: Lines) -> None:
        if item := next(source, None):
            is_timed = lines.stamps.style in (Style.ABSOLUTE, Style.OF_DAY)
            heapq.heappush(heap, (item[0] * is_timed, rank, item[1], source, lines))

    def begin(tid: int, time: int) -> None:
        del waiting[tid]
        lines = start(tid, time)
        advance(next(ranks), _keyed(lines), lines)

    for tid in [tid for tid in reversed(waiting) if tid not in children]:
        begin(tid, 0)
    batch: list[Line] = []
    while heap or waiting:
        if not heap:
            begin(next(iter(waiting)), 0)
            continue
        _, rank, (_, time, took, tid, call), source, lines = heapq.heappop(heap)
        batch.append((next(numbers), time, took, tid, call))
        advance(rank, source, lines)
        if call.number in CLONES and call.result in waiting:
            begin(call.result or 0, time)
        if len(batch) >= _BATCH:
            yield batch
            batch = []
    yield batch
