"""One question to a folder of traces, in local processes."""

import gzip
import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

import c2sr as api
import forgery
from c2sr.index import cache
from c2sr.index.library import Library
from c2sr.sweep import examine
from c2sr.sweep.asking import ask, blind_spots
from c2sr.sweep.values import Target
from c2sr.sweep.walk import list_traces
from c2sr.sweep.worker import Worker
from c2sr.trace.format import Frame
from fleets import as_if_from, hanging, has_ended, traps
from incidents import ENV, Recording, Site, as_ordinary_user, c2sr

PAYLOAD, UPLOAD, FOUND = (random.Random(seed).randbytes(200_000) for seed in range(3))
MARKER = 'action == write and data contains "marker"'
RULE = '[[rule]]\nid = "%s"\nstep = [{ filter = \'action == write and data contains "%s"\' }]\n'


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    (folder / "work").mkdir()
    (folder / "work/found").write_bytes(FOUND)
    with Site({"/payload": gzip.compress(PAYLOAD), "/unsaved": UPLOAD}) as site:
        script = f"curl -s {site.url}/payload {site.url}/unsaved -o p.gz -o /dev/null; gzip -d p.gz; rm p"
        script += "; (echo first; echo second) > wiped; echo 0 > wiped"
        return Recording(folder, f"{script}; head -c 9 found > start; for n in 1 2 3; do echo marker $n; done")


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return Recording(tmp_path_factory.mktemp("calm"), "echo calm")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, busy, calm):
    folder = tmp_path_factory.mktemp("fleet")
    as_if_from("web\x1b[2J.test", busy.path, folder / "dmz/web/a.c2sr")
    as_if_from("db.test", calm.path, folder / os.fsdecode(b"no ending \xff"))
    (folder / "cut.c2sr").write_bytes(b"".join([forgery.HEAD, *forgery.pieces(calm.path.read_bytes())[:-1]]))
    (folder / "garbage.c2sr").write_bytes(FOUND)
    (folder / "empty.c2sr").touch()
    (folder / "packed.c2sr.gz").write_bytes(gzip.compress(b""))
    (folder / "notes.txt").write_text("from the night shift")
    os.mkfifo(folder / "fifo.c2sr")
    (folder / "loop.c2sr").symlink_to("loop.c2sr")
    (folder / "dmz/up").symlink_to("..")
    (folder / "latest.c2sr").symlink_to("dmz/web/a.c2sr")
    (folder / "elsewhere").symlink_to(busy.work)
    return folder


def copies(recording, folder, *names):
    folder.mkdir(exist_ok=True)
    for name in names:
        shutil.copy(recording.path, folder / f"{name}.c2sr")
    return folder


def examined(path, filter=None, hashes=()):
    return examine.examine(examine.open_target(Target(str(path), b"")), ask(filter, hashes, False, (), 100, 600))


def test_every_file_is_accounted_for(fleet):
    arrived = []
    sweep = api.sweep_folder(fleet, MARKER, limit=2, jobs=1, on_trace=arrived.append)
    assert sorted(arrived, key=lambda trace: trace.path) == sweep.traces
    assert (sweep.with_hits, sweep.without_hits, sweep.uncertain, sweep.failed) == (1, 1, 1, 6)
    found = {os.path.relpath(trace.path, fleet): trace for trace in sweep.traces}
    hit, clean, cut = (found.pop(name) for name in ("dmz/web/a.c2sr", "no ending \udcff", "cut.c2sr"))
    assert (hit.host, hit.hits, hit.caveats) == ("web\x1b[2J.test", 3, [])
    assert hit.events == list(api.Trace(hit.path).events(MARKER))[:2]
    assert (clean.host, clean.hits, clean.caveats, clean.error) == ("db.test", 0, [], None)
    assert (cut.hits, cut.error) == (None, None) and len(cut.caveats) == 1 and "not complete" in cut.caveats[0]
    causes = {"garbage.c2sr": "not a c2sr trace", "empty.c2sr": "is empty", "fifo.c2sr": "not a regular file"}
    causes |= {"loop.c2sr": "symbolic links", "elsewhere": "not followed", "packed.c2sr.gz": "unpack it"}
    assert {name: (t.hits, causes[name] in t.error) for name, t in found.items()} == dict.fromkeys(causes, (None, True))
    assert {os.path.relpath(path, fleet) for path in sweep.skipped} == {"notes.txt", "dmz/up", "latest.c2sr"}


