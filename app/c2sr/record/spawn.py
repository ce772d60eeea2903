"""Records from within another program. The recorder needs a process to itself, so it gets one."""

import dataclasses
import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import IO, Any

from c2sr.errors import LaunchError
from c2sr.record.settings import Settings
from c2sr.text import decode, encode

Path = str | os.PathLike[str]
Stream = int | IO[Any] | None
_POLL_SECONDS = 0.05


def _wait(recorder: "subprocess.Popen[bytes]", stop: threading.Event | None) -> int:
    """Setting `stop` acts as SIGTERM does on `c2sr record`, and so does an interrupt of this thread."""
    try:
        while stop and recorder.poll() is None:
            if stop.wait(_POLL_SECONDS):
                recorder.terminate()
                try:  # once the command is gone, another one ends the wait for what it left running
                    recorder.wait(1)
                except subprocess.TimeoutExpired:
                    continue
        return recorder.wait()
    except BaseException:
        recorder.terminate()
        raise


def _record(settings: Settings, stop: threading.Event | None, **options: Any) -> int:
    with open(os.memfd_create("c2sr-settings"), "r+b", buffering=0) as channel:
        start = channel.write(json.dumps(dataclasses.asdict(settings)).encode())
        words = [sys.executable, "-I", "-m", __name__, str(channel.fileno())]
        try:
            recorder = subprocess.Popen(words, pass_fds=[channel.fileno()], **options)
        except OSError as error:
            raise LaunchError(f"cannot start the recorder: {error}") from None
        status = _wait(recorder, stop)
        channel.seek(0)
        if message := channel.read()[start:]:
            raise LaunchError(decode(message), status)
    return status


def _absolute(path: Path | None) -> str | None:
    return None if path is None else os.path.abspath(path)


def record_command(
    command: Sequence[Path],
    output: Path,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    force: bool = False,
    isolate: bool = False,
    expose: Sequence[Path] = (),
    max_size: int | None = None,
    sign: Path | None = None,
    enter_sandboxes: bool = False,
    tls_keys: bool = True,
    stop: threading.Event | None = None,
) -> int:
    """Runs and records `command`, and returns its exit status. The streams are files, as subprocess takes them.

    Setting `stop` sends the command SIGTERM.
    """
    if not command or isinstance(command, str | bytes):
        raise LaunchError("the command is a list of words, such as ['curl', '-s', url]")
    if subprocess.PIPE in (stdin, stdout, stderr):
        raise LaunchError("record_command takes files for the streams; what the command printed is in the trace")
    words, exposed = [os.fsdecode(word) for word in command], [os.path.abspath(path) for path in expose]
    settings = Settings(
        os.path.abspath(output),
        words,
        None,
        force,
        isolate,
        exposed,
        max_size,
        _absolute(sign),
        enter_sandboxes,
        tls_keys,
    )
    return _record(settings, stop, stdin=stdin, stdout=stdout, stderr=stderr, cwd=cwd, env=env)


def record_process(
    pid: int,
    output: Path,
    *,
    force: bool = False,
    max_size: int | None = None,
    sign: Path | None = None,
    enter_sandboxes: bool = False,
    tls_keys: bool = True,
    stop: threading.Event | None = None,
) -> None:
    """Records a running process and its descendants, until they have ended or `stop` is set. They run on."""
    settings = Settings(
        os.path.abspath(output), [], pid, force, False, [], max_size, _absolute(sign), enter_sandboxes, tls_keys
    )
    _record(settings, stop, stdin=subprocess.DEVNULL)


def _main(channel: int) -> int:
    """The channel holds the settings, and an error is appended to it."""
    from c2sr.record.recorder import record_here

    os.set_inheritable(channel, False)
    settings = Settings(**json.loads(os.pread(channel, os.fstat(channel).st_size, 0)))
    try:
        return record_here(settings, say=lambda _: None)
    except LaunchError as error:
        os.write(channel, encode(str(error)))
        return error.status


if __name__ == "__main__":
    sys.exit(_main(int(sys.argv[1])))
