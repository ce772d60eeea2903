"""What to record and how, checked in the window's own words."""

import itertools
import os
import re
import shlex

from PySide6.QtWidgets import QLineEdit, QWidget

from c2sr.errors import Error
from c2sr.gui import theme
from c2sr.gui.jobs import Jobs
from c2sr.gui.record.job import Recording
from c2sr.gui.record.processes import ProcessPicker, describe
from c2sr.gui.widgets.forms import PathField, Wanted, ask_for_path, form, line, tick
from c2sr.gui.widgets.labels import Label, button, tooltip
from c2sr.gui.widgets.panels import Panel, column, holding, row
from c2sr.record.settings import SMALLEST_MAX_SIZE, Settings

_MEGABYTE = 10**6
_MARGINS = (12, 12, 12, 10)
_ISOLATED = (
    "It runs with no network, the system's programs read-only and a throwaway home. Of your files it gets only copies: "
    "of those in the command, and of the exposed paths."
)
_LOOSE = "⚠ Without isolation the program is not contained: it runs with your rights, your files and your network."
_ATTACHED = (
    "⚠ A running process is not contained: it keeps its rights, its files and its network, and runs on after Stop. "
    "Its descendants are recorded too."
)
_SECRETS = "The trace holds everything that the program reads, secrets included."
_KEY_IN_REACH = " A program that is not isolated can read your signing key too."


class FieldError(Error):
    def __init__(self, field: QWidget, message: str) -> None:
        super().__init__(message)
        self.field = field


def _words(field: QLineEdit, what: str) -> list[str]:
    try:
        words = shlex.split(field.text())
    except ValueError as error:
        raise FieldError(field, f"{what} cannot be split into words: {str(error).lower()}") from None
    return [os.path.expanduser(word) if word.startswith("~/") else word for word in words]


def _here() -> str:
    try:
        return os.getcwd()
    except OSError:
        return os.path.expanduser("~")


