"""Tells the calls of a script's debugger from the script's own. Both are made by one process, and both are logged.

The debugger marks where it takes over, and where it hands back, by looking up names in its folder.
"""

from c2sr.model.entities import Event, Thread
from c2sr.reconstruct.script import alters, writes
from c2sr.syscalls.table import Family

FOLDER = "/.c2sr/debugger"
_ENDINGS = {"quit": "it was stopped when the analyst quit the debugger", "failed": "the debugger failed"}
_LOOKING = (
    *(Family.OPEN, Family.STAT, Family.PROBE, Family.LIST, Family.READ, Family.MAP, Family.DESCRIPTOR),
    *(Family.FACT, Family.CLOCK, Family.RANDOM),
)


def _is_in_folder(event: Event) -> bool:
    return event.resource is not None and f"{event.resource.name}/".startswith(f"{FOLDER}/")


class Asides:
    def __init__(self, is_debugged: bool) -> None:
        """Without a debugger the marks mean nothing, or any target could hide calls behind them."""
        self._is_debugged = is_debugged
        self._in_debugger: set[Thread] = set()
        self.ending = ""  # why the attempt is to be stopped
        self.calls = 0  # the debugger's

    def take(self, event: Event) -> bool:
        """Of each finished call in turn. Returns whether it is the debugger's."""
        if self._is_debugged and event.resource and _is_in_folder(event):
            mark = event.resource.name.removeprefix(f"{FOLDER}/")
            self.ending = _ENDINGS.get(mark, self.ending)
            if mark == "enter":
                self._in_debugger.add(event.thread)
            elif mark == "leave":
                self._in_debugger.discard(event.thread)
        is_aside = self.includes(event)
        self.calls += is_aside and event.is_call
        return is_aside

    def includes(self, event: Event) -> bool:
        """Whatever changes a file, takes from a stream or starts a program is the script's, even at the prompt."""
        if not self._is_debugged or event.family == Family.EXEC or alters(event):
            return False
        if _is_in_folder(event):
            return event.source is None
        only_looks = event.family in _LOOKING and not (writes(event) or event.messages)
        return only_looks and event.thread in self._in_debugger
