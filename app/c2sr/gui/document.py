"""A trace with all that the window works out in advance. It is built off the UI thread and then only read."""

import hashlib

import numpy as np

from c2sr.gui.outline import Outline
from c2sr.index.columns import Columns
from c2sr.model.builder import build
from c2sr.model.entities import Event
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace

_DAY = 86_400 * 10**9
_HASH_STEP = 4 << 20
_OVERVIEW_BINS = 400


class Document:
    def __init__(self, path: str, progress: Progress) -> None:
        self.path = path
        self.trace = Trace.open(path, lambda share: progress(0.3 * share))
        self.model = build(self.trace, lambda share: progress(0.3 + 0.5 * share))
        self.columns = Columns(self.model)
        self.outline = Outline(self.columns, lambda share: progress(0.9 + 0.1 * share))
        times = np.maximum(self.columns.time, 0)
        first = int(times.min()) if len(times) else self.model.header.started
        # Floats cannot hold nanoseconds since 1970. Since midnight they can, and round times stay round.
        self.origin = first - first % _DAY
        self.times = (times - self.origin).astype(np.float64)
        self.first, self.last = float(first - self.origin), float(self.times.max(initial=first - self.origin))
        self.density = np.histogram(self.times - self.first, _OVERVIEW_BINS, (0, max(self.last - self.first, 1)))[0]

    def row_of(self, id: int) -> int:
        """Of the first event with at least this id, or else of the last."""
        return min(self.model.row_of(id), len(self.times) - 1)

    def time_of(self, event: Event) -> float:
        return float(self.times[self.row_of(event.id)])

    def sha256(self, progress: Progress) -> str:
        """As `Trace.sha256`, but it can be cancelled."""
        digest = hashlib.sha256()
        for offset in range(0, self.trace.size, _HASH_STEP):
            progress(offset / self.trace.size)
            digest.update(self.trace.read(offset, _HASH_STEP))
        return digest.hexdigest()
