"""What the case makes of a lineage: one path through it, a figure to keep, and a scene."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from c2sr.errors import Error
from c2sr.lineage.values import Lineage

if TYPE_CHECKING:
    from c2sr.index.library import Library

MAX_NODES, MAX_EDGES, MAX_REMARKS = 2000, 10_000, 20_000
_KEPT = 20  # of a node's ranges, and of its events
_FAR = 1 << 63


def _reached(starts: Iterable[int], steps: Iterable[tuple[int, int]]) -> set[int]:
    onward = defaultdict(list)
    for near, far in steps:
        onward[near].append(far)
    ahead = list(found := set(starts))
    while ahead:
        new = set(onward[ahead.pop()]) - found
        found |= new
        ahead += new
    return found


def only(found: Lineage, nodes: Collection[int]) -> Lineage:
    """These nodes, numbered anew in the same order, and what lies between them."""
    ids = {old: new for new, old in enumerate(sorted(nodes))}
    edges = (edge for edge in found.edges if edge.source in ids and edge.target in ids)
    return replace(
        found,
        nodes=[replace(found.nodes[old], id=new) for old, new in ids.items()],
        edges=[replace(edge, source=ids[edge.source], target=ids[edge.target]) for edge in edges],
        stops=[replace(stop, node=ids[stop.node]) for stop in found.stops if stop.node in ids],
        possible=[replace(each, node=ids[each.node]) for each in found.possible if each.node in ids],
    )


def on_the_way(found: Lineage, node: int) -> set[int]:
    """The nodes by which the question leads to this one."""
    if type(node) is not int or not 0 <= node < len(found.nodes):
        raise Error(f"the answer has no node {node}; it has {len(found.nodes):,}, counted from 0")
    return _reached([node], ((e.target, e.source) if found.forward else (e.source, e.target) for e in found.edges))


def path_to(found: Lineage, node: int | None) -> Lineage:
    """All of it without a node."""
    return found if node is None else only(found, on_the_way(found, node))


def events_of(found: Lineage) -> list[int]:
    """The first of each node, in order."""
    return sorted({node.event for node in found.nodes if node.event is not None})


def to_keep(found: Lineage) -> Lineage:
    nodes = [replace(node, ranges=node.ranges[:_KEPT], events=node.events[:_KEPT]) for node in found.nodes]
    return replace(found, nodes=nodes)


def flaw_of(found: Lineage) -> str | None:
    """Why it cannot be a figure. One that is read back may have been written by anybody."""
    ids = range(len(found.nodes))
    if not ids:
        return "it has no nodes"
    if len(ids) > MAX_NODES or len(found.edges) > MAX_EDGES or len(found.stops) + len(found.possible) > MAX_REMARKS:
        return (
            f"it has more than {MAX_NODES:,} nodes, {MAX_EDGES:,} edges or {MAX_REMARKS:,} stops; take one path of it"
        )
    named = [end for edge in found.edges for end in (edge.source, edge.target)]
    named += [stop.node for stop in found.stops] + [each.node for each in found.possible]
    if [node.id for node in found.nodes] != list(ids) or not all(id in ids for id in named):
        return "it names nodes that it does not have"
    if not all(0 <= start < end < _FAR for node in found.nodes for start, end in node.ranges):
        return "it has a range of bytes that is none"
    return None


def scene_of(library: "Library", found: Lineage) -> tuple[int, int]:
    """SBEGIN is the chain's first call, or the lookup or connect that opened it. SEND is its last."""
    from c2sr.reconstruct.beginnings import makes_a_scene, opening_of
    from c2sr.reconstruct.scene import choose_scene

    model = library.model
    if not (ids := [id for node in found.nodes if node.action != "held" for id in node.events]):
        raise Error("no recorded call is part of this chain, so it makes no scene")
    first, last = model.event(min(ids)), model.event(max(ids))
    opening = opening_of(model, library.order, first.conversation) if first.conversation else []
    if begin := next((event for event in (*opening, first) if makes_a_scene(model, event, last)), None):
        return begin.id, last.id
    choose_scene(model, first.id, last.id)  # which says why not
    raise Error(f"this chain has only event {last.id}, and a scene takes two")
