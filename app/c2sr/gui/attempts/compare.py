"""The recording and one attempt side by side."""

from functools import partial

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.attempts import wording
from c2sr.gui.attempts.events import EventTable
from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.labels import ShortLabel, link, sentence, tooltip
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.table import Cell, Heading
from c2sr.reconstruct.comparison import Rows
from c2sr.reconstruct.results import Attempt, Call, Comparison, Match, Row
from c2sr.text import count

_LOOKS = {
    Match.SAME: ("=", theme.FAINT, "The attempt reproduced the recorded call"),
    Match.DIFFERING: ("≠", theme.YELLOW, "The attempt made this call, but its bytes, value or outcome differ"),
    Match.MISSING: ("−", theme.RED, "Only the recording has this call"),
    Match.EXTRA: ("+", theme.BLUE, "Only the attempt has this call"),
}
_HARMLESS = "Only rows with a finding count against the attempt. Even a consistent one polls more or less often"
_ID_PIXELS, _MATCH_PIXELS, _SIDE_SHARE = 62, 84, 0.41
_SIDES = (1, 4)
_CONTEXT_CHARACTERS, _REASON_CHARACTERS = 12, 1500


def _shared_start(row: Row) -> int:
    """How much of both summaries can go, so that the place where they differ is in sight."""
    if row.recorded is None or row.attempt is None or row.recorded.summary == row.attempt.summary:
        return 0
    agreeing = [one == other for one, other in zip(row.recorded.summary, row.attempt.summary, strict=False)]
    return max([*agreeing, False].index(False) - _CONTEXT_CHARACTERS, 0)


def _cells(call: Call | None, colour: theme.Colour, skipped: int) -> list[Cell]:
    if call is None:
        return [Cell(""), Cell("")]
    result = call.result and f"= {call.result}"
    name = (call.resource and call.resource.rpartition("/")[2]) or call.resource
    text = " ".join(filter(None, (call.call, name, "…" * bool(skipped) + call.summary[skipped:], result)))
    hint = " ".join(filter(None, (f"{call.process}:", call.call, call.resource, call.summary, result)))
    return [Cell(str(call.id), theme.MUTED), Cell(text, colour, hint=hint)]


def _headings(attempt: str) -> list[Heading]:
    return [
        Heading("#", _ID_PIXELS, "The event in the recording"),
        Heading("Recorded", 100),
        Heading("Match", _MATCH_PIXELS, _HARMLESS, fixed_pitch=False),
        Heading("#", _ID_PIXELS, "The event in the attempt's own trace"),
        Heading(attempt, 100),
        Heading("Finding", hint=_HARMLESS, fixed_pitch=False),
    ]


class CompareView(QWidget):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self.rows: Rows | None = None
        self.table = EventTable(investigation, _headings("Attempt"), self._cells, self._event_id)
        self.tally = ShortLabel(colour=theme.MUTED)
        self.tally.setToolTip(tooltip(_HARMLESS))
        self.finding = link("Next finding", self.go_to_finding, "The next row with the cause or a deviation")
        self.back = link("▲ Previous difference", partial(self.jump, False), "Shift+F7")
        self.forward = link("▼ Next difference", partial(self.jump, True), "F7")
        bar = row(self.tally, self.finding, self.back, self.forward, grow=self.tally, margins=(10, 2, 6, 0))
        self.reason = ShortLabel(colour=theme.RED)  # the chosen row's findings, for which their column is too narrow
        self.setLayout(column(bar, self.table, row(self.reason, margins=(10, 0, 6, 0)), grow=self.table))
        self.table.picked.connect(self._follow)

    def show_attempt(self, attempt: Attempt | None, comparison: Comparison | None) -> None:
        rows = self.rows = comparison.rows if comparison and isinstance(comparison.rows, Rows) else None
        self.table.empty = wording.NOT_KEPT if attempt else "Select an attempt that has ended"
        self.table.fill(len(rows or ()), _headings(f"Attempt {attempt.number}" if attempt else "Attempt"))
        self._share_width()
        self.tally.say("")
        if rows and comparison:
            words = [f"{rows.count_of(match):,} {match}" for match in Match]
            words += [f"{count(len(rows.blamed), 'row')} with a finding" if rows.blamed else "no findings"]
            words += [f"{count(comparison.rows_left_out, 'row')} left out"] * bool(comparison.rows_left_out)
            self.tally.say(" · ".join(words))
            self.table.updateGeometries()
            self.table.choose(rows.blamed[0] if rows.blamed else len(rows) - 1)
        self._follow()

    def _target(self, forward: bool) -> int | None:
        at = self.table.chosen
        return self.rows.next_difference(-1 if at is None else at, forward) if self.rows else None

    def _follow(self) -> None:
        findings = self.rows[self.table.chosen].findings if self.rows and self.table.chosen is not None else ()
        self.reason.say("; ".join(map(sentence, findings))[:_REASON_CHARACTERS])
        self.back.setEnabled(self._target(False) is not None)
        self.forward.setEnabled(self._target(True) is not None)
        self.finding.setEnabled(bool(self.rows and self.rows.blamed))

    def _go(self, row: int | None) -> None:
        if row is not None:
            self.table.choose(row)
            self.table.select_event(row)
            self._follow()

    def jump(self, forward: bool) -> None:
        self._go(self._target(forward))

    def go_to_finding(self) -> None:
        """After the last comes the first."""
        if self.rows and self.rows.blamed:
            self._go(next((row for row in self.rows.blamed if row > (self.table.chosen or 0)), self.rows.blamed[0]))

    def _share_width(self) -> None:
        room = self.width() - 2 * _ID_PIXELS - _MATCH_PIXELS - 20
        for section in _SIDES:
            self.table.setColumnWidth(section, int(room * _SIDE_SHARE))
        self.table.setColumnWidth(5, room - 2 * int(room * _SIDE_SHARE))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_width()

    def _event_id(self, row: int) -> int | None:
        recorded = self.rows[row].recorded if self.rows else None
        return recorded.id if recorded else None

    def _cells(self, number: int) -> list[Cell]:
        assert self.rows
        row = self.rows[number]
        sign, colour, hint = _LOOKS[row.match]
        ink = theme.MUTED if row.match == Match.SAME and not row.findings else theme.TEXT
        cells = [
            *_cells(row.recorded, ink, _shared_start(row)),
            Cell(f"{sign} {row.match}", colour, hint=hint),
            *_cells(row.attempt, ink, _shared_start(row)),
            Cell("; ".join(map(sentence, row.findings)), theme.RED),
        ]
        return [cell._replace(behind=theme.Colour.RED_TINT) for cell in cells] if row.findings else cells
