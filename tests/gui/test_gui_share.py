"""Slices, redaction and the search for secrets, from the window."""

import os
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from analyst import texts

from c2sr import api
from c2sr.clock import Clock
from c2sr.gui.investigation import Draft
from c2sr.gui.resource.byte_map import cells_of
from c2sr.gui.resource.dump import Block, pieces, read_runs
from c2sr.model.content import Content
from c2sr.report import reruns
from c2sr.report.voice import Voice
from c2sr.transform import slices
from incidents import Recording, c2sr

SECRET = "plum-Orchard-7731"


@pytest.fixture(scope="module")
def leak(tmp_path_factory):
    """The secret is found in a file, goes through a pipe, and is written to another."""
    folder = tmp_path_factory.mktemp("leak")
    (folder / "work").mkdir()
    (folder / "work/account").write_text(f"word={SECRET}\nhost=mail.test\n")
    return Recording(folder, "dd if=account status=none | dd of=copy status=none; ls >/dev/null")


@pytest.fixture(scope="module")
def redacted(leak, tmp_path_factory):
    path = tmp_path_factory.mktemp("redacted") / "redacted.c2sr"
    api.Trace(leak.path).redact(os.fspath(path), [SECRET.encode()])
    return path


class Unmasked:
    is_on = False

    def __call__(self, text, is_content=False):
        return text


def find(analyst, dialog):
    analyst.click(dialog.find_button)
    analyst.settle()
    return texts(dialog.table)


def test_a_scenes_slice_opens_on_its_scene_and_names_its_parent(analyst, download, tmp_path):
    begin, end = (download.events(name, download.site.resource)[0].id for name in ("connect", "recvfrom"))
    workspace = analyst.open(download.path, begin, end)
    analyst.from_menu("File", "Export slice…")
    dialog = workspace.sharing.slicer
    assert dialog.of_scene.isChecked() and dialog.ranges.field.text() == f"{begin}..{end}"
    dialog.output.path.field.setText(os.fspath(tmp_path / "part.c2sr"))
    analyst.click(dialog.export_button)
    analyst.settle()
    assert "It reconstructs" in dialog.output.result.toPlainText(), dialog.output.work.state.text()
    analyst.click(dialog.output.open_button)
    analyst.settle()
    assert analyst.workspace.investigation.draft == Draft(begin, end)
    assert analyst.window.status.derived.text() == f"Sliced, from {download.trace.sha256[:8]}…"
    assert analyst.workspace.summary.entry(1).parent == download.trace.sha256


def test_bad_choices_write_nothing_and_a_file_is_not_replaced_unasked(analyst, leak, tmp_path):
    workspace = analyst.open(leak.path)
    workspace.investigation.slice_wanted.emit(process := workspace.investigation.model.processes[-1])
    dialog, path = workspace.sharing.slicer, tmp_path / "part.c2sr"
    assert dialog.of_process.isChecked() and dialog.pid.text() == str(process.pid)
    dialog.output.path.field.setText(os.fspath(path))
    dialog.of_ranges.setChecked(True)
    for text, said in (("7", "no range"), ("soon..later", "is not an event's id"), ("", "at least one range")):
        dialog.ranges.field.setText(text)
        analyst.click(dialog.export_button)
        analyst.settle()
        assert said in dialog.output.work.state.text() and not path.exists()
    path.write_text("mine")
    dialog.of_process.setChecked(True)
    analyst.click(dialog.export_button)
    assert "exists" in dialog.output.work.state.text() and path.read_text() == "mine"
    analyst.click(dialog.export_button)
    analyst.settle()
    assert f"process {process.pid}" in dialog.output.made.detail


def test_a_cancelled_slice_leaves_no_file(analyst, leak, tmp_path, monkeypatch):
    clicked, make = threading.Event(), slices.make_slice
    monkeypatch.setattr(slices, "make_slice", lambda *given: clicked.wait() and make(*given))
    (sharing := analyst.open(leak.path).sharing).slice()
    sharing.slicer.output.path.field.setText(os.fspath(tmp_path / "part.c2sr"))
    try:
        analyst.click(sharing.slicer.export_button)
        analyst.click(sharing.slicer.output.work.cancel)
    finally:
        clicked.set()
    analyst.settle()
    assert "Cancelled" in sharing.slicer.output.work.state.text() and not os.listdir(tmp_path)


