"""From choosing a scene to its verdict, with real sandboxes."""

import os
import signal
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from analyst import texts
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QApplication, QFileDialog

from c2sr.gui.investigation import Edge
from incidents import Recording, Site


def children(of=None):
    found = set()
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):  # it has just ended
            if f"\nPPid:\t{of or os.getpid()}\n".encode() in status.read_bytes():
                found.add(status.parent.name)
    return found


def sandboxes():
    """Attempts run in a process of their own, whose children these are."""
    return {grandchild for child in children() for grandchild in children(child)}


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """A recording, and a command for it that never gets anywhere."""
    return Recording(tmp_path_factory.mktemp("endless"), "echo done"), "sh -c 'while :; do :; done'"


def start_endless(analyst, endless):
    recording, command = endless
    workspace = analyst.open(recording.path, None, recording.events("write")[0].id)
    analyst.type(workspace.timeline.scene_bar.command, command)
    earlier = children()
    analyst.click(workspace.reconstruct_button)
    analyst.until(lambda: (texts(workspace.attempts.table) and sandboxes()) or not workspace.runner.busy)
    assert workspace.runner.busy, workspace.attempts.details.toPlainText()
    return workspace, earlier


def test_drag_both_handles_click_reconstruct_and_the_row_turns_consistent(analyst, download):
    workspace = analyst.open(download.path)
    connect = download.events("connect", download.site.resource)[0]
    last_use = download.events(resource="second")[-1]
    analyst.drag_handle(Edge.BEGIN, analyst.mark(connect) - QPointF(8, 0))
    analyst.drag_handle(Edge.END, analyst.mark(last_use) + QPointF(4, 0))
    scene = workspace.investigation.scene
    assert (scene.begin.id, scene.end.id) == (connect.id, last_use.id)

    outcomes = []
    workspace.runner.changed.connect(lambda: outcomes.extend(r["Outcome"] for r in texts(workspace.attempts.table)))
    attempts = analyst.reconstruct()
    assert (outcomes[0], outcomes[-1]) == ("running…", "✓ consistent")
    assert attempts.table.isVisible() and len(texts(attempts.table)) == 1
    assert attempts.headline.text() == "✓ Consistent"
    assert "Condition 1 is met" in attempts.details.toPlainText()
    assert "Condition 2 is met" in attempts.details.toPlainText()
    analyst.click_tab(attempts, attempts.output)
    assert "<b>two</b>" in attempts.output.toPlainText()


def test_the_table_fills_as_tpa_adjusts(analyst, ticket):
    workspace = analyst.open(ticket.path, ticket.begin, ticket.end)
    analyst.type(workspace.timeline.scene_bar.command, ticket.command)
    sizes = set()
    workspace.runner.changed.connect(lambda: sizes.add(len(texts(workspace.attempts.table))))
    attempts = analyst.reconstruct()
    rows = texts(attempts.table)
    assert len(rows) > 2 and sizes == set(range(len(rows) + 1))
    assert rows[0]["Outcome"].startswith("✗ failed: ")
    assert rows[attempts.table.chosen]["Outcome"] == "✓ consistent"
    assert (rows[attempts.table.chosen]["t2"], rows[attempts.table.chosen]["t3"]) == ("TZ3", "TZ5")

    analyst.click_row(attempts.table, 0)
    details = attempts.details.toPlainText()
    recorded, actual = details.splitlines()[:2]
    assert recorded.startswith("recorded  GET /") and actual.startswith("attempt   GET /")
    assert "Attempt 1: failed" in details and recorded[10:31] != actual[10:31]
    assert "SBEGIN was reproduced, but SEND was not" in details and "is met" not in details


def test_a_verdict_stays_with_its_scene(analyst, download):
    workspace = analyst.open(download.path)
    attempts = analyst.reconstruct()
    assert not attempts.warning.isVisible()
    analyst.drag_handle(Edge.END, analyst.mark(download.events(resource="first")[0]))
    assert attempts.warning.isVisible() and attempts.headline.text().startswith("Earlier scene")
    analyst.click(attempts.go_back)
    assert not attempts.warning.isVisible() and attempts.headline.text() == "✓ Consistent"
    analyst.type(workspace.timeline.scene_bar.command, "true")
    assert attempts.warning.isVisible()
    assert not analyst.open(download.path).attempts.isVisible()


