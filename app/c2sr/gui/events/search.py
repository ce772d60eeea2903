"""The search across all contents. Its hits come in while it runs."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QPoint, QTimer, Signal
from PySide6.QtWidgets import QWidget

from c2sr.errors import Error
from c2sr.gui import asking, theme
from c2sr.gui.context import event_menu
from c2sr.gui.events.table import pixels
from c2sr.gui.investigation import Investigation, Spot
from c2sr.gui.jobs import Job
from c2sr.gui.widgets.forms import line, thin_bar, tick
from c2sr.gui.widgets.labels import Label, link, sentence, tooltip
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.table import Cell, Heading, Table, copy
from c2sr.index import rows
from c2sr.index.search.hits import MAX_HITS, Coverage, Hit, Needle, Where
from c2sr.index.search.run import search
from c2sr.lineage.values import Question
from c2sr.model.layers import TLS
from c2sr.text import byte_count, count, printable

_REFRESH_MS = 150
_SHOWN_BYTES = 120
_PROMPTS = {False: "Text to find in all contents", True: "Bytes in hex, such as  7f 45 4c 46"}
_WELCOME = "Searches every stream, file, command line and environment, also where the bytes are split over calls"
_ALWAYS = f"Lists up to {MAX_HITS:,} hits. Unknown bytes and gaps cannot be searched, and files only as they are."
_WHERE = {Where.ARGUMENTS: "command line", Where.ENVIRONMENT: "environment", Where.STORED: "stored version"}


class SearchPage(QWidget):
    details_wanted = Signal()

    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation, self._model = investigation, investigation.model
        self.hits: list[Hit] = []  # a job adds to it
        self._in_hex = False
        self.field, self.hex, self.any_case = line(_PROMPTS[False]), tick("Hex"), tick("Ignore case")
        self.any_case.setChecked(True)
        self.any_case.setToolTip(tooltip("Of the letters A to Z"))
        self.decode = tick("Decode")
        self.decode.setChecked(True)
        self.decode.setToolTip(tooltip("Look under the streams' TLS, HTTP, compression and base64 too"))
        self.go, self.stop = link("Search", self.start), link("■ Stop", self._stop)
        self.progress, self.note = thin_bar(), Label(_ALWAYS, theme.MUTED, wrap=True)
        self.progress.setFixedWidth(90)
        self.note.setFont(theme.font(larger=-1))
        digits = len(str(self._model.events[-1].id)) if self._model.events else 1
        headings = [
            Heading(
                "Event", pixels(max(digits, 5)), "The call that moved its last byte, or at which the file was stored"
            ),
            Heading("Resource", 190, is_path=True),
            Heading("Where", 112, "With a stream's conversation", fixed_pitch=False),
            Heading("Offset", pixels(11), "In the file, or in that direction of the conversation"),
            Heading("Context"),
        ]
        self.table = Table(headings, self._cells, _WELCOME)
        parts = self.field, self.hex, self.any_case, self.decode, self.progress, self.go, self.stop
        top = row(*parts, grow=self.field, margins=(8, 4, 6, 0), gap=10)
        self.setLayout(column(top, self.table, row(self.note, margins=(10, 2, 8, 0)), grow=self.table))
        self.setFocusProxy(self.field)
        self._ticks = QTimer(self, interval=_REFRESH_MS)
        self._ticks.timeout.connect(self._show_more)
        self.field.returnPressed.connect(self.start)
        self.hex.toggled.connect(self._switch)
        self.table.picked.connect(self._select)
        self.table.menu_wanted.connect(self._offer_menu)
        investigation.askers[self] = lambda: None if self.table.chosen is None else self._ask(self.table.chosen)
        self._set_running(False)

    def _switch(self, in_hex: bool) -> None:
        self.field.setPlaceholderText(_PROMPTS[in_hex])
        self.any_case.setEnabled(not in_hex)

    def _set_running(self, running: bool) -> None:
        if not running and self.stop.hasFocus():
            self.field.setFocus()
        self.progress.setValue(0)
        self.progress.setVisible(running)
        self.stop.setVisible(running)
        self._ticks.start() if running else self._ticks.stop()

    def start(self) -> None:
        document, hits = self._investigation.document, list[Hit]()
        self._investigation.jobs.drop(self)
        self.hits, self._in_hex = hits, self.hex.isChecked()
        self.table.empty = "Searching…"
        self.table.fill(0)
        try:
            needle = Needle.parse(self.field.text(), self._in_hex, self.any_case.isChecked() and not self._in_hex)
        except Error as error:
            self._end(sentence(str(error)), theme.RED, _WELCOME)
            return

        traffic, apart = document.traffic if self.decode.isChecked() else None, not document.is_quick

        def work(job: Job) -> Coverage:
            return search(document.columns, needle, hits.append, job.progress, apart=apart, traffic=traffic)

        def fail(message: str) -> None:
            self._end(f"The search did not finish: {message}.", theme.RED, "No hit before it ended")

        self._set_running(True)
        self._show_more()
        self._investigation.jobs.start(self, work, self._finish, fail, lambda s: self.progress.setValue(int(100 * s)))

    def _show_more(self) -> None:
        self.table.grow(len(self.hits))
        self.note.say(f"{count(len(self.hits), 'hit')} so far. {_ALWAYS}", theme.MUTED)

    def _stop(self) -> None:
        self._investigation.jobs.drop(self)
        self.hits = list(self.hits)
        text = f"Stopped after {count(len(self.hits), 'hit')}: the rest of the trace was not searched."
        self._end(text, theme.YELLOW, "No hit before it was stopped")

    def _finish(self, coverage: Coverage) -> None:
        caveats = coverage.caveats()
        said = [f"{count(len(self.hits), 'hit')} in {byte_count(coverage.searched)}", *caveats]
        text = " ".join(f"{each[0].upper()}{each[1:]}." for each in said)
        lacks = len(caveats) > 1 or (coverage.account and coverage.account.unread)
        self._end(text, theme.YELLOW if lacks else theme.MUTED, "No hit in what could be searched")

    def _end(self, text: str, colour: theme.Colour, empty: str) -> None:
        chosen = None if self.table.chosen is None else self.hits[self.table.chosen]
        self.hits.sort(key=lambda hit: hit.order)
        self.table.empty = empty
        self.table.fill(len(self.hits))
        self.table.choose(self.hits.index(chosen) if chosen else None)
        self.note.say(text, colour)
        self._set_running(False)

    def step(self, step: int) -> None:
        """To the next hit, or with -1 to the one before. After the last comes the first."""
        self.table.grow(size := len(self.hits))
        at = (min(step, 0) if self.table.chosen is None else self.table.chosen + step) % size
        self.table.choose(at)
        self._select(at)

    def _cells(self, at: int) -> list[Cell]:
        hit = self.hits[at]
        found, resource = hit.found, self._model.resources[hit.resource] if hit.resource >= 0 else None
        parts = found.before, found.match[:_SHOWN_BYTES], found.after if len(found.match) <= _SHOWN_BYTES else b""
        before, match, after = (part.hex(" ") if self._in_hex else printable(part) for part in parts)
        if self._in_hex:
            before, after = f"{before} ".lstrip(), f" {after}"
        under = ", ".join(hit.steps)
        where = _WHERE.get(hit.where, hit.where) + ("" if hit.conversation is None else f" · {hit.conversation:,}")
        return [
            Cell(str(self._model.at(hit.row).id), theme.MUTED),
            Cell(resource.title, theme.KINDS[resource.kind]) if resource else Cell("no known name", theme.MUTED),
            Cell(where),
            Cell(f"{found.offset:,}", theme.MUTED, hint=f"In what lies under {under}" * bool(under)),
            Cell(
                before + match + after,
                marked=(len(before), len(before + match)),
                tags=((under, theme.MUTED),) * bool(under),
            ),
        ]

    def _select(self, at: int) -> None:
        hit, model = self.hits[at], self._model
        event, resource = model.at(hit.row), model.resources[hit.resource] if hit.resource >= 0 else None
        span, spot = (hit.found.offset, hit.found.offset + len(hit.found.match)), None
        if hit.where in (Where.ARGUMENTS, Where.ENVIRONMENT):
            self.details_wanted.emit()
        elif resource and hit.conversation is not None:
            span = span if hit.steps in ((), (TLS,)) else (hit.position, hit.position)
            spot = Spot(*span, hit.conversation, hit.where == Where.SENT, decrypted=TLS in hit.steps)
        elif resource and (hit.where == Where.STORED or model.columns.form[hit.row] & rows.OFFSET):
            spot = Spot(*span, version=event.id)
        self._investigation.select_event(event, resource, spot)

    def _ask(self, at: int) -> asking.Ask:
        hit, model = self.hits[at], self._model
        id, name = model.at(hit.row).id, model.resources[hit.resource].name if hit.resource >= 0 else None
        start, end = hit.found.offset, hit.found.offset + len(hit.found.match)
        if name and hit.conversation is not None:
            way = "sent" if hit.where == Where.SENT else "received"
            place = Question(False, name, conversation=hit.conversation, direction=way)
            return asking.plainly(
                replace(place, text=hit.found.match) if hit.steps else replace(place, start=start, end=end)
            )
        is_placed = hit.where == Where.STORED or model.columns.form[hit.row] & rows.OFFSET
        if name and is_placed and hit.where not in (Where.ARGUMENTS, Where.ENVIRONMENT):
            return asking.plainly(Question(False, name, start, end, at=id))
        return asking.plainly(Question(False, event=id, text=hit.found.match))

    def _offer_menu(self, at: int, _: int, place: QPoint) -> None:
        menu = event_menu(self, self._investigation, self._model.at(self.hits[at].row), ask=self._ask(at))
        menu.addSeparator()
        menu.addAction("Copy this row", partial(copy, "\t".join(printable(cell.text) for cell in self._cells(at))))
        menu.popup(place)
