"""Searches the bytes that calls moved, as far as the rows and the records tell them, in one sweep over the frames."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from c2sr.index import rows
from c2sr.index.bulk import Bulk
from c2sr.index.columns import IndexColumns, Mask, rows_in, where
from c2sr.index.search.hits import Hit, Needle, Where
from c2sr.index.search.runs import Run
from c2sr.index.search.stored import StoredFiles
from c2sr.index.search.tally import Tally
from c2sr.model.entities import Kind
from c2sr.syscalls.table import SYSCALLS, Family
from c2sr.trace.frames import Progress

_STEP = 4 << 20
_KEPT_SLICES = 1 << 16
_ENDLESS = 1 << 63
_SEVERAL = [call.number for call in SYSCALLS if "messages" in call.positions]


def _numbers(*families: Family) -> list[int]:
    return [call.number for call in SYSCALLS if call.family in families]


class MovedBytes:
    """What it cannot settle is left to the model: `unsettled` has those rows afterwards."""

    def __init__(self, columns: IndexColumns, needle: Needle, tally: Tally, stored: StoredFiles) -> None:
        self._columns, self._needle, self._tally, self._stored = columns, needle, tally, stored
        self._index, self._bulk = columns.index, Bulk(columns.index)
        self._form = columns.form & rows.DATA
        self._takes = columns.calls(_numbers(Family.READ, Family.RECEIVE, Family.RANDOM, Family.LIST))
        self._streams: dict[int, Run] = {}
        self._files: dict[tuple[int, int | None], Run] = {}  # by resource, and for reads by process
        self._sizes = dict(stored.sizes)
        self._seamed: set[int] = set()  # files in which a match may lie across the edge of a run
        self._wait: Callable[[], None] = lambda: None
        self._telling_parts = lru_cache(_KEPT_SLICES)(self._find_telling_parts)
        self.unsettled: Mask = np.zeros(len(columns), np.bool_)

    def _of(self, resources: Iterable[int]) -> Mask:
        table = np.zeros(len(self._columns.resources) + 1, np.bool_)
        table[list(resources)] = True
        table[-1] = False
        return where(table, self._columns.resource)

    def _set_aside(self, progress: Progress) -> Mask:
        """Notes the rows that only the model can place, with the rest of their streams. Returns those to sweep."""
        columns, form = self._columns, self._columns.form
        speaks = form & rows.MESSAGE != 0
        # A plain read that refers to a file says nothing that the file's own versions do not.
        refers = (self._form != rows.LOGGED) & self._takes & (form & (rows.MESSAGE | rows.TOLD) == 0)
        wanted = (self._form != 0) & ~refers
        odd = wanted & (self._form == rows.ELSEWHERE)
        for row in rows_in(odd):
            progress(0)
            odd[row] = self._bulk.plain_pieces(row) is None
        self.unsettled |= odd
        odd = (odd | (form & rows.PEEKED != 0)) & speaks
        if odd.any():
            # Such a call may have spoken in any conversation of its source, or with any peer of its socket.
            whole = {s for s in np.unique(columns.source[odd]).tolist() if s >= 0}
            several = np.unique(columns.resource[odd & columns.calls(_SEVERAL)]).tolist()
            schemes = {columns.resources[each].name.partition(":")[0] for each in several if each >= 0}
            whole |= {r.index for r in columns.resources if r.name.partition(":")[0] in schemes}
            near = np.flatnonzero(speaks & self._of(np.unique(columns.resource[odd]).tolist()))
            talks = columns.resource[near].astype(np.int64) << 32 | columns.conversation[near].astype(np.uint32)
            self.unsettled[near[np.isin(talks, talks[odd[near]])]] = True
            self.unsettled |= speaks & self._of(whole)
        swept: Mask = wanted & ~self.unsettled
        return swept

    def search(self, progress: Progress) -> None:
        columns, tally = self._columns, self._tally
        wanted = self._set_aside(progress)
        # A file that came under another name may hold anything.
        renamed = columns.resource[columns.calls(_numbers(Family.CHANGE)) & (columns.source >= 0)]
        self._sizes.update(dict.fromkeys(renamed.tolist(), _ENDLESS))
        offsets, contents = (np.asarray(self._index.columns[name]) for name in ("offset", "content"))
        read = columns.form, columns.resource, columns.conversation, columns.result, self._takes, offsets, contents
        parts: Iterable[tuple[int, bytes]]
        streams, needle = self._streams, self._needle
        for batch, logged in self._bulk.batches(wanted):
            self._wait = partial(progress, batch[0] / len(columns))
            self._wait()
            tally.spend(sum(map(len, logged)))
            facts = zip(batch.tolist(), logged, *(column[batch].tolist() for column in read), strict=True)
            for row, data, form, resource, talk, size, takes, offset, content in facts:
                if form & rows.DATA == rows.ELSEWHERE:
                    data = b"".join(self._bulk.plain_pieces(row) or ())
                    tally.spend(size := len(data))
                if form & rows.DATA == rows.STORED:
                    parts = self._telling_parts(content, offset, size)
                else:
                    tally.coverage.unknown += size - len(data)
                    parts = ((0, data),) if len(data) <= _STEP else _steps(data)
                if not form & rows.MESSAGE:
                    self._take_other(row, resource, takes, offset if form & rows.OFFSET else None, parts)
                    continue
                key = (resource << 32 | talk) << 1 | takes
                if (run := streams.get(key)) is None:
                    run = streams[key] = Run(needle)
                position = run.end
                for start, part in parts:
                    for found in run.feed(position + start, part):
                        tally.add(Hit(row, resource, Where.RECEIVED if takes else Where.SENT, talk, found))
                if run.end != position + size:
                    run.feed(position + size, b"")
        self._seamed.update(key[0] for key, run in self._files.items() if run.tail and needle.may_go_on_after(run.tail))
        if self._seamed:
            self.unsettled |= self._of(self._seamed) & (self._form == rows.LOGGED) & (columns.form & rows.OFFSET != 0)

    def _find_telling_parts(self, content: int, offset: int, size: int) -> Sequence[tuple[int, bytes]]:
        """Of a stored file's bytes that a call passed on: the two ends, and what lies round the matches in it."""
        blob, margin = self._index.blob(content), self._needle.margin
        known = min(size, blob.size - offset) if blob else 0
        if blob is None or known <= 0:
            return ()
        matches = self._stored.matches(blob, self._wait)
        first, end = (bisect_left(matches, at, key=lambda f: f.offset) for at in (offset - margin, offset + known))
        spans: list[list[int]] = []
        for middle in (0, *(found.offset - offset for found in matches[first:end]), known):
            low, high = max(middle - margin, 0), min(max(middle, 0) + 2 * margin, known)
            if spans and low <= spans[-1][1]:
                spans[-1][1] = high
            else:
                spans.append([low, high])
        self._tally.spend(sum(high - low for low, high in spans))
        return [(low, blob.read(offset + low, high - low)) for low, high in spans]

    def _take_other(
        self, row: int, resource: int, takes: bool, offset: int | None, parts: Iterable[tuple[int, bytes]]
    ) -> None:
        """A file's bytes, or some that have no place, such as random ones or a folder's entries."""
        needle, tables = self._needle, self._index.tables
        in_file = offset is not None and resource >= 0 and tables.resources[resource].kind == Kind.RANDOM_ACCESS
        key = resource, tables.actors[self._index.columns["actor"][row]].process if takes else None
        run = (self._files.get(key) or self._files.setdefault(key, Run(needle))) if in_file else Run(needle)
        for start, part in parts:
            position = start + (offset or 0)
            if in_file and part and self._has_seam(run, resource, takes, position, part):
                self._seamed.add(resource)
            for found in run.feed(position, part) if part else ():
                self._tally.add(Hit(row, resource, Where.READ if takes else Where.WRITTEN, None, found), in_file)

    def _has_seam(self, run: Run, resource: int, takes: bool, position: int, data: bytes) -> bool:
        """Whether these bytes, or the run that they break off, could form a match with what else the file holds."""
        needle, end, size = self._needle, position + len(data), self._sizes.get(resource, 0)
        if end > size:
            self._sizes[resource] = end
        if position != run.end and run.tail and needle.may_go_on_after(run.tail):
            return True
        if position != run.end and position and needle.may_begin_before(data):
            return True
        return not takes and end < size and needle.may_go_on_after(data)


def _steps(data: bytes) -> Iterator[tuple[int, bytes]]:
    """So that other threads get their turn."""
    return ((start, data[start : start + _STEP]) for start in range(0, len(data), _STEP))
