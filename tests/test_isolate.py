"""`record --isolate` runs a suspect as it expects, gives it nothing of the analyst's, and leaves only the trace."""

import errno
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from c2sr.model.builder import build
from c2sr.trace.reader import Trace
from incidents import ENV, PYTHON, Recording, Site, as_ordinary_user, c2sr, compiled
from test_sandbox import UNWATCHED, eventually, processes_with

MARK = f"c2sr-isolate-{os.getpid()}"
RECORD = ["record", "--isolate", "--force", "-o"]
ERRNO = "def errno_of(f, *a):\n try: f(*a)\n except OSError as e: return e.errno\n"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can read more than its target")


class Isolated(Recording):
    def __init__(self, work, command, *options, status=0, **how):
        self.work, self.path = work, work.parent / "incident.c2sr"
        words = ["sh", "-c", command] if isinstance(command, str) else command
        done = c2sr(*RECORD, self.path, *options, "--", *words, cwd=work, **how)
        assert done.returncode == status, done.stderr
        self.stdout, self.stderr = done.stdout, done.stderr
        self.trace = Trace.open(self.path)
        self.model = build(self.trace)


def started(work, script, under=(), **how):
    command = [*under, sys.executable, "-m", "c2sr", *RECORD, work.parent / "t.c2sr", "--", "sh", "-c", script]
    how = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "env": ENV, **how}
    return subprocess.Popen(command, cwd=work, **how)


def in_own_usr(script):
    """In a mount namespace of the test's own, where /usr/local is an empty folder that `script` fills."""
    unshare = ["unshare", "-m"] if os.geteuid() == 0 else ["unshare", "-rm"]
    return [*unshare, "sh", "-ec", f'mount -t tmpfs -o mode=755 test /usr/local; {script}; exec "$@"', "sh"]


def test_a_dropper_runs_and_only_its_trace_is_left(work):
    script = f"""#!/bin/sh
ls -A; read word; echo "$word" > "$HOME/.rc"; echo warning >&2
printf '#!/bin/sh\\necho second stage' > /tmp/{MARK}; chmod +x /tmp/{MARK}; /tmp/{MARK}
for folder in . /var/tmp /dev/shm; do echo x > $folder/{MARK}; done
echo >> "$0"; rm "$0" /tmp/{MARK}; exit 7
"""
    (work / "suspect").write_text(script)
    (work / "suspect").chmod(0o700)
    (work / "notes").write_text("the analyst's")
    run = Isolated(work, ["./suspect"], stdin=b"typed\n", status=7)
    assert (run.stdout, run.stderr) == (b"suspect\nsecond stage\n", b"warning\n")
    assert sorted(os.listdir(work)) == ["notes", "suspect"] and (work / "suspect").read_text() == script
    assert not any(Path(folder, MARK).exists() for folder in ("/tmp", "/var/tmp", "/dev/shm"))
    assert run.model.header.isolated and not run.model.gaps
    assert c2sr("cat", run.path, f"/tmp/{MARK}").stdout == b"#!/bin/sh\necho second stage"
    result = run.reconstruct()
    assert (result.verdict, result.stdout) == ("consistent", run.stdout)


def test_named_files_are_at_their_own_paths(work, tmp_path):
    (tmp_path / "real").mkdir(mode=0o700)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    (tmp_path / "real/other").write_text("the analyst's")
    (work / "input").write_text("given")
    script = "import os, sys; print(open(sys.argv[1]).read(), os.listdir(os.path.dirname(__file__)), os.getcwd())"
    (tmp_path / "real/suspect.py").write_text(script)
    run = Isolated(work, ["python3", tmp_path / "link/suspect.py", "input", tmp_path / "real"])
    assert run.stdout.decode() == f"given ['suspect.py'] {work}\n"
    assert run.reconstruct().verdict == "consistent"


def test_a_program_is_found_on_the_analysts_path(work, tmp_path):
    compiled("hostile.c", tmp_path)
    run = Isolated(work, ["hostile"], env={"PATH": f"{tmp_path}:/usr/bin"})
    assert c2sr("cat", run.path, work / "out").stdout == b"genuine"


def test_a_static_suspect_is_followed(work):
    run = Isolated(work, [compiled("hostile.c", work, "-static")])
    assert not run.model.gaps and run.content("out").head() == b"genuine"
    assert run.reconstruct().verdict == "consistent"


