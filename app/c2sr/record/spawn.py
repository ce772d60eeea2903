"""Records from within another program. The recorder needs a process to itself, so it gets one."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import IO, Any

from c2sr.errors import LaunchError
from c2sr.text import decode, encode

Path = str | os.PathLike[str]
Stream = int | IO[Any] | None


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
) -> int:
    """Runs and records `command`, and returns its exit status. The streams are files, as subprocess takes them."""
    if not command or isinstance(command, str | bytes):
        raise LaunchError("the command is a list of words, such as ['curl', '-s', url]")
    if subprocess.PIPE in (stdin, stdout, stderr):
        raise LaunchError("record_command takes files for the streams; what the command printed is in the trace")
    with open(os.memfd_create("c2sr-error"), "rb") as errors:
        words = [sys.executable, "-I", "-m", __name__, str(errors.fileno()), os.path.abspath(output), str(int(force))]
        try:
            status = subprocess.call(
                [*words, *command],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=cwd,
                env=env,
                pass_fds=[errors.fileno()],
            )
        except OSError as error:
            raise LaunchError(f"cannot start the recorder: {error}") from None
        errors.seek(0)
        if message := errors.read():
            raise LaunchError(decode(message), status)
    return status


def _main(errors: str, output: str, force: str, *command: str) -> int:
    from c2sr.record.recorder import record_here

    os.set_inheritable(int(errors), False)
    try:
        return record_here(command, output, force == "1", say=lambda _: None)
    except LaunchError as error:
        os.write(int(errors), encode(str(error)))
        return error.status


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
