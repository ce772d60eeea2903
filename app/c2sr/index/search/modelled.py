"""Searches what only the model can place: copies between files, bytes that were peeked at, writes out of order."""

import contextlib
from collections.abc import Iterator

import numpy as np

from c2sr.index.indexer import Focus, Pass, run_passes
from c2sr.index.memory import zeros
from c2sr.index.mirror import FileKey
from c2sr.index.search.hits import Coverage, Found, Hit, Needle, Where
from c2sr.index.search.runs import Run
from c2sr.index.search.tally import Full, Tally
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event
from c2sr.syscalls.table import Family
from c2sr.text import decode
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace
from c2sr.trace.records import Flag

_TAKES = (Family.READ, Family.RECEIVE, Family.RANDOM, Family.LIST)


class _Searching(Focus):
    def __init__(self, trace: Trace, needle: Needle, limit: int, rows: memoryview, names: set[str]) -> None:
        self.wanted = self._rows = rows
        self._needle, self._names = needle, names
        self._runs: dict[tuple[Conversation, bool], Run] = {}
        self.hits: list[tuple[Hit, bool]] = []
        self.tally = Tally(Coverage(limit), trace.size, lambda hit: self.hits.append((hit, self._in_file)))
        self._in_file = False

    def watches(self, file: FileKey) -> bool:
        """A guess, which mostly spares a second pass."""
        return decode(file[1]) in self._names

    def take(self, done: Pass, row: int, event: Event) -> None:
        if not self._rows[row] or event.data is None or self.tally.coverage.is_cut:
            return
        if event.record.flags & Flag.REFERS:
            done.require(event.source_node or event.node)
        with contextlib.suppress(Full):
            self._search(done, row, event, event.data)

    def _search(self, done: Pass, row: int, event: Event, data: Content) -> None:
        tally, resource = self.tally, event.resource.index if event.resource else -1
        if not event.record.flags & Flag.REFERS or event.family == Family.TRANSFER:
            tally.coverage.unknown += sum(end - start for start, end in data.unknown())
        self._in_file = False
        for message in event.messages:
            talk, where = message.conversation, Where.SENT if message.sent else Where.RECEIVED
            run = self._runs.setdefault((talk, message.sent), Run(self._needle))
            run = run.copy() if message.peeked else run
            for found in run.feed_content(message.position, message.data, tally.spend):
                tally.add(Hit(row, talk.resource.index, where, talk.number, found))
        history, matches = event.node.history if event.node else None, None
        if history and event.offset is not None:
            done.require(event.node)
            self._in_file, matches = True, self._round(history.current, event.offset, event.offset + data.size)
        elif not event.messages:
            matches = Run(self._needle).feed_content(0, data, tally.spend)
        for found in matches or ():
            where = Where.READ if event.family in _TAKES else Where.WRITTEN
            tally.add(Hit(row, resource, where, None, found), self._in_file)

    def _round(self, content: Content, start: int, end: int) -> Iterator[Found]:
        """The matches in a file that have a byte in this range."""
        margin, size = self._needle.margin, len(self._needle.data)
        low = max(start - margin, 0)
        near = content.slice(low, min(end + margin, content.size))
        for found in Run(self._needle).feed_content(low, near, self.tally.spend) if end > start else ():
            if start - size < found.offset < end:
                yield found


def search_with_the_model(
    trace: Trace, progress: Progress, needle: Needle, limit: int, packed_rows: bytes, names: set[str]
) -> Iterator[tuple[Hit, bool] | Coverage]:
    """Each hit with whether it is in a file, and last the coverage. `names` are the files' without their folders."""
    rows = zeros("B", trace.records, dense=False)
    np.asarray(rows)[np.frombuffer(packed_rows, np.int32)] = 1
    focus = run_passes(trace, lambda: _Searching(trace, needle, limit, rows, names), progress)[1]
    yield from focus.hits
    yield focus.tally.coverage
