"""Holding an attempt, and gdb and the shell beside it."""

import json
import os
import re
import shutil
import socket
import tempfile
import time
from pathlib import Path

import pytest

import c2sr as api
from c2sr import Error, Interaction
from c2sr.reconstruct.conditions import condition_2
from incidents import PYTHON, Recording, Site, as_ordinary_user, c2sr, compiled, kinds


def record_courier(folder, *words, flags=()):
    program = compiled("courier.c", folder, "-g", "-O0", *flags)
    with Site({"/parcel": b"a parcel"}) as site:
        recording = Recording(folder, [program, site.port, *words])
    shutil.rmtree(recording.work)
    program.unlink()
    recording.begin, recording.end = recording.events("connect")[0].id, recording.events("write", "parcel")[0].id
    return recording


@pytest.fixture(scope="module")
def courier(tmp_path_factory):
    return record_courier(tmp_path_factory.mktemp("courier"))


def held(recording, at, on_hold, expose=(), tools=True, **options):
    """The result, and what `on_hold` returned."""
    seen = []
    result = api.Trace(recording.path).reconstruct(
        recording.begin,
        recording.end,
        interaction=Interaction(hold=at, tools=tools, expose=expose),
        on_hold=lambda hold: seen.append(on_hold(hold)),
        **{"attempts": 1, **options},
    )
    assert len(seen) == 1
    return result, seen[0]


def said(terminal):
    return terminal.read_all().decode().replace("\r", "")


