"""Fuzzes the importer of strace's logs, and all that reads its trace. Inputs are logs."""

import contextlib
import random
import re
import sys
import tempfile
from dataclasses import astuple, replace
from pathlib import Path

import c2sr
from agreement import check_agreement
from c2sr.importers import strace
from c2sr.importers.sink import Sink
from c2sr.importers.sources import LogFile
from c2sr.importers.strace.calls import CLONES
from c2sr.importers.times import Calendar
from c2sr.trace.reader import Trace

_WORDS = [
    *b'" \\ < > ( ) [ ] { } , / /* */ ... -> << = ? - | \0 \r \n \xff \\x \\777 \\0 0x 0 07 -1 NULL'.split(b" "),
    *(b" ", b", ", b") = ", b" <unfinished ...>", b"<... read resumed>", b"[pid 7] ", b" <0.5>", b"(deleted)"),
    *(b"%d" % number for number in (2**31 - 1, 2**31, 2**32, 2**63, 2**64 - 1, 10**19, 10**30, 4194305, 9999999)),
    *(b"\n > x", b"\n+++ exited with 1 +++\n", b"strace: Process 7 attached\n", b"99:99:99 ", b"../" * 9, b"[" * 20),
]


def seeds():
    return [path.read_bytes() for path in sorted(Path(__file__).with_name("seeds").glob("strace/*"))]


def mutate(data, max_size, seed):
    chance, lines = random.Random(seed), data.split(b"\n")
    for _ in range(chance.choice([1, 3, 20])):
        at, other = chance.randrange(len(lines)), chance.choice(lines)
        line = lines[at]
        start = chance.randrange(len(line) + 1)
        end, cut = start + chance.choice([0, 1, 1, 4, 30]), chance.randrange(len(other) + 1)
        words = line.split(b", ")
        words[chance.randrange(len(words))] = chance.choice([chance.choice(other.split(b", ")), chance.choice(_WORDS)])
        choices = [
            line[:start] + chance.choice(_WORDS) + line[end:],
            line[:start] + line[end:],
            line[:start] + other[cut:],
            line.rpartition(b"= ")[0] + b"= " + chance.choice(_WORDS),
            b", ".join(words),
            other,
            line + b"\n" + line,
        ]
        lines[at] = chance.choice(choices)
    return b"\n".join(lines)[: chance.choice([max_size] * 9 + [chance.randrange(len(data) + 1)])]


def read(logs, in_c):
    sources, path = [LogFile(str(log)) for log in logs], logs[0].with_name("records")
    with contextlib.closing(Sink(sources, str(path.parent), lambda _: None)) as sink, path.open("wb") as file:
        strace.read(sources, sink, Calendar(), in_c)
        sink.write(file)
    return Trace.open(path).calls


def records(log, in_c):
    calls = read([log], in_c)
    # A call in two lines, or with no end, is filed late. A damaged log may have given its thread away by then.
    born = {call.result: call.id for call in calls if call.number in CLONES}
    return [astuple(replace(c, pid=c.pid * (c.result is not None and c.id > born.get(c.tid, 0)))) for c in calls]


def check_same(fast, slow):
    differing = next((pair for pair in zip(fast, slow, strict=False) if pair[0] != pair[1]), None)
    assert not differing and len(fast) == len(slow), differing


def check_set(log):
    """Deals the lines to files by their pids, as -ff would have. Half of the inputs keep the pid on each line."""
    data, pid, files = log.read_bytes(), b"1", {b"1": b"", b"2": b""}
    for line in data.splitlines(keepends=True):
        if named := re.match(rb"(?:\[pid +)?([1-9]\d{0,6})\]? +", line):
            pid, line = named[1], line[named.end() * (len(data) % 2) :]
        files[pid] = files.get(pid, b"") + line
    logs = [log.with_name(f"set.{int(pid)}") for pid in files]
    for path, text in zip(logs, files.values(), strict=True):
        path.write_bytes(text)
    check_same(*(list(map(astuple, read(logs, in_c))) for in_c in (True, False)))


def check(data):
    """Anything but an Error is a finding. Returns whether there was none."""
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(c2sr.Error):
        (log := Path(folder, "log")).write_bytes(data)
        made = c2sr.import_logs(log, path := Path(folder, "trace"))
        if made.sources[0].format != "strace":
            return False
        check_same(records(log, True), records(log, False))
        check_set(log)
        trace = c2sr.Trace(path)
        assert c2sr.verify_trace(path).ok and len(list(trace.events(arguments=True))) == made.events
        trace.triage()
        check_agreement(path)
        for resource in trace.resources():
            with contextlib.suppress(c2sr.Error):
                trace.cat(
                    resource.name, end=100, **{"conversation": 1, "direction": "sent"} if resource.conversations else {}
                )
        return True
    return False


if __name__ == "__main__":
    check(Path(sys.argv[1]).read_bytes())