def test_selected_bytes_are_redacted_but_for_the_hit_that_is_kept(analyst, leak, tmp_path):
    workspace = analyst.open(leak.path)
    analyst.select(leak.name("account"))
    view = workspace.content.text
    assert view.find(SECRET)
    analyst.from_context_menu(view.viewport(), view.cursorRect().center(), "Redact this…")
    dialog = workspace.sharing.redactor
    assert dialog.form.literals.lines() == [SECRET] and not dialog.write_button.isEnabled()
    rows = find(analyst, dialog)
    at = next(at for at, row in enumerate(rows) if row["Resource"] == leak.name("copy"))
    analyst.click_row(dialog.table, at)
    assert workspace.investigation.selected_event.id == int(rows[at]["Event"])
    assert dialog.table.kept == {at + 1}
    dialog.form.rules["tokens"].setChecked(True)
    assert not dialog.write_button.isEnabled() and "Find again" in dialog.tally.text()
    dialog.form.rules["tokens"].setChecked(False)
    dialog.output.path.field.setText(os.fspath(tmp_path / "clean.c2sr"))
    analyst.click(dialog.write_button)
    analyst.settle()
    assert dialog.output.made, dialog.output.work.state.text()
    assert (dialog.output.made.hits, dialog.output.made.kept_hits) == (len(rows) - 1, 1)
    dialog.table.selectAll()
    analyst.click(dialog.keep)
    assert len(dialog.table.kept) == len(rows)
    dialog.reject()
    workspace.sharing.redact()
    assert workspace.sharing.redactor.form.literals.lines() == []
    analyst.window.close()
    kept = [path.read_bytes() for path in Path(os.environ["XDG_CONFIG_HOME"]).rglob("*") if path.is_file()]
    assert kept and not any(SECRET.encode() in each for each in kept)


def test_a_packed_case_is_offered_a_scan(analyst, leak, tmp_path):
    page = analyst.open(leak.path).case
    page.pack(os.fspath(tmp_path / "all.c2sr-case"))
    analyst.settle()
    analyst.click(page.scan.link)
    dialog = page.scan.dialog
    dialog.form.load(os.fspath(tmp_path / "secrets"))
    assert "No such file" in dialog.work.state.text()
    (tmp_path / "secrets").write_text(SECRET)
    dialog.form.load(os.fspath(tmp_path / "secrets"))
    analyst.click(dialog.scan_button)
    analyst.settle()
    assert leak.name("account") in {row["Resource"] for row in texts(dialog.table)}
    analyst.click(dialog.form.forget)
    assert not texts(dialog.table) and not dialog.work.state.text()


def test_redacted_bytes_are_told_from_unknown_ones():
    content = Content.joined([Content.of(b"abcd").without([1, 2, 2, 4]), Content(2)])
    blocks = [Block(read_runs(content, 0, 6))]
    assert "".join(piece.span.text for piece in pieces(blocks, 0)) == "a⟦3 redacted bytes: 1–3⟧⟦2 unknown bytes: 4–5⟧"
    assert "61 ×× ×× ×× ?? ??" in "".join(piece.span.text for piece in pieces(blocks, 8))
    assert cells_of(content, []).totals == (1, 0, 2, 3)


def test_the_views_say_what_is_redacted(analyst, leak, redacted):
    workspace, mark = analyst.open(redacted), f"⟦{len(SECRET)} redacted bytes"
    for name in ("account", "copy"):
        analyst.select(leak.name(name))
        assert workspace.content.text.toPlainText().startswith(f"word={mark}: 5–21⟧\nhost=mail.test")
        assert "17 redacted" in workspace.content.extent.text()
    workspace.investigation.filter_wanted.emit("call == read or call == write")
    analyst.settle()
    rows = [row for row in texts(workspace.events.table) if mark in " ".join(row.values())]
    assert {"read", "write"} <= {text for row in rows for text in row.values()}
    assert analyst.window.status.derived.text().startswith("Redacted, from ")
    at = next(
        at
        for at in range(len(texts(workspace.summary)))
        if getattr(workspace.summary.entry(at), "name", "") == leak.name("copy")
    )
    assert workspace.summary.model().index(at, 3).data() == "redacted"


def test_follow_triage_and_the_report_say_what_is_redacted(leak, redacted, tmp_path):
    pipe = next(
        each.name
        for each in leak.model.resources
        if each.name.startswith("pipe:") and each.events[-1].image.name == "dd"
    )
    assert b"17 redacted bytes" in c2sr("follow", redacted, pipe).stdout
    assert f"Derived from {leak.trace.sha256[:12]}".encode() in c2sr("triage", redacted).stdout
    assert c2sr("report", redacted, "-o", tmp_path / "report.html").returncode == 0
    page = (tmp_path / "report.html").read_text().replace("<wbr>", "")
    assert "Derived, stage 1" in page and leak.trace.sha256 in page and "some of its bytes are redacted" in page


def test_an_exported_report_is_offered_a_scan(analyst, leak, tmp_path):
    (workspace := analyst.open(leak.path)).make_report()
    workspace.report.path.field.setText(path := os.fspath(tmp_path / "report.html"))
    analyst.click(workspace.report.export_button)
    analyst.settle()
    analyst.click(workspace.report.scan.link)
    dialog = workspace.report.scan.dialog
    dialog.form.add([b"if=account"])
    analyst.click(dialog.scan_button)
    analyst.settle()
    assert dialog.path.path == path and dialog.table.hits


def test_an_attempt_under_the_debugger_is_not_offered_again(analyst, tmp_path):
    investigation = analyst.open(Recording(tmp_path, "true").path).investigation
    analyst.reconstruct()
    run, voice = investigation.case.contents.runs[-1], Voice(Unmasked(), Clock())
    for flags, is_offered in (([], True), (["--debugger"], False), (["--", "tool", "--debugger"], True)):
        repeat = reruns.rerun(investigation.model, voice, replace(run, flags=flags), "t.c2sr").repeat
        assert any("--again=" in line for line in repeat) == is_offered
