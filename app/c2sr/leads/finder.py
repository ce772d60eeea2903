"""Runs the rules over a trace, and ranks what they find."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.index.index import Index
from c2sr.index.library import Library
from c2sr.index.order import Order
from c2sr.index.patterns import shared_process
from c2sr.index.skeleton import Skeleton
from c2sr.index.traffic import Traffic, rising
from c2sr.leads.rules import PLACEHOLDER, RANKS, Rule, Rules
from c2sr.leads.sequences import Sequences
from c2sr.model.entities import Event, Medium
from c2sr.reconstruct.beginnings import makes_a_scene, opening_of
from c2sr.text import count, decode
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace

MAX_LEADS = 50  # of one rule
_FLOWS = {None: "", True: "; lineage shows the same bytes", False: "; no copy of the bytes is shown"}


@dataclass(frozen=True)
class Lead:
    rule: str
    title: str
    rank: str  # high, medium or low
    technique: str | None  # of MITRE ATT&CK
    meaning: str
    reason: str
    events: list[int]  # one for each step of the rule
    event: int  # the last of them
    time_ns: int | None
    begin: int | None  # SBEGIN of the scene whose SEND is `event`. None if no recorded execve leads there
    count: int  # how many times it was found, by other processes or on other resources
    names: list[str] = field(default_factory=list)  # the parts of `reason` that come from the trace
    flow: bool | None = None  # whether lineage shows its bytes going from step to step. None if the rule does not ask

    @property
    def short_reason(self) -> str:
        """With files by their own names."""
        reason = self.reason
        for name in sorted(self.names, key=len, reverse=True):
            if name.count("/") > 2 and ".." not in name:
                reason = reason.replace(name, f"…/{name.rpartition('/')[2]}")
        return reason


class Leads(NamedTuple):
    leads: list[Lead]
    caveats: list[str]


def rules_for(model: Skeleton, more: Iterable[str | os.PathLike[str]] = ()) -> Rules:
    variables = (variable for image in model.images[:2] for variable in image.env)
    return Rules(more, next((decode(each[5:]) for each in variables if each.startswith(b"HOME=/")), None))


def _about(event: Event, what: str) -> str:
    if what == "process":
        return event.image.name
    if what == "path":
        return decode(event.pointed("path") or b"?")
    resource = event.source if what == "source" else event.resource
    return resource.title if resource else "?"


def _begin(library: Library, events: list[Event]) -> Event | None:
    """Where the connection began, if the first step is on one."""
    if library.model.header.imported not in ("", "strace"):
        return None
    first, last, talk = events[0], events[-1], events[0].conversation
    opening = opening_of(library.model, library.order, talk) if talk and talk.medium == Medium.SOCKET else []
    choices = *opening, first, first.image.event, last.image.event, last.image.previous and last.image.previous.event
    return next((each for each in choices if each and makes_a_scene(library.model, each, last)), None)


def _lead(library: Library, rule: Rule, rows: list[int], times: int, flow: bool | None) -> Lead:
    events, names = [library.model.at(row) for row in rows], list[str]()

    def fill(step: str | None, what: str) -> str:
        if step is None:
            return f"{times:,}"
        names.append(_about(events[int(step) - 1], what))
        return names[-1]

    reason, begin = PLACEHOLDER.sub(lambda found: fill(found[1], found[2]), rule.reason), _begin(library, events)
    where = [event.id for event in events], events[-1].id, events[-1].time, begin.id if begin else None
    return Lead(
        rule.id, rule.title, rule.rank, rule.technique, rule.meaning, reason + _FLOWS[flow], *where, times, names, flow
    )


def _of_rule(library: Library, sequences: Sequences, rule: Rule) -> list[Lead]:
    """A rule that counts gives a lead for each process, and any other one for each resource."""
    columns, groups = library.model.columns, defaultdict[int, list[list[int]]](list)
    for rows in sequences.find(rule):
        groups[int((columns.process if rule.count > 1 else columns.resource)[rows[-1]])].append(rows)

    def flow(rows: list[int]) -> bool | None:
        asked = [(rows[at - 1], rows[at]) in sequences.shown for at, step in enumerate(rule.steps) if step.lineage]
        return all(asked) if asked else None

    found = [
        sorted(group, key=lambda rows: (not flow(rows), rows[-1]))
        for group in groups.values()
        if len(group) >= rule.count
    ]
    if len(found) > MAX_LEADS:
        sequences.caveats.append(f"of {len(found):,} leads of the rule {rule.id}, the first {MAX_LEADS} are listed")
    return [
        _lead(library, rule, [*group[0][:-1], group[-1 if rule.count > 1 else 0][-1]], len(group), flow(group[0]))
        for group in found[:MAX_LEADS]
    ]


@shared_process()
def find_leads(library: Library, traffic: Traffic, rules: Rules, progress: Progress = lambda _: None) -> Leads:
    """The highest first. One that ends within a higher one of the same technique is left out."""
    report, found = rising(progress), list[Lead]()
    sequences = Sequences(library, traffic, report)
    for number, rule in enumerate(rules.rules):
        report(number / len(rules.rules))
        try:
            found += _of_rule(library, sequences, rule)
        except Error as error:
            sequences.caveats.append(f"the rule {rule.id} could not be tried: {error}")
    kept: list[Lead] = []
    ranks: dict[tuple[str, int], str] = {}
    for lead in sorted(found, key=lambda lead: (RANKS.index(lead.rank), lead.flow is False, lead.event)):
        if ranks.get((lead.technique or lead.rule, lead.event), lead.rank) == lead.rank:
            kept.append(lead)
            ranks |= {(lead.technique or lead.rule, id): lead.rank for id in lead.events}
    if sequences.flows.is_cut:
        sequences.caveats.append("lineage reached its budget, so some leads rest on the order of events alone")
    if gaps := len(library.model.gaps):
        sequences.caveats.append(f"the recording has {count(gaps, 'gap')}, in which no rule can find anything")
    return Leads(kept, sequences.caveats)


def leads_in(trace: Trace, progress: Progress, more: list[str]) -> Iterator[Leads]:
    """For `run_apart`, once the index is in the cache."""
    index = Index(trace)
    library = Library(Skeleton(index), Order(index))
    yield find_leads(library, Traffic(library), rules_for(library.model, more), progress)
