"""Searches the bytes that calls moved, as far as the rows and the records tell them, in one sweep over the frames."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from c2sr.index import rows
from c2sr.index.bulk import Bulk, Rows
from c2sr.index.columns import IndexColumns, Mask, rows_in, where
from c2sr.index.search.hits import Hit, Needle, Where
from c2sr.index.search.runs import Run
from c2sr.index.search.stored import StoredFiles
from c2sr.index.search.tally import Tally
from c2sr.model.entities import Kind
from c2sr.syscalls.table import BY_NAME, SYSCALLS, Family
from c2sr.trace.frames import Progress

_STEP = 4 << 20
_KEPT_SLICES = 1 << 16
_SMALL_BYTES = 512
_ENDLESS = 1 << 63
_SEVERAL = [call.number for call in SYSCALLS if "messages" in call.positions]


Parts = Sequence[tuple[int, bytes]]  # each with its offset


class _Stretch(NamedTuple):
    """The bytes of calls that follow on from each other in one stream or file."""

    resource: int
    conversation: int | None
    takes: bool
    offset: int | None
    rows: list[int]
    sizes: list[int]
    parts: Parts


def _numbers(*families: Family) -> list[int]:
    return [call.number for call in BY_NAME.values() if call.family in families]


class MovedBytes:
    """What it cannot settle is left to the model: `unsettled` has those rows afterwards."""

    def __init__(self, columns: IndexColumns, needle: Needle, tally: Tally, stored: StoredFiles) -> None:
        self._columns, self._needle, self._tally, self._stored = columns, needle, tally, stored
        self._index, self._bulk = columns.index, Bulk(columns.index)
        self._form = columns.form & rows.DATA
        self._offsets, self._contents = (np.asarray(self._index.columns[name]) for name in ("offset", "content"))
        self._takes = columns.calls(_numbers(Family.READ, Family.RECEIVE, Family.RANDOM, Family.LIST))
        self._streams: dict[int, Run] = {}
        self._files: dict[tuple[int, int | None], Run] = {}  # by resource, and for reads by process
        self._sizes = dict(stored.sizes)
        self._seamed: set[int] = set()  # files in which a match may lie across the edge of a run
        self._wait: Callable[[], None] = lambda: None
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
        columns = self._columns
        wanted = self._set_aside(progress)
        # A file that came under another name may hold anything.
        renamed = columns.resource[columns.calls(_numbers(Family.CHANGE)) & (columns.source >= 0)]
        self._sizes.update(dict.fromkeys(renamed.tolist(), _ENDLESS))
        telling_parts = lru_cache(_KEPT_SLICES)(self._telling_parts)
        for batch, logged in self._bulk.batches(wanted):
            self._wait = partial(progress, batch[0] / len(columns))
            self._wait()
            self._tally.spend(sum(map(len, logged)))
            for stretch in self._stretches(batch, logged, telling_parts):
                self._take(stretch)
        needle = self._needle
        self._seamed.update(key[0] for key, run in self._files.items() if run.tail and needle.may_go_on_after(run.tail))
        if self._seamed:
            self.unsettled |= self._of(self._seamed) & (self._form == rows.LOGGED) & (columns.form & rows.OFFSET != 0)

    def _stretches(
        self, batch: Rows, data: list[bytes], telling_parts: Callable[[int, int, int], Parts]
    ) -> Iterator[_Stretch]:
        """Joins the calls that follow on from each other, since one search of many bytes is far quicker than many."""
        columns, forms = self._columns, self._columns.form[batch]
        sizes, offsets = columns.result[batch].astype(np.int64), self._offsets[batch].astype(np.int64)
        broken: dict[int, Parts] = {}
        for at in np.flatnonzero(forms & rows.DATA == rows.ELSEWHERE).tolist():
            data[at] = b"".join(self._bulk.plain_pieces(int(batch[at])) or ())
            sizes[at] = len(data[at])
            self._tally.spend(len(data[at]))
        stored = np.flatnonzero(forms & rows.DATA == rows.STORED)
        slices = (column[stored].tolist() for column in (self._contents[batch], offsets, sizes))
        for at, parts in zip(stored.tolist(), map(telling_parts, *slices), strict=True):
            if len(parts) == 1:
                data[at] = parts[0][1]
            else:
                broken[at] = parts
        lacking = sizes - np.fromiter(map(len, data), np.int64, len(data))
        self._tally.coverage.unknown += int(lacking[forms & rows.DATA == rows.LOGGED].sum())
        speaks, takes, resources = forms & rows.MESSAGE != 0, self._takes[batch], columns.resource[batch]
        joins = (lacking == 0) & (speaks | (~takes & (forms & rows.OFFSET != 0)))
        talks = np.where(speaks, columns.conversation[batch], 0).astype(np.uint32)
        keys = (resources.astype(np.int64) << 32 | talks) << 1 | takes
        order = np.argsort(keys, kind="stable")
        last, this = order[:-1], order[1:]
        goes_on = (keys[last] == keys[this]) & joins[last] & joins[this]
        goes_on &= speaks[this] | (offsets[last] + sizes[last] == offsets[this])
        starts = np.flatnonzero(np.append(True, ~goes_on))
        ends, by_row = np.append(starts[1:], len(order)), np.argsort(order[starts])
        heads = order[starts[by_row]]
        listed, own_rows, own_sizes = order.tolist(), batch[order].tolist(), sizes[order].tolist()
        facts = (column[heads].tolist() for column in (forms, resources, talks, takes, offsets))
        for start, end, form, resource, talk, taken, offset in zip(
            starts[by_row].tolist(), ends[by_row].tolist(), *facts, strict=True
        ):
            place = resource, talk if form & rows.MESSAGE else None, taken
            # Where old bytes are overwritten, each write leaves a version that ends in them.
            step = 1 if not form & rows.MESSAGE and offset < self._sizes.get(resource, 0) else end - start
            for low in range(start, end, step):
                joined = b"".join(map(data.__getitem__, listed[low : low + step]))
                cut = broken.get(listed[low]) or _steps(joined)
                own = own_rows[low : low + step], own_sizes[low : low + step]
                yield _Stretch(*place, offset if form & rows.OFFSET else None, *own, cut)
                offset += len(joined)

    def _take(self, stretch: _Stretch) -> None:
        resource, talk, takes, offset = stretch[:4]
        tables, in_file = self._index.tables, False
        if talk is not None:
            key = (resource << 32 | talk) << 1 | takes
            run = self._streams.get(key) or self._streams.setdefault(key, Run(self._needle))
            where, position = Where.RECEIVED if takes else Where.SENT, run.end
        else:  # a file's bytes, or some that have no place, such as random ones or a folder's entries
            run, where, position = Run(self._needle), Where.READ if takes else Where.WRITTEN, offset or 0
            if (
                in_file := offset is not None
                and resource >= 0
                and tables.resources[resource].kind == Kind.RANDOM_ACCESS
            ):
                reader = tables.actors[self._index.columns["actor"][stretch.rows[0]]].process if takes else None
                run = self._files.setdefault((resource, reader), run)
        ends: list[int] = []
        for start, part in stretch.parts:
            if in_file and self._has_seam(run, resource, takes, position + start, part):
                self._seamed.add(resource)
            for found in run.feed(position + start, part):
                ends, end = ends or list(accumulate(stretch.sizes)), found.offset + len(found.match) - position
                call = bisect_left(ends, end)
                found = found._replace(after=found.after[: ends[call] - end])  # no more than was there by then
                self._tally.add(Hit(stretch.rows[call], resource, where, talk, found), in_file)
        if talk is not None and run.end != (end := position + sum(stretch.sizes)):
            run.feed(end, b"")

    def _telling_parts(self, content: int, offset: int, size: int) -> Parts:
        """Of a stored file's bytes that a call passed on: the two ends, and what lies round the matches in it."""
        blob, margin = self._index.blob(content), self._needle.margin
        known = min(size, blob.size - offset) if blob else 0
        if blob is None or known <= 0:
            return ()
        if known <= _SMALL_BYTES:
            self._tally.spend(known)
            return ((0, blob.read(offset, known)),)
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
        return tuple((low, blob.read(offset + low, high - low)) for low, high in spans)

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


def _steps(data: bytes) -> Parts:
    """So that other threads get their turn."""
    return [(start, data[start : start + _STEP]) for start in range(0, len(data), _STEP)]
