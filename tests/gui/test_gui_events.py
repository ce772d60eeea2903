"""The event table, the details, the filter bar and the search, on real recordings."""

import hashlib
import os
import random
from pathlib import Path

import pytest
from analyst import texts
from PySide6.QtCore import Qt
from PySide6.QtGui import QContextMenuEvent, QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from c2sr.clock import Clock
from c2sr.gui import document
from c2sr.gui.events.table import Part
from c2sr.gui.investigation import Edge, Spot
from c2sr.index import library
from c2sr.index.filter import Filter
from incidents import PYTHON, Recording


def middle(table, row, column):
    table.scrollTo(index := table.model().index(row, column))
    return table.visualRect(index).center()


def from_cell(analyst, table, row, column, *choices):
    point = middle(table, row, column)
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, table.viewport().mapToGlobal(point))
    QApplication.sendEvent(table.viewport(), event)
    for text in choices:
        analyst.choose(QApplication.activePopupWidget(), text)
    analyst.settle()


def filtered(analyst, path, text, **scene):
    workspace = analyst.open(path, **scene)
    analyst.type(workspace.filter_bar.field, text)
    return workspace


def details(workspace):
    return [(line.name, line.text) for line in workspace.details.table.lines]


def row_of(table, name):
    return next(row for row in range(table.model().rowCount()) if table.line(row).name == name)


def test_the_table_marks_the_scene_and_follows_the_clock(analyst, download):
    first, second = (download.events(holding=text)[0] for text in (b"GET /first", b"GET /second"))
    workspace = filtered(
        analyst, download.path, 'data contains "GET /" or call == execve', begin=first.id, end=second.id
    )
    table = workspace.events.table
    assert table.isVisible()
    rows = [table.model().cells(row) for row in range(table.model().rowCount())]
    lit = [(cells[Part.ID].text, cells[Part.SUMMARY].tags[0][0]) for cells in rows if not cells[Part.ID].dim]
    assert lit == [(str(first.id), "SBEGIN"), (str(second.id), "SEND")] and len(rows) > 4
    workspace.investigation.set_clock(Clock.in_zone("Asia/Kolkata"))
    assert texts(table)[0]["Time (UTC+05:30)"] == Clock.in_zone("Asia/Kolkata").time_of_day(
        download.model.events[0].time
    )
    from_cell(analyst, table, 0, Part.TIME, "Show times since this event")
    assert texts(table)[0]["Time (since event 1)"] == "+0.000000 s"


def test_an_event_in_a_gap_says_so(analyst, download, tmp_path):
    (tmp_path / "cut.c2sr").write_bytes(download.path.read_bytes()[:-10])
    workspace = analyst.open(tmp_path / "cut.c2sr", end=download.model.events[5].id)
    table = workspace.events.table
    analyst.click_tab(workspace.events, table)
    analyst.press("End", table)
    analyst.press("Return", table)
    assert [row[""] for row in texts(table)[-2:]] == ["", "gap"]
    assert "not complete" in dict(details(workspace))["gap"]


def test_the_selected_event_stays_in_sight_when_the_filter_is_dropped(analyst, download):
    workspace = filtered(analyst, download.path, "call == unlinkat")
    table = workspace.events.table
    analyst.click_row(table, 1)
    analyst.press("Esc", workspace.filter_bar.field)
    assert table.chosen > 100 and table.chosen in table.rows_in_sight


def test_copying_and_filtering_from_a_cell(analyst, download):
    workspace = filtered(analyst, download.path, 'data contains "GET /" or call == unlinkat')
    table, field, clipboard = workspace.events.table, workspace.filter_bar.field, QGuiApplication.clipboard()
    from_cell(analyst, table, 1, Part.SUMMARY, "Copy this cell")
    assert clipboard.text() == "GET /second"
    analyst.click_row(table, 0)
    analyst.press("Ctrl+C", table)
    assert clipboard.text().split("\t") == list(texts(table)[0].values())[1:]
    from_cell(analyst, table, 0, Part.CALL, "Combine with the filter", "… and not this")
    assert field.text() == '(data contains "GET /" or call == unlinkat) and not call == sendto'
    assert [row["Call"] for row in texts(table)] == ["unlinkat"] * 2
    from_cell(analyst, table, 0, Part.RESOURCE, "Filter on this")
    assert len(texts(table)) == len(download.events(resource="first"))


