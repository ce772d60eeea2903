"""A field for ranges of time, which can take the scene's or the visible one."""

from collections.abc import Callable

import numpy as np
from PySide6.QtWidgets import QWidget

from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.timeline.span import TimeSpan
from c2sr.gui.widgets.forms import line
from c2sr.gui.widgets.labels import link, tooltip
from c2sr.gui.widgets.panels import column, row
from c2sr.transform.moments import parse_range
from c2sr.transform.values import Moment

_HINT = (
    "Ranges are parted by spaces. Each end is an event's id, a time such as 2026-03-01T12:00:00Z, "
    "or seconds from the start such as +2.5."
)


class RangesField(QWidget):
    def __init__(self, investigation: Investigation, visible: Callable[[], TimeSpan]) -> None:
        super().__init__()
        self._investigation, self._visible = investigation, visible
        self.field = line("FIRST..LAST FIRST..LAST")
        self.field.setToolTip(tooltip(_HINT))
        self.add_scene = link("Add the scene's", lambda: self.add(self.of_scene()), "From SBEGIN to SEND")
        self.add_visible = link("Add the visible", lambda: self.add(self.in_sight()), "What the timeline shows")
        self.setLayout(column(self.field, row(self.add_scene, self.add_visible, None, gap=2)))
        self.setFocusProxy(self.field)

    def of_scene(self) -> str:
        begin, end = map(self._investigation.edge, Edge)
        return f"{begin.id}..{end.id}" if begin and end else ""

    def in_sight(self) -> str:
        document = self._investigation.document
        first, last = document.ranks_at(np.array(self._visible())).tolist()
        ids = document.columns.id[document.order.rows_of(np.arange(first, last))]
        return f"{ids.min()}..{ids.max()}" if len(ids) else ""

    def add(self, text: str) -> None:
        self.field.setText(" ".join(dict.fromkeys([*self.field.text().split(), *text.split()])))

    def ranges(self) -> list[tuple[Moment, Moment]]:
        """Raises Error."""
        return [parse_range(word) for word in self.field.text().split()]
