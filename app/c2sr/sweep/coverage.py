"""What a question could not see of one trace. Nothing found is not the same as nothing there."""

from collections.abc import Iterator

import numpy as np

from c2sr.index.columns import EXECS, Datum, IndexColumns, Mask, Reading
from c2sr.index.index import Index
from c2sr.model.content import Content
from c2sr.syscalls.table import BY_NAME, Family
from c2sr.text import count

_LISTED_GAPS = 2
_MOVING = (Family.READ, Family.RECEIVE, Family.WRITE, Family.SEND, Family.TRANSFER)


class WatchedColumns(IndexColumns):
    """They note each call whose bytes a filter asks for and does not get, which the filter passes over in silence."""

    def __init__(self, index: Index) -> None:
        super().__init__(index)
        self._unknown = np.zeros(len(index), np.bool_)

    def moving(self) -> Mask:
        """The calls that read or wrote something."""
        return self.calls(call.number for call in BY_NAME.values() if call.family in _MOVING) & (self.result > 0)

    def data(self, among: Mask, reading: Reading, programs: bool = False) -> Iterator[Datum]:
        lacking = among & self.calls(EXECS if programs else ()) & (self.result == 0)
        if self.index.trace.header.imported:  # a log may have a call without any of its bytes
            lacking |= among & self.moving()
        holed: set[object] = set()
        for row, content, key in super().data(among, reading, programs):
            has_holes = isinstance(content, Content) and not content.complete
            if has_holes and key is not None:
                holed.add(key)  # when it comes again, the bytes may be left out
            lacking[row] = has_holes or key in holed
            yield row, content, key
        self._unknown |= lacking

    def caveats(self) -> list[str]:
        if not self._unknown.any():
            return []
        calls, first = count(int(self._unknown.sum()), "call"), self.id[self._unknown.argmax()]
        return [f"the bytes of {calls} are not all known, first at event {first}"]


def standing_caveats(index: Index) -> list[str]:
    """Those that hold for any question."""
    trace = index.trace
    gaps = [gap for gap in index.tables.gaps if not (index.flaw and gap.message.endswith(index.flaw))]
    found = [f"it is not complete: {index.flaw}"] if index.flaw else []
    if gaps:
        listed = [f"at event {gap.first}, {gap.message}" for gap in gaps[:_LISTED_GAPS]]
        listed += ["`c2sr info` lists all"] * (len(gaps) > _LISTED_GAPS)
        found.append(f"it has {count(len(gaps), 'gap')} ({'; '.join(listed)})")
    found += [f"it was derived from another trace: {stage.detail}" for stage in trace.derivations]
    if trace.header.attempt:
        found.append("it is a reconstruction's attempt, and no recording of a host")
    return found