def test_every_cell_s_filter_matches_its_own_row(analyst, tmp_path):
    rng = random.Random(4)
    parts = [
        b'"',
        b"'",
        b"\\",
        b"\\x41",
        b" or ",
        b"\n",
        b"\xff",
        b"\xed\xa0\x80",
        "é\u202e😀".encode(),
        b"&",
        b"}",
        b"a",
    ]
    names = [b"and", *(b"%d" % n + b"".join(rng.choices(parts, k=6)) for n in range(4))]
    script = 'for name; do cp /bin/echo "./$name"; "./$name" "$name" | cat; mv "./$name" gone; done'
    workspace = analyst.open(Recording(tmp_path, ["sh", "-c", script, "sh", *map(os.fsdecode, names)]).path)
    table, columns, masks = workspace.events.table, workspace.investigation.document.columns, {}
    for row in range(len(columns)):
        for column in Part if row % 50 == 0 else (Part.PROCESS, Part.CALL, Part.RESOURCE, Part.SUMMARY, Part.RESULT):
            if (test := table.test_for(row, column)) not in masks:
                masks[test] = Filter(test).apply(columns)
            assert masks[test][row], test
    assert sum("\\xff" in test for test in masks) > 3


def test_follow_stream_is_offered_for_streams_only(analyst, download, qtbot):
    workspace = filtered(analyst, download.path, 'data contains "GET /second" or call == unlinkat')
    investigation, table = workspace.investigation, workspace.events.table
    with pytest.raises(StopIteration):
        from_cell(analyst, table, 1, Part.CALL, "Follow stream")
    QApplication.activePopupWidget().close()
    with qtbot.waitSignal(investigation.stream_wanted):
        from_cell(analyst, table, 0, Part.CALL, "Follow stream")
    assert investigation.selected_event.id == download.events(holding=b"GET /second")[0].id


def test_details_of_an_event(analyst, download):
    workspace = filtered(analyst, download.path, "call == connect and resource contains tcp")
    analyst.click_row(workspace.events.table, 0)
    analyst.press("Ctrl+I")
    shown, page = dict(details(workspace)), workspace.details
    assert shown["address"] == f"AF_INET 127.0.0.1:{download.site.port}" and shown["program"].endswith("/curl")
    assert shown["result"] in ("0", "EINPROGRESS: Operation now in progress")
    analyst.click(page.edges[Edge.BEGIN])
    assert workspace.investigation.draft.begin == int(shown["id"])
    from_cell(analyst, page.table, row_of(page.table, "address"), 1, "Copy this value")
    assert QGuiApplication.clipboard().text() == shown["address"]
    from_cell(analyst, page.table, row_of(page.table, "conversation"), 1, "Filter on this")
    assert len(texts(workspace.events.table)) == len(download.events(resource=download.site.resource))


def test_selecting_a_process_shows_it_until_a_resource_is_selected(analyst, download):
    workspace = analyst.open(download.path)
    tree = workspace.sidebar.processes
    analyst.click_tab(workspace.sidebar, tree)
    curl = next(process for process in download.model.processes if process.image.name == "curl")
    index = tree.branches.index_of(workspace.investigation.document.outline.of_process[curl.index])
    analyst.click(tree.viewport(), tree.visualRect(index).center())
    analyst.settle()
    shown, columns = details(workspace), workspace.investigation.document.columns
    assert workspace.details.isVisible()
    assert {
        ("parent", f"sh {curl.parent.pid}"),
        ("user id", str(os.geteuid())),
        ("folder", str(download.work)),
        ("ending", "exit 0"),
        ("SHA-256", hashlib.sha256(Path("/usr/bin/curl").read_bytes()).hexdigest()),
        ("1", "-s"),
    } <= set(shown)
    assert "LANG=C.UTF-8" in [text for _, text in shown]
    assert all(Filter(line.test).apply(columns).any() for line in workspace.details.table.lines if line.test)
    workspace.investigation.select_resource(workspace.investigation.model.resource(download.site.resource))
    assert not workspace.details.isVisible()


def test_completion_changes_nothing_until_an_entry_is_picked(analyst, download):
    bar = analyst.open(download.path).filter_bar
    analyst.type(bar.field, "process.n", enter=False)
    assert bar.suggestions.isVisible() and [entry.text for entry in bar.suggestions.entries] == ["process.name"]
    for keys in ("Down", "Return", "Down", "Tab"):
        analyst.press(keys, bar.field)
    assert bar.field.text() == "process.name == " and "curl" in [entry.text for entry in bar.suggestions.entries]
    QTest.keyClicks(bar.field, "cu")
    analyst.settle()
    analyst.press("Return", bar.field)
    assert bar.field.text() == "process.name == cu" and not bar.suggestions.isVisible()
    bar.field.setText('argv == "😀" or result == ENO or pid == 1')
    bar.field.setCursorPosition(bar.field.cursorPosition() - len(" or pid == 1"))
    QTest.keyClicks(bar.field, "E")
    analyst.settle()
    analyst.click_row(bar.suggestions.table, 0)
    assert bar.field.text() == 'argv == "😀" or result == ENOENT or pid == 1' and bar.field.hasFocus()


