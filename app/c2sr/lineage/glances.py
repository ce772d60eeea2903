"""Quick queries for those who only want to know where bytes lead. They run no program, and share one budget."""

import time

from c2sr.errors import NotKnown
from c2sr.index.library import Library
from c2sr.index.traffic import Traffic
from c2sr.lineage.moves import Ledger
from c2sr.lineage.query import Query
from c2sr.lineage.values import Node, Question
from c2sr.trace.frames import Progress


class Glances:
    """`is_cut` says that some were not made, or not to their end."""

    def __init__(self, library: Library, traffic: Traffic, progress: Progress, seconds: float) -> None:
        self._library, self._traffic, self._progress, self._seconds = library, traffic, progress, seconds
        self._ledger: Ledger | None = None
        self.is_cut = False

    def _ask(self, forward: bool, resource: str | None, at: int | None, event: int | None) -> list[Node]:
        if self._seconds <= 0:
            self.is_cut = True
            return []
        self._ledger = self._ledger or Ledger(self._library, lambda _: self._progress(0))
        began = time.monotonic()
        question = Question(forward, resource, at=at, event=event, linkage="decode", seconds=self._seconds)
        try:
            found = Query(self._ledger, self._traffic, question, lambda _: self._progress(0)).answer()
        except NotKnown:
            return []
        finally:
            self._seconds -= time.monotonic() - began
        self.is_cut |= not found.complete
        return found.nodes

    def of_event(self, id: int, forward: bool) -> list[Node]:
        return self._ask(forward, None, None, id)

    def of_file(self, name: str, at: int) -> list[Node]:
        """Backward, from its content after that event."""
        return self._ask(False, name, at, None)
