"""The lanes, and choosing a scene on them."""

import os
import subprocess
import sys

import numpy as np
import pytest
from analyst import LEFT, pixel, texts
from pyqtgraph import ImageItem
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from c2sr.gui.investigation import Draft, Edge
from c2sr.gui.timeline.handles import bridge
from c2sr.gui.timeline.plot import GUTTER
from c2sr.gui.timeline.raster import LANE_PIXELS, Picture
from incidents import PYTHON, Recording


def titles(view):
    return [lane.branch.title for lane in view.lanes.listed]


def branch_of(view, name):
    return view.document.outline.of_resource[view.document.model.resource(name).index]


def middle_of(view, branch, x=100):
    view.reveal_lane(branch)
    return QPointF(x, view.box_of(view.lanes.position(branch)).center().y())


def opacities(view, branch):
    """Of the lane's picture, by row and column."""
    lane = view.lanes.listed[view.lanes.position(branch)]
    view.marks.prepare([branch])
    return Picture(view.document, view.marks, [lane], view.span, view.investigation.scene, 1000).image[..., 3]


def test_wasd_and_f(analyst, download):
    analyst.open(download.path)
    view = analyst.lanes
    whole = view.span
    analyst.press("W, W, W")
    near = view.span
    assert near.length < whole.length / 2
    analyst.press("D")
    assert view.span.start > near.start and view.span.length == pytest.approx(near.length)
    analyst.press("A, A")
    assert view.span.start < near.start
    analyst.press("S")
    assert view.span.length > near.length
    analyst.press("F")
    assert view.span == pytest.approx(whole)
    analyst.type(analyst.workspace.filter_bar.field, "argv contains was")  # the same letters, typed
    assert view.span == pytest.approx(whole)


