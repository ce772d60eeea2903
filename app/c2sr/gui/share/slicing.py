"""The dialog that exports a slice: of the scene, of a process, or of ranges of time."""

from collections.abc import Callable

from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QDialog, QLayout, QWidget

from c2sr.errors import Error
from c2sr.gui import theme
from c2sr.gui.investigation import Draft, Investigation
from c2sr.gui.share.output import Output
from c2sr.gui.share.ranges import RangesField
from c2sr.gui.timeline.span import TimeSpan
from c2sr.gui.widgets.forms import choice, line, make_default, tick
from c2sr.gui.widgets.labels import Label, ShortLabel, button, sentence
from c2sr.gui.widgets.panels import column, holding, row
from c2sr.model.entities import Process
from c2sr.text import command_line
from c2sr.transform.values import Cut, Derivation

_WIDTH = 720
_INDENT = (24, 0, 0, 4)
_ABOUT = "A slice is a trace of its own. It keeps any secret that its events hold: redact it before you share it."


class SliceDialog(QDialog):
    def __init__(
        self, investigation: Investigation, visible: Callable[[], TimeSpan], process: Process | None, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self._investigation = investigation
        self.setWindowTitle("Export a slice")
        self.of_scene = choice("The &scene, with only what its reconstruction touches")
        self.of_process, self.of_ranges = choice("A &process"), choice("&Ranges of time")
        self.scene, self.process = ShortLabel(self._scene_text(), theme.MUTED), ShortLabel(colour=theme.MUTED)
        self.pid, self.descendants = line("PID"), tick("With its &descendants")
        self.pid.setValidator(QRegularExpressionValidator("[0-9]{0,10}", self))
        self.pid.setFixedWidth(100)
        self.descendants.setChecked(True)
        self.ranges = RangesField(investigation, visible)
        self.ranges.add(self.ranges.of_scene() if investigation.draft != Draft() else self.ranges.in_sight())
        self.plaintext = tick("Keep the plaintext of &TLS, and neither its keys nor its ciphertext")
        self.output = Output(investigation, "slice")
        self.export_button = button("Export", self._export, "It is reconstructed before it is kept", primary=True)
        self._lay_out()
        self.pid.textChanged.connect(self._name_process)
        if shown := process or investigation.selected_process or next(iter(investigation.model.processes), None):
            self.pid.setText(str(shown.pid))
        self.of_scene.setEnabled(investigation.scene is not None)
        (self.of_scene if investigation.scene and not process else self.of_process).setChecked(True)
        self.output.work.changed.connect(self._enable)
        self.finished.connect(self.output.work.drop)
        self.finished.connect(self.deleteLater)
        self._enable()

    def _lay_out(self) -> None:
        self._details = {
            self.of_scene: holding(row(self.scene, margins=_INDENT)),
            self.of_process: holding(row(self.pid, self.descendants, self.process, grow=self.process, margins=_INDENT)),
            self.of_ranges: holding(row(self.ranges, margins=_INDENT)),
        }
        parts = (part for pair in self._details.items() for part in pair)
        self._choices = holding(column(*parts, self.plaintext, gap=6))
        for each in self._details:
            each.toggled.connect(self._enable)
        about = Label(_ABOUT, theme.MUTED, wrap=True)
        for widget in (about, self._choices, self.output):
            widget.setFixedWidth(_WIDTH)
        buttons = row(self.output.open_button, None, button("Close", self.reject), self.export_button, gap=8)
        self.setLayout(layout := column(about, self._choices, self.output, buttons, margins=(14, 12, 14, 12), gap=10))
        layout.setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        make_default(self, self.export_button)

    def _scene_text(self) -> str:
        if (scene := self._investigation.scene) is None:
            return f"There is none: {self._investigation.problem}"
        command = f"by your command {command_line(scene.command)}" if scene.command else "by the recorded command"
        return f"From event {scene.begin.id} to {scene.end.id}, {command}"

    def _name_process(self, pid: str) -> None:
        own = [each for each in self._investigation.model.processes if str(each.pid) == pid]
        name = command_line(own[-1].image.argv) or own[-1].image.name if own else sentence("no such process")
        self.process.say(name + f" (the last of {len(own)} with this id)" * (len(own) > 1))

    def _enable(self) -> None:
        for each, details in self._details.items():
            details.setEnabled(each.isChecked())
        for widget in (self._choices, self.output.path, self.export_button):
            widget.setEnabled(not self.output.work.busy)

    def _cut(self) -> Cut:
        plaintext, draft = self.plaintext.isChecked(), self._investigation.draft
        if self.of_scene.isChecked():
            return Cut(draft.begin, draft.end, draft.words() or (), plaintext=plaintext)
        if self.of_process.isChecked():
            if not self.pid.text():
                raise Error("choose a process by its id")
            return Cut(pid=int(self.pid.text()), alone=not self.descendants.isChecked(), plaintext=plaintext)
        if not (ranges := self.ranges.ranges()):
            raise Error("choose at least one range of time")
        return Cut(ranges=ranges, plaintext=plaintext)

    def _export(self) -> None:
        library, work = self._investigation.document.library, self.output.work
        try:
            cut = self._cut()
        except Error as error:
            work.refuse(str(error))
            return

        def make(path: str, force: bool) -> Derivation:
            from c2sr.transform.slices import make_slice

            return make_slice(library, cut, path, force, work.tell)

        self.output.write(make)
