"""The page that sweeps a folder. It belongs to the window, so its results outlast the traces that they open."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.jobs import Job, Jobs
from c2sr.gui.sweep.form import SweepForm
from c2sr.gui.sweep.results import Place, Results
from c2sr.gui.sweep.strip import Strip
from c2sr.gui.widgets.forms import thin_bar
from c2sr.gui.widgets.labels import Label, ShortLabel, button, link, sentence
from c2sr.gui.widgets.panels import column, row
from c2sr.index.filter import FilterError
from c2sr.sweep.sweeper import Sweeper
from c2sr.sweep.values import Sweep, Swept
from c2sr.sweep.wording import remarks, tally
from c2sr.text import count

Opener = Callable[[str, int | None, Callable[[], None]], None]  # a path, an event, and what to call once it is shown
_COUNT_MS = 100
_BAR_PIXELS = 220


def _asked(sweeper: Sweeper) -> str:
    question = sweeper.question
    hashes = question.hashes[0] if len(question.hashes) == 1 else count(len(question.hashes), "hash", "hashes")
    return f"{'Leads' if question.is_for_leads else question.filter or hashes}   in   {sweeper.folder}"


class SweepPage(QWidget):
    def __init__(self, jobs: Jobs, open_event: Opener, present: Callable[[], None], leave: Callable[[], None]) -> None:
        super().__init__()
        self._jobs, self._open_event = jobs, open_event
        self._sweeper: Sweeper | None = None  # whose results are on show
        self._job: Job | None = None
        self._was_cut = False
        self.form, self.results = SweepForm(), Results()
        self.strip = Strip(self.results, present)
        title = Label("Sweep a folder")
        title.setFont(theme.font(bold=True, larger=4))
        self.back_link = link("◂ Back", leave, "A sweep goes on meanwhile, and its results stay")
        self.problem, self.remarks = Label(colour=theme.RED, wrap=True), Label(colour=theme.MUTED, wrap=True)
        self.headline, self.asked, self._bar = ShortLabel(), ShortLabel(colour=theme.MUTED, middle=True), thin_bar()
        self.headline.setFont(theme.font(bold=True, larger=1))
        self.asked.setFont(theme.monospace(-1))
        self._bar.setFixedWidth(_BAR_PIXELS)
        self.start_button, self.stop_button = button("Sweep", self.start, primary=True), button("Stop", self._stop)
        state = column(self.headline, self.asked, gap=2)
        controls = row(state, self._bar, self.stop_button, self.start_button, grow=state, gap=10)
        parts = row(title, None, self.back_link), self.form, self.problem, controls, self.results, self.remarks
        self.setLayout(column(*parts, grow=self.results, margins=(12, 8, 12, 6), gap=8))
        self._counting = QTimer(self, singleShot=True, interval=_COUNT_MS)
        self._counting.timeout.connect(self._count)
        self.form.entered.connect(self.start)
        self.results.wanted.connect(self._open)
        self.problem.hide()
        self.remarks.hide()
        self._follow_job(None)

    def follow_window(self, is_shown: bool, path: str | None) -> None:
        """`path` is that of the trace that is open."""
        place = self.strip.place
        self.strip.follow(place if place and place.trace.path == path else None)
        self.strip.setVisible(not is_shown and self._sweeper is not None)
        if is_shown:
            self.results.hits.setFocus() if place else self.form.take_focus()

    def start(self) -> None:
        """The last results stay until the new question has proved usable."""
        if self._job:
            return
        order = self.form.order()

        def work(job: Job) -> FilterError | None:
            try:
                sweeper = order(job.cancel)
            except FilterError as error:
                return error
            job.post(partial(self._begin, sweeper))
            sweeper.run(lambda trace: job.post(partial(self._take, trace)))
            return None

        self.problem.hide()
        self._bar.setRange(0, 0)
        self._follow_job(self._jobs.start(self, work, self._end, self._fail, stopped=self._end))

    def _stop(self) -> None:
        if self._job:
            self._job.cancel.set()

    def _follow_job(self, job: Job | None) -> None:
        self._job = job
        self._bar.setVisible(job is not None)
        self.stop_button.setVisible(job is not None)
        self.start_button.setEnabled(job is None)

    def _begin(self, sweeper: Sweeper) -> None:
        self._sweeper, self._was_cut = sweeper, False
        self.results.clear(sweeper.folder, "Searching…")
        self.strip.follow(None)
        self.asked.say(_asked(sweeper))
        self._bar.setRange(0, sweeper.total)
        self._count()

    def _take(self, trace: Swept) -> None:
        self.results.add(trace)
        if not self._counting.isActive():
            self._counting.start()

    def _count(self) -> None:
        if sweeper := self._sweeper:
            sweep = Sweep.of(self.results.found, sweeper.skipped, sweeper.notes)
            text = "Stopped early. " * self._was_cut + tally(sweep, sweeper.total)
            self.headline.say(text, theme.YELLOW if self._was_cut or sweep.failed or sweep.uncertain else theme.TEXT)
            lines = remarks(sweep, sweeper.folder)
            self.remarks.say(" ".join(f"{line[0].upper()}{line[1:]}." for line in lines))
            self.remarks.setVisible(bool(lines))
            self.strip.tally.say(text)
            self.strip.follow(self.strip.place)
            self._bar.setValue(len(sweep.traces))

    def _end(self, error: FilterError | None = None) -> None:
        self._follow_job(None)
        self._was_cut = bool(self._sweeper and len(self.results.found) < self._sweeper.total)
        self._count()
        if self._sweeper and not self.results.found:
            self.results.clear("", "No trace was searched.")
        elif self.results.found and not self.results.shown:
            self.results.go_to(Place(self.results.found[0], None))
        if error:
            self._fail(str(error))
            self.form.point_at(error.position)

    def _fail(self, message: str) -> None:
        self._end()
        self.problem.say(sentence(message))
        self.problem.show()

    def _open(self, place: Place) -> None:
        sweeper = self._sweeper

        def shown() -> None:
            if sweeper is self._sweeper:
                self.results.go_to(place)
                self.strip.follow(place)

        self._open_event(place.trace.path, place.event, shown)
