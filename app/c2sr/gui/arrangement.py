"""How the room is shared among the panels. It is remembered, and one panel can have all of it for a while."""

from functools import partial

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QApplication, QSplitter, QWidget

from c2sr.gui import settings
from c2sr.gui.commands import Command, Menu
from c2sr.gui.widgets.panels import Panel, split

_ACROSS, _DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
_KEY = "layout"
_SHARES = {
    "body": 0.165,
    "main": 0.68,
    "above": 0.7,
    "centre": 0.56,
    "centre above attempts": 0.66,
    "right": 0.55,
}  # of each splitter's first part
_PLACES = {
    "lists": ("body", 0),
    "timeline": ("centre", 0),
    "events": ("centre", 1),
    "resource": ("right", 0),
    "content": ("right", 1),
    "attempts": ("main", 1),
}
_LEAST_SHARE = 0.05


class Arrangement(QObject):
    def __init__(self, parent: QWidget) -> None:
        """Each panel is then placed by itself, since Qt styles all of a widget again whenever it gets a new parent."""
        super().__init__(parent)
        self._panels: dict[str, Panel] = {}
        self._has_attempts = False
        self.enlarged: Panel | None = None
        centre, right = split(_DOWN), split(_DOWN)
        above = split(_ACROSS, (centre, 1, 1), (right, 1, 1))
        main = split(_DOWN, (above, 1, 1))
        self.body = split(_ACROSS, (main, 1, 1))
        self.splitters = {"body": self.body, "main": main, "above": above, "centre": centre, "right": right}
        stored = settings.recall(_KEY, dict[str, object]())
        self._shares = {name: _valid(stored.get(name), share) for name, share in _SHARES.items()}
        for name, splitter in self.splitters.items():
            splitter.splitterMoved.connect(partial(self._note, name))

    def place(self, name: str, panel: Panel) -> None:
        splitter, at = self.splitters[_PLACES[name][0]], _PLACES[name][1]
        splitter.insertWidget(at, panel)
        splitter.setStretchFactor(splitter.indexOf(panel), 1)
        panel.tabs.tabBarDoubleClicked.connect(lambda _: self.enlarge(panel))
        panel.ensurePolished()
        self._panels[name] = panel
        if len(self._panels) == len(_PLACES):
            self._panels = {name: self._panels[name] for name in _PLACES}
            self._apply()

    def commands(self) -> list[Command]:
        return [
            *(
                Command(
                    Menu.GO,
                    30,
                    f"To the {name}",
                    partial(self.focus, panel),
                    f"Ctrl+{number}",
                    enabled=partial(self._exists, panel),
                )
                for number, (name, panel) in enumerate(self._panels.items(), 1)
            ),
            Command(Menu.GO, 31, "To the &next panel", partial(self._step, 1), "F6"),
            Command(Menu.GO, 31, "To the &previous panel", partial(self._step, -1), "Shift+F6"),
            Command(Menu.GO, 31, "To the panel's next &tab", self._next_tab, "Ctrl+Tab"),
            Command(
                Menu.VIEW,
                30,
                "&Enlarge the panel",
                lambda: self.enlarge(self._focused()),
                "Ctrl+Shift+M",
                "The panel that has the focus takes all the room. A double click on its tabs does the same.",
                checked=lambda: self.enlarged is not None,
            ),
            Command(Menu.VIEW, 30, "Reset the &layout", self._reset),
        ]

    def show_attempts(self, shown: bool) -> None:
        if shown != self._has_attempts:
            self._has_attempts, self.enlarged = shown, None
            self._apply()

    def enlarge(self, panel: Panel) -> None:
        """Or puts all of them back."""
        self.enlarged = None if self.enlarged else panel
        self._apply()

    def focus(self, panel: Panel) -> None:
        if self.enlarged:
            self.enlarged = panel
            self._apply()
        panel.take_focus()

    def _exists(self, panel: Panel) -> bool:
        return panel is not self._panels["attempts"] or self._has_attempts

    def _focused(self) -> Panel:
        focus, panels = QApplication.focusWidget(), list(self._panels.values())
        return next((panel for panel in panels if focus and panel.isAncestorOf(focus)), self.enlarged or panels[1])

    def _step(self, step: int) -> None:
        panels = list(filter(self._exists, self._panels.values()))
        self.focus(panels[(panels.index(self._focused()) + step) % len(panels)])

    def _next_tab(self) -> None:
        panel = self._focused()
        ahead = (at % panel.tabs.count() for at in range(panel.tabs.currentIndex() + 1, 2 * panel.tabs.count() + 1))
        panel.tabs.setCurrentIndex(next(filter(panel.tabs.isTabVisible, ahead)))
        panel.take_focus()

    def _apply(self) -> None:
        enlarged = self.enlarged
        for panel in self._panels.values():
            panel.setHidden(not self._exists(panel) or enlarged not in (None, panel))
        for name, splitter in self.splitters.items():
            if splitter is not self.body:
                splitter.setHidden(enlarged is not None and not splitter.isAncestorOf(enlarged))
            _share_out(splitter, self._shares[self._key(name)])

    def _key(self, name: str) -> str:
        """The attempts take their room from the events first, since the timeline shows where an attempt is."""
        return "centre above attempts" if name == "centre" and self._has_attempts else name

    def _note(self, name: str, *_: int) -> None:
        first, second = self.splitters[name].sizes()
        if first and second:
            self._shares[self._key(name)] = first / (first + second)

    def remember(self) -> None:
        settings.remember(_KEY, self._shares)

    def _reset(self) -> None:
        self._shares, self.enlarged = dict(_SHARES), None
        self._apply()


def _valid(share: object, default: float) -> float:
    return share if isinstance(share, float) and _LEAST_SHARE <= share <= 1 - _LEAST_SHARE else default


def _share_out(splitter: QSplitter, share: float) -> None:
    """Sizes that are far too large are taken as proportions, now and when the window is resized."""
    splitter.setSizes([round(10_000 * share), round(10_000 * (1 - share))])
