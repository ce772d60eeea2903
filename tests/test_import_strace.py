"""Logs of the real strace, in the ways that people save them."""

import base64
import bz2
import gzip
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

import c2sr
from c2sr.model.builder import build
from c2sr.trace.reader import Trace
from incidents import c2sr as command
from straces import PAYLOAD, Dropper, run_strace

WHOLE = "-s 4096"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    dropper = Dropper(tmp_path_factory.mktemp("whole"), f"-f -ttt -yy {WHOLE}")
    c2sr.import_logs(dropper.logs, dropper.trace)
    return dropper


def facts(trace):
    return [(e.id, e.time_ns, e.pid, e.call, e.resource, e.result, e.summary) for e in trace.events()]


@pytest.mark.parametrize(
    ("options", "to_stderr", "timing"),
    [
        (f"-f {WHOLE}", False, "none"),
        (f"-f -tt -T -y -x -i -n {WHOLE}", False, "no-date"),
        (f"-f -r -yy -xx -v -C {WHOLE}", False, "relative"),
        (f"-ff -ttt -T {WHOLE}", False, None),
        (f"-f -t -X verbose -Y {WHOLE}", False, "no-date"),
        (f"-f -ttt -r -X raw -yy {WHOLE}", False, None),
        ("-f -ttt -e read=all -e write=all", False, None),
        (f"-f -ttt -yy {WHOLE}", True, None),
        (f"-f -q {WHOLE}", True, "none"),
    ],
)
def test_every_dialect_gives_the_same_incident(tmp_path, options, to_stderr, timing):
    dropper = Dropper(tmp_path, options, to_stderr)
    c2sr.import_logs(dropper.logs, dropper.trace, folder=str(dropper.work))
    trace = c2sr.Trace(dropper.trace)
    info = trace.info()
    assert (info.imported, info.timing, info.status, info.command[0]) == ("strace", timing, 0, "sh")
    assert trace.cat(dropper.work / "payload") == PAYLOAD
    assert trace.cat(dropper.work / "note") == b"ran) = 5 <unfinished ...>\n"
    assert trace.cat(dropper.site.resource, direction="received").endswith(base64.b64encode(PAYLOAD))
    assert trace.cat("stdout") == b"done\n"
    root, *children = trace.processes()
    assert sorted(child.name for child in children) == ["base64", "chmod", "curl", "payload", "rm"]
    assert {(child.parent, child.status) for child in children} == {(root.pid, 0)}
    assert [line.text for line in trace.unread()] in ([], ["done"] * to_stderr)
    assert {gap.kind for gap in info.gaps} <= ({"unread"} if WHOLE in options else {"cut"})
    if "-C" in options:  # strace's own count leaves out the calls that never return
        totals = re.findall(rb" (\d+) +\d+ total\n", dropper.logs[0].read_bytes())
        assert info.calls - len(list(trace.events("call == exit_group"))) == int(totals[0])


def test_stacks_are_kept_with_their_calls(tmp_path):
    run_strace(tmp_path, "-k -e trace=write", "echo x", tmp_path / "log")
    c2sr.import_logs(tmp_path / "log", tmp_path / "t")
    (event,) = c2sr.Trace(tmp_path / "t").events("call == write", arguments=True)
    assert "libc" in event.arguments["stack.0"]


@pytest.mark.parametrize(
    "save",
    [
        lambda log: log.replace(b"\n", b"\r\n"),
        lambda log: b"\xef\xbb\xbf" + log,
        lambda log: log.decode().encode("utf-16"),
        lambda log: log.replace(b"No such file or directory", "Файл не найден (нет)".encode()),
        lambda log: log.replace(b"\n", b"\r"),
        lambda log: log.replace(b"\n", b"  \n"),
        lambda log: log.replace(b" = ", "\xa0= ".encode()).replace(b"openat", b"\x1b[01;31mopenat\x1b[m"),
        gzip.compress,
        bz2.compress,
    ],
)
def test_it_is_read_however_it_was_saved(whole, tmp_path, save):
    (tmp_path / "log").write_bytes(save(whole.logs[0].read_bytes()))
    c2sr.import_logs(tmp_path / "log", tmp_path / "t")
    assert [each[:6] for each in facts(c2sr.Trace(tmp_path / "t"))] == [e[:6] for e in facts(c2sr.Trace(whole.trace))]


