"""One recording: collects from a subject into a trace, until its last process is gone."""

import contextlib
import errno
import os
import signal
import time
from collections.abc import Callable
from typing import BinaryIO, NoReturn

from c2sr.errors import Error, LaunchError
from c2sr.record.cache import ChunkCache
from c2sr.record.collector import Collector
from c2sr.record.porter import Porter
from c2sr.record.ring import Ring, keep_freed_memory
from c2sr.record.settings import Settings
from c2sr.record.spool import SpoolingWriter
from c2sr.record.subject import ENDING_SIGNALS, Subject
from c2sr.text import byte_count, decode
from c2sr.trace.entries import OPEN_END, STANDARD_NAMES, Ending, Entry, Gap, Inherited, to_map
from c2sr.trace.format import Frame
from c2sr.trace.output import Output
from c2sr.trace.records import Assembler, split
from c2sr.trace.writer import BATCH_BYTES, Signer

_IDLE_SECONDS = 0.01
_FLUSH_SECONDS = 0.5
_LAST_DRAIN_SECONDS = 10  # a program can go on filling a ring that is closed
_LAST_CALLS_SECONDS = 0.2
_QUIET_WAIT_SECONDS = 1.0
_RELAYED = (*ENDING_SIGNALS, signal.SIGUSR1, signal.SIGUSR2)
_SHRUGGED_OFF = (signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF, signal.SIGIO, *range(signal.SIGRTMIN, signal.NSIG))


def _create(path: str, force: bool) -> BinaryIO:
    try:
        if force and os.path.lexists(path):
            if not os.path.islink(path) and not os.path.isfile(path):
                raise LaunchError(f"cannot write the trace {path}: it is not a regular file")
            os.unlink(path)
        return open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "wb", buffering=0)
    except FileExistsError:
        raise LaunchError(f"{path} exists already; --force replaces it") from None
    except OSError as error:
        raise LaunchError(f"cannot write the trace {path}: {error.strerror}") from None


def _subject(settings: Settings, cleanup: contextlib.ExitStack) -> Subject:
    """Each kind is imported only when it is wanted, since a recording has to start quickly."""
    if settings.pid is not None:
        from c2sr.record.attached import Attached

        return Attached(settings, cleanup)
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


def _await_calls_under_way(ring: Ring, collector: Collector) -> None:
    """What the analyst has just seen a program do belongs in the trace. A call that blocks ends after it."""
    under_way, deadline = set(ring.intents()), time.monotonic() + _LAST_CALLS_SECONDS
    while under_way and time.monotonic() < deadline:
        collector.collect()
        ring.wait(_IDLE_SECONDS)
        under_way &= set(ring.intents())


