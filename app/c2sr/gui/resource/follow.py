"""Follow stream: both directions of one conversation, in order."""

from bisect import bisect_right
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QMenu, QWidget

from c2sr.errors import NotKnown
from c2sr.gui import asking, theme
from c2sr.gui.context import event_menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.resource import dump, rows
from c2sr.gui.resource.dump_view import DumpView
from c2sr.gui.resource.fetch import Fetcher
from c2sr.gui.resource.keeping import KeepBar
from c2sr.gui.resource.level import Level
from c2sr.gui.widgets.labels import ShortLabel, drop_down, tooltip
from c2sr.gui.widgets.panels import column, holding, row
from c2sr.gui.widgets.stepper import Stepper
from c2sr.model import dns
from c2sr.model.content import Content, Range
from c2sr.model.entities import Conversation, Kind, Resource
from c2sr.model.following import Turn, is_cut, turns
from c2sr.model.layers import Layers
from c2sr.model.paging import Pages
from c2sr.text import byte_count, count

MAX_MESSAGES = 100_000
_DIRECTIONS = {None: "Both directions", True: "→ Sent only", False: "← Received only"}
_FORMS = {False: "Text", True: "Hex"}
_COLOURS = {True: theme.ORANGE, False: theme.BLUE}


class _Followed(NamedTuple):
    layers: Layers
    talk: Conversation  # the plaintext, or the wire's bytes
    total: int  # of the resource's conversations
    pages: Pages
    joined: Content


def _turn_at(pages: Pages, offset: int) -> tuple[Turn, int]:
    """With what leads from an offset in the pages to one in the turn's direction."""
    at = min(bisect_right(pages.starts, offset), len(pages.turns)) - 1
    return pages.turns[at], pages.turns[at].position - pages.starts[at]


