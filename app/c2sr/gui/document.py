"""A trace with all that the window works out in advance. It is built off the UI thread and then only read."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from c2sr.errors import Error
from c2sr.gui import garbage
from c2sr.gui.outline import Outline
from c2sr.index.index import Index
from c2sr.index.library import Library
from c2sr.index.order import Order
from c2sr.index.skeleton import Skeleton
from c2sr.index.traffic import Traffic
from c2sr.model.entities import Event
from c2sr.reconstruct.scene import choose_scene
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace

_DAY = 86_400 * 10**9
_HASH_STEP = 4 << 20
_QUICK_RECORDS, _QUICK_BYTES = 100_000, 64 << 20


class Document:
    @garbage.paused()
    def __init__(self, path: str, progress: Progress) -> None:
        self.path = path
        trace = self.trace = Trace.open(path, lambda share: progress(0.05 * share), lazy=True)
        # Otherwise an event's record may lie in a frame that must first be unpacked, which is work for a job.
        self.is_quick = trace.records <= _QUICK_RECORDS and trace.unpacked <= _QUICK_BYTES
        self.index = Index(trace, lambda share: progress(0.05 + 0.9 * share), apart=not self.is_quick)
        with ThreadPoolExecutor(1) as beside:
            ordering = beside.submit(Order, self.index)
            self.model = Skeleton(self.index)
            self.outline = Outline(self.model, ordering.result)
        self.columns, self.sources = self.model.columns, trace.sources
        order = self.order = ordering.result()
        with suppress(Error):
            choose_scene(self.model)  # which may have to find a process's events, and remembers them
        progress(1)
        self.library = Library(self.model, order, garbage.keep_all)
        self.traffic = Traffic(self.library)
        first = int(order.times[0]) if len(order.times) else max(self.model.header.started, 0)
        # Floats cannot hold nanoseconds since 1970. Since midnight they can, and round times stay round.
        self.origin = first - first % _DAY
        self.first = float(first - self.origin)
        self.last = float(int(order.times[-1]) - self.origin) if len(order.times) else self.first

    def row_of(self, id: int) -> int:
        """Of the first event with at least this id, or else of the last."""
        return min(self.model.row_of(id), len(self.index) - 1)

    def time_of(self, event: Event) -> float:
        """From `origin`."""
        return float(max(event.time, 0) - self.origin)

    def ranks_at(self, times: np.ndarray) -> np.ndarray:
        """How many events lie before each of these times from `origin`."""
        room = float((1 << 63) - 2048 - self.origin)
        moments = np.ceil(np.clip(times, -self.origin, room)).astype(np.int64) + self.origin
        return np.asarray(np.searchsorted(self.order.times, moments), np.int32)

    def sha256(self, progress: Progress) -> str:
        """As `Trace.sha256`, but it can be cancelled."""
        digest = hashlib.sha256()
        for offset in range(0, self.trace.size, _HASH_STEP):
            progress(offset / self.trace.size)
            digest.update(self.trace.read(offset, _HASH_STEP))
        return digest.hexdigest()
