"""Starts pdb in a recorded Python, 3.6 or later, and leaves it to the interpreter to run the script.

On the stage this file is `encodings.py` on PYTHONPATH, which is the first module that Python looks for.
"""

import builtins
import posix
import sys

TYPE_CHECKING = False  # the recording may not hold `typing`
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, ModuleType
    from typing import Any

FOLDER = "/.c2sr/debugger"
TERMINAL = 1000
SAVED = b"C2SR_SAVED_"
own_modules: "dict[str, ModuleType]" = {}
plain_import = builtins.__import__


def mark(name: str) -> None:
    posix.access(f"{FOLDER}/{name}", posix.F_OK)


def is_shared(name: str) -> bool:
    """Whether an interpreter can have only one such module."""
    return name in sys.builtin_module_names or name.startswith(("__main__", "_frozen_importlib", "encodings"))


def import_apart(*arguments: "Any", **keywords: "Any") -> "ModuleType":
    """The script never sees the debugger's modules, so it imports the recorded ones as it did."""
    modules, path, finders = dict(sys.modules), sys.path, sys.meta_path
    for name in modules:
        if not is_shared(name):
            del sys.modules[name]
    sys.modules.update(own_modules)
    sys.path, sys.meta_path = [f"{FOLDER}/lib"], first_finders
    builtins.__import__, hook = plain_import, builtins.__import__
    try:
        return plain_import(*arguments, **keywords)
    finally:
        builtins.__import__, sys.path, sys.meta_path = hook, path, finders
        for name, module in list(sys.modules.items()):
            if modules.get(name) is not module:
                own_modules[name] = sys.modules.pop(name)
        sys.modules.update(modules)


def import_at_prompt(name: str, scope: "Any" = None, *arguments: "Any", **keywords: "Any") -> "ModuleType":
    importer = own_modules.get((scope or {}).get("__name__", ""))
    if importer is None or vars(importer) is not scope or (is_shared(name) and name in sys.modules):
        return plain_import(name, scope, *arguments, **keywords)
    if len(arguments) > 1 and isinstance(arguments[1], list):  # from C, which then looks in sys.modules
        if name not in sys.modules:
            import_apart(name)
            sys.modules[name] = own_modules[name]
        return sys.modules[name]
    if name in own_modules and not hasattr(own_modules[name], "__path__") and "." not in name:
        return own_modules[name]  # without touching sys.modules, which the script's other threads use
    return import_apart(name, scope, *arguments, **keywords)


def aside(work: "Callable[..., Any]", *arguments: "Any") -> "Any":
    mark("enter")
    present = set(sys.modules)
    if "warnings" in own_modules:  # which looks itself up
        sys.modules.setdefault("warnings", own_modules["warnings"])
    hook, builtins.__import__ = builtins.__import__, import_at_prompt  # type: ignore[assignment]
    try:
        return work(*arguments)
    finally:
        builtins.__import__ = hook
        for name in [name for name, module in own_modules.items() if sys.modules.get(name) is module]:
            if name not in present:
                del sys.modules[name]
        mark("leave")


def guarded(work: "Callable[..., Any]", *arguments: "Any") -> "Any":
    """An error of the debugger's must not be raised in the script."""
    try:
        return aside(work, *arguments)
    except Exception as error:
        posix.write(TERMINAL, f"The debugger has failed: {error!a}\n".encode())
        while True:
            mark("failed")


def make_debugger() -> "Any":
    pdb, warnings = import_apart("pdb"), vars(import_apart("warnings"))
    warnings["filters"] = list(warnings["filters"])  # or pdb would change the script's

    class Debugger(pdb.Pdb):  # type: ignore[misc, name-defined]
        def interaction(self, *arguments: "Any") -> None:
            guarded(super().interaction, *arguments)

        def dispatch_return(self, frame: "FrameType", value: object) -> "Any":
            result = super().dispatch_return(frame, value)
            if frame is self.botframe:
                self.set_continue()
            return result

        def set_quit(self) -> None:
            """pdb would raise an exception in the script, which could act on that."""
            self.stdout.flush()
            while True:
                mark("quit")

        def do_run(self, _: str) -> None:
            self.error("to run the script again, start another attempt")

        def do_interact(self, _: str) -> None:
            self.error("that would use the script's streams; put ! before a statement")

        do_restart = do_run

    # Without buffers, whose locks would read the script's clock when it exits.
    io = import_apart("io")
    typed = io.TextIOWrapper(io.FileIO(TERMINAL, "r", False), "utf-8", "replace")
    shown = io.TextIOWrapper(io.FileIO(TERMINAL, "w", False), "utf-8", "backslashreplace", write_through=True)
    debugger = Debugger(completekey=None, stdin=typed, stdout=shown, nosigint=True, readrc=False)
    debugger.reset()
    return debugger


def await_script(frame: "FrameType", _event: str, _argument: object) -> "Any":
    if frame.f_globals is not getattr(sys.modules.get("__main__"), "__dict__", None):
        return None
    debugger = guarded(make_debugger)
    debugger.botframe = frame
    sys.settrace(debugger.trace_dispatch)
    return debugger.trace_dispatch


def restore_environment() -> None:
    saved = {name: value for name, value in posix.environ.items() if name.startswith(SAVED)}
    for name in {*saved, b"PYTHONPATH"}:
        if SAVED + name not in saved:
            del posix.environ[name]
            posix.unsetenv(name)
    for name, value in saved.items():
        posix.environ[name[len(SAVED) :]] = value
        posix.putenv(name[len(SAVED) :], value)


first_finders = list(sys.meta_path)
sys.path.remove(f"{FOLDER}/start")
if b"PYTHONPATH" in posix.environ and posix.environ[b"PYTHONPATH"].startswith(FOLDER.encode()):
    restore_environment()
    posix.set_inheritable(TERMINAL, False)
    sys.settrace(await_script)
shim = sys.modules.pop("encodings")
aside(plain_import, "encodings")
