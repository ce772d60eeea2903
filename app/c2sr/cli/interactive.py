"""The options of `reconstruct` that put the analyst beside the attempt, and the prompt at a hold."""

import shlex
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import click

from c2sr.cli import say
from c2sr.cli.console import LEAVE_KEY_NAME, Console
from c2sr.errors import Error
from c2sr.reconstruct.interactive.hold import Hold
from c2sr.reconstruct.interactive.interaction import MAX_EDIT_BYTES, Interaction
from c2sr.reconstruct.interactive.terminal import Terminal
from c2sr.reconstruct.interactive.tools import find_tool

_F = TypeVar("_F", bound=Callable[..., Any])


def _edits(_context: click.Context, _option: click.Parameter, words: tuple[str, ...]) -> dict[str, bytes]:
    edits = {}
    for word in words:
        name, _, path = word.rpartition("=")
        if not name or not path or name in edits:
            raise click.BadParameter(f"{name} is given twice." if name in edits else f"{word} lacks its =FILE.")
        with open(path, "rb") as file:
            edits[name] = file.read(MAX_EDIT_BYTES + 1)
    return edits


def _words(_context: click.Context, _option: click.Parameter, line: str | None) -> list[str]:
    try:
        return shlex.split(line or "")
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None


def _edit_option(flag: str, name: str, metavar: str, text: str) -> Callable[[_F], _F]:
    return click.option(flag, name, multiple=True, callback=_edits, metavar=f"{metavar}=FILE", help=text)


def interactive_options(command: _F) -> _F:
    options = [
        click.option("--hold", type=click.Choice(["begin", "end"]), help="Hold all processes at SBEGIN or SEND."),
        click.option("--tools", is_flag=True, help="Mount this machine's programs read-only, for use at the hold."),
        click.option("--gdb", is_flag=True, help="Open gdb at the hold, by default at SEND. Implies --tools."),
        click.option("--shell", is_flag=True, help="Open a shell on the stage's files there. Implies --tools."),
        click.option("--expose", multiple=True, metavar="PATH", help="Give the tools a copy of this file or folder."),
        click.option(
            "--under",
            callback=_words,
            metavar="'TOOL [OPTION]...'",
            help="Run under strace or valgrind, in place of the runtime. There is no verdict then.",
        ),
        click.option("--debugger", is_flag=True, help="Run a Python or Perl script under pdb or perl -d."),
        click.option("--terminal", is_flag=True, help="Give the program a terminal, and type its input yourself."),
        click.option("--display", is_flag=True, help="Show the program in a nested X server, to drive it by hand."),
        _edit_option("--edit-file", "files", "PATH", "What-if: put FILE's bytes at that path of the stage."),
        _edit_option(
            "--edit-response", "responses", "WHICH", "What-if: send FILE as the response at an event or a URL."
        ),
        _edit_option("--edit-body", "bodies", "WHICH", "What-if: the same for only its body, with the length mended."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


class _Desk:
    def __init__(self, opened: list[str], has_tools: bool) -> None:
        self._console, self._opened, self._has_tools = Console(), opened, has_tools
        self.stop = threading.Event()

    def on_terminal(self, terminal: Terminal) -> None:
        say(f"this is the {terminal.name}'s terminal; {LEAVE_KEY_NAME} stops the attempt")
        if not self._console.attach(terminal):
            self.stop.set()

    def on_hold(self, hold: Hold) -> None:
        with self._console.taken():
            say(hold.description)
            if self._has_tools and hold.at == "SBEGIN":
                say("gdb or a shell could change what follows, so with either the attempt cannot be consistent")
            for name in self._opened:
                self._open(hold, name)
            if not self._opened:
                self._ask(hold)

    def _ask(self, hold: Hold) -> None:
        choices = ["continue", "stop"] if hold.at == "SBEGIN" else ["finish"]
        choices += ["gdb", "shell"] * self._has_tools
        while not hold.released:
            answer = self._console.ask(f"{', '.join(choices)}? [{choices[0]}] ", lambda: hold.released)
            chosen = next((choice for choice in choices if choice.startswith(answer or "")), None)
            if answer == "s" and {"stop", "shell"} <= set(choices):
                say("that could be stop or shell")
            elif chosen in ("gdb", "shell"):
                self._open(hold, chosen)
            elif chosen:
                return hold.stop() if chosen == "stop" else None
        return None

    def _open(self, hold: Hold, name: str) -> None:
        try:
            terminal = hold.gdb() if name == "gdb" else hold.shell()
        except Error as error:
            say(str(error))
            return
        self._console.attach(terminal)
        terminal.close()


def take_interaction(options: dict[str, Any]) -> dict[str, Any]:
    """Takes its own options out, and gives what `Trace.reconstruct` takes for them."""
    opened = [name for name in ("gdb", "shell") if options.pop(name)]
    names = ("hold", "tools", "expose", "under", "debugger", "terminal", "display", "files", "responses", "bodies")
    given = {name: options.pop(name) for name in names}
    if opened:
        given |= {"tools": True, "hold": given["hold"] or "end"}
    if "gdb" in opened:
        find_tool("gdb")
    if not any(given.values()):
        return {}
    interaction = Interaction(**given)
    if interaction.display:
        say("the program will show in a window of its own; closing that stops the attempt")
    desk = _Desk(opened, interaction.tools)
    return {"interaction": interaction, "on_hold": desk.on_hold, "on_terminal": desk.on_terminal, "stop": desk.stop}
