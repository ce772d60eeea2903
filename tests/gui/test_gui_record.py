"""Recording from the window, with real programs."""

import os
import subprocess

import pytest
from analyst import texts
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog

import c2sr
from c2sr.gui.record import dialog as record_dialog

WAITING = "sh -c 'touch ready; while :; do sleep 0.05; done'"
STUBBORN = "sh -c 'trap \"\" TERM; touch ready; while :; do sleep 0.05; done'"
BOX = QPoint(6, 8)


@pytest.fixture
def dialog(analyst, tmp_path):
    analyst.click(analyst.window.welcome.record_button)
    dialog = analyst.window.recorder
    analyst.type(dialog.form.folder.field, str(tmp_path), enter=False)
    analyst.type(dialog.form.output.field, str(tmp_path / "t.c2sr"), enter=False)
    return dialog


def start(analyst, dialog, command, isolate=False):
    if isolate != dialog.form.isolate.isChecked():
        analyst.click(dialog.form.isolate, BOX)
    analyst.type(dialog.form.command, command, enter=False)
    analyst.click(dialog.start_button)


def test_a_command_is_recorded_and_opened(analyst, dialog, tmp_path):
    start(analyst, dialog, "sh -c 'echo kept > file; echo said'")
    assert "not contained" in dialog.form.containment.text() and "not contained" in dialog.message.text()
    analyst.settle()
    assert not dialog.isVisible() and analyst.workspace.investigation.document.path == str(tmp_path / "t.c2sr")
    assert (tmp_path / "file").read_text() == "kept\n" and c2sr.Trace(tmp_path / "t.c2sr").cat("stdout") == b"said\n"
    assert dialog.form.output.path == str(tmp_path / "t-2.c2sr")


def test_it_is_isolated_by_default_and_sees_what_is_exposed(analyst, dialog, tmp_path):
    for name in ("shown one", "hidden"):
        (tmp_path / name).write_text(name)
    assert dialog.form.isolate.isChecked()
    analyst.type(dialog.form.exposed, "'shown one'", enter=False)
    start(analyst, dialog, "sh -c 'cat * > copy'", isolate=True)
    analyst.settle()
    assert c2sr.Trace(tmp_path / "t.c2sr").cat("copy") == b"shown one" and not (tmp_path / "copy").exists()


def test_it_shows_that_it_runs_and_can_be_read_meanwhile(analyst, dialog, tmp_path):
    start(analyst, dialog, WAITING)
    analyst.until(lambda: (tmp_path / "ready").exists() and "Recording · 0:00:" in dialog.message.text())
    QTest.keyClick(dialog, Qt.Key.Key_Escape)
    assert not dialog.form.isEnabled() and not dialog.recording.stop.is_set()
    analyst.until(dialog.peek_button.isVisible)
    analyst.click(dialog.peek_button)
    analyst.until(lambda: analyst.workspace)
    assert "Not complete" in analyst.window.status.seal.text() and analyst.window.status.reload.isVisible()
    analyst.click(dialog.stop_button)
    analyst.settle()
    assert analyst.window.status.seal.text() == "✓ Sealed and intact"
    assert c2sr.Trace(tmp_path / "t.c2sr").info().status == 143


def test_a_command_that_ignores_stop_can_be_killed(analyst, dialog, tmp_path):
    start(analyst, dialog, STUBBORN)
    analyst.until((tmp_path / "ready").exists)
    analyst.click(dialog.stop_button)
    analyst.click(dialog.kill_button)
    analyst.settle()
    assert not analyst.workspace.investigation.document.trace.flaw
    assert c2sr.Trace(tmp_path / "t.c2sr").info().status == 137


@pytest.mark.parametrize(("command", "grace", "status"), [(WAITING, 100, 143), (STUBBORN, 0.1, 137)])
def test_closing_the_window_seals_the_trace(analyst, dialog, tmp_path, monkeypatch, command, grace, status):
    monkeypatch.setattr(record_dialog, "GRACE_SECONDS", grace)
    start(analyst, dialog, command)
    analyst.until((tmp_path / "ready").exists)
    analyst.window.close()
    info = c2sr.Trace(tmp_path / "t.c2sr").info()
    assert (info.complete, info.status, dialog.isVisible()) == (True, status, False)