def test_the_command_groups_hits_by_trace_and_sums_up(fleet):
    done = c2sr("sweep", fleet, "--filter", MARKER, "--limit", 2, "--jobs", 1)
    out = done.stdout.decode()
    assert done.returncode == 0 and "\x1b" not in out and "db.test" not in out
    assert "a.c2sr (host web\\x1b[2J.test): 3 hits (2 listed)" in out and "marker 2" in out and "marker 3" not in out
    assert "UNCERTAIN, only partly searched" in out and "no hit" not in out and "garbage.c2sr: NOT SEARCHED" in out
    assert b"9 traces: 1 with hits on 1 host, 1 with no hit, 1 uncertain, 6 failed" in done.stderr


def test_what_may_not_be_read_is_reported_and_leaves_the_answer_open(calm, tmp_path_factory):
    folder = Path(os.path.realpath(tmp_path_factory.mktemp("locked")))
    copies(calm, folder, "open", "locked")
    (folder / "inner").mkdir(0)
    for name, mode in {".": 0o755, "open.c2sr": 0o644, "locked.c2sr": 0}.items():
        (folder / name).chmod(mode)
    words = "sweep", "/proc/self/cwd", "--filter", MARKER, "--json"  # the folders above are closed to others
    done = c2sr(*words, under=as_ordinary_user(), cwd=folder, env=ENV)
    found = {os.path.basename(each["path"]): each for each in map(json.loads, done.stdout.splitlines())}
    assert done.returncode == 3 and found.pop("open.c2sr")["hits"] == 0
    assert {name: "Permission denied" in each["error"] for name, each in found.items()} == {
        "inner": 1,
        "locked.c2sr": 1,
    }


def test_no_hit_after_a_full_search_is_status_1(calm, tmp_path):
    done = c2sr("sweep", copies(calm, tmp_path / "fleet", "a"), "--filter", "call == connect")
    assert (done.returncode, done.stdout, done.stderr) == (1, b"", b"c2sr: 1 trace: 0 with hits, 1 with no hit\n")


def test_a_bad_filter_is_refused_once_with_its_position(fleet):
    done = c2sr("sweep", fleet, "--filter", "pid == 1 and cal == read")
    assert (done.returncode, done.stdout, done.stderr.count(b"c2sr:")) == (2, b"", 1)
    assert b"character 14" in done.stderr and done.stderr.endswith(b"\n" + b" " * 15 + b"^\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "one question"),
        ({"filter": " "}, "one question"),
        ({"filter": "pid", "leads": True}, "one question"),
        ({"filter": "pid", "rules": "mine.toml"}, "only for a sweep for leads"),
        ({"leads": True, "rules": "missing.toml"}, "missing.toml: there is no such file"),
        ({"sha256": "d41d8cd98f00b204e9800998ecf8427e"}, "is no SHA-256"),
        ({"filter": "pid", "limit": -1}, "limit of hits"),
        ({"filter": "pid", "timeout": float("nan")}, "time limit"),
        ({"filter": "pid", "jobs": 0}, "number of jobs"),
        ({"filter": "pid", "jobs": 2, "scheduler": "tcp://127.0.0.1:1"}, "for local processes"),
        ({"filter": "pid"}, "no trace in"),
    ],
)
def test_bad_usage(tmp_path, options, cause):
    with pytest.raises(api.Error, match=cause):
        api.sweep_folder(tmp_path, **options)


