"""Asks lineage whether a step's bytes are those of the step before."""

import numpy as np

from c2sr.index.columns import Column
from c2sr.index.library import Library
from c2sr.index.traffic import Traffic
from c2sr.lineage.glances import Glances
from c2sr.lineage.values import Node
from c2sr.model.entities import Kind
from c2sr.trace.frames import Progress

SECONDS = 5.0  # for all rules


class Flows:
    def __init__(self, library: Library, traffic: Traffic, progress: Progress) -> None:
        self._model, self._glances = library.model, Glances(library, traffic, progress, SECONDS)
        self._nodes: dict[tuple[int, bool], list[Node]] = {}

    @property
    def is_cut(self) -> bool:
        return self._glances.is_cut

    def _ask(self, row: int, forward: bool) -> list[Node]:
        event = self._model.at(row)
        if not forward and event.resource and event.resource.kind == Kind.RANDOM_ACCESS:
            return self._glances.of_file(event.resource.name, event.id)
        return self._glances.of_event(event.id, forward)

    def reached(self, row: int, forward: bool, among: Column) -> list[int]:
        """A row of each place that the row's bytes lead to, the one with most of them first. `among` is rising."""
        if (row, forward) not in self._nodes:
            self._nodes[row, forward] = self._ask(row, forward)
        found = []
        for node in sorted(self._nodes[row, forward], key=lambda node: -node.size):
            rows = np.array([self._model.row_of(id) for id in node.events], among.dtype)
            rows = rows[(among[np.minimum(among.searchsorted(rows), len(among) - 1)] == rows) & (rows != row)]
            found += rows[:1].tolist()
        return found
