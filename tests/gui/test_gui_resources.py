"""The resource views, on real recordings."""

import base64
import gzip
import hashlib
import os
import struct
import zlib

import pytest
from analyst import LEFT, texts
from PySide6.QtGui import QTextCursor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLabel, QLineEdit, QMessageBox

import c2sr
from c2sr.clock import Clock
from c2sr.figures.automaton import Fold
from c2sr.gui.investigation import Edge, Spot
from c2sr.gui.resource import streams
from c2sr.gui.resource.automaton import Part
from c2sr.index import library
from incidents import PYTHON, Recording, Site

STAGE = b"#!/bin/sh\necho a harmless second stage\n"
LONG = b"".join(b"line %05d\n" % number for number in range(3000))
CLIENT = """
import http.client, os, sys
def talk(*paths):
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    for path in paths:
        connection.request("GET", path), connection.getresponse().read()
talk("/hello", "/stage")
talk("/hello", "/count")
talk("/hello", "/count")
talk(*(f"/n/{n}" for n in range(30)))
talk("/long", "/picture", "/bomb", "/broken")
for text in (b"one\\ntwo\\nthree\\n", b"one\\n2\\nthree\\n"):
    with open("note", "wb") as file:
        file.write(text)
blob = os.open("blob", os.O_WRONLY | os.O_CREAT)
os.write(blob, bytes(64)), os.pwrite(blob, b"\\xff\\xfe", 32)
"""


def png(width, height, rows):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    counts = iter([b"1", b"2"])
    pages = {
        "/hello": b"hello",
        "/stage": base64.encodebytes(gzip.compress(STAGE)),
        "/count": lambda: next(counts),
        "/long": LONG,
        "/picture": png(3, 1, b"\0" + b"\xff\0\0" * 3),
        "/bomb": png(20_000, 20_000, b"\0"),
        "/broken": png(3, 1, b"")[:45],
    }
    with Site(pages) as site:
        recording = Recording(tmp_path_factory.mktemp("visits"), [PYTHON, "-SI", "-c", CLIENT, site.port])
    recording.peer = site.resource
    return recording


@pytest.fixture
def workspace(analyst, visits):
    opened = analyst.open(visits.path)
    analyst.select(visits.peer)
    return opened


def part_of(automaton, transition, sent=False):
    return Part(next(state for state in automaton.tree.states if state.transition == transition), sent)


def click_part(analyst, part):
    automaton = analyst.workspace.resource.stream.automaton
    automaton.reveal(part)
    analyst.click(automaton.viewport(), automaton.point_of(part))
    analyst.settle()


def click_state(analyst, transition):
    click_part(analyst, part_of(analyst.workspace.resource.stream.automaton, transition))


def show_tab(analyst, page):
    analyst.click_tab(analyst.workspace.content, page)
    analyst.settle()


def point_in(view, text, after=0):
    cursor = QTextCursor(view.document())
    cursor.setPosition(view.toPlainText().index(text) + after)
    view.setTextCursor(cursor)
    return view.cursorRect(cursor).center()


def highlighted(view):
    return [selection.cursor.selectedText().strip() for selection in view.extraSelections()]


def dialog(analyst, kind):
    analyst.until(lambda: any(each.isVisible() for each in analyst.window.findChildren(kind)))
    return next(each for each in analyst.window.findChildren(kind) if each.isVisible())


def name_file(analyst, path):
    field = dialog(analyst, QFileDialog).findChild(QLineEdit, "fileNameEdit")
    field.setText(os.fspath(path))
    analyst.press("Return", field)
    analyst.settle()


def answer(analyst, text):
    box = dialog(analyst, QMessageBox)
    said = box.text()
    analyst.click(next(button for button in box.buttons() if button.text().startswith(text)))
    analyst.settle()
    return said


def test_a_state_shows_its_content(analyst, download):
    workspace = analyst.open(download.path)
    analyst.select(download.site.resource)
    automaton = workspace.resource.stream.automaton
    assert [state.transition for state in automaton.tree.states[1:]] == ["GET /first", "GET /second"]
    click_state(analyst, "GET /second")
    assert workspace.content.text.toPlainText().endswith("<b>two</b>")
    assert workspace.investigation.selected_event.id == download.events(holding=b"Content-Length: 10")[0].id
    show_tab(analyst, workspace.content.hex)
    assert workspace.content.hex.toPlainText().startswith("00000000  48 54 54 50")


