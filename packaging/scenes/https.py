"""Records curl, wget, python, node and git making three fetches over HTTPS, and re-runs the second with the site gone.

usage: .venv/bin/python packaging/scenes/https.py [CLIENT...]
"""

import gzip
import math
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from web_site import Reply, Request, WebSite, certificates

import c2sr
from c2sr.model.builder import build
from c2sr.model.plaintext import plaintext
from c2sr.model.web import decode
from c2sr.trace.reader import Trace

ENV = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "GIT_CONFIG_NOSYSTEM": "1"}
PAGES = {name: random.Random(name).randbytes(200_000) for name in "abc"}
_PYTHON = """import ssl, sys, urllib.request
context = ssl.create_default_context(cafile="ca.pem")
for url in sys.argv[1:]:
    open(url[-1], "wb").write(urllib.request.urlopen(url, context=context).read())
"""
_NODE = """const fs = require("fs"), https = require("https"), ca = fs.readFileSync("ca.pem");
const get = url => new Promise(done => https.get(url, {ca}, reply => reply.toArray().then(done)));
(async () => { for (const url of process.argv.slice(1)) fs.writeFileSync(url.at(-1), Buffer.concat(await get(url))) })()
"""


def _curl(version: str) -> Callable[[list[str]], list[str]]:
    return lambda urls: ["curl", "-sS", version, "--cacert", "ca.pem", "--remote-name-all", *urls]


def _git(urls: list[str]) -> list[str]:
    clones = [["git", "-c", "http.sslCAInfo=ca.pem", "clone", "-q", f"{url}.git", url[-1]] for url in urls]
    return clones[0] if len(clones) == 1 else ["sh", "-c", " && ".join(map(shlex.join, clones))]


class Client(NamedTuple):
    program: str
    command: Callable[[list[str]], list[str]]  # that fetches these addresses
    file: str = "b"  # where the second page ends up


CLIENTS = {
    "curl-http1": Client("curl", _curl("--http1.1")),
    "curl-http2": Client("curl", _curl("--http2")),
    "wget": Client("wget", lambda urls: ["wget", "-q", "--no-hsts", "--ca-certificate=ca.pem", *urls]),
    "python": Client("python3", lambda urls: ["/usr/bin/python3", "-c", _PYTHON, *urls]),
    "node": Client("node", lambda urls: ["node", "-e", _NODE, *urls]),
    "git": Client("git", _git, "b/page"),
}


def _repository(folder: Path, name: str) -> Path:
    if not (place := folder / name).exists():
        place.mkdir(parents=True)
        (place / "page").write_bytes(PAGES[name])
        for words in ("init -q", "add page", "-c user.name=test -c user.email=test@a.test commit -qm page"):
            subprocess.run(["git", *words.split()], cwd=place, env=ENV, check=True)
    return place


def _pages(repositories: Path) -> Callable[[Request], Reply]:
    def page(request: Request) -> Reply:
        name = request.path[1]
        if ".git/" not in request.path:
            return 200, [("content-length", str(len(PAGES[name])))], PAGES[name]
        is_first = request.method == "GET"
        words = ["git", "upload-pack", "--stateless-rpc", *["--advertise-refs"] * is_first, "."]
        body = gzip.decompress(request.body) if "content-encoding" in request.headers else request.body
        env, folder = {**ENV, "GIT_PROTOCOL": request.headers["git-protocol"]}, _repository(repositories, name)
        said = subprocess.run(words, cwd=folder, env=env, input=body, capture_output=True, check=True).stdout
        return (
            200,
            [("content-type", f"application/x-git-upload-pack-{'advertisement' if is_first else 'result'}")],
            said,
        )

    return page


class Scene(NamedTuple):
    trace: Path
    command: list[str]  # that makes the second fetch alone
    begin: int  # the call that sent its request
    end: int  # the last write of its page
    file: Path


def record(client: Client, folder: Path) -> Scene:
    """Nothing but the trace is left of the site and the files."""
    work, path, (authority, leaf) = folder / "work", folder / "three.c2sr", certificates()
    work.mkdir()
    (work / "ca.pem").write_bytes(authority)
    with WebSite(_pages(folder / "site"), leaf) as site:
        urls = [f"{site.url}/{name}" for name in PAGES]
        words = [sys.executable, "-m", "c2sr", "record", "-o", str(path), "--", *client.command(urls)]
        subprocess.run(words, cwd=work, env=ENV, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    shutil.rmtree(work)
    model, file = build(Trace.open(path)), work / client.file
    plains = (plaintext(talk, model.keys) for talk in model.resource(site.resource).conversations)
    webs = (decode(plain.conversation) for plain in plains if plain and plain.conversation)
    asked = next(e.request for web in webs if web for e in web.exchanges if e.request.path.startswith("/b"))
    written = [event for event in model.resource(str(file)).events if event.call.name == "write"]
    # git will not clone into the folder that it has made by the time of its request.
    clones = (image.event for image in model.images if b"clone" in image.argv and image.argv[-1] == b"b")
    begin = next(clones, None) or asked.events[0]
    return Scene(path, client.command(urls[1:2]), begin.id, written[-1].id, file)


def main(names: list[str]) -> int:
    print(f"{'client':<12}{'verdict':<12}{'attempts':>8}{'calls re-run':>14}{'time to SEND':>14}{'in all':>9}  page")
    failures = 0
    for name in names:
        if not shutil.which(CLIENTS[name].program, path=ENV["PATH"]):
            print(f"{name:<12}is not installed")
            continue
        with tempfile.TemporaryDirectory() as temporary:
            scene, kept = record(CLIENTS[name], Path(temporary)), Path(temporary, "kept")
            started = time.perf_counter()
            result = c2sr.Trace(scene.trace).reconstruct(scene.begin, scene.end, scene.command, keep=kept, attempts=10)
            seconds, best = time.perf_counter() - started, result.deciding
            page = kept / "files" / scene.file.relative_to("/")
            is_same = page.exists() and page.read_bytes() == PAGES["b"]
        figures = f"{best.share:>14.0%}{(best.time_to_end_ns or math.nan) / 1e9:>12.2f} s{seconds:>7.2f} s"
        print(f"{name:<12}{result.verdict:<12}{len(result.attempts):>8}{figures}  {'same' if is_same else 'differs'}")
        for finding in result.deviations or filter(None, [best.cause]):
            print(f"    {finding.kind}: {finding.message}")
        failures += result.verdict == "failed" or not is_same
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(CLIENTS)))
