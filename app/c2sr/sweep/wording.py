"""How the command and the window put a sweep's results."""

import os
from typing import TYPE_CHECKING

from c2sr.clock import Clock
from c2sr.sweep.values import Sweep, Swept
from c2sr.text import count

if TYPE_CHECKING:
    from c2sr.values import Event

_NAMED = 3
_NO_RESULT = ("exit", "ended", "signalled", "message")


def tally(sweep: Sweep, total: int) -> str:
    """`total` is more than the sweep's traces while it runs, or if it was stopped."""
    hosts = {trace.host for trace in sweep.traces if trace.hits}
    on_hosts = f" on {count(len(hosts), 'host')}" if hosts and None not in hosts else ""
    doubts = {"uncertain": sweep.uncertain, "failed": sweep.failed, "not reached": total - len(sweep.traces)}
    rest = "".join(f", {number:,} {what}" for what, number in doubts.items() if number)
    return f"{count(total, 'trace')}: {sweep.with_hits:,} with hits{on_hosts}, {sweep.without_hits:,} with no hit{rest}"


def remarks(sweep: Sweep, folder: str) -> list[str]:
    if not sweep.skipped:
        return sweep.notes
    names = [os.path.relpath(path, folder) for path in sweep.skipped[:_NAMED]]
    more = f" and {len(sweep.skipped) - _NAMED:,} more" * (len(sweep.skipped) > _NAMED)
    return [f"skipped, as other files, cases or links within the folder: {', '.join(names)}{more}", *sweep.notes]


def outcome(trace: Swept) -> str:
    if trace.hits is None:
        return "NOT SEARCHED" if trace.error else "UNCERTAIN, only partly searched"
    listed = len(trace.events) + len(trace.leads)
    hits = count(trace.hits, "hit") if trace.hits else "no hit"
    return hits + f" ({listed:,} listed)" * (0 < listed < trace.hits) + ", only partly searched" * bool(trace.caveats)


def clock_of(trace: Swept) -> Clock:
    """Its name belongs above the times."""
    return Clock().of(trace.timing or "")


def when(trace: Swept, time_ns: int | None, logged_ns: int | None = None) -> str:
    clock, time = clock_of(trace), logged_ns if time_ns is None else time_ns
    return "unknown" if time is None else f"{clock.date(time)} {clock.time_of_day(time)}".lstrip()


def process_of(event: "Event") -> str:
    return f"{event.process} {event.pid or '?'}"


def result_of(event: "Event") -> str:
    if event.error or event.result is None:
        return event.error or "?" * (not event.call.startswith(_NO_RESULT))
    return hex(event.result) if event.call == "mmap" else str(event.result)
