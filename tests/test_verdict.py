"""The verdict is wrong in neither direction."""

import os

import pytest

from c2sr.model.builder import build
from c2sr.reconstruct.scene import choose_scene
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.verdict import judge
from c2sr.trace.reader import Trace
from incidents import PYTHON, Site, compiled, kinds

# What is true only on a stage lets one recorded command act otherwise there.
ON_STAGE = "readlink /proc/self/root/proc/self | grep -q c2sr"
ONCE = {"attempts": 1}


def outcome(result):
    return result.verdict, kinds(result.deviations)


def differing(recorded, staged):
    return f"if {ON_STAGE}; then {staged}; else {recorded}; fi"


def shop():
    stock = [10]
    return Site(
        {
            "/index": b"index",
            "/get": lambda: b"Item: %d" % stock[0],
            "/add": lambda: stock.append(stock.pop() + 1) or b"Success",
        }
    )


def test_a_faithful_run_is_consistent(record, tmp_path):
    with Site({"/s": b"ZWNobyByYW4gPiBtYXJrZXIK"}) as site:
        recording = record(f"curl -s {site.url}/s | base64 -d > p; sh p; rm p; date +%N")
    result = recording.reconstruct(keep=str(tmp_path / "kept"))
    attempt = result.deciding
    assert (result.verdict, len(result.attempts), attempt.cause, result.stdout) == (
        "consistent",
        1,
        None,
        recording.stdout,
    )
    assert attempt.begin_reproduced and attempt.end_reproduced and attempt.recorded_content_only
    kept = tmp_path / "kept/files" / recording.work.relative_to("/")
    assert {name: (kept / name).read_text() for name in os.listdir(kept)} == {
        "marker": "ran\n",
        "p": "echo ran > marker\n",
    }
    stored = Trace.open(tmp_path / "kept/attempt.c2sr")
    assert judge(Script(choose_scene(recording.model)), stored).verdict == "consistent", "a function of two traces"
    assert build(stored).resource(site.resource).conversations[0].received > 0


def test_a_changed_request_fails_at_its_first_differing_byte(record):
    with Site({"/alpha": b"a"}) as site:
        recording = record(["curl", "-s", f"{site.url}/alpha"])
    result = recording.reconstruct(
        "curl", "-s", f"{site.url}/alpine", end=recording.events(holding=b"200 OK")[0], **ONCE
    )
    cause = result.deciding.cause
    assert (result.verdict, cause.resource, cause.offset, result.stdout) == ("failed", site.resource, 8, b"")
    assert cause.expected.startswith(b"ha ") and cause.actual.startswith(b"ine ")


READERS = {
    "read": "os.pread(f, 10, 25)",
    "readv": "os.preadv(f, [bytearray(5), bytearray(50)], 0)",
    "mmap": "mmap.mmap(f, 4096, prot=1)",
    "sendfile": "os.sendfile(1, f, 25, 10)",
    "splice": "os.splice(f, 1, 10, 25)",
    "copy_file_range": "os.copy_file_range(f, os.memfd_create('m'), 10, 25)",
}


@pytest.mark.parametrize("reader", READERS)
def test_an_unknown_range_fails_even_if_the_program_carries_on(record, work, reader):
    with open(work / "big", "wb") as big:
        big.write(b"A" * 100)
        big.truncate(1 << 30)
    script = "import os, mmap\nf = os.open('big', 0)\ntry: {}\nexcept OSError: pass\nos.write(1, os.pread(f, 20, 0))"
    recording = record([PYTHON, "-c", script.format("pass")])
    result = recording.reconstruct(
        PYTHON, "-c", script.format(READERS[reader]), end=recording.events("write")[0], **ONCE
    )
    cause = result.deciding.cause
    assert (result.verdict, cause.kind, cause.resource) == ("failed", "unknown-bytes", recording.name("big"))
    assert result.stdout == b"A" * 20 and not result.deciding.recorded_content_only


def test_a_file_that_was_only_looked_at_has_no_content(record, work):
    (work / "seen").write_text("never read")
    result = record("ls -l > /dev/null; cat /dev/null").reconstruct("cat", "seen", **ONCE)
    assert (result.verdict, result.deciding.cause.kind, result.stdout) == ("failed", "unknown-bytes", b"")


@pytest.mark.parametrize("script", ["true; true", "echo other > out", "printf wan > out", "echo wanted > elsewhere"])
def test_a_missing_send_fails(record, script):
    recording = record("echo wanted > out")
    result = recording.reconstruct(script, end=recording.events("write", "out")[0], **ONCE)
    assert result.verdict == "failed" and not result.deciding.end_reproduced
    assert "was not reproduced" in result.deciding.cause.message


def test_send_is_reproduced_however_its_bytes_are_split(record):
    recording = record("echo wanted > out")
    result = recording.reconstruct("(printf wa; printf nt; echo ed) > out", end=recording.events("write", "out")[0])
    assert result.verdict == "consistent"