def test_a_log_that_stops_in_a_write_says_so_and_claims_no_byte(whole, tmp_path):
    log = whole.logs[0].read_bytes()
    (tmp_path / "log").write_bytes(log[: re.search(rb'write\(1<[^>]*payload>, "#!/bin', log).end()])
    c2sr.import_logs(tmp_path / "log", tmp_path / "t")
    trace = c2sr.Trace(tmp_path / "t")
    assert any("stops in its last line" in gap.message for gap in trace.info().gaps)
    with pytest.raises(c2sr.NotKnown):
        trace.cat(whole.work / "payload")


def test_leads_lineage_and_the_report_work(whole, tmp_path):
    trace = c2sr.Trace(whole.trace)
    assert any(lead.rank == "high" and "payload" in lead.reason for lead in trace.leads(on_caveat=print))
    assert whole.site.resource in {node.resource for node in trace.lineage("backward", whole.work / "payload").nodes}
    trace.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "a log of strace" in page and trace.info().sources[0].sha256 in page


def test_cut_strings_stay_unknown(tmp_path):
    dropper = Dropper(tmp_path, "-f -y")
    assert command("import", *dropper.logs, "-o", dropper.trace).returncode == 0
    trace, payload = c2sr.Trace(dropper.trace), dropper.work / "payload"
    assert trace.cat(payload, end=32) == PAYLOAD[:32]
    assert command("cat", dropper.trace, payload).returncode == 1
    assert next(file for file in trace.triage().files if file.name == str(payload)).sha256 is None
    first = json.loads(command("events", dropper.trace, "--json").stdout.splitlines()[0])
    assert (first["time_ns"], first["env"], first["argv"][2][-1]) == (None, None, "…")
    refusal = command("reconstruct", dropper.trace, "--root", "/")
    assert refusal.returncode == 2 and b"strace -f -v -yy -ttt -s " in refusal.stderr
    trace.report(tmp_path / "r.html")
    assert "1970" not in re.sub(
        r"<svg.*?</svg>|[0-9a-f]{12,}|[0-9]{5,}|<a .*?</a>", "", (tmp_path / "r.html").read_text()
    )


def test_a_whole_log_is_reconstructed_against_a_root(whole, tmp_path):
    trace = c2sr.Trace(whole.trace)
    with pytest.raises(c2sr.Error, match="--root"):
        trace.reconstruct()
    with pytest.raises(c2sr.Error, match=r"needs .*/sh from"):
        trace.reconstruct(root=tmp_path)
    *_, end = trace.events(f'call == write and resource == "{whole.work}/note"')
    result = trace.reconstruct(end=end.id, root="/", keep=tmp_path / "kept")
    assert (result.verdict, [each.kind for each in result.deviations]) == ("deviated", ["borrowed"])
    assert not result.deciding.recorded_content_only
    assert any(note.resource == "/usr/bin/curl" and "SHA-256" in note.message for note in result.deciding.notes)
    assert (tmp_path / "kept/files" / whole.work.relative_to("/") / "payload").read_bytes() == PAYLOAD


def test_a_root_with_another_library_is_refused(whole, tmp_path):
    (tmp_path / "log").write_bytes(
        whole.logs[0].read_bytes().replace(b'libc.so.6>, "\\177ELF', b'libc.so.6>, "\\177ELG')
    )
    c2sr.import_logs(tmp_path / "log", tmp_path / "t")
    with pytest.raises(c2sr.Error, match=r"libc.so.6 in / is not the file that the log shows: it differs at byte 3"):
        c2sr.Trace(tmp_path / "t").reconstruct(root="/")


def test_redaction_leaves_no_spelling_in_the_logs_own_lines(tmp_path):
    output = run_strace(tmp_path, "-xx -s 99", "echo hunter2-secret > f")
    (tmp_path / "log").write_bytes(output + b"hunter2-secret\n")
    c2sr.import_logs(tmp_path / "log", tmp_path / "t", folder="/w")
    c2sr.Trace(tmp_path / "t").redact(tmp_path / "r", "hunter2-secret")
    redacted = c2sr.Trace(tmp_path / "r")
    said = str([(e.summary, e.arguments) for e in redacted.events(arguments=True)])
    assert "hunter2" not in said and "x68" not in said and not redacted.unread(on_caveat=print)
    with pytest.raises(c2sr.NotKnown, match="redacted"):
        redacted.cat("/w/f")


