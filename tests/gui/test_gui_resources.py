"""The resource views, on real recordings."""

from analyst import texts

import c2sr
from c2sr.gui.resource.automaton import Part
from incidents import PYTHON, Recording


def test_a_state_shows_its_content(analyst, download):
    workspace = analyst.open(download.path)
    analyst.select(download.site.resource)
    automaton = workspace.resource.stream.automaton
    assert [step.transition for step in automaton.steps] == ["GET /first", "GET /second"]
    analyst.click(automaton.viewport(), automaton.point_of(Part(1, sent=False)))
    analyst.settle()
    assert workspace.content.text.toPlainText().endswith("<b>two</b>")
    analyst.click_tab(workspace.content, workspace.content.hex)
    assert workspace.content.hex.toPlainText().startswith("00000000  48 54 54 50")


def test_versions_of_a_deleted_file(analyst, tmp_path):
    recording = Recording(tmp_path, "echo one > note; echo two >> note; echo three > new; mv new note; rm note")
    workspace = analyst.open(recording.path)
    analyst.select(recording.name("note"))
    seen = [workspace.content.text.toPlainText()]
    while workspace.resource.file.stepper.back.isEnabled():
        analyst.click(workspace.resource.file.stepper.back)
        analyst.settle()
        seen.append(workspace.content.text.toPlainText())
    assert [text for text in seen if text] == ["three\n", "one\ntwo\n", "one\n"]


def test_unknown_bytes_are_marked_and_a_page_says_that_it_is_one(analyst, tmp_path):
    size = 200 << 20
    with open(tmp_path / "large", "wb") as file:
        file.write(b"known, and more")
        file.truncate(size)
    recording = Recording(tmp_path, [PYTHON, "-Sc", "import os; os.read(os.open('../large', 0), 5)"])
    workspace = analyst.open(recording.path)
    analyst.select(str(tmp_path / "large"))
    content = workspace.content
    assert workspace.resource.file.map.cells.totals == (5, 0, size - 5)
    assert content.text.toPlainText() == "known⟦8,187 unknown bytes: 5–8,191⟧"
    assert content.extent.text() == f"Bytes 0–8,191 (8,187 unknown) of {size:,}"
    analyst.click_tab(content, content.hex)
    assert content.hex.toPlainText().startswith("00000000  6b 6e 6f 77 6e ?? ?? ??")
    analyst.click(content.pager.forward)
    analyst.settle()
    assert content.hex.toPlainText().startswith("00002000  ?? ??")


def test_zones_lead_to_their_events(analyst, ticket):
    workspace = analyst.open(ticket.path)
    analyst.select("clock:realtime")
    zones = workspace.resource.zones.table
    assert [row["Zone"] for row in texts(zones)] == ["TZ1", "TZ2", "TZ3", "TZ4", "TZ5"]
    analyst.click_row(zones, 2)
    analyst.settle()
    assert (
        workspace.investigation.selected_event.id
        == [e.id for e in c2sr.Trace(ticket.path).events("kind == timing and call != getrandom")][2]
    )
    assert workspace.content.text.toPlainText() == texts(zones)[2]["Value"]


def test_every_resource_can_be_shown(analyst, download):
    investigation = analyst.open(download.path).investigation
    for resource in investigation.model.resources:
        investigation.select_event(
            investigation.model.event(download.model.resources[resource.index].events[-1].id), resource
        )
        analyst.settle()
        assert "bug" not in analyst.workspace.content.text.empty, resource.name
