"""Clocks and randomness (the paper's timing-dependent resources)."""

import errno
import struct

from c2sr.model.entities import Event, Kind, Medium, Zone
from c2sr.syscalls.table import Family
from c2sr.trace.records import Part

SECOND = 10**9
REALTIME = "clock:realtime"
MONOTONIC = "clock:monotonic"
_CLOCKS = (
    *("realtime", "monotonic", "process-cpu", "thread-cpu", "monotonic-raw", "realtime-coarse", "monotonic-coarse"),
    *("boottime", "realtime-alarm", "boottime-alarm", "10", "tai"),
)
_PAIR = struct.Struct("<qq")


def timing_name(event: Event) -> str:
    if event.family == Family.RANDOM:
        return "random:getrandom"
    clock = event.value("clock")
    return f"clock:{_CLOCKS[clock] if 0 <= clock < len(_CLOCKS) else 'cpu'}"


def clock_value(event: Event) -> int | None:
    if event.call.name == "time":
        return (event.result or 0) * SECOND
    data = event.pointed("time")
    if data is None or len(data) != _PAIR.size:
        return None
    seconds, fraction = _PAIR.unpack(data)
    return int(seconds * SECOND + fraction * (1000 if event.call.name == "gettimeofday" else 1))


def timing_value(event: Event) -> int | bytes | None:
    return clock_value(event) if event.family == Family.CLOCK else event.record.part(Part.DATA)


def clock_result(call: str, value: int) -> tuple[int, bytes]:
    """The result and the stored bytes with which `call` reports this time."""
    seconds, fraction = divmod(value % (1 << 63), SECOND)
    if call == "time":
        return seconds, seconds.to_bytes(8, "little")
    return 0, _PAIR.pack(seconds, fraction // (1000 if call == "gettimeofday" else 1))


def is_timing(event: Event) -> bool:
    return event.resource is not None and event.resource.kind == Kind.TIMING and event.family in _GIVE_VALUES


_GIVE_VALUES = (Family.CLOCK, Family.RANDOM, Family.READ)


def is_anchor(event: Event) -> bool:
    """How often a program waits, or finds nothing to read, differs from run to run: such calls anchor nothing."""
    if event.family == Family.EXEC:
        return event.succeeded
    if event.resource is None or event.resource.kind == Kind.TIMING or event.family == Family.WAIT or not event.is_call:
        return False
    internal = event.conversation is not None and event.conversation.medium == Medium.PIPE
    return not internal and event.result not in (-errno.EAGAIN, -errno.EINTR) and event.call.name[:4] != "pipe"


def note_timing(event: Event) -> None:
    thread = event.thread
    event.is_anchor = is_anchor(event)
    if event.is_anchor:
        thread.anchor = event
    elif event.resource and event.succeeded and is_timing(event):
        value = timing_value(event)
        anchor = thread.anchor = thread.anchor or event
        if value is not None:
            event.resource.zones.append(Zone(event, anchor, event.time - ended(anchor), value))


def ended(event: Event) -> int:
    return event.time + event.record.duration
