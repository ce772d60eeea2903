"""Finds the records among a log's lines, whatever has been put around them, and gives each its event's key."""

import copy
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from c2sr.clock import Timing
from c2sr.errors import Error
from c2sr.importers.audit.dates import DATE, Dates
from c2sr.importers.audit.interpreted import as_raw
from c2sr.importers.audit.machines import numbers
from c2sr.importers.audit.ordering import TIME_SHIFT, UNSTAMPED, Piece, Sorter
from c2sr.importers.sink import Sink
from c2sr.importers.sources import LogFile
from c2sr.importers.times import LATEST, Calendar
from c2sr.text import printable

MAX_RECORD_BYTES = 1 << 20  # the kernel's have at most 8,970
MAX_NODES = 100_000
LOSS = b"KERNEL_LOG"  # the type given to the kernel's own word that it has dropped records
SERIALS = 1 << 32
SHARE = 0.3  # of an import's time

# All adjacent records of one event as auditd writes them, or else one line.
_RUN = re.compile(
    rb"((node=\S{1,255} |)type=[A-Z_]++ msg=audit\(((\d{1,10})\.(\d{3}):(\d{1,10})\): ).*+"
    rb"(?:\n\2type=[A-Z_]++ msg=audit\(\3.*+)*|.*+)\n"
)
_STAMPED = re.compile(
    rb"(?:node=(\S{1,255}) )?type=([\w\[\]]{1,40}) (?:msg=)?audit\("
    rb"(?:(\d{1,10})\.(\d{3})|(%s) (\d\d):(\d\d):(\d\d)\.(\d{3})):(\d{1,10})\) ?:? ?" % DATE
)
_JOURNAL = re.compile(rb" audit(?:\[\d{1,10}\])?: ([A-Z][A-Z_\d]{1,39})(?: |$)")
_JOURNAL_CALL = re.compile(rb"^[^=\n]{0,400} audit\[\d+\]: SYSCALL ", re.MULTILINE)
# ausearch ends a line with one space. An argument or a folder may add its own, but nothing can in these lines.
_PADDED = re.compile(rb"^(?:---- |(?:node=\S+ )?type=(?:SYSCALL|PATH) msg=audit\([^)\n]*\) : .*\S  ) *+$", re.MULTILINE)
_DROPPED = re.compile(
    rb"(?:^|kernel: |\] )(?:audit: (?:audit_lost=\d+ .*|backlog limit exceeded|rate limit exceeded|kauditd hold queue "
    rb"overflow)|(?:kauditd|audit)_printk_skb: \d+ callbacks suppressed)$"
)
_HOST = re.compile(
    rb"(?:<\d+>\d? ?)?(?:\w{3} +\d\d? [\d:.]{8,18}|(?:\w{3} )?\d{4}-\d\d-\d\d[T ]\S+(?: [A-Z]{3,5})?|\d{9,10}\.\d{6})"
    rb" ([\w.-]{1,255}) "
)
_LAYOUT = re.compile(rb"\s*(?:----|time->.{0,40}|<no matches>|-- (?:Logs|Journal|Boot|Reboot|No entries).*)?\s*")
_WHOLE_VALUE = re.compile(rb'[^"]*"[^"]*"|saddr=(?:0[2A]00|000[2A]).*|\w+type=(?:NORMAL|PARENT|CREATE|DELETE)')
_PREFIX_BYTES = 400
_FOLLOW_A_CALL = {
    *(b"PATH", b"CWD", b"EXECVE", b"SOCKADDR", b"SOCKETCALL", b"PROCTITLE", b"EOE", b"FD_PAIR", b"MMAP", b"OPENAT2"),
    *(b"BPRM_FCAPS", b"CAPSET", b"OBJ_PID", b"IPC", b"KERN_MODULE"),
}


@lru_cache(1024)
def _type_name(written: bytes) -> bytes:
    digits = written.removeprefix(b"UNKNOWN[").removeprefix(b"AUDIT").removesuffix(b"]")
    return numbers("types").get(int(digits), written.decode()).encode() if digits.isdigit() else written


