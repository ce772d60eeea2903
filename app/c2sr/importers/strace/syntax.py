"""How strace writes a call: arguments, strings, lists and numbers. What does not fit is None, never a guess."""

import codecs
import re
from collections.abc import Callable
from typing import TypeVar

from c2sr.importers.strace.symbols import SYMBOLS

_DEPTH = 14  # of brackets; netlink's messages reach 10
_REMEMBERED, _REMEMBERED_BYTES = 20_000, 400

STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_NOTE = rb"<(?!<)(?:/[^<>]*+(?:<[^<>]*+>)?|(?:" + STRING + rb'|->|[^<>"]|(?!))*+)>'  # what -y adds to a descriptor
_ATOMS = STRING + rb"|" + _NOTE + rb"|/\*[^*]*+\*/|<<|/"


def _run(depth: int, ends: bytes = b"") -> bytes:
    """Before Python 3.11.5, a possessive repeat keeps what its last try consumed, unless that ends in a failure."""
    nested = rb"|[(\[{]" + _run(depth - 1) + rb"[)\]}]" if depth else b""
    return rb'(?:[^"()\[\]{}</' + ends + rb"]++|" + _ATOMS + nested + rb"|(?!))*+"


_ITEM = _run(_DEPTH, b",")
_ITEMS = re.compile(rb"(" + _ITEM + rb")(, |\Z)?")
# The name, six arguments and the result. Some ABIs have a seventh.
CALL = re.compile(
    rb"(\w+)\((" + _ITEM + rb")" + (rb"(?:, (" + _ITEM + rb")") * 5 + rb"(?:, [\w|]+)?" + rb")?" * 5 + rb"\) += (.+)"
)
_TEXT = re.compile(rb"(" + STRING + rb")(\.\.\.)?")
_NUMBER = re.compile(rb"-?(?:0x[\da-f]{1,16}|0[0-7]{0,22}|[1-9]\d{0,19})")
_EXPLAINED = re.compile(rb"\S+ /\* ([A-Z_][\w| ]*) \*/")  # by -X verbose

V = TypeVar("V")


class Memo(dict[bytes | None, V]):
    """A function's results. Logs repeat themselves, and a lookup is several times quicker than a call."""

    def __init__(self, make: Callable[[bytes], V], for_none: V) -> None:
        super().__init__()
        self._make, self._for_none = make, for_none

    def __missing__(self, text: bytes | None) -> V:
        value = self._for_none if text is None else self._make(text)
        if text is None or len(text) <= _REMEMBERED_BYTES:
            if len(self) >= _REMEMBERED:
                self.clear()
            self[text] = value
        return value


def leading_items(text: bytes) -> tuple[list[bytes], int]:
    """The items that a comma follows, and where the rest starts."""
    found: list[bytes] = []
    at = 0
    while (item := _ITEMS.match(text, at)) and item[2]:
        found.append(item[1])
        at = item.end()
    return found, at


def first_item(text: bytes, start: int) -> bytes:
    return found[1] if (found := _ITEMS.match(text, start)) else b""


def items(text: bytes | None) -> list[bytes]:
    """Of a list or a structure."""
    if not text or text[:1] + text[-1:] not in (b"[]", b"{}") or len(text) == 2:
        return []
    found, at = leading_items(text[1:-1])
    return [*found, text[1 + at : -1]]


def fields(text: bytes | None) -> dict[bytes, bytes]:
    return {name: value for name, _, value in (item.partition(b"=") for item in items(text))}


def unescape(text: bytes) -> bytes | None:
    try:
        return codecs.escape_decode(text)[0] if b"\\" in text else text
    except ValueError:
        return None


def string(text: bytes | None) -> tuple[bytes, bool] | None:
    """Its bytes, and whether strace cut it."""
    found = _TEXT.fullmatch(text or b"")
    data = unescape(found[1][1:-1]) if found else None
    return None if found is None or data is None else (data, bool(found[2]))


def whole_string(text: bytes | None) -> bytes | None:
    found = string(text)
    return found[0] if found and not found[1] else None


def integer(text: bytes | None) -> int | None:
    if not text or not _NUMBER.fullmatch(text):
        return None
    return int(text, 16 if b"x" in text else 8 if text.lstrip(b"-").startswith(b"0") else 10)


def number(text: bytes | None) -> int | None:
    """As x86-64 has it. Among several flags, those without a known value are left out."""
    if not text:
        return None
    if b"/*" in text:
        explained = _EXPLAINED.fullmatch(text)
        if explained and (value := number(explained[1])) is not None:
            return value
    total = None
    for word in text.split(b"|"):
        word = word.partition(b" /*")[0].rpartition(b" or ")[2]
        if (value := SYMBOLS.get(word)) is not None or (value := integer(word)) is not None:
            total = value | (total or 0)
    return total
