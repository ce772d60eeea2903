"""Command lines that start strace or valgrind on a stage, whose own loader and libraries are the recorded ones."""

import glob
import os
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.reconstruct.interactive.tools import find_tool
from c2sr.sandbox.annex import TOOLS
from c2sr.text import encode

_LOADER = b"/lib64/ld-linux-x86-64.so.2"
_LIBRARIES = (b"/usr/lib/x86_64-linux-gnu", b"/lib/x86_64-linux-gnu", b"/usr/lib64", b"/usr/lib", b"/usr/local/lib")
_SYMBOLS = b"/usr/lib/debug/.build-id"  # valgrind looks nowhere else, and cannot do without the loader's
_VALGRIND_FOLDERS = (b"libexec/valgrind", b"lib*/valgrind", b"lib/*/valgrind")


class Wrapper(NamedTuple):
    words: list[bytes]  # the command follows these
    env: list[bytes]
    needs: dict[bytes, bytes]  # on the stage: links with their targets, and folders with none


def _mounted(path: bytes) -> bytes:
    return TOOLS + os.path.realpath(path)


def _strace(options: list[bytes], log: int) -> Wrapper:
    loader = [_mounted(_LOADER), b"--library-path", b":".join(map(_mounted, _LIBRARIES))]
    return Wrapper([*loader, _mounted(find_tool("strace")), b"-f", b"-o", b"/proc/self/fd/%d" % log, *options], [], {})


def _valgrind(options: list[bytes], log: int) -> Wrapper:
    """Its tools are static programs, so the first is started without the launcher."""
    launcher = find_tool("valgrind")
    prefix = os.path.dirname(os.path.dirname(launcher))
    name = next((word[7:] for word in reversed(options) if word.startswith(b"--tool=")), b"memcheck")
    patterns = (b"%s/%s/%s-amd64-linux" % (prefix, folder, glob.escape(name)) for folder in _VALGRIND_FOLDERS)
    tool = next((path for pattern in patterns for path in glob.glob(pattern)), None)
    if tool is None:
        raise Error(f"valgrind has no tool {os.fsdecode(name)}")
    launcher += b".bin" * os.path.exists(launcher + b".bin")  # Debian's is a shell script in front of this
    words = [_mounted(tool), b"--tool=" + name, b"--log-fd=%d" % log, b"--trace-children=yes", b"--vgdb=no"]
    env = [b"VALGRIND_LAUNCHER=" + _mounted(launcher), b"VALGRIND_LIB=" + _mounted(os.path.dirname(tool))]
    return Wrapper([*words, *options], env, {b"/tmp": b"", _SYMBOLS: TOOLS + _SYMBOLS})


def wrapper_for(under: list[str], log: int) -> Wrapper:
    """`log` is the descriptor that takes the tool's output."""
    return (_strace if under[0] == "strace" else _valgrind)(list(map(encode, under[1:])), log)
