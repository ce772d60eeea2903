"""The linkages copy and decode, which compare what a program gave out with what it had taken in."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from c2sr.index.traffic import Traffic
from c2sr.lineage import matching
from c2sr.lineage.claims import Claim, Claims, overlap, timed_around
from c2sr.lineage.hops import BUDGET, GAP, TEXT, UNSHOWN, Bytes, Found, Hop
from c2sr.lineage.moves import Ledger, move_of
from c2sr.lineage.programs import ProgramTexts
from c2sr.lineage.sides import Side, Sides
from c2sr.lineage.spans import Spans, distinct, groups, runs, spread
from c2sr.lineage.views import View, with_focus

_RIVALS = "another input has the same bytes, and nothing tells which of them was copied"
_MAX_TEXT_BYTES = 1 << 20  # that are looked for in the program's text
_SHORTEST_FILLER, _LONGEST_BREAK = 8, 4
_LISTED = 3  # resources, for one reason
_LATE = 1 << 62
_FEW_BYTES = 32 << 20


@dataclass
class Compared(Found):
    left: Spans = field(default_factory=Spans.of)  # addresses that nothing has been found for
    is_enough: bool = False  # weaker linkages need not be tried


def _without_stored(hops: list[Hop]) -> Iterator[Hop]:
    """A compressed block may hold bytes as they are. Their copy then says more than all of the block does."""
    copies = [hop for hop in hops if hop.linkage == "copy"]
    read, written = Spans.joined(hop.source.spans for hop in copies), Spans.joined(hop.target.spans for hop in copies)
    for hop in hops:
        if hop.linkage == "copy" or not copies:
            yield hop
            continue
        stored = np.setdiff1d((hop.target.spans & written).tag, (hop.source.spans - read).tag)
        source, target = (
            end._replace(spans=end.spans[~np.isin(end.spans.tag, stored)]) for end in (hop.source, hop.target)
        )
        yield replace(hop, source=source, target=target)


class Copies:
    def __init__(self, ledger: Ledger, traffic: Traffic, decodes: bool) -> None:
        self._ledger, self._decodes, self._takes, self._gives = ledger, decodes, ledger.takes, ledger.gives
        self.sides, self._texts = Sides(ledger, traffic), ProgramTexts(ledger)

    def _hops(self, claim: Claim, asked: Bytes, wanted: Spans) -> Iterator[Hop]:
        """`wanted` is in the claim's view on the side of `asked`."""
        ends = [(claim.input, matching.inputs(claim.matches)), (claim.output, matching.outputs(claim.matches))]
        (near, ours), (far, theirs) = ends[:: -1 if asked.table.gives else 1]
        parts = overlap(claim.matches, ours, wanted)
        shifts = (theirs.start - ours.start)[parts.tag]
        there = far.narrowed(parts.shifted(shifts).tagged(), asked.focuses)
        here = there.shifted(-shifts[there.tag])
        ends_now = [near.addresses(here) & asked.spans, far.addresses(there)]
        read, written = ends_now[:: -1 if asked.table.gives else 1]
        if not (len(read) and len(written)):
            return
        # A block of encoded bytes may have been moved by several calls, not all of them in time.
        read_at, written_at = self._takes.row[move_of(read.start)], self._gives.row[move_of(written.start)]
        first, last = np.full(len(parts), len(self._ledger.model.events)), np.zeros(len(parts), np.int64)
        np.minimum.at(first, read.tag, read_at)
        np.maximum.at(last, written.tag, written_at)
        read, written = read[read_at < last[read.tag]], written[written_at > first[written.tag]]
        focuses = with_focus(asked.focuses, far, there)
        yield Hop(
            "decode" if claim.input.parent or claim.output.parent else "copy",
            Bytes(self._takes, read, focuses),
            Bytes(self._gives, written, focuses),
            claim.input.steps,
            claim.output.steps,
            near.is_exact or self._is_precise(near, wanted, asked),
            _RIVALS * claim.has_rivals,
            (near, here) if near.parent or far.parent else None,
        )

    @staticmethod
    def _is_precise(view: View, wanted: Spans, asked: Bytes) -> bool:
        """Whether it is certain which bytes of a block are meant: a focus tells, or all of the block is asked about."""
        return any(len(focus.find(view, wanted)) for focus in asked.focuses) or not len(
            view.addresses(wanted) - asked.spans
        )

    def _filler(self, image: int, view: View, spans: Spans) -> Spans:
        """Line breaks and padding, runs of one byte, and the program's own text."""
        data, short = np.frombuffer(view.data, np.uint8), spans[spans.sizes <= _LONGEST_BREAK]
        owners, places = spread(short.start, short.end)
        breaks = short[np.bincount(owners, ~np.isin(data[places], list(b"=\r\n")), len(short)) == 0]
        if (spans := spans - breaks).size > _MAX_TEXT_BYTES or len(spans) > _MAX_TEXT_BYTES >> 6:
            return breaks
        found = [breaks, self._texts.within(image, view, spans[spans.sizes >= _SHORTEST_FILLER])]
        for start, end in spans[spans.sizes >= _SHORTEST_FILLER]:
            same = runs(data[start + 1 : end] == data[start : end - 1], _SHORTEST_FILLER - 1)
            found.append(Spans.of(same.start + start, same.end + start + 1))
        return Spans.joined(found).merged()

    def _note_limits(self, claims: Claims, near: Side, left: Spans, found: Found) -> None:
        for limit in sorted(claims.found.limits | claims.ins.limits | claims.out.limits):
            found.rest(near.table, left, BUDGET, limit)
        far = claims.ins if near.table.gives else claims.out
        for resource in distinct(far.table.resource[far.unknown])[:_LISTED].tolist() if len(left) else ():
            name = self._ledger.model.resources[resource].title if resource >= 0 else "a descriptor of unknown origin"
            what = f"{'wrote to' if far.table.gives else 'read from'} {name}"
            found.rest(near.table, left, GAP, f"the trace does not hold all that the program {what}")
        for side in (claims.ins, claims.out):
            for channel, why in list(side.sealed.items())[:_LISTED]:
                name = self._ledger.model.resources[(channel >> 32) - 1].title
                found.rest(
                    near.table,
                    left,
                    UNSHOWN,
                    f"what it {'sent to' if side.table.gives else 'got from'} {name} cannot all be read: {why}",
                )

    def back(self, process: int, image: int, asked: Bytes) -> Compared:
        """Of one program's gives."""
        gives, takes, moves = self._gives, self._takes, move_of(asked.spans.start)
        outputs, inputs = self._ledger.outputs_of(process, image), self._ledger.inputs_of(process, image)
        last = int(gives.row[moves].max())
        if takes.size[inputs[takes.channel[inputs] != 0]].sum() > _FEW_BYTES:
            inputs = inputs[takes.row[inputs] < last]
        out = self.sides.of(gives, outputs[np.isin(gives.channel[outputs], gives.channel[moves])], last)
        claims = Claims(self._ledger, self._texts, image, out, self.sides.of(takes, inputs, last), self._decodes)
        wanted, found = out.root.image(asked.spans, asked.focuses), Compared()
        won, left = claims.explain(out.root, wanted, asked.focuses)
        for claim in won:
            for hop in self._hops(claim, asked, claim.output.image(asked.spans, asked.focuses)):
                found.hop(hop)
        filler = self._filler(image, out.root, left)
        found.rest(gives, out.root.addresses(filler), TEXT, "they are filler, or text of the program or its libraries")
        found.left = out.root.addresses(left - filler)
        found.is_enough = 2 * found.left.size < (wanted - filler).size or not len(found.left)
        for view, rest in claims.found.partial:
            rest = rest - self._filler(image, view, rest)
            message = f"no copy or decode is shown for {rest.size:,} of the bytes under {', '.join(view.steps)}"
            found.rest(gives, view.addresses(rest) & asked.spans, UNSHOWN, message)
        unseen = asked.spans - out.root.coding.outer
        is_loaded = np.isin(move_of(unseen.start), out.moves)
        found.rest(gives, unseen[is_loaded], GAP, "the trace does not hold these bytes")
        self._note_limits(claims, out, Spans.joined([found.left, unseen[~is_loaded]]), found)
        return found

    def _carriers(self, claims: Claims, images: dict[View, Spans]) -> dict[View, Spans]:
        """What of the outputs equals these inputs, with the encoded bytes that hold it."""
        only: dict[View, Spans] = {}
        for view in claims.out.root.every():
            for source, wanted in images.items():
                matches = claims.find(
                    view, view.stretches.tagged(_LATE), source, timed_around(claims.ins, source, wanted)
                )
                parts = matching.inputs(matches) & wanted
                spans = parts.shifted((matches["output"] - matches["input"])[parts.tag])
                for above in view.outward() if len(spans) else ():
                    only[above] = Spans.joined([only.get(above, Spans.of()), spans]).merged()
                    spans = above.coding.up(spans)
        return only

    def _images(self, side: Side, asked: Bytes) -> dict[View, Spans]:
        if self._decodes:
            side.decode()
        return {view: spans for view in side.root.every() if len(spans := view.image(asked.spans, asked.focuses))}

    def _on_to(self, process: int, image: int, asked: Bytes, found: Found) -> None:
        """Whatever equals these bytes is then explained as it would be backward, among all inputs."""
        takes, moves, inputs = self._takes, move_of(asked.spans.start), self._ledger.inputs_of(process, image)
        first = int(takes.row[moves].min())
        outputs, channel = self._ledger.outputs_of(process, image), self._gives.channel
        later = distinct(channel[outputs[self._gives.row[outputs] > first]])
        out = self.sides.of(self._gives, outputs[np.isin(channel[outputs], later)], first)
        ins = self.sides.of(takes, inputs[np.isin(takes.channel[inputs], takes.channel[moves])], first)
        claims = Claims(self._ledger, self._texts, image, out, ins, self._decodes)
        if self._decodes:
            out.decode()
        if only := self._carriers(claims, self._images(ins, asked)):
            claims.ins, claims.asked = self.sides.of(takes, inputs, first), asked
            won = claims.explain(out.root, only.get(out.root, Spans.of()), (), only)[0]
            hops = [
                hop for each in won for hop in self._hops(each, asked, each.input.image(asked.spans, asked.focuses))
            ]
            for hop in _without_stored(hops):
                found.hop(hop)
        unseen = asked.spans - ins.root.coding.outer
        found.rest(
            self._takes, unseen[np.isin(move_of(unseen.start), ins.moves)], GAP, "the trace does not hold these bytes"
        )
        self._note_limits(claims, ins, asked.spans, found)

    def on(self, process: int, image: int, asked: Bytes) -> Compared:
        """Of one program's takes."""
        found = Compared()
        for heir in self._ledger.heirs(process, image, int(self._takes.row[move_of(asked.spans.start)].min())):
            self._on_to(heir, image, asked, found)
        found.left = asked.spans - Spans.joined(hop.source.spans for hop in found.hops)
        found.left -= self._read_again(found.left, asked.spans - found.left)
        found.is_enough = bool(found.hops)
        return found

    def _read_again(self, left: Spans, linked: Spans) -> Spans:
        """Those that are the same bytes of an unchanged file as some that are linked. The latest read has the edge."""
        takes, gives, found = self._takes, self._gives, list[Spans]()
        for channel, at in groups(takes.channel[move_of(left.start)]):
            if channel < 0 and len(others := linked[takes.channel[move_of(linked.start)] == channel]):
                own = left[at].tagged()
                rows = takes.row[move_of(np.append(own.start, others.start))]
                between = slice(*np.searchsorted(gives.row, [rows.min(), rows.max()]))
                if channel not in gives.channel[between]:
                    places = takes.in_channel(own)
                    same = places & takes.in_channel(others)
                    found.append(same.shifted((own.start - places.start)[same.tag]))
        return Spans.joined(found)
