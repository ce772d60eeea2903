"""`c2sr import` and `c2sr unread`."""

from typing import Any

import click

from c2sr.cli import say
from c2sr.cli.output import json_option, print_json, print_line, trace_argument
from c2sr.cli.reconstruct import stop_on_signals
from c2sr.text import count


@click.command("import")
@click.argument("logs", nargs=-1, required=True, metavar="LOG...")
@click.option("-o", "--output", required=True, metavar="TRACE")
@click.option("--date", metavar="YYYY-MM-DD", help="The day of the first line, if the log has only times of day.")
@click.option("--zone", metavar="ZONE", help="That of the log's local times, such as Europe/Berlin or +02:00.")
@click.option("--folder", metavar="PATH", help="Where the traced command was started, if the log does not say.")
@click.option("--host", metavar="NAME", help="The machine that the log is from.")
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
@json_option
def import_command(logs: tuple[str, ...], output: str, as_json: bool, **options: Any) -> None:
    """Make a trace of strace or auditd logs, or of captured packets.

    Formats are detected. Name all files of a set, or their folder. A capture, and a log of TLS keys, may go with an
    strace log, and fill in what that has cut off.
    """
    from c2sr.importers import import_logs

    stop_on_signals()
    made = import_logs(logs, output, **options)
    formats = " and ".join(dict.fromkeys(source.format for source in made.sources))
    say(f"{made.path} has {count(made.events, 'event')}, from {count(len(made.sources), 'file')} ({formats})")
    for caveat in made.caveats:
        say(caveat)
    if any(source.unread for source in made.sources):
        say("`c2sr unread` lists what was not understood")
    if as_json:
        print_json([made])


@click.command("unread")
@trace_argument
@json_option
def unread_command(path: str, as_json: bool) -> None:
    """List the lines of an imported log that were not understood."""
    from c2sr.api import Trace

    lines = Trace(path).unread(on_caveat=say)
    if as_json:
        print_json(lines)
    else:
        for line in lines:
            print_line(f"{line.file}:{line.line}: {line.text}")
