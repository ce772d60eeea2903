"""Whose line it is. On standard error, strace names the thread only while it follows more than one."""

import re
from itertools import takewhile

from c2sr.importers.sources import LogFile
from c2sr.importers.strace.calls import CLONE_THREAD, EXITS, Call
from c2sr.importers.strace.syntax import Memo
from c2sr.syscalls.table import BY_NAME

UNKNOWN, UNSETTLED = 0, (1 << 32) - 1
_EXIT_GROUP = BY_NAME["exit_group"].number
_NAMED_LINES = re.compile(rb"\t?[1-9]\d{0,6}(?:<[^>\n]{0,70}>)? ")
_SIGNS = re.compile(
    rb"(?:set_tid_address\(\w+\)|get[pt]id\(\)) += (?P<own>\d{1,7})\b"
    rb"|Process (?P<attached>\d{1,7}) attached"
    rb"|\[pid +(?P<named>\d{1,7})"
    rb"|(?P<clone>(?:clone3?|fork)(?:\(| resumed>))"
)
_ATTACHED = re.compile(
    rb"(?:\S*strace: )?Process (\d{1,7}) attached with (\d{1,7}) threads[^\n]*\n(?!.*Process \d+ attached)"
)
_CHILD = re.compile(rb"(?:clone3?|fork)(?:\(| resumed>)[^\n]{0,600}?\) += (\d{1,7})\b")


def children_in(text: bytes) -> list[bytes]:
    return _CHILD.findall(text) if b"clone" in text or b"fork" in text else []  # the pattern alone is far slower


def first_thread(log: LogFile) -> int:
    """That of the lines which name none, if the log tells."""
    children: set[bytes] = set()
    has_cloned = False
    for number, text in enumerate(log.text()):
        if number == 0 and _NAMED_LINES.match(text):
            break
        if not any(word in text for word in (b"[pid", b"id(", b"set_tid", b"Process", b"clone", b"fork")):
            continue
        children.update(children_in(text))
        for sign in _SIGNS.finditer(text):
            if sign["clone"]:
                has_cloned = True
            elif sign["attached"] and has_cloned:
                children.add(sign["attached"])
            elif (tid := sign["own"] or sign["attached"] or sign["named"]) not in children:
                return int(tid)
    return UNKNOWN


def attached_threads(log: LogFile) -> tuple[int, int]:
    """The pid and how many threads it had, if the log starts by attaching to one process alone."""
    found = _ATTACHED.match(log.head(200))
    return (int(found[1]), int(found[2])) if found else (UNKNOWN, 0)


class Threads:
    def __init__(self, first: int) -> None:
        self._alive = {first: None}
        self._alone: int | None = first
        self._youngest: int | None = None
        self._processes: dict[int, int] = {}  # of the threads that are not their first
        self._leaving: dict[int, None] = {}  # threads, and processes with a minus
        self.known = Memo(self._meet, UNKNOWN)  # from a pid as it is written

    def _meet(self, text: bytes) -> int:
        self._alive[int(text)] = None
        return int(text)

    def hear(self, tid: int, news: bytes) -> None:
        if news == b"attached":
            self._alive[tid] = None
        elif news == b"detached":
            self.end(tid)

    def see(self, tid: int, call: Call) -> None:
        """A clone or an exit. With -qq, only these tell which threads there are."""
        process = self._processes.get(tid, tid)
        if call.number in EXITS:
            self._leaving[tid] = None
            if call.number == _EXIT_GROUP:
                self._leaving[-process] = None
        elif call.result and call.result > 0 and call.result not in self._leaving:
            self._youngest = call.result
            if call.clone_flags & CLONE_THREAD:
                self._processes[call.result] = process

    def _is_leaving(self, tid: int) -> bool:
        return tid in self._leaving or -self._processes.get(tid, tid) in self._leaving

    def end(self, tid: int) -> None:
        for table in (self._alive, self._processes, self._leaving):
            table.pop(tid, None)
        self._leaving.pop(-tid, None)
        self.known.pop(b"%d" % tid, None)
        self._alone = None if tid == self._alone else self._alone
        self._youngest = None if tid == self._youngest else self._youngest

    @property
    def alone(self) -> int:
        """As `unnamed`, but it settles nothing."""
        return UNSETTLED if self._alone is None or self._is_leaving(self._alone) else self._alone

    def unnamed(self, is_end: bool = False) -> int:
        """The oldest that has not called exit, unless the line is the end of one that has."""
        if self._alone is None or (not is_end and self._is_leaving(self._alone)):
            last = next(iter(self._alive), self._alone)
            if not is_end:
                for tid in list(takewhile(self._is_leaving, self._alive)):
                    del self._alive[tid]
            youngest = None if is_end or self._youngest is None or self._is_leaving(self._youngest) else self._youngest
            self._alone = next(iter(self._alive), youngest or last)
        return self._alone or UNKNOWN
