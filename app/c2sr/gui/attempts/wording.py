"""An attempt and a run in words. Nothing here claims more than the attempt's own fields say."""

from collections.abc import Iterator

from c2sr.gui import theme
from c2sr.gui.attempts.run import Run
from c2sr.gui.widgets.labels import sentence
from c2sr.gui.widgets.reader import Span
from c2sr.reconstruct.conditions import condition_1, condition_2
from c2sr.reconstruct.findings import BY_BYTES
from c2sr.reconstruct.results import Attempt, Comparison, Finding, Verdict
from c2sr.text import command_line, count, printable

_SIGNS = {Verdict.CONSISTENT: "✓", Verdict.DEVIATED: "≈", Verdict.FAILED: "✗", Verdict.UNJUDGED: "?"}
_MET = {True: theme.GREEN, False: theme.RED, None: theme.YELLOW}
PURPOSES = {
    "projection": "This attempt was a projection, before any adjustment by TPA.",
    "clue": "TPA followed a clue.",
    "again": "This attempt repeated one that the case has stored.",
    "variant": "This attempt played other clients, or played a peer in another way.",
    "adjustment": "TPA chose this attempt's zones, as the next by distance.",
    "manual": "You chose this attempt's zones.",
    "probe": "This attempt was a probe, to learn whether timing matters at all.",
    "control": "This attempt was a control: the first one again.",
    "interactive": "You took part in this attempt.",
}
_TAGS = {
    "manual": " (yours)",
    **{each: f" ({each})" for each in ("interactive", "probe", "control", "clue", "variant")},
}
_CONTEXT_CHARACTERS, _LINE_CHARACTERS, _ROW_CHARACTERS = 24, 56, 5
_LISTED = 20
NOT_KEPT = "This attempt's calls and output had to make room for later ones"


def _line(text: str, colour: theme.Colour = theme.TEXT, bold: bool = False) -> Span:
    """Line breaks are escaped, so that a name in a message cannot forge a line of its own."""
    return Span(printable(text) + "\n", colour, bold)


def _full_stop(message: str) -> str:
    return sentence(message).removesuffix(".") + "."


def _escaped(data: bytes) -> list[str]:
    """Byte by byte, since the first that differs may lie within a character."""
    return [printable(bytes([byte])) for byte in data]


def _fitting(pieces: list[str], characters: int) -> list[str]:
    """At least the first."""
    taken = pieces[:characters]
    while len(taken) > 1 and sum(map(len, taken)) > characters:
        taken.pop()
    return taken


def _start(data: bytes) -> str:
    shown = _fitting(_escaped(data), _ROW_CHARACTERS)
    return f"“{''.join(shown)}{'…' * (len(shown) < len(data))}”" if data else "nothing"


def outcome(attempt: Attempt) -> str:
    tag = "" if attempt.altered else _TAGS.get(attempt.purpose, "")
    text, cause = f"{_SIGNS[attempt.verdict]} {attempt.label}{tag}", attempt.cause
    if cause and cause.kind in BY_BYTES and cause.offset is not None and cause.resource:
        difference = f"{_start(cause.actual)}, not {_start(cause.expected)}"  # the message is too long for a row
        return f"{text}: byte {cause.offset:,} is {difference}, on {cause.resource}"
    return f"{text}: {cause.message}" if cause else text


def headline(run: Run) -> tuple[str, theme.Colour]:
    """With its colour."""
    if run.active:
        return "Stopping…" if run.stopping else "Reconstructing…", theme.TEXT
    if run.deciding is None:
        return ("No verdict", theme.RED) if run.error else ("Stopped, no verdict", theme.MUTED)
    verdict = run.deciding.verdict
    return f"{_SIGNS[verdict]} {run.deciding.label.capitalize()}", theme.VERDICTS[verdict]


def scene_of(run: Run) -> str:
    scene, options, ended = run.scene, run.options, sum(map(bool, run.attempts.values()))
    which = "your" if run.deciding and run.deciding.purpose == "interactive" else "best is"
    words = (
        [f"{which} attempt {run.deciding.number} of {ended}"] if run.deciding and ended > 1 and not run.active else []
    )
    words += [f"events {scene.begin.id} to {scene.end.id}", *["strict"] * options.strict]
    words += ["nearest zone"] * (options.projection == "nearest") + ["real time"] * options.real_time
    words += [f"{options.level} level"] * (options.level != "auto")
    return " · ".join([*words, "your command: " * bool(scene.command) + command_line(scene.argv)[:1000]])


