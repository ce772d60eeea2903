"""The few words that fit into a drawing of a lineage, in the window and the report alike. None of it is escaped."""

from typing import NamedTuple

from c2sr.lineage import wording
from c2sr.lineage.values import Edge, Lineage, Node, Stop
from c2sr.text import byte_count, count

_SETTLED = ("outside", "unread", "text")
_STOPS = wording.STOPS | {"outside": "outside the trace"}


class Remark(NamedTuple):
    text: str
    is_open: bool


def is_open(stop: Stop) -> bool:
    """Whether the recorded processes may have done more with the bytes than the answer shows."""
    return stop.reason not in _SETTLED


def remarks(found: Lineage) -> list[list[Remark]]:
    """For each node: why its bytes are followed no further, and what is possible there."""
    own: list[dict[Remark, None]] = [{} for _ in found.nodes]
    for stop in found.stops:
        own[stop.node][Remark(f"■ {_STOPS.get(stop.reason, 'stopped')}", is_open(stop))] = None
    offered = [0] * len(found.nodes)
    for each in found.possible:
        offered[each.node] += 1
    noun = "possible output" if found.forward else "possible input"
    return [[*said, *[Remark(f"? {count(n, noun)}", True)] * bool(n)] for said, n in zip(own, offered, strict=True)]


def place(node: Node) -> str:
    return wording.place(node).removeprefix("the " * (node.action in ("got", "passed")))


def extent(node: Node) -> str:
    return byte_count(node.size) + f" · event {node.event}" * (node.event is not None)


def is_weak(edge: Edge) -> bool:
    return edge.linkage in wording.WEAK


def label(edge: Edge) -> str:
    return f"{edge.linkage}?" if is_weak(edge) else "≈" * (not edge.exact) + edge.linkage


def meaning(found: Lineage, edge: Edge) -> str:
    """With the edge's note, unless that says the same."""
    said = wording.MEANINGS.get(edge.linkage, "a linkage that this version does not know")
    if edge.linkage == "file" and found.nodes[edge.source].action == "held":
        said = "the read got these bytes of the file"
    elif edge.linkage == "file" and found.nodes[edge.target].action == "held":
        said = "the write put these bytes into the file"
    return said + f" ({edge.note})" * bool(edge.note and edge.linkage != "process")


def question(forward: bool, subject: str) -> str:
    subject = f"the bytes {subject.removeprefix('what was ')}" if subject.startswith("what was ") else subject
    return f"Where did {subject} {'go' if forward else 'come from'}?"
