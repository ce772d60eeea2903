"""Goes through all of a trace's streams with TLS taken off, a few conversations at a time."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar, cast

import numpy as np

from c2sr.index import rows
from c2sr.index.columns import BaseColumns, Columns, IndexColumns
from c2sr.index.library import MAX_MESSAGES, Library
from c2sr.index.order import Order
from c2sr.index.skeleton import Skeleton
from c2sr.index.tables import TalkRow
from c2sr.model.entities import Conversation, Kind, Medium, Resource
from c2sr.model.layers import Layers, peel
from c2sr.model.model import Model
from c2sr.text import count
from c2sr.trace.frames import Progress

T = TypeVar("T")
MAX_CONVERSATION_BYTES = 512 << 20  # it is held several times over while it is decoded
_BATCH_BYTES, _BATCH_MESSAGES = 32 << 20, 20_000
_CARRIERS = (Medium.SOCKET, Medium.PIPE, Medium.INHERITED)
_UNPACKED_BYTES, _UNPACKED_PER_BYTE = 2 << 30, 1000
_LISTED_REASONS = 3
_WAIT_SECONDS = 0.05


def unpacked_bytes_limit(file_size: float) -> float:
    return _UNPACKED_BYTES + _UNPACKED_PER_BYTE * file_size


def rising(progress: Progress) -> Progress:
    """So that a step may report 0 only to give way."""
    highest = 0.0

    def report(share: float) -> None:
        nonlocal highest
        progress(highest := max(highest, share))

    return report


class Account:
    """Of the streams that were gone through, and of those among them that hold more than could be read."""

    def __init__(self) -> None:
        self.streams, self.unread = 0, 0
        self._reasons: Counter[str] = Counter()
        self._firsts: dict[str, str] = {}

    def add(self, talk: Conversation, unread: str) -> None:
        self.streams += 1
        if unread:
            self.unread += 1
            if unread in self._reasons or len(self._reasons) < _LISTED_REASONS:
                self._reasons[unread] += 1
                self._firsts.setdefault(unread, f"conversation {talk.number:,} of {talk.resource.title}")

    def __str__(self) -> str:
        words = f"{self.unread:,} of {count(self.streams, 'stream')} could not be read in full"
        listed = [f"{self._firsts[why]}{f' and {n - 1:,} more' * (n > 1)}: {why}" for why, n in self._reasons.items()]
        others = self.unread - self._reasons.total()
        return f"{words} ({'; '.join(listed + [f'{others:,} for other reasons'] * bool(others))})" if listed else words


def _is_wanted(talk: TalkRow | Conversation, sockets_only: bool) -> bool:
    medium_fits = talk.medium == Medium.SOCKET if sockets_only else talk.medium in _CARRIERS
    return medium_fits and bool(talk.sent or talk.received) and not talk.protocol


class Traffic:
    """It may be used from several threads."""

    def __init__(self, source: Library | Model) -> None:
        self._library = source if isinstance(source, Library) else None
        self.model = source.model if isinstance(source, Library) else source
        self.file_size = source.model.index.trace.size if isinstance(source, Library) else source.budget.file_size
        self._kept: dict[object, object] = {}
        self._working: dict[object, threading.Lock] = {}

    @classmethod
    def of(cls, columns: BaseColumns) -> "Traffic":
        if isinstance(columns, Columns):
            return cls(columns.model)
        assert isinstance(columns, IndexColumns)
        return cls(Library(Skeleton(columns.index), Order(columns.index)))

    def once(self, work: Callable[["Traffic", Progress], T], progress: Progress) -> T:
        """What `work` gives is remembered."""
        lock = self._working.setdefault(work, threading.Lock())
        while not lock.acquire(timeout=_WAIT_SECONDS):
            progress(0)
        try:
            if work not in self._kept:
                self._kept[work] = work(self, rising(progress))
            return cast(T, self._kept[work])
        finally:
            lock.release()

    def layers(self, progress: Progress, sockets_only: bool = False, among: set[int] | None = None) -> Iterator[Layers]:
        """Of each conversation that moved bytes, apart from DNS, the kernel's and devices'. `among` has resources."""
        streams = [r for r in self.model.resources if r.kind == Kind.SEQUENTIAL and (among is None or r.index in among)]
        if (library := self._library) is None:
            talks = (talk for resource in streams for talk in resource.conversations)
            yield from (peel(talk, self.model.keys) for talk in talks if _is_wanted(talk, sockets_only))
            return
        wanted: dict[Resource, list[int]] = {}
        untold: set[int] = set()
        report = rising(progress)
        for resource in streams:
            report(0)
            if numbers := [
                n for n, talk in enumerate(library.model.talks(resource), 1) if _is_wanted(talk, sockets_only)
            ]:
                wanted[resource] = numbers
                untold.update(library.untold(resource))
        # One pass for all that the rows cannot tell, where each batch would otherwise take its own.
        share = 0.5 if untold else 0
        library.excerpts(sorted(untold), lambda part: report(share * part))
        total, done = sum(map(len, wanted.values())), 0
        for resource, numbers in wanted.items():
            for batch, limit in _batches(library, resource, numbers):
                for talk in library.conversations(resource, batch, lambda _: report(0), limit=limit):
                    report(share + (1 - share) * (done := done + 1) / total)
                    yield (layers := library.layers(talk))
                    layers.release()

    def conversation(self, resource: Resource, number: int, progress: Progress) -> Layers:
        """As `layers` gave it."""
        if (library := self._library) is None:
            return peel(resource.conversations[number - 1], self.model.keys)
        batch, limit = next(_batches(library, resource, [number]))
        return library.layers(library.conversations(resource, batch, progress, limit=limit)[0])


def _batches(library: Library, resource: Resource, numbers: list[int]) -> Iterator[tuple[list[int], int]]:
    """Each with the most messages that may be read of one conversation."""
    talks, columns, own = library.model.talks(resource), library.model.columns, library.rows_of(resource)
    own = own[columns.form[own] & rows.MESSAGE != 0]
    owners = columns.conversation[own]
    messages = np.bincount(owners[owners > 0], minlength=len(talks) + 1).tolist()
    batch: list[int] = []
    held = calls = 0
    for number in numbers:
        size = talks[number - 1].sent + talks[number - 1].received
        held, calls = held + size, calls + messages[number]
        if batch and (held > _BATCH_BYTES or calls > _BATCH_MESSAGES):
            yield batch, MAX_MESSAGES
            batch, held, calls = [], size, messages[number]
        if size > MAX_CONVERSATION_BYTES:
            ends = np.cumsum(columns.result[own[owners == number]], dtype=np.float64)
            yield [number], min(int(np.searchsorted(ends, MAX_CONVERSATION_BYTES, "right")), MAX_MESSAGES)
            held = calls = 0
        else:
            batch.append(number)
    if batch:
        yield batch, MAX_MESSAGES
