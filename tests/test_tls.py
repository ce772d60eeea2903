"""Decrypting what real implementations of TLS sent."""

import contextlib
import os
import random
import select
import socket
import ssl
import subprocess

import pytest

from c2sr.protocols import tls_suites
from c2sr.protocols.keylog import Keys
from c2sr.protocols.tls import NO_KEYS, Reader
from secure import HOST, certificate, server_context

REQUEST, REPLY = b"a request", random.Random(1).randbytes(40_000)
V12, V13 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
NO_ENCRYPT_THEN_MAC = 1 << 19


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls"))


class Pair:
    """Python's client and server, in memory."""

    def __init__(self, pem, folder, version, ciphers=None, options=0):
        self.server, self.client = server_context(pem, version), ssl.create_default_context(cafile=pem)
        self.client.verify_flags, self.log = 0, folder / "keys"
        self.client.keylog_filename, self.session = self.log, None
        for context in (self.client, self.server):
            context.set_alpn_protocols(["h2"])
            context.options |= options
            if ciphers:
                context.set_ciphers(f"{ciphers}:@SECLEVEL=0")

    @property
    def keys(self):
        return Keys(self.log.read_bytes())

    def talk(self):
        """The bytes on the wire, each run with whether the client sent it."""
        wire, (up, down, client_in, server_in) = [], (ssl.MemoryBIO() for _ in range(4))
        client = self.client.wrap_bio(client_in, up, server_hostname=HOST, session=self.session)
        server = self.server.wrap_bio(server_in, down, server_side=True)
        steps = [client.do_handshake, server.do_handshake] * 3
        for step in [*steps, lambda: client.write(REQUEST), server.read, lambda: server.write(REPLY), client.read]:
            with contextlib.suppress(ssl.SSLWantReadError):
                step()
            for from_client, source, target in ((True, up, server_in), (False, down, client_in)):
                if data := source.read():
                    wire.append((from_client, data))
                    target.write(data)
        self.session = client.session
        return wire


def read(wire, keys, seed=0):
    """In pieces of random sizes."""
    reader, plain, chance = Reader(keys), {True: b"", False: b""}, random.Random(seed)
    for from_client, data in wire:
        while data:
            size = chance.choice([1, 2, 5, 100, 3000, 50_000])
            plain[from_client] += reader.feed(from_client, data[:size])
            data = data[size:]
    return reader, plain[True] + reader.feed(True, b""), plain[False] + reader.feed(False, b"")


@pytest.mark.parametrize(
    ("version", "ciphers", "options"),
    [
        (V13, None, 0),
        (V12, "ECDHE-RSA-AES128-GCM-SHA256", 0),
        (V12, "AES256-GCM-SHA384", 0),
        (V12, "ECDHE-RSA-CHACHA20-POLY1305", 0),
        (V12, "AES128-CCM", 0),
        (V12, "AES256-CCM8", 0),
        *(
            (V12, cipher, options)
            for cipher in ("AES128-SHA", "AES256-SHA256", "ECDHE-RSA-AES256-SHA384")
            for options in (0, NO_ENCRYPT_THEN_MAC)
        ),
    ],
)
def test_full_and_resumed_connections_are_decrypted_however_they_are_split(pem, tmp_path, version, ciphers, options):
    pair = Pair(pem, tmp_path, version, ciphers, options)
    for resumed in (False, True):
        wire = pair.talk()
        for seed, order in enumerate([wire, sorted(wire, key=lambda run: run[0]), sorted(wire, key=lambda r: -r[0])]):
            reader, sent, received = read(order, pair.keys, seed)
            assert (sent, received, reader.problem) == (REQUEST, REPLY, "")
            assert (reader.sni, reader.alpn, reader.resumed) == (HOST, "h2", resumed)
            assert reader.version == ("TLS 1.3" if version == V13 else "TLS 1.2")


def test_the_table_of_suites_agrees_with_openssl():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ciphers("ALL:@SECLEVEL=0")
    known = tls_suites.TLS12 | tls_suites.TLS13
    listed = [cipher for cipher in context.get_ciphers() if cipher["id"] & 0xFFFF in known]
    assert len(listed) > 40
    for cipher in listed:
        suite, name = known[cipher["id"] & 0xFFFF], cipher["name"]
        kind = "chacha20-poly1305" if suite.mode == "chacha" else f"aes-{suite.key_bytes * 8}-{suite.mode[:3]}"
        assert (cipher["symmetric"], cipher["digest"] or "") == (kind, suite.mac), name
        assert (suite.hash == "sha384", suite.mode == "ccm8") == ("SHA384" in name, name.endswith(("M8", "M_8"))), name


@pytest.mark.parametrize("version", [V12, V13])
def test_keys_may_come_late(pem, tmp_path, version):
    pair, keys = Pair(pem, tmp_path, version), Keys()
    reader, sent, received = read(pair.talk(), keys)
    assert (sent, received, reader.problem, reader.sni) == (b"", b"", NO_KEYS, HOST)
    keys.add(pair.keys.text())
    assert (reader.feed(True, b""), reader.feed(False, b""), reader.problem) == (REQUEST, REPLY, "")


