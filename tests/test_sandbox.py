"""A hostile target reaches nothing of the analyst's, and leaves nothing behind."""

import errno
import gc
import os
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest

from c2sr.errors import Cancelled, Error
from c2sr.reconstruct.projection import Projection
from c2sr.reconstruct.scene import choose_scene
from c2sr.reconstruct.script import Script
from c2sr.reconstruct.search import reconstruct
from c2sr.reconstruct.supervisor import Setting, run_attempt
from c2sr.sandbox.holder import Caps
from c2sr.trace.entries import Ending
from incidents import ENV, PYTHON, Recording, Site, as_ordinary_user, c2sr, compiled

MARK = f"c2sr-test-{os.getpid()}"
# A target need not play along with the runtime. This is the sandbox alone.
UNWATCHED = "import ctypes, os, socket, sys, time\nassert ctypes.CDLL(None).prctl(59, 0, 0, 0, 0) == 0\n"


@pytest.fixture(scope="module")
def toolbox(tmp_path_factory):
    """A recording that holds the programs which the hostile commands need."""
    folder = tmp_path_factory.mktemp("toolbox")
    compiled("hostile.c", folder)
    script = f'{PYTHON} -c \'import ctypes, os, socket, sys, time; "".encode("idna")\'; sleep 0; ../hostile'
    return Recording(folder, script)


def python(toolbox, script, **options):
    return toolbox.reconstruct(PYTHON, "-uc", script, attempts=1, **options)


def processes_with(mark):
    def command_line(entry):
        try:
            return (entry / "cmdline").read_bytes()
        except OSError:
            return b""

    return [entry.name for entry in Path("/proc").glob("[0-9]*") if mark.encode() in command_line(entry)]


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@pytest.mark.parametrize("prelude", ["import socket\n", UNWATCHED], ids=["watched", "unwatched"])
def test_it_reaches_no_server_of_the_analysts(toolbox, prelude):
    with Site({}) as site, socket.socket(socket.AF_UNIX) as abstract, socket.socket(type=socket.SOCK_DGRAM) as udp:
        abstract.bind(f"\0{MARK}")
        abstract.listen()
        udp.bind(("127.0.0.1", 0))
        script = f"socket.socket(type=2).sendto(b'x', {udp.getsockname()})\n"
        script += (
            f"print(socket.socket().connect_ex(('127.0.0.1', {site.port})), socket.socket(1).connect_ex('\\0{MARK}'))"
        )
        assert python(toolbox, prelude + script).stdout.split() == [b"%d" % errno.ECONNREFUSED] * 2
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)
    assert site.requests == []


def test_it_neither_reads_nor_changes_a_host_file(toolbox):
    with tempfile.TemporaryDirectory() as folder:
        secret = Path(folder, "secret")
        secret.write_text("the analyst's")
        secret.parent.chmod(0o777)
        secret.chmod(0o666)
        ways = ["", "/..", "/proc/self/root", "/proc/self/cwd/../../../../../..", "/.c2sr/proc/1/root"]
        script = f"print([os.path.exists(way + '{secret}') for way in {ways}])\n"
        script += f"os.makedirs('{folder}'); open('{secret}', 'w').write('changed')"
        assert python(toolbox, UNWATCHED + script).stdout == b"%r\n" % ([False] * len(ways))
        assert secret.read_text() == "the analyst's"


def test_it_gets_no_descriptor_variable_or_process_of_the_analysts(toolbox, monkeypatch):
    monkeypatch.setenv("ANALYSTS_TOKEN", "secret")
    script = "print(os.listdir('/proc/self/fd'), 'ANALYSTS_TOKEN' in os.environ, os.listdir('/.c2sr/proc').count('1'))"
    assert python(toolbox, UNWATCHED + script).stdout == b"['0', '1', '2', '3'] False 0\n"


@pytest.mark.parametrize(
    ("what", "number"),
    [
        ("userns", errno.ENOSPC),
        ("mount", errno.EPERM),
        ("keyring", errno.ENOSYS),
        ("vsock", errno.EAFNOSUPPORT),
        ("holder", errno.ENOENT),
    ],
)
def test_what_is_denied(toolbox, what, number):
    assert toolbox.reconstruct("../hostile", "try", what, attempts=1).stdout == b"%d\n" % number


def open_descriptors():
    gc.collect()  # a result holds its attempts' traces open until it is collected
    return set(os.listdir("/proc/self/fd"))


def test_nothing_outlives_the_attempt(toolbox):
    mounts, descriptors = Path("/proc/self/mountinfo").read_text(), open_descriptors()
    script = f"# {MARK}\nif os.fork() == 0:\n os.setsid(); os.fork(); print('away'); time.sleep(600)\ntime.sleep(0.2)"
    assert b"away" in python(toolbox, UNWATCHED + script).stdout
    assert processes_with(MARK) == [] and Path("/proc/self/mountinfo").read_text() == mounts
    assert open_descriptors() <= descriptors


