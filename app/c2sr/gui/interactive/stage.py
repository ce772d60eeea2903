"""The window in which a held attempt is steered, and which has its terminals."""

from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QCloseEvent, QKeySequence
from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.attempts.run import Runner
from c2sr.gui.interactive.terminal import SharedScreen, TerminalView
from c2sr.gui.jobs import Job
from c2sr.gui.widgets.labels import Label, button, sentence
from c2sr.gui.widgets.panels import Panel, column, row
from c2sr.reconstruct.interactive.interaction import Interaction
from c2sr.reconstruct.interactive.relay import News, Order

_STRIP, _ROOMY = QSize(860, 76), QSize(960, 600)
_TITLES = {"program": "The program", "debugger": "The debugger", "gdb": "gdb", "shell": "Shell"}
_BEFORE_SEND = "gdb or a shell could change what follows, so with either the attempt cannot be consistent."
_AFTER_SEND = "The attempt's trace is sealed, so nothing that you do now bears on the verdict."
_IN_A_DEBUGGER = "The script gets its recorded input. No time limit runs, and the attempt cannot be consistent."
_IN_A_DISPLAY = "The program shows in a window of its own. No time limit runs."


class StageWindow(QWidget):
    def __init__(self, runner: Runner, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Dialog)  # which is put over its parent
        self._runner, self._wish = runner, Interaction()
        self._screens: dict[int, SharedScreen] = {}  # the job's thread adds to it
        self.views: dict[int, TerminalView] = {}
        self._is_running = self._is_held = self._is_visited = False
        self.setWindowTitle("The stage — c2sr")
        self.state, self.advice, self.panel = Label(wrap=True), Label(colour=theme.MUTED, wrap=True), Panel()
        self.state.setFont(theme.font(bold=True))
        self.gdb = self._button("gdb", "gdb", "G", "Attach gdb to the held process")
        self.shell = self._button("Shell", "shell", "S", "Open a shell on the stage's files")
        self.stop = self._button("■  Stop", "stop", "Q", "End the attempt here, and judge it as far as it got")
        self.go_on = self._button("▶  Continue", "continue", "Return", "Close gdb and the shells, and go on", True)
        words = column(self.state, self.advice, gap=2)
        bar = row(words, self.gdb, self.shell, self.stop, self.go_on, grow=words, margins=(6, 0, 0, 0), gap=8)
        self._hint = Label("Open gdb on the held process, or a shell on the stage's files", theme.MUTED)
        self._hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        body = column(self._hint, self.panel)
        self.setLayout(column(bar, body, grow=body, margins=(8, 8, 8, 8), gap=8))
        self.panel.pages.currentChanged.connect(self._focus)
        runner.changed.connect(self._follow_run)

    def _button(self, text: str, order: str, key: str, hint: str, primary: bool = False) -> QWidget:
        made = button(text, partial(self._order, Order(order)), f"{hint} (Ctrl+Shift+{key})", primary)
        made.setShortcut(QKeySequence(f"Ctrl+Shift+{key}"))
        return made

    def _order(self, order: Order) -> None:
        if self._is_running and self._runner.run:
            self._runner.run.series.order(order)

    def prepare(self, wish: Interaction) -> None:
        """For the next attempt. It shows once there is something to steer."""
        for view in self.views.values():
            self.panel.tabs.removeTab(0)
            self.panel.pages.removeWidget(view)
            view.deleteLater()
        self._wish, self._screens, self.views = wish, {}, {}
        self._is_running, self._is_held, self._is_visited = True, False, False
        self.panel.hide()
        self._hint.setVisible(wish.tools)
        self._say("Running…", _IN_A_DEBUGGER if wish.debugger else _IN_A_DISPLAY * wish.display)
        self.hide()
        self.resize(_ROOMY if wish.tools or wish.terminal or wish.debugger else _STRIP)
        self.setVisible(wish.display)

    def listen(self, job: Job, news: News) -> None:
        """On the job's thread."""
        if news.what == "opened":
            self._screens[news.terminal] = SharedScreen()
        elif news.what == "output" and (answer := self._screens[news.terminal].feed(news.data)):
            self._order(Order("type", news.terminal, answer))
        if news.what != "output":
            job.post(partial(self._hear, news))

    def _hear(self, news: News) -> None:
        if news.what == "held":
            self._is_held = self._is_visited = True
            at_end = self._wish.hold == "end"
            self._say(
                news.text[0].upper() + news.text[1:], (_AFTER_SEND if at_end else _BEFORE_SEND) * self._wish.tools
            )
            self._present()
            if run := self._runner.run:
                self._runner.moved.emit(len(run.attempts), news.event)
        elif news.what in ("released", "left"):
            self._is_held, self._is_visited = False, news.what == "released"
            self._say("gdb has let it run. At SEND it stops again" if self._is_visited else "Running…")
        elif news.what == "refused":
            self.advice.say(sentence(news.text), theme.RED)
        elif news.what == "opened":
            self._add(news.terminal, _TITLES[news.text])
        elif news.what == "ended":
            view = self.views[news.terminal]
            view.ended = True
            view.viewport().update()
            self.panel.retitle(view, f"{self.panel.tabs.tabText(self.panel.pages.indexOf(view))} (ended)")

    def _add(self, number: int, title: str) -> None:
        view = self.views[number] = TerminalView(self._screens[number])
        view.typed.connect(lambda keys: self._order(Order("type", number, keys)))
        view.resized.connect(lambda rows, columns: self._order(Order("resize", number, size=(rows, columns))))
        self._hint.hide()
        self.panel.add_page(title, view)
        self.panel.show_page(view)
        self.panel.show()
        self._present()

    def _present(self) -> None:
        self.show()
        self.activateWindow()
        self._focus()

    def _focus(self) -> None:
        (self.panel.pages.currentWidget() or self.go_on).setFocus()

    def _say(self, state: str, advice: str = "") -> None:
        self.state.say(state)
        self.advice.say(advice, theme.MUTED)
        self.advice.setVisible(bool(advice) or self._is_held)
        for tool in (self.gdb, self.shell):
            tool.setVisible(self._wish.tools and bool(self._wish.hold))
            tool.setEnabled(self._is_held)
        self.go_on.setVisible(bool(self._wish.hold))
        self.go_on.setEnabled(self._is_visited)
        self.go_on.setProperty("text", "Finish" if self._wish.hold == "end" else "▶  Continue")
        self.go_on.setProperty("shortcut", QKeySequence("Ctrl+Shift+Return"))  # which a new text clears
        self.stop.setEnabled(self._is_running)

    def _follow_run(self) -> None:
        if self._is_running and not self._runner.busy:
            self._is_running = self._is_held = self._is_visited = False
            self._say("The attempt is over", "Its verdict is in the main window.")
            self.setVisible(self.isVisible() and bool(self.views))

    def closeEvent(self, event: QCloseEvent) -> None:
        """Nothing may stay held unseen."""
        self._order(Order("stop"))
        super().closeEvent(event)
