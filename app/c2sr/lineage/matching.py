"""The Python side of native/lineage/matching.c."""

from typing import Any

import numpy as np

from c2sr._native._matching import ffi, lib
from c2sr.lineage.native import MATCH, Matches, taken
from c2sr.lineage.spans import Spans
from c2sr.lineage.views import View

SHORTEST_LOOSE: int = lib.SHORTEST_LOOSE
FIRM_START: int = lib.FIRM_START
FIRM_END: int = lib.FIRM_END
_SPARSE_BYTES = 4 << 20


def _text(view: View, timed: Spans) -> tuple[tuple[Any, Any, int], object]:
    """With what has to be kept alive."""
    timed = timed[np.argsort(timed.tag, kind="stable")]
    walls = view.between_walls(timed.start)
    table = np.ascontiguousarray(np.column_stack([timed.start, timed.end, walls.start, walls.end, timed.tag]))
    buffers = ffi.from_buffer("uint8_t[]", view.data), ffi.from_buffer("struct stretch[]", table)
    return (*buffers, len(timed)), buffers


def is_large(ours: Spans, theirs: Spans) -> bool:
    """Whether only long matches are found."""
    return min(ours.size, theirs.size) > _SPARSE_BYTES


def find(output: View, ours: Spans, source: View, theirs: Spans) -> tuple[Matches, bool]:
    """The spans are tagged with their times, and cross no wall. Also returns whether a limit was reached."""
    if not (len(ours) and len(theirs)):
        return np.zeros(0, MATCH), False
    (first, _kept), (second, _kept_too) = _text(output, ours), _text(source, theirs)
    lib.find_matches(first, len(output.data), second, is_large(ours, theirs), found := ffi.new("struct matches *"))
    return taken(found)


def claim(wanted: Matches, output: View) -> tuple[Matches, bool]:
    """Each part's `time` is the position of the match that won it."""
    won, table = ffi.new("struct matches *"), np.ascontiguousarray(wanted)
    lib.claim(ffi.from_buffer("struct match[]", table.view(np.int64)), len(table), len(output.data), won)
    return taken(won)


def outputs(matches: Matches) -> Spans:
    return Spans.of(matches["output"], matches["output"] + matches["size"])


def inputs(matches: Matches) -> Spans:
    return Spans.of(matches["input"], matches["input"] + matches["size"])
