"""`c2sr search`."""

import click

from c2sr.api import Trace
from c2sr.cli import say
from c2sr.cli.output import json_option, print_json, print_table, trace_argument
from c2sr.index.search.hits import MAX_HITS, Needle
from c2sr.text import byte_count, count, printable
from c2sr.values import Hit


def _row(hit: Hit, is_hex: bool) -> tuple[object, ...]:
    parts = (part.hex(" ") if is_hex else printable(part) for part in (hit.before, hit.match, hit.after))
    where = hit.where if hit.conversation is None else f"{hit.where} in {hit.conversation}"
    where += f", under {', '.join(hit.under)}" * bool(hit.under)
    return hit.event, hit.resource, where, hit.offset, ("{} [{}] {}" if is_hex else "{}{}{}").format(*parts).strip()


@click.command("search")
@trace_argument
@click.argument("text")
@click.option("--hex", "is_hex", is_flag=True, help="TEXT is bytes in hex, such as '7f 45 4c 46'.")
@click.option("--ignore-case", "-i", is_flag=True, help="Of the letters A to Z.")
@click.option("--limit", type=click.IntRange(1), default=MAX_HITS, metavar="N", help="Stop after so many hits.")
@click.option("--wire", is_flag=True, help="Do not look under TLS, HTTP, compression and base64, which is quicker.")
@json_option
def search_command(path: str, text: str, is_hex: bool, ignore_case: bool, limit: int, wire: bool, as_json: bool) -> int:
    """Find bytes in streams, files, command lines and environments. Exit with 1 if there are none."""
    wanted, trace = Needle.parse(text, is_hex).data, Trace(path)
    found = trace.search(wanted, ignore_case=ignore_case, limit=limit, wire=wire)
    if as_json:
        print_json(found.hits)
    elif found.hits:
        print_table(("EVENT>", "RESOURCE", "WHERE", "OFFSET>", "CONTEXT"), (_row(hit, is_hex) for hit in found.hits))
    if trace.flaw:
        say(f"{path} is not complete: {trace.flaw}")
    say("; ".join([f"{count(len(found.hits), 'hit')} in {byte_count(found.searched)}", *found.caveats]))
    return 0 if found.hits else 1
