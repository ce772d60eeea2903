"""An attempt and a run in words. Nothing here claims more than the attempt's own fields say."""

from collections.abc import Iterator

from c2sr.gui import theme
from c2sr.gui.attempts.run import Run
from c2sr.gui.widgets.labels import sentence
from c2sr.gui.widgets.reader import Span
from c2sr.reconstruct.conditions import condition_1, condition_2
from c2sr.reconstruct.findings import BY_BYTES
from c2sr.reconstruct.results import Attempt, Finding, Verdict
from c2sr.text import command_line, count, printable

_SIGNS = {Verdict.CONSISTENT: "✓", Verdict.DEVIATED: "≈", Verdict.FAILED: "✗"}
_MET = {True: theme.GREEN, False: theme.RED, None: theme.YELLOW}
_PURPOSES = {
    "probe": "This attempt was a probe, to learn whether timing matters at all.",
    "control": "This attempt was a control: the first one again.",
}
_SHOWN_BYTES = 80


def _line(text: str, colour: theme.Colour = theme.TEXT, bold: bool = False, fixed_pitch: bool = False) -> Span:
    """Line breaks are escaped, so that a name in a message cannot forge a line of its own."""
    return Span(printable(text) + "\n", colour, bold, fixed_pitch)


def _full_stop(message: str) -> str:
    return sentence(message).removesuffix(".") + "."


def outcome(attempt: Attempt) -> str:
    text = f"{_SIGNS[attempt.verdict]} {attempt.verdict}"
    text += f" ({attempt.purpose})" if attempt.purpose in _PURPOSES else ""
    cause = attempt.cause
    if cause and cause.kind in BY_BYTES and cause.offset is not None and cause.resource:
        return f"{text}: differs at byte {cause.offset:,}, on {cause.resource}"  # the message is too long for a row
    return f"{text}: {cause.message}" if cause else text


def headline(run: Run) -> tuple[str, theme.Colour]:
    """With its colour."""
    if run.active:
        return "Stopping…" if run.stopping else "Reconstructing…", theme.TEXT
    if run.result is None:
        return ("No verdict", theme.RED) if run.error else ("Stopped, no verdict", theme.MUTED)
    verdict = run.result.verdict
    return f"{_SIGNS[verdict]} {verdict.capitalize()}", theme.VERDICTS[verdict]


def scene_of(run: Run) -> str:
    scene, options = run.scene, run.options
    words = [f"events {scene.begin.id} to {scene.end.id}", *["strict"] * options.strict]
    words += ["nearest zone"] * (options.projection == "nearest")
    return " · ".join([*words, "your command: " * bool(scene.command) + command_line(scene.argv)[:1000]])


def _conditions(run: Run, attempt: Attempt) -> Iterator[Span]:
    begin = "SBEGIN (the start of your command)" if run.scene.command and not run.scene.begin_given else "SBEGIN"
    for condition in (condition_1(attempt, begin), condition_2(attempt)):
        yield _line(condition.text, _MET[condition.met])


def _finding(finding: Finding, colour: theme.Colour) -> Iterator[Span]:
    yield _line(_full_stop(finding.message), colour)
    if finding.expected or finding.actual:
        start = "" if finding.offset is None else f" from byte {finding.offset:,}"
        for side, data in (("recorded", finding.expected), ("attempt ", finding.actual)):
            yield _line(f"  {side}{start}: {printable(data, _SHOWN_BYTES) or '(nothing)'}", fixed_pitch=True)


def details(run: Run, attempt: Attempt | None) -> Iterator[Span]:
    if run.error:
        yield _line(_full_stop(run.error), theme.RED)
    elif not run.active and run.result is None:
        yield _line("You stopped the search, so it has no verdict.", theme.MUTED)
    elif run.result and run.result.search:
        yield _line(_full_stop(run.result.search))
    if attempt:
        deciding = run.result is not None and run.result.deciding.number == attempt.number and len(run.attempts) > 1
        title = f"Attempt {attempt.number}: {attempt.verdict}" + " (it gives the verdict)" * deciding
        yield Span(title, theme.VERDICTS[attempt.verdict], bold=True)
        yield _line(f"   {count(attempt.calls, 'call')}, {count(len(attempt.notes), 'note')}", theme.MUTED)
        if attempt.cause:
            yield from _finding(attempt.cause, theme.TEXT)
        yield from _conditions(run, attempt)
        if attempt.purpose in _PURPOSES:
            yield _line(_PURPOSES[attempt.purpose], theme.MUTED)
    if run.result and run.options.keep:
        yield _line(f"The files of attempt {run.result.deciding.number} are kept in {run.options.keep}")
        yield from (_line(f"Not kept: {reason}", theme.YELLOW) for reason in run.result.not_kept)


def findings(attempt: Attempt, limit: int) -> Iterator[Span]:
    sections = (
        (f"Deviations of attempt {attempt.number}", attempt.deviations, theme.YELLOW),
        ("Notes, which are no deviations", attempt.notes, theme.MUTED),
    )
    for title, listed, colour in sections:
        yield _line(title, bold=True)
        for finding in listed[:limit]:
            yield from _finding(finding, colour)
        if len(listed) > limit:
            yield _line(f"… and {len(listed) - limit:,} more, which `c2sr reconstruct` lists.")
        if not listed:
            yield _line("None.", theme.MUTED)
        yield _line("")


def output(run: Run, limit: int) -> Iterator[Span]:
    if run.result is None:
        return
    for name, data in (("Standard output", run.result.stdout), ("Standard error", run.result.stderr)):
        extent = count(len(data), "byte") if len(data) <= limit else f"the first {limit:,} of {len(data):,} bytes"
        yield _line(f"{name} of attempt {run.result.deciding.number}: {extent}", theme.BLUE, bold=True)
        yield Span(printable(data[:limit], keep="\n\t") + "\n", fixed_pitch=True)
