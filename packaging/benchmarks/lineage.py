"""Times lineage: copy and decode in a recording of nginx with a million events, and influence on small programs.

usage: .venv/bin/python packaging/benchmarks/lineage.py [FOLDER]     a folder keeps the recordings for next time
"""

import base64
import os
import random
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from runs import C2SR
from workloads import ENV, Nginx

import c2sr
from c2sr.lineage.values import Lineage

_ROUNDS = 3
_REQUESTS = 56_000  # about 18 events each
_SHELL = """
tr a-z n-za-m < text > rotated
/usr/bin/python3 -c "a, b = open('decoy', 'rb').read(), open('secret', 'rb').read()
open('table', 'wb').write(bytes(x * 7 % 251 for x in b))"
awk 'NR == 40 { print $2 * 3 }' numbers > product
"""


def _token(number: int) -> bytes:
    return base64.urlsafe_b64encode(b"the session of customer %d: %s" % (number, random.Random(number).randbytes(12)))


def record_server(folder: Path, output: Path) -> None:
    """Each request has a connection and a token of its own. A script then decodes one token from the log."""
    (run := folder / "run").mkdir()
    nginx = Nginx(folder, 1 / 3)
    nginx.prepare()
    host, port = re.findall(r"listen (\S+):([0-9]+);", (folder / "nginx.conf").read_text())[0]
    script = (
        f'"$@"; sed -n {_REQUESTS * 3 // 4}p access.log | cut -d = -f 2- | cut -d " " -f 1 | basenc -d --base64url >out'
    )
    command = [C2SR, "record", "-o", output, "--", "sh", "-c", script, "sh", *nginx.command]
    with subprocess.Popen(command, cwd=run, env=ENV):
        while not ((pid := run / "nginx.pid").exists() and pid.stat().st_size):
            time.sleep(0.01)
        try:
            for number in range(_REQUESTS):
                with socket.create_connection((host, int(port))) as client:
                    client.sendall(b"GET /page.html?t=%s HTTP/1.0\r\nUser-Agent: bench\r\n\r\n" % _token(number))
                    client.makefile("rb").read()
        finally:
            os.kill(int(pid.read_text()), signal.SIGQUIT)


def record_programs(folder: Path, output: Path) -> None:
    chosen = random.Random(1)
    (folder / "secret").write_bytes(chosen.randbytes(5000))
    (folder / "decoy").write_bytes(chosen.randbytes(5000))
    (folder / "text").write_text("".join(f"line {chosen.randbytes(20).hex()} of the text\n" for _ in range(200)))
    (folder / "numbers").write_text("".join(f"item {chosen.randrange(10**6)}\n" for _ in range(200)))
    subprocess.run([C2SR, "record", "-o", output, "--", "sh", "-c", _SHELL], cwd=folder, env=ENV, check=True)


def timed(name: str, path: Path, ask: Callable[[c2sr.Trace], Lineage]) -> None:
    """Each round opens the trace anew, and only its index is loaded beforehand."""
    seconds = []
    for _ in range(_ROUNDS):
        (trace := c2sr.Trace(path)).beginnings(1)
        began = time.perf_counter()
        found = ask(trace)
        seconds.append(time.perf_counter() - began)
    linkages = ", ".join(dict.fromkeys(edge.linkage for edge in found.edges))
    spread = f"{statistics.median(seconds):.2f} s ({min(seconds):.2f}–{max(seconds):.2f})"
    print(f"{name:<34}{spread:<22}{len(found.edges):>3} edges, {found.runs:>2} runs: {linkages}")


def _named(trace: c2sr.Trace, ending: str) -> str:
    return next(
        each.name for each in trace._index.resources if each.name.endswith(ending) or each.name.startswith(ending)
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as spare:
        folder = Path(sys.argv[1] if sys.argv[1:] else spare).absolute()
        os.environ["XDG_CACHE_HOME"] = spare
        for name, record in (("server", record_server), ("programs", record_programs)):
            if not (folder / f"{name}.c2sr").exists():
                (work := Path(spare, name)).mkdir()
                os.chmod(spare, 0o755)
                record(work, folder / f"{name}.c2sr")
        server, programs, number = folder / "server.c2sr", folder / "programs.c2sr", _REQUESTS * 3 // 4
        print(f"{c2sr.Trace(server).info().events:,} events")
        timed(
            "copy, a log's line backward",
            server,
            lambda t: t.lineage("backward", _named(t, "access.log"), text=_token(number), linkage="copy"),
        )
        timed(
            "copy, a request forward",
            server,
            lambda t: t.lineage("forward", _named(t, "tcp:"), conversation=number, linkage="copy"),
        )
        timed("decode, a token backward", server, lambda t: t.lineage("backward", _named(t, "/out"), linkage="decode"))
        timed(
            "decode, a request forward",
            server,
            lambda t: t.lineage("forward", _named(t, "tcp:"), conversation=number, linkage="decode"),
        )
        timed("influence, tr", programs, lambda t: t.lineage("backward", _named(t, "/rotated"), start=100, end=200))
        timed("influence, a table in Python", programs, lambda t: t.lineage("backward", _named(t, "/table")))
        timed("influence, one line in awk", programs, lambda t: t.lineage("backward", _named(t, "/product")))
        timed("influence, forward in Python", programs, lambda t: t.lineage("forward", _named(t, "/secret")))


if __name__ == "__main__":
    main()
