"""Makes one event of the records that share a stamp."""

import re
from collections import Counter
from functools import lru_cache

from c2sr.clock import Timing
from c2sr.importers.audit import fields
from c2sr.importers.audit.calls import FOREIGN, Translation, plan_of, unwrap
from c2sr.importers.audit.fields import PATH, SYSCALL, Item
from c2sr.importers.audit.lines import LOSS, SERIALS
from c2sr.importers.audit.losses import Gaps, Losses
from c2sr.importers.audit.ordering import TIME_SHIFT, UNSTAMPED, Piece, joined
from c2sr.importers.audit.processes import Processes
from c2sr.importers.sink import Sink
from c2sr.importers.times import DAY
from c2sr.syscalls.structs import signed
from c2sr.syscalls.table import BY_NAME, Family
from c2sr.text import decode, printable
from c2sr.trace.logged import WHO, Who
from c2sr.trace.records import HEAD, PART, PID_BITS, Flag, Part, unpack

_BATCH_BYTES, _LARGE_BYTES = 256 << 10, 1 << 20
_MESSAGE, _ENDED = BY_NAME["message"].number, BY_NAME["ended"].number
_PARTS_OF_A_CALL = {b"SYSCALL", b"PATH", b"CWD", b"EXECVE", b"SOCKADDR", b"PROCTITLE", b"EOE"}
_ONCE = b"CWD", b"EXECVE", b"SOCKADDR", b"PROCTITLE"
_OF_THE_LOGGING = {LOSS, b"DAEMON_END", b"DAEMON_ABORT", b"DAEMON_START", b"CONFIG_CHANGE", b"TIME_INJOFFSET"}
_REWRITTEN = {"socketcall", "truncate64", "ftruncate64", "clone", "exit", "exit_group"}
_KERNEL = re.compile(rb" kernel=([!-~]{1,64})")
_ENRICHED_NAME = re.compile(rb"\x1dARCH=(?!unknown)\S+ SYSCALL=(\w{1,40}) ")
_MAX_PID = (1 << PID_BITS) - 1
_EXEC, _EXIT, _CLONE = Family.EXEC, Family.EXIT, Family.CLONE
_CACHED_BYTES = 2048


def _part(tag: int, data: bytes) -> bytes:
    return PART.pack(len(data), tag, 0) + data


def _folder_part(body: bytes) -> bytes:
    return _part(Part.FOLDER, path) if (path := fields.folder(body)) else b""


_identity, _known_folder_part = lru_cache(1024)(fields.identity), lru_cache(1024)(_folder_part)


def _are_mixed(lines: list[bytes], item_count: int) -> bool:
    """Whether they are more than one call has."""
    kinds = Counter(line[5 : line.index(b" ")] for line in lines if b"=EXECVE " not in line or b" argc=" in line)
    return kinds[b"PATH"] > item_count or any(kinds[kind] > 1 for kind in _ONCE)


class Node:
    """A machine. Its pids are kept apart from the others' like those of a pid namespace."""

    def __init__(self, number: int, losses: Losses) -> None:
        self.base, self.losses, self.processes = number << PID_BITS, losses, Processes()


