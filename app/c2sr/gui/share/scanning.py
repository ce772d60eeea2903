"""The dialog that searches a file for secrets before it is shared."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QDialog, QWidget

from c2sr.gui import theme
from c2sr.gui.jobs import Jobs
from c2sr.gui.share.hits import HitsTable
from c2sr.gui.share.inputs import SecretsForm
from c2sr.gui.share.work import WorkLine
from c2sr.gui.widgets.forms import PathField, make_default
from c2sr.gui.widgets.labels import Label, button, link, sentence
from c2sr.gui.widgets.panels import column, holding, row
from c2sr.text import count
from c2sr.transform.values import Findings

_SIZE, _SIDE_PIXELS = QSize(1120, 460), 330
_UNSEARCHED = "Choose a file and say what is secret. The file is only read."


class ScanDialog(QDialog):
    def __init__(self, jobs: Jobs, path: str, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Scan a file for secrets")
        self.path, self.form = PathField("Scan a file", "file"), SecretsForm()
        self.path.field.setText(path)
        self.table, self.work = HitsTable(_UNSEARCHED, decides=False), WorkLine(jobs)
        self.scan_button = button("Scan", self._scan, primary=True)
        title = Label("A trace, a packed case, a report or an export", theme.MUTED)
        self._inputs = holding(column(title, self.path, self.form, None, gap=6))
        self._inputs.setFixedWidth(_SIDE_PIXELS)
        buttons = row(None, button("Close", self.reject), self.scan_button, gap=8)
        right = column(self.table, self.work, buttons, grow=self.table, gap=8)
        self.setLayout(row(self._inputs, right, grow=right, margins=(12, 12, 12, 12), gap=14))
        self.resize(_SIZE.boundedTo(self.screen().availableSize() - QSize(20, 60)))
        make_default(self, self.scan_button)
        self.form.failed.connect(self.work.refuse)
        self.form.changed.connect(self._clear)
        self.path.field.textChanged.connect(self._clear)
        self.work.changed.connect(self._enable)
        self.finished.connect(self.work.drop)
        self.finished.connect(self.deleteLater)
        (self.form.literals if path else self.path).setFocus()

    def _enable(self) -> None:
        self._inputs.setEnabled(not self.work.busy)
        self.scan_button.setEnabled(not self.work.busy)

    def _clear(self) -> None:
        """An answer must not stand beside another question."""
        self.table.show_hits([], _UNSEARCHED)
        self.work.state.say("")

    def _scan(self) -> None:
        path, secrets, work = self.path.path, self.form.secrets(), self.work

        def search() -> Findings:
            from c2sr.transform.scans import scan

            return scan(path, secrets, work.tell)

        self._clear()
        if not path:
            work.refuse("choose a file to scan")
        elif not (secrets.literals or secrets.patterns or secrets.rules):
            work.refuse("choose what is secret: literals, patterns or rules")
        else:
            work.start(search, self._show, "Cancelled.")

    def _show(self, found: Findings) -> None:
        self.table.show_hits(found.hits, "No hit in what could be searched")
        said = (
            f"{count(len(found.hits), 'hit')}."
            if found.hits
            else "None of these secrets was found. It may hold others."
        )
        colour = theme.RED if found.hits else theme.YELLOW if found.caveats else theme.TEXT
        self.work.state.say(" ".join([said, *(f"⚠ {sentence(each)}." for each in found.caveats)]), colour)


class ScanOffer(QWidget):
    """A link that stands beside the news of a written file."""

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs, self._path = jobs, ""
        self.dialog: ScanDialog | None = None
        self.link = link("Scan it for secrets…", self._open, "Before you share it")
        self.setLayout(row(self.link))
        self.hide()

    def offer(self, path: str) -> None:
        self._path = path
        self.show()

    def _open(self) -> None:
        self.dialog = ScanDialog(self._jobs, self._path, self)
        self.dialog.open()
