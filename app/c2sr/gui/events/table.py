"""The events that pass the filter. Only those in sight are ever made."""

from bisect import bisect_left
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QPoint, QTimer
from PySide6.QtGui import QFontMetrics, QShowEvent

from c2sr.errors import Error
from c2sr.gui import theme
from c2sr.gui.context import event_menu
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.timeline.handles import COLOURS, MEANINGS
from c2sr.gui.widgets.table import Cell, Heading, Table, copy
from c2sr.index import phrases
from c2sr.index.details import GapFinder
from c2sr.index.skeleton import Skeleton
from c2sr.model.entities import Event
from c2sr.model.summary import result_text
from c2sr.syscalls.arguments import error_meaning
from c2sr.text import printable

_KEPT_SUMMARIES = 5000
_PADDING = 11
_NAME_CHARACTERS = range(5, 12)


class Part(IntEnum):
    MARK, ID, TIME, PROCESS, CALL, RESOURCE, SUMMARY, RESULT = range(8)


class _Summary(NamedTuple):
    cell: Cell
    test: str  # the filter for it


def _summary(model: Skeleton, event: Event) -> _Summary:
    """It may unpack a frame."""
    try:
        test = phrases.on_content(event, [lookup.name for lookup in model.lookups(event)])
        return _Summary(Cell(model.summary(event)), test)
    except Error as error:
        return _Summary(Cell(str(error), theme.RED), phrases.on_call_and_resource(event))


def pixels(characters: int) -> int:
    """For a column of that many."""
    return QFontMetrics(theme.monospace(-1)).horizontalAdvance("0" * characters) + _PADDING


