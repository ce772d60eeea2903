"""Timeline Projection Adjustment (the paper's Fig. 9): other assignments of calls to zones, nearest first."""

import heapq
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

_IMPOSSIBLE = 1 << 62


class Slot(NamedTuple):
    """A timing call that may be reassigned."""

    distances: Mapping[int, int]  # to each zone that it may take
    current: int | None
    chain: Hashable | None = None  # calls of one chain take zones that never go back


def by_distance(slots: Sequence[Slot]) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Every assignment with its summed distance, lazily and in order. A tie changes the later call first.

    A best-first search whose estimate of the remaining distance is exact, so it wastes no step.
    """
    following: dict[Hashable, int] = {}
    successor: list[int | None] = [None] * len(slots)
    for index in reversed(range(len(slots))):
        if (chain := slots[index].chain) is not None:
            successor[index], following[chain] = following.get(chain), index
    previous = {after: index for index, after in enumerate(successor) if after is not None}

    # onward[i][zone]: the least distance of call i and the rest of its chain, if call i takes that zone.
    onward: list[dict[int, int]] = [{} for _ in slots]

    def least(index: int | None, lowest: int) -> int:
        if index is None:
            return 0
        return min((cost for zone, cost in onward[index].items() if zone >= lowest), default=_IMPOSSIBLE)

    for index in reversed(range(len(slots))):
        onward[index] = {zone: cost + least(successor[index], zone) for zone, cost in slots[index].distances.items()}

    best = sum(least(index, 0) for index in range(len(slots)) if index not in previous)
    queue: list[tuple[int, tuple[bool, ...], tuple[int, ...]]] = [(best, (), ())]
    while queue:
        total, changed, zones = heapq.heappop(queue)
        index = len(zones)
        if total >= _IMPOSSIBLE:
            return
        if index == len(slots):
            yield total, zones
            continue
        lowest = zones[previous[index]] if index in previous else 0
        rest = total - least(index, lowest)
        for zone, cost in onward[index].items():
            if zone >= lowest:
                heapq.heappush(queue, (rest + cost, (*changed, zone != slots[index].current), (*zones, zone)))