def test_exposed_folders_are_copies_without_ways_out(work, tmp_path):
    (shown := tmp_path / "shown/deep").mkdir(parents=True)
    (shown / "data").write_text("shown\n")
    (tmp_path / "secret").write_text("the analyst's")
    (shown / "link").symlink_to(tmp_path / "secret")
    os.mkfifo(shown / "pipe")
    run = Isolated(work, "cd ../shown/deep; ls; cat data link; rm data", "--expose", "../shown")
    assert run.stdout == b"data\nlink\nshown\n" and (shown / "data").exists()


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--expose", "missing", "true"], 125, "No such file"),
        (["--expose", "pipe", "true"], 125, "ordinary files"),
        (["--expose", "/proc/self", "true"], 125, "ordinary files"),
        (["cat", "huge"], 125, "the limit is"),
        (["./missing"], 127, "no such command"),
        (["./huge"], 126, "not an executable"),
    ],
)
def test_bad_input_runs_nothing(work, words, status, said):
    os.mkfifo(work / "pipe")
    with open(work / "huge", "w") as file:
        file.truncate(1 << 33)
    done = c2sr(*RECORD, "t.c2sr", *words, cwd=work)
    assert (done.returncode, done.stderr.count(b"\n")) == (status, 1) and said in done.stderr.decode()
    assert not (work / "t.c2sr").exists()


def test_it_gets_nothing_of_the_analysts(work, tmp_path):
    (secret := tmp_path / "secret").write_text("the analyst's")
    ways = [f"{way}{secret}" for way in ("", "/..", "/proc/self/root", "/proc/1/root", "/proc/2/root")]
    script = f"print(any(map(os.path.exists, {[*ways, '/etc/shadow', '/etc/machine-id', '/sys', '/run']})))\n"
    script += "print(os.listdir(os.environ['HOME']), os.listdir('/proc/self/fd'), 'TOKEN' in os.environ)\n"
    script += "print([name for name in os.listdir('/proc') if name.isdigit()] == [str(os.getpid())])"
    with open(secret) as file:
        how = {"env": {**ENV, "TOKEN": "secret"}, "pass_fds": [file.fileno()]}
        run = Isolated(work, [PYTHON, "-c", UNWATCHED + script, "/etc/shadow"], **how)
    assert run.stdout == b"False\n[] ['0', '1', '2', '3'] False\nTrue\n"


def test_the_system_is_read_only_with_all_that_is_mounted_in_it(work):
    script = "print([errno_of(open, f + '/new', 'w') for f in ('/usr/local/open', '/etc', '/.c2sr')])\n"
    script += "print([bool(os.statvfs(f).f_flag & os.ST_RDONLY) for f in ('/usr/bin', '/etc/ld.so.cache')])\n"
    script += "print(os.listdir('/usr/local/etc'))"
    under = in_own_usr("mkdir -m 777 /usr/local/open /usr/local/etc; touch /usr/local/etc/token")
    run = Isolated(work, [PYTHON, "-c", UNWATCHED + ERRNO + script], under=under)
    assert run.stdout == b"%r\n[True, True]\n[]\n" % ([errno.EROFS] * 3)


def test_a_working_folder_in_usr_is_throwaway_too(work):
    under = in_own_usr("mkdir /usr/local/case; cd /usr/local/case; touch notes; echo 'touch new; ls' > suspect")
    assert Isolated(work, ["sh", "suspect"], under=under).stdout == b"new\nsuspect\n"


def test_a_socket_in_usr_is_out_of_reach(work):
    serve = "s = socket.socket(1); s.bind('/usr/local/s'); os.chmod('/usr/local/s', 0o777); s.listen()"
    under = [
        *in_own_usr(":"),
        PYTHON,
        "-c",
        f"import os, socket, sys; {serve}; os.spawnv(0, sys.argv[1], sys.argv[1:])",
    ]
    run = Isolated(work, [PYTHON, "-c", UNWATCHED + "print(socket.socket(1).connect_ex('/usr/local/s'))"], under=under)
    assert run.stdout == b"%d\n" % errno.ECONNREFUSED


