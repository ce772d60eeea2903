"""One attempt: sets the stage, runs the command in step with the matcher, and stops it at SEND."""

import contextlib
import heapq
import math
import os
import resource
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count

from c2sr.errors import Cancelled, Error
from c2sr.model.builder import Builder
from c2sr.model.entities import Event, Medium
from c2sr.reconstruct.answer import PROCEED, Piece
from c2sr.reconstruct.answers import Answers, affects_others, watch_table
from c2sr.reconstruct.attendant import Attendant
from c2sr.reconstruct.covers import Covers
from c2sr.reconstruct.entrances import Entrances
from c2sr.reconstruct.free import FreeAnswers, free_watch_table, not_stored_again, without_display
from c2sr.reconstruct.inheritance import Inheritance
from c2sr.reconstruct.matcher import Matcher
from c2sr.reconstruct.moments import Moments
from c2sr.reconstruct.peers import Peers
from c2sr.reconstruct.projection import Projection
from c2sr.reconstruct.restaging import Restaging, changes_for
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.stage import MAX_LEFT_FILE_BYTES, Stage
from c2sr.reconstruct.staging import Staging
from c2sr.reconstruct.turns import Turns
from c2sr.reconstruct.waits import Waits
from c2sr.record import ring
from c2sr.record.collector import Collector
from c2sr.record.plan import Plan
from c2sr.record.porter import Porter
from c2sr.sandbox import network
from c2sr.sandbox.holder import RUNTIME, Caps, Sandbox, SandboxError
from c2sr.syscalls.table import Family
from c2sr.text import byte_count, printable
from c2sr.trace import records
from c2sr.trace.entries import Ending, Entry, Header, Heard, TlsKeys
from c2sr.trace.frames import Blob
from c2sr.trace.reader import Trace
from c2sr.trace.records import Flag, Note, Record
from c2sr.trace.writer import TraceWriter

MAX_LOGGED_BYTES = 1 << 30
MAX_RECORDS = 3_000_000
_BUSY_SECONDS, _DROWSY_SECONDS, _IDLE_SECONDS = 0.001, 0.003, 0.01
_WATCHDOG_SECONDS = 0.2
_EXCLUSIVE_SECONDS = 0.05
_SETTLE_SECONDS = 0.05
_SILENCE_SECONDS = 3.0
_POSITION_SECONDS = 0.05


@dataclass
class Setting:
    """What all attempts at a scene share."""

    script: Script
    timeout: float | None = None
    caps: Caps = field(default_factory=Caps)
    cancel: threading.Event = field(default_factory=threading.Event)
    real_time: bool = False  # no wait is skipped. It may be switched while an attempt runs
    deadline: float = math.inf  # by time.monotonic: when the search's budget is spent
    reached: int | None = None  # by time.monotonic_ns: when the last attempt was stopped at SEND
    attendant: Attendant = field(default_factory=Attendant)

    def __post_init__(self) -> None:
        scene = self.script.scene
        self.staging = Staging(scene)
        self.staging.add_trust(self.script.trust)
        image = scene.start.image
        self.program = (
            self.staging.find_program(scene.argv[0], image.env, image.folder) if scene.command else image.path
        )
        if any(b"\0" in word for word in (self.program, image.folder, *scene.argv)):
            raise Error("the command cannot be run: it holds a NUL byte")
        netlink = scene.model.find_resource("netlink")
        replies = (talk.content(sent=False).head(1 << 16) for talk in (netlink.conversations[:16] if netlink else ()))
        self.addresses = {address for reply in replies for address in network.addresses_in(reply)}
        self.changes = changes_for(scene, self.staging)
        recorded = max(sum(self.script.pauses), 0)
        self.seconds = self.timeout or 20 + 3 * recorded + len(scene.task) / 1000
        self.silence = _SILENCE_SECONDS + 1.5 * self.script.longest_pause