def frames(backtrace):
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+) \(", backtrace, re.MULTILINE)


def test_gdb_at_send_shows_the_programs_frames_and_leaves_the_verdict_alone(courier):
    result, text = held(
        courier, "end", lambda hold: said(hold.gdb("backtrace", "print parcels", "x/s $rsi")), attempts=5
    )
    assert frames(text)[-3:] == ["drop_parcel", "deliver", "main"], text
    assert "(body=0x" in text and "$1 = 41" in text and '"a parcel"' in text.partition("$1 = 41")[2]
    assert [attempt.purpose for attempt in result.attempts] == ["projection", "interactive"]
    assert (result.deciding.number, result.verdict) == (2, "consistent")


def test_gdb_starts_on_the_thread_that_made_the_call(tmp_path):
    _, text = held(record_courier(tmp_path, "threaded"), "begin", lambda hold: said(hold.gdb("backtrace")))
    assert {"ask_for_parcel", "deliver"} <= set(frames(text)) and "main" not in frames(text), text


def test_gdb_finds_the_frames_of_a_static_program(tmp_path):
    _, text = held(record_courier(tmp_path, flags=["-static"]), "end", lambda hold: said(hold.gdb("backtrace")))
    assert frames(text)[-3:] == ["drop_parcel", "deliver", "main"], text


def test_gdb_can_run_from_sbegin_to_a_breakpoint_which_the_verdict_admits(courier):
    def debug(hold):
        return said(hold.gdb("break drop_parcel", "continue", "print body", "detach"))

    result, text = held(courier, "begin", debug)
    assert re.search(r'\$1 = .*"a parcel"', text), text
    assert result.verdict == "deviated" and kinds(result.deviations) == {"touched"}
    assert result.deciding.end_reproduced and condition_2(result.deciding).met is None


def test_what_a_shell_does_at_send_is_not_kept_as_the_attempts(courier, tmp_path):
    def look(hold):
        return said(hold.shell("pwd; cat parcel; echo forged > parcel; echo more > planted"))

    result, text = held(courier, "end", look, keep=tmp_path)
    assert text == f"/stage{courier.work}\na parcel" and result.verdict == "consistent"
    assert [path.read_bytes() for path in (tmp_path / "files").rglob("*") if path.is_file()] == [b"a parcel"]


def test_all_processes_stand_still_and_no_time_limit_runs(tmp_path):
    recording = Recording(tmp_path, "(while :; do :; done) & echo one > first; echo two > second; kill $!")
    recording.begin, recording.end = (recording.events("write", name)[0].id for name in ("first", "second"))
    states = "cat first second; for p in $HELD $(cat /proc/$HELD/task/*/children); do cut -d' ' -f3 /proc/$p/stat; done"
    _, text = held(recording, "begin", lambda hold: said(hold.shell(states)))
    assert text == "one\ncat: second: No such file or directory\nT\nT\n"
    result, _ = held(recording, "begin", lambda _: time.sleep(2.5), tools=False, timeout=2)
    assert result.verdict == "consistent" and "by-hand" in kinds(result.deciding.notes)


def test_the_analyst_can_stop_at_sbegin_and_has_no_tools_unasked(courier):
    def stop(hold):
        with pytest.raises(Error, match="not asked for"):
            hold.shell()
        hold.stop()

    result, _ = held(courier, "begin", stop, tools=False)
    assert result.verdict == "failed" and "stopped by the analyst" in result.deciding.cause.message
    with pytest.raises(ZeroDivisionError):
        held(courier, "end", lambda _: 1 / 0)


def test_the_tools_reach_nothing_of_the_analysts_but_what_is_exposed(courier, tmp_path):
    (tmp_path / "secret").write_text("secret")
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit" / "notes").write_text("exposed")
    with Site({}) as site, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(os.fspath(tmp_path / "kit" / "socket"))
        listener.listen()
        script = f"""
import glob, os, socket
print(open('{tmp_path}/kit/notes').read(), os.listdir('{tmp_path}'), os.listdir('{tmp_path}/kit'))
print(glob.glob('/proc/*/root{tmp_path}/secret'), socket.socket().connect_ex(('127.0.0.1', {site.port})))
print([os.access(path, os.W_OK) for path in ('/usr/bin', '/etc', '{tmp_path}/kit/notes', '/.c2sr/launcher')])
print(*[line.split()[1] for line in open('/proc/self/status') if line.startswith(('CapEff', 'CapBnd', 'Seccomp:'))])
print(sorted(os.listdir('/proc/self/fd')), 'DISPLAY' in os.environ)
"""
        run = f"{PYTHON} - <<'END'\n{script}END"
        _, text = held(courier, "end", lambda hold: said(hold.shell(run)), expose=[tmp_path / "kit"])
    assert not site.requests
    assert text.splitlines() == [
        "exposed ['kit'] ['notes']",
        "[] 111",
        "[False, False, False, False]",
        "0000000000080000 0000000000080000 2",
        "['0', '1', '2', '3'] False",
    ]


def test_the_target_can_neither_see_the_tools_nor_look_into_them(tmp_path):
    script = """import ctypes, os
os.write(os.open('first', os.O_WRONLY | os.O_CREAT), b'1')
if os.path.exists(status := '/.c2sr/proc/self/status'):
    debugger = next(int(line.split()[1]) for line in open(status) if 'TracerPid' in line)
    seen = [os.path.exists(path) for path in ('/stage', '/.c2sr/tools', f'/.c2sr/proc/{debugger}/root/usr')]
    print(debugger > 0, seen, ctypes.CDLL(None).ptrace(16, debugger, 0, 0), flush=True)
os.write(os.open('second', os.O_WRONLY | os.O_CREAT), b'2')
"""
    recording = Recording(tmp_path, [PYTHON, "-c", script])
    recording.begin, recording.end = (recording.events("write", name)[0].id for name in ("first", "second"))
    result, _ = held(recording, "begin", lambda hold: said(hold.gdb("continue")))
    assert result.stdout == b"True [False, False, False] -1\n"


def test_the_prompt_offers_a_shell_and_gdb_to_an_ordinary_user(courier):
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfile(courier.path, copy.name)
        os.chmod(copy.name, 0o644)
        words = "reconstruct", copy.name, "--begin", courier.begin, "--end", courier.end, "--attempts", 1, "--json"
        typed = b"shell\nprintf '\\033]0;title\\007%s\\n' $((6 * 7))\n"
        shell = c2sr(*words, "--hold", "begin", "--tools", stdin=typed, under=as_ordinary_user())
        gdb = c2sr(*words, "--gdb", stdin=b"print parcels + 1\n", under=as_ordinary_user())
    assert shell.returncode == 3 and b"\n42\n" in shell.stderr and b"\x1b" not in shell.stderr, shell.stderr
    assert [deviation["kind"] for deviation in json.loads(shell.stdout)["deviations"]] == ["touched"]
    assert gdb.returncode == 0 and b"drop_parcel" in gdb.stderr and b"= 42" in gdb.stderr, gdb.stderr.decode()


@pytest.mark.parametrize(
    "tool, expected", [("strace", b'"a parcel", 8) = 8'), ("valgrind", b"definitely lost: 5 bytes")]
)
def test_a_tool_in_the_runtimes_place_keeps_files_and_peers_but_no_verdict(courier, tmp_path, tool, expected):
    done = c2sr("reconstruct", courier.path, "--under", tool, "--keep", tmp_path)
    assert done.returncode == 3 and b"\nUNJUDGED" in done.stdout, done.stdout + done.stderr
    assert b"clocks" in done.stdout and b"unknown bytes" in done.stdout
    assert expected in re.sub(rb" +", b" ", done.stdout) and expected in re.sub(
        rb" +", b" ", (tmp_path / "tool-output").read_bytes()
    )
    assert Path(f"{tmp_path}/files{courier.work}/parcel").read_bytes() == b"a parcel"


def test_under_a_tool_the_target_reaches_nothing_of_the_analysts(tmp_path):
    (tmp_path / "secret").write_text("secret")
    recording = Recording(tmp_path, [PYTHON, "-c", "import os, socket; ''.encode('idna')"])
    with Site({}) as site:
        script = f"""import os, socket
print(socket.socket().connect_ex(('127.0.0.1', {site.port})), os.path.exists('/.c2sr/tools{tmp_path}/secret'))
print(os.access('/.c2sr/tools/usr/bin/strace', os.R_OK), os.access('/.c2sr/tools/usr/bin', os.W_OK))"""
        trace, under = api.Trace(recording.path), Interaction(under=["strace", "-e", "trace=connect"])
        result = trace.reconstruct(command=[PYTHON, "-c", script], interaction=under)
    assert result.stdout == b"111 False\nTrue False\n" and b"ECONNREFUSED" in result.tool_output and not site.requests


@pytest.mark.parametrize(
    "words, message",
    [
        (["--tools"], "opened at a hold"),
        (["--under", "rm -r"], "strace or valgrind"),
        (["--under", "strace", "--gdb"], "nothing can be held"),
        (["--under", "valgrind --tool=none-such"], "no tool none-such"),
        (["--gdb", "--expose", "/no/such"], "cannot expose /no/such"),
    ],
)
def test_what_cannot_work_is_refused_before_any_attempt(courier, words, message):
    done = c2sr("reconstruct", courier.path, *words)
    assert done.returncode == 2 and message in done.stderr.decode() and b"attempt 1" not in done.stderr
