"""The analyst's part in one attempt. All that bears on the verdict is written into the attempt's trace."""

import contextlib
import fcntl
import os
import termios
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from c2sr.errors import Cancelled
from c2sr.model.entities import Event
from c2sr.reconstruct import findings
from c2sr.reconstruct.attendant import Attendant
from c2sr.reconstruct.interactive import tools
from c2sr.reconstruct.interactive.debugger import TERMINAL_FD, TERMINAL_NAME
from c2sr.reconstruct.interactive.freezer import Freezer
from c2sr.reconstruct.interactive.hold import Hold
from c2sr.reconstruct.interactive.interaction import HOLDS
from c2sr.reconstruct.interactive.terminal import Terminal
from c2sr.reconstruct.interactive.variation import TERMINAL_DEVICE, Variation
from c2sr.reconstruct.script import verb_of
from c2sr.record import ring
from c2sr.sandbox.annex import Annex
from c2sr.sandbox.display import Display
from c2sr.sandbox.holder import DEVICES, Caps, Sandbox
from c2sr.syscalls.structs import Stat
from c2sr.syscalls.table import SYSCALLS, Family
from c2sr.text import encode, printable
from c2sr.trace.entries import Handled, Header, Heard, Inherited
from c2sr.trace.writer import TraceWriter

_T = TypeVar("_T")
_WATCHDOG_SECONDS = 0.2
_PARTING_SECONDS = 5.0
_LAST_OUTPUT_SECONDS = 0.1
_ALIKE = {"write": (Family.WRITE, Family.SEND, Family.TRANSFER), "read": (Family.READ, Family.RECEIVE)}
_OTHER_DISPLAYS = (b"DISPLAY=", b"WAYLAND_DISPLAY=", b"MOZ_HEADLESS=")
_HEADLESS = (b"--headless", b"-headless")


@dataclass(frozen=True)
class Analyst:
    """Each callback runs on a thread of its own."""

    on_hold: Callable[[Hold], None] | None = None
    on_terminal: Callable[[Terminal], None] | None = None  # the program's, or its debugger's
    stop: threading.Event = field(default_factory=threading.Event)  # ends the attempt, which is then judged


