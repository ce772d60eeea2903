"""A lineage's layout, and a lineage as a figure of the case and of the report."""

import html
import itertools
import json
import re
import sqlite3
from dataclasses import replace

import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st

import c2sr as api
from c2sr.figures.chain import lay_out, sort_out
from c2sr.lineage.values import Edge, Lineage, Node, Possible, Stop
from incidents import c2sr


def graph(size, pairs):
    nodes = [Node(id, "/a", None, "read", "/a", None, 1, "p", None, 1, [], [], not id) for id in range(size)]
    return Lineage(True, "x", nodes, [Edge(*pair, "copy", [], [], True, "", b"", b"", b"") for pair in pairs])


def check_layout(found, across):
    drawn = lay_out(found, sort_out(found), 100, across)
    for one, other in itertools.combinations(drawn.boxes, 2):
        assert abs(one.x - other.x) >= 100 or one.y + one.height <= other.y or other.y + other.height <= one.y
    assert all(box.x + box.width <= drawn.width and 0 <= box.y <= drawn.height - box.height for box in drawn.boxes)
    for edge, arrow in zip(found.edges, drawn.arrows, strict=True):
        for node, (x, y) in ((edge.source, arrow.points[0]), (edge.target, arrow.points[-1])):
            box = drawn.boxes[node]
            assert x in (box.x, box.x + box.width) and box.y < y < box.y + box.height
    return drawn


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)), max_size=20), st.sampled_from([None, 2, 3]))
def test_boxes_never_overlap_and_arrows_join_their_own_even_in_cycles(pairs, across):
    check_layout(graph(9, pairs), across)


def test_sources_stand_left_in_a_graph_of_the_largest_size():
    pairs = [(n, n + 1) for n in range(499)] + [(0, n) for n in range(2, 500)]
    drawn = check_layout(graph(500, pairs), None)
    assert all(drawn.boxes[source].x < drawn.boxes[target].x for source, target in pairs)


@pytest.fixture
def theft(demo):
    trace = api.Trace(demo.path)
    key = next(each.name for each in trace.resources() if each.name.endswith("id_ed25519"))
    return trace, key


def report(trace, path, **options):
    trace.report(path, sections=["lineage", "notes", "method"], force=True, **options)
    return path.read_text()


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.partition("</style>")[2])).split())


def test_the_command_keeps_a_figure_and_a_scene_and_the_pdf_has_it_as_text(demo, theft, tmp_path):
    trace, key = theft
    done = c2sr("lineage", demo.path, "--forward", key, "--figure", "The way out", "--scene", "theft")
    assert done.returncode == 0, done.stderr
    figure, scene = trace.case.items()
    assert (scene.begin, scene.end) == (figure.events[0], figure.events[-1])
    trace.report(tmp_path / "r.pdf", sections=["lineage"])
    page = pypdfium2.PdfDocument(tmp_path / "r.pdf")[0]
    text = " ".join(page.get_textpage().get_text_range().split())
    assert "The way out" in text and "0: the file" in text and "decode, into base64" in text
    assert not list(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    assert "1 figure of the case left out" in words(report(trace, tmp_path / "r.html", figures=[]))
    trace.case.remove(figure.number)
    assert 'id="lineage"' not in report(trace, tmp_path / "r.html")


def test_a_scene_begins_at_the_lookup_of_the_chains_first_connection(demo, theft):
    trace, _ = theft
    stage = next(each.name for each in trace.resources() if each.name.endswith("/.cache/update"))
    assert trace.case.chain_scene(trace.lineage("backward", stage, linkage="decode"), "download").begin == demo.begin
    with pytest.raises(api.Error, match="no recorded call"):
        trace.case.chain_scene(trace.lineage("backward", theft[1]), "nothing")


def test_bytes_and_the_text_asked_for_are_masked(theft, tmp_path):
    trace, key = theft
    item = trace.case.figure(trace.lineage("forward", key, text="it opens no"))
    trace.case.remove(trace.case.figure(item.lineage).number)
    masked, shown = (words(report(trace, tmp_path / "r.html", show_secrets=show)) for show in (False, True))
    assert "opens no" not in masked and "⟦masked⟧" in masked
    assert "“it opens no”" in shown and "On both sides, the start it opens no" in shown


def test_each_edge_says_what_it_rests_on_and_text_stays_text(theft, tmp_path):
    trace, found = theft[0], graph(40, [(0, n) for n in range(1, 40)])
    kinds = [("pipe", True), ("pipe", False), ("copy", True), ("influence", True), ("<script>", True)]
    found.edges[:5] = [replace(e, linkage=k, exact=x) for e, (k, x) in zip(found.edges, kinds, strict=False)]
    found.nodes[1] = replace(found.nodes[1], title="/<script>\1\x1b password=hunter2hunter2", process="<script>")
    rest = {"stops": [Stop(1, "unshown", "<script>", 1)], "possible": [Possible(1, "<script>", 1)]}
    trace.case.figure(replace(found, subject="<script>", complete=False, **rest), "<script>")
    page = report(trace, tmp_path / "r.html")
    assert "<script" not in page and "hunter2" not in page and "\x1b" not in page
    bases = re.findall(r"(\w+) 0→[1-5] ", text := words(page))
    assert bases == ["recorded", "inferred", "inferred", "reconstructed", "inferred"]
    assert "was not finished" in text and "of its 40 places are drawn" in text and "Possible, with no flow" in text


@pytest.mark.parametrize(
    "spoil",
    [
        lambda item: item["lineage"]["edges"][0].update(target=-1),
        lambda item: item["lineage"]["nodes"][1].update(id=0),
        lambda item: item["lineage"]["nodes"][1].update(ranges=[[1]]),
        lambda item: item["lineage"].update(stops=[{"node": 7, "reason": "gap", "message": "", "size": 1}]),
        lambda item: item["lineage"]["nodes"][1].update(ranges=[[-5, 1]]),
        lambda item: item.update(lineage=None),
    ],
)
def test_a_stored_figure_is_not_trusted(demo, spoil):
    case = api.Trace(demo.path).case
    case.figure(graph(2, [(0, 1)]))
    database = sqlite3.connect(f"{case.folder}/case.sqlite", isolation_level=None)
    spoil(item := json.loads(database.execute("SELECT value FROM items").fetchone()[0]))
    database.execute("UPDATE items SET value = ?", (json.dumps(item),))
    database.close()
    with pytest.raises(api.Error, match="is damaged"):
        case.items()
