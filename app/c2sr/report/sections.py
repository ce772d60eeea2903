"""What a report can have, and what the analyst wants in one."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from c2sr.clock import Clock

SECTIONS = {
    "summary": "Summary",
    "evidence": "The evidence",
    "story": "What happened",
    "lineage": "Where bytes came from, and where they went",
    "reconstructions": "Reconstructions",
    "files": "Files written or deleted",
    "indicators": "Indicators",
    "notes": "The analyst's findings and notes",
    "method": "Method, limits and the case's log",
}


@dataclass(frozen=True)
class Order:
    """None stands for all, or for what the case has."""

    sections: Collection[str] | None = None
    findings: Collection[int] | None = None
    runs: Collection[int] | None = None
    number: str | None = None
    examiner: str | None = None
    summary: str | None = None
    clock: Clock = field(default_factory=Clock)
    show_secrets: bool = False
    rules: Sequence[str | os.PathLike[str]] = ()
    figures: Collection[int] | None = None
