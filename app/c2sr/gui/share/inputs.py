"""The fields that say what is secret. What they hold is stored nowhere, and goes with the dialog."""

import os
from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QPlainTextEdit, QWidget

from c2sr.errors import Error, explain
from c2sr.gui import theme
from c2sr.gui.widgets.forms import ask_for_path, tick
from c2sr.gui.widgets.labels import Label, ShortLabel, link
from c2sr.gui.widgets.panels import column, row
from c2sr.secrets.shapes import SHAPES
from c2sr.text import count, decode, encode
from c2sr.transform.values import Secrets

_TITLES = {"tls-keys": "TLS keys"}
_LINE_PIXELS = 17


class LinesField(QPlainTextEdit):
    def __init__(self, name: str, placeholder: str, lines: int) -> None:
        super().__init__(tabChangesFocus=True, placeholderText=placeholder)
        self.setAccessibleName(name)
        self.setFont(theme.monospace(-1))
        self.setFixedHeight(lines * _LINE_PIXELS + 14)

    def lines(self) -> list[str]:
        """From the raw text, since the plain one turns a no-break space into a space."""
        return [
            each for each in self.document().toRawText().replace("\u2028", "\u2029").split("\u2029") if each.strip()
        ]


class SecretsForm(QWidget):
    changed = Signal()
    failed = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._held: list[bytes] = []  # from files, or selected bytes that cannot be typed
        self.literals = LinesField("Secrets", "One on each line", 3)
        self.patterns = LinesField("Patterns", "A regular expression on each line", 1)
        self.rules = {name: tick(_TITLES.get(name, name.replace("-", " ").capitalize())) for name in SHAPES}
        self.held = ShortLabel(colour=theme.MUTED)
        self.forget = link("Forget", lambda: self._hold([]), "Those that were loaded or selected")
        load = link("Load a file…", self._ask, "It has one secret on each line")
        grid = QGridLayout()
        grid.setSpacing(3)
        for at, box in enumerate(self.rules.values()):
            grid.addWidget(box, *divmod(at, 2))
            box.toggled.connect(self.changed)
        heading = row(Label("Secrets", theme.MUTED), self.held, self.forget, load, grow=self.held)
        patterns, rules = Label("Patterns", theme.MUTED), Label("Ready rules", theme.MUTED)
        self.setLayout(column(heading, self.literals, patterns, self.patterns, rules, grid, gap=4))
        self.literals.textChanged.connect(self.changed)
        self.patterns.textChanged.connect(self.changed)
        self._hold([])

    def add(self, literals: Sequence[bytes]) -> None:
        for literal in literals:
            if (text := decode(literal)).isprintable() and text == text.strip():
                self.literals.appendPlainText(text)
            else:
                self._hold([*self._held, literal])

    def load(self, path: str) -> None:
        from c2sr.transform.scans import read_secrets

        try:
            if os.path.exists(path) and not os.path.isfile(path):
                raise Error(f"{path} is no ordinary file")
            self._hold([*self._held, *read_secrets(path)])
        except (Error, OSError) as error:
            self.failed.emit(explain(error))

    def secrets(self) -> Secrets:
        return Secrets(
            [*(encode(each.strip()) for each in self.literals.lines()), *self._held],
            [encode(each) for each in self.patterns.lines()],
            [name for name, box in self.rules.items() if box.isChecked()],
        )

    def _ask(self) -> None:
        ask_for_path(self, "Load secrets, one on each line", "file").fileSelected.connect(self.load)

    def _hold(self, literals: list[bytes]) -> None:
        self._held = list(dict.fromkeys(literals))
        self.held.say(f"+ {count(len(self._held), 'other')}, not shown" * bool(self._held))
        self.forget.setVisible(bool(self._held))
        self.changed.emit()
