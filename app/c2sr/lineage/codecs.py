"""Takes encodings off whatever may have one. A wrong guess gives noise, which matches nothing, so none is spared."""

import binascii
import bz2
import lzma
import re
import string
import struct
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from c2sr.lineage.native import copy_pieces, find_runs, kinds, runs_around
from c2sr.lineage.spans import Numbers, Spans, distinct, numbers
from c2sr.lineage.views import Coding, View, in_a_row
from c2sr.text import byte_count
from c2sr.trace.frames import Progress

MAX_DEPTH = 6
MAX_VIEWS = 200
MAX_DECODED_BYTES = 512 << 20  # of one program's inputs, or outputs
MAX_ESCAPES = 1_000_000
MAX_STREAMS = 50_000  # that are tried, of one kind
_ALL_SHIFTS_BYTES, _LONG_RUN = 8 << 20, 64 << 10
_SHORTEST_ESCAPED = 10
_SPACES_PER_BYTE = 1 / 16
_FEED_BYTES = 512  # which is also how closely compressed bytes can be placed
_ALPHANUMERIC = string.ascii_letters + string.digits
_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
_PERCENT = re.compile(rb"%[0-9A-Fa-f]{2}")
_BACKSLASH = re.compile(
    rb"\\(?:u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})"
    rb"""|(["'\\/bfnrt]))"""
)
_CONTROLS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_ZIP = struct.Struct("<8xH16xHH")
_DEFLATED = 8
_DAMAGED = (zlib.error, zstandard.ZstdError, lzma.LZMAError, OSError, EOFError)
_Opener = Callable[[bytes, int], tuple[int, Any] | None]  # from a mark, to where the stream starts and its decompressor


def _zip_member(data: bytes, at: int) -> tuple[int, Any] | None:
    method, name, extra = _ZIP.unpack_from(data, at) if at + _ZIP.size <= len(data) else (0, 0, 0)
    return (at + _ZIP.size + name + extra, zlib.decompressobj(-zlib.MAX_WBITS)) if method == _DEFLATED else None


_STREAMS: dict[str, tuple[tuple[bytes, ...], _Opener]] = {
    "gzip": ((b"\x1f\x8b\x08",), lambda _, at: (at, zlib.decompressobj(16 + zlib.MAX_WBITS))),
    "zstd": ((b"\x28\xb5\x2f\xfd",), lambda _, at: (at, zstandard.ZstdDecompressor().decompressobj())),
    "zip": ((b"PK\3\4",), _zip_member),
    "zlib": ((b"\x78\x9c", b"\x78\x01", b"\x78\xda"), lambda _, at: (at, zlib.decompressobj())),
    "xz": ((b"\xfd7zXZ\0",), lambda _, at: (at, lzma.LZMADecompressor(memlimit=MAX_DECODED_BYTES))),
    "bzip2": ((b"1AY&SY",), lambda _, at: (max(at - 4, 0), bz2.BZ2Decompressor())),
}


_BASE64, _HEX = kinds(_ALPHANUMERIC + "+/-_", "\r\n"), kinds(string.hexdigits, " :\r\n")
_URL = kinds(_ALPHANUMERIC + "%+-._~/:=&?@!*'(),;$")
_TEXT = kinds("".join(chr(byte) for byte in range(0x20, 256) if byte != 0x7F))


def _part(view: View, spans: Spans, is_wall: NDArray[np.bool_] | bool = True) -> View:
    inner = in_a_row(spans.sizes)
    copy_pieces(view.data, spans, data := bytearray(inner.size), inner.start)
    walls = distinct(np.concatenate([[0], inner.start[np.broadcast_to(is_wall, len(spans))], inner.end[-1:]]))
    return View(bytes(data), walls, Coding(inner, spans), view)


def _around(view: View, table: bytes, places: Numbers) -> Spans:
    found = runs_around(view.data, table, places, view.between_walls(places))
    return found[found.sizes >= _SHORTEST_ESCAPED]


