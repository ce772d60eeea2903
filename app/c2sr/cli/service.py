import os
import signal
import sys
import time

import click

from c2sr.cli import say
from c2sr.cli.integrate import own_command
from c2sr.cli.record import keys_option, max_size_option, sign_option
from c2sr.errors import Error
from c2sr.record.drop_in import drop_in
from c2sr.record.service import Manners, record_service
from c2sr.record.settings import Settings
from c2sr.text import decode

_DEFAULT_MAX_SIZE = 10**9
_MAX_UNIT_BYTES = 1 << 20


def _signal(_: click.Context, __: click.Parameter, name: str | None) -> int | None:
    if name is None:
        return None
    base, _plus, offset = name.removeprefix("SIG").partition("+")
    try:
        number = int(base) if base.isdigit() else signal.Signals[f"SIG{base}"] + int(offset or 0)
    except (KeyError, ValueError):
        number = 0
    if number not in signal.valid_signals():
        raise click.BadParameter(f"{name} is no signal.")
    return number


@click.group("service")
def service_command() -> None:
    """Record a systemd service, each time it starts."""


@service_command.command("drop-in")
@max_size_option
@sign_option
@keys_option
def drop_in_command(max_size: int | None, sign: str | None, no_tls_keys: bool) -> None:
    """Read a unit, and print the drop-in that records it.

    Give it the output of `systemctl cat UNIT`, and save its own as /etc/systemd/system/UNIT.d/zz-c2sr.conf.
    Each trace may have 1 GB, unless --max-size says otherwise.
    """
    if sys.stdin is None or sys.stdin.isatty():
        raise Error("this reads a unit: systemctl cat UNIT | c2sr service drop-in")
    if len(unit := sys.stdin.buffer.read(_MAX_UNIT_BYTES + 1)) > _MAX_UNIT_BYTES:
        raise Error("the input is too large to be a unit")
    limit = _DEFAULT_MAX_SIZE if max_size is None else max_size
    Settings("", ["-"], max_size=limit)  # refuses a bad limit now, and not when the service starts
    options = ["--max-size", str(limit), *["--sign", os.path.abspath(sign or "")] * bool(sign)]
    print(drop_in(decode(unit), own_command(), options + ["--no-tls-keys"] * no_tls_keys, say), end="")


@service_command.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--folder", metavar="DIR", required=True, help="Where to write a new trace, named after the time.")
@click.option("--forking", is_flag=True, help="COMMAND forks a daemon and exits, and the service is ready then.")
@click.option("--pid-file", metavar="FILE", help="With --forking, where the daemon writes its pid.")
@click.option("--stop-all", metavar="SIGNAL", callback=_signal, help="Pass this signal to all of its processes.")
@max_size_option
@sign_option
@keys_option
@click.argument("command", nargs=-1, required=True)
def run_command(
    folder: str,
    forking: bool,
    pid_file: str | None,
    stop_all: int | None,
    max_size: int | None,
    sign: str | None,
    no_tls_keys: bool,
    command: tuple[str, ...],
) -> int:
    """Record COMMAND as a service. The drop-in runs this.

    It passes signals to the service's main process and notifications to systemd, and ends as that process ends.
    """
    if pid_file and not forking:
        raise Error("--pid-file needs --forking")
    path = os.path.join(folder, f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(4).hex()}.c2sr")
    settings = Settings(path, list(command), max_size=max_size, sign=sign, tls_keys=not no_tls_keys)
    return record_service(settings, Manners(forking, pid_file, stop_all), say)
