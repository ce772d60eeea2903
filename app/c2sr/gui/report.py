"""The dialog that makes a report: what goes into it, its pages as they will be, and where it is written."""

import os
import threading
from collections.abc import Callable

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QCheckBox, QDialog, QLabel, QLineEdit, QPlainTextEdit, QScrollArea, QWidget

from c2sr.case.case import MAX_TITLE_CHARACTERS
from c2sr.clock import Clock
from c2sr.gui import theme
from c2sr.gui.case.editor import PAUSE_MS
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.leads import LeadsPage
from c2sr.gui.share.scanning import ScanOffer
from c2sr.gui.widgets.forms import PathField, form, make_default, tick
from c2sr.gui.widgets.labels import Label, button, menu_text, sentence
from c2sr.gui.widgets.panels import column, holding, row
from c2sr.report.sections import SECTIONS, Order
from c2sr.saving import refuse_early
from c2sr.text import count

_PAGE_PIXELS, _MAX_PAGES = 660, 30
_PREVIEW_MS = 900
_PDF_LIBRARIES = threading.Lock()  # neither of them may be used by two threads at once


def _scrolling(inner: QWidget) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setWidget(inner)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    return area


def _pictures(pdf: bytes, ratio: float, job: Job) -> tuple[list[QImage], int]:
    import pypdfium2

    with _PDF_LIBRARIES:
        document, found = pypdfium2.PdfDocument(pdf), []
        try:
            for number in range(min(len(document), _MAX_PAGES)):
                job.progress(1)
                page = document[number]
                dots = page.render(scale=ratio * _PAGE_PIXELS / page.get_width(), prefer_bgrx=True)
                found.append(
                    QImage(bytes(dots.buffer), dots.width, dots.height, dots.stride, QImage.Format.Format_RGB32).copy()
                )
                found[-1].setDevicePixelRatio(ratio)
            return found, len(document)
        finally:
            document.close()


