"""Offers likely SBEGINs once SEND has been set."""

from functools import partial

from PySide6.QtCore import QSize, QTimer, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu, QWidget

from c2sr.gui import theme
from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.widgets.labels import ShortLabel, drop_down, dye, link, menu_text, tooltip
from c2sr.gui.widgets.panels import row
from c2sr.lineage.beginnings import likely_beginnings
from c2sr.model.entities import Event
from c2sr.reconstruct.beginnings import MAX_BEGINNINGS, Beginning

_CAVEAT = "This is an inference. Click to make it SBEGIN."
_PAUSE_MS = 120


class Likely(QWidget):
    changed = Signal()

    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation = investigation
        self._end: Event | None = None
        self.found: list[Beginning] = []
        self.caption = ShortLabel(colour=theme.MUTED)
        self.links = [link("", partial(self._take, at)) for at in range(MAX_BEGINNINGS)]
        self.more = drop_down(self._fill, "All of them, with the reasons")
        self.more.setText("more ▾")
        self.setLayout(row(self.caption, *self.links, self.more, None, gap=4))
        self.setFixedHeight(self.more.sizeHint().height())
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)  # a drag passes many SENDs
        self._pause.timeout.connect(self._look)
        investigation.scene_changed.connect(self._follow_scene)
        hint = "The lookup, connect, accept or execve that led to SEND"
        investigation.commands.append(
            Command(
                Menu.SCENE, 15, "Take the &likeliest SBEGIN", partial(self._take, 0), "Ctrl+L", hint, lambda: self.found
            )
        )
        self._follow_scene()

    def minimumSizeHint(self) -> QSize:
        return QSize(0, self.more.sizeHint().height())

    def _take(self, at: int) -> None:
        self._investigation.set_edge(Edge.BEGIN, self.found[at].event.id)
        self._investigation.select_event(self.found[at].event)

    def _fill(self, menu: QMenu) -> None:
        for at, (event, reason) in enumerate(self.found):
            menu.addAction(menu_text(f"Event {event.id}: {reason}", 160), partial(self._take, at))

    def _follow_scene(self) -> None:
        investigation = self._investigation
        end = investigation.model.find_event(investigation.draft.end)
        if end is not self._end or not self.caption.text():
            self._end = end
            investigation.jobs.drop(self)
            self._show([], "Looking for likely SBEGINs…" if end else "Set SEND, and likely SBEGINs are offered here")
            self._look() if investigation.document.is_quick else self._pause.start()
        self._fit()

    def _look(self) -> None:
        document, end = self._investigation.document, self._end

        if end:
            self._investigation.jobs.start(
                self,
                lambda progress: likely_beginnings(document.library, document.traffic, end, progress),
                lambda found: self._show(found, "Likely SBEGIN:" if found else "Nothing stands out as SBEGIN"),
                partial(self._show, []),
            )

    def _show(self, found: list[Beginning], caption: str) -> None:
        self.found = found
        self.caption.say(caption)
        for each, (event, reason) in zip(self.links, found, strict=False):
            each.setText(menu_text(self._investigation.model.short_name(event), 36))
            each.setToolTip(tooltip(f"Event {event.id}. {reason}.", _CAVEAT))
        self._fit()
        self.changed.emit()

    def _fit(self) -> None:
        room = self.width() - self.caption.sizeHint().width() - self.more.sizeHint().width() - 8
        for at, each in enumerate(self.links):
            room -= each.sizeHint().width() + 4
            each.setVisible(at < len(self.found) and room >= 0)
            chosen = at < len(self.found) and self.found[at].event.id == self._investigation.draft.begin
            dye(each, theme.BEGIN if chosen else theme.BLUE)
        self.more.setVisible(bool(self.found))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()
