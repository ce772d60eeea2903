"""Writes the cffi binding of a header. usage: generate_binding.py MODULE HEADER OUTPUT.c

The header holds declarations only. What it says after "cffi:" in a comment is for cffi alone.
"""

import re
import sys
from pathlib import Path

from cffi import FFI


def main(module: str, header: str, output: str) -> None:
    text = Path(header).read_text()
    ffi = FFI()
    ffi.cdef("\n".join([text, *re.findall(r"/\* cffi: (.*?) \*/", text, re.DOTALL)]))
    includes = f'#include <stdbool.h>\n#include "ring.h"\n#include "{Path(header).name}"'
    ffi.set_source(f"c2sr._native.{module}", includes)
    ffi.emit_c_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
