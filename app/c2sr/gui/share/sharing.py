"""Opens the dialogs that derive a trace from the open one, for the menu and for any view that asks."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.share.redacting import RedactDialog
from c2sr.gui.share.slicing import SliceDialog
from c2sr.gui.timeline.span import TimeSpan
from c2sr.model.entities import Process


class Sharing(QObject):
    def __init__(self, investigation: Investigation, visible: Callable[[], TimeSpan], parent: QWidget) -> None:
        super().__init__(parent)
        self._investigation, self._visible, self._parent = investigation, visible, parent
        self.redactor: RedactDialog | None = None
        investigation.slice_wanted.connect(self.slice)
        investigation.redaction_wanted.connect(self.redact)
        investigation.commands += [
            Command(Menu.FILE, 40, "E&xport slice…", self.slice, hint="A trace of only one scene, process or time"),
            Command(Menu.FILE, 40, "Red&act…", self.redact, hint="A copy of the trace without its secrets"),
        ]

    def slice(self, process: Process | None = None) -> None:
        self.slicer = SliceDialog(self._investigation, self._visible, process, self._parent)
        self.slicer.open()

    def redact(self, literals: Sequence[bytes] = ()) -> None:
        """They are added to those in the dialog, if that is open."""
        if self.redactor is None:
            self.redactor = RedactDialog(self._investigation, self._visible, self._parent)
            self.redactor.finished.connect(self._forget)
        self.redactor.form.add(literals)
        self.redactor.show()
        self.redactor.raise_()
        self.redactor.activateWindow()

    def _forget(self) -> None:
        self.redactor = None
