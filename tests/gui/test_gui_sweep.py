"""Sweeping a folder in the window."""

import pytest
from analyst import LEFT, texts
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from fleets import as_if_from, hanging, has_ended, traps

REQUESTS = 'action == write and data contains "GET /"'


@pytest.fixture
def fleet(download, tmp_path):
    for host in ("<b>one.test", "two.test"):
        as_if_from(host, download.path, tmp_path / f"fleet/{host[-8:-5]}.c2sr")
    (tmp_path / "fleet/garbage.c2sr").write_text("garbage")
    return tmp_path / "fleet"


def ask(analyst, folder, filter):
    page = analyst.window.sweep_page
    page.form.jobs.setValue(1)
    page.form.folder.field.setText(str(folder))
    page.form.filter.setText(filter)
    analyst.click(page.start_button)
    return page


def test_a_hit_opens_at_its_event_and_the_results_stay_at_hand(analyst, fleet, download):
    analyst.click(analyst.window.welcome.sweep_button)
    page = ask(analyst, fleet, REQUESTS)
    analyst.settle()
    results, strip = page.results, page.strip
    assert [tuple(row.values()) for row in texts(results.traces)] == [
        ("<b>one.test", "one.c2sr", "2", "in full"),
        ("two.test", "two.c2sr", "2", "in full"),
        ("unknown", "garbage.c2sr", "?", "failed"),
    ]
    assert page.headline.text() == "3 traces: 2 with hits on 2 hosts, 0 with no hit, 1 failed"
    analyst.click_row(results.traces, 2)
    assert results.caveats.text() == "It is not a c2sr trace." and not results.open_button.isEnabled()

    def shown():
        analyst.settle()
        investigation = analyst.workspace.investigation
        assert analyst.workspace.events.table.isVisible() and strip.isVisible()
        return investigation.document.path, investigation.selected_event.id, strip.position.text()

    first, second = (event.id for event in download.events("sendto", holding=b"GET /"))
    analyst.click_row(results.traces, 0)
    analyst.click_row(results.hits, 1)
    place = results.hits.visualRect(results.hits.currentIndex()).center()
    QTest.mouseDClick(results.hits.viewport(), LEFT, pos=place)
    assert shown() == (str(fleet / "one.c2sr"), second, "<b>one.test: hit 2 of 2")
    back, onward, next_trace = strip.steps
    analyst.click(onward)
    assert shown() == (str(fleet / "two.c2sr"), first, "two.test: hit 1 of 2")
    assert back.isEnabled() and not next_trace.isEnabled()

    analyst.click(strip.results_link)
    assert page.isVisible() and (results.traces.chosen, results.hits.chosen) == (1, 0)
    workspace = analyst.workspace
    QTest.keyClick(results.hits, Qt.Key.Key_Down)
    QTest.keyClick(results.hits, Qt.Key.Key_Return)
    assert shown()[1] == second and analyst.workspace is workspace

    analyst.from_menu("File", "Sweep a folder…")
    analyst.type(page.form.filter, "pid == 1 and cal == read")
    assert "character 14" in page.problem.text() and page.form.filter.selectedText() == "cal"
    assert len(results.found) == 3 and page.asked.text().startswith(REQUESTS)


def test_stopping_keeps_what_has_come_and_closing_ends_the_processes(analyst, fleet, tmp_path, monkeypatch):
    (fleet / "two.c2sr").rename(fleet / "two-hangs.c2sr")
    analyst.from_menu("File", "Sweep a folder…")
    with hanging() as (server, env):
        for name, value in (env | traps(tmp_path / "traps")).items():
            monkeypatch.setenv(name, value)
        page = ask(analyst, fleet, REQUESTS)
        line = server.accept()[0]
        analyst.until(lambda: len(texts(page.results.hits)) == 2)
        analyst.click(page.stop_button)
        analyst.settle()
        assert has_ended(line) and page.headline.text().startswith("Stopped early. 3 traces: 1 with hits")
        ask(analyst, fleet, REQUESTS)
        line = server.accept()[0]
        analyst.window.close()
        assert has_ended(line)
