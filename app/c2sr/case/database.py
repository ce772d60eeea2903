"""A case's SQLite file. Each use is a connection and a transaction of its own, so any thread or process may."""

import contextlib
import getpass
import hashlib
import json
import os
import socket
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote

from c2sr.case.plain import typed
from c2sr.errors import Error

VERSION = 1
FILE_NAME = "case.sqlite"
MAX_VALUE_BYTES = 600 << 20
_PATIENCE_SECONDS = 20
_SCHEMA = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE items (number INTEGER PRIMARY KEY, removed INTEGER NOT NULL DEFAULT 0, value TEXT NOT NULL)",
    "CREATE TABLE runs (number INTEGER PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE attempts (number INTEGER PRIMARY KEY, run INTEGER, value TEXT NOT NULL, recipe BLOB NOT NULL)",
    "CREATE TABLE log (number INTEGER PRIMARY KEY, value TEXT NOT NULL, link TEXT NOT NULL)",
    "CREATE TRIGGER no_change BEFORE UPDATE ON log BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END",
    "CREATE TRIGGER no_removal BEFORE DELETE ON log BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END",
)


@dataclass(frozen=True)
class LogEntry:
    number: int
    time_ns: int
    who: str
    what: str
    intact: bool  # its link follows from the trace's hash and all entries up to it


@cache
def who() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    real = os.environ.get("SUDO_USER")
    return f"{f'{real} as ' * bool(real)}{user}@{socket.gethostname()}"


def _link(previous: str, number: int, value: str) -> str:
    return hashlib.sha256(f"{previous} {number} {value}".encode()).hexdigest()


class Transaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.execute, self.whole = connection.execute, connection.serialize

    def facts(self) -> dict[str, object]:
        return {name: json.loads(value) for name, value in self.execute("SELECT name, value FROM facts")}

    def set_facts(self, **facts: object) -> None:
        for name, value in facts.items():
            self.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def log(self, what: str, unless_last: bool = False) -> None:
        """With `unless_last`, a spell of typing makes one entry."""
        last = self.execute("SELECT number, value, link FROM log ORDER BY number DESC LIMIT 1").fetchone()
        number, before, link = last or (0, "[0]", str(self.facts()["first_sha256"]))
        moment, *deed = json.loads(before)
        if not (unless_last and deed == [who(), what] and time.time_ns() - moment < 600 * 10**9):
            value = json.dumps([time.time_ns(), who(), what])
            self.execute("INSERT INTO log VALUES (?, ?, ?)", (number + 1, value, _link(link, number + 1, value)))

    def entries(self) -> Iterator[LogEntry]:
        link, intact = str(self.facts()["first_sha256"]), True
        for expected, (number, value, stored) in enumerate(self.execute("SELECT * FROM log ORDER BY number"), 1):
            intact &= (link := _link(link, expected, value)) == stored
            moment, author, what = typed(tuple[int, str, str], json.loads(value))
            yield LogEntry(int(number), moment, author, what, intact)
        if not self.execute("SELECT 1 FROM log").fetchone():
            raise ValueError("its log has been emptied")


@contextlib.contextmanager
def transaction(folder: str, write: bool = False) -> Iterator[Transaction]:
    """Raises Error if the file is no case, is damaged or cannot be used. What is stored is not trusted."""
    path = os.path.join(folder, FILE_NAME)
    try:
        if not os.path.isfile(path):
            raise Error(f"{folder} holds no case")
        if os.path.islink(path):
            raise ValueError(f"{FILE_NAME} is a link")
        address = f"file:{quote(os.fsencode(os.path.abspath(path)))}?mode=rw"
        with contextlib.closing(sqlite3.connect(address, _PATIENCE_SECONDS, isolation_level=None, uri=True)) as opened:
            opened.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
            opened.execute("PRAGMA trusted_schema = OFF")
            opened.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if (version := opened.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                raise Error(f"the case in {folder} has format {version}, and needs a newer c2sr")
            if {sql for (sql,) in opened.execute("SELECT sql FROM sqlite_master") if sql} != set(_SCHEMA):
                raise ValueError("its tables are not those of a case")
            yield Transaction(opened)
            opened.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise Error(f"cannot use the case in {folder}: {error}") from None
    except (sqlite3.Error, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise Error(f"the case in {folder} is damaged: {error}") from None


def create(folder: str) -> None:
    """`folder` is new and empty."""
    os.close(os.open(path := os.path.join(folder, FILE_NAME), os.O_CREAT | os.O_EXCL, 0o600))
    try:
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as opened:
            opened.executescript(f"BEGIN; {'; '.join(_SCHEMA)}; PRAGMA user_version = {VERSION}; COMMIT")
    except sqlite3.Error as error:
        raise OSError(0, str(error)) from None
