"""Which of a program's inputs influence may change, and which of its outputs it watches."""

import re

import numpy as np

from c2sr.index.traffic import Traffic
from c2sr.lineage.experiments import MAX_OUTPUTS, Experiment, Input, OutputKey, outputs_of
from c2sr.lineage.hops import Bytes
from c2sr.lineage.moves import Ledger, Way, move_of
from c2sr.lineage.sides import Side
from c2sr.lineage.spans import Numbers, Spans, groups, numbers
from c2sr.lineage.trials import Output
from c2sr.lineage.views import View

MAX_INPUTS = 200  # the latest
MAX_INPUT_BYTES = 32 << 20
_SETTINGS = re.compile(
    r"^/(usr/share|etc/(ssl|fonts|gnutls|locale|nsswitch|gai|host|resolv|services|protocols|timezone|localtime))"
    r"|\.(py|pl|rb|js|sh|php|lua|awk|pth|cfg|pem|crt)$"
)
_RESPONSE_HEAD = re.compile(rb"HTTP/1\.[01] [0-9]{3}[^\0]{0,16384}?\r\n\r\n")
_USUAL_VARIABLE = re.compile(rb"\0(?:(?:PATH|HOME|PWD|OLDPWD|LANG\w*|LC_\w+|TERM|SHELL|SHLVL|_)=[^\0]*|\w+=)?")


class Choices:
    """For one step of a query. `skipped` names what is left out."""

    def __init__(self, ledger: Ledger, traffic: Traffic) -> None:
        self._ledger, self._traffic, self._takes, self._gives = ledger, traffic, ledger.takes, ledger.gives
        self.skipped: list[str] = []

    def candidates(self, process: int, image: int, asked: Bytes) -> Numbers:
        """Backward, all that it had read, and forward what it read where the bytes are."""
        takes, moves, own = self._takes, self._ledger.inputs_of(process, image), move_of(asked.spans.start)
        if asked.table.gives:
            moves = moves[takes.row[moves] < asked.table.row[own].max()]
        else:
            moves = moves[np.isin(takes.channel[moves], takes.channel[own])]
        return numbers(moves[~self._ledger.is_program_text[takes.resource[moves]] & (takes.way[moves] != Way.PROGRAM)])

    @staticmethod
    def is_setting(source: Input) -> bool:
        """Scripts, settings and arguments mostly make a program refuse."""
        return source.is_arguments or bool(_SETTINGS.search(source.title))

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
        source = Input(
            view, moves, "its arguments" if is_arguments else resource.title if resource else "?", bool(is_arguments)
        )
        return source, Spans.of(0, len(view.data)).merged() - Spans.of([a for a, _ in fixed], [b for _, b in fixed])

    def inputs(self, moves: Numbers, experiment: Experiment) -> list[tuple[Input, Spans]]:
        """The latest first."""
        takes, found = self._takes, []
        every = sorted(groups(takes.channel[moves]), key=lambda group: -group[1][-1])
        self.skipped += [f"all but the latest {MAX_INPUTS} inputs"] * (len(every) > MAX_INPUTS)
        for _, at in every[:MAX_INPUTS]:
            takes.settle(moves[at])
            resource = takes.resource_of(int(moves[at[0]]))
            if takes.size[moves[at]].sum() > MAX_INPUT_BYTES:
                self.skipped.append(f"{resource.title if resource else '?'} (it is too large)")
                continue
            source, spans = self._input(moves[at])
            if why := experiment.why_fixed(source):
                self.skipped += [f"{source.title} ({why})"] * ("task" in why)
            elif len(spans):
                found.append((source, spans))
        return found

    def outputs(self, process: int, image: int, asked: Bytes) -> dict[OutputKey, Output]:
        gives, moves, found = self._gives, move_of(asked.spans.start), dict[OutputKey, Output]()
        for key, own in outputs_of(self._ledger, process, image).items():
            if np.isin(own, moves).any() if asked.table.gives else gives.row[own[-1]] > asked.table.row[moves].min():
                if len(found) == MAX_OUTPUTS:
                    self.skipped.append(f"all but the first {MAX_OUTPUTS} outputs")
                    break
                view = self._view(Side(self._ledger, self._traffic, gives, own, 0), asked)
                wanted = view.image(asked.spans, asked.focuses) if asked.table.gives else Spans.of(0, len(view.data))
                found[key] = Output(view, wanted)
        return found
