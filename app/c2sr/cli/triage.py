"""The commands that say where to look first."""

import shutil
import sys
from collections.abc import Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import click

from c2sr import text
from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import json_option, print_json, print_line, print_table, trace_argument
from c2sr.index.triage import ChangedFile, Program, Triage, traffic_text, user_text

if TYPE_CHECKING:
    from c2sr.leads.finder import Lead

_WIDE = 120
_OTHER_LINES = 9  # four titles, the lines between the sections, and two prompts
_NO_TERMINAL = 15  # of each
rules_option = click.option("--rules", multiple=True, metavar="FILE", help="Use the rules in this TOML file too.")


class _Section(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]

    def without(self, *headings: str) -> "_Section":
        kept = [heading not in headings for heading in self.headings]
        return _Section(self.title, [*compress(self.headings, kept)], [[*compress(row, kept)] for row in self.rows])


def _shares(sizes: Sequence[int], room: int) -> list[int]:
    """How many rows each section gets. They take turns, and the first has two."""
    shares = [min(size, 1) for size in sizes]
    for _ in range(room):
        for at in (0, *range(len(sizes))):
            shares[at] += shares[at] < sizes[at] and sum(shares) < room
    return shares


def _tail(path: str, width: int) -> str:
    """A path's end says more than its start."""
    shown = text.printable(path)
    return shown if len(shown) <= width else "…" + shown[1 - width :]


def _sections(triage: Triage, leads: list["Lead"], width: int | None) -> list[_Section]:
    """With a `width` they are for a screen: what matters most comes first, and a narrow one has fewer columns."""
    is_narrow = width is not None and width < _WIDE

    def hashed(sha256: str | None) -> str | None:
        return f"{sha256[: 8 if is_narrow else 16]}…" if sha256 and width else sha256

    def command(program: Program) -> str:
        return text.command_line(list(map(text.encode, program.argv))) or program.path

    def changes(file: ChangedFile) -> str:
        return ", ".join(file.changes[1:] if width and file.changes[:2] == ["created", "written"] else file.changes)

    programs, files, peers = triage.programs, triage.files, triage.peers
    if width:
        names = {name for lead in leads for name in lead.names}
        programs = sorted(programs, key=lambda program: not program.dropped)
        files = sorted(files, key=lambda f: ("executed" not in f.changes, f.name not in names, f.size is None))
        peers = sorted(
            peers, key=lambda peer: not any(key in name for key in (peer.name, *peer.hosts[:3]) for name in names)
        )
    sections = [
        _Section(
            "Leads",
            ("EVENT>", "RANK", "WHAT", "WHY"),
            [(e.event, e.rank, e.title, e.short_reason if width else e.reason) for e in leads],
        ),
        _Section(
            "Programs run",
            ("EVENT>", "PID>", "USER", "SHA-256", "COMMAND"),
            [(p.event, p.pid or "?", user_text(p), hashed(p.sha256) or "?", command(p)) for p in programs],
        ),
        _Section(
            "Files changed",
            ("EVENT>", "BY", "BYTES>", "SHA-256", "PATH", "CHANGES"),
            [
                (
                    *(f.event, f"{f.process} {f.pid or '?'}", f.size, hashed(f.sha256) or "?" * (f.size is not None)),
                    *(_tail(f.name, width * 3 // 8) if width else f.name, changes(f)),
                )
                for f in files
            ],
        ),
        _Section(
            "Peers",
            ("EVENT>", "BY", "PEER", "NAMES", "TRAFFIC"),
            [
                (
                    *(p.event, f"{p.process} {p.pid or '?'}", p.name),
                    *(
                        text.printable(" ".join(dict.fromkeys(p.hosts + p.lookups)), width // 4 if width else 200),
                        traffic_text(p),
                    ),
                )
                for p in peers
            ],
        ),
    ]
    return [section.without("BY", "BYTES>") for section in sections] if is_narrow else sections


def _print(section: _Section, limit: int | None, width: int | None) -> None:
    title, headings, rows = section
    if not rows:
        print_line(f"{title}: none {'found' if title == 'Leads' else 'recorded'}")
        return
    shown = rows[:limit]
    print_line(
        f"{title}: {len(rows):,}" + f", of which {len(shown):,} here; --all lists all" * (len(shown) < len(rows))
    )
    print_table(headings, shown, width)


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
    columns, lines = shutil.get_terminal_size()
    width = columns if sys.stdout.isatty() and not everything else None
    sections = _sections(triage, leads, width)
    sizes = [len(section.rows) for section in sections]
    stages = trace.info().derived
    for stage in stages:
        print_line(f"Derived from {stage.parent_sha256[:12]}…: {stage.detail}")
    room = lines - len(stages) - _OTHER_LINES - sum(map(bool, sizes)) - 2 * bool(triage.gaps)
    limits = sizes if everything else _shares(sizes, room) if width else [_NO_TERMINAL] * len(sizes)
    for at, (section, limit) in enumerate(zip(sections, limits, strict=True)):
        if at:
            print_line()
        _print(section, limit, width)
    if triage.gaps:
        print_line()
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
