"""The paper's Fig. 9(f): a row for each attempt, a column for each timing call in play."""

import heapq

from PySide6.QtCore import QModelIndex
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent

from c2sr.gui import theme
from c2sr.gui.attempts import explanations, wording
from c2sr.gui.attempts.adjuster import Adjuster, calls_of
from c2sr.gui.attempts.run import Run
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.reconstruct.results import Attempt, Choice, Verdict
from c2sr.text import count, duration

_LEAST_COLUMNS, _OUTCOME_PIXELS, _OTHERS_PIXELS = 3, 170, 44
_CHARACTER_PIXELS = 7
_FIRST = Heading("#", 32, explanations.TPA)
_LAST = (
    Heading("Distance", 76, explanations.DISTANCE),
    Heading("Time", 54, "How long the attempt took"),
    Heading("Outcome", fixed_pitch=False),
)


def _is_changed(choice: Choice, projected: Choice | None) -> bool:
    return choice.adjusted and (projected is None or projected.event != choice.event)


def _zone_cell(choice: Choice | None, projected: Choice | None) -> Cell:
    if choice is None:
        return Cell("·", theme.FAINT, hint="This call was not in play in this attempt")
    if choice.zone is None:
        return Cell("none", theme.MUTED, hint=f"The recorded values of {choice.resource} had run out")
    hint = f"{choice.resource} as in event {choice.event}"
    if choice.pinned:
        return Cell(f"TZ{choice.zone}⚑", badge=theme.Colour.BLUE_TINT, hint=f"{hint}. You pinned it")
    if _is_changed(choice, projected):
        return Cell(f"TZ{choice.zone}", badge=theme.Colour.PINK_TINT, hint=f"{hint}. Changed from the first attempt")
    return Cell(f"TZ{choice.zone}", hint=hint)


class AttemptTable(Table):
    def __init__(self, adjuster: Adjuster) -> None:
        super().__init__((_FIRST, *_LAST), self._cells, "")
        self._adjuster = adjuster
        self._run: Run | None = None
        self._calls: dict[int, dict[str, Choice]] = {}  # of each attempt that has ended
        self._in_play: dict[str, tuple[int, Choice]] = {}  # with how much each matters
        self._names: list[str] = []
        self._headings: list[Heading] = []
        self._widest = 0
        self.numbers: list[int] = []
        self.stale = False
        self.setAccessibleName("Attempts")
        self.picked.connect(lambda row: adjuster.pick(self.numbers[row]))
        self.clicked.connect(self._look_at_call)

    def _look_at_call(self, index: QModelIndex) -> None:
        if 0 < index.column() <= len(self._names):
            self._adjuster.look_at_call(self._names[index.column() - 1])

    def _take_in(self, attempt: Attempt) -> None:
        calls = self._calls[attempt.number] = calls_of(attempt)
        first = self._calls.get(1, {})
        nearest = attempt.timelines[0].calls if attempt.cause and attempt.timelines and attempt.number == 1 else ()
        for call in (*nearest, *(call for call in calls.values() if call.adjusted)):
            # A probe moves every call, which says little about any.
            changed = _is_changed(call, first.get(call.name)) * (1 if attempt.purpose == "probe" else 2)
            weight = max(3 * call.pinned, changed + (attempt.purpose == "manual" and changed > 0))
            known = self._in_play.get(call.name, (0, first.get(call.name, call)))
            self._in_play[call.name] = max(weight, known[0]), known[1]
            self._widest = max(self._widest, len(f"TZ{call.zone}") + call.pinned, len(f"t{call.call}"))

    def show_run(self, run: Run) -> None:
        if run is not self._run:
            self._run, self._calls, self._in_play, self._widest = run, {}, {}, 0
        self.numbers = list(run.attempts)
        for attempt in run.attempts.values():
            if attempt and attempt.number not in self._calls:
                self._take_in(attempt)
        self.empty = "Setting the stage…" if run.active else "No attempt was made"
        self._refill()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._in_play and len(self._names) != self._fitting():
            chosen = self.chosen
            self._refill()
            self.choose(chosen)

    @property
    def _call_pixels(self) -> int:
        return max(self._widest * _CHARACTER_PIXELS + 16, 44)

    def _fitting(self) -> int:
        """How many calls can have a column without pushing the outcome out of sight."""
        room = self.width() - sum(heading.width for heading in (_FIRST, *_LAST)) - _OUTCOME_PIXELS
        room -= _OTHERS_PIXELS * (len(self._in_play) * self._call_pixels > room)
        return min(max(room // self._call_pixels, _LEAST_COLUMNS), len(self._in_play))

    def _refill(self) -> None:
        ranked = heapq.nlargest(self._fitting(), self._in_play.values(), key=lambda each: (each[0], each[1].call))
        shown = sorted((call for _, call in ranked), key=lambda call: call.call)
        self._names, width = [call.name for call in shown], self._call_pixels
        columns = [Heading(f"t{c.call}", width, f"The zone of the call {c.name}. {explanations.ZONE}") for c in shown]
        if others := len(self._in_play) - len(shown):
            hint = f"{count(others, 'more call')} in play, and how many of those each attempt changed"
            columns.append(Heading(f"+{others}", _OTHERS_PIXELS, hint))
        headings, position = [_FIRST, *columns, *_LAST], self.verticalScrollBar().value()
        self.fill(len(self.numbers), headings if headings != self._headings else None)
        self._headings = headings
        self.updateGeometries()
        self.verticalScrollBar().setValue(position)

    def _zone_cells(self, number: int) -> list[Cell]:
        calls, first = self._calls[number], self._calls[1]
        cells = [_zone_cell(calls.get(name), first.get(name)) for name in self._names]
        if len(self._in_play) > len(self._names):
            others = sum(_is_changed(call, first.get(name)) for name, call in calls.items() if name not in self._names)
            hint = f"Of the calls that have no column, this attempt changed {others:,}"
            cells.append(Cell(str(others), badge=theme.Colour.PINK_TINT if others else None, hint=hint))
        return cells

    def _cells(self, row: int) -> list[Cell]:
        assert self._run is not None
        number, attempt = self.numbers[row], self._run.attempts[self.numbers[row]]
        if attempt is None:
            state = "running…" if self._run.active else "not finished" if self._run.error else "stopped"
            return [Cell(str(number), theme.MUTED), *[Cell("")] * (len(self._headings) - 2), Cell(state, theme.MUTED)]
        colour = theme.MUTED if self.stale else theme.VERDICTS[attempt.verdict]
        cells = [
            Cell(str(number), theme.MUTED, hint=wording.PURPOSES[attempt.purpose]),
            *self._zone_cells(number),
            Cell(duration(attempt.distance_ns), hint=explanations.DISTANCE),
            Cell(f"{attempt.duration_ns / 1e9:.{2 if attempt.duration_ns < 10**10 else 0}f} s"),
            Cell(wording.outcome(attempt), colour, hint=attempt.cause.message if attempt.cause else ""),
        ]
        return [cell._replace(behind=theme.Colour.GREEN_TINT) for cell in cells] if self._is_tinted(row) else cells

    def _is_tinted(self, row: int) -> bool:
        attempt = self._run.attempts.get(self.numbers[row]) if self._run else None
        return attempt is not None and attempt.verdict == Verdict.CONSISTENT and not self.stale

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if (row := self.chosen) is not None and self._is_tinted(row):  # the selection's colour would hide it
            with QPainter(self.viewport()) as painter:
                box = 0, self.rowViewportPosition(row), self.viewport().width(), self.rowHeight(row)
                painter.fillRect(*box, theme.ink(theme.GREEN, 0.1))
