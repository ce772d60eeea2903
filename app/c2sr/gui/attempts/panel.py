"""The attempts of the last run, under the name of the scene that they belong to."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QWidget

from c2sr.gui import theme
from c2sr.gui.attempts import explanations, wording
from c2sr.gui.attempts.adjuster import Adjuster
from c2sr.gui.attempts.compare import CompareView
from c2sr.gui.attempts.deviations import DeviationsView
from c2sr.gui.attempts.projection import ProjectionView
from c2sr.gui.attempts.run import Run, Runner
from c2sr.gui.attempts.table import AttemptTable
from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.labels import Label, ShortLabel, link, tooltip
from c2sr.gui.widgets.panels import Panel, column, holding, row, split
from c2sr.gui.widgets.reader import Reader, Span

_LEAST_PIXELS, _WORKING_PIXELS = 112, 200  # for one consistent attempt, and for anything more
_TWO_LINES, _FOUR_LINES = 34, 60


class AttemptsPanel(Panel):
    def __init__(self, investigation: Investigation, runner: Runner) -> None:
        super().__init__()
        self._investigation, self._runner = investigation, runner
        self._run: Run | None = None
        self._current: set[QWidget | None] = set()  # the pages that show the selected attempt
        self._details: list[Span] = []
        self.adjuster = adjuster = Adjuster(investigation, runner)
        self.table, self.details = AttemptTable(adjuster), Reader()
        self.projection = ProjectionView(investigation, adjuster)
        self.output, self.deviations, self.compare = Reader(), DeviationsView(investigation), CompareView(investigation)
        self.headline, self.subject = Label(), ShortLabel(colour=theme.MUTED)
        self.stop = link("■ Stop", runner.stop, "Esc")
        self.run_adjusted = link("▶ Run adjusted", adjuster.run, f"{explanations.RUN_ADJUSTED} (Ctrl+Return)")
        self.search = link("Search with pins", adjuster.search, explanations.SEARCH_WITH_PINS)
        self.go_back = link("Go back to that scene", self._restore_scene)
        warning = Label("The scene has changed. What follows says nothing about the present one.", theme.YELLOW)
        self.warning = holding(row(warning, self.go_back, None, margins=(10, 3, 0, 0)))
        self._lay_out()
        self._offer_commands()
        runner.started.connect(lambda: self.tabs.setCurrentIndex(0))
        runner.started.connect(lambda: investigation.set_attempt_position(0, None))
        runner.changed.connect(self._show_run)
        runner.moved.connect(partial(investigation.set_attempt_position, running=True))
        adjuster.picked.connect(self._show_attempt)
        adjuster.changed.connect(self._enable)
        investigation.scene_changed.connect(self._follow_scene)
        self.pages.currentChanged.connect(self._show_page)

    def _lay_out(self) -> None:
        self.details.document().setDocumentMargin(2)
        self.details.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)  # a space may hang over
        self.table.setMinimumHeight(44)
        rule = QFrame()
        rule.setObjectName("rule")
        rule.setFixedHeight(1)
        left = column(self.table, rule, row(self.details, margins=(8, 0, 0, 0)))
        left.setStretch(0, 1000)  # the table takes all that it can use
        left.setStretch(2, 1)
        self.add_page("Attempts", split(Qt.Orientation.Horizontal, (holding(left), 560, 1), (self.projection, 560, 1)))
        self.add_page("Output", self.output)
        self.add_page("Deviations", self.deviations)
        self.add_page("Compare", self.compare)
        self.tabs.setTabToolTip(0, tooltip(explanations.TPA))
        self.tabs.setTabToolTip(3, tooltip("The selected attempt's calls beside the recorded ones"))
        self.headline.setFont(theme.font(bold=True))
        self.tools.insertSpacing(1, 16)
        self.tools.insertWidget(2, self.headline)
        self.tools.insertWidget(3, self.subject, 1)
        for each in (self.stop, self.run_adjusted, self.search):
            self.tools.addWidget(each)
        self.body.insertWidget(1, self.warning)

    def _offer_commands(self) -> None:
        adjuster, command, say = self.adjuster, partial(Command, Menu.RECONSTRUCT), explanations
        self._investigation.commands += [
            command(20, "&Adjust the projection", self._adjust, "Ctrl+J", say.CALL_KEYS, lambda: adjuster.timeline),
            command(20, "R&un adjusted", adjuster.run, "Ctrl+Return", say.RUN_ADJUSTED, lambda: adjuster.can_run),
            command(20, "&Pin or unpin the timing call", adjuster.toggle_pin, "", say.PIN, lambda: adjuster.can_pin),
            command(
                20,
                "Search &with pins",
                adjuster.search,
                "Ctrl+Shift+Return",
                say.SEARCH_WITH_PINS,
                lambda: adjuster.can_search,
            ),
            command(20, "Reset the &moves and pins", adjuster.reset, "", say.RESET, lambda: adjuster.can_reset),
            command(25, "&Compare with the recording", self._compare, "Ctrl+D", enabled=lambda: adjuster.attempt),
            command(25, "Next &difference", partial(self._jump, True), "F7", enabled=lambda: adjuster.attempt),
            command(
                25, "Pre&vious difference", partial(self._jump, False), "Shift+F7", enabled=lambda: adjuster.attempt
            ),
        ]

    def _adjust(self) -> None:
        self.tabs.setCurrentIndex(0)
        self.adjuster.pick(self.adjuster.number)
        self.setMinimumHeight(_WORKING_PIXELS)
        self.projection.show()
        self.projection.figure.setFocus()
        self.projection.figure.start_somewhere()

    def _compare(self) -> None:
        self.show_page(self.compare)
        self.compare.table.setFocus()

    def _jump(self, forward: bool) -> None:
        self._compare()
        self.compare.jump(forward)

    def _restore_scene(self) -> None:
        if self._run:
            self._investigation.set_draft(self._run.draft)

    def _follow_scene(self) -> None:
        if self._run and self.table.stale == self._run.is_for(self._investigation.scene):
            self._show_run()

    def _enable(self) -> None:
        self.run_adjusted.setEnabled(self.adjuster.can_run)
        self.search.setEnabled(self.adjuster.can_search)

    def _show_run(self) -> None:
        run = self._run = self._runner.run
        if run is None:
            return
        stale = self.table.stale = not run.is_for(self._investigation.scene)
        text, colour = wording.headline(run)
        self.headline.say(f"Earlier scene: {text}" if stale else text, theme.MUTED if stale else colour)
        self.subject.say(wording.scene_of(run))
        self.warning.setVisible(stale)
        self.stop.setVisible(run.active)
        self.stop.setEnabled(not run.stopping)
        self.table.show_run(run)
        self._share_room()
        self._show_selected()
        if run.active and self.adjuster.follows:
            self.table.scrollToBottom()

    def _show_attempt(self) -> None:
        attempt, self._current = self.adjuster.attempt, set()
        found = len(attempt.deviations) if attempt else 0
        self.retitle(self.deviations, f"Deviations ({found:,})" if found else "Deviations")
        if self._run is self._runner.run:
            self._show_selected()
        self._show_page()

    def _show_selected(self) -> None:
        run, number, attempt = self._run, self.adjuster.number, self.adjuster.attempt
        if run is None:
            return
        if number in self.table.numbers:
            self.table.choose(self.table.numbers.index(number), reveal=self.adjuster.follows or not run.active)
        spans = [
            span._replace(colour=theme.MUTED, behind=None) if self.table.stale else span
            for span in wording.details(run, attempt)
        ]
        if spans != self._details:
            self._details = spans
            self.details.display(spans)
        if not run.active:
            self._investigation.set_attempt_position(number or 0, attempt.reached if attempt else None)

    def _show_page(self) -> None:
        """A page is filled only when it is looked at."""
        page, attempt, run = self.pages.currentWidget(), self.adjuster.attempt, self._runner.run
        comparison = run.comparison(attempt.number) if run and attempt else None
        self._share_room()
        if page in self._current:
            return
        self._current.add(page)
        if page is self.output:
            self.output.empty = wording.NOT_KEPT if attempt else "Select an attempt that has ended"
            self.output.display(wording.output(comparison) if comparison else ())
        elif page is self.deviations:
            self.deviations.show_attempt(attempt)
        elif page is self.compare:
            self.compare.show_attempt(attempt, comparison)

    def _share_room(self) -> None:
        attempts = self._run.attempts if self._run else {}
        is_simple = len(attempts) < 2 and not any(attempt and attempt.cause for attempt in attempts.values())
        in_use = self.pages.currentIndex() > 0 or self.projection.figure.hasFocus()
        self.setMinimumHeight(_LEAST_PIXELS if is_simple and not in_use else _WORKING_PIXELS)
        roomy = max(self.height(), self.minimumHeight()) >= _WORKING_PIXELS
        for part in (self.projection, self.run_adjusted, self.search):
            part.setVisible(roomy)
        self.details.setMinimumHeight(_FOUR_LINES if roomy else _TWO_LINES)
        rows = self.table.verticalHeader().length() + self.table.horizontalHeader().sizeHint().height()
        self.table.setMaximumHeight(max(rows + 10 * (self.table.horizontalScrollBar().maximum() > 0) + 1, 44))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_room()
