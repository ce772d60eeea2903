"""Real recordings and loopback servers for the tests."""

import http.server
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import warm
from c2sr.model.builder import build
from c2sr.model.contents import content_of
from c2sr.reconstruct.scene import choose_scene
from c2sr.reconstruct.search import Options, reconstruct
from c2sr.trace.reader import Trace

PYTHON = "/usr/bin/python3"
PROGRAMS = Path(__file__).parent / "programs"
ENV = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
CACHED = {}  # what gives a recorder the session's cache, so that the system's libraries are compressed only once
_STARTED_AFRESH = {"record", "demo", "doctor", "open"}


def c2sr(*words, cwd=None, stdin=b"", env=None, under=(), **options):
    """A command that needs nothing special of its process runs in a fork that has its imports done."""
    if words and words[0] not in _STARTED_AFRESH and not (stdin or env or under or options):
        return warm.run(list(map(str, words)), cwd, ENV, timeout=120)
    command = [*map(str, under), sys.executable, "-m", "c2sr", *map(str, words)]
    return subprocess.run(command, cwd=cwd, env=env or ENV, input=stdin, capture_output=True, timeout=120, **options)


def as_ordinary_user():
    """The words to put before a command."""
    if os.geteuid() != 0:
        return []
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    if subprocess.run([*nobody, sys.executable, "-c", "import c2sr.cli"], capture_output=True).returncode:
        return ["unshare", "--map-user=1000", "--map-group=1000"]  # nobody may not read this checkout
    return nobody


class Recording:
    """Records `command` with `folder/work` as its folder. A string is a shell script."""

    def __init__(self, folder, command, status=0, flags=(), **options):
        self.work = folder / "work"
        self.work.mkdir(exist_ok=True)
        self.path = folder / "incident.c2sr"
        words = ["sh", "-c", command] if isinstance(command, str) else command
        options.setdefault("env", ENV | CACHED)
        done = c2sr("record", "--force", *flags, "-o", self.path, "--", *words, cwd=self.work, **options)
        assert done.returncode == status, done.stderr
        self.stdout, self.stderr = done.stdout, done.stderr
        self.trace = Trace.open(self.path)
        self.model = build(self.trace)

    def name(self, relative):
        return os.fspath(self.work / relative)

    def reconstruct(self, *command, begin=None, end=None, **options):
        """With the work folder deleted. The events are the model's, and a single word is a shell script."""
        shutil.rmtree(self.work, ignore_errors=True)
        words = ["sh", "-c", *command] if len(command) == 1 and " " in str(command[0]) else command
        scene = choose_scene(self.model, begin and begin.id, end and end.id, [os.fsencode(str(w)) for w in words])
        return reconstruct(scene, Options(**options))

    def content(self, name, at=None, **options):
        resource = self.model.find_resource(name) or self.model.resource(self.name(name))
        return content_of(self.model, resource, at and at.id, **options)

    def events(self, call=None, resource=None, holding=None):
        """`resource` is a name, or a path below the work folder."""
        names = (resource, self.name(resource)) if resource else None
        return [
            event
            for event in self.model.events
            if call in (None, event.call.name)
            and (names is None or (event.resource and event.resource.name in names))
            and (holding is None or (event.data and holding in event.data.head()))
        ]


class Site:
    """A web server on loopback. A page is bytes, or a function that returns them."""

    def __init__(self, pages):
        self.requests = requests = []

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                requests.append(self.path)
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                page = pages.get(self.path)
                body = page() if callable(page) else page or b""
                self.send_response_only(404 if page is None else 200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.resource = f"tcp:127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def kinds(findings):
    return {finding.kind for finding in findings}


def compiled(source, folder, *flags):
    program = folder / Path(source).stem
    subprocess.run(["gcc", "-O1", "-pthread", "-o", program, PROGRAMS / source, *flags], check=True)
    return program
