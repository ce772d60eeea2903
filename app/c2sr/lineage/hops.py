"""What one step of a query finds."""

from dataclasses import dataclass, field
from typing import NamedTuple

from c2sr.lineage.moves import Moves
from c2sr.lineage.spans import Spans
from c2sr.lineage.views import Focuses, View

OUTSIDE, UNREAD, TEXT, UNSHOWN, REFUSED, GAP, BUDGET = (
    "outside",
    "unread",
    "text",
    "unshown",
    "refused",
    "gap",
    "budget",
)


class Bytes(NamedTuple):
    table: Moves
    spans: Spans  # of addresses
    focuses: Focuses = ()


@dataclass(frozen=True)
class Hop:
    """The spans of its two ends that have the same tag are connected."""

    linkage: str
    source: Bytes
    target: Bytes
    decoded: tuple[str, ...] = ()
    encoded: tuple[str, ...] = ()
    exact: bool = True
    note: str = ""
    plain: tuple[View, Spans] | None = None


class Rest(NamedTuple):
    bytes: Bytes
    reason: str
    message: str


@dataclass
class Found:
    hops: list[Hop] = field(default_factory=list)
    rests: list[Rest] = field(default_factory=list)

    def hop(self, hop: Hop) -> None:
        self.hops += [hop] * bool(len(hop.source.spans) and len(hop.target.spans))

    def rest(self, table: Moves, spans: Spans, reason: str, message: str) -> None:
        self.rests += [Rest(Bytes(table, spans), reason, message)] * bool(len(spans))
