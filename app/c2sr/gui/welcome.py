"""What the window shows while it has no trace, and the strip that reports on opening one."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QProgressBar, QWidget

from c2sr.gui import theme
from c2sr.gui.widgets.labels import Label, button, link, sentence
from c2sr.gui.widgets.panels import column, row

_DEMO_HINT = "Record a harmless incident on this machine, and open it with a scene already chosen"


class Welcome(QWidget):
    def __init__(
        self, ask_for_trace: Callable[[], None], record: Callable[[], None], try_demo: Callable[[], None]
    ) -> None:
        super().__init__()
        name = Label("c2sr")
        name.setFont(theme.font(bold=True, larger=22))
        purpose = Label("Open a recording, choose its first and last call, and watch that part run again in a sandbox.")
        how = Label("c2sr record -o incident.c2sr -- COMMAND", theme.MUTED)
        how.setFont(theme.monospace())
        how.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.open_button = button("Open a trace…", ask_for_trace, primary=True)
        self.record_button = button("Record…", record, "Record a command or a running process")
        self.demo_button = button("Try the demo", try_demo, _DEMO_HINT)
        lines = [
            row(None, name, None),
            row(None, purpose, None),
            row(None, self.open_button, self.record_button, self.demo_button, None, margins=(0, 10, 0, 14), gap=10),
            row(None, Label("To record in a terminal:", theme.MUTED), how, None),
        ]
        self.setLayout(column(None, *lines, None, margins=(0, 0, 0, 60), gap=12))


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
