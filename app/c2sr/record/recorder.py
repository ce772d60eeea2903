"""Runs a command under the runtime, and collects until its last process is gone."""

import contextlib
import errno
import os
import signal
import socket
import time
from collections.abc import Callable, Sequence
from typing import BinaryIO

from c2sr._native import built
from c2sr.errors import LaunchError
from c2sr.record.collector import Collector
from c2sr.record.host import STANDARD_NAMES, describe_descriptor, describe_host, inheritable, original_environment
from c2sr.record.plan import Plan
from c2sr.record.ring import Ring, adopt_orphans
from c2sr.text import decode
from c2sr.trace import format
from c2sr.trace.entries import OPEN_END, Ending, Gap
from c2sr.trace.records import Assembler, split
from c2sr.trace.writer import TraceWriter

_IDLE_SECONDS = 0.01
_FLUSH_SECONDS = 1.0
_QUIET_WAIT_SECONDS = 1.0
_HEADROOM = 0.9  # of what a reader accepts


def _status_for(number: int) -> int:
    return 127 if number == errno.ENOENT else 126


def find_program(name: bytes, env: list[bytes], folder: bytes) -> bytes:
    """Searches as execvp does."""
    search = next((variable[5:] for variable in env if variable.startswith(b"PATH=")), os.fsencode(os.defpath))
    paths = [name] if b"/" in name else [os.path.join(part or b".", name) for part in search.split(b":")]
    existing = [path for path in paths if name and os.path.exists(os.path.join(folder, path))]
    for path in existing:
        if os.path.isfile(full := os.path.join(folder, path)) and os.access(full, os.X_OK):
            return path
    if existing:
        raise LaunchError(f"cannot run {decode(name)}: it is not an executable file", 126)
    raise LaunchError(f"cannot run {decode(name)}: no such command", 127)


def _create(path: str, force: bool) -> BinaryIO:
    try:
        if force and os.path.lexists(path):
            if not os.path.islink(path) and not os.path.isfile(path):
                raise LaunchError(f"cannot write the trace {path}: it is not a regular file")
            os.unlink(path)
        return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")
    except FileExistsError:
        raise LaunchError(f"{path} exists already; --force replaces it") from None
    except OSError as error:
        raise LaunchError(f"cannot write the trace {path}: {error.strerror}") from None


