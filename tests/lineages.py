"""Asks where bytes came from and went, in the tests' own words."""

import os
import random

import c2sr

_WORDS = "harbour ledger quarter northern revenue shipment copper survey estimate regional winter supplier".split()  # noqa: SIM905


def noise(size, seed):
    return random.Random(seed).randbytes(size)


def prose(lines, seed):
    """Lines that begin and end alike."""
    chosen = random.Random(seed)
    middles = (f"{' '.join(chosen.sample(_WORDS, 4))} {chosen.randrange(10**6)}" for _ in range(lines))
    return [f"According to the yearly report, {each} was the figure then.\n".encode() for each in middles]


class Asked:
    def __init__(self, recording, way, name=None, **options):
        self._work, trace = os.fspath(recording.work) + "/", c2sr.Trace(recording.path)
        is_file = name is not None and not recording.model.find_resource(name)
        self.found = found = trace.lineage(way, recording.name(name) if is_file else name, **options)
        self.nodes, self.edges, self.stops = found.nodes, found.edges, found.stops

    def _short(self, node):
        return (node.resource or "").removeprefix(self._work)

    def places(self, *actions):
        """Files of the work folder by their own names, and peers. Pipes and arguments are left out."""
        own = (self._short(n) for n in self.nodes if n.action in (actions or ("read", "wrote", "mapped", "renamed")))
        return {name for name in own if not name.startswith("pipe:")}

    def ranges(self, name, action):
        return [each for n in self.nodes if self._short(n) == name and n.action == action for each in n.ranges]

    def by(self, linkage):
        return [edge for edge in self.edges if edge.linkage == linkage]

    def said(self, reason):
        return " | ".join(stop.message for stop in self.stops if stop.reason == reason)


def back(recording, name=None, **options):
    return Asked(recording, "backward", name, **options)


def forth(recording, name=None, **options):
    return Asked(recording, "forward", name, **options)
