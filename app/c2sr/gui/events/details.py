"""The selected event, process or resource in full."""

from collections.abc import Iterable
from functools import lru_cache, partial
from itertools import groupby

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QFontMetricsF, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QApplication, QWidget

from c2sr.gui import asking, theme
from c2sr.gui.commands import Command, Menu
from c2sr.gui.context import add_filter, add_questions, new_menu
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.timeline.handles import MEANINGS, NICKNAMES
from c2sr.gui.widgets.labels import ShortLabel, link, sentence
from c2sr.gui.widgets.panels import Panel, column, row
from c2sr.gui.widgets.table import Cell, Heading, Table, copy
from c2sr.index.details import Details, GapFinder, Line, Tone
from c2sr.lineage.values import Question
from c2sr.text import encode, printable

MAX_PARTS, MAX_CHARACTERS = 500, 600  # of one list, and of one value
_NAME_PIXELS, _RESERVED_PIXELS = 88, 26  # the latter for margins, and for a scroll bar that may come
_HEADINGS = (Heading("", _NAME_PIXELS, fixed_pitch=False), Heading(""))
_EMPTY = "Select an event or a process to see all that is known of it"
_COLOURS = {Tone.REMARK: theme.MUTED, Tone.ERROR: theme.RED, Tone.WARNING: theme.YELLOW, Tone.PENDING: theme.YELLOW}


@lru_cache(4 * MAX_PARTS)
def _shown(text: str) -> str:
    """The job calls it first, since escaping is slow."""
    return printable(text, MAX_CHARACTERS)


