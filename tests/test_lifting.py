"""Peers above the wire level: real clients, over real TLS, against a stage that has only the recording."""

import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import https
import pytest
from cryptography import x509
from web_site import WebSite, certificates

import c2sr
from c2sr.reconstruct.authority import Authority
from incidents import PROGRAMS, PYTHON, Recording, Site, kinds

AUTHORITY, LEAF = certificates()
PAGES = https.PAGES
CURL = "curl", "-sS", "--cacert", "ca.pem"


def page(request):
    name = request.path[1:2]
    if request.headers.get("if-none-match") == "v1":
        return 304, [], b""
    return 200, [("etag", "v1")], PAGES[name] if name in PAGES else request.body[:20] + b"%d" % time.time_ns()


@pytest.fixture
def record(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/ca.pem").write_bytes(AUTHORITY)
    return lambda command, **options: Recording(tmp_path, command, **options)


def last_write(recording, name):
    return recording.events("write", name)[-1]


def told(findings):
    return " | ".join(finding.message for finding in findings)


@pytest.mark.parametrize("name", https.CLIENTS)
def test_one_fetch_of_three_and_all_of_them(tmp_path, name):
    if not shutil.which(https.CLIENTS[name].program, path=https.ENV["PATH"]):
        pytest.skip("it is not installed")
    scene = https.record(https.CLIENTS[name], tmp_path)
    trace, kept = c2sr.Trace(scene.trace), tmp_path / "kept"
    one = trace.reconstruct(scene.begin, scene.end, scene.command, keep=kept, attempts=1)
    assert one.verdict == "consistent", one.deciding.cause
    folder = kept / "files" / tmp_path.relative_to("/") / "work"
    assert (kept / "files" / scene.file.relative_to("/")).read_bytes() == PAGES["b"]
    assert os.listdir(folder) == ["b"]
    assert ("HTTP/2 in TLS" if name in ("curl-http2", "git") else "HTTP/1.1 in TLS") in told(one.deciding.notes)
    assert "authority was added to" in told(one.deciding.notes)
    assert b"PRIVATE KEY" not in (kept / "attempt.c2sr").read_bytes()
    whole = trace.reconstruct(attempts=1)
    assert whole.verdict == "consistent", whole.deciding.cause


@pytest.mark.parametrize("cover", ["tls", "plain"])
def test_one_message_of_a_websocket(record, cover):
    with WebSite(page, LEAF if cover == "tls" else None) as site:
        client = PYTHON, "-I", "-c", (PROGRAMS / "socket_client.py").read_text(), cover, str(site.port)
        recording = record([*client, "a", "b", "c"])
    assert recording.reconstruct(attempts=1).verdict == "consistent"
    begin, end = recording.events("connect", site.resource)[0], last_write(recording, "b")
    one = recording.reconstruct(*client, "b", begin=begin, end=end, attempts=1)
    assert one.verdict == "consistent" and "skipped to reach" in told(one.deciding.notes)
    other = recording.reconstruct(*client, "d", begin=begin, end=end, attempts=1)
    cause = other.deciding.cause
    assert (other.verdict, cause.kind, cause.expected, cause.actual) == ("failed", "unrecorded-request", b"a", b"d")


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_requests_match_exactly_by_shape_or_not_at_all(record, version):
    with WebSite(page, LEAF, old=version == "--http1.1") as site:
        fetch = f"curl -sS {version} --cacert ca.pem -H 'X: 1' -H 'Y: 2'"
        script = f"{fetch} -H 'If-None-Match: v1' {site.url}/c; {fetch} -o b '{site.url}/b?t=1234'"
        recording = record(script)

    def again(*words):
        return recording.reconstruct(*CURL, "-o", "b", *words, end=last_write(recording, "b"), attempts=1)

    other_version = "--http2" if version == "--http1.1" else "--http1.1"
    assert again(other_version, "-H", "Y: 2", "-H", "X: 1", f"{site.url}/b?t=1234").verdict == "consistent"
    shaped = again(version, "-H", "X: 1", "-H", "Y: 2", f"{site.url}/b?t=1299")
    (finding,) = shaped.deviations
    assert (shaped.verdict, finding.kind, finding.expected[:2], finding.actual[:2]) == (
        "deviated",
        "by-shape",
        b"34",
        b"99",
    )
    for path in ("/b?u=1234", "/c"):  # another parameter, and what was only ever answered with a 304
        refused = again(version, "-w", "%{http_code}", f"{site.url}{path}")
        assert (refused.verdict, refused.deciding.cause.kind, refused.stdout) == (
            "failed",
            "unrecorded-request",
            b"000",
        )


def test_sbegin_decides_between_equal_requests(record):
    with WebSite(page, LEAF) as site:
        words = *CURL, "--resolve", f"b.test:{site.port}:127.0.0.1", f"https://b.test:{site.port}/now"
        recording = record(f"for n in 1 2 3; do {' '.join(words)} > $n; done; cat 2")
    second = recording.model.resource(site.resource).conversations[1]
    hello, end = second.messages[0].event, last_write(recording, "2")
    result = recording.reconstruct(f"{' '.join(words)} > 2", begin=hello, end=end, attempts=1)
    assert result.verdict == "consistent", result.deciding.cause
    goodbye = [message.event for message in second.messages if message.sent][-1]
    assert recording.reconstruct(begin=hello, end=goodbye, attempts=1).verdict == "consistent"


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_large_upload_and_a_closed_connection(record, version):
    with WebSite(page, LEAF) as site:
        upload = f"head -c 300000 /dev/zero | {' '.join(CURL)} {version} --data-binary @- -H 'Expect: 100-continue'"
        recording = record(f"{upload} {site.url}/up; {' '.join(CURL)} -0 --no-alpn {site.url}/now")
    result = recording.reconstruct(attempts=1)
    assert (result.verdict, result.stdout) == ("consistent", recording.stdout), result.deciding.cause


def test_levels(record):
    with WebSite(page, None) as site:
        recording = record(f"curl -s -o a {site.url}/a; curl -s -o b {site.url}/b?t=1")
    other = "curl", "-s", "-o", "b", f"{site.url}/b?t=2"
    options = {"end": last_write(recording, "b"), "attempts": 1}
    assert "the wire level" in told(recording.reconstruct(attempts=1).deciding.notes)
    assert recording.reconstruct(*other, **options).verdict == "failed"
    assert kinds(recording.reconstruct(*other, level="protocol", **options).deviations) == {"by-shape"}
    with pytest.raises(c2sr.Error, match="auto, wire or protocol"):
        recording.reconstruct(level="high")


def test_http2_without_tls(record):
    with WebSite(page, None) as site:
        recording = record(f"curl -s --http2 -o a {site.url}/a; curl -s --http2-prior-knowledge -o b {site.url}/b")
    result = recording.reconstruct(attempts=1)
    assert result.verdict == "consistent" and "(HTTP/2)" in told(result.deciding.notes), result.deciding.cause


def test_without_keys_the_cause_says_so(record):
    with WebSite(page, LEAF) as site:
        recording = record([*CURL, "-O", f"{site.url}/a", "-O", f"{site.url}/b"], flags=["--no-tls-keys"])
    result = recording.reconstruct(
        *CURL, "--tls-max", "1.2", "-O", f"{site.url}/b", end=last_write(recording, "b"), attempts=1
    )
    assert result.verdict == "failed" and "no keys" in result.deciding.cause.message


def test_a_hashed_folder_is_trusted_and_a_pin_is_named(record, tmp_path):
    (folder := tmp_path / "work/certs").mkdir()
    (folder / "ca.pem").write_bytes(AUTHORITY)
    subprocess.run(["openssl", "rehash", folder], check=True)
    fetch = "import socket, ssl, sys; c = ssl.create_default_context({}); "
    fetch += "s = c.wrap_socket(socket.create_connection(('127.0.0.1', sys.argv[1])), server_hostname='a.test'); "
    fetch += "s.sendall(b'GET /now HTTP/1.0\\r\\n\\r\\n'); print(s.makefile('rb').read())"
    with WebSite(page, LEAF) as site:
        recording = record([PYTHON, "-I", "-c", fetch.format("capath='certs'"), str(site.port)])
    result = recording.reconstruct(attempts=1)
    assert (result.verdict, result.stdout) == ("consistent", recording.stdout), result.deciding.cause
    pinned = "try: " + fetch.format(f"cadata={AUTHORITY.decode()!r}")
    end = recording.events("write", "stdout")[-1]
    cause = recording.reconstruct(
        PYTHON, "-I", "-c", pinned + "\nexcept OSError: pass", site.port, end=end, attempts=1
    ).deciding.cause
    assert cause.kind == "tls" and "does not take the stage's certificate" in cause.message


def test_certificates_are_valid_at_the_recorded_date():
    then = 1_300_000_000
    authority = Authority(then * 10**9, then * 10**9)
    for pem in (authority.pem, authority.leaf(["a.test", "::1", "no host"])):
        made = x509.load_pem_x509_certificate(pem)
        assert made.not_valid_before_utc.timestamp() < then < made.not_valid_after_utc.timestamp() < time.time()


TLS_SERVER = """
import socket, ssl, subprocess, sys
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("leaf.pem")
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
for _ in range(2):
    with context.wrap_socket(listener.accept()[0], server_side=True) as client:
        client.sendall(b"220 ready\\n")
        while line := client.recv(100):
            client.sendall(line.upper())
            print(line, flush=True)
"""
TLS_CLIENT = """
import socket, ssl, sys
stream = ssl.create_default_context(cafile="ca.pem").wrap_socket(socket.socket(), server_hostname="a.test")
stream.connect(("127.0.0.1", int(sys.argv[1])))
print(stream.recv(100), flush=True)
for word in sys.argv[2:]:
    stream.sendall(word.encode())
    print(stream.recv(100), flush=True)
"""


def test_another_protocol_inside_tls_on_either_side(tmp_path):
    for side in ("server", "client"):
        (tmp_path / side / "work").mkdir(parents=True)
        (tmp_path / side / "work/ca.pem").write_bytes(AUTHORITY)
        (tmp_path / side / "work/leaf.pem").write_bytes(LEAF)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    client = PYTHON, "-I", "-c", TLS_CLIENT, port
    with ThreadPoolExecutor() as pool:
        recorded = pool.submit(Recording, tmp_path / "server", [PYTHON, "-I", "-c", TLS_SERVER, port])
        while subprocess.run([*client, "first"], cwd=tmp_path / "client/work", capture_output=True).returncode:
            assert not recorded.done()
        asking, serving = Recording(tmp_path / "client", [*client, "one", "two"]), recorded.result()
    for recording in (asking, serving):
        result = recording.reconstruct(attempts=1)
        assert (result.verdict, result.stdout) == ("consistent", recording.stdout), result.deciding.cause
        assert "its plaintext" in told(result.deciding.notes)
    assert asking.reconstruct(*client, "two", attempts=1).stdout == b"b'220 ready\\n'\nb'TWO'\n"


UDP = """
import socket, sys
talk = socket.socket(type=socket.SOCK_DGRAM)
talk.connect(("127.0.0.1", int(sys.argv[1])))
talk.send(b"anybody?")
try:
    talk.recv(9)
except ConnectionRefusedError:
    print("nobody")
if sys.argv[2:]:
    talk = socket.socket(type=socket.SOCK_DGRAM)
    talk.sendto(b"id\\1\\0\\0\\1\\0\\0\\0\\0\\0\\0\\1a\\4test\\0\\0\\1\\0\\1", ("127.0.0.53", 53))
    print(talk.recv(99)[3] & 15)
"""


def test_a_closed_udp_port_and_an_unknown_name_server_answer_at_once(record):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        words = PYTHON, "-I", "-c", UDP, str(probe.getsockname()[1])
    recording = record(words)
    result = recording.reconstruct(attempts=1)
    assert (result.verdict, result.stdout) == ("consistent", b"nobody\n")
    assert recording.reconstruct(*words, "look up", attempts=1).stdout == b"nobody\n5\n"


@pytest.mark.parametrize(
    ("unfinished", "verdict"),
    [
        ("POST /up HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\nsecret", "deviated"),
        ("GET /secret HTTP/1.1\r\nHo", "deviated"),
        ("GET /a HTTP/1.1\r\nHo", "consistent"),
    ],
)
def test_an_unfinished_request_must_begin_a_recorded_one(record, unfinished, verdict):
    with Site({"/a": b"x"}) as site:
        script = f"import socket, sys; connect = lambda: socket.create_connection(('127.0.0.1', {site.port}))\n"
        script += "s = connect(); s.send(b'GET /a HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n'); s.recv(999)\n"
        script += "sys.argv[1:] and connect().send(sys.argv[1].encode()); print('done')"
        recording = record([PYTHON, "-S", "-c", script])
    edges = {"begin": recording.events("sendto")[0], "end": recording.events("write", "stdout")[0]}
    result = recording.reconstruct(PYTHON, "-S", "-c", script, unfinished, **edges, attempts=1, level="protocol")
    assert result.verdict == verdict, result.deciding.cause
