"""The target's virtual time: it jumps over waits, and stands still while the supervisor is held up."""

import time
from bisect import bisect_right

from c2sr.model.timelines import SECOND
from c2sr.reconstruct.sleepers import Sleepers, Timers
from c2sr.record.ring import FOR_EVER, Ring

_LEASE = SECOND // 40  # how far the time may run without the supervisor
_QUIET = SECOND // 100
_QUIET_FOR_PEERS = SECOND // 4  # longer than any peer's own patience
_QUIET_FOR_GOOD = SECOND // 2
_MAX_SECONDS = 10**9  # so that no time overflows


class VirtualTime:
    """From the real times that an attempt's trace has, in nanoseconds."""

    def __init__(self) -> None:
        self._changes, self._ahead, self._skipped = [0], [0], [0]

    @property
    def ahead(self) -> int:
        return self._ahead[-1]

    def move(self, real: int, virtual: int) -> None:
        self._changes.append(max(real, self._changes[-1]))
        self._skipped.append(self._skipped[-1] + max(virtual - real - self.ahead, 0))
        self._ahead.append(virtual - real)

    def skipped(self, start: int = 0, end: int = FOR_EVER) -> int:
        before, after = (self._skipped[max(bisect_right(self._changes, real) - 1, 0)] for real in (start, end))
        return after - before

    def at(self, real: int) -> int:
        following = max(bisect_right(self._changes, real), 1)
        virtual = real + self._ahead[following - 1]
        if following == len(self._changes):
            return virtual
        return min(virtual, self._changes[following] + self._ahead[following])


class Waits:
    """Until the first `keep_time`, the runtime leaves all waits to the kernel."""

    def __init__(self, ring: Ring, proc: int, virtual: VirtualTime) -> None:
        self._ring, self._virtual, self.timers = ring, virtual, Timers()
        self._sleepers = Sleepers(ring, proc, self.timers)
        self._lease = self._activity = 0
        self._started = self._now = self._stirred = self._peers_stirred = time.time_ns()

    @property
    def seconds(self) -> float:
        """Since the start, as of the last `keep_time`."""
        return (self._now - self._started) / SECOND

    @property
    def skipped(self) -> float:
        return self._virtual.skipped() / SECOND

    @property
    def may_skip_soon(self) -> bool:
        return 0 < self._lease < FOR_EVER and time.time_ns() - self._stirred < 2 * _QUIET

    def keep_time(self, real_time: bool) -> None:
        """Lets the time run on a little."""
        real = time.time_ns()
        now = real + self._virtual.ahead
        self._now = max(min(now, self._lease or now), self._now)
        if self._now != now:
            self._virtual.move(real, self._now)
        if self._lease or not real_time:
            # A sleep that is held up would lose its race against a timer that is not.
            is_free = real_time or self.timers.has_descriptors or self.timers.any_running(real)
            self._lease = FOR_EVER if is_free else self._now + _LEASE
            self._ring.set_time(self._virtual.ahead, self._lease)

    def skip(self, limit: float, held: list[int], peers_moved: bool, peers_owe: bool) -> None:
        """Jumps to the earliest deadline if nothing can happen before it, but not beyond `limit` seconds.

        The supervisor must have done all that it can for the calls that it has taken in. `held` has the threads that
        it keeps waiting for their turn.
        """
        real, activity = time.time_ns(), self._ring.activity()
        if peers_moved:
            self._peers_stirred = real
        if peers_moved or activity != self._activity:
            self._activity, self._stirred = activity, real
        if real - self._stirred < _QUIET or (peers_owe and real - self._peers_stirred < _QUIET_FOR_PEERS):
            return
        deadline = self._sleepers.earliest_deadline(real, held)
        if deadline is None or (
            deadline == FOR_EVER and (real - self._stirred < _QUIET_FOR_GOOD or limit > _MAX_SECONDS)
        ):
            return
        self.keep_time(real_time=False)
        real, target = time.time_ns(), min(deadline, self._started + int(min(limit, _MAX_SECONDS) * SECOND) + 1000)
        if target > real + self._virtual.ahead and self._ring.activity() == activity:
            self._virtual.move(real, target)
            self._now, self._lease, self._stirred = target, target + _LEASE, real
            self._ring.set_time(self._virtual.ahead, self._lease)
