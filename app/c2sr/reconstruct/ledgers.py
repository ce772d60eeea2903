"""Ticks off recorded transfers as an attempt's calls repeat their bytes, however those are split."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from c2sr.model.content import Content, Range, first_difference
from c2sr.model.entities import Event, Process

EXCERPT_BYTES = 48
CONTEXT_BYTES = 32
_BUCKET_BITS = 16
_MAX_SCANNED = 512


class Difference(NamedTuple):
    offset: int
    expected: bytes  # empty if the recording has nothing there
    actual: bytes
    event: Event | None
    before: bytes = b""  # the same on both sides


def context(data: bytes | Content, at: int, start: int = 0) -> bytes:
    """What comes just before a difference, from `start` on at most."""
    start = max(start, at - CONTEXT_BYTES)
    found = data[start:at] if isinstance(data, bytes) else data.slice(start, at).head()
    return found if len(found) == at - start else b""


@dataclass(slots=True)
class Outcome:
    reproduced: list[Event] = field(default_factory=list)
    reached: Event | None = None  # the recorded call that holds the last byte
    difference: Difference | None = None
    reordered: bool = False  # the bytes were recorded before others that have come already


def _excerpt(content: Content, start: int) -> bytes:
    return content.slice(start, min(content.size, start + EXCERPT_BYTES)).head()


def _mismatch(expected: Content, actual: Content) -> int | None:
    """Of two contents of one size. An unknown byte matches nothing."""
    unknown = [ranges[0][0] for ranges in (expected.unknown(), actual.unknown()) if ranges]
    differing = expected.contradicts(0, actual)
    return min(unknown + ([] if differing is None else [differing]), default=None)


def _without(ranges: list[Range], start: int, end: int) -> list[Range]:
    pieces = ((a, b) for low, high in ranges for a, b in ((low, min(high, start)), (max(low, end), high)))
    return [(a, b) for a, b in pieces if a < b]


@dataclass(slots=True, eq=False)
class _Owed:
    event: Event
    offset: int
    data: Content
    left: list[Range]
    spoiled: bool = False


class RangeLedger:
    """For a file, where a transfer is bytes at an offset."""

    def __init__(self, events: Iterable[Event], overwrites: bool) -> None:
        """With `overwrites`, bytes that come after a later write's can no longer count: the file would differ."""
        self._overwrites = overwrites
        self._buckets: dict[int, deque[_Owed]] = defaultdict(deque)
        for event in events:
            if event.data and event.offset is not None:
                owed = _Owed(event, event.offset, event.data, [(event.offset, event.offset + event.data.size)])
                for bucket in self._span(*owed.left[0]):
                    self._buckets[bucket].append(owed)

    @staticmethod
    def _span(start: int, end: int) -> range:
        return range(start >> _BUCKET_BITS, ((min(end, start + (1 << 31)) - 1) >> _BUCKET_BITS) + 1)

    def pay(self, offset: int, data: Content) -> Outcome:
        if repeated := self._pay_whole(offset, data):
            return Outcome([repeated], repeated)
        outcome = Outcome()
        for bucket in self._span(offset, offset + data.size):
            start, end = max(offset, bucket << _BUCKET_BITS), min(offset + data.size, bucket + 1 << _BUCKET_BITS)
            self._pay_bucket(self._buckets.get(bucket, deque()), [(start, end)], offset, data, outcome)
        return outcome

    def _pay_whole(self, offset: int, data: Content) -> Event | None:
        """The usual case, quickly: the call is exactly the next recorded one."""
        queues = [self._buckets.get(bucket) for bucket in self._span(offset, offset + data.size)]
        owed = queues[0][0] if queues and queues[0] else None
        if owed is None or owed.spoiled or owed.left != [(offset, offset + data.size)] or owed.data.size != data.size:
            return None
        if len(queues) > 2 or not all(queue and queue[0] is owed for queue in queues):
            return None
        if len(expected := owed.data.head()) < data.size or expected != data.head():
            return None
        for queue in filter(None, queues):
            queue.popleft()
        owed.left = []
        return owed.event

    def _pay_bucket(
        self, queue: deque[_Owed], unpaid: list[Range], offset: int, data: Content, outcome: Outcome
    ) -> None:
        passed: list[_Owed] = []
        differences: list[Difference] = []
        finished: list[_Owed] = []
        for owed in queue:
            if not unpaid or len(passed) > _MAX_SCANNED:
                break
            overlaps = [(max(a, c), min(b, d)) for a, b in unpaid for c, d in owed.left if max(a, c) < min(b, d)]
            for start, end in overlaps:
                expected = owed.data.slice(start - owed.offset, end - owed.offset)
                at = _mismatch(expected, data.slice(start - offset, end - offset))
                if at is not None:
                    excerpts = _excerpt(owed.data, start + at - owed.offset), _excerpt(data, start + at - offset)
                    before = context(data, start + at - offset, start - offset)
                    differences.append(Difference(start + at, *excerpts, owed.event, before))
                    passed.append(owed)
                    continue
                for earlier in passed if self._overwrites else ():
                    left = _without(earlier.left, start, end)
                    earlier.left, earlier.spoiled = left, earlier.spoiled or left != earlier.left
                unpaid, owed.left, outcome.reached = (
                    _without(unpaid, start, end),
                    _without(owed.left, start, end),
                    owed.event,
                )
                if not owed.left and not owed.spoiled:
                    outcome.reproduced.append(owed.event)
            if not owed.left:
                finished.append(owed)
        for owed in finished:
            queue.remove(owed)
        if unpaid and outcome.difference is None:
            start, end = unpaid[0]
            beyond = Difference(start, b"", _excerpt(data, start - offset), None)
            outcome.difference = next((d for d in differences if start <= d.offset < end), beyond)


