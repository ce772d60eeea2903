"""The case's reconstructions, as a report tells them."""

import re
import shlex
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from c2sr.case.runs import Run
from c2sr.index.skeleton import Skeleton
from c2sr.reconstruct.conditions import Condition, condition_1, condition_2, effort
from c2sr.reconstruct.results import Attempt, Verdict
from c2sr.report.voice import Basis, Statement, Voice, code
from c2sr.text import count, duration

_THEN = re.compile(r"\. (?=SBEGIN, |SEND, )")
_OWN_OPTION = re.compile(r"--[a-z][a-z-]*(=[\w@.:=+-]+)?", re.ASCII)
_MAX_ATTEMPTS, _MAX_CHOICES, _MAX_NOTES = 25, 6, 12


class AttemptRow(NamedTuple):
    attempt: Attempt
    stored_as: int
    zones: str
    distance: str
    took: str
    cause: str


class Rerun(NamedTuple):
    run: Run
    verdict: str
    edges: list[tuple[str, int, str]]
    command: str
    who: str
    conditions: list[Condition]
    sentences: list[str]
    altered: list[str]
    attempts: list[AttemptRow]
    deviations: list[Statement]
    notes: list[Statement]
    repeat: list[str]


def _edge(model: Skeleton, voice: Voice, id: int) -> str:
    if (event := model.find_event(id)) is None:
        return "no event of this trace"
    on = f" on {voice.name(event.resource.title)}" if event.resource else ""
    return f"{code(event.call.name)}{on}, by {voice.actor(event)} at {voice.time(event.time)}"


def _row(voice: Voice, attempt: Attempt, stored_as: int) -> AttemptRow:
    chosen = [choice for choice in attempt.assignment if choice.adjusted]
    zones = " ".join(f"t{c.call}=TZ{c.zone or '–'}" for c in chosen[:_MAX_CHOICES]) + " …" * (
        len(chosen) > _MAX_CHOICES
    )
    cause = voice.plain(_THEN.split(voice.message(attempt.cause.message))[0], 150) if attempt.cause else ""
    distance = duration(attempt.distance_ns) if chosen else "–"
    return AttemptRow(attempt, stored_as, zones or "as projected", distance, duration(attempt.duration_ns), cause)


def _options(voice: Voice, flags: list[str]) -> list[str]:
    """Our own are no secrets, though `--pin=` looks like one."""
    own = list(takewhile(_OWN_OPTION.fullmatch, flags))
    return own + [voice.words(flags[len(own) :], 4000)] * (len(own) < len(flags))


def rerun(model: Skeleton, voice: Voice, run: Run, trace_name: str) -> Rerun:
    best, pairs = run.best, list(zip(run.attempts, run.stored_as, strict=True))
    rows = [_row(voice, *pair) for at, pair in enumerate(pairs) if at < _MAX_ATTEMPTS or pair[0] is best]
    sentences = [effort(best)] if best else ["It was stopped before it had a verdict."]
    sentences += (
        [f"Cause: {voice.message(best.cause.message)}."]
        if best and best.cause and best.verdict != Verdict.DEVIATED
        else []
    )
    sentences += [voice.plain(run.search, 500)] * bool(run.search)
    sentences += [f"It repeated the stored attempt {run.again}."] * bool(run.again)
    sentences += [f"The table has {len(rows):,} of its {len(pairs):,} attempts."] * (len(rows) < len(pairs))
    deviations, notes = (
        [
            Statement(
                Basis.RECONSTRUCTED,
                f"{code(voice.plain(f.kind))}: {voice.message(f.message)}.",
                [f.event] if f.event else [],
            )
            for f in found
        ]
        for found in ((best.deviations, best.notes[:_MAX_NOTES]) if best else ((), ()))
    )
    if best and (more := len(best.notes[_MAX_NOTES:])):
        notes.append(Statement(Basis.RECONSTRUCTED, f"The case has {count(more, 'more note')}."))
    start = f"c2sr reconstruct {shlex.quote(voice.plain(trace_name))}"
    repeat = [] if best and best.altered else [" ".join([start, *_options(voice, run.flags)])]
    if "--debugger" not in takewhile(lambda flag: flag != "--", run.flags):  # what was done there cannot be repeated
        repeat += [f"{start} --again={number}" for attempt, number in pairs if attempt is best]
    return Rerun(
        run,
        best.label if best else "no verdict",
        [(name, id, _edge(model, voice, id)) for name, id in (("SBEGIN", run.begin), ("SEND", run.end))],
        ("The analyst's: " if "--" in run.flags else "As recorded: ") + code(voice.words(run.command)),
        f"{voice.plain(run.author)}, {voice.moment(run.time_ns)}, with {voice.plain(run.tool)}",
        [condition_1(best), condition_2(best)] if best else [],
        sentences,
        [voice.plain(line) for line in best.altered] if best else [],
        rows,
        deviations,
        notes,
        repeat,
    )


def _outcome(best: Attempt | None) -> str:
    if best is None or best.verdict == Verdict.UNJUDGED:
        return "It was stopped before there was a verdict." if best is None else "It was not judged."
    if best.altered:
        reached = "reached" if best.verdict == Verdict.DEVIATED else "did not reach"
        return f"On data that the analyst had altered, it {reached} the chosen end. That is not what happened."
    if best.verdict == Verdict.CONSISTENT:
        return "With no network, and on recorded data alone, it did the same again (consistent)."
    if best.verdict == Verdict.DEVIATED:
        return "It reached the chosen end, but differed from the recording on the way (deviated)."
    return "It did not repeat the recording (failed), which neither confirms nor refutes what was recorded."


def in_plain_words(runs: list[Run]) -> Iterator[Statement]:
    """One statement for each kind of outcome."""
    alike: dict[tuple[str, bool], list[Run]] = {}
    for run in runs:
        alike.setdefault((_outcome(run.best), "--" in run.flags), []).append(run)
    for (outcome, has_command), own in alike.items():
        which = f"reconstruction{'s' * (len(own) > 1)} {', '.join(str(run.number) for run in own)}"
        edges = list(dict.fromkeys(id for run in own for id in (run.begin, run.end)))
        how = ", by a command of the analyst's" * has_command
        text = f"A part of the recording was run again in a sandbox{how} ({which}). {outcome}"
        yield Statement(Basis.RECONSTRUCTED, text, edges, is_span=len({(r.begin, r.end) for r in own}) == 1)
