"""The dialog that says how the analyst takes part in the next attempt."""

import shlex
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QDialog, QWidget

from c2sr.errors import Error
from c2sr.gui import theme
from c2sr.gui.interactive.editor import Edit
from c2sr.gui.widgets.forms import PathField, form, line, make_default, tick
from c2sr.gui.widgets.labels import Label, button, link, sentence, tooltip
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.reconstruct.interactive.interaction import HOLDS, WRAPPERS, Interaction
from c2sr.text import byte_count

_NO_EDITS = "Nothing is edited. Right-click a file or a response, and choose “What if…”"
_TOOLS = "They are mounted read-only, inside the sandbox and out of the target's sight"
_DISPLACED = "{} takes the runtime's place. Files and peers stay; recorded clocks, guards and the verdict are lost."
_ALTERED = "The attempt will be labelled as altered, and cannot be consistent."
_DEBUGGED = "The debugger's modules come from this machine, and the attempt cannot be consistent."
_WHAT = {"files": "", "responses": "all of ", "bodies": "the body of "}


def _choice(nothing: str, choices: dict[str, str]) -> QComboBox:
    box = QComboBox()
    box.setFixedWidth(130)
    box.addItem(nothing)
    for value, text in choices.items():
        box.addItem(text, value)
    return box


class InteractionDialog(QDialog):
    run_wanted = Signal(object, str)  # the interaction, and the folder to keep the attempt in
    edit_wanted = Signal(object)  # a path, or what names a response

    def __init__(self, is_ready: Callable[[], bool], parent: QWidget) -> None:
        super().__init__(parent)
        self._is_ready = is_ready
        self.edits: dict[int | str, Edit] = {}
        self.setWindowTitle("Run interactively")
        self.hold = _choice("nowhere", {name: f"at {edge}" for name, edge in HOLDS.items()})
        self.tools = tick("Offer gdb and a shell there, from this machine's programs")
        self.tools.setToolTip(tooltip(_TOOLS))
        self.under, self.options = _choice("nothing", {name: name for name in WRAPPERS}), line("Its options, if any")
        self.expose = PathField("A folder for the tools", "folder", "Optional: a folder that the tools get a copy of")
        self.debugger = tick("Run a Python or Perl script under pdb or perl -d")
        self.terminal = tick("Give the program a terminal, and type its input")
        self.display = tick("Show the program in a nested X server")
        self.keep = PathField("Keep the attempt in a new or empty folder", "folder", "Optional: a new or empty folder")
        self.table = Table((Heading("", fixed_pitch=False), Heading("", 80)), self._cells, _NO_EDITS, headed=False)
        self.table.setAccessibleName("Edits")
        self.table.setFixedHeight(88)
        self.path = line("A file's path, a response's URL or an event")
        self.message = Label(wrap=True)
        self.start = button("▶  Run", self._run, primary=True)
        self._lay_out()
        for changed in (self.hold.currentIndexChanged, self.under.currentIndexChanged, self.tools.toggled):
            changed.connect(self.refresh)
        self.debugger.toggled.connect(self.refresh)
        self.table.picked.connect(self.refresh)
        self.table.activated.connect(self._reopen)
        self.tools.setChecked(True)

    def _lay_out(self) -> None:
        self.add = link("Edit that…", lambda: self.edit_wanted.emit(self.path.text()))
        self.reopen, self.remove = link("Edit again…", self._reopen), link("Remove", self._remove)
        self.path.textChanged.connect(self.refresh)
        fields = form(
            ("Hold", row(self.hold, self.tools, None)),
            ("Run under", row(self.under, self.options, grow=self.options)),
            ("Expose", self.expose),
            ("By hand", self.debugger),
            ("", self.terminal),
            ("", self.display),
            ("What if", self.table),
            ("", row(self.path, self.add, self.reopen, self.remove, grow=self.path)),
            ("Keep in", self.keep),
        )
        bottom = row(self.message, button("Close", self.close), self.start, grow=self.message, gap=8)
        self.setLayout(column(fields, None, bottom, margins=(16, 16, 16, 12), gap=14))
        make_default(self, self.start)
        self.resize(720, 0)

    def _cells(self, number: int) -> list[Cell]:
        edit = list(self.edits.values())[number]
        return [Cell(sentence(_WHAT[edit.form] + edit.title)), Cell(byte_count(len(edit.content)), theme.MUTED)]

    def take(self, edit: Edit) -> None:
        self.edits[edit.name] = edit
        self.path.clear()
        self.table.fill(len(self.edits))
        self.table.choose(list(self.edits).index(edit.name))
        self.present()

    def _reopen(self) -> None:
        if self.table.chosen is not None:
            self.edit_wanted.emit(list(self.edits)[self.table.chosen])

    def _remove(self) -> None:
        if self.table.chosen is not None:
            del self.edits[list(self.edits)[self.table.chosen]]
            self.table.fill(len(self.edits))
            self.refresh()

    def present(self, message: str = "", colour: theme.Colour = theme.RED) -> None:
        self.refresh()
        if message:
            self.message.say(sentence(message), colour)
        self.show()
        self.activateWindow()

    def refresh(self) -> None:
        under, is_held = self.under.currentData(), bool(self.hold.currentData())
        self.hold.setEnabled(not under)
        self.tools.setEnabled(is_held and not under)
        self.options.setEnabled(bool(under))
        self.debugger.setEnabled(not under)
        self.terminal.setEnabled(not self._is_debugged)
        self.expose.setEnabled(bool(under) or (is_held and self.tools.isChecked()))
        self.add.setEnabled(bool(self.path.text()))
        for each in (self.reopen, self.remove):
            each.setEnabled(self.table.chosen is not None)
        self.start.setEnabled(self._is_ready())
        warning = _ALTERED if self.edits else _DEBUGGED * self._is_debugged
        self.message.say(_DISPLACED.format(under) if under else warning, theme.YELLOW)

    @property
    def _is_debugged(self) -> bool:
        return self.debugger.isEnabled() and self.debugger.isChecked()

    def _interaction(self) -> Interaction:
        under = self.under.currentData()
        edits: dict[str, Any] = {form: {} for form in _WHAT}
        for edit in self.edits.values():
            edits[edit.form][edit.name] = edit.content
        return Interaction(
            hold=None if under else self.hold.currentData(),
            tools=self.tools.isEnabled() and self.tools.isChecked(),
            expose=[self.expose.path] if self.expose.isEnabled() and self.expose.path else [],
            under=[under, *shlex.split(self.options.text())] if under else [],
            debugger=self._is_debugged,
            terminal=self.terminal.isEnabled() and self.terminal.isChecked(),
            display=self.display.isChecked(),
            **edits,
        )

    def _run(self) -> None:
        try:
            interaction = self._interaction()
        except (Error, ValueError) as error:
            self.message.say(sentence(str(error)), theme.RED)
        else:
            self.hide()
            self.run_wanted.emit(interaction, self.keep.path)
