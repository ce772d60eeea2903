"""What a sweep asks, and what it gives back. Every process of a sweep imports this, so it imports little."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from c2sr.leads.finder import Lead
    from c2sr.values import Event

DEFAULT_LIMIT, DEFAULT_SECONDS = 100, 600
MAX_SECONDS, MAX_JOBS = 7 * 24 * 3600, 256
HEAD_BYTES = 4096
_OF_LOGS = "an imported trace has only what its log was set to keep, and a log does not always show what it left out"


class Question(NamedTuple):
    """With neither a filter nor hashes, it asks for leads."""

    filter: str
    fields: frozenset[str]  # that it tests
    hashes: tuple[str, ...]
    rules: tuple[bytes, ...]  # the files' contents, since a worker may be on another machine
    limit: int
    seconds: float

    @property
    def is_for_leads(self) -> bool:
        return not (self.filter or self.hashes)


class Target(NamedTuple):
    path: str  # absolute
    head: bytes  # its first bytes, by which a worker knows that it sees the same file


@dataclass(frozen=True)
class Swept:
    """One trace's answer."""

    path: str
    host: str | None = None
    hits: int | None = None  # however few are listed. 0 only after a full search; None if it is not known
    events: "list[Event]" = field(default_factory=list)
    leads: "list[Lead]" = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # with any, it was only partly searched
    error: str | None = None  # why it could not be searched
    imported: str | None = None  # the format of the log that it was made from
    timing: str | None = None  # what that log's times lack


@dataclass(frozen=True)
class Sweep:
    """Each trace is in one of the four counts."""

    traces: list[Swept]  # by path
    with_hits: int
    without_hits: int  # and searched in full
    uncertain: int  # nothing was found, but they were only partly searched
    failed: int
    skipped: list[str]  # the paths that are no traces, or lead to what is searched under another name
    notes: list[str]  # what the question cannot find in any trace

    @classmethod
    def of(cls, results: Iterable[Swept], skipped: list[str], notes: list[str]) -> "Sweep":
        traces = sorted(results, key=lambda trace: trace.path)
        hits = [trace.hits for trace in traces if trace.error is None]
        notes = notes + [_OF_LOGS] * any(trace.imported for trace in traces)
        return cls(
            traces, sum(map(bool, hits)), hits.count(0), hits.count(None), len(traces) - len(hits), skipped, notes
        )
