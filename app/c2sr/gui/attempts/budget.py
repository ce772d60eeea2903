"""The dialog that sets how long TPA may search."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QSpinBox, QWidget

from c2sr.gui import theme
from c2sr.gui.widgets.forms import form, make_default
from c2sr.gui.widgets.labels import Label, button
from c2sr.gui.widgets.panels import column, row
from c2sr.reconstruct.search import Options

_MAX_ATTEMPTS, _MAX_SECONDS = 100_000, 7 * 24 * 3600


def _number(value: int, most: int, name: str) -> QSpinBox:
    field = QSpinBox(minimum=1, maximum=most, value=value)
    field.setAccessibleName(name)
    return field


class BudgetDialog(QDialog):
    chosen = Signal(int, int)

    def __init__(self, options: Options, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Budget")
        self.attempts = _number(options.attempts, _MAX_ATTEMPTS, "Attempts")
        self.seconds = _number(round(options.budget), _MAX_SECONDS, "Seconds")
        note = Label("A search ends when either is spent, even within an attempt.", theme.MUTED)
        buttons = button("Cancel", self.reject), button("Set", self.accept, primary=True)
        fields = form(("Attempts", self.attempts), ("Seconds", self.seconds))
        self.setLayout(column(fields, note, row(None, *buttons, gap=8), margins=(12, 12, 12, 12), gap=12))
        make_default(self, buttons[1])
        self.accepted.connect(lambda: self.chosen.emit(self.attempts.value(), self.seconds.value()))
        self.finished.connect(self.deleteLater)
