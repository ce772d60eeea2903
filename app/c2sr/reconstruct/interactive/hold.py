"""A held attempt, as the analyst has it."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future

from c2sr.errors import Error
from c2sr.reconstruct.interactive.terminal import Terminal
from c2sr.reconstruct.interactive.tools import Tools

_TURN_SECONDS = 0.03


class Hold:
    """Handed to `on_hold`, on a thread of its own. When that returns, its tools are closed and the attempt goes on."""

    def __init__(self, at: str, event: int, pid: int, tid: int, program: str, stop: threading.Event) -> None:
        self.at = at  # "SBEGIN" or "SEND"
        self.event = event  # that call in the recording
        self.pid, self.tid, self.program = pid, tid, program  # who has just made it on the stage
        self.released = False  # the processes no longer stand at that call: gdb has continued them, or it is over
        self.terminals: list[Terminal] = []
        self._stop = stop
        self._wishes: queue.Queue[tuple[Callable[[Tools], Terminal], Future[Terminal]]] = queue.Queue()

    @property
    def description(self) -> str:
        return f"held at {self.at}, just after event {self.event} by {self.program} (process {self.pid})"

    def gdb(self, *commands: str) -> Terminal:
        """Attaches to the held process. Given commands, it runs those and ends."""
        return self._open(lambda tools: tools.gdb(self.pid, self.tid, commands))

    def shell(self, script: str | None = None) -> Terminal:
        """In the held process's folder, with the stage at /stage. Given a script, it runs that and ends."""
        return self._open(lambda tools: tools.shell(self.pid, script))

    def stop(self) -> None:
        """Ends the attempt here. It is judged as far as it got."""
        self._stop.set()

    def _open(self, start: Callable[[Tools], Terminal]) -> Terminal:
        self._wishes.put((start, opened := Future[Terminal]()))
        while not self.released:
            try:
                return opened.result(_TURN_SECONDS)
            except TimeoutError:
                continue
        raise Error(f"the attempt is no longer held at {self.at}")

    def serve(self, tools: Tools | None, on_open: Callable[[str], None]) -> None:
        """One turn of the supervisor's thread."""
        try:
            start, opened = self._wishes.get(timeout=_TURN_SECONDS)
        except queue.Empty:
            return
        try:
            if tools is None:
                raise Error("your tools are not mounted, since they were not asked for (--tools)")
            self.terminals.append(terminal := start(tools))
        except Error as error:
            opened.set_exception(error)
        else:
            on_open(terminal.name)
            opened.set_result(terminal)