class Recorder:
    def __init__(
        self,
        settings: Settings,
        say: Callable[[str], None],
        subject: Callable[[Settings, contextlib.ExitStack], Subject] = _subject,
    ) -> None:
        self._settings, self._say, self._make_subject = settings, say, subject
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
        settings, signer = self._settings, _signer(self._settings.sign)
        with contextlib.ExitStack() as cleanup:
            subject = self._make_subject(settings, cleanup)
            file = cleanup.enter_context(_create(settings.output, settings.force))
            output = Output(file, settings.max_size, None if subject.contained else ChunkCache())
            try:
                self._record(subject, output, signer)
                if not os.fstat(file.fileno()).st_nlink:
                    self._rescue(file.fileno())
            except (OSError, Error) as error:
                reason = error.strerror if isinstance(error, OSError) else str(error)
                self._give_up(subject, output, f"{reason}")
        if not self._launched and subject.status == 125:
            os.unlink(settings.output)
            raise LaunchError(subject.failure)
        if self._first_result and self._first_result < 0 and settings.command:
            os.unlink(settings.output)
            program, reason = decode(subject.header.command[0]), os.strerror(-self._first_result)
            raise LaunchError(f"cannot run {program}: {reason}", 127 if -self._first_result == errno.ENOENT else 126)
        return subject.status or 0

    def _rescue(self, trace: int) -> None:
        """The trace was deleted while it was written, as by a program that clears its folder."""
        import tempfile

        path = self._settings.output
        try:
            copy = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError:
            copy, path = tempfile.mkstemp(".c2sr", "rescued-")
        with open(copy, "wb") as file:
            while block := os.pread(trace, BATCH_BYTES, file.tell()):
                file.write(block)
        self._say(f"{self._settings.output} was deleted during the recording; all of it is now in {path}")

    def _give_up(self, subject: Subject, output: Output, reason: str) -> NoReturn:
        """The trace stays as far as it was written, without a seal."""
        path = self._settings.output
        if not self._started:
            os.unlink(path)
            raise LaunchError(f"cannot record into {path}: {reason}")
        gap = Gap("stopped", f"the trace could not be written any further: {reason}", output.first_missing, OPEN_END)
        with contextlib.suppress(OSError):
            output.step_back()
            output.write_ending(Frame.ENTRIES, [to_map(gap)])
        if subject.status is None and not subject.contained:
            self._say(f"{path}: {reason}; the program runs on unrecorded")
        subject.finish()
        raise LaunchError(f"recording into {path} stopped at event {gap.first}: {reason}")

    def _record(self, subject: Subject, output: Output, signer: Signer | None) -> None:
        max_size = self._settings.max_size
        subject.header.keyless = not self._settings.tls_keys
        batch_bytes = min(BATCH_BYTES, (max_size or OPEN_END) // 16)
        writer = SpoolingWriter(output, subject.header, batch_bytes, subject.may_be_nice)
        with contextlib.ExitStack() as cleanup:
            ring = Ring(subject.runtime)
            cleanup.callback(ring.close)
            collector = Collector(ring, writer, subject.root, subject.proc)
            cleanup.callback(collector.close)
            porter = Porter(ring, subject.listener, subject.contained)
            cleanup.callback(porter.close)
            collector.open_door = lambda: porter.open_door(subject.root)
            collector.snapshots.follows_roots, collector.snapshots.host_pids = not subject.contained, porter.host_pids
            self._start(subject, ring, collector, porter.ticket(self._settings.enter_sandboxes))
            cleanup.callback(subject.leave)
            cleanup.callback(ring.stop)
            ended = self._collect(subject, ring, collector, writer)
            if not ended:
                _await_calls_under_way(ring, collector)
            ring.stop()
            first_missing, deadline = collector.next_id, time.monotonic() + _LAST_DRAIN_SECONDS
            while not ended and not output.full and collector.collect().more and time.monotonic() < deadline:
                pass
            collector.sweep(all_gone=ended)
        self._take_entries(subject, collector)
        writer.settle()
        last: list[Entry] = []
        if reason := self._why_stopped(subject, output, ended):
            last.append(Gap("stopped", reason, output.first_missing if output.full else first_missing, OPEN_END))
            self._say(reason)
        # A trace that has reached its size is sealed at once, since the command may run for long.
        if not output.full or subject.contained:
            subject.finish()
        if subject.status is not None:
            last.append(Ending(subject.status, subject.stopped))
        writer.seal(signer, last)
        subject.finish()

    def _why_stopped(self, subject: Subject, output: Output, ended: bool) -> str:
        if output.full:
            fate = "was stopped" if subject.contained else "ran on unrecorded"
            size = byte_count(self._settings.max_size or 0)
            return f"the trace reached its limit of {size}" + f"; the program {fate}" * (not ended)
        return subject.stopped or ("" if ended else "the recording was ended while processes were still running")

    def _start(self, subject: Subject, ring: Ring, collector: Collector, ticket: bytes) -> None:
        for entry in subject.entries:
            if isinstance(entry, Inherited) and entry.fd < len(STANDARD_NAMES):
                ring.set_stream(entry.fd, entry.stat.identity)
        if self._settings.tls_keys:
            ring.want_keys()
        for identity in subject.mapped:
            ring.set_mapped(identity)
        self._take_entries(subject, collector)
        collector.snapshots.note_path(subject.header.folder)
        if subject.needs_door:
            collector.open_door()
        subject.start(ticket)
        self._started = subject
        if self._early_signal:
            self.pass_signal(self._early_signal)

    def _take_entries(self, subject: Subject, collector: Collector) -> None:
        while subject.entries:
            collector.emit(subject.entries.pop(0))
        if subject.notice:
            self._say(subject.notice)
            subject.notice = ""

    def _collect(self, subject: Subject, ring: Ring, collector: Collector, writer: SpoolingWriter) -> bool:
        """Returns whether the last process is gone."""
        flushed = with_command = time.monotonic()
        announced = False
        while not self._leave and not writer.output.full:
            running = subject.poll()
            self._take_entries(subject, collector)
            batch = collector.collect(patient=running)
            self._watch_first_call(batch.heads, batch.payloads)
            if not running and not batch.more:
                return True
            now = time.monotonic()
            if now - flushed > _FLUSH_SECONDS:
                collector.sweep()
                writer.flush()
                writer.check()
                flushed = now
            if subject.status is None or not running:
                with_command = now
            elif now - with_command > _QUIET_WAIT_SECONDS and not announced:
                announced = True
                self._say("the command has exited; still recording what it left running (Ctrl-C ends the recording)")
            if not batch.more:
                ring.wait(_IDLE_SECONDS)
        return False

    def _watch_first_call(self, heads: bytes, payloads: bytes) -> None:
        self._launched |= bool(heads)
        for head, payload in split(heads, payloads) if self._assembler else ():
            if self._assembler and (call := self._assembler.add(head, payload)):
                self._first_result, self._assembler = call.result, None
                return


def record_here(settings: Settings, say: Callable[[str], None]) -> int:
    """Gives this whole process over to one recording: its environment, its descriptors and its signals."""
    recorder = Recorder(settings, say)
    keep_freed_memory()
    for number in _RELAYED:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: recorder.pass_signal(number))
    for number in _SHRUGGED_OFF:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda *_: None)
    return recorder.run()
