"""The tabs below the timeline."""

from PySide6.QtCore import Signal

from c2sr.gui import theme
from c2sr.gui.commands import Command, Menu
from c2sr.gui.events.search import SearchPage
from c2sr.gui.events.table import EventTable
from c2sr.gui.events.transfers import TransfersPage
from c2sr.gui.events.unread import UnreadTable
from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.panels import Panel
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.trace.entries import OPEN_END

_GAP_HEADINGS = (Heading("Events", 130), Heading("Process", 70), Heading("What is missing", fixed_pitch=False))


class EventsPanel(Panel):
    details_wanted = Signal()

    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation, self._model = investigation, investigation.model
        self.table = EventTable(investigation)
        self.table.activated.connect(self.details_wanted)
        self.add_page("Events", self.table)
        self.search = SearchPage(investigation)
        self.search.details_wanted.connect(self.details_wanted)
        self.add_page("Search", self.search)
        self.transfers = TransfersPage(investigation)
        self.add_page("Transfers", self.transfers)
        no_gaps = "The log shows no gaps" if self._model.header.imported else "The recording has no gaps"
        self.gaps = Table(_GAP_HEADINGS, self._gap_cells, no_gaps)
        self.gaps.fill(len(self._model.gaps))
        self.gaps.picked.connect(lambda row: investigation.select_id(self._model.gaps[row].first))
        self.add_page(f"Gaps ({len(self._model.gaps):,})" if self._model.gaps else "Gaps", self.gaps)
        if unread := sum(source.unread for source in investigation.document.sources):
            self.unread = UnreadTable(investigation)
            self.add_page(f"Not understood ({unread:,})", self.unread)
        investigation.filtered.connect(self._follow_filter)
        hint = "For text or hex, in streams, files, command lines and environments"
        investigation.commands += [
            Command(Menu.EDIT, 20, "&Search all contents", self.show_search, "Ctrl+Shift+F", hint),
            Command(Menu.GO, 32, "To the transfers", self.show_transfers, hint="What came in, and what left"),
            Command(Menu.EDIT, 20, "&Next hit", lambda: self.search.step(1), "F3", enabled=lambda: self.search.hits),
            Command(
                Menu.EDIT,
                20,
                "Pre&vious hit",
                lambda: self.search.step(-1),
                "Shift+F3",
                enabled=lambda: self.search.hits,
            ),
        ]

    def show_gaps(self) -> None:
        self.show_page(self.gaps)

    def show_transfers(self) -> None:
        self.show_page(self.transfers)
        self.transfers.setFocus()

    def show_search(self) -> None:
        self.show_page(self.search)
        self.search.field.setFocus()
        self.search.field.selectAll()

    def _follow_filter(self) -> None:
        if self._investigation.filter_text:
            self.show_page(self.table)

    def _gap_cells(self, row: int) -> list[Cell]:
        gap = self._model.gaps[row]
        until = "" if gap.last == gap.first else " to the end" if gap.last == OPEN_END else f" to {gap.last}"
        return [Cell(f"{gap.first}{until}"), Cell(str(gap.pid or "all")), Cell(gap.message, theme.YELLOW)]
