"""Finds the bodies of HTTP/1 messages in one direction of a stream, or in a piece of one."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_FIRST_LINE = re.compile(rb"HTTP/1\.[01] (\d{3})[ \r\n]|[A-Z]{3,16} [^ \r\n]{1,8192} HTTP/1\.[01]\r?\n")
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_CHUNK = re.compile(rb"([0-9a-fA-F]{1,15})(?:[ \t;][^\r\n]{0,256})?\r?\n")
_LINE_END = re.compile(rb"\r?\n")
_MAX_HEAD_BYTES = 128 << 10
_CUT = "the body is cut short"


class Body(NamedTuple):
    start: int
    end: int
    data: bytes  # without the chunks' framing
    chunked: bool
    encoding: str  # as the head names it
    flaw: str


def _fields(head: bytes) -> dict[bytes, bytes]:
    pairs = (line.partition(b":") for line in head.lower().split(b"\n")[1:])
    return {name: value.strip() for name, _, value in pairs}


def _chunks(data: bytes, at: int, tick: Callable[[], None]) -> tuple[int, bytes, str]:
    joined = bytearray()
    while size_line := _CHUNK.match(data, at):
        tick()
        if not (size := int(size_line[1], 16)):
            trailer = _BLANK_LINE.search(data, size_line.end(1), size_line.end() + _MAX_HEAD_BYTES)
            return trailer.end() if trailer else size_line.end(), bytes(joined), ""
        at = min(size_line.end() + size, len(data))
        joined += data[size_line.end() : at]
        if not (line_end := _LINE_END.match(data, at)):
            break
        at = line_end.end()
    return at, bytes(joined), _CUT if len(data) - at < 4 else "the next chunk is malformed"


def _length(data: bytes, start: int, declared: int) -> int:
    """The reply to HEAD declares a length and has no body, which shows only in where the next head stands."""
    fits = start + declared == len(data) or _FIRST_LINE.match(data, min(start + declared, len(data)))
    return 0 if not fits and _FIRST_LINE.match(data, start) else declared


def bodies(data: bytes, tick: Callable[[], None]) -> Iterator[Body]:
    """One for each message from the start on, even if it is empty. It stops at whatever is no head."""
    at = 0
    while (first := _FIRST_LINE.match(data, at)) and (blank := _BLANK_LINE.search(data, at, at + _MAX_HEAD_BYTES)):
        tick()
        fields, start, status = _fields(data[at : blank.start()]), blank.end(), int(first[1] or 0)
        encoding, declared = fields.get(b"content-encoding", b"").decode("latin-1"), fields.get(b"content-length", b"")
        if 100 <= status < 200 or status in (204, 304):
            length = 0
        elif fields.get(b"transfer-encoding", b"").endswith(b"chunked") and not _FIRST_LINE.match(data, start):
            at, joined, flaw = _chunks(data, start, tick)
            yield Body(start, at, joined, True, encoding, flaw)
            continue
        elif declared.isdigit() and len(declared) < 19:
            length = _length(data, start, int(declared))
        else:
            length = len(data) - start if status and not _FIRST_LINE.match(data, start) else 0
        at = min(start + length, len(data))
        yield Body(start, at, data[start:at], False, encoding, _CUT * (at < start + length))
