"""Writes the cffi binding of collector.h. usage: generate_binding.py OUTPUT.c"""

import sys
from pathlib import Path

from cffi import FFI

CONSTANTS = """
#define ANSWER_BYTES ...
#define RING_GUARDED ...
enum watch { WATCH_BEFORE, WATCH_AMEND, WATCH_AFTER, WATCH_AFTER_STREAM, ... };
enum answer_action { ANSWER_PROCEED, ANSWER_RESULT, ANSWER_REFUSE, ANSWER_PIECE, ... };
"""


def main(output: str) -> None:
    ffi = FFI()
    ffi.cdef(Path(__file__).with_name("collector.h").read_text() + CONSTANTS)
    ffi.set_source("c2sr._native._ring", '#include <stdbool.h>\n#include "ring.h"\n#include "collector.h"')
    ffi.emit_c_code(output)


if __name__ == "__main__":
    main(sys.argv[1])
