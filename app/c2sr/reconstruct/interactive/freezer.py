"""Makes the target's processes stand still, and lets them go on."""

import contextlib
import os
import signal
import time
from collections.abc import Iterator
from typing import NamedTuple

from c2sr.sandbox.holder import Sandbox

_STILL = "TtZX"  # stopped, traced or dead
_PATIENCE_SECONDS = 2.0
_TURN_SECONDS = 0.002


class _Status(NamedTuple):
    state: str = "X"
    parent: int = 0
    tracer: int = 0
    is_ours: bool = False  # the holder or a tool, which alone have capabilities


def _youngest_first(parents: dict[int, int]) -> Iterator[int]:
    while parents:
        for pid in parents.keys() - parents.values() or set(parents):
            del parents[pid]
            yield pid


class Freezer:
    """Making one stops them all. Parents stop first and go on last, so that none finds a child stopped."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._frozen: set[int] = set()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._stop_the_rest() and time.monotonic() < deadline:
            time.sleep(_TURN_SECONDS)

    def _stop_the_rest(self) -> bool:
        """Returns whether any was running. One that the target itself has stopped stays so."""
        found = {int(name): self._status(int(name)) for name in os.listdir(self._sandbox.proc) if name.isdigit()}
        running = {pid: each.parent for pid, each in found.items() if each.state not in _STILL and not each.is_ours}
        for pid in reversed(list(_youngest_first(dict(running)))):
            self._sandbox.signal(pid, signal.SIGSTOP)
        self._frozen.update(running)
        return bool(running)

    def _status(self, pid: int) -> _Status:
        with (
            contextlib.suppress(OSError, KeyError),
            open(os.open(f"{pid}/status", os.O_RDONLY, dir_fd=self._sandbox.proc), "rb") as file,
        ):
            fields = {name: value for name, _, value in (line.partition(b":\t") for line in file)}
            parent, tracer, capabilities = int(fields[b"PPid"]), int(fields[b"TracerPid"]), int(fields[b"CapPrm"], 16)
            return _Status(fields[b"State"][:1].decode(), parent, tracer, capabilities != 0)
        return _Status()

    def keep(self) -> None:
        """A process can have a timer wake it."""
        for pid in self._frozen:
            if (status := self._status(pid)).state not in _STILL and not status.tracer:
                self._sandbox.signal(pid, signal.SIGSTOP)

    def is_let_run(self, tid: int) -> bool:
        """Whether a debugger has continued the thread, which is then back to waiting for the supervisor."""
        status = self._status(tid)
        return status.state == "S" and status.tracer != 0

    def thaw(self) -> None:
        for pid in _youngest_first({pid: self._status(pid).parent for pid in self._frozen}):
            self._sandbox.signal(pid, signal.SIGCONT)
