"""The main window: it opens traces, and sees that all work has ended before it closes."""

import os
import shlex
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QByteArray, QMimeData, QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QMouseEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QMainWindow, QStackedWidget

from c2sr.case.case import log_deed
from c2sr.case.packs import is_pack, unpack_case
from c2sr.gui import garbage, recent, settings, theme
from c2sr.gui.commands import Command, Menu
from c2sr.gui.document import Document
from c2sr.gui.help import show_help
from c2sr.gui.importing import ImportDialog
from c2sr.gui.investigation import Draft
from c2sr.gui.jobs import Job, Jobs, failure_text
from c2sr.gui.menus import Menus
from c2sr.gui.notice import Notice
from c2sr.gui.palette import show_palette
from c2sr.gui.record.dialog import RecordDialog
from c2sr.gui.share.scanning import ScanDialog
from c2sr.gui.status import StatusBar
from c2sr.gui.sweep.page import SweepPage
from c2sr.gui.verify import VerifyDialog
from c2sr.gui.welcome import Welcome
from c2sr.gui.widgets.labels import menu_text
from c2sr.gui.widgets.panels import column, holding
from c2sr.gui.workspace import NamedScene, Workspace
from c2sr.importers.formats import are_logs, is_log
from c2sr.reconstruct.casting import with_own_scene
from c2sr.reconstruct.scene import SceneOrder
from c2sr.text import decode, printable
from c2sr.trace.verify import Verification, headline

if TYPE_CHECKING:
    from c2sr.demo import DemoScene

_SIZE = QSize(1600, 960)
_STEPS = {Qt.MouseButton.BackButton: -1, Qt.MouseButton.ForwardButton: 1}


class _Opened(NamedTuple):
    document: Document
    draft: Draft
    scenes: Sequence[NamedScene] = ()


def _named(scenes: Sequence["DemoScene"]) -> list[NamedScene]:
    return [
        NamedScene(s.title, s.explanation, Draft(s.begin, s.end, (s.command and shlex.join(s.command)) or None))
        for s in scenes
    ]


def _own_scene(document: Document) -> Draft:
    """That of a slice, or else the default."""
    own = with_own_scene(document.trace, SceneOrder(None, None, None))
    return Draft(own.begin, own.end, shlex.join(map(decode, own.command)) if own.command else None)


def _dropped_paths(data: QMimeData) -> list[str]:
    """By their bytes, since a name need not be UTF-8."""
    local = (bytes(url.toEncoded().data()).removeprefix(b"file://") for url in data.urls() if url.isLocalFile())
    return [decode(bytes(QByteArray.fromPercentEncoding(path).data())) for path in local]


