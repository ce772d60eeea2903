"""The linkage influence: which changes of a program's input change which bytes of its output."""

import math
import re
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from c2sr.errors import Error
from c2sr.index.traffic import Traffic
from c2sr.lineage import changes
from c2sr.lineage.experiments import MAX_OUTPUTS, Experiment, Input, Outcome, OutputKey, outputs_of
from c2sr.lineage.hops import BUDGET, REFUSED, UNSHOWN, Bytes, Found, Hop
from c2sr.lineage.moves import Ledger, Way, move_of
from c2sr.lineage.sides import Side
from c2sr.lineage.spans import Numbers, Spans, groups
from c2sr.lineage.values import Question
from c2sr.lineage.views import View, with_focus
from c2sr.text import count

MAX_INPUTS = 200  # the latest
MAX_INPUT_BYTES = 32 << 20
_JOINED = 16  # changed bytes that are so near each other count as one range, since separators stay as they are
_DENSE = 2  # where both halves matter so many times in a row, all of the range is taken to
_REFUSALS = 3  # a range that is refused is halved so many times
_SETTINGS = re.compile(
    r"^/(usr/share|etc/(ssl|fonts|gnutls|locale|nsswitch|gai|host|resolv|services|protocols|timezone|localtime))"
    r"|\.(py|pl|rb|js|sh|php|lua|awk|pth|cfg|pem|crt)$"
)
_RESPONSE_HEAD = re.compile(rb"HTTP/1\.[01] [0-9]{3}[^\0]{0,16384}?\r\n\r\n")
_USUAL_VARIABLE = re.compile(rb"(?<=\0)(?:(?:PATH|HOME|PWD|OLDPWD|LANG\w*|LC_\w+|TERM|SHELL|SHLVL|_)=[^\0]*|\w+=)")


class _Spent(Exception):
    pass


class _Output(NamedTuple):
    view: View
    wanted: Spans


class _Effect(NamedTuple):
    changed: dict[OutputKey, Spans]  # of the wanted bytes
    refusal: str
    outcome: Outcome


@dataclass
class _Flow:
    source: Input
    spans: Spans
    changed: dict[OutputKey, Spans]
    exact: bool
    note: str = ""