def test_conversations_merge_and_one_can_be_seen_alone(analyst, workspace):
    stream = workspace.resource.stream
    hello = part_of(stream.automaton, "GET /hello").shows
    assert len(hello.visits) == 3 and stream.caption.text().startswith("All 5 conversations")
    assert [(s.transition, s.reply) for s in hello.children] == [
        ("GET /stage", 0),
        ("GET /count", 1),
        ("GET /count", 2),
    ]
    click_part(analyst, Part(hello.children[2]))
    analyst.click(stream.switch)
    analyst.settle()
    assert [state.transition for state in stream.automaton.tree.states[1:]] == ["GET /hello", "GET /count"]
    assert stream.stepper.index == 2 and workspace.content.text.toPlainText().endswith("\n2")
    analyst.click(stream.stepper.back)
    analyst.settle()
    assert list(stream.automaton.tree.conversations) == [2]


def test_a_long_chain_opens_on_a_click_or_for_the_selection(analyst, workspace, visits):
    automaton = workspace.resource.stream.automaton

    def folds():
        return [node.shows for node in automaton.figure.nodes if isinstance(node.shows, Fold)]

    assert [fold.label for fold in folds()] == ["24 more states"]
    workspace.investigation.select_id(visits.events(holding=b"GET /n/15 ")[0].id)
    analyst.settle()
    assert automaton.chosen == part_of(automaton, "GET /n/15", sent=True) and len(folds()) == 2
    click_part(analyst, Part(folds()[0]))
    assert [fold.label for fold in folds()] == ["12 more states"]


def test_keys_walk_the_automaton_and_the_list_follows(analyst, workspace):
    stream = workspace.resource.stream
    click_state(analyst, "GET /hello")
    analyst.press("Down", stream.automaton)
    assert workspace.content.text.toPlainText().startswith("GET /stage")
    analyst.press("Right", stream.automaton)
    assert texts(stream.table)[stream.table.chosen]["→ sent, ← received"] == "→ GET /count"
    analyst.click_tab(workspace.resource, workspace.resource.list_page)
    analyst.click_row(stream.table, 5)
    analyst.settle()
    assert stream.automaton.chosen == part_of(stream.automaton, "GET /hello")
    assert workspace.investigation.selected_event.conversation.number == 2


def test_a_transition_sets_the_scene_and_an_attempt_shows_where_it_is(analyst, workspace, visits):
    automaton, investigation = workspace.resource.stream.automaton, workspace.investigation
    part, (request,) = part_of(automaton, "GET /stage", sent=True), visits.events(holding=b"GET /stage")
    automaton.reveal(part)
    analyst.from_context_menu(automaton.viewport(), automaton.point_of(part), "Set as SEND (last call)")
    assert investigation.edge(Edge.END).id == request.id
    investigation.set_attempt_position(4, request.id)
    assert [badge[:2] for badge in automaton.badges] == [(part, "SEND"), (part, "◀ attempt 4 is here")]
    investigation.set_attempt_position(5, 1)
    assert [badge.text for badge in automaton.badges] == ["SEND"]


def test_it_says_what_is_not_drawn(analyst, visits, monkeypatch):
    monkeypatch.setattr(streams, "MAX_MESSAGES", 20)
    monkeypatch.setattr(streams, "GROUP_MESSAGES", 20)
    workspace = analyst.open(visits.path)
    analyst.select(visits.peer)
    stream = workspace.resource.stream
    assert stream.caption.text() == "Showing only conversations 1–3 of 5"
    workspace.investigation.select_id(visits.events(holding=b"GET /n/29 ")[0].id)
    analyst.settle()
    assert stream.caption.text() == "Showing only conversation 4 of 5, and only the first 20 messages"
    assert stream.automaton.chosen is None and workspace.content.text.toPlainText().startswith("GET /n/29")


def test_a_search_hit_is_highlighted_on_its_page(analyst, workspace, visits):
    start = visits.content(visits.peer, conversation=5, sent=False).read().index(b"line 02000")
    peer, content = workspace.investigation.model.resource(visits.peer), workspace.content
    workspace.investigation.select_resource(peer, Spot(start, start + 10, conversation=5))
    analyst.settle()
    assert content.pager.index == 2 and highlighted(content.text) == ["line 02000"]
    show_tab(analyst, content.hex)
    assert b"line 02000".hex(" ") == " ".join(highlighted(content.hex)[::2])
    analyst.press("Ctrl+Shift+T")
    assert highlighted(workspace.follow.view) == ["line 02000"]
    note = workspace.investigation.model.resource(visits.name("note"))
    workspace.investigation.select_resource(note, Spot(4, 7, version=visits.events("write", "note")[0].id))
    analyst.settle()
    assert highlighted(content.text) == ["two"]


