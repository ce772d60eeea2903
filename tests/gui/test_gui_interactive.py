"""Holds, terminals and what-ifs in the window."""

import pytest
from analyst import texts
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from incidents import Recording


def ask(analyst, **choices):
    analyst.from_menu("Reconstruct", "Run interactively…")
    dialog = analyst.workspace.desk.dialog
    for name, choice in choices.items():
        field = getattr(dialog, name)
        field.setChecked(choice) if isinstance(choice, bool) else field.setCurrentText(choice)
    analyst.click(dialog.start)
    return analyst.workspace.desk.stage


def type_line(analyst, view, line, answer):
    QTest.keyClicks(view, line)
    QTest.keyClick(view, Qt.Key.Key_Return)
    analyst.until(lambda: answer in view.text())


def outcomes(workspace):
    return [row["Outcome"] for row in texts(workspace.attempts.table)]


def test_hold_at_send_and_look_around_in_a_shell(analyst, download):
    workspace = analyst.open(download.path, None, download.events("write", "second")[0].id)
    stage = ask(analyst, hold="at SEND")
    analyst.until(lambda: stage.state.text().startswith("Held at SEND"))
    analyst.click(stage.shell)
    analyst.until(lambda: stage.views and "$" in stage.views[1].text())
    type_line(analyst, view := stage.views[1], "cat second; echo; stty size", "<b>two</b>\n")
    analyst.until(lambda: view.text().splitlines()[-1].endswith("$"))
    assert int(view.text().splitlines()[-2].split()[1]) > 80
    analyst.click(stage.go_on)
    analyst.settle()
    assert outcomes(workspace) == ["✓ consistent", "✓ consistent (interactive)"] and view.ended


def test_closing_the_stage_stops_what_is_held(analyst, download):
    workspace = analyst.open(download.path)
    analyst.reconstruct()
    stage = ask(analyst, hold="at SBEGIN", tools=False)
    analyst.until(lambda: stage.state.text().startswith("Held at SBEGIN"))
    assert not stage.gdb.isVisible()
    stage.close()
    analyst.settle()
    assert "stopped by the analyst" in outcomes(workspace)[1] and "Failed" in workspace.attempts.headline.text()


def test_step_through_a_script_in_its_debugger(analyst, tmp_path):
    recording = Recording(tmp_path, ["perl", "-e", "$name = <STDIN>;\nprint $name"], stdin=b"Ada")
    workspace = analyst.open(recording.path)
    stage = ask(analyst, terminal=True, debugger=True)
    analyst.until(lambda: stage.views and "DB<1>" in stage.views[1].text())
    type_line(analyst, view := stage.views[1], "n", "print $name")
    type_line(analyst, view, "p $name x 2", "AdaAda")
    type_line(analyst, view, "c", "")
    analyst.settle()
    assert "deviated" in outcomes(workspace)[1] and view.ended


def test_type_into_the_programs_terminal(analyst, tmp_path):
    recording = Recording(tmp_path, "echo Name?; read name; echo Hello, $name", stdin=b"Ada\n")
    workspace = analyst.open(recording.path)
    stage = ask(analyst, terminal=True)
    analyst.until(lambda: stage.views and "Name?" in stage.views[1].text())
    QTest.keyClicks(view := stage.views[1], "wrong")
    QTest.keyClick(view, Qt.Key.Key_U, Qt.KeyboardModifier.ControlModifier)
    type_line(analyst, view, "Ada", "Hello, Ada")
    analyst.settle()
    view.copy()
    assert outcomes(workspace) == ["✓ consistent (interactive)"]
    assert QApplication.clipboard().text() == "Name?\nAda\nHello, Ada"


def test_edit_a_response_and_see_it_labelled(analyst, download, tmp_path):
    workspace = analyst.open(download.path)
    workspace.investigation.select_id(download.events(resource=download.site.resource, holding=b"two")[0].id)
    analyst.from_menu("Reconstruct", "What if…")
    editor, dialog = workspace.desk.editor, workspace.desk.dialog
    assert editor.page.toPlainText() == "<b>two</b>"
    editor.page.setPlainText("three⟦21⟧")
    analyst.click(editor.keep)
    dialog.keep.field.setText(str(tmp_path))
    analyst.click(dialog.start)
    analyst.settle()
    attempts = workspace.attempts
    assert outcomes(workspace)[1].startswith("≈ deviated (altered)") and "(altered)" in attempts.headline.text()
    analyst.click_tab(attempts, attempts.output)
    assert "\nthree!\n" in attempts.output.toPlainText()
    assert not analyst.window.status.altered.isVisible()
    analyst.open(tmp_path / "attempt.c2sr")
    assert analyst.window.status.altered.isVisible()


@pytest.mark.parametrize("subject, message", [("/usr", "No file can be put"), ("1", "neither a request")])
def test_what_cannot_be_edited_says_why(analyst, download, subject, message):
    desk = analyst.open(download.path).desk
    desk.present()
    desk.dialog.path.setText(subject)
    analyst.click(desk.dialog.add)
    analyst.settle()
    assert message in desk.dialog.message.text() and desk.editor is None


def test_a_tools_output_is_shown(analyst, download):
    workspace = analyst.open(download.path)
    ask(analyst, under="strace")
    analyst.settle()
    analyst.click_tab(workspace.attempts, workspace.attempts.output)
    assert "Unjudged" in workspace.attempts.headline.text() and "GET /second" in workspace.attempts.output.toPlainText()
    analyst.click_tab(workspace.attempts, workspace.attempts.compare)
    assert not texts(workspace.attempts.compare.table)