def test_it_has_only_its_own_loopback_and_its_attempts_are_in_the_trace(work):
    with Site({}) as site, socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(f"\0{MARK}")
        abstract.listen()
        script = f"""import socket
own = socket.create_server(('127.0.0.1', 80))
print(socket.socket().connect_ex(('localhost', 80)), socket.socket().connect_ex(('127.0.0.1', {site.port})))
print(socket.socket(1).connect_ex('\\0{MARK}'), len(open('/proc/self/net/route').readlines()[1:]))
print(errno_of(socket.getaddrinfo, 'command.test', 80))"""
        run = Isolated(work, [PYTHON, "-c", ERRNO + script])
    refused = errno.ECONNREFUSED
    assert [int(word) for word in run.stdout.split()] == [0, refused, refused, 0, socket.EAI_AGAIN]
    assert site.requests == [] and run.events("connect", site.resource)[0].result == -refused
    assert run.events(resource="udp:127.0.0.1:53", holding=b"\7command\4test")
    assert run.reconstruct().verdict == "consistent"


@pytest.mark.parametrize(
    ("what", "number"), [("userns", errno.ENOSPC), ("mount", errno.EPERM), ("keyring", errno.ENOSYS)]
)
def test_what_is_denied(work, what, number):
    assert Isolated(work, [compiled("hostile.c", work), "try", what]).stdout == b"%d\n" % number


@as_root
def test_the_collector_stores_nothing_that_the_target_may_not_read(work):
    """The runtime asks for a snapshot of whatever is passed to execve or mapped, and the collector is root."""
    files = "mkdir -m 700 shut; echo 'for root' | tee shut/in > key; chmod 640 key; echo 'for all' > public"
    script = "for name in ('key', 'shut/in', 'public'):\n path = '/usr/local/' + name\n"
    script += " errno_of(os.execv, path, ['x']); errno_of(lambda: os.execve(os.open(path, os.O_PATH), ['x'], {}))"
    under = in_own_usr(f"(cd /usr/local; {files})")
    run = Isolated(work, [PYTHON, "-c", "import os\n" + ERRNO + script], under=under)
    stored = [c2sr("cat", run.path, f"/usr/local/{name}").stdout for name in ("key", "shut/in", "public")]
    assert stored == [b"", b"", b"for all\n"]
    assert any("/usr/local/key could not be stored: Permission denied" in gap.message for gap in run.model.gaps)


def test_a_planted_link_does_not_lead_the_collector_to_the_host(work, tmp_path):
    (tmp_path / "secret").write_text("the analyst's")
    run = Isolated(work, f"echo its own > {tmp_path}/secret; ln -s {tmp_path}/secret link; cat link")
    assert run.stdout == c2sr("cat", run.path, tmp_path / "secret").stdout == b"its own\n"


def test_a_program_without_a_name_is_stored(work):
    script = (
        "import os; os.write(fd := os.memfd_create('m'), open('/bin/echo', 'rb').read()); os.execve(fd, ['e', 'x'], {})"
    )
    run = Isolated(work, [PYTHON, "-c", script])
    assert run.stdout == b"x\n" and not run.model.gaps


