"""`c2sr slice`, `c2sr redact` and `c2sr scan`."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from c2sr.api import scan_file
from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import json_option, print_json, print_line, print_table, trace_argument
from c2sr.cli.reconstruct import stop_on_signals
from c2sr.text import count, printable
from c2sr.transform import wording
from c2sr.transform.moments import parse_range
from c2sr.transform.redaction import FOLLOWED
from c2sr.transform.scanner import RULES
from c2sr.transform.scans import read_secrets
from c2sr.transform.values import Derivation, Findings

F = TypeVar("F", bound=Callable[..., Any])
_force_option = click.option("--force", is_flag=True, help="Replace the output if it exists.")
_RANGE = "Each end is an event's id, a time such as 2026-03-01T12:00:00Z, or seconds from the start such as +2.5."


def _secret_options(command: F) -> F:
    options = (
        click.option("--secrets", "files", multiple=True, metavar="FILE", help="It has one secret on each line."),
        click.option(
            "--pattern", "patterns", multiple=True, metavar="REGEX", help="With groups, the last is the secret."
        ),
        click.option(
            "--rule", "rules", multiple=True, type=click.Choice([*RULES, "all"]), help="Secrets of this shape."
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


def _stages() -> Callable[[str], None]:
    said: set[str] = set()

    def tell(doing: str) -> None:
        if doing not in said and sys.stderr.isatty():
            said.add(doing)
            say(doing[:1].lower() + doing[1:])

    return tell


def _print(made: Derivation, as_json: bool) -> None:
    for caveat in made.caveats:
        say(caveat)
    if as_json:
        print_json([made])
    else:
        for line in wording.lines(made):
            print_line(line)


def _print_hits(found: Findings, as_json: bool, shows: bool) -> None:
    if as_json:
        print_json(found.hits)
    elif found.hits:
        texts = (printable(hit.before + hit.match + hit.after, 100) if shows else "" for hit in found.hits)
        rows = (
            (h.number, h.event, h.kind, h.size, h.resource, wording.place(h), text)
            for h, text in zip(found.hits, texts, strict=True)
        )
        print_table(("NO.>", "EVENT>", "KIND", "BYTES>", "RESOURCE", "WHERE", "TEXT" * shows), rows)
    say("; ".join([count(len(found.hits), "hit"), *found.caveats]))


@click.command("slice")
@trace_argument
@click.option("--begin", type=int, metavar="EVENT", help="SBEGIN of the scene.")
@click.option("--end", type=int, metavar="EVENT", help="SEND of the scene.")
@click.option("--scene", metavar="NAME", help="A scene that the case has.")
@click.option("--pid", type=int, help="This process and its descendants, in place of a scene.")
@click.option("--alone", is_flag=True, help="Without the descendants.")
@click.option(
    "--range", "ranges", multiple=True, metavar="FIRST..LAST", help=f"This time, in place of a scene. {_RANGE}"
)
@click.option("--plaintext", is_flag=True, help="Keep what TLS carried, and neither its keys nor its ciphertext.")
@click.option("-o", "--output", required=True, metavar="TRACE")
@_force_option
@json_option
@click.argument("command", nargs=-1)
def slice_command(path: str, output: str, ranges: tuple[str, ...], as_json: bool, **options: Any) -> int:
    """Make a trace of only one scene, process or time, and reconstruct that.

    A scene's command may follow `--`. Exit with 1 if a scene's slice reconstructs worse than the scene did.
    """
    stop_on_signals()
    made = open_trace(path).slice(output, ranges=list(map(parse_range, ranges)), on_stage=_stages(), **options)
    _print(made, as_json)
    return int(not made.good and made.parent_verdict is not None)


@click.command("redact")
@trace_argument
@_secret_options
@click.option("--resource", "resources", multiple=True, metavar="RESOURCE", help="All of its content.")
@click.option("--range", "ranges", multiple=True, metavar="FIRST..LAST", help=f"All content of this time. {_RANGE}")
@click.option(
    "--linkage", type=click.Choice(FOLLOWED), default="influence", help="How far derived copies are followed."
)
@click.option("--seconds", type=float, default=60, show_default=True, help="The budget for that.")
@click.option("--list", "lists", is_flag=True, help="Only list the hits, with the secrets in the open.")
@click.option("--keep", multiple=True, type=int, metavar="N", help="Leave the hit with this number in.")
@click.option("--stand-in", is_flag=True, help="Put random text of the same length in their place, where that can be.")
@click.option("-o", "--output", metavar="TRACE")
@_force_option
@json_option
def redact_command(
    path: str,
    files: tuple[str, ...],
    ranges: tuple[str, ...],
    lists: bool,
    output: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Write a copy of a trace without its secrets, and without what was made from them."""
    if lists == (output is not None):
        raise click.UsageError("give either --output TRACE, or --list to see the hits.")
    stop_on_signals()
    writing = {name: options.pop(name) for name in ("keep", "stand_in", "force")}
    literals, trace = [each for file in files for each in read_secrets(file)], open_trace(path)
    options |= {"ranges": list(map(parse_range, ranges)), "on_stage": _stages()}
    if output is None:
        _print_hits(trace.secrets(literals, **options), as_json, True)
    else:
        _print(trace.redact(output, literals, **options, **writing), as_json)


@click.command("scan")
@click.argument("path", metavar="FILE")
@_secret_options
@click.option("--show", is_flag=True, help="Print the text of each hit.")
@json_option
def scan_command(path: str, files: tuple[str, ...], show: bool, as_json: bool, **options: Any) -> int:
    """Search a trace, a packed case, a report, an export or any file for secrets. Exit with 1 if it has any."""
    found = scan_file(path, [each for file in files for each in read_secrets(file)], **options)
    _print_hits(found, as_json, show)
    return int(bool(found.hits))
