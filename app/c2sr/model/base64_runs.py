"""Finds base64 in text. Most long words and paths are valid base64 too, so a run counts only if it looks meant."""

import binascii
import string
from collections.abc import Callable, Iterator
from typing import NamedTuple

_COMMON = string.ascii_letters + string.digits
_ALPHABETS = [bytes(chr(byte) in _COMMON + extra for byte in range(256)) for extra in ("+/", "-_")]
_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
_SHORTEST_ALONE, _SHORTEST_IN_TEXT = 8, 16
_SHORTEST_BINARY_ALONE, _SHORTEST_BINARY_IN_TEXT = 24, 120
_SHORTEST_LINE = 40  # of a run that is wrapped
_SNIFFED = 512
_STEP = 1 << 20
_MAGIC = (b"\x1f\x8b\x08", b"\x7fELF", b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"PK\3\4", b"%PDF")


class Run(NamedTuple):
    start: int
    end: int
    data: bytes


def is_text(data: bytes) -> bool:
    text = data[:_SNIFFED].decode("utf-8", "replace")[: _SNIFFED // 4]
    return all((c.isprintable() and c != "\ufffd") or c in "\r\n\t" for c in text)


def _end_of_line(mask: bytes, start: int) -> int:
    return end if (end := mask.find(b"\0", start)) >= 0 else len(mask)


def _end(data: bytes, mask: bytes, start: int) -> int:
    """A wrapped run goes on while its lines are full."""
    line, end = start, _end_of_line(mask, start)
    width = end - start
    while width >= _SHORTEST_LINE and width % 4 == 0 and end - line == width:
        line = end + (2 if data.startswith(b"\r\n", end) else data.startswith(b"\n", end))
        after = _end_of_line(mask, line)
        padded = after + len(data[after : after + 2]) - len(data[after : after + 2].lstrip(b"="))
        ends_line = padded > after or data[after : after + 1] in (b"", b"\r", b"\n", b'"', b"'", b"<")
        if not (0 < after - line <= width and (padded - line) % 4 == 0 and ends_line):
            break
        end = after
    return end


def _decoded(text: bytes) -> bytes:
    """In steps, so that other threads get their turn."""
    text += b"=" * (-len(text) % 4)
    return b"".join(binascii.a2b_base64(text[at : at + _STEP]) for at in range(0, len(text), _STEP))


def _looks_meant(text: bytes, alone: bool) -> bool:
    head = text[:_SNIFFED]
    if len(text) % 4 == 1:
        return False
    if (first := _decoded(head)).startswith(_MAGIC):
        return True
    if head in (head.lower(), head.upper()):
        return False
    if is_text(first):
        return True
    capitals = sum(0x41 <= byte <= 0x5A for byte in head)
    is_random = len(head) < 4 * capitals and any(0x30 <= byte <= 0x39 for byte in head)
    return is_random and len(text) >= (_SHORTEST_BINARY_ALONE if alone else _SHORTEST_BINARY_IN_TEXT)


def _runs(data: bytes, alphabet: bytes, tick: Callable[[], None]) -> Iterator[Run]:
    mask, end = data.translate(alphabet), 0
    first, last = len(data) - len(data.lstrip()), len(data.rstrip().rstrip(b"="))
    shortest = b"\1" * (_SHORTEST_ALONE if _end_of_line(mask, first) == last else _SHORTEST_IN_TEXT)
    while (start := mask.find(shortest, end)) >= 0:
        tick()
        end = _end(data, mask, start)
        text = data[start:end].translate(_TO_STANDARD, b"\r\n")
        if _looks_meant(text, alone=(start, end) == (first, last)):
            padding = b"=" * (-len(text) % 4)
            yield Run(start, end + len(padding) * data.startswith(padding, end), _decoded(text))


def base64_runs(data: bytes, tick: Callable[[], None], most: int) -> list[Run]:
    """In either alphabet, in order, and none within another."""
    found = [run for alphabet in _ALPHABETS for run, _ in zip(_runs(data, alphabet, tick), range(most), strict=False)]
    kept: list[Run] = []
    for run in sorted(found, key=lambda run: (run.start, -run.end)):
        if not kept or run.start >= kept[-1].end:
            kept.append(run)
    return kept[:most]
