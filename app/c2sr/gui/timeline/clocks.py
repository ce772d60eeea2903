"""Chooses how times are shown: in UTC, in another zone, or relative to an event."""

from functools import partial

from PySide6.QtCore import QTimeZone
from PySide6.QtWidgets import QMenu, QPushButton

from c2sr.clock import Clock, Timing, zone_names
from c2sr.errors import Error
from c2sr.gui import settings
from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.widgets.labels import as_drop_down
from c2sr.gui.widgets.picker import Choice, Picker
from c2sr.model.entities import Event


def _clock_in(name: str) -> Clock:
    try:
        return Clock.in_zone(name)
    except Error:
        return Clock()


class ClockChooser(QPushButton):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation = investigation
        local = bytes(QTimeZone.systemTimeZoneId().data()).decode(errors="replace")
        times = partial(Command, Menu.VIEW, 20, submenu="&Times")
        timing = investigation.model.header.timing
        plain = "As the &log has them" if timing else "In &UTC"
        first = investigation.model.events[0] if investigation.model.events and timing != Timing.NONE else None
        self._commands = [
            times(plain, partial(self._use_zone, "UTC"), checked=lambda: investigation.clock == Clock().of(timing)),
            times("In this &machine's zone", partial(self._use_zone, local), hint=local, enabled=lambda: not timing),
            times("In another &zone…", self._ask_for_zone, enabled=lambda: not timing),
            times("Since the &first event", lambda: self._count_from(first), enabled=lambda: first),
            times("Since S&BEGIN", lambda: self._count_from(investigation.edge(Edge.BEGIN)), enabled=lambda: first),
            times(
                "Since the &selected event",
                lambda: self._count_from(investigation.selected_event),
                "Ctrl+T",
                enabled=lambda: first and investigation.selected_event,
            ),
        ]
        investigation.commands += self._commands
        as_drop_down(self, self._fill, "How times are shown, everywhere in the window")
        investigation.clock_changed.connect(self._show)
        investigation.set_clock(_clock_in(settings.recall("zone", "UTC")))

    def _show(self) -> None:
        self.setText(f"{self._investigation.clock.name} ▾")

    def _fill(self, menu: QMenu) -> None:
        for command in self._commands:
            menu.addAction(command.text, command.run).setEnabled(bool(command.enabled()))

    def _use_zone(self, name: str) -> None:
        self._investigation.set_clock(_clock_in(name))
        if not self._investigation.clock.timing:
            settings.remember("zone", self._investigation.clock.name)

    def _count_from(self, event: Event | None) -> None:
        if event:
            self._investigation.count_from(event)

    def _ask_for_zone(self) -> None:
        def offer(names: list[str]) -> None:
            choices = [Choice(name, "", partial(self._use_zone, name)) for name in names]
            Picker(self.window(), "Type part of a time zone's name", choices).present()

        self._investigation.jobs.start(self, lambda _: zone_names(), offer, lambda _: None)
