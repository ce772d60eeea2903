"""Sweeps a fleet in which one trace of 50 is the demo's incident, and the others are of a routine job.

usage: .venv/bin/python packaging/benchmarks/sweep.py [TRACES] [OPTION...]    options go to `c2sr sweep`
"""

import hashlib
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runs import C2SR

import c2sr

_ROUTINE = "ls -lR /usr/share/doc/b* > list; gzip -k list; sha256sum list.gz; /usr/bin/python3 -c 'import json'"
_QUESTIONS = (
    ("--filter", 'dns.name contains ".test"'),
    ("--filter", 'decoded contains "POST /"'),
    ("--sha256", hashlib.sha256(Path("/usr/bin/rm").read_bytes()).hexdigest()),
    ("--leads",),
)


def _fleet(folder: Path, traces: int) -> Path:
    incident, routine = c2sr.record_demo(folder).path, folder / "routine.c2sr"
    c2sr.record_command(["sh", "-c", _ROUTINE], routine, cwd=folder, stdout=subprocess.DEVNULL)
    for path in (incident, routine):
        print(f"{os.path.basename(path)}: {c2sr.Trace(path).info().events:,} events, {os.path.getsize(path):,} bytes")
    (fleet := folder / "fleet").mkdir()
    for number in range(traces):
        shutil.copy(routine if number % 50 else incident, fleet / f"{number:04d}.c2sr")
    return fleet


def _cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        fleet = _fleet(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 500)
        for question in _QUESTIONS:
            began, used = time.perf_counter(), _cpu()
            done = subprocess.run([C2SR, "sweep", fleet, "--json", *question, *sys.argv[2:]], capture_output=True)
            cost = f"{time.perf_counter() - began:.1f} s, {_cpu() - used:.1f} s of CPU"
            hits = [json.loads(line)["hits"] for line in done.stdout.splitlines()]
            counts = f"{sum(map(bool, hits))} with hits, {hits.count(0)} with none, {hits.count(None)} unknown"
            print(f"{' '.join(question):.40}: {cost}; {counts}")


if __name__ == "__main__":
    main()
