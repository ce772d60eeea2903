import re
import shlex
import signal
from dataclasses import replace
from typing import Any

import click

from c2sr import text
from c2sr.cli import say
from c2sr.cli.attempts import print_comparison, print_matrices
from c2sr.cli.inspect import open_trace
from c2sr.cli.interactive import interactive_options, take_interaction
from c2sr.cli.output import json_option, print_json, print_line, trace_argument
from c2sr.reconstruct.conditions import condition_1, condition_2, effort
from c2sr.reconstruct.results import Attempt, Comparison, Finding, Reconstruction, Verdict

_STATUS = {Verdict.CONSISTENT: 0, Verdict.FAILED: 1, Verdict.DEVIATED: 3, Verdict.UNJUDGED: 3}
_LISTED = 20
_LISTED_CHOICES = 8
_PIN = re.compile(r"(.+)=(?:TZ)?([0-9]{1,18})", re.IGNORECASE)
_EDGE = re.compile(r"(.+)=([0-9]{1,12}(?:\.[0-9]+)?) ?(s|ms|us|ns)")
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def report_attempt(attempt: Attempt) -> None:
    adjusted = [f"t{choice.call}=TZ{choice.zone or '-'}" for choice in attempt.assignment if choice.adjusted]
    zones = " ".join(adjusted[:_LISTED_CHOICES]) + " …" * (len(adjusted) > _LISTED_CHOICES)
    what = f"{attempt.purpose} {zones}, distance {text.duration(attempt.distance_ns)}" if zones else attempt.purpose
    cause = f": {text.printable(attempt.cause.message, 110)}" if attempt.cause else ""
    say(f"attempt {attempt.number} ({what}) took {text.duration(attempt.duration_ns)}, {attempt.label}{cause}")
    for line in (*filter(None, [attempt.reason]), *attempt.not_applied[:_LISTED]):
        say(f"attempt {attempt.number}: {line}")


def _print_findings(title: str, findings: tuple[Finding, ...]) -> None:
    if findings:
        print_line(f"{title}:")
    for finding in findings[:_LISTED]:
        print_line(f"  - {finding.message}")
    if len(findings) > _LISTED:
        print_line(f"  and {len(findings) - _LISTED:,} more, which --json lists")


def print_verdict(result: Reconstruction) -> int:
    """Returns the exit status."""
    attempt = result.deciding
    calls = "no call seen" if result.verdict == Verdict.UNJUDGED else text.count(attempt.calls, "call")
    print_line(f"{attempt.label.upper()}: attempt {attempt.number} of {len(result.attempts)}, {calls}")
    print_line(f"Scene: events {result.begin} to {result.end}, by {text.printable(shlex.join(result.command), 300)}")
    print_line(effort(attempt))
    print_line(condition_1(attempt).text)
    print_line(condition_2(attempt).text)
    if attempt.cause and result.verdict in (Verdict.FAILED, Verdict.UNJUDGED):
        print_line(f"Cause: {attempt.cause.message}.")
    _print_findings("Deviations", attempt.deviations)
    _print_findings("Notes, which are no deviations", attempt.notes)
    if pinned := [f"{choice.name}=TZ{choice.zone}" for choice in attempt.assignment if choice.pinned]:
        print_line(f"Pinned: {' '.join(pinned[:_LISTED])}{' …' * (len(pinned) > _LISTED)}")
    for line in result.not_applied[:_LISTED]:
        print_line(f"Warning: {line}.")
    if result.search:
        print_line(result.search)
    return _STATUS[result.verdict]


def stop_on_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _once_each(pairs: list[tuple[str, int]]) -> dict[str, int]:
    found = dict(pairs)
    if twice := next((name for name, value in pairs if found[name] != value), None):
        raise click.BadParameter(f"{twice} is given two values.")
    return found


def _pins(_context: click.Context, _option: click.Parameter, words: tuple[str, ...]) -> dict[str, int]:
    found = [_PIN.fullmatch(word) for word in words]
    if None in found:
        raise click.BadParameter(f"{words[found.index(None)]} is not CALL=ZONE, such as realtime@412.2=TZ3.")
    return _once_each([(each[1], int(each[2])) for each in found if each])


def _edges(_context: click.Context, _option: click.Parameter, words: tuple[str, ...]) -> dict[str, int]:
    found = [_EDGE.fullmatch(word) for word in words]
    if None in found:
        raise click.BadParameter(f"{words[found.index(None)]} is not EDGE=TIME, such as realtime:TZ3=2.5ms.")
    return _once_each([(each[1], round(float(each[2]) * _NANOSECONDS[each[3]])) for each in found if each])


def _attempt_number(_context: click.Context, _option: click.Parameter, word: str | None) -> str | None:
    if word is not None and not re.fullmatch("deciding|[1-9][0-9]{0,8}", word):
        raise click.BadParameter(f"{word} is neither an attempt's number nor the word deciding.")
    return word