@pytest.mark.parametrize("script", ["echo 2 > b", "echo 2 > b; echo 1 > a"])
def test_send_without_sbegin_before_it_fails(record, script):
    recording = record("echo 1 > a; echo 2 > b")
    begin, end = recording.events("write")
    result = recording.reconstruct(script, begin=begin, end=end, **ONCE)
    assert result.verdict == "failed" and "SBEGIN, event" in result.deciding.cause.message


def test_another_exit_status_fails_and_a_childs_does_not_count(record):
    result = record("/bin/true; /bin/true").reconstruct("/bin/true; exit 3", **ONCE)
    assert result.verdict == "failed" and "exited with status 3" in result.deciding.cause.message


def test_a_program_with_other_bytes_is_not_the_one_that_was_executed(record):
    script = "printf '#!/bin/sh\\necho {}' > p; chmod +x p; ./p"
    recording = record(script.format("good"))
    end = recording.events("execve", "p")[0]
    assert recording.reconstruct(script.format("good"), end=end).verdict == "consistent"
    assert recording.reconstruct(script.format("evil"), end=end, **ONCE).verdict == "failed"


@pytest.mark.parametrize(
    ("recorded", "staged", "deviation", "subject"),
    [
        (":", "cat /etc/never-seen 2> /dev/null", "unrecorded-access", "/etc/never-seen"),
        (":", "echo /etc/* > /dev/null", "unrecorded-access", "/etc"),
        ("echo one > f", "echo two > f", "other-bytes", "f"),
        ("echo one >> f", "echo one >> f; echo one >> f", "other-bytes", "f"),
        ("echo one", "echo two", "other-bytes", "stdout"),
        ("echo one > f", ": > f", "missing", "f"),
        ("echo a 1<> f; echo b 1<> f", "echo b 1<> f; echo a 1<> f", "other-bytes", "f"),
        ("cat /dev/null", ":", "missing", "/usr/bin/cat"),
        ("cat /dev/null", "cat /dev/zero /dev/null | :", "other-program", "/usr/bin/cat"),
        (":", "rm victim", "other-change", "victim"),
        ("rm victim", ":", "missing", "victim"),
    ],
)
def test_deviations_of_the_recorded_command(record, work, recorded, staged, deviation, subject):
    (work / "victim").touch()
    recording = record(f"rm -f nothing; cat victim; {differing(recorded, staged)}; echo end > end")
    result = recording.reconstruct(**ONCE)
    name = subject if subject == "stdout" else recording.name(subject)
    assert result.verdict == "deviated" and (deviation, name) in {(f.kind, f.resource) for f in result.deviations}
    assert recording.reconstruct(strict=True, **ONCE).verdict == "failed"


def test_a_missing_send_to_a_peer_is_a_deviation(record):
    with Site({}) as site:
        recording = record(differing(f"curl -s {site.url}/", ":"))
    deviations = recording.reconstruct(**ONCE).deviations
    assert ("missing", site.resource) in {(finding.kind, finding.resource) for finding in deviations}


def test_a_refused_access_is_no_deviation_before_sbegin(record):
    recording = record("echo 1 > a; echo 2 > b")
    begin, end = recording.events("write")
    before = recording.reconstruct("test -e /etc/unseen; echo 1 > a; echo 2 > b", begin=begin, end=end)
    assert before.verdict == "consistent" and "unrecorded-access" in kinds(before.deciding.notes)
    within = recording.reconstruct("echo 1 > a; test -e /etc/unseen; echo 2 > b", begin=begin, end=end)
    assert outcome(within) == ("deviated", {"unrecorded-access"})


def test_other_bytes_from_before_sbegin_count_once_they_are_read(record):
    script = "echo {} > f; echo 1 > a; read x < f; echo 2 > b"
    recording = record(script.format("one"))
    _, begin, end = recording.events("write")
    script = script.format("two")
    assert outcome(recording.reconstruct(script, begin=begin, end=end, **ONCE)) == ("deviated", {"other-bytes"})


def test_a_command_without_send_is_a_deviation(record):
    assert outcome(record("true; true").reconstruct("true; true")) == ("deviated", {"no-send"})


def test_a_gap_counts_only_within_the_scene(record, work):
    compiled("hostile.c", work)
    recording = record("./hostile unwatched > /dev/null; echo 1 > a; echo 2 > b")
    result = recording.reconstruct()
    assert outcome(result) == ("deviated", {"gap"})
    assert {finding.message.partition(" has")[0] for finding in result.deviations} == {"the recording", "the attempt"}
    begin, end = recording.events("write")
    assert recording.reconstruct(begin=begin, end=end).verdict == "consistent"


def test_a_cut_trace_has_a_gap(record):
    recording = record("true; true")
    recording.path.write_bytes(recording.path.read_bytes()[:-9])
    recording.model = build(Trace.open(recording.path))
    assert outcome(recording.reconstruct()) == ("deviated", {"gap"})


