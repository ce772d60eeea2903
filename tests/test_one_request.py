"""One request of a server is re-run, with the other clients left out."""

import http.client
import runpy
import shutil
import ssl
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import c2sr
from incidents import ENV, PROGRAMS, PYTHON, Site, kinds
from secure import certificate

SERVERS = runpy.run_path(Path(__file__).parents[1] / "packaging/scenes/servers.py")


class Desk:
    def __init__(self, folder, style, drive, backend=0, secure=False):
        self._secure, pem = secure, [certificate(folder)] if secure else []
        self.work, self.kept, self._host = folder / "work", folder / "kept", 10
        self.work.mkdir()
        (self.work / "page").write_text("first edition")
        (self.work / "lazy").write_text("loaded once")
        words = "record", "-o", folder / "t.c2sr", "--", PYTHON, "-S", PROGRAMS / "desk.py", style, str(backend)
        options = {"cwd": self.work, "env": ENV, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-m", "c2sr", *words, *pem], **options) as server:
            self.port = int(server.stdout.readline())
            try:
                drive(self)
            finally:
                with pytest.raises(ConnectionError):
                    self.ask("quit/")
        self.lines = (self.work / "desk.log").read_bytes().splitlines(True)
        shutil.rmtree(self.work)
        self.trace = c2sr.Trace(folder / "t.c2sr")

    def connect(self):
        self._host += 1
        options = {"timeout": 30, "source_address": (f"127.0.0.{self._host}", 0)}
        if self._secure:
            context = ssl._create_unverified_context()
            return http.client.HTTPSConnection("127.0.0.1", self.port, context=context, **options)
        return http.client.HTTPConnection("127.0.0.1", self.port, **options)

    def ask(self, path, connection=None):
        client = connection or self.connect()
        client.request("GET", "/" + path)
        body = client.getresponse().read().decode()
        if not connection:
            client.close()
        return body

    def others(self, number):
        for _ in range(number):
            self.ask("other/")

    def rerun(self, path, end=None, **options):
        """From the last such request to its reply. Returns the result and the attempt's log."""
        read = [e for e in self.trace.events(f'data contains "GET /{path}"') if e.resource.startswith("tcp:")]
        read = [event for event in read if event.resource.endswith(f":{self.port}")][-1]
        later = self.trace.events(f"id > {read.id} and call == sendto")
        end = end or next(e for e in later if (e.resource, e.conversation) == (read.resource, read.conversation))
        return self.play(read, end, **options)

    def play(self, read, end, **options):
        result = self.trace.reconstruct(read.id, end.id, keep=self.kept, force=True, **options)
        log = self.kept / "files" / self.work.relative_to("/") / "desk.log"
        return result, log.read_bytes().splitlines(True) if log.exists() else []

    def logged(self, *paths):
        return [[line for line in self.lines if f"GET /{path}".encode() in line][-1] for path in paths]


def added(result):
    return [note.message for note in result.deciding.notes if note.kind == "added"]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    def drive(desk):
        kept = desk.connect()
        desk.ask("call/ann", kept)
        desk.others(4)
        for path in ("lazy/1", "switch/light", "login/1", "put/socks", "get/page"):
            desk.ask(path)
        token = desk.ask("login/2")
        desk.ask("hello/middle", kept)
        (desk.work / "new").write_text("second edition")
        (desk.work / "new").rename(desk.work / "page")
        desk.others(3)
        for path in ("login/3", f"secret/{token}", "get/drawer", "lazy/2", "is/light", "run/this", "run/that"):
            desk.ask(path)
        assert desk.ask("who/", kept) == "ann"

    return Desk(tmp_path_factory.mktemp("desk"), "threads", drive)


@pytest.mark.parametrize("path", ["hello/middle", "get/page", "get/drawer"])
def test_only_that_request_is_played_with_its_address_time_and_files(desk, path):
    result, log = desk.rerun(path)
    assert (result.verdict, len(result.attempts), log) == ("consistent", 1, desk.logged(path))
    assert "skipped" in kinds(result.deciding.notes) and not added(result)


def test_a_login_is_found_by_its_token_and_the_page_is_replaced_after_it(desk):
    result, log = desk.rerun("secret/")
    assert (result.verdict, log) == ("consistent", desk.logged("login/2", "secret/"))
    assert [attempt.purpose for attempt in result.attempts] == ["projection", "variant"]
    assert len(added(result)) == 1 and "repeats bytes of its reply" in added(result)[0]


def test_what_the_same_connection_said_earlier_is_added(desk):
    result, log = desk.rerun("who/")
    assert (result.verdict, log) == ("consistent", desk.logged("call/ann", "who/"))


def test_a_search_finds_what_no_guess_does(desk):
    result, log = desk.rerun("is/light")
    assert (result.verdict, log) == ("consistent", desk.logged("switch/light", "is/light"))
    assert desk.rerun("is/light", attempts=1)[0].verdict == "failed"


def test_a_file_that_an_earlier_request_had_loaded_is_staged(desk):
    result, log = desk.rerun("lazy/2")
    assert (result.verdict, log) == ("consistent", desk.logged("lazy/2"))


def test_a_program_that_the_request_started_is_its_own(desk):
    write = next(event for event in desk.trace.events('call == write and data contains "that"'))
    result, _ = desk.rerun("run/that", write)
    assert (result.verdict, len(result.attempts)) == ("consistent", 1)
    assert (desk.kept / "files" / desk.work.relative_to("/") / "ran").read_text() == "that\n"


def test_a_request_under_tls_comes_with_its_handshake_and_finds_its_login(tmp_path):
    def drive(desk):
        token = desk.ask("login/1")
        desk.others(9)
        kept = desk.connect()
        for path in ("hello/first", f"secret/{token}"):
            desk.ask(path, kept)

    desk = Desk(tmp_path, "threads", drive, secure=True)

    def last(text):
        return list(desk.trace.events(f'decoded contains "{text}" and resource contains "tcp:"', on_caveat=print))[-1]

    logged = next(iter(desk.trace.events('call == write and data contains "GET /hello/first"')))
    result, log = desk.play(last("GET /hello/first"), logged)
    assert (result.verdict, len(result.attempts), added(result)) == ("consistent", 1, [])
    assert log == desk.logged("hello/first")
    result, log = desk.play(last("GET /secret/"), last("first edition"))
    assert (result.verdict, log) == ("consistent", desk.logged("login/1", "hello/first", "secret/"))
    login, earlier = added(result)
    assert "repeats bytes of its reply" in login and "same connection of TLS" in earlier


def test_a_process_for_each_client(tmp_path):
    desk = Desk(tmp_path, "forks", lambda desk: [desk.ask(f"hello/{number}") for number in range(5)])
    result, log = desk.rerun("hello/3")
    assert (result.verdict, len(result.attempts), log) == ("consistent", 1, desk.logged("hello/3"))


def test_requests_that_overlap_in_one_loop_and_ask_a_backend(tmp_path):
    together, answered = threading.Barrier(4, timeout=30), threading.Event()

    def page(number):
        """The others wait for the chosen one. Were their replies read along with its, its clock would be off."""
        together.wait()
        if number in (4, 5, 7):
            answered.wait(30)
        return b"back%d." % number

    pages = {f"/hello/{n}": lambda n=n: page(n) for n in range(8)}

    def drive(desk):
        with ThreadPoolExecutor(4) as pool:
            asked = [pool.submit(desk.ask, path[1:], desk.connect()) for path in pages]
            asked[6].result()
            answered.set()
            assert all(each.result() for each in asked)

    with Site(pages) as backend:
        desk = Desk(tmp_path, "loop", drive, backend.port)
    result, log = desk.rerun("hello/6", attempts=1)
    assert result.verdict != "failed" and desk.logged("hello/6")[0] in log
    assert len(log) == 1


@pytest.mark.parametrize("server", ["nginx", "lighttpd"])
def test_real_servers_write_the_recorded_log_line(server):
    if not SERVERS["program"](server):
        pytest.skip(f"{server} is not installed")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        scene, numbers = SERVERS["Scene"](server, Path(folder), 600), [0, 130, 599]
        for number, edges in zip(numbers, list(scene.edges(numbers)), strict=True):
            result, _, logged = scene.rerun(*edges)
            assert (result["verdict"], len(result["attempts"]), logged) == ("consistent", 1, scene.line(number))
            assert result["attempts"][0]["share"] < 0.1
