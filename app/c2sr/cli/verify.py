import contextlib

import click

from c2sr import text
from c2sr.case.case import Case, log_deed
from c2sr.cli.output import json_option, print_json, print_line, trace_argument
from c2sr.errors import Error
from c2sr.trace.reader import Trace
from c2sr.trace.verify import Verification, affected, headline, meaning, sealing, verify_trace


def _log(path: str, result: Verification) -> None:
    """In the trace's case, if it has one."""
    with contextlib.suppress(Error):  # it may be too damaged to open
        log_deed(Case(Trace.open(path, lazy=True)), f"verified the trace: {headline(result)}", begin=False)


@click.command("verify")
@trace_argument
@click.option("--key", metavar="PUBLIC", help="Require a signature by this Ed25519 public key.")
@json_option
def verify_command(path: str, key: str | None, as_json: bool) -> int:
    """Check a trace for damage, and check its signature.

    It lists every frame that was changed, dropped, moved, repeated, inserted or cut. The exit status is 0 if the
    trace is whole and, with --key, signed by that key; otherwise 1. Without --key, a whole trace may still be a
    forgery.
    """
    result = verify_trace(path, key)
    _log(path, result)
    if as_json:
        print_json([result])
        return int(not result.ok)
    lines = {
        "Trace": f"{result.path} ({text.byte_count(result.bytes)}, {text.count(result.frames, 'frame')})",
        "SHA-256": result.sha256,
        "Sealed": sealing(result),
        "Signature": meaning(result),
        "Result": headline(result) if result.ok else headline(result).upper(),
    }
    for name, value in lines.items():
        print_line(f"{name:<11}{value}")
    for problem in result.problems:
        events = affected(problem)
        print_line(f"  {problem.kind} at byte {problem.offset:,}: {problem.message}{'; ' * bool(events)}{events}")
    return int(not result.ok)
