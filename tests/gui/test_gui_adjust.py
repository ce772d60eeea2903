"""Adjusting an attempt by hand, and comparing it with the recording."""

import threading
from itertools import pairwise

import pytest
from analyst import LEFT, pixel, texts
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QPointF
from PySide6.QtTest import QTest
from test_gui_reconstruct import children

from c2sr.gui.attempts.axis import Axis
from c2sr.reconstruct.results import Choice, Timeline, TimeZone


@pytest.fixture
def failed(analyst, ticket):
    """The panel after one attempt, whose three calls got zones 1, 2 and 3 and need 1, 3 and 5."""
    workspace = analyst.open(ticket.path, ticket.begin, ticket.end)
    assert not workspace.attempts.isVisible()
    workspace.investigation.set_command(ticket.command)
    analyst.from_menu("Reconstruct", "Reconstruct once, without TPA")
    analyst.window.activateWindow()  # no window manager gives it back after the menu
    analyst.until(analyst.window.isActiveWindow)
    assert workspace.attempts.headline.text() == "✗ Failed" and rows(workspace.attempts) == [("TZ1", "TZ2", "TZ3")]
    return workspace.attempts


def rows(panel):
    return [(row["t1"], row["t2"], row["t3"]) for row in texts(panel.table)]


def shown(panel):
    return list(panel.adjuster.zones(panel.adjuster.timeline).values())


def drag_call(analyst, panel, call, zone):
    figure = panel.projection.figure
    analyst.drag(figure.viewport(), figure.dot(call - 1), figure.box(zone - 1).center())


def click_cell(analyst, panel, call, zone):
    matrix = panel.projection.matrix
    matrix.scrollTo(index := matrix.model().index(zone - 1, call - 1))
    analyst.click(matrix.viewport(), matrix.visualRect(index).center())


def run(analyst, button):
    analyst.click(button)
    analyst.settle()


def test_a_drag_turns_a_failed_attempt_consistent(analyst, failed, ticket):
    investigation = analyst.workspace.investigation
    assert not failed.run_adjusted.isEnabled()
    assert ticket.begin < investigation.attempt_position.event.id < ticket.end
    drag_call(analyst, failed, 3, 5)
    assert "t3 → TZ5" in failed.projection.advice.text()
    run(analyst, failed.run_adjusted)
    assert failed.headline.text() == "✗ Failed" and failed.table.chosen == 1

    drag_call(analyst, failed, 2, 3)
    run(analyst, failed.run_adjusted)
    assert rows(failed) == [("TZ1", "TZ2", "TZ3"), ("TZ1", "TZ2", "TZ5"), ("TZ1", "TZ3", "TZ5")]
    assert texts(failed.table)[2]["Outcome"] == "✓ consistent (yours)" and failed.headline.text() == "✓ Consistent"
    assert "Condition 1 is met" in failed.details.toPlainText()
    assert (investigation.attempt_position.number, investigation.attempt_position.event.id) == (3, ticket.end)

    drag_call(analyst, failed, 1, 2)
    run(analyst, failed.run_adjusted)
    assert texts(failed.table)[3]["Outcome"].startswith("✗") and failed.table.chosen == 3
    assert failed.headline.text() == "✓ Consistent" and failed.subject.text().startswith("best is attempt 3 of 4")


def test_a_drag_shows_its_effect_at_once_and_can_be_called_off_or_undone(analyst, failed):
    figure = failed.projection.figure
    QTest.mousePress(figure.viewport(), LEFT, pos=pixel(figure.dot(0)))
    QTest.mouseMove(figure.viewport(), pixel(figure.box(3).center()))
    assert shown(failed) == [4, 4, 4], "a clock never goes back"
    analyst.press("Esc", figure)
    QTest.mouseRelease(figure.viewport(), LEFT, pos=pixel(figure.box(3).center()))
    assert shown(failed) == [1, 2, 3]

    history = analyst.workspace.investigation.history
    drag_call(analyst, failed, 2, 5)
    analyst.click(failed.projection.reset)
    assert shown(failed) == [1, 2, 3]
    history.undo()
    assert (shown(failed), history.undoText()) == ([1, 5, 5], "moving t2")
    history.undo()
    assert shown(failed) == [1, 2, 3] and not failed.run_adjusted.isEnabled()