class Recorder:
    """One recording. It is meant to have its process to itself: it adopts and reaps every orphan."""

    def __init__(self, command: list[bytes], env: list[bytes], say: Callable[[str], None]) -> None:
        self._command, self._env, self._say = command, env, say
        self._pid = self._early_signal = 0
        self._status: int | None = None
        self._leave = False
        self._launched = False
        self._first_result: int | None = None
        self._assembler: Assembler | None = Assembler()

    def pass_signal(self, number: int, delivered: bool) -> None:
        """To the command, unless it has it already. Once that has exited, ends the wait for what it left running."""
        if self._status is not None:
            self._leave = True
        elif not self._pid:
            self._early_signal = number
        elif not delivered:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def run(self, path: str, force: bool = False) -> int:
        """Returns the command's exit status, or 128 + N for signal N."""
        folder = os.getcwdb()
        program = find_program(self._command[0], self._env, folder)
        with contextlib.ExitStack() as cleanup:
            file = cleanup.enter_context(_create(path, force))
            try:
                self._record(file, program, folder, cleanup)
            except OSError as error:
                cleanup.callback(self._wait_unrecorded)
                with contextlib.suppress(OSError):
                    file.close()
                raise LaunchError(f"recording into {path} stopped: {error.strerror}") from None
        if not self._launched and self._status == 125:
            os.unlink(path)
            raise LaunchError("the runtime could not start; `c2sr doctor` says why")
        if self._first_result and self._first_result < 0:
            os.unlink(path)
            reason = os.strerror(-self._first_result)
            raise LaunchError(f"cannot run {decode(program)}: {reason}", _status_for(-self._first_result))
        return self._status or 0

    def _record(self, file: BinaryIO, program: bytes, folder: bytes, cleanup: contextlib.ExitStack) -> None:
        def hold(path: str) -> int:
            cleanup.callback(os.close, fd := os.open(path, os.O_PATH))
            return fd

        runtime = built("c2sr-runtime.so")
        if " " in runtime or ":" in runtime:  # either would split LD_PRELOAD
            runtime = f"/proc/{os.getpid()}/fd/{hold(runtime)}"
        writer = TraceWriter(file, describe_host(self._command, folder))
        ring = Ring(os.fsencode(runtime), socket.socket(socket.AF_UNIX), os.getpid())
        try:
            for fd in inheritable():
                writer.add(entry := describe_descriptor(fd))
                if fd < len(STANDARD_NAMES):
                    ring.set_stream(fd, entry.stat.identity)
            collector = Collector(ring, writer, hold("/"), hold("/proc"))
            collector.snapshots.note_path(folder)
            self._launch(Plan().execute(ring.ticket, program, self._command, self._env))
            self._collect(ring, collector, writer)
        finally:
            ring.close()
        self._wait_unrecorded()
        writer.add(Ending(self._status or 0))
        writer.seal()

    def _launch(self, plan: int) -> None:
        adopt_orphans()
        os.set_inheritable(plan, True)
        launcher = built("c2sr-launcher")
        restored = (signal.SIGPIPE, signal.SIGXFSZ)  # Python ignores them
        self._pid = os.posix_spawn(launcher, [launcher, f"{plan:x}"], {}, setsigdef=restored)
        os.close(plan)
        if self._early_signal:
            os.kill(self._pid, self._early_signal)

    def _reap(self) -> bool:
        """Returns whether any process is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    self._note_status(ended[1])
        except ChildProcessError:
            return False
        return True

    def _note_status(self, wait_status: int) -> None:
        code = os.waitstatus_to_exitcode(wait_status)
        self._status = code if code >= 0 else 128 - code

    def _wait_unrecorded(self) -> None:
        if self._pid and self._status is None:
            self._note_status(os.waitpid(self._pid, 0)[1])

    def _collect(self, ring: Ring, collector: Collector, writer: TraceWriter) -> None:
        flushed = with_command = time.monotonic()
        announced = False
        while True:
            running = self._reap()
            batch = collector.collect()
            self._watch_first_call(batch.heads, batch.payloads)
            if reason := self._reason_to_stop(writer):
                writer.add(Gap("stopped", reason, collector.next_id, OPEN_END))
                self._say(reason)
                return
            if batch.more:
                continue
            if not running:
                return
            now = time.monotonic()
            if now - flushed > _FLUSH_SECONDS:
                writer.flush()
                flushed = now
            if self._status is None:
                with_command = now
            elif now - with_command > _QUIET_WAIT_SECONDS and not announced:
                announced = True
                self._say("the command has exited; still recording what it left running (Ctrl-C ends the recording)")
            ring.wait(_IDLE_SECONDS)

    def _reason_to_stop(self, writer: TraceWriter) -> str:
        if writer.loaded_bytes > _HEADROOM * format.MAX_LOADED_BYTES or writer.records > _HEADROOM * format.MAX_RECORDS:
            return "the trace reached the largest size that c2sr opens; the program ran on unrecorded"
        return "the recording was ended while processes were still running" if self._leave else ""

    def _watch_first_call(self, heads: bytes, payloads: bytes) -> None:
        self._launched |= bool(heads)
        for head, payload in split(heads, payloads) if self._assembler else ():
            if self._assembler and (call := self._assembler.add(head, payload)):
                self._first_result, self._assembler = call.result, None
                return


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def record_here(command: Sequence[str], output: str, force: bool, say: Callable[[str], None]) -> int:
    """Gives this whole process over to one recording: its environment, its descriptors and its signals."""
    recorder = Recorder([os.fsencode(word) for word in command], original_environment(), say)

    def relay(number: int, _: object) -> None:
        # The terminal sends Ctrl-C to the command itself; a second one would be ours, not the user's.
        from_keyboard = number in (signal.SIGINT, signal.SIGQUIT) and _is_in_foreground()
        recorder.pass_signal(number, delivered=from_keyboard)

    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, relay)
    return recorder.run(output, force)
