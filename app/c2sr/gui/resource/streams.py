"""A sequential resource: its automaton, and the same exchanges as a list."""

import errno
from bisect import bisect_left
from typing import NamedTuple

from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QWidget

from c2sr.figures.tree import Place, State, Tree, first_id
from c2sr.gui import asking, theme
from c2sr.gui.context import event_menu
from c2sr.gui.investigation import Edge, Investigation, Spot
from c2sr.gui.jobs import Job
from c2sr.gui.resource import rows
from c2sr.gui.resource.automaton import Automaton, Badge, Part
from c2sr.gui.resource.content import ContentPanel, Shown
from c2sr.gui.resource.fetch import Fetcher
from c2sr.gui.resource.level import Level
from c2sr.gui.widgets.labels import Label, link
from c2sr.gui.widgets.panels import column, holding, row
from c2sr.gui.widgets.stepper import Stepper
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.lineage.values import Question
from c2sr.model.entities import Event, Resource
from c2sr.model.spoken_automata import SpokenExchange
from c2sr.text import count

MAX_MESSAGES = 20_000  # that are drawn of one conversation
GROUP_MESSAGES, MAX_CONVERSATIONS = 5_000, 500  # that are drawn at once, of several
_SILENT = "No bytes were recorded"
_HEADINGS = (
    Heading("Event", 62, "The first call of the request or the reply"),
    Heading("No.", 40, "The conversation's number"),
    Heading("→ sent, ← received"),
)


class _Drawn(NamedTuple):
    batches: list[range]
    tree: Tree


def _shown(place: Place, spot: Spot | None, decrypted: bool) -> Shown:
    assert place.exchange
    said, talk = place.exchange.said(place.sent), place.exchange.conversation
    content, first, state = place.exchange.content(place.sent), said[0].position, "decrypted: " * decrypted
    utterance = place.exchange.utterances[place.sent] if isinstance(place.exchange, SpokenExchange) else None
    is_literal, spot = utterance is None or utterance.is_literal, spot if spot and spot.start < spot.end else None
    stream = asking.of_stream(talk, place.sent)
    if spot and (spot.end > first + content.size or not is_literal):
        subject = f"{state}all that was {'sent' if place.sent else 'received'}"
        source = asking.Source(stream, None if decrypted else 0)
        return Shown(subject, talk.content(place.sent), (spot.start, spot.end), source=source)
    subject = f"sent, towards state {place.state.number}" if place.sent else f"received, in state {place.state.number}"
    subject = (state or "unframed: " * (not is_literal)) + subject
    marked = (spot.start - first, spot.end - first) if spot else (0, 0)
    lookups = tuple(message.data for message in said if talk.protocol == "dns")
    source = asking.Source(stream, first if is_literal and not decrypted else None, is_part=True)
    return Shown(subject, content, marked, lookups, utterance, source)


