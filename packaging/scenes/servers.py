"""Records nginx and lighttpd under overlapping keep-alive clients, and re-runs single requests with their log lines.

usage: .venv/bin/python packaging/scenes/servers.py [--requests N] [--keep FOLDER] [SERVER...]
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import c2sr

TOOLS = Path(sys.executable).parent  # packaging/setup puts the servers here
PAGES, CLIENTS, PER_CONNECTION = 200, 8, 50
_NGINX = """
    daemon off; worker_processes 2; pid pid; error_log error.log;
    events {{ worker_connections 768; }}
    http {{
        sendfile on; tcp_nopush on; access_log access.log; default_type text/html;
        client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
        server {{ listen 127.0.0.1:{port}; root {work}/site; }}
    }}
"""
_LIGHTTPD = """
    server.modules = ("mod_accesslog")
    server.bind = "127.0.0.1"
    server.port = {port}
    server.document-root = "{work}/site"
    server.pid-file = "{work}/pid"
    server.errorlog = "{work}/error.log"
    accesslog.filename = "{work}/access.log"
"""


class Outcome(NamedTuple):
    result: dict[str, Any]
    seconds: float  # from command to verdict
    logged: bytes  # by the attempt


def program(name: str) -> str | None:
    return shutil.which(name, path=f"{TOOLS}:/usr/sbin")


def _command(server: str, work: Path, port: int) -> list[str]:
    (work / "conf").write_text((_NGINX if server == "nginx" else _LIGHTTPD).format(work=work, port=port))
    if (path := program(server)) is None:
        sys.exit(f"{server} is missing; `packaging/setup test` fetches it")
    if server == "nginx":
        return [path, "-p", str(work), "-e", "error.log", "-c", "conf"]
    return [path, "-D", "-f", "conf", "-m", str(Path(path).parents[1] / "lib/lighttpd")]


def _ask(number: int) -> bytes:
    return b"GET /%d.html?n=%d HTTP/1.1\r\nHost: shop.test\r\nUser-Agent: scene\r\n\r\n" % (number % PAGES, number)


def _read_reply(client: socket.socket) -> None:
    reply = b""
    while not reply.endswith(b"</html>"):
        if not (more := client.recv(1 << 16)):
            raise ConnectionError(f"the server hung up after {reply[:200]!r}")
        reply += more


def _write_page(work: Path, number: int, edition: str) -> None:
    (work / "page").write_text(f"<html>page {number}, {edition} edition{' ' * 2000}</html>")
    (work / "page").rename(work / f"site/{number}.html")


def _wait_until_stored(path: Path, pages: list[Path]) -> None:
    """The collector reads a file after the server has, and on a busy machine it could find the next edition."""
    for _ in range(300):
        with contextlib.suppress(c2sr.Error):
            trace = c2sr.Trace(path)
            if all(trace.cat(str(page)).endswith(b"</html>") for page in pages):
                return
        time.sleep(0.2)
    sys.exit("the pages that were served did not get into the trace")


def _drive(path: Path, work: Path, port: int, requests: int) -> None:
    """Each round has every client ask before any reads. Halfway through, all pages are replaced."""
    clients: list[socket.socket] = []
    rounds = -(-requests // CLIENTS)
    for turn in range(rounds):
        if turn % PER_CONNECTION == 0:
            for client in clients:
                client.close()
            addresses = ((f"127.0.0.{10 + number}", 0) for number in range(CLIENTS))
            clients = [socket.create_connection(("127.0.0.1", port), 30, address) for address in addresses]
        if turn == min(rounds // 2, PAGES // CLIENTS):
            latest = range(turn * CLIENTS)[-CLIENTS:]
            _wait_until_stored(path, [work / f"site/{number}.html" for number in latest])
        if turn == rounds // 2:
            for number in range(PAGES):
                _write_page(work, number, "second")
            time.sleep(1.1)  # so that even a short recording has more than one time in its log
        asking = list(zip(clients, range(turn * CLIENTS, requests), strict=False))
        for client, number in asking:
            client.sendall(_ask(number))
        for client, _ in asking:
            _read_reply(client)
    for client in clients:
        client.close()


class Scene:
    """Once it is made, the server and its files are gone."""

    def __init__(self, server: str, folder: Path, requests: int) -> None:
        self.path, work = folder / f"{server}.c2sr", folder / server
        self._log, self._kept = work / "access.log", folder / "kept"
        self._env = {"PATH": "/usr/bin:/bin", "XDG_CACHE_HOME": str(folder / "cache")}
        (work / "site").mkdir(parents=True)
        for number in range(PAGES):
            _write_page(work, number, "first")
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        words = [str(TOOLS / "c2sr"), "record", "--force", "-o", str(self.path), "--", *_command(server, work, port)]
        with subprocess.Popen(words, cwd=work, env=self._env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
            try:
                while not ((work / "pid").exists() and (work / "pid").read_text()):  # it listens by then
                    if run.poll() is not None:
                        sys.exit(f"{server} did not start: {run.communicate()[1].decode()}")
                    time.sleep(0.01)
                time.sleep(0.2)
                _drive(self.path, work, port, requests)
                # Or lighttpd writes its last lines as it shuts down, and their scenes include that.
                while self._log.read_bytes().count(b"\n") < requests and run.poll() is None:
                    time.sleep(0.1)
            finally:
                with contextlib.suppress(FileNotFoundError, ValueError):
                    os.kill(int((work / "pid").read_text()), signal.SIGQUIT if server == "nginx" else signal.SIGINT)
        self._lines = self._log.read_bytes()
        shutil.rmtree(work)
        self._c2sr("info", str(self.path))  # which indexes it

    def _c2sr(self, *words: str) -> bytes:
        done = subprocess.run([TOOLS / "c2sr", *words], env=self._env, capture_output=True, check=False)
        if not done.stdout:
            sys.exit(f"c2sr {words[0]} failed: {done.stderr.decode()}")
        return done.stdout

    def line(self, number: int) -> bytes:
        return bytes(re.findall(rb"(?m)^.*\?n=%d .*\n" % number, self._lines)[0])

    def edges(self, numbers: list[int]) -> Iterator[tuple[int, int]]:
        """Each request's read, and the write that holds its log line."""
        trace = c2sr.Trace(self.path)
        for number in numbers:
            events = list(trace.events(f'data contains "?n={number} "'))
            yield events[0].id, next(event.id for event in events if event.resource == str(self._log))

    def rerun(self, begin: int, end: int) -> Outcome:
        words = "--begin", str(begin), "--end", str(end), "--json", "--force", "--keep", str(self._kept)
        started = time.perf_counter()
        result = json.loads(self._c2sr("reconstruct", str(self.path), *words))
        seconds, log = time.perf_counter() - started, self._kept / "files" / self._log.relative_to("/")
        return Outcome(result, seconds, log.read_bytes() if log.exists() else b"")


