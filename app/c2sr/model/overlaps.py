"""Tells when a log leaves open which of two threads' calls on one file came first."""

from typing import NamedTuple

from c2sr.model.entities import Event, Process, Thread
from c2sr.trace.entries import OPEN_END, Header
from c2sr.trace.logged import AT_MOST, UNTIL
from c2sr.trace.records import Part

_MAX_GENERATIONS = 64
_REMEMBERED = 100_000


class _Use(NamedTuple):
    thread: Thread
    id: int
    last_line: int  # of this call, or of an earlier one that returned later
    end: int | None  # the time by which it was over


def _number(event: Event, index: int) -> int | None:
    data = event.record.part(Part.UNTIL, index) or b""
    return UNTIL.unpack(data)[0] if len(data) == UNTIL.size else None


class Overlaps:
    def __init__(self, header: Header) -> None:
        self._is_marked = "overlaps" not in header.lacks  # a call that others overlap has two lines
        self._last: dict[object, _Use] = {}
        self._reaped: dict[Process, int] = {}

    def note_reaped(self, process: Process, event: Event) -> None:
        self._reaped.setdefault(process, event.id)

    def races(self, event: Event, shared: object) -> bool:
        """With the call before it that used `shared`."""
        first, last = sorted((event.id, _number(event, 0) or event.id))
        before, took = self._last.pop(shared, None), _number(event, AT_MOST)
        if len(self._last) >= _REMEMBERED:
            self._last = dict(list(self._last.items())[_REMEMBERED // 2 :])
        end = None if took is None else event.time + took
        self._last[shared] = _Use(event.thread, event.id, max(last, before.last_line if before else 0), end)
        if before is None or self._is_marked:
            return before is not None and first < before.last_line
        return not ((before.end is not None and before.end <= event.time) or self._leads_to(before, event))

    def _leads_to(self, use: _Use, event: Event) -> bool:
        """By its thread's own order, or through waits and then forks."""
        if use.thread.process is event.process:
            return use.thread is event.thread
        process, forks = event.process, {event.process: OPEN_END}
        while process.parent and process.started and len(forks) < _MAX_GENERATIONS:
            forks[process.parent], process = process.started.id, process.parent
        process, over = use.thread.process, use.id
        for _ in range(_MAX_GENERATIONS):
            if process in forks:
                return over < forks[process]
            if process.parent is None or process not in self._reaped:
                break
            process, over = process.parent, self._reaped[process]
        return False
