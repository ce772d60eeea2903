"""The tab of leads. They are looked for as soon as a trace is open."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QModelIndex, QPoint, Signal
from PySide6.QtWidgets import QWidget

from c2sr.case.case import Item
from c2sr.gui import theme
from c2sr.gui.commands import Command, Menu
from c2sr.gui.context import new_menu
from c2sr.gui.investigation import Draft, Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.widgets.forms import ask_for_path
from c2sr.gui.widgets.labels import ShortLabel, link, menu_text, sentence
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.index import cache
from c2sr.index.apart import run_apart
from c2sr.leads.finder import Lead, Leads, find_leads, leads_in, rules_for

COLOURS = {"high": theme.RED, "medium": theme.YELLOW, "low": theme.MUTED}
_HEADINGS = (
    Heading("Rank", 66, fixed_pitch=False),
    Heading("Lead", fixed_pitch=False, share=0.72),
    Heading("Why", fixed_pitch=False),
    Heading("ATT&CK", 78),
    Heading("", 86, fixed_pitch=False),
)
SCENE_COLUMN = 4
_NONE = "No rule matched. That does not show that nothing happened."
_HINT = "A lead is a reason to look, and no proof."


def scene_cell(lead: Lead) -> Cell:
    if lead.begin is None:
        return Cell("no scene", theme.FAINT, hint="No program that can be run again leads to it", is_prose=True)
    return Cell("Make scene", theme.BLUE, hint=f"SBEGIN {lead.begin}, SEND {lead.event}", is_prose=True)


class LeadsPage(QWidget):
    changed = Signal()

    def __init__(self, investigation: Investigation, show_scene: Callable[[Draft], None]) -> None:
        super().__init__()
        self._investigation, self._show_scene = investigation, show_scene
        self.found: Leads | None = None
        self.has_failed = False  # and no rule has been tried
        self.rules: list[str] = []  # further files
        self.table = Table(_HEADINGS, self._cells, "")
        self.note = ShortLabel(colour=theme.MUTED)
        more = link("Rules…", self._ask_for_rules, "Add a file of your own rules, or read it again")
        self.setLayout(column(self.table, row(self.note, more, grow=self.note, margins=(8, 0, 6, 0)), grow=self.table))
        self.setFocusProxy(self.table)
        self.table.picked.connect(self._pick)
        self.table.clicked.connect(self._click)
        self.table.activated.connect(lambda index: self.make_scene(self.leads[index.row()]))
        self.table.menu_wanted.connect(self._offer_menu)
        investigation.commands.append(Command(Menu.CASE, 30, "Add ru&les for leads…", self._ask_for_rules))
        self.look()

    @property
    def leads(self) -> list[Lead]:
        return self.found.leads if self.found else []

    def look(self, more: str | None = None) -> None:
        document, rules = self._investigation.document, list(dict.fromkeys([*self.rules, *filter(None, [more])]))

        def work(job: Job) -> Leads:
            if not document.is_quick and document.index.is_cacheable and cache.is_usable():
                return run_apart(document.trace, leads_in, rules, progress=job.progress)[0]
            return find_leads(document.library, document.traffic, rules_for(document.model, rules), job.progress)

        self.table.empty = "Looking for leads…"
        self._investigation.jobs.start(self, work, partial(self._show, rules), self._fail)

    def _show(self, rules: list[str], found: Leads) -> None:
        self.found, self.rules, self.table.empty = found, rules, _NONE
        self.has_failed = False
        self.table.fill(len(found.leads))
        caveats = ". ".join(map(sentence, found.caveats))
        self.note.say(f"{caveats}." if caveats else _HINT, theme.YELLOW if caveats else theme.MUTED)
        self.changed.emit()

    def _fail(self, message: str) -> None:
        self.table.empty = sentence(message)
        self.table.refresh()
        self.note.say(f"{sentence(message)}.", theme.RED)
        self.has_failed = self.found is None
        self.changed.emit()

    def _ask_for_rules(self) -> None:
        ask_for_path(self, "Rules for leads", "file", self.rules[-1] if self.rules else "").fileSelected.connect(
            self.look
        )

    def _cells(self, at: int) -> list[Cell]:
        lead = self.leads[at]
        return [
            Cell(lead.rank, theme.ON_COLOUR, badge=COLOURS[lead.rank]),
            Cell(lead.title + f" ×{lead.count:,}" * (lead.count > 1), hint=f"{lead.title}. {lead.meaning}"),
            Cell(lead.short_reason, hint=f"{lead.reason} (events {', '.join(map(str, lead.events))})"),
            Cell(lead.technique or "", theme.MUTED),
            scene_cell(lead),
        ]

    def _pick(self, at: int) -> None:
        self._investigation.select_id(self.leads[at].event)

    def _click(self, index: QModelIndex) -> None:
        if index.column() == SCENE_COLUMN:
            self.make_scene(self.leads[index.row()])

    def make_scene(self, lead: Lead) -> None:
        if lead.begin is not None:
            self._show_scene(Draft(lead.begin, lead.event))

    def _offer_menu(self, at: int, _: int, place: QPoint) -> None:
        investigation, lead, menu = self._investigation, self.leads[at], new_menu(self)
        menu.addAction("Make this the scene", partial(self.make_scene, lead)).setEnabled(lead.begin is not None)
        finding = Item(0, "finding", lead.title, f"{lead.reason}.", lead.events)
        menu.addAction("Write a finding on it…", partial(investigation.item_wanted.emit, finding))
        ids = ", ".join(map(str, lead.events))
        menu.addAction("Filter on its events", partial(investigation.filter_wanted.emit, f"id in {{{ids}}}"))
        menu.addSeparator()
        for event in map(investigation.model.event, lead.events):
            text = menu_text(f"Go to event {event.id}: {investigation.model.short_name(event)}")
            menu.addAction(text, partial(investigation.select_event, event))
        menu.popup(place)
