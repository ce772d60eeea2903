"""Writes the C side of the system call table. usage: generate_table.py TABLE.py OUTPUT_FOLDER"""

import runpy
import sys
from pathlib import Path


def main(table_path: str, folder: str) -> None:
    table = runpy.run_path(table_path)
    header = ["#pragma once", "#include <stdint.h>", f"#define MAX_SYSCALL {table['MAX_NUMBER']}"]
    for kind in ("Family", "Capture"):
        members = ", ".join(f"{kind.upper()}_{member.name} = {member.value}" for member in table[kind])
        header.append(f"enum {kind.lower()} {{ {members} }};")
    header += [
        "struct syscall_row { uint8_t family; uint8_t capture[6]; uint16_t size[6]; };",
        "extern const struct syscall_row syscall_table[MAX_SYSCALL];",
    ]
    source = ['#include "syscall_table.h"', "const struct syscall_row syscall_table[MAX_SYSCALL] = {"]
    for call in table["SYSCALLS"]:
        captures = ", ".join(f"CAPTURE_{argument.capture.name}" for argument in call.arguments) or "0"
        sizes = ", ".join(str(argument.size) for argument in call.arguments) or "0"
        source.append(f"  [{call.number}] = {{FAMILY_{call.family.name}, {{{captures}}}, {{{sizes}}}}},")
    Path(folder, "syscall_table.h").write_text("\n".join([*header, ""]))
    Path(folder, "syscall_table.c").write_text("\n".join([*source, "};", ""]))


if __name__ == "__main__":
    main(*sys.argv[1:])
