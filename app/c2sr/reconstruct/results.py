"""What a reconstruction gives back. These are plain values, and their text may hold anything that a trace can."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum


class Verdict(StrEnum):
    CONSISTENT = "consistent"
    DEVIATED = "deviated"
    FAILED = "failed"
    UNJUDGED = "unjudged"  # a tool took the runtime's place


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
    before: bytes = b""  # what both have just before that byte


@dataclass(frozen=True)
class Choice:
    """The attempt's timing call t`call` got the value of zone TZ`zone` on the resource's timeline."""

    call: int
    resource: str
    zone: int | None  # None if the recorded values had run out
    event: int | None  # the recorded call that the zone stands for
    adjusted: bool  # TPA or the analyst chose it, not the projection
    name: str = ""  # the same in every attempt, which `call` need not be
    delta_ns: int = 0  # how long after its anchor the attempt made it
    pinned: bool = False


@dataclass(frozen=True)
class TimeZone:
    """A recorded timing call, whose value an attempt's call may be given."""

    zone: int
    event: int
    delta_ns: int  # after its anchor
    value: int | str  # a clock in nanoseconds, or the start of random bytes in hex


@dataclass(frozen=True)
class Timeline:
    """The calls that an attempt made on one resource after one anchor, and the zones that each of them may take."""

    resource: str
    anchor: int  # in the recording
    calls: tuple[Choice, ...]
    zones: tuple[TimeZone, ...]
    calls_left_out: int
    zones_left_out: int

    @property
    def distances_ns(self) -> tuple[tuple[int, ...], ...]:
        """The paper's Fig. 9(e): a row for each zone, a column for each call."""
        return tuple(tuple(abs(zone.delta_ns - call.delta_ns) for call in self.calls) for zone in self.zones)


@dataclass(frozen=True)
class Attempt:
    number: int
    purpose: str  # such as "projection", "clue" or "adjustment"; docs/reconstruction.md lists them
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
    timelines: tuple[Timeline, ...] = ()  # those with chosen zones, then backward from the outcome
    timelines_left_out: int = 0
    reached: int | None = None  # SEND, or the last recorded event that it reproduced before it went wrong
    not_applied: tuple[str, ...] = ()  # each pin or chosen zone that had no effect, and why
    share: float = 0.0  # its system calls, as a part of those in the whole recording; it can be above 1
    time_to_end_ns: int | None = None  # from its start, with setting the stage, until SEND
    altered: tuple[str, ...] = ()  # what the analyst changed for it. Such an attempt is never consistent
    reason: str = ""  # the clue that it follows

    @property
    def label(self) -> str:
        """The verdict, as it is to be shown."""
        return self.verdict + " (altered)" * bool(self.altered)


class Match(StrEnum):
    SAME = "same"
    DIFFERING = "differing"
    MISSING = "missing"
    EXTRA = "extra"


@dataclass(frozen=True)
class Call:
    id: int  # in its own trace
    process: str
    call: str
    resource: str | None
    summary: str
    result: str


@dataclass(frozen=True)
class Row:
    """It has neither call if it stands for a deviation that belongs to none."""

    match: Match
    recorded: Call | None
    attempt: Call | None
    findings: tuple[str, ...]  # the cause and the deviations that point here. A row with none is not held against it


@dataclass(frozen=True)
class Comparison:
    """An attempt beside the recording."""

    attempt: int
    rows: Sequence[Row]
    rows_left_out: int
    stdout: bytes  # its start
    stderr: bytes
    stdout_size: int
    stderr_size: int
    tool_output: bytes = b""  # of strace or valgrind: its end
    tool_output_size: int = 0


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
    not_applied: tuple[str, ...] = ()  # the deciding attempt's, and edges that moved no call
    comparisons: Mapping[int, Comparison] = field(default_factory=dict, compare=False, repr=False)  # if asked for
    tool_output: bytes = b""  # of strace or valgrind
    not_stored: str | None = None  # why the case lacks some of this

    @property
    def verdict(self) -> Verdict:
        return self.deciding.verdict

    @property
    def deviations(self) -> tuple[Finding, ...]:
        return self.deciding.deviations
