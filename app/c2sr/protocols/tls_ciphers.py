"""From a secret to the plaintext of one direction's records. A record that does not authenticate gives None."""

import hashlib
import hmac
from typing import Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESCCM, AESGCM, ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from c2sr.protocols.tls_suites import Suite

_NONCE_BYTES, _EXPLICIT_BYTES, _BLOCK_BYTES = 12, 8, 16


class Opener(Protocol):
    def open(self, head: bytes, body: bytes) -> tuple[int, bytes] | None:
        """The next record's real type and its content. A failure leaves the opener as it was."""


class _Aead:
    def __init__(self, suite: Suite, key: bytes) -> None:
        self.tag_bytes = 8 if suite.mode == "ccm8" else 16
        self._cipher = (
            AESGCM(key)
            if suite.mode == "gcm"
            else ChaCha20Poly1305(key)
            if suite.mode == "chacha"
            else AESCCM(key, self.tag_bytes)
        )

    def open(self, nonce: bytes, sealed: bytes, associated: bytes) -> bytes | None:
        try:
            return self._cipher.decrypt(nonce, sealed, associated)
        except InvalidTag:
            return None


def _nonce(iv: bytes, sequence: int) -> bytes:
    return (int.from_bytes(iv) ^ sequence).to_bytes(_NONCE_BYTES)


class Opener13:
    """RFC 8446, sections 5.2 and 7."""

    def __init__(self, suite: Suite, secret: bytes) -> None:
        self._suite, self._secret, self._sequence = suite, secret, 0
        self._aead = _Aead(suite, self._expand(b"key", suite.key_bytes))
        self._iv = self._expand(b"iv", _NONCE_BYTES)

    def _expand(self, label: bytes, size: int) -> bytes:
        label = b"tls13 " + label
        algorithm = hashes.SHA384() if self._suite.hash == "sha384" else hashes.SHA256()
        return HKDFExpand(algorithm, size, size.to_bytes(2) + bytes([len(label)]) + label + b"\0").derive(self._secret)

    def updated(self) -> "Opener13":
        return Opener13(self._suite, self._expand(b"traffic upd", hashlib.new(self._suite.hash).digest_size))

    def open(self, head: bytes, body: bytes) -> tuple[int, bytes] | None:
        inner = (self._aead.open(_nonce(self._iv, self._sequence), body, head) or b"").rstrip(b"\0")
        if not inner:
            return None
        self._sequence += 1
        return inner[-1], inner[:-1]


def _prf(hash: str, secret: bytes, seed: bytes, size: int) -> bytes:
    output, chained = b"", seed
    while len(output) < size:
        chained = hmac.digest(secret, chained, hash)
        output += hmac.digest(secret, chained + seed, hash)
    return output


class Opener12:
    """RFC 5246, sections 6.2.3 and 6.3, with RFC 7366 for `mac_outside` and RFC 7905 for ChaCha20."""

    def __init__(self, suite: Suite, master: bytes, randoms: bytes, client: bool, mac_outside: bool) -> None:
        """`randoms` is the server's, then the client's."""
        self._suite, self._mac_outside, self._sequence = suite, mac_outside, 0
        self._mac_bytes = hashlib.new(suite.mac).digest_size if suite.mac else 0
        sizes = self._mac_bytes, suite.key_bytes, {"cbc": 0, "chacha": _NONCE_BYTES}.get(suite.mode, 4)
        block, at, own = _prf(suite.hash, master, b"key expansion" + randoms, 2 * sum(sizes)), 0, []
        for size in sizes:
            own.append(block[at + size * (not client) :][:size])
            at += 2 * size
        self._mac_key, self._key, self._iv = own
        self._aead = None if suite.mac else _Aead(suite, self._key)

    def open(self, head: bytes, body: bytes) -> tuple[int, bytes] | None:
        context = self._sequence.to_bytes(8) + head[:3]
        plain = self._open_aead(self._aead, context, body) if self._aead else self._open_cbc(context, body)
        if plain is None:
            return None
        self._sequence += 1
        return head[0], plain

    def _open_aead(self, aead: _Aead, context: bytes, body: bytes) -> bytes | None:
        if self._suite.mode == "chacha":
            nonce = _nonce(self._iv, self._sequence)
        else:
            nonce, body = self._iv + body[:_EXPLICIT_BYTES], body[_EXPLICIT_BYTES:]
        size = len(body) - aead.tag_bytes
        return aead.open(nonce, body, context + size.to_bytes(2)) if size >= 0 else None

    def _open_cbc(self, context: bytes, body: bytes) -> bytes | None:
        if self._mac_outside:
            return self._deciphered(self._checked(context, body))
        return self._checked(context, self._deciphered(body))

    def _checked(self, context: bytes, signed: bytes | None) -> bytes | None:
        if signed is None:
            return None
        data, mac = signed[: -self._mac_bytes], signed[-self._mac_bytes :]
        expected = hmac.digest(self._mac_key, context + len(data).to_bytes(2) + data, self._suite.mac)
        return data if mac == expected else None

    def _deciphered(self, body: bytes | None) -> bytes | None:
        if body is None or len(body) < 2 * _BLOCK_BYTES or len(body) % _BLOCK_BYTES:
            return None
        padded = (
            Cipher(algorithms.AES(self._key), modes.CBC(body[:_BLOCK_BYTES])).decryptor().update(body[_BLOCK_BYTES:])
        )
        padding = padded[-1:] * (padded[-1] + 1)
        return padded[: -len(padding)] if padded.endswith(padding) else None
