"""Reads one file's lines into calls: joins their halves, and separates them from what the program itself printed."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter

from c2sr.errors import Error
from c2sr.importers.sink import Sink
from c2sr.importers.sources import LogFile
from c2sr.importers.strace import mending
from c2sr.importers.strace.buffers import Dump, part
from c2sr.importers.strace.calls import (
    CLONES,
    ENDED,
    GIVING,
    MAX_TEXT_BYTES,
    MOVING,
    OF_THREADS,
    SIGNALLED,
    Line,
    parse,
    remark,
)
from c2sr.importers.strace.native import Loop, SharedLoop
from c2sr.importers.strace.stamps import Stamps, Style
from c2sr.importers.strace.symbols import CALLS
from c2sr.importers.strace.syntax import Memo, number
from c2sr.importers.strace.threads import Threads
from c2sr.trace.entries import OPEN_END
from c2sr.trace.logged import UNTIL
from c2sr.trace.records import Part

# The thread, the seconds, their fraction, and the text. Between them may be those of -r, -n and -i.
_PREFIX = (
    rb"(?:\[pid +(\d{1,7})(?:<[^>\n]{0,70}>)?\] |\t?([1-9]\d{0,6})(?:<[^>\n]{0,70}>)? +|\t)?"
    rb"(?: {0,9}(\d\d:\d\d:\d\d|\d{1,10})(?:[.,](\d{1,9}))? (?:\(\+ *[\d.,]{1,20}\) )?)?"
    rb"(?:\[ *[\da-f?]{1,16}\] ){0,2}(.*)"
)
_LINE = re.compile(rb"\A" + _PREFIX)
_NOTES = b" > ", b" | ", b" * ", b" = "
_LATE_START = re.compile(rb"\[pid +\d{1,7}[<\]]|(?:(?:\d\d:\d\d:\d\d|\d{10})(?:\.\d{3,9})? )?(?:--- SIG|\+\+\+ [ek])")
_NAME = re.compile(rb"([a-z_][a-z_\d]{1,40})\(")
_UNFINISHED = re.compile(rb" ?<(?:unfinished|detached|pid changed to \d+) \.\.\.> ?\Z")
_RESUMED = re.compile(rb"<\.\.\. (\w{1,40}) resumed> ?")
_SIGNAL = re.compile(rb"--- (?:stopped by |\{si_signo=)?(\w++).* ---")
_END = re.compile(rb"\+\+\+ (?:exited with (\d{1,3})|killed by (\w++).*|superseded by execve in pid (\d{1,7})) \+\+\+")
_NEWS = re.compile(
    rb"(?:(?:/[\w./-]{1,60}/)?strace: )?Process (\d{1,7}) (attached|detached|suspended|resumed)[\w -]*\Z"
)
_DUMP = re.compile(rb" \| ([\da-f]{5,8})  ([\da-f ]{48}) .* \|")
_DUMP_PLACE = re.compile(rb" \* \d+ bytes in buffer (\d{1,4})| = \d+ buffers in vector (\d{1,4})")
_HARMLESS = re.compile(rb"\s*|(?:strace: )?\[ Process PID=\d+ runs in .{1,20} mode\. \]|System call usage summary .*")
_TABLE = re.compile(rb" *% time .*|[- ]{30,}")
_TABLE_ROW = re.compile(rb"[\d., ]+ \w+")
_LAST_NUMBER = re.compile(rb"(?:, (\d+))?\) += ([1-9]\d*)\Z")
_MAX_WAITING = 50_000  # lines that wait for a clone's result
_MAX_TRIES = 16  # lines that are taken for more of one call
_MAX_VECTOR = 1024  # the kernel's limit for messages, and for the buffers of each
_SPARE_LINES = 500_000  # that are no calls, beyond one for each stored byte


@dataclass
class _Begun:
    """A call whose first line has no result."""

    line: int
    time: int
    name: bytes
    text: bytes
    is_mixed: bool  # the program's output may be in the file
    is_broken: bool = False  # its line was ended by something else
    has_output: bool = False  # that was not one of strace's own messages
    tries: int = 0


class Lines:
    def __init__(self, log: LogFile, sink: Sink, threads: Threads, stamps: Stamps, loop: Loop | None = None) -> None:
        self._loop, self._is_news = loop, False
        self._cloning: set[int] = set()  # threads
        self._log, self._sink, self._threads, self.stamps = log, sink, threads, stamps
        self._calls = Memo(parse, None)
        self._found: list[Line] = []
        self._begun: dict[int, _Begun] = {}
        self._broken: int | None = None  # the thread whose line waits for its end
        self._echo: list[bytes] = []  # the lines that its call is printing, the last first
        self._last = self._until = b""  # the text of the call that the last line ended, and a part that it was given
        self._dump: Dump = []
        self._stack = bytearray()
        self._in_table, self._others = False, 0

    def read(self) -> Iterator[list[Line]]:
        """Each clone comes before the lines of its child. What the loop in C can read goes to that instead."""
        count = 0
        for text in map(mending.as_printed, self._log.text()):
            if text.endswith(b"\n"):
                yield from self._read(text, count + 1)
            else:
                self._read_last(text, count + 1)
            count = self._log.lines
            if ready := self._ready(keep=1):  # a dump may follow the last
                yield ready
        self._annotate()
        for tid in list(self._begun):
            self._give_up(tid)
        yield sorted(self._found)

    def _ready(self, keep: int) -> list[Line]:
        cloning = [self._begun[tid].line for tid in self._cloning if tid in self._begun]
        first = min(cloning) if cloning and len(self._found) < _MAX_WAITING else OPEN_END
        lines, self._found = self._found[: len(self._found) - keep], self._found[len(self._found) - keep :]
        if self._found:
            first = min(first, self._found[0][0])
        lines.sort()
        at = bisect_right(lines, first, key=itemgetter(0))
        self._found[:0] = lines[at:]
        return lines[:at]

    def _read(self, text: bytes, line: int) -> Iterator[list[Line]]:
        loop, at, is_first = self._loop, 0, line == 1
        if loop:
            loop.load(text)
        while at < len(text):
            if loop and self._broken is None and not text.startswith(_NOTES, at):
                if self._dump or self._stack:
                    self._annotate()
                if not isinstance(loop, SharedLoop):
                    # It reads only the threads that have been met. The first that is met settles the kind of time.
                    if self._is_news and not self._cloning and not (is_first and self.stamps.style == Style.NONE):
                        self._is_news = False
                        yield self._ready(keep=0)
                    at, line = loop.run(at, line, self.stamps, self._threads.alone)
                elif self._found and not self._begun and not self._echo:
                    at, line = loop.run_into(self._found, at, line, self.stamps, self._threads.alone)
                if at == len(text):
                    break
            end = text.index(b"\n", at)
            if loop and loop.joined[at]:
                self._settle()
            else:
                self._line(line, text[at:end])
            at, line = end + 1, line + 1
        if loop:
            loop.flush()

    def _line(self, line: int, raw: bytes) -> None:
        in_brackets, bare, seconds, fraction, body = _LINE.findall(raw)[0]
        took = 0
        if body.endswith(b">"):
            rest, _, ending = body.rpartition(b" <")
            body, took = (body, 0) if (took := self.stamps.durations[ending]) < 0 else (rest, took)
        if self._echo or (call := self._calls[body]) is None:
            self._other(line, raw)
            return
        if self._dump or self._stack or self._broken is not None:
            self._settle()
        tid = self._threads.known[in_brackets or bare] if in_brackets or bare else self._threads.unnamed()
        if tid in self._begun:  # its second line is lost, and a later one must not be taken for it
            self._give_up(tid)
        self._found.append((line, self.stamps.time(seconds, fraction), took, tid, call))
        self._last, self._until = body, b""
        if call.number in OF_THREADS:
            self._threads.see(tid, call)
        self._is_news |= bool(self._loop and not self._loop.pids[tid]) or call.number in CLONES

    def _read_last(self, text: bytes, line: int) -> None:
        """It has no newline, so the file may stop anywhere in it."""
        before = len(self._found)
        if (cut := _LAST_NUMBER.search(text, max(len(text) - 100, 0))) and cut[1] != cut[2]:
            text = text[: cut.start(2)] + b"?"  # the start of a size or a pid is another one
            self._log.flaw = self._log.flaw or "it stops in its last line"
        self._line(line, text)
        if self._broken is not None or (len(self._found) > before and re.search(rb"= (?!0\Z)[-\w]*\Z", text[-40:])):
            self._log.flaw = self._log.flaw or "it stops in its last line"

    def _settle(self) -> None:
        """A line of strace's begins, so what came before it is over."""
        self._annotate()
        if self._broken is not None:
            self._give_up(self._broken)

    def _annotate(self) -> None:
        if self._found and self._last and (self._dump or self._stack):
            line, time, took, tid, call = self._found[-1]
            if self._dump and (again := parse(self._last, self._dump, flags=call.flags)):
                call = again._replace(payload=again.payload + self._until)
            call = call._replace(payload=call.payload + part(Part.TEXT, bytes(self._stack), 1))
            self._found[-1] = line, time, took, tid, call
        self._dump, self._stack = [], bytearray()

    def _other(self, line: int, raw: bytes) -> None:
        self._others += 1
        if self._others > _SPARE_LINES + self._log.size and self._others > 8 * self._sink.events:
            raise Error(f"{self._log.path} unpacks to far more lines than it has bytes or calls; unpack it first")
        if self._echo and self._echo.pop() == raw.removesuffix(b"\r"):
            return
        self._echo = []
        if self._broken is None and raw.startswith(b" ") and self._note(raw):
            return
        self._annotate()
        self._last = b""
        if self._own(line, raw):
            return
        if news := _NEWS.search(raw, max(len(raw) - 160, 0)):
            self._threads.hear(int(news[1]), news[2])
            raw = raw[: news.start()]
        if self._broken is not None and self._go_on(line, raw):
            return
        late = _LATE_START.search(raw, 1)
        if late and self._own(line, raw[late.start() :]):
            raw = raw[: late.start()]
        self._in_table = bool(_TABLE.fullmatch(raw) or (self._in_table and _TABLE_ROW.fullmatch(raw)))
        if not self._in_table and not _HARMLESS.fullmatch(raw):
            self._sink.not_understood(self._log, line, raw, self._found[-1][0] if self._found else 0)

    def _note(self, raw: bytes) -> bool:
        """Takes a line of a stack or of a hex dump."""
        if raw.startswith(b" > "):
            self._stack += (raw[3:] + b"\n") * (len(self._stack) < MAX_TEXT_BYTES)
        elif place := _DUMP_PLACE.fullmatch(raw):
            if len(self._dump) > _MAX_VECTOR or int(place[1] or 0) >= _MAX_VECTOR:
                return False
            if place[2] or not self._dump:
                self._dump.append([])
            if place[1] and (missing := int(place[1]) + 1 - len(self._dump[-1])) > 0:
                self._dump[-1] += [*[bytearray()] * (missing - 1), bytearray()]
        elif (row := _DUMP.fullmatch(raw)) and (data := mending.hex_bytes(row[2])):
            self._dump = self._dump or [[]]
            self._dump[-1] = self._dump[-1] or [bytearray()]
            if int(row[1], 16) != len(self._dump[-1][-1]):
                return False
            self._dump[-1][-1] += data
        else:
            return False
        return True

    def _own(self, line: int, raw: bytes) -> bool:
        """Takes a line that starts as strace's do."""
        parts = _LINE.fullmatch(raw)
        in_brackets, bare, seconds, fraction, body = parts.groups(b"") if parts else (b"",) * 5
        named, resumed = _NAME.match(body), _RESUMED.match(body)
        signal, end = _SIGNAL.fullmatch(body), _END.fullmatch(body)
        if not (resumed or signal or end or (named and (named[1] in CALLS or _UNFINISHED.search(body[-40:])))):
            return False
        self._settle()
        self._last = self._until = b""
        tid = self._threads.known[in_brackets or bare] if in_brackets or bare else self._threads.unnamed(bool(end))
        time = self.stamps.time(seconds, fraction)
        if signal:
            self._found.append((line, time, 0, tid, remark(SIGNALLED, body, number(signal[1]) or 0)))
        elif end and end[3]:
            self._give_up(tid)
            self._threads.end(int(end[3]))
            if int(end[3]) in self._begun:
                self._begun[tid] = self._begun.pop(int(end[3]))
                self._cloning.discard(int(end[3]))
                self._mark(tid)
                self._mark(int(end[3]))
        elif end:
            self._give_up(tid)
            self._threads.end(tid)
            self._is_news = True
            self._found.append((line, time, 0, tid, remark(ENDED, body, int(end[1] or 0), number(end[2]) or 0)))
        else:
            name = (resumed or named or [b"", b""])[1]
            if not resumed or tid not in self._begun or self._begun[tid].name != name:
                self._give_up(tid)
                self._begun[tid] = _Begun(line, time, name, b"" if resumed else name + b"(", not bare)
            self._broken = tid
            self._mark(tid)
            if b"clone" in name or b"fork" in name:
                self._cloning.add(tid)
            self._go_on(line, body[(resumed or named or parts).end() :], time, is_first=True)  # type: ignore[union-attr]
        return True

    def _go_on(self, line: int, text: bytes, time: int | None = None, is_first: bool = False) -> bool:
        """More of the call that is begun. Returns whether it was strace's, at least in part."""
        tid = self._broken or 0
        begun = self._begun[tid]
        begun.tries += is_first or mending.has_result(text)
        if begun.tries > _MAX_TRIES:
            begun.text = b""
        if news := is_first and begun.is_mixed and _NEWS.search(text, max(len(text) - 160, 0)):
            self._threads.hear(int(news[1]), news[2])
            text = text[: news.start()]
        if unfinished := _UNFINISHED.search(text, max(len(text) - 40, 0)):
            begun.text += text[: unfinished.start()] * (is_first and bool(begun.text))
            self._broken = None
            return is_first or not unfinished.start()
        rest, _, ending = text.rpartition(b" <")
        took = self.stamps.durations[ending] if text.endswith(b">") else -1
        if self._finish(tid, line, rest if took >= 0 else text, begun.time if time is None else time, took):
            return True
        if is_first:
            begun.text += text * bool(begun.text)
            begun.is_broken, begun.has_output, self._echo = True, not news, mending.echo(begun.text)
        return is_first

    def _finish(self, tid: int, line: int, tail: bytes, time: int, took: int) -> bool:
        begun = self._begun[tid]
        if not (mended := mending.join(begun.name, begun.text, tail, self._calls, begun.has_output, begun.is_mixed)):
            return False
        self._last, call = mended
        self._broken = None
        del self._begun[tid]
        self._mark(tid)
        self._cloning.discard(tid)
        self._is_news |= call.number in CLONES
        if call.number in OF_THREADS:
            self._threads.see(tid, call)
        if begun.is_broken and time == begun.time:
            self._found.append((begun.line, time, max(took, 0), tid, call))
            return True
        if call.number in MOVING:
            self._until = part(Part.UNTIL, UNTIL.pack(line if call.number in GIVING else begun.line))
            call = call._replace(payload=call.payload + self._until)
        if call.number in GIVING:
            self._found.append((begun.line, begun.time, took if took >= 0 else max(time - begun.time, 0), tid, call))
        else:
            self._found.append((line, time, 0, tid, call))
        return True

    def _mark(self, tid: int) -> None:
        if self._loop:
            self._loop.pending[tid] = tid in self._begun

    def _give_up(self, tid: int) -> None:
        if self._broken == tid:
            self._broken = None
        self._cloning.discard(tid)
        if begun := self._begun.pop(tid, None):
            self._mark(tid)
            self._found.append((begun.line, begun.time, 0, tid, mending.without_result(begun.name, begun.text)))
            self._last = b""
