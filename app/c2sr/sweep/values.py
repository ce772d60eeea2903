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


class Question(NamedTuple):
    """With neither a filter nor hashes, it asks for leads."""

    filter: str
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
    hits: int | None = None  # all of them, however few are listed. None if it could not be searched
    events: "list[Event]" = field(default_factory=list)
    leads: "list[Lead]" = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # with any, it was only partly searched
    error: str | None = None  # why it could not be searched


@dataclass(frozen=True)
class Sweep:
    traces: list[Swept]  # by path
    searched: int
    with_hits: int  # of those searched
    partly_searched: int  # of those searched
    failed: int
    skipped: list[str]  # the paths that are no traces, or lead to what is searched under another name
    notes: list[str]  # what the question cannot find in any trace

    @classmethod
    def of(cls, results: Iterable[Swept], skipped: list[str], notes: list[str]) -> "Sweep":
        traces = sorted(results, key=lambda trace: trace.path)
        searched = [trace for trace in traces if trace.error is None]
        with_hits, partly = sum(bool(t.hits) for t in searched), sum(bool(t.caveats) for t in searched)
        return cls(traces, len(searched), with_hits, partly, len(traces) - len(searched), skipped, notes)
