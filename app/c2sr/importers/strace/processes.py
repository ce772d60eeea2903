"""Turns lines into records: gives each thread its process, and works out what the log as a whole lacks."""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from c2sr.importers.sink import Sink
from c2sr.importers.strace.calls import CALL_HEAD, CLONE_THREAD, CLONES, ENDED, FOREIGN, Call, Line
from c2sr.importers.strace.namespaces import Namespaces
from c2sr.importers.strace.native import Loop
from c2sr.model.hearsay import UNLOGGED
from c2sr.syscalls.structs import strings
from c2sr.syscalls.table import BY_NAME, SYSCALLS, Family, by_number
from c2sr.text import count, printable
from c2sr.trace.entries import OPEN_END, Gap
from c2sr.trace.records import Part, Record, unpack

_HEADS = np.dtype([("id", "<u8"), ("time", "<i8"), ("", "V72"), ("number", "<u2"), ("", "V6")])
_LARGE_BYTES = 1 << 20
_WATCHED = 100  # the first lines, in any of which -y may tell of the folder
_MAX_PID = 1 << 22
_MAX_NAMED = 20


def _numbers(*families: Family) -> set[int]:
    return {call.number for call in SYSCALLS if call.family in families}


_EXECS, _EXITS = _numbers(Family.EXEC), _numbers(Family.EXIT)
_UNSHARE, _EXIT_GROUP = BY_NAME["unshare"].number, BY_NAME["exit_group"].number
_WITH_ALL_ON_DESCRIPTORS = {BY_NAME[name].number for name in ("mmap", "lseek")}  # a list of calls rarely has these
_OF_THE_START = re.compile(r"getcwd|f?chdir|chroot|[gs]et(e|re|res)?[ug]id")
_TELLING = (
    CLONES
    | _EXITS
    | {ENDED.number, FOREIGN.number, _UNSHARE}
    | {c.number for c in SYSCALLS if _OF_THE_START.fullmatch(c.name)}
)


