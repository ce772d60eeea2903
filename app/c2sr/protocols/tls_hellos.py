"""The few fields of a TLS handshake that decrypting and naming a connection need. Malformed ones raise ValueError."""

import contextlib
import hashlib
import re
from typing import NamedTuple

SERVER_NAME, ALPN, ENCRYPT_THEN_MAC, PRE_SHARED_KEY, EARLY_DATA, SUPPORTED_VERSIONS = 0, 16, 22, 41, 42, 43
START_BYTES = 6  # that `starts_tls` needs
HELLO_BYTES = 2048  # that `offered_name` is given
_BEFORE_THE_SESSION = 43  # the record's head, the message's, the version and the random
_RETRY = hashlib.sha256(b"HelloRetryRequest").digest()
_CLIENT_START = re.compile(rb"\x16\x03[\x00-\x04][\x00-\x40].\x01", re.DOTALL)
_RECORD = re.compile(rb"[\x14-\x17]\x03[\x01-\x03][\x00-\x48]")
_HOST = re.compile(rb"[\w.-]{1,255}")
_PROTOCOL = re.compile(rb"[!-~]+")


def starts_tls(head: bytes) -> bool:
    """Whether these first bytes of a client begin a ClientHello."""
    return bool(_CLIENT_START.match(head))


def resembles_record(head: bytes) -> bool:
    return bool(_RECORD.match(head))


class _Fields:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def __bool__(self) -> bool:
        return self._at < len(self._data)

    def take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._data):
            raise ValueError("a field is longer than its message")
        return self._data[self._at - size : self._at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def vector(self, size: int) -> bytes:
        return self.take(self.number(size))

    def extensions(self) -> dict[int, bytes]:
        found, listed = {}, _Fields(self.vector(2) if self else b"")
        while listed:
            kind = listed.number(2)
            found[kind] = listed.vector(2)
        return found


class Hello(NamedTuple):
    version: int
    random: bytes
    extensions: dict[int, bytes]
    suite: int = 0  # these two are the server's choice
    compression: int = 0

    @property
    def is_retry(self) -> bool:
        return self.random == _RETRY


def client_hello(body: bytes) -> Hello:
    fields = _Fields(body)
    version, random = fields.number(2), fields.take(32)
    for size in (1, 2, 1):  # the session, the suites, the compressions
        fields.vector(size)
    return Hello(version, random, fields.extensions())


def server_hello(body: bytes) -> Hello:
    fields = _Fields(body)
    version, random, _ = fields.number(2), fields.take(32), fields.vector(1)
    suite, compression, found = fields.number(2), fields.number(1), fields.extensions()
    if SUPPORTED_VERSIONS in found:
        version = _Fields(found[SUPPORTED_VERSIONS]).number(2)
    return Hello(version, random, found, suite, compression)


def encrypted_extensions(body: bytes) -> dict[int, bytes]:
    return _Fields(body).extensions()


def server_name(extensions: dict[int, bytes]) -> str:
    """Empty unless it looks like a host's name."""
    name = extensions.get(SERVER_NAME, b"")[5:]
    return name.decode() if _HOST.fullmatch(name) else ""


def offered_name(head: bytes) -> str:
    """From a client's first bytes, which may end anywhere."""
    fields = _Fields(head if starts_tls(head) else b"")
    with contextlib.suppress(ValueError):
        fields.take(_BEFORE_THE_SESSION)
        for size in (1, 2, 1):
            fields.vector(size)
        fields.take(2)
        while fields.number(2) != SERVER_NAME:
            fields.vector(2)
        return server_name({SERVER_NAME: fields.vector(2)})
    return ""


def chosen_protocol(extensions: dict[int, bytes]) -> str:
    name = extensions.get(ALPN, b"")[3:]
    return name.decode() if _PROTOCOL.fullmatch(name) else ""
