"""All that one program took in, or gave out, as views that can be matched."""

from functools import cached_property

import numpy as np

from c2sr.index.traffic import Traffic
from c2sr.lineage.codecs import Decoder
from c2sr.lineage.moves import Ledger, Moves, Way, move_of
from c2sr.lineage.spans import Numbers, Spans, numbers
from c2sr.lineage.views import View, view_of
from c2sr.lineage.wires import Wires
from c2sr.text import byte_count

MAX_SIDE_BYTES = 256 << 20
_REPEATS_BYTES = 32 << 20  # from here on, a stored content that was read again and again counts only twice
_KEPT_BYTES = 512 << 20


class Side:
    """`limits` says what is left out."""

    def __init__(self, ledger: Ledger, traffic: Traffic, table: Moves, moves: Numbers, near: int) -> None:
        """If there is too much, what is nearest to the row `near` is kept."""
        self._ledger, self._traffic, self.table, self._near = ledger, traffic, table, near
        self.limits: set[str] = set()
        self.sealed: dict[int, str] = {}
        self.is_decoded = False
        table.settle(moves)
        self.moves = self._nearest(moves) if table.size[moves].sum() > _REPEATS_BYTES else moves
        self.depends_on_row = len(self.moves) < len(moves)
        self._stretches: dict[View, Spans] = {}

    def _nearest(self, moves: Numbers) -> Numbers:
        table, rows = self.table, self.table.row[moves]
        moves = moves[np.argsort(abs(rows - self._near), kind="stable")]
        contents = np.asarray(self._ledger.model.index.columns["content"])[table.row[moves]]
        keys = np.column_stack([contents, table.offset[moves], table.size[moves], table.row[moves] > self._near])
        is_kept = contents == 0
        is_kept[np.flatnonzero(~is_kept)[np.unique(keys[~is_kept], axis=0, return_index=True)[1]]] = True
        moves = moves[is_kept & (table.size[moves] <= MAX_SIDE_BYTES)]
        fits = np.cumsum(table.size[moves]) <= MAX_SIDE_BYTES
        if not fits.all() or len(moves) < is_kept.sum():
            what = "wrote" if table.gives else "read"
            self.limits.add(f"only the nearest {byte_count(MAX_SIDE_BYTES)} of what it {what} were compared")
        return np.sort(moves[fits])

    @cached_property
    def root(self) -> View:
        return view_of(self.table, self.moves)

    @cached_property
    def unknown(self) -> Numbers:
        """The moves of whose bytes the trace lacks some."""
        table, known = self.table, self.root.coding.outer
        sizes = np.bincount(np.searchsorted(self.moves, move_of(known.start)), known.sizes, len(self.moves))
        short = np.flatnonzero(sizes < table.size[self.moves])
        # A mapping may reach beyond its file's end.
        pairs = zip(self.moves[short].tolist(), sizes[short].tolist(), strict=True)
        return numbers([move for move, size in pairs if table.way[move] != Way.MAPPING or table.data(move).size > size])

    def decode(self) -> None:
        if self.is_decoded:
            return
        wires, decoder = Wires(self._ledger, self._traffic, self.table, self.root), Decoder(self._ledger.progress)
        wires.decode(self._near)
        decoder.decode(self.root)
        self.is_decoded, self.sealed = True, wires.sealed
        self.limits |= decoder.limits | {wires.limit} - {""}
        self.depends_on_row |= bool(wires.limit)

    def timed(self, view: View, within: Spans | None = None) -> Spans:
        """The view in pieces, each tagged with the row by which it was taken, or until which it was given."""
        if within is None and view in self._stretches:
            return self._stretches[view]
        pieces, gives = view.pieces if within is None else within.meet(view.pieces)[0], self.table.gives
        found = pieces.tagged(
            self.table.row[move_of(view.address_at(pieces.end - 1 if gives else pieces.start, gives))]
        )
        return self._stretches.setdefault(view, found) if within is None else found


class Sides:
    """Keeps the latest."""

    def __init__(self, ledger: Ledger, traffic: Traffic) -> None:
        self._ledger, self._traffic = ledger, traffic
        self._kept: dict[tuple[bool, bytes], tuple[Side, int]] = {}

    def of(self, table: Moves, moves: Numbers, near: int) -> Side:
        side, row = self._kept.pop(key := (table.gives, moves.tobytes()), (None, 0))
        if side is None or (side.depends_on_row and row != near):
            side, row = Side(self._ledger, self._traffic, table, moves, near), near
        held = (len(view.data) for each, _ in self._kept.values() if "root" in vars(each) for view in each.root.every())
        if sum(held) > _KEPT_BYTES or len(self._kept) > 64:
            self._kept.clear()
        self._kept[key] = side, row
        return side
