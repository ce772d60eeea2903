"""The public contract: commands, JSON, exit statuses, and the names of the package."""

import json
import os
import pty
import re
import subprocess
import sys

import pytest

import c2sr as api
from incidents import ENV, Recording, Site, c2sr

HOSTILE = "\x1b]0;pwned\x07\u202e"


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    (folder / "work").mkdir()
    with open(folder / "work/big", "wb") as big:
        big.write(b"known")
        big.truncate(1 << 27)
    with Site({"/a": b"one", "/b": b"two"}) as site:
        script = f"curl -s {site.url}/a > f; curl -s {site.url}/b > f; rm f; head -c 5 big;"
        script += f"echo '{HOSTILE}' | tee '{HOSTILE}'"
        recording = Recording(folder, script)
    recording.peer = site.resource
    return recording


def lines(*words):
    done = c2sr(*words, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_times_in_another_zone_or_from_an_event(incident):
    first, second = lines("events", incident.path)[:2]
    utc, kolkata, since = (
        c2sr("events", incident.path, *words).stdout.decode().splitlines()
        for words in ((), ("--time-zone", "Asia/Kolkata"), ("--since", str(second["id"])))
    )
    minutes = [60 * int(h) + int(m) for h, m, _ in (table[1].split()[1].split(":") for table in (utc, kolkata))]
    assert (minutes[1] - minutes[0]) % 1440 == 330 and "UTC+05:30" in kolkata[1] and "Asia/Kolkata" in kolkata[0]
    assert f"since event {second['id']}" in since[0] and "+0.000000 s" in since[2]
    assert f"−0.{(second['time_ns'] - first['time_ns']) // 1000:06d} s" in since[1]
    wrong = c2sr("events", incident.path, "--time-zone", "berlin")
    assert wrong.returncode == 2 and b"did you mean Europe/Berlin" in wrong.stderr


def test_json_of_info_events_processes_and_resources(incident):
    (info,), events = lines("info", incident.path), lines("events", incident.path)
    assert (info["events"], info["calls"], info["complete"], info["gaps"]) == (len(events), len(events), True, [])
    assert info["sha256"] == subprocess.check_output(["sha256sum", incident.path], text=True).split()[0]
    assert {"id", "time_ns", "pid", "tid", "call", "resource", "conversation", "result"} <= events[0].keys()
    assert events[0]["argv"][:2] == ["sh", "-c"] and "LANG=C.UTF-8" in events[0]["env"]
    connects = lines("events", incident.path, "--filter", f"call == connect and resource == {incident.peer}")
    assert [event["conversation"] for event in connects] == [1, 2]
    root, *children = lines("processes", incident.path)
    assert (root["name"], root["status"]) == ("sh", 0) and {child["parent"] for child in children} == {root["pid"]}
    kinds = {resource["name"]: resource["kind"] for resource in lines("resources", incident.path)}
    expected = {incident.peer: "sequential", incident.name("f"): "random-access"}
    assert expected.items() <= kinds.items() and kinds[min(k for k in kinds if k.startswith("clock:"))] == "timing"


def test_cat(incident):
    def cat(*words):
        done = c2sr("cat", incident.path, *words)
        return done.returncode, done.stdout, done.stderr.decode()

    assert cat(incident.name("f"))[:2] == (0, b"two")
    assert cat("f", "--at", incident.events("write", "f")[0].id)[:2] == (0, b"one")
    assert cat(incident.peer, "--conversation", 2, "--direction", "sent")[1].startswith(b"GET /b ")
    status, printed, said = cat("big")
    assert (status, printed) == (1, b"") and "unknown" in said and "0-5" in said
    assert cat("big", "--bytes", "1-5")[:2] == (0, b"nown")


def test_reconstruct_json_and_statuses(incident):
    def run(*words):
        done = c2sr("reconstruct", incident.path, "--json", *words)
        return done.returncode, json.loads(done.stdout)

    status, result = run()
    assert (status, result["verdict"], result["deviations"]) == (0, "consistent", [])
    assert {"number", "assignment", "distance_ns", "verdict", "cause"} <= result["attempts"][0].keys()
    assert run("--", "sh", "-c", "true")[0] == 3 and run("--strict", "--", "sh", "-c", "true")[0] == 1
    status, result = run("--end", incident.events("write", "f")[0].id, "--", "sh", "-c", "echo x > f")
    cause = result["attempts"][0]["cause"]
    assert (status, cause["resource"]) == (1, incident.name("f")) and "differs at byte 0" in cause["message"]


@pytest.mark.parametrize(
    "words",
    [["info"], ["events"], ["processes"], ["resources"], ["cat", "stdout"], ["reconstruct", "--", "sh", "-c", "rm *"]],
)
def test_text_from_a_trace_cannot_drive_the_terminal(incident, words):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "c2sr", words[0], incident.path, *words[1:]]
    with subprocess.Popen(command, env=ENV, stdout=theirs, stderr=theirs), open(ours, "rb", 0) as terminal:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # a terminal has no end of file
            while True:
                shown += terminal.read(65536)
    assert shown and not re.search(b"\x1b|\x07|\xe2\x80\xae", shown)
    assert words[0] == "reconstruct" or b"\\x1b]0;pwned" in shown


