"""`c2sr transfers`."""

import os

import click

from c2sr import saving
from c2sr.api import Trace
from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import json_option, print_json, print_table, trace_argument
from c2sr.errors import Error
from c2sr.index.transfers import Transfer, subject
from c2sr.text import count

_HEADINGS = "NO.>", "EVENT>", "PROCESS", "HOST", "DIRECTION", "BYTES>", "DECODED>", "SHA-256", "WHAT"


def _row(each: Transfer) -> tuple[object, ...]:
    as_sent = f"as sent, in {each.encoding}: {each.sha256}" if each.encoding and each.decoded_sha256 else ""
    note = f"{'NOT DECODED' if each.complete else 'INCOMPLETE'}: {each.problem}" if each.problem else as_sent
    who, what = f"{each.process} {each.pid or '?'}", subject(each) + f" ({note})" * bool(note)
    digest = each.decoded_sha256 or each.sha256
    return each.number, each.event, who, each.host, each.direction, each.size, each.decoded_size, digest, what


def _save(trace: Trace, number: int, output: str, as_sent: bool, force: bool) -> int:
    trace_fd = trace._trace.file.fd
    if saving.check_target(output, trace_fd) and not force:
        raise Error(f"{output} exists already; --force replaces it")
    content, flaw = trace._transferred(number, decoded=not as_sent)
    saving.save(content, os.fspath(output), force, trace_fd, lambda _: None)
    say(f"saved {count(content.size, 'byte')} in {output}" + (f", which is NOT all of it: {flaw}" if flaw else ""))
    return int(bool(flaw))


@click.command("transfers")
@trace_argument
@click.option("--save", "number", type=int, metavar="N", help="Save this transfer. Exit with 1 if it is incomplete.")
@click.option("-o", "--output", metavar="FILE", help="Where --save writes it, readable by you alone.")
@click.option("--as-sent", is_flag=True, help="Save it without taking its compression off.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@json_option
def transfers_command(
    path: str, number: int | None, output: str | None, as_sent: bool, force: bool, as_json: bool
) -> int:
    """List what came in over the network and what left, or save one of those."""
    if (number is None) != (output is None) or (number is None and (as_sent or force)):
        raise click.UsageError("to save a transfer, give both --save N and --output FILE.")
    trace = open_trace(path)
    if number is not None and output is not None:
        return _save(trace, number, output, as_sent, force)
    caveats: list[str] = []
    transfers = trace.transfers(on_caveat=caveats.append)
    if as_json:
        print_json(transfers)
    elif transfers:
        print_table(_HEADINGS, map(_row, transfers))
    say("; ".join([count(len(transfers), "transfer"), *caveats]))
    return 0
