"""The Python side of native/lineage/scanning.c."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from c2sr._native._matching import ffi, lib
from c2sr.lineage.spans import Numbers, Spans

Matches = NDArray[np.void]
MATCH = np.dtype([(name, np.int64) for name in ("output", "input", "size", "strength", "time", "firmness")])


def kinds(digits: str, breaks: str = "") -> bytes:
    return bytes(lib.KIND_DIGIT if chr(b) in digits else lib.KIND_BREAK * (chr(b) in breaks) for b in range(256))


def _bytes(data: bytes | bytearray | memoryview) -> Any:
    return ffi.from_buffer("uint8_t[]", data)


def _numbers(values: Numbers) -> Any:
    return ffi.from_buffer("int64_t[]", np.ascontiguousarray(values, np.int64))


def taken(found: Any) -> tuple[Matches, bool]:
    """Of a struct matches, with whether a limit was reached."""
    try:
        return np.frombuffer(ffi.buffer(found.all, found.count * MATCH.itemsize), MATCH).copy(), found.is_cut
    finally:
        lib.free_matches(found)


def find_runs(data: bytes, walls: Numbers, table: bytes, shortest: int) -> tuple[Spans, bool]:
    """The pieces of digits, each tagged with whether it begins a run."""
    found = ffi.new("struct matches *")
    lib.find_runs(_bytes(data), _numbers(walls), len(walls), _bytes(table), shortest, found)
    pieces, is_cut = taken(found)
    return Spans.of(pieces["input"], pieces["input"] + pieces["size"], pieces["firmness"]), is_cut


def runs_around(data: bytes, table: bytes, places: Numbers, walls: Spans) -> Spans:
    """The runs of digits that hold these rising places, each of which comes with its walls."""
    rows = np.ascontiguousarray(np.column_stack([places, places, walls.start, walls.end, places]), np.int64)
    lib.widen(_bytes(data), _bytes(table), ffi.from_buffer("struct stretch[]", rows), len(rows))
    return Spans.of(rows[:, 0], rows[:, 1])[rows[:, 1] > rows[:, 0]]


def copy_pieces(source: bytes | memoryview, pieces: Spans, target: bytearray, places: Numbers) -> None:
    for start, room in ((pieces.start, len(source)), (places, len(target))):
        if len(pieces) and (min(start.min(), pieces.sizes.min()) < 0 or (start + pieces.sizes).max() > room):
            raise ValueError("a piece lies outside its text")
    arrays = _numbers(pieces.start), _numbers(pieces.sizes), _bytes(target), _numbers(places)
    lib.copy_pieces(_bytes(source), *arrays, len(pieces))
