"""`c2sr case`: the analyst's notes, findings and attempts."""

import shlex
import sys
from typing import TYPE_CHECKING

import click

from c2sr import text
from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import json_option, print_json, print_line, print_table, trace_argument

if TYPE_CHECKING:
    from c2sr.case.case import Item

_events_option = click.option("--event", "events", type=int, multiple=True, metavar="EVENT", help="Cite this event.")


@click.group("case")
def case_command() -> None:
    """Keep notes, findings and attempts with a trace.

    The case is a folder beside the trace, made at the first change. A TEXT of - is read from standard input.
    """


def _text(given: str) -> str:
    from c2sr.case.case import MAX_TEXT_CHARACTERS

    if given != "-":
        return given
    return text.decode(sys.stdin.buffer.read(4 * MAX_TEXT_CHARACTERS + 4)).removeprefix("\ufeff").rstrip()


def _added(item: "Item", as_json: bool) -> None:
    print_json([item]) if as_json else print_line(f"Added {item.label}.")


def _when(nanoseconds: int) -> str:
    return f"{text.date(nanoseconds)} {text.time_of_day(nanoseconds)[:8]}"


@case_command.command()
@trace_argument
@json_option
def show(path: str, as_json: bool) -> None:
    """List all that the case has."""
    case = open_trace(path).case
    details, items, runs = case.details(), case.items(), case.runs()
    if as_json:
        print_json([{"folder": case.folder, **vars(details), "items": items, "runs": runs}])
        return
    if case.folder is None:
        say("this trace has no case yet")
        return
    for title, value in (
        ("Folder", case.folder),
        *((name.capitalize(), value) for name, value in vars(details).items()),
    ):
        if value:
            print_line(f"{title:<10}{value}")
    if items:
        print_line()
        said = (": ".join(filter(None, (i.heading, i.text, shlex.join(i.command or ())))) for i in items)
        rows = (
            (i.number, i.kind, " ".join(map(str, i.events[:8])), i.author, s) for i, s in zip(items, said, strict=True)
        )
        print_table(("ITEM>", "KIND", "EVENTS", "BY", "TEXT"), rows)
    if runs:
        print_line()
        attempts = (
            (number, run.number, _when(run.time_ns), run.begin, run.end, a.purpose, a.label + " *" * (a is run.best))
            for run in runs
            for a, number in zip(run.attempts, run.stored_as, strict=True)
        )
        print_table(("ATTEMPT>", "RUN>", "BEGUN (UTC)", "SBEGIN>", "SEND>", "PURPOSE", "VERDICT (* DECIDES)"), attempts)


@case_command.command()
@trace_argument
@click.argument("event", type=int)
@click.argument("title", default="")
@json_option
def bookmark(path: str, event: int, title: str, as_json: bool) -> None:
    """Mark an event."""
    _added(open_trace(path).case.bookmark(event, title), as_json)


@case_command.command()
@trace_argument
@click.argument("words", metavar="TEXT")
@_events_option
@json_option
def note(path: str, words: str, events: tuple[int, ...], as_json: bool) -> None:
    """Add a note."""
    _added(open_trace(path).case.note(_text(words), events), as_json)


@case_command.command()
@trace_argument
@click.argument("name")
@click.argument("events", metavar="EVENT...", type=int, nargs=-1, required=True)
@json_option
def tag(path: str, name: str, events: tuple[int, ...], as_json: bool) -> None:
    """Tag events with a word."""
    _added(open_trace(path).case.tag(name, events), as_json)


@case_command.command()
@trace_argument
@click.argument("title")
@click.argument("words", metavar="[TEXT]", default="")
@_events_option
@json_option
def finding(path: str, title: str, words: str, events: tuple[int, ...], as_json: bool) -> None:
    """Add a conclusion of yours, for the report's summary."""
    _added(open_trace(path).case.finding(title, _text(words), events), as_json)


@case_command.command()
@trace_argument
@click.argument("name")
@click.option("--begin", type=int, metavar="EVENT")
@click.option("--end", type=int, metavar="EVENT")
@click.argument("command", nargs=-1)
@json_option
def scene(path: str, name: str, begin: int | None, end: int | None, command: tuple[str, ...], as_json: bool) -> None:
    """Name a scene, for `reconstruct --scene`. Your command goes after `--`."""
    _added(open_trace(path).case.scene(name, begin, end, command), as_json)


@case_command.command()
@trace_argument
@click.argument("item", type=int)
@click.option("--title", help="A new title, tag or name.")
@click.option("--text", "words", metavar="TEXT")
@_events_option
def edit(path: str, item: int, title: str | None, words: str | None, events: tuple[int, ...]) -> None:
    """Change an item, by its number."""
    open_trace(path).case.edit(item, title=title, text=words and _text(words), events=events or None)


@case_command.command()
@trace_argument
@click.argument("item", type=int)
def remove(path: str, item: int) -> None:
    """Remove an item. The log keeps what it was."""
    open_trace(path).case.remove(item)


@case_command.command("set")
@trace_argument
@click.option("--number", metavar="TEXT")
@click.option("--examiner", metavar="NAME")
@click.option("--summary", metavar="TEXT")
def set_details(path: str, number: str | None, examiner: str | None, summary: str | None) -> None:
    """Store the case's number, examiner and summary, for reports."""
    open_trace(path).case.set_details(number=number, examiner=examiner, summary=summary and _text(summary))


@case_command.command()
@trace_argument
@json_option
def log(path: str, as_json: bool) -> int:
    """Say what was done, by whom and when. The exit status is 1 if the log was tampered with."""
    entries = open_trace(path).case.log()
    if as_json:
        print_json(entries)
    elif entries:
        print_table(("#>", "WHEN (UTC)", "WHO", "WHAT"), ((e.number, _when(e.time_ns), e.who, e.what) for e in entries))
    else:
        say("this trace has no case yet")
    if broken := next((entry for entry in entries if not entry.intact), None):
        say(f"the log's chain of hashes breaks at entry {broken.number}: it was changed after it was written")
    return int(bool(broken))


@case_command.command()
@trace_argument
@click.option("-o", "--output", required=True, metavar="FILE", help="Such as incident.c2sr-case.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def pack(path: str, output: str, force: bool) -> None:
    """Put the case and its trace into one file for a colleague. It holds every secret that the trace does."""
    open_trace(path).case.pack(output, force=force)
    say(f"wrote {output}")


@case_command.command()
@click.argument("path", metavar="FILE")
@click.option("--into", metavar="DIR", help="A new or empty folder. By default a new one beside FILE.")
def unpack(path: str, into: str | None) -> None:
    """Unpack a case, and print the path of its trace."""
    from c2sr.case.packs import unpack_case

    print_line(unpack_case(path, into))
