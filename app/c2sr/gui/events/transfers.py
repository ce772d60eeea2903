"""What came in over the network, and what left. It is worked out when the tab is first shown."""

from functools import partial

from PySide6.QtCore import QPoint
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from c2sr.gui import asking, theme
from c2sr.gui.context import event_menu
from c2sr.gui.events.table import pixels
from c2sr.gui.investigation import Investigation, Spot
from c2sr.gui.resource.fetch import Fetcher
from c2sr.gui.resource.keeping import KeepBar
from c2sr.gui.widgets.forms import line, tick
from c2sr.gui.widgets.labels import Label, sentence, tooltip
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.table import Cell, Heading, Table, copy
from c2sr.index.transfers import Listing, Transfer, list_transfers, subject, transferred
from c2sr.lineage.values import Question
from c2sr.model.content import Content
from c2sr.text import byte_count, count

_DIGEST_CHARACTERS = 8


def _headings() -> tuple[Heading, ...]:
    return (
        Heading("Event", pixels(6), "The call that moved its first byte"),
        Heading("Process", 96, fixed_pitch=False),
        Heading("Host", 110, "The other end", fixed_pitch=False),
        Heading("What", hint="→ was sent by the program, ← was received"),
        Heading("Size", pixels(8), "As it was sent: without TLS, chunks and frames, but still compressed"),
        Heading("As sent", pixels(_DIGEST_CHARACTERS + 1), "Its SHA-256, still compressed"),
        Heading("Decoded", pixels(_DIGEST_CHARACTERS + 1), "Its SHA-256 without the compression"),
    )


def _digest(digest: str | None, size: int | None, why_not: str | None) -> Cell:
    if digest is None or size is None:
        return Cell("none", theme.YELLOW, hint=sentence(why_not or ""))
    return Cell(f"{digest[:_DIGEST_CHARACTERS]}…", theme.MUTED, hint=f"{digest}, of {count(size, 'byte')}")


def _words(each: Transfer) -> str:
    known = each.process, each.host, each.direction, subject(each), each.sha256, each.decoded_sha256
    return " ".join(filter(None, known)).lower()


