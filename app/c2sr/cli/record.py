import os
import signal

import click

from c2sr.cli import say
from c2sr.record.host import original_environment
from c2sr.record.recorder import Recorder


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", metavar="TRACE", required=True, help="The trace to write, such as incident.c2sr.")
@click.option("--force", is_flag=True, help="Replace TRACE if it exists.")
@click.argument("command", nargs=-1, required=True)
def record_command(output: str, force: bool, command: tuple[str, ...]) -> int:
    """Run COMMAND and record it, with all that it starts.

    Recording does not contain the program: it runs with your rights, your files and your network.
    The trace holds everything that it reads, secrets included. The exit status is the command's;
    125 to 127 mean that it could not be recorded or run.
    """
    recorder = Recorder([os.fsencode(word) for word in command], original_environment(), say)

    def relay(number: int, _: object) -> None:
        # The terminal sends Ctrl-C to the command itself; a second one would be ours, not the user's.
        from_keyboard = number in (signal.SIGINT, signal.SIGQUIT) and _is_in_foreground()
        recorder.pass_signal(number, delivered=from_keyboard)

    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, relay)
    return recorder.run(output, force)