class StreamView(QWidget):
    def __init__(self, investigation: Investigation, content: ContentPanel) -> None:
        super().__init__()
        self._investigation, self._content = investigation, content
        self._resource: Resource | None = None
        self._drawn: _Drawn | None = None
        self._wanted: int | None = None  # the conversation that is being fetched
        self._place: Place | None = None
        self._batches: list[range] = []
        self._alone = self._picking = False
        self._attempt: tuple[int, Event] | None = None  # where one was last seen on this resource
        self.stepper, self.caption, self.automaton = Stepper(), Label(colour=theme.MUTED, wrap=True), Automaton()
        self.caption.setFont(theme.font(larger=-1))
        self.switch = link("", self._toggle, "Between the conversations merged into one tree, and one alone")
        self.level, self.protocol = Level(self._refetch), Label(colour=theme.MUTED, wrap=True)
        self.protocol.setFont(theme.font(larger=-1))
        self._level_bar = holding(row(self.protocol, self.level.link, grow=self.protocol, margins=(10, 0, 5, 0)))
        self.table = Table(_HEADINGS, self._cells, "")
        self._list_caption = Label(colour=theme.YELLOW, wrap=True)
        self._list_caption.setContentsMargins(10, 0, 10, 0)
        self.listing = holding(column(self._list_caption, self.table, grow=self.table))
        graph = row(self.automaton, self.automaton.scrollbar, grow=self.automaton, gap=0)
        self._bar = holding(row(self.caption, self.switch, grow=self.caption, margins=(10, 0, 5, 0)))
        self.fetcher = Fetcher(investigation.jobs, holding(graph))
        self.setLayout(column(self._bar, self._level_bar, self.stepper, self.fetcher, grow=self.fetcher))
        self.stepper.moved.connect(self._step)
        self.automaton.picked.connect(lambda part: self._pick(self._place_for(part)))
        self.automaton.menu_wanted.connect(self._offer_menu)
        self.table.picked.connect(lambda at: self._pick(self._places[at]))
        rows.offer_menus(
            self.table,
            investigation,
            lambda at: self._event_of(self._places[at]),
            lambda at: self._ask(self._places[at]),
        )
        investigation.askers |= dict.fromkeys((self, self.table), lambda: self._ask(self._place))
        investigation.scene_changed.connect(self._mark)
        investigation.attempt_moved.connect(self._follow_attempt)
        investigation.clock_changed.connect(self._describe)

    @property
    def _places(self) -> list[Place]:
        return self._drawn.tree.places if self._drawn else []

    def leave(self) -> None:
        self._resource = self._wanted = self._attempt = None
        self._batches = []
        self._forget()
        self.fetcher.say("")

    def show_resource(self, resource: Resource) -> None:
        if self._picking:
            return
        if resource is not self._resource:
            self._resource, self._alone = resource, False
            self.stepper.offer("", 0)
            self._bar.hide()
            self._level_bar.hide()
            self.level.reset()
        event, spot = self._selection()
        number = spot.conversation if spot else self._number_of(event)
        if self._drawn and (number is None or number in self._drawn.tree.conversations):
            self._follow_selection()
        elif not (self._wanted and (number is None or self._wanted == number)):
            self._fetch(number)

    def _selection(self) -> tuple[Event | None, Spot | None]:
        event, spot = self._investigation.selected_event, self._investigation.selection.spot
        own = event if event and self._resource in (event.resource, event.source) else None
        return own, spot if spot and spot.conversation else None

    def _number_of(self, event: Event | None) -> int | None:
        return rows.conversation_of(self._investigation, event) if event and event.resource is self._resource else None

    def _forget(self) -> None:
        old, self._drawn, self._place = self._drawn, None, None
        self.automaton.show_tree(None)
        self.table.empty = "The Automaton tab says why there is no list yet"
        self.table.fill(0)
        self._list_caption.hide()
        if old:
            self._investigation.jobs.see_through(old.tree.take_apart)

    def _fetch(self, number: int | None) -> None:
        resource, alone, library = self._resource, self._alone, self._investigation.document.library
        assert resource
        known, wire = self._batches, self.level.is_wire

        def work(job: Job, patient: bool) -> _Drawn:
            batches = known or library.batches(resource, GROUP_MESSAGES, MAX_CONVERSATIONS)
            wanted = number or 1
            numbers = [wanted] if alone else next((batch for batch in batches if wanted in batch), range(0))
            talks = library.conversations(resource, numbers, lambda s: job.progress(0.6 * s), patient, MAX_MESSAGES)
            return _Drawn(batches, Tree(talks, lambda share: job.progress(0.6 + 0.4 * share), library.layers, wire))

        self._forget()
        self._content.show_nothing("")
        self._wanted = number or 1
        self.fetcher.fetch(work, self._show)

    def _show(self, drawn: _Drawn) -> None:
        self._drawn, self._wanted, talks = drawn, None, list(drawn.tree.conversations.values())
        errors = {errno.errorcode.get(talk.error, str(talk.error)) for talk in talks if talk.error}
        self.automaton.show_tree(drawn.tree, f"Failed: {', '.join(sorted(errors))}" if errors else _SILENT)
        self.table.empty = _SILENT
        self.table.fill(len(drawn.tree.places))
        first = talks[0].number if talks else 1
        if self._alone:
            self.stepper.offer("Conversation", drawn.batches[-1][-1], first - 1)
        else:
            at = next((at for at, batch in enumerate(drawn.batches) if first in batch), 0)
            self.stepper.offer("Group", len(drawn.batches), at)
        self._batches = drawn.batches
        self._describe()
        self._follow_attempt()
        self._follow_selection()

    def _describe(self) -> None:
        if not (drawn := self._drawn):
            return
        talks, total = list(drawn.tree.conversations.values()), drawn.batches[-1][-1] if drawn.batches else 0
        left_out = drawn.tree.left_out(1 if self._alone else total)
        if left_out:
            self.caption.say(f"Showing {left_out}", theme.YELLOW)
        elif len(talks) == 1:
            first = talks[0].opened or next((message.event for message in talks[0].messages), None)
            words = [f"Begun by {rows.who_and_when(self._investigation, first)}"] if first else []
            self.caption.say(" · ".join([*words, *["internal"] * talks[0].internal]), theme.MUTED)
        else:
            states = count(len(drawn.tree.states) - 1, "state")
            self.caption.say(f"All {total:,} conversations, {states}" if talks else "", theme.MUTED)
        self._list_caption.say(f"Showing {drawn.tree.left_out(total)}")
        self._list_caption.setVisible(bool(drawn.tree.left_out(total)))
        tree = drawn.tree
        self.level.offer(self.level.is_wire or any(map(tree.is_decoded, tree.layers)))
        is_sealed = any(layers.sealed for layers in tree.layers.values())
        self.protocol.say(tree.note, theme.YELLOW if is_sealed else theme.MUTED)
        self._level_bar.setVisible(self.level.is_offered or tree.note not in ("", "HTTP/1.1"))
        self.switch.setText("Show all" if self._alone else "One alone")
        self.switch.setVisible(total > 1)
        self._bar.show()

    def _step(self, index: int) -> None:
        self._fetch(index + 1 if self._alone else self._batches[index][0])

    def _toggle(self) -> None:
        self._alone = not self._alone
        self._refetch()

    def _refetch(self) -> None:
        exchange = self._place.exchange if self._place else None
        first = next(iter(self._drawn.tree.conversations), None) if self._drawn else None
        self.stepper.offer("", 0)
        self._fetch(exchange.conversation.number if exchange else first)

    def _locate(self, event: Event | None) -> Place | None:
        if not (self._drawn and event and self._resource in (event.resource, event.source)):
            return None
        tree, number = self._drawn.tree, self._number_of(event)
        return tree.place_of(event.id) or (tree.place_after(event.id, number) if number else None)

    def _follow_selection(self) -> None:
        assert self._drawn
        tree, (event, spot) = self._drawn.tree, self._selection()
        if spot and (layers := tree.layers.get(spot.conversation or 0)) and not self.level.suits(spot, layers):
            if self.level.turn_for(spot):
                self._fetch(spot.conversation)
                return
            spot = None
        found = tree.place_holding(spot.conversation or 0, spot.sent, spot.start) if spot else None
        if place := found or self._locate(event):
            if place.exchange is None and (number := self._number_of(event)):
                place = next((p for p in tree.places if p.exchange and p.exchange.conversation.number == number), place)
            self._choose(place, spot if found else None)
        elif event and self._number_of(event) in tree.cut:
            self._choose(None)
            self._show_call(event)
        else:
            self._choose(next((place for place in tree.places[:2] if not place.sent), next(iter(tree.places), None)))

    def _show_call(self, event: Event) -> None:
        """Of a conversation that is too long to be drawn this far."""
        library, content = self._investigation.document.library, self._content
        source = asking.Source(Question(False, event=event.id))
        self._investigation.jobs.start(
            content,
            lambda job: library.data(library.model.row_of(event.id), job.progress, patient=False),
            lambda data: content.show_content(Shown(f"event {event.id} alone", data, source=source)) if data else None,
            content.show_nothing,
        )

    def _place_for(self, part: Part) -> Place:
        """Within the conversation that is on show, if that passes through there."""
        assert isinstance(part.shows, State)
        talk = self._place.exchange.conversation if self._place and self._place.exchange else None
        visits = part.shows.visits
        return Place(
            part.shows, part.sent, next((v for v in visits if v.conversation is talk), next(iter(visits), None))
        )

    def _event_of(self, place: Place) -> Event | None:
        if place.exchange:
            return next((message.event for message in place.exchange.said(place.sent)), None)
        talks = self._drawn.tree.conversations.values() if self._drawn else ()
        shown = self._place.exchange.conversation if self._place and self._place.exchange else next(iter(talks), None)
        return shown.opened if shown else None

    def _pick(self, place: Place) -> None:
        if event := self._event_of(place):
            self._picking = True
            self._investigation.select_event(event, self._resource)
            self._picking = False
        self._choose(place)

    def _offer_menu(self, part: Part, point: QPoint) -> None:
        if event := self._event_of(place := self._place_for(part)):
            event_menu(self, self._investigation, event, ask=self._ask(place)).popup(point)

    def _is_decrypted(self, place: Place) -> bool:
        assert self._drawn and place.exchange
        layers, first = self._drawn.tree.layers[place.exchange.conversation.number], place.exchange.said(place.sent)[0]
        return layers.is_decrypted and not self.level.is_wire and first.position >= layers.prelude[place.sent]

    def _ask(self, place: Place | None) -> asking.Ask | None:
        if not (place and place.exchange and place.exchange.said(place.sent)):
            return None
        decrypted = self._is_decrypted(place)
        return lambda progress: (_shown(place, None, decrypted).ask() or asking.refusal(_SILENT))(progress)

    def _choose(self, place: Place | None, spot: Spot | None = None) -> None:
        self._place, content, places = place, self._content, self._places
        self.automaton.choose(Part(place.state, place.sent) if place else None)
        if not (place and place.exchange and place.exchange.said(place.sent)):
            self.table.choose(None)
            silent = "Nothing was sent" if place and place.sent else "Nothing came back"
            content.show_nothing(silent if place and place.exchange else "Nothing has been said yet" * bool(places))
            return
        self.table.choose(places.index(place, bisect_left(places, first_id(place), key=first_id)))
        decrypted = self._is_decrypted(place)
        self._investigation.jobs.start(
            content, lambda _: _shown(place, spot, decrypted), content.show_content, content.show_nothing
        )

    def _follow_attempt(self) -> None:
        position = self._investigation.attempt_position
        place = self._locate(position.event) if position else None
        if position and place:
            self._attempt = position.number, position.event
        elif self._attempt and not (position and position.number == self._attempt[0]):
            self._attempt = None
        self._mark()
        if place:
            self.automaton.reveal(Part(place.state, place.sent))

    def _mark(self) -> None:
        investigation, position = self._investigation, self._investigation.attempt_position
        marks = [(investigation.edge(edge), str(edge), rows.EDGE_COLOURS[edge], True) for edge in Edge]
        if self._attempt and position:
            number, event = self._attempt
            here = event is position.event
            marks.append((event, f"◀ attempt {number} {'is' if here else 'was'} here", theme.GREEN, False))
        found = ((self._locate(mark[0]), mark[1:]) for mark in marks)
        self.automaton.set_badges([Badge(Part(place.state, place.sent), *look) for place, look in found if place])

    def _cells(self, at: int) -> list[Cell]:
        place, investigation = self._places[at], self._investigation
        assert place.exchange and self._drawn
        tree, event = self._drawn.tree, place.exchange.said(place.sent)[0].event
        first = Cell(str(event.id), theme.MUTED, hint=f"event {event.id}, {rows.who_and_when(investigation, event)}")
        return [
            rows.marked(first, investigation, lambda edge: tree.place_of(edge.id) == place),
            Cell(str(place.exchange.conversation.number), theme.MUTED),
            Cell(f"→ {place.state.transition}", theme.ORANGE)
            if place.sent
            else Cell(f"← {place.state.label}", theme.BLUE),
        ]
