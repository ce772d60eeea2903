"""What the tables of exchanges, versions and zones share: each row stands for an event."""

from collections.abc import Callable

from PySide6.QtCore import QPoint, Qt

from c2sr.clock import Timing
from c2sr.gui import theme
from c2sr.gui.asking import Ask
from c2sr.gui.context import event_menu, questions_menu
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.widgets.table import Cell, Table
from c2sr.model.entities import Event

EDGE_COLOURS = {Edge.BEGIN: theme.BEGIN, Edge.END: theme.END}


def offer_menus(
    table: Table,
    investigation: Investigation,
    event_of: Callable[[int], Event | None],
    ask_of: Callable[[int], Ask | None] = lambda _: None,
) -> None:
    def offer(point: QPoint) -> None:
        if (row := table.rowAt(point.y())) < 0:
            return
        if event := event_of(row):
            event_menu(table, investigation, event, ask=ask_of(row)).popup(table.viewport().mapToGlobal(point))
        elif ask := ask_of(row):
            questions_menu(table, investigation, ask).popup(table.viewport().mapToGlobal(point))

    table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
    table.customContextMenuRequested.connect(offer)
    investigation.scene_changed.connect(table.refresh)
    investigation.clock_changed.connect(table.refresh)


def marked(cell: Cell, investigation: Investigation, holds: Callable[[Event], bool]) -> Cell:
    """Gives way to SBEGIN or SEND, if the row holds one of them."""
    edges = [edge for edge in Edge if (event := investigation.edge(edge)) and holds(event)]
    if len(edges) == 1:
        return Cell(edges[0], theme.ON_COLOUR, EDGE_COLOURS[edges[0]], f"{edges[0]}: {cell.hint or cell.text}")
    return Cell("both", theme.ON_COLOUR, theme.TEXT, f"SBEGIN and SEND: {cell.hint or cell.text}") if edges else cell


def who_and_when(investigation: Investigation, event: Event) -> str:
    clock = investigation.clock
    when = f" at {clock.time_of_day(event.time)} {clock.label(event.time)}" * (clock.timing != Timing.NONE)
    return f"{event.image.name} {event.process.pid or '?'}{when}"


def conversation_of(investigation: Investigation, event: Event) -> int | None:
    """Its number, from the index alone."""
    number = int(investigation.model.columns.conversation[investigation.model.row_of(event.id)])
    return number if number > 0 else None
