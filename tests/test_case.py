"""The case: that nothing is lost, that it belongs to its trace, and that a stored attempt runs again."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

import c2sr as api
from incidents import ENV, Site, c2sr

ADD = """
import c2sr, sys
case = c2sr.Trace(sys.argv[1]).case
for number in range(int(sys.argv[2])):
    print(case.note(f"note {number}").number, flush=True)
"""
FIXTURES = Path(__file__).parent / "traces"


def stored(case):
    return closing(sqlite3.connect(Path(case.folder, "case.sqlite"), isolation_level=None))


def test_items_from_the_command_line(demo):
    before, path = Path(demo.path).read_bytes(), demo.path
    assert c2sr("case", "show", path).stdout == b"" and api.Trace(path).case.folder is None
    for words in (
        ["bookmark", path, demo.begin],
        ["note", path, "-", "--event", demo.end],
        ["tag", path, "dropper", demo.begin, demo.end],
        ["finding", path, "It ran", "\x1b[2Jand went"],
        ["scene", path, "advert", "--begin", demo.begin, "--end", demo.end],
        ["edit", path, 3, "--title", "stage2"],
        ["remove", path, 1],
        ["set", path, "--examiner", "E"],
    ):
        assert c2sr("case", *words, stdin=b"from \xff input\n").returncode == 0
    shown = json.loads(c2sr("case", "show", path, "--json").stdout)
    assert [(item["kind"], item["title"], item["text"]) for item in shown["items"]] == [
        ("note", "", "from \udcff input"),
        ("tag", "stage2", ""),
        ("finding", "It ran", "\x1b[2Jand went"),
        ("scene", "advert", ""),
    ]
    assert shown["examiner"] == "E" and b"\x1b" not in c2sr("case", "show", path).stdout
    result = json.loads(c2sr("reconstruct", path, "--scene", "advert", "--json").stdout)
    assert (result["begin"], result["end"], result["verdict"]) == (demo.begin, demo.end, "consistent")
    c2sr("verify", path)
    log = c2sr("case", "log", path).stdout.decode()
    assert all(deed in log for deed in ("removed bookmark 1", "was consistent", "verified the trace"))
    assert Path(path).read_bytes() == before


def test_what_is_refused_begins_no_case(demo):
    case = api.Trace(demo.path).case
    for change, complaint in (
        (lambda: case.bookmark(10**9), "no event"),
        (lambda: case.note(" "), "needs a text"),
        (lambda: case.note("x" * 100_001), "at most"),
        (lambda: api.Trace(demo.path).reconstruct(again=1), "no attempt 1"),
        (lambda: api.Trace(demo.path).reconstruct(scene="a"), "no scene named a"),
    ):
        with pytest.raises(api.Error, match=complaint):
            change()
    assert case.folder is None


def test_two_processes_and_a_kill_lose_nothing(demo):
    words = [sys.executable, "-c", ADD, demo.path]
    with (
        subprocess.Popen([*words, "30"], stdout=subprocess.PIPE) as one,
        subprocess.Popen([*words, "100000"], stdout=subprocess.PIPE) as killed,
    ):
        told = [killed.stdout.readline() for _ in range(10)]
        killed.kill()
        told += [*killed.stdout.read().split(), *one.stdout.read().split()]
    case = api.Trace(demo.path).case
    assert one.returncode == 0 and len(told) == len(set(map(int, told))) >= 40
    assert set(map(int, told)) <= {item.number for item in case.items()}
    assert len(case.log()) == len(case.items()) + 1 and all(entry.intact for entry in case.log())


def test_it_goes_by_the_traces_hash(demo, record, tmp_path):
    api.Trace(demo.path).case.note("mine")
    os.rename(demo.path, renamed := tmp_path / "renamed.c2sr")
    shutil.copy(record("true").path, demo.path)
    assert [item.text for item in api.Trace(renamed).case.items()] == ["mine"]
    assert api.Trace(demo.path).case.items() == []


def test_a_trace_that_was_still_growing_keeps_its_case(demo):
    whole = Path(demo.path).read_bytes()
    Path(demo.path).write_bytes(whole[: len(whole) // 2])
    api.Trace(demo.path).case.note("early")
    Path(demo.path).write_bytes(whole)
    (case := api.Trace(demo.path).case).note("late")
    assert len(case.items()) == 2 and "had grown" in case.log()[2].what and case.log()[-1].intact


def test_beside_read_only_evidence_it_goes_into_the_analysts_data(demo, tmp_path):
    api.Trace(demo.path).case.note("theirs")
    mount = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--ro-bind",
        tmp_path,
        tmp_path,
        "--bind",
        data := tmp_path / "data",
        data,
    ]
    data.mkdir()
    env = ENV | {"XDG_DATA_HOME": os.fspath(data)}
    assert c2sr("case", "note", demo.path, "ours", under=mount, env=env).returncode == 0
    shown = json.loads(c2sr("case", "show", demo.path, "--json", under=mount, env=env).stdout)
    assert [item["text"] for item in shown["items"]] == ["theirs", "ours"] and shown["folder"].startswith(str(data))
    done = c2sr("reconstruct", demo.path, "--end", 3, under=mount)
    assert done.returncode == 0 and b"is not in the case" in done.stderr


def test_the_log_is_append_only_and_shows_tampering(demo):
    (case := api.Trace(demo.path).case).note("one")
    case.note("two")
    with stored(case) as database:
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            database.execute("DELETE FROM log")
        (trigger,) = database.execute("SELECT sql FROM sqlite_master WHERE name = 'no_removal'").fetchone()
        database.executescript(f"DROP TRIGGER no_removal; DELETE FROM log WHERE number = 2; {trigger}")
    assert [entry.intact for entry in case.log()] == [True, False]
    assert c2sr("case", "log", demo.path).returncode == 1
    for damage in ("DELETE FROM log", f"INSERT INTO log VALUES (1, '[{10**30}, \"a\", \"b\"]', '')"):
        with stored(case) as database:
            database.executescript(f"DROP TRIGGER no_removal; {damage}; {trigger}")
        with pytest.raises(api.Error, match="is damaged"):
            case.log()


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("PRAGMA user_version = 99", "newer c2sr"),
        ("CREATE VIEW v AS SELECT 1", "not those of a case"),
        ("UPDATE items SET value = '[1]'", "is damaged"),
        ("""UPDATE items SET value = '{"kind": "note", "events": ["x"]}'""", "is damaged"),
    ],
)
def test_a_damaged_case_is_named(demo, damage, complaint):
    (case := api.Trace(demo.path).case).note("one")
    with stored(case) as database:
        database.execute(damage)
    with pytest.raises(api.Error, match=complaint):
        api.Trace(demo.path).case.items()


def test_links_in_a_case_lead_nowhere(record, tmp_path):
    trace = api.Trace(record("true").path)
    with pytest.raises(api.Error, match="no case yet"):
        trace.case.remove(1)
    trace.case.note("one")
    (outside := tmp_path / "outside").mkdir()
    (outside / "7-7.c2sr").write_text("not the case's")
    (folder := Path(trace.case.folder)).joinpath("attempts").symlink_to(outside)
    assert "is a link" in trace.reconstruct().not_stored and os.listdir(outside) == ["7-7.c2sr"]
    trace.case.pack(packed := tmp_path / "a.c2sr-case")
    assert b"not the case's" not in packed.read_bytes()
    (folder / "case.sqlite").symlink_to((folder / "case.sqlite").rename(outside / "case.sqlite"))
    with pytest.raises(api.Error, match="is a link"):
        trace.case.note("two")


def test_each_stored_attempt_runs_again_as_it_was(record):
    script = """
