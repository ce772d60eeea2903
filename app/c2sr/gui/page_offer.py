"""For a browser, offers the command that opens only the page to which SBEGIN belongs."""

import shlex

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.labels import link, menu_text, tooltip
from c2sr.gui.widgets.panels import row
from c2sr.model.entities import Event
from c2sr.reconstruct.browsers import Page, page_of, started_browser
from c2sr.text import decode

_HINT = "By its Referer and Origin headers, SBEGIN belongs to this page. Click to have the browser open no other."
_PAUSE_MS = 150
_URL_CHARACTERS = 30


class PageOffer(QWidget):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation = investigation
        self._begin: Event | None = None
        self._command: str | None = None
        self.link = link("", self._take)
        self.setLayout(row(self.link))
        self.hide()
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)  # a drag passes many SBEGINs
        self._pause.timeout.connect(self._look)
        investigation.scene_changed.connect(self._follow_scene)
        investigation.commands.append(
            Command(Menu.SCENE, 15, "Open only SBEGIN's &page", self._take, hint=_HINT, enabled=lambda: self._command)
        )
        self._follow_scene()

    def _take(self) -> None:
        self._investigation.set_command(self._command)

    def _follow_scene(self) -> None:
        investigation = self._investigation
        if (begin := investigation.model.find_event(investigation.draft.begin)) is not self._begin:
            self._begin, self._command = begin, None
            investigation.jobs.drop(self)
            self._pause.start()
        self.setVisible(self._command not in (None, investigation.draft.command))

    def _look(self) -> None:
        library, begin = self._investigation.document.library, self._begin
        if begin and started_browser(begin.image):
            self._investigation.jobs.start(
                self, lambda job: page_of(library, begin, job.progress), self._show, lambda _: None
            )

    def _show(self, page: Page | None) -> None:
        if page:
            self._command = shlex.join(map(decode, page.command))
            self.link.setText(f"Only {menu_text(page.url.partition('://')[2].removesuffix('/'), _URL_CHARACTERS)}")
            self.link.setToolTip(tooltip(page.url, _HINT))
            self._follow_scene()
