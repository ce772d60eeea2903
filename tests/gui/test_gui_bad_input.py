"""Each bad input gets one clear message, in place. pytest-qt fails a test on any exception in a slot."""

import signal
import subprocess
import sys

import pytest
from analyst import texts
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QTextDocumentFragment
from PySide6.QtWidgets import QLabel

from c2sr.gui.investigation import Edge
from c2sr.gui.widgets.panels import Panel
from c2sr.trace import format
from incidents import ENV, Recording

MARKUP = "<h1>big<img src=x>&amp;[*]\x1b\u202e"
SHOWN = "<h1>big<img src=x>&amp;[*]\\x1b\\u202e"


def paint_every_page(analyst):
    for panel in analyst.window.findChildren(Panel):
        for index in range(panel.tabs.count()):
            panel.tabs.setCurrentIndex(index)
            panel.grab()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"#!/bin/sh\necho no trace\n", "is not a c2sr trace"),
        (format.MAGIC[:4], "cut off"),
        (format.FILE_HEAD.pack(format.MAGIC, format.VERSION + 1), "needs a newer c2sr"),
    ],
)
def test_a_file_that_cannot_be_opened(analyst, tmp_path, capfd, content, message):
    path = tmp_path / "bad.c2sr"
    if content is not None:
        path.write_bytes(content)
    assert analyst.open(path) is None
    notice = analyst.window.notice
    assert notice.isVisible() and message in notice.message.text() and "bad.c2sr" in notice.message.text()
    assert analyst.window.welcome.isVisible() and "Traceback" not in capfd.readouterr().err


def test_a_bad_file_leaves_the_open_trace_alone(analyst, download, tmp_path):
    workspace = analyst.open(download.path)
    assert analyst.open(tmp_path) is workspace and "a folder" in analyst.window.notice.message.text()
    analyst.click(analyst.window.notice.button)
    assert not analyst.window.notice.isVisible()


def test_opening_can_be_cancelled(analyst, download):
    analyst.window.open_trace(str(download.path))
    analyst.click(analyst.window.notice.button)
    analyst.window.jobs.join()
    analyst.settle()
    assert analyst.workspace is None and not analyst.window.notice.isVisible()


def test_a_cut_trace_opens_and_says_so(analyst, download, tmp_path):
    (tmp_path / "cut.c2sr").write_bytes(download.path.read_bytes()[:-10])
    workspace, status = analyst.open(tmp_path / "cut.c2sr"), analyst.window.status
    assert "cut off" in status.seal.text() and status.gaps.text() == "⚠ 1 gap"
    analyst.click(status.gaps)
    assert workspace.events.gaps.isVisible() and "not complete" in texts(workspace.events.gaps)[0]["What is missing"]
    assert analyst.lanes.gaps_within(analyst.lanes.span).tolist() == [0]
    paint_every_page(analyst)


def test_every_view_of_a_trace_without_events(analyst, download, tmp_path):
    data, start = download.path.read_bytes(), format.FILE_HEAD.size
    stored = format.FRAME_HEAD.unpack_from(data, start)[2]
    (tmp_path / "header.c2sr").write_bytes(data[: start + format.FRAME_HEAD.size + stored + format.HASH_BYTES])
    workspace = analyst.open(tmp_path / "header.c2sr")
    assert not workspace.investigation.model.events and not workspace.reconstruct_button.isEnabled()
    assert "no events" in workspace.timeline.scene_bar.problem.text()
    paint_every_page(analyst)
    for view in (analyst.lanes, workspace.timeline.overview):
        analyst.click(view.viewport())
        analyst.drag(view.viewport(), QPointF(300, 20), QPointF(400, 25))
        analyst.wheel(view.viewport(), QPointF(300, 20), 3)
    analyst.type(workspace.filter_bar.field, "kind == timing")
    assert workspace.filter_bar.matches.text() == "0 of 0 events"
    analyst.click(analyst.window.status.gaps)
    analyst.click_row(workspace.events.gaps, 0)


def test_every_view_when_the_filter_matches_nothing(analyst, download):
    workspace = analyst.open(download.path)
    before = workspace.investigation.draft
    analyst.type(workspace.filter_bar.field, "id < 0")
    analyst.drag_handle(Edge.BEGIN, analyst.lanes.area.center())
    analyst.select(download.name("first"))
    assert workspace.investigation.draft == before and not texts(workspace.events.table)
    paint_every_page(analyst)


def test_an_unknown_event_id(analyst, download):
    workspace = analyst.open(download.path, end=999_999)
    bar = workspace.timeline.scene_bar
    assert bar.problem.isVisible() and "no event 999999" in bar.problem.text()
    assert not workspace.reconstruct_button.isEnabled()
    analyst.type(bar.ids[Edge.END], str(download.model.events[5].id))
    assert not bar.problem.isVisible() and workspace.reconstruct_button.isEnabled()


