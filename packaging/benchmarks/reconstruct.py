"""Times `c2sr reconstruct` of a curl download from command to verdict, beside the download itself.

usage: .venv/bin/python packaging/benchmarks/reconstruct.py [ROUNDS]
"""

import http.server
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time

SIZES = {"100 kB": 100_000, "1 MB": 1_000_000, "10 MB": 10_000_000}
ENV = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
C2SR = os.path.join(os.path.dirname(sys.executable), "c2sr")
NOISE = random.Random(0).randbytes(max(SIZES.values()))


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", self.path[1:])
        self.end_headers()
        self.wfile.write(NOISE[: int(self.path[1:])])

    def log_message(self, *_: object) -> None:
        pass


def seconds(command: list[str], folder: str) -> float:
    """Any exit status but 0 ends the benchmark, so each reconstruction that is timed was consistent."""
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=ENV, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return time.perf_counter() - started


def main(rounds: int) -> None:
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"median (least to most) of {rounds} interleaved rounds, in seconds")
    for label, size in SIZES.items():
        curl = ["curl", "-s", "-o", "download", f"http://127.0.0.1:{server.server_port}/{size}"]
        commands = {
            "curl alone": curl,
            "c2sr record": [C2SR, "record", "--force", "-o", "trace.c2sr", "--", *curl],
            "c2sr reconstruct": [C2SR, "reconstruct", "trace.c2sr"],
        }
        times: dict[str, list[float]] = {name: [] for name in commands}
        with tempfile.TemporaryDirectory() as folder:
            for _ in range(rounds):
                for name, command in commands.items():
                    times[name].append(seconds(command, folder))
        for name, taken in times.items():
            print(f"{label:<8}{name:<18}{statistics.median(taken):.3f} ({min(taken):.3f} to {max(taken):.3f})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 15)
