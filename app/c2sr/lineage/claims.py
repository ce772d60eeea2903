"""Decides which input each byte of an output is a copy of. Both directions of a query go by this one decision."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from c2sr.lineage import matching
from c2sr.lineage.hops import Bytes
from c2sr.lineage.matching import FIRM_END, FIRM_START, SHORTEST_LOOSE
from c2sr.lineage.moves import Ledger, move_of, place_in
from c2sr.lineage.native import Matches
from c2sr.lineage.programs import ProgramTexts
from c2sr.lineage.sides import Side
from c2sr.lineage.spans import Numbers, Spans, distinct, groups
from c2sr.lineage.views import Focuses, View

_MARGIN = 256  # around the wanted bytes, in which neighbouring matches compete
_CONVINCING = 64  # bytes of a plain copy, after which no encoded input is looked into
_LONGER_THAN_TEXT = 256  # a longer match is not looked for in the program's text
_LONG_TEXT = 4096
_SHORTEST_OWN = 6  # of a short match's bytes that are not the program's text
# Any long word is valid base64, and two equal words then give equal noise.
_GUESSED, _SHORTEST_IF_GUESSED = ("base64", "hex"), 48
_ESCAPED, _LONGEST_ESCAPE = (("JSON",), ("URL",)), 6
_CUT = "the search for equal bytes reached its limit"
_SPARSE = "there is so much to compare that only long copies were looked for"


class Claim(NamedTuple):
    output: View
    input: View
    matches: Matches
    has_rivals: bool  # another input has the same bytes


@dataclass
class Explanation:
    partial: list[tuple[View, Spans]] = field(default_factory=list)  # left over in a view that is otherwise explained
    limits: set[str] = field(default_factory=set)


def timed_around(side: Side, view: View, spans: Spans) -> Spans:
    return side.timed(view, Spans.of(spans.start - _MARGIN, spans.end + _MARGIN).merged())


def overlap(matches: Matches, own: Spans, wanted: Spans) -> Spans:
    """`own` is one side of the matches. A few bytes at a match's loose end may be equal by chance, and do not count."""
    parts, at = own.meet(wanted := wanted.merged())
    whole, firmness = own[parts.tag], matches["firmness"][parts.tag]
    at_loose_start = (parts.start == whole.start) & (firmness & FIRM_START == 0)
    at_loose_end = (parts.end == whole.end) & (firmness & FIRM_END == 0)
    is_sliver = parts.sizes < np.minimum(np.minimum(whole.sizes, wanted.sizes[at]), SHORTEST_LOOSE)
    return parts[~(is_sliver & (at_loose_start | at_loose_end))]


