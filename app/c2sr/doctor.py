"""What this machine can do, found out by doing it, and how to mend what it cannot."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from importlib.util import find_spec

from c2sr import installed
from c2sr.errors import Error
from c2sr.model.builder import build
from c2sr.model.model import Model
from c2sr.reconstruct.interactive import tools
from c2sr.reconstruct.results import Verdict
from c2sr.reconstruct.scene import choose_scene
from c2sr.reconstruct.search import Options, reconstruct
from c2sr.record.spawn import record_command
from c2sr.sandbox.holder import sandbox_problem
from c2sr.trace.reader import Trace

_RESTRICTIONS = (
    ("kernel/apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel/unprivileged_userns_clone", "0", "1"),
    ("user/max_user_namespaces", "0", "15000"),
)
_OPTIONAL = (
    ("gdb", "gdb", "--gdb"),
    ("strace", "strace", "--under strace"),
    ("valgrind", "valgrind", "--under valgrind"),
    ("Xephyr", "xserver-xephyr", "--display"),
)
_QT_PLUGIN, _QT_WIDGETS = "Qt/plugins/platforms/libqxcb.so", "Qt/lib/libQt6Widgets.so.6"


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    remedy: str = ""
    essential: bool = True  # recording or reconstruction depends on it


def has_display() -> bool:
    return any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY"))


def _recording(folder: str) -> tuple[Check, Model | None]:
    path, nothing = os.path.join(folder, "doctor.c2sr"), subprocess.DEVNULL
    remedy = (
        f"c2sr needs Linux 5.11 or later on x86-64, and programs built for glibc; this is Linux {os.uname().release}"
    )
    try:
        env = {"PATH": os.defpath}
        record_command(["date"], path, cwd=folder, env=env, stdin=nothing, stdout=nothing, stderr=nothing)
        model = build(Trace.open(path))
    except Error as error:
        return Check("recording", False, str(error), remedy), None
    if model.gaps or not any(resource.zones for resource in model.resources if resource.name.startswith("clock:")):
        return Check("recording", False, model.gaps[0].message if model.gaps else "clocks are not seen", remedy), None
    return Check("recording", True, f"recorded {len(model.events)} calls of `date`, its clock among them"), model


def _sandbox() -> Check:
    problem = sandbox_problem()
    if problem is None:
        return Check("sandbox", True, "bubblewrap starts in private namespaces")
    if not shutil.which("bwrap"):
        return Check("sandbox", False, "bubblewrap is not installed", "sudo apt install bubblewrap")
    remedy = "a container must allow user namespaces and a fresh /proc; or reconstruct on another machine"
    for name, blocking, allowing in _RESTRICTIONS:
        with contextlib.suppress(OSError), open(f"/proc/sys/{name}") as setting:
            if setting.read().strip() == blocking:
                remedy = f"sudo sysctl {name.replace('/', '.')}={allowing} (for every user, until the next boot)"
    return Check("sandbox", False, problem.partition("; `c2sr doctor`")[0], remedy)


def _reconstruction(model: Model) -> Check:
    try:
        attempt = reconstruct(choose_scene(model), Options(attempts=1)).deciding
    except Error as error:
        return Check("reconstruction", False, str(error))
    if attempt.cause:
        return Check("reconstruction", False, attempt.cause.message)
    return Check("reconstruction", attempt.verdict == Verdict.CONSISTENT, "`date` printed its recorded time again")


def _failure(code: str, *arguments: str) -> str | None:
    """Tries it in a process of its own, since a library that does not load may leave a mess."""
    guarded = f"import sys\ntry: {code}\nexcept (OSError, ImportError) as error: sys.exit(str(error))"
    done = subprocess.run([sys.executable, "-I", "-c", guarded, *arguments], capture_output=True, errors="replace")
    return done.stderr.strip().rpartition("\n")[2].partition(".  Additionally")[0] if done.returncode else None


def window_problem() -> Check | None:
    """Qt aborts when it cannot show a window, so this is asked first."""
    qt = find_spec("PySide6")
    if qt is None or qt.origin is None:
        return Check("window", False, "Qt (PySide6) is not installed", installed.package_remedy(), False)
    if not has_display():
        return Check("window", False, "there is no display", "run c2sr on a desktop, or connect with ssh -X", False)
    library = os.path.join(os.path.dirname(qt.origin), _QT_WIDGETS if os.environ.get("WAYLAND_DISPLAY") else _QT_PLUGIN)
    if os.path.exists(library) and (failure := _failure("import ctypes; ctypes.CDLL(sys.argv[1])", library)):
        return Check("window", False, f"Qt cannot start: {failure}", installed.QT_REMEDY, False)
    return None


def _pdf() -> Check:
    if find_spec("weasyprint") is None:
        return Check("pdf", False, "WeasyPrint is not installed", installed.package_remedy(), False)
    if failure := _failure("import weasyprint"):
        return Check("pdf", False, f"a report in PDF needs Pango: {failure}", installed.PDF_REMEDY, False)
    return Check("pdf", True, "WeasyPrint's libraries load, for reports in PDF", "", False)


def _optional(program: str, package: str, option: str) -> Check:
    if path := shutil.which(program, path=tools.PATH):
        return Check(program, True, f"{path} is there, for `reconstruct {option}`", "", False)
    return Check(
        program, False, f"it is missing, and `reconstruct {option}` needs it", f"sudo apt install {package}", False
    )


def check_machine() -> list[Check]:
    with tempfile.TemporaryDirectory(prefix="c2sr-doctor-") as folder:
        recording, model = _recording(folder)
    checks = [recording, _sandbox()]
    if model and checks[1].ok:
        checks.append(_reconstruction(model))
    if installed.is_recorder_only():  # a server that only records needs no sandbox
        checks[1:] = [replace(check, essential=False) for check in checks[1:]]
    return [
        *checks,
        window_problem() or Check("window", True, "there is a display, and Qt's libraries load", "", False),
        _pdf(),
        *(_optional(*each) for each in _OPTIONAL),
    ]
