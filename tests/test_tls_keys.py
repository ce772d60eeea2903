"""Keys are taken from real programs, which do not notice."""

import shutil
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import c2sr
from c2sr.model.plaintext import plaintext
from c2sr.protocols.keylog import Keys
from c2sr.protocols.tls import NO_KEYS
from c2sr.trace.entries import TlsKeys
from incidents import ENV, PYTHON, Recording, Site, compiled
from secure import HOST, certificate, secured

PAGE = b"what only the two ends should see"
FIREFOX = Path("/usr/lib/firefox-esr")  # Debian builds its other NSS without a key log
FETCH = """
import socket, ssl, sys
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.load_verify_locations(sys.argv[1])
with context.wrap_socket(socket.socket(), server_hostname="shop.test") as link:
    if sys.argv[3:]:
        context.keylog_filename = sys.argv[3]
    link.connect(("127.0.0.1", int(sys.argv[2])))
    link.sendall(b"GET /page HTTP/1.0\\r\\n\\r\\n")
    print(link.makefile("rb").read())
"""
NODE = """
const [pem, port, log] = process.argv.slice(1), fs = require("fs");
const link = require("tls").connect({host: "127.0.0.1", port, servername: "shop.test", ca: fs.readFileSync(pem)});
if (log) link.on("keylog", line => fs.appendFileSync(log, line));
link.write("GET /page HTTP/1.0\\r\\n\\r\\n");
link.pipe(process.stdout);
"""
NSS = """
import ctypes, socket, sys
library, handle = ctypes.CDLL("libssl3.so"), ctypes.c_void_p
library.PR_ImportTCPSocket.restype = library.SSL_ImportFD.restype = handle
library.NSS_NoDB_Init(None)
plain = library.PR_ImportTCPSocket(socket.create_connection(("127.0.0.1", sys.argv[1])).detach())
link, trust = handle(library.SSL_ImportFD(None, handle(plain))), ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)
library.SSL_AuthCertificateHook(link, trust, None)
library.SSL_SetURL(link, b"shop.test")
library.SSL_ResetHandshake(link, 0)
library.PR_Write(link, b"GET /page HTTP/1.0\\r\\n\\r\\n", 22)
while library.PR_Read(link, ctypes.create_string_buffer(99), 99) > 0:
    pass
"""
CLIENTS = {
    "nss": lambda _, port: ["env", f"LD_LIBRARY_PATH={FIREFOX}", PYTHON, "-c", NSS, port],
    "curl": lambda pem, port: [
        "curl",
        "--cacert",
        pem,
        "--resolve",
        f"{HOST}:{port}:127.0.0.1",
        f"https://{HOST}:{port}/page",
    ],
    "wget": lambda _, port: ["wget", "-qO-", "--no-check-certificate", "--no-hsts", f"https://127.0.0.1:{port}/page"],
    "git": lambda _, port: ["git", "-c", "http.sslVerify=false", "ls-remote", f"https://127.0.0.1:{port}/page"],
    "python": lambda pem, port: [PYTHON, "-c", FETCH, pem, port],
    "node": lambda pem, port: ["node", "-e", NODE, pem, port],
}


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls"))


def fetched(folder, pem, client, newest=ssl.TLSVersion.TLSv1_3, more=(), **options):
    if not (
        (FIREFOX / "libssl3.so").exists()
        if client == "nss"
        else shutil.which(CLIENTS[client](pem, 0)[0], path=ENV["PATH"])
    ):
        pytest.skip(f"{client} is not installed")
    pages = {"/page": PAGE, "/page/info/refs?service=git-upload-pack": b"0" * 40 + b"\trefs/" + PAGE[:4] + b"\n"}
    with secured(Site(pages), pem, newest) as site:
        recording = Recording(folder, [*CLIENTS[client](pem, site.port), *more], **options)
    return recording, plaintext(recording.model.resource(site.resource).conversations[0], recording.model.keys)


