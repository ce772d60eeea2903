"""Plaintext, transfers and the decoding filter in the window."""

import hashlib

import pytest
from analyst import texts

from shop import PACKED, PAGE, TOOL, Shop


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


def said(workspace):
    return [row["→ sent, ← received"].partition(" · ")[0] for row in texts(workspace.resource.stream.table)]


def test_a_stream_shows_its_plaintext_and_on_request_the_wire(analyst, shop):
    workspace = analyst.open(shop.path)
    stream, follow = workspace.resource.stream, workspace.follow
    analyst.select(shop.peers["https"])
    assert said(workspace) == ["→ GET /front", "← 200 OK"]
    assert workspace.content.subject.text().startswith("decrypted")
    assert PAGE.decode() in workspace.content.text.toPlainText()
    analyst.click(stream.level.link)
    analyst.settle()
    assert said(workspace)[0] == "→ TLS ClientHello shop.test" and "as on the wire" in stream.protocol.text()
    assert not workspace.content.subject.text().startswith("decrypted")
    analyst.click_tab(workspace.events, follow)
    analyst.settle()
    assert "decrypted" in follow.view.toPlainText() and PAGE.decode() in follow.view.toPlainText()
    analyst.click(follow.level.link)
    analyst.settle()
    assert "decrypted" not in follow.view.toPlainText() and "16 03 01" in follow.view.toPlainText()


def test_a_transfer_leads_to_its_message_and_can_be_saved(analyst, shop):
    workspace = analyst.open(shop.path)
    page = workspace.events.transfers
    analyst.click_tab(workspace.events, page)
    analyst.settle()
    assert "2 of 9 streams could not be read" in page.note.text()
    analyst.type(page.field, "/tool")
    assert [row["What"] for row in texts(page.table)] == [f"← GET {shop.url('h2', '/tool')} · 200"]
    analyst.click_row(page.table, 0)
    analyst.settle()
    assert page.keep.digest == hashlib.sha256(TOOL).hexdigest() and page.keep.save_link.isEnabled()
    assert said(workspace)[workspace.resource.stream.table.chosen] == "← 200"
    analyst.click(page.as_sent)
    analyst.settle()
    assert page.keep.digest == hashlib.sha256(PACKED["/tool"][1]).hexdigest()
    analyst.type(page.field, "/cut")
    analyst.click_row(page.table, 0)
    analyst.settle()
    assert not page.keep.digest and "not all of it" in page.note.text()


def test_hits_lead_to_the_level_that_holds_them(analyst, shop):
    workspace = analyst.open(shop.path)
    search, stream = workspace.events.search, workspace.resource.stream
    analyst.click_tab(workspace.events, search)
    for words, is_wire in (("shop.test", True), ("late password", False)):
        analyst.type(search.field, words)
        mail = workspace.investigation.model.resource(shop.peers["mail"]).index
        analyst.click_row(search.table, next(at for at, hit in enumerate(search.hits) if hit.resource == mail))
        analyst.settle()
        assert stream.level.is_wire == is_wire
    assert said(workspace)[stream.table.chosen] == "→ PASS the late password"
    assert "could not be read in full" in search.note.text()


def test_the_filter_says_how_many_streams_it_could_not_read(analyst, shop):
    workspace = analyst.open(shop.path)
    bar = workspace.filter_bar
    analyst.type(bar.field, 'decoded contains "nowhere at all"')
    assert bar.error.isVisible() and "QUIC is not decoded" in bar.error.text()
    analyst.type(bar.field, "pid")
    assert not bar.error.isVisible()
