"""Where a slice or a redacted trace is written, and what came of it."""

import os
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from c2sr.case.case import log_deed
from c2sr.gui import theme
from c2sr.gui.investigation import Investigation
from c2sr.gui.share.work import WorkLine
from c2sr.gui.widgets.forms import PathField, form
from c2sr.gui.widgets.labels import button, sentence
from c2sr.gui.widgets.panels import column
from c2sr.gui.widgets.reader import Reader, Span
from c2sr.text import printable
from c2sr.transform import wording
from c2sr.transform.values import Derivation

_RESULT_PIXELS = 118


def _free_path(trace: str, suffix: str) -> str:
    path = os.path.abspath(trace)
    folder = os.path.dirname(path) if os.access(os.path.dirname(path), os.W_OK) else os.path.expanduser("~")
    stem = os.path.join(folder, f"{os.path.basename(path).removesuffix('.c2sr')}-{suffix}")
    return next(name for n in range(1, 1 << 30) if not os.path.lexists(name := f"{stem}{f'-{n}' * (n > 1)}.c2sr"))


def _colour(made: Derivation) -> theme.Colour:
    if made.verdict in (None, "failed"):
        return theme.RED
    return theme.GREEN if made.good and made.verdict == "consistent" else theme.YELLOW


class Output(QWidget):
    def __init__(self, investigation: Investigation, suffix: str) -> None:
        super().__init__()
        self._investigation, self._replaces = investigation, ""
        self.made: Derivation | None = None
        self.path, self.work = PathField("Write the new trace", "new file"), WorkLine(investigation.jobs)
        self.path.field.setText(_free_path(investigation.document.path, suffix))
        self.result = Reader()
        self.result.setAccessibleName("Result")
        self.result.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.result.setFixedHeight(_RESULT_PIXELS)
        self.open_button = button("Open it", self._open, "In this window, in place of the present trace")
        self.setLayout(column(form(("New trace", self.path)), self.work, self.result, gap=8))
        self.forget()

    def forget(self) -> None:
        self.made = None
        self.result.hide()
        self.open_button.hide()

    def write(self, make: Callable[[str, bool], Derivation]) -> None:
        """`make` takes the path, and whether that may be replaced."""
        if not (path := self.path.path):
            self.work.refuse("choose a file to write")
        elif os.path.lexists(path) and self._replaces != path:
            self._replaces = path
            self.work.state.say(f"{path} exists. Click again to replace it.", theme.YELLOW)
        else:
            force, self._replaces = self._replaces == path, ""
            self.forget()
            self.work.start(partial(make, path, force), self._show, "Cancelled. Nothing was written.")

    def _show(self, made: Derivation) -> None:
        self.made = made
        *facts, verdict, sha256 = wording.lines(made)
        lines = [(f"Wrote {facts[0]}", theme.TEXT), *((fact, theme.TEXT) for fact in facts[1:])]
        lines += [(verdict, _colour(made)), *((f"⚠ {sentence(caveat)}", theme.YELLOW) for caveat in made.caveats)]
        lines += [(sha256, theme.MUTED)]
        self.result.display(Span("\n" * bool(at) + printable(text), ink) for at, (text, ink) in enumerate(lines))
        self.result.show()
        self.open_button.show()
        what = f"derived {made.path} from the trace, with SHA-256 {made.sha256}"
        self._investigation.case.change(partial(log_deed, what=what, begin=False))

    def _open(self) -> None:
        if self.made:
            self._investigation.trace_wanted.emit(self.made.path)
            self.window().close()
