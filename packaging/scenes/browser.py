"""Records Firefox on ten HTTPS sites, and runs only the poisoned tab again, several times."""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import c2sr
from c2sr.demo import Demo, record_browser_demo
from c2sr.demo.browser import pages
from c2sr.demo.browser.sites import ADDRESSES


class Outcome(NamedTuple):
    verdict: str
    attempts: int
    same_download: bool
    other_tabs: list[str]  # the sites that it connected to although they were not asked for
    share: float
    to_end: float
    seconds: float  # from the command to its exit


def run_tab(demo: Demo, kept: Path) -> Outcome:
    (scene,) = demo.scenes
    words = [
        sys.executable,
        "-m",
        "c2sr",
        "reconstruct",
        demo.path,
        "--begin",
        str(scene.begin),
        "--end",
        str(scene.end),
    ]
    began = time.perf_counter()
    done = subprocess.run([*words, "--json", "--keep", kept, "--", *(scene.command or ())], capture_output=True)
    seconds = time.perf_counter() - began
    if not done.stdout:
        sys.exit(done.stderr.decode())
    result, saved = json.loads(done.stdout), list(kept.glob(f"files/**/{pages.DOWNLOAD}"))
    same = [hashlib.sha256(path.read_bytes()).hexdigest() for path in saved] == [demo.sha256]
    called = {event.resource for event in c2sr.Trace(kept / "attempt.c2sr").events("call == connect")}
    others = [site for site in pages.SITES if site != pages.POISONED and f"tcp:{ADDRESSES[site]}:443" in called]
    last = result["attempts"][-1]
    to_end = (last["time_to_end_ns"] or 0) / 1e9
    return Outcome(result["verdict"], len(result["attempts"]), same, others, last["share"], to_end, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--tabs", type=int, default=len(pages.SITES), choices=range(1, len(pages.SITES) + 1))
    options, outcomes = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        demo = record_browser_demo(scratch, options.tabs)
        print(f"{c2sr.Trace(demo.path).info().calls:,} calls recorded")
        for _ in range(options.runs):
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                outcomes.append(run_tab(demo, Path(folder, "kept")))
            print(outcomes[-1], flush=True)
    good = [each for each in outcomes if each.verdict != "failed" and each.same_download and not each.other_tabs]
    print(f"{len(good)} of {len(outcomes)} runs got the same download from that tab alone")
    for name in ("attempts", "share", "to_end", "seconds"):
        values = [getattr(each, name) for each in outcomes]
        print(f"{name}: median {statistics.median(values):.3g}, most {max(values):.3g}")


if __name__ == "__main__":
    main()
