"""Real programs print, write and exit the same with the recorder as without it, and the trace shows their work."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from c2sr.model.builder import build
from c2sr.trace.reader import Trace
from incidents import ENV, PROGRAMS, PYTHON, kinds

SCRIPTS = PROGRAMS / "harmless"
FIREFOX = shutil.which("firefox-esr", path=ENV["PATH"])
CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGSYS, signal.SIGABRT, signal.SIGTRAP}


@pytest.fixture
def alike(record, work):
    """Runs a command natively and then recorded, each time in an empty folder at the same path."""

    def run(command, status, result=None, gaps=()):
        words = ["sh", "-c", command] if isinstance(command, str) else command
        env = {**ENV, "HOME": str(work), "ODD": "a b\n=c"}
        native = subprocess.run(words, cwd=work, env=env, input=b"", capture_output=True, timeout=120)
        assert native.returncode == status, native.stderr
        made = (work / result).read_bytes() if result else None
        shutil.rmtree(work)
        recorded = record(words, status=status if status >= 0 else 128 - status, env=env)
        assert (recorded.stdout.decode(), recorded.stderr.decode()) == (native.stdout.decode(), native.stderr.decode())
        assert not recorded.trace.flaw and [gap for gap in recorded.model.gaps if gap.kind not in gaps] == []
        if result:
            assert made and (work / result).read_bytes() == made
            content = recorded.content(result)
            assert content.complete and content.head(len(made) + 1) == made
        return recorded

    return run


def programs(recorded):
    return {event.image.name for event in recorded.model.events}


def test_bash(alike):
    run = alike(["bash", SCRIPTS / "jobs.sh"], 3, "result")
    for line in (b"caught USR1", b"job 143", b"pipeline 141 0", b"crash 139", b"bad call 159", b"timeout 142"):
        assert line in run.stdout.splitlines()
    assert {"sleep", "yes", "env"} <= programs(run) and run.events("setpgid")


def test_git(alike):
    run = alike(["sh", SCRIPTS / "history.sh"], 128, "copy/file")
    assert b"merge 1\n" in run.stdout and b"hook 1\n" in run.stdout
    assert {"pre-commit", "git-upload-pack"} <= programs(run)


def test_gcc(alike):
    script = f"gcc -O2 -pipe -pthread -o program {PROGRAMS}/hostile.c && ./program && cat out; "
    run = alike(script + "echo 'int f(); int main() { return f() + x; }' | gcc -xc -", 1, "program")
    assert run.stdout == b"genuine" and b"undeclared" in run.stderr and {"cc1", "as", "ld"} <= programs(run)


def test_make(alike):
    run = alike(["make", "-j3", "-f", SCRIPTS / "build.mk"], 2, "sum")
    assert b"level 1 1 2 3 4" in run.stdout and b"Deleting file" in run.stderr and run.events(resource="killed")


def test_tar(alike):
    script = """
        mkdir -p in/deep out; seq 50000 > in/deep/file; ln in/deep/file in/hard; ln -s deep/file in/soft
        mkfifo in/pipe; truncate -s 5M in/sparse; chmod 751 in/deep
        tar -czSf all.tgz --format=gnu --sort=name --mtime=@1000000 in missing; echo "packed $?"
        tar -xpf - -z -C out < all.tgz; find out/in -printf '%p %y %m %n %T@ %l\\n' | sort
        head -c 9999 all.tgz | tar -tz 2> complaints; echo "listed $?"
        echo more >> in/hard; tar -df all.tgz in/deep/file"""
    run = alike(script, 1, "out/in/hard")
    assert b"packed 2" in run.stdout and b"out/in/pipe p" in run.stdout and "gzip" in programs(run)


def test_perl(alike):
    run = alike(["perl", SCRIPTS / "children.pl"], 6, "result")
    assert run.stdout.startswith(b"interrupted: Interrupted system call\npending 1\ndelivered\nstopped by 19\n")
    assert b"bad pointer: Bad address" in run.stdout and len(run.events("flock", "result")) == 2


def test_python(alike):
    run = alike([PYTHON, SCRIPTS / "workers.py"], -signal.SIGTERM, "result", gaps={"mapping"})
    assert b"woken" in run.stdout and run.stdout.endswith(b"True True 77 -1 14\n") and "tr" in programs(run)


def test_node(alike):
    run = alike(["node", SCRIPTS / "events.js"], 4, "result")
    assert run.stdout.endswith(b"ECONNREFUSED\nmemory access out of bounds\n")
    assert run.events("read", holding=b"from the server")


def test_static_go(alike, tmp_path):
    env = {**ENV, "HOME": str(tmp_path), "CGO_ENABLED": "0", "GOPROXY": "off", "GOTOOLCHAIN": "local"}
    subprocess.run(["go", "build", "-o", tmp_path / "routines", SCRIPTS / "routines.go"], env=env, check=True)
    assert b"INTERP" not in subprocess.check_output(["readelf", "-l", tmp_path / "routines"])
    run = alike([tmp_path / "routines"], 5, "result")
    assert b"nil pointer" in run.stdout and b"user defined signal 1" in run.stdout
    assert run.events("read", holding=b"from the server") and "ls" in programs(run)


def test_sqlite(alike):
    script = """
        sqlite3 rows.db 'create table t (n unique)' 'insert into t select value from generate_series(1, 5000)' \
            'begin exclusive' 'delete from t' '.system sqlite3 rows.db "select 1 from t"' rollback \
            'delete from t where n % 2' vacuum 'select sum(n) from t' 'pragma integrity_check'
        sqlite3 ahead.db 'pragma journal_mode = wal' 'create table t (n)' 'insert into t values (7)' \
            '.system sqlite3 ahead.db "select n from t"' > shared; sort shared
        sqlite3 rows.db 'insert into t values (2)'"""
    run = alike(script, 19, "rows.db", gaps={"mapping"})
    assert run.stdout == b"6252500\nok\n7\nwal\n" and b"database is locked" in run.stderr
    assert all("ahead.db-shm" in gap.message for gap in run.model.gaps)


def test_nginx_with_workers(alike):
    nginx = shutil.which("nginx", path=f"/usr/sbin:{os.path.dirname(sys.executable)}")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    run = alike([PYTHON, SCRIPTS / "reload.py", nginx, str(port)], 0, "result")
    assert run.stdout.decode().splitlines() == [
        "workers of root: 0",
        "HTTP/1.1 200 OK the old page",
        "HTTP/1.1 404 Not Found </html>",
        "HTTP/1.1 200 OK the new page",
        "status 0 alerts 0",
    ]
    assert [event.data.head() for event in run.events("sendfile")] == [b"the old page\n", b"the new page\n"]
    assert len(run.events("setuid")) == (4 if os.geteuid() == 0 else 0)


def browse(folder, *recorder):
    """Returns what the page reported, and a picture of it."""
    (folder / "profile").mkdir()
    # With pids of its own too, so that a browser that hangs does not outlive the test.
    private = ["unshare", "-np", "--mount-proc", "--kill-child", *(["-c", "--keep-caps"] if os.geteuid() else [])]
    powerless = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
    browser = [FIREFOX, "--headless", "--profile", "profile", "--screenshot", folder / "page.png"]
    words = [*private, PYTHON, SCRIPTS / "with_site.py", *powerless, *recorder, *browser, "http://127.0.0.1:8000/"]
    env = {**ENV, "HOME": str(folder), "TMPDIR": str(folder), "MOZ_CRASHREPORTER_DISABLE": "1"}
    env |= dict.fromkeys(["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"], "disabled:")
    done = subprocess.run(words, cwd=folder, env=env, input=b"", capture_output=True, timeout=120)
    assert done.returncode == 0 and not re.search(rb"sandbox violation|exited on signal", done.stderr), done.stderr
    return done.stdout, (folder / "page.png").read_bytes()


@pytest.fixture(scope="module")
def browsed(tmp_path_factory):
    return browse(tmp_path_factory.mktemp("browser"))


@pytest.mark.skipif(FIREFOX is None, reason="firefox-esr is not installed, and Ubuntu has no such package")
@pytest.mark.parametrize("options", [[], ["--enter-sandboxes"]], ids=["default", "entered"])
def test_firefox(browsed, work, options):
    path = Path(work.parent, "browser.c2sr")
    assert browse(work, sys.executable, "-m", "c2sr", "record", "-o", path, *options, "--") == browsed
    assert browsed[0] == b"/report?499999500000\n"
    model = build(Trace.open(path))
    path.unlink()  # it is large
    (talk, *_) = model.resource("tcp:127.0.0.1:8000").conversations
    assert b"A harmless page" in talk.content(sent=False).head()
    assert not {process.signal for process in model.processes} & CRASHES
    assert kinds(model.gaps) - {"mapping"} == (set() if options else {"seccomp"})
