"""What every format is written from: the trace, the chosen events, and the list of what is left out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from c2sr.errors import Error
from c2sr.export.scope import Scope
from c2sr.export.times import Times
from c2sr.index.columns import Column, Mask, rows_in
from c2sr.index.filter import Filter
from c2sr.index.library import Library
from c2sr.index.traffic import Traffic
from c2sr.model.entities import Resource
from c2sr.text import count, printable
from c2sr.trace.entries import OPEN_END
from c2sr.trace.frames import Progress
from c2sr.version import __version__

Tell = Callable[[str], None]  # is told what is being done, and may raise Cancelled
TOOL = f"c2sr {__version__}"
_LISTED_GAPS, _LISTED_REASONS = 1000, 20


def gap_line(gap: dict[str, Any]) -> str:
    return f"Gap from event {gap['first']} to {'the end' if gap['last'] is None else gap['last']}: {gap['message']}"


class Source:
    def __init__(self, library: Library, traffic: Traffic, scope: Scope, tell: Tell) -> None:
        self.library, self.traffic, self.scope, self.tell = library, traffic, scope, tell
        self.model, self.index = library.model, library.model.index
        self.times = Times(library)
        self._said: list[str] = []
        self._counted = Counter[tuple[str, str]]()
        self.mask = self._choose()

    def _choose(self) -> Mask | None:
        model, (text, begin, end) = self.model, self.scope
        if not text and begin is None and end is None:
            return None
        first = 0 if begin is None else model.row_of(model.event(begin).id)
        last = len(self.index) if end is None else model.row_of(model.event(end).id)
        if last < first:
            raise Error(f"SEND (event {end}) comes before SBEGIN (event {begin})")
        test = Filter(text or "")
        mask = test.apply(model.columns, self.stage("Filtering"), self.library.excerpts, lambda: self.traffic).copy()
        mask[:first] = mask[last + 1 :] = False
        if test.account and test.account.unread:
            self.say(f"the filter may have missed events: {test.account}")
        if not mask.any():
            raise Error(f"there is nothing to export: none of the trace's events is among {self.scope}")
        return mask

    @property
    def size(self) -> int:
        return len(self.index) if self.mask is None else int(np.count_nonzero(self.mask))

    def rows(self) -> Iterable[int]:
        return range(len(self.index)) if self.mask is None else rows_in(self.mask)

    def rows_of(self, resource: Resource) -> Column:
        """The chosen ones."""
        own = self.library.rows_of(resource)
        return own if self.mask is None else own[self.mask[own]]

    def has(self, id: int) -> bool:
        return self.mask is None or ((row := self.model.row_of(id)) < len(self.mask) and bool(self.mask[row]))

    def stage(self, doing: str) -> Progress:
        """A step may report 0 only to give way."""
        highest = 0

        def report(share: float) -> None:
            nonlocal highest
            highest = max(highest, int(100 * share))
            self.tell(f"{doing}, {highest}%")

        report(0)
        return report

    def say(self, caveat: str) -> None:
        self._said.append(printable(caveat))

    def note(self, noun: str, what: str, times: int = 1) -> None:
        """Counts towards a caveat such as "3 connections left out: …"."""
        if (noun, what) not in self._counted and len(self._counted) >= _LISTED_REASONS:
            what = "not there in full, for other reasons"
        if times:
            self._counted[noun, what] += times

    def _of_the_trace(self) -> Iterator[str]:
        if self.index.flaw:
            yield f"the trace is not complete: {self.index.flaw}"
        if gaps := self.model.gaps:
            yield f"the trace has {count(len(gaps), 'gap')}, in which more may have happened; `c2sr info` lists them"
        if logged := self.model.header.imported:
            yield f"the trace was imported from a log ({logged}), and has only what that kept"
        if self.model.header.attempt:
            yield "the trace is of a reconstruction, not of the incident"
        if altered := self.model.header.altered:
            yield f"the trace was altered: {'; '.join(altered.splitlines())}"
        for each in self.index.trace.derivations:
            yield f"the trace was made by `c2sr {each.operation}` from one with the SHA-256 {each.parent}"

    def caveats(self) -> list[str]:
        counted = [f"{count(times, noun)} {what}" for (noun, what), times in self._counted.items()]
        return list(dict.fromkeys(map(printable, [*self._said, *counted, *self._of_the_trace()])))

    def gaps(self) -> list[dict[str, Any]]:
        return [
            {
                "kind": printable(gap.kind),
                "message": printable(gap.message),
                "first": gap.first,
                "last": None if gap.last == OPEN_END else gap.last,
                "pid": gap.pid or None,
            }
            for gap in self.model.gaps
        ]

    def origin(self) -> dict[str, Any]:
        """For a format with room for values. Ask once all that is left out is known."""
        return {
            "tool": TOOL,
            "trace_sha256": self.index.trace.sha256,
            "scope": str(self.scope),
            "caveats": self.caveats(),
            "gaps": self.gaps(),
        }

    def origin_lines(self, with_gaps: bool = True) -> list[str]:
        """The same for one with room for text."""
        lines = [f"Exported by {TOOL}: {self.scope}. The trace's SHA-256 is {self.index.trace.sha256}."]
        lines += [f"Caveat: {caveat}" for caveat in self.caveats()]
        lines += map(gap_line, (gaps := self.gaps() * with_gaps)[:_LISTED_GAPS])
        return lines + [f"And {len(gaps) - _LISTED_GAPS:,} more gaps"] * (len(gaps) > _LISTED_GAPS)
