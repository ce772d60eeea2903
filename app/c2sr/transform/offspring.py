"""Follows secrets forward, to what programs made of them: this is our form of Crosscut's taint redaction."""

from collections.abc import Iterator

import numpy as np

from c2sr.index.library import Library
from c2sr.index.traffic import Traffic
from c2sr.lineage.hops import Bytes
from c2sr.lineage.moves import SLOT_BITS, Ledger, Way, move_of, place_in
from c2sr.lineage.query import Query
from c2sr.lineage.spans import Spans, numbers
from c2sr.lineage.values import Question
from c2sr.lineage.views import Coding, Focus, Focuses, View, in_a_row
from c2sr.model.model import Model
from c2sr.text import count
from c2sr.trace.frames import Progress
from c2sr.transform.cells import Cell, Cells
from c2sr.transform.scanner import Piece, Sighting
from c2sr.transform.values import Secrets

_RUNS = 200
_AROUND = 40


def _meant(sightings: list[Sighting]) -> Focuses:
    """Or all that a compressed stream, or a call's ciphertext, holds beside a secret would be followed too."""
    places: dict[bytes, tuple[int, int]] = {}
    for each in (each for each in sightings if not each.view.is_exact or each.pieces[0][0].kind == "plaintext"):
        spans = Spans.of(each.start, each.end)
        for view in each.view.outward():
            start, end = int(spans.start.min()), int(spans.end.max())
            ((low, high),) = view.between_walls(numbers([start]))
            if view.is_shown:
                first = max(low, start - _AROUND)
                places[view.data[first : min(high, end + _AROUND)]] = start - first, min(end, high) - first
            if view.coding.ratio is None:
                break
            spans = view.coding.up(spans)
    if not places:
        return ()
    whole = in_a_row(numbers(list(map(len, places))))
    view = View(b"".join(places), np.append(0, whole.end), Coding(whole, whole))
    return (Focus(view, Spans.of(*zip(*places.values(), strict=True)).shifted(whole.start)),)


def _shared_out(cells: list[Cell], start: int, end: int) -> Iterator[Piece]:
    """A range of the cells in a row."""
    for cell in cells:
        size = len(cell.load())
        if max(start, 0) < min(end, size):
            yield cell, max(start, 0), min(end, size)
        start, end = start - size, end - size


class Offspring:
    def __init__(self, library: Library, traffic: Traffic, model: Model, cells: Cells, progress: Progress) -> None:
        self._traffic, self._model, self._cells, self._progress = traffic, model, cells, progress
        self._ledger, self._skeleton = Ledger(library, progress), library.model
        self.caveats: list[str] = []

    def _address(self, cell: Cell, start: int, end: int) -> tuple[int, int] | None:
        """Among the takes. Of TLS, all of the call's ciphertext."""
        takes, kind = self._ledger.takes, cell.kind
        if cell.event is None or kind not in ("data", "plaintext", "part"):
            return None
        row, event = self._skeleton.row_of(cell.event), self._model.event(cell.event)
        move = int(np.searchsorted(takes.row, row))
        if move == len(takes) or takes.row[move] != row or (kind == "part") != (takes.way[move] == Way.ARGUMENTS):
            return None
        if kind == "plaintext":
            start, end = 0, int(takes.size[move])
        elif cell in (own := self._cells.arguments(event) if kind == "part" else self._cells.carried_by(event)):
            start, end = (each + sum(len(other.load()) for other in own[: own.index(cell)]) for each in (start, end))
        else:
            return None
        return (move << SLOT_BITS) + start, (move << SLOT_BITS) + end

    def _in_plaintext(self, cell: Cell, focuses: Focuses, is_searched: bool) -> Iterator[Piece]:
        """Without a focus that tells, all of it, unless the search has placed secrets there."""
        whole = Spans.of(0, len(data := cell.load()))
        view = View(data, numbers([0, len(data)]), Coding(whole, whole))
        found = next(
            (spans for focus in focuses if len(spans := focus.find(view, whole))), whole[:0] if is_searched else whole
        )
        return ((cell, start, end) for start, end in found)

    def _pieces(self, reached: Bytes, searched: set[Cell]) -> Iterator[Piece]:
        table, spans = reached.table, reached.spans.merged()
        starts = place_in(spans.start)
        for move, start, end in zip(
            move_of(spans.start).tolist(), starts.tolist(), (starts + spans.sizes).tolist(), strict=True
        ):
            event = self._model.event(int(self._skeleton.columns.id[table.row[move]]))
            if table.way[move] == Way.ARGUMENTS:
                yield from _shared_out(self._cells.arguments(event), start, end)
            elif plain := self._cells.plaintext(event.id):
                yield from self._in_plaintext(plain, reached.focuses, plain in searched)
            elif table.way[move] < Way.ARGUMENTS:
                yield from _shared_out([cell for cell in self._cells.carried_by(event) if cell.put], start, end)

    def of(self, pieces: list[Piece], sightings: list[Sighting], secrets: Secrets) -> list[list[Piece]]:
        """One list for each place that is reached."""
        found = list(filter(None, (self._address(*piece) for piece in pieces)))
        if not found:
            return []
        seeds = Spans.of(*zip(*found, strict=True)).merged()
        question = Question(True, linkage=secrets.linkage, seconds=secrets.seconds, runs=_RUNS)
        answer, reached = Query(self._ledger, self._traffic, question, self._progress).spread(
            [Bytes(self._ledger.takes, seeds, _meant(sightings))]
        )
        for reason, what in (("budget", "were not followed to the end"), ("gap", "may have gone into a gap")):
            if stops := [stop for stop in answer.stops if stop.reason == reason]:
                self.caveats.append(f"copies of the secrets {what} in {count(len(stops), 'place')}: {stops[0].message}")
        if blind := [s.message for s in answer.stops if "influence c" in s.message or s.reason == "refused"]:
            self.caveats.append(
                f"what was computed from the secrets is not known in {count(len(blind), 'place')}: {blind[0]}"
            )
        searched = {cell for cell, _, _ in pieces}
        return [own for each in reached if (own := list(self._pieces(each, searched)))]
