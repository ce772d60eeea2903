"""Imports real logs of strace, beside the time that strace took to write them, and then indexes each.

usage: .venv/bin/python packaging/benchmarks/imports.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runs import C2SR

_ROUNDS = 3
_SQLITE = """
import sqlite3
base = sqlite3.connect("base", isolation_level=None)
base.executescript("pragma synchronous = off; create table t(a)")
for number in range(20000): base.execute("insert into t values (?)", (number,))
"""
_SHELL = ["sh", "-c", "for i in $(seq 1000); do ls / | wc -l; done"]
_LOGS = {
    "find, -f -tt": ("-f -tt", ["find", "/usr", "-type", "f", "-size", "+1"]),
    "tar, -f -ttt -T -yy": ("-f -ttt -T -yy", ["tar", "cf", "/dev/zero", "/usr/share", "/usr/include"]),
    "sqlite, -f -ttt -yy": ("-f -ttt -yy", [sys.executable, "-c", _SQLITE]),
    "pipelines, -f -ttt": ("-f -ttt", _SHELL),
    "pipelines, -ff -ttt": ("-ff -ttt", _SHELL),
    "two finds at once, -ff -ttt": (
        "-ff -ttt",
        ["sh", "-c", "find /usr/share -size +1 & find /usr/lib -size +1; wait"],
    ),
}


def _run(words: list[object], folder: Path) -> tuple[float, int]:
    """Its seconds, and its peak memory in MB."""
    began = time.perf_counter()
    child = subprocess.Popen(list(map(str, words)), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    if status and words[0] != "strace":
        sys.exit(f"{words} failed")
    return time.perf_counter() - began, usage.ru_maxrss // 1000


def main() -> None:
    for name, (options, command) in _LOGS.items():
        with tempfile.TemporaryDirectory() as place:
            (logs := Path(place, "logs")).mkdir()
            os.environ["XDG_CACHE_HOME"], folder = place, Path(place)
            traced, _ = _run(["strace", *options.split(), "-o", logs / "log", *command], folder)
            lines = 0
            for log in logs.iterdir():
                with log.open("rb") as file:
                    lines += sum(1 for _ in file)
            runs = [_run([C2SR, "import", logs, "--force", "-o", "trace"], folder) for _ in range(_ROUNDS)]
            seconds, (indexed, _) = statistics.median(run[0] for run in runs), _run([C2SR, "info", "trace"], folder)
            speed = f"{lines / seconds:,.0f} lines/s in {max(run[1] for run in runs)} MB"
            print(f"{name}: {lines:,}, strace {traced:.1f} s, import {seconds:.2f} s, {speed}; index {indexed:.1f} s")


if __name__ == "__main__":
    main()
