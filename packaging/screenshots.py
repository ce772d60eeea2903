"""Works through the demo in the window, and remakes the pictures in docs/pictures. It needs no display."""

import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QWidget

from c2sr.demo import record_demo
from c2sr.gui import asking
from c2sr.gui.app import prepare
from c2sr.gui.investigation import Draft, Edge
from c2sr.gui.lineage.painting import Pick
from c2sr.gui.workspace import Workspace

_SIZE, _REPORT_SIZE = (1600, 980), (1170, 760)
_PATIENCE_SECONDS = 120
_CALM_SECONDS = 0.4


class Tour:
    def __init__(self, folder: Path, scratch: str) -> None:
        self._folder, self._demo = folder, record_demo(scratch)
        self._app, self._window = prepare()
        self._window.showNormal()
        self._window.resize(*_SIZE)
        self._window.open_trace(self._demo.path, scenes=self._demo.scenes)
        self._settle()

    @property
    def _workspace(self) -> Workspace:
        return self._window.workspace or sys.exit(self._window.notice.message.text())

    def _until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                sys.exit("the window is still busy")
            self._app.processEvents()
            time.sleep(0.005)

    def _settle(self) -> None:
        calm = time.monotonic() + _CALM_SECONDS
        self._until(lambda: time.monotonic() > calm and self._window.jobs.idle and self._workspace.jobs.idle)

    def _save(self, name: str, widget: QWidget | None = None) -> None:
        self._settle()
        image = (widget or self._window).grab().toImage()
        if not image.save(str(self._folder / f"{name}.png"), quality=0):
            sys.exit(f"cannot write {name}.png into {self._folder}")

    def _reconstruct(self) -> None:
        self._workspace.timeline.zoom_to_scene()
        self._workspace.reconstruct_button.click()
        self._settle()
        if "Consistent" not in (headline := self._workspace.attempts.headline.text()):
            sys.exit(f"the demo's scene ended as: {headline}")

    def run(self) -> None:
        workspace, investigation = self._workspace, self._workspace.investigation
        self._save("summary")

        workspace.events.show_search()
        workspace.events.search.field.setText("IyEv")  # "#!/" in base64
        workspace.events.search.start()
        self._settle()
        workspace.events.search.step(1)
        self._settle()
        workspace.content.show_page(workspace.content.decoded)
        self._save("search")

        key = next(each for each in investigation.model.resources if each.name.endswith("id_ed25519"))
        investigation.select_resource(key)
        investigation.lineage_wanted.emit(True, asking.of_resource(key))
        self._settle()
        workspace.lineage.graph.choose(Pick(is_edge=True, at=1))
        self._save("lineage")
        workspace.lineage.search.clear()
        investigation.go(-1)

        investigation.set_edge(Edge.END, self._demo.end)
        self._settle()
        investigation.set_edge(Edge.BEGIN, self._demo.begin)
        workspace.timeline.zoom_to_scene()
        self._save("scene", workspace.timeline)

        workspace.events.show_page(workspace.events.table)
        self._reconstruct()
        self._save("verdict")

        timing = self._demo.scenes[1]
        investigation.set_draft(Draft(timing.begin, timing.end, shlex.join(timing.command or ())))
        self._reconstruct()
        self._save("window")

        investigation.case.change(lambda case: case.finding("An advert led to the theft of a key", events=[timing.end]))
        self._settle()
        workspace.make_report()
        dialog = workspace.report or sys.exit("the report's dialog did not open")
        dialog.resize(*_REPORT_SIZE)
        self._until(lambda: bool(dialog.pages))
        self._save("report", dialog)
        dialog.reject()
        self._window.close()


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1] / "docs/pictures"
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(QT_QPA_PLATFORM="offscreen", XDG_CONFIG_HOME=scratch, XDG_CACHE_HOME=scratch)
        Tour(folder, scratch).run()


if __name__ == "__main__":
    main()
