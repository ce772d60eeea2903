"""One recording: collects from a subject into a trace, until its last process is gone."""

import contextlib
import errno
import os
import signal
import time
from collections.abc import Callable
from typing import BinaryIO

from c2sr.errors import Error, LaunchError
from c2sr.record.collector import Collector
from c2sr.record.host import STANDARD_NAMES
from c2sr.record.ring import Ring
from c2sr.record.settings import Settings
from c2sr.record.subject import Subject
from c2sr.text import decode
from c2sr.trace.entries import OPEN_END, Ending, Gap, Inherited
from c2sr.trace.records import Assembler, split
from c2sr.trace.writer import Signer, TraceWriter

_IDLE_SECONDS = 0.01
_FLUSH_SECONDS = 1.0
_QUIET_WAIT_SECONDS = 1.0
_RELAYED = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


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


def _subject(settings: Settings, cleanup: contextlib.ExitStack) -> Subject:
    """Each kind is imported only when it is wanted, since a recording has to start quickly."""
    if settings.isolate:
        from c2sr.record.isolated import Isolated

        return Isolated(settings, cleanup)
    from c2sr.record.command import Command

    return Command(settings, cleanup)


def _signer(key: str | None) -> Signer | None:
    if key is None:
        return None
    from c2sr.trace.signing import load_signer

    try:
        return load_signer(key)
    except Error as error:
        raise LaunchError(str(error)) from None


class Recorder:
    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self._settings, self._say = settings, say
        self._started: Subject | None = None
        self._early_signal = 0
        self._leave = self._launched = False
        self._first_result: int | None = None
        self._assembler: Assembler | None = Assembler()

    def pass_signal(self, number: int) -> None:
        if self._started:
            self._leave |= self._started.signal(number)
        else:
            self._early_signal = number

    def run(self) -> int:
        """Returns the command's exit status, or 128 + N for signal N."""
        path, signer = self._settings.output, _signer(self._settings.sign)
        with contextlib.ExitStack() as cleanup:
            subject = _subject(self._settings, cleanup)
            file = cleanup.enter_context(_create(path, self._settings.force))
            try:
                self._record(subject, TraceWriter(file, subject.header), signer)
            except OSError as error:
                with contextlib.suppress(OSError):
                    file.close()
                subject.finish()
                raise LaunchError(f"recording into {path} stopped: {error.strerror}") from None
        if not self._launched and subject.status == 125:
            os.unlink(path)
            raise LaunchError("the runtime could not start; `c2sr doctor` says why")
        if self._first_result and self._first_result < 0:
            os.unlink(path)
            program, reason = decode(subject.header.command[0]), os.strerror(-self._first_result)
            raise LaunchError(f"cannot run {program}: {reason}", 127 if -self._first_result == errno.ENOENT else 126)
        return subject.status or 0

    def _record(self, subject: Subject, writer: TraceWriter, signer: Signer | None) -> None:
        ring = Ring(subject.runtime, subject.listener, 0 if subject.contained else os.getpid())
        try:
            for entry in subject.entries:
                writer.add(entry)
                if isinstance(entry, Inherited) and entry.fd < len(STANDARD_NAMES):
                    ring.set_stream(entry.fd, entry.stat.identity)
            collector = Collector(ring, writer, subject.root, subject.proc)
            collector.snapshots.note_path(subject.header.folder)
            subject.start(ring.ticket)
            self._started = subject
            if self._early_signal:
                self.pass_signal(self._early_signal)
            self._collect(subject, ring, collector, writer)
        finally:
            ring.close()
        subject.finish()
        writer.add(Ending(subject.status or 0))
        writer.seal(signer)

    def _collect(self, subject: Subject, ring: Ring, collector: Collector, writer: TraceWriter) -> None:
        flushed = with_command = time.monotonic()
        announced = False
        while True:
            running = subject.poll()
            batch = collector.collect()
            self._watch_first_call(batch.heads, batch.payloads)
            if self._leave:
                reason = "the recording was ended while processes were still running"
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
            if subject.status is None:
                with_command = now
            elif now - with_command > _QUIET_WAIT_SECONDS and not announced:
                announced = True
                self._say("the command has exited; still recording what it left running (Ctrl-C ends the recording)")
            ring.wait(_IDLE_SECONDS)

    def _watch_first_call(self, heads: bytes, payloads: bytes) -> None:
        self._launched |= bool(heads)
        for head, payload in split(heads, payloads) if self._assembler else ():
            if self._assembler and (call := self._assembler.add(head, payload)):
                self._first_result, self._assembler = call.result, None
                return


def record_here(settings: Settings, say: Callable[[str], None]) -> int:
    """Gives this whole process over to one recording: its environment, its descriptors and its signals."""
    recorder = Recorder(settings, say)
    for number in _RELAYED:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: recorder.pass_signal(number))
    return recorder.run()
