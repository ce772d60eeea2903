"""The strip that keeps a sweep at hand while the window shows a trace."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QFrame

from c2sr.gui import theme
from c2sr.gui.sweep.results import Place, Results
from c2sr.gui.widgets.labels import ShortLabel, link
from c2sr.gui.widgets.panels import row
from c2sr.sweep.wording import outcome


class Strip(QFrame):
    def __init__(self, results: Results, present: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("notice")
        self._results = results
        self.place: Place | None = None  # that the window shows
        self.results_link = link("◂ Sweep results", present, "Ctrl+Shift+W")
        self.position, self.tally = ShortLabel(), ShortLabel(colour=theme.MUTED)
        steps = {"Previous hit": (-1, False), "Next hit": (1, False), "Next trace": (1, True)}
        self.steps = {link(text, partial(self._go, *step)): step for text, step in steps.items()}
        self.hide_link = link("✕", self.hide, "Hide this. File > Sweep a folder… still has the results")
        parts = self.results_link, self.position, *self.steps, None, self.tally, self.hide_link
        self.setLayout(row(*parts, margins=(6, 1, 6, 1), gap=10))
        self.hide()

    def follow(self, place: Place | None) -> None:
        self.place = place
        if place:
            hit = f"hit {place.hit + 1:,} of {place.trace.hits:,}" if place.hit is not None else outcome(place.trace)
            self.position.say(f"{place.trace.host or self._results.name_of(place.trace)}: {hit}")
        self.position.setVisible(place is not None)
        for each, step in self.steps.items():
            each.setVisible(place is not None)
            each.setEnabled(bool(place and self._results.neighbour(place, *step)))

    def _go(self, step: int, by_trace: bool) -> None:
        if self.place and (place := self._results.neighbour(self.place, step, by_trace)):
            self._results.wanted.emit(place)
