"""Sorts a directed graph into columns, with its sources on the left. It may have cycles."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

_SWEEPS = 2
_MAX_BENDS = 8000  # beyond them, the longest edges go straight and pass behind whatever is in their way


class Layers(NamedTuple):
    """A slot is a node, or from `nodes` on a place that is kept free for an edge to pass a column."""

    nodes: int
    columns: list[list[int]]  # of slots, from the top
    routes: list[list[int]]  # each edge's slots from left to right, which is backward if it closes a cycle
    column_of: list[int]


def _in_order(nodes: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """So that only an edge that closes a cycle leads back."""
    onward: list[list[int]] = [[] for _ in range(nodes)]
    for source, target in edges:
        onward[source].append(target)
    targets, seen, finished = {target for _, target in edges}, set[int](), list[int]()
    for root in sorted(range(nodes), key=targets.__contains__):
        path = [] if root in seen else [(root, iter(onward[root]))]
        seen.add(root)
        while path:
            if (further := next((each for each in path[-1][1] if each not in seen), None)) is None:
                finished.append(path.pop()[0])
            else:
                seen.add(further)
                path.append((further, iter(onward[further])))
    return finished[::-1]


def neighbours(slots: int, routes: Sequence[Sequence[int]]) -> tuple[list[list[int]], list[list[int]]]:
    """Of each slot, on its left and on its right."""
    before, after = ([list[int]() for _ in range(slots)] for _ in range(2))
    for route in routes:
        for left, right in pairwise(route):
            if left != right:
                before[right].append(left)
                after[left].append(right)
    return before, after


def _columns_of(order: list[int], pairs: list[list[int]]) -> list[int]:
    before, after = neighbours(len(order), pairs)
    column = [0] * len(order)
    for node in order:
        column[node] = max((column[each] + 1 for each in before[node]), default=0)
    for node in reversed(order):  # a source stands next to what it feeds
        if len(after[node]) >= max(len(before[node]), 1):
            column[node] = min(column[each] for each in after[node]) - 1
    return column


def _untangle(columns: list[list[int]], slots: int, routes: list[list[int]]) -> None:
    before, after = neighbours(slots, routes)
    place = {slot: float(at) for column in columns for at, slot in enumerate(column)}
    for sweep, beside in [(columns[::-1], after), (columns, before)] * _SWEEPS:
        for column in sweep:
            means = {s: sum(place[each] for each in beside[s]) / len(beside[s]) for s in column if beside[s]}
            moving = iter(sorted(means, key=means.__getitem__))
            column[:] = [next(moving) if slot in means else slot for slot in column]
            place.update((slot, at) for at, slot in enumerate(column))


def layers_of(nodes: int, edges: Sequence[tuple[int, int]]) -> Layers:
    order = _in_order(nodes, edges)
    rank = {node: at for at, node in enumerate(order)}
    routes = [sorted(edge, key=rank.__getitem__) for edge in edges]
    column_of = _columns_of(order, routes)
    for route in sorted(routes, key=lambda route: column_of[route[1]] - column_of[route[0]]):
        passed = range(column_of[route[0]] + 1, column_of[route[1]])
        if len(column_of) + len(passed) <= nodes + _MAX_BENDS:
            route[1:1] = range(len(column_of), len(column_of) + len(passed))
            column_of += passed
    columns: list[list[int]] = [[] for _ in range(max(column_of, default=-1) + 1)]
    for slot, column in enumerate(column_of):
        columns[column].append(slot)
    _untangle(columns, len(column_of), routes)
    return Layers(nodes, columns, routes, column_of)
