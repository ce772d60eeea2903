"""The commands that say where to look first."""

import shutil
import sys
from collections.abc import Sequence

import click

from c2sr import text
from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import json_option, print_json, print_line, print_table, trace_argument
from c2sr.index.triage import traffic_text, user_text

_FEWEST = 3
_OTHER_LINES = 18  # headings, and what is said of the rest
_NO_TERMINAL = 15  # of each
rules_option = click.option("--rules", multiple=True, metavar="FILE", help="Use the rules in this TOML file too.")


def _share(sizes: Sequence[int]) -> int:
    """As many of each as fit on the screen."""
    if not sys.stdout.isatty():
        return _NO_TERMINAL
    room = shutil.get_terminal_size().lines - _OTHER_LINES
    return max((n for n in range(_FEWEST, room) if sum(min(size, n) for size in sizes) <= room), default=_FEWEST)


def _section(title: str, headings: Sequence[str], rows: list[tuple[object, ...]], limit: int | None) -> None:
    print_line(f"{title}: {len(rows):,}" if rows else f"{title}: none {'found' if title == 'Leads' else 'recorded'}")
    if rows:
        width = shutil.get_terminal_size().columns if limit and sys.stdout.isatty() else None
        print_table(headings, rows[:limit], width)
    if limit and len(rows) > limit:
        print_line(f"… and {len(rows) - limit:,} more, which --all lists")
    print_line()


@click.command("triage")
@trace_argument
@click.option("--all", "everything", is_flag=True, help="List everything, and not only what fits on one screen.")
@json_option
def triage_command(path: str, everything: bool, as_json: bool) -> None:
    """Say what deserves a look, what ran, which files were changed, and who was talked to."""
    trace = open_trace(path)
    triage, leads = trace.triage(), trace.leads(on_caveat=lambda text: None if "gap" in text else say(text))
    if as_json:
        print_json([vars(triage) | {"leads": leads}])
        return
    sizes = len(leads), len(triage.programs), len(triage.files), len(triage.peers)
    limit = None if everything else _share(sizes)
    _section("Leads", ("EVENT>", "RANK", "WHAT", "WHY"), [(e.event, e.rank, e.title, e.reason) for e in leads], limit)

    def hashed(sha256: str | None) -> str | None:
        return f"{sha256[:16]}…" if sha256 and limit and sys.stdout.isatty() else sha256

    programs: list[tuple[object, ...]] = [
        (p.event, p.pid, user_text(p), hashed(p.sha256) or "?", text.command_line(list(map(text.encode, p.argv))))
        for p in triage.programs
    ]
    _section("Programs run", ("EVENT>", "PID>", "USER", "SHA-256", "COMMAND"), programs, limit)
    files: list[tuple[object, ...]] = [
        (
            f.event,
            f"{f.process} {f.pid}",
            f.size,
            hashed(f.sha256) or "?" * (f.size is not None),
            f.name,
            ", ".join(f.changes),
        )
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


@click.command("leads")
@trace_argument
@rules_option
@json_option
def leads_command(path: str, rules: tuple[str, ...], as_json: bool) -> None:
    """Rank what deserves a look.

    SBEGIN and SEND are a scene for `reconstruct`. A lead is a reason to look, and the lack of one proves nothing.
    """
    leads = open_trace(path).leads(rules, on_caveat=say)
    if as_json:
        print_json(leads)
    elif leads:
        rows = ((e.rank, e.begin, e.event, e.technique, f"{e.title}: {e.reason}") for e in leads)
        print_table(("RANK", "SBEGIN>", "SEND>", "ATT&CK", "LEAD"), rows)
    else:
        say("no rule matched, which does not show that nothing happened")
