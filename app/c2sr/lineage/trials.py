"""Changes a program's inputs, in groups and then in halves, and tells which changes reach its outputs."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from c2sr.lineage import changes
from c2sr.lineage.experiments import Changes, Experiment, Input, Outcome, OutputKey
from c2sr.lineage.spans import Spans
from c2sr.lineage.views import View

_JOINED = 16  # changed bytes that are so near each other count as one range, since separators stay as they are
_DENSE = 2  # where both halves matter so many times in a row, all of the range is taken to
_REFUSALS = 3  # a range that is refused is halved so many times
BYTE_FOR_BYTE = "byte for byte"
_BRANCH = "two different changes gave the same other output, so the input decides a branch"
_DRAWS = "the changed run also got other clock values or random numbers, which may be the cause"


class Unsteady(Exception):
    """Equal runs wrote different bytes, so a difference shows nothing."""


class Output(NamedTuple):
    view: View
    wanted: Spans


class Effect(NamedTuple):
    changed: dict[OutputKey, Spans]  # of the wanted bytes
    refusal: str
    outcome: Outcome
    complaint: str = ""
    data: Changes | None = None


@dataclass
class Flow:
    source: Input
    spans: Spans
    changed: dict[OutputKey, Spans]
    exact: bool
    note: str = ""


@dataclass
class Trials:
    """All runs for one step of a query."""

    experiment: Experiment
    outputs: dict[OutputKey, Output]
    before_run: Callable[[], None]
    flows: list[Flow] = field(default_factory=list)
    refusals: dict[Input, str] = field(default_factory=dict)
    _is_steady: bool = False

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

    def effect(self, data: dict[Input, bytes]) -> Effect:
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
        return Effect(changed, "" if changed else refusal, outcome, complaint, data)

    @staticmethod
    def differs(source: Input, spans: Spans) -> bool:
        """Whether a change touches these. Punctuation stays as it is."""
        new = source.changed(0)
        return any(new[start:end] != source.view.data[start:end] for start, end in spans)

    def attempt(self, parts: list[tuple[Input, Spans]], variant: int = 0) -> Effect:
        data = {}
        for source, spans in parts:
            own, other = bytearray(source.view.data), source.changed(variant)
            for start, end in spans:
                own[start:end] = other[start:end]
            data[source] = bytes(own)
        if all(each == source.view.data for source, each in data.items()):
            return Effect({}, "", self._control)
        return self.effect(data)

    def confirmed(self, source: Input, spans: Spans, first: Effect) -> tuple[Effect, str]:
        """A second change tells a message that takes the output's place from an output that depends on the input."""
        sizes = [(len(first.outcome.outputs[key]), len(self._control.outputs[key])) for key in first.changed]
        if all(new == old for new, old in sizes) and not first.complaint:
            return first, ""
        second = self.attempt([(source, spans)], 1)
        if any(first.outcome.outputs[key] != second.outcome.outputs.get(key) for key in first.changed):
            return first, ""
        if first.complaint or all(2 * new < old for new, old in sizes):
            refusal = first.complaint or "wrote the same short text in place of its output, whatever the change"
            return Effect({}, refusal, first.outcome), ""
        return first, _BRANCH

    def _doubt(self, first: Effect) -> str:
        """Raises Unsteady unless the unchanged and the changed run can both be repeated. One such check will do."""
        if not self._is_steady:
            again = self.effect({})
            if again.changed or again.refusal or _places(self.effect(first.data or {})) != _places(first):
                raise Unsteady
            self._is_steady = True
        return _DRAWS * (first.outcome.draws != self._control.draws)

    def keep_whole(self, source: Input, spans: Spans, first: Effect) -> None:
        """A flow from all of the range."""
        first, note = self.confirmed(source, spans, first)
        if not first.changed:
            self.refusals[source] = first.refusal
            return
        doubt, changed = self._doubt(first), {key: joined(each) for key, each in first.changed.items()}
        same_sizes = all(len(first.outcome.outputs[key]) == len(self.outputs[key].view.data) for key in changed)
        self.flows.append(Flow(source, spans, changed, same_sizes and not doubt, doubt or note))

    def _byte_for_byte(self, source: Input, spans: Spans, first: Effect) -> bool:
        old = source.view.data
        mixed, new = changes.scattered(old, source.changed(1)), bytearray(old)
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
            flows.append(Flow(source, own.shifted(-shift), {key: own}, True, BYTE_FOR_BYTE))
        self.flows += flows
        return True

    def narrow(self, source: Input, spans: Spans, first: Effect) -> None:
        """Halves the range until what is left is small, or matters throughout."""
        first, note = self.confirmed(source, spans, first)
        if not first.changed:
            self.refusals[source] = first.refusal
            return
        if not note and self._byte_for_byte(source, spans, first):
            return
        doubt = self._doubt(first)
        ahead, done = deque([(spans, first.changed, 0)]), list[tuple[Spans, dict[OutputKey, Spans]]]()
        try:
            while ahead:
                whole, changed, dense = ahead[0]
                found: list[tuple[Spans, dict[OutputKey, Spans]]] = []
                if dense < _DENSE and (parts := halves(source.view.data, whole)):
                    effects = [self.attempt([(source, parts[0])])]
                    is_all_after = not effects[0].changed and not effects[0].refusal
                    effects.append(
                        Effect(changed, "", first.outcome) if is_all_after else self.attempt([(source, parts[1])])
                    )
                    found = [(part, each.changed) for part, each in zip(parts, effects, strict=True) if each.changed]
                ahead.popleft()
                done += [] if found else [(whole, changed)]
                ahead += [(*each, (dense + 1) * (len(found) > 1)) for each in found]
        finally:
            for whole, changed in (*done, *(each[:2] for each in ahead)):
                wide = {key: joined(each) & self.outputs[key].wanted for key, each in changed.items()}
                is_small = whole.size == 1 or is_one_line(source.view.data, whole)
                self.flows.append(Flow(source, whole, wide, is_small and not doubt, doubt or note))

    def around_refusal(self, source: Input, spans: Spans, found: Callable[[Input, Spans, Effect], None]) -> None:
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


def _places(effect: Effect) -> dict[OutputKey, list[tuple[int, int]]]:
    return {key: list(spans) for key, spans in effect.changed.items()}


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
