"""The linkage influence: which changes of a program's input change which bytes of its output."""

import math
import time
from collections.abc import Callable

from c2sr.errors import Error
from c2sr.index.traffic import Traffic
from c2sr.lineage.choices import Choices
from c2sr.lineage.experiments import Experiment, Input
from c2sr.lineage.hops import BUDGET, REFUSED, UNSHOWN, Bytes, Found, Hop
from c2sr.lineage.moves import Ledger, move_of
from c2sr.lineage.spans import Numbers, Spans
from c2sr.lineage.trials import BYTE_FOR_BYTE, Flow, Trials, Unsteady
from c2sr.lineage.values import Question
from c2sr.lineage.views import View, with_focus
from c2sr.text import count


class _Spent(Exception):
    pass


class Influence:
    """`tell` is told of each run before it is made."""

    def __init__(
        self, ledger: Ledger, traffic: Traffic, question: Question, deadline: float, tell: Callable[[str, bool], None]
    ) -> None:
        self._ledger, self._traffic, self._question, self._deadline, self._tell = (
            ledger,
            traffic,
            question,
            deadline,
            tell,
        )
        self._takes, self._gives, self.runs = ledger.takes, ledger.gives, 0
        self._last_run = self._longest = 0.0

    def _before_run(self, name: str) -> None:
        """A run is not begun if the budget would cut it off, since what has been found by then would be lost."""
        now = time.monotonic()
        self._longest = max(self._longest, now - self._last_run) if self._last_run < math.inf else 0
        if self.runs >= self._question.runs or now + 1.5 * self._longest > self._deadline:
            spent = count(self.runs, "run") if self.runs >= self._question.runs else f"{self._question.seconds:g} s"
            raise _Spent(f"the budget of {spent} was spent")
        self.runs, self._last_run = self.runs + 1, now
        self._tell(f"Run {self.runs} of {name}, of {self._question.runs} at most", True)

    def _backward(self, trials: Trials, inputs: list[tuple[Input, Spans]], choices: Choices) -> None:
        first, later = ([each for each in inputs if choices.is_setting(each[0]) == last] for last in (False, True))
        for group in (first, later):
            if trials.flows and not self._question.linkage:
                choices.skipped += [source.title for source, _ in group]
            elif group:
                trials.bisect(group)
                for source, spans in group:
                    if source in trials.refusals and (group is first or not trials.flows):
                        trials.around_refusal(source, spans, trials.narrow)

    @staticmethod
    def _forward(trials: Trials, inputs: list[tuple[Input, Spans]]) -> None:
        for source, spans in inputs:
            if (effect := trials.attempt([(source, spans)])).changed:
                trials.keep_whole(source, spans, effect)
            elif effect.refusal:
                trials.refusals[source] = effect.refusal
                trials.around_refusal(source, spans, trials.keep_whole)

    def _try(self, trials: Trials, moves: Numbers, asked: Bytes, choices: Choices, name: str) -> str:
        inputs, every, before = choices.inputs(moves, trials.experiment), len(trials.outputs), self.runs
        if not asked.table.gives:
            inputs = [(source, source.view.image(asked.spans, asked.focuses) & spans) for source, spans in inputs]
        if not (inputs := [each for each in inputs if trials.differs(*each)]):
            return "influence has no input here that it can change"
        if not trials.control():
            return f"influence cannot tell, since an unchanged run of {name} did not write the same"
        if lost := every - len(trials.outputs):
            choices.skipped.append(f"{count(lost, 'output')} that an unchanged run did not repeat")
        if asked.table.gives:
            self._backward(trials, inputs, choices)
        else:
            self._forward(trials, inputs)
        return f"{count(self.runs - before, 'run')} showed no influence"

    def _hop(self, flow: Flow, output: View, changed: Spans, asked: Bytes) -> Hop:
        source, tags = flow.source.view, None if flow.note == BYTE_FOR_BYTE else 0
        read, written = source.addresses(flow.spans.tagged(tags)), output.addresses(changed.tagged(tags))
        rows = self._takes.row[move_of(read.start)], self._gives.row[move_of(written.start)]
        read, written = read[rows[0] < rows[1].max(initial=0)], written[rows[1] > rows[0].min(initial=1 << 62)]
        read, written = (read, written & asked.spans) if asked.table.gives else (read & asked.spans, written)
        ends = (
            Bytes(self._takes, read, with_focus((), source, flow.spans)),
            Bytes(self._gives, written, with_focus((), output, changed)),
        )
        return Hop("influence", *ends, source.steps, output.steps, flow.exact, flow.note)

    def follow(self, process: int, image: int, asked: Bytes) -> tuple[Found, str]:
        """Also says what came of it, for the bytes that are left."""
        found, ledger, choices = Found(), self._ledger, Choices(self._ledger, self._traffic)
        name, skipped = ledger.model.images[image].name, choices.skipped
        if not (outputs := choices.outputs(process, image, asked)):
            return found, ""
        trials, self._last_run = None, math.inf
        try:
            trials = Trials(Experiment(ledger, process, image), dict(outputs), lambda: self._before_run(name))
            tried = self._try(trials, choices.candidates(process, image, asked), asked, choices, name)
        except Unsteady:
            trials, tried = None, f"influence cannot tell, since equal runs of {name} wrote different bytes"
        except _Spent as spent:
            found.rest(asked.table, asked.spans, BUDGET, tried := str(spent))
        except Error as error:
            tried = f"influence could not be tried: {error}"
        for flow in trials.flows if trials else ():
            for key, changed in flow.changed.items():
                found.hop(self._hop(flow, outputs[key].view, changed, asked))
        for source, how in trials.refusals.items() if trials else ():
            found.rest(
                asked.table, asked.spans, REFUSED, f"with {source.title} changed, {name} {how}, which shows no flow"
            )
        if skipped:
            untried = f"influence did not try {', '.join(skipped[:4])}{' and more' * (len(skipped) > 4)}"
            found.rest(asked.table, asked.spans, UNSHOWN, untried)
        return found, tried