def test_send_before_sbegin(analyst, download):
    workspace = analyst.open(download.path)
    analyst.drag_handle(Edge.BEGIN, analyst.mark(download.events(resource="second")[-1]))
    analyst.drag_handle(Edge.END, analyst.mark(download.events(resource=download.site.resource)[0]))
    problem = workspace.timeline.scene_bar.problem
    assert problem.isVisible() and "comes before SBEGIN" in problem.text()
    assert not workspace.reconstruct_button.isEnabled()


def test_a_typo_in_the_filter(analyst, download):
    bar = analyst.open(download.path).filter_bar
    analyst.type(bar.field, "pid > 1 and resorce == x")
    assert bar.error.isVisible() and "character 13" in bar.error.text() and "mean resource?" in bar.error.text()
    assert bar.field.selectedText() == "resorce"
    analyst.type(bar.field, "pid > 1", enter=False)
    analyst.until(lambda: not bar.error.isVisible())


def test_a_command_that_cannot_be_run(analyst, download):
    workspace = analyst.open(download.path)
    bar = workspace.timeline.scene_bar
    analyst.type(bar.command, "sh -c 'unclosed")
    assert "no closing quotation" in bar.problem.text() and not workspace.reconstruct_button.isEnabled()
    analyst.type(bar.command, "no-such-program")
    attempts = analyst.reconstruct()
    assert attempts.headline.text() == "No verdict" and "no-such-program" in attempts.details.toPlainText()
    paint_every_page(analyst)


def test_markup_in_a_name_stays_text(analyst, tmp_path):
    recording = Recording(tmp_path, ["sh", "-c", 'echo "$0" > "$0"', MARKUP])
    workspace = analyst.open(recording.path.rename(tmp_path / MARKUP))
    analyst.select(recording.name(MARKUP))
    assert analyst.window.windowHandle().title().startswith(SHOWN)
    assert workspace.resource.title.text().endswith(SHOWN) and workspace.content.text.toPlainText() == SHOWN + "\n"
    row = recording.model.row_of(recording.events("write", MARKUP)[0].id)
    tooltips = (
        workspace.resource.title.toolTip(),
        workspace.timeline.scene_bar.command.toolTip(),
        workspace.sidebar.resources.currentIndex().data(Qt.ItemDataRole.ToolTipRole),
        workspace.events.table.model().index(row, 5).data(Qt.ItemDataRole.ToolTipRole),
    )
    assert all(SHOWN in QTextDocumentFragment.fromHtml(tooltip).toPlainText() for tooltip in tooltips)
    analyst.open(tmp_path / f"missing{MARKUP}")
    assert SHOWN in analyst.window.notice.message.text()
    assert {label.textFormat() for label in analyst.window.findChildren(QLabel)} == {Qt.TextFormat.PlainText}

    listing = workspace.sidebar.resources
    analyst.from_context_menu(
        listing.viewport(), listing.visualRect(listing.currentIndex()).center(), "Filter on this resource"
    )
    analyst.settle()
    assert len(texts(workspace.events.table)) == len(recording.events(resource=MARKUP))


_WITHOUT_NAMESPACES = """
import pathlib, sys
from PySide6.QtWidgets import QApplication
from c2sr.gui.window import Window

def settle():
    while not (window.jobs.idle and window.workspace and window.workspace.jobs.idle):
        app.processEvents()

pathlib.Path("/proc/sys/user/max_user_namespaces").write_text("0")
app = QApplication([])
window = Window()
window.open_trace(sys.argv[1])
settle()
window.workspace.reconstruct_button.click()
settle()
print(window.status.sandbox.text())
print(window.workspace.attempts.details.toPlainText())
window.close()
"""


def test_no_user_namespaces(download):
    # The limit that the script lowers belongs to the namespace made here, not to the machine.
    command = ["unshare", "--user", "--map-root-user", sys.executable, "-c", _WITHOUT_NAMESPACES, download.path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    status, details = done.stdout.split("\n", 1)
    assert status.startswith("✗ No sandbox") and "user namespace" in status and "user namespace" in details


_ANNOUNCED = """
import sys
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from c2sr.gui.app import run

app = QApplication([])
QTimer.singleShot(0, lambda: print("running", flush=True))
sys.exit(run(sys.argv[1]))
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_the_window(download, number):
    with subprocess.Popen(
        [sys.executable, "-c", _ANNOUNCED, download.path],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # a shell ignores SIGINT in background jobs
    ) as process:
        assert process.stdout.readline() == b"running\n"
        process.send_signal(number)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number


def test_a_platform_that_cannot_start_gets_one_line():
    command = [sys.executable, "-c", "from c2sr.gui.app import run; run(None)"]
    done = subprocess.run(command, env=ENV | {"QT_QPA_PLATFORM": "none"}, capture_output=True, text=True, timeout=60)
    assert (
        done.returncode == 2 and done.stderr.startswith("c2sr: cannot open the window") and done.stderr.count("\n") == 1
    )