class Events:
    def __init__(self, sink: Sink, gaps: Gaps) -> None:
        self._sink, self._gaps = sink, gaps
        self._heads: list[bytes] = []
        self._payloads: list[bytes] = []
        self.count = self._held = self._shift = 0
        self._moment = -1
        self._copies: Counter[tuple[int, bytes]] = Counter()  # of this moment's events without a stamp, by file

    def _is_repeated(self, piece: Piece, text: bytes) -> bool:
        """Without a stamp, an event counts as often as the file that has it most often."""
        if piece[0] >> TIME_SHIFT != self._moment:
            self._moment, self._copies = piece[0] >> TIME_SHIFT, Counter()
        digest = hash(text).to_bytes(8, signed=True)
        self._copies[piece[2], digest] += 1
        if self._copies[piece[2], digest] <= self._copies[-1, digest]:
            return True
        self._copies[-1, digest] += 1
        return False

    def add(self, node: Node, first: Piece, text: bytes, lines: list[bytes], may_repeat: bool = True) -> bool:
        """`lines` are the text's records in the raw format. Returns False if they make no sense."""
        key = first[0]
        if key & UNSTAMPED and self._is_repeated(first, text):
            return True
        call, calls, folder = None, 0, b""
        items: list[Item] = []
        execve: list[bytes] = []
        others: dict[bytes, bytes] = {}
        for line in lines:
            kind = line[5:13]
            if kind == b"PATH msg":
                if found := PATH.match(line):
                    items.append(found.groups())  # type: ignore[arg-type]
            elif kind == b"SYSCALL ":
                calls += 1
                if call is None:
                    call = SYSCALL.match(line)
            elif kind == b"CWD msg=":
                body = line.partition(b"): ")[2]
                folder = _known_folder_part(body) if len(body) < _CACHED_BYTES else _folder_part(body)
            elif kind == b"EXECVE m":
                execve.append(line)
            elif kind == b"PROCTITL":
                others[b"PROCTITLE"] = line
            else:
                others[line[5 : line.index(b" ")]] = line
        if calls > 1 and may_repeat:
            return self.add(node, first, *joined([(*first[:4], text, b"\n".join(lines))]), may_repeat=False)
        if calls and call is None:
            return False
        time = (key >> TIME_SHIFT) * 1000
        if not self.count:
            self._shift = time // DAY * DAY if self._sink.header.timing == Timing.NO_DATE else 0
            self._sink.header.started = time - self._shift
        event = self.count = self.count + 1
        if calls > 1:
            self._gaps.add("conflict", "the log has differing records of one call; the first is taken", event, event)
        # auditd numbers its own records.
        is_numbered = not key & UNSTAMPED and (call or not lines[0].startswith(b"type=DAEMON_"))
        says_boot = not call and (b"SYSTEM_BOOT" in others or b"KERNEL" in others)
        if is_numbered and node.losses.rebooted(key % SERIALS, event, says_boot):
            node.processes.reboot()
        if not _OF_THE_LOGGING.isdisjoint(others):
            for kind, line in others.items():
                node.losses.note(kind, line, event)
        if call and key & UNSTAMPED and _are_mixed(lines, int(call[9])):
            self._gaps.add("cut", "the records of several calls are mixed, and none is used", event, event)
            folder, items, execve, others = b"", [], [], {}
        if call:
            self._call(node, time - self._shift, text, call, folder, items, execve, others)
        else:
            self._message(node, time - self._shift, text, lines)
        return True

    def _call(
        self,
        node: Node,
        time: int,
        text: bytes,
        call: re.Match[bytes],
        folder: bytes,
        items: list[Item],
        execve: list[bytes],
        others: dict[bytes, bytes],
    ) -> None:
        arch, number, success, returned, a0, a1, a2, a3, item_count, ppid, written_pid, rest = call.groups()
        plan, args = plan_of(arch, number), [int(a0, 16), int(a1, 16), int(a2, 16), int(a3, 16), 0, 0]
        if plan.name in _REWRITTEN or b"SOCKETCALL" in others:
            plan = unwrap(plan, arch, args, others)
        result = int(returned) if returned else None
        if result and (result >> 31 > 0 or result < -4095):  # some kernels print a 32-bit program's errors unsigned
            result = signed(result, 32 if success == b"no" else 64)
        family, pid = plan.family, int(written_pid) & _MAX_PID
        who = _identity(rest) if len(rest) < _CACHED_BYTES else fields.identity(rest)
        process, parent, is_new = node.processes.meet(
            pid, int(ppid or 0) & _MAX_PID, who[1], who[3], family is _EXEC and result == 0, time
        )
        if len(items) > 1 and (len(items) > 9 or items[0][0] > items[-1][0]):
            items.sort(key=lambda item: int(item[0]))
        if len(items) < int(item_count) or (family is _EXEC and result == 0 and not execve):
            self._gaps.add("cut", "a call lacks records with its paths or arguments", self.count, self.count)
            items = [item for item in items if item[3] or family is _EXEC]  # one that is cut may be a parent
        made = Translation(self.count, plan, args, result, pid, process, items, others)
        if family is _EXEC:
            made.run(execve, who)
        elif plan.path >= 0:
            made.name_files()
        elif plan.descriptors:
            made.use_descriptors(int(item_count))
            if made.lacks_address:
                self._gaps.add("cut", "a connect or bind lacks an address that can be read", self.count, self.count)
        elif plan.name == "exit_group":
            process.ended = True
        elif family is _CLONE and result:
            node.processes.cloned(pid, result, time)
        elif made.worked:
            made.make_descriptors()
        if plan.call is FOREIGN:
            told = None if plan.machine else _ENRICHED_NAME.search(call.string)
            name = told[1] if told else plan.name.encode()
            text = b"%s(0x%s, 0x%s, 0x%s, 0x%s)\n%s" % (name, a0, a1, a2, a3, text)
        parts, stated = made.parts, WHO.pack(parent and node.base + parent, who[0], is_new) + who[3]
        parts += PART.pack(len(stated), Part.WHO, 0), stated, folder, PART.pack(len(text), Part.TEXT, 0), text
        # A call in which its process was killed has no result, and an exit needs none.
        flags = made.flags | (Flag.UNFINISHED if result is None and family is not _EXIT else 0)
        self._store(time, args, result or 0, node.base + pid, plan.call.number, flags, b"".join(parts))

    def _message(self, node: Node, time: int, text: bytes, lines: list[bytes]) -> None:
        kinds = [line[5 : line.index(b" ")] for line in lines]
        kind = next((kind for kind in kinds if kind not in _PARTS_OF_A_CALL), kinds[0])
        line, number, args = lines[kinds.index(kind)], _MESSAGE, [0] * 6
        if kind in _PARTS_OF_A_CALL:
            self._gaps.add("lost", "the log has records of a call, but not the call itself", self.count, self.count)
        elif kind == b"URINGOP":
            self._gaps.add(
                "io_uring", "what io_uring did is shown as logged, without resources", self.count, self.count
            )
        elif kind == b"DAEMON_START" and (found := _KERNEL.search(line)):
            self._sink.header.kernel = self._sink.header.kernel or printable(decode(found[1]))
        # What follows msg=' is the sender's own text.
        pid = (fields.field(b"pid", line.partition(b" msg='")[0]) or 0) & _MAX_PID
        parts = [(0, kind), (Part.TEXT, text)]
        if pid:
            process, _, is_new = node.processes.meet(pid, 0, b"", b"", False, time)
            if is_new or not process.program:
                parts.append((Part.WHO, Who(0, -1, is_new, fields.program_in(line)).pack()))
            if kind == b"ANOM_ABEND" and (signal := fields.field(b"sig", line)):
                number, args[1], process.ended, parts = _ENDED, signal & 0x7F, True, parts[1:]
        payload = b"".join(_part(*part) for part in parts)
        self._store(time, args, 0, node.base + pid, number, 0, payload)

    def _store(
        self, time: int, args: list[int], result: int, pid: int, number: int, flags: int, payload: bytes
    ) -> None:
        head = HEAD.pack(self.count, time, 0, *args, result, pid, pid, number, flags, len(payload))
        if len(payload) > _LARGE_BYTES:
            self.flush()
            record = unpack(head, payload)
            record.result = None if flags & Flag.UNFINISHED else result
            self._sink.add(record)
            return
        self._heads.append(head)
        self._payloads.append(payload)
        self._held += len(payload)
        if self._held >= _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        self._sink.add_packed(self._heads, self._payloads)
        self._heads, self._payloads, self._held = [], [], 0
