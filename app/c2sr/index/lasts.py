"""What changed files held last. In a large trace, a file that was only written through is put together from its rows,
since a pass would take each of a log's million lines through the model."""

import os
import stat
from collections.abc import Collection
from functools import cached_property

import numpy as np

from c2sr.index import focus
from c2sr.index import rows as forms
from c2sr.index.bulk import Bulk
from c2sr.index.library import Library
from c2sr.model.content import Content
from c2sr.model.contents import held
from c2sr.model.entities import Resource
from c2sr.model.model import Model
from c2sr.model.names import open_flags
from c2sr.syscalls.table import BY_NAME, Family
from c2sr.trace.entries import Snapshot
from c2sr.trace.frames import Progress
from c2sr.trace.records import Flag

_MAX_OTHER_CALLS, _MAX_BYTES = 200, 1 << 30
_WRITES = [call.number for call in BY_NAME.values() if call.family == Family.WRITE]
_IDLE = ("close", "fcntl", "dup", "dup2", "dup3", "lseek", "fsync", "fdatasync", "flock", "fchmod", "fchown")
_NO_FILES = (stat.S_IFDIR, stat.S_IFLNK, stat.S_IFSOCK, stat.S_IFIFO)
_QUICK_RECORDS = 50_000  # up to here, the whole model is quicker than a pass
_FROM_ROWS = 20  # files, those with the most events


def _in_model(model: Model, name: str) -> Content | None:
    found = held(model, model.resource(name))
    return found.node.history.at(found.event) if found and found.node.history else None


class _Rows:
    def __init__(self, library: Library, progress: Progress) -> None:
        self._library, self._model, self._progress = library, library.model, progress

    @cached_property
    def _snapshots(self) -> list[Snapshot]:
        return self._model.index.trace.peek_at(Snapshot)

    def _start(self, others: list[int], last: int) -> Content | None:
        """What the file held at its one open, if nothing else happened to it but its deletion in the end."""
        (opened, *rest), model = map(self._model.at, others), self._model
        if opened.family != Family.OPEN or (status := opened.record.stat()) is None:
            return None
        for event in rest:
            is_last = event.call.name.startswith("unlink") and model.row_of(event.id) > last
            if not (
                event.call.name in _IDLE or is_last or (event.family == Family.STAT and event.id < model.at(last).id)
            ):
                return None
        if opened.record.flags & Flag.CREATED or open_flags(opened) & os.O_TRUNC:
            return Content()
        own = [each for each in self._snapshots if each.stat.identity == status.identity]
        if len(own) == 1 and own[0].event == opened.id and own[0].size == status.size:
            blob = model.index.trace.blob(own[0].chunks, own[0].size)
            return Content.of(blob).without(own[0].removed) if blob else None
        return None if own else Content(status.size)

    def content(self, resource: Resource) -> Content | None:
        """None unless each write went on where the last had ended, and found the file as that had left it."""
        columns, index, own = self._model.columns, self._model.index, self._library.rows_of(resource)
        own = own[columns.result[own] >= 0]
        is_write = np.isin(columns.call[own], _WRITES)
        writes, others = own[is_write & (columns.result[own] > 0)], own[~is_write]
        if (
            not 0 < len(others) <= _MAX_OTHER_CALLS
            or (start := self._start(others.tolist(), int(writes.max(initial=others[0])))) is None
        ):
            return None
        sizes, offsets = columns.result[writes].astype(np.int64), np.asarray(index.columns["offset"])[writes]
        is_plain = columns.form[writes] & (forms.DATA | forms.OFFSET) == forms.LOGGED | forms.OFFSET
        if not is_plain.all() or sizes.sum() > _MAX_BYTES or (offsets != start.size + np.cumsum(sizes) - sizes).any():
            return None
        among, bulk = np.zeros(len(columns), np.bool_), Bulk(index)
        among[writes] = True
        for batch, logged in bulk.batches(among):
            self._progress(0)
            if len(data := b"".join(logged)) != columns.result[batch].sum(dtype=np.int64) or bulk.any_flag(
                batch, Flag.FRESH
            ):
                return None
            start.put(start.size, Content.of(data))
        return start


def last_contents(library: Library, names: Collection[str], progress: Progress) -> dict[str, Content | None]:
    """Deleted or not. None for what is no regular file."""
    found: dict[str, Content | None] = {}
    trace = library.model.index.trace
    is_quick = library.is_small and (trace.records <= _QUICK_RECORDS or bool(trace.derivations))
    if not is_quick:
        rows, tables = _Rows(library, progress), library.model.index.tables
        busiest = sorted(map(library.model.resource, names), key=lambda r: -tables.resources[r.index].events)
        found = {r.name: content for r in busiest[:_FROM_ROWS] if (content := rows.content(r)) is not None}
        others = (name for name in names if tables.resources[library.model.resource(name).index].type in _NO_FILES)
        found |= dict.fromkeys(others)
    if rest := [name for name in names if name not in found]:
        model = library.whole(progress) if is_quick else focus.files(library.model.index, rest, progress)
        found |= {name: _in_model(model, name) for name in rest}
    return found
