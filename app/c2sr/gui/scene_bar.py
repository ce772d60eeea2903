"""The scene in words: the ids of SBEGIN and SEND, and the command that will run."""

import shlex
from functools import partial

from PySide6.QtCore import QRegularExpression
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QLineEdit, QWidget

from c2sr.gui import theme
from c2sr.gui.alike_offer import AlikeOffer
from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Draft, Edge, Investigation
from c2sr.gui.likely import Likely
from c2sr.gui.page_offer import PageOffer
from c2sr.gui.timeline.handles import COLOURS, MEANINGS, NICKNAMES
from c2sr.gui.widgets.forms import ask_for_path
from c2sr.gui.widgets.labels import Label, link, menu_text, sentence, tooltip
from c2sr.gui.widgets.panels import column, row
from c2sr.text import decode, printable

_ROOT_HINT = "An strace log holds no programs. Choose a folder that has the host's own, such as its mounted disk."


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
        self.reset = link("Reset", self._reset, "The whole run, with its recorded command")
        self.root = link("Root folder…", self._ask_for_root, _ROOT_HINT)
        self.root.setVisible(investigation.model.header.imported == "strace")
        self.page, self.alike = PageOffer(investigation), AlikeOffer(investigation)
        self.problem, self.likely = Label(colour=theme.RED, wrap=True), Likely(investigation)
        self.problem.setMinimumHeight(self.likely.minimumHeight())  # so that the lanes stay put during a drag
        self._typing = object()  # one spell of typing is undone as one
        for field in (self.command, *self.ids.values()):
            field.editingFinished.connect(lambda: setattr(self, "_typing", object()))
        fields = [part for edge in Edge for part in (*self._captions(edge), self.ids[edge])]
        line = row(*fields, self.whose, self.command, self.page, self.alike, self.root, self.reset, grow=self.command)
        self.setLayout(column(line, self.problem, self.likely, margins=(10, 5, 5, 0), gap=3))
        investigation.commands += self._commands()
        investigation.scene_changed.connect(self._show)
        self._show()

    def _commands(self) -> list[Command]:
        investigation = self._investigation

        def set_edge(edge: Edge) -> None:
            if event := investigation.selected_event:
                investigation.set_edge(edge, event.id)

        return [
            *(
                Command(
                    Menu.SCENE,
                    10,
                    f"Set the selected event as {edge} ({NICKNAMES[edge]})",
                    partial(set_edge, edge),
                    keys,
                    f"{edge} is {MEANINGS[edge]}.",
                    lambda: investigation.selected_event,
                )
                for edge, keys in zip(Edge, ("Ctrl+B", "Ctrl+E"), strict=True)
            ),
            Command(Menu.SCENE, 30, "Edit the &command", self.command.setFocus, "Ctrl+M"),
            Command(Menu.SCENE, 30, "&Reset the scene", self._reset, enabled=self.reset.isEnabled),
        ]

    def _ask_for_root(self) -> None:
        investigation = self._investigation
        dialog = ask_for_path(self, "The root folder that has the log's programs", "folder", investigation.root or "")
        dialog.fileSelected.connect(investigation.set_root)

    def _reset(self) -> None:
        self._investigation.set_draft(Draft(), "resetting the scene")

    def _captions(self, edge: Edge) -> tuple[Label, Label]:
        name, nickname = Label(edge, COLOURS[edge]), Label(NICKNAMES[edge], theme.MUTED)
        name.setFont(theme.font(bold=True, larger=-1))
        nickname.setFont(theme.font(larger=-1))
        for caption in (name, nickname):
            caption.setToolTip(self.ids[edge].toolTip())
        return name, nickname

    def _id_field(self, edge: Edge) -> QLineEdit:
        field = QLineEdit()
        field.setFont(theme.monospace(-1))
        digits = len(str(self._investigation.model.events[-1].id)) if self._investigation.model.events else 1
        field.setFixedWidth(field.fontMetrics().horizontalAdvance("0" * max(digits, 5)) + 18)
        field.setAccessibleName(f"{edge}, the {NICKNAMES[edge]}")
        field.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,18}"), field))
        default = "the first event" if edge == Edge.BEGIN else "the command's exit"
        field.setToolTip(tooltip(f"{edge} is {MEANINGS[edge]}.", f"Type an event's id. Left empty, it is {default}."))
        field.textEdited.connect(partial(self._edit_id, edge))
        return field

    def _edit_id(self, edge: Edge, text: str) -> None:
        self._investigation.set_edge(edge, int(text) if text else None, self._typing)

    def _edit_command(self, text: str) -> None:
        unchanged = text == _visible(self._recorded)
        for character in {*self._recorded, *(self._investigation.draft.command or "")}:
            if not character.isprintable():
                text = text.replace(_stand_in(character), character)
        self._investigation.set_command(None if unchanged or not text.strip() else text, self._typing)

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
        if investigation.root:
            self.root.setText(f"Root: {menu_text(investigation.root, 30)}")
        self.reset.setEnabled(draft != Draft())
        self.problem.say(sentence(investigation.problem))
        self.problem.setVisible(bool(investigation.problem))
        self.likely.setVisible(not investigation.problem)

    def _show_command(self) -> None:
        text = _visible(self._investigation.draft.command or self._recorded)
        if text != self.command.text():
            self.command.setText(text)
            self.command.setCursorPosition(0)
        advice = "Edit it to run a command of your own. It is split into words as a shell would, but no shell runs it."
        self.command.setToolTip(tooltip(f"Recorded: {self._recorded}", advice))
