"""Edited files and responses."""

import gzip
import json
import socket
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import c2sr as api
from c2sr import Error, Interaction
from c2sr.reconstruct.conditions import condition_2
from c2sr.reconstruct.interactive.responses import with_body
from incidents import Recording, Site, c2sr, kinds


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "work").mkdir()
    (folder / "work" / "settings").write_text("mild\n")
    (folder / "work" / "current").symlink_to("settings")
    with Site({"/one": b"first\n", "/two": b"second\n"}) as site:
        script = (
            f"cat current; test -e stop/now && echo stopped; curl -s {site.url}/one {site.url}/two > pages; cat pages"
        )
        recording = Recording(folder, script)
    recording.site = site
    recording.one, recording.two = (
        recording.events(resource=site.resource, holding=b"GET /" + name)[0].id for name in (b"one", b"two")
    )
    return recording


def what_if(recording, **edits):
    return api.Trace(recording.path).reconstruct(interaction=Interaction(**edits), attempts=1)


def test_files_are_replaced_and_added(shop):
    result = what_if(shop, files={"current": b"rather harsh\n", shop.name("stop/now"): b""})
    assert result.stdout == b"rather harsh\nstopped\nfirst\nsecond\n"
    assert [edit.split(" (")[0] for edit in result.deciding.altered] == [
        f"the analyst replaced the file {shop.name('settings')}",
        f"the analyst added the file {shop.name('stop/now')}",
    ]


def test_a_body_gets_its_length_and_the_connection_goes_on(shop):
    result = what_if(shop, bodies={shop.one: b"a much longer page\n" * 9000})
    assert result.stdout == b"mild\n" + b"a much longer page\n" * 9000 + b"second\n"
    assert "unrecorded-request" not in kinds(result.deviations)


def test_a_whole_response_is_replaced(shop):
    new = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
    assert what_if(shop, responses={f"{shop.site.resource}@{shop.two}": new}).stdout == b"mild\nfirst\nhi"


def test_a_compressed_and_chunked_body_is_replaced_by_a_plain_one(tmp_path):
    packed = gzip.compress(b"recorded")
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            with server.accept()[0] as client:
                client.recv(4096)
                client.sendall(head + b"%x\r\n%s\r\n0\r\n\r\n" % (len(packed), packed))

        threading.Thread(target=answer, daemon=True).start()
        peer = f"127.0.0.1:{server.getsockname()[1]}"
        recording = Recording(tmp_path, ["curl", "-s", "--compressed", peer])
    assert (recording.stdout, what_if(recording, bodies={f"tcp:{peer}": b"edited"}).stdout) == (b"recorded", b"edited")


def test_an_edit_that_changes_nothing_is_still_labelled_everywhere(shop, tmp_path):
    (same := tmp_path / "same").write_text("mild\n")
    words = "reconstruct", shop.path, "--edit-file", f"{shop.name('settings')}={same}"
    done = c2sr(*words, "--keep", tmp_path / "kept")
    assert done.returncode == 3 and done.stdout.startswith(b"DEVIATED (ALTERED): attempt 2 of 2"), done.stdout
    assert b"Condition 2 is not met" in done.stdout and b"deviated (altered)" in done.stderr
    told = json.loads(c2sr(*words, "--json").stdout)
    assert [(each["verdict"], bool(each["altered"])) for each in told["attempts"]] == [
        ("consistent", False),
        ("deviated", True),
    ]
    kept = api.Trace(tmp_path / "kept" / "attempt.c2sr")
    assert told["altered"] == kept.info().altered != []
    assert c2sr("info", tmp_path / "kept" / "attempt.c2sr").stdout.startswith(b"Altered  the analyst replaced")
    again = kept.reconstruct(attempts=1)
    assert again.verdict != "consistent" and again.deciding.altered and condition_2(again.deciding).met is False


def test_what_cannot_be_edited_is_refused(shop):
    piped = shop.events("write", "pages")[0].id
    refused = [
        ({"files": {"pages": b""}}, "makes .* itself"),
        ({"files": {"/usr": b""}}, "no file can be put"),
        ({"files": {"settings/inner": b""}}, "no file can be put"),
        ({"files": {"/.c2sr/launcher": b""}}, "no file can be put"),
        ({"files": {"/proc/self/root/x": b""}}, "no file can be put"),
        ({"files": {"settings": "text"}}, "must be bytes"),
        ({"bodies": {shop.site.resource: b""}}, "sent 2 responses"),
        ({"bodies": {piped: b""}}, "neither a request"),
        ({"bodies": {f"tcp:10.0.0.1:80@{shop.one}": b""}}, "moved no bytes"),
        ({"bodies": {shop.one: b""}, "responses": {shop.one: b""}}, "edited twice"),
    ]
    for edits, message in refused:
        with pytest.raises(Error, match=message):
            what_if(shop, **edits)
    assert Path(shop.name("settings")).read_text() == "mild\n"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.binary(max_size=50), st.binary(max_size=50), st.booleans())
def test_only_the_chosen_body_changes(old, new, second):
    def response(body):
        return b"HTTP/1.1 200 OK\r\nServer: x\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)

    first = b"HTTP/1.1 100 Continue\r\n\r\n" + response(old)
    expected = first + response(new) if second else first.removesuffix(response(old)) + response(new) + response(old)
    assert with_body(first + response(old), len(first) * second, new) == expected