def _shifted(digits: View, name: str, ratio: tuple[int, int], decode: Callable[[bytes], bytes]) -> View:
    """Nothing tells where a group of digits begins, so they are decoded from each place where one may."""
    (size, group), walls = ratio, digits.walls
    shifts = list(range(group))
    if len(digits.data) > _ALL_SHIFTS_BYTES:
        long = np.flatnonzero(np.diff(walls) >= _LONG_RUN)
        lines = digits.coding.inner.start
        second = lines[np.minimum(np.searchsorted(lines, walls[long], "right"), len(lines) - 1)]
        shifts = distinct(np.concatenate([walls[long], second]) % group).tolist() if len(long) else shifts
    parts = [decode(digits.data[shift:]) for shift in shifts]
    inner = in_a_row(numbers(list(map(len, parts))))
    edges = (
        start + np.clip((walls - shift) * size // group, 0, end - start)
        for (start, end), shift in zip(inner, shifts, strict=True)
    )
    coding = Coding(inner, Spans.of(shifts, [len(digits.data)] * len(shifts)), ratio)
    digits.children.append(View(b"".join(parts), distinct(np.concatenate([*edges, inner.end])), coding, digits, name))
    return digits


def _from_base64(text: bytes) -> bytes:
    return binascii.a2b_base64(text[: len(text) - (len(text) % 4 == 1)].translate(_TO_STANDARD) + b"==")


def _from_hex(text: bytes) -> bytes:
    return binascii.a2b_hex(text[: len(text) & ~1])


def _unescaped(found: re.Match[bytes]) -> bytes:
    if found.re is _PERCENT:
        return binascii.a2b_hex(found[0][1:])
    if found[5] or found[4]:
        return _CONTROLS.get(found[5], found[5]) if found[5] else binascii.a2b_hex(found[4])
    return binascii.a2b_hex(found[3] or found[1] + found[2]).decode("utf-16-be", "replace").encode()


class Decoder:
    """`limits` says what was left undecoded."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self.room, self._views = progress, MAX_DECODED_BYTES, 0
        self.limits: set[str] = set()

    def _without_escapes(self, text: View, name: str, pattern: re.Pattern[bytes], plus: bytes = b"+") -> View:
        found = list(islice(pattern.finditer(text.data), MAX_ESCAPES))
        if len(found) == MAX_ESCAPES:
            self.limits.add(f"only the first {MAX_ESCAPES:,} escapes were decoded")
        edges = [0, *(edge for each in found for edge in each.span()), len(text.data)]
        outer, plain = Spans.of(edges[:-1], edges[1:]), text.data.replace(b"+", plus)
        pieces = [_unescaped(found[at // 2]) if at % 2 else plain[start:end] for at, (start, end) in enumerate(outer)]
        inner = in_a_row(np.fromiter(map(len, pieces), np.int64, len(pieces)))
        coding = Coding(inner[inner.sizes > 0], outer[inner.sizes > 0])
        walls = np.append(coding.down(Spans.of(text.walls[:-1], text.walls[:-1] + 1)).start, inner.end[-1])
        text.children.append(View(b"".join(pieces), distinct(walls), coding, text, name))
        return text

    @staticmethod
    def _holding(found: Spans, positions: Numbers) -> Numbers:
        return np.searchsorted(positions, found.end) - np.searchsorted(positions, found.start)

    def _escapes(self, view: View) -> Iterator[View]:
        percents, slashes = (
            numbers([each.start() for each in islice(pattern.finditer(view.data), MAX_ESCAPES)])
            for pattern in (_PERCENT, _BACKSLASH)
        )
        if len(found := _around(view, _TEXT, slashes)):
            yield self._without_escapes(_part(view, found), "JSON", _BACKSLASH)
        pluses = np.flatnonzero(np.frombuffer(view.data, np.uint8) == ord("+"))
        found = _around(view, _URL, distinct(np.concatenate([percents, pluses])))
        has_percent, spaces = self._holding(found, percents) > 0, self._holding(found, pluses)
        is_form = (spaces > 0) & (has_percent | (spaces > np.maximum(found.sizes * _SPACES_PER_BYTE, 1)))
        for chosen, plus in ((has_percent, b"+"), (is_form, b" ")):
            if chosen.any():
                yield self._without_escapes(_part(view, found[chosen]), "URL", _PERCENT, plus)

    def _digits(self, view: View, table: bytes, shortest: int) -> View | None:
        """Runs of digits, without their line breaks."""
        pieces, is_cut = find_runs(view.data, view.walls, table, shortest)
        self.limits |= {"there are too many lines of base64 or hex to decode them all"} if is_cut else set()
        return _part(view, pieces, pieces.tag > 0) if len(pieces) else None

    def _inflate(self, data: bytes, at: int, end: int, unpacker: Any) -> Iterator[tuple[bytes, int, int]]:
        """Each piece, with the compressed bytes that gave it."""
        first = at
        while at < end and not unpacker.eof and self.room > 0:
            fed, is_bounded = data[at : min(at + _FEED_BYTES, end)], hasattr(unpacker, "needs_input")
            try:
                piece = unpacker.decompress(fed, self.room) if is_bounded else unpacker.decompress(fed)
            except _DAMAGED:
                return
            at += len(fed) - len(unpacker.unused_data)
            if piece:
                self.room -= len(piece)
                self._progress(0)
                yield piece, first, at
                first = at

    def _streams(self, view: View, name: str) -> View | None:
        (marks, opener), data = _STREAMS[name], view.data
        found: list[tuple[bytes, int, int]] = []
        firsts: list[int] = []
        tried = 0
        for mark in marks:
            at = -1
            while (at := data.find(mark, at + 1)) >= 0 and (tried := tried + 1) <= MAX_STREAMS:
                self._progress(0)
                end = int(view.walls[np.searchsorted(view.walls, at, "right")])
                if (opened := opener(data, at)) and (pieces := list(self._inflate(data, opened[0], end, opened[1]))):
                    firsts.append(len(found))
                    found += pieces
                    at = max(pieces[-1][2] - 1, at)
        if tried > MAX_STREAMS:
            self.limits.add(f"only {MAX_STREAMS:,} places that look like {name} were decoded")
        return pieced(view, name, found, firsts) if found else None

    def _below(self, view: View) -> Iterator[View | None]:
        yield from (self._streams(view, name) for name in _STREAMS)
        if digits := self._digits(view, _BASE64, 12):
            yield _shifted(digits, "base64", (3, 4), _from_base64)
        if digits := self._digits(view, _HEX, 16):
            yield _shifted(digits, "hex", (1, 2), _from_hex)
        yield from self._escapes(view)

    def decode(self, root: View) -> None:
        """Adds all that lies below it and its children, level by level."""
        ahead = list(root.every())
        for view in ahead:
            if self.room <= 0 or self._views >= MAX_VIEWS:
                self.limits.add(f"decoding stops after {byte_count(MAX_DECODED_BYTES)} or {MAX_VIEWS} layers")
                return
            for child in filter(None, self._below(view) if view.data else ()):
                self._progress(0)
                if len(view.steps) >= MAX_DEPTH:
                    self.limits.add(f"decoding stops after {MAX_DEPTH} encodings within each other")
                    break
                view.children.append(child)
                ahead.append(shown := next(child.every()))
                self._views += 1
                self.room -= 0 if shown is child else len(shown.data)


def pieced(parent: View, name: str, pieces: list[tuple[bytes, int, int]], firsts: list[int]) -> View:
    """Each piece stands for a range of the parent as a whole. Those at `firsts` begin something new."""
    data, starts, ends = zip(*pieces, strict=True)
    inner = in_a_row(np.fromiter(map(len, data), np.int64, len(data)))
    walls = distinct(np.concatenate([[0], inner.start[firsts], inner.end[-1:]]))
    return View(b"".join(data), walls, Coding(inner, Spans.of(starts, ends), None), parent, name)
