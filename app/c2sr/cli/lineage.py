"""`c2sr lineage`."""

import re
import sys
from collections.abc import Iterator

import click

from c2sr.api import Direction
from c2sr.case.plain import as_plain
from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import json_option, print_json, print_line, trace_argument
from c2sr.lineage import wording
from c2sr.lineage.values import DEFAULT_RUNS, DEFAULT_SECONDS, LINKAGES, Edge, Lineage
from c2sr.text import count

_DEEPEST_INDENT = 30
_NAMES = {"source": "from", "target": "to"}


def _range(value: str | None) -> tuple[int | None, int | None]:
    if value is None:
        return None, None
    if not (found := re.fullmatch(r"([0-9]{1,18})[-–]([0-9]{0,18})", value.replace(",", ""))):
        raise click.UsageError("--bytes is START-END, such as 100-164; it counts from 0 and leaves END out.")
    return int(found[1]), int(found[2]) if found[2] else None


def _as_json(found: Lineage) -> object:
    edges = [{_NAMES.get(name, name): value for name, value in vars(edge).items()} for edge in found.edges]
    return vars(found) | {"edges": edges, "nodes": list(map(as_plain, found.nodes))}


def _lines(found: Lineage) -> Iterator[str]:
    """A tree, which is indented only where it branches. A node that has been shown is only named."""
    onward: dict[int, list[tuple[int, Edge]]] = {node.id: [] for node in found.nodes}
    for each in found.edges:
        near, far = (each.source, each.target) if found.forward else (each.target, each.source)
        onward[near].append((far, each))
    ahead: list[tuple[int, Edge | None, int, bool]] = [(n.id, None, 0, False) for n in found.nodes[::-1] if n.asked]
    shown: set[int] = set()
    while ahead:
        id, edge, depth, branches = ahead.pop()
        node, indent = found.nodes[id], "  " * min(depth, _DEEPEST_INDENT)
        if edge:
            arrow = f"{indent[:-2]}+ " if branches else indent
            note = f" ({edge.note})" * bool(edge.note)
            yield f"{arrow}{'->' if found.forward else '<-'} {wording.linkage(edge)}{note}"
        where = f", event {node.event}" * (node.event is not None)
        details = "see above" if id in shown else wording.ranges(node)
        yield f"{indent}[{id}] {wording.deed(node)} {wording.place(node)}{where}: {details}"
        if id not in shown:
            shown.add(id)
            yield from (f"{indent}    {wording.stop(stop)}" for stop in found.stops if stop.node == id)
            if possible := [f"{each.resource} (event {each.event})" for each in found.possible if each.node == id]:
                yield f"{indent}    possible, with no flow shown: {', '.join(possible)}"
            several = len(onward[id]) > 1
            ahead += [(far, each, depth + several, several) for far, each in onward[id][::-1]]


def _show_progress(_: Lineage, doing: str) -> None:
    if doing.startswith("Run ") and sys.stderr.isatty():
        say(doing)


@click.command("lineage")
@trace_argument
@click.option("--backward", metavar="RESOURCE", help="Where did its bytes come from? An event's id will do too.")
@click.option("--forward", metavar="RESOURCE", help="Where did they go?")
@click.option("--bytes", "span", metavar="START-END", help="Only these, counted from 0 and without END.")
@click.option("--text", metavar="TEXT", help="Only where this stands, under encodings too.")
@click.option("--at", type=int, metavar="EVENT", help="The content after this event.")
@click.option("--conversation", type=int, metavar="N", help="Only this conversation of a stream.")
@click.option("--direction", type=click.Choice(["sent", "received"]), help="Of a stream, as the program saw it.")
@click.option("--linkage", type=click.Choice(LINKAGES), help="Try all linkages up to this one, and no weaker.")
@click.option("--seconds", type=float, default=DEFAULT_SECONDS, show_default=True, help="The query's budget.")
@click.option("--runs", type=int, default=DEFAULT_RUNS, show_default=True, help="How often influence may run programs.")
@click.option("--figure", is_flag=False, flag_value="", metavar="[TITLE]", help="Keep it in the case, for the report.")
@click.option("--scene", metavar="NAME", help="Name a scene in the case, from its first call to its last.")
@click.option("--to", type=int, metavar="NODE", help="For those two, take only the path to this node.")
@json_option
def lineage_command(
    path: str,
    backward: str | None,
    forward: str | None,
    span: str | None,
    text: str | None,
    at: int | None,
    conversation: int | None,
    direction: Direction | None,
    linkage: str | None,
    seconds: float,
    runs: int,
    figure: str | None,
    scene: str | None,
    to: int | None,
    as_json: bool,
) -> None:
    """Follow bytes to where they came from, or to where they went."""
    if (backward is None) == (forward is None):
        raise click.UsageError("give either --backward RESOURCE or --forward RESOURCE.")
    if to is not None and figure is None and scene is None:
        raise click.UsageError("--to goes with --figure or --scene.")
    name, (start, end) = backward or forward or "", _range(span)
    event = int(name) if re.fullmatch("[0-9]{1,18}", name) else None
    trace = open_trace(path)
    found = trace.lineage(
        "backward" if forward is None else "forward",
        name if event is None else None,
        start=start,
        end=end,
        text=text,
        at=at,
        conversation=conversation,
        direction=direction,
        event=event,
        linkage=linkage,
        seconds=seconds,
        runs=runs,
        on_growth=_show_progress,
    )
    if as_json:
        print_json([_as_json(found)])
    else:
        for line in _lines(found):
            print_line(line)
    runs_made = [f"{count(found.runs, 'run')} in the sandbox"] * bool(found.runs)
    cut = ["NOT complete, since a budget ran out"] * (not found.complete)
    say(
        "; ".join(
            [f"{count(len(found.edges), 'edge')} {'from' if found.forward else 'to'} {found.subject}", *runs_made, *cut]
        )
    )
    if figure is not None:
        say(f"added {trace.case.figure(found, figure, to=to).label} to the case")
    if scene is not None:
        named = trace.case.chain_scene(found, scene, to=to)
        say(f"added {named.label} to the case, from event {named.begin} to event {named.end}")