def test_skipping_is_a_deviation_only_where_the_reply_could_depend_on_it(record):
    with shop() as site:
        recording = record(["curl", "-s", *(site.url + path for path in ("/get", "/index", "/add", "/get"))])

    def asking(*paths, end, begin=None):
        begin, end = (text and recording.events(resource=site.resource, holding=text)[-1] for text in (begin, end))
        return recording.reconstruct("curl", "-s", *(site.url + path for path in paths), begin=begin, end=end, **ONCE)

    harmless = asking("/get", "/add", end=b"Success")
    assert harmless.verdict == "consistent" and "skipped" in kinds(harmless.deciding.notes)
    assert outcome(asking("/get", "/get", end=b"Item: 11")) == ("deviated", {"ambiguous-skip"})
    assert asking("/get", begin=b"GET /get", end=b"Item: 11").verdict == "consistent", "SBEGIN decides"


def test_a_temporary_file_under_another_name_is_only_noted(record):
    script = "import os, sys; name = sys.argv[1][::-1]; f = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL);"
    script += "os.write(f, b'x'); os.rename(name, 'final')"
    recording = record([PYTHON, "-c", script, "a1B2c3.pmt"])
    end = recording.events("rename")[0]
    result = recording.reconstruct(PYTHON, "-c", script, "Z9y8X7.pmt", end=end)
    assert result.verdict == "consistent" and "temporary-name" in kinds(result.deciding.notes)
    assert recording.reconstruct(PYTHON, "-c", script, "other.name", end=end, **ONCE).verdict == "failed"


SLEEPERS = "mkfifo p; : < p & a=$!; : < p & b=$!; kill ${}; exec 3<> p; wait"


@pytest.mark.parametrize(
    ("recorded", "call", "other"),
    [
        ("echo '#!/bin/sh' > s; echo true >> s; chmod +x s; ./s", "execve", "echo '#!/bin/sh' > s; chmod +x s; ./s"),
        ("echo new > t; mv t f", "rename", ": > t; mv t f"),
        ("mkdir secret; echo x > secret/k", "write", "mkdir public; echo x > public/k"),
        ("cp /etc/passwd report1", "copy_file_range", "cp /etc/passwd another"),
        (SLEEPERS.format("a"), "kill", SLEEPERS.format("b")),
        ("touch -d 2020-01-01 f", "utime", "touch -d 2021-01-01 f"),
    ],
    ids=["half a program", "an empty file", "another folder", "another copy", "another victim", "another time"],
)
def test_a_call_that_only_resembles_send_is_not_send(record, recorded, call, other):
    recording = record(recorded)
    end = [
        e for e in recording.model.events if e.call.name.startswith(call) and (e.result or call != "copy_file_range")
    ][-1]
    assert recording.reconstruct(recorded, end=end, **ONCE).verdict == "consistent"
    assert recording.reconstruct(other, end=end, **ONCE).verdict == "failed"


@pytest.mark.parametrize(
    ("recorded", "other"),
    [
        ("echo new > t; mv t f; echo old > t", "echo new > t; echo old > t; mv t f"),
        ("echo a > f; : > f", ": > f; echo a > f"),
    ],
)
def test_the_same_calls_in_an_order_that_leaves_other_files(record, recorded, other):
    recording = record(f"{recorded}; echo end > end")
    result = recording.reconstruct(f"{other}; echo end > end", end=recording.events("write", "end")[0], **ONCE)
    assert outcome(result) == ("deviated", {"other-bytes"}) and result.deviations[0].resource == recording.name("f")


def test_output_in_another_order(record):
    recording = record("/bin/echo a; /bin/echo b; echo end > end")
    result = recording.reconstruct("/bin/echo b; /bin/echo a; echo end > end", end=recording.events("write", "end")[0])
    assert outcome(result) == ("deviated", {"reordered"})


def test_what_came_after_send_may_not_come_before_it(record):
    recording = record("echo 1 > a; echo 2 > b")
    result = recording.reconstruct("echo 2 > b; echo 1 > a", end=recording.events("write", "a")[0], **ONCE)
    assert outcome(result) == ("deviated", {"too-early"})


def test_made_up_values_and_supplied_files_are_only_noted(record):
    script = "import os, time; {}; os.write(1, b'x')"
    recording = record([PYTHON, "-c", script.format("pass")])
    extra = "os.urandom(5); time.time(); open('/proc/self/stat').read()"
    result = recording.reconstruct(PYTHON, "-c", script.format(extra), end=recording.events("write")[0])
    assert result.verdict == "consistent" and kinds(result.deciding.notes) == {"made-up", "supplied"}


def test_what_the_log_claims_is_checked_against_the_stage(record, work):
    program = compiled("hostile.c", work)
    recording = record([program])
    result = recording.reconstruct(program, "forge", end=recording.model.processes[0].exit, **ONCE)
    assert result.verdict != "consistent" and "unconfirmed" in kinds(result.deviations)


def test_waiting_for_what_was_never_recorded_ends(record):
    with Site({"/a": b"a"}) as site:
        script = f"import socket; s = socket.create_connection(('127.0.0.1', {site.port})); {{}}; s.recv(99)"
        recording = record([PYTHON, "-c", script.format("s.send(b'GET /a HTTP/1.0\\r\\n\\r\\n')")])
    result = recording.reconstruct(PYTHON, "-c", script.format("pass"), end=recording.events("recvfrom")[0], **ONCE)
    assert result.verdict == "failed" and "for something that is not recorded" in result.deciding.cause.message