@dataclass(slots=True, eq=False)
class _Due:
    event: Event
    position: int
    data: Content
    done: int = 0

    def take(self, size: int) -> bytes:
        return self.data.slice(self.done, min(self.data.size, self.done + size)).head()


class StreamLedger:
    """For a pipe, a standard stream or a log. Each process has its own place in it, so one out of turn is seen."""

    def __init__(self, transfers: Iterable[tuple[Event, int, Content]]) -> None:
        self._all = deque(_Due(*transfer) for transfer in transfers if transfer[2].size)
        self._of: dict[Process | None, deque[_Due]] = defaultdict(deque)
        for due in self._all:
            self._of[due.event.process].append(due)
        self._end = self._all[-1].position + self._all[-1].data.size if self._all else 0
        self._furthest = 0

    @staticmethod
    def _head(queue: deque[_Due]) -> _Due | None:
        while queue and queue[0].done == queue[0].data.size:
            queue.popleft()
        return queue[0] if queue else None

    def _choose(self, process: Process | None, data: memoryview) -> _Due | None:
        own = self._of[process]
        for due in filter(None, (self._head(own), self._head(self._all))):
            size = min(len(data), due.data.size - due.done)
            if due.take(size) == data[:size]:
                return due
        # After a write that differed or was left out, a later one can still be recognised whole.
        queue = own or self._all
        for skipped, due in enumerate(islice(queue, _MAX_SCANNED)):
            if due.done == 0 and due.data.size == len(data) and due.take(len(data)) == data:
                for missed in islice(queue, skipped):
                    missed.done = missed.data.size if missed.event.process is due.event.process else missed.done
                return due
        return None

    def pay(self, process: Process | None, sent: bytes) -> Outcome:
        outcome, data = Outcome(), memoryview(sent)
        while data and (due := self._choose(process, data)):
            outcome.reordered |= due.position < self._furthest
            self._furthest = max(self._furthest, due.position)
            size = min(len(data), due.data.size - due.done)
            due.done, data, outcome.reached = due.done + size, data[size:], due.event
            if due.done == due.data.size:
                outcome.reproduced.append(due.event)
        if data and (due := self._head(self._of[process]) or self._head(self._all)):
            expected = due.take(len(data))
            at = first_difference(expected, bytes(data[: len(expected)])) or 0
            excerpts = _excerpt(due.data, due.done + at), bytes(data[at : at + EXCERPT_BYTES])
            before = context(sent, len(sent) - len(data) + at)
            outcome.difference = Difference(due.position + due.done + at, *excerpts, due.event, before)
        elif data:
            outcome.difference = Difference(
                self._end, b"", bytes(data[:EXCERPT_BYTES]), None, context(sent, len(sent) - len(data))
            )
        return outcome
