"""The command line. Each command's module is imported only when it runs, so that `record` starts quickly."""

import gc
import importlib
import os
import signal
import sys
from typing import NoReturn

import click

from c2sr.errors import Cancelled, Error
from c2sr.text import printable
from c2sr.version import __version__

_MODULES = {
    "demo": "window",
    "open": "window",
    "record": "record",
    "import": "logs",
    "unread": "logs",
    "info": "inspect",
    "triage": "triage",
    "leads": "triage",
    "sweep": "sweep",
    "processes": "inspect",
    "resources": "inspect",
    "events": "inspect",
    "cat": "inspect",
    "search": "search",
    "transfers": "transfers",
    "automaton": "contents",
    "follow": "contents",
    "versions": "contents",
    "diff": "contents",
    "lineage": "lineage",
    "verify": "verify",
    "beginnings": "scenes",
    "alike": "scenes",
    "page": "scenes",
    "reconstruct": "reconstruct",
    "slice": "share",
    "redact": "share",
    "scan": "share",
    "case": "case",
    "report": "report",
    "export": "export",
    "doctor": "doctor",
    "integrate": "integrate",
    "service": "service",
}
_COMPLETE = "--complete"  # what the scripts in packaging/completion ask
_RECORD_FAILED = 125
_ALLOCATIONS_PER_COLLECTION = 100_000


def _unavailable(name: str, error: ImportError) -> click.Command:
    """Stands in for a command that this install cannot import, so that --help still lists the others."""
    from c2sr.installed import lacking

    def refuse() -> NoReturn:
        raise error

    anything = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, anything, refuse, short_help=f"Not available: {lacking(error)}.", add_help_option=False)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        try:
            module = importlib.import_module(f"c2sr.cli.{_MODULES[cmd_name]}")
        except ImportError as error:
            return _unavailable(cmd_name, error)
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`c2sr TRACE` and plain `c2sr` are short for `c2sr open`."""
        first = args[0] if args else "."
        if first in _MODULES or first.startswith("-"):
            return super().parse_args(ctx, args)
        if os.path.lexists(first) or "." in first or "/" in first:
            return super().parse_args(ctx, ["open", *args])
        import difflib

        hint = "".join(f"; did you mean `c2sr {name}`?" for name in difflib.get_close_matches(first, _MODULES, 1))
        raise Error(f"{first} is neither a command nor a file{hint or '; `c2sr --help` lists the commands'}")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="c2sr", message="%(prog)s %(version)s")
def _c2sr() -> None:
    """Record a Linux program, then re-execute the part that matters in a sandbox.

    `c2sr TRACE` opens a trace in the window.
    """


def say(message: str) -> None:
    """Progress and messages go to standard error."""
    print(f"c2sr: {printable(message)}", file=sys.stderr, flush=True)


def _run() -> int:
    """The one place where errors become exit statuses."""
    try:
        if sys.argv[1:2] == [_COMPLETE]:
            from c2sr.cli.completion import print_completions

            return print_completions(_c2sr, sys.argv[2:])
        status = _c2sr.main(prog_name="c2sr", standalone_mode=False)
        if sys.stdout:
            sys.stdout.flush()
        return int(status or 0)
    except click.ClickException as error:
        command = error.ctx.command_path if isinstance(error, click.UsageError) and error.ctx else "c2sr"
        say(f"{error.format_message()} See `{command} --help`.")
        return _RECORD_FAILED if sys.argv[1:2] == ["record"] else 2
    except Error as error:
        say(str(error))
        for line in getattr(error, "__notes__", ()):
            print(line, file=sys.stderr)
        return error.status
    except ImportError as error:
        from c2sr.installed import lacking, remedy

        say(f"this cannot run here, since {lacking(error)}; {remedy(error)}")
        return _RECORD_FAILED if sys.argv[1:2] == ["record"] else 2
    except (Cancelled, click.Abort, KeyboardInterrupt):
        say("stopped")
        return 128 + signal.SIGINT
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # so that the last flush cannot fail too
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        say(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
        return 2


def main() -> NoReturn:
    if sys.stdout is None and sys.argv[1:2] != ["record"]:
        sys.exit("c2sr: standard output is closed")
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)  # a model is many objects that all stay alive
    sys.exit(_run())
