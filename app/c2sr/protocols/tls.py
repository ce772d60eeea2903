"""Decrypts one connection of TLS 1.2 or 1.3 from its bytes and its logged secrets.

Only what authenticates comes out. A record that needs the other side's hello, or a secret that is not there yet,
waits for it, so neither the split of the bytes nor the order of the two directions matters.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import NamedTuple

from c2sr.protocols import tls_hellos as hellos
from c2sr.protocols import tls_suites
from c2sr.protocols.keylog import MASTER, Keys
from c2sr.protocols.tls_ciphers import Opener, Opener12, Opener13
from c2sr.protocols.tls_hellos import Hello

NO_KEYS = "the trace has no keys for it"
MAX_WAITING_BYTES = 16 << 20
MAX_HANDSHAKE_BYTES = 1 << 20  # of one message
MAX_TRIED_MASTERS = 200
_HEAD_BYTES, _MAX_RECORD_BYTES = 5, (1 << 14) + 2048
_TLS12, _TLS13 = 0x303, 0x304
_VERSIONS = {0x300: "SSL 3.0", 0x301: "TLS 1.0", 0x302: "TLS 1.1", _TLS12: "TLS 1.2", _TLS13: "TLS 1.3"}


class _Type(IntEnum):
    CHANGE_CIPHER = 20
    ALERT = 21
    HANDSHAKE = 22
    DATA = 23
    HEARTBEAT = 24


class _Message(IntEnum):
    CLIENT_HELLO = 1
    SERVER_HELLO = 2
    END_OF_EARLY_DATA = 5
    ENCRYPTED_EXTENSIONS = 8
    SERVER_HELLO_DONE = 14
    FINISHED = 20
    KEY_UPDATE = 24


class _Epoch(Enum):
    """Of TLS 1.3, with the label of its secret."""

    EARLY = "EARLY_TRAFFIC_SECRET"
    HANDSHAKE = "HANDSHAKE_TRAFFIC_SECRET"
    TRAFFIC = "TRAFFIC_SECRET_0"


class Piece(NamedTuple):
    """One record's application data, with the tag of the bytes that completed the record."""

    from_client: bool
    tag: int
    data: bytes


class _Waits(Exception):
    """For the other side, or with a reason for something that may never come."""


class _Broken(Exception):
    pass


@dataclass(slots=True)
class _Side:
    is_client: bool
    rest: bytearray = field(default_factory=bytearray)  # of a record that is not whole yet
    records: deque[tuple[int, bytes, bytes]] = field(default_factory=deque)  # tag, head and body
    waiting: int = 0  # the bytes in `records`
    position: int = 0  # of the first of them
    handshake: bytearray = field(default_factory=bytearray)
    hellos: list[Hello] = field(default_factory=list)  # one more with each renegotiation
    changes: int = 0  # of the cipher, in TLS 1.2
    has_guessed: bool = False  # its master secret, in vain
    epoch: _Epoch | None = None
    opener: Opener | None = None  # None until the epoch's first record
    unfed: list[bytes] = field(default_factory=list)
    waits_for: str = ""
    broken: str = ""
    ends_badly: str = ""  # what follows `records` is no record

    @property
    def name(self) -> str:
        return "client" if self.is_client else "server"


