"""A sequential resource: one of its conversations, as an automaton."""

import errno
from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from c2sr.gui import theme
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.gui.resource.automaton import Automaton, Part, Step
from c2sr.gui.resource.content import ContentPanel
from c2sr.gui.widgets.labels import ShortLabel
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.stepper import Stepper
from c2sr.model.automata import Exchange, exchanges
from c2sr.model.content import Content
from c2sr.model.entities import Conversation, Event, Resource
from c2sr.text import time_of_day


class _Drawn(NamedTuple):
    conversation: Conversation
    exchanges: list[Exchange]
    steps: list[Step]
    parts: dict[Event, Part]


def _draw(conversation: Conversation, job: Job) -> _Drawn:
    drawn = _Drawn(conversation, exchanges(conversation), [], {})
    for exchange in drawn.exchanges:
        job.progress()
        drawn.steps.append(Step(exchange.transition, exchange.state))
        for message in (*exchange.sent, *exchange.received):
            drawn.parts.setdefault(message.event, Part(exchange.index, message.sent))
    return drawn


def _describe(conversation: Conversation) -> str:
    first = conversation.opened or next((message.event for message in conversation.messages), None)
    words = [f"begun by {first.image.name} {first.process.pid} at {time_of_day(first.time)}"] if first else []
    return " · ".join([*words, *["internal"] * conversation.internal])


class StreamView(QWidget):
    def __init__(self, investigation: Investigation, content: ContentPanel) -> None:
        super().__init__()
        self._investigation, self._jobs, self._content = investigation, investigation.jobs, content
        self._resource: Resource | None = None
        self._drawn: _Drawn | None = None
        self.stepper, self.caption, self.automaton = Stepper(), ShortLabel(colour=theme.MUTED), Automaton()
        self.stepper.moved.connect(lambda index: self._open(index, None))
        self.automaton.picked.connect(self._pick)
        graph = row(self.automaton, self.automaton.scrollbar, grow=self.automaton, gap=0)
        self.setLayout(column(self.stepper, row(self.caption, margins=(10, 2, 10, 2)), graph, grow=graph))

    def show_resource(self, resource: Resource, event: Event | None) -> None:
        talks, self._resource = self._investigation.model.talks(resource), resource
        own = event.conversation if event and event.resource is resource else None
        index = own.number - 1 if own else next((at for at, t in enumerate(talks) if t.sent or t.received), 0)
        self.stepper.offer("Conversation", len(talks), index)
        self._open(index, event)

    def _open(self, index: int, event: Event | None) -> None:
        resource, drawn, library = self._resource, self._drawn, self._investigation.document.library
        if drawn and (drawn.conversation.resource, drawn.conversation.number) == (resource, index + 1):
            self._show(drawn, event)
            return
        if resource is None or not self._investigation.model.talks(resource):
            self._fail("Nothing was sent or received")
            return
        self._fail("")

        def work(job: Job) -> _Drawn:
            return _draw(library.conversations(resource, [index + 1], job.progress, patient=False)[0], job)

        self._jobs.start(self._content, work, lambda drawn: self._show(drawn, event), self._fail)

    def _fail(self, message: str) -> None:
        self._drawn = None
        self.caption.say("")
        self.automaton.show_steps([], message)
        self._content.show_nothing(message)

    def _show(self, drawn: _Drawn, event: Event | None) -> None:
        if drawn is not self._drawn:
            self._drawn, error = drawn, drawn.conversation.error
            failure = f"The connection failed: {errno.errorcode.get(error, error)}"
            self.automaton.show_steps(drawn.steps, failure if error else "Nothing was sent or received")
            self.caption.say(_describe(drawn.conversation))
        if not drawn.steps:
            self._content.show_nothing("")
            return
        part = drawn.parts.get(event) if event else None
        self._choose(drawn, part or Part(0, sent=not drawn.exchanges[0].received))

    def _pick(self, part: Part) -> None:
        if drawn := self._drawn:
            exchange = drawn.exchanges[part.step]
            if messages := exchange.sent if part.sent else exchange.received:
                self._investigation.select_event(messages[0].event, self._resource)
            self._choose(drawn, part)

    def _choose(self, drawn: _Drawn, part: Part) -> None:
        self.automaton.choose(part)
        exchange, state = drawn.exchanges[part.step], part.step + 1
        if not (exchange.sent if part.sent else exchange.received):
            self._content.show_nothing("Nothing was sent" if part.sent else "Nothing came back")
            return
        subject = f"sent, towards state {state}" if part.sent else f"received, in state {state}"

        def show(content: Content) -> None:
            self._content.show_content(subject, content)

        self._jobs.start(self._content, lambda _: exchange.request if part.sent else exchange.reply, show, self._fail)
