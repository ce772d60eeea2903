"""Inside a pid namespace, a clone returns another number than the one that starts its child's lines."""

from c2sr.importers.strace.calls import Line

_CLONE_NEWPID = 0x20000000
_TRANSLATED = b"in strace's PID NS"
_MAX_HELD = 1000


class Namespaces:
    """Holds such a clone back until a new thread appears, which is its child unless another clone is waiting too."""

    def __init__(self, is_ordered: bool = True) -> None:
        self.is_ordered = is_ordered
        self._inside: set[int] = set()  # processes
        self._unshared: set[int] = set()  # whose children will be
        self._held: list[Line] = []
        self._owed = 0  # children of clones that were given up

    def note_unshare(self, pid: int, flags: int) -> None:
        if flags & _CLONE_NEWPID:
            self._unshared.add(pid)

    def note_child(self, parent: int, child: int, flags: int) -> None:
        if parent != child:
            is_inside = flags & _CLONE_NEWPID or parent in self._inside or parent in self._unshared
            self._inside.add(child) if is_inside else self._inside.discard(child)
            self._unshared.discard(child)

    def hold(self, pid: int, clone: Line) -> bool:
        is_inner = pid in self._inside and (clone[4].result or 0) > 0 and _TRANSLATED not in clone[4].payload
        self._held += [clone] * is_inner
        return is_inner

    @property
    def is_full(self) -> bool:
        return len(self._held) >= _MAX_HELD

    def release(self, newcomer: int | None) -> list[Line]:
        """With the newcomer as the result if that is certain, and otherwise with none."""
        held, self._held = self._held, []
        child = newcomer if len(held) == 1 and not self._owed and self.is_ordered else None
        self._owed = max(self._owed + len(held) - (newcomer is not None), 0)
        return [(id, time, took, tid, call.returning(child)) for id, time, took, tid, call in held]
