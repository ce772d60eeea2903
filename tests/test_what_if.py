"""Edited files and responses."""

import gzip
import json
import socket
import threading
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from web_site import WebSite, certificates

import c2sr as api
from c2sr import Error, Interaction
from c2sr.reconstruct.conditions import condition_2
from c2sr.reconstruct.interactive.attendance import Analyst
from c2sr.reconstruct.interactive.http_text import with_body
from c2sr.reconstruct.interactive.notation import from_text, to_text
from c2sr.reconstruct.scene import choose_scene
from c2sr.reconstruct.search import Options, Series, Watcher
from incidents import PROGRAMS, PYTHON, Recording, Site, c2sr, kinds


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


@given(st.binary(max_size=30) | st.text("⟦⟧0d\r\n\u2028\xa0é", max_size=12).map(str.encode))
@settings(max_examples=200, derandomize=True, deadline=None)
def test_any_bytes_survive_being_shown_as_text(content):
    assert from_text(to_text(content)) == content and to_text(content).replace("\n", "").replace("\t", "").isprintable()


def page(request):
    return 200, [("content-encoding", "gzip")], gzip.compress(b"page " + request.path.encode())


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_bodies_and_responses_inside_tls(tmp_path, version):
    authority, leaf = certificates()
    (tmp_path / "ca.pem").write_bytes(authority)
    with WebSite(page, leaf, old=version == "--http1.1") as site:
        urls = [f"{site.url}/{name}" for name in "abc"]
        recording = Recording(tmp_path, ["curl", "-sS", version, "--compressed", "--cacert", "../ca.pem", *urls])
    trace, large = api.Trace(recording.path), b"long " * 50_000
    assert what_if(recording, bodies={urls[1]: large}).stdout == b"page /a" + large + b"page /c"
    whole = b"HTTP/1.1 404 Gone\r\nContent-Length: 4\r\n\r\ngone"
    result = what_if(recording, responses={urls[0]: whole}, bodies={urls[2]: b""})
    assert result.stdout == b"gonepage /b" and len(result.deciding.altered) == 2
    event = result.deviations[0].event
    assert what_if(recording, bodies={event: b"by event "}).stdout == b"by event page /bpage /c"
    with pytest.raises(Error, match="one whole response"):
        what_if(recording, responses={event: whole[:-1]})
    assert trace.reconstruct(interaction=Interaction(under=["strace"], bodies={event: b"!"})).stdout.startswith(
        b"!page"
    )


def test_a_websocket_message(tmp_path):
    authority, leaf = certificates()
    (tmp_path / "work").mkdir()
    (tmp_path / "work/ca.pem").write_bytes(authority)
    with WebSite(page, leaf) as site:
        client = PYTHON, "-I", "-c", (PROGRAMS / "socket_client.py").read_text(), "tls", site.port
        recording = Recording(tmp_path, [*client, "a"])
    written = recording.events("write", "a")[0]
    last_read = [event for event in recording.events("read", site.resource) if event.id < written.id][-1]
    interaction = Interaction(bodies={last_read.id: b"something else"})
    api.Trace(recording.path).reconstruct(interaction=interaction, attempts=1, keep=tmp_path / "kept")
    assert Path(f"{tmp_path}/kept/files{recording.work}/a").read_bytes() == b"something else"


def test_an_edit_leaves_later_attempts_of_the_series_alone(shop):
    series = Series(choose_scene(shop.model), Options())
    edits = Interaction(files={"settings": b"other"}, bodies={f"{shop.site.url}/two": b"other"})
    altered = series.interact(Watcher(), Analyst(), series.vary(edits), None, {})
    after = series.search(Watcher(), {}, {})
    assert altered.stdout == b"otherfirst\nother" and (after.verdict, after.deciding.altered) == ("consistent", ())