def test_deviations_are_listed_and_strict_makes_them_fail(analyst, download):
    workspace = analyst.open(download.path)
    analyst.type(workspace.timeline.scene_bar.command, "sh -c 'exit 0'")
    attempts = analyst.reconstruct()
    assert attempts.headline.text() == "≈ Deviated"
    assert "Condition 1 is met" not in attempts.details.toPlainText()
    analyst.click_tab(attempts, attempts.deviations)
    assert ("deviation", "no-send") in [(row["Is"], row["Kind"]) for row in texts(attempts.deviations.table)]
    analyst.from_menu("Reconstruct", "Strict: any deviation is a failure")
    assert analyst.reconstruct().headline.text() == "✗ Failed"
    assert "strict" in attempts.subject.text()


def test_the_files_can_be_kept(analyst, download, tmp_path):
    workspace = analyst.open(download.path, None, download.events("write", "second")[-1].id)
    analyst.press("Ctrl+Shift+R")
    dialog = analyst.window.findChild(QFileDialog)
    dialog.setDirectory(str(tmp_path))
    dialog.accept()
    analyst.settle()
    assert [path.read_bytes() for path in tmp_path.rglob("second")] == [b"<b>two</b>"]
    assert f"kept in {tmp_path}" in workspace.attempts.details.toPlainText()


def test_stop_ends_the_run_without_a_verdict(analyst, endless):
    workspace, _ = start_endless(analyst, endless)
    assert not workspace.reconstruct_button.isEnabled()
    analyst.click(workspace.attempts.stop)
    analyst.settle()
    assert workspace.attempts.headline.text() == "Stopped, no verdict"
    assert texts(workspace.attempts.table)[-1]["Outcome"] == "stopped"
    assert workspace.reconstruct_button.isEnabled() and not sandboxes()


@pytest.mark.parametrize("open_another_first", [False, True])
def test_closing_during_a_run_leaves_nothing(analyst, endless, download, open_another_first):
    _, earlier = start_endless(analyst, endless)
    running = sandboxes()
    if open_another_first:
        analyst.open(download.path)
    analyst.window.close()
    assert children() <= earlier and not any(os.path.exists(f"/proc/{pid}") for pid in running)
    assert not [thread for thread in threading.enumerate() if thread.name == "c2sr-job"]


def test_a_killed_attempt_process_is_reported_and_the_next_run_works(analyst, endless):
    workspace, earlier = start_endless(analyst, endless)
    running = sandboxes()
    (supervisor,) = children() - earlier
    os.kill(int(supervisor), signal.SIGKILL)
    analyst.settle()
    assert "was killed" in workspace.attempts.details.toPlainText()
    analyst.until(lambda: not any(map(children, running)))
    analyst.click(workspace.timeline.scene_bar.reset)
    assert analyst.reconstruct().headline.text() == "✓ Consistent"


def test_the_demo_takes_two_clicks_and_its_second_scene_several_attempts(analyst, tmp_path, monkeypatch):
    for variable in ("HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    analyst.click(analyst.window.welcome.demo_button)
    analyst.settle()
    assert [handle.x is not None for handle in analyst.lanes.handles] == [True, True]
    assert analyst.reconstruct().headline.text() == "✓ Consistent"
    analyst.click(analyst.workspace.scenes_button)
    analyst.choose(QApplication.activePopupWidget(), "The advert alone, which needs TPA")
    attempts = analyst.reconstruct()
    assert attempts.headline.text() == "✓ Consistent" and len(texts(attempts.table)) >= 3


def test_choosing_another_of_the_alike_requests_moves_the_scene(analyst, tmp_path):
    replies = iter([b"first", b"second"])
    with Site({"/news": lambda: next(replies)}) as site:
        recording = Recording(tmp_path, f"curl -s {site.url}/news; curl -s {site.url}/news")
    connects, writes = recording.events("connect", site.resource), recording.events("write", "stdout")
    workspace = analyst.open(recording.path, connects[0].id, writes[0].id)
    offer = workspace.timeline.scene_bar.alike
    analyst.until(offer.isVisible)
    analyst.click(offer.chooser)
    menu = QApplication.activePopupWidget()
    assert [action.isChecked() for action in menu.actions()] == [True, False]
    assert "another reply" in menu.actions()[1].text()
    analyst.choose(menu, menu.actions()[1].text())
    scene = workspace.investigation.scene
    assert (scene.begin.id, scene.end.id) == (connects[1].id, writes[1].id)
