"""Tells the processes of one machine apart, and says when a descriptor is still what the log last showed it to be."""

from dataclasses import dataclass, field

REMEMBERED = 100_000  # twice over. One that is forgotten counts as new when it comes again
_ANCESTORS = 32
_DESCRIPTORS = 1024

# What a descriptor is known as. A file is known by its inode and device.
FRESH, CONNECTED, BOUND, OTHER = b"fresh", b"connected", b"bound", b"other"


@dataclass(slots=True)
class Process:
    parent: int  # or 0
    session: bytes
    program: bytes
    seen: int = 0  # the time of its latest event
    ended: bool = False
    closes: bool = False  # the rules log its calls of close
    descriptors: dict[int, bytes] = field(default_factory=dict)

    def made(self, fd: int, known: bytes) -> None:
        if len(self.descriptors) >= _DESCRIPTORS:
            del self.descriptors[next(iter(self.descriptors))]
        self.descriptors[fd] = known


class Processes:
    def __init__(self) -> None:
        self._recent: dict[int, Process] = {}
        self._older: dict[int, Process] = {}
        self._has_forgotten = False

    def find(self, pid: int) -> Process | None:
        return self._recent.get(pid) or self._older.get(pid)

    def reboot(self) -> None:
        self._recent, self._older, self._has_forgotten = {}, {}, True

    def cloned(self, parent: int, pid: int, time: int) -> None:
        """In a container the result is no pid of the host's, so it counts only against that parent's earlier child."""
        if (earlier := self.find(pid)) and earlier.parent == parent and earlier.seen < time:
            earlier.ended = True

    def meet(
        self, pid: int, parent: int, session: bytes, program: bytes, runs: bool, time: int
    ) -> tuple[Process, int, bool]:
        """The process, its parent's pid unless the trace knows another process by that, and whether it is new."""
        known = self._recent.get(pid)
        if known and known.parent == parent and not known.ended:
            known.seen, known.session, known.program = time, session, program
            return known, parent if self._is_current(parent) else 0, False
        known = known or self._older.get(pid)
        if is_new := known is None or self._is_another(known, parent, session, b"" if runs else program, time):
            known = Process(parent, session, program)
        assert known
        if len(self._recent) >= REMEMBERED:
            self._has_forgotten |= bool(self._older)
            self._recent, self._older = {}, self._recent
        self._recent[pid], known.seen = known, time
        if parent:
            known.parent, known.session, known.program = parent, session, program
        return known, parent if self._is_current(parent) else 0, is_new

    def _is_current(self, pid: int) -> bool:
        known = self._recent.get(pid) or self._older.get(pid)
        return not known.ended if known else not self._has_forgotten

    def _is_another(self, known: Process, parent: int, session: bytes, program: bytes, time: int) -> bool:
        if known.ended and time > known.seen:
            return True
        if not parent or not known.parent or parent == known.parent:
            return False
        # An orphan goes to init or to an ancestor, and keeps its session.
        ancestor, adopted = self.find(known.parent), parent == 1 or program == known.program
        for _ in range(_ANCESTORS):
            if adopted or ancestor is None:
                break
            adopted, ancestor = ancestor.parent == parent, self.find(ancestor.parent)
        return not adopted or session != known.session
