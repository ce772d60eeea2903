"""Where a lineage's boxes, arrows and labels lie. Like a line of text, a long chain can go on in a band below."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from c2sr.figures.captions import remarks
from c2sr.figures.layers import Layers, layers_of, neighbours
from c2sr.lineage.values import Lineage

LINE, PADDING, LABEL_WIDTH = 14, 4, 58
GAP = LABEL_WIDTH + 16  # between columns, and more where arrows climb
_OWN_LINES, _PORT, _SPACE, _CHANNEL, _CLIMB, _CURVE_STEPS = 3, 25, 10, 5, 26, 10
Point = tuple[float, float]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Arrow(NamedTuple):
    points: list[Point]  # from the source to the target. The last stretch is level
    label: Point  # the middle of its lower side

    def head(self) -> list[Point]:
        (before, _), (x, y) = self.points[-2:]
        back = x - 7 if before < x else x + 7
        return [(x, y), (back, y - 3.5), (back, y + 3.5)]


class Drawing(NamedTuple):
    boxes: list[Box]  # one for each node
    arrows: list[Arrow]  # and for each edge
    width: float
    height: float


def sort_out(found: Lineage) -> Layers:
    """The part of the work that does not depend on the room."""
    return layers_of(len(found.nodes), [(edge.source, edge.target) for edge in found.edges])


def _curve(start: Point, end: Point) -> list[Point]:
    shares = [step / _CURVE_STEPS for step in range(_CURVE_STEPS + 1)] if start[1] != end[1] else [0, 1]
    across = [1.5 * t * (1 - t) + t**3 for t in shares]
    return [
        (start[0] + (end[0] - start[0]) * x, start[1] + (end[1] - start[1]) * t * t * (3 - 2 * t))
        for x, t in zip(across, shares, strict=True)
    ]


class _Placer:
    def __init__(self, found: Lineage, layers: Layers, width: float, across: int) -> None:
        self._layers, self._width, self._across = layers, width, across
        slots, column_of = len(layers.column_of), layers.column_of
        self._before, self._after = neighbours(slots, layers.routes)
        self._heights = [2.0 * PADDING + LINE * (_OWN_LINES + len(own)) for own in remarks(found)]
        self._heights += [0.0] * (slots - layers.nodes)
        self._x, self._y = [0.0] * slots, [0.0] * slots  # y is that of a slot's first port
        self._wrapped: dict[tuple[int, int], int] = {}  # the channel of an edge, by it and the band that it leaves
        self._channels = Counter[int]()
        for edge, route in enumerate(layers.routes):
            for left, right in pairwise(route):
                if (band := column_of[left] // across) != column_of[right] // across:
                    self._wrapped[edge, band] = self._channels[band]
                    self._channels[band] += 1
        self._margin = 10 + _CHANNEL * max(self._channels.values()) if self._channels else 1
        self._floors: list[float] = []
        self._give_ports()
        self.width = self.height = 0.0
        for first in range(0, len(layers.columns), across):
            self._place_band(layers.columns[first : first + across])
        self.width += self._margin

    def _give_ports(self) -> None:
        """An edge is labelled in its last gap, on the side where fewer meet. There each has a line of its own."""
        column_of, routes = self._layers.column_of, self._layers.routes
        place = {slot: at for column in self._layers.columns for at, slot in enumerate(column)}
        by_gap: dict[int, list[int]] = defaultdict(list)
        for edge, route in enumerate(routes):
            by_gap[column_of[route[-1]]].append(edge)
        self._labels_left: dict[int, bool] = {}
        self._ports: dict[int, float] = {}
        for gap, edges in by_gap.items():
            left, right = (max(Counter(routes[edge][side] for edge in edges).values()) for side in (-2, -1))
            self._labels_left[gap] = left < right
            (own, other), taken = (-2, -1) if left < right else (-1, -2), Counter[int]()
            for edge in sorted(edges, key=lambda edge: place[routes[edge][other]]):
                self._ports[edge] = LINE * taken[slot := routes[edge][own]]
                taken[slot] += 1
                if slot < self._layers.nodes:
                    self._heights[slot] = max(self._heights[slot], _PORT + self._ports[edge] + _SPACE)

    def _stack(self, column: list[int], beside: list[list[int]], within: set[int]) -> float:
        """Each slot moves down to its highest neighbour. Returns where the column ends."""
        free = self.height + 1
        for slot in column:
            above = _PORT if slot < self._layers.nodes else LINE
            wanted = min((self._y[each] for each in beside[slot] if each in within), default=0)
            self._y[slot] = max(self._y[slot], wanted, free + above)
            free = self._y[slot] + max(self._heights[slot] - above, 0) + _SPACE
        return free - _SPACE

    def _place_band(self, columns: list[list[int]]) -> None:
        within, x = {slot for column in columns for slot in column}, float(self._margin)
        for column in columns:
            self._stack(column, self._before, within)
        floor = max(self._stack(column, self._after, within) for column in columns[::-1])
        for at, column in enumerate(columns):
            climbs = (abs(self._y[slot] - self._y[each]) for slot in column for each in self._before[slot])
            x += (self._width + GAP + min(max(climbs, default=0) / 3, 2 * _CLIMB)) * (at > 0)
            for slot in column:
                self._x[slot] = x
        channels = self._channels[len(self._floors)]
        self._floors.append(floor)
        self.width, self.height = max(self.width, x + self._width), floor + (LINE * channels + 11 if channels else 1)

    def box(self, node: int) -> Box:
        return Box(self._x[node], self._y[node] - _PORT, self._width, self._heights[node])

    def _stretch(self, edge: int, left: int, right: int, is_last: bool) -> Arrow:
        column_of = self._layers.column_of
        on_left, port = self._labels_left.get(column_of[right], False), self._ports[edge] * is_last
        (x0, y0), (x1, y1) = start, end = (
            (self._x[left] + self._width, self._y[left] + port * on_left),
            (self._x[right], self._y[right] + port * (not on_left)),
        )
        if left == right:
            points = [start, (x0 + 14, y0), (x0 + 14, y0 + _CHANNEL), (x0, y0 + _CHANNEL)]
            return Arrow(points, (x0 + LABEL_WIDTH / 2, y0))
        if (band := column_of[left] // self._across) != column_of[right] // self._across:
            channel = self._wrapped[edge, band]
            outer, inner = self.width - self._margin + 8 + _CHANNEL * channel, 1.0 + _CHANNEL * channel
            y = self._floors[band] + LINE * (channel + 1) + 2
            return Arrow([start, (outer, y0), (outer, y), (inner, y), (inner, y1), end], (self.width / 2, y))
        if y0 == y1 and not self._labels_left.get(column_of[right]) and len(self._after[left]) == 1:
            return Arrow([start, end], ((x0 + x1) / 2 - 2, y0))
        if on_left:
            return Arrow([start, *_curve((x0 + LABEL_WIDTH, y0), (x1 - 7, y1)), end], (x0 + LABEL_WIDTH / 2 + 2, y0))
        return Arrow([*_curve(start, (x1 - LABEL_WIDTH - 4, y1)), end], (x1 - LABEL_WIDTH / 2 - 5, y1))

    def arrow(self, edge: int, source: int) -> Arrow:
        route = self._layers.routes[edge]
        parts = [self._stretch(edge, left, right, right == route[-1]) for left, right in pairwise(route)]
        points = [point for part in parts for point in part.points]
        return Arrow(points if route[0] == source else points[::-1], parts[-1].label)


def lay_out(found: Lineage, layers: Layers, box_width: float, across: int | None = None) -> Drawing:
    """With at most `across` columns in a band. By default all are in one."""
    placer = _Placer(found, layers, box_width, max(across or len(layers.columns), 1))
    arrows = [placer.arrow(at, edge.source) for at, edge in enumerate(found.edges)]
    return Drawing([placer.box(node.id) for node in found.nodes], arrows, placer.width, placer.height)