import os, socket, sys, time
for task in sys.argv[2:]:
    path = f"/{task}?at={time.time()}&id={os.urandom(16).hex()}"
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as server:
        server.sendall(f"GET {path} HTTP/1.0\\r\\n\\r\\n".encode())
"""
    with Site({}) as site:
        recording = record(["python3", "-c", script, site.port, "a", "b"])
    trace, end = api.Trace(recording.path), recording.events("sendto")[-1].id
    result = trace.reconstruct(end, end, ["python3", "-c", script, str(site.port), "b"])
    (run,) = trace.case.runs()
    assert run.attempts == list(result.attempts) and run.best.verdict == "consistent" and run.stored_as == [1, 2]
    assert api.Trace(Path(trace.case.folder, run.trace)).info().attempt
    for number, verdict in ((1, "failed"), (2, "consistent")):
        again = api.Trace(recording.path).reconstruct(again=number)
        assert (again.verdict, len(again.attempts)) == (verdict, 1)
    trace.reconstruct(attempts=1, case=False)
    assert [run.again for run in trace.case.runs()] == [None, 1, 2]


def test_a_what_if_runs_again_as_altered(record, work):
    (work / "in").write_text("old")
    recording = record("cat in")
    trace = api.Trace(recording.path)
    trace.reconstruct(attempts=1, interaction=api.Interaction(files={recording.name("in"): b"new\xff"}))
    again = trace.reconstruct(again=1)
    assert again.stdout == b"new\xff" and again.deciding.altered


def test_a_packed_case_opens_elsewhere(demo, tmp_path):
    trace = api.Trace(demo.path)
    trace.case.finding("It ran", events=[demo.end])
    trace.reconstruct(demo.begin, demo.end)
    packed = tmp_path / "a.c2sr-case"
    assert c2sr("case", "pack", demo.path, "-o", packed).returncode == 0
    assert b"exists already" in c2sr("case", "pack", demo.path, "-o", packed).stderr
    shutil.rmtree(trace.case.folder)
    os.remove(demo.path)
    other = api.Trace(c2sr("case", "unpack", packed).stdout.decode().strip())
    assert [item.title for item in other.case.items()] == ["It ran"]
    assert other.reconstruct(again=1).verdict == "consistent" and all(entry.intact for entry in other.case.log())

    data = bytearray(packed.read_bytes())
    data[5000] ^= 1
    (flipped := tmp_path / "flipped.c2sr-case").write_bytes(data)
    with zipfile.ZipFile(packed) as good, zipfile.ZipFile(climbing := tmp_path / "climbing.c2sr-case", "w") as bad:
        manifest = json.loads(good.read("c2sr-case.json"))
        manifest["sha256"]["../out"] = "0" * 64
        for name, content in (("trace.c2sr", b""), ("../out", b""), ("c2sr-case.json", json.dumps(manifest))):
            bad.writestr(name, content)
    before = set(tmp_path.iterdir())
    for path in (flipped, climbing):
        with pytest.raises(api.Error, match="is damaged"):
            api.unpack_case(path)
    assert set(tmp_path.iterdir()) == before


def test_a_case_of_format_1_opens_whole(tmp_path):
    trace = api.Trace(api.unpack_case(FIXTURES / "format-1.c2sr-case", tmp_path / "case"))
    assert [item.kind for item in trace.case.items()] == ["bookmark", "note", "tag", "finding", "scene"]
    assert trace.case.details().number == "1" and all(entry.intact for entry in trace.case.log())
    assert [run.best.verdict for run in trace.case.runs()] == [trace.reconstruct(again=1).verdict] == ["consistent"]
