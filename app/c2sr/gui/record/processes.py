"""The running processes, to pick one from."""

import os
import pwd
from functools import cache
from pathlib import Path
from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.jobs import Jobs
from c2sr.gui.widgets.forms import line
from c2sr.gui.widgets.labels import button
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.text import command_line, printable

_HEADINGS = Heading("PID", 72), Heading("User", 90), Heading("Name", 130), Heading("Command")
_COMMAND_BYTES = 4096
_STARTED = 19  # in /proc/PID/stat, counted from the field after the name
_LEAST_PIXELS = 150


class Running(NamedTuple):
    started: int  # with the pid, which may be used again, it names one process
    pid: int
    user: str
    name: str
    command: str

    @property
    def shown(self) -> tuple[str, ...]:
        return str(self.pid), self.user, self.name, self.command


@cache
def _user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def describe(pid: int) -> Running | None:
    """None if it is gone, or is a zombie or a kernel thread."""
    folder = Path("/proc", str(pid))
    try:
        name, _, rest = (folder / "stat").read_bytes().partition(b"(")[2].rpartition(b")")
        with open(folder / "cmdline", "rb") as file:
            words = file.read(_COMMAND_BYTES)
        user, started = _user(folder.stat().st_uid), int(rest.split()[_STARTED])
    except (OSError, IndexError):
        return None
    return (
        Running(started, pid, user, printable(name), command_line(words.rstrip(b"\0").split(b"\0"))) if words else None
    )


def running() -> list[Running]:
    """The newest first, and without this one."""
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid())
    return sorted(filter(None, map(describe, pids)), reverse=True)


class ProcessPicker(QWidget):
    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self._all: list[Running] = []
        self._shown: list[Running] = []
        self.search = line("Search by PID, user, name or command")
        self.search.setClearButtonEnabled(True)
        self.search.textChanged.connect(self._narrow)
        self.table = Table(_HEADINGS, self._cells, "")
        self.table.setMinimumHeight(_LEAST_PIXELS)
        self.refresh_button = button("Refresh", self.refresh)
        self.setLayout(column(row(self.search, self.refresh_button, grow=self.search), self.table, gap=6))
        self.setFocusProxy(self.search)

    @property
    def chosen(self) -> Running | None:
        return None if self.table.chosen is None else self._shown[self.table.chosen]

    def refresh(self) -> None:
        self._jobs.start(self, lambda _: running(), self._list, lambda why: self._list([], why))

    def _list(self, found: list[Running], empty: str = "No process matches") -> None:
        self._all, self.table.empty = found, empty
        self._narrow()

    def _narrow(self) -> None:
        chosen, words = self.chosen, self.search.text().casefold().split()
        self._shown = [p for p in self._all if all(word in " ".join(p.shown).casefold() for word in words)]
        self.table.fill(len(self._shown))
        if chosen in self._shown:
            self.table.choose(self._shown.index(chosen))

    def _cells(self, index: int) -> list[Cell]:
        pid, user, name, command = self._shown[index].shown
        return [Cell(pid), Cell(user, theme.MUTED), Cell(name), Cell(command, theme.MUTED)]
