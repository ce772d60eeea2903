"""A series of attempts in a process of its own.

The recording's model and those of the attempts are millions of objects. In the window's process, building and
collecting them would hold the window up, and painting would hold up an attempt that depends on timing.
"""

import contextlib
import gc
import os
import queue
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, cast

from c2sr.errors import Cancelled, Error, explain
from c2sr.index.apart import Reference, ended_early
from c2sr.reconstruct.casting import scene_in
from c2sr.reconstruct.interactive.interaction import Interaction
from c2sr.reconstruct.interactive.originals import Original, original_of
from c2sr.reconstruct.interactive.relay import News, Order, Relay
from c2sr.reconstruct.recipes import Clerk, Recipe
from c2sr.reconstruct.results import Attempt, Comparison, Reconstruction
from c2sr.reconstruct.scene import SceneOrder
from c2sr.reconstruct.search import Options, Series, Watcher
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace

_POLL_SECONDS = 0.02
_STOP = "stop"
_Question = tuple[Any, threading.Event, Relay]


class RemoteSeries:
    """As `Series`, for one thread at a time. Any thread may `close` it, or give it an `order`."""

    def __init__(self, trace: Trace, scene: SceneOrder, options: Options, clerk: Clerk | None = None) -> None:
        self._trace, self._order = trace, (Reference.to(trace), scene, options, clerk)
        self.attempts: list[Attempt] = []
        self.comparisons: dict[int, Comparison] = {}
        self.best: Attempt | None = None
        self._socket, self._theirs = socket.socketpair()
        self._line = Connection(os.dup(self._socket.fileno()))
        self._child: subprocess.Popen[bytes] | None = None
        self._starting, self._closed = threading.Lock(), False
        self._orders: deque[Order] = deque()
        self._on_news: Callable[[News], None] = lambda _: None

    def search(
        self, watcher: Watcher, pins: Mapping[str, int], edges: Mapping[str, int], attempts: int | None = None
    ) -> Reconstruction:
        return cast(Reconstruction, self._ask(watcher, "search", dict(pins), dict(edges), attempts))

    def adjust(self, watcher: Watcher, base: int, zones: Mapping[str, int], pins: Mapping[str, int]) -> Reconstruction:
        return cast(Reconstruction, self._ask(watcher, "adjust", base, dict(zones), dict(pins)))

    def interact(
        self,
        watcher: Watcher,
        on_news: Callable[[News], None],
        wish: Interaction,
        base: int | None,
        pins: Mapping[str, int],
    ) -> Reconstruction:
        """Without a `base`, it searches for the zones first."""
        self._on_news = on_news
        try:
            return cast(Reconstruction, self._ask(watcher, "interact", wish, base, dict(pins)))
        finally:
            self._orders.clear()

    def repeat(self, watcher: Watcher, recipe: Recipe) -> Reconstruction:
        return cast(Reconstruction, self._ask(watcher, "repeat", recipe))

    def order(self, order: Order) -> None:
        self._orders.append(order)

    def original(self, watcher: Watcher, subject: int | str) -> Original:
        return cast(Original, self._ask(watcher, "original", subject))

    def close(self) -> None:
        """Returns once the process has gone, and with it any sandbox."""
        with self._starting, self._socket, self._theirs:
            self._closed = True
            self._socket.shutdown(socket.SHUT_WR)
        if self._child:
            self._child.wait()

    def _start(self) -> "subprocess.Popen[bytes]":
        with self._starting:
            if self._closed:
                raise Cancelled
            if self._child is None:
                fds = self._theirs.fileno(), self._trace.file.fd
                words, nothing = [sys.executable, "-I", "-m", __name__, str(fds[0])], subprocess.DEVNULL
                self._child = subprocess.Popen(words, stdin=nothing, pass_fds=fds, start_new_session=True)
                self._theirs.close()
                self._line.send(self._order)
            return self._child

    def _ask(self, watcher: Watcher, *question: object) -> object:
        child, stopping = self._start(), False
        try:
            self._line.send(question)
            while True:
                if watcher.cancel.is_set() and not stopping:
                    stopping = True
                    with contextlib.suppress(BrokenPipeError):  # `close` has told it already
                        self._line.send(_STOP)
                while self._orders:
                    self._line.send(self._orders.popleft())
                if self._line.poll(_POLL_SECONDS) and (result := self._take(watcher, *self._line.recv())):
                    return result
        except (EOFError, ConnectionError):
            raise Cancelled if self._closed else ended_early(child, "was running the attempts") from None

    def _take(self, watcher: Watcher, kind: str, value: Any) -> object:
        if kind == "error":
            raise Cancelled if value is None else Error(value)
        if kind == "attempt":
            value, best, comparison, kept = value
            self.attempts.append(value)
            self.best, known = self.attempts[best - 1], self.comparisons | {value.number: comparison}
            self.comparisons = {number: known[number] for number in kept}
        if kind == "result":
            return value
        if listener := self._on_news if kind == "news" else getattr(watcher, f"on_{kind}"):
            listener(value)
        return None


def _listen(line: Connection, questions: "queue.Queue[_Question | None]", tell: Callable[[News], None]) -> None:
    """Until the other side has gone, however that came about."""
    cancel, relay = threading.Event(), Relay(tell)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            if (message := line.recv()) == _STOP:
                cancel.set()
            elif isinstance(message, Order):
                relay.obey(message)
            else:
                questions.put((message, cancel := threading.Event(), relay := Relay(tell)))
    cancel.set()
    questions.put(None)


def _prepare(
    reference: Reference, scene: SceneOrder, options: Options, clerk: Clerk | None, progress: Progress
) -> Series:
    series = Series(scene_in(trace := reference.open(), scene, progress), options, (clerk, trace) if clerk else None)
    gc.freeze()
    return series


def _watcher(series: Series, cancel: threading.Event, send: Callable[[str, object], None]) -> Watcher:
    def ended(attempt: Attempt) -> None:
        assert series.best
        send("attempt", (attempt, series.best.number, series.comparisons.get(attempt.number), list(series.comparisons)))

    return Watcher(lambda number: send("start", number), lambda id: send("position", id), ended, cancel)


def _serve(line: Connection) -> None:
    def send(kind: str, value: object) -> None:
        with sending, contextlib.suppress(ConnectionError):
            line.send((kind, value))

    def progress(_: float) -> None:
        if cancel.is_set():
            raise Cancelled

    gc.set_threshold(100_000)
    (reference, scene, options, clerk), series = line.recv(), None
    questions: queue.Queue[_Question | None] = queue.Queue()
    sending = threading.Lock()
    threading.Thread(target=_listen, args=(line, questions, partial(send, "news")), daemon=True).start()
    while asked := questions.get():
        (method, *arguments), cancel, relay = asked
        try:
            series = series or _prepare(reference, scene, options, clerk, progress)
            if method == "original":
                send("result", original_of(series.vary(Interaction()), *arguments))
            else:
                act = partial(relay.interact, series) if method == "interact" else getattr(series, method)
                send("result", replace(act(_watcher(series, cancel, send), *arguments), comparisons={}))
        except Cancelled:
            send("error", None)
        except (Error, OSError, MemoryError) as error:
            send("error", explain(error))
    os._exit(0)  # freeing a large model piece by piece takes seconds


if __name__ == "__main__":
    os.set_inheritable(fd := int(sys.argv[1]), False)
    _serve(Connection(fd))
