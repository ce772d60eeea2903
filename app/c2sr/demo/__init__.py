"""Records a harmless incident, afresh each time."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from c2sr._native import built
from c2sr.demo import servers
from c2sr.demo.browser import pages, record_browser
from c2sr.errors import Error
from c2sr.index.index import Index
from c2sr.index.library import Library
from c2sr.index.order import Order
from c2sr.index.skeleton import Skeleton
from c2sr.model import dns
from c2sr.model.builder import build
from c2sr.reconstruct.browsers import page_of
from c2sr.record.spawn import record_command
from c2sr.text import decode
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace

_SEARCH = "/usr/bin:/bin"
_DECOY = "This is a decoy that the c2sr demo made. It is not a key, and it opens nothing.\n"


@dataclass(frozen=True)
class DemoScene:
    name: str  # as `c2sr demo --scene` takes it
    title: str
    explanation: str
    begin: int
    end: int
    command: tuple[str, ...] | None  # None for the recorded one


@dataclass(frozen=True)
class Demo:
    path: str
    begin: int  # the lookup of the advertiser's name
    end: int  # the second stage deletes itself, or the browser's download gets its name
    scenes: tuple[DemoScene, ...] = ()  # the first is the one above
    sha256: str | None = None  # of the browser's download, as its site served it


def _new_trace_path(folder: str | os.PathLike[str] | None) -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.join(cache, "c2sr") if folder is None else os.fspath(folder)
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot keep the demo's trace in {folder}: {error.strerror}") from None
    stem = os.path.join(folder, time.strftime("demo-%Y%m%d-%H%M%S"))
    names = (f"{stem}{f'-{number}' * (number > 1)}.c2sr" for number in range(1, sys.maxsize))
    return next(name for name in names if not os.path.lexists(name))


def _furnish(home: Path, ports: dict[str, int]) -> None:
    for name in (".cache", ".config", ".ssh"):
        (home / name).mkdir()
    (home / ".ssh/id_ed25519").write_text(_DECOY)
    name_server = servers.NAME_SERVER, ports[servers.NAME_SERVER]
    settings = {"feeds": servers.FEEDS, "ports": ports, "name_server": name_server}
    (home / ".config/updater.json").write_text(json.dumps(settings))
    shutil.copy(built("resources/demo/updater.py"), home)


def record_browser_demo(
    folder: str | os.PathLike[str] | None = None, tabs: int = len(pages.SITES), progress: Progress = lambda _: None
) -> Demo:
    sha256 = record_browser(path := _new_trace_path(folder), tabs, progress)
    index = Index(Trace.open(path, lazy=True), progress)
    model = Skeleton(index)
    lookups = (id for id, lookup in index.tables.lookups if lookup.question == (pages.POISONED, "A"))
    library, begin = Library(model, Order(index)), model.find_event(next(lookups, None))
    saved = (row for r in model.resources if r.name.endswith(f"/{pages.DOWNLOAD}") for row in library.rows_of(r))
    end = next((event for event in map(model.at, saved) if event.call.name.startswith("rename")), None)
    page = begin and page_of(library, begin, progress)
    if not (begin and end and page):
        raise Error(f"{path} does not show how Firefox came to its download; `c2sr info` may say what it lacks")
    title = f"Only the tab of {pages.POISONED}"
    explanation = "From the site's lookup, through its advert and a WebSocket, until the download gets its name."
    scene = DemoScene("tab", title, explanation, begin.id, end.id, tuple(map(decode, page.command)))
    return Demo(path, begin.id, end.id, (scene,), sha256)


def record_demo(folder: str | os.PathLike[str] | None = None, *, browser: bool = False) -> Demo:
    """The trace goes into `folder`, by default c2sr's cache. The servers and the files are gone on return.

    With `browser`, the incident is Firefox on ten HTTPS sites, one of which leads to a download.
    """
    if browser:
        return record_browser_demo(folder)
    if not shutil.which("curl", path=_SEARCH):
        raise Error("the demo needs curl (Debian and Ubuntu: apt install curl)")
    path = _new_trace_path(folder)
    python = "python3" if shutil.which("python3", path=_SEARCH) else sys.executable
    with tempfile.TemporaryDirectory(prefix="demo-") as home, servers.serving() as ports:
        _furnish(Path(home), ports)
        env, nothing = {"PATH": _SEARCH, "HOME": home, "LANG": "C.UTF-8"}, subprocess.DEVNULL
        command = [python, "-IBS", "updater.py"]
        status = record_command(command, path, cwd=home, env=env, stdin=nothing, stdout=nothing, stderr=nothing)
    events = build(Trace.open(path)).events
    begin = next((e for e in events if any(lookup.name == servers.ADVERTISER for lookup in dns.lookups(e))), None)
    end = next((e for e in events if e.call.name.startswith("unlink") and e.image.name == "rm"), None)
    run = next((e for e in events if e.call.name == "execve" and b"--quiet" in e.image.argv), None)
    if status or begin is None or end is None or run is None:
        raise Error(f"the demo's updater did not run through (status {status}); `c2sr cat {path} stderr` may say why")
    whole = DemoScene(
        "incident",
        "The whole incident",
        "From the advertiser's lookup until the second stage deletes itself. The first attempt is enough.",
        begin.id,
        end.id,
        None,
    )
    timing = DemoScene(
        "timing",
        "The advert alone, which needs TPA",
        "A request carries three clock values. Run alone, the task skips a clock call, so they must be searched for.",
        begin.id,
        run.id,
        (*command, "--advert", servers.ADVERTISER),
    )
    return Demo(path, begin.id, end.id, (whole, timing))
