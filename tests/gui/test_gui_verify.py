"""Verify, signatures in the status bar, and traces that are still growing."""

import subprocess

import pytest
from analyst import texts
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import c2sr
from forgery import HEAD, flipped, pieces


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signed")
    script = "for k in key other; do openssl genpkey -algorithm ed25519 -out $k"
    script += "; openssl pkey -in $k -pubout -out $k.pub; done"
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    c2sr.record_command(["true"], folder / "t.c2sr", sign=folder / "key")
    return folder


def test_a_signature_is_trusted_only_with_its_key(analyst, signed):
    analyst.open(signed / "t.c2sr")
    status, dialog = analyst.window.status, analyst.window.verifier
    assert "signed by unverified key SHA256:" in status.seal.text()
    analyst.click(status.verify)
    analyst.settle()
    assert dialog.headline.text() == "✓ Whole" and "Anyone can sign" in dialog.facts.toPlainText()
    analyst.type(dialog.key.field, str(signed / "key.pub"))
    assert dialog.headline.text() == status.seal.text() == "✓ Whole, and signed by the given key"
    analyst.type(dialog.key.field, str(signed / "other.pub"), enter=False)
    assert not dialog.headline.text()
    analyst.click(dialog.start_button)
    analyst.settle()
    assert status.seal.text() == "✗ Not signed by the given key" and texts(dialog.problems)[0]["Problem"] == "wrong-key"
    analyst.type(dialog.key.field, str(signed / "key"))
    assert "is a private key" in dialog.facts.toPlainText() and not dialog.problems.isVisible()


def test_a_trace_that_cannot_be_opened_can_be_verified(analyst, download, tmp_path):
    (tmp_path / "bad.c2sr").write_bytes(flipped(download.path.read_bytes(), 40)[:-5])
    assert analyst.open(tmp_path / "bad.c2sr") is None
    analyst.window.verify()
    dialog = analyst.window.verifier
    analyst.type(dialog.trace.field, str(tmp_path / "bad.c2sr"))
    assert dialog.headline.text() == "✗ Damaged"
    assert [row["Problem"] for row in texts(dialog.problems)] == ["changed", "cut"]


def test_another_file_says_nothing_of_the_open_one(analyst, download, signed):
    analyst.open(download.path)
    analyst.click(analyst.window.status.verify)
    dialog = analyst.window.verifier
    analyst.type(dialog.key.field, str(signed / "key.pub"), enter=False)
    analyst.type(dialog.trace.field, str(signed / "t.c2sr"))
    assert "given key" in dialog.headline.text() and analyst.window.status.seal.text() == "✓ Sealed and intact"


def test_verifying_can_be_cancelled(analyst, download):
    analyst.open(download.path)
    analyst.click(analyst.window.status.verify)
    dialog = analyst.window.verifier
    analyst.click(dialog.cancel_button)
    analyst.window.jobs.join()
    analyst.settle()
    assert dialog.headline.text() == "Cancelled" and dialog.isVisible() and not dialog.facts.toPlainText()


def test_reload_keeps_the_analysts_place(analyst, download, tmp_path):
    data, path = download.path.read_bytes(), tmp_path / "growing.c2sr"
    path.write_bytes(HEAD + b"".join(pieces(data)[:-1]) + pieces(data)[-1][:20])
    begin = download.model.events[3].id
    before, status = analyst.open(path, begin=begin), analyst.window.status
    assert "still being written" in status.seal.text() and status.reload.isVisible()
    analyst.type(before.filter_bar.field, "call == connect")
    analyst.click_row(before.events.table, 0)
    selected, matches = before.investigation.selected_event.id, before.filter_bar.matches.text()
    path.write_bytes(data)
    QTest.keyClick(analyst.window, Qt.Key.Key_F5)
    analyst.settle()
    after = analyst.workspace
    assert status.seal.text() == "✓ Sealed and intact" and not status.reload.isVisible()
    assert (after.investigation.selected_event.id, after.filter_bar.matches.text()) == (selected, matches)
    assert after.investigation.scene.begin.id == begin
