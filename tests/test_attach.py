"""`record --pid` takes over a running process tree, and leaves it as it found it."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import c2sr
from c2sr.model.builder import build
from c2sr.trace.reader import Trace
from incidents import ENV, PYTHON, Site, compiled, kinds
from incidents import c2sr as run

SERVER = """if True:
    import os, signal, socket, sys, threading, time
    signal.signal(signal.SIGUSR1, lambda *_: print("handled", flush=True))
    listener, log = socket.create_server(("127.0.0.1", 0)), open("log", "ab", 0)
    log.write(b"early\\n")
    def serve(client):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGSYS])
        while request := client.recv(99):
            log.write(request), client.send(request.upper())
    print(listener.getsockname()[1], flush=True)
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()"""


@contextlib.contextmanager
def running(folder, *words):
    pipe = subprocess.PIPE
    with subprocess.Popen(words, cwd=folder, env=ENV, stdin=pipe, stdout=pipe, bufsize=0, process_group=0) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def attached(process, path, ends_by_itself=False):
    command = [sys.executable, "-m", "c2sr", "record", "-o", path, "--pid", str(process.pid)]
    with subprocess.Popen(command, env=ENV, stderr=subprocess.PIPE) as recorder:
        said = recorder.stderr.readline()
        assert b"recording process" in said
        try:
            yield
        finally:
            if not ends_by_itself:
                recorder.terminate()
        assert recorder.wait() == 0, recorder.stderr.read()


@pytest.fixture(autouse=True, scope="module")
def may_trace():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > (2 if os.geteuid() == 0 else 0):
        pytest.skip("Yama keeps this user from attaching to processes")


def state_of(pid):
    """But for SIGSYS, for which a process with several threads may keep a handler that passes it on."""
    texts = [(task / "status").read_text() for task in sorted(Path(f"/proc/{pid}/task").iterdir())]
    fields = (field for text in texts for field in re.findall(r"(?:Sig[BIC]..|TracerPid):\t(\w+)", text))
    lines = [int(field, 16) & ~(1 << signal.SIGSYS - 1) for field in fields]
    return lines, sorted(os.listdir(f"/proc/{pid}/fd")), "c2sr-ring" in Path(f"/proc/{pid}/maps").read_text()


def ask(client, request):
    client.send(request)
    assert client.recv(99) == request.upper()


def test_a_server_with_open_connections_twice(tmp_path):
    with running(tmp_path, PYTHON, "-c", SERVER) as server:
        port = int(server.stdout.readline())
        with socket.create_connection(("127.0.0.1", port)) as old:
            ask(old, b"before\n")
            untouched = state_of(server.pid)
            for name in ("one", "two"):
                with attached(server, tmp_path / name):
                    for _ in range(20):
                        ask(old, f"{name}\n".encode())
                    server.send_signal(signal.SIGUSR1)
                    assert server.stdout.readline() == b"handled\n"
                ask(old, b"between\n")
                assert state_of(server.pid) == untouched
            with attached(server, tmp_path / "new"), socket.create_connection(("127.0.0.1", port)) as new:
                ask(new, b"new\n")
                ask(new, b"again\n")
    trace, resource = c2sr.Trace(tmp_path / "two"), f"tcp:127.0.0.1:{port}"
    assert trace.cat(resource, direction="received") == b"two\n" * 20 and trace.cat("stdout") == b"handled\n"
    assert trace.cat("log").startswith(b"early\nbefore\n" + b"one\n" * 20 + b"between\ntwo\n")
    info, (process,) = trace.info(), trace.processes()
    assert (info.complete, kinds(info.gaps), info.calls) == (True, {"before", "stopped"}, info.events - 1)
    assert (process.pid, process.argv[:2], process.folder) == (server.pid, [PYTHON, "-c"], str(tmp_path))
    assert c2sr.Trace(tmp_path / "new").cat(resource, conversation=2, direction="received") == b"new\nagain\n"
    with pytest.raises(c2sr.Error, match="running before the recording"):
        trace.reconstruct()


@pytest.mark.parametrize("shell", ["dash", "busybox"])
def test_a_tree_reconstructs_from_a_later_execve(tmp_path, shell):
    image = Path(f"/bin/{shell}").read_bytes()
    (tmp_path / "sh").write_bytes(image)
    (tmp_path / "sh").chmod(0o755)
    script = "rm sh; { echo up; while read url; do /usr/bin/curl -s $url | /usr/bin/tee -a got; done; } | /bin/cat"
    with Site({"/stage": b"payload\n"}) as site, running(tmp_path, "./sh", "-c", script) as tree:
        tree.stdout.readline()
        with attached(tree, tmp_path / "t.c2sr", ends_by_itself=True):
            assert tree.communicate(f"{site.url}/stage\n".encode())[0] == b"payload\n"
    (tmp_path / "got").unlink()
    trace = c2sr.Trace(tmp_path / "t.c2sr")
    assert trace.cat("got") == trace.cat("stdout") == b"payload\n" and trace.cat("sh") == image
    assert kinds(trace.info().gaps) == {"before"} and [p.parent for p in trace.processes()[:3]] == [
        None,
        *[tree.pid] * 2,
    ]
    (curl,) = trace.events('call == execve and argv contains "curl"')
    assert trace.reconstruct(curl.id).verdict == trace.reconstruct().verdict == "consistent"


@pytest.mark.parametrize(
    "wait", ["c.usleep(1_500_000)", "c.poll(None, 0, 1500)", "c.epoll_wait(poll, b'x' * 99, 1, 1500)"]
)
def test_a_wait_is_not_cut_short(tmp_path, wait):
    script = "import ctypes, time; c = ctypes.CDLL(None); poll = c.epoll_create(1); start = time.time(); print()\n"
    with running(tmp_path, PYTHON, "-uc", script + f"print({wait}, time.time() - start >= 1.5); input()") as sleeper:
        sleeper.stdout.readline()
        with attached(sleeper, tmp_path / "t.c2sr"):
            pass
        assert sleeper.stdout.readline() == b"0 True\n"


def test_busy_threads_under_signals_keep_their_registers(tmp_path):
    program = compiled("hot.c", tmp_path, "-Wl,-z,now")
    with running(tmp_path, program, "until-eof") as busy:
        busy.stdout.readline()
        for round in range(3):
            with attached(busy, tmp_path / f"{round}.c2sr"):
                pass
        assert re.fullmatch(rb"wrong 0, strangers \d+, patched 0 0\n", busy.communicate()[0])


def test_from_python_and_of_a_stopped_process(tmp_path):
    with running(tmp_path, "sh", "-c", "echo; kill -STOP $$; echo woken > mark") as stopped:
        os.waitid(os.P_PID, stopped.pid, os.WSTOPPED)
        recorder = threading.Thread(target=c2sr.record_process, args=(stopped.pid, tmp_path / "t.c2sr"))
        recorder.start()
        while not (tmp_path / "t.c2sr").exists() or "c2sr-ring" not in Path(f"/proc/{stopped.pid}/maps").read_text():
            time.sleep(0.01)
        while "T (stopped)" not in Path(f"/proc/{stopped.pid}/status").read_text():
            time.sleep(0.01)
        assert not (tmp_path / "mark").exists()
        stopped.send_signal(signal.SIGCONT)
        recorder.join()
    assert c2sr.Trace(tmp_path / "t.c2sr").cat("mark") == b"woken\n"


def test_in_a_network_and_pids_of_its_own(tmp_path):
    script = "echo; read _; /bin/echo $$ > mark"
    with running(tmp_path, "unshare", "-rnpf", "--mount-proc", "sh", "-c", script) as contained:
        contained.stdout.readline()
        with attached(contained, tmp_path / "t.c2sr", ends_by_itself=True):
            name = re.search(r"c2sr-ring-(\w+)", Path(f"/proc/{contained.pid}/maps").read_text())[1]
            assert (door := Path(f"/tmp/.c2sr-{name}")).is_socket()
            contained.communicate(b"\n")
    assert c2sr.Trace(tmp_path / "t.c2sr").cat("mark") == b"1\n" and not door.exists()


def test_a_child_in_a_seccomp_sandbox_is_left_alone_and_named(tmp_path):
    strict = "import ctypes; c = ctypes.CDLL(None); c.prctl(22, 1); c.write(1, b'in', 2); c.read(0, bytes(9), 1);"
    with running(
        tmp_path, "sh", "-c", f"{PYTHON} -c \"{strict} c.write(1, b'alive', 5); c.syscall(60, 0)\"; :"
    ) as tree:
        tree.stdout.read(2)
        with attached(tree, tmp_path / "t.c2sr", ends_by_itself=True):
            assert tree.communicate(b"\n")[0] == b"alive"
    assert any("python3" in g.message and "seccomp" in g.message for g in build(Trace.open(tmp_path / "t.c2sr")).gaps)


def test_what_cannot_be_attached_gets_one_message_and_no_trace(tmp_path):
    def refusal(*words):
        done = run("record", "-o", "no.c2sr", *words, cwd=tmp_path)
        assert done.returncode == 125 and done.stderr.count(b"\n") == 1 and not (tmp_path / "no.c2sr").exists()
        return done.stderr.decode()

    assert "no process" in refusal("--pid", 1 << 23) and "no process" in refusal("--pid", -1)
    assert "not both" in refusal("--pid", 1 << 23, "--", "true")
    with running(tmp_path, "sh", "-c", "echo; read _; echo fine") as shell:
        shell.stdout.readline()
        with attached(shell, tmp_path / "t.c2sr"):
            assert "another c2sr records it" in refusal("--pid", shell.pid)
        assert shell.communicate(b"\n")[0] == b"fine\n"


def test_an_idle_process_survives_being_taken_again_and_again(tmp_path):
    with running(tmp_path, "bash", "-c", "echo; read line; echo $line") as shell:
        shell.stdout.readline()
        for round in range(3):
            with attached(shell, tmp_path / f"{round}.c2sr"):
                pass
        assert shell.communicate(b"alive\n")[0] == b"alive\n"


def test_a_process_that_is_still_in_its_loader(tmp_path):
    """A preloaded library that is a named pipe keeps it there."""
    os.mkfifo(tmp_path / "slow.so")
    with running(tmp_path, "env", "LD_PRELOAD=./slow.so", "/bin/echo", "loaded") as process:
        with open(tmp_path / "slow.so", "wb") as pipe, attached(process, tmp_path / "t.c2sr", ends_by_itself=True):
            pipe.close()
        assert process.stdout.read() == b"loaded\n"


def test_one_log_for_both_streams_and_a_mapping_from_before(tmp_path):
    (tmp_path / "m").write_bytes(b"OLD!")
    script = """if True:
        import mmap, os, time
        m = mmap.mmap(os.open("m", os.O_RDWR), 4)
        m[:] = b"OLD!"
        time.sleep(0.05), print(flush=True), os.dup2(os.open("log", 65), 1), os.dup2(1, 2), input()
        os.system("cat m > /dev/null")
        m[:] = b"NEW!"
        os.system("cat m; echo two >&2; echo three")"""
    with running(tmp_path, PYTHON, "-c", script) as process:
        process.stdout.read()
        with attached(process, tmp_path / "t.c2sr", ends_by_itself=True):
            process.communicate(b"\n")
    trace = c2sr.Trace(tmp_path / "t.c2sr")
    assert trace.cat("log") == b"NEW!two\nthree\n" and kinds(trace.info().gaps) == {"before", "mapping"}
    assert trace.reconstruct(next(trace.events('argv contains "three"')).id).verdict == "consistent"


def test_a_child_in_a_root_of_its_own_without_proc(tmp_path):
    (tmp_path / "jail").mkdir()
    shutil.copy("/bin/busybox", tmp_path / "jail/sh")
    script = "unshare -r --root=jail /sh -c 'exec 3> /early; echo; read _; echo one >&3; echo two > /late'; :"
    with running(tmp_path, "sh", "-c", script) as tree:
        tree.stdout.readline()
        with attached(tree, tmp_path / "t.c2sr", ends_by_itself=True):
            tree.communicate(b"\n")
    trace = c2sr.Trace(tmp_path / "t.c2sr")
    assert (trace.cat("jail/early"), trace.cat("jail/late"), trace.processes()[1].name) == (b"one\n", b"two\n", "sh")
