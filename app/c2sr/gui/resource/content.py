"""Shows bytes a page at a time, and says which part is on show."""

from PySide6.QtGui import QFontMetrics, QResizeEvent
from PySide6.QtWidgets import QPlainTextEdit

from c2sr.gui import theme
from c2sr.gui.jobs import Jobs
from c2sr.gui.resource import dump
from c2sr.gui.widgets.labels import ShortLabel, sentence
from c2sr.gui.widgets.panels import Panel, row
from c2sr.gui.widgets.reader import Reader
from c2sr.gui.widgets.stepper import Stepper
from c2sr.model.content import Content
from c2sr.text import count

_WIDE_LINE = 80  # characters, with 16 bytes to a line


class ContentPanel(Panel):
    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs, self._content, self._hex_width = jobs, Content(), 0
        self._runs: list[dump.Run] = []
        self.text, self.hex = Reader(fixed_pitch=True), Reader(fixed_pitch=True)
        self.hex.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.add_page("Text", self.text)
        self.add_page("Hex", self.hex)
        self.subject, self.extent = ShortLabel(colour=theme.MUTED), ShortLabel(colour=theme.MUTED)
        self.tools.addWidget(self.subject)
        self.pager = Stepper()
        self.pager.moved.connect(lambda page: self._load(page, choose_tab=False))
        self.body.addWidget(self.pager)
        self.body.addLayout(row(self.extent, margins=(9, 2, 9, 2)))
        self.tabs.currentChanged.connect(self._render)
        self.show_nothing("")

    def show_nothing(self, why: str) -> None:
        self._jobs.drop(self)
        self._runs = []
        self.text.empty = self.hex.empty = sentence(why)
        self.subject.say("")
        self.extent.say("")
        self.pager.offer("Page", 0)
        self._render()

    def show_content(self, subject: str, content: Content, offset: int = 0) -> None:
        self.show_nothing("" if content.size else "Empty")
        self._content = content
        self.subject.say(subject)
        self.pager.offer("Page", -(-content.size // dump.PAGE_BYTES), min(offset, content.size) // dump.PAGE_BYTES)
        self._load(self.pager.index, choose_tab=True)

    def _load(self, page: int, choose_tab: bool) -> None:
        content = self._content

        def loaded(runs: list[dump.Run]) -> None:
            self._runs = runs
            self._describe()
            wanted = self.hex if dump.looks_binary(runs) else self.text
            if choose_tab and wanted is not self.pages.currentWidget():
                self.show_page(wanted)
            else:
                self._render()

        self._jobs.start(self, lambda _: dump.read_page(content, page), loaded, self.show_nothing)

    def _describe(self) -> None:
        runs, size = self._runs, self._content.size
        unknown = sum(run.end - run.start for run in runs if run.data is None)
        lacking = f" ({unknown:,} unknown)" if unknown else ""
        if size > dump.PAGE_BYTES:
            text = f"Bytes {runs[0].start:,}–{runs[-1].end - 1:,}{lacking} of {size:,}"
        else:
            text = count(size, "byte") + lacking
        self.extent.say(text, theme.YELLOW if unknown else theme.MUTED)

    def _fitting_width(self) -> int:
        return 16 if self.width() > QFontMetrics(theme.monospace(-1)).horizontalAdvance("0" * _WIDE_LINE) else 8

    def _render(self) -> None:
        self._hex_width = self._fitting_width()
        on_hex = self.pages.currentWidget() is self.hex
        self.hex.display(dump.as_hex(self._runs, self._hex_width) if on_hex else ())
        self.text.display(() if on_hex else dump.as_text(self._runs))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._fitting_width() != self._hex_width:
            self._render()