@pytest.fixture(scope="module")
def bad(incident):
    folder, whole = incident.path.parent, incident.path.read_bytes()
    files = {
        "empty": b"",
        "foreign": b"\x7fELF and so on",
        "stub": whole[:40],
        "newer": whole[:8] + b"\x63" + whole[9:],
    }
    for name, data in files.items():
        (folder / f"{name}.c2sr").write_bytes(data)
    os.mkfifo(folder / "fifo.c2sr")
    return folder


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("info missing.c2sr", "No such file"),
        ("missing.c2sr", "No such file"),
        ("info empty.c2sr", "is empty"),
        ("events foreign.c2sr", "not a c2sr trace"),
        ("resources stub.c2sr", "cut off"),
        ("reconstruct newer.c2sr", "needs a newer c2sr"),
        ("info work", "a folder"),
        ("info fifo.c2sr", "not a regular file"),
        ("reconstruct incident.c2sr --end 999999", "no event 999999"),
        ("reconstruct incident.c2sr --begin 3 --end 2", "comes before SBEGIN"),
        ("reconstruct incident.c2sr --begin first", "not a valid integer"),
        ("reconstruct incident.c2sr --attempts 0", "above zero"),
        ("reconstruct incident.c2sr --keep empty.c2sr/x", "not a folder"),
        ("reconstruct incident.c2sr -- nonesuch", "no such program"),
        ("cat incident.c2sr /no/such", "no resource named /no/such"),
        ("cat incident.c2sr f --at 999999", "no event 999999"),
        ("cat incident.c2sr f --bytes 5", "START-END"),
        ("evnts incident.c2sr", "did you mean `c2sr events`"),
        ("incident.c2sr", "there is no display"),
    ],
)
def test_bad_input_gets_one_line(bad, words, said):
    done = c2sr(*words.split(), cwd=bad)
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (2, b"", 1) and said in done.stderr.decode()


def test_a_filters_typo_is_pointed_at(incident):
    done = c2sr("events", incident.path, "--filter", "pid > 0 and cal == read")
    message, expression, pointer = done.stderr.decode().splitlines()
    assert done.returncode == 2 and "character 13" in message and expression[pointer.index("^") :].startswith("cal")


def test_a_cut_trace_opens_and_says_so(incident, tmp_path):
    (tmp_path / "cut.c2sr").write_bytes(incident.path.read_bytes()[:-9])
    done = c2sr("processes", tmp_path / "cut.c2sr")
    assert done.returncode == 0 and b"curl" in done.stdout and b"cut off" in done.stderr
    (info,) = lines("info", tmp_path / "cut.c2sr")
    assert not info["complete"] and info["gaps"][0]["kind"] == "incomplete"


def test_doctor():
    checks = {check["name"]: check["ok"] for check in lines("doctor")}
    optional = dict.fromkeys(("pdf", "gdb", "strace", "valgrind", "Xephyr"), True)
    assert checks == {"recording": True, "sandbox": True, "reconstruction": True, "window": False, **optional}


def test_the_demo_records_and_reconstructs_without_a_display(tmp_path):
    done = c2sr("demo", env={**ENV, "XDG_CACHE_HOME": str(tmp_path), "TMPDIR": str(tmp_path)})
    assert done.returncode == 0 and b"CONSISTENT" in done.stdout and b"--begin" in done.stdout, done.stderr
    path, case = sorted(file for file in tmp_path.glob("**/*.*") if ".case/" not in str(file))
    assert case.match(f"{path.name}.*.case")
    trace = api.Trace(path)
    (drop,) = [resource for resource in trace.resources() if resource.label == "drop.test"]
    assert b"key=VGhpcyBpcyBhIGRlY295" in trace.cat(drop.name, direction="sent")
    assert trace.cat(".cache/update").startswith(b"#!/bin/sh") and trace.info().gaps == []


def test_the_python_api(tmp_path):
    assert all(getattr(api, name) for name in api.__all__)
    status = api.record_command(["sh", "-c", "echo $X > f; exit 4"], tmp_path / "t.c2sr", cwd=tmp_path, env={"X": "1"})
    trace = api.Trace(tmp_path / "t.c2sr")
    (write,) = trace.events("call == write")
    assert (status, trace.cat(write.resource), trace.processes()[0].status) == (4, b"1\n", 4)
    seen = []
    result = trace.reconstruct(end=write.id, on_attempt=seen.append)
    assert result.verdict == "consistent" and seen == list(result.attempts)
    with pytest.raises(api.Error, match="no such command"):
        api.record_command(["nonesuch"], tmp_path / "u.c2sr")
