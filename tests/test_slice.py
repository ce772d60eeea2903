import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
import servers
from web_site import WebSite, certificates

import c2sr
from agreement import check_agreement
from c2sr.trace.entries import Restored
from incidents import Recording, Site, as_ordinary_user
from incidents import c2sr as run
from lineages import noise

PAGES = {f"/{number}": noise(50_000, number) for number in range(3)}
SCRIPT = """
echo unrelated-note > note; cat a > shared; ln -s shared link
for n in 0 1 2; do curl -s -o f$n $URL/$n; done
dd if=b of=shared bs=100 seek=2 count=1 conv=notrunc status=none
echo through-a-pipe | cat - link 3< b /dev/fd/3 >> log
head -c 8192 large > start; cat shared > last
"""


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    (work := tmp_path_factory.mktemp("slices") / "work").mkdir()
    for name, data in {
        "a": noise(1000, 1),
        "b": noise(100, 2),
        "large": noise(900_000, 3),
        "log": b"earlier-line\n",
    }.items():
        (work / name).write_bytes(data)
    with Site(PAGES) as site:
        recording = Recording(work.parent, f"set -e; URL={site.url}" + SCRIPT)
    recording.files = {path.name: path.read_bytes() for path in work.iterdir()}
    shutil.rmtree(work)
    recording.site, recording.whole = site, c2sr.Trace(recording.path)
    return recording


def lacks(path, *texts):
    return not c2sr.scan_file(path, texts).hits


def test_a_scene_reconstructs_alone_for_another_user(incident, tmp_path):
    begin, end = incident.events(holding=b"GET /1 ")[0], incident.events("write", "f1")[-1]
    folder = Path(tempfile.mkdtemp())  # the other user cannot enter tmp_path
    try:
        folder.chmod(0o777)
        whole, path = shutil.copy(incident.path, tmp_path / "whole.c2sr"), folder / "one.c2sr"
        done = run("slice", whole, "--begin", begin.id, "--end", end.id, "-o", path)
        os.unlink(whole)
        assert done.returncode == 0 and b"It reconstructs" in done.stdout, done
        path.chmod(0o644)
        again = run("reconstruct", path, "--keep", folder / "kept", under=as_ordinary_user())
        assert again.returncode == 0 and next(folder.rglob("f1")).read_bytes() == PAGES["/1"], again
        path = shutil.copy(path, tmp_path)
    finally:
        shutil.rmtree(folder)
    trace, theirs = c2sr.Trace(path), {event.id: event for event in incident.whole.events()}
    ours = [(e.id, e.call, e.resource, e.time_ns) for e in trace.events()]
    assert ours == [(e.id, e.call, e.resource, e.time_ns) for e in (theirs[id] for id, *_ in ours)]
    (stage,) = trace.info().derived
    assert (stage.parent_sha256, stage.begin, stage.end) == (incident.trace.sha256, begin.id, end.id)
    assert c2sr.verify_trace(path).ok and not trace.info().gaps
    assert lacks(path, PAGES["/0"][:40], PAGES["/2"][:40], b"unrelated-note")
    check_agreement(path)


def test_a_process_gets_its_descriptors_and_what_its_siblings_sent(incident, tmp_path):
    pid = incident.events("read", holding=b"through-a-pipe")[0].process.pid
    made = incident.whole.slice(path := tmp_path / "cat.c2sr", pid=pid)
    assert made.verdict == "consistent" and made.good, made
    trace = c2sr.Trace(path)
    assert [process.pid for process in trace.processes()] == [pid]
    assert trace.cat(incident.name("log"), start=13) == incident.files["log"][13:]
    assert "outside" in {
        stop.reason for stop in trace.lineage("backward", incident.name("log"), text="through-a-pipe").stops
    }
    assert lacks(path, b"earlier-line", incident.files["a"][200:300])  # never read, and overwritten before the read
    check_agreement(path)


def test_only_what_is_read_of_a_file_is_kept(incident, tmp_path):
    incident.whole.slice(path := tmp_path / "head.c2sr", pid=incident.events("write", "start")[0].process.pid)
    assert c2sr.Trace(path).cat(incident.name("large"), end=8192) == incident.files["start"]
    assert lacks(path, incident.files["large"][500_000:500_040])


def test_ranges_are_stitched_with_the_changes_between_them(incident, tmp_path):
    early, late = incident.events("execve", "/usr/bin/ln")[0], incident.events("execve", "/usr/bin/head")[0]
    made = incident.whole.slice(path := tmp_path / "two.c2sr", ranges=[(1, early.id - 1), (late.id, "+3600")])
    trace = c2sr.Trace(path)
    assert made.verdict == "consistent" and [gap.kind for gap in trace.info().gaps] == ["slice"], made
    assert trace.cat(incident.name("last")) == incident.files["last"]
    changes = [e for e in trace._trace.of_type(Restored) if e.changed and e.path.endswith(b"/shared")]
    assert [each.stale for each in changes] == [[200, 300]]
    assert incident.site.resource not in {resource.name for resource in trace.resources()}
    check_agreement(path)

    further = trace.slice(again := tmp_path / "three.c2sr", pid=late.process.pid)
    assert further.verdict == "consistent"
    assert [stage.parent_sha256 for stage in c2sr.Trace(again).info().derived] == [made.parent_sha256, made.sha256]