def test_the_selection_leaves_another_tab_alone(analyst, workspace, visits):
    workspace.resource.add_page("Other", other := QLabel())
    workspace.resource.show_page(other)
    for name in (visits.name("note"), "clock:monotonic", visits.peer):
        analyst.select(name)
        assert workspace.resource.pages.currentWidget() is other


def test_a_followed_stream_has_both_directions_and_leads_to_events(analyst, workspace, visits, tmp_path):
    analyst.press("Ctrl+Shift+T")
    follow, view = workspace.follow, workspace.follow.view
    headings = [line[:6] for line in view.toPlainText().splitlines() if line.startswith(("→", "←"))]
    assert headings == ["→ sent", "← rece"] * 2
    analyst.click(view.viewport(), point_in(view, "GET /stage", 3))
    analyst.settle()
    assert workspace.investigation.selected_event.id == visits.events(holding=b"GET /stage")[0].id
    analyst.from_context_menu(view.viewport(), point_in(view, "GET /hello", 3), "Set as SBEGIN (first call)")
    assert workspace.investigation.edge(Edge.BEGIN).id == visits.events(holding=b"GET /hello")[0].id
    analyst.click(follow.stepper.forward)
    analyst.settle()
    for button, choice in ((follow.direction, "← Received only"), (follow.form, "Hex")):
        analyst.click(button)
        analyst.choose(QApplication.activePopupWidget(), choice)
        analyst.settle()
    assert "→" not in view.toPlainText() and "00000000  48 54 54 50" in view.toPlainText()
    analyst.click(follow.keep.save_link)
    name_file(analyst, tmp_path / "stream")
    assert (tmp_path / "stream").read_bytes() == visits.content(visits.peer, conversation=2, sent=False).read()


def test_a_reply_is_decoded_hashed_and_saved(analyst, workspace, visits, tmp_path):
    content, target = workspace.content, tmp_path / "stage"
    click_state(analyst, "GET /stage")
    show_tab(analyst, content.decoded)
    assert content.decoded.toPlainText() == STAGE.decode()
    assert [word for word in content.steps.text().split() if word in ("body", "base64", "gzip")] == [
        "body",
        "base64",
        "gzip",
    ]
    analyst.click(content.keep.hash_link)
    assert QApplication.clipboard().text() == hashlib.sha256(STAGE).hexdigest()
    target.write_text("mine")
    target.chmod(0o755)
    for choice, expected in (("Cancel", b"mine"), ("Replace", STAGE)):
        analyst.click(content.keep.save_link)
        name_file(analyst, target)
        answer(analyst, choice)
        assert target.read_bytes() == expected
    assert target.stat().st_mode & 0o777 == 0o600
    evidence = visits.path.read_bytes()
    (tmp_path / "link").symlink_to(visits.path)
    analyst.click(content.keep.save_link)
    name_file(analyst, tmp_path / "link")
    assert "open trace" in answer(analyst, "Close") and visits.path.read_bytes() == evidence


def test_images_and_hostile_ones(analyst, workspace, monkeypatch):
    content = workspace.content
    assert part_of(workspace.resource.stream.automaton, "GET /picture").shows.label.startswith("200 OK")
    click_state(analyst, "GET /picture")
    show_tab(analyst, content.image)
    assert content.image.picture.image.pixelColor(2, 0).name() == "#ff0000" and content.extent.text() == "PNG, 3 × 1"
    for path, reason in (("/bomb", "20,000 × 20,000 pixels"), ("/broken", "damaged"), ("/long", "no PNG")):
        click_state(analyst, f"GET {path}")
        assert content.image.picture is None and reason in content.image.empty
    monkeypatch.setattr("sys.executable", "/bin/false")
    click_state(analyst, "GET /picture")
    assert "decoder crashed" in content.image.empty


def test_selected_bytes_are_copied(analyst, workspace):
    content = workspace.content
    click_state(analyst, "GET /hello")
    start, end = point_in(content.text, "200"), point_in(content.text, "Content", 2)
    QTest.mousePress(content.text.viewport(), LEFT, pos=start)
    QTest.mouseMove(content.text.viewport(), end)
    QTest.mouseRelease(content.text.viewport(), LEFT, pos=end)
    analyst.press("Ctrl+C", content.text)
    assert QApplication.clipboard().text() == "200 OK\r\nCo"
    analyst.from_context_menu(content.text.viewport(), start, "Copy 10 bytes as hex")
    assert QApplication.clipboard().text() == b"200 OK\r\nCo".hex(" ")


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


