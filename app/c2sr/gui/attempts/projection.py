"""The figure and the matrix of one timeline, with the choice of timeline above them and a line of advice below."""

from functools import partial

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu, QWidget

from c2sr.gui import theme
from c2sr.gui.attempts import explanations
from c2sr.gui.attempts.adjuster import Adjuster
from c2sr.gui.attempts.gestures import AdjustableFigure
from c2sr.gui.attempts.matrix import Matrix
from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.labels import Label, ShortLabel, drop_down, link, menu_text, tooltip
from c2sr.gui.widgets.panels import column, row
from c2sr.reconstruct.results import Timeline
from c2sr.reconstruct.wording import left_out
from c2sr.text import count

_LISTED_MOVES = 3
_MATRIX_SHARE = 0.4


def _title(timeline: Timeline) -> str:
    return f"{timeline.resource} after event {timeline.anchor}"


class ProjectionView(QWidget):
    def __init__(self, investigation: Investigation, adjuster: Adjuster) -> None:
        super().__init__()
        self._investigation, self._adjuster = investigation, adjuster
        self.figure, self.matrix = AdjustableFigure(investigation, adjuster), Matrix(adjuster)
        self.chooser = drop_down(
            self._offer, "A timeline is one clock or random source after one anchor. Choose another"
        )
        self.pin = link("Pin", adjuster.toggle_pin, f"{explanations.PIN} (P)")
        self.reset = link("Reset", adjuster.reset, explanations.RESET)
        self.advice, self._caption = ShortLabel(colour=theme.MUTED), Label("distance in ms", theme.FAINT)
        self._caption.setToolTip(tooltip(explanations.DISTANCE, explanations.MATRIX))
        drawing = column(self.figure, self.figure.scroller, grow=self.figure)
        middle = row(drawing, self.matrix, grow=drawing)
        top = row(self.chooser, None, self.pin, self.reset, gap=2)
        bottom = row(self.advice, self._caption, grow=self.advice, margins=(5, 0, 12, 0), gap=12)
        self.setLayout(column(top, middle, bottom, grow=middle, margins=(0, 2, 2, 0)))
        adjuster.changed.connect(self._follow)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.matrix.fit(int(self.width() * _MATRIX_SHARE))

    def _offer(self, menu: QMenu) -> None:
        attempt, shown = self._adjuster.attempt, self._adjuster.timeline
        if attempt is None or shown is None:
            return
        for timeline in attempt.timelines:
            calls, zones = len(timeline.calls) + timeline.calls_left_out, len(timeline.zones) + timeline.zones_left_out
            text = f"{_title(timeline)}: {count(calls, 'call')}, {count(zones, 'zone')}"
            action = menu.addAction(menu_text(text, 120), partial(self._adjuster.look_at, timeline, ""))
            action.setCheckable(True)
            action.setChecked(timeline is shown)
        if attempt.timelines_left_out:
            menu.addAction(f"{attempt.timelines_left_out:,} more lie further from the outcome").setEnabled(False)
        menu.addSeparator()
        menu.addAction(f"Select the anchor, event {shown.anchor}", partial(self._investigation.select_id, shown.anchor))

    def _advice(self, timeline: Timeline) -> tuple[str, theme.Colour]:
        adjuster = self._adjuster
        if adjuster.problem:
            return adjuster.problem, theme.RED
        if moves := [f"t{call.call} → TZ{zone}" for call, zone in adjuster.moves()]:
            more = f" and {len(moves) - _LISTED_MOVES} more" * (len(moves) > _LISTED_MOVES)
            return f"For Run adjusted: {', '.join(moves[:_LISTED_MOVES])}{more}", theme.BLUE
        if adjuster.edits.edges:
            return "The edges that you moved give no call another zone", theme.MUTED
        if pins := len(adjuster.edits.pins):
            return f"{count(pins, 'pin')} for the next search or adjustment", theme.BLUE
        advice = adjuster.ending or "Drag a call to another zone, or a zone's edge."
        return f"{advice} {left_out(timeline)}".rstrip(), theme.MUTED

    def _follow(self) -> None:
        adjuster, timeline, call = self._adjuster, self._adjuster.timeline, self._adjuster.call
        for part in (self.chooser, self.pin, self.matrix, self.advice, self._caption):
            part.setVisible(timeline is not None)
        self.reset.setVisible(timeline is not None or adjuster.can_reset)
        self.reset.setEnabled(adjuster.can_reset)
        self.pin.setEnabled(adjuster.can_pin)
        verb = "Unpin" if call and call.name in adjuster.edits.pins else "Pin"
        self.pin.setText(f"{verb} t{call.call}" if call else verb)
        self.figure.empty = (
            "No clock or random call of this attempt had a choice of zones, so there is nothing to adjust"
            if adjuster.attempt
            else "An attempt's clock and random calls show here once it has ended"
        )
        if timeline:
            self.chooser.setText(f"{menu_text(_title(timeline))} ▾")
            self.advice.say(*self._advice(timeline))
