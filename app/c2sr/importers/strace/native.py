"""The Python side of native/strace/: teaches it the calls, answers its questions, and takes its records."""

import mmap
import struct
from collections.abc import Callable, Collection
from typing import Any

from c2sr._native._strace import ffi, lib
from c2sr.importers.strace import structures
from c2sr.importers.strace.calls import (
    CALL_HEAD,
    GIVING,
    MOVING,
    OF_THREADS,
    RESULTS,
    Call,
    Converter,
    Line,
    converters_of,
)
from c2sr.importers.strace.stamps import Stamps, Style
from c2sr.importers.strace.symbols import CALLS
from c2sr.importers.strace.syntax import number
from c2sr.syscalls.table import Argument, Capture, Family, Syscall
from c2sr.trace.records import HEAD

_KINDS = {
    **dict.fromkeys((Capture.VALUE, Capture.OFFSET, Capture.ROOM), lib.KIND_NUMBER),
    **dict.fromkeys((Capture.FD, Capture.SOURCE, Capture.DIRFD), lib.KIND_FD),
    **dict.fromkeys((Capture.PATH, Capture.TEXT), lib.KIND_PATH),
    **dict.fromkeys((Capture.POSITION, Capture.SOURCE_POSITION), lib.KIND_ASKED),
    **dict.fromkeys((Capture.ADDRESS_IN, Capture.ADDRESS_OUT), lib.KIND_POINTER),
    **dict.fromkeys((Capture.DATA_IN, Capture.DATA_OUT), lib.KIND_DATA),
}
_MASK = (1 << 64) - 1
_RESULT = struct.Struct("<72xq16x")  # of a head


def _kind(call: Syscall, argument: Argument) -> int:
    if argument.capture in _KINDS:
        return int(_KINDS[argument.capture])
    if argument.name == "stat":
        return int(lib.KIND_STAT)
    return int(lib.KIND_POINTER if structures.packer_name(call, argument) else lib.KIND_IGNORED)


class Loop:
    def __init__(self, left_out: Collection[int], take: Callable[[bytearray, bytes], None]) -> None:
        """`left_out` are the numbers of calls that Python must see. `take` gets heads and their payloads."""
        self._left_out, self._take = left_out, take
        self._memory = [mmap.mmap(-1, size) for size in (ffi.sizeof("struct reader"), 4 * lib.PID_SLOTS, lib.PID_SLOTS)]
        self._reader = ffi.from_buffer("struct reader *", self._memory[0])
        self.pids = self._reader.pids = ffi.from_buffer("uint32_t[]", self._memory[1])
        self.pending = self._reader.pending = ffi.from_buffer("uint8_t[]", self._memory[2])
        self._converters: list[Converter] = []
        self._planned: set[int] = set()
        self._held: tuple[Any, ...] = ()
        self.joined = bytearray()

    def load(self, text: bytes) -> None:
        self.joined = bytearray(len(text))
        self._held = tuple(ffi.from_buffer("uint8_t[]", each) for each in (text, self.joined))
        self._reader.text, self._reader.joined, self._reader.size = *self._held, len(text)

    def run(self, at: int, line: int, stamps: Stamps, unnamed: int) -> tuple[int, int]:
        """Returns the offset and the number of the first line that is left for Python."""
        reader, is_relative = self._reader, stamps.style == Style.RELATIVE
        seconds, reader.base = (b"0", stamps.latest) if is_relative else (stamps.seconds, stamps.base)
        reader.seconds, reader.seconds_size, reader.is_relative = seconds, len(seconds), is_relative
        reader.at, reader.line, reader.unnamed = at, line, unnamed
        while (stop := lib.read_lines(reader)) > lib.STOP_LINE:
            self._answer() if stop == lib.STOP_ASK else self.flush()
        if is_relative:
            stamps.latest = reader.base
        return reader.at, reader.line

    def flush(self) -> None:
        reader = self._reader
        if reader.records:
            heads = bytearray(ffi.buffer(reader.heads, reader.records * HEAD.size))
            self._take(heads, ffi.buffer(reader.payloads, reader.payload_size)[:])
        reader.records = reader.payload_size = 0

    def _answer(self) -> None:
        reader, parts = self._reader, b""
        text, value = ffi.buffer(reader.question, reader.question_size)[:], None
        if reader.topic >= lib.TOPIC_ARGUMENTS:
            value, parts = self._converters[reader.topic - lib.TOPIC_ARGUMENTS][text]
        elif reader.topic == lib.TOPIC_RESULT:
            value = result.value if (result := RESULTS[text]) else None
        elif reader.topic == lib.TOPIC_MODE:
            value = None if (mode := number(text)) is None else mode & 0xFFFF
        elif (call := CALLS.get(text)) and not text.endswith(b"llseek"):
            value = self._plan(call)
        lib.teach(reader, value is not None, (value or 0) & _MASK, parts, len(parts))

    def _plan(self, call: Syscall) -> int | None:
        has_lists = any(a.capture == Capture.STRINGS or a.capture >= Capture.IOV_IN for a in call.arguments)
        if has_lists or call.number in self._left_out or call.family == Family.ACCEPT:
            return None
        if call.number not in self._planned:
            self._planned.add(call.number)
            plan, first = self._reader.plans[call.number], lib.TOPIC_ARGUMENTS + len(self._converters)
            plan.number, plan.count, plan.opens = call.number, len(call.arguments), call.family == Family.OPEN
            plan.gives, plan.moves = call.number in GIVING, call.number in MOVING
            plan.kinds = [_kind(call, argument) for argument in call.arguments]
            plan.topics = list(range(first, first + len(call.arguments)))
            self._converters += converters_of(call)
        return call.number


class SharedLoop(Loop):
    """For the files of a set, which take turns with it. Its records come back as lines, since they must be merged."""

    def __init__(self) -> None:
        super().__init__(OF_THREADS, self._keep)
        self._found: list[Line] = []

    def run_into(self, found: list[Line], at: int, line: int, stamps: Stamps, tid: int) -> tuple[int, int]:
        if tid >= lib.PID_SLOTS:
            return at, line
        self._found, self.pids[tid] = found, 1
        reached = self.run(at, line, stamps, tid)
        self.pids[tid] = 0
        self.flush()
        return reached

    def _keep(self, heads: bytearray, payloads: bytes) -> None:
        append, new, end = self._found.append, tuple.__new__, 0  # a named tuple's own constructor is twice as slow
        for (id, time, took, values, _, tid, which, _, size), (result,) in zip(
            CALL_HEAD.iter_unpack(heads), _RESULT.iter_unpack(heads), strict=True
        ):
            append((id, time, took, tid, new(Call, (values, which, 0, payloads[end : (end := end + size)], result))))
