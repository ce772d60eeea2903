"""Folders of traces for the sweep's tests, and traces that do harm to the process that opens them."""

import os
import socket
from contextlib import contextmanager
from pathlib import Path

import msgpack
import zstandard

import forgery
from c2sr.trace.format import Frame

# No trace is known that crashes or hangs c2sr, so these names do. Only a sweep's own processes heed them.
_TRAPS = """
import os, signal, socket, sys

def trap(event, arguments):
    name = os.path.basename(str(arguments[0])) if event == "open" else ""
    if name.endswith("crashes.c2sr"):
        os.kill(os.getpid(), signal.SIGKILL)
    if name.endswith("hangs.c2sr"):
        with socket.socket() as line:
            if port := os.environ.get("HANGING_PORT"):
                line.connect(("127.0.0.1", int(port)))
            signal.pause()
    if name.endswith("fatal.c2sr") and not os.path.exists(mark := os.path.join(os.path.dirname(__file__), "killed")):
        os.mkdir(mark)
        os.kill(os.getppid(), signal.SIGKILL)
        signal.pause()

if "c2sr.sweep.child" in sys.orig_argv:
    sys.addaudithook(trap)
"""


def traps(folder):
    """The environment in which those names take effect."""
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(_TRAPS)
    return {"PYTHONPATH": str(folder)}


@contextmanager
def hanging():
    """A hanging process connects to this, and its connection ends when it does."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        yield server, {"HANGING_PORT": str(server.getsockname()[1])}


def has_ended(line, wait=False):
    with line:
        line.settimeout(30 if wait else 0)
        return line.recv(1) == b""


def as_if_from(host, original, path):
    """A copy of a recording, with another host in its header."""
    frames = forgery.frames(Path(original).read_bytes())
    kind, stored, size = frames[0]
    assert kind == Frame.ENTRIES
    header, *rest = msgpack.unpackb(zstandard.decompress(stored, size))
    os.makedirs(path.parent, exist_ok=True)
    path.write_bytes(forgery.chained([forgery.entries(header | {"host": host}, *rest), *frames[1:]]))
    return path
