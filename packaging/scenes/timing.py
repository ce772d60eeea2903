"""Reconstructs real programs whose bytes depend on clocks and randomness, or that mostly wait.

usage: .venv/bin/python packaging/scenes/timing.py [-v] [NAME...]

Each is recorded against a loopback server that is gone afterwards. Most do five tasks, and are run again for the
fourth alone. The exit status is 1 if a verdict is not the expected one.
"""

import http.server
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import c2sr

ENV = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "TZ": "EST5"}
BUILD_ENV = dict(os.environ)
TASKS, ALONE = ["1", "2", "3", "4", "5"], ["4"]

PYTHON = """
import datetime, sys, time, urllib.request, uuid
for task in sys.argv[2:]:
    headers = {"X-Request-Id": str(uuid.uuid4()), "X-Sent": datetime.datetime.now().isoformat()}
    urllib.request.urlopen(urllib.request.Request(f"{sys.argv[1]}/task/{task}?t={time.time()}", None, headers)).read()
    time.sleep(0.3)
"""
POOL = """
import concurrent.futures, sys, time, urllib.request, uuid
def job(task):
    reply = urllib.request.urlopen(f"{sys.argv[1]}/{'slow' if task in '13' else 'task'}/{task}").read()
    with open(f"result{task}", "w") as file:
        print(reply, time.time_ns(), time.monotonic_ns(), uuid.uuid4(), file=file)
with concurrent.futures.ThreadPoolExecutor(3) as pool:
    list(pool.map(job, sys.argv[2:]))
"""
PADDED = """
import hashlib, socket, sys, time
before, after = int(sys.argv[2]), int(sys.argv[3])
for _ in range(before): time.time_ns()
stamp = time.time_ns()
for _ in range(after): time.time_ns()
shown = hashlib.sha256(b"%d" % stamp).hexdigest() if sys.argv[4:] else stamp
with socket.create_connection(("127.0.0.1", int(sys.argv[1].rpartition(":")[2]))) as server:
    server.sendall(f"GET /task/4?t={shown} HTTP/1.0\\r\\n\\r\\n".encode())
    server.recv(999)
"""
ASYNCIO = """
import asyncio, sys, threading, time
async def main():
    await asyncio.gather(asyncio.wait_for(asyncio.sleep(2), 9), asyncio.to_thread(threading.Event().wait, 3))
    time.sleep(2)
    print(time.time())
asyncio.run(main())
"""
NODE = """
const http = require("http"), crypto = require("crypto"), [url, ...tasks] = process.argv.slice(2);
(async () => {
  for (const task of tasks) {
    const address = `${url}/task/${task}?t=${Date.now()}NONCE`;
    await new Promise(done => http.get(address, {agent: false}, r => r.resume().on("end", done)));
    await new Promise(done => setTimeout(done, 300));
  }
})();
"""
NONCE = '&n=${crypto.randomBytes(8).toString("hex")}'
NODE_WAITS = "setTimeout(() => setTimeout(() => console.log(Date.now()), 2000), 3000)"
PERL = """
use IO::Socket::INET; use Time::HiRes qw(gettimeofday sleep); use MIME::Base64; use POSIX qw(strftime);
my ($url, @tasks) = @ARGV;
for my $task (@tasks) {
    open my $random, "<", "/dev/urandom"; sysread $random, my $nonce, 12; $nonce = encode_base64 $nonce, '';
    my ($stamp, $date) = (sprintf("%d%06d", gettimeofday), strftime("%a, %d %b %Y %H:%M:%S GMT", gmtime));
    my $server = IO::Socket::INET->new(substr $url, 7);
    print $server "GET /task/$task?t=$stamp HTTP/1.0\\r\\nDate: $date\\r\\nNonce: $nonce\\r\\n\\r\\n";
    1 while <$server>;
    sleep 0.6;
}
"""
BASH = """
url=$1; shift
for task; do curl -s "$url/task/$task?t=$(date +%s%N)&n=$(od -An -N8 -tx1 /dev/urandom | tr -d ' ')"; sleep 0.3; done
"""
GO = """
package main

import ("crypto/rand"; "fmt"; "io"; "net/http"; "os"; "time")

func main() {
	if len(os.Args) == 1 {
		done := make(chan bool)
		go func() { time.Sleep(3 * time.Second); done <- true }()
		select {
		case <-done: time.Sleep(2 * time.Second); fmt.Println("in time")
		case <-time.After(9 * time.Second): fmt.Println("too late")
		}
		return
	}
	client := http.Client{Timeout: 5 * time.Second}
	for _, task := range os.Args[2:] {
		nonce := make([]byte, 8)
		rand.Read(nonce)
		reply, err := client.Get(fmt.Sprintf("%s/task/%s?t=%d&n=%x", os.Args[1], task, time.Now().UnixMilli(), nonce))
		if err != nil { os.Exit(1) }
		io.ReadAll(reply.Body)
		time.Sleep(300 * time.Millisecond)
	}
}
"""
SIGNING = ["curl", "-s", "--rate", "60/m", "--aws-sigv4", "aws:amz:test:s3", "-u", "key:secret"]


class Case(NamedTuple):
    source: str  # of the file `program`
    start: list[str]
    recorded: list[str]  # the words after those; URL stands for the server's
    again: list[str] | None = None  # None for the recorded command
    expected: str = "consistent"


