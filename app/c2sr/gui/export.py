"""The dialog that writes the trace, the filter's events or the scene in another tool's format."""

import os
from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QGridLayout, QLayout, QWidget

from c2sr.export.formats import FORMATS, Export, headline
from c2sr.export.scope import Scope
from c2sr.gui import theme
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.share.scanning import ScanOffer
from c2sr.gui.share.work import WorkLine
from c2sr.gui.widgets.forms import PathField, choice, form, make_default, tick
from c2sr.gui.widgets.labels import Label, ShortLabel, button, sentence
from c2sr.gui.widgets.panels import column, holding, row
from c2sr.gui.widgets.reader import Reader, Span
from c2sr.text import count, printable

_WIDTH, _RESULT_PIXELS, _CHOICE_PIXELS = 720, 110, 170


def _choices(title: str, rows: Sequence[tuple[QWidget, QWidget]]) -> QWidget:
    grid = QGridLayout()
    grid.setContentsMargins(0, 0, 0, 0)
    grid.setVerticalSpacing(4)
    grid.setColumnMinimumWidth(0, _CHOICE_PIXELS)
    grid.setColumnStretch(1, 1)
    for at, (own, about) in enumerate(rows):
        grid.addWidget(own, at, 0)
        grid.addWidget(about, at, 1)
    return holding(column(Label(title, theme.MUTED), grid, gap=4))


