"""From a lead to a report, and the case in the window."""

from pathlib import Path

import pypdfium2
from analyst import texts
from PySide6.QtTest import QTest

import c2sr as api


def test_from_the_demo_through_a_lead_and_a_reconstruction_to_a_report_in_five_clicks(analyst):
    analyst.click(analyst.window.welcome.demo_button)
    analyst.settle()
    workspace, summary = analyst.workspace, analyst.workspace.summary
    lead = summary.entry(1)
    assert summary.isVisible() and lead.rule == "downloaded-and-run"
    analyst.click(summary.viewport(), summary.visualRect(summary.model().index(1, 3)).center())
    assert (workspace.investigation.scene.begin.id, workspace.investigation.scene.end.id) == (lead.begin, lead.event)
    analyst.reconstruct()
    analyst.click(workspace.report_button)
    dialog = workspace.report
    QTest.keyClicks(dialog.examiner, "An examiner")
    analyst.click(dialog.export_button)
    analyst.until(lambda: dialog.state.text().startswith("Wrote") and dialog.pages)
    first = pypdfium2.PdfDocument(dialog.path.path)[0].get_textpage().get_text_range()
    assert "An examiner" in first and "(consistent)" in first and "that file was then run" in " ".join(first.split())
    assert not dialog.pages[0].pixmap().isNull()
    dialog.reject()
    analyst.settle()
    assert api.Trace(workspace.investigation.document.path).case.details().examiner == "An examiner"


def test_what_is_typed_is_saved_even_if_the_window_closes(analyst, demo):
    workspace = analyst.open(demo.path, demo.begin, demo.end)
    analyst.from_menu("Case", "Bookmark the selected event")
    assert workspace.investigation.case.by_event[demo.begin][0].kind == "bookmark"
    analyst.from_menu("Case", "Note…")
    QTest.keyClicks(workspace.case.editor.text, "half a <b>thought")
    analyst.window.close()
    items = api.Trace(demo.path).case.items()
    assert [(item.kind, item.text, item.events) for item in items] == [
        ("bookmark", "", [demo.begin]),
        ("note", "half a <b>thought", [demo.begin]),
    ]


def test_another_processs_attempt_shows_runs_again_and_packs(analyst, demo, tmp_path):
    workspace = analyst.open(demo.path)
    page = workspace.case
    analyst.click_tab(workspace.events, page)
    api.Trace(demo.path).reconstruct(demo.begin, demo.end)
    analyst.until(lambda: texts(page.table))
    analyst.click_row(page.table, 0)
    analyst.click(page.again)
    analyst.until(lambda: len(texts(page.table)) == 2 and not workspace.runner.busy)
    assert workspace.investigation.scene.end.id == demo.end
    assert texts(workspace.attempts.table)[0]["Outcome"].startswith("✓ consistent")
    analyst.settle()
    page.pack(packed := str(tmp_path / "for a colleague.c2sr-case"))
    analyst.settle()
    other = analyst.open(packed)
    assert Path(other.investigation.document.path).parent.name == "for a colleague"
    assert len(other.investigation.case.contents.runs) == 2


def test_an_editor_that_changed_nothing_keeps_another_processs_words(analyst, demo):
    item = (case := api.Trace(demo.path).case).note("first")
    page = analyst.open(demo.path).case
    page.edit(item)
    case.edit(item.number, text="theirs")
    page.editor.accept()
    analyst.settle()
    assert [each.text for each in case.items()] == ["theirs"]


def test_the_summary_follows_the_rules(analyst, demo, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (own := tmp_path / "c2sr/rules/own.toml").parent.mkdir(parents=True, exist_ok=True)
    own.write_text("[rule]")
    workspace = analyst.open(demo.path)
    assert "not looked for" in workspace.summary.model().index(1, 0).data()
    high = ("downloaded-and-run", "credentials-then-sent", "deleted-itself")
    for rules, heading in (((), "High leads (3)"), (high, "What ran (5)")):
        own.write_text("".join(f"[[rule]]\nid = '{id}'\noff = true\n" for id in rules))
        workspace.leads.look()
        analyst.settle()
        assert workspace.summary.model().index(0, 0).data() == heading
