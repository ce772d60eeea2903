"""Which processes could have passed something on to another by a certain row: by starting it, or through pipes."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from c2sr.index import rows as forms
from c2sr.index.fields import action_of
from c2sr.index.skeleton import Skeleton
from c2sr.leads.rules import Kin
from c2sr.model.entities import Kind
from c2sr.syscalls.table import BY_NAME

_MAX_KIN = 200
_GIVES = [call.number for call in BY_NAME.values() if action_of(call) == "write"]


class _Use(NamedTuple):
    other: int  # the pipe, or the process
    first: int
    last: int


class Kinship:
    def __init__(self, model: Skeleton) -> None:
        self._model, self._tables, self._columns = model, model.index.tables, model.columns

    @cached_property
    def _pipes(self) -> tuple[dict[int, list[_Use]], dict[int, list[_Use]]]:
        """The pipes that each process read, and the processes that wrote each pipe."""
        columns = self._columns
        is_pipe = [r.kind == Kind.SEQUENTIAL and r.name.startswith(("pipe:", "/")) for r in self._tables.resources]
        is_pipe = [
            pipe and not r.name.startswith("/dev/") for pipe, r in zip(is_pipe, self._tables.resources, strict=True)
        ]
        rows = np.flatnonzero(np.array([*is_pipe, False])[columns.resource] & (columns.form & forms.MESSAGE != 0))
        gives = np.isin(columns.call[rows], _GIVES)
        keys = (columns.resource[rows].astype(np.int64) << 32 | columns.process[rows]) << 1 | gives
        found, firsts = np.unique(keys, return_index=True)
        lasts = len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]
        read, written = defaultdict(list), defaultdict(list)
        for key, first, last in zip(found.tolist(), rows[firsts].tolist(), rows[lasts].tolist(), strict=True):
            pipe, process = divmod(key >> 1, 1 << 32)
            if key & 1:
                written[pipe].append(_Use(process, first, last))
            else:
                read[process].append(_Use(pipe, first, last))
        return read, written

    def sources(self, process: int, row: int, kin: Kin) -> dict[int, int]:
        """Each with the row before which it must have had what it passed on. The nearest come first."""
        found, ahead = {process: row}, [process]
        for taker in ahead:
            before, givers, own = found[taker], list[tuple[int, int]](), self._tables.processes[taker]
            if kin in (Kin.PIPELINE, Kin.DOWNSTREAM):
                read, written = self._pipes
                reads = (use for use in reversed(read.get(taker, ())) if use.first < before)
                writes = ((use, min(before, pipe.last)) for pipe in reads for use in written.get(pipe.other, ()))
                givers += [(use.other, min(use.last, until)) for use, until in writes if use.first < until]
            if kin in (Kin.DESCENDANT, Kin.DOWNSTREAM) and own.parent is not None:
                givers.append((own.parent, min(before, self._model.row_of(own.started or own.first or 0))))
            for giver, until in givers:
                if until > found.get(giver, -1) and len(ahead) < _MAX_KIN:
                    found[giver] = until
                    ahead.append(giver)
        return found
