"""A nested X server, which shows a target's windows in one window of the analyst's.

An X client can have its server read files, call a font server and attach shared memory. So Xephyr runs in a sandbox
of its own, with the system's programs and the one socket of the analyst's display.
"""

import contextlib
import os
import re
import select
import shutil
import subprocess
import tempfile

from c2sr.errors import Error
from c2sr.sandbox.holder import Sandbox
from c2sr.text import decode

SOCKETS = "/tmp/.X11-unix"
_LOCAL = re.compile(r"(?:unix)?:([0-9]{1,5})(?:\.[0-9]+)?")
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache")
_AUTHORITY = "/tmp/authority"
_SCREEN = "1280x800"
_PATIENCE_SECONDS = 30


def local_number(display: str) -> int | None:
    found = _LOCAL.fullmatch(display)
    return int(found[1]) if found else None


def _analysts_display() -> int:
    number = local_number(display := os.environ.get("DISPLAY", ""))
    if number is None or not os.path.exists(f"{SOCKETS}/X{number}"):
        found = f"DISPLAY is {display}, which has no socket in {SOCKETS}" if display else "DISPLAY is not set"
        raise Error(f"the nested X server needs an X display on this machine, or Xwayland; {found}")
    return number


def check_display() -> None:
    """Raises Error if `Display` is bound to."""
    if not shutil.which("Xephyr", path=os.defpath):
        raise Error("Xephyr is not installed (Debian and Ubuntu: apt install xserver-xephyr)")
    _analysts_display()


def _command(folder: str, outer: int, ready: int, title: str) -> list[str]:
    words = [shutil.which("bwrap") or "/usr/bin/bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
    words += ["--cap-drop", "ALL", "--dev", "/dev", "--tmpfs", "/tmp", "--chdir", "/", "--bind", folder, SOCKETS]
    words += ["--ro-bind", f"{SOCKETS}/X{outer}", f"{SOCKETS}/X{outer}"]
    words += ["--ro-bind-try", os.environ.get("XAUTHORITY") or os.path.expanduser("~/.Xauthority"), _AUTHORITY]
    for path in _SYSTEM:
        words += ["--ro-bind-try", path, path]
    words += ["--", "Xephyr", f":{outer + 1}", "-displayfd", str(ready), "-screen", _SCREEN, "-title", title]
    # The ids of shared memory mean something else on each side of an IPC namespace.
    return [*words, "-resizeable", "-noreset", "-no-host-grab", "-nolisten", "tcp", "-extension", "MIT-SHM"]


class Display:
    def __init__(self, sandbox: Sandbox, path: bytes, title: str) -> None:
        """Mounts the new server's socket over that file of the stage."""
        check_display()
        outer = _analysts_display()
        env = {"PATH": os.defpath, "DISPLAY": f":{outer}", "XAUTHORITY": _AUTHORITY, "XEPHYR_NO_SHM": "1"}
        with contextlib.ExitStack() as cleanup:
            private = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="c2sr-display-"))
            os.mkdir(folder := os.path.join(private, "sockets"))
            reading, writing = os.pipe()
            complaints, ready = os.memfd_create("c2sr-xephyr"), cleanup.enter_context(open(reading, "rb", 0))
            cleanup.callback(os.close, complaints)
            with open(writing, "wb"):
                words, nothing = _command(folder, outer, writing, title), subprocess.DEVNULL
                self._server = subprocess.Popen(
                    words, 0, None, nothing, nothing, complaints, pass_fds=[writing], env=env, process_group=0
                )
            try:
                if not (select.select([ready], [], [], _PATIENCE_SECONDS)[0] and ready.readline()):
                    said = decode(os.pread(complaints, 4096, 0)).strip().rpartition("\n")[2]
                    raise Error(f"the nested X server did not start: {said or 'it does not answer'}")
                sandbox.lend(os.fsencode(f"{folder}/X{outer + 1}"), path)
            except BaseException:
                self.close()
                raise

    @property
    def is_closed(self) -> bool:
        """As it is once the analyst has closed its window."""
        return self._server.poll() is not None

    def close(self) -> None:
        self._server.kill()
        self._server.wait()
