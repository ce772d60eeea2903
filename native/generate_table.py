"""Writes the C side of the system call table. usage: generate_table.py TABLE.py OUTPUT_FOLDER"""

import runpy
import sys
from pathlib import Path

_KINDS = "CAPTURED_BEFORE", "CAPTURED_AFTER"


def main(table_path: str, folder: str) -> None:
    table = runpy.run_path(table_path)
    header = ["#pragma once", "#include <stdint.h>", f"#define MAX_SYSCALL {table['MAX_NUMBER']}"]
    for kind in ("Family", "Capture"):
        members = ", ".join(f"{kind.upper()}_{member.name} = {member.value}" for member in table[kind])
        header.append(f"enum {kind.lower()} {{ {members} }};")
    header += [
        "/* `inputs` and `outputs` have a bit for each argument that points to something of that kind. */",
        "/* `position` is one more than that of the first argument with each capture. */",
        "struct syscall_row { uint8_t family, inputs, outputs, capture[6]; uint16_t size[6];",
        f"  uint8_t position[{len(table['Capture'])}]; }};",
        "extern const struct syscall_row syscall_table[MAX_SYSCALL];",
    ]
    source = ['#include "syscall_table.h"', "const struct syscall_row syscall_table[MAX_SYSCALL] = {"]
    for call in table["SYSCALLS"]:
        captures = ", ".join(f"CAPTURE_{argument.capture.name}" for argument in call.arguments) or "0"
        sizes = ", ".join(str(argument.size) for argument in call.arguments) or "0"
        kinds = [argument.capture for argument in call.arguments]
        positions = ", ".join(str(kinds.index(kind) + 1 if kind in kinds else 0) for kind in table["Capture"])
        inputs, outputs = (sum(1 << at for at, kind in enumerate(kinds) if kind in table[name]) for name in _KINDS)
        fields = f"FAMILY_{call.family.name}, {inputs}, {outputs}, {{{captures}}}, {{{sizes}}}, {{{positions}}}"
        source.append(f"  [{call.number}] = {{{fields}}},")
    Path(folder, "syscall_table.h").write_text("\n".join([*header, ""]))
    Path(folder, "syscall_table.c").write_text("\n".join([*source, "};", ""]))


if __name__ == "__main__":
    main(*sys.argv[1:])
