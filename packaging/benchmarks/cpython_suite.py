"""Runs CPython's own tests natively and recorded, in a private network, and compares the outcome of each.

usage: .venv/bin/python packaging/benchmarks/cpython_suite.py [SUITE...] [--match PATTERN]
Debian has the tests in libpython3.11-testsuite. The exit status is 1 if anything differs.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import click

from c2sr.sandbox.network import raise_loopback
from c2sr.trace.frames import Frames, open_file

SUITES = ("test_os", "test_signal", "test_subprocess", "test_threading", "test_socket", "test_mmap")
PYTHON = "/usr/bin/python3"
C2SR = os.path.join(os.path.dirname(sys.executable), "c2sr")
WHOLE = "(the suite's exit status)"
_PATIENCE_SECONDS = 600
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
    outcomes: Outcomes = {}
    seen: Counter[str] = Counter()
    for case in ElementTree.parse(path).iter("testcase"):
        seen[name := case.get("name", "(a fixture)")] += 1
        ends = [child for child in case if child.tag in ("skipped", "failure", "error")]
        outcome = " and ".join(end.tag for end in ends) or "passed"
        outcomes[name if seen[name] == 1 else f"{name} #{seen[name]}"] = outcome, "\n".join(e.text or "" for e in ends)
    return outcomes


def run(suite: str, patterns: tuple[str, ...], recorded: bool) -> Outcomes:
    with tempfile.TemporaryDirectory(prefix="c2sr-suite-") as name, tempfile.TemporaryFile() as log:
        folder = Path(name)
        folder.chmod(0o755)  # some tests change their user
        words = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
        words += [C2SR, "record", "-o", "trace.c2sr", "--"] * recorded
        words += [PYTHON, "-m", "test", "-v", "--junit-xml", f"{folder}/report.xml", suite]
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
            outcomes |= read_report(folder / "report.xml")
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
    same = len(results[0]) > 1
    # A suite that died reports no test at all, and its last words say more than a list of them would.
    for name in sorted(results[0].keys() | results[1].keys()) if len(results[1]) > 1 else [WHOLE]:
        (before, said_before), (after, said) = (outcomes.get(name, ("not run", "")) for outcomes in results)
        if before != after:
            same = False
            print(f"  DIFFERS {name}: {before} natively, {after} recorded")
            print("".join(f"      {line:.200}\n" for line in (said or said_before).splitlines()[-8:]), end="")
    sys.stdout.flush()
    return same and len(results[1]) > 1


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
