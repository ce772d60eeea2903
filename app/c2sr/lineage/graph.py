"""Gathers what a query finds into nodes, edges and stops."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from c2sr.lineage.hops import BUDGET, Bytes, Hop, Rest
from c2sr.lineage.moves import Ledger, Moves, Way, move_of, place_in
from c2sr.lineage.spans import Numbers, Spans, distinct, groups, numbers
from c2sr.lineage.values import Edge, Lineage, Node, Possible, Stop
from c2sr.model.entities import Event, Resource

MAX_NODES = 500
_LISTED_RANGES, _LISTED_EVENTS, _SAMPLE_BYTES = 100, 1000, 256
_ACTIONS = {Way.ARGUMENTS: ("got", "passed"), Way.MAPPING: ("mapped", ""), Way.PROGRAM: ("executed", "")}
FULL = f"more than {MAX_NODES} places have these bytes, which is the limit"


@dataclass
class _Moved:
    table: Moves
    spans: Spans
    asked: bool = False
    value: Node | None = None


def sample(table: Moves, spans: Spans) -> bytes:
    """The first bytes, as far as they are known and follow each other."""
    found, places = b"", table.in_channel(spans := spans.merged()[:_SAMPLE_BYTES])
    for at, (start, end) in enumerate(spans):
        move = move_of(numbers([start]))
        if (
            len(found) >= _SAMPLE_BYTES
            or (at and places.start[at] != places.end[at - 1])
            or not table.are_at_hand(move)[0]
        ):
            break
        first = int(place_in(numbers(start)))
        found += table.data(int(move[0])).slice(first, first + min(end - start, _SAMPLE_BYTES)).head()
    return found[:_SAMPLE_BYTES]


class Graph:
    def __init__(self, ledger: Ledger, forward: bool) -> None:
        self._ledger, self._model, self._forward = ledger, ledger.model, forward
        self._ids: dict[tuple[object, ...], int] = {}
        self._nodes: list[_Moved | Node] = []
        self._edges: dict[tuple[int, int, str], Edge] = {}
        self._stops: dict[tuple[int, str, str], tuple[Spans, int]] = {}
        self._possible: dict[tuple[int, str | None], Possible] = {}
        self._linked = {True: Spans.of(), False: Spans.of()}
        self.subject = ""

    def _keys(self, table: Moves, spans: Spans) -> Iterator[tuple[tuple[object, ...], Numbers]]:
        """Each node's key, and the positions of its spans. In the order of time."""
        moves = move_of(spans.start)
        way = np.where(table.way[moves] == Way.TRANSFER, Way.CALL, table.way[moves])
        columns = table.process[moves], table.image[moves], table.channel[moves], table.resource[moves], way
        keys, which = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
        for number, at in sorted(groups(which.ravel()), key=lambda group: moves[group[1]].min()):
            yield (table.gives, *keys[number].tolist()), at

    def place(self, moved: Bytes, asked: bool = False) -> Numbers:
        """Each span's node, or -1 where there is no room for another."""
        found = np.full(len(moved.spans), -1, np.int64)
        for key, at in self._keys(moved.table, moved.spans):
            if key not in self._ids and len(self._nodes) < MAX_NODES:
                self._ids[key] = len(self._nodes)
                self._nodes.append(_Moved(moved.table, Spans.of()))
            if key in self._ids and isinstance(node := self._nodes[self._ids[key]], _Moved):
                node.spans, node.value = Spans.joined([node.spans, moved.spans[at]]).merged(), None
                node.asked |= asked
                found[at] = self._ids[key]
        return found

    def add_file(self, resource: Resource, event: Event | None, action: str, places: Spans) -> int:
        """A node that stands for a file's version or name, and not for a call's bytes."""
        key = action, resource.index, event and event.id
        if key not in self._ids:
            self._ids[key], actor = len(self._nodes), None if action == "held" else event
            node = Node(
                self._ids[key],
                resource.name,
                event.id if event else None,
                action,
                resource.title,
                event.time if event else None,
                actor.process.pid if actor else None,
                actor.image.name if actor else None,
                None,
                places.size,
                list(places[:_LISTED_RANGES]),
                [event.id] if event else [],
                asked=action == "held",
            )
            self._nodes.append(node)
        return self._ids[key]

    def connect(self, source: int, target: int, linkage: str, data: bytes, note: str = "") -> None:
        self._edges.setdefault(
            (source, target, linkage), Edge(source, target, linkage, [], [], True, note, data, data, b"")
        )

    def _edge(self, hop: Hop, source: int, target: int, ends: tuple[Spans, Spans], exact: bool) -> None:
        if old := self._edges.get(key := (source, target, hop.linkage)):
            steps = [list(dict.fromkeys((*a, *b))) for a, b in ((old.decoded, hop.decoded), (old.encoded, hop.encoded))]
            note = old.note if old.note == hop.note else old.note and hop.note
            self._edges[key] = replace(old, decoded=steps[0], encoded=steps[1], exact=old.exact and exact, note=note)
            return
        tag, plain = ends[0].tag[np.argmax(ends[0].sizes >= min(ends[0].sizes.max(), _SAMPLE_BYTES))], b""
        if hop.plain:
            start, end = next(iter(hop.plain[1][hop.plain[1].tag == tag]))
            plain = hop.plain[0].data[start : min(end, start + _SAMPLE_BYTES)]
        is_paired = hop.linkage in ("copy", "decode") or len(ends[0]) != len(ends[1])
        own = [end[end.tag == tag] if is_paired else end for end in ends]
        samples = sample(hop.source.table, own[0]), sample(hop.target.table, own[1])
        self._edges[key] = Edge(*key, [*hop.decoded], [*hop.encoded], exact, hop.note, *samples, plain)

    def add(self, hop: Hop, exact: bool) -> Spans:
        """Returns what of its far end there was room for."""
        near, far = (hop.source, hop.target)[:: 1 if self._forward else -1]
        both = np.intersect1d(near.spans.tag, far.spans.tag)
        near, far = (end._replace(spans=end.spans[np.isin(end.spans.tag, both)]) for end in (near, far))
        ours, theirs = self.place(near), self.place(far)
        self._linked[near.table.gives] = Spans.joined([self.linked(near.table), near.spans]).merged()
        self.stop(
            Rest(near._replace(spans=near.spans[np.isin(near.spans.tag, far.spans.tag[theirs < 0])]), BUDGET, FULL)
        )
        for one, at in groups(ours):
            own = near.spans[at]
            linked = np.flatnonzero(np.isin(far.spans.tag, own.tag) & (theirs >= 0))
            for other, within in groups(theirs[linked]) if one >= 0 else ():
                self._ledger.progress(0)
                spans = far.spans[linked[within]]
                ends = own[np.isin(own.tag, spans.tag)], spans
                if self._forward:
                    self._edge(hop, one, other, ends, exact)
                else:
                    self._edge(hop, other, one, ends[::-1], exact)
        return far.spans[theirs >= 0]

    def linked(self, table: Moves) -> Spans:
        """The addresses from which an edge leads on."""
        return self._linked[table.gives]

    def nodes_of(self, moved: Bytes) -> Iterator[tuple[int, Spans]]:
        for key, at in self._keys(moved.table, moved.spans) if len(moved.spans) else ():
            if key in self._ids:
                yield self._ids[key], moved.spans[at]

    def stop(self, rest: Rest) -> None:
        for node, spans in self.nodes_of(rest.bytes):
            self.stop_at(node, rest.reason, rest.message, spans)

    def stop_at(self, node: int, reason: str, message: str, spans: Spans) -> None:
        if len(spans):
            every = Spans.joined([self._stops.get((node, reason, message), (spans,))[0], spans]).merged()
            self._stops[node, reason, message] = every, every.size

    def offer(self, node: int, resource: Resource | None, event: int) -> None:
        name = resource.name if resource else None
        self._possible.setdefault((node, name), Possible(node, name, event))

    def _value(self, id: int, node: _Moved | Node) -> Node:
        if isinstance(node, Node):
            return node
        if node.value is None:
            table, moves = node.table, distinct(move_of(node.spans.start))
            move, image = int(moves[0]), self._model.images[table.image[moves[0]]]
            event, resource, channel = (
                self._model.at(int(table.row[move])),
                table.resource_of(move),
                table.channel[move],
            )
            action = _ACTIONS.get(Way(table.way[move]), ("read", "wrote"))[table.gives]
            places = table.in_channel(node.spans).merged()
            events = self._model.columns.id[table.row[moves[:_LISTED_EVENTS]]].tolist()
            title = (
                f"the arguments of {event.image.name}"
                if channel == 0 and resource
                else resource.title
                if resource
                else "?"
            )
            who = event.process.pid, image.name, int(channel & 0xFFFFFFFF) or None if channel > 0 else None
            facts = event.time, *who, places.size, list(places[:_LISTED_RANGES]), events, node.asked
            node.value = Node(id, resource.name if resource else None, event.id, action, title, *facts)
        return node.value

    def lineage(self, runs: int, is_over: bool) -> Lineage:
        stops = [Stop(*key, size) for key, (_, size) in self._stops.items()]
        nodes = [self._value(*each) for each in enumerate(self._nodes)]
        complete = is_over and all(stop.reason != BUDGET for stop in stops)
        rest = list(self._edges.values()), stops, list(self._possible.values())
        return Lineage(self._forward, self.subject, nodes, *rest, runs, complete)