class Attendance(Attendant):
    def __init__(self, variation: Variation, analyst: Analyst, caps: Caps, cancel: threading.Event) -> None:
        self._variation, self._wish, self._scene = variation, variation.interaction, variation.script.scene
        self._analyst, self._caps, self._cancel = analyst, caps, cancel
        self.altered = "\n".join(printable(edit.message) for edit in variation.edits)
        self.devices = (*DEVICES, b"tty") if self._wish.terminal else DEVICES
        self.is_driven, self.holds_at_begin = self._wish.is_driven, self._wish.hold == "begin"
        self.annex: Annex | None = None
        self._tools: tools.Tools | None = None
        self._display: Display | None = None
        self._terminal: Terminal | None = None
        self._hold: Hold | None = None
        self._freezer: Freezer | None = None
        self._visiting: threading.Thread | None = None
        self._typing: threading.Thread | None = None
        self._failure: BaseException | None = None
        self._excess = ""
        self._opened: set[str] = set()

    @property
    def _is_visited(self) -> bool:
        return self._visiting is not None and self._visiting.is_alive()

    @property
    def is_untimed(self) -> bool:
        return self.is_driven or self._wish.debugger or self._is_visited

    @property
    def terminal(self) -> int | None:
        return self._terminal.inner if self._terminal and self._wish.terminal else None

    @property
    def further(self) -> tuple[Inherited, int] | None:
        if not (self._terminal and self._wish.debugger):
            return None
        fd = self._terminal.inner
        status, size = Stat.of(os.fstat(fd)), fcntl.ioctl(fd, termios.TIOCGWINSZ, bytes(8))
        return Inherited(TERMINAL_FD, TERMINAL_NAME, os.O_RDWR, status, TERMINAL_FD, terminal=size), fd

    def furnish(self, sandbox: Sandbox, header: Header, writer: TraceWriter, cleanup: contextlib.ExitStack) -> None:
        self._sandbox, self._writer, wish, variation = sandbox, writer, self._wish, self._variation
        cleanup.callback(self._part)
        for edit in variation.edits:
            writer.add(edit)
        if wish.display:
            self._display = Display(sandbox, variation.socket, f"c2sr stage: {printable(self._scene.argv[0], 60)}")
            cleanup.callback(self._display.close)
            text = "the X connection was supplied by a nested server, so what was shown and done there is not matched"
            writer.add(Handled(findings.BY_HAND, text, "display"))
            if self._arguments(self._scene.argv) != self._scene.argv:
                writer.add(Handled(findings.BY_HAND, "the browser was started without --headless, so that it shows"))
        if wish.terminal:
            self._terminal = Terminal("program")
            sandbox.hand_over(self._terminal.inner)
            sandbox.show(TERMINAL_DEVICE)
            text = "the program's input was typed by hand, and is compared with the recorded input"
            writer.add(Handled(findings.BY_HAND, text, "terminal"))
        if variation.debugger:
            self._terminal = Terminal("debugger")
            sandbox.hand_over(self._terminal.inner)
            variation.debugger.furnish(sandbox)
            for remark in variation.debugger.remarks():
                writer.add(remark)
        if wish.tools or wish.under:
            self.annex = tools.furnish(sandbox, header, wish.expose, cleanup)
        if self.annex and wish.hold:
            self._tools = tools.Tools(sandbox, self.annex, header, self._caps)

    def watch(self, table: bytes) -> bytes:
        begin, watched = self._scene.begin, bytearray(table)
        for call in SYSCALLS if self.holds_at_begin else ():
            if call.family in _ALIKE.get(verb_of(begin), (begin.family,)):
                watched[call.number] |= ring.WATCH_AFTER
        return bytes(watched)

    def command(self, program: bytes, argv: list[bytes]) -> tuple[bytes, list[bytes]]:
        debugger = self._variation.debugger
        return (debugger and debugger.command) or (program, self._arguments(argv))

    def _arguments(self, argv: list[bytes]) -> list[bytes]:
        shows_browser = self._wish.display and self._scene.is_free
        return [word for word in argv if word.partition(b"=")[0] not in _HEADLESS] if shows_browser else argv

    def environment(self, env: list[bytes]) -> list[bytes]:
        if self._wish.display:
            env = [each for each in env if not each.startswith(_OTHER_DISPLAYS)] + [encode(self._variation.display)]
        if self._wish.terminal and not any(each.startswith(b"TERM=") for each in env):
            env = [*env, tools.TERM]
        return self._variation.debugger.environment(env) if self._variation.debugger else env

    def _start(self, work: Callable[[_T], None], subject: _T) -> threading.Thread:
        def run() -> None:
            try:
                work(subject)
            except BaseException as error:
                self._failure = error

        thread = threading.Thread(target=run, name="c2sr-analyst", daemon=True)
        thread.start()
        return thread

    def launched(self) -> None:
        def attend(terminal: Terminal) -> None:
            if self._analyst.on_terminal:
                self._analyst.on_terminal(terminal)
            terminal.read_all()

        if self._terminal:
            self._terminal.release()
            self._typing = self._start(attend, self._terminal)

    def _visit(self, hold: Hold) -> None:
        try:
            if self._analyst.on_hold:
                self._analyst.on_hold(hold)
        finally:
            for terminal in hold.terminals:
                terminal.close()

    def _begin_hold(self, at: str, recorded: Event, event: Event) -> Hold:
        record = event.record
        self._hold = hold = Hold(at, recorded.id, record.pid, record.tid, event.image.name, self._analyst.stop)
        self._visiting = self._start(self._visit, hold)
        return hold

    def _wait(self, hold: Hold, freezer: Freezer, on_open: Callable[[str], None], debugger_releases: bool) -> None:
        """The caps on memory and processes go on counting, and the tools count too."""
        checked = time.monotonic()
        while self._is_visited and not (self._cancel.is_set() or self._analyst.stop.is_set() or self._excess):
            hold.serve(self._tools, on_open)
            if debugger_releases and hold.terminals and freezer.is_let_run(hold.tid):
                break
            if time.monotonic() - checked > _WATCHDOG_SECONDS:
                checked, self._excess = time.monotonic(), self._sandbox.usage().excess(self._caps)
                freezer.keep()
        hold.released = True

    def _note_opening(self, name: str) -> None:
        if name not in self._opened:
            self._opened.add(name)
            tool = "gdb" if name == "gdb" else "a shell"
            text = f"{tool} was opened at SBEGIN, so the analyst may have changed the process or the stage before SEND"
            self._writer.add(Handled(findings.TOUCHED, text, event=self._scene.begin.id))

    def hold_at_begin(self, event: Event) -> None:
        self.holds_at_begin, freezer = False, Freezer(self._sandbox)
        self._writer.add(Handled(findings.BY_HAND, "the attempt was held at SBEGIN", event=self._scene.begin.id))
        self._wait(self._begin_hold("SBEGIN", self._scene.begin, event), freezer, self._note_opening, True)
        if self._cancel.is_set():
            raise Cancelled
        if not self.reason_to_stop():
            freezer.thaw()

    def reason_to_stop(self) -> str:
        if self._failure:
            raise self._failure
        if self._analyst.stop.is_set():
            return "it was stopped by the analyst"
        return (
            "it was stopped when its display was closed" if self._display and self._display.is_closed else self._excess
        )

    def freeze_at_end(self) -> bool:
        if self._wish.hold == "end" or self.holds_at_begin or self._is_visited:
            self._freezer = Freezer(self._sandbox)
        return self._freezer is not None

    def conclude(self, inherited: list[Inherited]) -> None:
        if self._wish.hold and not (self._hold or self._freezer):
            text = f"the attempt was never held, since it did not get to {HOLDS[self._wish.hold]}"
            self._writer.add(Handled(findings.BY_HAND, text))
        if self._terminal and self._typing:
            self._typing.join(_LAST_OUTPUT_SECONDS if self._freezer else _PARTING_SECONDS)
            shown = bytes(self._terminal.transcript)
            if self._wish.debugger:
                if not shown:
                    self._writer.add(Handled(findings.BY_HAND, "the debugger never got to the script's first line"))
            elif name := next((entry.name for entry in inherited if entry.terminal and entry.fd in (1, 2)), None):
                self._writer.add(Heard(name, 1, len(shown), self._writer.add_content(shown)))
        if self._failure:
            raise self._failure

    def hold_at_end(self, event: Event) -> None:
        """The trace is sealed by now, so nothing that is done here bears on the verdict."""
        assert self._freezer
        hold = self._hold or self._begin_hold("SEND", self._scene.end, event)
        self._wait(hold, self._freezer, lambda _: None, False)
        if self._failure:
            raise self._failure

    def _part(self) -> None:
        if self._hold:
            self._hold.released = True
        for terminal in (self._terminal, *(self._hold.terminals if self._hold else ())):
            if terminal:
                terminal.close()
        for thread in (self._visiting, self._typing):
            if thread:
                thread.join(_PARTING_SECONDS)
