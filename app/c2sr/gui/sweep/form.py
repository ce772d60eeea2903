"""Where a sweep is asked for."""

from collections.abc import Callable
from functools import partial
from threading import Event

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSpinBox, QStackedWidget, QWidget

from c2sr.gui import settings, theme
from c2sr.gui.widgets.forms import PathField, choice, form, line
from c2sr.gui.widgets.labels import Label, tooltip
from c2sr.gui.widgets.panels import row
from c2sr.index.fields import FIELDS
from c2sr.sweep.asking import ask
from c2sr.sweep.sweeper import Sweeper, default_jobs
from c2sr.sweep.values import DEFAULT_LIMIT, DEFAULT_SECONDS, MAX_JOBS, MAX_SECONDS

_FOLDER = "sweep-folder"
_MOST_HITS, _MOST_CHARACTERS = 100_000, 10_000_000


def _number(value: int, most: int, name: str) -> QSpinBox:
    field = QSpinBox(minimum=1, maximum=most, value=value)
    field.setAccessibleName(name)
    return field


class SweepForm(QWidget):
    entered = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.folder = PathField("The folder to sweep", "folder", "The traces in it, and in the folders below it")
        self.folder.field.setText(settings.recall(_FOLDER, ""))
        self.filter = line('Such as  dns.name == "evil.test" or decoded contains "/gate.php"')
        self.filter.setToolTip(tooltip(*(f"{name}: {field.help}" for name, field in FIELDS.items())))
        self.hashes = line("One SHA-256 or many: of files, programs or transfers")
        self.hashes.setMaxLength(_MOST_CHARACTERS)  # Qt would silently cut a long list
        self.rules = PathField("Rules for leads", "file", "Optional: a further file of rules")
        self.by_filter, self.by_hash, self.by_leads = choice("A filter"), choice("Hashes"), choice("Leads")
        self._questions = QStackedWidget()
        for each, field in ((self.by_filter, self.filter), (self.by_hash, self.hashes), (self.by_leads, self.rules)):
            self._questions.addWidget(field)
            each.toggled.connect(partial(self._show_field, field))
            each.clicked.connect(lambda _=False, field=field: field.setFocus())
        self._questions.setFixedHeight(self.rules.sizeHint().height())
        self.by_filter.setChecked(True)
        self.limit = _number(DEFAULT_LIMIT, _MOST_HITS, "Hits listed of each trace")
        self.seconds = _number(DEFAULT_SECONDS, MAX_SECONDS, "Seconds for each trace")
        self.jobs = _number(default_jobs(), MAX_JOBS, "Local processes")
        self.scheduler = line("Optional: a Dask scheduler, as tcp://HOST:8786")
        self.scheduler.textChanged.connect(lambda text: self.jobs.setDisabled(bool(text.strip())))
        muted = partial(Label, colour=theme.MUTED)
        limits = self.limit, muted("hits listed, within"), self.seconds, muted("seconds")
        means = self.jobs, muted("local processes, or on"), self.scheduler
        choices = self.by_filter, self.by_hash, self.by_leads
        self.setLayout(
            form(
                ("Folder", self.folder),
                ("Look for", row(*choices, self._questions, grow=self._questions, gap=12)),
                ("Each trace", row(row(*limits, margins=(0, 0, 24, 0)), muted("Run in"), *means, grow=self.scheduler)),
            )
        )
        for text in (self.folder.field, self.filter, self.hashes, self.rules.field, self.scheduler):
            text.returnPressed.connect(self.entered)

    def _show_field(self, field: QWidget, is_chosen: bool) -> None:
        if is_chosen:
            self._questions.setCurrentWidget(field)

    def take_focus(self) -> None:
        ((self.folder.path and self._questions.currentWidget()) or self.folder).setFocus()

    def order(self) -> Callable[[Event], Sweeper]:
        """What the fields say now. A job calls it with its `cancel`, since it reads files, and it may raise Error."""
        settings.remember(_FOLDER, self.folder.field.text())
        folder, scheduler, leads = self.folder.path, self.scheduler.text().strip() or None, self.by_leads.isChecked()
        question = partial(
            ask,
            self.filter.text() if self.by_filter.isChecked() else None,
            self.hashes.text() if self.by_hash.isChecked() else (),
            leads,
            [self.rules.path] if leads and self.rules.path else [],
            self.limit.value(),
            self.seconds.value(),
        )
        jobs = None if scheduler else self.jobs.value()
        return lambda cancel: Sweeper(folder, question(), jobs, scheduler, cancel)

    def point_at(self, position: int) -> None:
        """In the filter. Qt counts in UTF-16."""
        before, word = self.filter.text()[:position], self.filter.text()[position:].partition(" ")[0]
        start, size = (len(text.encode("utf-16-le", "surrogatepass")) // 2 for text in (before, word))
        self.filter.setFocus()
        self.filter.setSelection(start, size) if size else self.filter.setCursorPosition(start)