def test_any_two_versions_are_compared(analyst, workspace, visits):
    file, diff = workspace.resource.file, workspace.content.diff
    analyst.select(visits.name("note"))
    write = visits.events("write", "note")[-1]
    assert f"written by python3 {write.process.pid} at" in file.caption.text()
    show_tab(analyst, diff)
    assert diff.lines.toPlainText() == "@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"
    analyst.click(diff.base.back)
    analyst.settle()
    assert diff.summary.text() == "Version 1 → 4: 3 lines added, 0 removed"
    analyst.select(visits.name("blob"))
    show_tab(analyst, diff)
    assert diff.lines.toPlainText() == "@@ bytes 32–33 changed @@\n-00000020  00 00\n+00000020  ff fe\n"
    analyst.click_tab(workspace.resource, workspace.resource.list_page)
    point = file.table.visualRect(file.table.model().index(1, 0)).center()
    analyst.from_context_menu(file.table.viewport(), point, "Set as SEND (last call)")
    assert [(row["No."], row["Size"]) for row in texts(file.table)] == [("1", "0 B"), ("SEND", "64 B"), ("3", "64 B")]


def test_a_pass_over_a_large_trace_waits_for_consent(analyst, visits, monkeypatch):
    monkeypatch.setattr(library.Library, "is_small", False)
    workspace = analyst.open(visits.path)
    analyst.select(visits.name("note"))
    fetcher = workspace.resource.file.fetcher
    assert "another pass" in fetcher.message.text() and not workspace.content.text.toPlainText()
    analyst.click(fetcher.go)
    analyst.click(fetcher.cancel)
    assert "cancelled" in fetcher.message.text()
    analyst.click(fetcher.go)
    analyst.settle()
    assert workspace.content.text.toPlainText() == "one\n2\nthree\n"


def test_unknown_bytes_are_marked_and_never_hashed_or_saved(analyst, tmp_path):
    size = 200 << 20
    with open(tmp_path / "large", "wb") as file:
        file.write(b"known, and more")
        file.truncate(size)
    recording = Recording(tmp_path, [PYTHON, "-Sc", "import os; os.read(os.open('../large', 0), 5)"])
    workspace = analyst.open(recording.path)
    analyst.select(str(tmp_path / "large"))
    content, cells = workspace.content, workspace.resource.file.map
    assert cells.cells.totals == (5, 0, size - 5)
    assert content.text.toPlainText() == "known⟦8,187 unknown bytes: 5–8,191⟧"
    assert content.extent.text() == f"Bytes 0–8,191 (8,187 unknown) of {size:,}"
    assert not content.keep.digest and not content.keep.hash_link.isEnabled()
    show_tab(analyst, content.hex)
    assert content.hex.toPlainText().startswith("00000000  6b 6e 6f 77 6e ?? ?? ??")
    analyst.click(content.pager.forward)
    analyst.settle()
    assert content.hex.toPlainText().startswith("00002000  ?? ??")
    analyst.click(cells.viewport(), cells.box_of(1).center())
    analyst.settle()
    assert content.pager.index == size // 256 // 8192
    analyst.press("Ctrl+S")
    assert "unknown" in answer(analyst, "Save bytes 0–4 only")
    name_file(analyst, tmp_path / "part")
    assert (tmp_path / "part").read_bytes() == b"known"


def test_zones_are_dates_and_lead_to_their_events(analyst, ticket):
    workspace = analyst.open(ticket.path)
    analyst.select("clock:realtime")
    zones = workspace.resource.zones.table
    assert [row["Zone"] for row in texts(zones)] == ["TZ1", "TZ2", "TZ3", "TZ4", "TZ5"]
    analyst.click_row(zones, 2)
    analyst.settle()
    trace = c2sr.Trace(ticket.path)
    assert workspace.investigation.selected_event.id == list(trace.events("kind == timing and call != getrandom"))[2].id
    value = trace.cat("clock:realtime").decode().split()[2]
    assert workspace.content.text.toPlainText() == value
    workspace.investigation.set_clock(clock := Clock.in_zone("Asia/Tokyo"))
    assert clock.moment(int(value.replace(".", ""))).startswith(texts(zones)[2]["Value (Asia/Tokyo)"])


def test_every_resource_can_be_shown(analyst, download):
    workspace = analyst.open(download.path)
    investigation = workspace.investigation
    workspace.events.show_page(workspace.follow)
    libraries = [resource for resource in investigation.model.resources if ".so." in resource.name]
    for resource in investigation.model.resources:
        if resource in libraries[2:]:  # they are all alike
            continue
        investigation.select_event(
            investigation.model.event(download.model.resources[resource.index].events[-1].id), resource
        )
        analyst.settle()
        said = [label.text() for label in workspace.findChildren(QLabel)]
        assert not any("a bug" in text for text in [*said, workspace.content.text.empty]), resource.name
