"""The lines of an imported log that were not understood."""

import os

from c2sr.gui import theme
from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.text import decode
from c2sr.trace.entries import Unread

_HEADINGS = Heading("File", 170), Heading("Line", 80), Heading("Text")


class UnreadTable(Table):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__(_HEADINGS, self._cells, "Reading…")
        self._trace, self._lines = investigation.document.trace, list[Unread]()
        self.setAccessibleName("Lines that were not understood")
        investigation.jobs.start(self, lambda _: self._trace.peek_at(Unread), self._show, self._fail)

    def _show(self, lines: list[Unread]) -> None:
        self._lines, self.empty = lines, "The trace keeps none of them."
        self.fill(len(lines))

    def _fail(self, message: str) -> None:
        self.empty = message
        self.refresh()

    def _cells(self, row: int) -> list[Cell]:
        each = self._lines[row]
        name = self._trace.source_name(each.source)
        text = Cell(decode(each.text), keeps_start=True)
        return [Cell(os.path.basename(name), theme.MUTED, hint=name), Cell(f"{each.line:,}", theme.MUTED), text]
