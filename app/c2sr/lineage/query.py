"""Follows bytes: between processes by their calls, and within one by the strictest linkage that answers."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from c2sr.errors import Error
from c2sr.index.library import Library
from c2sr.index.traffic import Traffic
from c2sr.lineage.copies import Copies
from c2sr.lineage.crossings import Crossings
from c2sr.lineage.graph import FULL, Graph, sample
from c2sr.lineage.hops import BUDGET, GAP, OUTSIDE, UNREAD, UNSHOWN, Bytes, Found, Hop, Rest
from c2sr.lineage.human import Human
from c2sr.lineage.moves import Ledger, Way, move_of
from c2sr.lineage.spans import Numbers, Spans, TooMuch, distinct, groups, numbers
from c2sr.lineage.start import Start
from c2sr.lineage.values import LINKAGES, Lineage, Question
from c2sr.syscalls.table import BY_NAME
from c2sr.trace.frames import Progress

if TYPE_CHECKING:
    from c2sr.lineage.influence import Influence

MAX_POSSIBLE = 10  # resources that are offered for one node
_LISTED_GAPS = 3
_GROWTH_SECONDS = 0.1
_RENAMES = [call.number for call in BY_NAME.values() if call.name.startswith(("rename", "link"))]
_NO_FLOW = "it only read this before it wrote that; no flow is shown"
Growth = Callable[[Lineage, str], None]  # gets the answer so far, and what is being done


class _OutOfTime(Exception):
    pass


class _Step(NamedTuple):
    bytes: Bytes
    exact: bool


def _check(question: Question) -> None:
    if (question.resource is None) == (question.event is None):
        raise Error("ask about either a resource or an event")
    if question.event is not None and (question.at, question.conversation, question.direction) != (None,) * 3:
        raise Error("an event's data has no versions, conversations or directions")
    if question.linkage not in (None, *LINKAGES):
        raise Error(f"the linkage is one of {', '.join(LINKAGES)}, not {question.linkage}")
    if question.direction not in (None, "sent", "received"):
        raise Error(f"the direction is sent or received, not {question.direction}")
    if (question.start or 0) < 0 or (question.end is not None and question.end <= (question.start or 0)):
        raise Error("a range of bytes counts from 0, and its end, which is left out, must be above its start")
    if question.text == b"":
        raise Error("the text to follow is empty")
    if not (0 < question.seconds < math.inf and question.runs >= 0):
        raise Error("the time limit must be above zero, and the number of runs not below")


class Query:
    """`progress` may raise Cancelled. It is told the share of the budget that is spent."""

    def __init__(self, ledger: Ledger, traffic: Traffic, question: Question, progress: Progress) -> None:
        self._question, self._progress, self._traffic, self._model = question, progress, traffic, ledger.model
        self._deadline, self._told = math.inf, 0.0
        self._ledger, ledger.progress = ledger, self._tick
        self._allowed = LINKAGES[: LINKAGES.index(question.linkage or "human") + 1]
        self._crossings, self._human = Crossings(self._ledger), Human(self._ledger)
        self._copies = Copies(self._ledger, traffic, "decode" in self._allowed)
        self._graph = Graph(self._ledger, question.forward)
        self._influence: Influence | None = None
        self._ahead: deque[_Step] = deque()
        self._reached: list[Bytes] = []
        self._doubtful: deque[_Step] = deque()  # each of one program, which copy and decode have left
        self._seen = {True: Spans.of(), False: Spans.of()}
        self._seen_in_focus: set[object] = set()
        self._on_growth: Growth = lambda *_: None

    def _tick(self, _: float) -> None:
        left = self._deadline - time.monotonic()
        self._progress(min(max(1 - left / self._question.seconds, 0), 1))
        if left < 0:
            raise _OutOfTime

    def _tell(self, doing: str, now: bool = False) -> None:
        if now or time.monotonic() > self._told + _GROWTH_SECONDS:
            self._on_growth(self._result(False), doing)
            self._told = time.monotonic()

    def _result(self, is_over: bool) -> Lineage:
        return self._graph.lineage(self._influence.runs if self._influence else 0, is_over)

    def _push(self, moved: Bytes, exact: bool) -> None:
        spans, gives = moved.spans.merged(), moved.table.gives
        spans -= self._seen[gives]
        self._reached.append(moved)
        if not moved.focuses:
            self._seen[gives] = Spans.joined([self._seen[gives], spans]).merged()
        else:
            meant = [(each.spans.size, next(iter(each.spans), None), len(each.view.data)) for each in moved.focuses]
            if (key := (gives, spans.start.tobytes(), spans.end.tobytes(), *meant)) in self._seen_in_focus:
                return
            self._seen_in_focus.add(key)
        if len(spans):
            self._ahead.append(_Step(moved._replace(spans=spans), exact))

    def _take(self, found: Found, exact: bool) -> None:
        for hop in found.hops:
            far = hop.target if self._question.forward else hop.source
            self._push(far._replace(spans=self._graph.add(hop, exact and hop.exact)), exact and hop.exact)
        for rest in found.rests:
            self._stop(rest)

    def _stop(self, rest: Rest) -> None:
        """With the gaps in which more may have happened to these bytes."""
        self._graph.stop(rest)
        table, moves = rest.bytes.table, move_of(rest.bytes.spans.start)
        is_inside = table.gives != self._question.forward
        if not len(moves) or rest.reason not in (UNSHOWN, UNREAD, OUTSIDE):
            return
        if rest.reason == OUTSIDE and (table.channel[moves] >= 0).all():
            return
        ids = self._model.columns.id[table.row[moves]]
        pids = {0, *(self._ledger.tables.processes[each].pid for each in distinct(table.process[moves]).tolist())}
        gaps = [gap for gap in self._model.gaps if not is_inside or gap.pid in pids]
        gaps = [gap for gap in gaps if (gap.last >= ids.min() if self._question.forward else gap.first <= ids.max())]
        for gap in gaps[:_LISTED_GAPS]:
            more = f" ({len(gaps):,} gaps in all)" * (len(gaps) > _LISTED_GAPS)
            self._graph.stop(Rest(rest.bytes, GAP, f"a gap at event {gap.first} may hide more: {gap.message}{more}"))

    def _note_names(self, moved: Bytes) -> None:
        """The names that a written file got afterwards."""
        model, columns = self._model, self._model.columns
        for node, spans in self._graph.nodes_of(moved):
            move = int(move_of(spans.start[0]))
            if (channel := moved.table.channel[move]) >= 0:
                continue
            rows = np.flatnonzero(np.asarray(model.index.columns["source_file"]) == -channel)
            rows = rows[np.isin(columns.call[rows], _RENAMES) & (columns.result[rows] == 0)]
            places = moved.table.in_channel(spans).merged()
            for row in rows[rows > moved.table.row[move]][:MAX_POSSIBLE].tolist():
                parts, writers = self._crossings.filemap.writers(int(channel), places, np.full(len(places), row))
                still = parts[np.isin(writers, move_of(spans.start))].merged()
                if len(still) and (event := model.at(row)).resource:
                    named = self._graph.add_file(event.resource, event, "renamed", still)
                    self._graph.connect(node, named, "rename", sample(moved.table, spans))

    def _between(self, step: _Step) -> None:
        found = self._crossings.cross(step.bytes)
        if step.bytes.table.gives:
            self._note_names(step.bytes)
        if "human" in self._allowed:
            found.hops += self._human.hops(step.bytes)
        self._take(found, step.exact)

    def _programs(self, moved: Bytes) -> Iterator[tuple[int, int, Bytes]]:
        table, moves = moved.table, move_of(moved.spans.start)
        for key, at in groups(table.process[moves] << 32 | table.image[moves]):
            yield key >> 32, key & 0xFFFFFFFF, moved._replace(spans=moved.spans[at])

    def _within(self, step: _Step) -> None:
        asked, table, found = step.bytes, step.bytes.table, Found()
        way = table.way[move_of(asked.spans.start)]
        own = asked._replace(spans=asked.spans[way == Way.TRANSFER].tagged())
        other = Bytes(self._ledger.takes if table.gives else self._ledger.gives, table.twins(own.spans), own.focuses)
        found.hop(Hop("transfer", *((other, own) if table.gives else (own, other))))
        found.rest(
            table, asked.spans[way == Way.PROGRAM], UNSHOWN, "they ran as a program, whose own text is not followed"
        )
        self._take(found, step.exact)
        for process, image, part in self._programs(
            asked._replace(spans=asked.spans[~np.isin(way, (Way.TRANSFER, Way.PROGRAM))])
        ):
            compared = (self._copies.back if table.gives else self._copies.on)(process, image, part)
            self._take(compared, step.exact)
            if "process" in self._allowed:
                self._everything(process, image, part)
            is_forced = self._question.linkage in LINKAGES[2:]
            left = part if is_forced and not table.gives else part._replace(spans=compared.left)
            may_run = "influence" in self._allowed and self._question.runs
            if len(left.spans) and may_run and (is_forced or not compared.is_enough):
                self._doubtful.append(_Step(left, step.exact))
            else:
                self._give_up(process, image, part._replace(spans=compared.left), "", not compared.hops)

    def _others(self, process: int, image: int, moved: Bytes) -> Numbers:
        """What it had read before, or wrote afterwards."""
        ledger, rows = self._ledger, moved.table.row[move_of(moved.spans.start)]
        if moved.table.gives:
            moves = ledger.inputs_of(process, image)
            is_data = ~ledger.is_program_text[ledger.takes.resource[moves]]
            return numbers(moves[is_data & (ledger.takes.row[moves] < rows.max())])
        outputs = [ledger.outputs_of(heir, image) for heir in ledger.heirs(process, image, int(rows.min()))]
        moves = np.sort(np.concatenate([rows[:0], *outputs]))
        return numbers(moves[ledger.gives.row[moves] > rows.min()])

    def _give_up(self, process: int, image: int, moved: Bytes, tried: str, offers: bool) -> None:
        """`tried` says what came of influence."""
        if not len(moved.spans):
            return
        moves, far = (
            self._others(process, image, moved),
            self._ledger.takes if moved.table.gives else self._ledger.gives,
        )
        if not len(moves) and not moved.table.gives:
            self._stop(Rest(moved, UNREAD, "the program wrote nothing afterwards"))
            return
        linkages = " or ".join(self._allowed[:2])
        where = "came from" if moved.table.gives else "went"
        self._stop(
            Rest(moved, UNSHOWN, f"no {linkages} shows where they {where}; {tried or 'influence was not tried'}")
        )
        if not offers or "process" in self._allowed:
            return
        nearest = moves[::-1] if moved.table.gives else moves
        firsts = nearest[np.sort(np.unique(far.resource[nearest], return_index=True)[1])][:MAX_POSSIBLE]
        for node, _ in self._graph.nodes_of(moved):
            for move in firsts.tolist():
                self._graph.offer(node, far.resource_of(move), int(self._model.columns.id[far.row[move]]))

    def _experiment(self, step: _Step) -> None:
        from c2sr.lineage.influence import Influence

        question, ((process, image, asked),) = self._question, self._programs(step.bytes)
        self._influence = self._influence or Influence(
            self._ledger, self._traffic, question, self._deadline, self._tell
        )
        found, tried = self._influence.follow(process, image, asked)
        self._take(found, step.exact)
        near = (hop.target if asked.table.gives else hop.source for hop in found.hops)
        left = asked.spans - Spans.joined(end.spans for end in near) - self._graph.linked(asked.table)
        self._give_up(process, image, asked._replace(spans=left), tried, not found.hops)

    def _everything(self, process: int, image: int, asked: Bytes) -> None:
        far, found = self._ledger.takes if asked.table.gives else self._ledger.gives, Found()
        others = Bytes(far, far.whole(self._others(process, image, asked)).tagged(0))
        read, written = (Bytes(asked.table, asked.spans.tagged(0)), others)[:: -1 if asked.table.gives else 1]
        found.hop(Hop("process", read, written, exact=False, note=_NO_FLOW))
        self._take(found, False)

    def _run(self) -> None:
        while queue := self._ahead or self._doubtful:
            step = queue[0]
            self._tick(0)
            self._tell("Comparing bytes")
            try:
                if queue is self._doubtful:
                    self._experiment(step)
                elif step.bytes.table.gives == self._question.forward:
                    self._between(step)
                else:
                    self._within(step)
            except TooMuch as error:
                self._graph.stop(Rest(step.bytes, BUDGET, str(error)))
            queue.popleft()

    def answer(self, on_growth: Growth | None = None) -> Lineage:
        question, self._on_growth = self._question, on_growth or self._on_growth
        resource = None if question.resource is None else self._ledger.library.find(question.resource)
        return self._follow(
            Start(self._ledger, self._crossings, self._copies.sides, self._graph, question).find(resource)
        )

    def spread(self, seeds: list[Bytes]) -> tuple[Lineage, list[Bytes]]:
        """From these, in place of what the question names. Also gives every byte that was reached."""
        for seed in seeds:
            self._graph.stop_at(0, BUDGET, FULL, seed.spans[self._graph.place(seed, asked=True) < 0])
        return self._follow(seeds), self._reached[len(seeds) :]

    def _follow(self, first: list[Bytes]) -> Lineage:
        question = self._question
        for moved in first:
            self._push(moved, True)
        self._deadline = time.monotonic() + question.seconds
        try:
            self._run()
        except _OutOfTime:
            for step in (*self._ahead, *self._doubtful):
                self._graph.stop(Rest(step.bytes, BUDGET, f"the budget of {question.seconds:g} s was spent"))
        self._deadline = math.inf
        return self._result(True)


def follow(
    library: Library,
    traffic: Traffic,
    question: Question,
    progress: Progress = lambda _: None,
    on_growth: Growth | None = None,
) -> Lineage:
    """Raises Error, NotKnown, or whatever `progress` raises."""
    _check(question)
    return Query(Ledger(library, progress), traffic, question, progress).answer(on_growth)
