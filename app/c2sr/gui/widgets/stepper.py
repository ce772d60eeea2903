"""Chooses one of many: a version, a conversation, a page."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QSlider, QWidget

from c2sr.gui import theme
from c2sr.gui.widgets.labels import Label, link
from c2sr.gui.widgets.panels import row

_LARGEST = (1 << 31) - 2  # Qt counts in 32 bits, and a sparse file can have more pages than that


class Stepper(QWidget):
    """Hidden while there is nothing to choose."""

    moved = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._noun, self._label = "", Label(colour=theme.MUTED)
        self._slider = QSlider(Qt.Orientation.Horizontal)
        self._slider.setPageStep(1)
        self._slider.valueChanged.connect(self._move)
        self.back = link("◀", lambda: self._slider.setValue(self.index - 1), "Previous")
        self.forward = link("▶", lambda: self._slider.setValue(self.index + 1), "Next")
        parts = (self.back, self._slider, self.forward, self._label)
        self.setLayout(row(*parts, grow=self._slider, margins=(5, 2, 10, 2), gap=2))
        self.hide()

    @property
    def index(self) -> int:
        return self._slider.value()

    def offer(self, noun: str, size: int, index: int = 0) -> None:
        self._noun = noun
        with QSignalBlocker(self._slider):
            self._slider.setRange(0, min(max(size - 1, 0), _LARGEST))
            self._slider.setValue(min(index, _LARGEST))
        # With room for the longest text, the buttons stay under the pointer.
        self._label.setMinimumWidth(self.fontMetrics().horizontalAdvance(f"{noun} {size:,} of {size:,}") + 2)
        self._describe()
        self.setVisible(size > 1)

    def _describe(self) -> None:
        self._label.say(f"{self._noun} {self.index + 1:,} of {self._slider.maximum() + 1:,}")
        self.back.setEnabled(self.index > 0)
        self.forward.setEnabled(self.index < self._slider.maximum())

    def _move(self, index: int) -> None:
        self._describe()
        self.moved.emit(index)
