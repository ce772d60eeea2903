"""The Reconstruct menu, and the options that it holds."""

import os
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QWidget

from c2sr.gui.attempts.budget import BudgetDialog
from c2sr.gui.attempts.run import Runner
from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.forms import ask_for_path
from c2sr.reconstruct.search import Options

RECONSTRUCT_HINT = "Run the command in a sandbox, on recorded content, and see whether it gets from SBEGIN to SEND"
_ONCE_HINT = "Make only the first attempt, and leave any adjustment of its clock and random calls to you"
_REAL_TIME_HINT = "Let sleeps and timeouts take their real time"
_BUDGET_HINT = "How many attempts and seconds a search may take"
_PROJECTIONS = {
    "order": ("Project by &order", "The k-th timing call after an anchor gets the k-th zone"),
    "nearest": ("Project to the &nearest zone", "Each timing call gets the zone nearest in time, as in the paper"),
}
_LEVELS = {
    "auto": (
        "Match peers as suits eac&h",
        "By their requests for TLS, HTTP/2 and WebSocket, and otherwise byte for byte",
    ),
    "protocol": ("Match all HTTP by re&quests", "Plain HTTP/1 too, so that the order of headers does not matter"),
    "wire": ("Match peers &byte for byte", "Even TLS, which then needs the recorded randomness"),
}


class Orders:
    def __init__(self, investigation: Investigation, runner: Runner, parent: QWidget) -> None:
        self._investigation, self._runner, self._parent = investigation, runner, parent
        self.options = Options()
        command = partial(Command, Menu.RECONSTRUCT)
        investigation.commands += [
            command(10, "&Reconstruct", self.reconstruct, "Ctrl+R", RECONSTRUCT_HINT, lambda: runner.ready),
            command(10, "Reconstruct and &keep the files…", self._ask, "Ctrl+Shift+R", enabled=lambda: runner.ready),
            command(10, "Reconstruct onc&e, without TPA", self._once, "", _ONCE_HINT, lambda: runner.ready),
            command(10, "&Stop", runner.stop, "Esc", enabled=lambda: runner.busy),
            command(
                30, "S&trict: any deviation is a failure", self._toggle_strict, checked=lambda: self.options.strict
            ),
            command(
                30,
                "Rea&l time: skip no wait",
                self._toggle_real_time,
                hint=_REAL_TIME_HINT,
                checked=lambda: self.options.real_time,
            ),
            command(30, "Bud&get…", self._ask_for_budget, hint=_BUDGET_HINT),
            *(
                command(40, text, partial(self._project, rule), hint=hint, checked=partial(self._projects, rule))
                for rule, (text, hint) in _PROJECTIONS.items()
            ),
            *(
                command(45, text, partial(self._match_at, level), hint=hint, checked=partial(self._matches_at, level))
                for level, (text, hint) in _LEVELS.items()
            ),
        ]

    def reconstruct(self, keep: str | None = None) -> None:
        self._runner.start(replace(self.options, keep=keep))

    def _once(self) -> None:
        self._runner.start(self.options, attempts=1)

    def _ask(self) -> None:
        near, title = (
            os.path.abspath(self._investigation.document.path),
            "Keep the attempt's files in a new or empty folder",
        )
        ask_for_path(self._parent, title, "folder", near).fileSelected.connect(self.reconstruct)

    def _toggle_strict(self) -> None:
        self.options = replace(self.options, strict=not self.options.strict)

    def _toggle_real_time(self) -> None:
        self.options = replace(self.options, real_time=not self.options.real_time)

    def _ask_for_budget(self) -> None:
        dialog = BudgetDialog(self.options, self._parent)
        dialog.chosen.connect(self._set_budget)
        dialog.open()

    def _set_budget(self, attempts: int, seconds: int) -> None:
        self.options = replace(self.options, attempts=attempts, seconds=seconds)

    def _project(self, rule: str) -> None:
        self.options = replace(self.options, projection=rule)

    def _match_at(self, level: str) -> None:
        self.options = replace(self.options, level=level)

    def _matches_at(self, level: str) -> bool:
        return self.options.level == level

    def _projects(self, rule: str) -> bool:
        return self.options.projection == rule