def one_of_five(source: str, *start: str, expected: str = "consistent") -> Case:
    return Case(source, list(start), ["URL", *TASKS], ["URL", *ALONE], expected)


def padded(*counts: int, hashed: bool = False) -> Case:
    words = [["URL", *map(str, pair), *["hashed"] * hashed] for pair in (counts[:2], counts[2:])]
    return Case(PADDED, ["python3", "program"], words[0], words[1])


CASES = {
    "python": one_of_five(PYTHON, "python3", "program"),
    "node": one_of_five(NODE.replace("NONCE", ""), "node", "program"),
    # OpenSSL stretches one seed, with a heap address mixed in, so these bytes are in no recorded call.
    "node-random": one_of_five(NODE.replace("NONCE", NONCE), "node", "program", expected="failed"),
    "perl": one_of_five(PERL, "perl", "program"),
    "bash": one_of_five(BASH, "bash", "program"),
    "curl": Case("", SIGNING, [f"URL/task/{task}" for task in TASKS], ["URL/task/4"]),
    "go": one_of_five(GO, "./program"),
    "pool": Case(POOL, ["python3", "program"], ["URL", *TASKS, "6", "7", "8"]),
    "padded-5000": padded(3000, 2000, 1000, 4000),
    "padded-5000-hashed": padded(5000, 100, 3000, 100, hashed=True),
    "padded-100000": padded(50_000, 50_000, 60_000, 40_000),
    "sh-waits": Case("date +%s; sleep 5; date +%s", ["sh", "program"], []),
    "python-waits": Case(ASYNCIO, ["python3", "program"], []),
    "node-waits": Case(NODE_WAITS, ["node", "program"], []),
    "perl-waits": Case("sleep 3; select undef, undef, undef, 2; print time", ["perl", "program"], []),
    "go-waits": Case(GO, ["./program"], []),
    "curl-waits": Case("curl -s -m 9 $1/slow; curl -s -m 4 $1/silent; echo $?", ["sh", "program"], ["URL"]),
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        time.sleep({"slow": 1, "silent": 6}.get(self.path.split("/")[1], 0))
        body = f"reply to {self.path.partition('?')[0]}\n".encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


class Server(http.server.ThreadingHTTPServer):
    def handle_error(self, *_: object) -> None:
        """A client that gave up has gone."""


def record(case: Case, folder: Path) -> str:
    """Returns the URL at which the server was."""
    (work := folder / "work").mkdir()
    if case.source is GO:
        (folder / "main.go").write_text(GO)
        subprocess.run(["go", "build", "-o", work / "program", folder / "main.go"], env=BUILD_ENV, check=True)
    else:
        (work / "program").write_text(case.source)
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        words = [sys.executable, "-m", "c2sr", "record", "-o", os.fspath(folder / "trace.c2sr"), "--", *case.start]
        words += [word.replace("URL", url) for word in case.recorded]
        subprocess.run(words, cwd=work, env=ENV, input=b"", capture_output=True, check=True)
        server.shutdown()
    shutil.rmtree(work)
    return url


def reconstruct(case: Case, folder: Path, url: str) -> c2sr.Reconstruction:
    trace = c2sr.Trace(folder / "trace.c2sr")
    if case.again is None:
        return trace.reconstruct()
    sent, received = (
        next(iter(trace.events(f'resource contains "tcp:" and data contains "{text}"'))).id
        for text in ("GET /task/4", "reply to /task/4")
    )
    if case.source is BASH:  # a scene within one curl would have that curl as its task, and not the script
        sent = [event.id for event in trace.events('call == execve and resource contains "/sleep"') if event.id < sent][
            -1
        ]
        sent = next(event.id for event in trace.events("call == execve") if event.id > sent)
    return trace.reconstruct(sent, received, [*case.start, *(word.replace("URL", url) for word in case.again)])


def main() -> int:
    verbose, status = "-v" in sys.argv, 0
    print(f"{'':20}{'verdict':12}{'attempts':>9}{'calls re-run':>14}{'to SEND':>10}{'in all':>10}")
    for name in [word for word in sys.argv[1:] if word != "-v"] or CASES:
        case = CASES[name]
        if not shutil.which("go" if case.source is GO else case.start[0], path=ENV["PATH"]):
            print(f"{name:20}is not installed")
            continue
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = os.path.join(folder, "cache")
            result = reconstruct(case, Path(folder), record(case, Path(folder)))
        best, total = result.deciding, sum(attempt.duration_ns for attempt in result.attempts) / 1e9
        to_end = "-" if best.time_to_end_ns is None else f"{best.time_to_end_ns / 1e9:.2f} s"
        print(f"{name:20}{result.verdict:12}{len(result.attempts):9}{best.share:14.0%}{to_end:>10}{total:8.2f} s")
        for attempt in result.attempts[:8] * verbose:
            print(f"  {attempt.number} {attempt.purpose} {attempt.reason}: {attempt.cause and attempt.cause.message}")
        if result.search:
            print(f"  {result.search}")
        sys.stdout.flush()
        status |= result.verdict != case.expected
    return status


if __name__ == "__main__":
    sys.exit(main())
