"""Programs that are hard to follow are recorded, or else run as usual and leave a gap that names them."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from c2sr.model.builder import build
from c2sr.trace.entries import OPEN_END
from c2sr.trace.reader import Trace
from incidents import CACHED, ENV, PYTHON, Site, compiled, kinds

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")


def natively(words, work):
    done = subprocess.run(words, cwd=work, env=ENV | CACHED, input=b"", capture_output=True)
    return done.returncode if done.returncode >= 0 else 128 - done.returncode, done.stdout, done.stderr


@pytest.fixture
def public():
    """A folder that any user can get to."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


def test_static_programs_from_a_shell_and_from_each_other(record, work):
    script = "busybox sh -c 'busybox wget -qO page $0/page; env -i /bin/busybox date; /bin/cat page' $URL; echo $?"
    with Site({"/page": b"fetched\n"}) as site:
        recording = record(script, env={**ENV, "URL": site.url})
    assert recording.stdout.endswith(b"fetched\n0\n") and recording.content("page").read() == b"fetched\n"
    assert recording.model.gaps == [] and recording.reconstruct().verdict == "consistent"


def test_a_static_program_finds_itself_as_it_would(record, work):
    script = "env; readlink /proc/self/exe; ls /proc/self/fd; grep -E 'Tracer|Sig[BI]' /proc/self/status; ./no; ./bad"
    shutil.copy(shutil.which("busybox"), work / "bad")
    os.truncate(work / "bad", 200)
    (work / "bad").chmod(0o644)
    status, *output = natively(["busybox", "sh", "-c", script], work)
    recording = record(["busybox", "sh", "-c", script], status=status)
    assert [recording.stdout, recording.stderr] == output and recording.model.gaps == []


def test_a_thread_starts_a_static_program_after_a_failed_try(record, work):
    shutil.copy(shutil.which("busybox"), work / "echo")
    script = """if True:
        import os, threading
        def start():
            try: os.execv("./echo", ["echo", "x" * 200_000])
            except OSError: os.execv("./echo", ["echo", "second"])
        threading.Thread(target=start).start()"""
    recording = record([PYTHON, "-c", script])
    assert recording.content("stdout").read() == recording.stdout == b"second\n" and recording.model.gaps == []


@pytest.mark.parametrize("program", ["busybox", "dash"])
def test_a_daemon_that_deletes_itself(record, work, program):
    image = Path(shutil.which(program)).read_bytes()
    (work / "sh").write_bytes(image)
    (work / "sh").chmod(0o755)
    daemon = "rm sh; exec 0<&- 1>&- 2>&-; (env -i /bin/sh -c 'sleep 0.1; echo alive > mark' &); sleep 0.1"
    recording = record(["setsid", "-f", "./sh", "-c", daemon])
    assert recording.content("sh").read() == image and recording.content("mark").read() == b"alive\n"
    assert recording.model.gaps == []


def test_a_program_that_runs_from_memory(record):
    script = "import os; os.write(fd := os.memfd_create('x'), open('/bin/busybox', 'rb').read());"
    recording = record([PYTHON, "-c", script + "os.execve(fd, ['echo', 'fileless'], {})"])
    assert recording.content("stdout").read() == b"fileless\n" and recording.model.gaps == []
    assert recording.content("/memfd:x").read() == Path("/bin/busybox").read_bytes()
    assert recording.reconstruct().verdict == "consistent"


