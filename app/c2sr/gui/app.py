"""Starts the window."""

import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import TYPE_CHECKING

from PySide6.QtCore import QMessageLogContext, QTimer, QtMsgType, qInstallMessageHandler
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from c2sr._native import built
from c2sr.errors import Error
from c2sr.gui import garbage, settings, theme
from c2sr.gui.window import Window
from c2sr.text import printable

if TYPE_CHECKING:
    from c2sr.demo import DemoScene

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SIGNAL_CHECK_MS = 100
# While a job computes, the UI thread waits this long after every call into Qt. The default is ten times as much.
_SWITCH_SECONDS = 0.0005


def _application() -> QApplication:
    """Without a display Qt aborts, after several paragraphs. This ends with one line instead."""
    if isinstance(running := QApplication.instance(), QApplication):
        return running
    if not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise Error("cannot open the window: there is no display (neither DISPLAY nor WAYLAND_DISPLAY is set)")
    complaints: list[str] = []

    def listen(kind: QtMsgType, _: QMessageLogContext, message: str) -> None:
        complaints.append(message.strip().partition("\n")[0])
        if kind == QtMsgType.QtFatalMsg:
            print(f"c2sr: cannot open the window: {printable(complaints[0])}", file=sys.stderr, flush=True)
            os._exit(Error.status)  # Qt would abort as soon as this returned

    qInstallMessageHandler(listen)
    try:
        return QApplication(["c2sr"])
    finally:
        qInstallMessageHandler(None)


def prepare() -> tuple[QApplication, Window]:
    """Raises Error if there is no display."""
    QApplication.setDesktopFileName("c2sr")  # by which a desktop finds the window's entry and icon
    app = _application()
    app.setWindowIcon(QIcon(built("packaging/desktop/c2sr.svg")))
    theme.apply(app, settings.recall("theme", ""))
    sys.setswitchinterval(_SWITCH_SECONDS)
    garbage.tune()
    window = Window()
    garbage.keep_all()
    return app, window


def run(
    path: str | None,
    begin: int | None = None,
    end: int | None = None,
    command: str | None = None,
    scenes: Sequence["DemoScene"] = (),
) -> int:
    """Returns the exit status once the window is closed. Raises Error if there is no display."""
    app, window = prepare()
    received: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        received.append(number)

    # Python runs a signal's handler only between its own instructions, and an idle Qt executes none.
    watch = QTimer(window, interval=_SIGNAL_CHECK_MS)
    watch.timeout.connect(lambda: received and app.exit())
    watch.start()
    earlier = {number: signal.signal(number, note) for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN}
    try:
        window.show()
        if path is not None:
            window.open_trace(path, begin, end, command, scenes)
        app.exec()
    finally:
        window.close()
        for number, handler in earlier.items():
            signal.signal(number, handler)
    return 128 + received[0] if received else 0
