"""Lays an automaton out on a grid, with long chains and wide fans folded."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from c2sr.figures.tree import State, Tree
from c2sr.text import count

_CHAIN_START, _CHAIN_END = 4, 2  # the states that always show
_FAN = 6
_SMALLEST_FOLD = 3
_OPENED_AT_ONCE = 50


@dataclass(frozen=True)
class Fold:
    """Some states of one chain, or some of one state's children with all that follows them."""

    among: Sequence[State] = field(compare=False)
    first: State
    start: int
    end: int
    is_fan: bool

    @property
    def label(self) -> str:
        size = self.end - self.start
        return count(size, "more branch", "more branches") if self.is_fan else count(size, "more state")

    def opening(self) -> Sequence[State]:
        """What a click on it brings out."""
        return self.among[self.start : min(self.end, self.start + _OPENED_AT_ONCE)]


@dataclass(slots=True, eq=False)
class Node:
    shows: State | Fold
    parent: "Node | None"
    row: int
    column: int


class Layout(NamedTuple):
    """Side by side, each branch has a column as wide as its labels. Otherwise each node has a row, and is indented."""

    nodes: list[Node]  # each branch to its end before the next
    rows: int
    columns: int
    side_by_side: bool


def _folded(among: Sequence[State], kept: Iterable[int], is_fan: bool) -> Iterator[State | Fold]:
    at = 0
    for index in [*sorted({index for index in kept if 0 <= index < len(among)}), len(among)]:
        if index - at >= _SMALLEST_FOLD:
            yield Fold(among, among[at], at, index, is_fan)
            at = index
        yield from among[at : index + 1]
        at = index + 1


def _needed(shown: Iterable[State]) -> dict[State, set[int]]:
    """By its first state, each chain that leads to one of these, with the links that must show."""
    links: dict[State, set[int]] = defaultdict(set)
    for state in shown:
        above = state.chain[0].parent
        links[state.chain[0]].add(state.link)
        while above and above.chain[0] not in links:
            links[above.chain[0]] = set()
            above = above.chain[0].parent
    return dict(links)


def lay_out(tree: Tree, shown: Iterable[State] = (), columns: int = 1) -> Layout:
    """No state in `shown` is folded away. Branches stand side by side if they fit into `columns`."""
    needed, nodes = _needed(shown), list[Node]()
    ahead: list[tuple[State | Fold, Node | None]] = [(tree.start, None)]
    leaves = 0
    while ahead:
        first, parent = ahead.pop()
        column, parts = parent.column + 1 if parent else 0, [first]
        if isinstance(first, State):
            size = len(first.chain)
            kept = [*range(_CHAIN_START), *range(size - _CHAIN_END, size), *needed.get(first, ())]
            parts = list(_folded(first.chain, kept, is_fan=False))
        for part in parts:
            nodes.append(parent := Node(part, parent, len(nodes), column))
        children = first.chain[-1].children if isinstance(first, State) else []
        kept = [at for at, child in enumerate(children) if at < _FAN or child in needed]
        ahead += [(part, parent) for part in _folded(children, kept, is_fan=True)][::-1]
        leaves += not children
    if side_by_side := 1 < leaves <= columns:
        column = 0
        for earlier, node in pairwise(nodes):
            column += node.parent is not earlier
            node.row, node.column = node.parent.row + 1 if node.parent else 0, column
    return Layout(nodes, 1 + max(n.row for n in nodes), 1 + max(n.column for n in nodes), side_by_side)
