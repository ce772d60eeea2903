"""What the window shows while it has no trace."""

import os
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QWidget

from c2sr.gui import recent, theme
from c2sr.gui.widgets.labels import Label, ShortLabel, button, link, menu_text, tooltip
from c2sr.gui.widgets.panels import column, holding, row

_DEMO_HINT = "Record a harmless incident on this machine, and open it with a scene already chosen"
_WIDTH = 720
_STEPS = (
    ("1  Open", theme.BLUE, "See what ran, which files were changed, and who was talked to."),
    ("2  Choose a scene", theme.ORANGE, "Drag SBEGIN to the first call that matters, and SEND to the last."),
    ("3  Reconstruct", theme.GREEN, "That part runs again in a sandbox, against the recorded files, peers and clocks."),
)


def _card(title: str, colour: theme.Colour, text: str) -> QWidget:
    card, heading = QFrame(), Label(title, colour)
    card.setObjectName("panel")
    card.setFixedWidth((_WIDTH - 20) // len(_STEPS))
    heading.setFont(theme.font(bold=True))
    card.setLayout(column(heading, Label(text, theme.MUTED, wrap=True), None, margins=(14, 12, 14, 12), gap=6))
    return card


class Welcome(QWidget):
    trace_wanted = Signal(str)

    def __init__(
        self,
        ask_for_trace: Callable[[], None],
        record: Callable[[], None],
        try_demo: Callable[[], None],
        sweep: Callable[[], None],
    ) -> None:
        super().__init__()
        name = Label("c2sr")
        name.setFont(theme.font(bold=True, larger=24))
        purpose = Label("Watch part of a recorded incident happen again.", theme.MUTED)
        purpose.setFont(theme.font(larger=3))
        self.open_button = button("Open a trace…", ask_for_trace, "Ctrl+O", primary=True)
        self.record_button = button("Record…", record, "Record a command or a running process (Ctrl+N)")
        self.demo_button = button("Try the demo", try_demo, _DEMO_HINT)
        self.sweep_button = button("Sweep a folder…", sweep, "Which of many traces have a hash, a name or a pattern")
        self._paths: list[str] = []
        self.recent_links = [link("", partial(self._open_recent, at)) for at in range(recent.MAX_RECENT)]
        self._folders = [ShortLabel(colour=theme.FAINT, middle=True) for _ in self.recent_links]
        self._lines = [
            holding(row(each, folder, grow=folder))
            for each, folder in zip(self.recent_links, self._folders, strict=True)
        ]
        self._recent_heading = Label(colour=theme.MUTED)
        how = Label("c2sr record -o incident.c2sr -- COMMAND", theme.MUTED)
        how.setFont(theme.monospace(-1))
        how.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        buttons = (
            self.open_button,
            self.record_button,
            self.demo_button,
            self.sweep_button,
            Label("or drop a trace or a log here", theme.FAINT),
        )
        page = holding(
            column(
                name,
                purpose,
                row(*buttons, None, margins=(0, 20, 0, 20), gap=10),
                row(*(_card(*step) for step in _STEPS), margins=(0, 0, 0, 20), gap=10),
                self._recent_heading,
                *self._lines,
                row(Label("To record on a server:", theme.FAINT), how, None, margins=(0, 20, 0, 0)),
                gap=2,
            )
        )
        page.setFixedWidth(_WIDTH)
        self.setLayout(column(None, row(None, page, None), None, margins=(0, 0, 0, 40)))
        self.list_recent()

    def list_recent(self) -> None:
        self._paths = recent.paths()
        self._recent_heading.say("Recent traces" if self._paths else "The traces that you open will be listed here.")
        for at, line in enumerate(self._lines):
            line.setVisible(at < len(self._paths))
        for path, each, folder in zip(self._paths, self.recent_links, self._folders, strict=False):
            each.setText(menu_text(os.path.basename(path)))
            each.setToolTip(tooltip(path))
            folder.say(os.path.dirname(path))

    def _open_recent(self, at: int) -> None:
        self.trace_wanted.emit(self._paths[at])
