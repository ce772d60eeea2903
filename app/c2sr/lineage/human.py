"""The weakest linkage: somebody typed what a terminal had just shown, or nearly that."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property

import numpy as np

from c2sr.lineage.hops import Bytes, Hop
from c2sr.lineage.moves import Ledger, Moves, move_of
from c2sr.lineage.spans import Numbers, Spans, distinct
from c2sr.lineage.views import View, view_of
from c2sr.trace.entries import Inherited

MAX_SECONDS = 120  # from showing to typing
MAX_SHOWN_BYTES = 64 << 10
MAX_LINES = 200  # that are typed
_MAX_LINE_BYTES, _MAX_TERMINAL_BYTES = 512, 32 << 20
_SHORTEST_PIECE, _SHORTEST, _LONGEST_SLIP = 3, 8, 3
_SHARE = 0.8
_DEVICES = re.compile(r"/dev/(tty[0-9]*|pts/[0-9]+|console)")
_TYPED = re.compile(rb"[^\r\n]+")
NOTE = "what was typed is like what had been shown; that somebody copied it is only a guess"


def alike(typed: bytes, shown: bytes) -> Iterator[tuple[range, range]]:
    """Stretches of both that differ by a few slips at most, and in case. Each takes in whole typed words."""
    typed, shown = typed.lower(), shown.lower()
    longest = SequenceMatcher(None, shown, typed, autojunk=False).find_longest_match()
    if longest.size < _SHORTEST_PIECE + 1:
        return
    offset = max(longest.a - longest.b - len(typed), 0)
    blocks = SequenceMatcher(None, shown[offset : longest.a + 2 * len(typed)], typed, False).get_matching_blocks()
    chains: list[list[tuple[int, int, int]]] = []
    for a, b, size in (block for block in blocks if block.size >= _SHORTEST_PIECE - 1):
        last = chains[-1][-1] if chains else None
        if last is None or max(a - last[0], b - last[1]) - last[2] > _LONGEST_SLIP:
            chains.append([])
        chains[-1].append((a, b, size))
    for chain in chains:
        (a, b, _), (last_a, last_b, size) = chain[0], chain[-1]
        start, end = typed.rfind(b" ", 0, b + 1) + 1, (typed + b" ").find(b" ", last_b + size - 1)
        if (same := sum(block[2] for block in chain)) >= _SHORTEST and same >= _SHARE * (end - start):
            yield range(start, end), range(offset + a, offset + last_a + size)


class Human:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._time = ledger, ledger.model.columns.time

    @cached_property
    def _terminals(self) -> list[int]:
        model = self._ledger.model
        names = {entry.name for entry in model.index.trace.peek_at(Inherited) if entry.terminal}
        return [each.index for each in model.resources if each.name in names or _DEVICES.fullmatch(each.name)]

    def _on_terminals(self, table: Moves) -> Numbers:
        return np.flatnonzero(np.isin(table.resource, self._terminals))

    def _lines(self) -> tuple[View, Spans]:
        takes, moves = self._ledger.takes, self._on_terminals(self._ledger.takes)
        typed = view_of(takes, moves[np.cumsum(takes.size[moves]) <= _MAX_TERMINAL_BYTES])
        lines = [each.span() for each in _TYPED.finditer(typed.data) if _SHORTEST <= len(each[0]) <= _MAX_LINE_BYTES]
        return typed, Spans.of(*zip(*lines, strict=True)) if lines else Spans.of()

    def _shown_before(self, row: int) -> View:
        gives, moves = self._ledger.gives, self._on_terminals(self._ledger.gives)
        rows = gives.row[moves]
        moves = moves[(rows < row) & (self._time[rows] >= self._time[row] - MAX_SECONDS * 10**9)][::-1]
        return view_of(gives, moves[np.cumsum(gives.size[moves]) - gives.size[moves] < MAX_SHOWN_BYTES][::-1])

    def hops(self, asked: Bytes) -> Iterator[Hop]:
        """Backward from takes, and forward from gives."""
        table, takes, gives = asked.table, self._ledger.takes, self._ledger.gives
        moves = move_of(asked.spans.start)
        if not (table.channel[moves] > 0).any() or not np.isin(table.resource[moves], self._terminals).any():
            return
        typed, lines = self._lines()
        if table.gives:
            began = takes.row[move_of(typed.addresses(Spans.of(lines.start, lines.start + 1)).start)]
            lines = lines[began > gives.row[moves].min()]
        else:
            lines = lines[distinct((lines & typed.coding.down(asked.spans)).tag)]
        for start, end in lines[:MAX_LINES]:
            self._ledger.progress(0)
            shown = self._shown_before(int(takes.row[move_of(typed.addresses(Spans.of(start, end)).start[0])]))
            skipped = max(len(shown.data) - MAX_SHOWN_BYTES, 0)
            for ours, theirs in alike(typed.data[start:end], shown.data[skipped:]):
                read = typed.addresses(Spans.of(start + ours.start, start + ours.stop))
                written = shown.addresses(Spans.of(skipped + theirs.start, skipped + theirs.stop))
                if (own := (written if table.gives else read) & asked.spans).size >= min(_SHORTEST, asked.spans.size):
                    ends = (own, read) if table.gives else (written, own)
                    yield Hop("human", Bytes(gives, ends[0]), Bytes(takes, ends[1]), exact=False, note=NOTE)
