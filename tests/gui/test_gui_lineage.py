"""From selected bytes to a graph, and from that to a scene and a figure."""

import threading
from dataclasses import replace

import pytest
from analyst import texts
from PySide6.QtCore import QPoint
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QApplication

import c2sr as api
from c2sr.gui.lineage.painting import Pick
from c2sr.gui.lineage.search import Terms
from c2sr.lineage import query
from c2sr.lineage.values import Edge, Lineage, Node, Possible, Stop
from incidents import Recording
from shop import PAGE, Shop

BACK, ON = "Where did this come from?", "Where did this go?"
LINES = ["the first line came from the first file\n", "<b>while the second</b> has another origin\n"]


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joined")
    (folder / "work").mkdir()
    for name, line in zip(("one", "two"), LINES, strict=True):
        (folder / "work" / name).write_text(line)
    return Recording(folder, "head -n1 one > both; head -n1 two >> both; base64 both > coded")


def opened(analyst, path):
    """With no linkage that runs programs."""
    workspace = analyst.open(path)
    workspace.lineage.search.ask_again(Terms("decode"))
    return workspace


def key_of(workspace):
    return next(each.name for each in workspace.investigation.model.resources if each.name.endswith("id_ed25519"))


def stream_to(workspace, host):
    return next(each.name for each in workspace.investigation.model.resources if each.label == host)


def mark(view, text, length=None):
    cursor, start = view.textCursor(), view.toPlainText().index(text)
    cursor.setPosition(start)
    cursor.setPosition(start + (length or len(text)), QTextCursor.MoveMode.KeepAnchor)
    view.setTextCursor(cursor)
    view.setFocus()


def origins(page):
    return {
        page.found.nodes[stop.node].title.rpartition("/")[2] for stop in page.found.stops if stop.reason == "outside"
    }


def pick(analyst, is_edge, at):
    graph = analyst.workspace.lineage.graph
    graph.reveal(Pick(is_edge, at))
    analyst.click(graph.viewport(), graph.place_of(Pick(is_edge, at)).center())
    analyst.settle()


def test_the_stolen_key_is_followed_and_becomes_a_scene_and_a_figure(analyst, demo):
    workspace = opened(analyst, demo.path)
    page, investigation, text = workspace.lineage, workspace.investigation, workspace.content.text
    analyst.select(key_of(workspace))
    mark(text, "a decoy that the c2sr demo made")
    analyst.from_context_menu(text.viewport(), QPoint(20, 15), ON)
    analyst.settle()
    nodes, edges = page.found.nodes, page.found.edges
    assert page.isVisible() and page.title.text().startswith("Where did bytes 8 to 38 of ")
    assert nodes[-1].title.startswith("drop.test") and page.found.complete
    assert {event.id for event in investigation.chain} == {node.event for node in nodes[1:]}

    pick(analyst, True, next(at for at, edge in enumerate(edges) if edge.linkage == "decode"))
    assert page.details.isVisible() and "into base64" in page.details.toPlainText()
    assert "decoy that" in page.details.toPlainText() and "IGRlY295" in page.details.toPlainText()
    pick(analyst, False, nodes[-1].id)
    assert investigation.selected_event.id == nodes[-1].event and "they went to" in page.details.toPlainText()
    assert workspace.content.text.extraSelections()

    analyst.click(page.scene)
    analyst.settle()
    assert (investigation.scene.begin.id, investigation.scene.end.id) == (nodes[1].event, nodes[-1].event)
    pick(analyst, False, 2)
    analyst.click(page.figure)
    analyst.settle()
    (kept,) = api.Trace(demo.path).case.items("figure")
    assert kept.is_part and kept.lineage.nodes == nodes[:3] and "figure 1" in page.state.text()

    analyst.click(page.close_link)
    assert not investigation.chain
    analyst.click_tab(workspace.events, workspace.case)
    assert texts(workspace.case.table)[0]["What"] == "figure 1"
    analyst.from_context_menu(workspace.case.table.viewport(), QPoint(20, 10), "Show this figure")
    analyst.settle()
    assert page.isVisible() and page.found == kept.lineage and not page.figure.isEnabled()
    analyst.click_tab(workspace.events, workspace.case)
    analyst.from_context_menu(workspace.case.table.viewport(), QPoint(20, 10), "Remove")
    analyst.settle()
    assert not api.Trace(demo.path).case.items()


def test_each_view_of_a_file_asks_about_its_own_bytes(analyst, joined):
    workspace = opened(analyst, joined.path)
    page, content = workspace.lineage, workspace.content
    analyst.select(joined.name("both"))
    analyst.press("Shift+F8")
    assert origins(page) == {"one", "two"}
    for view, text, expected in ((content.hex, "3c 62 3e", "two"), (content.diff.lines, "<b>while the second", "two")):
        analyst.click_tab(content, content.diff if view is content.diff.lines else view)
        analyst.settle()
        mark(view, text, 120 if view is content.hex else None)
        analyst.press("Shift+F8")
        assert origins(page) == {expected}
    assert "“<b>while the second”" in page.title.text()

    analyst.select(joined.name("coded"))
    analyst.click_tab(content, content.decoded)
    analyst.settle()
    mark(content.decoded, "line came from the first")
    analyst.press("Ctrl+K")
    analyst.pick("where did this come")
    assert origins(page) == {"one"} and "decode" in [edge.linkage for edge in page.found.edges]


