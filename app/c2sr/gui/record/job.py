"""One recording, as the worker thread makes it."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from c2sr.errors import Cancelled, Error
from c2sr.record.settings import Settings
from c2sr.record.spawn import record_command, record_process


def _children(pid: int, thread: int) -> list[int]:
    try:
        with open(f"/proc/{pid}/task/{thread}/children") as file:
            return [int(child) for child in file.read().split()]
    except OSError:
        return []


def _version(path: str) -> tuple[int, int] | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_ino, found.st_ctime_ns


@dataclass
class Recording:
    settings: Settings
    folder: str | None = None
    passphrase: str = field(default="", repr=False)
    stop: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        self._replaced, self._thread = _version(self.settings.output), 0

    @property
    def size(self) -> int | None:
        """None while the file is not there, or is still the one that it replaces."""
        if _version(self.settings.output) in (None, self._replaced):
            return None
        with contextlib.suppress(OSError):
            return os.path.getsize(self.settings.output)
        return None

    @property
    def can_be_killed(self) -> bool:
        """The sandbox kills its own, and a process that was running already is only let go of."""
        return self.settings.pid is None and not self.settings.isolate

    def run(self) -> str:
        """Returns the trace's path."""
        self._thread = threading.get_native_id()
        try:
            with self._unlocked_key() as key:
                self._record(key)
        finally:
            self.ended.set()
        if self.size is None:
            raise Cancelled if self.stop.is_set() else Error("the recorder ended before it had written anything")
        return self.settings.output

    def kill(self) -> None:
        """The command, which ignores SIGTERM. Its recorder lives on, to seal the trace."""
        if self.can_be_killed and not self.ended.is_set():
            for recorder in _children(os.getpid(), self._thread):
                for child in _children(recorder, recorder):
                    with contextlib.suppress(OSError):
                        os.kill(child, signal.SIGKILL)

    def _record(self, key: str | None) -> None:
        s, nothing = self.settings, subprocess.DEVNULL
        if self.stop.is_set():
            raise Cancelled
        if s.pid is not None:
            record_process(
                s.pid,
                s.output,
                force=s.force,
                max_size=s.max_size,
                sign=key,
                enter_sandboxes=s.enter_sandboxes,
                tls_keys=s.tls_keys,
                stop=self.stop,
            )
            return
        record_command(
            s.command,
            s.output,
            cwd=self.folder,
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            force=s.force,
            isolate=s.isolate,
            expose=s.expose,
            max_size=s.max_size,
            sign=key,
            enter_sandboxes=s.enter_sandboxes,
            tls_keys=s.tls_keys,
            stop=self.stop,
        )

    def _ask(self, path: str) -> str:
        if not self.passphrase:
            raise Error(f"the key {path} is protected by a passphrase; type it beside the key")
        return self.passphrase

    @contextlib.contextmanager
    def _unlocked_key(self) -> Iterator[str | None]:
        """The recorder would ask on a terminal. It gets a pipe instead, which is empty by the time the command runs."""
        if self.settings.sign is None:
            yield None
            return
        from c2sr.trace.signing import load_private_key, unprotected

        key = unprotected(load_private_key(self.settings.sign, self._ask))
        reading, writing = os.pipe()
        with open(reading, "rb"):
            with open(writing, "wb") as pipe:
                pipe.write(key)
            yield f"/proc/{os.getpid()}/fd/{reading}"
