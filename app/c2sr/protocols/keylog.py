"""TLS secrets, as lines of the NSS key log format: a label, the client's random, and the secret."""

import re
import threading

from c2sr.trace.entries import Decrypted, Plaintext

MASTER = "CLIENT_RANDOM"  # the label of TLS 1.2's one secret
_LINE = re.compile(rb"^([A-Z][A-Z0-9_]{0,63}) ([0-9a-fA-F]{64}) ((?:[0-9a-fA-F]{2}){1,64})\r?$", re.MULTILINE)
_PARSING = threading.Lock()


class Keys:
    """Lines are parsed when a secret is first asked for, since a server's trace has very many."""

    def __init__(self, text: bytes = b"") -> None:
        self._unread = [text]
        self._secrets: dict[tuple[str, bytes], bytes] = {}
        self._masters: dict[bytes, None] = {}
        self.decrypted: dict[int, Decrypted] = {}  # what a derived trace has in their place
        self.plaintexts: dict[int, Plaintext] = {}

    def add(self, text: bytes) -> None:
        """Whole lines. Those that are not of the format are ignored."""
        self._unread.append(text)

    def _read(self) -> dict[tuple[str, bytes], bytes]:
        with _PARSING:
            unread, self._unread = self._unread, []
            for label, random, secret in (line for text in unread for line in _LINE.findall(text)):
                key = label.decode(), bytes.fromhex(random.decode())
                kept = self._secrets.setdefault(key, bytes.fromhex(secret.decode()))
                if key[0] == MASTER:
                    self._masters[kept] = None
        return self._secrets

    @property
    def is_empty(self) -> bool:
        return not self._read() and not self.decrypted

    def secret(self, label: str, random: bytes) -> bytes | None:
        return self._read().get((label, random))

    def secrets(self) -> set[bytes]:
        return set(self._read().values())

    def masters(self) -> list[bytes]:
        """Every master secret of TLS 1.2."""
        self._read()
        return list(self._masters)

    def text(self) -> bytes:
        """As Wireshark reads it."""
        lines = (f"{label} {random.hex()} {secret.hex()}\n" for (label, random), secret in self._read().items())
        return "".join(lines).encode()
