"""Whatever dies or fills up, the program carries on, and the trace opens and says how far it goes."""

import hashlib
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import c2sr
from c2sr.model.builder import build
from c2sr.trace.reader import Trace
from incidents import ENV, PYTHON, kinds
from incidents import c2sr as run

NOISY = "import os, random; [os.write(null, random.randbytes(20_000)) for null in [os.open('/dev/null', 1)] * 500]"
WRITER = """if True:
    import os, sys
    fd = os.open("log", os.O_WRONLY | os.O_CREAT | int(sys.argv[1]))
    for number in range(10**6):
        os.write(fd, b"%d" % number * 99)
        if number == 50: print(flush=True)"""


def recording(folder, *words):
    command = [sys.executable, "-m", "c2sr", "record", "-o", "t.c2sr", *words]
    return subprocess.Popen(command, cwd=folder, env=ENV, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def until_it_holds(path, data):
    while not any(c2sr.Trace(path).events(f'data contains "{data}"')):
        time.sleep(0.05)


@pytest.mark.parametrize("flags", [0, os.O_APPEND], ids=["plain", "appending"])
def test_sigkill_loses_no_write(record, work, flags):
    """The kill mostly lands inside a write, so some of these go through the announced call."""
    killer = """if True:
        import os, subprocess, sys
        for round in range(8):
            os.mkdir(str(round))
            writer = subprocess.Popen([sys.executable, "-Sc", *sys.argv[1:]], cwd=str(round), stdout=subprocess.PIPE)
            writer.stdout.readline(), writer.kill(), writer.wait()
            os.link(f"{round}/log", f"{round}/kept"), os.unlink(f"{round}/log")"""
    found = record([PYTHON, "-c", killer, WRITER, flags])
    for round in range(8):
        assert found.content(f"{round}/log").read() == (work / f"{round}/kept").read_bytes()
    assert found.model.gaps == []


def test_a_write_that_is_cut_short_by_death_is_read_back_from_the_file(record, work):
    script = """if True:
        import os, resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL), resource.setrlimit(resource.RLIMIT_FSIZE, (4, 4))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        fd = os.open("f", os.O_WRONLY | os.O_CREAT)
        os.write(fd, b"kept"), os.write(fd, b"never")"""
    found = record([PYTHON, "-c", script], status=128 + signal.SIGXFSZ)
    last = found.events("write", "f")[-1]
    assert (last.result, last.data.read(), found.content("f").read(), found.model.gaps) == (None, b"never", b"kept", [])


def test_a_send_in_which_the_program_was_killed_is_shown_with_its_bytes_and_a_gap(tmp_path):
    script = "import os; os.write(1, b'%d\\n' % os.getpid()); os.write(1, b'last words' * 100_000)"
    with recording(tmp_path, "--", PYTHON, "-c", script) as recorder:
        pid = int(recorder.stdout.readline())
        recorder.stdout.read(10)
        os.kill(pid, signal.SIGKILL)
        recorder.wait()
    model = build(Trace.open(tmp_path / "t.c2sr"))
    last = model.events[-1]
    assert (last.call.name, last.result, last.data.size, last.data.head(10)) == ("write", None, 10**6, b"last words")
    assert [(gap.kind, gap.first) for gap in model.gaps] == [("killed", last.id)]


def test_a_writer_that_sigpipe_ends_leaves_no_gap(record):
    found = record("yes | head -n 1")
    assert found.model.gaps == [] and found.reconstruct().verdict == "consistent"


def test_it_opens_while_it_is_written_and_after_the_collector_has_died(tmp_path):
    script = f'echo first; read _; {PYTHON} -c "{NOISY}"; busybox env; grep SigCgt /proc/$$/status'
    native = subprocess.run(["sh", "-c", script], cwd=tmp_path, env=ENV, input=b"\n", capture_output=True).stdout
    with recording(tmp_path, "--", "sh", "-c", script) as recorder:
        printed = recorder.stdout.readline()
        until_it_holds(tmp_path / "t.c2sr", "first")
        assert "still running" in c2sr.Trace(tmp_path / "t.c2sr").flaw
        recorder.kill()
        recorder.wait()
        recorder.stdin.close()
        assert printed + recorder.stdout.read() == native
    info = c2sr.Trace(tmp_path / "t.c2sr").info()
    assert not info.complete and kinds(info.gaps) == {"incomplete"}


def test_a_program_that_waits_for_a_collector_goes_on_when_that_dies(tmp_path):
    with recording(tmp_path, "--", PYTHON, "-uc", f"print(); input(); print(); {NOISY}; print('done')") as recorder:
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGSTOP)
        recorder.stdin.write(b"\n"), recorder.stdin.flush(), recorder.stdout.readline()
        time.sleep(0.1)
        recorder.kill()
        assert recorder.stdout.read() == b"done\n"