class ReportDialog(QDialog):
    def __init__(self, investigation: Investigation, leads: LeadsPage, parent: QWidget) -> None:
        super().__init__(parent)
        self._investigation, self._leads, self._folder = investigation, leads, investigation.case
        self._replaces = ""  # the file that the analyst has been warned of
        self.setWindowTitle("Incident report")
        contents = self._folder.contents
        self.number = QLineEdit(contents.details.number, maxLength=MAX_TITLE_CHARACTERS)
        self.examiner = QLineEdit(contents.details.examiner, maxLength=MAX_TITLE_CHARACTERS)
        self.summary = QPlainTextEdit(contents.details.summary, tabChangesFocus=True)
        self.summary.setPlaceholderText("In your own words. It stands first, as your opinion.")
        self.summary.setFixedHeight(84)
        self.sections = {name: self._tick(title) for name, title in SECTIONS.items()}
        if not any(item.lineage for item in contents.items):
            self.sections["lineage"].hide()
        self.findings = {
            i.number: self._tick(f"Finding {i.number}: {i.title}") for i in contents.items if i.kind == "finding"
        }
        self.figures = {i.number: self._tick(f"Figure {i.number}: {i.heading}") for i in contents.items if i.lineage}
        self.runs = {
            run.number: self._tick(f"Reconstruction {run.number}: {run.best.label if run.best else 'no verdict'}")
            for run in contents.runs
        }
        self.masked = self._tick("Mask secrets")
        self.path = PathField("Export the report", "new file")
        self.path.field.setText(self._free_path())
        self.state, self.preview_state = Label(wrap=True), Label(colour=theme.MUTED, wrap=True)
        self.export_button = button("Export", self._export, "As PDF or HTML, by the file's ending", primary=True)
        self.scan = ScanOffer(investigation.jobs)
        self.pages: list[QLabel] = []
        self._sheets = column(self.preview_state, None, margins=(12, 8, 12, 8), gap=10)
        self._lay_out()
        self._saving = QTimer(self, singleShot=True, interval=PAUSE_MS)
        self._saving.timeout.connect(self._save)
        self._waiting = QTimer(self, singleShot=True, interval=_PREVIEW_MS)
        self._waiting.timeout.connect(self._preview)
        for changed in (self.number.textChanged, self.examiner.textChanged, self.summary.textChanged):
            changed.connect(self._typed)
        self._stored = self._details()
        self._folder.flushes.append(self._save)
        self.finished.connect(self._finish)
        self._preview()

    def _lay_out(self) -> None:
        choices = [Label("Sections", theme.MUTED), *self.sections.values()]
        choices += [Label("From the case", theme.MUTED)] * bool(self.findings or self.figures or self.runs)
        choices += [*self.findings.values(), *self.figures.values(), *self.runs.values()]
        ticks = _scrolling(holding(column(*choices, None, gap=4)))
        fields = form(("Case number", self.number), ("Examiner", self.examiner), ("Summary", self.summary))
        buttons = row(self.scan, None, button("Close", self.reject), self.export_button, gap=8)
        side = holding(column(fields, ticks, self.masked, self.path, self.state, buttons, grow=ticks, gap=10))
        side.setFixedWidth(420)
        preview = _scrolling(holding(self._sheets))
        preview.setAccessibleName("Preview")
        self.setLayout(row(side, preview, grow=preview, margins=(12, 12, 12, 12), gap=12))
        self.resize(QSize(_PAGE_PIXELS + 510, 860).boundedTo(self.screen().availableSize() - QSize(20, 60)))
        make_default(self, self.export_button)

    def _tick(self, text: str) -> QCheckBox:
        box = tick(menu_text(text, 56))
        box.setChecked(True)
        box.toggled.connect(lambda: self._waiting.start())
        return box

    def _free_path(self) -> str:
        path = os.path.abspath(self._investigation.document.path)
        folder = os.path.dirname(path) if os.access(os.path.dirname(path), os.W_OK) else os.path.expanduser("~")
        stem = os.path.join(folder, os.path.basename(path).removesuffix(".c2sr"))
        return next(
            name for n in range(1, 1 << 30) if not os.path.lexists(name := f"{stem}-report{f'-{n}' * (n > 1)}.pdf")
        )

    def _details(self) -> dict[str, str]:
        return {"number": self.number.text(), "examiner": self.examiner.text(), "summary": self.summary.toPlainText()}

    def _typed(self) -> None:
        self._waiting.start()
        if not self._saving.isActive():
            self._saving.start()

    def _save(self) -> None:
        before, self._stored = self._stored, self._details()
        if changes := {name: text for name, text in self._stored.items() if text != before[name]}:
            self._folder.change(lambda case: case.set_details(**changes))

    def _finish(self) -> None:
        self._folder.flushes.remove(self._save)
        self._save()
        for key in (self, self.export_button):
            self._investigation.jobs.drop(key)
        self.deleteLater()

    def _maker(self) -> tuple[Order, Callable[[Job, bool], bytes]]:
        sections = [name for name, box in self.sections.items() if box.isChecked()]
        ticks = self.findings, self.runs, self.figures
        findings, runs, figures = ([n for n, box in each.items() if box.isChecked()] for each in ticks)
        (number, examiner, summary), clock = self._details().values(), Clock(self._investigation.clock.zone)
        shows_secrets = not self.masked.isChecked()
        order = Order(
            sections, findings, runs, number, examiner, summary, clock, shows_secrets, self._leads.rules, figures
        )
        document, case, leads = self._investigation.document, self._folder.case, self._leads.found

        def make(job: Job, is_pdf: bool) -> bytes:
            from c2sr.report import gather, render

            html = render.as_html(gather.Report(document.library, document.traffic, case, order, job.progress, leads))
            with _PDF_LIBRARIES:
                job.progress(1)
                return render.as_pdf(html) if is_pdf else html.encode()

        return order, make

    def _preview(self) -> None:
        make, ratio = self._maker()[1], self.devicePixelRatioF()
        self.preview_state.say("Making the preview…", theme.MUTED)
        self._investigation.jobs.start(
            self,
            lambda job: _pictures(make(job, True), ratio, job),
            lambda found: self._show_pages(*found),
            lambda message: self.preview_state.say(f"{sentence(message)}.", theme.RED),
        )

    def _show_pages(self, pictures: list[QImage], total: int) -> None:
        while len(self.pages) > len(pictures):
            self.pages.pop().deleteLater()
        while len(self.pages) < len(pictures):
            self.pages.append(QLabel(alignment=Qt.AlignmentFlag.AlignHCenter))
            self._sheets.insertWidget(len(self.pages), self.pages[-1])
        for page, picture in zip(self.pages, pictures, strict=True):
            page.setPixmap(QPixmap.fromImage(picture))
        self.preview_state.say(f"The first {len(pictures)} of " * (len(pictures) < total) + count(total, "page"))

    def _export(self) -> None:
        path, (order, make) = self.path.path, self._maker()
        if os.path.lexists(path) and self._replaces != path:
            self._replaces = path
            self.state.say(f"{path} exists. Click Export again to replace it.", theme.YELLOW)
            return
        force, self._replaces = self._replaces == path, ""
        fd, case = self._investigation.document.trace.file.fd, self._folder.case

        def work(job: Job) -> str | None:
            from c2sr.report import render

            is_pdf = render.format_of(path) == "pdf"
            refuse_early(path, force, fd)
            return render.write(make(job, is_pdf), path, force, fd, case, order.show_secrets)

        def end(text: str, colour: theme.Colour) -> None:
            self.export_button.setEnabled(True)
            self.state.say(text, colour)
            self._folder.refresh()

        def written(problem: str | None) -> None:
            end(f"Wrote {path}" + f", but {problem}" * bool(problem), theme.YELLOW if problem else theme.GREEN)
            self.scan.offer(path)

        self._save()
        self.scan.hide()
        self.export_button.setEnabled(False)
        self.state.say("Exporting…", theme.MUTED)
        self._investigation.jobs.start(
            self.export_button,
            work,
            written,
            lambda message: end(f"{sentence(message)}.", theme.RED),
        )