def test_history_outlasts_the_trace_and_esc_drops_the_filter(analyst, download):
    bar = filtered(analyst, download.path, "call == execve").filter_bar
    for text in ("call == connect", "call == nonsense"):
        analyst.type(bar.field, text)
    workspace = analyst.open(download.path)
    bar = workspace.filter_bar
    analyst.click(bar.earlier)
    assert [entry.text for entry in bar.suggestions.entries] == ["call == connect", "call == execve"]
    for keys in ("Esc", "Down", "Down", "Down", "Return"):
        analyst.press(keys, bar.field)
    assert {row["Call"] for row in texts(workspace.events.table)} == {"execve"}
    analyst.press("Esc", bar.field)
    assert bar.field.text() == "" and workspace.investigation.mask is None


def test_a_hostile_regular_expression_can_be_stopped(analyst, tmp_path):
    workspace = analyst.open(Recording(tmp_path, f"echo {'a' * 60}").path)
    bar = workspace.filter_bar
    QTest.keyClicks(bar.field, 'argv matches "(a*)*b"')
    QTest.keyClick(bar.field, Qt.Key.Key_Return)
    analyst.until(bar.stop.isVisible)
    analyst.click(bar.stop)
    workspace.jobs.join()
    assert workspace.investigation.mask is None and not bar.error.isVisible() and not bar.stop.isVisible()


def test_a_hit_selects_its_event_and_its_bytes(analyst, download):
    workspace = analyst.open(download.path)
    page, investigation = workspace.events.search, workspace.investigation
    analyst.press("Ctrl+Shift+F")
    assert page.field.hasFocus()
    analyst.type(page.field, "<B>TWO")
    assert [(row["Resource"], row["Where"]) for row in texts(page.table)] == [
        (download.site.resource, "received · 1"),
        (download.name("second"), "written"),
        ("stdout", "sent · 1"),
    ]
    assert page.note.text().startswith("3 hits") and "searched only as they are" in page.note.text()
    analyst.press("F3")
    start = download.content(download.site.resource, sent=False).read().index(b"<b>two")
    assert investigation.selection.spot == Spot(start, start + 6, 1, False)
    analyst.click_row(page.table, 1)
    (write,) = download.events("write", "second")
    assert (investigation.selected_event.id, investigation.selection.spot) == (write.id, Spot(0, 6, version=write.id))
    for _ in range(2):
        analyst.press("Shift+F3")
    assert page.table.chosen == 2
    analyst.click(page.hex, page.hex.rect().topLeft() + page.hex.rect().center() / 2)
    analyst.type(page.field, "3c 62 3e 7")
    assert "two hex digits" in page.note.text() and not page.hits
    analyst.type(page.field, "3c 62 3e 74 77 6f")
    assert len(page.hits) == 3 and "3c 62 3e 74 77 6f 3c" in texts(page.table)[1]["Context"]


def test_a_stopped_search_does_not_look_finished(analyst, download):
    page = analyst.open(download.path).events.search
    analyst.press("Ctrl+Shift+F")
    QTest.keyClicks(page.field, "anything\r")
    analyst.click(page.stop)
    analyst.settle()
    assert "the rest of the trace was not searched" in page.note.text()


def test_on_a_large_trace_jobs_bring_what_the_index_lacks(analyst, tmp_path, monkeypatch):
    monkeypatch.setattr(document, "_QUICK_RECORDS", 0)
    monkeypatch.setattr(library, "MAX_SMALL_RECORDS", 0)
    (tmp_path / "old").write_bytes(b"copied" + b" bytes")
    script = "import os; os.copy_file_range(os.open('../old', 0), os.open('new', os.O_WRONLY | os.O_CREAT), 99)"
    workspace = filtered(analyst, Recording(tmp_path, [PYTHON, "-ISc", script]).path, "call == copy_file_range")
    table = workspace.events.table
    analyst.until(lambda: texts(table)[0]["Summary"].startswith("bytes 0–11 from"))
    analyst.click_row(table, 0)
    analyst.press("Ctrl+I")
    assert dict(details(workspace))["bytes"] == "not read yet"
    analyst.click(workspace.details.more)
    analyst.settle()
    assert dict(details(workspace))["bytes"] == "copied bytes"
    analyst.type(workspace.filter_bar.field, 'data == "copied bytes"')
    assert [row["Call"] for row in texts(table)] == ["copy_file_range"]
    analyst.press("Ctrl+Shift+F")
    analyst.type(workspace.events.search.field, "copied bytes")
    assert [row["Where"] for row in texts(workspace.events.search.table)] == ["written", "stored version"]
