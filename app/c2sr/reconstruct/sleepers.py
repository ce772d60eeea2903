"""Whether anything on a stage can still happen before a deadline, as far as the kernel tells."""

import math
import os
import re
import struct

from c2sr.model.entities import Event
from c2sr.model.timelines import SECOND
from c2sr.record.ring import FOR_EVER, Ring

_TIMER_SETTING = struct.Struct("<4q")  # the interval and the first expiry, each in seconds and a fraction
_LATE_TIMER = SECOND // 20
_ITIMER_REAL, _TIMER_ABSTIME = 0, 1
_ARMED = re.compile(rb"^it_(?:value|interval): \((?!0, 0\))", re.MULTILINE)


def _read(proc: int, path: str) -> bytes:
    with open(os.open(path, os.O_RDONLY, dir_fd=proc), "rb", buffering=0) as file:
        return file.readall()


def _list(proc: int, path: str) -> list[str]:
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY, dir_fd=proc)
    try:
        return [name for name in os.listdir(folder) if name.isdigit()]
    finally:
        os.close(folder)


class Timers:
    """The kernel's timers, which run in real time."""

    def __init__(self) -> None:
        self._until: dict[tuple[int, int | None], float] = {}  # by the pid, and the id of a POSIX timer
        self.has_descriptors = False

    def notice(self, event: Event) -> None:
        name, pid = event.call.name, event.process.pid
        if name == "alarm":
            self._set((pid, None), event, event.value("seconds") * SECOND)
        elif not event.succeeded:
            return
        elif name == "setitimer" and event.value("which") == _ITIMER_REAL:
            self._set((pid, None), event, self._length(event, 1000))
        elif name in ("timer_settime", "timer_delete"):
            self._set((pid, event.value("timer")), event, self._length(event, 1))
        elif name == "timerfd_settime":
            self.has_descriptors = True

    @staticmethod
    def _length(event: Event, unit: int) -> float:
        setting = event.pointed("setting") or b""
        if len(setting) != _TIMER_SETTING.size:
            return 0
        *interval, seconds, fraction = _TIMER_SETTING.unpack(setting)
        length: int = seconds * SECOND + fraction * unit
        return math.inf if length and (any(interval) or event.value("flags") & _TIMER_ABSTIME) else length

    def _set(self, key: tuple[int, int | None], event: Event, length: float) -> None:
        if length:
            self._until[key] = event.time + length + _LATE_TIMER
        else:
            self._until.pop(key, None)

    def any_running(self, now: int, living: set[int] | None = None) -> bool:
        """Of those that send signals."""
        self._until = {k: t for k, t in self._until.items() if t > now and (living is None or k[0] in living)}
        return bool(self._until)


class Sleepers:
    def __init__(self, ring: Ring, proc: int, timers: Timers) -> None:
        self._ring, self._proc, self._timers = ring, proc, timers

    def earliest_deadline(self, now: int, held: list[int]) -> int | None:
        """None unless all threads wait, and nothing but a deadline can wake one of them.

        They are looked at twice. If none has moved in between, there was a moment at which all were asleep.
        """
        try:
            waits = self._ring.waits()
            threads = self._asleep()
            if not threads:
                return None
            deadlines = [(owner, FOR_EVER if owner[1] in held else end) for owner, _, end in waits if owner in threads]
            if sorted(owner for owner, deadline in deadlines if deadline) != sorted(threads):
                return None
            living = {pid for pid, _ in threads}
            if self._timers.any_running(now, living) or self._has_timer_descriptor(living) or self._is_in_transit():
                return None
            if self._asleep() != threads or self._ring.waits() != waits:
                return None
        except (OSError, ValueError):  # something ended under our eyes
            return None
        return min(deadline for _, deadline in deadlines)

    def _asleep(self) -> set[tuple[int, int]] | None:
        """The pid and tid of each of the target's threads, or None if one of them is awake."""
        found = set()
        for pid in _list(self._proc, "."):
            for tid in _list(self._proc, f"{pid}/task") if pid != "1" else ():
                name, _, rest = _read(self._proc, f"{pid}/task/{tid}/stat").rpartition(b") ")
                state, parent, _ = rest.split(b" ", 2)
                if state not in (b"S", b"Z"):
                    return None
                if state == b"S" and not (name.endswith(b" (bwrap") and parent == b"1"):
                    found.add((int(pid), int(tid)))
        return found

    def _has_timer_descriptor(self, pids: set[int]) -> bool:
        """One that is armed. It may have been passed on or duplicated, so only the kernel knows."""
        folders = (f"{pid}/fdinfo" for pid in pids if self._timers.has_descriptors)
        paths = (f"{folder}/{fd}" for folder in folders for fd in _list(self._proc, folder))
        return any(_ARMED.search(_read(self._proc, path)) for path in paths)

    def _is_in_transit(self) -> bool:
        """TCP holds bytes back on timers of its own, as with Nagle's rule and a delayed acknowledgement."""
        for table, counts in (("tcp", "sockstat"), ("tcp6", "sockstat6")):
            try:
                is_unused = f"{table.upper()}: inuse 0".encode() in _read(self._proc, f"1/net/{counts}")
            except FileNotFoundError:  # a kernel without IPv6
                continue
            for line in () if is_unused else _read(self._proc, f"1/net/{table}").splitlines()[1:]:
                if int(line.split()[4].partition(b":")[0], 16):
                    return True
        return False
