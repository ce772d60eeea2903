"""Which recorded interpreter runs a scene's script, and with which words. Only the stage's files are read."""

import posixpath
import re
from typing import NamedTuple

from c2sr.errors import Error
from c2sr.reconstruct.scene import Scene
from c2sr.reconstruct.staging import Staging
from c2sr.text import printable

_NAME = re.compile(rb"(python|perl)(?:[0-9][0-9.]*)?")
_FIRST_LINE = re.compile(rb"#![ \t]*([^\s\0]+)[ \t]*([^\n\0]*?)[ \t]*\n")
_LINE_BYTES, _MAX_STEPS, _MAX_PROGRAM_BYTES = 256, 6, 64 << 20
_PYTHON_PROGRAM = re.compile(rb"/python([0-9]\.[0-9]{1,3})\Z")
_PYTHON_LIBRARY = re.compile(rb"/python([0-9]\.[0-9]{1,3})/encodings\Z")
_PERL_LIBRARY = re.compile(rb"/(?:perl5?|site_perl)/(5\.[0-9]{1,3})[.\0/]")


class Interpreter(NamedTuple):
    language: str  # "python" or "perl"
    version: str  # such as "3.11"
    path: bytes
    argv: list[bytes]


def _head(staging: Staging, path: bytes, size: int) -> bytes:
    entry = staging.by_path.get(staging.real_path(path))
    return entry.content.head(size) if entry and entry.content else b""


def _version(staging: Staging, language: str, path: bytes) -> str:
    if language == "python":
        named = _PYTHON_PROGRAM.search(staging.real_path(path))
        found = {each[1] for each in ([named] if named else map(_PYTHON_LIBRARY.search, staging.by_path)) if each}
    else:
        libraries = [each for each in staging.by_path if posixpath.basename(each).startswith(b"libperl.so")]
        programs = (_head(staging, each, _MAX_PROGRAM_BYTES) for each in (path, *libraries))
        found = next(({each[1]} for each in map(_PERL_LIBRARY.search, programs) if each), set())
    if len(found) != 1:
        raise Error(f"the recording does not tell which version {printable(path)} is, so no debugger can be chosen")
    return found.pop().decode()


def _past_env(words: list[bytes]) -> list[bytes]:
    """The command that env runs, or nothing if it changes the environment on the way."""
    if words and words[0].startswith(b"-S"):
        words = [*words[0][2:].split(), *words[1:]]
    return [] if not words or words[0].startswith(b"-") or b"=" in words[0] else words


def interpreter_of(scene: Scene, staging: Staging) -> Interpreter:
    """Follows #! lines and env. Raises Error if they lead to neither Python nor Perl."""
    image, argv = scene.start.image, scene.argv
    path = staging.find_program(argv[0], image.env, image.folder) if scene.command else image.path
    for _ in range(_MAX_STEPS):
        name = posixpath.basename(staging.real_path(path))
        if line := _FIRST_LINE.match(_head(staging, path, _LINE_BYTES)):
            path, argv = line[1], [line[1], *filter(None, [line[2]]), path, *argv[1:]]
        elif known := _NAME.fullmatch(name):
            language = known[1].decode()
            return Interpreter(language, _version(staging, language, path), path, argv)
        elif posixpath.basename(path) == b"env" and (argv := _past_env(argv[1:])):
            path = staging.find_program(argv[0], image.env, image.folder)
        else:
            break
    raise Error(
        f"the debugger is for Python and Perl scripts, and this scene's command runs {printable(path, 200)}; "
        "choose the script's execve as SBEGIN, and one of its calls as SEND"
    )
