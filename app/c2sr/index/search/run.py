"""One search. Stored files come after what the calls moved, or the libraries' hits might leave no room for those."""

import contextlib
from collections.abc import Callable, Iterable

import numpy as np

from c2sr.errors import Error
from c2sr.index.apart import run_apart
from c2sr.index.columns import IndexColumns, Mask
from c2sr.index.search.beneath import search_beneath
from c2sr.index.search.hits import MAX_HITS, Coverage, Hit, Needle
from c2sr.index.search.modelled import search_with_the_model
from c2sr.index.search.moved import MovedBytes
from c2sr.index.search.programs import search_programs
from c2sr.index.search.stored import StoredFiles
from c2sr.index.search.tally import Full, Tally
from c2sr.index.traffic import Traffic, rising
from c2sr.trace.frames import Progress


def search(
    columns: IndexColumns,
    needle: Needle,
    report: Callable[[Hit], None],
    progress: Progress = lambda _: None,
    limit: int = MAX_HITS,
    apart: bool = False,
    traffic: Traffic | None = None,
) -> Coverage:
    """Reports each hit as it is found. If `apart`, another process makes any pass that is needed.

    With `traffic`, streams are also searched under TLS, HTTP, compression and base64.
    """

    def between(start: float, end: float) -> Progress:
        return lambda share: progress(start + (end - start) * share)

    if limit < 1:
        raise Error(f"the limit must be at least 1, and not {limit}")
    index = columns.index
    tally = Tally(Coverage.of(needle, limit, len(index.tables.gaps)), index.trace.size, report)
    stored = StoredFiles(index, needle, tally)
    with contextlib.suppress(Full):
        search_programs(columns, needle, tally, between(0, 0.02))
        stored.survey(between(0.02, 0.1))
        moved = MovedBytes(columns, needle, tally, stored)
        moved.search(between(0.1, 0.3 if traffic else 0.7))
        unsettled = moved.unsettled
        del moved
        if traffic:
            search_beneath(traffic, needle, tally, rising(between(0.3, 0.7)))
        stored.search(between(0.7, 0.8))
        if unsettled.any():
            _ask_the_model(columns, needle, tally, unsettled, between(0.8, 1), apart)
    return tally.coverage


def _ask_the_model(
    columns: IndexColumns, needle: Needle, tally: Tally, rows: Mask, progress: Progress, apart: bool
) -> None:
    touched = np.unique(columns.resource[rows]).tolist()
    names = {columns.resources[each].name.rpartition("/")[2] for each in touched if each >= 0}
    # Some of its hits have been listed already, and so it may need room for twice as many.
    arguments = needle, 2 * tally.coverage.limit + 1, np.flatnonzero(rows).astype(np.int32).tobytes(), names
    trace = columns.index.trace
    found: Iterable[tuple[Hit, bool] | Coverage]
    if apart:
        found = run_apart(trace, search_with_the_model, *arguments, progress=progress)
    else:
        found = search_with_the_model(trace, progress, *arguments)
    for each in found:
        if isinstance(each, Coverage):
            tally.coverage.searched += each.searched
            tally.coverage.unknown += each.unknown
            tally.coverage.is_cut |= each.is_cut
        else:
            tally.add(*each)
