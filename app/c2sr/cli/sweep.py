"""`c2sr sweep`."""

import signal
import sys

import click

from c2sr.cli import say
from c2sr.cli.output import json_option, print_json, print_line, print_table
from c2sr.cli.triage import rules_option
from c2sr.errors import Cancelled, Error
from c2sr.index.filter import FilterError
from c2sr.sweep.asking import ask
from c2sr.sweep.sweeper import Sweeper
from c2sr.sweep.values import DEFAULT_LIMIT, DEFAULT_SECONDS, Swept
from c2sr.sweep.wording import clock_of, outcome, process_of, remarks, result_of, tally, when
from c2sr.text import printable

_UNCERTAIN = 3
_POINTED_CHARACTERS = 400
_CLEAR_LINE = "\r\x1b[K"


def _print(trace: Swept) -> None:
    """Nothing for a trace that was searched in full and has no hit."""
    if not (trace.hits or trace.caveats or trace.error):
        return
    host = f" (host {trace.host or 'unknown'})" * bool(trace.host or not trace.error)
    print_line(f"{trace.path}{host}: {outcome(trace)}")
    for line in [trace.error] if trace.error else trace.caveats:
        print_line(f"  ! {line}")
    if trace.events:
        print_table(
            ("   EVENT>", f"TIME ({clock_of(trace).name})", "PROCESS", "CALL", "RESULT>", "RESOURCE", "SUMMARY"),
            [
                (e.id, when(trace, e.time_ns, e.logged_ns), process_of(e), e.call, result_of(e), e.resource, e.summary)
                for e in trace.events
            ],
        )
    if trace.leads:
        rows = [(lead.event, lead.rank, lead.technique, f"{lead.title}: {lead.reason}") for lead in trace.leads]
        print_table(("   EVENT>", "RANK", "ATT&CK", "LEAD"), rows)
    if trace.events or trace.leads:
        print_line()


def _run(sweeper: Sweeper, as_json: bool) -> None:
    is_watched, done = bool(sys.stderr and sys.stderr.isatty()), 0

    def show_progress(text: str) -> None:
        if is_watched:
            print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)

    def report(trace: Swept) -> None:
        nonlocal done
        show_progress("")
        print_json([trace]) if as_json else _print(trace)
        sys.stdout.flush()
        show_progress(f"c2sr: {(done := done + 1):,} of {sweeper.total:,}")

    try:
        show_progress(f"c2sr: 0 of {sweeper.total:,}")
        sweeper.run(report)
    finally:
        show_progress("")


@click.command("sweep")
@click.argument("folder")
@click.option("--filter", "expression", metavar="EXPR", help='Such as: dns.name == "evil.test"')
@click.option("--sha256", multiple=True, metavar="HASH", help="Find files, programs and transfers with this hash.")
@click.option("--leads", is_flag=True, help="Try the rules for leads.")
@rules_option
@click.option("--limit", default=DEFAULT_LIMIT, show_default=True, metavar="N", help="List so many hits of a trace.")
@click.option(
    "--timeout", type=float, default=DEFAULT_SECONDS, show_default=True, metavar="S", help="One trace's time limit."
)
@click.option("--jobs", "-j", type=int, metavar="N", help="Local processes. By default one a core, up to 8.")
@click.option(
    "--scheduler", metavar="ADDRESS", help="Use this Dask cluster, whose workers see FOLDER at the same path."
)
@json_option
def sweep_command(
    folder: str,
    expression: str | None,
    sha256: tuple[str, ...],
    leads: bool,
    rules: tuple[str, ...],
    limit: int,
    timeout: float,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> int:
    """Search every trace in a folder, and in those below it.

    Give one of --filter, --sha256 and --leads. What could not be searched is reported, and does not stop the rest.
    Exit with 0 if a trace has a hit, with 1 if none has, and with 3 if nothing was found but not all could be searched.
    """
    try:
        question = ask(expression, sha256, leads, rules, limit, timeout)
    except FilterError as error:
        if expression and len(expression) < _POINTED_CHARACTERS:
            error.add_note(f"  {printable(expression)}\n  {' ' * len(printable(expression[: error.position]))}^")
        raise
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that a cluster's processes are ended too
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    sweeper = Sweeper(folder, question, jobs, scheduler)
    try:
        _run(sweeper, as_json)
    except (Error, Cancelled, KeyboardInterrupt):
        if sweeper.so_far.traces:
            say(tally(sweeper.so_far, sweeper.total))
        raise
    sweep = sweeper.so_far
    for line in (*remarks(sweep, sweeper.folder), tally(sweep, sweeper.total)):
        say(line)
    return 0 if sweep.with_hits else _UNCERTAIN if sweep.uncertain or sweep.failed else 1
