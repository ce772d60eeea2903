"""A timing-dependent resource: its zones and their values. Only the rows on screen are worked out, in jobs."""

from bisect import bisect_left
from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from c2sr.clock import Clock
from c2sr.gui import theme
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.resource import rows
from c2sr.gui.resource.content import ContentPanel, Shown
from c2sr.gui.resource.fetch import Fetcher
from c2sr.gui.widgets.panels import column
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.index.zones import Zones
from c2sr.model.content import Content
from c2sr.model.contents import zone_text
from c2sr.model.entities import Event, Resource, Zone
from c2sr.model.summary import describe_event
from c2sr.model.timelines import REALTIME, SECOND
from c2sr.text import count, duration

_SHOWN_BYTES = 32
_BATCH, _KEPT = 128, 2000
_LAST_DATE = 1 << 63
_DELTA = Heading("Δ", 70, "How long after its anchor, the thread's last call on an external resource")


class _Row(NamedTuple):
    zone: Zone
    anchor: str


def _read(zones: Zones, wanted: range, job: Job) -> dict[int, _Row]:
    found = {}
    for number in wanted:
        job.progress()
        found[number] = _Row(zone := zones[number], describe_event(zone.anchor))
    return found


def _value(zone: Zone, clock: Clock | None) -> Cell:
    """With a clock, it is a date."""
    if isinstance(value := zone.value, bytes):
        digits = value[:_SHOWN_BYTES].hex() + "…" * (len(value) > _SHOWN_BYTES)
        return Cell(digits, hint=f"{count(len(value), 'byte')}: {digits}")
    if clock and 0 <= value < _LAST_DATE:
        hint = f"{clock.moment(value)}, or {zone_text(zone)} s since 1970"
        return Cell(f"{clock.date(value)} {clock.time_of_day(value)}", hint=hint)
    return Cell("{}{:,}.{:09d} s".format("−" * (value < 0), *divmod(abs(value), SECOND)))


class ZonesView(QWidget):
    def __init__(self, investigation: Investigation, content: ContentPanel) -> None:
        super().__init__()
        self._investigation, self._jobs, self._content = investigation, investigation.jobs, content
        self._resource: Resource | None = None
        self._zones: Zones | None = None
        self._clock: Clock | None = None
        self._rows: dict[int, _Row] = {}
        self._asked = range(0)
        self.table, self.listing = Table((), self._cells, "No call got a value"), None
        self.fetcher = Fetcher(self._jobs, self.table)
        self.setLayout(column(self.fetcher))
        self.table.picked.connect(lambda row: investigation.select_event(self._event_of(row)))
        rows.offer_menus(self.table, investigation, self._event_of)
        investigation.clock_changed.connect(self._fill)

    def leave(self) -> None:
        self._resource = self._zones = None
        self._rows, self._asked = {}, range(0)
        self._jobs.drop(self)
        self.fetcher.say("")
        self.table.fill(0)

    def show_resource(self, resource: Resource) -> None:
        library = self._investigation.document.library

        def take(zones: Zones) -> None:
            self._zones = zones
            self._fill()

        if resource is not self._resource:
            self._resource = resource
            self.fetcher.fetch(lambda *_: library.zones(resource), take)
        else:
            self._follow_selection()

    def _fill(self) -> None:
        if self._zones is None or self._resource is None:
            return
        self._clock = Clock(self._investigation.clock.zone) if self._resource.name.startswith(REALTIME) else None
        number = Heading("Zone", max(12 + 7 * len(f"TZ{len(self._zones)}"), 54))
        value = Heading(f"Value ({self._clock.name})" if self._clock else "Value")
        self.table.fill(len(self._zones), (number, _DELTA, value))
        self._follow_selection()

    def _event_of(self, row: int) -> Event:
        assert self._zones is not None
        return self._investigation.model.at(int(self._zones.rows[row]))

    def _ask_for(self, row: int) -> None:
        def take(found: dict[int, _Row]) -> None:
            self._rows = (self._rows if len(self._rows) < _KEPT else {}) | found
            self._asked = range(0)
            self.table.refresh()

        if (zones := self._zones) is not None and row not in self._asked:
            first = max(row - _BATCH // 4, 0)
            reach = max(_BATCH, self.table.height() // 10)
            wanted = self._asked = range(first, min(first + reach, len(zones)))
            self._jobs.start(self, lambda job: _read(zones, wanted, job), take, self.fetcher.say)

    def _cells(self, row: int) -> list[Cell]:
        event = self._event_of(row)
        hint = f"TZ{row + 1}: event {event.id}, {rows.who_and_when(self._investigation, event)}"
        name = rows.marked(Cell(f"TZ{row + 1}", theme.PINK, hint=hint), self._investigation, lambda edge: edge is event)
        if row not in self._rows:
            self._ask_for(row)
            return [name, Cell("…", theme.FAINT), Cell("")]
        zone, anchor = self._rows[row]
        return [name, Cell(duration(zone.delta), hint=f"after {anchor}"), _value(zone, self._clock)]

    def _follow_selection(self) -> None:
        zones, event, spot = self._zones, self._investigation.selected_event, self._investigation.selection.spot
        if zones is None:
            return
        event = event if event and event.resource is self._resource else None
        row = bisect_left(zones.rows.data, self._investigation.model.row_of(event.id)) if event else 0
        if row == len(zones) or (event and self._event_of(row) is not event):
            self.table.choose(None)
            self._content.show_nothing("This call got no value")
            return

        def work(_: Job) -> Shown:
            zone = zones[row]
            value = zone.value if isinstance(zone.value, bytes) else zone_text(zone).encode()
            marked = (spot.start, spot.end) if spot else (0, 0)
            return Shown(f"TZ{row + 1}, event {zone.event.id}", Content.of(value), marked)

        self.table.choose(row)
        if row not in self._rows:
            self._ask_for(row)
        self._jobs.start(self._content, work, self._content.show_content, self._content.show_nothing)
