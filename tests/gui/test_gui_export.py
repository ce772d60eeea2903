"""File > Export."""

import os
import threading

from c2sr.export import run
from consumers import har_log, sheet


def export(analyst, dialog):
    analyst.click(dialog.export_button)
    analyst.settle()
    return dialog.outcome.toPlainText() if dialog.made else dialog.work.state.text()


def test_the_filter_the_scene_and_the_whole_trace_are_exported(analyst, download, tmp_path):
    begin, end = (download.events(name, download.site.resource)[0].id for name in ("connect", "recvfrom"))
    workspace = analyst.open(download.path, begin, end)
    analyst.type(workspace.filter_bar.field, "call == execve")
    analyst.from_menu("File", "Export…")
    dialog = workspace.exporter
    dialog.path.field.setText(os.fspath(table := tmp_path / "part.csv"))
    assert "events with call == execve" in export(analyst, dialog) and dialog.scan.isVisible()
    assert [int(row["id"]) for row in sheet(table)] == [event.id for event in download.events("execve")]
    dialog.of_scene.click()
    assert "Click Export again" in export(analyst, dialog) and sheet(table)[0]["call"] == "execve"
    export(analyst, dialog)
    assert [int(sheet(table)[at]["id"]) for at in (0, -1)] == [begin, end]
    dialog.of_trace.click()
    dialog.formats["har"].click()
    assert "2 requests of the whole trace" in export(analyst, dialog)
    assert har_log(tmp_path / "part.har")["entries"][1]["response"]["content"]["text"] == "<b>two</b>"
    dialog.path.field.setText(os.fspath(tmp_path / "no/such.har"))
    assert "there is no such folder" in export(analyst, dialog)


def test_an_export_can_be_cancelled(analyst, download, tmp_path, monkeypatch):
    written, cancelled, sha256 = threading.Event(), threading.Event(), run._sha256

    def wait(*arguments):
        written.set()
        cancelled.wait()
        return sha256(*arguments)

    monkeypatch.setattr(run, "_sha256", wait)
    workspace = analyst.open(download.path)
    analyst.from_menu("File", "Export…")
    dialog = workspace.exporter
    assert dialog.of_trace.isChecked() and not dialog.of_filter.isEnabled()
    dialog.path.field.setText(os.fspath(tmp_path / "all.csv"))
    analyst.click(dialog.export_button)
    try:
        analyst.until(written.is_set)
        analyst.click(dialog.work.cancel)
    finally:
        cancelled.set()
    analyst.settle()
    assert dialog.work.state.text() == "Cancelled. Nothing was written." and not list(tmp_path.iterdir())
