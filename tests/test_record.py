"""The recorder sees everything that a program does, and changes none of it."""

import os
import random
import signal
import stat
import subprocess
import sys

import pytest

from c2sr.model.builder import build
from c2sr.syscalls.table import MAX_NUMBER, SYSCALLS
from c2sr.trace.reader import Trace
from incidents import ENV, PYTHON, c2sr, compiled, kinds


def test_each_call_has_one_row():
    assert len({call.number for call in SYSCALLS}) == len({call.name for call in SYSCALLS}) == len(SYSCALLS)
    assert all(call.number < MAX_NUMBER and len(call.arguments) <= 6 for call in SYSCALLS)


def test_the_first_event_is_the_commands_execve(record):
    recording = record(["echo", "a b", "c"], env=ENV)
    first = recording.model.events[0]
    assert (first.call.name, first.result, first.image.argv) == ("execve", 0, [b"echo", b"a b", b"c"])
    assert sorted(first.image.env) == sorted(f"{name}={value}".encode() for name, value in ENV.items())
    assert stat.S_IMODE(recording.path.stat().st_mode) == 0o600
    assert (recording.trace.flaw, recording.model.gaps) == ("", [])


def test_signals_threads_and_bad_pointers_behave_as_without_it(record, work):
    program = compiled("signals.c", work)
    native = subprocess.run([program], cwd=work, input=b"", capture_output=True, check=True).stdout
    recording = record([program])
    assert recording.stdout == native and b"restarted: 1" in native
    assert len(recording.events("write", "storm")) == 5000
    assert recording.content("storm").read() == (work / "storm").read_bytes()


def test_bytes_of_vectored_message_and_in_kernel_calls(record, work):
    (work / "source").write_bytes(b"0123456789")
    recording = record([compiled("messages.c", work)])
    assert recording.content("copy").read() == (work / "copy").read_bytes() == b"012345\0\0\0\x00234XYZ"
    assert recording.content("stdout").read() == recording.stdout == b"234XYZ raw"
    assert recording.events("copy_file_range")[0].source.name == recording.name("source")
    assert [m.data.read() for m in recording.events("sendmmsg")[0].messages] == [b"one", b"two"]
    assert recording.content("pipe:1", conversation=2, sent=False).read() == b"onetwo", "a peek counts once"
    assert recording.reconstruct().verdict == "consistent"


@pytest.mark.parametrize("env", [ENV, {**ENV, "LD_PRELOAD": "libm.so.6"}, {"PATH": "/usr/bin"}])
def test_the_program_sees_its_own_environment_and_descriptors(record, work, env):
    script = "env; env -i /usr/bin/env; ls /proc/self/fd; grep Sig[BI] /proc/self/status"
    native = subprocess.run(["sh", "-c", script], cwd=work, env=env, input=b"", capture_output=True).stdout
    recording = record(script, env=env)
    assert recording.stdout == native
    assert [event.result for event in recording.events("execve")] == [0] * 6


def test_clocks_are_seen_although_they_never_enter_the_kernel(record):
    script = "import ctypes, time; c = ctypes.CDLL(None); print(time.time_ns(), c.time(None))"
    recording = record([PYTHON, "-c", script])
    fine, coarse = map(int, recording.stdout.split())
    zones = recording.model.resource("clock:realtime").zones
    assert [(z.event.call.name, z.value) for z in zones[-2:]] == [("clock_gettime", fine), ("time", coarse * 10**9)]


def test_more_than_the_ring_holds_arrives_whole(record):
    data = random.Random(1).randbytes(3_000_000)
    recording = record([PYTHON, "-c", "import sys, os; os.write(1, sys.stdin.buffer.read())"], stdin=data)
    assert recording.content("stdin").read() == recording.content("stdout").read() == data


@pytest.mark.parametrize("redirect", [">> log", ""], ids=["own descriptors", "one shared descriptor"])
def test_concurrent_writers_are_logged_in_the_order_of_the_file(record, work, redirect):
    script = f"exec > log; for w in a b c; do (for i in $(seq 300); do echo $w$i {redirect}; done) & done; wait"
    assert record(script).content("log").read() == (work / "log").read_bytes()


def test_threads_are_followed(record):
    script = "import os, threading as t; [t.Thread(target=os.write, args=(1, b'x')).start() for _ in range(40)]"
    writes = record([PYTHON, "-c", script]).events("write", "stdout")
    assert len({event.thread for event in writes}) == 40 and len({event.process for event in writes}) == 1


def test_what_outlives_the_command_is_recorded_too(record):
    assert record("(sleep 0.2; echo late > late) > /dev/null 2>&1 &").content("late").read() == b"late\n"


@pytest.mark.parametrize(("script", "status"), [("exit 42", 42), ("echo last > f; kill -9 $$", 137)])
def test_it_exits_as_the_command_did(record, script, status):
    recording = record(script, status=status)
    assert (recording.model.processes[0].status, recording.trace.flaw) == (status, "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_is_passed_on_and_the_trace_sealed(tmp_path, number):
    command = [sys.executable, "-m", "c2sr", "record", "-o", "t.c2sr", "--", "sh", "-c", "echo up; exec sleep 60"]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True, preexec_fn=restore
    ) as recorder:
        recorder.stdout.readline()
        recorder.send_signal(number)
    trace = Trace.open(tmp_path / "t.c2sr")
    assert (recorder.returncode, trace.flaw, build(trace).processes[0].signal) == (128 + number, "", number)


def test_a_program_that_overwrites_the_ring_cannot_hide_that(record, work):
    recording = record([compiled("hostile.c", work), "scribble"])
    assert recording.trace.flaw == "" and "overwritten" in kinds(recording.model.gaps)


def test_recording_imports_neither_qt_nor_numpy(tmp_path):
    done = c2sr("record", "-o", tmp_path / "t.c2sr", "--", "true", env={**ENV, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition(b"|")[2].strip().partition(b".")[0] for line in done.stderr.splitlines()}
    assert b"zstandard" in imported and not imported & {b"PySide6", b"pyqtgraph", b"numpy"}


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["-o", "t.c2sr", "--", "no-such-command"], 127, "no-such-command: no such command"),
        (["-o", "t.c2sr", "--", "./plain"], 126, "not an executable"),
        (["-o", "t.c2sr", "--", "./garbage"], 126, "Exec format error"),
        (["-o", "plain", "--", "true"], 125, "--force"),
        (["-o", "nowhere/t.c2sr", "--", "true"], 125, "No such file"),
        (["-o", "t.c2sr"], 125, "COMMAND"),
    ],
)
def test_its_own_errors_leave_nothing_behind(tmp_path, words, status, said):
    (tmp_path / "plain").write_text("kept")
    (tmp_path / "garbage").write_bytes(b"\0\1")
    (tmp_path / "garbage").chmod(0o755)
    done = c2sr("record", *words, cwd=tmp_path)
    assert done.returncode == status and said in done.stderr.decode() and done.stderr.count(b"\n") == 1
    assert sorted(os.listdir(tmp_path)) == ["garbage", "plain"] and (tmp_path / "plain").read_text() == "kept"


def test_on_a_terminal_it_says_that_it_does_not_contain_the_program(tmp_path):
    ours, theirs = os.openpty()
    with open(ours, "rb", 0) as screen, open(theirs, "wb", 0) as terminal:
        command = [sys.executable, "-m", "c2sr", "record", "-o", "t.c2sr", "--", "true"]
        subprocess.run(command, cwd=tmp_path, env=ENV, stderr=terminal, check=True)
        terminal.write(b"\n")
        assert b"does not contain the program" in screen.read(200)
