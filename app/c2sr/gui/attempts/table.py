"""The paper's Fig. 9(f): a row for each attempt, a column for each timing call that TPA adjusted."""

from c2sr.gui import theme
from c2sr.gui.attempts import wording
from c2sr.gui.attempts.run import Run
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.reconstruct.results import Attempt, Choice
from c2sr.text import duration

_ADJUSTED = theme.Colour.PINK_TINT
_FIRST = Heading("#", 38)
_LAST = (
    Heading("Distance", 76, "How far the timing calls lay from their zones, summed"),
    Heading("Time", 76, "How long the attempt took"),
    Heading("Outcome", fixed_pitch=False),
)


def _choice(attempt: Attempt | None, call: int) -> Choice | None:
    return next((choice for choice in attempt.assignment if choice.call == call), None) if attempt else None


def _zone_cell(choice: Choice | None, projected: Choice | None) -> Cell:
    if choice is None:
        return Cell("·", theme.FAINT, hint="Not adjusted in this attempt")
    if choice.zone is None:
        return Cell("none", theme.MUTED, hint=f"The recorded values of {choice.resource} had run out")
    hint = f"{choice.resource} as in event {choice.event}, chosen by {'TPA' if choice.adjusted else 'the projection'}"
    changed = choice.adjusted and (projected is None or projected.event != choice.event)
    return Cell(f"TZ{choice.zone}", badge=_ADJUSTED if changed else None, hint=hint)


class AttemptTable(Table):
    def __init__(self) -> None:
        super().__init__((_FIRST, *_LAST), self._cells, "")
        self._run: Run | None = None
        self._calls: list[int] = []
        self.numbers: list[int] = []
        self.stale = False

    def show_run(self, run: Run) -> None:
        self._run, self.numbers = run, list(run.attempts)
        ended = [attempt for attempt in run.attempts.values() if attempt]
        calls = sorted({choice.call for attempt in ended for choice in attempt.assignment if choice.adjusted})
        changed, self._calls = calls != self._calls, calls
        columns = [Heading(f"t{call}", 50, f"The zone that timing call {call} of the attempt got") for call in calls]
        position = self.verticalScrollBar().value()
        self.empty = "Setting the stage…" if run.active else "No attempt was made"
        self.fill(len(self.numbers), (_FIRST, *columns, *_LAST) if changed else None)
        self.updateGeometries()
        self.verticalScrollBar().setValue(position)

    def _cells(self, row: int) -> list[Cell]:
        assert self._run is not None
        number = Cell(str(self.numbers[row]), theme.MUTED)
        attempt = self._run.attempts[self.numbers[row]]
        if attempt is None:
            state = "running…" if self._run.active else "not finished" if self._run.error else "stopped"
            return [number, *[Cell("")] * (len(self._calls) + 2), Cell(state, theme.MUTED)]
        first = self._run.attempts[self.numbers[0]]
        colour = theme.MUTED if self.stale else theme.VERDICTS[attempt.verdict]
        return [
            number,
            *(_zone_cell(_choice(attempt, call), _choice(first, call)) for call in self._calls),
            Cell(duration(attempt.distance_ns)),
            Cell(f"{attempt.duration_ns / 1e9:.2f} s"),
            Cell(wording.outcome(attempt), colour, hint=attempt.cause.message if attempt.cause else ""),
        ]
