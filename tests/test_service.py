"""The drop-in for systemd, and a recorded service. The tests play systemd's part; none is started."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import c2sr as api
from c2sr.record.drop_in import drop_in
from incidents import CACHED, ENV, PYTHON, c2sr

SHIPPED = Path(__file__).parents[1] / "packaging/systemd/zz-c2sr.conf"
FORKING = """# /lib/systemd/system/web.service
[Unit]
DefaultDependencies=no
[Service]
Type=forking
PIDFile=web.pid
LogsDirectory=web
RestrictAddressFamilies=AF_INET
MemoryMax=50M
ExecStart=/bin/false
ExecStart=
ExecStart=-/bin/sleep \\
# a comment
  'a b' $MORE
"""


def written(unit):
    return drop_in(unit, ["/opt/c2sr/bin/c2sr"], ["--max-size", "1G"], print)


def settings(text):
    return [line for line in text.splitlines() if not line.startswith("#")]


def test_the_shipped_drop_in_is_what_the_command_writes():
    assert settings(SHIPPED.read_text()) == settings(
        written("[Service]\nExecStart=/usr/local/bin/example --its-options")
    )


def test_a_drop_in_keeps_the_units_own_command_and_folders():
    lines = settings(made := written(FORKING))
    assert {"Type=notify", "PIDFile=", "StateDirectory=c2sr/%N", "RestrictAddressFamilies=AF_UNIX"} <= set(lines)
    assert lines[-2].startswith("ExecStart=-/opt/c2sr/bin/c2sr ") and "--forking --pid-file %t/web.pid" in lines[-2]
    assert lines[-1].split() == ["--", "/bin/sleep", "'a", "b'", "$MORE"]
    assert written(f"{FORKING}\n# /etc/systemd/system/web.service.d/zz-c2sr.conf\n{made}") == made


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_takes_the_drop_ins(tmp_path):
    done = c2sr("service", "drop-in", stdin=FORKING.encode())
    assert b"MemoryMax" in done.stderr
    drop_ins = {"made": done.stdout.decode(), "shipped": SHIPPED.read_text().replace("/opt/c2sr/bin/c2sr", "/bin/true")}
    for name, text in drop_ins.items():
        (tmp_path / f"{name}.service").write_text(FORKING)
        (tmp_path / f"{name}.service.d").mkdir()
        (tmp_path / f"{name}.service.d" / SHIPPED.name).write_text(text)
    words = ["systemd-analyze", "verify", *(f"{name}.service" for name in drop_ins)]
    checked = subprocess.run(words, env=ENV | {"SYSTEMD_UNIT_PATH": tmp_path}, cwd=tmp_path, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("", "no ExecStart"),
        ("ExecStart=a\nRootDirectory=/srv", "not inside that root"),
        ("ExecStart=a\nRemainAfterExit=yes", "--pid"),
        ("ExecStart=@/bin/a name", "one plain command"),
        ("ExecStart=/bin/c2sr record -o t -- a", "recorded already"),
        ("ExecStart=a\nLogsDirectory=a\nStateDirectory=a\nCacheDirectory=a", "none is left"),
    ],
)
def test_a_unit_that_cannot_be_recorded_is_refused(lines, said):
    with pytest.raises(api.Error, match=said):
        written(f"[Service]\n{lines}")


@given(st.lists(st.sampled_from(FORKING.split("\n")) | st.text("=\\\"'[]# -@%\r\0a", max_size=6)))
def test_any_unit_is_refused_or_gets_one_section(lines):
    with suppress(api.Error):
        assert [line for line in written("\n".join([FORKING, *lines])).split("\n") if line[:1] == "["] == ["[Service]"]


NOTIFYING = """
import os, signal, socket
def tell(message):
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(message, "\\0" + os.environ["NOTIFY_SOCKET"][1:])
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
tell(b"READY=1\\nMAINPID=%d" % os.getpid())
while signal.sigwait([signal.SIGHUP]):
    tell(b"STATUS=reloaded")
"""


@contextmanager
def service(folder, *words):
    """Gives the recorder, and the socket at which systemd would hear from it."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        manager.settimeout(60)
        env = ENV | CACHED | {"NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode()}
        command = [sys.executable, "-m", "c2sr", "service", "run", "--folder", folder, *words]
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, start_new_session=True) as recorder:
            try:
                yield recorder, manager
            finally:
                if recorder.poll() is None:
                    os.killpg(recorder.pid, signal.SIGKILL)


def only_trace(folder):
    (path,) = folder.glob("*.c2sr")
    assert api.verify_trace(path).whole
    return api.Trace(path)


def test_a_service_gets_ready_reloads_and_ends_by_its_signal(tmp_path):
    with service(tmp_path, "--stop-all", "SIGTERM", PYTHON, "-IS", "-c", NOTIFYING) as (recorder, manager):
        assert manager.recv(99) == b"READY=1"
        recorder.send_signal(signal.SIGHUP)
        assert manager.recv(99) == b"STATUS=reloaded"
        recorder.terminate()
        assert recorder.wait(60) == -signal.SIGTERM
    assert list(only_trace(tmp_path).events('data contains "READY=1"'))


def test_a_daemon_is_the_main_process_once_its_parent_has_gone(tmp_path):
    daemon = "trap 'exit 7' USR1; echo $$ > pid; while :; do sleep 0.1; done"
    (tmp_path / "daemon").write_text(daemon)
    with service(tmp_path, "--forking", "--pid-file", "pid", "sh", "-c", "sh daemon &") as (recorder, manager):
        assert manager.recv(99) == b"READY=1"
        recorder.send_signal(signal.SIGUSR1)
        assert recorder.wait(60) == 7
    assert 7 in [process.status for process in only_trace(tmp_path).processes()]


def test_passed_sockets_are_the_services_own(tmp_path):
    as_systemd = "sh", "-c", 'export LISTEN_PID=$$; exec "$@"', "sh"
    done = c2sr("service", "run", "--folder", tmp_path, "sh", "-c", "echo $LISTEN_PID $$", under=as_systemd)
    named, own = done.stdout.split()
    assert (done.returncode, named) == (0, own)
