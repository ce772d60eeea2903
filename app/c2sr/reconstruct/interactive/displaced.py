"""An attempt under strace or valgrind. The tool takes the runtime's place, so no call is seen and none is judged."""

import contextlib
import os
import resource
import signal
import time

from c2sr.errors import Cancelled
from c2sr.reconstruct import findings
from c2sr.reconstruct.inheritance import HIGHEST_FD, Inheritance
from c2sr.reconstruct.interactive import tools
from c2sr.reconstruct.interactive.attendance import Attendance
from c2sr.reconstruct.interactive.blind import BlindPeers
from c2sr.reconstruct.interactive.wrappers import wrapper_for
from c2sr.reconstruct.keep import TOOL_OUTPUT
from c2sr.reconstruct.links import Link
from c2sr.reconstruct.stage import Stage
from c2sr.reconstruct.supervisor import MAX_LOGGED_BYTES, Setting, attempt_header
from c2sr.record.plan import Plan
from c2sr.sandbox.holder import EVERYBODY, FIRST_FD, Sandbox, SandboxError
from c2sr.text import byte_count, count
from c2sr.trace.entries import Ending, Handled, Heard
from c2sr.trace.reader import Trace
from c2sr.trace.writer import TraceWriter

_LOG_FD = HIGHEST_FD + 200  # past what `Inheritance` moves descriptors through
_SLOWDOWN = 10
_TURN_SECONDS = 0.002
_WATCHDOG_SECONDS = 0.2
_PARTING_SECONDS = 3.0  # in which a tool writes its summary


