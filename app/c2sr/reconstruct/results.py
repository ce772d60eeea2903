"""What a reconstruction gives back. These are plain values, and their text may hold anything that a trace can."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    CONSISTENT = "consistent"
    DEVIATED = "deviated"
    FAILED = "failed"


@dataclass(frozen=True)
class Finding:
    """A cause of failure, a deviation or a note. docs/reconstruction.md lists the kinds."""

    kind: str
    message: str
    resource: str | None = None
    event: int | None = None  # in the recording
    attempt_event: int | None = None
    offset: int | None = None  # of the first differing byte
    expected: bytes = b""  # from that byte on
    actual: bytes = b""


@dataclass(frozen=True)
class Choice:
    """The attempt's timing call t`call` got the value of zone TZ`zone` on the resource's timeline."""

    call: int
    resource: str
    zone: int | None  # None if the recorded values had run out
    event: int | None  # the recorded call that the zone stands for
    adjusted: bool  # TPA chose it, not the projection


@dataclass(frozen=True)
class Attempt:
    number: int
    purpose: str  # "projection", "adjustment", "probe" (does timing matter at all?) or "control" (the first again)
    assignment: tuple[Choice, ...]  # the adjusted calls, and the last ones before the outcome
    distance_ns: int
    duration_ns: int
    verdict: Verdict
    cause: Finding | None  # why it failed, or its first deviation
    deviations: tuple[Finding, ...]
    notes: tuple[Finding, ...]  # listed, but no deviations
    begin_reproduced: bool
    end_reproduced: bool
    recorded_content_only: bool  # Condition 2
    calls: int  # how many the attempt made


@dataclass(frozen=True)
class Reconstruction:
    attempts: tuple[Attempt, ...]
    deciding: Attempt  # the best one
    search: str  # why the search ended, in a sentence; empty if the first attempt was enough
    stdout: bytes  # of the deciding attempt
    stderr: bytes
    not_kept: tuple[str, ...] = ()  # what `keep` had to leave out, and why
    begin: int = 0
    end: int = 0
    command: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return self.deciding.verdict

    @property
    def deviations(self) -> tuple[Finding, ...]:
        return self.deciding.deviations