def test_a_dragged_edge_gives_the_calls_beyond_it_the_other_zone(analyst, failed):
    figure = failed.projection.figure
    level = figure.box(0).center().y()

    def drag_edge(zone, x):
        analyst.drag(figure.viewport(), QPointF(figure.box(zone - 1).left(), level), QPointF(x, level))

    drag_edge(2, 5000)  # it pushes the others, and wherever the calls fell in this run, they now lie before it
    assert shown(failed) == [1, 1, 1]
    drag_edge(2, figure.dot(1).x() - 7)
    expected = [1 + (figure.dot(call).x() > figure.box(1).left()) for call in range(3)]
    assert shown(failed) == expected
    run(analyst, failed.run_adjusted)
    assert rows(failed)[1] == tuple(f"TZ{zone}" for zone in expected)

    for keys in ("Ctrl+J", "Up", "Shift+Left", "Shift+Right"):
        analyst.press(keys)
    assert analyst.workspace.investigation.history.undoText() == f"moving the edge of TZ{figure.edge + 1}"
    beyond = [figure.dot(call).x() > figure.box(figure.edge).left() for call in range(3)]
    assert failed.adjuster.edits.edges and [zone > figure.edge for zone in shown(failed)] == beyond


def test_a_pin_from_the_matrix_constrains_the_search(analyst, failed):
    matrix, timeline = failed.projection.matrix, failed.adjuster.timeline
    distance = abs(timeline.calls[1].delta_ns - timeline.zones[2].delta_ns)
    assert matrix.model().index(2, 1).data() == f"{distance / 1e6:.3f}" and not failed.search.isEnabled()
    click_cell(analyst, failed, 2, 3)
    analyst.click(failed.projection.pin)
    assert failed.projection.pin.text() == "Unpin t2"
    drag_call(analyst, failed, 3, 1)
    assert shown(failed) == [1, 3, 3] and "t2 is pinned to TZ3" in failed.projection.advice.text()

    run(analyst, failed.search)
    assert {row[1] for row in rows(failed)[1:]} == {"TZ3⚑"} and rows(failed)[-1] == ("TZ1", "TZ3⚑", "TZ5")
    assert [row["#"] for row in texts(failed.table)] == [str(n + 1) for n in range(len(rows(failed)))]
    assert failed.headline.text() == "✓ Consistent"
    QTest.mouseDClick(failed.projection.figure.viewport(), LEFT, pos=pixel(failed.projection.figure.dot(1)))
    assert not failed.adjuster.edits.pins


def test_all_of_it_by_keyboard(analyst, failed):
    for keys in ("Ctrl+J", "Right", "Shift+Right", "P", "Right", "Shift+Right", "Shift+Right"):
        analyst.press(keys)
    assert shown(failed) == [1, 3, 5]
    analyst.press("Ctrl+Return")
    assert rows(failed)[1] == ("TZ1", "TZ3⚑", "TZ5") and failed.headline.text() == "✓ Consistent"
    analyst.press("Tab")
    matrix = failed.projection.matrix
    assert matrix.hasFocus()
    for keys in ("Up", "Space"):
        analyst.press(keys)
    assert shown(failed) == [1, 3, 4]


