"""`c2sr export`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import json_option, print_json, print_line, trace_argument
from c2sr.cli.reconstruct import stop_on_signals
from c2sr.cli.triage import rules_option
from c2sr.export.formats import FORMATS, headline

_EPILOG = "\b\n" + "\n".join(f"{name:<12}{each.about}" for name, each in FORMATS.items())
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def _stages() -> Iterator[Callable[[str], None]]:
    """One line of a terminal, which is written over."""
    shown, is_terminal = "", sys.stderr.isatty()

    def tell(doing: str) -> None:
        nonlocal shown
        if is_terminal and doing != shown:
            print(_CLEAR_LINE + (shown := doing), end="", file=sys.stderr, flush=True)

    try:
        yield tell
    finally:
        tell("")


@click.command("export", epilog=_EPILOG)
@trace_argument
@click.option("--format", required=True, type=click.Choice(list(FORMATS)), metavar="NAME", help="One of those below.")
@click.option("-o", "--output", required=True, metavar="FILE", help="For `files`, a new folder.")
@click.option("--filter", metavar="EXPR", help="Only the events that pass it.")
@click.option("--begin", type=int, metavar="EVENT", help="Only the events from this one on.")
@click.option("--end", type=int, metavar="EVENT", help="Only the events up to this one.")
@click.option("--scene", metavar="NAME", help="Only the events from SBEGIN to SEND of a scene that the case has.")
@click.option("--no-tls-keys", is_flag=True, help="Leave the keys of TLS out of a pcapng.")
@rules_option
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
@json_option
def export_command(path: str, output: str, no_tls_keys: bool, as_json: bool, **options: Any) -> None:
    """Write a trace, or a part of it, for another tool.

    No export masks a secret. Redact the trace first, or check the export with `c2sr scan`.
    """
    stop_on_signals()
    trace = open_trace(path)
    with _stages() as tell:
        made = trace.export(output, tls_keys=not no_tls_keys, on_stage=tell, **options)
    for caveat in made.caveats:
        say(caveat)
    if as_json:
        print_json([made])
    else:
        print_line(headline(made))
        print_line(f"SHA-256 {made.sha256}")
