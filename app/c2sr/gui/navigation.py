"""Back and forward among the selections, going to a place, and undo."""

from functools import partial

from PySide6.QtWidgets import QWidget

from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.palette import ask_where_to_go
from c2sr.gui.timeline.handles import NICKNAMES
from c2sr.gui.widgets.labels import button
from c2sr.gui.widgets.panels import row


class Navigation(QWidget):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation, history = investigation, investigation.history
        back, forward = partial(investigation.go, -1), partial(investigation.go, 1)
        self.back = button("←", back, "Back to the last selection (Alt+Left)")
        self.forward = button("→", forward, "Forward again (Alt+Right)")
        self.undo = button("↶", history.undo)
        for each, name in ((self.back, "Back"), (self.forward, "Forward"), (self.undo, "Undo")):
            each.setObjectName("narrow")
            each.setAccessibleName(name)
        self.setLayout(row(self.back, self.forward, self.undo, gap=3))
        investigation.commands += [
            Command(Menu.EDIT, 10, "&Undo", history.undo, "Ctrl+Z", enabled=history.canUndo),
            Command(Menu.EDIT, 10, "&Redo", history.redo, "Ctrl+Shift+Z; Ctrl+Y", enabled=history.canRedo),
            Command(Menu.GO, 10, "&Back", back, "Alt+Left", enabled=partial(investigation.can_go, -1)),
            Command(Menu.GO, 10, "&Forward", forward, "Alt+Right", enabled=partial(investigation.can_go, 1)),
            Command(
                Menu.GO,
                20,
                "To an event, &resource or process…",
                lambda: ask_where_to_go(self.window(), investigation),
                "Ctrl+G",
            ),
            *(
                Command(
                    Menu.GO,
                    20,
                    f"To {edge} ({NICKNAMES[edge]})",
                    partial(self._go_to, edge),
                    enabled=partial(investigation.edge, edge),
                )
                for edge in Edge
            ),
        ]
        investigation.selected.connect(self._follow)
        history.canUndoChanged.connect(self.undo.setEnabled)
        history.undoTextChanged.connect(self._name_undo)
        self.undo.setEnabled(False)
        self._name_undo("")
        self._follow()

    def _go_to(self, edge: Edge) -> None:
        if event := self._investigation.edge(edge):
            self._investigation.select_event(event)

    def _name_undo(self, text: str) -> None:
        self.undo.setToolTip(f"Undo {text or 'a change of the scene'} (Ctrl+Z)")

    def _follow(self) -> None:
        self.back.setEnabled(self._investigation.can_go(-1))
        self.forward.setEnabled(self._investigation.can_go(1))
