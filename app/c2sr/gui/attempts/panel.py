"""The attempts of the last run, under the name of the scene that they belong to."""

from PySide6.QtCore import Qt

from c2sr.gui import theme
from c2sr.gui.attempts import wording
from c2sr.gui.attempts.run import Run, Runner
from c2sr.gui.attempts.table import AttemptTable
from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.labels import Label, ShortLabel, link
from c2sr.gui.widgets.panels import Panel, holding, row, split
from c2sr.gui.widgets.reader import Reader

_OUTPUT_BYTES = 32_000
_FINDINGS = 300


class AttemptsPanel(Panel):
    def __init__(self, investigation: Investigation, runner: Runner) -> None:
        super().__init__()
        self._investigation, self._runner = investigation, runner
        self._run: Run | None = None
        self._picked: int | None = None  # the attempt that the analyst chose, which new rows must not displace
        self.table, self.details = AttemptTable(), Reader()
        self.output = Reader("The output is shown once there is a verdict")
        self.deviations = Reader("Select an attempt that has ended")
        self.add_page("Attempts", split(Qt.Orientation.Horizontal, (self.table, 620, 1), (self.details, 490, 1)))
        self.add_page("Output", self.output)
        self.add_page("Deviations", self.deviations)
        self.headline, self.subject = Label(), ShortLabel(colour=theme.MUTED)
        self.headline.setFont(theme.font(bold=True))
        self.stop = link("■ Stop", runner.stop, "Esc")
        self.tools.insertSpacing(1, 16)
        self.tools.insertWidget(2, self.headline)
        self.tools.insertWidget(3, self.subject, 1)
        self.tools.addWidget(self.stop)
        self.go_back = link("Go back to that scene", self._restore_scene)
        warning = Label("The scene has changed. What follows says nothing about the present one.", theme.YELLOW)
        self.warning = holding(row(warning, self.go_back, None, margins=(10, 3, 0, 0)))
        self.body.insertWidget(1, self.warning)
        self.table.picked.connect(self._pick)
        runner.changed.connect(self._show_run)
        investigation.scene_changed.connect(self._follow_scene)

    def _restore_scene(self) -> None:
        if self._run:
            self._investigation.set_draft(self._run.draft)

    def _follow_scene(self) -> None:
        if self._run and self.table.stale == self._run.is_for(self._investigation.scene):
            self._show_run()

    def _pick(self, row: int) -> None:
        self._picked = self.table.numbers[row]
        self._show_attempt(self._picked)

    def _show_run(self) -> None:
        run = self._runner.run
        if run is None:
            return
        if run is not self._run:
            self._run, self._picked = run, None
            self.tabs.setCurrentIndex(0)
        stale = self.table.stale = not run.is_for(self._investigation.scene)
        text, colour = wording.headline(run)
        self.headline.say(f"Earlier scene: {text}" if stale else text, theme.MUTED if stale else colour)
        self.subject.say(wording.scene_of(run))
        self.warning.setVisible(stale)
        self.stop.setVisible(run.active)
        self.stop.setEnabled(not run.stopping)
        self.output.display(wording.output(run, _OUTPUT_BYTES))
        self.table.show_run(run)
        latest = max((number for number, attempt in run.attempts.items() if attempt), default=None)
        number = self._picked or (run.result.deciding.number if run.result else latest)
        if number in run.attempts:
            self.table.choose(self.table.numbers.index(number), reveal=self._picked is None)
        if run.active and self._picked is None:
            self.table.scrollToBottom()
        self._show_attempt(number)

    def _show_attempt(self, number: int | None) -> None:
        assert self._run is not None
        attempt = None if number is None else self._run.attempts.get(number)
        spans = wording.details(self._run, attempt)
        self.details.display(span._replace(colour=theme.MUTED) if self.table.stale else span for span in spans)
        self.deviations.display(wording.findings(attempt, _FINDINGS) if attempt else ())
        found = len(attempt.deviations) if attempt else 0
        deciding = self._run.result is not None and self._run.result.deciding.number == number
        whose = "" if deciding or not found else f" of attempt {number}"
        self.retitle(self.deviations, f"Deviations{whose} ({found:,})" if found else "Deviations")
