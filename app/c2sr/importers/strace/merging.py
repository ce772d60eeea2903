"""Puts the files of strace -ff, one for each thread, into one order."""

import heapq
import re
from collections.abc import Callable, Iterator
from itertools import count, pairwise

from c2sr.errors import Error
from c2sr.importers.sources import LogFile
from c2sr.importers.strace.buffers import part
from c2sr.importers.strace.calls import CLONES, MOVING, Call, Line
from c2sr.importers.strace.lines import Lines
from c2sr.importers.strace.threads import children_in
from c2sr.syscalls.table import SYSCALLS, Family
from c2sr.trace.logged import AT_MOST, UNTIL
from c2sr.trace.records import Part

_PID = re.compile(r"\.([1-9]\d{0,6})(?:\.(?:gz|bz2|xz|zst|txt|log))*\Z")
_WAITING = (Family.READ, Family.RECEIVE, Family.ACCEPT, Family.WAIT)
_WAITS = {call.number for call in SYSCALLS if call.family in _WAITING}
_LASTING = _WAITS | MOVING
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
    values, number, flags, payload, result = line[4]
    return *line[:4], Call(values, number, flags, payload + part(Part.UNTIL, UNTIL.pack(took), AT_MOST), result)


def _keyed(lines: Lines) -> Iterator[tuple[int, Line]]:
    """A line has the time at which its call began. One that waits may take what was given until the next began."""
    held: list[Line] = []
    for batch in lines.read():
        is_timed, is_exact, held = lines.stamps.is_on_a_clock, lines.stamps.is_exact, held[-1:] + batch
        for line, following in pairwise(held):
            if (number := line[4].number) not in _LASTING:
                yield line[1] * is_timed, line
                continue
            took = line[2] or max(following[1] - line[1], 0)
            time = line[1] + took * (number in _WAITS)
            yield time * is_timed, _bounded(line, took) if is_exact and number in MOVING else line
    if held:
        yield (held[-1][1] + held[-1][2]) * lines.stamps.is_on_a_clock, held[-1]


def merged(logs: dict[int, LogFile], start: Callable[[int, int], Lines]) -> Iterator[list[Line]]:
    """With new numbers. A file is started, by its thread and the time, when its parent's clone is reached.

    Without times, each child runs to its end first.
    """
    children = {int(tid) for log in logs.values() for text in log.text() for tid in children_in(text)}
    waiting, numbers, ranks = dict.fromkeys(sorted(logs)), count(1), count(0, -1)
    heap: list[tuple[int, int, Line, Iterator[tuple[int, Line]]]] = []

    def begin(tid: int, time: int) -> None:
        del waiting[tid]
        if item := next(source := _keyed(start(tid, time)), None):
            heapq.heappush(heap, (item[0], next(ranks), item[1], source))

    for tid in [tid for tid in reversed(waiting) if tid not in children]:
        begin(tid, 0)
    batch: list[Line] = []
    while heap or waiting:
        if not heap:
            begin(next(iter(waiting)), 0)
            continue
        _, rank, (_, time, took, tid, call), source = heap[0]
        batch.append((next(numbers), time, took, tid, call))
        if item := next(source, None):
            heapq.heapreplace(heap, (item[0], rank, item[1], source))
        else:
            heapq.heappop(heap)
        if call.number in CLONES and call.result in waiting:
            begin(call.result or 0, time)
        if len(batch) >= _BATCH:
            yield batch
            batch = []
    yield batch
