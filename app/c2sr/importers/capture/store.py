"""Keeps a capture's flows and bytes in nameless files, since a packet may belong before any that came earlier."""

import os
import socket
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, BinaryIO, NamedTuple

from c2sr.model.content import Content

_BATCH = 4096
_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -32768;
    CREATE TABLE Flow (number INTEGER PRIMARY KEY, datagrams, client, server, client_side, outcome, turn, time);
    CREATE TABLE Stream (stream INTEGER PRIMARY KEY, first, fin, end_turn, end_time);
    CREATE TABLE Copy (stream, start, size, known, place, turn, time, log, packet);
    CREATE TABLE Hint (stream, reach, turn, time);
    CREATE TABLE Piece (stream, start, size, known, place, turn, time, what);
    CREATE TABLE Total (
        stream INTEGER PRIMARY KEY, size, from_start, to_end, lost, cut, doubt, disputes, disputed, log, packet
    );
"""


class Outcome(IntEnum):
    ACCEPTED = 0
    REFUSED = 1
    UNANSWERED = 2
    UNSEEN = 3  # there is no handshake


class What(IntEnum):
    DATA = 0
    DISPUTED = 1  # data of which another copy differs
    LOST = 2
    FIN = 3
    RESET = 4
    OPENING = 5


class Flow(NamedTuple):
    """A connection, or the datagrams between two ports. Its streams are twice its number, and one more.

    A `turn` is twice a packet's number among those of all files. What it acknowledges has the turn before.
    """

    number: int
    datagrams: bool
    client: bytes  # the address, and then the port
    server: bytes
    client_side: int  # which of the two streams the client sent
    outcome: int
    turn: int
    time: int


class Stream(NamedTuple):
    """One direction of TCP. Until it is assembled, offsets count from the first sequence number that was seen."""

    stream: int
    first: int | None  # where its bytes begin, if the handshake was captured
    fin: int | None
    end_turn: int  # of its FIN or RST, or 0
    end_time: int


class Copy(NamedTuple):
    """A segment's data, as one packet had it."""

    stream: int
    start: int
    size: int
    known: int  # of its first bytes
    place: int  # of those, in the store
    turn: int
    time: int
    log: int
    packet: int


class Hint(NamedTuple):
    """A packet's numbers say that a stream had got this far, though its bytes were not seen."""

    stream: int
    reach: int
    turn: int
    time: int


class Piece(NamedTuple):
    """A datagram, or a range of an assembled stream. Its turn is the one from which it could be read."""

    stream: int
    start: int
    size: int
    known: int
    place: int
    turn: int
    time: int
    what: int = What.DATA


class Total(NamedTuple):
    """Of an assembled stream."""

    stream: int
    size: int
    from_start: bool
    to_end: bool
    lost: int  # bytes of packets that were not captured
    cut: int  # bytes that the snap length cut off
    doubt: bool  # its last sequence number, which is not counted, was a byte or the FIN
    disputes: int  # copies that differ from an earlier one
    disputed: int  # where the first of them differs, and which packet it is
    log: int
    packet: int


def sockaddr(end: bytes) -> bytes:
    host, port = end[:-2], end[-2:]
    if len(host) == 4:
        return socket.AF_INET.to_bytes(2, "little") + port + host + bytes(8)
    return socket.AF_INET6.to_bytes(2, "little") + port + bytes(4) + host + bytes(4)


class Store:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size, self._flushed = file, 0, 0
        self._tables = sqlite3.connect("")
        self._tables.executescript(_TABLES)
        self._waiting: defaultdict[type, list[tuple[Any, ...]]] = defaultdict(list)

    def close(self) -> None:
        self._tables.close()

    def keep(self, data: bytes) -> int:
        """Returns its place."""
        self._size += self._file.write(data)
        return self._size - len(data)

    def read(self, place: int, size: int) -> bytes:
        if place + size > self._flushed:
            self._file.flush()
            self._flushed = self._size
        return os.pread(self._file.fileno(), size, place)

    def add(self, row: Flow | Stream | Copy | Hint | Piece | Total) -> None:
        rows = self._waiting[type(row)]
        rows.append(row)
        if len(rows) >= _BATCH:
            self._insert(rows)

    def _insert(self, rows: list[tuple[Any, ...]]) -> None:
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            self._tables.executemany(f"INSERT INTO {type(rows[0]).__name__} VALUES ({marks})", rows)
            rows.clear()

    def settle(self, *indexes: str) -> None:
        """Queries see only what was added before this."""
        for rows in self._waiting.values():
            self._insert(rows)
        for index in indexes:
            self._tables.execute(f'CREATE INDEX "{index}" ON {index}')

    def rows(self, query: str, *values: int) -> sqlite3.Cursor:
        return self._tables.execute(query, values)

    def flows(self) -> Iterator[Flow]:
        return map(Flow._make, self.rows("SELECT * FROM Flow"))

    def flow(self, number: int) -> Flow:
        return Flow._make(self.rows("SELECT * FROM Flow WHERE number = ?", number).fetchone())

    def total(self, stream: int) -> Total:
        return Total._make(self.rows("SELECT * FROM Total WHERE stream = ?", stream).fetchone())

    def pieces(self, stream: int) -> Iterator[Piece]:
        """Those with data."""
        return map(Piece._make, self.rows("SELECT * FROM Piece WHERE stream = ? AND what = 0", stream))

    def content(self, stream: int, start: int, size: int) -> Content:
        """What is disputed is unknown. It needs an index of the pieces."""
        query = """
            SELECT start, known, place FROM Piece WHERE stream = ?1 AND what = 0 AND start < ?3 AND start >=
            coalesce((SELECT max(start) FROM Piece WHERE stream = ?1 AND start <= ?2), 0) ORDER BY start"""
        found = Content()
        for at, known, place in self.rows(query, stream, start, start + size):
            first, end = max(at, start), min(at + known, start + size)
            if first < end:
                found.put(first - start, Content.of(self.read(place + first - at, end - first)))
        found.size = size
        return found
