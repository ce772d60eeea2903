"""Times the leads and the report on a recording of nginx under load, once it is indexed.

usage: .venv/bin/python packaging/benchmarks/report.py [MILLIONS | TRACE]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from index import record
from runs import C2SR

import c2sr

_ROUNDS = 3


def timed(*words: object) -> str:
    seconds = []
    for _ in range(_ROUNDS):
        began = time.perf_counter()
        subprocess.run([C2SR, *map(str, words)], check=True, capture_output=True)
        seconds.append(time.perf_counter() - began)
    return f"{statistics.median(seconds):.1f} s ({min(seconds):.1f}–{max(seconds):.1f})"


def main() -> None:
    given = sys.argv[1] if sys.argv[1:] else "10"
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        if not (path := Path(given)).exists():
            record(f"nginx-{given}", path := Path(folder, "nginx.c2sr"))
        trace = c2sr.Trace(path)
        ranks = [lead.rank for lead in trace.leads(on_caveat=print)]
        print(f"{trace.info().events:,} events, {len(ranks)} leads, {ranks.count('high')} of them high")
        del trace
        print(f"leads        {timed('leads', path)}")
        for ending in ("html", "pdf"):
            print(f"report.{ending:<6}{timed('report', path, '--force', '-o', Path(folder, f'report.{ending}'))}")


if __name__ == "__main__":
    main()
