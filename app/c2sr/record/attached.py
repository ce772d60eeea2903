"""A process tree that is running already. The runtime is injected into each process, and lets go at the end."""

import contextlib
import os
import socket
import subprocess
import threading
import time
from collections import deque
from dataclasses import replace

from c2sr._native import built
from c2sr.errors import LaunchError
from c2sr.record import processes
from c2sr.record.host import describe_host, runtime_path, user_name
from c2sr.record.ring import mapped_name
from c2sr.record.settings import Settings
from c2sr.record.subject import ENDING_SIGNALS, Subject
from c2sr.record.walk import walk
from c2sr.text import command_line, decode, printable
from c2sr.trace.entries import OPEN_END, Gap

_INJECTED, _OURS, _TAKEN, _BUSY = range(4)
_OWN_ROOT = 1  # a mark of the ticket
_TRIES = 20
_LAST_SPACE = 511  # the runtime counts up to this, for the pid namespaces that it sees made
_CHECK_SECONDS = 0.1


def _run_injector(task: str, pid: int, ticket: bytes) -> tuple[int, str]:
    words = [built("c2sr-injector"), task, built("c2sr-runtime.so"), str(pid)]
    for _ in range(_TRIES):
        done = subprocess.run(words, input=ticket, capture_output=True, env={}, process_group=0)
        if done.returncode != _BUSY:
            break
        time.sleep(0.01)
    return done.returncode, done.stdout.decode().strip()


def _explain(pid: int, result: int, said: str) -> str:
    if result == _TAKEN:
        return "another c2sr records it"
    if not processes.is_running(pid):
        return "it ended"
    if not said.startswith(("Operation not permitted", "Permission denied")):
        return said or "the injector failed"
    if (tracer := processes.status(pid).get("TracerPid", "0")) != "0":
        return f"process {tracer} traces it"
    return "ptrace is not permitted; run c2sr as root" if os.geteuid() else "ptrace is not permitted, even to root"


class Attached(Subject):
    def __init__(self, settings: Settings, cleanup: contextlib.ExitStack) -> None:
        assert settings.pid is not None
        status = processes.status(settings.pid) if 0 < settings.pid < 1 << 31 else {}
        if not status or not processes.is_running(settings.pid):
            raise LaunchError(f"no process {settings.pid} is running")
        pid = self._pid = int(status["Tgid"])
        if pid == os.getpid() or "VmSize" not in status:
            raise LaunchError(f"cannot record process {pid}: it is {'c2sr' if pid == os.getpid() else 'the kernel'}")
        try:
            self._top, self._mounts = processes.root_of(pid), processes.namespace(pid, "mnt")
            running = processes.describe(pid, self._top)
            cleanup.callback(os.close, root := os.open(f"/proc/{pid}/root", os.O_PATH))
            self._spaces = {processes.namespace(pid, "pid"): 0}
            shares_pids = processes.namespace(os.getpid(), "pid") in self._spaces
        except OSError as error:
            raise LaunchError(f"cannot record process {pid}: {_explain(pid, -1, error.strerror or '')}") from None
        proc = None if shares_pids else walk(root, b"/proc")
        self.root, self.proc = root, os.open("/proc", os.O_PATH) if proc is None else proc
        cleanup.callback(os.close, self.proc)
        uid, gid = (int(status[name].split()[1]) for name in ("Uid", "Gid"))
        header = replace(describe_host(running.argv, running.folder), uid=uid, gid=gid, user=user_name(uid))
        self.header, self.entries = replace(header, umask=running.umask, attached=pid), []
        self.runtime, self.listener = runtime_path(cleanup), cleanup.enter_context(socket.socket(socket.AF_UNIX))
        self.needs_door = any(map(self._is_in_another_network, processes.family(pid)))
        self.mapped = []
        for member in processes.family(pid):
            for identity, path in processes.writable_mappings(member).items():
                self.mapped.append(identity)
                message = (
                    f"what was stored into {decode(path)} through a mapping from before the recording is not known"
                )
                self.entries.append(Gap("mapping", message, 1, OPEN_END, member))
        self._known: set[int] = set()
        self._leaving = False
        self._checked = self._missed = 0.0

    @staticmethod
    def _is_in_another_network(pid: int) -> bool:
        with contextlib.suppress(OSError):
            return processes.namespace(pid, "net") != processes.namespace(os.getpid(), "net")
        return False

    def start(self, ticket: bytes) -> None:
        """On a thread, since a runtime waits for the collector as it starts."""
        self._ticket = ticket
        self._worker = threading.Thread(target=self._take_family, name="c2sr-attach", daemon=True)
        self._worker.start()

    def _take_family(self) -> None:
        """Parents first: what one starts once it is taken is recorded from its birth."""
        ahead = deque([self._pid])
        while ahead and not self._leaving:
            pid = ahead.popleft()
            problem, children = self._take(pid)
            if problem and pid == self._pid:
                self.failure, self.status = f"cannot record process {pid}: {problem}", 125
                return
            if problem and processes.is_running(pid):
                name = printable(command_line(processes.words(pid, "cmdline")), 100)
                self.entries.append(
                    Gap("program", f"process {pid} ({name}) ran unrecorded: {problem}", 1, OPEN_END, pid)
                )
            ahead += [child for child in children if child != os.getpid()]
        self.notice = f"recording process {self._pid} and its descendants; Ctrl-C ends the recording and lets them go"

    def _take(self, pid: int) -> tuple[str, list[int]]:
        """Returns why not, and the children that are yet to be taken."""
        try:
            running = processes.describe(pid, self._top)
            is_elsewhere = bool(running.root) or processes.namespace(pid, "mnt") != self._mounts
            space = self._spaces.setdefault(processes.namespace(pid, "pid"), _LAST_SPACE - len(self._spaces))
        except OSError as error:
            return _explain(pid, -1, error.strerror or ""), processes.children(pid)
        ticket = self._ticket + b"%x:%x:%x" % (space, _OWN_ROOT * is_elsewhere, (pid << 32) * is_elsewhere)
        is_starting = bool(running.env) and running.env[-1].startswith(b"C2SR_RUNTIME=" + self._ticket)
        result, said = (_OURS, "") if is_starting else _run_injector("attach", pid, ticket)
        if result not in (_INJECTED, _OURS):
            return _explain(pid, result, said), processes.children(pid)
        self._known.add(pid)
        if result == _INJECTED:
            self.entries.append(running)
        return "", list(map(int, said.split()))

    def _holders(self) -> set[int]:
        return processes.mapping(mapped_name(self._ticket.partition(b":")[0])) - {os.getpid()}

    def poll(self) -> bool:
        """They are not our children. During an execve a process has no ring, so one miss means nothing."""
        if self._worker.is_alive() or time.monotonic() - self._checked < _CHECK_SECONDS:
            return True
        self._checked = time.monotonic()
        self._known = set(filter(processes.is_running, self._known)) or self._holders()
        self._missed = 0 if self._known else self._missed + 1
        return self._missed < 2

    def signal(self, number: int) -> bool:
        return number in ENDING_SIGNALS

    def leave(self) -> None:
        """A process notices by itself at its next call, but an idle one may not make any for long."""
        self._leaving = True
        self._worker.join()
        for pid in self._holders():
            _run_injector("release", pid, self._ticket)

    def finish(self) -> None:
        """They run on."""
