"""The commands that open the window."""

import os
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from c2sr.cli import say
from c2sr.errors import Error
from c2sr.installed import lacking, remedy

if TYPE_CHECKING:
    from c2sr.demo import DemoScene


def _obstacle() -> str | None:
    from c2sr.doctor import window_problem

    if os.environ.get("QT_QPA_PLATFORM", "xcb") not in ("xcb", "wayland"):
        return None
    problem = window_problem()
    return f"{problem.detail}; {problem.remedy}" if problem else None


def _show(
    path: str | None, begin: int | None, end: int | None, command: str | None = None, scenes: Sequence["DemoScene"] = ()
) -> int:
    try:
        from c2sr.gui.app import run
    except ImportError as error:
        raise Error(f"cannot open the window: {lacking(error)}; {remedy(error)}") from None
    return run(path, begin, end, command, scenes)


@click.command("open")
@click.argument("path", metavar="[TRACE]", required=False)
@click.option("--begin", type=int, metavar="EVENT", help="Start with this event as SBEGIN.")
@click.option("--end", type=int, metavar="EVENT", help="Start with this event as SEND.")
def open_command(path: str | None, begin: int | None, end: int | None) -> int:
    """Open the window. `c2sr TRACE` does the same."""
    if obstacle := _obstacle():
        if path is not None:
            from c2sr.importers.formats import is_log
            from c2sr.trace.reader import Trace

            if is_log(path):
                raise Error(f"cannot open the window: {obstacle}. `c2sr import` makes a trace of that log")
            Trace.open(path, lazy=True)  # an unusable trace is the more useful thing to hear about
        raise Error(f"cannot open the window: {obstacle}. `c2sr --help` lists what works in a terminal")
    return _show(path, begin, end)


@click.command("demo")
@click.argument("incident", type=click.Choice(["updater", "browser"]), default="updater")
@click.option("--folder", metavar="DIR", help="Where to leave the trace. By default $XDG_CACHE_HOME/c2sr.")
@click.option("--terminal", is_flag=True, help="Reconstruct in the terminal even if there is a display.")
@click.option(
    "--scene",
    "name",
    type=click.Choice(["incident", "timing"]),
    default="incident",
    help="The whole incident, or the advert alone, for which TPA needs several attempts.",
)
def demo_command(incident: str, folder: str | None, terminal: bool, name: str) -> int:
    """Record a harmless incident, and open it with a scene chosen.

    An updater polls three loopback sites. One leads it to an encoded second stage, which it writes and
    runs, and which posts a decoy key and deletes itself.

    In the browser's incident, Firefox has ten HTTPS sites open. One's advert fetches a second stage over a
    WebSocket, which starts a download. The scene runs only that tab again. It needs firefox-esr.
    """
    from c2sr.api import Trace
    from c2sr.cli.output import print_line
    from c2sr.cli.reconstruct import print_verdict, report_attempt, stop_on_signals
    from c2sr.demo import record_demo
    from c2sr.doctor import has_display

    stop_on_signals()
    browser = incident == "browser"
    if browser and name != "incident":
        raise Error("the browser's incident has one scene, so --scene does not apply")
    say("recording Firefox on ten sites…" if browser else "recording an updater that is fed a harmless second stage…")
    demo = record_demo(folder, browser=browser)
    say(f"recorded {demo.path}; its servers have stopped and its files are deleted")
    scene = demo.scenes[0] if browser else next(scene for scene in demo.scenes if scene.name == name)
    say(scene.explanation)
    obstacle = None if terminal else _obstacle() if has_display() else "there is no display"
    if not terminal and not obstacle:
        return _show(
            demo.path, scene.begin, scene.end, shlex.join(scene.command) if scene.command else None, demo.scenes
        )
    if obstacle:
        say(f"reconstructing here, since {obstacle}")
    trace = Trace(demo.path)
    for role, event in zip(("SBEGIN", "SEND"), trace.events(f"id in {{{scene.begin}, {scene.end}}}"), strict=True):
        print_line(f"{role:<7}event {event.id}: {event.process} {event.call} {event.resource} {event.summary}")
    status = print_verdict(trace.reconstruct(scene.begin, scene.end, scene.command, on_attempt=report_attempt))
    if browser and scene.command:
        again = f"--begin {scene.begin} --end {scene.end} --keep result -- {shlex.join(scene.command)}"
        print_line(f"The site served a file with the SHA-256 {demo.sha256}.")
        print_line(f"To keep the attempt's download: c2sr reconstruct {shlex.quote(demo.path)} {again}")
        return status
    if scene.command:
        again = f"--begin {scene.begin} --end {scene.end} --matrix -- {shlex.join(scene.command)}"
        print_line(f"To see the zones and their distances: c2sr reconstruct {shlex.quote(demo.path)} {again}")
        return status
    opening = f"c2sr {shlex.quote(demo.path)} --begin {scene.begin} --end {scene.end}"
    print_line(f"To see it in the window, run this on a desktop: {opening}")
    return status
