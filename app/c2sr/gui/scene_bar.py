"""The scene in words: the ids of SBEGIN and SEND, and the command that will run."""

import shlex
from functools import partial

from PySide6.QtCore import QRegularExpression
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QLineEdit, QWidget

from c2sr.gui import theme
from c2sr.gui.investigation import Draft, Edge, Investigation
from c2sr.gui.timeline.handles import COLOURS, MEANINGS
from c2sr.gui.widgets.labels import Label, link, sentence, tooltip
from c2sr.gui.widgets.panels import column, row
from c2sr.text import decode, printable

_ID_PIXELS = 62


def _stand_in(character: str) -> str:
    return "⏎" if character == "\n" else f"⟦{printable(character)}⟧"


def _visible(command: str) -> str:
    """A backslash escape would not do: once the command was edited, it would be run as a backslash."""
    return command if command.isprintable() else "".join(c if c.isprintable() else _stand_in(c) for c in command)


class SceneBar(QWidget):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation = investigation
        self._recorded = ""  # the command of the last scene that there was
        self.ids = {edge: self._id_field(edge) for edge in Edge}
        self.whose = Label(colour=theme.MUTED)
        self.command = QLineEdit()
        self.command.setFont(theme.monospace(-1))
        self.command.setMaxLength((1 << 31) - 1)  # by default Qt cuts a long command short without a word
        self.command.textEdited.connect(self._edit_command)
        self.command.editingFinished.connect(self._show_command)
        self.reset = link("Reset", lambda: investigation.set_draft(Draft()), "The whole run, with its recorded command")
        self.problem = Label(colour=theme.RED, wrap=True)
        fields = [part for edge in Edge for part in (self._caption(edge), self.ids[edge])]
        line = row(*fields, self.whose, self.command, self.reset, grow=self.command)
        self.setLayout(column(line, self.problem, margins=(10, 5, 5, 2), gap=4))
        investigation.scene_changed.connect(self._show)
        self._show()

    def _caption(self, edge: Edge) -> Label:
        caption = Label(edge, COLOURS[edge])
        caption.setFont(theme.font(bold=True, larger=-1))
        caption.setToolTip(self.ids[edge].toolTip())
        return caption

    def _id_field(self, edge: Edge) -> QLineEdit:
        field = QLineEdit()
        field.setFont(theme.monospace(-1))
        field.setFixedWidth(_ID_PIXELS)
        field.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,18}"), field))
        default = "the first event" if edge == Edge.BEGIN else "the command's exit"
        field.setToolTip(tooltip(f"{edge}: the id of {MEANINGS[edge]}.", f"Left empty, it is {default}."))
        field.textEdited.connect(partial(self._edit_id, edge))
        return field

    def _edit_id(self, edge: Edge, text: str) -> None:
        self._investigation.set_edge(edge, int(text) if text else None)

    def _edit_command(self, text: str) -> None:
        unchanged = text == _visible(self._recorded)
        for character in {*self._recorded, *(self._investigation.draft.command or "")}:
            if not character.isprintable():
                text = text.replace(_stand_in(character), character)
        self._investigation.set_command(None if unchanged or not text.strip() else text)

    def _show(self) -> None:
        investigation, draft = self._investigation, self._investigation.draft
        for edge, field in self.ids.items():
            id, event = draft.id_of(edge), investigation.edge(edge)
            if (int(field.text()) if field.text() else None) != id:
                field.setText("" if id is None else str(id))
            field.setPlaceholderText(str(event.id) if event else "")
        if investigation.scene:
            self._recorded = shlex.join(map(decode, investigation.scene.start.image.argv))
        self.command.setPlaceholderText(_visible(self._recorded))
        if draft.command is not None or self.command.text() or not self.command.hasFocus():
            self._show_command()
        own = draft.command is not None
        self.whose.say("Your command" if own else "Command", theme.YELLOW if own else theme.MUTED)
        self.reset.setEnabled(draft != Draft())
        self.problem.say(sentence(investigation.problem))
        self.problem.setVisible(bool(investigation.problem))

    def _show_command(self) -> None:
        text = _visible(self._investigation.draft.command or self._recorded)
        if text != self.command.text():
            self.command.setText(text)
            self.command.setCursorPosition(0)
        advice = "Edit it to run a command of your own. It is split into words as a shell would, but no shell runs it."
        self.command.setToolTip(tooltip(f"Recorded: {self._recorded}", advice))