def attempt_header(setting: Setting) -> Header:
    scene = setting.script.scene
    header = replace(scene.model.header, command=scene.argv, folder=scene.start.image.folder, attempt=True)
    header.started, header.umask = time.time_ns(), scene.start.image.umask
    header.imported, header.timing, header.lacks = "", "", []
    header.altered = "\n".join(filter(None, (header.altered, setting.attendant.altered)))
    return header


class _Attempt:
    def __init__(self, setting: Setting, projection: Projection, file: int, cleanup: contextlib.ExitStack) -> None:
        self._setting, script, scene = setting, setting.script, setting.script.scene
        staging, recorded = setting.staging, scene.model.header
        monotonic = recorded.monotonic + scene.start.time - recorded.started
        sandbox = cleanup.enter_context(Sandbox(setting.caps, staging.bytes, len(staging.entries), monotonic))
        sandbox.connect_network(setting.addresses)
        self._sandbox, self._stage = sandbox, Stage(sandbox, staging)

        header, self._attendant = attempt_header(setting), setting.attendant
        self._writer = TraceWriter(cleanup.enter_context(os.fdopen(file, "wb", closefd=False)), header)
        self._attendant.furnish(sandbox, header, self._writer, cleanup)
        contents: dict[tuple[bytes, ...], Blob | bytes] = {}
        self._builder = Builder(header, lambda keys, _: contents.get(tuple(keys)))
        self._ring = ring.Ring(RUNTIME)
        cleanup.callback(self._ring.close)
        self._porter = Porter(self._ring, sandbox.socket(socket.AF_UNIX, socket.SOCK_STREAM), contained=True)
        cleanup.callback(self._porter.close)
        if scene.is_free:
            self._ring.shift_realtime(scene.begin.time - header.started)
        self._collector = Collector(self._ring, self._writer, sandbox.root, sandbox.proc, self._builder.add_entry)
        cleanup.callback(self._collector.close)
        snapshots = self._collector.snapshots
        snapshots.known, snapshots.only_device = self._stage.blobs, self._stage.device
        snapshots.contents, snapshots.max_bytes = contents, MAX_LEFT_FILE_BYTES
        self._guard()

        self._inheritance = Inheritance(script, staging, sandbox, self._attendant.terminal)
        cleanup.callback(self._inheritance.close)
        self._inheritance.prepare()
        if further := self._attendant.further:
            self._inheritance.add(*further)
        entries: list[Entry] = [*self._stage.links, *self._inheritance.entries]
        for entry in entries:
            self._collector.emit(entry)
        self._matcher = Matcher(script, self._builder.model.keys)
        self._turns = Turns(script, self._matcher)
        if scene.clients and isinstance(projection, Moments):
            restaging = Restaging(setting.changes, self._stage, sandbox, self._guard)
            self._turns = Entrances(script, self._matcher, scene.clients, projection, restaging.before)
        self._turns.given_up |= self._attendant.is_driven
        covers = Covers(lambda: script.trust.authority, lambda lines: self._collector.emit(TlsKeys(lines)))
        cleanup.callback(covers.close)
        self._peers = Peers(script, self._matcher, sandbox, covers)
        cleanup.callback(self._peers.close)
        self._answers = (FreeAnswers if scene.is_free else Answers)(
            script, self._builder.streams, self._matcher, projection, self._peers, self._stage, sandbox
        )

        self._assembler, self._order = records.Assembler(), count()
        self._calls: list[tuple[int, int, Record]] = []  # complete, but not yet their turn
        self._waiting: list[ring.Notice] = []
        self._pieces: dict[int, deque[Piece]] = {}
        self._exclusive: tuple[int, float] | None = None  # a thread whose call runs alone, and until when
        self._in_flight: set[int] = set()
        self._heard = 0
        self._started = self._active = self._checked = time.monotonic()
        self._waits = Waits(self._ring, sandbox.proc, projection.time)
        self._waits.keep_time(self._is_real_time)
        self._advanced = 0.0  # in virtual seconds
        self._followed = 0.0  # the same, but a recorded clock call or wait counts too
        self._skipped = 0.0  # by the last call
        self._untimed = 0.0  # the virtual seconds that count against no limit
        self._ticks = 0
        self._told: tuple[Event | None, float] = None, 0  # the position, and when

    def _guard(self) -> None:
        stage, script = self._stage, self._setting.script
        table = free_watch_table(script) if script.scene.is_free else watch_table(script)
        self._ring.set_stage(self._attendant.watch(table), stage.guarded, stage.proc_device)
        large = not_stored_again(stage) if script.scene.is_free else set()
        self._collector.snapshots.withheld = {(stage.device, inode) for inode in stage.guarded} | large

    def launch(self) -> None:
        setting, scene = self._setting, self._setting.script.scene
        image, header, plan = scene.start.image, scene.model.header, Plan()
        self._inheritance.arrange(plan)
        plan.enter(image.folder)
        plan.umask(image.umask)
        plan.limit(resource.RLIMIT_NPROC, setting.caps.processes)
        plan.limit(resource.RLIMIT_DATA, 2 * setting.caps.memory)
        plan.limit(resource.RLIMIT_CORE, 1)  # 1, since the kernel pipes a core to the host's handler even at 0
        plan.confine()
        program, argv = self._attendant.command(setting.program, scene.argv)
        env = without_display(image.env) if scene.is_free else image.env
        env = [*self._attendant.environment(env), *setting.script.trust.env]
        who = header.uid, header.gid, header.host
        fd = plan.execute(self._porter.ticket(enter_sandboxes=True), program, argv, env)
        try:
            self._sandbox.launch(
                fd, self._inheritance.fds, scene.start.process.pid, *who, devices=self._attendant.devices
            )
        finally:
            os.close(fd)
        self._inheritance.release()
        self._attendant.launched()

    def _connect_inherited(self, event: Event) -> None:
        for group, (link, recorded) in self._inheritance.links.items():
            descriptor = event.process.descriptors.get(group)
            if descriptor and (talk := descriptor.description.conversation):
                link.dialogue = self._matcher.transfers.inherit(talk, recorded) if link.speaks else None
                self._peers.add(talk, link)

    def _take_in(self) -> int:
        """Feeds the matcher in the order of ids, and returns the id below which nothing is outstanding."""
        batch = self._collector.collect()
        for head, payload in records.split(batch.heads, batch.payloads):
            if call := self._assembler.add(head, payload):
                heapq.heappush(self._calls, (call.id, next(self._order), call))
        self._waiting += [notice for notice in batch.notices() if notice.record.flags & Flag.WAITS]
        if batch.heads or batch.packed_notices:
            self._active, self._skipped = time.monotonic(), self._waits.skipped
        limit = 0 if batch.more else batch.next_id
        while self._calls and self._calls[0][0] < limit:
            event = self._builder.add(heapq.heappop(self._calls)[2])
            if len(self._builder.model.events) == 1:
                self._connect_inherited(event)
            if event.is_anchor:
                self._advanced = self._followed = self._waits.seconds
            self._waits.timers.notice(event)
            self._in_flight.discard(event.record.tid)
            if self._exclusive and self._exclusive[0] == event.record.tid:
                self._exclusive = None
            if self._matcher.end_at is None or event.id < self._matcher.end_at:
                self._feed(event)
        return limit

    def _feed(self, event: Event) -> None:
        matcher = self._matcher
        before, count = matcher.latest, len(matcher.reproduced)
        matcher.feed(event)
        self._peers.notice(event)
        is_step = matcher.latest is not before and len(matcher.reproduced) > count
        if is_step and matcher.latest and matcher.latest.id <= self._setting.script.scene.end.id:
            self._followed = self._waits.seconds

    def _answer(self, notice: ring.Notice) -> bool:
        """Returns False if the thread has to wait longer."""
        record, answer = notice.record, PROCEED
        if record.number == Note.NEXT:
            return self._next_piece(notice.channel)
        if record.flags & Flag.BEFORE:
            if self._exclusive and self._exclusive[0] != record.tid and time.monotonic() < self._exclusive[1]:
                return False
            event = self._builder.preview(record)
            if self._turns.must_wait(event):
                return False
            answer = self._answers.before(event)
            if affects_others(event):
                self._in_flight.add(record.tid)
                # Nobody may act on what might be SEND before we know, or take the pid meant for this clone.
                if event.family == Family.CLONE or self._matcher.could_be_end(event):
                    self._exclusive = record.tid, time.monotonic() + _EXCLUSIVE_SECONDS
        elif record.flags & Flag.AMEND:
            answer = self._answers.amend(self._builder.preview(record))
        self._pieces[notice.channel] = deque(answer.pieces())
        return self._next_piece(notice.channel)

    def _next_piece(self, channel: int) -> bool:
        pieces = self._pieces.get(channel)
        self._ring.answer(channel, *(pieces.popleft() if pieces else Piece(ring.PROCEED)))
        return True

    def _limit_reached(self) -> str:
        setting, now = self._setting, time.monotonic()
        if self._heard + self._writer.written > MAX_LOGGED_BYTES + setting.staging.bytes:
            return f"it was stopped after logging more than {byte_count(MAX_LOGGED_BYTES)}"
        if self._writer.records > MAX_RECORDS:
            return f"it was stopped after more than {MAX_RECORDS:,} calls"
        if reason := self._attendant.reason_to_stop() or self._matcher.asides.ending:
            return reason
        if self._attendant.is_untimed:
            self._restart_limits()
        if now > setting.deadline:
            return "it was stopped when the search's budget of time was spent"
        idle = self._waits.seconds - max(self._advanced, self._untimed)
        if idle > self._turns.patience and setting.timeout is None:
            return f"it was stopped {idle:.0f} s after the server had done with the played requests"
        is_over = setting.timeout is None and self._waits.seconds - self._untimed > setting.seconds
        if now - self._checked < _WATCHDOG_SECONDS and not is_over:
            return ""
        self._checked, usage = now, self._sandbox.usage()
        if usage.ticks != self._ticks:
            self._ticks, self._active = usage.ticks, now
        if usage.memory > setting.caps.memory:
            return f"it was stopped for using more than {byte_count(setting.caps.memory)} of memory"
        if usage.threads > setting.caps.processes:
            return f"it was stopped for running more than {setting.caps.processes:,} processes and threads"
        # A wait that is skipped costs nothing, so it may be as long as the time limit allows.
        silent = now - self._active + (self._waits.skipped - self._skipped) * is_over
        if silent > setting.silence and setting.timeout is None:
            events = self._builder.model.events
            last = f" after {events[-1].call.name} by {printable(events[-1].image.name)}" if events else ""
            return f"it was stopped, having waited {silent:.0f} s{last} for something that is not recorded"
        if is_over or now - self._started > setting.seconds:
            return f"it was stopped at the time limit of {setting.seconds:g} s"
        return ""

    def _restart_limits(self) -> None:
        self._started = self._active = time.monotonic()
        self._untimed = self._waits.seconds

    def _hold_at_begin(self, begin_at: int) -> None:
        """The target's virtual time stands still meanwhile."""
        self._attendant.hold_at_begin(self._builder.model.event(begin_at))
        self._restart_limits()

    @property
    def _is_real_time(self) -> bool:
        return self._setting.real_time or self._setting.script.scene.is_free or self._attendant.is_untimed

    def _tell(self, on_position: Callable[[int], None]) -> None:
        latest, now = self._matcher.latest, time.monotonic()
        if latest and latest is not self._told[0] and now - self._told[1] >= _POSITION_SECONDS:
            self._told = latest, now
            on_position(latest.id)

    def supervise(self, on_position: Callable[[int], None] | None) -> str:
        """Returns why the attempt was stopped, or nothing if it ended by itself."""
        while not self._setting.cancel.is_set():
            empty = self._sandbox.empty
            self._waits.keep_time(self._is_real_time)
            limit = self._take_in()
            if self._matcher.end_at is not None:
                self._setting.reached = time.monotonic_ns()
                self._settle()
                return "it was stopped at SEND"
            if on_position:
                self._tell(on_position)
            if self._attendant.holds_at_begin and self._matcher.begin_at is not None:
                self._hold_at_begin(self._matcher.begin_at)
                if reason := self._attendant.reason_to_stop():
                    return reason
            self._turns.advance()
            self._heard += (moved := self._peers.pump(self._turns.horizon))
            try:
                self._waiting = [n for n in self._waiting if n.record.id >= limit or not self._answer(n)]
            except (struct.error, ValueError, OverflowError):
                return "it was stopped for asking a question that the runtime cannot have asked"
            self._turns.given_up |= self._waits.seconds - self._followed > self._setting.silence / 2
            if empty and limit:
                return ""
            if reason := self._limit_reached():
                return reason
            self._sandbox.poll()
            if limit and not self._is_real_time:
                self._skip_wait(bool(moved))
            if limit and not moved and not self._sandbox.empty:
                idle = _DROWSY_SECONDS if self._waits.may_skip_soon else _IDLE_SECONDS
                self._ring.wait(_BUSY_SECONDS if self._waiting or self._peers.has_work else idle)
        raise Cancelled

    def _skip_wait(self, peers_moved: bool) -> None:
        """No jump passes a moment at which the supervisor would have acted."""
        setting = self._setting
        limit = self._untimed + setting.seconds if setting.timeout is None else math.inf
        if not self._turns.given_up and (self._waiting or self._turns.horizon is not None):
            limit = min(limit, self._followed + setting.silence / 2)
        is_brief = self._turns.given_up or (
            self._exclusive and time.monotonic() < self._exclusive[1] + _EXCLUSIVE_SECONDS
        )
        held = [] if is_brief else [n.record.tid for n in self._waiting if n.record.flags & Flag.BEFORE]
        self._waits.skip(limit, held, peers_moved, self._peers.has_work)

    def _settle(self) -> None:
        """No question is answered from here on, but calls that were let through may still have to report."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        while self._in_flight and time.monotonic() < deadline:
            self._peers.pump()
            self._ring.wait(_BUSY_SECONDS)
            self._take_in()

    def finish(self, stopped: str) -> None:
        status, end_at = self._sandbox.status, self._matcher.end_at
        if not (is_held := end_at is not None and self._attendant.freeze_at_end()):
            self._sandbox.kill()
        while not self._take_in():
            pass
        if not self._writer.records:
            complaint = self._sandbox.complaint()
            raise SandboxError(complaint) if complaint else Error("the command's folder or files could not be set up")
        while self._peers.pump():
            pass
        for talk, link in self._peers.links.items():
            if link.complete and (talk.medium == Medium.INHERITED or not talk.datagrams):
                chunks = self._writer.add_content(bytes(link.heard))
                self._writer.add(Heard(talk.resource.name, talk.number, len(link.heard), chunks))
        nodes = (node for resource in self._builder.model.resources for _, node in resource.nodes)
        rewritten = {
            node.identity[1] for node in nodes if node.identity and node.history and node.history.current.complete
        }
        self._stage.harvest(self._writer, rewritten)
        self._attendant.conclude(self._inheritance.entries)
        self._writer.add(Ending(status or 0, stopped))
        self._writer.seal()
        if is_held and end_at is not None:
            self._attendant.hold_at_end(self._builder.model.event(end_at))


def run_attempt(setting: Setting, projection: Projection, on_position: Callable[[int], None] | None = None) -> Trace:
    """The attempt's own trace, held in memory. Nothing else is left of it, however this ends.

    `on_position` is told, now and then, which recorded event the attempt has reproduced last.
    """
    file = os.memfd_create("c2sr-attempt")
    try:
        with contextlib.ExitStack() as cleanup:
            attempt = _Attempt(setting, projection, file, cleanup)
            attempt.launch()
            attempt.finish(attempt.supervise(on_position))
    except BaseException:
        os.close(file)
        raise
    return Trace(file, "the attempt's trace")
