import click

from c2sr.cli import say
from c2sr.record.recorder import record_here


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
    return record_here(command, output, force, say)