def _comparison(result: Reconstruction, which: str) -> Comparison | None:
    number = result.deciding.number if which == "deciding" else int(which)
    if number > len(result.attempts):
        say(f"there is no attempt {number} to compare: the search ended with attempt {len(result.attempts)}")
    elif number not in result.comparisons:
        say(f"attempt {number} cannot be compared: it had to make room for later ones; try --attempts {number}")
    return result.comparisons.get(number)


def _as_json(result: Reconstruction, comparison: Comparison | None) -> dict[str, object]:
    attempt = result.deciding
    return {
        "verdict": result.verdict,
        "altered": attempt.altered,
        "begin": result.begin,
        "end": result.end,
        "command": result.command,
        "deciding": attempt.number,
        "cause": attempt.cause,
        "deviations": attempt.deviations,
        "notes": attempt.notes,
        "search": result.search or None,
        "not_kept": result.not_kept,
        "attempts": result.attempts,
        "not_applied": result.not_applied,
        "not_stored": result.not_stored,
        "tool_output": result.tool_output or None,
        "comparison": comparison and replace(comparison, rows=list(comparison.rows)),
    }


@click.command("reconstruct")
@trace_argument
@click.option("--begin", type=int, metavar="EVENT", help="SBEGIN, the first call. By default the first event.")
@click.option("--end", type=int, metavar="EVENT", help="SEND, the last call. By default the command's exit.")
@click.option("--scene", metavar="NAME", help="A scene that the case has, in place of --begin, --end and a command.")
@click.option("--again", type=int, metavar="N", help="Repeat the case's attempt N, with its scene, options and zones.")
@click.option("--no-case", "case", flag_value=False, default=True, help="Do not store the attempts in the case.")
@click.option("--root", metavar="DIR", help="For an imported strace log: the root folder that has its programs.")
@click.option("--strict", is_flag=True, help="Count any deviation as a failure.")
@click.option(
    "--projection",
    type=click.Choice(["order", "nearest"]),
    default="order",
    help="How the first attempt's timing calls get their zones.",
)
@click.option("--attempts", type=int, default=200, show_default=True, metavar="N", help="The most attempts to make.")
@click.option(
    "--seconds",
    type=float,
    metavar="S",
    help="Stop the search, and its attempt, after this long. By default 120, or twice --timeout if that is more.",
)
@click.option(
    "--timeout",
    type=float,
    metavar="S",
    help="The time limit of one attempt. By default it follows from the recording.",
)
@click.option("--real-time", is_flag=True, help="Let sleeps and timeouts take their real time, and skip none.")
@click.option(
    "--level",
    type=click.Choice(["auto", "protocol", "wire"]),
    default="auto",
    help="Match peers by their requests or byte for byte. auto takes requests for TLS, HTTP/2 and WebSocket.",
)
@click.option(
    "--pin",
    "pins",
    multiple=True,
    callback=_pins,
    metavar="CALL=ZONE",
    help="Fix a timing call to a zone in every attempt, as in realtime@412.2=TZ3. --matrix prints the names.",
)
@click.option(
    "--edge",
    "edges",
    multiple=True,
    callback=_edges,
    metavar="EDGE=TIME",
    help="Let a zone start at this time after its anchor, as in realtime:TZ3=2.5ms, and pin the calls that this moves.",
)
@click.option("--matrix", is_flag=True, help="Print the deciding attempt's timing calls, zones and distances.")
@click.option(
    "--compare",
    "compared",
    callback=_attempt_number,
    metavar="N|deciding",
    help="Print that attempt's calls beside the recording's.",
)
@click.option("--keep", metavar="DIR", help="Leave the deciding attempt's output, trace and files here.")
@click.option("--force", is_flag=True, help="Replace what an earlier --keep left in DIR.")
@interactive_options
@json_option
@click.argument("command", nargs=-1)
def reconstruct_command(
    path: str, command: tuple[str, ...], as_json: bool, matrix: bool, compared: str | None, **options: Any
) -> int:
    """Re-execute from SBEGIN to SEND in a sandbox, and judge it.

    The command is the recorded one from which both events descend, unless you give another after `--`.
    The exit status is 0 for consistent, 1 for failed and 3 for deviated or unjudged.
    """
    stop_on_signals()
    options |= take_interaction(options)
    result = open_trace(path).reconstruct(command=command, on_attempt=report_attempt, compare=bool(compared), **options)
    comparison = _comparison(result, compared) if compared else None
    for line in (*filter(None, [result.not_stored]), *result.not_kept[:_LISTED]):
        say(line)
    if len(result.not_kept) > _LISTED:
        say(f"{len(result.not_kept) - _LISTED:,} more files were not kept, which --json lists")
    if as_json:
        print_json([_as_json(result, comparison)])
        return _STATUS[result.verdict]
    for line in text.decode(result.tool_output).splitlines():
        print_line(line)
    if comparison:
        print_comparison(comparison)
    if matrix:
        print_matrices(result.deciding)
    return print_verdict(result)