def test_a_screen_of_twice_the_density(request, tmp_path):
    if os.environ.get("QT_SCALE_FACTOR") != "2":  # Qt reads it only when it starts
        words = [sys.executable, "-m", "pytest", f"--basetemp={tmp_path}", request.node.nodeid]
        env = os.environ | {"QT_SCALE_FACTOR": "2"}
        done = subprocess.run(words, cwd=request.config.rootpath, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        return
    analyst, download = map(request.getfixturevalue, ("analyst", "download"))
    analyst.open(download.path)
    view, unlink = analyst.lanes, download.events("unlinkat", "second")[0]
    (marks,) = (item for item in view.scene().items() if isinstance(item, ImageItem))
    assert marks.width() == 2 * view.area.width() == 2 * marks.sceneBoundingRect().width()
    analyst.click(view.viewport(), analyst.mark(unlink))
    assert view.investigation.selected_event.process.image.name == "rm"


def test_the_overview_moves_the_view(analyst, download):
    overview = analyst.open(download.path).timeline.overview
    analyst.press("W, W, W, W")
    analyst.click(overview.viewport(), QPointF(overview.width() - 8, 15))
    assert analyst.lanes.span.end == pytest.approx(analyst.lanes.whole.end)


def test_lanes_by_process_hold_each_one_s_own_use(analyst, download):
    timeline = analyst.open(download.path).timeline
    analyst.click(timeline.arrangement)
    analyst.choose(QApplication.activePopupWidget(), "Lanes by process")
    analyst.settle()
    view = timeline.view
    assert timeline.arrangement.text().startswith("by process") and "Sequential" not in titles(view)
    uses = [lane.branch for lane in view.lanes.listed if lane.branch.title == download.name("second")]
    assert [branch.parent.process.image.name for branch in uses] == ["curl", "cat", "rm"]
    unlink = download.events("unlinkat", "second")[0]
    view.reveal_lane(uses[2])
    analyst.click(view.viewport(), view.point_of(unlink, uses[2]))
    assert view.investigation.selected_event.process.image.name == "rm"
    assert len(view.marks.get(uses[2]).shown) == len(
        [e for e in download.events(resource="second") if e.image.name == "rm"]
    )


def test_a_pinned_lane_stays_on_top(analyst, download):
    analyst.open(download.path)
    view = analyst.lanes
    branch = branch_of(view, download.name("second"))
    analyst.click(view.viewport(), middle_of(view, branch, GUTTER - 8))
    for _ in range(2):  # opens the libraries, so that there is something to scroll
        folded = next(lane for lane in view.lanes.listed if "libraries" in lane.branch.title and not lane.open)
        analyst.click(view.viewport(), middle_of(view, folded.branch))
    view.scrollbar.setValue(view.scrollbar.maximum())
    assert view.scrollbar.value() > 0 and view.lane_at(view.area.top() + 5).branch is branch
    analyst.from_context_menu(view.viewport(), QPointF(100, view.area.top() + 5), "Unpin this lane")
    assert view.lane_at(view.area.top() + 5).branch is not branch


def test_a_filter_leaves_only_lanes_with_a_match(analyst, download):
    workspace = analyst.open(download.path)
    analyst.type(workspace.filter_bar.field, "call == connect and result != ENOENT")
    assert download.site.resource in titles(analyst.lanes) and "Random-access" not in titles(analyst.lanes)
    analyst.type(workspace.filter_bar.field, "")
    assert "Random-access" in titles(analyst.lanes)


def test_density_when_far_and_named_events_when_near(analyst, tmp_path):
    script = (
        "import os, time\nfor n in range(9000): os.write(1, b'.')\nfor n in range(3): time.sleep(.2); os.write(1, b'.')"
    )
    analyst.open(Recording(tmp_path, [PYTHON, "-SIc", script]).path)
    view = analyst.lanes
    branch = branch_of(view, "stdout")
    heights = (opacities(view, branch) > 0).sum(axis=0)
    assert heights.max() >= LANE_PIXELS - 4 and 0 < heights[np.flatnonzero(heights)[-1]] < 8
    last = view.document.model.events[int(view.document.library.rows_of(branch.resource)[-1])]
    point = analyst.mark(last)
    assert "write on stdout" in view.hint_at(point)[0]
    analyst.wheel(view.viewport(), point, 6)
    assert last.id in [view.document.model.at(single.row).id for single in view.singles]


def test_the_task_lights_up_and_the_rest_is_dim(analyst, download):
    write, read = download.events("write", "second")[0], download.events(resource="second", holding=b"two")[-1]
    analyst.open(download.path, download.events("connect", download.site.resource)[0].id, write.id)
    view = analyst.lanes
    analyst.press("F")
    columns = opacities(view, branch_of(view, download.name("second"))).max(axis=0)
    lit, dim = (columns[int(1000 * view.span.share(view.document.time_of(event)))] for event in (write, read))
    assert read.image.name == "cat" and lit == 255 and 0 < dim < 128


def test_one_drag_is_undone_in_one_step(analyst, download):
    workspace = analyst.open(download.path)
    investigation = workspace.investigation
    analyst.drag_handle(Edge.END, analyst.mark(download.events("write", "second")[0]))
    first = investigation.draft
    analyst.type(workspace.timeline.scene_bar.command, "true --all")
    analyst.click(workspace.navigation.undo)
    assert investigation.draft == first != Draft() and workspace.timeline.scene_bar.command.text() != "true --all"
    analyst.lanes.setFocus()
    analyst.press("Ctrl+Z")
    assert investigation.draft == Draft() and not workspace.navigation.undo.isEnabled()
    analyst.press("Ctrl+Shift+Z, Ctrl+Y")
    assert investigation.draft.command == "true --all"


def test_the_span_between_the_handles_moves_both(analyst, download):
    sleeps = download.events("clock_nanosleep")
    investigation = analyst.open(download.path, 1, sleeps[1].id).investigation
    view = analyst.lanes
    analyst.press("F")
    start, length = bridge(view.handles).center(), view.scene_span.length
    analyst.drag(view.viewport(), start, start + QPointF(view.area.width(), 0))
    assert investigation.draft.begin > 1 and investigation.draft.end == download.model.events[-1].id
    assert view.scene_span.length == pytest.approx(length, rel=0.5)


def test_a_drag_with_shift_marks_a_scene(analyst, download):
    investigation = analyst.open(download.path).investigation
    view = analyst.lanes
    points = [pixel(analyst.mark(download.events(call, "second")[-1])) for call in ("unlinkat", "write")]
    QTest.mousePress(view.viewport(), LEFT, Qt.KeyboardModifier.ShiftModifier, points[0] - pixel(QPointF(9, 0)))
    QTest.mouseMove(view.viewport(), points[1])
    QTest.mouseRelease(view.viewport(), LEFT, pos=points[1])
    assert (
        investigation.scene.begin.image.name == "curl"
        and investigation.scene.end.id > download.events("write", "second")[0].id
    )


def test_the_arrow_keys_nudge_a_handle(analyst, download):
    uses = download.events(resource=download.site.resource)
    workspace = analyst.open(download.path, uses[0].id, None)
    investigation, ids = workspace.investigation, [event.id for event in download.model.events]
    analyst.click(analyst.lanes.viewport(), analyst.lanes.handles[0].flag.center())
    analyst.press("Left, Left, Right")
    assert investigation.draft.begin == ids[ids.index(uses[0].id) - 1]
    analyst.press("Right, Shift+Right, Shift+Right")
    assert investigation.draft.begin == investigation.selected_event.id == uses[2].id
    analyst.type(workspace.filter_bar.field, "call == unlinkat")
    analyst.lanes.setFocus()
    analyst.press("], Left")
    assert investigation.draft.end == download.events("unlinkat")[-1].id


def test_the_lanes_by_keyboard(analyst, download):
    investigation = analyst.open(download.path).investigation
    view = analyst.lanes
    uses = download.events(resource=download.site.resource)
    assert view.hasFocus() and view.current.title == download.site.resource
    analyst.press("Right, Right, Ctrl+B, Right")
    analyst.press("Ctrl+E")
    assert (investigation.draft.begin, investigation.draft.end) == (uses[1].id, uses[2].id)
    analyst.press("P")
    assert view.lanes.pinned == [view.current]
    analyst.press("P, Up, Space")
    assert view.current.title == "Sequential" and download.site.resource not in titles(view)
    analyst.press("U")
    assert download.site.resource in titles(view)


def test_likely_beginnings_are_offered_once_send_is_set(analyst, download):
    workspace = analyst.open(download.path)
    likely = workspace.timeline.scene_bar.likely
    assert "Set SEND" in likely.caption.text() and not likely.links[0].isVisible()
    analyst.drag_handle(Edge.END, analyst.mark(download.events(resource="second")[-1]) + QPointF(4, 0))
    analyst.settle()
    assert (
        likely.links[0].text() == f"connect {download.site.resource}"
        and "before it wrote second" in likely.links[0].toolTip()
    )
    analyst.click(likely.links[0])
    assert workspace.investigation.draft.begin == download.events("connect", download.site.resource)[0].id
    assert analyst.reconstruct().headline.text() == "✓ Consistent"


def test_times_in_another_zone_and_since_an_event(analyst, download):
    workspace = analyst.open(download.path)
    view, utc = analyst.lanes, texts(workspace.summary)[1][""]
    analyst.click(workspace.timeline.clock)
    analyst.settle()  # offscreen, a menu takes the focus a moment later, and that would close the next popup
    analyst.choose(QApplication.activePopupWidget(), "In another zone…")
    analyst.settle()
    analyst.pick("kathm")
    local = texts(workspace.summary)[1][""]
    minutes = [int(time[:2]) * 60 + int(time[3:5]) for time in (utc, local)]
    assert (minutes[1] - minutes[0]) % 1440 == 345 and texts(workspace.summary)[0][""] == "UTC+05:45"
    assert analyst.open(download.path).timeline.clock.text() == "Asia/Kathmandu ▾"

    view, connect = analyst.lanes, download.events("connect", download.site.resource)[0]
    analyst.from_context_menu(view.viewport(), analyst.mark(connect) - QPointF(3, 0), "Show times since this event")
    assert analyst.workspace.timeline.clock.text() == f"since event {connect.id} ▾"
    (zero,) = [time for time, text in view.ticks if float(text.strip("+ s").replace("−", "-")) == 0]
    assert zero == view.document.time_of(connect)


def test_many_files_are_grouped_by_folder(analyst, tmp_path):
    recording = Recording(tmp_path, "mkdir a b; for n in $(seq 40); do : > a/$n; done; : > b/one; : > b/two")
    analyst.open(recording.path)
    view, group = analyst.lanes, f"{recording.name('a')} (40 changed)"
    assert {group, recording.name("b/one")} <= set(titles(view)) and recording.name("a/7") not in titles(view)
    analyst.click(view.viewport(), middle_of(view, view.lanes.listed[titles(view).index(group)].branch))
    assert recording.name("a/7") in titles(view)
