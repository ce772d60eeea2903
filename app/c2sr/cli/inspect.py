"""The commands that read a trace."""

import re
import shlex
import sys
from collections.abc import Iterator
from itertools import starmap

import click

from c2sr import text
from c2sr.api import Trace
from c2sr.cli import say
from c2sr.cli.output import json_option, print_json, print_line, print_table, trace_argument
from c2sr.clock import Clock
from c2sr.errors import Error, NotKnown
from c2sr.model.decoding import Payload
from c2sr.syscalls.arguments import signal_name
from c2sr.values import Event, Process

_LISTED_RANGES = 5
_NO_RESULT = ("exit", "ended", "signalled", "message")


def _warn(trace: Trace, path: str) -> Trace:
    if trace.flaw:
        say(f"{path} is not complete: {trace.flaw}")
    return trace


def open_trace(path: str) -> Trace:
    return _warn(Trace(path), path)


def _shell(words: list[str]) -> str:
    return text.command_line([text.encode(word) for word in words])


@click.command("info")
@trace_argument
@json_option
def info_command(path: str, as_json: bool) -> None:
    """Say what a trace holds, and what it lacks."""
    info = Trace(path).info()
    if as_json:
        print_json([info])
        return
    length = f", for {text.duration(max(info.ended_ns - (info.started_ns or 0), 0))}" if info.ended_ns else ""
    counts = (info.events, "event", ""), (info.processes, "process", "processes"), (info.resources, "resource", "")
    signer = f", signed by the key {info.signed_by} (`c2sr verify --key` checks it against yours)" * bool(
        info.signed_by
    )
    notes = {
        "a reconstruction's attempt": info.attempt,
        "ALTERED by the analyst": info.altered,
        "isolated in the sandbox": info.isolated,
        f"running already, as process {info.attached}": info.attached,
    }
    kernel, lack = f" (Linux {info.kernel})" * bool(info.kernel), Clock().of(info.timing or "").name
    lines = {
        "Trace": f"{info.path} ({text.byte_count(info.bytes)}, format {info.format}, written by {info.tool})",
        "SHA-256": info.sha256,
        "Seal": f"sealed and whole{signer}" if info.complete else f"NOT COMPLETE: {info.flaw}",
        "Command": _shell(info.command) + "".join(f" ({note})" for note, applies in notes.items() if applies),
        "Folder": info.folder,
        "Host": (info.host or "not known") + kernel + f", as {info.user}" * bool(info.user),
        "Started": f"not known ({lack})" if info.started_ns is None else text.moment(info.started_ns) + length,
        "Status": "not recorded" if info.status is None else str(info.status),
        "Holds": ", ".join(text.count(*each) for each in counts),
        "Gaps": str(len(info.gaps) or ("none that the log shows" if info.imported else "none")),
    }
    for name, value in (*(("Altered", edit) for edit in info.altered), *lines.items()):
        print_line(f"{name:<9}{value or 'not known'}")
    for source in info.sources:
        unread = f", {source.unread:,} not understood" * bool(source.unread)
        lines_read = text.count(source.lines, "packet" if source.format.startswith("pcap") else "line")
        print_line(f"Imported {source.name} ({source.format}, {lines_read}{unread}), SHA-256 {source.sha256}")
    for stage in info.derived:
        print_line(f"Derived  {stage.detail}, from {text.count(stage.parent_events, 'event')} in {stage.parent_sha256}")
    for gap in info.gaps:
        span = (
            f"at event {gap.first}" if gap.last == gap.first else f"from event {gap.first} to {gap.last or 'the end'}"
        )
        print_line(f"  {span}: {gap.message}")


def _argument(name: str, value: str) -> str:
    return f"{name}={value if re.fullmatch('[A-Z0-9_|x]+', value) else shlex.quote(value)}"


def _time(event: Event) -> int | None:
    return event.logged_ns if event.time_ns is None else event.time_ns


def _event_row(clock: Clock, event: Event) -> tuple[object, ...]:
    result = event.error or ("?" if event.result is None and not event.call.startswith(_NO_RESULT) else event.result)
    process, time = f"{event.process} {event.pid or '?'}", clock.time_of_day(_time(event))
    time += f" {clock.label(event.time_ns or 0)}" if clock.zone else ""
    return (
        event.id,
        time,
        process,
        event.call,
        hex(result) if event.call == "mmap" and isinstance(result, int) else result,
        event.resource,
        event.summary if event.arguments is None else " ".join(starmap(_argument, event.arguments.items())),
    )


@click.command("events")
@trace_argument
@click.option("--filter", "expression", metavar="EXPR", help='Such as: call == connect or data contains "GET /login"')
@click.option(
    "--fields",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=lambda c, _, v: _list_fields(c, v),
    help="List the filter's fields.",
)
@click.option("--arguments", is_flag=True, help="Decode every argument, in place of the summary.")
@click.option("--time-zone", default="UTC", metavar="ZONE", help="Show times in a zone, such as Europe/Berlin.")
@click.option("--since", type=click.IntRange(0), metavar="EVENT", help="Show times counted from this event.")
@json_option
def events_command(
    path: str, expression: str | None, arguments: bool, time_zone: str, since: int | None, as_json: bool
) -> None:
    """List the recorded calls."""
    trace, clock = Trace(path), Clock.in_zone(time_zone)
    if since is not None:
        if (origin := next(iter(trace.events(f"id == {since}")), None)) is None:
            raise Error(f"{path} has no event {since}")
        clock = Clock(since=(since, _time(origin) or 0))
    clock = clock.of(trace._trace.header.timing)
    try:
        events = trace.events(expression, arguments=arguments, on_caveat=say)
    except Error as error:
        if expression and (position := getattr(error, "position", None)) is not None and len(expression) < 400:
            error.add_note(f"  {text.printable(expression)}\n  {' ' * len(text.printable(expression[:position]))}^")
        raise
    _warn(trace, path)  # by now the index knows, which spares a pass over the trace
    if as_json:
        print_json(events)
    else:
        last = "ARGUMENTS" if arguments else "SUMMARY"
        headings = "ID>", f"TIME ({clock.name})", "PROCESS", "CALL", "RESULT>", "RESOURCE", last
        print_table(headings, (_event_row(clock, event) for event in events))


