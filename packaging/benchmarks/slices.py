"""Slices single requests out of nginx's 100,000, once its trace is indexed.

usage: .venv/bin/python packaging/benchmarks/slices.py [REQUESTS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from runs import C2SR

sys.path.append(str(Path(__file__).parents[1] / "scenes"))
from servers import Scene


def main() -> None:
    requests = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)  # nginx's workers may be another user
        scene, numbers = Scene("nginx", folder, requests), [requests // 10, requests // 2, requests * 9 // 10]
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        for number, (begin, end) in zip(numbers, list(scene.edges(numbers)), strict=True):
            words = "slice", scene.path, "--begin", begin, "--end", end, "--json", "--force", "-o", folder / "one.c2sr"
            began = time.perf_counter()
            made = json.loads(subprocess.run([C2SR, *map(str, words)], check=True, capture_output=True).stdout)
            share = (
                f"{made['events']:,} of {made['parent_events']:,} events ({made['events'] / made['parent_events']:.3%})"
            )
            sizes = f"{made['bytes'] / 1e6:.1f} of {made['parent_bytes'] / 1e6:.1f} MB"
            print(f"request {number:,}: {time.perf_counter() - began:.1f} s, {share}, {sizes}, {made['verdict']}")


if __name__ == "__main__":
    main()
