"""The work that recorder.py measures. Each run starts in an empty folder, beside what `prepare` made."""

import contextlib
import os
import random
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

PYTHON = "/usr/bin/python3"
# packaging/setup puts nginx beside this Python.
ENV = {"PATH": f"/usr/bin:/bin:/usr/sbin:/sbin:{os.path.dirname(sys.executable)}", "LANG": "C.UTF-8"}


class Failed(Exception):
    """A run does not count."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failed(f"{what}: {found!r:.60} in place of {wanted!r:.60}")


class Workload:
    needs: tuple[str, ...] = ()
    is_timed_inside = True
    title = ""
    command: list[str]

    def __init__(self, folder: Path, scale: float) -> None:
        self.folder, self._scale = folder, scale

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self._scale))

    def prepare(self) -> None:
        """Sets `title` and `command`."""

    def drive(self, run: Path, is_running: Callable[[], bool]) -> int:
        """Is a server's client, and ends the server. Returns the number of requests."""
        return 0

    def check(self, run: Path) -> int:
        """Raises Failed unless the work was done. Returns how many calls it must have taken at least."""
        return 1


class Build(Workload):
    needs = ("make", "gcc")

    def prepare(self) -> None:
        chance, units = random.Random(0), range(self.scaled(4))
        for unit in units:
            text = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
            for number in range(15):
                steps = "".join(
                    f"if (x & {1 << chance.randrange(20)}) x = x * {chance.randrange(3, 999)} + v[i ^ {step}];"
                    f"else v[(x >> {step}) & 63] ^= x / {chance.randrange(3, 99)};\n"
                    for step in range(16)
                )
                text += f"unsigned f{unit}_{number}(unsigned *v, unsigned x) {{\n"
                text += f"for (int i = 0; i < 64; i++) {{\n{steps}}}\nreturn x;\n}}\n"
            (self.folder / f"unit{unit}.c").write_text(text)
        (self.folder / "main.c").write_text('#include <stdio.h>\nint main(void) { puts("built"); }\n')
        self._objects = ["main.o", *(f"unit{unit}.o" for unit in units)]
        (self.folder / "Makefile").write_text(f"VPATH = ..\nCC = gcc\nCFLAGS = -O2\nmain: {' '.join(self._objects)}\n")
        self.title = f"make and gcc -O2 on {len(self._objects)} files, one at a time"
        self.command = ["make", "-s", "-f", "../Makefile"]

    def check(self, run: Path) -> int:
        expect("the objects", {path.name for path in run.glob("*.o")}, set(self._objects))
        expect("the program's output", subprocess.run(run / "main", capture_output=True).stdout, b"built\n")
        return 100 * len(self._objects)


class Python(Workload):
    needs = (PYTHON,)

    def prepare(self) -> None:
        self._starts = self.scaled(10)
        script = "import argparse, asyncio, decimal, http.client, json, logging, pathlib; print(json.dumps(1))"
        self.title = f"{self._starts} starts of Python with imports"
        self.command = ["bash", "-c", f"for ((n = 0; n < {self._starts}; n++)); do {PYTHON} -c '{script}'; done"]

    def check(self, run: Path) -> int:
        expect("the output", (run / "output").read_text(), "1\n" * self._starts)
        return 100 * self._starts