def test_a_folder_that_is_none(calm, tmp_path):
    for path, cause in ((tmp_path / "missing", "No such file"), (calm.path, "Not a directory"), ("a\0", "NUL")):
        with pytest.raises(api.Error, match=cause):
            api.sweep_folder(path, "pid")


def test_a_cases_attempts_are_no_hosts_traces(calm, tmp_path):
    copies(calm, tmp_path / "acme.case", "host")
    copies(calm, tmp_path / "host.c2sr.0123456789ab.case", "attempt").joinpath("case.sqlite").touch()
    listing = list_traces(str(tmp_path), lambda: None)
    assert [os.path.basename(target.path) for target in listing.targets] == ["host.c2sr"] and len(listing.skipped) == 1


def test_a_hash_is_found_where_no_single_call_moved_it(busy):
    libc = next(each.name for each in busy.model.resources if each.name.endswith("/libc.so.6"))
    wanted = {
        "the file's last content": PAYLOAD,
        "/wiped": b"first\nsecond\n",
        "/unsaved)": UPLOAD,
        "/found, as it was found,": FOUND,
        "libc.so.6, as it was found,": Path(libc).read_bytes(),
        "what it moved or ran": b"marker 2\n",
    }
    found = examined(busy.path, hashes=[sha256(data).upper() for data in wanted.values()])
    said = "\n".join(event.summary for event in found.events)
    assert [what for what, data in wanted.items() if f"{what} has the SHA-256 {sha256(data)}" not in said] == []
    assert examined(busy.path, hashes=sha256(b"other")).hits == 0 and found.caveats == []


def test_a_large_traces_rewritten_files_make_a_sweep_for_hashes_uncertain(busy, monkeypatch):
    monkeypatch.setattr(Library, "is_small", False)
    found = examined(busy.path, hashes=sha256(b"first\nsecond\n"))
    assert found.hits is None and "may have held more than was hashed" in found.caveats[0]


def test_bytes_that_a_trace_lacks_are_a_caveat_where_they_are_asked_for(busy, tmp_path):
    frames = [frame for frame in forgery.frames(busy.path.read_bytes()) if frame[0] != Frame.CHUNK]
    (path := tmp_path / "bare.c2sr").write_bytes(forgery.chained(frames))
    (read,) = busy.events("read", "found")
    unknown = f"the bytes of 1 call are not all known, first at event {read.id}"
    assert unknown in examined(path, 'resource contains "/found" and data contains x').caveats
    assert not any("not all known" in caveat for caveat in examined(path, "call == read").caveats)
    assert any("not all known" in caveat for caveat in examined(path, "call == execve and sha256 == 00").caveats)
    assert any("could not be hashed whole" in caveat for caveat in examined(path, hashes=sha256(FOUND)).caveats)


def test_gaps_unread_streams_and_slices_are_caveats(calm, tmp_path):
    *frames, seal = forgery.frames(calm.path.read_bytes())
    gap = forgery.entries({"type": "Gap", "kind": "program", "message": "su ran unrecorded", "first": 2, "last": 3})
    (path := tmp_path / "gap.c2sr").write_bytes(forgery.chained([*frames, gap, seal]))
    assert examined(path, "pid").caveats == ["it has 1 gap (at event 2, su ran unrecorded)"]
    api.Trace(calm.path).redact(path := tmp_path / "redacted.c2sr", ["calm"])
    assert any("derived from another trace" in caveat for caveat in examined(path, "pid").caveats)
    reply = r"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 9\r\n\r\nnot gzip!"
    script = "import socket; s = socket.create_server(('127.0.0.1', 0)); c = socket.create_connection(s.getsockname())"
    script += rf"; a = s.accept()[0]; c.send(b'GET / HTTP/1.1\r\nHost: a.test\r\n\r\n'); a.recv(99); a.send(b'{reply}')"
    opaque = Recording(tmp_path, ["/usr/bin/python3", "-S", "-c", f"{script}; c.recv(999)"])
    assert any("could not be read in full" in caveat for caveat in examined(opaque.path, "decoded contains x").caveats)


