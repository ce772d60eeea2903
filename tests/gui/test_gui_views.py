"""The timeline and the tables, on real recordings."""

import hashlib
import subprocess

import pytest
from analyst import texts
from PySide6.QtCore import QPointF

import c2sr
from c2sr.gui.investigation import Edge
from c2sr.gui.timeline.handles import NICKNAMES
from incidents import Recording


def test_a_trace_opens_with_its_name_and_its_state(analyst, download):
    analyst.open(download.path)
    window, status = analyst.window, analyst.window.status
    assert window.windowTitle().startswith("incident.c2sr")
    assert status.seal.text() == "✓ Sealed and intact" and status.gaps.text() == "no gaps"
    assert hashlib.sha256(download.path.read_bytes()).hexdigest() in status.hash.toolTip()
    assert f"{len(download.model.events):,} events" in status.counts.text()
    assert status.sandbox.text().startswith("Sandbox ready")
    analyst.reconstruct()
    assert window.minimumSizeHint().width() <= 1366 and window.minimumSizeHint().height() <= 700


def test_libraries_are_folded_away_and_written_files_are_not(analyst, download):
    analyst.open(download.path)
    titles = [lane.branch.title for lane in analyst.lanes.lanes.listed]
    assert download.site.resource in titles and download.name("second") in titles
    assert not any("libc.so" in title for title in titles)
    heading = next(lane.branch for lane in analyst.lanes.lanes.listed if lane.branch.title == "Sequential")
    analyst.lanes.reveal_lane(heading)
    analyst.click(analyst.lanes.viewport(), QPointF(50, analyst.lanes.point_of(download.model.events[0], heading).y()))
    assert download.site.resource not in [lane.branch.title for lane in analyst.lanes.lanes.listed]


def test_the_wheel_zooms_round_the_pointer_and_a_drag_pans(analyst, download):
    analyst.open(download.path)
    lanes = analyst.lanes
    point, whole = lanes.area.center(), lanes.span
    time = lanes.time_at(point.x())
    analyst.wheel(lanes.viewport(), point, 4)
    assert lanes.span.length < whole.length / 2 and lanes.x_of(time) == pytest.approx(point.x())
    analyst.drag(lanes.viewport(), point, point + QPointF(60, 0))
    assert lanes.x_of(time) == pytest.approx(point.x() + 60)
    analyst.wheel(lanes.viewport(), point, -100)
    assert lanes.span == pytest.approx(whole)


def test_a_handle_snaps_only_to_events_that_pass_the_filter(analyst, download):
    workspace = analyst.open(download.path)
    analyst.type(workspace.filter_bar.field, 'data contains "GET /second"')
    (request,) = download.events(holding=b"GET /second")
    assert workspace.filter_bar.matches.text() == f"1 of {len(download.model.events):,} events"
    analyst.drag_handle(Edge.BEGIN, QPointF(analyst.lanes.area.right() - 20, analyst.lanes.area.top() - 8))
    assert [(row[""], row["#"]) for row in texts(workspace.events.table)] == [("SBEGIN", str(request.id))]
    analyst.type(workspace.filter_bar.field, "")
    assert workspace.events.table.model().rowCount() == len(download.model.events)


def test_the_event_table_sets_the_scene_and_the_scene_names_its_command(analyst, download):
    workspace = analyst.open(download.path)
    analyst.type(workspace.filter_bar.field, 'data contains "GET /"')
    table = workspace.events.table
    for row, edge in enumerate(Edge):
        analyst.from_context_menu(
            table.viewport(),
            table.visualRect(table.model().index(row, 1)).center(),
            f"Set as {edge} ({NICKNAMES[edge]})",
        )
    assert [row[""] for row in texts(table)] == ["SBEGIN", "SEND"]
    assert workspace.timeline.scene_bar.command.text().startswith("curl -s ")


def test_one_selection_is_shared(analyst, download):
    workspace = analyst.open(download.path)
    analyst.type(workspace.filter_bar.field, 'data contains "GET /second" or call == execve')
    (request,) = download.events(holding=b"GET /second")
    analyst.click(analyst.lanes.viewport(), analyst.mark(request))
    analyst.settle()
    assert texts(workspace.events.table)[workspace.events.table.chosen]["#"] == str(request.id)
    assert workspace.sidebar.resources.currentIndex().data() == download.site.resource
    assert workspace.sidebar.processes.currentIndex().data() == f"curl {request.process.pid}"
    assert workspace.content.text.toPlainText().startswith("GET /second")


def test_editing_a_command_keeps_what_cannot_be_typed(analyst, tmp_path, qtbot):
    workspace = analyst.open(Recording(tmp_path, "true\n: \t\udcff").path)
    field = workspace.timeline.scene_bar.command
    field.end(False)
    qtbot.keyClicks(field, " more")
    assert workspace.investigation.scene.command == [b"sh", b"-c", b"true\n: \t\xff", b"more"]
    analyst.click(workspace.timeline.scene_bar.reset)
    assert workspace.investigation.scene.command is None


def test_after_an_attach_the_handles_stand_at_the_first_program_that_was_started(analyst, tmp_path):
    script = "until grep -q c2sr-ring /proc/$$/maps; do :; done; /bin/true; :"
    with subprocess.Popen(["sh", "-c", script]) as shell:
        try:
            c2sr.record_process(shell.pid, tmp_path / "t.c2sr")
        except c2sr.Error as error:
            shell.kill()
            pytest.skip(str(error)) if "ptrace" in str(error) else pytest.fail(str(error))
    analyst.open(tmp_path / "t.c2sr")
    begin, end = map(analyst.workspace.investigation.edge, Edge)
    assert (begin.call.name, end.call.name) == ("execve", "exit_group") and begin.process is end.process
