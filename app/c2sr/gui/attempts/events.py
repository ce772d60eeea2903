"""A table whose rows may stand for recorded events: they join the shared selection, and have the shared menu."""

from collections.abc import Callable, Sequence

from PySide6.QtGui import QContextMenuEvent

from c2sr.gui.context import event_menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.table import Cell, Heading, Table


class EventTable(Table):
    def __init__(
        self,
        investigation: Investigation,
        headings: Sequence[Heading],
        cells: Callable[[int], Sequence[Cell]],
        event_id: Callable[[int], int | None],
    ) -> None:
        super().__init__(headings, cells, "")
        self._investigation, self._event_id = investigation, event_id
        self.picked.connect(self.select_event)

    def select_event(self, row: int) -> None:
        if recorded := self._investigation.model.find_event(self._event_id(row)):
            self._investigation.select_event(recorded)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        row = self.rowAt(event.pos().y()) if event.reason() == QContextMenuEvent.Reason.Mouse else self.chosen
        if row is not None and row >= 0 and (recorded := self._investigation.model.find_event(self._event_id(row))):
            event_menu(self, self._investigation, recorded).popup(event.globalPos())
