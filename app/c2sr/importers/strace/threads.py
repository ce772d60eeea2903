"""Whose line it is. On standard error, strace names the thread only while it follows more than one."""

import re

from c2sr.importers.sources import LogFile
from c2sr.importers.strace.syntax import Memo

UNKNOWN, UNSETTLED = 0, (1 << 32) - 1
_NAMED_LINES = re.compile(rb"\t?[1-9]\d{0,6}(?:<[^>\n]{0,70}>)? ")
_SIGNS = re.compile(
    rb"(?:set_tid_address\(\w+\)|get[pt]id\(\)) += (?P<own>\d{1,7})\b"
    rb"|Process (?P<attached>\d{1,7}) attached"
    rb"|\[pid +(?P<named>\d{1,7})"
    rb"|(?P<clone>(?:clone3?|fork)(?:\(| resumed>))"
)
_CHILD = re.compile(rb"(?:clone3?|fork)(?:\(| resumed>)[^\n]{0,600}?\) += (\d{1,7})\b")


def first_thread(log: LogFile) -> int:
    """That of the lines which name none, if the log tells."""
    children: set[bytes] = set()
    has_cloned = False
    for number, text in enumerate(log.text()):
        if number == 0 and _NAMED_LINES.match(text):
            break
        if not any(word in text for word in (b"[pid", b"id(", b"set_tid", b"Process", b"clone", b"fork")):
            continue
        children.update(_CHILD.findall(text))
        for sign in _SIGNS.finditer(text):
            if sign["clone"]:
                has_cloned = True
            elif sign["attached"] and has_cloned:
                children.add(sign["attached"])
            elif (tid := sign["own"] or sign["attached"] or sign["named"]) not in children:
                return int(tid)
    return UNKNOWN


class Threads:
    def __init__(self, first: int) -> None:
        self._alive = {first: None}
        self._alone: int | None = first
        self.known = Memo(self._meet, UNKNOWN)  # from a pid as it is written

    def _meet(self, text: bytes) -> int:
        self._alive[int(text)] = None
        return int(text)

    def hear(self, tid: int, news: bytes) -> None:
        if news == b"attached":
            self._alive[tid] = None
        elif news == b"detached":
            self.end(tid)

    def end(self, tid: int) -> None:
        self._alive.pop(tid, None)
        self.known.pop(b"%d" % tid, None)
        self._alone = None if tid == self._alone else self._alone

    @property
    def alone(self) -> int:
        """As `unnamed`, but it settles nothing."""
        return UNSETTLED if self._alone is None else self._alone

    def unnamed(self) -> int:
        """With -qq no line says that a thread has ended, and then it is the oldest."""
        if self._alone is None:
            self._alone = next(iter(self._alive), None)
        return self._alone or UNKNOWN
