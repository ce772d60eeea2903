"""All that it takes to make one attempt again, as plain values that outlast the process."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from c2sr.errors import Error
from c2sr.model.entities import Zone
from c2sr.reconstruct.interactive.interaction import Interaction
from c2sr.reconstruct.loans import Loan, Place
from c2sr.reconstruct.pins import Pins, call_name
from c2sr.reconstruct.proposals import Proposal
from c2sr.reconstruct.results import Attempt, Reconstruction
from c2sr.reconstruct.scene import SceneOrder, Variant
from c2sr.reconstruct.script import Script
from c2sr.trace.reader import Trace


@dataclass(frozen=True)
class Lent:
    """A Loan, with its first zone's event for its zones."""

    anchor: int
    resource: str
    paired: bool
    ranks: tuple[int, int]
    first: int
    span: tuple[int, int]
    backward: bool


@dataclass(frozen=True)
class Recipe:
    begin: int | None  # as they were asked for
    end: int | None
    command: list[bytes] | None
    variant: Variant = field(default_factory=Variant)
    strict: bool = False
    projection: str = "order"
    timeout: float | None = None
    real_time: bool = False
    level: str = "auto"
    adjusted: list[tuple[int, str, int, int]] = field(default_factory=list)  # a call's key, and its zone's index
    loans: list[Lent] = field(default_factory=list)
    by_site: bool = False
    pins: list[tuple[str, int]] = field(default_factory=list)
    held: list[tuple[str, int]] = field(default_factory=list)  # the pins, and the zones chosen for this attempt
    files: list[tuple[str, bytes]] = field(default_factory=list)  # the edits of a what-if
    responses: list[tuple[str, bytes]] = field(default_factory=list)
    bodies: list[tuple[str, bytes]] = field(default_factory=list)
    under: list[str] = field(default_factory=list)
    debugger: bool = False
    root: str | None = None  # only shown: a case is hostile input, so the analyst names the folder again

    @property
    def order(self) -> SceneOrder:
        return SceneOrder(self.begin, self.end, self.command, self.variant)

    @property
    def interaction(self) -> Interaction | None:
        """What was typed, clicked or done in gdb is not repeated."""
        if self.debugger:
            raise Error(
                "that attempt ran under the script's debugger, and what was done there cannot be repeated; "
                "run its scene under the debugger again"
            )
        if not (self.files or self.responses or self.bodies or self.under):
            return None
        responses, bodies = (dict[int | str, bytes](pairs) for pairs in (self.responses, self.bodies))
        return Interaction(under=self.under, files=dict(self.files), responses=responses, bodies=bodies)

    def proposal(self, script: Script) -> Proposal:
        adjusted = {(anchor, name, rank): max(index, 0) for anchor, name, rank, index in self.adjusted}
        return Proposal("again", adjusted, None, tuple(_loan(script, lent) for lent in self.loans), self.by_site)


class Clerk(Protocol):
    """Stores a series' attempts as they end."""

    problem: str  # why something is not stored

    def attempted(
        self, recording: Trace, scene: tuple[int, int, list[str]], attempt: Attempt, recipe: Recipe
    ) -> None: ...

    def decided(self, result: Reconstruction, trace: Trace) -> None: ...


def lent(loan: Loan) -> Lent:
    ranks, span = ((each.start, each.stop) for each in (loan.ranks, loan.span))
    return Lent(*loan.place, ranks, loan.zones[0].event.id, span, loan.backward)


def _loan(script: Script, lent: Lent) -> Loan:
    resource, zones = script.scene.model.find_resource(lent.resource), list[Zone]()
    if first := next((zone for zone in (resource.zones if resource else ()) if zone.event.id == lent.first), None):
        zones = [first] if isinstance(first.value, bytes) else script.zones[first.anchor, lent.resource]
    if not (0 <= lent.span[0] < lent.span[1] <= len(zones) and 0 <= lent.ranks[0] < lent.ranks[1] < 1 << 63):
        raise Error(f"the stored attempt names zones of {lent.resource} that this scene does not have")
    return Loan(
        Place(lent.anchor, lent.resource, lent.paired), range(*lent.ranks), zones, range(*lent.span), lent.backward
    )


def named(script: Script, pins: Pins) -> list[tuple[str, int]]:
    return [(call_name(key), script.zone_numbers[zone.event]) for key, zone in pins.zones.items()]


def edits(given: Mapping[str, bytes] | Mapping[int | str, bytes]) -> list[tuple[str, bytes]]:
    return [(str(name), data) for name, data in given.items()]
