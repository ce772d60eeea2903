import os
import re

import click

from c2sr.cli import say
from c2sr.record.recorder import record_here
from c2sr.record.settings import Settings


def _size(_: click.Context, __: click.Parameter, written: str | None) -> int | None:
    if written is None:
        return None
    found = re.fullmatch(r"(\d{1,15}(?:\.\d{1,6})?) ?(?:([kmgt])(i?))?b?", written.lower())
    if found is None:
        raise click.BadParameter(f"{written} is no size; write it as 500M, 2GiB or a number of bytes.")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))


max_size_option = click.option(
    "--max-size", metavar="SIZE", callback=_size, help="End the recording before TRACE outgrows this: 500M."
)
sign_option = click.option("--sign", metavar="KEY", help="Sign the seal with this Ed25519 private key.")
keys_option = click.option(
    "--no-tls-keys", is_flag=True, help="Take no keys from the program, so that its TLS cannot be read."
)


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", metavar="TRACE", required=True, help="The trace to write, such as incident.c2sr.")
@click.option("--force", is_flag=True, help="Replace TRACE if it exists.")
@click.option("--pid", type=int, metavar="PID", help="Record a running process and its descendants, until Ctrl-C.")
@click.option("--isolate", is_flag=True, help="Run COMMAND in the sandbox: no network, and none of your files.")
@click.option("--expose", metavar="PATH", multiple=True, help="With --isolate, let it read this file or folder too.")
@max_size_option
@sign_option
@click.option(
    "--enter-sandboxes", is_flag=True, help="Follow programs into their own seccomp sandboxes, which weakens those."
)
@keys_option
@click.argument("command", nargs=-1)
def record_command(
    output: str,
    force: bool,
    pid: int | None,
    isolate: bool,
    expose: tuple[str, ...],
    max_size: int | None,
    sign: str | None,
    enter_sandboxes: bool,
    no_tls_keys: bool,
    command: tuple[str, ...],
) -> int:
    """Run COMMAND and record it, with all that it starts.

    Without --isolate, recording does not contain the program: it runs with your rights, your files and your network.
    The trace holds everything that it reads, secrets included, and the keys of its TLS connections.
    The exit status is the command's; 125 to 127 mean that it could not be recorded or run.
    """
    settings = Settings(
        output, list(command), pid, force, isolate, list(expose), max_size, sign, enter_sandboxes, not no_tls_keys
    )
    # Only on a terminal: anywhere else, standard error is the command's alone.
    if command and not isolate and os.isatty(2):
        say("recording does not contain the program; --isolate runs it in the sandbox")
    return record_here(settings, say)