class Window(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.jobs = Jobs(self)
        self.workspace: Workspace | None = None
        self._showing: Generator[None, None, None] | None = None
        self.menus, self.status = Menus(), StatusBar(self.jobs)
        self.notice = Notice(self._cancel_opening)
        self.welcome = Welcome(self.ask_for_trace, self.record, self.try_demo, self.sweep)
        self.sweep_page = SweepPage(self.jobs, self.open_event, self.sweep, self._leave_sweep)
        self.recorder, self.verifier = RecordDialog(self.jobs, self), VerifyDialog(self.jobs, self)
        self.welcome.trace_wanted.connect(self.open_trace)
        self.recorder.trace_wanted.connect(self.open_trace)
        self.recorder.uncontained.connect(self.status.sandbox.setHidden)  # its "no network" would mislead
        self.verifier.verified.connect(self.status.show_verification)
        self.verifier.verified.connect(self._log_verification)
        self.status.reload_wanted.connect(self.reload)
        self.status.verify_wanted.connect(self.verify)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(self.sweep_page)
        strips = column(self.notice, self.sweep_page.strip, margins=(6, 0, 6, 2), gap=4)
        self.setCentralWidget(holding(column(strips, self._pages, grow=self._pages)))
        self.setMenuBar(self.menus)
        self.setStatusBar(self.status)
        self.setAcceptDrops(True)
        self._follow_workspace()
        self._take_place()

    def _take_place(self) -> None:
        if self.restoreGeometry(QByteArray.fromHex(settings.recall("geometry", "").encode(errors="ignore"))):
            return
        self.resize(_SIZE.boundedTo(self.screen().availableGeometry().size()))
        if self.size() != _SIZE:  # only the window manager knows how much its frame takes
            self.setWindowState(Qt.WindowState.WindowMaximized)

    def open_trace(
        self,
        path: str,
        begin: int | None = None,
        end: int | None = None,
        command: str | None = None,
        scenes: Sequence["DemoScene"] = (),
    ) -> None:
        if is_log(path):
            self.import_logs([path])
            return

        def work(job: Job) -> _Opened:
            trace = unpack_case(path, progress=job.progress) if is_pack(path) else path
            document, draft = Document(trace, job.progress), Draft(begin, end, command)
            return _Opened(document, _own_scene(document) if draft == Draft() else draft, _named(scenes))

        self._open(f"Opening {path}", work)

    def open_event(self, path: str, event: int | None, shown: Callable[[], None]) -> None:
        def go_there(workspace: Workspace) -> None:
            if event is not None and workspace.investigation.model.find_event(event):
                workspace.events.show_page(workspace.events.table)
                workspace.investigation.select_id(event)
            elif event is not None:
                self.notice.show_error(f"the trace has no event {event} any more")
            shown()

        def work(job: Job) -> _Opened:
            return _Opened(document := Document(path, job.progress), _own_scene(document))

        # What is open may be an earlier reading of a trace that has grown.
        now = self.workspace and self.workspace.investigation
        if self.workspace and now and now.document.path == path and (event is None or now.model.find_event(event)):
            self._cancel_opening()
            self._leave_sweep()
            go_there(self.workspace)
        else:
            self._open(f"Opening {path}", work, go_there)

    def sweep(self) -> None:
        self._pages.setCurrentWidget(self.sweep_page)
        self._follow_workspace()

    def _leave_sweep(self) -> None:
        self._pages.setCurrentWidget(self.workspace or self.welcome)
        self._follow_workspace()

    def open_files(self, paths: list[str]) -> None:
        """One trace, or the logs that make one."""
        if len(paths) == 1:
            self.open_trace(paths[0])
        elif are_logs(paths):
            self.import_logs(paths)
        else:
            self._cancel_opening()
            self.notice.show_error("a window shows one trace: open them one at a time")

    def import_logs(self, paths: list[str]) -> None:
        self.importer = ImportDialog(self.jobs, paths, self)
        self.importer.trace_wanted.connect(self.open_trace)
        self.importer.open()

    def reload(self) -> None:
        """With the same scene, filter, clock and selection. The analyst may work on while the trace is read."""
        if (old := self.workspace) is None:
            return
        path = old.investigation.document.path

        def work(job: Job) -> _Opened:
            return _Opened(Document(path, job.progress), old.investigation.draft, old.scenes)

        self._open(f"Reloading {path}", work, lambda workspace: workspace.go_on_from(old))

    def record(self) -> None:
        self.recorder.present()

    def verify(self) -> None:
        self.verifier.present(self.workspace.investigation.document.path if self.workspace else None)

    def scan(self) -> None:
        self.scanner = ScanDialog(self.jobs, self.workspace.investigation.document.path if self.workspace else "", self)
        self.scanner.open()

    def _log_verification(self, result: Verification) -> None:
        if self.workspace and result.path == self.workspace.investigation.document.path:
            what = f"verified the trace: {headline(result)}"
            self.workspace.investigation.case.change(partial(log_deed, what=what, begin=False))

    def try_demo(self) -> None:
        def work(job: Job) -> _Opened:
            from c2sr.demo import record_demo  # its servers take a while to import

            demo = record_demo()
            return _Opened(Document(demo.path, job.progress), Draft(demo.begin, demo.end), _named(demo.scenes))

        self._open("Recording the demo's incident…", work)

    def try_browser_demo(self) -> None:
        def work(job: Job) -> _Opened:
            from c2sr.demo import record_browser_demo

            demo = record_browser_demo(progress=job.progress)
            scenes = _named(demo.scenes)
            return _Opened(Document(demo.path, job.progress), scenes[0].draft, scenes)

        self._open("Recording Firefox on ten sites…", work)

    def ask_for_trace(self) -> None:
        dialog = QFileDialog(self, "Open a trace, or logs")
        if paths := recent.paths():
            dialog.setDirectory(os.path.dirname(paths[0]))
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        dialog.setNameFilters(["Traces, logs and captures (*)", "Traces and packed cases (*.c2sr *.c2sr-case)"])
        dialog.filesSelected.connect(self.open_files)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def close_trace(self) -> None:
        self._cancel_opening()
        self._drop_workspace()
        self.status.show_nothing()
        self._leave_sweep()

    def _has_trace(self) -> bool:
        return self.workspace is not None or self.notice.working

    def _use_theme(self, name: str) -> None:
        if isinstance(app := QApplication.instance(), QApplication):
            theme.apply(app, name)
            settings.remember("theme", name)

    def _forget_recent(self) -> None:
        recent.forget()
        self._follow_workspace()

    def _show_palette(self) -> None:
        shown = self.workspace if self._pages.currentWidget() is self.workspace else None
        show_palette(self, self.menus.commands, shown.investigation if shown else None)

    def _commands(self) -> list[Command]:
        file, lately = partial(Command, Menu.FILE), partial(Command, Menu.FILE, 10, submenu="Open r&ecent")
        return [
            file(
                10,
                "&Open…",
                self.ask_for_trace,
                "Ctrl+O",
                "A trace, a packed case, or logs of strace, auditd or packets",
            ),
            *(lately(menu_text(path, 200), partial(self.open_trace, path)) for path in recent.paths()),
            lately("Forget these", self._forget_recent, enabled=recent.paths),
            file(10, "Re&load", self.reload, "F5", "Read what has been written since", lambda: self.workspace),
            file(10, "&Verify…", self.verify, hint="Check every frame and stored file, and the signature"),
            file(10, "S&weep a folder…", self.sweep, "Ctrl+Shift+W", "Search many traces at once"),
            file(20, "&Record…", self.record, "Ctrl+N", "Record a command or a running process"),
            file(20, "Try the &demo", self.try_demo),
            file(20, "Try the &browser demo", self.try_browser_demo, hint="One tab of ten. It needs firefox-esr"),
            file(45, "Sca&n a file for secrets…", self.scan, hint="A trace, a packed case, a report or an export"),
            file(90, "&Close the trace", self.close_trace, "Ctrl+W", enabled=self._has_trace),
            file(90, "&Quit", self.close, "Ctrl+Q"),
            Command(Menu.VIEW, 0, "&Command palette…", self._show_palette, "Ctrl+K; Ctrl+Shift+P; Ctrl+P"),
            *(
                Command(
                    Menu.VIEW,
                    40,
                    f"{name.capitalize()} theme",
                    partial(self._use_theme, name),
                    checked=partial(theme.is_current, name),
                )
                for name in theme.THEMES
            ),
            Command(Menu.HELP, 10, "&Terms and keys", lambda: show_help(self, self.menus.commands), "F1"),
        ]

    def _follow_workspace(self) -> None:
        is_sweeping = self._pages.currentWidget() is self.sweep_page
        workspace = self.workspace
        self.menus.offer(self._commands() + (workspace.investigation.commands if workspace and not is_sweeping else []))
        self.sweep_page.follow_window(is_sweeping, workspace.investigation.document.path if workspace else None)
        self.status.setVisible(not (is_sweeping and workspace))  # it would speak of a trace that is not on show
        if is_sweeping:
            self.setWindowTitle("Sweep — c2sr")
            return
        if workspace is None:
            self.welcome.list_recent()
            self.welcome.open_button.setFocus()
            self.setWindowTitle("c2sr")
            return
        name = printable(os.path.basename(workspace.investigation.document.path))
        self.setWindowTitle(f"{name} — c2sr".replace("[*]", "[*][*]"))  # Qt takes a single [*] for a mark of its own

    def _open(
        self, what: str, work: Callable[[Job], _Opened], then: Callable[[Workspace], None] = lambda _: None
    ) -> None:
        notice = self.notice
        self._cancel_opening()
        notice.show_work(what)

        def show(opened: _Opened) -> None:
            self._showing = self._show(opened, then)
            self._step()

        self.jobs.start(notice, work, show, notice.show_error, notice.show_progress)

    def _step(self) -> None:
        """An empty job lets the events that are waiting go first."""
        try:
            if self._showing and next(self._showing, StopIteration) is None:
                self.jobs.start(self.notice, lambda _: None, lambda _: self._step(), self.notice.show_error)
        except Exception as error:
            self.notice.show_error(failure_text(error))

    def _cancel_opening(self) -> None:
        self.jobs.drop(self.notice)
        if self._showing:
            self._showing.close()
        self.notice.hide()

    def _drop_workspace(self) -> None:
        if workspace := self.workspace:
            self.workspace = None
            workspace.arrangement.remember()
            self._discard(workspace)

    def _discard(self, workspace: Workspace) -> None:
        workspace.investigation.case.flush()
        self.jobs.take_over(workspace.jobs)
        self._pages.removeWidget(workspace)
        workspace.deleteLater()
        workspace.destroyed.connect(lambda: QTimer.singleShot(0, garbage.let_go))

    def _show(self, opened: _Opened, then: Callable[[Workspace], None]) -> Generator[None, None, None]:
        """In steps. The trace that is open stays until the new one's views are made."""
        if self.workspace:
            self.workspace.arrangement.remember()  # for the new one to read
        workspace = Workspace(*opened)
        self._pages.addWidget(workspace)
        try:
            yield from workspace.build(self.ask_for_trace, self.record)
        except BaseException:  # cancelled, or a view has failed
            self._discard(workspace)
            raise
        try:
            self._present(workspace)
            then(workspace)
            yield  # for the first paint
        finally:
            workspace.jobs.release()

    def _present(self, workspace: Workspace) -> None:
        document = workspace.investigation.document
        self._drop_workspace()
        self.notice.hide()
        self.workspace = workspace
        self.status.gaps_wanted.connect(workspace.events.show_gaps)
        workspace.investigation.trace_wanted.connect(self.open_trace)
        self.status.show_document(document, workspace.jobs)
        self._pages.setCurrentWidget(workspace)
        recent.add(document.path)
        self._follow_workspace()
        workspace.start_somewhere()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if _dropped_paths(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)  # a move would have the file manager delete the evidence
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        paths = _dropped_paths(event.mimeData())
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.open_files(paths)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.workspace and event.button() in _STEPS:
            self.workspace.investigation.go(_STEPS[event.button()])

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.isVisible():
            settings.remember("geometry", bytes(self.saveGeometry().toHex().data()).decode())
        self._cancel_opening()
        if self.workspace:
            self.workspace.investigation.case.flush()
            self.jobs.take_over(self.workspace.jobs)
            self.workspace.arrangement.remember() if self.isVisible() else None
        self.jobs.drop_all()
        self.hide()
        self.verifier.hide()
        self.recorder.shut_down()
        self.jobs.join()  # a sandbox must be gone before the process is
        super().closeEvent(event)
