"""The main window: it opens traces, and sees that all work has ended before it closes."""

import os
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QFileDialog, QMainWindow, QStackedWidget

from c2sr.demo import record_demo
from c2sr.gui.commands import Command, Menu
from c2sr.gui.document import Document
from c2sr.gui.investigation import Draft
from c2sr.gui.jobs import Job, Jobs
from c2sr.gui.menus import Menus
from c2sr.gui.record.dialog import RecordDialog
from c2sr.gui.status import StatusBar
from c2sr.gui.verify import VerifyDialog
from c2sr.gui.welcome import Notice, Welcome
from c2sr.gui.widgets.panels import column, holding, row
from c2sr.gui.workspace import Workspace
from c2sr.text import printable

_SIZE = QSize(1600, 960)


class Window(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.jobs = Jobs(self)
        self.workspace: Workspace | None = None
        self.menus, self.status = Menus(), StatusBar(self.jobs)
        self.notice = Notice(self._cancel_opening)
        self.welcome = Welcome(self.ask_for_trace, self.record, self.try_demo)
        self.recorder, self.verifier = RecordDialog(self.jobs, self), VerifyDialog(self.jobs, self)
        self.recorder.trace_wanted.connect(self.open_trace)
        self.recorder.uncontained.connect(self.status.sandbox.setHidden)  # its "no network" would mislead
        self.verifier.verified.connect(self.status.show_verification)
        self.status.reload_wanted.connect(self.reload)
        self.status.verify_wanted.connect(self.verify)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self.setCentralWidget(holding(column(row(self.notice, margins=(6, 0, 6, 2)), self._pages, grow=self._pages)))
        self.setMenuBar(self.menus)
        self._offer_commands()
        self.setStatusBar(self.status)
        self.setWindowTitle("c2sr")
        self.welcome.open_button.setFocus()
        room = self.screen().availableGeometry()
        self.resize(_SIZE.boundedTo(room.size()))
        if self.size() != _SIZE:  # only the window manager knows how much its frame takes
            self.setWindowState(Qt.WindowState.WindowMaximized)

    def open_trace(
        self, path: str, begin: int | None = None, end: int | None = None, command: str | None = None
    ) -> None:
        self._open(f"Opening {path}", lambda job: (Document(path, job.progress), Draft(begin, end, command)))

    def reload(self) -> None:
        """With the same scene, filter and selected event."""
        if self.workspace is None:
            return
        investigation, text = self.workspace.investigation, self.workspace.filter_bar.field.text()
        path, draft, event = investigation.document.path, investigation.draft, investigation.selected_event
        id = event.id if event else None

        def restore(workspace: Workspace) -> None:
            if text:
                workspace.investigation.filter_wanted.emit(text)
            if id is not None:
                workspace.investigation.select_id(id)

        self._open(f"Reloading {path}", lambda job: (Document(path, job.progress), draft), restore)

    def record(self) -> None:
        self.recorder.present()

    def verify(self) -> None:
        self.verifier.present(self.workspace.investigation.document.path if self.workspace else None)

    def try_demo(self) -> None:
        def work(job: Job) -> tuple[Document, Draft]:
            demo = record_demo()
            return Document(demo.path, job.progress), Draft(demo.begin, demo.end)

        self._open("Recording the demo's incident…", work)

    def ask_for_trace(self) -> None:
        dialog = self._file_dialog("Open a trace", self.open_trace)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
        dialog.setNameFilters(["Traces (*.c2sr)", "All files (*)"])
        dialog.open()

    def _offer_commands(self) -> None:
        file = partial(Command, Menu.FILE)
        own = [
            file(10, "&Open…", self.ask_for_trace, "Ctrl+O"),
            file(10, "Re&load", self.reload, "F5", enabled=lambda: self.workspace),
            file(10, "&Verify…", self.verify),
            file(20, "&Record…", self.record, "Ctrl+N"),
            file(20, "Try the &demo", self.try_demo),
            file(90, "&Quit", self.close, "Ctrl+Q"),
        ]
        self.menus.offer(own + (self.workspace.investigation.commands if self.workspace else []))

    def _file_dialog(self, title: str, chosen: Callable[[str], None]) -> QFileDialog:
        dialog = QFileDialog(self, title)
        if self.workspace:
            dialog.setDirectory(os.path.dirname(os.path.abspath(self.workspace.investigation.document.path)))
        dialog.fileSelected.connect(chosen)
        dialog.finished.connect(dialog.deleteLater)
        return dialog

    def _open(
        self,
        what: str,
        work: Callable[[Job], tuple[Document, Draft]],
        then: Callable[[Workspace], None] = lambda _: None,
    ) -> None:
        self.notice.show_work(what)
        self.jobs.start(
            self.notice,
            work,
            lambda opened: then(self._show(opened)),
            self.notice.show_error,
            self.notice.show_progress,
        )

    def _cancel_opening(self) -> None:
        self.jobs.drop(self.notice)
        self.notice.hide()

    def _show(self, opened: tuple[Document, Draft]) -> Workspace:
        document, draft = opened
        if self.workspace:
            self.jobs.take_over(self.workspace.jobs)
            self._pages.removeWidget(self.workspace)
            self.workspace.deleteLater()
        self.workspace = workspace = Workspace(document, draft, self.ask_for_trace)
        self.status.gaps_wanted.connect(workspace.events.show_gaps)
        self.notice.hide()
        self._pages.setCurrentIndex(self._pages.addWidget(workspace))
        workspace.start_somewhere()
        workspace.events.table.setFocus()
        self.status.show_document(document)
        self._offer_commands()
        # Qt takes a single [*] in a title for its mark of unsaved changes.
        self.setWindowTitle(f"{printable(os.path.basename(document.path))} — c2sr".replace("[*]", "[*][*]"))
        return workspace

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.workspace:
            self.jobs.take_over(self.workspace.jobs)
        self.jobs.drop_all()
        self.hide()
        self.verifier.hide()
        self.recorder.shut_down()
        self.jobs.join()  # a sandbox must be gone before the process is
        super().closeEvent(event)
