"""The welcome view, the summary, the palette, themes, and what the window remembers."""

import hashlib
import os

import pytest
from analyst import Analyst
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QDialog, QPlainTextEdit

from c2sr.gui import theme
from c2sr.gui.widgets.labels import Label
from incidents import Recording


def rows_of(table):
    model = table.model()
    return [[model.index(row, at).data() for at in range(model.columnCount())] for row in range(model.rowCount())]


def drop(analyst, *paths):
    data, window = QMimeData(), analyst.window
    data.setUrls([QUrl.fromLocalFile(os.fspath(path)) for path in paths])
    how = (
        Qt.DropAction.CopyAction | Qt.DropAction.MoveAction,
        data,
        Qt.MouseButton.LeftButton,
        Qt.KeyboardModifier.ShiftModifier,
    )
    QApplication.sendEvent(window, QDragEnterEvent(QPointF(300, 300), *how))
    QApplication.sendEvent(window, dropped := QDropEvent(QPointF(300, 300), *how))
    analyst.settle()
    return dropped


def test_a_trace_opens_on_what_ran_what_changed_and_who_was_talked_to(analyst, download):
    workspace = analyst.open(download.path)
    summary = workspace.summary
    analyst.press("Ctrl+3, Ctrl+Shift+M")
    rows = rows_of(summary)
    assert summary.isVisible() and not workspace.attempts.isVisible()
    assert [row[0] for row in rows if row[0].endswith(")")] == ["What ran (7)", "Files changed (2)", "Talked to (1)"]
    curl = next(row for row in rows if row[0].startswith("curl -s "))
    with open("/usr/bin/curl", "rb") as program:
        assert curl[2:4] == [download.model.header.user, hashlib.sha256(program.read()).hexdigest()[:12] + "…"]
    second = next(at for at, row in enumerate(rows) if row[0] == download.name("second"))
    assert rows[second][2] == "written, deleted" and rows[-1][0] == download.site.resource
    analyst.click_row(summary, second)
    analyst.settle()
    assert workspace.content.text.toPlainText() == "<b>two</b>" and summary.isVisible()
    point = summary.visualRect(summary.model().index(second, 0)).center()
    analyst.from_context_menu(summary.viewport(), point, "Copy the SHA-256")
    assert QApplication.clipboard().text() == hashlib.sha256(b"<b>two</b>").hexdigest()


def test_the_summary_lights_a_row_only_while_it_is_selected(analyst, download):
    workspace = analyst.open(download.path)
    summary = workspace.summary
    second = [row[0] for row in rows_of(summary)].index(download.name("second"))
    analyst.click_row(summary, second)
    assert summary.chosen == second
    analyst.select(download.name("first"))
    assert summary.chosen is None


def test_a_long_command_in_the_summary_still_shows_its_program(analyst, tmp_path):
    summary = analyst.open(Recording(tmp_path, f"/bin/true {'x' * 200}; /bin/echo {'x' * 200}").path).summary
    rows = [at for at, row in enumerate(rows_of(summary)) if row[0].startswith(("/bin/true", "/bin/echo"))]
    true, echo = (summary.viewport().grab(summary.visualRect(summary.model().index(at, 0))).toImage() for at in rows)
    assert true != echo


def test_a_flags_pole_does_not_hide_the_event_on_it(analyst, download):
    (deletion,) = download.events("unlinkat", download.name("second"))
    workspace = analyst.open(download.path, end=deletion.id)
    point = analyst.mark(workspace.investigation.scene.end).toPoint()
    picture = analyst.lanes.viewport().grab().toImage()
    assert picture.pixelColor(point.x(), 2 + int(analyst.lanes.area.top())) == theme.ink(theme.END)
    assert picture.pixelColor(point) != theme.ink(theme.END)


def test_a_search_hit_can_be_picked_again(analyst, download):
    workspace = analyst.open(download.path)
    search, investigation = workspace.events.search, workspace.investigation
    analyst.press("Ctrl+Shift+F")
    analyst.type(search.field, "GET /second")
    analyst.click_row(search.table, 0)
    hit = investigation.selection
    for pick in (lambda: analyst.click_row(search.table, 0), lambda: analyst.press("Return", search.table)):
        analyst.select(download.name("first"))
        assert investigation.selection != hit
        pick()
        assert investigation.selection == hit


def test_a_long_section_of_the_summary_leaves_the_others_in_sight(analyst, tmp_path):
    summary = analyst.open(Recording(tmp_path, "for n in $(seq 40); do touch f$n; done").path).summary

    def listed():
        return [row[0] for row in rows_of(summary) if "/work/f" in row[0]]

    assert 1 < len(listed()) < 10 and rows_of(summary)[-1][0] == "nobody recorded"
    assert summary.verticalScrollBar().maximum() == 0
    analyst.click_row(summary, [row[0] for row in rows_of(summary)].index(f"▸ {40 - len(listed())} more"))
    assert len(listed()) == 40


