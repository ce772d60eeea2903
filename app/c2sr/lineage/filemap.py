"""Which write each byte of a file stems from, at any row: Arnold's filemap."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from c2sr.index.rows import FOUND_CHANGED
from c2sr.lineage.moves import SLOT_BITS, Ledger
from c2sr.lineage.spans import Numbers, Spans, distinct, numbers, spread

UNWRITTEN, CUT = -1, -2  # in place of a move
FAR = 1 << 62


def last_writers(writes: Spans, written: Numbers, reads: Spans, read: Numbers) -> tuple[Spans, Numbers]:
    """The reads in parts, tagged with their positions, and the tag of the last earlier write under each part."""
    edges = distinct(np.concatenate([writes.start, writes.end, reads.start, reads.end]))
    (writer, write_cells), (reader, cells) = (
        spread(np.searchsorted(edges, each.start), np.searchsorted(edges, each.end)) for each in (writes, reads)
    )
    if not len(cells):
        return Spans.of(), cells
    span = int(max(written.max(initial=0), read.max())) + 1
    order = np.argsort(keys := write_cells * span + written[writer])
    before = np.searchsorted(keys[order], cells * span + read[reader]) - 1
    is_same_cell = np.append(write_cells[order], -1)[before] == cells
    tags = np.where(is_same_cell, np.append(writes.tag[writer[order]], UNWRITTEN)[before], UNWRITTEN)
    firsts = np.flatnonzero(np.concatenate([[True], (reader[1:] != reader[:-1]) | (tags[1:] != tags[:-1])]))
    lasts = np.append(firsts[1:], len(cells)) - 1
    return Spans.of(edges[cells[firsts]], edges[cells[lasts] + 1], reader[firsts]), tags[firsts]


class Filemap:
    """A file is named by its channel."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._gives = ledger, ledger.gives

    @cached_property
    def _cuts(self) -> dict[int, list[tuple[int, int]]]:
        found = defaultdict(list)
        for row, file, size in self._ledger.tables.cuts:
            found[-file].append((row, size))
        return found

    def writers(self, channel: int, reads: Spans, rows: Numbers) -> tuple[Spans, Numbers]:
        """As `last_writers`, of places in the file that were read at these rows."""
        gives, moves = self._gives, self._gives.on(numbers([channel]))
        cuts = numbers([cut for cut in self._cuts[channel] if cut[1] != FOUND_CHANGED]).reshape(-1, 2)
        writes = Spans.joined([gives.in_channel(gives.whole(moves)), Spans.of(cuts[:, 1], [FAR] * len(cuts), CUT)])
        times = np.concatenate([gives.row[moves], cuts[:, 0]])
        matter = distinct((writes.tagged() & reads).tag)
        return last_writers(writes[matter], times[matter], reads, rows)

    def addresses(self, places: Spans, writers: Numbers) -> Spans:
        return places.shifted((writers << SLOT_BITS) - self._gives.offset[writers])

    def size(self, channel: int, row: int) -> int | None:
        """Before that row. None unless the recorded calls settle it."""
        earlier = [cut for cut in self._cuts[channel] if cut[0] < row]
        if not earlier or earlier[-1][1] == FOUND_CHANGED:
            return None
        gives, moves, (since, size) = self._gives, self._gives.on(numbers([channel])), earlier[-1]
        moves = moves[(gives.row[moves] > since) & (gives.row[moves] < row)]
        return int((gives.offset[moves] + gives.size[moves]).max(initial=size))
