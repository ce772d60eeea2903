"""The table of events, and the list of gaps."""

from bisect import bisect_left

from PySide6.QtCore import QPoint, Qt

from c2sr.errors import Error
from c2sr.gui import theme
from c2sr.gui.context import event_menu
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.timeline.handles import COLOURS, MEANINGS
from c2sr.gui.widgets.panels import Panel
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.index.skeleton import Skeleton
from c2sr.model.entities import Event
from c2sr.model.summary import result_text
from c2sr.text import moment, time_of_day
from c2sr.trace.entries import OPEN_END

_DIGIT_PIXELS = 7
_GAP_HEADINGS = (Heading("Events", 130), Heading("Process", 70), Heading("What is missing", fixed_pitch=False))


def _event_headings(investigation: Investigation) -> list[Heading]:
    digits = len(str(investigation.model.events[-1].id)) if investigation.model.events else 1
    pid_digits = len(str(max((process.pid for process in investigation.model.processes), default=0)))
    return [
        Heading("", 52),
        Heading("#", 12 + _DIGIT_PIXELS * digits, "The event's id"),
        Heading("Time (UTC)", 110),
        Heading("Process", 66 + _DIGIT_PIXELS * pid_digits),
        Heading("Call", 100),
        Heading("Resource", 150, is_path=True),
        Heading("Summary"),
        Heading("Result", 104),
    ]


def _summary(model: Skeleton, event: Event) -> Cell:
    try:
        return Cell(model.summary(event))
    except Error as error:
        return Cell(str(error), theme.RED)


class EventsPanel(Panel):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation, self._model = investigation, investigation.model
        empty = "No event matches the filter" if self._model.events else "The trace has no events"
        self.table = Table(_event_headings(investigation), self._event_cells, empty)
        self.table.picked.connect(lambda row: investigation.select_event(self._event(row)))
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.table.customContextMenuRequested.connect(self._offer_menu)
        self.add_page("Events", self.table)
        self.gaps = Table(_GAP_HEADINGS, self._gap_cells, "The recording has no gaps")
        self.gaps.fill(len(self._model.gaps))
        self.gaps.picked.connect(lambda row: investigation.select_id(self._model.gaps[row].first))
        self.add_page(f"Gaps ({len(self._model.gaps):,})" if self._model.gaps else "Gaps", self.gaps)
        investigation.filtered.connect(self._refill)
        investigation.selected.connect(self._follow_selection)
        investigation.scene_changed.connect(self.table.refresh)
        self._refill()

    def show_gaps(self) -> None:
        self.show_page(self.gaps)

    def _event(self, row: int) -> Event:
        return self._model.events[int(self._investigation.shown[row])]

    def _mark(self, event: Event) -> Cell:
        edges = [edge for edge in Edge if self._investigation.edge(edge) is event]
        if len(edges) == 1:
            return Cell(edges[0], theme.ON_COLOUR, COLOURS[edges[0]], f"{edges[0]} is {MEANINGS[edges[0]]}")
        return Cell("both", theme.ON_COLOUR, theme.TEXT, "SBEGIN and SEND") if edges else Cell("")

    def _event_cells(self, row: int) -> list[Cell]:
        event = self._event(row)
        resource = event.resource
        return [
            self._mark(event),
            Cell(str(event.id), theme.MUTED),
            Cell(time_of_day(event.time), theme.MUTED, hint=moment(event.time)),
            Cell(f"{event.image.name} {event.process.pid}"),
            Cell(event.call.name),
            Cell(resource.title, theme.KINDS[resource.kind]) if resource else Cell(""),
            _summary(self._model, event),
            Cell(result_text(event), theme.TEXT if event.succeeded else theme.RED),
        ]

    def _gap_cells(self, row: int) -> list[Cell]:
        gap = self._model.gaps[row]
        until = "" if gap.last == gap.first else " to the end" if gap.last == OPEN_END else f" to {gap.last}"
        return [Cell(f"{gap.first}{until}"), Cell(str(gap.pid or "all")), Cell(gap.message, theme.YELLOW)]

    def _refill(self) -> None:
        self.table.fill(len(self._investigation.shown))
        self._follow_selection()

    def _follow_selection(self) -> None:
        investigation, shown = self._investigation, self._investigation.shown
        event, resource = investigation.selected_event, investigation.selected_resource
        order = investigation.document.order
        first = order.rows[order.of_resource(resource.index)[:1]].tolist() if resource and not event else []
        target = self._model.row_of(event.id) if event else next(iter(first), None)
        if target is None or not len(shown):
            return
        row = min(bisect_left(shown, target), len(shown) - 1)
        self.table.choose(row if self._event(row) is event else None)
        if self.table.chosen is None:
            self.table.reveal(row)

    def _offer_menu(self, point: QPoint) -> None:
        if (row := self.table.rowAt(point.y())) >= 0:
            event_menu(self, self._investigation, self._event(row)).popup(self.table.viewport().mapToGlobal(point))