def _conditions(run: Run, attempt: Attempt) -> Iterator[Span]:
    begin = "SBEGIN (the start of your command)" if run.scene.command and not run.scene.begin_given else "SBEGIN"
    for condition in (condition_1(attempt, begin), condition_2(attempt)):
        yield _line(condition.text, _MET[condition.met])


def _bytes(finding: Finding) -> Iterator[Span]:
    """The recording's above the attempt's, with the first byte that differs marked."""
    if not (finding.expected or finding.actual):
        return
    context = "".join(reversed(_fitting(_escaped(finding.before[::-1]), _CONTEXT_CHARACTERS)))
    for side, data, colour in (("recorded", finding.expected, theme.GREEN), ("attempt ", finding.actual, theme.RED)):
        yield Span(f"{side}  ", colour, fixed_pitch=True)
        yield Span(context, theme.MUTED, fixed_pitch=True)
        first, *rest = _fitting(_escaped(data), _LINE_CHARACTERS - len(context)) or ["⟦nothing more⟧"]
        yield Span(first, theme.ON_COLOUR, True, True, colour)
        yield Span("".join(rest), fixed_pitch=True)
        where = f"  byte {finding.offset:,}" if finding.offset is not None and colour == theme.GREEN else ""
        yield Span(f"{where}\n", theme.FAINT, fixed_pitch=True)


def finding(finding: Finding) -> Iterator[Span]:
    yield from _bytes(finding)
    yield _line(_full_stop(finding.message))


def _state(run: Run, attempt: Attempt | None) -> Iterator[Span]:
    if run.error:
        yield _line(_full_stop(run.error), theme.RED)
    elif run.active:
        return
    elif run.is_cut_short:
        rest = "The verdict is that of the best attempt so far." if run.deciding else "It has no verdict."
        yield _line(f"You stopped the search. {rest}", theme.MUTED)
    elif run.result and run.result.search and attempt in (run.deciding, run.result.attempts[-1]):
        yield _line(_full_stop(run.result.search), theme.MUTED)


def details(run: Run, attempt: Attempt | None) -> Iterator[Span]:
    """What matters most comes first, since there may be room for only four lines."""
    if run.error:
        yield from _state(run, attempt)
    if attempt:
        cause = attempt.cause
        has_bytes = bool(cause and (cause.expected or cause.actual))
        yield from (_line(f"{line}.", theme.YELLOW) for line in attempt.not_applied[:_LISTED])
        if cause:
            yield from _bytes(cause) if has_bytes else finding(cause)
        yield from _conditions(run, attempt)
    if not run.error:
        yield from _state(run, attempt)
    if attempt:
        deciding = attempt is run.deciding and len(run.attempts) > 1
        title = f"Attempt {attempt.number}: {attempt.label}" + " (it gives the verdict)" * deciding
        yield Span(title, theme.VERDICTS[attempt.verdict], bold=True)
        yield _line(f"   {count(attempt.calls, 'call')}, {count(len(attempt.notes), 'note')}", theme.MUTED)
        if cause and has_bytes:
            yield _line(_full_stop(cause.message))
        if len(run.attempts) > 1:
            yield _line(f"Clue: {attempt.reason}." if attempt.reason else PURPOSES[attempt.purpose], theme.MUTED)
    if run.result and run.options.keep:
        yield _line(f"The files of attempt {run.result.deciding.number} are kept in {run.options.keep}")
        yield from (_line(f"Not kept: {reason}", theme.YELLOW) for reason in run.result.not_kept[:_LISTED])
        if more := len(run.result.not_kept[_LISTED:]):
            yield _line(f"Not kept: {count(more, 'more file')}", theme.YELLOW)


def output(comparison: Comparison) -> Iterator[Span]:
    if data := comparison.tool_output:
        size = comparison.tool_output_size
        extent = count(size, "byte") if len(data) == size else f"the last {len(data):,} of {size:,} bytes"
        yield _line(f"The tool's output in attempt {comparison.attempt}: {extent}", theme.BLUE, bold=True)
        yield Span(printable(data, keep="\n\t") + "\n", fixed_pitch=True)
    streams = (
        ("output", comparison.stdout, comparison.stdout_size),
        ("error", comparison.stderr, comparison.stderr_size),
    )
    for name, data, size in streams:
        extent = count(size, "byte") if len(data) == size else f"the first {len(data):,} of {size:,} bytes"
        yield _line(f"Standard {name} of attempt {comparison.attempt}: {extent}", theme.BLUE, bold=True)
        yield Span(printable(data, keep="\n\t") + "\n", fixed_pitch=True)