def test_a_terminal_gets_only_printable_text(work):
    ours, theirs = os.openpty()
    script = r"[ -t 0 ] || [ -t 1 ] || [ -t 2 ] || printf 'a\033]0;b\007\303'; printf '\251\r\n\377' >&2"
    with started(work, script, stdin=theirs, stdout=theirs, stderr=theirs) as recorder:
        assert recorder.wait() == 0
    os.write(theirs, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert shown.decode() == "a\\x1b]0;b\\x07é\\r\r\n\\xff$"


def test_pipes_get_every_byte(work):
    data = bytes(range(256)) * 4000
    assert Isolated(work, ["cat", "/dev/stdin"], stdin=data).stdout == data


def test_a_reader_that_leaves_ends_it(work):
    with started(work, "exec yes") as recorder:
        recorder.stdout.close()
        assert recorder.wait() == 128 + signal.SIGPIPE


def test_a_closed_stream_stays_closed(work):
    run = Isolated(work, "[ -e /dev/stdin ] || echo closed", under=["sh", "-c", 'exec "$@" <&-', "sh"])
    assert run.stdout == b"closed\n"


@pytest.mark.parametrize(
    ("trap", "number", "status"), [("", signal.SIGINT, 130), ("", signal.SIGTERM, 143), ("trap 'exit 9' TERM;", 15, 9)]
)
def test_signals_are_passed_on(work, trap, number, status):
    with started(work, f"{trap} echo ready; while :; do sleep 0.05; done") as recorder:
        recorder.stdout.readline()
        recorder.send_signal(number)
        assert recorder.wait() == status
    assert b"sealed and whole" in c2sr("info", work.parent / "t.c2sr").stdout


def test_ctrl_c_reaches_its_children_too(work):
    ours, theirs = os.openpty()
    script = "trap : INT; sh -c 'echo ready; exec sleep 600'; echo $?"
    with started(work, script, under=["setsid", "--ctty", "--wait"], stdin=theirs) as recorder:
        recorder.stdout.readline()
        os.write(ours, b"\x03")
        assert (recorder.stdout.read(), recorder.wait()) == (b"130\n", 0)
    os.close(ours)
    os.close(theirs)


def test_the_third_signal_ends_one_that_ignores_them(work):
    with started(work, "trap 'echo no' TERM; echo ready; while :; do sleep 0.05; done") as recorder:
        for _ in range(3):
            assert recorder.stdout.readline()
            recorder.terminate()
        assert recorder.wait() == 128 + signal.SIGKILL


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_recorder(work, number):
    mounts = Path("/proc/self/mountinfo").read_text()
    script = f"setsid sh -c 'while :; do sleep 1; done' {MARK}-$((6 * 7)) &"
    with started(work, script, stderr=subprocess.PIPE, env={**ENV, "TMPDIR": str(work)}) as recorder:
        assert b"still recording" in recorder.stderr.readline() and processes_with(f"{MARK}-42")
        recorder.send_signal(number)
    assert eventually(lambda: not processes_with(MARK))
    assert os.listdir(work) == [] and Path("/proc/self/mountinfo").read_text() == mounts


@pytest.mark.parametrize(
    ("script", "status", "said"),
    [
        ("x = bytearray(b'x') * (150 << 20); time.sleep(60)", 137, b"of memory"),
        ("sys.exit(errno_of(open('/dev/shm/f', 'wb', 0).writelines, [bytes(1 << 20)] * 99))", errno.ENOSPC, b""),
        (
            "sys.exit(errno_of(lambda: [os.fork() or time.sleep(1) or os._exit(0) for _ in range(99)]))",
            errno.EAGAIN,
            b"",
        ),
        (
            "for _ in range(999): os.urandom(1 << 16); os.write(os.open('/dev/null', 1), os.urandom(1 << 16))\n"
            "time.sleep(60)",
            137,
            b"--max-size allows more",
        ),
    ],
    ids=["memory", "disk", "processes", "trace"],
)
def test_caps(work, script, status, said):
    memory = "120 << 20" if "bytearray" in script else "4 << 30"
    small = f"i.CAPS, i.MAX_TRACE_BYTES = i.Caps({memory}, 8 << 20, 1000, 20), {1 << 30 if status != 137 else 30 << 20}"
    recorder = f"import c2sr.cli, c2sr.record.isolated as i; {small}; c2sr.cli.main()"
    words = [*RECORD, "t.c2sr", PYTHON, "-c", "import os, sys, time\n" + ERRNO + script]
    done = subprocess.run([sys.executable, "-c", recorder, *words], cwd=work, env=ENV, input=b"", capture_output=True)
    assert said in done.stderr
    # The limit on processes holds for every user but the host's root, and then the watchdog acts.
    assert done.returncode == status or (status, done.returncode) == (errno.EAGAIN, 137)
    assert b"sealed and whole" in c2sr("info", work / "t.c2sr").stdout


def test_max_size_ends_the_suspect_too(work):
    run = Isolated(work, "exec cat /dev/urandom > /dev/null", "--max-size", "8M", status=128 + signal.SIGKILL)
    assert run.path.stat().st_size <= 8e6 and not run.trace.flaw and b"was stopped" in run.stderr


def test_an_ordinary_user_isolates():
    under = as_ordinary_user()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        Path(folder, "suspect.sh").write_text("whoami; echo x > ~/f; cat ~/f; rm suspect.sh; ls")
        done = c2sr(*RECORD, "t.c2sr", "sh", "suspect.sh", cwd=folder, under=under)
        assert (done.returncode, done.stdout, done.stderr) == (0, b"user\nx\n", b"")
        assert c2sr("reconstruct", "t.c2sr", cwd=folder, under=under).returncode == 0
        (case,) = Path(folder).glob("t.c2sr.*.case")
        assert sorted(os.listdir(folder)) == ["suspect.sh", "t.c2sr", case.name]


def test_without_a_sandbox_nothing_runs(work):
    under = ["unshare", "-r", "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"', "sh"]
    done = c2sr(*RECORD, "t.c2sr", "touch", "ran", cwd=work, under=under)
    assert (done.returncode, done.stderr.count(b"\n"), os.listdir(work)) == (125, 1, [])
    assert b"nothing was run" in done.stderr and b"c2sr doctor" in done.stderr