def _list_fields(context: click.Context, wanted: bool) -> None:
    if wanted:
        from c2sr.index.fields import FIELDS

        print_table(("FIELD", "MEANING"), ((name, field.help) for name, field in FIELDS.items()))
        context.exit()


def _process_rows(processes: list[Process]) -> Iterator[tuple[object, ...]]:
    children: dict[int, list[int]] = {}
    latest: dict[int | None, int] = {}  # a pid may be used again
    for index, process in enumerate(processes):
        children.setdefault(-1 if process.parent is None else latest.get(process.parent, -1), []).append(index)
        latest[process.pid or 0] = index
    ahead = [(index, 0) for index in reversed(children.get(-1, []))]
    while ahead:
        index, depth = ahead.pop()
        process = processes[index]
        ending = signal_name(process.signal) if process.signal else "?" if process.status is None else process.status
        yield (
            process.pid or "?",
            process.first_event,
            process.last_event,
            ending,
            "  " * min(depth, 30) + (_shell(process.argv) or process.name),
        )
        ahead += [(child, depth + 1) for child in reversed(children.get(index, []))]


@click.command("processes")
@trace_argument
@json_option
def processes_command(path: str, as_json: bool) -> None:
    """Show the process tree."""
    trace = Trace(path)
    processes = trace.processes()
    _warn(trace, path)
    if as_json:
        print_json(processes)
    else:
        print_table(("PID>", "FIRST>", "LAST>", "EXIT>", "COMMAND"), _process_rows(processes))


@click.command("resources")
@trace_argument
@json_option
def resources_command(path: str, as_json: bool) -> None:
    """List the files, peers and clocks that were used."""
    resources = open_trace(path).resources()
    if as_json:
        print_json(resources)
        return
    resources.sort(key=lambda resource: (resource.kind != "sequential", resource.kind, resource.name))
    rows = ((r.kind, r.events, r.name + (f" ({r.label})" if r.label else ""), r.summary) for r in resources)
    print_table(("KIND", "EVENTS>", "NAME", "SUMMARY"), rows)


def _byte_range(written: str | None) -> tuple[int, int | None]:
    found = re.fullmatch(r"(\d{1,19})-(\d{0,19})", written or "0-")
    if found is None or (found[2] and int(found[2]) < int(found[1])):
        raise Error(f"--bytes takes START-END, counted from 0 with END left out, and not {written}")
    return int(found[1]), int(found[2]) if found[2] else None


@click.command("cat")
@trace_argument
@click.argument("resource")
@click.option(
    "--at", type=int, metavar="EVENT", help="The content after this event. By default the last, deleted or not."
)
@click.option("--conversation", type=int, metavar="N", help="Which of a peer's conversations.")
@click.option("--direction", type=click.Choice(["sent", "received"]), help="Which way, as the program saw it.")
@click.option("--decoded", is_flag=True, help="What lies under TLS, HTTP, compression and base64; DNS as text.")
@click.option("--decrypted", is_flag=True, help="The plaintext of TLS, with nothing else taken off.")
@click.option("--bytes", "span", metavar="START-END", help="Only this range, counted from 0 with END left out.")
def cat_command(
    path: str,
    resource: str,
    at: int | None,
    conversation: int | None,
    direction: str | None,
    decoded: bool,
    decrypted: bool,
    span: str | None,
) -> int:
    """Print a resource's content. If any byte of it is unknown, print nothing and exit with 1."""
    start, end = _byte_range(span)
    trace, problem, payloads = open_trace(path), "", list[Payload]()
    if decrypted and not decoded:
        content, problem = trace._decrypted(resource, at, conversation, direction)
    else:
        content, payloads = trace._shown(resource, at, conversation, direction, decoded)
    if problem:
        say(f"this is not all of it: {problem}")
    offset = 0
    for payload in payloads:
        flaw = f"; {payload.flaw}" if payload.flaw else ""
        say(f"output {offset}-{(offset := offset + len(payload.data))}: {payload.describe()}{flaw}")
    try:
        content.require(start, end)
    except NotKnown as error:
        known = content.known()
        ranges = ", ".join(f"{a}-{b}" for a, b in known[:_LISTED_RANGES]) + ", …" * (len(known) > _LISTED_RANGES)
        raise NotKnown(
            f"in {resource}, {error}" + (f"; --bytes prints what is known: {ranges}" if known else "")
        ) from None
    for _, block in content.blocks(start, end):
        # Recorded bytes could hold commands for the terminal.
        sys.stdout.buffer.write(text.printable(block, keep="\n\t").encode() if sys.stdout.isatty() else block)
    return int(bool(problem) or any(payload.flaw for payload in payloads))
