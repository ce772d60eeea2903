"""Where only some of a server's clients are played: when each request comes, and what time it is then."""

import time
from collections.abc import Callable

from c2sr.model.entities import Event
from c2sr.reconstruct.matcher import Matcher
from c2sr.reconstruct.moments import Moments
from c2sr.reconstruct.scene import Clients, Request
from c2sr.reconstruct.script import Script, writes
from c2sr.reconstruct.turns import Turns

_PATIENCE_SECONDS = 0.2  # without a call that repeats the recording
_STRAYED_SECONDS = 0.03  # once it has written other bytes
_TURN_SECONDS = 0.05
_IDLE_SECONDS = 1.0
_FLUSH_SECONDS = 10.0  # that a server may keep a log line in its buffer


class Entrances(Turns):
    def __init__(
        self,
        script: Script,
        matcher: Matcher,
        clients: Clients,
        projection: Moments,
        restage: Callable[[Request], None],
    ) -> None:
        super().__init__(script, matcher)
        self._clients, self._projection, self._restage = clients, projection, restage
        self._waits, self._pause = [], 1.5 * script.longest_pause
        self._next = 0  # the first request that has not come
        self._open: list[Event] = []  # the last write of each that has, until that is reproduced
        self._is_listening = self._is_ready = self._is_over = self._has_strayed = False
        self._advanced, self._seen = time.monotonic(), 0
        self._held: tuple[Request, int] | None = None  # its client is let in, but silent; and the calls before that
        self._served = 0.0  # when the held one's connection was there

    def _is_stuck(self, seconds: float = _PATIENCE_SECONDS) -> bool:
        return self._is_listening and time.monotonic() - self._advanced > seconds

    def advance(self) -> None:
        """After the matcher has seen new calls, and before any question is answered."""
        pairs, clients = self._matcher.pairs, self._clients
        for pair in pairs[self._seen :]:
            self._is_listening |= pair.event.call.name in ("listen", "accept", "accept4")
            self._advanced = time.monotonic() if pair.event.is_anchor else self._advanced
            self._has_strayed |= not pair.agrees and writes(pair.event)
        self._seen = len(pairs)
        is_started = self._is_listening if clients.ready is None else self._matcher.pairing.is_used(clients.ready)
        self._is_ready |= is_started or self._is_stuck()
        self._open = [event for event in self._open if event not in self._matcher.reproduced]
        if self._held and self._has_had_a_turn(*self._held):
            self._held, self._advanced = None, time.monotonic()
        while self._is_ready and not self._held and self._next < len(clients.requests):
            request = clients.requests[self._next]
            patience = _STRAYED_SECONDS if self._has_strayed else _PATIENCE_SECONDS
            if any(event.id < request.read.id for event in self._open) and not self._is_stuck(patience):
                return
            self._enter(request)
        is_done = self._next == len(clients.requests) and not self._held and (not self._open or self._is_stuck())
        if self._is_ready and is_done and not self._is_over:
            self._is_over = True
            self._projection.move_on(clients.end_moment, clients.timed)

    def _enter(self, request: Request) -> None:
        self._next, self._advanced, self._served = self._next + 1, time.monotonic(), 0
        self._open = [event for event in self._open if event.id > request.read.id]
        self._has_strayed = False
        is_alone = not self._open
        last = (e for e in reversed(request.events) if writes(e) and e not in self._clients.shares)
        self._open += [event for event in (next(last, None),) if event]
        self._restage(request)
        # While another request is being served, the clock is still that one's.
        if is_alone and self._projection.move_on(request.moment, self._clients.timed):
            self._held = request, len(self._projection.calls)

    def _has_had_a_turn(self, request: Request, calls: int) -> bool:
        """A server may go by the time that it read before it last waited, so it gets the chance to read it again."""
        opened = request.read.conversation.opened if request.read.conversation else None
        if opened not in self._matcher.reproduced:
            self._held = request, len(self._projection.calls)
            return self._is_stuck()
        self._served = self._served or time.monotonic()
        return len(self._projection.calls) > calls or time.monotonic() - self._served > _TURN_SECONDS

    def must_wait(self, event: Event) -> bool:
        """A worker that served only others is kept from starting, so that the recorded one gets the client."""
        thread = self._matcher.pairing.track(event).thread
        if thread and thread.process.pid in self._clients.idle and not self._is_stuck(_IDLE_SECONDS):
            return True
        return super().must_wait(event)

    @property
    def patience(self) -> float:
        """A server that wakes up now and then would otherwise go on until the time limit."""
        if self._next < len(self._clients.requests) or self._held:
            return super().patience
        return self._pause + (_IDLE_SECONDS if self._has_strayed and not self._clients.end_moment else _FLUSH_SECONDS)

    @property
    def horizon(self) -> int | None:
        """A client connects once its first request is no more than one event beyond this."""
        if self._held:
            return self._held[0].read.id - 1
        waiting = self._clients.requests[self._next : self._next + 1]
        return waiting[0].read.id - 2 if waiting else None
