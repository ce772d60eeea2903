"""What `arch=` decides: the numbers of calls, the flags of open, and the order of bytes."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

from c2sr.syscalls.table import SYSCALLS

_LITTLE_ENDIAN, _X32 = 0x40000000, 0x40000000  # in `arch=`, and in a call's number
_SHARED = range(424, 512)  # these calls have one number on all machines
_LARGEFILE = 0o100000
# The bits of O_DIRECT, O_LARGEFILE, O_DIRECTORY and O_NOFOLLOW. All other flags are the same everywhere.
_X86_FLAGS = os.O_DIRECT, _LARGEFILE, os.O_DIRECTORY, os.O_NOFOLLOW
_ARM_FLAGS = 0o200000, 0o400000, 0o40000, 0o100000
_PPC_FLAGS = 0o400000, 0o200000, 0o40000, 0o100000


@cache
def numbers(title: str) -> dict[int, str]:
    """A table of numbers.txt."""
    text = Path(__file__).with_name("numbers.txt").read_text().partition(f"[{title}]")[2].partition("[")[0]
    table, number = {}, 0
    for word in text.split():
        if word.isdigit():
            number = int(word)
        else:
            table[number], number = word, number + 1
    return table


class Machine(NamedTuple):
    table: str
    flags: tuple[int, ...] = _X86_FLAGS
    halves: tuple[int, int] | None = None  # of truncate64's length: the low one's position, and the high one's
    little_endian: bool = True

    def call_name(self, number: int) -> str | None:
        if self.table == "x86_64" and number & _X32:
            return numbers("x32").get(number ^ _X32) or _own().get(number ^ _X32)
        return (_own() if self.table == "x86_64" or number in _SHARED else numbers(self.table)).get(number)

    def open_flags(self, flags: int) -> int:
        """As x86-64 has them."""
        if self.flags is _X86_FLAGS:
            return flags
        moved = sum(ours for ours, theirs in zip(_X86_FLAGS, self.flags, strict=True) if flags & theirs)
        return flags & ~sum(_X86_FLAGS) | moved


@cache
def _own() -> dict[int, str]:
    return {call.number: call.name for call in SYSCALLS}


_KNOWN = {  # by `arch=`, with the names that ausearch has for it
    0xC000003E: (Machine("x86_64"), b"x86_64"),
    0x40000003: (Machine("i386", halves=(1, 2)), b"i386 i486 i586 i686"),
    0xC00000B7: (Machine("aarch64", _ARM_FLAGS), b"aarch64"),
    0x40000028: (Machine("arm", _ARM_FLAGS, (2, 3)), b"arm armeb armv5tejl armv5tel armv6l armv7l"),
    0xC00000F3: (Machine("riscv64"), b"riscv64"),
    0x80000015: (Machine("ppc64", _PPC_FLAGS), b"ppc64"),
    0xC0000015: (Machine("ppc64", _PPC_FLAGS), b"ppc64le"),
    0x00000014: (Machine("ppc", _PPC_FLAGS, (3, 2)), b"ppc"),
    0x80000016: (Machine("s390x"), b"s390x"),
    0x00000016: (Machine("s390", halves=(2, 1)), b"s390"),
}
MACHINES = {
    spelling: machine._replace(little_endian=bool(arch & _LITTLE_ENDIAN))
    for arch, (machine, names) in _KNOWN.items()
    for spelling in (b"%x" % arch, *names.split())
}
