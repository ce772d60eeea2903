"""The case's reconstructions, as a report tells them."""

from typing import NamedTuple

from c2sr.case.runs import Run
from c2sr.index.skeleton import Skeleton
from c2sr.reconstruct.conditions import Condition, condition_1, condition_2, effort
from c2sr.reconstruct.results import Attempt, Verdict
from c2sr.report.voice import Basis, Statement, Voice, code
from c2sr.text import count, duration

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
    cause = voice.plain(voice.message(attempt.cause.message), 150) if attempt.cause else ""
    distance = duration(attempt.distance_ns) if chosen else "–"
    return AttemptRow(attempt, stored_as, zones or "as projected", distance, duration(attempt.duration_ns), cause)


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
                f"{code(voice.plain(f.kind))} {voice.message(f.message)}.",
                [f.event] if f.event else [],
            )
            for f in found
        ]
        for found in ((best.deviations, best.notes[:_MAX_NOTES]) if best else ((), ()))
    )
    if best and (more := len(best.notes[_MAX_NOTES:])):
        notes.append(Statement(Basis.RECONSTRUCTED, f"The case has {count(more, 'more note')}."))
    start = ["c2sr", "reconstruct", trace_name]
    repeat = [] if best and best.altered else [voice.words([*start, *run.flags], 4000)]
    repeat += [voice.words([*start, f"--again={number}"]) for attempt, number in pairs if attempt is best]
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


def in_plain_words(run: Run) -> Statement:
    best, opening = run.best, f"Reconstruction {run.number} ran the program again in a sandbox"
    if best is None or best.verdict == Verdict.UNJUDGED:
        outcome = ", but was " + ("stopped before it had a verdict." if best is None else "not judged.")
    elif best.altered:
        reached = "reached" if best.verdict == Verdict.DEVIATED else "did not reach"
        outcome = f", on data that the analyst had altered, and {reached} the chosen end."
        outcome += " It shows what might have been, not what was."
    elif best.verdict == Verdict.CONSISTENT:
        outcome = ", with no network and on recorded data alone. It did the same as in the recording (consistent)."
    elif best.verdict == Verdict.DEVIATED:
        ways = count(len(best.deviations), "way")
        outcome = f". It reached the chosen end, but differed from the recording in {ways} (deviated)."
    else:
        outcome = ". It did not repeat the recording (failed), which neither confirms nor refutes what was recorded."
    return Statement(Basis.RECONSTRUCTED, opening + outcome, [run.begin, run.end], is_span=True)
