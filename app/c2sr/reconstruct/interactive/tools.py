"""The analyst's tools: this machine's programs, read-only, in a root of their own inside the sandbox."""

import contextlib
import os
import re
import resource
import shutil
from collections.abc import Sequence
from typing import BinaryIO

from c2sr._native import built
from c2sr.errors import Error, LaunchError
from c2sr.reconstruct.interactive.terminal import Terminal
from c2sr.record.cell import Cell, user_and_home
from c2sr.record.luggage import Luggage
from c2sr.record.plan import Plan
from c2sr.record.walk import walk
from c2sr.sandbox.annex import STAGE, Annex
from c2sr.sandbox.holder import RUNTIME, Caps, Sandbox
from c2sr.text import decode, encode
from c2sr.trace.entries import Header

PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
TERM = b"TERM=xterm-256color"
# The files on the stage are the target's, so gdb runs no script that it finds there.
_GDB_SETTINGS = ("auto-load off", "debuginfod enabled off", f"sysroot {STAGE.decode()}", "confirm off", "height 0")
# Once gdb has the process, SIGCONT takes back the hold's stop, at which `continue` would otherwise stop again.
_GDB_SIGNALS = ("handle SIGSYS nostop noprint pass", "handle SIGCONT nostop noprint nopass", "shell kill -CONT $HELD")
_PAST_THE_RUNTIME = """python exec('''
frame = gdb.newest_frame()
while frame and frame.type() != gdb.SIGTRAMP_FRAME: frame = frame.older()
if frame and frame.older(): frame.older().select()''')""".replace("\n", "\\n")
_ANONYMOUS_CODE = re.compile(rb"^([0-9a-f]+)-\S+ r-xp \S+ \S+ 0 *$", re.MULTILINE)
_TELLING_BYTES = 1024  # the runtime's headers and its build's id
_SPARE_PIDS = (2_000, 20_000)


def find_tool(name: str) -> bytes:
    """Among the system's programs, which are all that is mounted."""
    if path := shutil.which(name, path=PATH):
        return os.fsencode(path)
    raise Error(f"{name} is not installed (Debian and Ubuntu: apt install {name})")


def pack(paths: Sequence[str | os.PathLike[str]]) -> Luggage:
    luggage = Luggage(b"/")
    try:
        for path in paths:
            luggage.expose(os.fsencode(os.path.abspath(path)))
    except LaunchError as error:
        raise Error(str(error)) from None
    return luggage


def confine(plan: Plan, caps: Caps) -> None:
    plan.limit(resource.RLIMIT_NPROC, caps.processes)
    plan.limit(resource.RLIMIT_CORE, 1)  # 1, since the kernel pipes a core to the host's handler even at 0
    plan.confine()


def furnish(
    sandbox: Sandbox, header: Header, expose: Sequence[str | os.PathLike[str]], cleanup: contextlib.ExitStack
) -> Annex:
    luggage = pack(expose)
    annex = Annex(sandbox, luggage.bytes, len(luggage.items))
    cleanup.callback(annex.close)
    try:
        Cell(annex).furnish(luggage, b"/", header.uid, header.gid)
    except LaunchError as error:
        raise Error(str(error)) from None
    for path in expose:
        annex.freeze(os.fsencode(os.path.realpath(path)))
    return annex


class Tools:
    """Only on the supervisor's thread, which alone talks to the holder."""

    def __init__(self, sandbox: Sandbox, annex: Annex, header: Header, caps: Caps) -> None:
        self._sandbox, self._header, self._caps = sandbox, header, caps
        annex.take_in_stage()

    def gdb(self, pid: int, tid: int, commands: Sequence[str]) -> Terminal:
        words = [find_tool("gdb"), b"-q", b"-nx", *[b"-batch"] * bool(commands)]
        for setting in _GDB_SETTINGS:
            words += [b"-iex", b"set " + setting.encode()]
        # Attached by a thread's id, gdb would take that thread for the whole process.
        choose = f"python [t.switch() for t in gdb.selected_inferior().threads() if t.ptid[1] == {tid}]"
        first = *_GDB_SIGNALS, *self._injected_runtime(pid), *[choose] * (tid != pid), _PAST_THE_RUNTIME
        for command in (*first, *(commands or ["backtrace"])):
            words += [b"-ex", encode(command)]
        program = self._link(pid, "exe")
        words += [b"-se", STAGE + program] if program and self._is_there(program) else []
        return self._start("gdb", pid, [*words, b"-p", b"%d" % pid], bool(commands))

    def shell(self, pid: int, script: str | None) -> Terminal:
        shell = os.fsencode(shutil.which("bash", path=PATH) or "/bin/sh")
        words = [shell, b"-c", encode(script)] if script is not None else [shell]
        return self._start("shell", pid, words, script is not None)

    def _injected_runtime(self, pid: int) -> list[str]:
        """No loader tells gdb of it, and without its unwind tables gdb does not get to the program's frames."""

        def opened(name: str) -> BinaryIO:
            return open(os.open(f"{pid}/{name}", os.O_RDONLY, dir_fd=self._sandbox.proc), "rb")

        with open(built("c2sr-runtime.so"), "rb") as file:
            head = file.read(_TELLING_BYTES)
        with contextlib.suppress(OSError, OverflowError), opened("maps") as maps, opened("mem") as memory:
            for start in (int(found, 16) for found in _ANONYMOUS_CODE.findall(maps.read())):
                if os.pread(memory.fileno(), len(head), start) == head:
                    return [f"add-symbol-file {decode(STAGE + RUNTIME)} -o {start:#x}"]
        return []

    def _link(self, pid: int, name: str) -> bytes:
        with contextlib.suppress(OSError):
            return os.readlink(f"{pid}/{name}".encode(), dir_fd=self._sandbox.proc)
        return b""

    def _is_there(self, path: bytes) -> bool:
        handle = walk(self._sandbox.root, path)
        if handle is not None:
            os.close(handle)
        return handle is not None

    def _start(self, name: str, pid: int, words: list[bytes], unattended: bool) -> Terminal:
        if any(b"\0" in word for word in words):
            raise Error("a command cannot hold a NUL byte")
        user, home = user_and_home(self._header.uid)
        env = [f"PATH={PATH}", f"HOME={home}", f"USER={user}", "LANG=C.UTF-8", f"HELD={pid}", "PS1=\\w$ "]
        folder, plan, terminal = self._link(pid, "cwd"), Plan(), Terminal(name)
        plan.take_terminal(0)
        plan.enter(STAGE + folder * self._is_there(folder))
        confine(plan, self._caps)
        fd = plan.execute_plainly(words[0], words, [*map(encode, env), b"TERM=dumb" if unattended else TERM])
        try:
            self._sandbox.hand_over(terminal.inner)
            # The pids after the target's are likely to be wanted for its children.
            self._sandbox.suggest_pid(max(_SPARE_PIDS, key=lambda spare: abs(spare - pid)))
            self._sandbox.visit(pid, fd, terminal.inner)
        except OSError as error:
            raise Error(f"cannot start {name}: {error.strerror}") from None
        finally:
            os.close(fd)
            terminal.release()
        return terminal
