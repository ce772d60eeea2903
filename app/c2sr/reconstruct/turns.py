"""Keeps the recorded command's threads in the recorded order, where the order shows.

On a stage, calls are slower and peers faster than they were. Left alone, a thread could get to SEND before another
has done its part, or do what it only did after SEND.
"""

import errno
import math
import select
from itertools import chain

from c2sr.model.entities import Event, Medium
from c2sr.model.timelines import ended
from c2sr.reconstruct import findings
from c2sr.reconstruct.answers import affects_others
from c2sr.reconstruct.matcher import Matcher
from c2sr.reconstruct.script import Script, is_supplied, writes
from c2sr.syscalls.table import Family


def _found_nothing(event: Event) -> bool:
    polls = event.family == Family.WAIT and ("poll" in event.call.name or "select" in event.call.name)
    return (polls and event.result == 0) or event.result == -errno.EAGAIN


def _may_wait_for(write: Event, later: Event) -> bool:
    """A write that is too large to be atomic may have been blocked all through the later one."""
    return ended(write) > later.time and (write.result or 0) > select.PIPE_BUF


class Turns:
    def __init__(self, script: Script, matcher: Matcher) -> None:
        self._script, self._scene, self._matcher = script, script.scene, matcher
        self.given_up = bool(script.scene.command) or script.scene.is_free
        self._findings_seen = 0
        self._follows: dict[Event, Event] = {}  # a write, and another thread's write just before it on that resource
        last: dict[str, Event] = {}
        for event in () if self.given_up else script.scene.task:
            if event.id <= script.scene.end.id and event.resource and writes(event) and self._is_shared(event):
                before = last.get(event.resource.name)
                if before and before.thread is not event.thread and not _may_wait_for(before, event):
                    self._follows[event] = before
                last[event.resource.name] = event
        self._waits = list(filter(None, map(self._wait_before, (script.scene.begin, script.scene.end))))

    def _is_shared(self, event: Event) -> bool:
        talk = event.conversation
        if talk is None:
            return event.node is not None
        is_compared = self._script.is_checked(talk) and not self._script.is_cut_short(talk)
        return talk.medium != Medium.SOCKET and is_compared and not is_supplied(talk.resource.name)

    @staticmethod
    def _wait_before(goal: Event) -> Event | None:
        """If the goal lies in a loop that waits for a peer, the last turn of it that found nothing."""
        calls = goal.thread.events
        for index in range(calls.index(goal), -1, -1):
            if calls[index].is_anchor:
                break
            if _found_nothing(calls[index]):
                return calls[index]
        return None

    def _is_on(self) -> bool:
        """Once the attempt has departed from the recording, what a thread waits for may never come."""
        new, self._findings_seen = self._matcher.findings[self._findings_seen :], len(self._matcher.findings)
        self.given_up |= any(finding.kind in findings.BY_BYTES for finding in new)
        return not self.given_up

    def advance(self) -> None:
        """Is called once the matcher has seen all new calls, before any question is answered."""

    @property
    def patience(self) -> float:
        """For how many seconds without a step forward SEND may still come."""
        return math.inf

    def must_wait(self, event: Event) -> bool:
        """Of a call that has yet to run."""
        scene, matcher = self._scene, self._matcher
        if not self._is_on():
            return False
        if matcher.is_next_end(event):
            undone = chain(matcher.owed, [scene.begin] if matcher.begin_at is None else [])
            return any(other.thread is not scene.end.thread and other.result is not None for other in undone)
        recorded = matcher.pairing.find_own(event) if affects_others(event) else None
        if recorded is None or recorded.thread is not matcher.pairing.track(event).thread:
            return False
        if recorded.process is not scene.end.process and self._script.is_after_end(recorded):
            return True
        return recorded in self._follows and self._follows[recorded] not in matcher.reproduced

    @property
    def horizon(self) -> int | None:
        """Peers keep back what was read after this event, until the program has waited for it as it did then."""
        waiting = (wait.id for wait in self._waits if wait not in self._matcher.reproduced)
        return min(waiting, default=None) if self._is_on() else None
