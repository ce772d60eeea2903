"""The selected attempt's cause, deviations and notes. Each leads to its recorded event."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.attempts import wording
from c2sr.gui.attempts.events import EventTable
from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.labels import sentence
from c2sr.gui.widgets.panels import column, split
from c2sr.gui.widgets.reader import Reader
from c2sr.gui.widgets.table import Cell, Heading
from c2sr.reconstruct.results import Attempt, Finding

_HEADINGS = (
    Heading("Is", 72, "A deviation counts against the attempt. A note does not", fixed_pitch=False),
    Heading("Kind", 136),
    Heading("Event", 64, "In the recording"),
    Heading("Finding", fixed_pitch=False),
)
_COLOURS = {"cause": theme.RED, "deviation": theme.YELLOW, "note": theme.MUTED}


class DeviationsView(QWidget):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._findings: list[tuple[str, Finding]] = []
        self.table = EventTable(investigation, _HEADINGS, self._cells, lambda row: self._findings[row][1].event)
        self.details = Reader()
        self.setLayout(column(split(Qt.Orientation.Horizontal, (self.table, 580, 1), (self.details, 540, 1))))
        self.table.picked.connect(self._explain)

    def show_attempt(self, attempt: Attempt | None) -> None:
        self._findings = []
        if attempt:
            causes = [attempt.cause] if attempt.cause and attempt.cause not in attempt.deviations else []
            kinds = ("cause", causes), ("deviation", attempt.deviations), ("note", attempt.notes)
            self._findings = [(role, finding) for role, findings in kinds for finding in findings]
        self.table.empty = "No deviations, and no notes" if attempt else "Select an attempt that has ended"
        self.table.fill(len(self._findings))
        self.details.clear()
        if self._findings:
            self.table.choose(0)
            self._explain(0)

    def _explain(self, row: int) -> None:
        self.details.display(wording.finding(self._findings[row][1]))

    def _cells(self, row: int) -> list[Cell]:
        role, finding = self._findings[row]
        event = Cell("", hint="No recorded event belongs to it")
        return [
            Cell(role, _COLOURS[role]),
            Cell(finding.kind, theme.MUTED),
            event if finding.event is None else Cell(str(finding.event), theme.BLUE),
            Cell(sentence(finding.message), theme.MUTED if role == "note" else theme.TEXT),
        ]