@dataclass
class _Trials:
    """All runs for one step of a query."""

    experiment: Experiment
    outputs: dict[OutputKey, _Output]
    before_run: Callable[[], None]
    flows: list[_Flow] = field(default_factory=list)
    refusals: dict[Input, str] = field(default_factory=dict)

    def _run(self, data: dict[Input, bytes]) -> Outcome:
        self.before_run()
        return self.experiment.run(data, {key: output.view.steps for key, output in self.outputs.items()})

    def control(self) -> bool:
        """Leaves out the outputs whose wanted bytes an unchanged run does not repeat."""
        self._control = self._run({})
        for key, output in list(self.outputs.items()):
            again = self._control.outputs.get(key, b"")
            if len(again) != len(output.view.data) or len(output.wanted & changes.difference(output.view.data, again)):
                del self.outputs[key]
        return bool(self.outputs)

    def effect(self, data: dict[Input, bytes]) -> _Effect:
        outcome, control, changed, refusal = self._run(data), self._control, dict[OutputKey, Spans](), ""
        complaint = outcome.ending if outcome.ending != control.ending else ""
        complaint = complaint or "complained on standard error" * (outcome.complaints > control.complaints)
        for key, output in self.outputs.items():
            old, new = control.outputs[key], outcome.outputs.get(key, b"")
            if not len(spans := changes.difference(old, new) & output.wanted):
                continue
            if len(old) != len(new) and (complaint or old.startswith(new)):
                refusal = complaint or "wrote less"
            elif not (complaint and key[0] == 2):
                changed[key] = spans
        return _Effect(changed, "" if changed else refusal, outcome)

    def attempt(self, parts: list[tuple[Input, Spans]], variant: int = 0) -> _Effect:
        data = {}
        for source, spans in parts:
            own, other = bytearray(source.view.data), changes.changed(source.view.data, variant)
            for start, end in spans:
                own[start:end] = other[start:end]
            data[source] = bytes(own)
        if all(each == source.view.data for source, each in data.items()):
            return _Effect({}, "", self._control)
        return self.effect(data)

    def confirmed(self, source: Input, spans: Spans, first: _Effect) -> tuple[_Effect, str]:
        """A second change tells a message that takes the output's place from an output that depends on the input."""
        sizes = [(len(first.outcome.outputs[key]), len(self._control.outputs[key])) for key in first.changed]
        if all(new == old for new, old in sizes):
            return first, ""
        second = self.attempt([(source, spans)], 1)
        if any(first.outcome.outputs[key] != second.outcome.outputs.get(key) for key in first.changed):
            return first, ""
        if all(2 * new < old for new, old in sizes):
            return _Effect(
                {}, "wrote the same short text in place of its output, whatever the change", first.outcome
            ), ""
        return first, "two different changes gave the same other output, so the input decides a branch"

    def _byte_for_byte(self, source: Input, spans: Spans, first: _Effect) -> bool:
        old = source.view.data
        mixed, new = changes.scattered(old, changes.changed(old, 1)), bytearray(old)
        for start, end in spans:
            new[start:end] = mixed[start:end]
        effect, flows = self.effect({source: bytes(new)}), []
        for key, changed in first.changed.items():
            before, after = self._control.outputs[key], effect.outcome.outputs.get(key, b"")
            if len(before) != len(after):
                return False
            if (
                shift := changes.shift_between(changes.unequal(old, bytes(new)), changes.unequal(before, after))
            ) is None:
                return False
            own = joined(changed) & self.outputs[key].wanted & spans.shifted(shift)
            flows.append(_Flow(source, own.shifted(-shift), {key: own}, True, "byte for byte"))
        self.flows += flows
        return True

    def narrow(self, source: Input, spans: Spans, first: _Effect) -> None:
        """Halves the range until what is left is small, or matters throughout."""
        first, note = self.confirmed(source, spans, first)
        if not first.changed:
            self.refusals[source] = first.refusal
            return
        ahead, done = deque([(spans, first.changed, 0)]), list[tuple[Spans, dict[OutputKey, Spans]]]()
        try:
            if not note and self._byte_for_byte(source, spans, first):
                ahead.clear()
            while ahead:
                whole, changed, dense = ahead[0]
                found: list[tuple[Spans, dict[OutputKey, Spans]]] = []
                if dense < _DENSE and (parts := halves(source.view.data, whole)):
                    effects = [self.attempt([(source, parts[0])])]
                    is_all_after = not effects[0].changed and not effects[0].refusal
                    effects.append(
                        _Effect(changed, "", first.outcome) if is_all_after else self.attempt([(source, parts[1])])
                    )
                    found = [(part, each.changed) for part, each in zip(parts, effects, strict=True) if each.changed]
                ahead.popleft()
                done += [] if found else [(whole, changed)]
                ahead += [(*each, (dense + 1) * (len(found) > 1)) for each in found]
        finally:
            for whole, changed in (*done, *(each[:2] for each in ahead)):
                wide = {key: joined(each) & self.outputs[key].wanted for key, each in changed.items()}
                self.flows.append(
                    _Flow(source, whole, wide, whole.size == 1 or is_one_line(source.view.data, whole), note)
                )

    def around_refusal(self, source: Input, spans: Spans, found: Callable[[Input, Spans, _Effect], None]) -> None:
        """A program that checks its input's structure may still take other values in it."""
        ahead = deque([(spans, 0)])
        while ahead:
            whole, depth = ahead.popleft()
            for part in halves(source.view.data, whole) if depth < _REFUSALS else ():
                if (effect := self.attempt([(source, part)])).changed:
                    found(source, part, effect)
                elif effect.refusal:
                    ahead.append((part, depth + 1))

    def bisect(self, group: list[tuple[Input, Spans]]) -> None:
        effect = self.attempt(group)
        if len(group) > 1 and (effect.changed or effect.refusal):
            self.bisect(group[: len(group) // 2])
            self.bisect(group[len(group) // 2 :])
        elif effect.changed:
            self.narrow(*group[0], effect)
        elif effect.refusal:
            self.refusals[group[0][0]] = effect.refusal


def joined(spans: Spans) -> Spans:
    wide = Spans.of(spans.start, spans.end + _JOINED).merged()
    return Spans.of(wide.start, wide.end - _JOINED)


def is_one_line(data: bytes, spans: Spans) -> bool:
    start, end = int(spans.start[0]), int(spans.end[-1])
    return end - start <= 256 and data[start:end].strip().decode("latin-1").isprintable()


def halves(data: bytes, spans: Spans) -> list[Spans]:
    """Text is cut between lines, and a line of it is not cut."""
    start, end = int(spans.start[0]), int(spans.end[-1])
    if end - start < 2 or (is_one_line(data, spans) and data[end - 1 : end] == b"\n" and end - start < len(data)):
        return []
    middle = (start + end) // 2
    breaks = [at + 1 for at in (data.rfind(b"\n", start, middle), data.find(b"\n", middle, end - 1)) if at >= 0]
    if breaks and data[max(middle - 8, start) : middle].isascii():
        middle = min(breaks, key=lambda at: abs(at - middle))
    return [spans & Spans.of(start, middle), spans & Spans.of(middle, end)]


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

    def _view(self, side: Side, asked: Bytes | None) -> View:
        """That which a focus means, or the plaintext, or the bytes as they are."""
        if (asked and asked.focuses and side.table.gives) or b"\x17\x03\x03" in side.root.data:
            side.decode()
        views = list(side.root.every())[::-1] if asked and side.table.gives else []
        meant = (v for v in views for focus in (asked.focuses if asked else ()) if len(focus.find(v, v.coding.inner)))
        return next(meant, None) or next((view for view in side.root.children if view.name == "TLS"), side.root)

    def _input(self, moves: Numbers) -> tuple[Input, Spans]:
        """With what of it may be changed."""
        takes, resource = self._takes, self._takes.resource_of(int(moves[0]))
        view = self._view(Side(self._ledger, self._traffic, takes, moves, 0), None)
        is_arguments, fixed = takes.way[moves[0]] == Way.ARGUMENTS, list[tuple[int, int]]()
        if is_arguments:
            fixed = [(0, view.data.find(b"\0") + 1), *(each.span() for each in _USUAL_VARIABLE.finditer(view.data))]
        elif takes.channel[moves[0]] > 0:
            fixed = [each.span() for each in _RESPONSE_HEAD.finditer(view.data)]
        source = Input(view, moves, "its arguments" if is_arguments else resource.title if resource else "?")
        return source, Spans.of(0, len(view.data)).merged() - Spans.of([a for a, _ in fixed], [b for _, b in fixed])

    def _inputs(self, moves: Numbers, experiment: Experiment, skipped: list[str]) -> list[tuple[Input, Spans]]:
        """The latest first."""
        takes, found = self._takes, []
        every = sorted(groups(takes.channel[moves]), key=lambda group: -group[1][-1])
        skipped += [f"all but the latest {MAX_INPUTS} inputs"] * (len(every) > MAX_INPUTS)
        for _, at in every[:MAX_INPUTS]:
            takes.settle(moves[at])
            resource = takes.resource_of(int(moves[at[0]]))
            if takes.size[moves[at]].sum() > MAX_INPUT_BYTES:
                skipped.append(f"{resource.title if resource else '?'} (it is too large)")
                continue
            source, spans = self._input(moves[at])
            if why := experiment.why_fixed(source):
                skipped += [f"{source.title} ({why})"] * ("task" in why)
            elif len(spans):
                found.append((source, spans))
        return found

    def _outputs(self, process: int, image: int, asked: Bytes, skipped: list[str]) -> dict[OutputKey, _Output]:
        gives, moves, found = self._gives, move_of(asked.spans.start), dict[OutputKey, _Output]()
        for key, own in outputs_of(self._ledger, process, image).items():
            if np.isin(own, moves).any() if asked.table.gives else gives.row[own[-1]] > asked.table.row[moves].min():
                if len(found) == MAX_OUTPUTS:
                    skipped.append(f"all but the first {MAX_OUTPUTS} outputs")
                    break
                view = self._view(Side(self._ledger, self._traffic, gives, own, 0), asked)
                wanted = view.image(asked.spans, asked.focuses) if asked.table.gives else Spans.of(0, len(view.data))
                found[key] = _Output(view, wanted)
        return found

    def _backward(self, trials: _Trials, moves: Numbers, skipped: list[str]) -> None:
        """Scripts, settings and arguments mostly make a program refuse, so they come last."""
        inputs = self._inputs(moves, trials.experiment, skipped)
        later = [
            each for each in inputs if _SETTINGS.search(each[0].title) or self._takes.channel[each[0].moves[0]] == 0
        ]
        first, is_forced = (
            [each for each in inputs if all(each is not other for other in later)],
            bool(self._question.linkage),
        )
        for group in (first, later):
            if trials.flows and not is_forced:
                skipped += [source.title for source, _ in group]
            elif group:
                trials.bisect(group)
                for source, spans in group:
                    if source in trials.refusals and (group is first or not trials.flows):
                        trials.around_refusal(source, spans, trials.narrow)

    def _forward(self, trials: _Trials, moves: Numbers, asked: Bytes, skipped: list[str]) -> None:
        def found(source: Input, spans: Spans, first: _Effect) -> None:
            effect, note = trials.confirmed(source, spans, first)
            same_sizes = all(
                len(effect.outcome.outputs[key]) == len(trials.outputs[key].view.data) for key in effect.changed
            )
            if effect.changed:
                trials.flows.append(
                    _Flow(source, spans, {k: joined(v) for k, v in effect.changed.items()}, same_sizes, note)
                )
            else:
                trials.refusals[source] = effect.refusal

        own = moves[np.isin(self._takes.channel[moves], self._takes.channel[move_of(asked.spans.start)])]
        for source, changeable in self._inputs(own, trials.experiment, skipped):
            if not len(spans := source.view.image(asked.spans, asked.focuses) & changeable):
                continue
            if (effect := trials.attempt([(source, spans)])).changed:
                found(source, spans, effect)
            elif effect.refusal:
                trials.refusals[source] = effect.refusal
                trials.around_refusal(source, spans, found)

    def _hop(self, flow: _Flow, output: View, changed: Spans, asked: Bytes) -> Hop:
        source, tags = flow.source.view, None if flow.note == "byte for byte" else 0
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
        found, skipped, ledger, before = Found(), list[str](), self._ledger, self.runs
        name, rows = ledger.model.images[image].name, asked.table.row[move_of(asked.spans.start)]
        moves = ledger.inputs_of(process, image)
        moves = moves[~ledger.is_program_text[self._takes.resource[moves]]]
        moves = moves[self._takes.row[moves] < rows.max()] if asked.table.gives else moves
        if not (outputs := self._outputs(process, image, asked, skipped)):
            return found, ""
        trials, self._last_run, every = None, math.inf, len(outputs)
        try:
            trials = _Trials(Experiment(ledger, process, image), outputs, lambda: self._before_run(name))
            if not trials.control():
                return found, f"influence cannot tell, since an unchanged run of {name} did not write the same"
            skipped += [f"{count(every - len(outputs), 'output')} that an unchanged run did not repeat"] * (
                len(outputs) < every
            )
            if asked.table.gives:
                self._backward(trials, moves, skipped)
            else:
                self._forward(trials, moves, asked, skipped)
            tried = f"{count(self.runs - before, 'run')} showed no influence"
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