class Reader:
    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._client, self._server = _Side(True), _Side(False)
        self._takes_early_data: bool | None = None  # known with the server's encrypted extensions
        self.sni = self.alpn = self.version = ""
        self.resumed = False
        self.established = False  # a record has authenticated
        self.alerts: dict[bool, int] = {}  # each side's last, by whether it is the client. 0 is close_notify
        self.refused_bytes = 0  # of early data that the server did not take, and that is therefore left out

    @property
    def problem(self) -> str:
        """Why one direction or both cannot go on. Keys that come later may clear it."""
        sides = self._client, self._server
        return next(filter(None, [*(side.broken for side in sides), *(side.waits_for for side in sides)]), "")

    @property
    def is_greeted(self) -> bool:
        """The client's hello is whole, so `sni` is final."""
        return bool(self._client.hellos)

    def unread(self, from_client: bool) -> int:
        """The bytes of records that are not whole yet, or that wait."""
        side = self._client if from_client else self._server
        return len(side.rest) + side.waiting

    def feed(self, from_client: bool, data: bytes) -> bytes:
        """Gives that direction's application data, as far as it has become readable."""
        for piece in self.pieces(from_client, data):
            (self._client if piece.from_client else self._server).unfed.append(piece.data)
        side = self._client if from_client else self._server
        readable, side.unfed = b"".join(side.unfed), []
        return readable

    def pieces(self, from_client: bool, data: bytes, tag: int = 0) -> list[Piece]:
        """In place of `feed`: all that has become readable, in either direction."""
        self._split(self._client if from_client else self._server, data, tag)
        found: list[Piece] = []
        while self._advance(self._client, found) | self._advance(self._server, found):
            pass
        return found

    def _split(self, side: _Side, data: bytes, tag: int) -> None:
        if side.broken or side.ends_badly:
            return
        rest, at = side.rest, 0
        rest += data
        while len(rest) - at >= _HEAD_BYTES:
            head = bytes(rest[at : at + _HEAD_BYTES])
            size = int.from_bytes(head[3:])
            if not _Type.CHANGE_CIPHER <= head[0] <= _Type.HEARTBEAT or head[1] != 3 or size > _MAX_RECORD_BYTES:
                side.ends_badly = "is not a record of TLS"
                break
            if len(rest) - at < _HEAD_BYTES + size:
                break
            side.records.append((tag, head, bytes(rest[at + _HEAD_BYTES : at + _HEAD_BYTES + size])))
            side.waiting += _HEAD_BYTES + size
            at += _HEAD_BYTES + size
        del rest[:at]

    def _advance(self, side: _Side, found: list[Piece]) -> bool:
        """Returns whether it got anywhere."""
        start, side.waits_for = side.position, ""
        try:
            while side.records:
                tag, head, body = side.records[0]
                if data := self._read(side, head, body):
                    found.append(Piece(side.is_client, tag, data))
                side.records.popleft()
                side.position += _HEAD_BYTES + len(body)
                side.waiting -= _HEAD_BYTES + len(body)
            if side.ends_badly and not side.broken:
                raise _Broken(side.ends_badly)
        except _Waits as reason:
            side.waits_for = str(reason)
            if side.waiting > MAX_WAITING_BYTES:
                self._give_up(side, side.waits_for or f"the {side.name} went on without the other side's handshake")
        except _Broken as reason:
            self._give_up(side, f"what the {side.name} sent at byte {side.position:,} {reason}")
        except ValueError as error:
            self._give_up(side, f"the {side.name}'s handshake is malformed at byte {side.position:,}: {error}")
        return side.position != start

    @staticmethod
    def _give_up(side: _Side, problem: str) -> None:
        side.broken, side.waiting = problem, 0
        side.records.clear()
        side.rest.clear()

    def _read(self, side: _Side, head: bytes, body: bytes) -> bytes:
        kind = head[0]
        if side.changes or kind == _Type.DATA:
            if (opened := self._open(side, head, body)) is None:
                return b""
            self.established = True
            kind, body = opened
            if kind == _Type.DATA:
                return body
        elif kind == _Type.HANDSHAKE and side.opener:
            raise _Broken("is not encrypted")
        if kind == _Type.HANDSHAKE:
            self._read_handshake(side, body)
        elif kind == _Type.ALERT and len(body) == 2:
            self.alerts[side.is_client] = body[1]
        elif kind == _Type.CHANGE_CIPHER and side.hellos and self._chosen().version != _TLS13:
            side.changes, side.opener = side.changes + 1, None
        return b""

    def _chosen(self) -> Hello:
        if not self._server.hellos or not self._client.hellos:
            raise _Waits
        return self._server.hellos[0]

    def _open(self, side: _Side, head: bytes, body: bytes) -> tuple[int, bytes] | None:
        """None for early data that the server refused."""
        chosen = self._chosen()
        if chosen.version not in (_TLS12, _TLS13):
            raise _Waits(f"{self.version} is not decrypted, only TLS 1.2 and 1.3")
        if chosen.version == _TLS12 and not side.changes:
            raise _Broken("is not encrypted")
        if side.opener:
            opened = side.opener.open(head, body)
        else:
            openers = self._openers13(side, chosen) if chosen.version == _TLS13 else self._openers12(side)
            tried = ((opener, opener.open(head, body)) for opener in openers)
            side.opener, opened = next((pair for pair in tried if pair[1]), (None, None))
            if not opened and side.is_client and self._refuses_early_data and side.epoch == _Epoch.HANDSHAKE:
                self.refused_bytes += len(body)
                return None
            if not opened and chosen.version == _TLS12 and not self._master(side):
                side.has_guessed = True
                raise _Waits(NO_KEYS)
        if opened is None:
            raise _Broken("does not authenticate")
        return opened

    @property
    def _refuses_early_data(self) -> bool:
        return self._takes_early_data is False and hellos.EARLY_DATA in self._client.hellos[0].extensions

    @staticmethod
    def _suite(known: dict[int, tls_suites.Suite], chosen: Hello) -> tls_suites.Suite:
        if chosen.compression:
            raise _Waits("records that TLS itself compressed are not decrypted")
        if chosen.suite not in known:
            raise _Waits(f"the cipher suite 0x{chosen.suite:04X} is not decrypted")
        return known[chosen.suite]

    def _openers13(self, side: _Side, chosen: Hello) -> list[Opener]:
        offer = self._client.hellos[0]
        if side.epoch is None:
            early = side.is_client and hellos.EARLY_DATA in offer.extensions
            if early and self._takes_early_data is None:
                raise _Waits
            side.epoch = _Epoch.EARLY if early and self._takes_early_data else _Epoch.HANDSHAKE
        suite = self._suite(tls_suites.TLS13, chosen)
        if (secret := self._keys.secret(f"{side.name.upper()}_{side.epoch.value}", offer.random)) is None:
            raise _Waits(NO_KEYS)
        return [Opener13(suite, secret)]

    def _master(self, side: _Side) -> bytes | None:
        return self._keys.secret(MASTER, self._client.hellos[side.changes - 1].random)

    def _openers12(self, side: _Side) -> Iterable[Opener]:
        if side.changes > min(len(self._client.hellos), len(self._server.hellos)):
            raise _Waits
        offer, chosen = self._client.hellos[side.changes - 1], self._server.hellos[side.changes - 1]
        suite, master = self._suite(tls_suites.TLS12, chosen), self._master(side)
        if not master and (side.has_guessed or not self.resumed or not self._server.changes):
            raise _Waits(NO_KEYS)
        # GnuTLS logs nothing when it resumes a session, whose secret is then that of an earlier connection.
        masters = [master] if master else self._keys.masters()[-MAX_TRIED_MASTERS:]
        outside = hellos.ENCRYPT_THEN_MAC in chosen.extensions
        return (Opener12(suite, each, chosen.random + offer.random, side.is_client, outside) for each in masters[::-1])

    def _read_handshake(self, side: _Side, data: bytes) -> None:
        pending = side.handshake
        pending += data
        while len(pending) >= 4:
            kind, size = pending[0], int.from_bytes(pending[1:4])
            if size > MAX_HANDSHAKE_BYTES:
                raise ValueError(f"a message has more than {MAX_HANDSHAKE_BYTES:,} bytes, which is the limit")
            if len(pending) < 4 + size:
                return
            body = bytes(pending[4 : 4 + size])
            del pending[: 4 + size]
            if side.epoch and side.opener:
                self._read_message13(side, kind, body)
            else:
                self._read_message(side, kind, body)

    def _read_message(self, side: _Side, kind: int, body: bytes) -> None:
        if side.is_client and kind == _Message.CLIENT_HELLO:
            side.hellos.append(hellos.client_hello(body))
            self.sni = self.sni or hellos.server_name(side.hellos[0].extensions)
        elif not side.is_client and kind == _Message.SERVER_HELLO:
            if (hello := hellos.server_hello(body)).is_retry:
                return
            side.hellos.append(hello)
            if len(side.hellos) == 1:
                self.version = _VERSIONS.get(hello.version, f"TLS 0x{hello.version:04X}")
                self.alpn = hellos.chosen_protocol(hello.extensions)
                self.resumed = hello.version != _TLS13 or hellos.PRE_SHARED_KEY in hello.extensions
        elif not side.is_client and kind == _Message.SERVER_HELLO_DONE and not side.changes:
            self.resumed = False  # before 1.3, only a full handshake has this message

    def _read_message13(self, side: _Side, kind: int, body: bytes) -> None:
        if kind == _Message.ENCRYPTED_EXTENSIONS and not side.is_client:
            extensions = hellos.encrypted_extensions(body)
            self.alpn, self._takes_early_data = hellos.chosen_protocol(extensions), hellos.EARLY_DATA in extensions
        elif kind == _Message.END_OF_EARLY_DATA and side.epoch == _Epoch.EARLY:
            side.epoch, side.opener = _Epoch.HANDSHAKE, None
        elif kind == _Message.FINISHED and side.epoch == _Epoch.HANDSHAKE:
            side.epoch, side.opener = _Epoch.TRAFFIC, None
        elif kind == _Message.KEY_UPDATE and isinstance(side.opener, Opener13):
            side.opener = side.opener.updated()
