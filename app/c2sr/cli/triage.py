"""The commands that say where to look first."""

from collections.abc import Sequence

import click

from c2sr import text
from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import json_option, print_json, print_line, print_table, trace_argument
from c2sr.index.triage import traffic_text, user_text

_ONE_SCREEN = 15


def _section(title: str, headings: Sequence[str], rows: list[tuple[object, ...]], limit: int | None) -> None:
    print_line(f"{title}: {len(rows):,}" if rows else f"{title}: none recorded")
    if rows:
        print_table(headings, rows[:limit])
    if limit and len(rows) > limit:
        print_line(f"… and {len(rows) - limit:,} more, which --all lists")
    print_line()


@click.command("triage")
@trace_argument
@click.option("--all", "everything", is_flag=True, help=f"List more than {_ONE_SCREEN} of each.")
@json_option
def triage_command(path: str, everything: bool, as_json: bool) -> None:
    """Say what ran, which files were changed, and who was talked to."""
    triage, limit = open_trace(path).triage(), None if everything else _ONE_SCREEN
    if as_json:
        print_json([triage])
        return
    programs: list[tuple[object, ...]] = [
        (p.event, p.pid, user_text(p), p.sha256 or "?", text.command_line(list(map(text.encode, p.argv))))
        for p in triage.programs
    ]
    _section("Programs run", ("EVENT>", "PID>", "USER", "SHA-256", "COMMAND"), programs, limit)
    files: list[tuple[object, ...]] = [
        (f.event, f"{f.process} {f.pid}", f.size, f.sha256 or "?" * (f.size is not None), f.name, ", ".join(f.changes))
        for f in triage.files
    ]
    _section("Files changed", ("EVENT>", "BY", "BYTES>", "SHA-256", "PATH", "CHANGES"), files, limit)
    peers: list[tuple[object, ...]] = [
        (p.event, f"{p.process} {p.pid}", p.name, text.printable(" ".join(p.hosts + p.lookups), 200), traffic_text(p))
        for p in triage.peers
    ]
    _section("Peers", ("EVENT>", "BY", "PEER", "NAMES", "TRAFFIC"), peers, limit)
    if triage.gaps:
        print_line(f"The recording has {text.count(triage.gaps, 'gap')}, so more may have happened: see `c2sr info`.")


@click.command("beginnings")
@trace_argument
@click.option("--end", type=int, metavar="EVENT", required=True, help="SEND, the scene's last call.")
@json_option
def beginnings_command(path: str, end: int, as_json: bool) -> int:
    """Suggest SBEGINs for a SEND.

    They are the lookups, connections and programs that seem to have led to it, the likeliest first.
    """
    found = open_trace(path).beginnings(end)
    if as_json:
        print_json(found)
    elif found:
        print_table(("EVENT>", "CALL", "WHY"), ((each.event, each.call, each.reason) for each in found))
    else:
        say(f"nothing before event {end} stands out as SBEGIN")
    return 0 if found else 1


@click.command("page")
@trace_argument
@click.option("--begin", type=int, metavar="EVENT", required=True, help="SBEGIN: a browser's lookup, request or read.")
@json_option
def page_command(path: str, begin: int, as_json: bool) -> int:
    """Suggest the command that opens only SBEGIN's page.

    The page is found by following Referer and Origin headers. Give the command to `reconstruct`, after `--`.
    """
    page = open_trace(path).page(begin)
    if page is None:
        say(f"event {begin} is not a browser's call on a page whose requests can be read")
    elif as_json:
        print_json([page])
    else:
        print_line(text.command_line(list(map(text.encode, page.command))))
    return 0 if page else 1
