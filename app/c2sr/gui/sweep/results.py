"""A sweep's traces, and beside them the chosen one's caveats and hits."""

import os
from bisect import bisect_left, insort
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QWidget

from c2sr.gui import theme
from c2sr.gui.leads import COLOURS
from c2sr.gui.widgets.labels import Label, ShortLabel, button, sentence
from c2sr.gui.widgets.panels import column, row, split
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.sweep.values import Swept
from c2sr.sweep.wording import clock_of, outcome, process_of, result_of, when
from c2sr.text import printable

_TRACES = (
    Heading("Host", 130),
    Heading("Trace"),
    Heading("Hits", 62),
    Heading("Searched", 76, fixed_pitch=False),
)
_TIME_PIXELS = 190
_EVENT, _TIME = Heading("Event", 62), Heading("Time (UTC)", _TIME_PIXELS)
_EVENTS = (
    *(_EVENT, _TIME, Heading("Process", 116), Heading("Call", 80), Heading("Result", 64)),
    *(Heading("Resource", is_path=True), Heading("Summary", share=1.3)),
)
_LEADS = (
    *(_EVENT, _TIME, Heading("Rank", 66, fixed_pitch=False)),
    *(Heading("Lead", fixed_pitch=False, share=0.72), Heading("Why", fixed_pitch=False)),
)
_CAVEAT_CHARACTERS = 900


class Place(NamedTuple):
    trace: Swept
    hit: int | None  # among those listed

    @property
    def event(self) -> int | None:
        if self.hit is None:
            return None
        return self.trace.events[self.hit].id if self.trace.events else self.trace.leads[self.hit].event


def listed(trace: Swept) -> int:
    return len(trace.events) + len(trace.leads)


def _order(trace: Swept) -> tuple[bool, bool, bool, str]:
    """Hits first, then whatever leaves a doubt."""
    return not trace.hits, not trace.error, not (trace.hits or trace.caveats), trace.path


def _panel(*parts: QWidget, grow: QWidget) -> QFrame:
    frame = QFrame()
    frame.setObjectName("panel")
    frame.setLayout(column(*parts, grow=grow, margins=(1, 3, 1, 3)))
    return frame


class Results(QWidget):
    wanted = Signal(object)  # a Place

    def __init__(self) -> None:
        super().__init__()
        self.found: list[Swept] = []
        self.shown: Swept | None = None
        self._folder = ""
        self.traces, self.hits = Table(_TRACES, self._trace_cells, ""), Table(_EVENTS, self._hit_cells, "")
        self.title, self.caveats = ShortLabel(middle=True), Label(wrap=True)
        self.title.setFont(theme.font(bold=True))
        self.caveats.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.open_button = button("Open", self._open, "The trace, at the chosen hit. A double-click does the same")
        self._head = QWidget()
        heading = row(self.title, self.open_button, grow=self.title)
        self._head.setLayout(column(heading, self.caveats, margins=(8, 3, 6, 6), gap=4))
        panels = _panel(self.traces, grow=self.traces), _panel(self._head, self.hits, grow=self.hits)
        self.setLayout(column(split(Qt.Orientation.Horizontal, (panels[0], 460, 1), (panels[1], 900, 2))))
        self.traces.picked.connect(lambda at: self._show(self.found[at]))
        self.traces.activated.connect(self._open)
        self.hits.activated.connect(self._open)
        self.clear("", "No sweep has run yet.")

    def clear(self, folder: str, empty: str) -> None:
        self.found, self._folder, self.traces.empty = [], folder, empty
        self.traces.fill(0)
        self._show(None)

    def add(self, trace: Swept) -> None:
        insort(self.found, trace, key=_order)
        self.traces.grow(len(self.found))
        self.traces.refresh()
        if self.shown:
            self.traces.choose(self._row_of(self.shown), reveal=False)
        elif trace.hits:
            self.go_to(Place(trace, None))

    def go_to(self, place: Place) -> None:
        self.traces.choose(self._row_of(place.trace))
        self._show(place.trace)
        self.hits.choose(place.hit)

    def neighbour(self, place: Place, step: int, by_trace: bool) -> Place | None:
        """The next listed hit, or with a step of -1 the one before."""
        if not by_trace and place.hit is not None and 0 <= place.hit + step < listed(place.trace):
            return Place(place.trace, place.hit + step)
        at = self._row_of(place.trace) + step
        if not 0 <= at < len(self.found) or not listed(other := self.found[at]):
            return None
        return Place(other, 0 if by_trace or step > 0 else listed(other) - 1)

    def name_of(self, trace: Swept) -> str:
        return os.path.relpath(trace.path, self._folder)

    def _row_of(self, trace: Swept) -> int:
        return bisect_left(self.found, _order(trace), key=_order)

    def _show(self, trace: Swept | None) -> None:
        if trace is self.shown and trace:
            return
        self.shown = trace
        self._head.setVisible(trace is not None)
        self.hits.empty = ""
        if trace is None:
            self.hits.fill(0, _EVENTS)
            return
        time = Heading(f"Time ({clock_of(trace).name})", _TIME_PIXELS)
        self.hits.fill(listed(trace), (_EVENT, time, *(_LEADS if trace.leads else _EVENTS)[2:]))
        self.hits.empty = (
            "" if trace.error else "Nothing was found in what could be searched." if trace.caveats else "No hit."
        )
        self.title.say(f"{self.name_of(trace)}{f' (host {trace.host})' * bool(trace.host)}: {outcome(trace)}")
        doubts = ". ".join(map(sentence, [trace.error] if trace.error else trace.caveats))
        self.caveats.say(printable(f"{doubts}.", _CAVEAT_CHARACTERS), theme.RED if trace.error else theme.YELLOW)
        self.caveats.setVisible(bool(doubts))
        self.open_button.setEnabled(bool(trace.host or not trace.error))

    def _open(self) -> None:
        if (trace := self.shown) and self.open_button.isEnabled():
            self.wanted.emit(Place(trace, (self.hits.chosen or 0) if listed(trace) else None))

    def _trace_cells(self, at: int) -> list[Cell]:
        trace = self.found[at]
        searched = Cell("in full", theme.MUTED)
        if trace.error:
            searched = Cell("failed", theme.RED, hint=trace.error)
        elif trace.caveats:
            searched = Cell("partly", theme.YELLOW, hint="; ".join(trace.caveats))
        ink = theme.TEXT if trace.hits else theme.MUTED
        return [
            Cell(trace.host, ink) if trace.host else Cell("unknown", theme.FAINT, is_prose=True),
            Cell(self.name_of(trace), ink, hint=trace.path),
            Cell("?" if trace.hits is None else f"{trace.hits:,}", ink),
            searched,
        ]

    def _hit_cells(self, at: int) -> list[Cell]:
        assert self.shown
        if self.shown.leads:
            lead = self.shown.leads[at]
            return [
                *(Cell(str(lead.event), theme.BLUE), Cell(when(self.shown, lead.time_ns), theme.MUTED)),
                Cell(lead.rank, theme.ON_COLOUR, badge=COLOURS[lead.rank]),
                *(Cell(lead.title, hint=lead.meaning), Cell(lead.short_reason, hint=lead.reason)),
            ]
        event = self.shown.events[at]
        return [
            *(Cell(str(event.id), theme.BLUE), Cell(when(self.shown, event.time_ns, event.logged_ns), theme.MUTED)),
            *(Cell(process_of(event)), Cell(event.call)),
            Cell(result_of(event), theme.RED if event.error else theme.TEXT),
            *(Cell(event.resource or ""), Cell(event.summary)),
        ]
