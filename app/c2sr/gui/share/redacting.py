"""The dialog that redacts: what is secret, every hit, and the copy without them."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QComboBox, QDialog, QWidget

from c2sr.errors import Error
from c2sr.gui import theme
from c2sr.gui.investigation import Investigation
from c2sr.gui.share.hits import HitsTable
from c2sr.gui.share.inputs import LinesField, SecretsForm
from c2sr.gui.share.output import Output
from c2sr.gui.share.ranges import RangesField
from c2sr.gui.timeline.span import TimeSpan
from c2sr.gui.widgets.forms import make_default, tick
from c2sr.gui.widgets.labels import Label, ShortLabel, button, link, sentence, tooltip
from c2sr.gui.widgets.panels import column, holding, row
from c2sr.text import count
from c2sr.transform.values import Secrets

if TYPE_CHECKING:
    from c2sr.transform.redaction import Redaction

_SIZE, _SIDE_PIXELS = QSize(1180, 600), 330
_FOLLOWED = {
    "influence": "Copied, encoded or computed",
    "decode": "Copied or encoded",
    "copy": "Copied as they are",
    "none": "Not at all",
}
_UNSEARCHED = "Say what is secret, then Find. Every hit is listed here before anything is written."
_STAND_IN_HINT = "Random text of the same length, where that can be, so that the scene may still reconstruct as altered"


class RedactDialog(QDialog):
    """It is not modal, so that a hit can be looked at in the window."""

    def __init__(self, investigation: Investigation, visible: Callable[[], TimeSpan], parent: QWidget) -> None:
        super().__init__(parent)
        self._investigation = investigation
        self._found: tuple[Secrets, Redaction] | None = None
        self.setWindowTitle("Redact")
        self.form, self.ranges = SecretsForm(), RangesField(investigation, visible)
        self.resources = LinesField("Resources", "A name on each line", 1)
        self.linkage = QComboBox()
        for name, text in _FOLLOWED.items():
            self.linkage.addItem(text, name)
        self.find_button = button("Find", self._find, "List every hit")
        self.table = HitsTable(_UNSEARCHED, decides=True)
        self.tally, self.caveats = ShortLabel(colour=theme.MUTED), Label(colour=theme.YELLOW, wrap=True)
        self.keep = link("Keep the selected", lambda: self.table.decide(self.table.selected(), True), "Ctrl+A for all")
        self.drop = link("Redact the selected", lambda: self.table.decide(self.table.selected(), False))
        self.stand_in, self.output = tick("Put &stand-ins in their place"), Output(investigation, "redacted")
        self.stand_in.setToolTip(tooltip(_STAND_IN_HINT))
        self.write_button = button("Write", self._write, "It is searched again, and reconstructed", primary=True)
        self._lay_out()
        self.form.failed.connect(self.output.work.refuse)
        self.table.picked.connect(self._go)
        for changed in (
            *(self.form.changed, self.resources.textChanged, self.ranges.field.textChanged),
            *(self.linkage.currentIndexChanged, self.table.decided, self.output.work.changed),
        ):
            changed.connect(self._refresh)
        self.finished.connect(self.output.work.drop)
        self.finished.connect(self.deleteLater)
        self.form.literals.setFocus()
        self._refresh()

    def _lay_out(self) -> None:
        selected = link("Add the selected", self._add_selected, "The resource that is selected in the window")
        self._inputs = holding(
            column(
                self.form,
                row(Label("Whole resources", theme.MUTED), None, selected),
                self.resources,
                Label("All content in ranges of time", theme.MUTED),
                self.ranges,
                row(Label("Follow copies", theme.MUTED), self.linkage, grow=self.linkage),
                None,
                row(None, self.find_button),
                gap=5,
            )
        )
        self._inputs.setFixedWidth(_SIDE_PIXELS)
        tools = row(self.tally, self.keep, self.drop, grow=self.tally)
        self._choices = holding(column(self.table, tools, grow=self.table, gap=4))
        ending = button("Close", self.reject), self.write_button
        buttons = row(self.stand_in, None, self.output.open_button, *ending, gap=8)
        right = column(self._choices, self.caveats, self.output, buttons, grow=self._choices, gap=6)
        self.setLayout(row(self._inputs, right, grow=right, margins=(12, 12, 12, 12), gap=14))
        self.resize(_SIZE.boundedTo(self.screen().availableSize() - QSize(20, 60)))
        make_default(self, self.find_button)

    def _add_selected(self) -> None:
        if resource := self._investigation.selected_resource:
            self.resources.appendPlainText(resource.name)

    def _secrets(self) -> Secrets:
        resources, ranges = self.resources.lines(), self.ranges.ranges()
        return replace(self.form.secrets(), resources=resources, ranges=ranges, linkage=self.linkage.currentData())

    def _is_current(self) -> bool:
        try:
            return self._found is not None and self._found[0] == self._secrets()
        except Error:
            return False

    def _refresh(self) -> None:
        is_idle, hits, kept = not self.output.work.busy, len(self.table.hits), len(self.table.kept)
        for widget in (self._inputs, self._choices, self.stand_in, self.output.path):
            widget.setEnabled(is_idle)
        self.write_button.setEnabled(is_idle and self._is_current())
        self.keep.setVisible(hits > 0)
        self.drop.setVisible(hits > 0)
        self.caveats.setVisible(bool(self.caveats.text()))
        if self._found and not self._is_current():
            self.tally.say("These hits are of an earlier search: Find again.", theme.YELLOW)
        else:
            text = f"{count(hits, 'hit')}: {hits - kept:,} to redact, {kept:,} to keep" * bool(self._found)
            self.tally.say(text, theme.YELLOW if kept else theme.MUTED)

    def _find(self) -> None:
        document, work = self._investigation.document, self.output.work
        try:
            secrets = self._secrets()
        except Error as error:
            work.refuse(str(error))
            return

        def search() -> "Redaction":
            from c2sr.transform.redaction import Redaction

            return Redaction(document.library, document.traffic, secrets, work.tell)

        def show(redaction: "Redaction") -> None:
            self._found = secrets, redaction
            self.caveats.say(" ".join(f"⚠ {sentence(each)}." for each in redaction.findings.caveats))
            self.table.show_hits(redaction.findings.hits, "No hit in what could be searched")

        self._found = None
        self.caveats.say("")
        self.output.forget()
        self.table.show_hits([], _UNSEARCHED)
        work.start(search, show, "Cancelled.")

    def _go(self, at: int) -> None:
        hit, investigation = self.table.hits[at], self._investigation
        resource = investigation.model.find_resource(hit.resource) if hit.resource else None
        if event := investigation.model.find_event(hit.event):
            investigation.select_event(event, resource)
        elif resource:
            investigation.select_resource(resource)

    def _write(self) -> None:
        if self._found:
            redaction, keep, stand_in = self._found[1], sorted(self.table.kept), self.stand_in.isChecked()
            self.output.write(lambda path, force: redaction.write(path, force, keep, stand_in))