@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_clients_connection_is_decrypted(tmp_path, pem, client, newest):
    recording, plain = fetched(tmp_path, pem, client, newest)
    assert plain.conversation.content(True).read().startswith(b"GET /page")
    assert PAGE[:4] in plain.conversation.content(False).read()
    assert not recording.model.gaps
    assert not len(recording.events(holding=recording.model.keys.text().split()[1]))
    for message in plain.conversation.messages:
        assert message.sent in {wire.sent for wire in message.event.messages}


@pytest.mark.parametrize("client", ["curl", "wget", "python", "node", "nss"])
def test_the_programs_own_key_log_still_works(tmp_path, pem, client):
    log = tmp_path / "own.log"
    options = {"more": [log]} if client in ("python", "node") else {"env": ENV | {"SSLKEYLOGFILE": str(log)}}
    recording, plain = fetched(tmp_path, pem, client, **options)
    assert PAGE in plain.conversation.content(False).read()
    assert set(recording.model.keys.text().splitlines()) < set(Keys(log.read_bytes()).text().splitlines())


def test_no_keys_are_taken_on_request(tmp_path, pem):
    recording, plain = fetched(tmp_path, pem, "curl", flags=["--no-tls-keys"])
    assert not recording.trace.of_type(TlsKeys)
    assert (plain.conversation, plain.problem, plain.sni, plain.version) == (None, NO_KEYS, HOST, "TLS 1.3")


def test_the_libraries_answer_as_they_do_unrecorded(tmp_path):
    program = compiled("secrets.c", tmp_path)
    assert Recording(tmp_path, [program]).stdout == subprocess.run([program], env=ENV, capture_output=True).stdout


BOTH_ENDS = """
import socket, ssl, sys, threading
def context():
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    made.load_cert_chain(sys.argv[1])
    return made
first, second, listener = context(), context(), socket.create_server(("127.0.0.1", 0))
first.sni_callback = lambda link, *_: setattr(link, "context", second)
threading.Thread(target=lambda: first.wrap_socket(listener.accept()[0], True).sendall(b"served")).start()
client = ssl._create_unverified_context().wrap_socket(socket.socket(), server_hostname="shop.test")
client.connect(listener.getsockname())
print(client.recv(6))
"""


def test_both_ends_are_decrypted_in_the_sandbox(tmp_path, pem):
    model = Recording(tmp_path, [PYTHON, "-c", BOTH_ENDS, pem], flags=["--isolate", "--expose", pem]).model
    talks = [
        talk for resource in model.resources if resource.name.startswith("tcp:") for talk in resource.conversations
    ]
    served = [plaintext(talk, model.keys).conversation.content(talk.serving).read() for talk in talks]
    assert served == [b"served"] * 2


NGINX = """daemon off; pid pid; error_log stderr; events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .;
    fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen unix:{folder}/door ssl; ssl_certificate {pem}; ssl_certificate_key {pem}; return 200 served; }}
}}
"""


def test_a_worker_of_nginx_gives_its_keys(tmp_path, pem):
    nginx = shutil.which("nginx", path=f"/usr/sbin:{Path(sys.executable).parent}")
    (tmp_path / "nginx.conf").write_text(NGINX.format(folder=tmp_path, pem=pem))
    curl = [
        "curl",
        "-sk",
        "--retry",
        "60",
        "--retry-all-errors",
        "--retry-delay",
        "1",
        "--unix-socket",
        tmp_path / "door",
    ]
    stop, path = threading.Event(), tmp_path / "nginx.c2sr"
    with ThreadPoolExecutor() as beside:
        beside.submit(subprocess.run, [*curl, f"https://{HOST}/page"], capture_output=True).add_done_callback(
            lambda _: stop.set()
        )
        c2sr.record_command([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"], path, stop=stop)
    (served,) = [each for each in c2sr.Trace(path).transfers() if each.url]
    assert (served.url, served.direction, served.size) == (f"https://{HOST}/page", "sent", len("served"))