class Claims:
    """Of one program's outputs on its inputs."""

    def __init__(self, ledger: Ledger, texts: ProgramTexts, image: int, out: Side, ins: Side, decodes: bool) -> None:
        self._ledger, self._texts, self._image, self._decodes = ledger, texts, image, decodes
        self.out, self.ins, self.found = out, ins, Explanation()
        self.asked: Bytes | None = None  # the only inputs that matter
        self._text: dict[View, Spans] = {}

    def find(self, view: View, ours: Spans, source: View, theirs: Spans) -> Matches:
        self._ledger.progress(0)
        matches, is_cut = matching.find(view, ours, source, theirs)
        self.found.limits |= {_CUT} if is_cut else set()
        return matches

    def _with(self, view: View, wanted: Spans, source: View) -> Matches:
        ours, theirs = timed_around(self.out, view, wanted), self.ins.timed(source)
        matches = self.find(view, ours, source, theirs)
        if matching.is_large(ours, theirs):
            ours = timed_around(self.out, view, wanted - matching.outputs(matches))
            if not matching.is_large(ours, theirs):
                matches = np.concatenate([matches, self.find(view, ours, source, theirs)])
            elif len(matches):
                self.found.limits.add(_SPARSE)
        if view.name == source.name and view.name in _GUESSED:
            matches = matches[matches["size"] >= _SHORTEST_IF_GUESSED]
        takes = self.ins.table
        moves = self._first_moves(source, matches["input"])
        is_text = self._ledger.is_program_text[takes.resource[moves]]
        return matches[~is_text | (matches["size"] >= np.minimum(takes.size[moves], _LONG_TEXT))]

    def _first_moves(self, view: View, positions: Numbers) -> Numbers:
        return move_of(view.address_at(positions))

    def _are_whole_calls(self, side: Side, view: View, positions: Numbers, sizes: Numbers) -> NDArray[np.bool_]:
        addresses = view.address_at(positions)
        found: NDArray[np.bool_] = (place_in(addresses) == 0) & (side.table.size[move_of(addresses)] == sizes)
        return found

    def _are_text(self, view: View, won: Matches, is_plain: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """A call that passes on just what another took, as cat does, copies whatever that is."""
        is_doubtful, at = won["strength"] < _LONGER_THAN_TEXT, np.flatnonzero(is_plain)
        sides = (self.out, view, won["output"][at]), (self.ins, self.ins.root, won["input"][at])
        is_doubtful[at] &= ~np.logical_and(*(self._are_whole_calls(*side, won["size"][at]) for side in sides))
        spans = matching.outputs(won)[is_doubtful]
        own = spans - self._texts.within(self._image, view, spans)
        found: NDArray[np.bool_] = is_doubtful & (np.bincount(own.tag, own.sizes, len(won)) < _SHORTEST_OWN)
        return found

    def _rivals(self, view: View, every: Matches, channels: Numbers, winners: Numbers) -> tuple[Numbers, Numbers]:
        """Pairs of a position in `winners` and an equal match on another channel, unless that is older than the
        program's last write and the winner is not."""
        wanted, others = matching.outputs(every[winners]), matching.outputs(every)
        pairs, rival = Spans.of(wanted.start, wanted.start + 1).meet(Spans.of(others.start, others.start + 1))
        own = winners[pairs.tag]
        is_rival = (every["size"][rival] == every["size"][own]) & (channels[rival] != channels[own])
        pairs, rival, own = pairs[is_rival], rival[is_rival], own[is_rival]
        rows = self.out.table.row[self.out.moves]
        written = np.searchsorted(rows, self.out.table.row[self._first_moves(view, every["output"][own])])
        is_fresh = [np.searchsorted(rows, every["time"][each]) == written for each in (own, rival)]
        return pairs.tag[is_fresh[1] | ~is_fresh[0]], rival[is_fresh[1] | ~is_fresh[0]]

    def _decide(self, view: View, wanted: Spans, found: dict[View, Matches]) -> list[Claim]:
        """The longest match wins, then the plainest, then the latest."""
        sources, every = list(found), np.concatenate(list(found.values()))
        which = np.repeat(np.arange(len(found)), list(map(len, found.values())))
        channels = np.concatenate([self.ins.table.channel[self._first_moves(v, m["input"])] for v, m in found.items()])
        order = np.lexsort((-every["time"], which, -every["strength"]))
        won, is_cut = matching.claim(every[order], view)
        self.found.limits |= {_CUT} if is_cut else set()
        won = won[distinct((matching.outputs(won) & wanted).tag)]
        winners = order[won["time"]]
        contested, rivals = self._rivals(view, every, channels, winners)
        more = won[contested]
        more["input"] += every["input"][rivals] - every["input"][winners[contested]]
        is_contested = np.concatenate([np.isin(np.arange(len(won)), contested), np.ones(len(more), np.bool_)])
        won, which = np.concatenate([won, more]), np.concatenate([which[winners], which[rivals]])
        matters = np.full(len(won), self.asked is None)
        for number, at in groups(which) if self.asked else ():
            assert self.asked
            own = matching.inputs(won[at]) & sources[number].image(self.asked.spans, self.asked.focuses)
            matters[at[own.tag]] = True
        is_text = np.zeros(len(won), np.bool_)
        is_text[matters] = self._are_text(view, won[matters], (which[matters] == 0) & (view.parent is None))
        self._text[view], won, keys = (
            matching.outputs(won[is_text]),
            won[~is_text],
            (which * 2 + is_contested)[~is_text],
        )
        return [Claim(view, sources[key // 2], won[at], bool(key % 2)) for key, at in groups(keys)]

    def _in_view(self, view: View, wanted: Spans) -> list[Claim]:
        root = self.ins.root
        found = {root: self._with(view, wanted, root)}
        if self._decodes and len(wanted - matching.outputs(found[root][found[root]["strength"] >= _CONVINCING])):
            self.ins.decode()
            found |= {source: self._with(view, wanted, source) for source in root.every() if source is not root}
        elif self._decodes and len(_beside_escapes(root, matching.inputs(found[root]))):
            self.ins.decode()
            found |= {each: self._with(view, wanted, each) for each in root.every() if each.steps[:1] in _ESCAPED}
        return self._decide(view, wanted, found) if any(map(len, found.values())) else []

    def explain(
        self, view: View, wanted: Spans, focuses: Focuses, only: dict[View, Spans] | None = None
    ) -> tuple[list[Claim], Spans]:
        """From the outside in. Also returns what is left. `only` has all that matters of each view."""
        claims = self._in_view(view, wanted) if view.is_shown and len(wanted) else []
        claimed = Spans.joined(overlap(each.matches, matching.outputs(each.matches), wanted) for each in claims)
        left = wanted - claimed
        fragments = claimed & _beside_escapes(view, Spans.joined(matching.outputs(each.matches) for each in claims))
        if not (self._decodes and (len(left) or len(fragments))):
            return claims, left
        self.out.decode()
        wrapped: list[Spans] = []  # several views may each tell a part of the same block
        sought = left - self._text.get(view, Spans.of())
        for child in view.children:
            is_rival = (next(child.every()).name,) in _ESCAPED
            inner = child.within(sought if is_rival else sought & left, focuses)
            inner = inner if only is None else inner & only.get(child, Spans.of())
            if is_rival:
                inner = Spans.joined([inner, child.within(fragments, focuses)])
            more, rest = self.explain(child, inner.merged(), focuses, only)
            if is_rival and more:
                claims, more = _unbeaten(view, claims, more, 1), _unbeaten(view, more, claims, 0)
            claims, explained = claims + more, child.coding.up(inner - rest)
            if child.coding.ratio:
                left -= explained
            elif len(explained):
                wrapped.append(explained)
                self.found.partial.append((child, rest))
        return claims, left - Spans.joined(wrapped)


def _beside_escapes(view: View, spans: Spans) -> Spans:
    """Those that may be only what lies between two escapes of a longer text."""
    near = np.column_stack([spans.end, *(spans.start - back for back in range(1, _LONGEST_ESCAPE + 1))])
    around = np.frombuffer(view.data, np.uint8)[np.clip(near, 0, len(view.data) - 1)]
    return spans[np.isin(around, list(b"\\%+")).any(axis=1)]


def _seen_from(view: View, claim: Claim) -> Spans:
    """The claim's outputs in a view at or above theirs, tagged with their positions."""
    spans = matching.outputs(claim.matches)
    for below in claim.output.outward()[: claim.output.outward().index(view)]:
        spans = below.coding.up(spans)
    return spans


def _unbeaten(view: View, ours: list[Claim], theirs: list[Claim], margin: int) -> list[Claim]:
    """Without the matches that lie wholly under one that is stronger by the margin."""
    seen = [(claim, _seen_from(view, claim)) for claim in theirs]
    others = Spans.joined(spans.tagged(claim.matches["strength"][spans.tag]) for claim, spans in seen)
    kept = []
    for claim in ours:
        own, count = _seen_from(view, claim), len(claim.matches)
        parts, at = own.meet(others)
        parts = parts[others.tag[at] >= claim.matches["strength"][parts.tag] + margin]
        is_kept = np.bincount(parts.tag, parts.sizes, count) < np.bincount(own.tag, own.sizes, count)
        kept += [claim._replace(matches=claim.matches[is_kept])] * bool(is_kept.any())
    return kept
