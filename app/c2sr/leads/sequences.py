"""Finds where a rule's steps follow each other. It goes backward, since the last step is mostly the rarest."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from c2sr.index.columns import Column, rows_of
from c2sr.index.filter import Filter
from c2sr.index.library import Library
from c2sr.index.traffic import Traffic
from c2sr.leads.flows import Flows
from c2sr.leads.kinship import Kinship
from c2sr.leads.rules import Kin, Rule, Step
from c2sr.trace.frames import Progress

MAX_ENDS = 20_000  # of one rule that are followed back
_MAX_RENAMES = 16
_MAX_TRIES = 400  # for one of them
_RENAMES = "action in {rename, link} and result == 0 and source"


class _Rows:
    """Those that pass one filter, to be looked up by process and resource."""

    def __init__(self, rows: Column, columns: tuple[Column, Column]) -> None:
        self.rows, self._columns = rows, columns
        self._sorted: dict[tuple[bool, bool], tuple[Column, Column]] = {}

    def keys(self, by_process: bool, by_resource: bool) -> Column:
        process, resource = (column[self.rows].astype(np.int64) for column in self._columns)
        return (process * by_process << 32) | (resource + 1) * by_resource

    def last_before(self, row: int, process: int | None, resource: int | None) -> int | None:
        if (by := (process is not None, resource is not None)) not in self._sorted:
            order = np.argsort(keys := self.keys(*by), kind="stable")
            self._sorted[by] = keys[order], self.rows[order]
        keys, rows = self._sorted[by]
        key = (process or 0) << 32 | (0 if resource is None else resource + 1)
        own = rows[keys.searchsorted(key) : keys.searchsorted(key, "right")]
        return int(own[at - 1]) if (at := own.searchsorted(own.dtype.type(row))) else None


class Sequences:
    def __init__(self, library: Library, traffic: Traffic, progress: Progress) -> None:
        self._library, self._traffic, self._progress = library, traffic, progress
        self._columns, self._kinship = library.model.columns, Kinship(library.model)
        self._passed: dict[str, _Rows] = {}
        self.flows = Flows(library, traffic, progress)
        self.shown: set[tuple[int, int]] = set()  # pairs of rows between which bytes were followed
        self._tries = 0
        self.caveats: list[str] = []

    def _rows(self, text: str) -> _Rows:
        if text not in self._passed:
            test, columns = Filter(text), self._columns
            mask = test.apply(columns, lambda _: self._progress(0), self._library.excerpts, lambda: self._traffic)
            self._passed[text] = _Rows(rows_of(mask), (columns.process, columns.resource))
            if test.account and test.account.unread and str(test.account) not in self.caveats:
                self.caveats.append(str(test.account))
        return self._passed[text]

    @cached_property
    def _renames(self) -> _Rows:
        return self._rows(_RENAMES)

    def _names(self, row: int) -> Iterator[tuple[int, int]]:
        """The row's resource, and the names that its file had before, each with the row up to which it had it."""
        resource = int(self._columns.resource[row])
        for _ in range(_MAX_RENAMES if resource >= 0 else 0):
            yield resource, row
            if (renamed := self._renames.last_before(row, None, resource)) is None:
                return
            resource, row = int(self._columns.source[renamed]), renamed

    def _before(self, steps: tuple[Step, ...], row: int) -> list[int] | None:
        """Rows for all of these steps, given that of the last."""
        *earlier, step = steps
        if not earlier:
            return [row]
        process, passed = int(self._columns.process[row]), self._rows(earlier[-1].filter)
        for source in self.flows.reached(row, False, passed.rows) if step.lineage == "backward" else ():
            if chain := self._before(tuple(earlier), source):
                self.shown.add((source, row))
                return [*chain, row]
        processes = [(None, row)] if step.kin == Kin.ANY else self._kinship.sources(process, row, step.kin).items()
        for resource, named in self._names(row) if step.same_resource else [(None, row)]:
            for other, until in processes:
                if (found := passed.last_before(min(named, until), other, resource)) is not None:
                    self._tries += 1
                    if self._tries > _MAX_TRIES:
                        return None
                    if chain := self._before(tuple(earlier), found):
                        return [*chain, row]
        return None

    def _match(self, rule: Rule, row: int) -> list[int] | None:
        self._tries = 0
        return self._before(rule.steps, row)

    def find(self, rule: Rule) -> Iterator[list[int]]:
        """For each process and resource of the last step, the rows of its first match."""
        if not all(len(self._rows(step.filter).rows) for step in reversed(rule.steps)):
            return
        *earlier, last = rule.steps
        followed: set[tuple[int, int]] = set()
        for chain in self._in_order(replace(rule, steps=tuple(earlier))) if last.lineage == "forward" else ():
            for row in self.flows.reached(chain[-1], True, self._rows(last.filter).rows):
                self.shown.add((chain[-1], row))
                followed.add(self._place(row))
                yield [*chain, row]
        yield from (chain for chain in self._in_order(rule) if self._place(chain[-1]) not in followed)

    def _place(self, row: int) -> tuple[int, int]:
        return int(self._columns.process[row]), int(self._columns.resource[row])

    def _in_order(self, rule: Rule) -> Iterator[list[int]]:
        ends = self._rows(rule.steps[-1].filter)
        order = np.argsort(keys := ends.keys(True, True), kind="stable")
        rows, starts = ends.rows[order], np.flatnonzero(np.diff(keys[order], prepend=-1))
        stops, earliest = np.append(starts[1:], len(rows)), np.argsort(rows[starts])
        if len(earliest) > MAX_ENDS:
            self.caveats.append(f"the rule {rule.id} was tried at the first {MAX_ENDS:,} of {len(earliest):,} places")
        for group in earliest[:MAX_ENDS].tolist():
            self._progress(0)
            # What holds for one of these rows holds for the later ones too.
            low, high = int(starts[group]), int(stops[group]) - 1
            if (best := self._match(rule, int(rows[high]))) is None:
                continue
            while low < high:
                if chain := self._match(rule, int(rows[middle := (low + high) // 2])):
                    best, high = chain, middle
                else:
                    low = middle + 1
            yield best