def test_after_stop_the_ended_attempts_can_be_adjusted(analyst, ticket):
    workspace = analyst.open(ticket.path, ticket.begin, ticket.end)
    workspace.investigation.set_command(ticket.command.replace(".s.s.s", ".s.s"))  # no assignment can mend it
    panel, runner = workspace.attempts, workspace.runner
    analyst.click(workspace.reconstruct_button)
    analyst.until(lambda: runner.run.attempts.get(1))
    runner.stop()
    analyst.settle()
    ended = sum(map(bool, runner.run.attempts.values()))
    analyst.click_row(panel.table, 0)
    drag_call(analyst, panel, 2, 5)
    run(analyst, panel.run_adjusted)
    last = texts(panel.table)[-1]
    assert (last["#"], last["t1"], last["t2"], panel.headline.text()) == (str(ended + 1), "TZ1", "TZ5", "✗ Failed")


def test_the_position_moves_while_an_attempt_runs(analyst, download):
    investigation, positions = analyst.open(download.path).investigation, []
    investigation.attempt_moved.connect(lambda: positions.append(investigation.attempt_position))
    analyst.reconstruct()
    *running, last = filter(None, positions)
    assert running and all(position.running for position in running)
    assert (last.number, last.event.id, last.running) == (1, investigation.scene.end.id, False)


def test_a_deviation_leads_to_its_event_and_each_attempt_has_its_own_output(analyst, failed):
    investigation, cause = analyst.workspace.investigation, failed.adjuster.attempt.cause
    analyst.click_tab(failed, failed.deviations)
    assert {row["Is"] for row in texts(failed.deviations.table)} == {"cause", "deviation", "note"}
    analyst.click_row(failed.deviations.table, 0)
    assert investigation.selected_event.id == cause.event
    analyst.click_tab(failed, failed.output)
    assert "Standard output of attempt 1: 0 bytes" in failed.output.toPlainText()


def test_compare_opens_on_the_cause_and_jumps_between_differences(analyst, failed, ticket):
    investigation, table = analyst.workspace.investigation, failed.compare.table
    analyst.press("Ctrl+D")
    culprit = texts(table)[table.chosen]
    assert culprit["Match"] == "≠ differing" and "differs at byte" in culprit["Finding"]
    assert "GET /" in culprit["Recorded"] != culprit["Attempt 1"]
    at = table.chosen
    analyst.press("Shift+F7")
    assert table.chosen < at and texts(table)[table.chosen]["Match"] == "− missing"
    assert investigation.selected_event.id == failed.compare.rows[table.chosen].recorded.id
    analyst.click(failed.compare.forward)
    assert table.chosen == at
    analyst.from_context_menu(
        table.viewport(), table.visualRect(table.currentIndex()).center(), "Set as SEND (last call)"
    )
    assert investigation.scene.end.id == failed.adjuster.attempt.cause.event != ticket.end


def test_closing_during_an_adjustment_leaves_nothing(analyst, failed):
    assert (running := children())
    drag_call(analyst, failed, 3, 5)
    analyst.click(failed.run_adjusted)
    assert analyst.workspace.runner.busy
    analyst.window.close()
    assert children() < running and not [thread for thread in threading.enumerate() if thread.name == "c2sr-job"]


def test_the_panel_fits_a_small_window(analyst, failed):
    assert failed.minimumSizeHint().width() <= 1100 and failed.height() <= 220


times = st.lists(st.integers(0, 10**12), min_size=1, max_size=12).map(sorted)


@given(times, times, st.integers(50, 900))
def test_the_axis_keeps_the_order_and_gives_every_mark_room(zones, calls, width):
    choices = tuple(Choice(1, "", None, None, False, "", delta) for delta in calls)
    axis = Axis(Timeline("", 1, choices, tuple(TimeZone(1, 1, delta, 0) for delta in zones), 0, 0), width, 40, 30)
    for xs, room in (([*axis.zones, axis.width], 40), (axis.calls, 30)):
        assert all(later - x > room - 0.01 for x, later in pairwise(xs))
    for zone, start in zip(zones, axis.zones, strict=True):
        assert [x > start for x in axis.calls] == [call >= zone for call in calls]