def test_one_https_download_by_the_analysts_command_keeps_its_plaintext_alone(record, work, tmp_path):
    authority, leaf = certificates()
    (work / "ca.pem").write_bytes(authority)
    with (
        WebSite(lambda asked: (200, [], PAGES[asked.path]), leaf) as first,
        WebSite(lambda _: (200, [], b"other-site"), leaf) as second,
    ):
        get = ["curl", "-sS", "--cacert", "ca.pem", "-o", "one", f"{first.url}/1"]
        recording = record([*get[:4], "-o", "other", f"{second.url}/0", *get[4:]])
    begin, end = recording.events("connect", first.resource)[0], recording.events("write", "one")[-1]
    whole, keys = c2sr.Trace(recording.path), recording.model.keys.secrets()
    for plaintext in (False, True):
        made = whole.slice(path := tmp_path / f"{plaintext}.c2sr", begin.id, end.id, get, plaintext=plaintext)
        assert made.verdict == "consistent" and lacks(path, b"other-site"), made
        trace = c2sr.Trace(path)
        assert [trace.transfer(each.number) for each in trace.transfers()] == [PAGES["/1"]]
        assert (set() < trace._model.keys.secrets() < keys) != plaintext
    with pytest.raises(c2sr.NotKnown, match="redacted"):
        trace.cat(first.resource, direction="received")
    check_agreement(path)


def test_one_request_of_a_server(tmp_path):
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)  # its workers may be another user
        scene = servers.Scene("nginx", Path(name), 64)
        ((begin, end),) = scene.edges([41])
        trace = c2sr.Trace(scene.path)
    made = trace.slice(path := tmp_path / "one.c2sr", begin, end)
    assert made.good and made.verdict == "consistent", made
    assert len(list(c2sr.Trace(path).events('data contains "GET /" and action == read'))) == 1


def test_a_failing_scene_is_refused_and_an_interrupted_slice_leaves_nothing(incident, tmp_path, record):
    def stop(doing):
        if "new trace" in doing:
            raise c2sr.Cancelled

    (folder := tmp_path / "out").mkdir()
    with pytest.raises(c2sr.Cancelled):
        incident.whole.slice(folder / "x.c2sr", pid=incident.model.processes[1].pid, on_stage=stop)
    end = incident.events("write", "last") or incident.events(resource="last")
    with pytest.raises(c2sr.Error, match="does not reconstruct"):
        incident.whole.slice(folder / "x.c2sr", end=end[-1].id, command=["cat", "a"])
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--pid", "1"], "no process 1"),
        (["--pid", "1", "--end", "5"], "slice a slice"),
        (["--range", "5"], "FIRST..LAST"),
        (["--range", "2026-01-01T00:00..9"], "time zone"),
        (["--range", "9..5"], "no event from"),
    ],
)
def test_a_bad_cut_is_named(incident, tmp_path, words, message):
    done = run("slice", incident.path, *words, "-o", tmp_path / "x.c2sr")
    assert done.returncode == 2 and message in done.stderr.decode() and not list(tmp_path.iterdir())


def test_the_original_is_never_the_output(incident):
    done = run("slice", incident.path, "--force", "-o", incident.path)
    assert done.returncode == 2 and b"never overwritten" in done.stderr


def test_a_trace_of_format_2_opens_whole():
    path = Path(__file__).parent / "traces/format-2.c2sr"
    info, trace = json.loads(run("info", path, "--json").stdout), c2sr.Trace(path)
    assert (info["format"], info["complete"]) == (2, True) and [s["operation"] for s in info["derived"]] == [
        "slice",
        "redact",
    ]
    (copy,) = {each.name for each in trace.resources() if each.name.endswith("/copy")}
    assert trace.cat(copy, end=9) == b"password="
    with pytest.raises(c2sr.NotKnown, match="redacted"):
        trace.cat(copy)


def test_the_analysts_command_keeps_its_links_and_can_be_redacted(incident, tmp_path):
    end, secret = incident.events("write", "start")[-1], "it's-made-up-7q2"
    begin = next(event for event in incident.events("openat", "large") if event.process is end.process)
    command = ["sh", "-c", "head -c 8192 large > start", secret]
    made = incident.whole.slice(path := tmp_path / "one.c2sr", begin.id, end.id, command)
    assert made.good and "made-up" not in made.detail and not lacks(path, secret.encode()), made
