"""The links under a content: Save, and its SHA-256."""

import hashlib
import os

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox, QPushButton, QWidget

from c2sr import saving
from c2sr.errors import Error
from c2sr.gui import theme
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.widgets.labels import ShortLabel, link, sentence, tooltip
from c2sr.gui.widgets.panels import row
from c2sr.model.content import MAX_WHOLE_BYTES, Content, Range
from c2sr.text import byte_count, count, printable

_HASHED_UNASKED = 256 << 20


def _sha256(content: Content, job: Job) -> str:
    digest = hashlib.sha256()
    for _, block in content.blocks():
        job.progress()
        digest.update(block)
    return digest.hexdigest()


class KeepBar(QWidget):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._jobs, self._trace_fd = investigation.jobs, investigation.document.trace.file.fd
        self._content: Content | None = None
        self._name, self._known, self.digest = "", list[Range](), ""
        self.near = 0  # the offset that is on show
        self.save_link = link("Save…", self.save, "Into a file that only you can read, and that is not executable")
        self.hash_link, self.outcome = link("", self._take_hash), ShortLabel(colour=theme.MUTED)
        self.setLayout(row(self.save_link, self.hash_link, self.outcome, grow=self.outcome, gap=2))
        self.offer(None)

    def offer(self, content: Content | None, name: str = "", unhashed: str = "") -> None:
        """`unhashed` says in a word or two why its hash would mean nothing."""
        self._jobs.drop(self.hash_link)
        self._unhashed = unhashed
        self._content, self._name, self._known, self.digest = content, name, [], ""
        self.save_link.setEnabled(False)
        self.outcome.say("")
        self._say_hash("")
        if content is not None:
            self._jobs.start(self.hash_link, lambda _: content.known(), self._measured, self._fail)

    def _measured(self, known: list[Range]) -> None:
        assert self._content is not None
        size, self._known = self._content.size, known
        self.save_link.setEnabled(bool(known) or not size)
        if size and known != [(0, size)]:
            self._say_hash(f"no SHA-256: bytes {self._content.lack()}", "A hash of a part would match no real file")
        elif self._unhashed:
            self._say_hash(f"no SHA-256: {self._unhashed}", "It would match no real file")
        elif size > MAX_WHOLE_BYTES:
            self._say_hash("no SHA-256: too large", f"The limit is {MAX_WHOLE_BYTES >> 30} GiB")
        elif size > _HASHED_UNASKED:
            self._say_hash("Work out the SHA-256", f"That reads {byte_count(size)}", enabled=True)
        else:
            self._take_hash()

    def _say_hash(self, text: str, hint: str = "", enabled: bool = False) -> None:
        self.hash_link.setText(text)
        self.hash_link.setToolTip(tooltip(*hint.splitlines()))
        self.hash_link.setEnabled(enabled)

    def _take_hash(self) -> None:
        def show(digest: str) -> None:
            self.digest = digest
            hint = f"{digest}\nOf all {count(content.size, 'byte')}, on every page. Click to copy." if content else ""
            self._say_hash(f"SHA-256 {digest[:6]}…{digest[-6:]}", hint, enabled=True)

        if self.digest:
            QApplication.clipboard().setText(self.digest)
            self.outcome.say("Copied", theme.MUTED)
        elif (content := self._content) is not None:
            self._say_hash("SHA-256 …")
            self._jobs.start(self.hash_link, lambda job: _sha256(content, job), show, self._fail)

    def _fail(self, message: str) -> None:
        self.outcome.say(sentence(message), theme.RED)

    def _ask(self, text: str, choice: str = "") -> QPushButton:
        box = QMessageBox(self)
        box.setWindowTitle("Save")
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(printable(text))
        box.finished.connect(box.deleteLater)
        accept = box.addButton(choice or "Close", QMessageBox.ButtonRole.AcceptRole)
        if choice:
            box.setDefaultButton(box.addButton("Cancel", QMessageBox.ButtonRole.RejectRole))
        box.open()
        return accept

    def save(self) -> None:
        content, name, known = self._content, self._name, self._known
        if content is None or not self.save_link.isEnabled():
            return
        if not content.size or known == [(0, content.size)]:
            self._choose_file(content, name)
            return
        start, end = next((each for each in known if each[1] > self.near), known[-1])
        unknown = content.size - sum(last - first for first, last in known)
        why = content.lack()
        text = f"Of these {count(content.size, 'byte')}, {unknown:,} are {why}, and c2sr never fills them in."
        accept = self._ask(f"{text} It can save a range that is known.", f"Save bytes {start:,}–{end - 1:,} only…")
        accept.clicked.connect(lambda: self._choose_file(content.slice(start, end), f"{name} bytes {start}-{end}"))

    def _choose_file(self, content: Content, name: str) -> None:
        dialog = QFileDialog(self, f"Save {count(content.size, 'byte')}")
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # a trace is refused, and not asked about
        dialog.finished.connect(dialog.deleteLater)
        dialog.selectFile(saving.suggested_name(name))
        # Not until the dialog has closed, since another may follow.
        dialog.fileSelected.connect(lambda path: QTimer.singleShot(0, self, lambda: self._confirm(content, path)))
        dialog.open()

    def _confirm(self, content: Content, path: str) -> None:
        try:
            exists = saving.check_target(path, self._trace_fd)
        except (Error, OSError) as error:
            self._refuse(str(error))
            return
        if exists:
            self._ask(f"{path} exists already.", "Replace it").clicked.connect(lambda: self._write(content, path, True))
        else:
            self._write(content, path, False)

    def _refuse(self, message: str) -> None:
        self._fail("Not saved")
        self._ask(f"{sentence(message)}.")

    def _write(self, content: Content, path: str, replace: bool) -> None:
        self._jobs.start(
            (self, path),
            lambda job: saving.save(content, path, replace, self._trace_fd, job.progress),
            lambda _: self.outcome.say(f"Saved {os.path.basename(path)}", theme.GREEN),
            self._refuse,
            lambda share: self.outcome.say(f"Saving… {share:.0%}", theme.MUTED),
        )