def test_a_dropped_file_opens_and_is_recent_next_time(analyst, qtbot, download, tmp_path):
    (path := tmp_path / "R&D <b>50%41.c2sr").write_bytes(download.path.read_bytes())
    assert drop(analyst, path).dropAction() == Qt.DropAction.CopyAction
    assert analyst.workspace.investigation.document.path == str(path)
    drop(analyst, path, download.path)
    assert "one at a time" in analyst.window.notice.message.text()
    analyst.window.close()

    later = Analyst(qtbot)
    first, second = later.window.welcome.recent_links[:2]
    assert first.text() == "R&&D <b>50%41.c2sr" and not second.isVisible()
    later.click(first)
    later.settle()
    assert later.window.windowTitle().startswith(path.name)
    later.press("Ctrl+W")
    later.from_menu("File", "Open recent", "Forget these")
    assert later.window.welcome.isVisible() and not first.isVisible()


def test_the_palette_runs_commands_and_goes_to_places(analyst, download):
    workspace = analyst.open(download.path)
    investigation = workspace.investigation
    analyst.press("Ctrl+K")
    analyst.pick("lanes by process")
    assert analyst.lanes.lanes.by_process
    analyst.press("Ctrl+K")
    analyst.pick("work/second")
    assert investigation.selected_resource.name == download.name("second")
    analyst.press("Ctrl+G")
    analyst.pick(str(id := download.model.events[77].id))
    assert investigation.selected_event.id == id


def test_back_and_forward(analyst, download):
    workspace = analyst.open(download.path)
    assert not workspace.navigation.back.isEnabled()
    for name in ("first", "second"):
        analyst.select(download.name(name))
    analyst.click(workspace.navigation.back)
    analyst.settle()
    assert workspace.content.text.toPlainText() == "one"
    analyst.press("Alt+Right")
    assert workspace.content.text.toPlainText() == "<b>two</b>" and not workspace.navigation.forward.isEnabled()


def test_the_light_theme_reaches_every_view_and_keeps_the_work(analyst, download):
    workspace = analyst.open(download.path)
    analyst.reconstruct()
    fonts = [label.font() for label in analyst.window.findChildren(Label)]
    try:
        analyst.from_menu("View", "Light theme")
        picture = analyst.window.grab().toImage()
        points = [(x, y) for x in range(5, picture.width(), 23) for y in range(5, picture.height(), 17)]
        assert sum(picture.pixelColor(*point).lightness() < 70 for point in points) < len(points) / 20
        assert workspace.attempts.headline.text() == "✓ Consistent"
        assert fonts == [label.font() for label in analyst.window.findChildren(Label)]
    finally:
        theme.apply(QApplication.instance())


@pytest.mark.parametrize("name", theme.THEMES)
def test_text_has_enough_contrast(name):
    def luminance(colour):
        digits = colour.value[theme.THEMES.index(name)]
        parts = [int(digits[at : at + 2], 16) / 255 for at in (1, 3, 5)]
        linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
        return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True))

    for colour in (theme.TEXT, theme.MUTED, *theme.KINDS.values(), *theme.VERDICTS.values()):
        darker, lighter = sorted((luminance(colour), luminance(theme.PANEL)))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, colour


def test_the_layout_is_remembered_and_a_panel_can_take_all_the_room(analyst, qtbot, download):
    workspace = analyst.open(download.path)
    handle, before = workspace.arrangement.splitters["body"].handle(1), workspace.sidebar.width()
    analyst.drag(handle, QPointF(3, 100), QPointF(63, 100))
    wider = workspace.sidebar.width()
    assert wider > before + 20
    analyst.press("Ctrl+3, Ctrl+Shift+M")
    assert workspace.events.width() > 1300 and not workspace.timeline.isVisible()
    analyst.press("Shift+F6")
    assert workspace.timeline.width() > 1300 and analyst.lanes.hasFocus()
    analyst.window.close()

    later = Analyst(qtbot)
    assert later.open(download.path).sidebar.width() == pytest.approx(wider, abs=2)
    later.from_menu("View", "Reset the layout")
    assert later.workspace.sidebar.width() == pytest.approx(before, abs=2)


@pytest.mark.parametrize(
    "junk", [b"\xff\x00[[[", b'[General]\nlayout="{\\"body\\": -4}"\nrecent=[3]\nzone="\\"../x\\""\ngeometry=7']
)
def test_damaged_settings_are_ignored(analyst, qtbot, download, junk):
    analyst.window.close()
    with open(os.path.join(os.environ["XDG_CONFIG_HOME"], "c2sr", "window.ini"), "wb") as file:
        file.write(junk)
    workspace = Analyst(qtbot).open(download.path)
    assert workspace.sidebar.width() > 100 and workspace.timeline.clock.text() == "UTC ▾"


def test_no_two_commands_share_a_key_and_the_help_lists_them(analyst, download):
    analyst.open(download.path)
    keys = [
        QKeySequence(key).toString()
        for command in analyst.window.menus.commands
        for key in command.keys.split("; ")
        if key
    ]
    assert all(keys) and len(keys) == len(set(keys))
    analyst.press("F1")
    (dialog,) = [each for each in analyst.window.findChildren(QDialog) if each.isVisible()]
    text = "".join(page.toPlainText() for page in dialog.findChildren(QPlainTextEdit))
    assert "not a network send" in text and "Timeline Projection Adjustment" in text and "Ctrl+R" in text
