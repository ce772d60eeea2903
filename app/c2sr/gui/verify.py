"""The dialog that verifies a trace, which need not be one that can be opened."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QWidget

from c2sr.gui import theme
from c2sr.gui.jobs import Jobs
from c2sr.gui.widgets.forms import PathField, form, make_default, thin_bar
from c2sr.gui.widgets.labels import Label, button, sentence
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.reader import Reader, Span
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.text import byte_count, count
from c2sr.trace.verify import Verification, affected, headline, meaning, sealing, verify_trace

_HEADINGS = (
    Heading("Problem", 112),
    Heading("At byte", 96, "In the file as it is now"),
    Heading("What was found", fixed_pitch=False),
    Heading("Events (UTC)", 440, "Those concerned, or else the nearest that can be read", fixed_pitch=False),
)
_FACTS_PIXELS = 104


class VerifyDialog(QDialog):
    verified = Signal(object)

    def __init__(self, jobs: Jobs, parent: QWidget) -> None:
        super().__init__(parent)
        self._jobs = jobs
        self._result: Verification | None = None
        self.setWindowTitle("Verify a trace")
        self.trace = PathField("The trace to verify", "file")
        self.key = PathField("The signer's public key", "file", "Optional: the Ed25519 key that must have signed it")
        self.headline, self._bar = Label(wrap=True), thin_bar()
        self.headline.setFont(theme.font(bold=True, larger=2))
        self.facts = Reader()
        self.facts.setFixedHeight(_FACTS_PIXELS)
        self.problems = Table(_HEADINGS, self._cells, "")
        self.start_button = button("Verify", self.start, primary=True)
        self.cancel_button = button("Close", self._cancel_or_close)
        fields = form(("Trace", self.trace), ("Public key", self.key))
        buttons = row(self.headline, self._bar, self.cancel_button, self.start_button, grow=self.headline, gap=8)
        parts = fields, buttons, self.facts, self.problems
        body = column(*parts, grow=self.problems, margins=(14, 14, 14, 14), gap=10)
        body.addStretch(0)  # for while there is no table
        self.setLayout(body)
        make_default(self, self.start_button)
        for each in (self.trace, self.key):  # a result must never stand beside other files than its own
            each.field.textChanged.connect(lambda: self._reset(""))
        self.finished.connect(lambda: self._reset(""))
        self._reset("")
        self.resize(1160, 240)

    def present(self, path: str | None) -> None:
        self.show()
        self.activateWindow()
        if path is not None:
            self.trace.field.setText(path)
            self.start()
        (self.trace if path is None else self.key).setFocus()

    def start(self) -> None:
        path, key = self.trace.path, self.key.path or None
        if not path:
            self._fail("choose the trace to verify")
            return
        self._reset("Verifying…", busy=True)
        self._jobs.start(
            self,
            lambda job: verify_trace(path, key, progress=job.progress),
            self._show,
            self._fail,
            lambda share: self._bar.setValue(int(100 * share)),
        )

    def _cancel_or_close(self) -> None:
        if self._bar.isHidden():
            self.close()
        else:
            self._reset("Cancelled")

    def _reset(self, text: str, colour: theme.Colour = theme.MUTED, busy: bool = False) -> None:
        self._jobs.drop(self)
        self._result = None
        self.headline.say(text, colour)
        self.facts.clear()
        self.problems.fill(0)
        self.problems.hide()
        self._bar.setValue(0)
        self._bar.setVisible(busy)
        self.start_button.setEnabled(not busy)
        self.cancel_button.setText("Cancel" if busy else "Close")

    def _fail(self, message: str) -> None:
        self._reset("Not verified", theme.RED)
        self.facts.display([Span(sentence(message), theme.RED)])

    def _show(self, result: Verification) -> None:
        # Only a given key earns green: a whole trace may be a forgery.
        colour = theme.RED if not result.ok else theme.GREEN if result.key else theme.TEXT
        self._reset(f"{'✓' if result.ok else '✗'} {headline(result).capitalize()}", colour)
        self._result = result
        facts = {
            "File": f"{byte_count(result.bytes)}, {count(result.frames, 'frame')}",
            "SHA-256": result.sha256,
            "Sealed": sealing(result),
            "Signature": meaning(result),
        }
        self.facts.display(
            span
            for index, (name, value) in enumerate(facts.items())
            for span in (Span("\n" * bool(index) + f"{name}:\t", theme.MUTED), Span(value))
        )
        self.problems.fill(len(result.problems))
        if result.problems:
            self.problems.show()
            self.resize(self.width(), max(self.height(), 460))
        self.verified.emit(result)

    def _cells(self, index: int) -> list[Cell]:
        assert self._result
        problem = self._result.problems[index]
        texts = f"{problem.offset:,}", problem.message, affected(problem)
        return [Cell(problem.kind, theme.RED), *map(Cell, texts)]