def test_a_resumed_session_of_tls_12_needs_only_the_first_connections_secret(pem, tmp_path):
    pair = Pair(pem, tmp_path, V12)
    pair.talk()
    first, wire = pair.keys, pair.talk()
    assert read(wire, first)[1:] == (REQUEST, REPLY)
    assert read(wire, Keys(b"CLIENT_RANDOM " + b"0" * 64 + b" " + b"1" * 96))[0].problem == NO_KEYS


@pytest.mark.parametrize(("version", "ciphers"), [(V13, None), (V12, "AES128-GCM-SHA256"), (V12, "AES128-SHA")])
def test_a_changed_byte_never_gives_other_plaintext(pem, tmp_path, version, ciphers):
    pair, chance = Pair(pem, tmp_path, version, ciphers, NO_ENCRYPT_THEN_MAC), random.Random(5)
    wire, keys = pair.talk(), pair.keys
    for seed in range(300):
        changed, run = list(wire), chance.randrange(len(wire))
        data = bytearray(wire[run][1])
        data[chance.randrange(min(len(data), chance.choice([8, 150, len(data)])))] ^= 1 << chance.randrange(8)
        changed[run] = wire[run][0], bytes(data)
        _, sent, received = read(changed, keys, seed)
        assert REQUEST.startswith(sent) and REPLY.startswith(received)
    reader, _, received = read([*wire[:-1], (False, wire[-1][1][:-20] + bytes(20))], keys)
    assert received == REPLY[: 2 << 14]
    assert "does not authenticate" in reader.problem


class Tools:
    """openssl's client and server, joined through this process."""

    def __init__(self, pem, folder, *flags):
        self.folder, self.log = folder, folder / "keys"
        self.server = self.start("s_server", "-unix", "server", "-cert", pem, *flags)
        self.wire, self.ends = [], ()
        self.until(self.server, b"ACCEPT")

    def start(self, *words):
        pipe = subprocess.PIPE
        command = ["stdbuf", "-o0", "openssl", *words]
        return subprocess.Popen(command, cwd=self.folder, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0)

    @contextlib.contextmanager
    def connection(self, *flags):
        with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as server:
            (self.folder / "tap").unlink(missing_ok=True)
            listener.bind(str(self.folder / "tap"))
            listener.listen()
            with self.start("s_client", "-unix", "tap", "-keylogfile", self.log, *flags) as self.client:
                server.connect(str(self.folder / "server"))
                self.wire, self.ends = [], (listener.accept()[0], server)
                try:
                    self.until(self.client, b"Verify return code")
                    yield
                finally:
                    self.client.kill()
                    self.ends[0].close()

    def until(self, process, text):
        printed = b""
        while text not in printed:
            for ready in select.select([process.stdout, *self.ends], [], [])[0]:
                data = os.read(ready.fileno(), 1 << 16)
                assert data, printed
                if ready is process.stdout:
                    printed += data
                else:
                    self.wire.append((ready is self.ends[0], data))
                    self.ends[ready is self.ends[0]].sendall(data)

    def say(self, line, answer=None):
        self.client.stdin.write(line)
        self.until(*((self.client, answer) if answer else (self.server, line)))

    def exchange(self):
        self.say(b"ping\n")
        self.server.stdin.write(b"pong\n")
        self.until(self.client, b"pong\n")

    def read(self):
        return read(self.wire, Keys(self.log.read_bytes()))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.server:
            self.server.kill()


@pytest.mark.parametrize("suite", ["AES_128_GCM", "CHACHA20_POLY1305", "AES_128_CCM", "AES_128_CCM_8"])
def test_a_retried_hello_padding_and_updated_keys(pem, tmp_path, suite):
    both = "-ciphersuites", f"TLS_{suite}_SHA256", "-cipher", "DEFAULT:@SECLEVEL=0", "-record_padding", "64"
    with Tools(pem, tmp_path, "-groups", "P-384", *both) as tools, tools.connection("-groups", "X25519:P-384", *both):
        tools.exchange()
        tools.say(b"K\n", b"KEYUPDATE")
        tools.exchange()
    reader, sent, received = tools.read()
    assert bytes.fromhex("cf21ad74e59a6111") in tools.wire[1][1]
    assert (sent, received, reader.problem) == (b"ping\n" * 2, b"pong\n" * 2, "")


def test_renegotiation(pem, tmp_path):
    with Tools(pem, tmp_path, "-tls1_2", "-client_renegotiation") as tools, tools.connection():
        tools.exchange()
        tools.say(b"R\n", b"verify return")
        tools.exchange()
    reader, sent, received = tools.read()
    assert tools.log.read_bytes().count(b"CLIENT_RANDOM") == 2
    assert (sent, received, reader.problem) == (b"ping\n" * 2, b"pong\n" * 2, "")


def test_early_data_counts_only_if_the_server_took_it(pem, tmp_path):
    (tmp_path / "early").write_bytes(b"early\n")
    for taken in (True, False):  # the second server does not know the first one's ticket
        (tmp_path / "server").unlink(missing_ok=True)
        with Tools(pem, tmp_path, "-early_data", "-no_anti_replay") as tools:
            if taken:
                with tools.connection("-sess_out", "session"):
                    tools.exchange()
            with tools.connection("-sess_in", "session", "-early_data", "early"):
                tools.exchange()
        reader, sent, received = tools.read()
        assert (sent, received, reader.problem) == (b"early\n" * taken + b"ping\n", b"pong\n", "")
        assert bool(reader.refused_bytes) != taken
