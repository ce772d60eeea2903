"""The commands that say where to look first."""

from collections.abc import Sequence

import click

from c2sr import text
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