@pytest.mark.parametrize("stand_in", [False, True])
def test_redaction_takes_what_the_log_left_of_a_secret(tmp_path, stand_in):
    script = "{ printf 'the key: hunter2-s'; printf 'ecret, kept'; } > f; /bin/echo 'argument hunter2-secret'"
    (tmp_path / "log").write_bytes(run_strace(tmp_path, "-f -s 15", script))
    c2sr.import_logs(tmp_path / "log", tmp_path / "t", folder="/w")
    whole = c2sr.Trace(tmp_path / "t")
    found = whole.secrets("hunter2-secret")
    assert {hit.match for hit in found.hits} == {b"hunter", b"ecret"} and "cut buffers" in found.caveats[0]
    whole.redact(tmp_path / "r", "hunter2-secret", stand_in=stand_in)
    stored = b"".join(part for e in build(Trace.open(tmp_path / "r")).events for part in e.record.parts.values())
    left = [each for each in (b"hunt", b"cret", b"key: ", b", kept", b"argument ") if each in stored]
    assert left == [b"key: ", b", kept", b"argument "]


def imported(folder, lines, **options):
    (folder / "log").write_text("".join(f"{line}\n" for line in lines))
    c2sr.import_logs(folder / "log", folder / "t", force=True, **options)
    return c2sr.Trace(folder / "t")


def test_a_date_and_a_zone_are_taken_only_when_given(tmp_path):
    lines = ["23:59:59.500000 getpid() = 7", "00:00:01.000000 getpid() = 7"]
    assert [(e.time_ns, e.logged_ns) for e in imported(tmp_path, lines).events()] == [
        (None, 86_399_500_000_000),
        (None, 86_401_000_000_000),
    ]
    assert imported(tmp_path, lines, date="2026-07-01").info().timing == "no-zone"
    last = [*imported(tmp_path, lines, date="2026-07-01", zone="Europe/Berlin").events()][-1]
    assert datetime.fromtimestamp(last.time_ns / 1e9, UTC) == datetime(2026, 7, 1, 22, 0, 1, tzinfo=UTC)


def test_an_old_version_on_another_processor(tmp_path):
    trace = imported(
        tmp_path,
        [
            'execve("/bin/old", ["old"], [/* 3 vars */]) = 0',
            'open("/tmp/f", O_WRONLY|O_CREAT|O_TRUNC|O_LARGEFILE, 0666) = 3',
            'writev(3, [{"abc", 3}, {"def", 3}], 2) = 6',
            "_llseek(3, 1, [1], SEEK_SET) = 0",
            'write(3, "X", 1) = 1',
            "ftruncate64(3, 5) = 0",
            "cacheflush(0x1000, 0x2000, 0) = 0",
            "socket(PF_INET, SOCK_STREAM, IPPROTO_IP) = 4",
            'connect(4, {sa_family=AF_INET, sin_port=htons(81), sin_addr=inet_addr("192.0.2.1")}, 16) = 0',
            'send(4, "hi", 2, 0) = 2',
            "recv(4, 0xbefff000, 9, 0) = ? ERESTARTSYS (To be restarted)",
            "--- SIGALRM (Alarm clock) @ 0 (0) ---",
            "+++ killed by SIGALRM +++",
        ],
    )
    assert trace.cat("/tmp/f") == b"aXcde"
    assert trace.cat("tcp:192.0.2.1:81", direction="sent") == b"hi"
    assert (trace.info().calls, trace.info().status, trace.processes()[0].pid) == (11, 142, None)
    assert [e.summary[:10] for e in trace.events("call == foreign")] == ["cacheflush"]


@pytest.mark.parametrize(
    "lines",
    [
        ['1 write(3, "a", 1 <unfinished ...>', '2 write(3, "b", 1) = 1', "1 <... write resumed>) = 1"],
        ['1 write(3, "<edited>", 20) = 20'],
        ['1 write(3, "a", 1 <unfinished ...>', "1 +++ killed by SIGKILL +++"],
        ["1 fork() = 9", '1 write(3, "a", 1) = 1'],
        ["1 mmap(NULL, 9, PROT_WRITE, MAP_SHARED, 3, 0) = 0x1000", '1 write(3, "a", 1) = 1'],
    ],
    ids=["racing", "edited", "killed", "unlogged child", "mapped"],
)
def test_bytes_that_a_log_leaves_in_doubt_are_unknown(tmp_path, lines):
    start = ['1 open("/f", O_RDWR|O_CREAT|O_TRUNC, 0600) = 3', "1 fork() = 2", '2 write(1, "x", 1) = 1']
    with pytest.raises(c2sr.NotKnown):
        imported(tmp_path, start + lines).cat("/f")


