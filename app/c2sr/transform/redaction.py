"""Finds what is to be redacted in a trace, and writes a copy without it, which is then searched again."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from c2sr.errors import Error
from c2sr.index.library import Library
from c2sr.index.traffic import Traffic
from c2sr.lineage.spans import Spans
from c2sr.model.model import Model
from c2sr.protocols.keylog import Keys
from c2sr.reconstruct.results import Verdict
from c2sr.saving import refuse_early
from c2sr.secrets.shapes import merged
from c2sr.text import count, printable
from c2sr.trace.entries import Derived
from c2sr.trace.reader import Trace
from c2sr.transform.cells import Cell, Cells, Text
from c2sr.transform.checking import Tell, check
from c2sr.transform.drafts import Draft
from c2sr.transform.edits import MARKER, Edits
from c2sr.transform.moments import rows_within
from c2sr.transform.offspring import Offspring
from c2sr.transform.scanner import SHORTEST_LITERAL, Piece, Scanner, Sighting, patterns_of
from c2sr.transform.unsealing import unseal
from c2sr.transform.values import Derivation, Findings, Hit, Secrets

FOLLOWED = ("none", "copy", "decode", "influence")
MAX_RECORDS = 1_000_000
_CONTEXT, _SHOWN = 24, 200
_ATTEMPTS = 3
_LISTED, _ROUNDING = 3, 2


@dataclass(eq=False)
class _Place:
    kind: str
    pieces: list[Piece]
    sighting: Sighting | None = None
    is_part: bool = False  # of that sighting, which is in other cells


def hit_of(number: int, kind: str, pieces: list[Piece], sighting: Sighting | None) -> Hit:
    cell, start, end = pieces[0]
    data, start, end = (sighting.view.data, sighting.start, sighting.end) if sighting else (cell.load(), start, end)
    before, after = (
        data[max(start - _CONTEXT, 0) : start].rpartition(b"\0\n")[2],
        data[end : end + _CONTEXT].partition(b"\0\n")[0],
    )
    steps, size = list(sighting.view.steps) if sighting else [], sum(b - a for _, a, b in pieces)
    return Hit(
        number,
        kind,
        cell.event,
        cell.resource,
        cell.where,
        steps,
        before,
        data[start : min(end, start + _SHOWN)],
        after,
        size,
    )


def _parts(cells: Cells, places: list[_Place]) -> Iterator[_Place]:
    """The stored bytes that lie where these do in a file or a stream, and are not among them."""
    known: dict[Cell, list[tuple[int, int]]] = defaultdict(list)
    for cell, start, end in (piece for each in places for piece in each.pieces):
        known[cell].append((start, end))
    taken = {cell: Spans.of(*zip(*own, strict=True)).merged() for cell, own in known.items()}
    for place in places:
        new: list[Piece] = []
        for cell, start, end in cells.layout.echoes(each for each in place.pieces if place.sighting or not each[0].put):
            own = taken.get(cell, Spans.of([], []))
            if cell.put and len(left := Spans.of(start, end) - own):
                new += [(cell, a, b) for a, b in left]
                taken[cell] = Spans.of(np.append(own.start, start), np.append(own.end, end)).merged()
        if new:
            yield _Place(place.kind, new, place.sighting, True)


def stored_hits(scanner: Scanner, cells: Cells) -> list[Hit]:
    places = [_Place(each.kind, each.pieces, each) for each in scanner.scan(cells.texts(), learns=True)]
    places += list(_parts(cells, places))
    return [
        hit_of(0, each.kind, each.pieces, each.sighting) for each in places if any(c.put for c, _, _ in each.pieces)
    ]


def new_scanner(secrets: Secrets, model: Model | None, tell: Tell, doing: str) -> Scanner:
    """Raises Error if the secrets make no sense."""
    if short := next((each for each in secrets.literals if len(each) < SHORTEST_LITERAL), None):
        raise Error(
            f"a secret of {count(len(short), 'byte')} is too short: it needs {SHORTEST_LITERAL}, or use a pattern"
        )
    if secrets.linkage not in FOLLOWED or not secrets.seconds > 0:
        raise Error(f"copies are followed up to one of {', '.join(FOLLOWED)}, and for a time above zero")
    if not (any(secrets.literals) or secrets.patterns or secrets.rules or secrets.resources or secrets.ranges):
        raise Error("say what is secret: literals, patterns, rules, resources or ranges of time")
    scanner = Scanner(patterns_of(secrets), model.keys if model else Keys(), lambda _: tell(doing))
    scanner.literals = dict.fromkeys(filter(None, secrets.literals), "literal")
    return scanner


def caveats_of(scanner: Scanner, cells: Cells) -> list[str]:
    sealed = (
        f"{count(len(cells.sealed), 'encrypted stream')} could not be searched, such as {''.join(cells.sealed[:1])}"
    )
    return [*sorted(scanner.limits), *cells.limits, *[sealed] * bool(cells.sealed)]


def require_small(trace: Trace) -> None:
    if trace.records > MAX_RECORDS or not trace.loadable:
        raise Error(f"{trace.name} has {trace.records:,} records, too much to search for secrets; slice it first")


class Redaction:
    """Making it finds the hits. Its methods raise Error, or whatever `tell` raises."""

    def __init__(self, library: Library, traffic: Traffic, secrets: Secrets, tell: Tell = lambda _: None) -> None:
        self._library, self._secrets, self._tell, self._trace = library, secrets, tell, library.model.index.trace
        new_scanner(secrets, None, tell, "")
        require_small(self._trace)
        self._drops_keys = bool({"all", "tls-keys"} & set(secrets.rules))
        self._chosen = self._chosen_events()
        self._caveats: list[str] = []
        self._places: list[_Place] = []
        self._draft = Draft.of(self._trace, self._reading)
        self._draft.drop_logged_text()
        self._search(self._draft.model(self._reading))
        if secrets.linkage != "none":
            self._follow(traffic)
        self._places.sort(key=lambda each: (each.kind == "derived", each.pieces[0][0].event or 0))
        self._places = [each for each in self._places if any(cell.put for cell, _, _ in each.pieces)]
        hits = [hit_of(number, each.kind, each.pieces, each.sighting) for number, each in enumerate(self._places, 1)]
        self.findings = Findings(hits, list(dict.fromkeys(self._caveats)))

    def _reading(self, _: float) -> None:
        self._tell("Reading the trace")

    def _chosen_events(self) -> dict[int, str]:
        """The ids of those whose data goes whole, with why."""
        library, ids = self._library, self._library.model.columns.id
        found = dict.fromkeys(ids[rows_within(library.model, self._secrets.ranges)].tolist(), "range")
        self._resources = {resource.name: resource for resource in map(library.find, self._secrets.resources)}
        for resource in self._resources.values():
            found |= dict.fromkeys(ids[library.rows_of(resource)].tolist(), "resource")
        return found

    def _whole(self, texts: list[Text]) -> Iterator[_Place]:
        """One for each text, where it is of a chosen resource or time."""
        seen: set[Cell] = set()
        for text in texts:
            groups: dict[str, list[Piece]] = defaultdict(list)
            for cell in (cell for cell in text.cells if cell not in seen):
                kind, is_stored = self._chosen.get(cell.event or 0), cell.kind == "content"
                if is_stored:
                    kind = (
                        "resource"
                        if cell.resource in self._resources
                        else kind
                        if kind == "range" and not text.is_system
                        else None
                    )
                elif not cell.has_holes and not (kind == "range" and self._cells.is_of_a_start(cell)):
                    kind = None
                if (
                    kind
                    and (size := len(cell.load())) > (lead := self._cells.lead.get(cell, 0))
                    and not (cell.kind == "data" and cell.event in self._model.keys.plaintexts)
                ):
                    seen.add(cell)
                    groups[kind].append((cell, lead, size))
            yield from (_Place(kind, pieces) for kind, pieces in groups.items())

    def _search(self, model: Model) -> None:
        """The plaintext of TLS takes the place of its keys and ciphertext, since only that can be redacted in part."""
        if not model.keys.is_empty:
            self._caveats += unseal(self._draft, model, keeps_keys=not self._drops_keys)
            model = self._draft.model(self._reading)
        self._model, self._cells = model, Cells(self._draft, model)
        self._scanner, texts = (
            new_scanner(self._secrets, model, self._tell, "Searching for the secrets"),
            self._cells.texts(),
        )
        self._places = [_Place(each.kind, each.pieces, each) for each in self._scanner.scan(texts, learns=True)]
        self._places += self._whole(texts)
        self._places += list(_parts(self._cells, self._places))
        self._caveats += caveats_of(self._scanner, self._cells)
        named = {cell.resource for each in self._places if each.kind == "resource" for cell, _, _ in each.pieces}
        self._caveats += [
            f"{name} has no content of its own to take out" for name in self._resources if name not in named
        ]

    def _follow(self, traffic: Traffic) -> None:
        offspring = Offspring(
            self._library, traffic, self._model, self._cells, lambda _: self._tell("Following copies of the secrets")
        )
        known: dict[Cell, list[tuple[int, int]]] = defaultdict(list)
        for cell, start, end in (piece for each in self._places for piece in each.pieces):
            known[cell].append((start, end))
        seeds = [piece for each in self._places for piece in each.pieces]
        reached = offspring.of(seeds, [each.sighting for each in self._places if each.sighting], self._secrets)
        streams = self._scanner.streams_with(list(chain.from_iterable(reached)))
        for pieces in chain(reached, streams):
            new: list[Piece] = []
            for cell, start, end in pieces:
                own = known[cell] = merged(known[cell])
                left = Spans.of(start, end) - Spans.of([a for a, _ in own], [b for _, b in own])
                is_rounded = left.size < end - start  # a group of base64 also holds bits of its neighbours
                new += [(cell, a, b) for a, b in left if b - a > _ROUNDING or not is_rounded]
                own.append((start, end))
            self._places += [_Place("derived", new)] * bool(new)
        self._caveats += offspring.caveats

    def _remaining(self, made: Trace, edits: Edits, kept: set[_Place]) -> Iterator[Sighting]:
        """What the new trace has of the secrets, other than where they were kept."""
        draft = Draft.of(made, self._reading)
        model, allowed = draft.model(self._reading), defaultdict[object, list[tuple[int, int]]](list)
        for cell, start, end in (piece for each in kept for piece in each.pieces):
            allowed[cell.key].append((start, end))
        scanner = new_scanner(self._secrets, model, self._tell, "Searching the new trace")
        scanner.literals, ours = self._scanner.literals, {*edits.stand_ins.values(), *edits.markers.values(), MARKER}
        values = {each.sighting.secret for each in kept if each.sighting}
        for found in scanner.scan(Cells(draft, model).texts(), learns=False):
            is_kept = any(a < end and start < b for cell, start, end in found.pieces for a, b in allowed[cell.key])
            is_copy = found.secret in values and not any(cell.put for cell, _, _ in found.pieces)
            is_ours = found.secret not in scanner.literals and any(
                each in found.value or found.value in each for each in ours
            )
            # With its value gone, a pattern may take the word before it for one.
            is_stump = found.secret not in scanner.literals and found.view.data.startswith(b"\0\0", found.end)
            if not (is_kept or is_copy or is_ours or is_stump):
                yield found

    def _stage(self, detail: str) -> Derived:
        before = next((e for e in reversed(self._draft.entries) if isinstance(e, Derived)), Derived("", "", ""))
        return replace(
            before, parent=self._trace.sha256, operation="redact", detail=detail, parent_events=len(self._draft.records)
        )

    def write(self, path: str, force: bool, keep: Collection[int] = (), stand_in: bool = False) -> Derivation:
        """`keep` has the numbers of hits that stay. Raises Error, and leaves no file, if any other is still there."""
        refuse_early(path, force, self._trace.file.fd, may_be_trace=True)
        if odd := [number for number in keep if not 1 <= number <= len(self._places)]:
            raise Error(f"there is no hit {odd[0]}: there are {len(self._places):,}")
        kept = {self._places[number - 1] for number in keep}
        going, edits, replaced = [each for each in self._places if each not in kept], Edits(), 0
        for place in sorted(going, key=lambda each: -len(each.sighting.secret) if each.sighting else 0):
            if stand_in and place.sighting and not place.is_part and edits.replace(place.sighting):
                replaced += 1
            else:
                edits.remove(place.pieces)
        with self._draft.restored_afterwards():
            removed, header = edits.apply(), self._draft.header
            detail = f"redacted in {count(len(going), 'place')}" + f", {replaced:,} of them with stand-ins" * bool(
                replaced
            )
            detail += ", and without the keys of TLS" * (self._drops_keys and not self._library.model.keys.is_empty)
            self._draft.header = replace(
                header, altered="\n".join(filter(None, (header.altered, f"it is {detail}" * bool(going))))
            )
            with self._draft.written(
                path, force, self._stage(detail), lambda _: self._tell("Writing the trace")
            ) as made:
                if left := [hit_of(0, each.kind, each.pieces, each) for each in self._remaining(made, edits, kept)]:
                    some = "; ".join(f"{each.where} at event {each.event} ({each.kind})" for each in left[:_LISTED])
                    raise Error(
                        f"nothing was written: secrets remain in {count(len(left), 'place')}: {printable(some)}"
                    )
                checked, events = check(made, self._tell, _ATTEMPTS), len(self._draft.records)
                sizes, is_good = (
                    (events, events, made.size, self._trace.size),
                    checked.verdict in (Verdict.CONSISTENT, Verdict.DEVIATED),
                )
                counts = len(going), len(kept), removed, self._scanner.searched
                return Derivation(
                    path,
                    made.sha256,
                    self._trace.sha256,
                    detail,
                    *sizes,
                    *checked,
                    None,
                    is_good,
                    *counts,
                    self.findings.caveats,
                )