class _Displaced:
    def __init__(self, setting: Setting, attendance: Attendance, file: int, cleanup: contextlib.ExitStack) -> None:
        self._setting, self._attendance, staging = setting, attendance, setting.staging
        self._sandbox = sandbox = cleanup.enter_context(Sandbox(setting.caps, staging.bytes, len(staging.entries)))
        sandbox.connect_network(setting.addresses)
        self._stage, self._header = Stage(sandbox, staging), attempt_header(setting)
        self._writer = TraceWriter(cleanup.enter_context(os.fdopen(file, "wb", closefd=False)), self._header)
        attendance.furnish(sandbox, self._header, self._writer, cleanup)
        assert attendance.annex
        attendance.annex.show_on_stage()
        self._inheritance = Inheritance(setting.script, staging, sandbox, attendance.terminal)
        cleanup.callback(self._inheritance.close)
        self._inheritance.prepare()
        self._peers = BlindPeers(setting.script, sandbox)
        cleanup.callback(self._peers.close)
        for link, recorded in self._inheritance.links.values():
            self._peers.inherit(link, recorded)
        reading, writing = os.pipe()
        self._log = Link(reading)
        cleanup.callback(self._log.close)
        self._inheritance.fds.append(writing)
        sandbox.hand_over(writing)
        self._heard = self._ticks = 0
        self._started = self._active = self._checked = time.monotonic()

    def launch(self, under: list[str]) -> None:
        setting, header, plan, fds = self._setting, self._header, Plan(), self._inheritance.fds
        scene, wrapper = setting.script.scene, wrapper_for(under, _LOG_FD)
        plan.duplicate(FIRST_FD + len(fds) - 1, _LOG_FD)
        self._inheritance.arrange(plan)
        plan.enter(header.folder)
        plan.umask(header.umask)
        plan.limit(resource.RLIMIT_DATA, 2 * setting.caps.memory)
        tools.confine(plan, setting.caps)
        words = [*wrapper.words, b"--", setting.program, *scene.argv[1:]]
        env = [*self._attendance.environment(scene.start.image.env), *wrapper.env, *setting.script.trust.env]
        fd = plan.execute_plainly(words[0], words, env)
        try:
            self._sandbox.launch(fd, fds, 0, header.uid, header.gid, header.host, devices=self._attendance.devices)
        finally:
            os.close(fd)
        self._inheritance.release()
        self._attendance.launched()

    def _turn(self) -> bool:
        """Returns whether anything moved."""
        if self._setting.cancel.is_set():
            raise Cancelled
        talked, logged = self._peers.pump(), self._log.listen()
        self._heard += talked + logged
        self._active = time.monotonic() if talked else self._active
        self._sandbox.poll(0 if talked or logged else _TURN_SECONDS)
        return bool(talked or logged)

    def _limit_reached(self) -> str:
        setting, now = self._setting, time.monotonic()
        if self._heard > MAX_LOGGED_BYTES:
            return f"it was stopped after writing more than {byte_count(MAX_LOGGED_BYTES)}"
        if now - self._checked < _WATCHDOG_SECONDS:
            return ""
        self._checked, usage = now, self._sandbox.usage()
        if usage.ticks != self._ticks:
            self._ticks, self._active = usage.ticks, now
        if (excess := usage.excess(setting.caps)) or self._attendance.is_untimed:
            return excess
        if now - self._started > (limit := setting.timeout or _SLOWDOWN * setting.seconds):
            return f"it was stopped at the time limit of {limit:g} s"
        is_silent = now - self._active > setting.silence and setting.timeout is None
        return f"it was stopped, having done nothing for {setting.silence:.0f} s" * is_silent

    def supervise(self) -> str:
        reason = ""
        while not self._sandbox.empty and not (reason := self._attendance.reason_to_stop() or self._limit_reached()):
            self._turn()
        deadline = time.monotonic() + _PARTING_SECONDS
        self._sandbox.signal(EVERYBODY, signal.SIGTERM)
        while not self._sandbox.empty and time.monotonic() < deadline and self._heard <= MAX_LOGGED_BYTES:
            self._turn()
        return reason

    def finish(self, stopped: str, tool: str) -> None:
        status, writer = self._sandbox.status or 0, self._writer
        self._sandbox.kill()
        while self._peers.pump() or self._log.listen():
            pass
        if complaint := self._sandbox.complaint():
            raise SandboxError(complaint)
        streams = {talk.resource.name: link for link, talk in self._inheritance.links.values()}
        for name, link in {**streams, TOOL_OUTPUT: self._log}.items():
            writer.add(Heard(name, 1, len(link.heard), writer.add_content(bytes(link.heard))))
        for entry in self._inheritance.entries:
            writer.add(entry)
        for remark in self._remarks(tool, stopped or f"the command ended with status {status}"):
            writer.add(remark)
        self._attendance.conclude(self._inheritance.entries)
        self._stage.harvest(writer, set())
        writer.add(Ending(status, stopped))
        writer.seal()

    def _remarks(self, tool: str, ending: str) -> list[Handled]:
        guarded = sum(entry.guarded and not entry.stands_in for entry in self._setting.staging.entries)
        texts = (
            f"{tool} took the runtime's place, so no call was matched and nothing stopped at SEND; {ending}",
            "clocks, randomness, pids and file metadata were this machine's, and no wait was skipped",
            f"unknown bytes were not guarded, and read as zeros or as the file's end ({count(guarded, 'such file')})",
        )
        remarks = [Handled(findings.DISPLACED, text) for text in texts]
        text = "got a request that it has no recorded reply to"
        return remarks + [Handled(findings.DISPLACED, f"{name} {text}", name) for name in self._peers.refusals]


def run_displaced(setting: Setting, attendance: Attendance, under: list[str]) -> Trace:
    """As `run_attempt`. The trace holds the output and the files, and no events."""
    file = os.memfd_create("c2sr-attempt")
    try:
        with contextlib.ExitStack() as cleanup:
            attempt = _Displaced(setting, attendance, file, cleanup)
            attempt.launch(under)
            attempt.finish(attempt.supervise(), under[0])
    except BaseException:
        os.close(file)
        raise
    return Trace(file, "the attempt's trace")