class Form(QWidget):
    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self.kinds, self.processes = Panel(), ProcessPicker(jobs)
        self.command_page = self._command_page()
        self.process_page = holding(
            column(self.processes, Label(_ATTACHED, theme.YELLOW, True), grow=self.processes, margins=_MARGINS, gap=8)
        )
        self.kinds.add_page("A command", self.command_page)
        self.kinds.add_page("A running process", self.process_page)
        self.kinds.tabs.currentChanged.connect(self.begin)
        self.output, self.force = PathField("The trace to write", "new file"), tick("Replace it if it exists")
        self.limit = line("none")
        self.limit.setFixedWidth(90)
        self.key = PathField("The private key to sign with", "file", "Optional: an Ed25519 private key")
        self.passphrase = line("Passphrase, if any")
        self.passphrase.setEchoMode(QLineEdit.EchoMode.Password)
        self.passphrase.setFixedWidth(self.force.sizeHint().width())
        self.enter = tick("Follow programs into their own sandboxes, which weakens those")
        self.enter.setToolTip(tooltip("Otherwise, what a program does under its own seccomp filter may be a gap"))
        self.tls_keys = tick("Take the keys of its TLS connections, so that the trace shows their plaintext")
        self.tls_keys.setToolTip(tooltip("Whoever has the trace can then read their passwords and cookies too"))
        self.tls_keys.setChecked(True)
        self.caution = Label(colour=theme.MUTED, wrap=True)
        common = form(
            ("Trace", row(self.output, self.force, grow=self.output)),
            (
                "Size limit",
                row(self.limit, Label("MB. The recording ends before the trace outgrows it", theme.MUTED), None),
            ),
            ("Sign with", row(self.key, self.passphrase, grow=self.key)),
            ("", self.enter),
            ("", self.tls_keys),
            ("", self.caution),
        )
        common.setContentsMargins(13, 0, 13, 0)
        self.setLayout(column(self.kinds, common, grow=self.kinds, gap=12))
        self.isolate.toggled.connect(self._explain)
        self.key.field.textChanged.connect(self._explain)
        self.suggest_output()
        self._explain()

    def _command_page(self) -> QWidget:
        self.command = line("./updater --check")
        self.command.setToolTip(tooltip("It is split into words as a shell would. For pipes, write sh -c '…'"))
        self.folder = PathField("The working folder", "folder")
        self.folder.field.setText(_here())
        self.isolate = tick("Isolate it in the sandbox")
        self.isolate.setChecked(True)
        self.containment = Label(wrap=True)
        self.exposed = line("Optional: more files and folders that it may read")
        adders = (
            button("Add file…", lambda: self._expose("file")),
            button("Add folder…", lambda: self._expose("folder")),
        )
        self._exposure = holding(row(self.exposed, *adders, grow=self.exposed))
        fields = form(
            ("Command", self.command),
            ("Working folder", self.folder),
            ("", self.isolate),
            ("Exposed paths", self._exposure),
            ("", self.containment),
        )
        return holding(column(fields, None, margins=_MARGINS))

    @property
    def _attaching(self) -> bool:
        return self.kinds.pages.currentWidget() is self.process_page

    def begin(self) -> None:
        self._explain()
        if self._attaching:
            self.processes.refresh()
        (self.processes if self._attaching else self.command).setFocus()

    def suggest_output(self) -> None:
        """A name that is free, next to the last."""
        stem = re.sub(r"(-\d+)?\.c2sr$", "", self.output.path) or os.path.join(_here(), "incident")
        names = (f"{stem}{f'-{number}' if number > 1 else ''}.c2sr" for number in itertools.count(1))
        self.output.field.setText(next(name for name in names if not os.path.lexists(name)))
        self.force.setChecked(False)

    def _explain(self) -> None:
        isolated = self.isolate.isChecked()
        self.containment.say(_ISOLATED if isolated else _LOOSE, theme.MUTED if isolated else theme.YELLOW)
        self._exposure.setEnabled(isolated)
        self.passphrase.setEnabled(bool(self.key.path))
        self.caution.say(_SECRETS + _KEY_IN_REACH * bool(self.key.path and (self._attaching or not isolated)))

    def _expose(self, wanted: Wanted) -> None:
        def add(path: str) -> None:
            self.exposed.setText(f"{self.exposed.text()} {shlex.quote(path)}".lstrip())

        ask_for_path(self, f"A {wanted} to expose", wanted, self.folder.path).fileSelected.connect(add)

    def recording(self) -> Recording:
        """Raises Error, which names a field where it can."""
        pid, folder, isolate = self._pid() if self._attaching else None, None, False
        command: list[str] = []
        exposed: list[str] = []
        if pid is None:
            command, folder, isolate = self._command(), self.folder.path or _here(), self.isolate.isChecked()
            if not os.path.isdir(folder):
                raise FieldError(self.folder, f"the working folder {folder} is not there")
            exposed = [os.path.join(folder, path) for path in _words(self.exposed, "the paths")] if isolate else []
        force, enter, tls_keys = (box.isChecked() for box in (self.force, self.enter, self.tls_keys))
        key = self.key.path or None
        settings = Settings(
            self._output(), command, pid, force, isolate, exposed, self._max_size(), key, enter, tls_keys
        )
        return Recording(settings, folder, self.passphrase.text())

    def _command(self) -> list[str]:
        words = _words(self.command, "the command")
        if not words:
            raise FieldError(self.command, "there is no command to record")
        unquoted = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "", self.command.text())
        if operator := re.search(r"[|&;<>]+", unquoted):
            raise FieldError(self.command, f"no shell runs the command: quote the {operator[0]}, or write sh -c '…'")
        return words

    def _pid(self) -> int:
        chosen = self.processes.chosen
        if chosen is None:
            raise FieldError(self.processes, "no process is selected")
        now = describe(chosen.pid)
        if now is None or now.started != chosen.started:
            self.processes.refresh()
            raise FieldError(self.processes, f"the process {chosen.pid} has ended")
        return chosen.pid

    def _output(self) -> str:
        if not self.output.path:
            raise FieldError(self.output, "the trace needs a file name")
        path = os.path.normpath(os.path.join(_here(), self.output.path))
        if os.path.isdir(path):
            raise FieldError(self.output, f"the trace needs a file name, and {path} is a folder")
        if os.path.lexists(path) and not self.force.isChecked():
            raise FieldError(self.output, f"{path} exists already: give another name, or tick “{self.force.text()}”")
        return path

    def _max_size(self) -> int | None:
        written = self.limit.text().strip()
        if not written:
            return None
        if not re.fullmatch(r"\d{1,9}(\.\d{1,6})?", written) or float(written) * _MEGABYTE < SMALLEST_MAX_SIZE:
            least = SMALLEST_MAX_SIZE / _MEGABYTE
            raise FieldError(self.limit, f"the size limit is a number of megabytes, and at least {least}")
        return round(float(written) * _MEGABYTE)
