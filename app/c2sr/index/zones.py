"""A timing-dependent resource's zones, worked out one at a time from the index."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from c2sr.index.columns import Column, Mask
from c2sr.index.skeleton import Skeleton
from c2sr.model.entities import Event, Kind, Zone
from c2sr.model.timelines import ended, is_anchor, is_timing, timing_value
from c2sr.syscalls.table import Family

_FIRST_REACH = 256


class Zones(Sequence[Zone]):
    def __init__(self, model: Skeleton, rows: Column) -> None:
        self._model, self.rows = model, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, number: Any) -> Any:
        event = self._model.at(row := int(self.rows[number]))
        anchor, value = self._anchor(event, row), timing_value(event)
        return Zone(event, anchor, event.time - ended(anchor), 0 if value is None else value)

    @cached_property
    def _may_anchor(self) -> Mask:
        """By resource. The last place is for none."""
        return np.array([*(resource.kind != Kind.TIMING for resource in self._model.resources), False])

    def _anchor(self, event: Event, row: int) -> Event:
        """The thread's last anchor. Before the first, it is the thread's clone, or else its first timing call."""
        model, thread = self._model, event.thread
        columns, actors = model.columns, model.columns.actor
        own = np.array([(a.process, a.tid) == (thread.process.index, thread.tid) for a in model.index.tables.actors])
        end, reach, earliest = row, _FIRST_REACH, row
        while end > 0:
            start = max(end - reach, 0)
            found = np.flatnonzero(own[actors[start:end]]) + start
            earliest = int(found[0]) if len(found) else earliest
            for candidate in found[self._may_anchor[columns.resource[found]]][::-1].data:
                if is_anchor(model.at(candidate)):
                    return model.at(candidate)
            end, reach = start, 8 * reach
        for candidate in np.flatnonzero(columns.result[:earliest] == thread.tid)[::-1].data:
            if model.at(candidate).family == Family.CLONE:
                return model.at(candidate)
        mine = map(model.at, (np.flatnonzero(own[actors[earliest : row + 1]]) + earliest).data)
        return next((first for first in mine if first.succeeded and is_timing(first)), event)