def _show(server: str, scene: Scene, numbers: list[int]) -> bool:
    passed = True
    for number, edges in zip(numbers, list(scene.edges(numbers)), strict=True):
        result, seconds, logged = scene.rerun(*edges)
        attempt, same = result["attempts"][result["deciding"] - 1], logged == scene.line(number)
        to_end = f"{attempt['time_to_end_ns'] / 1e9:.2f} s" if attempt["time_to_end_ns"] else "never"
        print(
            f"{server:<10}{number + 1:>8,}  {result['verdict']:<12}{len(result['attempts']):>8}"
            f"{attempt['share']:>10.3%}{to_end:>10}{seconds:>10.2f} s  {'recorded' if same else 'OTHER'}",
            flush=True,
        )
        passed &= same and result["verdict"] == "consistent"
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("servers", nargs="*", metavar="SERVER", help="nginx or lighttpd; by default both")
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the traces in this new folder")
    options = parser.parse_args()
    if options.requests < 1 or set(options.servers) - {"nginx", "lighttpd"}:
        parser.error("it takes nginx or lighttpd, and at least one request")
    last, passed = options.requests - 1, True
    numbers = sorted({0, last // 3, last * 5 // 9, last * 9 // 10, last})
    print("server     request  verdict     attempts    re-run   to SEND  to verdict  log line")
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (options.keep or Path(temporary)).resolve()).mkdir(exist_ok=not options.keep)
        folder.chmod(0o755)  # nginx's workers may be another user
        for server in options.servers or ("nginx", "lighttpd"):
            passed &= _show(server, Scene(server, folder, options.requests), numbers)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