def test_streams_hits_and_transfers_ask(analyst, demo):
    workspace = opened(analyst, demo.path)
    page, view = workspace.lineage, workspace.follow.view
    analyst.select(stream_to(workspace, "drop.test"))
    for text, length, works in (("VGhpcyBp", 60, True), ("VGhpcyBp", 260, False)):
        analyst.press("Ctrl+Shift+T")
        mark(view, text, length)
        analyst.press("Shift+F8")
        assert origins(page) == {"id_ed25519"} if works else "select one kind" in page.graph.empty

    workspace.events.show_search()
    analyst.type(workspace.events.search.field, "decoy that the c2sr demo made")
    search = workspace.events.search
    analyst.click_row(search.table, next(at for at, hit in enumerate(search.hits) if hit.where == "sent" and hit.steps))
    analyst.press("Shift+F8")
    assert page.found.subject.startswith("“decoy that") and origins(page) == {"id_ed25519"}

    workspace.events.show_transfers()
    analyst.settle()
    transfers = workspace.events.transfers
    analyst.click_row(
        transfers.table, next(at for at, each in enumerate(transfers.shown) if "update.b64" in (each.url or ""))
    )
    analyst.press("F8")
    assert any(node.action == "wrote" and node.title.endswith("/update") for node in page.found.nodes)


def test_decrypted_bytes_are_asked_about_as_text_and_the_wires_by_their_offsets(analyst, tmp_path):
    shop = Shop(tmp_path)
    workspace = opened(analyst, shop.path)
    page, text = workspace.lineage, workspace.content.text
    for protocol in ("h2", "https"):
        analyst.select(shop.peers[protocol])
        stream = workspace.resource.stream
        analyst.click_tab(workspace.resource, workspace.resource.list_page)
        analyst.click_row(stream.table, next(at for at, row in enumerate(texts(stream.table)) if "← 200" in str(row)))
        analyst.settle()
        analyst.press("F8")
        assert page.found.subject.startswith("“") and page.found.nodes[0].resource == shop.peers[protocol]
    mark(text, PAGE.decode()[:20])
    analyst.press("F8")
    assert page.found.subject.startswith(f"“{PAGE.decode()[:20]}” in what was received")
    analyst.click_tab(workspace.resource, workspace.resource.figure_page)
    analyst.click(stream.level.link)
    analyst.settle()
    workspace.content.pages.currentWidget().setFocus()
    analyst.press("F8")
    assert page.found.subject.startswith("bytes ")


def _node(id, title="/a"):
    return Node(id, None, None, "read", title, None, 1, "p", None, 1, [(0, 1)], [], not id)


def test_a_cancelled_query_keeps_what_it_had(analyst, joined, monkeypatch):
    questions, go_on = [], threading.Event()
    edge = Edge(1, 0, "human", [], [], False, "", b"<i>", b"", b"")
    stop = Stop(1, "unshown", "no copy shows where they came from", 1)
    found = Lineage(False, "<b>x", [_node(0), _node(1, "<i>\n")], [edge], [stop], [Possible(1, "/maybe", 1)], 0, False)

    def follow(library, traffic, question, progress, on_growth):
        questions.append(question)
        on_growth(found, "Run 1")
        go_on.wait(60)
        progress(0)
        return replace(found, complete=True)

    monkeypatch.setattr(query, "follow", follow)
    workspace = analyst.open(joined.path)
    page = workspace.lineage
    analyst.select(joined.name("both"))
    next(command for command in workspace.investigation.commands if command.text == BACK).run()
    analyst.until(lambda: page.found)
    assert page.state.text().startswith("Run 1") and not page.figure.isEnabled()
    analyst.click(page.cancel)
    go_on.set()
    assert page.found == found and page.state.text().startswith("Unfinished: cancelled")
    pick(analyst, False, 1)
    told = page.details.toPlainText()
    assert "<i>\\n" in told and "may still have happened" in told and "/maybe" in told
    analyst.click(page.possible)
    analyst.settle()
    assert page.found.complete
    next(command for command in workspace.investigation.commands if command.text == ON).run()
    analyst.settle()
    analyst.click(page.terms.budget)
    analyst.choose(QApplication.activePopupWidget(), "10 s, and 10 runs in the sandbox")
    analyst.settle()
    assert [(each.linkage, each.seconds) for each in questions] == [(None, 60), ("process", 60), (None, 60), (None, 10)]