class FollowView(QWidget):
    """It follows the selection while it shows, and stays on the last stream while something else is selected."""

    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation, self._jobs = investigation, investigation.jobs
        self._resource: Resource | None = None
        self._number: int | None = None
        self._followed: _Followed | None = None
        self._sent: bool | None = None
        self._in_hex: bool | None = None  # until the analyst chooses, the bytes decide
        self._marked: Range = (0, 0)
        self._picking = False
        self.title, self.detail = ShortLabel(colour=theme.ORANGE, middle=True), ShortLabel(colour=theme.MUTED)
        self.title.setFont(theme.font(bold=True))
        self.direction = drop_down(self._offer_directions, "As the recorded program saw it")
        self.form = drop_down(self._offer_forms, "How the bytes are shown")
        self.level = Level(lambda: self._fetch(self._number))
        self.stepper, self.pager, self.view, self.keep = Stepper(), Stepper(), DumpView(), KeepBar(investigation)
        self.view.redaction_wanted.connect(investigation.redaction_wanted)
        self.view.empty, self.view.menu_at = "Nothing went this way", self._menu_at
        self.fetcher = Fetcher(
            self._jobs, self.view, "Select a peer, a pipe or a standard stream, or one of its events"
        )
        top = row(
            self.title,
            self.detail,
            self.level.link,
            self.direction,
            self.form,
            grow=self.detail,
            margins=(9, 2, 4, 0),
            gap=8,
        )
        bottom = row(self.keep, self.stepper, self.pager, margins=(4, 0, 0, 0))
        for at in range(bottom.count()):
            bottom.setStretch(at, 1)
        self._bars = holding(top), holding(bottom)
        self.setLayout(column(self._bars[0], self.fetcher, self._bars[1], grow=self.fetcher))
        self.setFocusProxy(self.view)
        for bar in self._bars:
            bar.hide()
        self.stepper.moved.connect(lambda index: self._fetch(index + 1))
        self.pager.moved.connect(self._load)
        self.view.picked.connect(self._pick)
        investigation.askers[self] = self._ask
        investigation.selected.connect(self._follow_selection)
        investigation.clock_changed.connect(lambda: self._load(self.pager.index))

    def showEvent(self, event: QShowEvent) -> None:
        self._follow_selection()

    def _follow_selection(self) -> None:
        event, resource, _, spot = self._investigation.selection[:4]
        if self._picking or not self.isVisible() or resource is None or resource.kind != Kind.SEQUENTIAL:
            return
        own = rows.conversation_of(self._investigation, event) if event and event.resource is resource else None
        number = spot.conversation if spot and spot.conversation else own
        if resource is not self._resource:
            self._resource, self._sent, self._in_hex = resource, None, None
            self.stepper.offer("", 0)
            self.level.reset()
            self._fetch(number)
        elif number not in (None, self._number) or self._turns_for_spot():
            self._fetch(number)
        elif self._followed and (marked := self._selected_range(self._followed)):
            self._marked, page = marked, self._followed.pages.page_of(marked[0])
            self.view.mark(marked) if page == self.pager.index else self._turn_to(page)

    def _turns_for_spot(self) -> bool:
        spot, followed = self._investigation.selection.spot, self._followed
        if not (spot and followed and spot.conversation == followed.talk.number):
            return False
        return not self.level.suits(spot, followed.layers) and self.level.turn_for(spot)

    def _selected_range(self, followed: _Followed) -> Range | None:
        event, resource, _, spot = self._investigation.selection[:4]
        if resource is not self._resource:
            return None
        if spot and spot.conversation == followed.talk.number and self.level.suits(spot, followed.layers):
            start, last = (followed.pages.offset_of(spot.sent, at) for at in (spot.start, spot.end - 1))
            if start is not None and last is not None and last - start == spot.end - 1 - spot.start:
                return start, last + 1
        if event is None or resource not in (event.resource, event.source):
            return None
        return followed.pages.range_of(event.id) or (near := followed.pages.offset_near(event.id), near)

    def _fetch(self, number: int | None) -> None:
        resource, sent, library = self._resource, self._sent, self._investigation.document.library
        assert resource
        known, wire = self._followed.layers if self._followed else None, self.level.is_wire

        def work(job: Job, patient: bool) -> _Followed:
            if not (talks := library.model.talks(resource)):
                raise NotKnown("no bytes were recorded")
            wanted = number or next((at for at, talk in enumerate(talks, 1) if talk.sent or talk.received), 1)
            if known and (known.wire.resource, known.wire.number) == (resource, wanted):
                layers = known
            else:
                layers = library.layers(*library.conversations(resource, [wanted], job.progress, patient, MAX_MESSAGES))
            found = turns(talk := layers.wire if wire else layers.clear, sent)
            joined = Content.joined(turn.content for turn in found)
            return _Followed(layers, talk, len(talks), Pages(found, dump.PAGE_BYTES), joined)

        self._number, self._followed = number, None
        self._jobs.drop(self)
        self.title.say(resource.title)
        self.detail.say("")
        self.direction.setText(f"{_DIRECTIONS[sent]} ▾")
        self.view.show_blocks([])
        self.view.empty = ""
        self.keep.offer(None)
        self.pager.offer("Page", 0)
        for bar in self._bars:
            bar.show()
        self.fetcher.fetch(work, self._show)

    def _show(self, followed: _Followed) -> None:
        self._followed, self._number, talk = followed, followed.talk.number, followed.talk
        if self._turns_for_spot():
            self._fetch(talk.number)
            return
        layers = followed.layers
        self.level.offer(layers.is_decrypted)
        self.stepper.offer("Conversation", followed.total, talk.number - 1)
        totals, name = f"→ {byte_count(talk.sent)} sent, ← {byte_count(talk.received)} received", self.title.text()
        totals *= bool(talk.sent or talk.received)
        totals = " · ".join(filter(None, (layers.describe(wire=self.level.is_wire), totals)))
        self.detail.setToolTip(tooltip(totals))
        if is_cut(layers.wire):
            shown = f"Showing only the first {count(len(layers.wire.messages), 'message')}; `c2sr follow` gives all"
            self.detail.say(f"{shown} · {totals}", theme.YELLOW)
        else:
            self.detail.say(totals, theme.YELLOW if layers.sealed else theme.MUTED)
        way = {None: "", True: " sent", False: " received"}[self._sent]
        form = " decrypted" * (talk is not layers.wire)
        self.keep.offer(followed.joined, f"{name} {talk.number}{way}{form}" + " first part" * is_cut(layers.wire))
        if not followed.joined.size and "writes" in self._investigation.model.header.lacks:
            self.keep.offer(None)  # the hash of nothing would say that nothing was sent
        self.view.empty = "No bytes were recorded" if self._sent is None else f"No bytes were recorded as{way}"
        self._marked = self._selected_range(followed) or (0, 0)
        self._turn_to(followed.pages.page_of(self._marked[0]))

    def _turn_to(self, page: int) -> None:
        if self._followed:
            self.pager.offer("Page", self._followed.pages.count, page)
            self._load(page)

    def _block(self, followed: _Followed, turn: Turn, offset: int, part: Range) -> dump.Block:
        event, talk, layers = followed.pages.event_at(offset + part[0]), followed.talk, followed.layers
        decrypted = talk is not layers.wire and turn.position + turn.content.size > layers.prelude[turn.sent]
        lookup = dns.parse(turn.content.head()) if talk.protocol == "dns" else None
        words = [
            f"{'→ sent' if turn.sent else '← received'} {byte_count(turn.content.size)}"
            + ", decrypted" * decrypted
            + ", continued" * bool(part[0]),
            *([str(lookup)] if lookup else []),
            f"event {event.id}, {rows.who_and_when(self._investigation, event)}",
        ]
        runs = dump.read_runs(turn.content, *part, offset) or [dump.Run(offset, offset, b"")]
        return dump.Block(runs, _COLOURS[turn.sent], " · ".join(words), turn.position - offset)

    def _load(self, page: int) -> None:
        def show(blocks: list[dump.Block]) -> None:
            guess = any(dump.looks_binary(block.runs) for block in blocks[:1])
            self.view.in_hex = guess if self._in_hex is None else self._in_hex
            self.form.setText(f"{_FORMS[self.view.in_hex]} ▾")
            self.view.show_blocks(blocks, self._marked)

        if followed := self._followed:
            pages = followed.pages
            self._jobs.start(
                self, lambda _: [self._block(followed, *each) for each in pages.on_page(page)], show, self.fetcher.say
            )

    def _pick(self, offset: int) -> None:
        if self._followed:
            event = self._followed.pages.event_at(offset)
            self._picking = True
            self._investigation.select_event(event, self._resource)
            self._picking = False
            self._marked = self._followed.pages.range_of(event.id) or (0, 0)
            self.view.mark(self._marked, reveal=False)

    def _menu_at(self, offset: int) -> QMenu | None:
        if not self._followed:
            return None
        return event_menu(self, self._investigation, self._followed.pages.event_at(offset), ask=self._ask(offset))

    def _ask(self, pointed: int | None = None) -> asking.Ask | None:
        """About the selected bytes. Without any, about all that went the way of the byte pointed at."""
        if not (followed := self._followed) or not followed.pages.turns:
            return None
        pages, talk, runs = followed.pages, followed.talk, self.view.selected_runs()
        if not runs:
            sent = self._sent if pointed is None else _turn_at(pages, pointed)[0].sent
            return asking.plainly(asking.of_stream(talk, sent))
        placed = [(run, *_turn_at(pages, run.start)) for run in runs]
        if len(ways := {turn.sent for _, turn, _ in placed}) > 1:
            return asking.refusal(
                "the selection has bytes that were sent and bytes that were received; select one kind"
            )
        stream = asking.of_stream(talk, sent := ways.pop())
        start, end = runs[0].start + placed[0][2], runs[-1].end + placed[-1][2]
        if talk is followed.layers.wire or end <= followed.layers.prelude[sent]:
            return asking.plainly(replace(stream, start=start, end=end))
        parts = (turn.content.slice(*(at + shift - turn.position for at in run[:2])) for run, turn, shift in placed)
        return asking.by_text(stream, Content.joined(parts))

    def _offer_directions(self, menu: QMenu) -> None:
        def choose(sent: bool | None) -> None:
            self._sent = sent
            self._fetch(self._number)

        for sent, text in _DIRECTIONS.items():
            action = menu.addAction(text, partial(choose, sent))
            action.setCheckable(True)
            action.setChecked(sent == self._sent)

    def _offer_forms(self, menu: QMenu) -> None:
        def choose(in_hex: bool) -> None:
            self._in_hex = in_hex
            self._load(self.pager.index)

        for in_hex, text in _FORMS.items():
            action = menu.addAction(text, partial(choose, in_hex))
            action.setCheckable(True)
            action.setChecked(in_hex == self.view.in_hex)
