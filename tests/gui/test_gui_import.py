"""Opening a log in the window."""

from analyst import texts

from audit_samples import intrusion
from c2sr import import_logs
from straces import Dropper, run_strace


def test_a_set_of_logs_is_opened_dated_and_reconstructed(analyst, tmp_path):
    dropper, window = Dropper(tmp_path, "-ff -tt -yy -s 4096"), analyst.window
    with dropper.logs[-1].open("ab") as log:
        log.write(b"<b>stray</b>\n")
    window.open_trace(str(dropper.logs[0]))
    dialog = window.importer
    analyst.until(dialog.import_button.isEnabled)
    assert dialog.date.isVisible() and "5 other files" in dialog.add_others.text()
    analyst.click(dialog.add_others)
    analyst.until(lambda: dialog.import_button.isEnabled() and not dialog.add_others.isVisible())
    dialog.date.setText("1 March")
    analyst.click(dialog.import_button)
    analyst.until(lambda: "no date" in dialog.work.state.text())
    dialog.date.setText("2026-03-01")
    analyst.click(dialog.import_button)
    analyst.until(lambda: window.workspace)
    analyst.settle()
    investigation = analyst.workspace.investigation
    assert len(investigation.model.processes) == 6 and window.status.derived.text() == "Imported from strace"
    when = investigation.clock.moment(investigation.model.events[0].time)
    assert when.startswith("2026-03-01 ") and when.endswith("(no zone)")
    assert texts(analyst.workspace.events.unread)[0]["Text"] == "<b>stray</b>"
    analyst.reconstruct()
    assert "root folder" in analyst.workspace.runner.run.error
    investigation.set_root("/")
    analyst.reconstruct()
    assert analyst.workspace.runner.run.best.deviations[-1].kind == "borrowed"


def test_a_folder_of_logs_is_imported_and_another_is_refused(analyst, tmp_path):
    (folder := tmp_path / "host").mkdir()
    (folder / "notes").write_text("no log\n")
    window = analyst.window
    window.open_files([str(folder)])
    analyst.until(lambda: "is a folder" in window.notice.message.text())
    (folder / "notes").unlink()
    run_strace(tmp_path, "-ff -ttt", "/bin/true; /bin/true; exit", folder / "log")
    window.open_files([f"{folder}/"])
    analyst.until(window.importer.import_button.isEnabled)
    analyst.click(window.importer.import_button)
    analyst.until(lambda: window.workspace)
    analyst.settle()
    investigation = analyst.workspace.investigation
    assert len(investigation.model.processes) == 3 and investigation.document.path == f"{folder}.c2sr"


def test_a_stream_that_an_audit_log_lacks_has_no_hash(analyst, tmp_path):
    (tmp_path / "audit.log").write_bytes(intrusion().text())
    workspace = analyst.open(import_logs(tmp_path / "audit.log", tmp_path / "t.c2sr").path)
    analyst.select("tcp:192.0.2.9:80")
    analyst.click_tab(workspace.events, workspace.follow)
    analyst.settle()
    assert workspace.follow.view.empty == "No bytes were recorded" and not workspace.follow.keep.digest