def test_threads_and_an_execve_by_one_of_them(tmp_path):
    trace = imported(
        tmp_path,
        [
            '5 execve("/a", ["a"], 0x1 /* 0 vars */) = 0',
            "5 clone3({flags=CLONE_VM|CLONE_FILES|CLONE_THREAD, exit_signal=0} <unfinished ...>",
            '6 execve("/b", ["b"], 0x1 /* 0 vars */ <unfinished ...>',
            "5 <... clone3 resumed> => {parent_tid=[6]}, 88) = 6",
            "5 +++ superseded by execve in pid 6 +++",
            "5 <... execve resumed>) = 0",
            "5 exit_group(3) = ?",
        ],
    )
    assert [(p.pid, p.name, p.status) for p in trace.processes()] == [(5, "b", 3)]
    assert trace.info().calls == 4


def test_a_thread_whose_clone_is_broken_by_a_message(tmp_path):
    lines = [
        "clone3({flags=CLONE_VM|CLONE_THREAD, exit_signal=0}strace: Process 6 attached",
        " => {parent_tid=[6]}, 88) = 6",
        "[pid     6] getppid() = 1",
        "[pid     5] exit(0) = ?",
        "[pid     5] +++ exited with 0 +++",
        "getppid() = 1",
    ]
    assert [(e.pid, e.tid) for e in imported(tmp_path, lines).events()] == [(5, 5), (5, 6), (5, 5), (5, 5), (5, 6)]


def test_a_log_that_starts_within_a_line_keeps_its_times(tmp_path):
    trace = imported(tmp_path, ["getppid() = 1", *(f"177236820{at}.5 getppid() = 1" for at in range(3))])
    assert [event.time_ns // 10**8 % 100 for event in trace.events()] == [5, 5, 15, 25]
    assert "times" in {gap.kind for gap in trace.info().gaps} and trace.info().started_ns > 10**18


def test_a_lost_second_line_is_not_made_up_from_a_later_one(tmp_path):
    lines = ["1 getppid() = 9"] * 9000 + [
        "1 read(0,  <unfinished ...>",
        "1 getppid() = 9",
        '1 <... read resumed>"x", 1) = 1',
    ]
    assert [(e.resource, e.result) for e in imported(tmp_path, lines).events("call == read")] == [
        ("stdin", None),
        (None, 1),
    ]


def test_the_programs_output_in_the_middle_of_lines(tmp_path):
    lines = [
        'write(1, "3", 13) = 1',
        'write(1, "a\\nb) = 7\\n", 9a',
        "b) = 7",
        ")  = 9",
        "wait4(-1, noise",
        "NULL, 0, NULL) = 4",
    ]
    trace = imported(tmp_path, lines)
    assert trace.cat("stdout") == b"3a\nb) = 7\n"
    assert [(e.call, e.result) for e in trace.events()] == [("write", 1), ("write", 9), ("wait4", 4)]


def test_what_is_no_log_is_refused_and_nothing_is_overwritten(whole, tmp_path):
    (tmp_path / "notes").write_text("nothing (much) = here\n")
    for words, cause in (
        ((tmp_path / "notes", "-o", tmp_path / "t"), b"is no log that c2sr reads"),
        ((whole.trace, "-o", tmp_path / "t"), b"is a trace already"),
        ((*whole.logs, "-o", whole.trace), b"--force"),
        ((*whole.logs, "--force", "-o", *whole.logs), b"never overwritten"),
        ((*whole.logs, "--zone", "Mars", "-o", tmp_path / "t"), b"no time zone"),
    ):
        done = command("import", *words)
        assert done.returncode == 2 and cause in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_a_trace_of_format_3_opens_whole():
    trace = c2sr.Trace(Path(__file__).parent / "traces/format-3.c2sr")
    info = trace.info()
    assert (info.format, info.complete, info.imported, info.timing) == (3, True, "strace", "no-date")
    assert (info.events, info.sources[0].name, [line.text for line in trace.unread()]) == (138, "stderr.log", ["stray"])
    assert trace.cat("/tmp/case/g", end=17) == b"HTTP/1.1 200 OK\r\n"
    with pytest.raises(c2sr.NotKnown):
        trace.cat("/tmp/case/g")
