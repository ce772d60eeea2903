"""Contents from a trace too large for the whole model: another pass, which keeps only what one question needs."""

from c2sr.index.indexer import Focus, Pass, run_passes
from c2sr.model.entities import Event
from c2sr.syscalls.table import Family
from c2sr.trace.reader import Trace
from c2sr.trace.records import Flag


class _Events(Focus):
    def __init__(self, wanted: memoryview) -> None:
        self.wanted = self._rows = wanted
        self.found: dict[int, Event] = {}

    def take(self, done: Pass, row: int, event: Event) -> None:
        if self._rows[row]:
            self.found[row] = event
            if event.record.flags & Flag.REFERS or event.family == Family.EXEC:
                done.require(event.source_node or event.node)


def exact_events(trace: Trace, wanted: memoryview) -> dict[int, Event]:
    """By row, with their data and the programs that they ran. `wanted` has a byte for each row."""
    return run_passes(trace, lambda: _Events(wanted))[1].found