class ExportDialog(QDialog):
    def __init__(self, investigation: Investigation, rules: Sequence[str], parent: QWidget) -> None:
        super().__init__(parent)
        self._investigation, self._rules = investigation, rules
        self._replaces = ""  # the path that the analyst has been warned of
        self._suggested = self._ending = ""
        self.made: Export | None = None
        self.setWindowTitle("Export")
        self.formats = {name: choice(each.title) for name, each in FORMATS.items()}
        self.of_trace, self.of_filter = choice("The &whole trace"), choice("The current &filter")
        self.of_scene, self.keys = (
            choice("The current &scene"),
            tick("With the &keys of TLS, so that Wireshark decrypts"),
        )
        self.keys.setChecked(True)
        self.secrets = Label(colour=theme.MUTED, wrap=True)
        self.path, self.work = PathField("Export", "new file"), WorkLine(investigation.jobs)
        self.outcome, self.scan = Reader(), ScanOffer(investigation.jobs)
        self.outcome.setAccessibleName("Result")
        self.outcome.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.outcome.setFixedHeight(_RESULT_PIXELS)
        self.export_button = button("Export", self._export, primary=True)
        self._scopes = {self.of_trace: Scope()}
        self._lay_out(self._offer_scopes())
        for each in self.formats.values():
            each.toggled.connect(self._follow_format)
        for box in (*self._scopes, self.keys):
            box.toggled.connect(self._forget)
        (self.of_filter if self.of_filter.isEnabled() else self.of_trace).setChecked(True)
        self.formats["csv"].setChecked(True)
        self.formats["csv"].setFocus()
        self.work.changed.connect(self._enable)
        self.finished.connect(self.work.drop)
        self.finished.connect(self.deleteLater)

    def _offer_scopes(self) -> list[tuple[QWidget, QWidget]]:
        own = self._investigation
        begin, end = own.edge(Edge.BEGIN), own.edge(Edge.END)
        of_filter, of_scene = "There is none", "There is none"
        if text := own.filter_text.strip():
            of_filter = f"{count(len(own.shown), 'event')}: {printable(text)}"
            self._scopes |= {self.of_filter: Scope(text)} if len(own.shown) else {}
        if begin and end and begin.id <= end.id:
            of_scene = f"All events from {begin.id} to {end.id}"
            self._scopes[self.of_scene] = Scope(None, begin.id, end.id)
        abouts = {self.of_trace: count(len(own.model.events), "event"), self.of_filter: of_filter}
        for each in (self.of_filter, self.of_scene):
            each.setEnabled(each in self._scopes)
        return [(each, ShortLabel(about, theme.MUTED)) for each, about in (abouts | {self.of_scene: of_scene}).items()]

    def _lay_out(self, scopes: list[tuple[QWidget, QWidget]]) -> None:
        formats = [(self.formats[name], ShortLabel(each.about, theme.MUTED)) for name, each in FORMATS.items()]
        parts = _choices("Format", formats), _choices("Events", scopes), self.keys, form(("Write to", self.path))
        self._inputs = holding(column(*parts, gap=12))
        for widget in (self._inputs, self.secrets, self.work, self.outcome):
            widget.setFixedWidth(_WIDTH)
        buttons = row(self.scan, None, button("Close", self.reject), self.export_button, gap=8)
        layout = column(self._inputs, self.secrets, self.work, self.outcome, buttons, margins=(14, 12, 14, 12), gap=10)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        self.setLayout(layout)
        make_default(self, self.export_button)

    @property
    def _format(self) -> str:
        return next(name for name, each in self.formats.items() if each.isChecked())

    def _free_path(self, ending: str) -> str:
        path = os.path.abspath(self._investigation.document.path)
        folder = os.path.dirname(path) if os.access(os.path.dirname(path), os.W_OK) else os.path.expanduser("~")
        stem = os.path.join(folder, f"{os.path.basename(path).removesuffix('.c2sr')}-{'export' if ending else 'files'}")
        return next(own for n in range(1, 1 << 30) if not os.path.lexists(own := f"{stem}{f'-{n}' * (n > 1)}{ending}"))

    def _follow_format(self, is_checked: bool) -> None:
        """A name that the analyst gave stays, with the new ending in place of the old."""
        if not is_checked:
            return
        chosen, typed = FORMATS[self._format], self.path.field.text()
        if typed in ("", self._suggested):
            self.path.field.setText(suggested := self._free_path(chosen.ending))
            self._suggested = suggested
        elif typed.endswith(self._ending):
            self.path.field.setText(typed.removesuffix(self._ending).rstrip("/") + chosen.ending)
        self._ending = chosen.ending
        self.keys.setEnabled(self._format == "pcapng")
        self.secrets.say(f"No secret is masked. It can hold {chosen.secrets}.")
        self._forget()

    def _forget(self) -> None:
        """An answer must not stand beside another question."""
        self.made, self._replaces = None, ""
        self.work.state.say("")
        self.outcome.hide()
        self.scan.hide()

    def _enable(self) -> None:
        for widget in (self._inputs, self.export_button):
            widget.setEnabled(not self.work.busy)
        if not self.work.busy:
            self.export_button.setFocus()

    def _export(self) -> None:
        path, name, force = self.path.path, self._format, self._replaces == self.path.path
        scope = next(scope for each, scope in self._scopes.items() if each.isChecked())
        keys, rules = self.keys.isChecked() or name != "pcapng", self._rules if name == "stix" else ()
        document, case, tell = self._investigation.document, self._investigation.case.case, self.work.tell

        def make() -> Export:
            from c2sr.export.run import Order, export

            return export(document.library, document.traffic, case, Order(path, name, scope, keys, rules, force), tell)

        self._forget()
        if not path:
            self.work.refuse("choose where to write")
        elif os.path.lexists(path) and not force:
            self._replaces = path
            self.work.state.say(f"{path} exists. Click Export again to replace it.", theme.YELLOW)
        else:
            self.work.start(make, self._show, "Cancelled. Nothing was written.")

    def _show(self, made: Export) -> None:
        self.made = made
        lines = [(f"Wrote {headline(made)}", theme.TEXT), *((f"⚠ {sentence(c)}", theme.YELLOW) for c in made.caveats)]
        lines += [(f"SHA-256 {made.sha256}", theme.MUTED)]
        self.outcome.display(Span("\n" * bool(at) + printable(text), ink) for at, (text, ink) in enumerate(lines))
        self.outcome.show()
        self.scan.offer(made.path)
        self._investigation.case.refresh()