class Scanner:
    def __init__(self, logs: list[LogFile], sink: Sink, calendar: Calendar, sorter: Sorter) -> None:
        self._sink, self._sorter = sink, sorter
        self._done, self._total, self._losses = 0, sum(log.size for log in logs) or 1, 0
        self.dates = Dates(calendar, lambda: (text for log in logs for text in self._again(log)))
        self.nodes: Counter[bytes] = Counter()  # their pieces
        self.declared: set[bytes] = set()  # those that `node=` names
        self.first_serial = -1  # keys count from half the range before it, so that they go on where serials wrap
        self.unstamped = self.repeated = 0
        self._calls: dict[bytes, int] = {}  # by node, the key of the journal's call that has not ended
        self._last = 0  # the latest record's key
        self._is_journal: bool | None = None
        self._is_padded: bool | None = None
        self._stamp: tuple[tuple[bytes, ...], int | None] = (), None

    def _again(self, log: LogFile) -> Iterator[bytes]:
        for text in copy.copy(log).text():
            self._sink.report(SHARE * self._done / self._total)
            yield text

    def read(self, log: LogFile) -> None:
        self.dates.next_file()
        self._is_padded = None
        self._calls, self._last, self._is_journal, line = {}, 0, None, 1
        for text in log.text():
            pieces: list[Piece] = []
            if text.endswith(b"\n"):
                line = self._read_lines(log, text, line, pieces)
            elif not _LAYOUT.fullmatch(text[: _PREFIX_BYTES + 1]):
                log.flaw = log.flaw or "its last line has no newline, and may be cut off"
                pieces += filter(None, [self._line(log, line, text, whole=False)])
            self.nodes.update([piece[1] for piece in pieces])
            if len(self.nodes) > MAX_NODES:
                raise Error(f"{log.path} names more than {MAX_NODES:,} machines, which is the limit")
            self._sorter.add(pieces, len(text))
            self._sink.report(SHARE * (self._done + log.done) / self._total)
        self._done += log.size

    def _read_lines(self, log: LogFile, text: bytes, line: int, pieces: list[Piece]) -> int:
        source, nodes = log.number, set()
        for run, node, _, seconds, milliseconds, serial in _RUN.findall(text):
            if serial and len(run) < MAX_RECORD_BYTES and seconds < b"4":
                key = self._key(int(seconds + milliseconds) * 1000, serial)
                plain = run[len(node) :].replace(b"\n" + node, b"\n") if node else b""
                pieces.append((key, node[5:-1], source, line, run, plain))
                line += len(run) - len(run.replace(b"\n", b"")) + 1  # `count` takes twice as long
                nodes.add(node)
                continue
            self._last = pieces[-1][0] if pieces else self._last
            for each in run.split(b"\n"):
                if piece := self._line(log, line, each):
                    pieces.append(piece)
                line += 1
        if nodes:
            self.dates.timings.add(Timing.TRUE)
            self.declared.update(node[5:-1] for node in nodes)
        self._last = pieces[-1][0] if pieces else self._last
        return line

    def _key(self, microseconds: int, serial: bytes) -> int:
        if self.first_serial < 0:
            self.first_serial = int(serial)
        return microseconds << TIME_SHIFT | (int(serial) - self.first_serial + SERIALS // 2) % SERIALS

    def _line(self, log: LogFile, number: int, line: bytes, whole: bool = True) -> Piece | None:
        if len(line) < MAX_RECORD_BYTES and (found := self._record(log, line, whole)):
            key, node, kind, body = found
            self._last = key
            return key, node, log.number, number, line, b"type=%s msg=audit(): %s" % (kind, body)
        if len(line) > _PREFIX_BYTES or not _LAYOUT.fullmatch(line):
            self._sink.not_understood(log, number, line)
        return None

    def _record(self, log: LogFile, line: bytes, whole: bool) -> tuple[int, bytes, bytes, bytes] | None:
        """Its key, node, type and raw fields."""
        stamped = _STAMPED.search(line, 0, 2 * _PREFIX_BYTES)
        journal = _JOURNAL.search(line, 0, stamped.start() if stamped else _PREFIX_BYTES)
        if (found := journal or stamped or _DROPPED.search(line, 0, _PREFIX_BYTES)) is None:
            return None
        prefix, body = line[: found.start()], line[found.end() :]
        host = named[1] if prefix and (named := _HOST.match(prefix + b" ")) else b""
        if b"=" in prefix and not _HOST.match(prefix):  # a record that is quoted in another
            return None
        if prefix:
            body = body.replace(b"#035", b"\x1d") if body.count(b'"', 0, body.find(b"#035")) % 2 == 0 else body
        if not whole and not _WHOLE_VALUE.fullmatch(last := body.rpartition(b" ")[2]):
            body = body.removesuffix(last)
        if found is journal:
            return self._unstamped(prefix, host, _type_name(found[1]), body)
        if found is not stamped:
            return self._loss(host, found[0])
        if b" kernel: " in prefix and self._has_journal(log):
            self.repeated += 1
            return None
        kind = _type_name(found[2])
        if found[3]:
            time: int | None = int(found[3] + found[4]) * 10**6
            self.dates.timings.add(Timing.TRUE)
        else:
            if (stamp := found.group(5, 6, 7, 8, 9)) != self._stamp[0]:
                self._stamp = stamp, self.dates.of_ausearch(*stamp)
            if body.endswith(b"  ") and self._has_padding(log):
                body = body.rstrip(b" ")
            time, body = self._stamp[1], as_raw(kind, body)
        if time is None or not 0 <= time < LATEST:
            return None
        if found[1]:
            self.declared.add(found[1])
        return self._key(time // 1000, found[10]), found[1] or host, kind, body

    def _has_journal(self, log: LogFile) -> bool:
        """While no auditd runs, the journal has each record twice: as its own, and from the kernel's log."""
        if self._is_journal is None:
            self._is_journal = any(map(_JOURNAL_CALL.search, self._again(log)))
        return self._is_journal

    def _has_padding(self, log: LogFile) -> bool:
        """A terminal's copy may have its lines filled up with spaces."""
        if self._is_padded is None:
            self._is_padded = any(map(_PADDED.search, self._again(log)))
            if self._is_padded:
                text = "are padded with spaces, so any that ended a command line or a folder's name are lost"
                self._sink.caveats.append(f"the lines of {printable(log.path)} {text}")
        return self._is_padded

    def _unstamped(
        self, prefix: bytes, host: bytes, kind: bytes, body: bytes
    ) -> tuple[int, bytes, bytes, bytes] | None:
        if (time := self.dates.of_journal(prefix + b" ")) is None or not 0 <= time < LATEST:
            return None
        self.unstamped += 1
        key = time // 1000 << TIME_SHIFT | UNSTAMPED | self.unstamped
        if kind == b"SYSCALL":
            self._calls[host] = key
        elif kind in _FOLLOW_A_CALL:
            key = self._calls.pop(host, key) if kind == b"EOE" else self._calls.get(host, key)
        return key, host, kind, body

    def _loss(self, host: bytes, text: bytes) -> tuple[int, bytes, bytes, bytes]:
        """It has no stamp, and goes after the record before it."""
        self._losses += 1
        return self._last >> TIME_SHIFT << TIME_SHIFT | UNSTAMPED | UNSTAMPED // 2 | self._losses, host, LOSS, text
