"""The strip at the top of the window that reports on opening a trace."""

from collections.abc import Callable

from PySide6.QtWidgets import QFrame, QProgressBar

from c2sr.gui import theme
from c2sr.gui.widgets.labels import Label, link, sentence
from c2sr.gui.widgets.panels import row


class Notice(QFrame):
    """Progress with Cancel, or an error with Dismiss."""

    def __init__(self, cancel: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("notice")
        self.message, self._bar = Label(wrap=True), QProgressBar()
        self._bar.setTextVisible(False)
        self._bar.setFixedWidth(260)
        self.button = link("", cancel)
        self.setLayout(row(self.message, self._bar, self.button, grow=self.message, margins=(12, 8, 8, 8), gap=12))
        self.hide()

    @property
    def working(self) -> bool:
        return self._bar.isVisible()

    def show_work(self, what: str) -> None:
        self._bar.setRange(0, 0)
        self._show(what, theme.TEXT, working=True)

    def show_progress(self, share: float) -> None:
        self._bar.setRange(0, 100)
        self._bar.setValue(int(100 * share))

    def show_error(self, message: str) -> None:
        self._show(sentence(message), theme.RED, working=False)

    def _show(self, text: str, colour: theme.Colour, working: bool) -> None:
        self.message.say(text, colour)
        self._bar.setVisible(working)
        self.button.setText("Cancel" if working else "Dismiss")
        self.show()
