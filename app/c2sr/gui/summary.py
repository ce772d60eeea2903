"""The first thing that a trace shows: what ran, which files were changed, and who was talked to."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from PySide6.QtCore import QModelIndex, QPoint, Qt
from PySide6.QtGui import QGuiApplication, QResizeEvent

from c2sr.gui import theme
from c2sr.gui.context import event_menu, new_menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.leads import LeadsPage, scene_cell
from c2sr.gui.widgets.labels import sentence
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.index.lasts import last_contents
from c2sr.index.triage import (
    ChangedFile,
    Peer,
    Program,
    Triage,
    hash_files,
    hash_programs,
    survey,
    traffic_text,
    user_text,
)
from c2sr.leads.finder import Lead
from c2sr.model.contents import is_unheard
from c2sr.text import byte_count, command_line, count, encode, printable
from c2sr.trace.entries import Derived

SCENE_COLUMN = 3
_FEWEST = 2
_ROW_PIXELS = 21
_HASH_CHARACTERS = 12
_LISTED_NAMES = 20
_HEADINGS = (
    Heading("", is_path=True),
    Heading("", 108, fixed_pitch=False),
    Heading("", 168, fixed_pitch=False),
    Heading("", 102),
    Heading("", 76),
)


Entry = Derived | Lead | Program | ChangedFile | Peer


class _Section(NamedTuple):
    title: str
    colour: theme.Colour
    columns: tuple[str, str, str]
    nothing: str
    entries: Sequence[Entry]
    cells: Callable[[Any], list[Cell]]


class Summary(Table):
    """A section's heading is a row, and so is what stands for the entries that it leaves out."""

    def __init__(self, investigation: Investigation, leads: LeadsPage) -> None:
        super().__init__(_HEADINGS, self._cells, "Reading the trace…", headed=False)
        self._investigation, self._hashed, self._leads = investigation, False, leads
        self._triage: Triage | None = None
        self._sections: list[_Section] = []
        self._shown_leads: list[Lead] | None = []
        self._share = _FEWEST  # how many entries a section shows, until the analyst asks for all
        self._whole: set[int] = set()
        self._is_redacted = any(stage.operation == "redact" for stage in investigation.document.trace.derivations)
        self._redacted: set[str] = set()  # the names of such files
        self.setAccessibleName("Summary")
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._offer_menu)
        self.picked.connect(self._pick)
        self.clicked.connect(self._click)
        leads.changed.connect(self._show_leads)
        self.activated.connect(lambda index: self._unfold(index.row()))
        investigation.clock_changed.connect(self.refresh)
        investigation.selected.connect(self._follow_selection)
        investigation.jobs.start(self, self._work, partial(self._show, hashed=True), self._fail)

    def _work(self, job: Job) -> Triage:
        library = self._investigation.document.library
        triage = survey(library, job.progress)
        job.post(partial(self._show, triage, hashed=False))
        triage = hash_programs(triage, library, patient=False, progress=job.progress)
        if triage.files and library.is_small:
            triage = hash_files(triage, library, job.progress)
            if self._is_redacted:
                lasts = last_contents(library, [file.name for file in triage.files if not file.sha256], job.progress)
                job.post(
                    partial(self._redacted.update, [name for name, last in lasts.items() if last and last.removed()])
                )
        return triage

    def _fail(self, message: str) -> None:
        self.empty, self._hashed = sentence(message), True
        self.refresh()

    def _high(self) -> list[Lead] | None:
        """None if they could not be looked for."""
        return None if self._leads.has_failed else [lead for lead in self._leads.leads if lead.rank == "high"]

    def _show_leads(self) -> None:
        if self._triage and self._high() != self._shown_leads:
            self._whole.clear()
            self._show(self._triage, self._hashed)
            self._share_out(anyway=True)

    def _show(self, triage: Triage, hashed: bool) -> None:
        first, self._hashed, unsure = not self._sections, hashed, " (but there are gaps)" * bool(triage.gaps)
        stages = self._investigation.document.trace.derivations
        unsure = " in this slice" * any(stage.operation == "slice" for stage in stages) + unsure
        self._triage, self._shown_leads = triage, (high := self._high())
        kinds = theme.PROCESS, theme.BLUE, theme.ORANGE
        self._sections = [
            _Section(
                "What ran",
                kinds[0],
                ("process", "user", "SHA-256"),
                "the log shows none"
                if self._investigation.model.header.imported
                else f"no program was started{unsure}",
                triage.programs,
                self._program,
            ),
            _Section(
                "Files changed", kinds[1], ("by", "how", "SHA-256"), f"none recorded{unsure}", triage.files, self._file
            ),
            _Section(
                "Talked to",
                kinds[2],
                ("by", "sent ↑ received ↓", "connections"),
                f"nobody recorded{unsure}",
                triage.peers,
                self._peer,
            ),
        ]
        if high or high is None:
            columns, nothing = ("by", "ATT&CK", ""), "not looked for: the Leads tab says why"
            self._sections.insert(0, _Section("High leads", theme.RED, columns, nothing, high or [], self._lead))
        if stages:
            columns = "how", "from", "its SHA-256"
            self._sections.insert(
                0, _Section("Derived from another trace", theme.REDACTED, columns, "", stages, self._stage)
            )
        self._share_out(anyway=True) if first else self.refresh()

    def _share_out(self, anyway: bool = False) -> None:
        """Each section gets as many rows as leave the others in sight."""
        room, sizes = self.viewport().height() // _ROW_PIXELS, [len(section.entries) for section in self._sections]
        fitting = (n for n in range(_FEWEST, room) if sum(1 + max(min(size, n + 1), 1) for size in sizes) <= room)
        before, self._share = self._size(), max(fitting, default=_FEWEST)
        if anyway or self._size() != before:
            self._refill()

    def _refill(self) -> None:
        position = self.verticalScrollBar().value()
        self.fill(self._size())
        self.updateGeometries()
        self.verticalScrollBar().setValue(position)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_out()

    def _is_long(self, number: int) -> bool:
        return len(self._sections[number].entries) > self._share + 1

    def _length(self, number: int) -> int:
        return (
            self._share if self._is_long(number) and number not in self._whole else len(self._sections[number].entries)
        )

    def _rows_of(self, number: int) -> int:
        """Its heading, the entries on show, and a last row if there is more to say."""
        return 1 + self._length(number) + (self._is_long(number) or not self._length(number))

    def _size(self) -> int:
        return sum(map(self._rows_of, range(len(self._sections))))

    def _locate(self, row: int) -> tuple[int, int]:
        """The section, and the row within it, where the heading is -1."""
        for number in range(len(self._sections)):
            if row < self._rows_of(number):
                return number, row - 1
            row -= self._rows_of(number)
        raise IndexError(row)

    def entry(self, row: int) -> Entry | None:
        number, at = self._locate(row)
        return self._sections[number].entries[at] if 0 <= at < self._length(number) else None

    def _cells(self, row: int) -> list[Cell]:
        number, at = self._locate(row)
        section, clock = self._sections[number], self._investigation.clock
        if isinstance(entry := self.entry(row), Derived):
            return [*section.cells(entry), Cell("")]
        if entry:
            when = Cell(
                clock.time_of_day(entry.time_ns, 3 if clock.since else 0),
                theme.MUTED,
                hint=f"Event {entry.event}, {clock.moment(entry.time_ns)}",
            )
            return [*section.cells(entry), when]
        if at < 0:
            start = self._investigation.document.origin + int(self._investigation.document.first)
            heading = partial(Cell, behind=theme.RAISED, is_prose=True)
            zone = "" if section.cells == self._stage else clock.label(start)
            columns = (heading(text, theme.MUTED) for text in (*section.columns, zone))
            return [heading(f"{section.title} ({len(section.entries):,})", section.colour), *columns]
        hidden = len(section.entries) - self._length(number)
        last = Cell(f"▸ {hidden:,} more" if hidden > 0 else "▴ fewer", theme.BLUE, is_prose=True)
        return [last if section.entries else Cell(section.nothing, theme.MUTED, is_prose=True), *[Cell("")] * 4]

    def _hash(self, sha256: str | None) -> Cell:
        if sha256:
            return Cell(f"{sha256[:_HASH_CHARACTERS]}…", theme.MUTED, hint=f"{sha256} (right-click to copy)")
        if not self._hashed:
            return Cell("…", theme.FAINT)
        if self._investigation.document.library.is_small:
            hint = "Not all of its bytes were recorded" + ", or some are redacted" * self._is_redacted
            return Cell("not known", theme.YELLOW, hint=hint)
        return Cell(
            "not worked out", theme.FAINT, hint="In so large a trace that takes another pass. Select it to start one."
        )

    def _stage(self, stage: Derived) -> list[Cell]:
        said = Cell(stage.detail, is_prose=True, keeps_start=True)
        return [said, Cell(stage.operation), Cell(count(stage.parent_events, "event")), self._hash(stage.parent)]

    def _lead(self, lead: Lead) -> list[Cell]:
        said = Cell(f"{lead.title}: {lead.short_reason}", hint=lead.reason, is_prose=True, keeps_start=True)
        event = self._investigation.model.event(lead.event)
        by = Cell(f"{event.image.name} {event.process.pid or '?'}")
        return [said, by, Cell(lead.technique or "", theme.MUTED), scene_cell(lead)]

    def _click(self, index: QModelIndex) -> None:
        if isinstance(entry := self.entry(index.row()), Lead) and index.column() == SCENE_COLUMN:
            self._leads.make_scene(entry)
        self._unfold(index.row())

    def _program(self, program: Program) -> list[Cell]:
        name = self._investigation.model.event(program.event).image.name
        words = command_line([encode(word) for word in program.argv]) or program.path
        return [
            Cell(
                words,
                theme.YELLOW if program.dropped else theme.TEXT,
                hint=f"{program.path}: {words}",
                keeps_start=True,
            ),
            Cell(f"{name} {program.pid or '?'}"),
            Cell(user_text(program) + " · a changed file" * program.dropped),
            self._hash(program.sha256),
        ]

    def _file(self, file: ChangedFile) -> list[Cell]:
        resource = self._investigation.model.resource(file.name)
        row = self._investigation.document.index.tables.resources[resource.index]
        size = "" if file.size is None else f" · {byte_count(file.size)}"
        short = [word for word in file.changes if word != "created" or "written" not in file.changes]
        has_bytes = row.summary.startswith("file")
        if file.name in self._redacted:
            digest = Cell("redacted", theme.REDACTED, hint="Some of its bytes are redacted, so it has no hash")
        else:
            digest = self._hash(file.sha256) if has_bytes else Cell(row.summary.partition(",")[0], theme.FAINT)
        return [
            Cell(file.name),
            Cell(f"{file.process} {file.pid or '?'}"),
            Cell(", ".join(short), hint=", ".join(file.changes) + size),
            digest,
        ]

    def _peer(self, peer: Peer) -> list[Cell]:
        names = ", ".join((peer.lookups or peer.hosts)[:_LISTED_NAMES])
        title = self._investigation.model.resource(peer.name).title
        if peer.lookups:
            text = f"DNS: {names}"
        elif peer.listening:
            text = f"listened on {peer.name}" + f", for {names}" * bool(names)
        else:
            text = title if len(peer.hosts) < 2 else f"{peer.name}: {names}"
        moved = f"↑ {byte_count(peer.sent)}  ↓ {byte_count(peer.received)}"
        if is_unheard(self._investigation.model, [peer]):
            moved = "bytes not logged"
        traffic = f"failed: {' '.join(peer.errors)}" if peer.errors and not peer.sent else moved
        return [
            Cell(text, hint=f"{peer.name} {names}"),
            Cell(f"{peer.process} {peer.pid or '?'}"),
            Cell(traffic, hint=traffic_text(peer)),
            Cell(f"{peer.conversations:,}", theme.MUTED),
        ]

    def _pick(self, row: int) -> None:
        investigation, entry = self._investigation, self.entry(row)
        if isinstance(entry, Program | Lead):
            investigation.select_id(entry.event)
        elif isinstance(entry, ChangedFile | Peer):
            investigation.select_resource(investigation.model.resource(entry.name))

    def _follow_selection(self) -> None:
        """A row that stayed lit would pass for the one whose content is on show."""
        entry = None if self.chosen is None else self.entry(self.chosen)
        event, resource = self._investigation.selected_event, self._investigation.selected_resource
        if isinstance(entry, Program | Lead):
            holds = event is not None and event.id == entry.event
        else:
            holds = isinstance(entry, ChangedFile | Peer) and resource is not None and resource.name == entry.name
        if not holds:
            self.choose(None)

    def _unfold(self, row: int) -> None:
        number, at = self._locate(row)
        if at == self._length(number) and self._is_long(number):
            self._whole ^= {number}
            self._refill()

    def _offer_menu(self, point: QPoint) -> None:
        if (row := self.rowAt(point.y())) < 0 or (entry := self.entry(row)) is None:
            return
        copy = QGuiApplication.clipboard().setText
        if isinstance(entry, Derived):
            (menu := new_menu(self)).addAction("Copy the parent's SHA-256", partial(copy, printable(entry.parent)))
        else:
            menu = event_menu(self, self._investigation, self._investigation.model.event(entry.event))
            menu.addSeparator()
        if isinstance(entry, Program):
            menu.addAction("Copy the command", partial(copy, command_line([encode(word) for word in entry.argv])))
        if isinstance(entry, Program | ChangedFile) and entry.sha256:
            menu.addAction("Copy the SHA-256", partial(copy, entry.sha256))
        menu.popup(self.viewport().mapToGlobal(point))
