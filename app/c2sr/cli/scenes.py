"""The commands that help to choose a scene."""

import click

from c2sr import text
from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import json_option, print_json, print_line, print_table, trace_argument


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


@click.command("alike")
@trace_argument
@click.option("--begin", type=int, metavar="EVENT", required=True, help="SBEGIN: a connect, a request or a reply.")
@click.option("--end", type=int, metavar="EVENT", help="SEND, which is then moved along.")
@json_option
def alike_command(path: str, begin: int, end: int | None, as_json: bool) -> int:
    """List the recorded requests that are like SBEGIN's.

    Your command gets the reply to the one that SBEGIN belongs to. Each has the SBEGIN and SEND that choose it.
    """
    found = open_trace(path).alike(begin, end)
    if as_json:
        print_json(found)
    elif found:
        which = ("SBEGIN's" if each.chosen else "same reply" if each.same_reply else "another reply" for each in found)
        rows = (
            (a.begin, a.end, a.conversation, word, a.reply, a.request) for a, word in zip(found, which, strict=True)
        )
        print_table(("SBEGIN>", "SEND>", "CONVERSATION>", "IS", "REPLY", "REQUEST"), rows)
    else:
        say(f"event {begin} belongs to no request on a connection that the program made")
    return 0 if found else 1
