"""The dialog that makes a trace of other tools' logs."""

import os
import re
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QFileDialog, QWidget

from c2sr.clock import Timing
from c2sr.gui import theme
from c2sr.gui.jobs import Jobs
from c2sr.gui.share.work import WorkLine
from c2sr.gui.widgets.forms import PathField, form, line, make_default
from c2sr.gui.widgets.labels import Label, button, link, sentence
from c2sr.gui.widgets.panels import column, holding, row
from c2sr.text import count, printable

if TYPE_CHECKING:
    from c2sr.importers import Import, Preview

_WIDTH = 680
_LISTED = 6
_TIMES = {
    Timing.NO_DATE: "The log has times of day only. What you leave empty is shown as unknown.",
    Timing.NO_ZONE: "The log has local times, and perhaps no full date. What you leave empty is shown as unknown.",
    Timing.RELATIVE: "The log has only the times between its lines.",
    Timing.NONE: "The log has no times, so its events are shown in their order.",
}


def _free_name(log: str) -> str:
    folder, name = os.path.split(os.path.abspath(log))
    stem = os.path.join(folder if os.access(folder, os.W_OK) else os.path.expanduser("~"), name)
    stem = re.sub(r"(\.(log|txt|out|gz|bz2|xz|zst|pcap|pcapng|\d+))+\Z", "", stem)
    names = (f"{stem}{f'-{number}' * (number > 1)}.c2sr" for number in range(1, 10_000))
    return next((name for name in names if not os.path.lexists(name)), "")


class ImportDialog(QDialog):
    trace_wanted = Signal(str)

    def __init__(self, jobs: Jobs, paths: list[str], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Import logs")
        self._jobs, self._paths, self._others = jobs, list[str](), list[str]()
        self._is_known = False
        self.files, self.times, self.work = Label(wrap=True), Label(colour=theme.MUTED, wrap=True), WorkLine(jobs)
        self.add = link("Add files…", self._ask, "The rest of a set, a capture of packets, or a log of TLS keys")
        self.add_others = link("", lambda: self._look(self._others), "They are named like the files of one set")
        self.date, self.zone = line("of the first line, such as 2026-03-01"), line("such as Europe/Berlin or +02:00")
        self.folder, self.host = line("where the command was started, if the log does not say"), line("optional")
        self.output = PathField("Save the trace", "new file")
        self.output.field.setText(_free_name(paths[0]))
        self._date, self._zone, self._folder = (
            holding(form(pair)) for pair in (("Date", self.date), ("Time zone", self.zone), ("Folder", self.folder))
        )
        rest = form(("Host", self.host), ("Trace", self.output))
        adding = row(self.add, self.add_others, None, gap=14)
        self._inputs = holding(
            column(self.files, adding, self.times, self._date, self._zone, self._folder, rest, gap=8)
        )
        self.import_button = button("Import", self._import, primary=True)
        buttons = row(None, button("Close", self.reject), self.import_button, gap=8)
        self.setLayout(column(self._inputs, None, self.work, buttons, margins=(14, 14, 14, 12), gap=10))
        self.setMinimumWidth(_WIDTH)
        make_default(self, self.import_button)
        self.work.changed.connect(self._enable)
        self.finished.connect(self.work.drop)
        self.finished.connect(self.deleteLater)
        self._look(paths)

    def _enable(self) -> None:
        self._inputs.setEnabled(not self.work.busy)
        self.import_button.setEnabled(self._is_known and not self.work.busy)

    def _ask(self) -> None:
        dialog = QFileDialog(self, "Add files", os.path.dirname(self._paths[0]))
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        dialog.filesSelected.connect(self._look)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _look(self, more: list[str]) -> None:
        """Files that do not go with the others are refused, and leave the dialog as it was."""
        paths = list(dict.fromkeys([*self._paths, *more]))

        def look() -> "Preview":
            from c2sr.importers import preview

            return preview(paths)

        if not self._paths:
            self._paths = paths
            self.files.say(printable(paths[0], 200))
            for part in (self.add_others, self.times, self._date, self._zone, self._folder):
                part.hide()
        self.work.start(look, partial(self._show, paths), "Cancelled.")

    def _show(self, paths: list[str], found: "Preview") -> None:
        self._paths, self._others, self._is_known = paths, found.others, True
        names = [f"{printable(os.path.basename(name), 60)} ({format})" for name, format in found.files[:_LISTED]]
        self.files.say(
            ", ".join(names) + f", and {len(found.files) - len(names):,} more" * (len(found.files) > _LISTED)
        )
        self.add_others.setText(f"Add the {count(len(found.others), 'other file')} of this set")
        self.add_others.setVisible(bool(found.others))
        self.times.say(_TIMES.get(found.timing, ""))
        self.times.setVisible(found.timing != Timing.TRUE)
        self._date.setVisible(found.timing in (Timing.NO_DATE, Timing.NO_ZONE))
        self._zone.setVisible(found.timing in (Timing.NO_DATE, Timing.NO_ZONE))
        self._folder.setVisible(any(format == "strace" for _, format in found.files))
        self._enable()
        (self.date if self._date.isVisibleTo(self) else self.import_button).setFocus()

    def _import(self) -> None:
        paths, output, work = self._paths, self.output.path, self.work
        date, zone, folder, host = (
            each.text().strip() or None for each in (self.date, self.zone, self.folder, self.host)
        )
        if os.path.lexists(output) or not output:
            work.refuse(sentence(f"{output} exists; choose another name" if output else "name the trace"))
            return

        def run() -> "Import":
            from c2sr.importers import import_logs

            def progress(share: float) -> None:
                work.tell(f"Importing, {share:.0%}")

            return import_logs(paths, output, date=date, zone=zone, folder=folder, host=host, progress=progress)

        work.start(run, self._finish, "Cancelled: no trace was written.")

    def _finish(self, made: "Import") -> None:
        self.trace_wanted.emit(made.path)
        self.accept()
