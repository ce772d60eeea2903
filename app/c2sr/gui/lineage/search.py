"""One query at a time, as a job, and its answer so far."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from c2sr.figures.chain import sort_out
from c2sr.figures.layers import Layers
from c2sr.gui.asking import Ask
from c2sr.gui.investigation import Investigation
from c2sr.gui.jobs import Job
from c2sr.lineage.values import DEFAULT_RUNS, DEFAULT_SECONDS, Lineage, Node
from c2sr.model.entities import Event

_LIT_EVENTS = 1500
_PAUSE_MS = 50  # a large answer grows faster than it can be laid out, so only the latest is


class Terms(NamedTuple):
    linkage: str | None = None
    seconds: float = DEFAULT_SECONDS
    runs: int = DEFAULT_RUNS


class Answer(NamedTuple):
    found: Lineage
    layers: Layers
    events: list[list[Event]]  # of each node: its first ones, and its last


class Search(QObject):
    begun = Signal()
    grown = Signal()
    changed = Signal()  # anything else
    progressed = Signal(float)

    def __init__(self, investigation: Investigation, parent: QObject) -> None:
        super().__init__(parent)
        self._investigation = investigation
        self.asked: tuple[bool, Ask] | None = None
        self.terms = self._usual = Terms()
        self.answer: Answer | None = None
        self.is_running = self.is_cancelled = False
        self.doing = self.problem = ""
        self._latest: Answer | None = None
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._catch_up)

    @property
    def nodes(self) -> list[Node]:
        return self.answer.found.nodes if self.answer else []

    def _prepared(self, found: Lineage) -> Answer:
        most, find = max(_LIT_EVENTS // max(len(found.nodes), 1), 2), self._investigation.model.find_event
        ids = (n.events[: most - 1] + n.events[most - 1 :][-1:] if n.action != "held" else [] for n in found.nodes)
        return Answer(found, sort_out(found), [list(filter(None, map(find, own))) for own in ids])

    def _begin(self, asked: tuple[bool, Ask] | None) -> None:
        self._investigation.jobs.drop(self)
        self.asked, self.answer, self.doing, self.problem = asked, None, "Finding the bytes", ""
        self.is_running, self.is_cancelled, self._latest = asked is not None, False, None
        self.begun.emit()
        self.changed.emit()

    def clear(self) -> None:
        self._begin(None)

    def ask(self, forward: bool, ask: Ask) -> None:
        self.terms = self._usual
        self._run(forward, ask)

    def _run(self, forward: bool, ask: Ask) -> None:
        document, (linkage, seconds, runs) = self._investigation.document, self.terms

        def work(job: Job) -> Answer:
            from c2sr.lineage.query import follow

            def grow(found: Lineage, doing: str) -> None:
                job.post(partial(self._grow, self._prepared(found), doing))

            question = replace(ask(job.progress), forward=forward, linkage=linkage, seconds=seconds, runs=runs)
            return self._prepared(follow(document.library, document.traffic, question, job.progress, grow))

        self._begin((forward, ask))
        self._investigation.jobs.start(self, work, self._finish, self._fail, self.progressed.emit)

    def ask_again(self, terms: Terms, once: bool = False) -> None:
        """Unless `once`, the terms hold for later questions too."""
        self.terms, self._usual = terms, self._usual if once else terms
        self._run(*self.asked) if self.asked else self.changed.emit()

    def recall(self, found: Lineage) -> None:
        """An answer that the case has kept."""
        self._begin(None)
        self._investigation.jobs.start(self, lambda _: self._prepared(found), self._finish, self._fail)

    def cancel(self) -> None:
        """The answer so far stays, and is not complete."""
        self._investigation.jobs.drop(self)
        self.is_running, self.is_cancelled = False, True
        self._catch_up()

    def _grow(self, answer: Answer, doing: str) -> None:
        self._latest, self.doing = answer, doing
        if not self._pause.isActive():
            self._pause.start()

    def _catch_up(self) -> None:
        self._pause.stop()
        if self._latest and (self.answer is None or self._latest.found != self.answer.found):
            self.answer = self._latest
            self.grown.emit()
        self.changed.emit()

    def _finish(self, answer: Answer) -> None:
        self.is_running, self._latest = False, answer
        self._catch_up()

    def _fail(self, message: str) -> None:
        self.is_running, self.problem = False, message
        self._catch_up()