class Nginx(Workload):
    needs = ("nginx", "wrk")
    _PAGE_BYTES = 34_000
    # Debian's nginx.conf, with the paths and the port changed.
    _CONFIGURATION = """
        daemon off; worker_processes auto; pid nginx.pid; error_log error.log;
        events { worker_connections 768; }
        http {
            sendfile on; tcp_nopush on; gzip on; access_log access.log; default_type text/html;
            client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
            server { listen 127.0.0.1:%d; root %s; location / { try_files $uri $uri/ =404; } }
        }
    """

    def prepare(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self._port = unused.getsockname()[1]
        (self.folder / "page.html").write_text(random.Random(0).randbytes(self._PAGE_BYTES // 2).hex())
        (self.folder / "nginx.conf").write_text(self._CONFIGURATION % (self._port, self.folder))
        self.seconds = self.scaled(3)
        self.title = f"nginx under wrk -t1 -c16 for {self.seconds} s, with a 34 kB page"
        self.command = ["nginx", "-p", "./", "-e", "error.log", "-c", str(self.folder / "nginx.conf")]

    def drive(self, run: Path, is_running: Callable[[], bool]) -> int:
        pid = run / "nginx.pid"
        while not (pid.exists() and pid.stat().st_size):  # it listens by then
            if not is_running():
                raise Failed("nginx did not start")
            time.sleep(0.01)
        with socket.create_connection(("127.0.0.1", self._port), 30) as first:  # until a worker is up
            first.sendall(b"HEAD /page.html HTTP/1.0\r\n\r\n")
            expect("the first answer", first.recv(12), b"HTTP/1.1 200")
        wrk = ["wrk", "-t1", "-c16", f"-d{self.seconds}s", f"http://127.0.0.1:{self._port}/page.html"]
        report = subprocess.run(wrk, capture_output=True, text=True, env=ENV).stdout
        os.kill(int(pid.read_text()), signal.SIGQUIT)
        found = re.search(r"(\d+) requests in.*Requests/sec: +([\d.]+)", report, re.DOTALL)
        if not found or not int(found[1]) or "Non-2xx" in report or "Socket errors" in report:
            raise Failed(f"wrk reports: {' '.join(report.split())[-150:]}")
        self._requests, self.rate = int(found[1]), float(found[2])
        return self._requests

    def check(self, run: Path) -> int:
        logged = (run / "access.log").read_bytes().count(b'" 200 %d "' % self._PAGE_BYTES)
        expect("the requests in the log", min(logged, self._requests), self._requests)
        return 3 * self._requests


class Sqlite(Workload):
    needs = ("sqlite3",)

    def prepare(self) -> None:
        self._rows = self.scaled(500)
        inserts = "".join(f"insert into t values ({row}, 'row {row}');\n" for row in range(self._rows))
        (self.folder / "script.sql").write_text(f"create table t (n integer primary key, s text);\n{inserts}")
        self.title = f"{self._rows:,} inserts by sqlite3, each its own synced transaction"
        self.command = ["sqlite3", "rows.db", ".read ../script.sql"]

    def check(self, run: Path) -> int:
        with contextlib.closing(sqlite3.connect(run / "rows.db")) as rows:
            expect("the rows", rows.execute("select count(*) from t").fetchone()[0], self._rows)
        return 10 * self._rows


class Tar(Workload):
    needs = ("tar",)

    def prepare(self) -> None:
        # To a file, since GNU tar reads nothing if the archive is /dev/null.
        self.command = ["tar", "-cf", "include.tar", "-C", "/usr", "include"]
        subprocess.run(self.command, cwd=self.folder, env=ENV, check=True)
        self._size = (self.folder / "include.tar").stat().st_size
        self.title = f"tar of /usr/include into a file of {self._size / 1e6:.0f} MB"

    def check(self, run: Path) -> int:
        compared = subprocess.run(["cmp", "-s", run / "include.tar", self.folder / "include.tar"], env=ENV)
        expect("cmp's status for the archive", compared.returncode, 0)
        return self._size // 10240


class Nothing(Workload):
    is_timed_inside = False

    def prepare(self) -> None:
        self.title, self.command = "the fixed cost of running true", ["true"]


class Memory(Workload):
    needs = (PYTHON,)
    _SCRIPT = """
import os, sys
total = 0
for number in range(int(sys.argv[1])):
    fd = os.open(f"../{number // 1000}/{number}", os.O_RDONLY)
    for offset in range(48):
        total += len(os.pread(fd, 8, offset))
    os.close(fd)
print(total)
"""

    def prepare(self) -> None:
        self._files = self.scaled(200_000)
        for number in range(self._files):
            if number % 1000 == 0:
                (self.folder / str(number // 1000)).mkdir()
            (self.folder / f"{number // 1000}/{number}").write_text(f"{number:064}")
        self.title = f"{50 * self._files:,} calls on {self._files:,} distinct files"
        self.command = [PYTHON, "-c", self._SCRIPT, str(self._files)]

    def check(self, run: Path) -> int:
        expect("the bytes read", (run / "output").read_text(), f"{48 * 8 * self._files}\n")
        return 50 * self._files


WORKLOADS: dict[str, type[Workload]] = {
    "build": Build,
    "python": Python,
    "nginx": Nginx,
    "sqlite": Sqlite,
    "tar": Tar,
    "true": Nothing,
    "memory": Memory,
}
