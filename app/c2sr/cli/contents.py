"""The commands that show one resource: its automaton, its stream, its versions and their differences."""

from collections.abc import Iterator

import click

from c2sr import text
from c2sr.api import Direction
from c2sr.cli import say
from c2sr.cli.inspect import open_trace
from c2sr.cli.output import json_option, print_json, print_line, print_table, trace_argument
from c2sr.model.differences import compare, hex_rows, looks_binary
from c2sr.readings import State, Turn

_DEEPEST_INDENT = 20
_HEX_WIDTH = 16

_conversation_option = click.option("--conversation", type=int, metavar="N", help="Only this conversation.")
_wire_option = click.option("--wire", is_flag=True, help="The bytes as they went, with nothing decrypted or decoded.")


def _state_rows(states: list[State]) -> Iterator[tuple[object, ...]]:
    children = dict.fromkeys(range(len(states) + 1), 0)
    for state in states:
        children[state.parent] += 1
    depths = {0: 0}
    for state in states:
        branches = children[state.parent] > 1
        depth = depths[state.number] = depths[state.parent] + branches
        indent = "  " * (min(depth, _DEEPEST_INDENT) - branches) + "+ " * branches
        request = indent + state.request
        yield state.parent or "S", state.number, len(state.conversations), state.events[0], request, state.reply


@click.command("automaton")
@trace_argument
@click.argument("resource")
@_conversation_option
@_wire_option
@json_option
def automaton_command(path: str, resource: str, conversation: int | None, wire: bool, as_json: bool) -> None:
    """Show a peer's or a pipe's automaton, with conversations merged while they say the same."""
    automaton = open_trace(path).automaton(resource, conversation=conversation, wire=wire)
    if automaton.protocol and automaton.protocol != "HTTP/1.1":
        say(automaton.protocol)
    if automaton.left_out:
        say(f"this is {automaton.left_out}")
    if as_json:
        print_json(automaton.states)
    else:
        print_table(("FROM>", "TO>", "CONVERSATIONS>", "EVENT>", "SENT", "RECEIVED"), _state_rows(automaton.states))


def _turn_lines(turn: Turn, data: bytes) -> Iterator[str]:
    if not looks_binary(data):
        yield from (text.decode(line) for line in data.removesuffix(b"\n").split(b"\n"))
        return
    for at in range(0, len(data), _HEX_WIDTH):
        part = data[at : at + _HEX_WIDTH]
        letters = "".join(chr(byte) if 0x20 <= byte < 0x7F else "." for byte in part)
        yield f"{turn.offset + at:08x}  {part.hex(' '):<{3 * _HEX_WIDTH}} {letters}"


@click.command("follow")
@trace_argument
@click.argument("resource")
@_conversation_option
@click.option("--direction", type=click.Choice(["sent", "received"]), help="Only this way, as the program saw it.")
@_wire_option
@json_option
def follow_command(
    path: str, resource: str, conversation: int | None, direction: Direction | None, wire: bool, as_json: bool
) -> None:
    """Show both directions of a stream in order: > was sent, < was received. `cat` gives the exact bytes."""
    turns = open_trace(path).follow(resource, conversation=conversation, direction=direction, wire=wire, on_caveat=say)
    if as_json:
        print_json(turns)
        return
    for turn in turns:
        size = text.count(
            turn.size, "byte" if turn.data is not None else f"{'redacted' if turn.redacted else 'unknown'} byte"
        )
        when = f"event {turn.event}" + ("" if turn.time_ns is None else f", {text.time_of_day(turn.time_ns)} UTC")
        print_line(
            f"conversation {turn.conversation}, {when}: {turn.direction} {size}" + ", decrypted" * turn.decrypted
        )
        for line in _turn_lines(turn, turn.data) if turn.data else ():
            print_line(f"{'>' if turn.direction == 'sent' else '<'} {line}")


@click.command("versions")
@trace_argument
@click.argument("file")
@json_option
def versions_command(path: str, file: str, as_json: bool) -> None:
    """List a file's versions, with who made each and when."""
    versions = open_trace(path).versions(file)
    if as_json:
        print_json(versions)
        return
    rows = (
        (
            v.number,
            v.event,
            v.time_ns and text.time_of_day(v.time_ns),
            v.process and f"{v.process} {v.pid or '?'}",
            v.size,
            v.origin,
        )
        for v in versions
    )
    print_table(("VERSION>", "EVENT>", "TIME (UTC)", "PROCESS", "BYTES>", "ORIGIN"), rows)


@click.command("diff")
@trace_argument
@click.argument("file")
@click.argument("old", type=int, required=False)
@click.argument("new", type=int, required=False)
@json_option
def diff_command(path: str, file: str, old: int | None, new: int | None, as_json: bool) -> int:
    """Compare two of a file's versions, by default the first and the last. Exit with 1 unless they are the same."""
    (old, before), (new, after) = open_trace(path)._readings.pair(file, old, new)
    difference = compare(before, after)
    if as_json:
        print_json([difference])
        return 0 if difference.same else 1
    say(f"from version {old} to {new}: {difference.summary()}")
    if not difference.same:
        print_line(f"--- {file}, version {old}")
        print_line(f"+++ {file}, version {new}")
    for line in difference.lines or hex_rows(before, after, difference.ranges, _HEX_WIDTH):
        print_line(line)
    return 0 if difference.same else 1