def _wrapped(text: str, width: int) -> list[str]:
    """After a space, a slash or the like, if there is one in the second half. No character is left out."""
    pieces = []
    while len(text) > width:
        cut = max(text.rfind(mark, width // 2, width) for mark in " /|:,") + 1 or width
        pieces.append(text[:cut])
        text = text[cut:]
    return [*pieces, text]


class Lines(Table):
    """A value that is too long for one row goes on in the next."""

    row_pixels = 18

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self._pieces: list[tuple[Line, str, bool]] = []  # with whether each is its line's first
        self._width = 0
        super().__init__(_HEADINGS, self._cells, _EMPTY, headed=False)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def display(self, lines: list[Line], empty: str = _EMPTY) -> None:
        self.lines, self.empty, self._width, self._pieces = lines, empty, self._characters(), []
        for line in lines:
            pieces = _wrapped(_shown(line.text[: MAX_CHARACTERS + 1]), self._width)
            self._pieces += [(line, piece, not at) for at, piece in enumerate(pieces)]
        self.fill(len(self._pieces))

    def _characters(self) -> int:
        room = self.width() - _NAME_PIXELS - _RESERVED_PIXELS
        return max(int(room / QFontMetricsF(theme.monospace(-1)).horizontalAdvance("0")), 16)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._characters() != self._width:
            self.display(self.lines, self.empty)

    def line(self, at: int) -> Line:
        return self._pieces[at][0]

    def copy_row(self, row: int) -> None:
        copy(self.line(row).text)

    def _cells(self, at: int) -> list[Cell]:
        line, piece, is_first = self._pieces[at]
        if line.tone == Tone.HEADING:
            return [Cell(line.name, behind=theme.RAISED), Cell("", behind=theme.RAISED)]
        name = Cell(("    " * line.is_part + line.name) * is_first, theme.MUTED)
        return [name, Cell(piece, _COLOURS.get(line.tone, theme.TEXT), hint=line.text)]


class DetailsPage(QWidget):
    def __init__(self, investigation: Investigation, panel: Panel, pickers: Iterable[QWidget] = ()) -> None:
        """It becomes a tab of `panel`. In `pickers`, picking a process's first event is not picking the process."""
        super().__init__()
        self._investigation, self._panel, self._pickers = investigation, panel, [panel, *pickers]
        self._gaps = GapFinder(investigation.model.gaps)
        self._is_stale = True
        self._covered: QWidget | None = None  # the page that was in front until a process was selected
        self.title, self.table = ShortLabel(), Lines()
        self.title.setFont(theme.font(bold=True, larger=1))
        self.edges = {
            edge: link(f"Set as {edge}", partial(self._set, edge), f"{edge} is {MEANINGS[edge]}") for edge in Edge
        }
        self.more = link("Read the rest", partial(self._load, patient=True), "This takes another pass over the trace")
        self.stop = link("Stop", self._load)
        links = row(*self.edges.values(), None, self.more, self.stop, margins=(5, 2, 5, 0), gap=2)
        self.setLayout(column(row(self.title, margins=(10, 7, 10, 4)), self.table, links, grow=self.table))
        panel.add_page("Details", self)
        self.table.menu_wanted.connect(self._offer_menu)
        investigation.askers[self] = lambda: self._ask(self.table.chosen)
        investigation.selected.connect(self._follow_selection)
        investigation.clock_changed.connect(self._load)
        investigation.commands.append(Command(Menu.VIEW, 15, "Details of the se&lection", self.present, "Ctrl+I"))

    def present(self) -> None:
        self._covered = None
        self._panel.show_page(self)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self._is_stale:
            self._load()

    def _set(self, edge: Edge) -> None:
        if event := self._investigation.selected_event:
            self._investigation.set_edge(edge, event.id)

    def _stands_for_its_process(self) -> bool:
        """Whether the selected event is the one that selecting its process selects."""
        event, _, process, _ = self._investigation.selection
        if process is None or event is None:
            return process is not None
        start = process.image.event
        if start and start.process is process:
            return event is start
        return event.id == self._investigation.document.index.tables.processes[process.index].first

    def _follow_selection(self) -> None:
        self._load()
        focus, front = QApplication.focusWidget(), self._panel.pages.currentWidget()
        if self._stands_for_its_process():
            if front is not self and focus and not any(p is focus or p.isAncestorOf(focus) for p in self._pickers):
                self._panel.show_page(self)
                self._covered = front
        elif front is self and self._covered and self._investigation.selected_event is None:
            self._panel.show_page(self._covered)

    def _load(self, patient: bool = False) -> None:
        investigation = self._investigation
        investigation.jobs.drop(self)
        self._is_stale = not self.isVisible()
        if self._is_stale:
            return
        event, resource, process, _ = investigation.selection
        library, clock, gaps = investigation.document.library, investigation.clock, self._gaps
        with_process = self._stands_for_its_process() or bool(event and event.image.event is event)
        title = f"{process.image.name} {process.pid or '?'}" if process else resource.title if resource else ""
        self.title.say(
            f"{event.call.name} · {event.image.name} {event.process.pid or '?'} · event {event.id}" if event else title
        )
        for button in self.edges.values():
            button.setVisible(event is not None)
        self.more.hide()
        self.stop.setVisible(patient)

        def work(job: Job) -> list[Line]:
            details = Details(library, clock, job.progress, patient)
            found: Iterable[Line] = details.of_resource(resource) if resource else ()
            if event:
                found = details.of_event(event, gaps.covering(event), with_process)
            elif process:
                found = details.of_process(process, process.image)
            return _limited(found)

        def progressed(share: float) -> None:
            self.stop.setText(f"■ Stop at {share:.0%}")
            if not patient:  # the last event's lines must not stand under this one's title
                self.table.display([], f"Reading, {share:.0%}")

        investigation.jobs.start(self, work, self._show, lambda message: self._show([], sentence(message)), progressed)

    def _show(self, lines: list[Line], empty: str = _EMPTY) -> None:
        self.table.display(lines, empty)
        self.more.setVisible(any(line.tone == Tone.PENDING for line in lines))
        self.stop.hide()

    def _ask(self, at: int | None) -> asking.Ask | None:
        """About one word of a command line or an environment, or else about all of the event's data."""
        event, resource = self._investigation.selection[:2]
        if event is None:
            return None if self._investigation.selected_process else asking.of_resource(resource)
        line = None if at is None else self.table.line(at)
        if line and line.is_part and line.name.isdigit() and line.text and event.image.event is event:
            return asking.plainly(Question(False, event=event.id, text=encode(line.text)))
        return asking.of_event(self._investigation.model, event)

    def _offer_menu(self, at: int, _: int, place: QPoint) -> None:
        menu, line = new_menu(self), self.table.line(at)
        if line.text:
            menu.addAction("Copy this value", partial(copy, line.text))
        everything = (f"{'  ' * each.is_part}{each.name}\t{printable(each.text)}".rstrip() for each in self.table.lines)
        menu.addAction("Copy all", lambda: copy("\n".join(everything)))
        add_questions(menu, self._investigation, self._ask(at))
        if line.test:
            menu.addSeparator()
            add_filter(menu, self._investigation, line.test)
        if self._investigation.selected_event:
            menu.addSeparator()
            for edge in Edge:
                menu.addAction(f"Set as {edge} ({NICKNAMES[edge]})", partial(self._set, edge))
        menu.popup(place)


def _limited(lines: Iterable[Line]) -> list[Line]:
    kept: list[Line] = []
    for is_part, group in groupby(lines, key=lambda line: line.is_part):
        listed = list(group)
        kept += listed[: MAX_PARTS if is_part else None]
        if is_part and (left := len(listed) - MAX_PARTS) > 0:
            kept.append(Line("", f"and {left:,} more, which `c2sr events --arguments` lists", tone=Tone.REMARK))
    for line in kept:
        _shown(line.text[: MAX_CHARACTERS + 1])
    return kept
