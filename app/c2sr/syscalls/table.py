"""The system call table. The build imports this file by path, so it depends on nothing else in c2sr."""

from enum import IntEnum, auto
from pathlib import Path
from typing import NamedTuple

MAX_NUMBER = 512
FIRST_NOTICE = 0x3F00  # rows from here on are no system calls, but what the recorder noticed


class Family(IntEnum):
    """What a call does, as far as recording and reconstruction care."""

    OTHER = 0  # logged with its arguments, and otherwise left alone
    QUIET = auto()  # touches only the process itself (memory, futexes, signal masks): not logged
    READ = auto()
    WRITE = auto()
    RECEIVE = auto()
    SEND = auto()
    TRANSFER = auto()  # moves bytes between two descriptors inside the kernel
    RESIZE = auto()
    MAP = auto()
    OPEN = auto()
    STAT = auto()
    LIST = auto()
    PROBE = auto()  # looks a path up and changes no file
    CHANGE = auto()  # changes a name or a file's metadata
    DESCRIPTOR = auto()
    HANDLE = auto()  # makes a descriptor that leads to no resource, such as an eventfd
    CONNECT = auto()
    ACCEPT = auto()
    BIND = auto()
    CLOCK = auto()
    RANDOM = auto()
    FACT = auto()  # asks the host about itself or sets an identity; the stage repeats the recorded answer
    CLONE = auto()
    EXEC = auto()
    EXIT = auto()
    SIGNAL = auto()
    WAIT = auto()
    UNSUPPORTED = auto()  # has effects that are not captured: success leaves a gap
    WITHHELD = auto()  # answered with ENOSYS, so that the program falls back to calls that can be seen
    TAKEOVER = auto()  # no call: the runtime took a running process over, or let one go
    STORES = auto()  # no call: what a shared mapping of a file held at that moment
    REMARK = auto()  # no call: a line of an imported log


class Capture(IntEnum):
    """What the runtime does with an argument."""

    VALUE = 0
    FD = auto()  # the descriptor that the call acts on
    SOURCE = auto()  # the descriptor that a transfer reads
    DIRFD = auto()  # the folder that the next argument is relative to
    OFFSET = auto()  # a file offset, or -1 for the descriptor's own
    POSITION = auto()  # points to the offset in FD, or is null
    SOURCE_POSITION = auto()
    PATH = auto()
    TEXT = auto()
    STRINGS = auto()
    IN = auto()  # in[N]: N bytes that the kernel reads
    IN_NEXT = auto()  # in[next]: as many as the next argument says
    OUT = auto()  # out[N]: N bytes that the kernel fills
    OUT_RESULT = auto()  # out[result] or out[result*N]
    ROOM = auto()  # the size of an OUT_RESULT buffer, where 0 asks how much is needed
    SIZED_OUT = auto()  # the next argument points to the length
    ADDRESS_IN = auto()
    ADDRESS_OUT = auto()
    DATA_IN = auto()
    DATA_OUT = auto()
    IOV_IN = auto()
    IOV_OUT = auto()
    MSG_IN = auto()
    MSG_OUT = auto()
    MMSG_IN = auto()
    MMSG_OUT = auto()


_MESSAGES_IN = Capture.MSG_IN, Capture.MMSG_IN  # the address is known before the call, and the bytes sent after it
CAPTURED_BEFORE = {*map(Capture, range(Capture.PATH, Capture.OUT)), Capture.ADDRESS_IN, *_MESSAGES_IN}
CAPTURED_AFTER = {kind for kind in Capture if kind >= Capture.OUT} - {Capture.ROOM, Capture.ADDRESS_IN}
PLAIN_TYPES = frozenset({"int", "uint", "long", "hex", "address", "mode", "open_flags"})


class Argument(NamedTuple):
    name: str
    type: str
    capture: Capture
    size: int


class Syscall(NamedTuple):
    number: int
    name: str
    family: Family
    arguments: tuple[Argument, ...]
    positions: dict[str, int]


def _argument(word: str) -> Argument:
    name, written = word.split(":")
    kind, _, length = written.rstrip("]").partition("[")
    if kind in PLAIN_TYPES:
        return Argument(name, kind, Capture.VALUE, 0)
    if length == "next":
        return Argument(name, kind, Capture.IN_NEXT, 0)
    if length.startswith("result"):
        return Argument(name, kind, Capture.OUT_RESULT, int(length.partition("*")[2] or 1))
    return Argument(name, kind, Capture[kind.upper()], int(length or 0))


def _row(line: str) -> Syscall:
    number, name, family, *words = line.split()
    arguments = tuple(map(_argument, words))
    positions = {argument.name: position for position, argument in enumerate(arguments)}
    return Syscall(int(number), name, Family[family.upper()], arguments, positions)


_LINES = Path(__file__).with_name("table.txt").read_text().splitlines()
_ROWS = [_row(line) for line in _LINES if not line.startswith("#")]
SYSCALLS = [call for call in _ROWS if call.number < MAX_NUMBER]
BY_NAME = {call.name: call for call in _ROWS}
_BY_NUMBER = {call.number: call for call in _ROWS}
INWARD_VMSPLICE = BY_NAME["vmsplice"]._replace(family=Family.READ)  # on the end of a pipe that is read


def by_number(number: int) -> Syscall:
    """The row for `number`. A call newer than the table might do anything, so it counts as unsupported."""
    return _BY_NUMBER.get(number) or Syscall(number, f"syscall_{number}", Family.UNSUPPORTED, (), {})