class EventTable(Table):
    def __init__(self, investigation: Investigation) -> None:
        self._investigation, self._model = investigation, investigation.model
        self._gaps = GapFinder(self._model.gaps)
        self._summaries: dict[int, _Summary] = {}  # by the index's row
        self._is_fetching = False
        empty = "No event matches the filter" if self._model.events else "The trace has no events"
        super().__init__(self._headings(), self._cells, empty)
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._fetch)
        self.picked.connect(lambda row: investigation.select_event(self._event(row)))
        self.menu_wanted.connect(self._offer_menu)
        investigation.filtered.connect(self._refill)
        investigation.selected.connect(self._follow_selection)
        investigation.scene_changed.connect(self.refresh)
        investigation.case.changed.connect(self.refresh)
        investigation.clock_changed.connect(lambda: self.set_heading(Part.TIME, self._time_heading()))
        self._refill()

    def _headings(self) -> list[Heading]:
        model = self._model
        pid = max((process.pid for process in model.processes), default=0)
        name = max(map(len, model.columns.program_names), default=0)
        name = min(max(name, _NAME_CHARACTERS.start), _NAME_CHARACTERS.stop)
        return [
            Heading("", 7, is_stripe=True),
            Heading("#", pixels(len(str(model.events[-1].id)) if model.events else 1), "The event's id"),
            self._time_heading(),
            Heading("Process", pixels(name + 1 + len(str(pid)))),
            Heading("Call", pixels(len("clock_gettime"))),
            Heading("Resource", is_path=True, share=0.75),
            Heading("Summary"),
            Heading("Result", pixels(len("EINPROGRESS"))),
        ]

    def _time_heading(self) -> Heading:
        clock, times = self._investigation.clock, self._investigation.document.order.times
        ends = [int(times[0]), int(times[-1])] if len(times) else [0]
        labels = {clock.label(time) for time in ends}
        title = f"Time ({labels.pop().strip('()') if len(labels) == 1 else clock.name})"
        widths = (pixels(len(clock.time_of_day(time))) for time in ends)
        return Heading(title, max(*widths, QFontMetrics(theme.font()).horizontalAdvance(title) + _PADDING), clock.name)

    def _event(self, row: int) -> Event:
        return self._model.at(self._investigation.shown[row])

    def _cells(self, row: int) -> list[Cell]:
        investigation, event = self._investigation, self._event(row)
        resource, clock, scene = event.resource, investigation.clock, investigation.scene
        marks = [(str(e), COLOURS[e], f"{e} is {MEANINGS[e]}") for e in Edge if investigation.edge(e) is event]
        marks += [("gap", theme.YELLOW, f"In a gap: {gap.message}") for gap in self._gaps.covering(event)[:1]]
        for item in investigation.case.by_event.get(event.id, ())[:2]:
            word = printable(item.title, 16) if item.kind == "tag" else item.kind
            marks.append((word, theme.PINK, f"{item.label.capitalize()}: {item.title or item.text}".removesuffix(": ")))
        summary = self._summary(row)
        cells = [
            Cell(marks[0][0], badge=marks[0][1], hint="; ".join(hint for _, _, hint in marks)) if marks else Cell(""),
            Cell(str(event.id), theme.MUTED),
            Cell(clock.time_of_day(event.time), theme.MUTED, hint=clock.moment(event.time)),
            Cell(f"{event.image.name} {event.process.pid or '?'}"),
            Cell(event.call.name),
            Cell(resource.title, theme.KINDS[resource.kind]) if resource else Cell(""),
            (summary.cell if summary else Cell("…", theme.FAINT))._replace(tags=tuple(m[:2] for m in reversed(marks))),
            Cell(result_text(event), theme.TEXT if event.succeeded else theme.RED, hint=error_meaning(event.result)),
        ]
        if scene and not (scene.begin.id <= event.id <= scene.end.id and scene.includes(event)):
            return [cell._replace(dim=True) for cell in cells]
        return cells

    def _summary(self, row: int) -> _Summary | None:
        """None until a job has brought it."""
        if self._investigation.document.is_quick:
            return _summary(self._model, self._event(row))
        if (found := self._summaries.get(self._investigation.shown[row])) is None:
            self._soon.start()
        return found

    def _fetch(self) -> None:
        """One job at a time. While the analyst scrolls, the next takes whatever is in sight by then."""
        shown, model = self._investigation.shown, self._model
        wanted = [*self.rows_in_sight, *([] if self.chosen is None else [self.chosen])]
        if len(self._summaries) > _KEPT_SUMMARIES:
            self._summaries.clear()
        missing = [shown[row] for row in wanted if shown[row] not in self._summaries]
        if self._is_fetching or not missing:
            return

        def work(job: Job) -> dict[int, _Summary]:
            found = {}
            for row in missing:
                job.progress()
                found[row] = _summary(model, model.at(row))
            return found

        def fail(message: str) -> None:
            self._take({row: _Summary(Cell(message, theme.RED), "") for row in missing})

        self._is_fetching = True
        self._investigation.jobs.start(self, work, self._take, fail)

    def _take(self, summaries: dict[int, _Summary]) -> None:
        self._is_fetching = False
        self._summaries.update(summaries)
        self.refresh()

    def _refill(self) -> None:
        self.fill(len(self._investigation.shown))
        self._follow_selection()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self.chosen is not None:
            self.reveal(self.chosen)

    def _follow_selection(self) -> None:
        investigation, shown = self._investigation, self._investigation.shown
        event, resource = investigation.selected_event, investigation.selected_resource
        order = investigation.document.order
        first = order.rows[order.of_resource(resource.index)[:1]].tolist() if resource and not event else []
        target = self._model.row_of(event.id) if event else next(iter(first), None)
        if target is None or not len(shown):
            return
        row = min(bisect_left(shown, target), len(shown) - 1)
        self.choose(row if self._event(row) is event else None)
        if self.chosen is None:
            self.reveal(row)

    def test_for(self, row: int, column: int) -> str:
        """The filter for a cell, which its own row passes."""
        event, summary = self._event(row), self._summary(row)
        actor = self._model.index.tables.actors[self._model.columns.actor[self._investigation.shown[row]]]
        tests: dict[int, str] = {
            Part.MARK: f"id == {event.id}",
            Part.ID: f"id == {event.id}",
            Part.TIME: f"time >= {event.time}",
            Part.PROCESS: f"pid == {actor.pid} and {phrases.equals('process.name', event.image.name)}",
            Part.RESOURCE: phrases.on_resource(event.resource),
            Part.SUMMARY: (summary and summary.test) or phrases.on_call_and_resource(event),
            Part.RESULT: phrases.on_result(event.result),
        }
        return tests.get(column, f"call == {event.call.name}")

    def _offer_menu(self, row: int, column: int, place: QPoint) -> None:
        menu = event_menu(self, self._investigation, self._event(row), self.test_for(row, column))
        menu.addSeparator()
        cells = self._cells(row)  # another filter may have arrived by the time that one is chosen
        if column > Part.MARK:
            menu.addAction("Copy this cell", partial(copy, printable(cells[column].text)))
        menu.addAction("Copy this row", partial(copy, "\t".join(printable(cell.text) for cell in cells[Part.ID :])))
        menu.popup(place)
