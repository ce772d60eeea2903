"""Has a scene's interpreter start its own debugger, by way of resources/debugger/."""

import os
import re

from c2sr._native import built
from c2sr.reconstruct import findings
from c2sr.reconstruct.asides import FOLDER
from c2sr.reconstruct.interactive.installations import find_installation
from c2sr.reconstruct.interactive.interpreters import interpreter_of
from c2sr.reconstruct.scene import Scene
from c2sr.reconstruct.staging import Staging
from c2sr.sandbox.holder import Sandbox
from c2sr.text import command_line, count, encode, printable
from c2sr.trace.entries import Handled

TERMINAL_FD, TERMINAL_NAME = 1000, f"{FOLDER}/terminal"
_FOLDER = encode(FOLDER)
_SAVED = b"C2SR_SAVED_"  # before a variable that the debugger puts back, for the script and its children
_PYTHON_FLAGS = re.compile(rb"-([A-VYZabd-ln-z]*)(?:([WXcm])(.*))?", re.DOTALL)
_PERL_TAINT = re.compile(rb"-[acnpsuwSUWXl0-9]*[Tt].*", re.DOTALL)


def _heeding_the_environment(argv: list[bytes], version: str) -> list[bytes]:
    """Python's words without -E, and with the rest of what -I stands for."""
    isolated = b"s" if version in ("3.6", "3.7", "3.8", "3.9", "3.10") else b"sP"
    words, rest = argv[:1], argv[1:]
    while rest and rest[0] != b"-" and (found := _PYTHON_FLAGS.fullmatch(rest[0])):
        flags = found[1].replace(b"E", b"").replace(b"I", isolated) + rest.pop(0)[found.end(1) :]
        words += [b"-" + flags] if flags else []
        if found[2] in (b"c", b"m"):
            break
        if found[2] and not found[3] and rest:
            words.append(rest.pop(0))
    return words + rest


def _checks_taint(argv: list[bytes]) -> bool:
    for word in argv[1:]:
        if _PERL_TAINT.fullmatch(word):
            return True
        if word == b"--" or not word.startswith(b"-"):
            break
    return False


class Debugger:
    """Making one raises Error if the command is no script, or if this machine has no debugger for it.

    The recorded command is left as it is, unless its flags would have the interpreter ignore the environment.
    """

    def __init__(self, scene: Scene, staging: Staging) -> None:
        self._interpreter = interpreter = interpreter_of(scene, staging)
        self._installation = find_installation(interpreter.language, interpreter.version)
        self._is_python, argv = interpreter.language == "python", interpreter.argv
        self.name = "pdb" if self._is_python else "perl -d"
        if self._is_python:
            argv = _heeding_the_environment(argv, interpreter.version)
        elif _checks_taint(argv):
            argv = [argv[0], b"-d", *argv[1:]]
        self.command = (interpreter.path, argv) if argv != interpreter.argv else None

    def environment(self, env: list[bytes]) -> list[bytes]:
        old = {name: value for name, _, value in (each.partition(b"=") for each in reversed(env))}
        new: dict[bytes, bytes] = {}
        if not self._is_python:
            new[b"PERL5DB"] = b"BEGIN { require '%s/start/debugger.pl' }" % _FOLDER
            new[b"PERL5OPT"] = b"-d " + old.get(b"PERL5OPT", b"")
        elif self.command:
            new = {name: b"" for name in old if name.startswith(b"PYTHON")} | {b"PYTHONPATH": _FOLDER + b"/start"}
        else:
            new[b"PYTHONPATH"] = b":".join(filter(None, [_FOLDER + b"/start", old.get(b"PYTHONPATH")]))
        saved = [_SAVED + name + b"=" + old[name] for name in new if name in old]
        named = ((each.partition(b"=")[0], each) for each in env)
        changed = [name + b"=" + new[name] if name in new else each for name, each in named]
        return [*changed, *(name + b"=" + value for name, value in new.items() if name not in old), *saved]

    def furnish(self, sandbox: Sandbox) -> None:
        """Read-only, and in c2sr's own folder of the stage, where no recorded file can be."""
        source, name = ("python.py", b"encodings.py") if self._is_python else ("perl.pl", b"debugger.pl")
        with open(built(f"resources/debugger/{source}"), "rb") as start:
            files = {b"start/" + name: start.read()}
        files |= {b"lib/" + name: data for name, data in self._installation.modules.items()}
        made = {os.path.dirname(_FOLDER)[1:]}

        def make(folder: bytes) -> None:
            if folder not in made:
                make(os.path.dirname(folder))
                os.mkdir(folder, dir_fd=sandbox.root)
                os.chmod(folder, 0o755, dir_fd=sandbox.root)
                made.add(folder)

        for name, data in files.items():
            make(os.path.dirname(path := _FOLDER[1:] + b"/" + name))
            with open(sandbox.create(path, 0o644), "wb") as file:
                file.write(data)
        sandbox.freeze(_FOLDER)

    def remarks(self) -> list[Handled]:
        found, title = self._installation, self._interpreter.language.capitalize()
        touched = f"the script ran under {self.name}, so the analyst may have changed its state or its course"
        notes = [
            f"the debugger's modules are not from the recording: {count(len(found.modules), 'file')} of this "
            f"machine's {title} {found.version} were copied to {FOLDER}"
            + ("" if self._is_python else ", and the script shares those that the recording lacks"),
            "the debugger's terminal was not matched, nor were the files and clocks that it read",
        ]
        if self.command:
            line = printable(command_line(self.command[1]), 200)
            notes.append(f"the recorded flags shut a debugger out, so the script was started as {line}")
        return [Handled(findings.TOUCHED, touched), *(Handled(findings.BY_HAND, text) for text in notes)]
