"""A timing-dependent resource: its zones and their values."""

from bisect import bisect_left

import numpy as np
from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.investigation import Investigation
from c2sr.gui.resource.content import ContentPanel
from c2sr.gui.widgets.panels import column
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.index.zones import Zones
from c2sr.model.content import Content
from c2sr.model.contents import zone_text
from c2sr.model.entities import Event, Resource
from c2sr.model.summary import describe_event
from c2sr.text import duration

_SHOWN_BYTES = 32
_HEADINGS = (
    Heading("Zone", 58),
    Heading("Δ", 76, "How long after its anchor, the thread's last call on an external resource"),
    Heading("Value"),
)


class ZonesView(QWidget):
    def __init__(self, investigation: Investigation, content: ContentPanel) -> None:
        super().__init__()
        self._content = content
        self._document, self._zones = investigation.document, Zones(investigation.model, np.zeros(0, np.int32))
        self._resource: Resource | None = None
        self.table = Table(_HEADINGS, self._cells, "No call got a value")
        self.table.picked.connect(lambda row: investigation.select_event(self._zones[row].event))
        self.setLayout(column(self.table))

    def _cells(self, row: int) -> list[Cell]:
        zone = self._zones[row]
        value = zone_text(zone)
        return [
            Cell(f"TZ{row + 1}", theme.PINK, hint=describe_event(zone.event)),
            Cell(duration(zone.delta), hint=f"after {describe_event(zone.anchor)}"),
            Cell(value[: 2 * _SHOWN_BYTES] + "…" * (len(value) > 2 * _SHOWN_BYTES)),
        ]

    def show_resource(self, resource: Resource, event: Event | None) -> None:
        if resource is not self._resource:
            self._resource, self._zones = resource, self._document.library.zones(resource)
            self.table.fill(len(self._zones))
        row = bisect_left(self._zones.rows.data, self._document.row_of(event.id)) if event else 0
        if row == len(self._zones) or (event and self._zones[row].event is not event):
            self.table.choose(None)
            self._content.show_nothing("This call got no value")
            return
        self.table.choose(row)
        zone = self._zones[row]
        value = zone.value if isinstance(zone.value, bytes) else zone_text(zone).encode()
        self._content.show_content(f"TZ{row + 1}, event {zone.event.id}", Content.of(value))
