"""Tells a program's clock calls apart by where they are made, which the depth of their result on the stack shows.

That separates the program's own readings from those that its locks make, as often as they happen to be contended.
"""

from bisect import bisect_left
from collections import Counter, defaultdict

from c2sr.model.entities import Event, Image, Zone
from c2sr.reconstruct.pace import SLACK

_PAGE = 4096

Site = tuple[int, int]


def site_of(event: Event, shift: int = 0) -> Site:
    address = event.value("time")
    return event.call.number, (address - shift) % _PAGE if address else -1


class Sites:
    def __init__(self) -> None:
        self._shifts: dict[Image, Counter[int]] = defaultdict(Counter)
        self._indices: dict[Event, dict[Site, list[int]]] = {}  # by the first of the zones
        self._next: dict[tuple[object, Site], int] = {}

    def of(self, event: Event, first: Zone | None) -> Site:
        """As the recording would have it. `first` is the zone of a call that is the first after its anchor."""
        if event.thread.tid != event.process.pid:  # its stack starts on a page
            return site_of(event)
        # The kernel starts the first thread's stack at random, so that is learnt from the calls that seem to match.
        shifts = self._shifts[event.image]
        if first and first.event.call is event.call and event.value("time"):
            shifts[(event.value("time") - first.event.value("time")) % _PAGE] += 1
        return site_of(event, max(shifts, key=shifts.__getitem__, default=0))

    def indices(self, zones: list[Zone], site: Site) -> list[int]:
        if zones[0].event not in self._indices:
            found = self._indices[zones[0].event] = {}
            for index, zone in enumerate(zones):
                found.setdefault(site_of(zone.event), []).append(index)
        return self._indices[zones[0].event].get(site, [])

    def take(self, place: object, zones: list[Zone], site: Site, reached: int, delta: int) -> int | None:
        """The site's next zone, unless that lies far from the zone `reached` and beyond the call's own Δ."""
        indices = self.indices(zones, site)
        at = bisect_left(
            indices, zones[reached].delta - SLACK, self._next.get((place, site), 0), key=lambda i: zones[i].delta
        )
        upcoming = zones[min(reached + 1, len(zones) - 1)]
        if at == len(indices) or zones[indices[at]].delta > max(upcoming.delta, delta) + SLACK:
            return None
        self._next[place, site] = at + 1
        return indices[at]
