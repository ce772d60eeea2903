"""Runs CPython's own tests natively and recorded, in a private network, and compares the outcome of each.

usage: .venv/bin/python packaging/benchmarks/cpython_suite.py [SUITE...] [--match PATTERN]
Debian has the tests in libpython3.11-testsuite. The exit status is 1 if anything differs.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from c2sr.sandbox.network import raise_loopback
from c2sr.trace.frames import Frames, open_file

SUITES = ("test_os", "test_signal", "test_subprocess", "test_threading", "test_socket", "test_mmap")
PYTHON = "/usr/bin/python3"
C2SR = os.path.join(os.path.dirname(sys.executable), "c2sr")
WHOLE = "(the suite's exit status)"
_PATIENCE_SECONDS = 600
# `python3 -m test`, with each outcome noted at once. Its own XML report is lost when a suite dies or a test's
# threads disturb the capture of output.
_RUNNER = """
import json, runpy, sys, traceback, unittest
report = sys.argv.pop(1)

def noting(outcome, original):
    def add(result, test, *details):
        if outcome != "SubTest" or details[1]:
            said = traceback.format_exception(*details[-1]) if details and type(details[-1]) is tuple else details
            with open(report, "a") as file:
                name = "SubTestFailure" if outcome == "SubTest" else outcome
                print(json.dumps([test.id(), name, "".join(said)]), file=file)
        return original(result, test, *details)
    return add

for outcome in ("Success", "Skip", "Failure", "Error", "ExpectedFailure", "UnexpectedSuccess", "SubTest"):
    setattr(unittest.TestResult, "add" + outcome, noting(outcome, getattr(unittest.TestResult, "add" + outcome)))
runpy.run_module("test", run_name="__main__", alter_sys=True)
"""
Outcomes = dict[str, tuple[str, str]]  # by test: how it ended, and what it said


def enter_private_network() -> None:
    """Starts this script again in a new one, unless that has been done."""
    outer, own = os.environ.get("C2SR_OUTER_NETWORK"), os.readlink("/proc/self/ns/net")
    if outer in (None, own):
        flags = ["-n"] if os.geteuid() == 0 else ["-cn", "--keep-caps"]
        os.execvpe("unshare", ["unshare", *flags, sys.executable, *sys.argv], {**os.environ, "C2SR_OUTER_NETWORK": own})
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as netlink:
        raise_loopback(netlink)


def read_report(path: Path) -> Outcomes:
    """A test may report one error from each of its threads, as chance has it, so only the kinds of outcome count."""
    ends: dict[str, dict[str, str]] = {}
    for name, outcome, said in map(json.loads, path.read_text().splitlines()):
        ends.setdefault(name, {})[outcome] = said
    return {name: (" and ".join(sorted(found)), "\n".join(found.values())) for name, found in ends.items()}


def run(suite: str, patterns: tuple[str, ...], recorded: bool) -> Outcomes:
    with tempfile.TemporaryDirectory(prefix="c2sr-suite-") as name, tempfile.TemporaryFile() as log:
        folder = Path(name)
        folder.chmod(0o755)  # some tests change their user
        # A shell starts a job in the background with SIGINT ignored, which fails several tests.
        words = ["env", "--default-signal", "setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
        words += [C2SR, "record", "-o", "trace.c2sr", "--"] * recorded
        words += [PYTHON, "-c", _RUNNER, f"{folder}/report", "-v", suite]
        words += ["--ignore=*VSOCK*"]  # a network namespace does not contain that family
        words += [f"--match={pattern}" for pattern in patterns]
        env = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": name, "TMPDIR": name}
        tests = subprocess.Popen(
            words, 0, None, subprocess.DEVNULL, log, log, cwd=name, env=env, start_new_session=True
        )
        try:
            status = str(tests.wait(_PATIENCE_SECONDS))
        except subprocess.TimeoutExpired:
            status = f"none after {_PATIENCE_SECONDS} s"
        finally:
            if tests.returncode is None:
                os.killpg(tests.pid, signal.SIGKILL)
                tests.wait()
        log.seek(max(0, log.tell() - 1000))
        outcomes = {WHOLE: (status, log.read().decode(errors="replace"))}
        with contextlib.suppress(FileNotFoundError):
            outcomes |= read_report(folder / "report")
        if recorded and (trace := folder / "trace.c2sr").exists() and (flaw := Frames(open_file(trace), suite).flaw):
            outcomes["(the trace)"] = "incomplete", flaw
        return outcomes


def compare(suite: str, patterns: tuple[str, ...]) -> bool:
    results = []
    for recorded in (False, True):
        started = time.monotonic()
        results.append(outcomes := run(suite, patterns, recorded))
        counts = Counter(outcome for name, (outcome, _) in outcomes.items() if name != WHOLE)
        summary = ", ".join(f"{number} {outcome}" for outcome, number in sorted(counts.items())) or "no test ran"
        print(f"{suite:16}{'recorded' if recorded else 'native':10}{summary} ({time.monotonic() - started:.0f} s)")
    same = all_ran = all(len(outcomes) > 1 for outcomes in results)
    for name in sorted(results[0].keys() | results[1].keys()) if all_ran else [WHOLE]:
        (before, said_before), (after, said) = (outcomes.get(name, ("not run", "")) for outcomes in results)
        if before != after or not all_ran:
            same = False
            print(f"  {name}: {before} natively, {after} recorded")
            print("".join(f"      {line:.200}\n" for line in (said or said_before).splitlines()[-8:]), end="")
    sys.stdout.flush()
    return same


@click.command(help=__doc__.partition("\n")[0])
@click.argument("suites", nargs=-1)
@click.option("--match", "patterns", multiple=True, metavar="PATTERN", help="Run only the tests with such a name.")
def main(suites: tuple[str, ...], patterns: tuple[str, ...]) -> None:
    if subprocess.run([PYTHON, "-c", "import test.test_mmap"], capture_output=True).returncode:
        raise click.UsageError(f"{PYTHON} lacks its tests (Debian 12: apt install libpython3.11-testsuite)")
    enter_private_network()
    same = [compare(suite, patterns) for suite in suites or SUITES]
    print("every test had the same outcome" if all(same) else "there are differences, or a suite did not run")
    sys.exit(not all(same))


if __name__ == "__main__":
    main()