def test_cancelling_stops_it(toolbox):
    cancel = threading.Event()
    threading.Thread(target=lambda: eventually(lambda: processes_with(MARK)) and cancel.set()).start()
    with pytest.raises(Cancelled):
        reconstruct(
            choose_scene(toolbox.model, command=[b"sh", b"-c", b"while :; do :; done", MARK.encode()]), cancel=cancel
        )
    assert processes_with(MARK) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_killing_c2sr_leaves_nothing(toolbox, tmp_path, number):
    target = f"exec sh -c 'while :; do :; done' {MARK}-$((6 * 7))"
    command = [sys.executable, "-m", "c2sr", "reconstruct", toolbox.path, "--", "sh", "-c", target]
    with subprocess.Popen(command, env={**ENV, "TMPDIR": str(tmp_path)}, stderr=subprocess.PIPE) as supervisor:
        assert eventually(lambda: processes_with(f"{MARK}-42"))
        supervisor.send_signal(number)
        assert b"Traceback" not in supervisor.stderr.read()
    assert eventually(lambda: not processes_with(MARK)) and os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("script", "stopped", "printed"),
    [
        ("x = bytearray(b'x') * (150 << 20); time.sleep(60)", "of memory", b""),
        ("while True: pass", "time limit", b""),
        ("try: open('f', 'wb', 0).writelines([bytes(1 << 20)] * 99)\nexcept OSError as e: sys.exit(e.errno)", "", 28),
    ],
    ids=["memory", "time", "disk"],
)
def test_caps(toolbox, script, stopped, printed):
    plan = Script(choose_scene(toolbox.model, command=[PYTHON.encode(), b"-c", (UNWATCHED + script).encode()]))
    setting = Setting(plan, 2 if stopped == "time limit" else 60, Caps(memory=120 << 20, disk=8 << 20))
    (ending,) = run_attempt(setting, Projection(plan, "order", {})).of_type(Ending)
    assert stopped in ending.stopped and ending.status == (printed or 0)


def test_the_number_of_processes_is_capped(toolbox):
    script = "for n in range(100):\n try: os.fork() or time.sleep(60)\n except OSError: os._exit(n)\ntime.sleep(60)"
    plan = Script(choose_scene(toolbox.model, command=[PYTHON.encode(), b"-c", (UNWATCHED + script).encode()]))
    (ending,) = run_attempt(Setting(plan, 3, Caps(processes=20)), Projection(plan, "order", {})).of_type(Ending)
    assert 0 < ending.status <= 20 or "processes" in ending.stopped


def test_what_it_leaves_cannot_harm_keep(toolbox, tmp_path):
    victim = tmp_path / "victim"
    victim.mkdir()
    (victim / "file").write_text("the analyst's")
    script = f"""
import os, socket
os.symlink('{victim}/file', 'link'); os.mkfifo('pipe'); socket.socket(1).bind('socket')
os.mkdir('folder'); open('folder/file', 'w').write('planted'); os.rename('folder', 'was')
os.symlink('{victim}', 'folder')
open('huge', 'w').truncate(1 << 40)
open('program', 'w').write('#!/bin/sh'); os.chmod('program', 0o6777)
os.mkdir('shut'); open('shut/in', 'w').write('shut in'); os.chmod('shut/in', 0); os.chmod('shut', 0)
for _ in range(300): os.mkdir('d'); os.chdir('d')
"""
    result = python(toolbox, script, keep=str(tmp_path / "kept"))
    modes = {path: path.lstat().st_mode for path in (tmp_path / "kept").rglob("*")}
    assert all(stat.S_ISDIR(mode) or mode == stat.S_IFREG | 0o600 for mode in modes.values())
    assert {"program", "in", "file"} <= {path.name for path in modes}
    assert sum(path.stat().st_size for path in modes) < 100e6
    assert {Path(line.split()[0]).name for line in result.not_kept} == {"link", "pipe", "socket", "folder", "huge", "d"}
    assert os.listdir(victim) == ["file"] and (victim / "file").read_text() == "the analyst's"


def test_keep_replaces_only_when_forced(toolbox, tmp_path):
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "stdout").symlink_to("precious")
    with pytest.raises(Error, match="--force"):
        python(toolbox, "print(1)", keep=str(tmp_path))
    python(toolbox, "print(1)", keep=str(tmp_path), force=True)
    assert ((tmp_path / "precious").read_text(), (tmp_path / "stdout").read_text()) == ("kept", "1\n")


def test_a_target_that_overwrites_the_ring_only_fails(toolbox):
    assert toolbox.reconstruct("../hostile", "scribble", attempts=1, timeout=2).verdict == "failed"


def test_an_ordinary_user_records_and_reconstructs():
    under = as_ordinary_user()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        with Site({"/a": b"page"}) as site:
            script = f"id -u; curl -s {site.url}/a > f; cat f; chmod 0 f; cat f; true"
            printed = c2sr("record", "-o", "t.c2sr", "sh", "-c", script, cwd=folder, under=under).stdout
        done = c2sr("reconstruct", "t.c2sr", "--keep", "kept", cwd=folder, under=under)
        assert done.returncode == 0, done.stdout + done.stderr
        assert Path(folder, "kept/stdout").read_bytes() == printed and not printed.startswith(b"0")


@pytest.mark.parametrize(("words", "status"), [(["reconstruct", "TRACE"], 2), (["doctor"], 1)])
def test_without_user_namespaces_nothing_runs(toolbox, words, status):
    under = ["unshare", "-r", "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"', "sh"]
    done = c2sr(*(toolbox.path if word == "TRACE" else word for word in words), under=under)
    said = (done.stdout + done.stderr).decode()
    assert done.returncode == status and "user namespaces" in said and "Traceback" not in said
    assert ("c2sr doctor" if status == 2 else "sysctl user.max_user_namespaces") in said