class TransfersPage(QWidget):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation, self._traffic = investigation, investigation.document.traffic
        self._listing: Listing | None = None
        self._asked = False
        self.shown: list[Transfer] = []
        self.field = line("Only those with this in their process, host, address or SHA-256")
        self.as_sent, self.keep = tick("As sent"), KeepBar(investigation)
        self.as_sent.setToolTip(tooltip("Save it without taking its compression off"))
        self.table = Table(_headings(), self._cells, "The trace has no bytes that went over the network")
        self.fetcher, self.note = Fetcher(investigation.jobs, self.table), Label(colour=theme.MUTED, wrap=True)
        self.note.setFont(theme.font(larger=-1))
        top = row(self.field, self.as_sent, self.keep, margins=(8, 4, 6, 0), gap=8)
        top.setStretch(0, 1)
        top.setStretch(2, 1)
        self.setLayout(column(top, self.fetcher, row(self.note, margins=(10, 2, 8, 0)), grow=self.fetcher))
        self.setFocusProxy(self.table)
        self.field.textChanged.connect(self._narrow)
        self.as_sent.toggled.connect(self._offer)
        self.table.picked.connect(self._select)
        self.table.menu_wanted.connect(self._offer_menu)
        investigation.askers[self] = lambda: None if self.table.chosen is None else self._ask(self.table.chosen)

    def showEvent(self, event: QShowEvent) -> None:
        if not self._asked:
            self._asked = True
            self.fetcher.fetch(lambda job, _: self._traffic.once(list_transfers, job.progress), self._take)

    def _take(self, listing: Listing) -> None:
        self._listing = listing
        self._narrow()

    def _narrow(self) -> None:
        if listing := self._listing:
            wanted = self.field.text().lower().strip()

            def work() -> list[Transfer]:
                return [each for each in listing.transfers if not wanted or wanted in _words(each)]

            self._investigation.jobs.start(self, lambda _: work(), self._show, self._fail)

    def _show(self, shown: list[Transfer]) -> None:
        assert self._listing
        self.shown = shown
        if self._listing.transfers:
            self.table.empty = "None has this in it"
        self.table.fill(len(shown))
        self._offer()

    def _describe(self, problem: str | None = None) -> None:
        if listing := self._listing:
            total = count(len(listing.transfers), "transfer")
            some = total if len(self.shown) == len(listing.transfers) else f"{len(self.shown):,} of {total}"
            text = f"{sentence(problem)}." if problem else f"{some}. {listing.account}."
            self.note.say(text, theme.YELLOW if problem or listing.account.unread else theme.MUTED)

    def _fail(self, message: str) -> None:
        self.note.say(f"{sentence(message)}.", theme.YELLOW)

    def _cells(self, at: int) -> list[Cell]:
        each = self.shown[at]
        arrow, colour = ("→", theme.ORANGE) if each.direction == "sent" else ("←", theme.BLUE)
        tags = (("not decoded" if each.complete else "incomplete", theme.YELLOW),) if each.problem else ()
        facts = filter(None, (subject(each), each.protocol, each.content_type, each.encoding, each.problem))
        return [
            Cell(str(each.event), theme.MUTED),
            Cell(each.process, hint=f"{each.process}, process {each.pid or '?'}"),
            Cell(each.host or "", hint=f"{each.host}, conversation {each.conversation:,} of {each.resource}"),
            Cell(f"{arrow} {subject(each)}", colour, hint=" · ".join(facts), tags=tags),
            Cell(byte_count(each.size), hint=count(each.size, "byte")),
            _digest(each.sha256, each.size, each.problem),
            _digest(each.decoded_sha256, each.decoded_size, each.problem),
        ]

    def _select(self, at: int) -> None:
        assert self._listing
        each, model = self.shown[at], self._investigation.model
        place = self._listing.places[each.number - 1]
        spot = Spot(
            place.position, place.position, each.conversation, each.direction == "sent", None, place.is_decrypted
        )
        self._investigation.select_event(model.event(each.event), model.resources[place.resource], spot)
        self._offer()

    def _offer(self) -> None:
        """The chosen transfer, to be saved."""
        jobs = self._investigation.jobs
        jobs.drop(self.keep)
        self.keep.offer(None)
        self._describe()
        if self.table.chosen is None:
            return
        each, decoded = self.shown[self.table.chosen], not self.as_sent.isChecked()
        name = (each.url or "").partition("?")[0].rpartition("/")[2] or f"transfer {each.number}"

        def offer(found: tuple[Content, str | None]) -> None:
            content, flaw = found
            self.keep.offer(content, name + " incomplete" * bool(flaw), "incomplete" * bool(flaw))
            self._describe(flaw and f"this is not all of it: {flaw}")

        jobs.start(
            self.keep, lambda job: transferred(self._traffic, each.number, decoded, job.progress), offer, self._fail
        )

    def _ask(self, at: int) -> asking.Ask:
        each, traffic = self.shown[at], self._traffic
        stream = Question(False, each.resource, conversation=each.conversation, direction=each.direction)
        if each.url is None:  # it is all that went that way
            return asking.plainly(stream)
        return lambda progress: asking.by_text(stream, transferred(traffic, each.number, True, progress)[0])(progress)

    def _offer_menu(self, at: int, _: int, place: QPoint) -> None:
        each = self.shown[at]
        menu = event_menu(self, self._investigation, self._investigation.model.event(each.event), ask=self._ask(at))
        menu.addSeparator()
        texts = {"address": each.url, "SHA-256 as sent": each.sha256, "SHA-256 decoded": each.decoded_sha256}
        for what, text in texts.items():
            menu.addAction(f"Copy its {what}", partial(copy, text or "")).setEnabled(bool(text))
        menu.popup(place)