class Processes:
    def __init__(self, sink: Sink, in_c: bool, attached: int, threads: int) -> None:
        self._attached, self._unmet = attached, threads - 1  # its threads other than the first
        self.loop = Loop(_TELLING, self._add_plain) if in_c else None
        self.true_time: Callable[[int, int], int] | None = None  # from an event's id and its line's time
        self._sink, self._header = sink, sink.header
        self._pids: dict[int, int] = {}  # by thread
        self._unborn: dict[int, tuple[int, int, int]] = {}  # by child: its pid, the clone, and the parent's pid
        self._running: set[int] = set()
        self._strangers: list[tuple[int, int]] = []  # with their first events
        self._seen: set[int] = set()  # calls
        self._unknown: set[bytes] = set()
        self._first = self._last = self._root = 0
        self._has_moved = self._has_switched = False  # to another folder or user
        self._has_loaded = self._has_exited = False  # by the loader's first open, and by a line of +++
        self.namespaces = Namespaces()

    def add(self, lines: list[Line]) -> None:
        self._add(self._with_outer_pids(lines))
        self._last = max(self._last, lines[-1][0]) if lines else self._last
        self._sink.report()

    def _with_outer_pids(self, lines: list[Line]) -> Iterator[Line]:
        pids, namespaces = self._pids, self.namespaces
        for line in lines:
            tid = line[3]
            if tid not in pids and tid not in self._unborn:
                yield from self._unpaired(tid)
            if line[4].number not in CLONES or not namespaces.hold(self._pid_of(tid), line):
                yield line
            elif namespaces.is_full:
                yield from self._unpaired(None)

    def _pid_of(self, tid: int) -> int:
        return self._unborn[tid][0] if tid in self._unborn else self._pids.get(tid, tid)

    def _add(self, lines: Iterable[Line]) -> None:
        heads: list[bytes] = []
        payloads: list[bytes] = []
        pids, pack, true_time, size = self._pids, CALL_HEAD.pack, self.true_time, 0
        for id, time, took, tid, call in lines:
            values, number, flags, payload, _ = call
            if (pid := pids.get(tid)) is None:
                pid = self._meet(id, tid, call)
            head = pack(
                id, true_time(id, time) if true_time else time, took, values, pid, tid, number, flags, len(payload)
            )
            if number in _TELLING or id < self._first + _WATCHED:
                self._note(unpack(head, payload), call)
            elif self.loop:
                self.loop.pids[tid] = pid + 1
            self._seen.add(number)
            heads.append(head)
            payloads.append(payload)
            if (size := size + len(payload)) > _LARGE_BYTES:
                self._sink.add_packed(heads[:-1], payloads[:-1])
                self._sink.add(unpack(head, payload))
                heads, payloads, size = [], [], 0
        self._sink.add_packed(heads, payloads)

    def _add_plain(self, packed: bytearray, payloads: bytes) -> None:
        heads = np.frombuffer(packed, _HEADS)
        if self.true_time:
            heads["time"] = list(map(self.true_time, heads["id"].tolist(), heads["time"].tolist()))
        self._seen.update(np.unique(heads["number"]).tolist())
        self._last = max(self._last, int(heads["id"].max()))
        self._sink.add_batch(bytes(packed), payloads)
        self._sink.report()

    def _forget(self, tid: int) -> None:
        self._pids.pop(tid, None)
        if self.loop:
            self.loop.pids[tid] = 0

    def _meet(self, id: int, tid: int, call: Call) -> int:
        born = self._unborn.pop(tid, None)
        is_attached = not born and self._unmet > 0 and tid != self._attached
        self._unmet -= is_attached
        pid = self._pids[tid] = born[0] if born else self._attached if is_attached else tid
        is_known = self._first and pid == self._attached != 0
        if not born and not is_known and (self._first or call.number not in _EXECS):
            self._strangers += [(pid, id)] * (len(self._strangers) < _MAX_PID)
        if not self._first:
            self._first, self._root = id, pid
        if pid == tid:
            self._running.add(pid)
        return pid

    def _note(self, record: Record, call: Call) -> None:
        number, result = record.number, call.result
        if number in CLONES and result and 0 < result <= _MAX_PID:
            pid = record.pid if call.clone_flags & CLONE_THREAD else result
            self.namespaces.note_child(record.pid, pid, call.clone_flags)
            self._miss(result)
            if pid != result or not self._strangers or self._strangers[-1][0] != result:  # as after strace -z
                self._forget(result)
                self._unborn[result] = pid, record.id, record.pid
        elif number == _UNSHARE and result == 0:
            self.namespaces.note_unshare(record.pid, record.args[0])
        elif number == _EXIT_GROUP or (record.tid == record.pid and (number in _EXITS or number == ENDED.number)):
            self._running.discard(record.pid)
        elif number == FOREIGN.number and result is not None and result >= 0:
            self._note_foreign(record)
        if number == ENDED.number:
            self._forget(record.tid)
            self._has_exited |= not record.args[1]
        self._has_loaded |= b'/etc/ld.so.cache"' in call.payload
        self._watch(record, by_number(number).name, result)

    def _note_foreign(self, record: Record) -> None:
        name = (record.part(Part.TEXT) or b"").partition(b"(")[0]
        is_opaque = name.lower().startswith((b"syscall_", b"sys_", b"socketcall", b"ipc"))
        if is_opaque and name not in self._unknown and len(self._unknown) < _MAX_NAMED:
            self._unknown.add(name)
            text = f"strace did not know the call {printable(name, 40)}, so what it did is not known"
            self._sink.note(Gap("unsupported", text, record.id, record.id, record.pid))

    def _watch(self, record: Record, name: str, result: int | None) -> None:
        header = self._header
        if record.id == self._first:
            header.started = record.time
            if record.number in _EXECS:
                header.command = strings(record.part(by_number(record.number).positions["argv"]))
        if record.pid != self._root:
            return
        folder = (record.part(0) or b"")[:-1] if name == "getcwd" else record.part(Part.FOLDER)
        if folder and folder.startswith(b"/") and not (header.folder or self._has_moved):
            header.folder = folder
        self._has_moved |= name in ("chdir", "fchdir", "chroot")
        self._has_switched |= name.startswith("set") and name.endswith(("uid", "gid"))
        if result is not None and 0 <= result < 1 << 32 and not self._has_switched:
            if name == "geteuid" or (name == "getuid" and "user" in header.lacks):
                header.uid, header.lacks = result, [lack for lack in header.lacks if lack != "user"]
            elif name in ("getgid", "getegid"):
                header.gid = result

    def _miss(self, child: int) -> None:
        if born := self._unborn.pop(child, None):
            text = "the log has no line of a process or thread that was started here (strace -f follows them)"
            self._sink.note(Gap(UNLOGGED, text, born[1], born[1], born[2]))

    def _unpaired(self, newcomer: int | None) -> list[Line]:
        """The clones in a pid namespace that have waited for their children."""
        lines = self.namespaces.release(newcomer)
        for id, _, _, tid, call in lines:
            if call.result is None:
                text = "the log does not tell which pid was started here, in a pid namespace (--pidns-translation does)"
                self._sink.note(Gap(UNLOGGED, text, id, id, self._pid_of(tid)))
        return lines

    def _note_filter(self) -> bool:
        """Whether calls are missing that every program makes."""
        seen, lacks = self._seen, self._header.lacks
        is_loud = not seen & _numbers(Family.QUIET)
        has_no_exit = self._has_exited and not seen & _EXITS and not self._unborn
        if is_loud and self._sink.events > 1 and (seen & _EXECS or self._has_loaded or has_no_exit):
            lacks += ["seeks"] * (not seen & _WITH_ALL_ON_DESCRIPTORS)
            return True
        if only_successes := bool(has_no_exit and seen & _EXECS and not is_loud):  # each is printed when it returns
            lacks.append("overlaps")
        return only_successes

    def finish(self) -> None:
        sink, seen = self._sink, self._seen
        self._add(self._unpaired(None))
        is_filtered = self._note_filter()
        if self._unborn:
            sink.caveats.append(
                f"{count(len(self._unborn), 'child', 'children')} went unlogged; strace -f follows them"
            )
        for child in list(self._unborn):
            self._miss(child)
        if self._strangers:
            pids = ", ".join(str(tid or "?") for tid, _ in self._strangers[:5]) + ", …" * (len(self._strangers) > 5)
            text = f"the log lacks the start of {count(len(self._strangers), 'process', 'processes')} (pid {pids})"
            text += ", of which some may be threads of one" * (len(self._strangers) > 1)
            sink.gap("before", text, self._strangers[0][1], self._strangers[-1][1])
        if self._running:
            text = f"the log lacks the end of {count(len(self._running), 'process', 'processes')}"
            sink.gap("incomplete", text, self._last, OPEN_END)
        is_blind = not seen & _numbers(Family.WRITE, Family.SEND, Family.TRANSFER)
        if is_filtered:
            text = "strace was told to leave some calls out (-e trace, -P or -z), and what those did is missing"
            sink.gap("filtered", text, self._first, OPEN_END)
        self._header.lacks += ["writes"] * is_blind
