"""Works a real window on a large recording, and prints how long the analyst has to wait.

The window runs in a process of its own, on the present display or else under Xvfb.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_FILTERS = (
    "call == sendfile",
    "kind != timing and result > 0",
    'call in {sendfile, read} and resource contains "1" and result > 0',
    "process.name == nginx and result == EAGAIN",
)
_SIZE = 1600, 960
_SCREEN = "-screen 0 1920x1080x24"


class Session:
    """A timer that is due every millisecond shows for how long the UI thread is held up."""

    def __init__(self, path: str, started: float) -> None:
        from PySide6.QtCore import Qt, QTimer

        from c2sr.gui.app import prepare

        self.app, self.window = prepare()
        self.window.resize(*_SIZE)
        self.window.show()
        self.figures: dict[str, float] = {}
        self.stalls: dict[str, float] = {}
        self._phase, self._beat = "Opening", time.perf_counter()
        self._timer = QTimer(self.window, interval=1, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._note_beat)
        self.until(lambda: self.window.windowHandle().isExposed())
        self.window.activateWindow()
        self.until(self.window.isActiveWindow)
        asked = self._beat = time.perf_counter()
        self._timer.start()
        self.window.open_trace(path)
        self.until(lambda: self.window.workspace or self.window.jobs.idle)
        if self.window.workspace is None:
            sys.exit(self.window.notice.message.text())
        self.workspace, self.view = self.window.workspace, self.window.workspace.timeline.view
        self.until(lambda: all(self.view.marks.get(lane.branch) for lane in self._lanes()))
        self.window.repaint()
        self.figures["First paint, from Open"] = time.perf_counter() - asked
        self.figures["First paint, from the command"] = time.time() - started
        self.settle()

    def _lanes(self) -> list[Any]:
        return [lane for lane in map(self.view.lanes.listed.__getitem__, self.view.visible) if lane.has_marks]

    def _note_beat(self) -> None:
        now = time.perf_counter()
        self.stalls[self._phase], self._beat = max(self.stalls.get(self._phase, 0), now - self._beat), now

    def until(self, condition: Callable[[], object]) -> None:
        from PySide6.QtCore import QEventLoop

        while True:
            self.app.processEvents(QEventLoop.ProcessEventsFlag.AllEvents)
            if condition():
                return
            time.sleep(0.001)

    def settle(self) -> None:
        calm = time.perf_counter() + 0.02
        self.until(lambda: time.perf_counter() > calm and self.workspace.jobs.idle and self.window.jobs.idle)

    def enter(self, phase: str) -> None:
        self.settle()
        self._phase = phase

    def press(self, keys: str) -> float:
        """Returns how long it took until the window was painted."""
        from PySide6.QtGui import QKeySequence
        from PySide6.QtTest import QTest

        began = time.perf_counter()
        QTest.keySequence(self.app.focusWidget() or self.window, QKeySequence(keys))
        self.app.processEvents()
        self.app.processEvents()
        return time.perf_counter() - began

    def pan_and_zoom(self, name: str) -> None:
        self.enter("Panning and zooming")
        self.view.setFocus()
        frames = []
        for key in "WWWDDA" * 16 + "SSSAAD" * 16:
            before, took = self.view.span, self.press(key)
            frames += [took] * (self.view.span != before)
        self.figures[f"A frame, {name}: median"] = statistics.median(frames)
        self.figures[f"A frame, {name}: slowest"] = max(frames)

    def filter(self, text: str) -> float:
        investigation, field = self.workspace.investigation, self.workspace.filter_bar.field
        self.enter("Filtering")
        field.setFocus()
        field.setText(text)
        began = time.perf_counter()
        self.press("Return")
        self.until(lambda: investigation.filter_text == text)
        self.app.processEvents()
        return time.perf_counter() - began

    def browse(self) -> None:
        investigation, table = self.workspace.investigation, self.workspace.events.table
        self.enter("Scrolling the events")
        self.workspace.events.show_page(table)
        for step in range(40):
            table.verticalScrollBar().setValue(table.verticalScrollBar().maximum() * step // 39)
            self.app.processEvents()
        self.enter("Stepping through events")
        investigation.select_id(len(investigation.model.events) // 2)
        table.setFocus()
        for _ in range(30):
            self.press("Down")
            self.settle()
        self.enter("Selecting the busiest resources")
        rows = investigation.document.index.tables.resources
        for index in sorted(range(len(rows)), key=lambda index: -rows[index].events)[:8]:
            investigation.select_resource(investigation.model.resources[index])
            self.settle()
        self.enter("Scrolling the lanes")
        for _ in range(40):
            self.view.scrollbar.setValue(self.view.scrollbar.value() + 6)
            self.app.processEvents()
        self.view.scrollbar.setValue(0)

    def drag_handles(self) -> None:
        from PySide6.QtCore import QPoint, Qt
        from PySide6.QtTest import QTest

        self.enter("Dragging the handles")
        self.view.setFocus()
        self.press("F")
        for at, direction in ((1, -1), (0, 1)):
            start, port = self.view.handles[at].flag.center().toPoint(), self.view.viewport()
            QTest.mousePress(port, Qt.MouseButton.LeftButton, pos=start)
            for step in range(1, 40):
                QTest.mouseMove(port, start + QPoint(5 * step * direction, 2 * step))
                self.app.processEvents()
            QTest.mouseRelease(port, Qt.MouseButton.LeftButton, pos=start)
            self.settle()


def measure_here(path: str, started: float) -> None:
    session = Session(path, started)
    session.pan_and_zoom("by resource")
    session.figures["A column filter: slowest"] = max(map(session.filter, _FILTERS))
    session.pan_and_zoom("filtered")
    session.filter("")
    session.browse()
    session.drag_handles()
    session.enter("Arranging by process")
    session.view.show_by_process(True)
    session.pan_and_zoom("by process")
    session.window.close()
    figures = session.figures | {f"Longest stall: {name.lower()}": value for name, value in session.stalls.items()}
    document = session.workspace.investigation.document
    counts = len(document.index), len(document.model.resources), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([figures, *counts]), flush=True)


def measure(path: Path, env: dict[str, str]) -> Any:
    screen = [] if env.get("DISPLAY") else ["xvfb-run", "-a", "-s", _SCREEN]
    command = 'exec "$0" "$1" --here "$2" "$EPOCHREALTIME"'
    words = [*screen, "bash", "-c", command, sys.executable, __file__, str(path)]
    return json.loads(subprocess.run(words, env=env | {"LC_ALL": "C.UTF-8"}, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    if sys.argv[1:2] == ["--here"]:
        measure_here(sys.argv[2], float(sys.argv[3]))
        return
    from index import record

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?", type=Path, help="by default, nginx is recorded serving 50,000 pages")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = options.trace or Path(scratch, "site-10.c2sr")
        if options.trace is None:
            record("site-10", path)
        env = {"XDG_CACHE_HOME": scratch, **os.environ, "XDG_CONFIG_HOME": scratch}
        subprocess.run([sys.executable, "-m", "c2sr", "info", path], env=env, check=True, stdout=subprocess.DEVNULL)
        runs = [measure(path, env) for _ in range(options.repeats)]
    print(f"{runs[0][1]:,} events, {runs[0][2]:,} resources\n\n| | Median of the runs | Worst |\n|---|---|---|")
    for name in runs[0][0]:
        values = [1000 * run[0][name] for run in runs]
        print(f"| {name} | {statistics.median(values):,.0f} ms | {max(values):,.0f} ms |")
    peaks = [run[3] * 1024 / 1e6 for run in runs]
    print(f"| Peak memory | {statistics.median(peaks):,.0f} MB | {max(peaks):,.0f} MB |")


if __name__ == "__main__":
    main()
