"""The tab that lists the case: the analyst's items and the stored attempts, or else the log."""

import os
import shlex
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QPoint, Signal
from PySide6.QtWidgets import QMenu, QWidget

from c2sr.case import packs
from c2sr.case.case import Item
from c2sr.case.database import LogEntry
from c2sr.case.runs import Run
from c2sr.gui import theme
from c2sr.gui.attempts.run import Runner
from c2sr.gui.case.editor import ItemEditor
from c2sr.gui.commands import Command, Menu
from c2sr.gui.context import new_menu
from c2sr.gui.investigation import Draft, Investigation
from c2sr.gui.share.scanning import ScanOffer
from c2sr.gui.widgets.forms import ask_for_path
from c2sr.gui.widgets.labels import ShortLabel, drop_down, link, sentence
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.reconstruct.results import Attempt
from c2sr.text import date, time_of_day

_HEADINGS = (
    Heading("What", 96, fixed_pitch=False),
    Heading("Events", 120),
    Heading("Text", fixed_pitch=False),
    Heading("By", 110, fixed_pitch=False),
    Heading("When (UTC)", 132),
)
_EMPTY = "Right-click an event to bookmark it or to write a note. Every attempt is kept here too."
_NEW = {"note": ("&Note…", "Ctrl+Shift+N"), "finding": ("&Finding…", ""), "tag": ("&Tag…", "Ctrl+Shift+A")}


class Stored(NamedTuple):
    number: int
    run: Run
    attempt: Attempt


def _when(time: int) -> Cell:
    return Cell(f"{date(time)} {time_of_day(time)[:5]}", theme.MUTED, hint=f"{date(time)} {time_of_day(time)} UTC")


