import shlex
import signal
from typing import Any

import click

from c2sr import text
from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import json_option, print_json, print_line, trace_argument
from c2sr.reconstruct.conditions import condition_1, condition_2
from c2sr.reconstruct.results import Attempt, Finding, Reconstruction, Verdict

_STATUS = {Verdict.CONSISTENT: 0, Verdict.FAILED: 1, Verdict.DEVIATED: 3}
_LISTED = 20
_LISTED_CHOICES = 8


def report_attempt(attempt: Attempt) -> None:
    adjusted = [f"t{choice.call}=TZ{choice.zone or '-'}" for choice in attempt.assignment if choice.adjusted]
    zones = " ".join(adjusted[:_LISTED_CHOICES]) + " …" * (len(adjusted) > _LISTED_CHOICES)
    what = f"{attempt.purpose} {zones}, distance {text.duration(attempt.distance_ns)}" if zones else attempt.purpose
    cause = f": {text.printable(attempt.cause.message, 110)}" if attempt.cause else ""
    say(f"attempt {attempt.number} ({what}) took {text.duration(attempt.duration_ns)}, {attempt.verdict}{cause}")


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
    calls = text.count(attempt.calls, "call")
    print_line(f"{result.verdict.upper()}: attempt {attempt.number} of {len(result.attempts)}, {calls}")
    print_line(f"Scene: events {result.begin} to {result.end}, by {text.printable(shlex.join(result.command), 300)}")
    print_line(condition_1(attempt).text)
    print_line(condition_2(attempt).text)
    if attempt.cause and result.verdict == Verdict.FAILED:
        print_line(f"Cause: {attempt.cause.message}.")
    _print_findings("Deviations", attempt.deviations)
    _print_findings("Notes, which are no deviations", attempt.notes)
    if result.search:
        print_line(result.search)
    return _STATUS[result.verdict]


def stop_on_signals() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def _as_json(result: Reconstruction) -> dict[str, object]:
    attempt = result.deciding
    return {
        "verdict": result.verdict,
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
    }


@click.command("reconstruct")
@trace_argument
@click.option("--begin", type=int, metavar="EVENT", help="SBEGIN, the first call. By default the first event.")
@click.option("--end", type=int, metavar="EVENT", help="SEND, the last call. By default the command's exit.")
@click.option("--strict", is_flag=True, help="Count any deviation as a failure.")
@click.option(
    "--projection",
    type=click.Choice(["order", "nearest"]),
    default="order",
    help="How the first attempt's timing calls get their zones.",
)
@click.option("--attempts", type=int, default=200, show_default=True, metavar="N", help="The most attempts to make.")
@click.option(
    "--seconds", type=float, default=120, show_default=True, metavar="S", help="Start no attempt after this long."
)
@click.option(
    "--timeout",
    type=float,
    metavar="S",
    help="The time limit of one attempt. By default it follows from the recording.",
)
@click.option("--keep", metavar="DIR", help="Leave the deciding attempt's output, trace and files here.")
@click.option("--force", is_flag=True, help="Replace what an earlier --keep left in DIR.")
@json_option
@click.argument("command", nargs=-1)
def reconstruct_command(path: str, command: tuple[str, ...], as_json: bool, **options: Any) -> int:
    """Re-execute from SBEGIN to SEND in a sandbox, and judge it.

    The command is the recorded one from which both events descend, unless you give another after `--`.
    The exit status is 0 for consistent, 1 for failed and 3 for deviated.
    """
    stop_on_signals()
    result = open_trace(path).reconstruct(command=command, on_attempt=report_attempt, **options)
    for line in result.not_kept[:_LISTED]:
        say(line)
    if len(result.not_kept) > _LISTED:
        say(f"{len(result.not_kept) - _LISTED:,} more files were not kept, which --json lists")
    if as_json:
        print_json([_as_json(result)])
        return _STATUS[result.verdict]
    return print_verdict(result)
