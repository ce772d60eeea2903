"""Prints app/c2sr/importers/audit/numbers.txt.   usage: audit_numbers.py [ROOT]

It reads the headers of Debian's libaudit-dev and linux-libc-dev-*-cross, installed or unpacked under ROOT.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

_SHARED_FROM = 424  # later calls have one number on all of these machines
_MACHINES = {
    "i386": ("i686-linux-gnu", "__i386__"),
    "x32": ("i686-linux-gnu", "__ILP32__"),
    "arm": ("arm-linux-gnueabihf", "__ARM_EABI__"),
    "aarch64": ("aarch64-linux-gnu", "__aarch64__"),
    "riscv64": ("riscv64-linux-gnu", "__LP64__", "__SIZEOF_POINTER__=8"),
    "ppc": ("powerpc-linux-gnu",),
    "ppc64": ("powerpc64le-linux-gnu", "__powerpc64__"),
    "s390": ("s390x-linux-gnu",),
    "s390x": ("s390x-linux-gnu", "__s390x__"),
}


def _calls(root: Path, triple: str, *macros: str) -> dict[int, str]:
    command = ["cpp", "-undef", "-nostdinc", f"-I{root}/usr/{triple}/include", "-include", "asm/unistd.h"]
    command += [f"-D{macro}" for macro in macros]
    names = re.findall(r"#define __NR_([a-z_]\w*) ", subprocess.check_output([*command, "-dM"], input="", text=True))
    asked = "".join(f"@{name} __NR_{name}\n" for name in names if name not in ("syscalls", "arch_specific_syscall"))
    rows = re.findall(r"@(\w+) (.*)", subprocess.check_output([*command, "-P"], input=asked, text=True))
    sums = {sum(int(term, 0) for term in re.findall(r"\w+", value)) & 0xFFFF: name for name, value in sorted(rows)}
    return {number: name for number, name in sums.items() if not _SHARED_FROM <= number < 512}


def _types(root: Path) -> dict[int, str]:
    text = "".join((root / "usr/include" / name).read_text() for name in ("libaudit.h", "linux/audit.h"))
    rows = re.findall(r"^#define\s+AUDIT_(?!FIRST_|LAST_|\w+_(?:FIRST|LAST)_)(\w+)\s+([12]\d{3})\b", text, re.MULTILINE)
    return {int(number): name for name, number in rows if int(number) > 1099 or name in ("USER", "LOGIN")}


def main(root: Path) -> None:
    print("# Made by packaging/audit_numbers.py. A name has the number before it, or else one more than the last name.")
    tables = {name: _calls(root, *source) for name, source in _MACHINES.items()} | {"types": _types(root)}
    for title, table in tables.items():
        words = (name if number - 1 in table else f"{number} {name}" for number, name in sorted(table.items()))
        print(f"[{title}]", textwrap.fill(" ".join(words), 120), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "/"))