def test_a_program_built_with_a_sanitizer_that_wants_to_be_loaded_first(record, work):
    recording = record([compiled("hostile.c", work, "-fsanitize=address")], env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert recording.content("out").read() == b"genuine" and recording.stderr == b""


def test_under_a_limit_on_the_address_space(record, work):
    allocate = f"{PYTHON} -uc 'bytearray(50 << 20); print(1); bytearray(400 << 20)' 2>&1 | tail -n 1"
    words = ["sh", "-c", f"ulimit -v 200000; ulimit -v; sh -c 'ulimit -Hv'; {allocate}; busybox echo static"]
    recording = record(words)
    assert recording.stdout == natively(words, work)[1] == b"200000\n200000\nMemoryError\nstatic\n"
    assert recording.content("stdout").read() == recording.stdout and recording.model.gaps == []


def test_in_namespaces_of_its_own(record, work):
    script = "echo $$ > pid; sh -c 'echo $$ >> pid'; busybox sh -c 'echo static >> pid'"
    recording = record(
        [
            "unshare",
            "--user",
            "--map-root-user",
            "--net",
            "-m",
            "--propagation=unchanged",
            "--pid",
            "--fork",
            "sh",
            "-c",
            script,
        ]
    )
    assert recording.content("pid").read() == (work / "pid").read_bytes() == b"1\n2\nstatic\n"
    outer, first, second, *_ = recording.model.processes
    assert (first.parent, second.parent, first.status, recording.model.gaps) == (outer, first, 0, [])


def test_in_a_root_of_its_own(record, work):
    (work / "jail/etc").mkdir(parents=True)
    (work / "jail/etc/passwd").write_text("the jail's\n")
    (work / "jail/link").symlink_to("/etc")
    shutil.copy(shutil.which("busybox"), work / "jail/sh")
    inside = ["/sh", "-c", "read line < /../link/passwd; echo $line > /copy"]
    recording = record(["unshare", "--user", "--map-root-user", "--root=jail", *inside])
    assert recording.content("jail/copy").read() == recording.content("jail/etc/passwd").read() == b"the jail's\n"
    assert recording.model.gaps == []


@as_root
def test_after_dropping_privileges(record, public):
    recording = record([*NOBODY, "sh", "-c", f"cd {public}; id -u > id; busybox id -u >> id"])
    assert recording.content(f"{public}/id").read() == b"65534\n65534\n"
    assert (recording.stderr, recording.model.gaps) == (b"", [])


@as_root
def test_another_user_cannot_read_what_root_logs(record):
    script = """if True:
        import ctypes, os
        def sees_it():
            start, end = next(line for line in open("/proc/self/maps") if "c2sr-store" in line).split()[0].split("-")
            return b"root's " + b"secret" in ctypes.string_at(int(start, 16), 40 << 20)
        os.write(2, b"root's " + b"secret"), print(sees_it()), os.setuid(65534), print(sees_it())"""
    recording = record([PYTHON, "-c", script])
    assert recording.content("stdout").read() == b"True\nFalse\n" and recording.model.gaps == []


@as_root
def test_a_set_uid_program_keeps_its_privileges_and_leaves_a_gap(record, work, public):
    if os.statvfs(public).f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("set-uid has no effect here")
    for name in ("id", "env"):
        os.chown(shutil.copy(f"/usr/bin/{name}", public), 65533, 65533)
        (public / name).chmod(0o4755)
    words = [*NOBODY, "sh", "-c", f"cd {public}; ./id -u; ./env; echo after"]
    recording = record(words)
    assert recording.stdout == natively(words, work)[1] and recording.stdout.startswith(b"65533\n")
    assert [gap.message.split()[0] for gap in recording.model.gaps if "set-uid" in gap.message] == ["./id", "./env"]
    assert recording.content("stdout").read() == b"after\n"


@pytest.mark.parametrize(("flag", "said"), [("-m32", "it is a 32-bit program"), ("-m64", "made a 32-bit system call")])
def test_32_bit_calls_run_as_usual_and_leave_a_gap(record, work, flag, said):
    image = compiled("old.c", work, flag, "-static", "-nostdlib", "-fno-pie", "-no-pie").read_bytes()
    status, printed, _ = natively(["sh", "-c", "./old; echo $?"], work)
    if printed != b"32 bits\n3\n":
        pytest.skip("this kernel takes no 32-bit calls")
    recording = record("./old; echo $?; rm old", status=status)
    (gap,) = recording.model.gaps
    assert recording.stdout == printed and recording.content("old").read() == image
    assert said in gap.message and "old" in gap.message and gap.last < recording.events("unlinkat")[0].id


def test_a_program_that_switches_the_runtime_off(record, work):
    recording = record([compiled("hostile.c", work), "unwatched"])
    (gap,) = recording.model.gaps
    assert (recording.stdout, gap.kind) == (b"unseen\n", "switched-off") and gap.message.startswith("hostile ")


def test_one_recording_within_another(record, work):
    recording = record([sys.executable, "-m", "c2sr", "record", "-o", "inner.c2sr", "--", "echo", "inner"])
    inner = build(Trace.open(work / "inner.c2sr"))
    assert (recording.stdout, inner.gaps, inner.events[-1].call.name) == (b"inner\n", [], "exit_group")
    assert any("another c2sr" in gap.message for gap in recording.model.gaps)


@pytest.mark.parametrize("entering", [False, True], ids=["by default", "entering"])
@pytest.mark.parametrize("mode", ["tight", "broker", "loose", "strict"])
def test_a_programs_own_seccomp_sandbox_holds(record, work, mode, entering):
    words = [compiled("filtered.c", work), mode]
    status, printed, _ = natively(words, work)
    assert status == (159 if mode == "tight" else 0) and b"entered 0" in printed
    recording = record(words, status=status, flags=["--enter-sandboxes"] * entering)
    assert recording.stdout == printed
    if mode == "loose" or (entering and mode != "strict"):
        assert recording.content("stdout").read() == printed and recording.model.gaps == []
        assert recording.content("out").read() == (work / "out").read_bytes()
    else:
        assert kinds(recording.model.gaps) == {"seccomp"} and not recording.events(holding=b"inside")


def test_a_program_that_checks_for_a_debugger_finds_none_and_is_still_recorded(record, work):
    script = "import ctypes; print([ctypes.CDLL(None).ptrace(0, 0, 0, 0) for _ in range(2)])"
    recording = record([PYTHON, "-c", script])
    assert recording.content("stdout").read() == b"[0, -1]\n" and recording.model.gaps == []
    assert recording.reconstruct().verdict == "consistent"


def test_a_tracers_child_is_let_go_and_its_many_calls_leave_few_gaps(record, work):
    script = """if True:
        import ctypes, os
        c = ctypes.CDLL(None)
        if (child := os.fork()) == 0:
            c.ptrace(0, 0, 0, 0), os.execv("/bin/echo", ["echo", "traced"])
        signals = set()
        while os.WIFSTOPPED(status := os.wait()[1]):
            signals.add(os.WSTOPSIG(status)), c.ptrace(24, child, 0, 0)
        print(signals)"""
    recording = record([PYTHON, "-c", script])
    assert recording.stdout == b"traced\n{5}\n"
    assert sorted(gap.kind for gap in recording.model.gaps) == ["program", "unsupported"]


def test_a_program_that_finds_the_vdso_by_itself(record, work):
    words = ["sh", "-c", "/lib64/ld-linux-x86-64.so.2 --list /bin/true | cut -d'(' -f1; busybox date > date"]
    recording = record(words)
    assert recording.stdout == natively(words, work)[1] and b"vdso" in recording.stdout
    assert any(event.image.name == "busybox" for event in recording.events(resource="clock:realtime"))


def test_more_threads_than_channels_run_on_and_leave_a_gap(record):
    script = "import threading as t; t.stack_size(1 << 18); all = t.Barrier(1100)\n"
    recording = record([PYTHON, "-c", script + "[t.Thread(target=all.wait).start() for _ in range(1100)]; print(1)"])
    assert recording.stdout == b"1\n" and kinds(recording.model.gaps) == {"thread"}


def test_the_gap_of_a_program_that_leaves_a_daemon_does_not_end_with_it(record):
    script = "import ctypes, os, time; ctypes.CDLL(None).prctl(59, 0, 0, 0, 0); os.fork() or time.sleep(0.1)"
    recording = record(f"{PYTHON} -c '{script}'; echo after > note")
    assert [gap.last for gap in recording.model.gaps] == [OPEN_END]
