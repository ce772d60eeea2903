"""One run of a workload under one tool: what it cost, and whether it counts."""

import contextlib
import os
import re
import select
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import msgpack
from workloads import ENV, Failed, Memory, Nginx, Workload, expect

from c2sr.errors import Error
from c2sr.trace.entries import Gap, from_map
from c2sr.trace.format import Frame
from c2sr.trace.frames import Frames, open_file
from c2sr.trace.packing import record_count, unpack_records

C2SR = os.path.join(os.path.dirname(sys.executable), "c2sr")
TOOLS = {
    "native": [],
    "c2sr": [C2SR, "record", "-o", "log", "--"],
    "strace": ["strace", "-f", "-qq", "-ttt", "-s", "1048576", "-o", "log", "--"],
    # Without its search for packages, and without `reprozip pack`, which would copy the files.
    "reprozip": ["reprozip", "trace", "-d", "log", "--dont-identify-packages", "--dont-find-inputs-outputs"],
}
_STOPWATCH = ["bash", "-c", 'a=$EPOCHREALTIME; "$@" > output; s=$?; echo $a $EPOCHREALTIME > times; exit $s', "bash"]
_PATIENCE_SECONDS = 300
_SAMPLE_SECONDS = 0.01


@dataclass
class Contents:
    """Of a trace, in bytes."""

    size: int
    records: int = 0
    raw_log: int = 0  # 96-byte heads and payloads, as they were in the ring
    raw_snapshots: int = 0
    stored_snapshots: int = 0
    gaps: set[str] = field(default_factory=set)


@dataclass
class Run:
    whole: float  # from the tool's start to its exit
    cpu: float  # of the tool and all below it
    program: float = 0
    requests: int = 0
    rate: float = 0
    peaks: list[int] = field(default_factory=list)  # the tool's highest resident size so far, as time went by
    trace: Contents | None = None


def prefix_of(tool: str) -> list[str]:
    """The words before the command. The tool is found on the caller's PATH, so that any release can be tried."""
    if not TOOLS[tool]:
        return []
    if program := shutil.which(TOOLS[tool][0]):
        return [os.path.abspath(program), *TOOLS[tool][1:]]
    raise Failed("it is not installed")


def _contents(path: Path) -> Contents:
    file = Frames(open_file(path), "the trace")
    if file.flaw:
        raise Failed(f"the trace is not complete: {file.flaw}")
    found = Contents(file.size)
    for chunk in file.chunks.values():
        found.raw_snapshots += chunk.size
        found.stored_snapshots += chunk.stored
    for frame in file.frames:
        data = file.unpack(frame)
        if frame.kind == Frame.RECORDS:
            found.records += record_count(data)
            found.raw_log += sum(map(len, unpack_records(data)))
        elif frame.kind == Frame.ENTRIES:
            found.gaps |= {entry.kind for entry in map(from_map, msgpack.unpackb(data)) if isinstance(entry, Gap)}
    return found


def _check_log(tool: str, log: Path, calls: int) -> Contents | None:
    if tool == "c2sr":
        contents = _contents(log)
        expect("the records in the trace", min(contents.records, calls), calls)
        return contents
    if tool == "strace":
        with open(log, "rb") as lines:
            expect("the lines in the log", min(sum(1 for _ in lines), calls), calls)
    if tool == "reprozip":
        with contextlib.closing(sqlite3.connect(log / "trace.sqlite3")) as database:
            expect("a program in the log", bool(database.execute("select 1 from executed_files").fetchone()), True)
    return None


def _peak(pid: int) -> list[int]:
    found = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return [1024 * int(size) for size in found]


def _execute(workload: Workload, words: list[str], folder: Path, home: Path) -> Run:
    env = {**ENV, "HOME": str(home), "REPROZIP_USAGE_STATS": "off"}
    with open(folder / "stdout", "wb") as out, open(folder / "stderr", "wb") as err:
        started = time.perf_counter()
        tool = subprocess.Popen(words, 0, None, subprocess.DEVNULL, out, err, cwd=folder, env=env, process_group=0)
    handle, peaks = os.pidfd_open(tool.pid), []

    def is_running(seconds: float = 0) -> bool:
        if time.perf_counter() - started > _PATIENCE_SECONDS:
            raise Failed(f"it had not finished after {_PATIENCE_SECONDS} s")
        return not select.select([handle], [], [], seconds)[0]

    try:
        requests = workload.drive(folder, is_running)
        while is_running(_SAMPLE_SECONDS if isinstance(workload, Memory) else 1):
            peaks += _peak(tool.pid)
        whole = time.perf_counter() - started
    finally:
        os.killpg(tool.pid, signal.SIGKILL)  # before the wait, while the group's id is still ours
        _, status, usage = os.wait4(tool.pid, 0)
        tool.returncode = os.waitstatus_to_exitcode(status)
        os.close(handle)
    if tool.returncode:
        said = (folder / "stderr").read_text(errors="replace").strip().splitlines()
        cause = next((line for line in said if "CRITICAL" in line), said[-1] if said else "")  # reprozip's word
        raise Failed(f"exit status {tool.returncode}: {cause:.200}")
    rate = workload.rate if isinstance(workload, Nginx) else 0
    return Run(whole, usage.ru_utime + usage.ru_stime, requests=requests, rate=rate, peaks=peaks)


def measure(workload: Workload, tool: str, home: Path) -> Run:
    """Raises Failed."""
    (folder := workload.folder / "run").mkdir()
    os.sync()  # or this run would pay for what the last one wrote
    try:
        stopwatch = _STOPWATCH if workload.is_timed_inside else []
        run = _execute(workload, [*prefix_of(tool), *stopwatch, *workload.command], folder, home)
        if stopwatch:
            began, ended = map(float, (folder / "times").read_text().split())
            run.program = ended - began
        run.trace = _check_log(tool, folder / "log", workload.check(folder))
        return run
    except (OSError, sqlite3.Error, Error) as error:
        raise Failed(str(error)) from None
    finally:
        shutil.rmtree(folder)