@pytest.mark.parametrize(
    ("field", "text", "message"),
    [
        ("command", "", "no command"),
        ("command", "sh -c 'open", "no closing quotation"),
        ("command", "date > when", "quote the >"),
        ("command", "no-such-program", "no such command"),
        ("folder", "/no/such/folder", "is not there"),
        ("output", "/no/such/folder/t.c2sr", "Cannot write the trace"),
        ("output", "/", "is a folder"),
        ("limit", "lots", "number of megabytes"),
        ("key", "/etc/passwd", "no Ed25519 key"),
        ("exposed", "absent", "absent"),
    ],
)
def test_an_error_is_shown_in_place(analyst, dialog, tmp_path, field, text, message):
    analyst.type(dialog.form.command, "true", enter=False)
    widget = getattr(dialog.form, field)
    analyst.type(getattr(widget, "field", widget), text)
    assert message in dialog.message.text() and dialog.start_button.isVisible() and dialog.form.isEnabled()
    assert analyst.workspace is None and not os.listdir(tmp_path)


def test_a_file_is_replaced_only_on_request(analyst, dialog, tmp_path):
    (tmp_path / "t.c2sr").write_text("evidence")
    start(analyst, dialog, "true")
    assert "exists already" in dialog.message.text() and (tmp_path / "t.c2sr").read_text() == "evidence"
    analyst.click(dialog.form.force, BOX)
    analyst.click(dialog.start_button)
    analyst.settle()
    assert analyst.workspace and not dialog.form.force.isChecked()


def test_signing_with_a_passphrase(analyst, dialog, tmp_path):
    script = "openssl genpkey -algorithm ed25519 -aes128 -pass pass:sesame -out key"
    script += "; openssl pkey -in key -passin pass:sesame -pubout -out key.pub"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    analyst.click(dialog.form.key.browse)
    chooser = dialog.findChild(QFileDialog)
    chooser.selectFile(str(tmp_path / "key"))
    chooser.accept()
    start(analyst, dialog, "true")
    analyst.settle()
    assert "protected by a passphrase" in dialog.message.text() and "signing key" in dialog.form.caution.text()
    analyst.type(dialog.form.passphrase, "sesame")
    assert c2sr.verify_trace(tmp_path / "t.c2sr", tmp_path / "key.pub").ok and not dialog.form.passphrase.text()


def pick(analyst, dialog, process):
    picker = dialog.form.processes
    analyst.click_tab(dialog.form.kinds, dialog.form.process_page)
    analyst.type(picker.search, f"{process.pid} CAT", enter=False)
    analyst.click_row(picker.table, [row["PID"] for row in texts(picker.table)].index(str(process.pid)))


def test_a_process_that_has_ended_is_not_taken_for_another(analyst, dialog):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        pick(analyst, dialog, process)
    analyst.click(dialog.start_button)
    assert f"{process.pid} has ended" in dialog.message.text()
    analyst.settle()
    analyst.click(dialog.start_button)
    assert dialog.message.text() == "No process is selected"


def test_a_running_process_is_recorded_and_runs_on(analyst, dialog, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        pick(analyst, dialog, process)
        analyst.click(dialog.start_button)

        def is_recorded():
            process.stdin.write(b"ping")
            assert process.stdout.read(4) == b"ping"
            if not dialog.recording:
                pytest.skip(dialog.message.text()) if "ptrace" in dialog.message.text() else pytest.fail("it ended")
            return dialog.recording.size and any(c2sr.Trace(tmp_path / "t.c2sr").events('data contains "ping"'))

        analyst.until(is_recorded)
        assert "not contained" in dialog.message.text()
        analyst.click(dialog.stop_button)
        assert not dialog.kill_button.isVisible()
        analyst.settle()
        assert analyst.workspace.investigation.model.header.attached == process.pid
        assert process.communicate(b"still here")[0] == b"still here"


def test_the_size_limit(analyst, dialog, tmp_path):
    analyst.type(dialog.form.limit, "3", enter=False)
    start(analyst, dialog, "cat /dev/urandom", isolate=True)
    analyst.settle()
    assert (tmp_path / "t.c2sr").stat().st_size <= 3_000_000 and c2sr.verify_trace(tmp_path / "t.c2sr").ok
    assert any("limit of 3.0 MB" in gap.message for gap in analyst.workspace.investigation.model.gaps)
