"""Where the recording has several requests like SBEGIN's, lets the analyst move the scene to another of them."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QMenu, QWidget

from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.labels import drop_down, menu_text
from c2sr.gui.widgets.panels import row
from c2sr.reconstruct.alike import Alike, alike_of

_HINT = "The recording has several such requests. Your command gets the reply to SBEGIN's. Click to choose another."
_PAUSE_MS = 150


class AlikeOffer(QWidget):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation = investigation
        self._edges: tuple[int | None, int | None] = None, None
        self.found: list[Alike] = []
        self.chooser = drop_down(self._fill, _HINT)
        self.setLayout(row(self.chooser))
        self.hide()
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)  # a drag passes many SBEGINs
        self._pause.timeout.connect(self._look)
        investigation.scene_changed.connect(self._follow_scene)
        self._follow_scene()

    def _follow_scene(self) -> None:
        draft = self._investigation.draft
        if (draft.begin, draft.end) != self._edges:
            self._edges = draft.begin, draft.end
            self._investigation.jobs.drop(self)
            self._show([])
            self._pause.start()

    def _look(self) -> None:
        investigation = self._investigation
        library, (begin, end) = investigation.document.library, map(investigation.model.find_event, self._edges)
        if begin and begin.conversation and not begin.conversation.serving:
            investigation.jobs.start(
                self, lambda job: alike_of(library, begin, end, job.progress), self._show, lambda _: None
            )

    def _show(self, found: list[Alike]) -> None:
        self.found = found
        if len(found) > 1:
            self.chooser.setText(f"Request {[each.chosen for each in found].index(True) + 1} of {len(found)} alike ▾")
        self.setVisible(len(found) > 1)

    def _fill(self, menu: QMenu) -> None:
        for each in self.found:
            reply = f"{each.reply}{' (another reply)' * (not each.same_reply)}"
            action = menu.addAction(menu_text(f"Event {each.begin}: {each.request} → {reply}", 160))
            action.setCheckable(True)
            action.setChecked(each.chosen)
            action.triggered.connect(partial(self._take, each))

    def _take(self, chosen: Alike) -> None:
        draft = replace(self._investigation.draft, begin=chosen.begin, end=chosen.end)
        self._investigation.set_draft(draft, "choosing another request")
        self._investigation.select_id(chosen.begin)