def test_a_full_disk(tmp_path):
    """In a mount namespace of its own, on a file system of 8 MB."""
    record = f"{sys.executable} -m c2sr record -o small/t.c2sr -- {PYTHON} -c \"{NOISY}; print('done')\""
    script = f"mkdir small; mount -t tmpfs -o size=8m none small; {record}; echo $?; cp small/t.c2sr ."
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, env=ENV, capture_output=True)
    assert done.stdout == b"done\n125\n" and b"No space left on device" in done.stderr
    info = c2sr.Trace(tmp_path / "t.c2sr").info()
    assert not info.complete and info.events > 100 and any("No space left" in gap.message for gap in info.gaps)


@pytest.mark.parametrize(("size", "limit"), [("100k", 100_000), ("7MiB", 7 << 20)])
def test_max_size_ends_the_recording_and_not_the_program(record, size, limit):
    found = record([PYTHON, "-c", f"{NOISY}; print('done'); exit(3)"], status=3, flags=["--max-size", size])
    (gap,) = (gap for gap in found.model.gaps if gap.kind == "stopped")
    assert (found.stdout, found.trace.flaw) == (b"done\n", "") and found.path.stat().st_size <= limit
    assert "reached its limit" in gap.message and gap.message.encode() in found.stderr
    assert run("verify", found.path).returncode == 0
    assert all(event.data.complete for event in found.model.events if event.data and event.id < gap.first)
    assert limit < 10**6 or len(found.events("write")) > 10


def test_the_cache_of_compressed_files_is_used_and_not_believed(record, tmp_path):
    env = {**ENV, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    (tmp_path / "work").mkdir()
    (tmp_path / "work/private").write_bytes(secret := random.Random(0).randbytes(500_000))
    (tmp_path / "work/private").chmod(0o600)
    record("bash -c 'cat private > /dev/null'", env=env)
    program = Path("/bin/bash").read_bytes()
    cached = {path.name: path for path in (tmp_path / "cache/c2sr/chunks").iterdir()}
    entry = cached.pop(hashlib.sha256(program).hexdigest())
    assert hashlib.sha256(secret).hexdigest() not in cached
    kept = {path: path.stat().st_mtime_ns for path in cached.values()}
    entry.write_bytes(next(iter(cached.values())).read_bytes())
    assert record("bash -c true", env=env).content("/usr/bin/bash").read() == program
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


def test_a_trace_that_the_program_deletes_is_put_back(tmp_path):
    done = run("record", "-o", "t.c2sr", "--", "sh", "-c", "rm ./*; echo gone", cwd=tmp_path)
    assert b"was deleted" in done.stderr and c2sr.Trace(tmp_path / "t.c2sr").cat("stdout") == b"gone\n"


def test_a_reader_sees_the_end_when_the_command_closes_its_output(tmp_path):
    with recording(tmp_path, "--", "sh", "-c", "echo all; exec >&-; read _") as recorder:
        assert recorder.stdout.read() == b"all\n"
