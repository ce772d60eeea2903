"""Measures the index on real recordings, and prints a table. Each measurement has a process of its own."""

import argparse
import json
import os
import re
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runs import C2SR
from workloads import ENV, Failed, Nginx

from c2sr.index.index import Index
from c2sr.trace.reader import Trace

_FILTER = 'call in {sendfile, read} and resource contains "1" and result > 0'
_SITE_PAGES = 50_000
_RANDOM_PAGES = """
math.randomseed(os.time())
request = function() return wrk.format("GET", "/" .. math.random(%d) .. ".html") end
"""
_HEADINGS = "Recording", "Events", "Resources", "Asked", "Build", "CPU", "Events a second", "Peak", "Reopen", "Filter"


def record_nginx(folder: Path, output: Path, events: int, pages: int) -> None:
    """Runs wrk for a second at a time, until the trace is long enough. With `pages`, it asks for them at random."""
    (run := folder / "run").mkdir()
    nginx = Nginx(folder, 1 / 3)
    nginx.prepare()
    url = "http://{}/page.html".format(*re.findall(r"listen (\S+);", (folder / "nginx.conf").read_text()))
    wrk = ["wrk", "-t1", "-c16", "-d1s", url]
    for page in range(1, pages + 1):
        (folder / f"{page}.html").write_text(f"<p>{page}</p>\n" * 20)
    if pages:
        (folder / "ask.lua").write_text(_RANDOM_PAGES % pages)
        wrk += ["-s", str(folder / "ask.lua")]
    with subprocess.Popen([C2SR, "record", "-o", output, "--", *nginx.command], cwd=run, env=ENV) as recorder:
        pid = run / "nginx.pid"
        while not (pid.exists() and pid.stat().st_size):
            if recorder.poll() is not None:
                raise Failed("nginx did not start")
            time.sleep(0.01)
        try:
            while Trace.open(output, lazy=True).records < events:
                subprocess.run(wrk, env=ENV, check=True, stdout=subprocess.DEVNULL)
        finally:
            os.kill(int(pid.read_text()), signal.SIGQUIT)


def record(name: str, output: Path) -> None:
    commands = {"tar": ["tar", "-cf", "include.tar", "-C", "/usr", "include"], "find": ["find", "/usr/share", "-ls"]}
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # nginx's workers may be another user
        if name in commands:
            words = [C2SR, "record", "-o", str(output), "--", *commands[name]]
            subprocess.run(words, cwd=folder, env=ENV, check=True, stdout=subprocess.DEVNULL)
        else:
            kind, _, millions = name.partition("-")
            record_nginx(Path(folder), output, round(float(millions) * 1e6), _SITE_PAGES * (kind == "site"))


def measure_here(path: str) -> dict[str, float]:
    """From the file's name to an index that is checked, built or loaded, and stored."""
    began, cpu = time.perf_counter(), time.process_time()
    index = Index(Trace.open(path, lazy=True))
    found = {"wall": time.perf_counter() - began, "cpu": time.process_time() - cpu}
    found["peak"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    from c2sr.index.columns import IndexColumns
    from c2sr.index.filter import Filter

    columns, test = IndexColumns(index), Filter(_FILTER)
    began = time.perf_counter()
    test.apply(columns)
    counts = {"events": len(index), "resources": len(index.resources), "asked": index.tables.asked}
    return found | counts | {"filter": time.perf_counter() - began}


def measure(path: Path, cache: str) -> dict[str, float]:
    words, env = [sys.executable, __file__, "--here", str(path)], {**ENV, "XDG_CACHE_HOME": cache}
    found: dict[str, float] = json.loads(subprocess.run(words, env=env, check=True, stdout=subprocess.PIPE).stdout)
    return found


def row(name: str, path: Path, repeats: int) -> list[str]:
    builds, reopenings = [], []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            builds.append(measure(path, cache))
            reopenings.append(measure(path, cache))
    built, again = (
        {key: statistics.median(run[key] for run in runs) for key in runs[0]} for runs in (builds, reopenings)
    )
    return [
        *(name, f"{built['events']:,.0f}", f"{built['resources']:,.0f}", f"{built['asked'] / built['events']:.1%}"),
        *(f"{built['wall']:.2f} s", f"{built['cpu']:.2f} s", f"{built['events'] / built['wall']:,.0f}"),
        *(f"{built['peak'] / 1e6:.0f} MB", f"{again['wall']:.2f} s", f"{again['filter'] * 1000:.0f} ms"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["nginx-1", "nginx-3", "nginx-10", "site-10", "tar", "find"]
    choices = "tar, find, nginx-N for N million events on one page, site-N for as many on 50,000 pages, or a trace"
    parser.add_argument("names", nargs="*", default=names, help=choices)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the recordings here, and use them again")
    parser.add_argument("--repeats", type=int, default=3, help="the table has the medians")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        print(json.dumps(measure_here(options.here)))
        return
    if unknown := [n for n in options.names if not re.fullmatch(r"tar|find|(nginx|site)-\d+(\.\d+)?|.*\.c2sr", n)]:
        parser.error(f"there is no recording named {unknown[0]}")
    print("|", " | ".join(_HEADINGS), "|\n" + "|---" * len(_HEADINGS) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        folder.mkdir(exist_ok=True)
        for name in options.names:
            path = Path(name) if name.endswith(".c2sr") else folder / f"{name}.c2sr"
            if not path.exists() and not name.endswith(".c2sr"):
                record(name, path)
            print("|", " | ".join(row(name, path, options.repeats)), "|", flush=True)


if __name__ == "__main__":
    main()