class CasePage(QWidget):
    wanted = Signal()  # it has something to show

    def __init__(self, investigation: Investigation, runner: Runner, show_scene: Callable[[Draft], None]) -> None:
        super().__init__()
        self._investigation, self._folder, self._runner = investigation, investigation.case, runner
        self._show_scene, self._shows_log = show_scene, False
        self.rows: list[Item | Stored | LogEntry] = []
        self.editor: ItemEditor | None = None
        self.table = Table(_HEADINGS, self._cells, _EMPTY)
        self.note = ShortLabel(colour=theme.MUTED, middle=True)
        self.add = drop_down(self._fill_new, "A note, a finding, a tag, or a name for the scene")
        self.add.setText("New ▾")
        self.again = link("Run again", self._again, "The selected attempt, with its scene, options and zones")
        self.log = link("Log", self._toggle_log, "What was done, by whom and when")
        self.scan = ScanOffer(investigation.jobs)
        tools = row(self.note, self.scan, self.add, self.again, self.log, grow=self.note, margins=(8, 0, 6, 0))
        self.setLayout(column(self.table, tools, grow=self.table))
        self.setFocusProxy(self.table)
        self.table.picked.connect(self._pick)
        self.table.activated.connect(lambda index: self._open(self.rows[index.row()]))
        self.table.menu_wanted.connect(self._offer_menu)
        self._folder.changed.connect(self._refill)
        self._folder.failed.connect(self.wanted)
        runner.changed.connect(self._follow_run)
        investigation.item_wanted.connect(self.edit)
        investigation.commands += self._commands()
        self._refill()

    def _commands(self) -> list[Command]:
        investigation, command = self._investigation, partial(Command, Menu.CASE)

        def bookmark() -> None:
            if event := investigation.selected_event:
                self._folder.toggle_bookmark(event.id)

        def has_event() -> object:
            return investigation.selected_event

        return [
            command(
                10, "&Bookmark the selected event", bookmark, "Ctrl+Shift+D", "Or take its bookmark away", has_event
            ),
            *(
                command(10, text, partial(self._new, kind), keys, enabled=has_event if kind == "tag" else lambda: True)
                for kind, (text, keys) in _NEW.items()
            ),
            command(10, "Name the &scene…", partial(self._new, "scene"), enabled=lambda: investigation.scene),
            command(20, "Show the &case", self.wanted.emit),
            command(20, "Run the selected attempt &again", self._again, enabled=self.again.isEnabled),
            command(40, "&Pack the case and its trace…", self._ask_to_pack, hint="Into one file, with all its secrets"),
        ]

    def _fill_new(self, menu: QMenu) -> None:
        for kind, (text, _) in (*_NEW.items(), ("scene", ("Name for the &scene…", ""))):
            action = menu.addAction(text, partial(self._new, kind))
            action.setEnabled(kind != "tag" or self._investigation.selected_event is not None)

    def _new(self, kind: str) -> None:
        investigation, draft = self._investigation, self._investigation.draft
        if kind != "scene":
            self.edit(Item(0, kind, events=[event.id] if (event := investigation.selected_event) else []))
        elif scene := investigation.scene:
            words = [os.fsdecode(word) for word in scene.command] if scene.command else None
            self.edit(Item(0, kind, begin=draft.begin, end=draft.end, command=words))

    def edit(self, item: Item) -> None:
        self.editor = ItemEditor(self._folder, item, self)
        self.editor.open()

    def _toggle_log(self) -> None:
        self._shows_log = not self._shows_log
        self.log.setText("Items" if self._shows_log else "Log")
        self._refill()

    def _refill(self) -> None:
        contents, problem, chosen = self._folder.contents, self._folder.problem, self._chosen()
        attempts = (
            Stored(number, run, attempt)
            for run in reversed(contents.runs)
            for attempt, number in zip(run.attempts[::-1], run.stored_as[::-1], strict=True)
        )
        self.rows = [*reversed(contents.log)] if self._shows_log else [*contents.items, *attempts]
        self.table.empty = "Nothing has been logged" if self._shows_log else _EMPTY
        self.table.fill(len(self.rows))
        same = (
            at
            for at, each in enumerate(self.rows)
            if chosen and (type(each), each.number) == (type(chosen), chosen.number)
        )
        self.table.choose(next(same, None))
        if not problem and not all(entry.intact for entry in contents.log):
            problem = "the log's chain of hashes is broken: it was changed after it was written"
        where = f"Saved in {contents.folder}" if contents.folder else "The case is made at the first change."
        self.scan.hide()
        self.note.say(sentence(problem) or where, theme.RED if problem else theme.MUTED)
        self._enable()

    def _chosen(self) -> Item | Stored | LogEntry | None:
        return None if self.table.chosen is None else self.rows[self.table.chosen]

    def _enable(self) -> None:
        self.again.setEnabled(isinstance(self._chosen(), Stored) and not self._runner.busy)

    def _follow_run(self) -> None:
        self._enable()
        if (run := self._runner.run) and not run.active:
            if run.result and (problem := run.result.not_stored):
                self._folder.complain(problem)
            else:
                self._folder.refresh()

    def _cells(self, at: int) -> list[Cell]:
        each = self.rows[at]
        if isinstance(each, LogEntry):
            what = Cell(sentence(each.what), theme.TEXT if each.intact else theme.RED)
            return [Cell(f"entry {each.number}", theme.MUTED), Cell(""), what, Cell(each.who), _when(each.time_ns)]
        if isinstance(each, Stored):
            run, attempt = each.run, each.attempt
            said = (
                f"{attempt.label}, in reconstruction {run.number}"
                + f": {attempt.cause and attempt.cause.message}" * bool(attempt.cause)
            )
            cells = Cell(f"{run.begin}–{run.end}"), Cell(said, theme.VERDICTS[attempt.verdict]), Cell(run.author)
            return [Cell(f"attempt {each.number}", theme.MUTED), *cells, _when(run.time_ns)]
        said = ": ".join(filter(None, (each.heading, " ".join(each.text.split()), shlex.join(each.command or ()))))
        if not said and (event := self._investigation.model.find_event(next(iter(each.events), None))):
            said = self._investigation.model.short_name(event)
        cited = ("–" if each.kind == "scene" else " ").join(map(str, each.events[:20]))
        return [Cell(each.label, theme.PINK), Cell(cited), Cell(said), Cell(each.author), _when(each.time_ns)]

    def _pick(self, at: int) -> None:
        each = self.rows[at]
        if isinstance(each, Stored):
            self._investigation.select_id(each.run.end)
        elif isinstance(each, Item) and each.events:
            self._investigation.select_id(each.events[0])
        self._enable()

    def _open(self, each: Item | Stored | LogEntry) -> None:
        if isinstance(each, Item) and each.kind == "scene":
            self._show_scene(Draft(each.begin, each.end, shlex.join(each.command) if each.command else None))
        elif isinstance(each, Item) and each.lineage:
            self._investigation.figure_wanted.emit(each)
        elif isinstance(each, Item):
            self.edit(each)

    def _again(self) -> None:
        if isinstance(each := self._chosen(), Stored):
            self._runner.repeat(each.number, self._folder.complain)

    def _offer_menu(self, at: int, _: int, place: QPoint) -> None:
        each, menu = self.rows[at], new_menu(self)
        self.table.choose(at)
        self._enable()
        if isinstance(each, Stored):
            menu.addAction("Run again", self._again).setEnabled(self.again.isEnabled())
        elif isinstance(each, Item):
            if each.kind == "scene":
                menu.addAction("Take this scene", partial(self._open, each))
            elif each.lineage:
                menu.addAction("Show this figure", partial(self._open, each))
            menu.addAction("Edit…", partial(self.edit, each))
            menu.addAction("Remove", lambda: self._folder.change(lambda case: case.remove(each.number)))
        menu.addAction("Copy", partial(self.table.copy_row, at))
        menu.popup(place)

    def _ask_to_pack(self) -> None:
        path = os.path.abspath(self._investigation.document.path)
        dialog = ask_for_path(self, "Pack the case and its trace", "new file", path)
        dialog.selectFile(os.path.basename(path).removesuffix(".c2sr") + packs.ENDING)
        dialog.fileSelected.connect(self.pack)

    def pack(self, path: str) -> None:
        def packed(_: None) -> None:
            self.note.say(f"Packed into {path}. It holds every secret that the trace does.", theme.GREEN)
            self.scan.offer(path)

        self.wanted.emit()
        if os.path.lexists(path):
            self.note.say(f"{path} exists already, so nothing was packed. Choose another name.", theme.RED)
            return
        self.note.say(f"Packing into {path}…", theme.MUTED)
        case = self._folder.case
        self._investigation.jobs.start(
            self, lambda job: case.pack(path, progress=job.progress), packed, self._folder.complain
        )
