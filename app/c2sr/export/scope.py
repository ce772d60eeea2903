"""Which events an export is of."""

from typing import NamedTuple

from c2sr.text import printable


class Scope(NamedTuple):
    """The events from `begin` to `end` that pass the filter."""

    filter: str | None = None
    begin: int | None = None
    end: int | None = None

    def __str__(self) -> str:
        words = ["the events"] + [f"from {self.begin}"] * (self.begin is not None)
        words += [f"up to {self.end}"] * (self.end is not None) + [f"with {self.filter}"] * bool(self.filter)
        return printable(" ".join(words)) if len(words) > 1 else "the whole trace"