def test_a_fields_blind_spot_is_told_only_where_the_field_is_tested():
    def notes(filter):
        return len(blind_spots(ask(filter, (), False, (), 1, 1)))

    assert [notes(f) for f in ("(data contains a)", "sha256==a or data in {b}", 'argv == "or data"')] == [1, 2, 0]
    assert ask("!data&&not time<5 or pid != 3 and path == resource", (), False, (), 1, 1).fields == {
        *("data", "time", "pid", "path")
    }


def test_leads_with_the_analysts_rules(calm, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "c2sr/rules").mkdir(parents=True)
    (tmp_path / "c2sr/rules/own.toml").write_text(RULE % ("own", "calm"))
    (given := tmp_path / "given.toml").write_text(RULE % ("given", "alm"))
    sweep = api.sweep_folder(copies(calm, tmp_path / "fleet", "a", "b"), leads=True, rules=given, jobs=1)
    expected = api.Trace(calm.path).leads([given])
    assert {lead.rule for lead in expected} == {"own", "given"}
    assert [(trace.hits, trace.leads) for trace in sweep.traces] == [(2, expected)] * 2


def test_a_script_needs_no_guard_and_a_crash_costs_one_trace(calm, tmp_path):
    folder = copies(calm, tmp_path / "fleet", "a", "b-crashes", "c")
    (script := tmp_path / "script.py").write_text(
        f"import c2sr\nsweep = c2sr.sweep_folder({str(folder)!r}, 'call == write', jobs=1)\n"
        "for trace in sweep.traces: print(trace.hits, trace.error)"
    )
    done = subprocess.run([sys.executable, script], env=traps(tmp_path / "traps"), capture_output=True, text=True)
    killed = "None the process that searched it was killed, perhaps for lack of memory"
    assert (done.stdout.splitlines(), done.stderr) == (["1 None", killed, "1 None"], "")


def test_a_trace_that_hangs_meets_its_time_limit_and_the_next_is_searched(calm, tmp_path, monkeypatch):
    monkeypatch.setenv(*traps(tmp_path / "traps").popitem())
    stuck, other = list_traces(str(copies(calm, tmp_path / "fleet", "hangs", "other")), lambda: None).targets
    question = ask("call == write", (), False, (), 1, 600)
    with closing(Worker(threading.Event())) as worker:
        assert "time limit of 0.1 s" in worker.examine(stuck, question._replace(seconds=0.1)).error
        assert worker.examine(other, question).hits == 1
        assert "another file" in worker.examine(other._replace(head=b"else"), question).error


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_command(calm, tmp_path, number):
    folder = copies(calm, tmp_path / "fleet", "a", "b-hangs", "c")
    with hanging() as (server, env):
        words = [sys.executable, "-m", "c2sr", "sweep", folder, "--filter", "pid", "--jobs", "1", "--json"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(words, env=env | traps(tmp_path / "traps"), **pipes) as command:
            line = server.accept()[0]
            assert json.loads(command.stdout.readline())["path"].endswith("a.c2sr")  # while the others are not done
            command.send_signal(number)
            said = command.communicate()[1]
    assert has_ended(line, wait=number == signal.SIGKILL)
    assert number == signal.SIGKILL or (command.returncode == 130 and b"0 with no hit, 2 not reached" in said)


def test_a_sweep_adds_to_the_cache_only_while_it_has_room(calm, busy, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("c2sr.index.index.CACHED_RECORDS", 0)
    monkeypatch.setattr(examine, "CACHED_RECORDS", 0)
    monkeypatch.setattr(cache, "MAX_BYTES", cache.MAX_BYTES)
    examined(calm.path, "pid")
    (kept,) = (tmp_path / "c2sr/index").iterdir()
    os.truncate(kept, cache.MAX_BYTES - 1)
    assert examined(busy.path, MARKER).hits == 3 and list(kept.parent.iterdir()) == [kept]
    kept.unlink()
