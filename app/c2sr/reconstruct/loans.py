"""Loans: stretches of recorded zones that TPA lays under an attempt's calls, whatever anchor they belong to."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from c2sr.model.entities import Zone


class Place(NamedTuple):
    """Where an attempt makes timing calls. They are counted there from 0, by their rank."""

    anchor: int
    resource: str
    paired: bool  # their thread stands for a recorded one


@dataclass(frozen=True, eq=False)
class Loan:
    """The calls with these ranks take zones within `span`, and the last one its last. Later calls go on in order."""

    place: Place
    ranks: range
    zones: list[Zone]
    span: range
    backward: bool = False  # earlier calls are counted back from it

    @property
    def zone(self) -> Zone:
        return self.zones[self.span[-1]]

    def index(self, rank: int) -> int:
        """Into `zones`. It may lie beyond them."""
        index = self.span[-1] + rank - self.ranks[-1]
        return max(index, self.span[0] if rank in self.ranks else 0)


class Loans:
    def __init__(self, loans: Iterable[Loan]) -> None:
        self._at: dict[Place, list[Loan]] = {}
        for loan in sorted(loans, key=lambda loan: loan.ranks[0]):
            self._at.setdefault(loan.place, []).append(loan)

    def around(self, place: Place, rank: int) -> tuple[Loan | None, Loan | None]:
        """The loan that guides this call, and the next one, which a clock must not get ahead of."""
        guide = None
        for loan in self._at.get(place, ()):
            if loan.ranks[0] > rank:
                return guide or (loan if loan.backward else None), loan
            guide = loan
        return guide, None


def merged(old: Iterable[Loan], new: list[Loan]) -> tuple[Loan, ...]:
    """A new loan replaces those for the same calls, and those for the same zone, which went to the wrong call."""

    def clash(one: Loan, other: Loan) -> bool:
        overlap = one.ranks[0] <= other.ranks[-1] and other.ranks[0] <= one.ranks[-1]
        return one.place == other.place and (overlap or one.zone is other.zone)

    return (*(loan for loan in old if not any(clash(loan, other) for other in new)), *new)
