"""Finds secrets in texts, under their encodings."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from c2sr.errors import Error
from c2sr.lineage import matching
from c2sr.lineage.codecs import Decoder, pieced
from c2sr.lineage.moves import SLOT_BITS, move_of, place_in
from c2sr.lineage.spans import Spans, numbers
from c2sr.lineage.views import Coding, View
from c2sr.lineage.wires import unframed
from c2sr.model.layers import peel
from c2sr.model.utterances import spoken
from c2sr.protocols.keylog import Keys
from c2sr.secrets.shapes import SHAPES
from c2sr.secrets.spellings import encodings, escapings
from c2sr.text import decode, printable
from c2sr.trace.frames import Progress
from c2sr.transform.cells import Cell, Text
from c2sr.transform.stumps import Stumps
from c2sr.transform.values import Secrets

MAX_HITS = 500_000
SHORTEST_LITERAL, SHORTEST_LEARNT = 4, 8
RULES = tuple(SHAPES)
HTTP = "HTTP"
_BATCH_BYTES = 32 << 20
_VARIABLE = re.compile(rb"\$[A-Za-z_]{1,20}")  # it only says where a secret is
_BETWEEN = b"\0\n"
_SHORTEST_SPELLING, _SPELLED_BYTES, _PARTED_BYTES, _FEW = 6, 24, 24, 24
_LONGEST_LABEL = 63
_TRAILERS = {"gzip": 8, "zlib": 4, "zstd": 8, "bzip2": 16, "xz": 64}  # a checksum of a short text gives it away
_CUT = (
    "the log cut buffers or arguments short; there, a part of a secret is found only if the whole is known, "
    f"and the part has {SHORTEST_LITERAL} bytes and is not encoded"
)
Piece = tuple[Cell, int, int]


@dataclass(eq=False)
class Sighting:
    kind: str
    view: View
    start: int
    end: int
    cells: list[Cell]  # by the number that the root's addresses have
    secret: bytes  # that it is, or is a part or a spelling of
    offset: int | None = 0  # in that; None for a spelling

    @property
    def value(self) -> bytes:
        return self.view.data[self.start : self.end]

    @cached_property
    def pieces(self) -> list[Piece]:
        """What has to go. Of a compressed stream that is all, since a later part may repeat an earlier one."""
        spans = Spans.of(self.start, self.end)
        for view in self.view.outward():
            if view.coding.ratio is None and view.parent:
                spans = view.coding.up(
                    view.between_walls(np.concatenate([spans.start, spans.end - 1])).merged()
                ).merged()
                walls = view.parent.between_walls(spans.start)
                longer = Spans.of(spans.start, np.minimum(spans.end + _TRAILERS.get(view.name, 0), walls.end))
                spans = walls if view.name == "zip" else longer
            else:
                spans = view.coding.up(spans)
        spans, starts = spans.merged(), place_in(spans.merged().start)
        places = zip(move_of(spans.start).tolist(), starts.tolist(), (starts + spans.sizes).tolist(), strict=True)
        return [(self.cells[number], start, end) for number, start, end in places]


def patterns_of(secrets: Secrets) -> list[tuple[str, re.Pattern[bytes]]]:
    rules = RULES if "all" in secrets.rules else secrets.rules
    if unknown := next((name for name in rules if name not in RULES), None):
        raise Error(f"there is no rule {unknown}; the rules are {', '.join(RULES)} and all")
    found = [(name, pattern) for name in rules for pattern in SHAPES[name]]
    for text in secrets.patterns:
        try:
            found.append(("pattern", re.compile(text, re.MULTILINE)))
        except (re.error, RecursionError, OverflowError) as error:
            raise Error(f"{printable(text, 60)} is no regular expression: {error}") from None
    return found


def _spellings(secret: bytes) -> set[bytes]:
    """Those that the decoders pass over as too short, UTF-16, the labels of DNS, and its digests."""
    lines = (secret, secret + b"\n")
    found = {
        hashlib.new(name, each).hexdigest().encode() for name in ("md5", "sha1", "sha256", "sha512") for each in lines
    }
    found |= (
        {decode(secret).encode(name, "replace") for name in ("utf-16-le", "utf-16-be")} if secret.isascii() else set()
    )
    first, *labels = secret.split(b".")
    if all(len(label) <= _LONGEST_LABEL for label in labels):
        found.add(first + b"".join(bytes([len(label)]) + label for label in labels))
    found |= encodings(secret) | escapings(secret) if len(secret) < _SPELLED_BYTES else set()
    return {each for each in found if len(each) >= _SHORTEST_SPELLING and each != secret}


class Scanner:
    """`limits` says what was not decoded, and `searched` counts the bytes."""

    def __init__(self, patterns: list[tuple[str, re.Pattern[bytes]]], keys: Keys, progress: Progress) -> None:
        self._patterns, self._keys, self._progress = patterns, keys, progress
        self.literals: dict[bytes, str] = {}  # with their kinds
        self.limits: set[str] = set()
        self.searched = 0
        self._decoded: list[tuple[View, list[Cell], bool]] = []

    def _framing(self, root: View, texts: list[Text], first: list[int]) -> None:
        """Adds what HTTP and WebSocket carry, where the stream does not have it as it is."""
        found, firsts, inner = list[tuple[bytes, int, int]](), list[int](), list(root.coding.inner)
        for text, at in ((text, at) for text, at in zip(texts, first, strict=True) if text.talk):
            assert text.talk
            self._progress(0)
            layers, calls = peel(text.talk[0], self._keys), dict(zip(text.ids, inner[at:], strict=False))
            for said in spoken(layers.clear, layers.decode()).utterances:
                if said.sent == text.talk[1] and (pieces := [each for each in unframed(said, calls) if each[0]]):
                    firsts.append(len(found))
                    found += pieces
        root.children += [pieced(root, HTTP, found, firsts)] if found else []

    def _view(self, texts: list[Text], data: list[list[bytes]]) -> tuple[View, list[Cell]]:
        cells, starts, first, walls, at = list[Cell](), list[int](), list[int](), [0], 0
        for text, own in zip(texts, data, strict=True):
            first.append(len(cells))
            cells += text.cells
            for piece in own:
                starts.append(at)
                at += len(piece)
            walls += at, (at := at + len(_BETWEEN))
        sizes, addresses = numbers([len(piece) for own in data for piece in own]), np.arange(len(cells)) << SLOT_BITS
        coding = Coding(Spans.of(starts, numbers(starts) + sizes), Spans.of(addresses, addresses + sizes))
        root = View(b"".join(piece for own in data for piece in (*own, _BETWEEN)), np.unique(walls), coding)
        if not texts[0].is_system:
            self._framing(root, texts, first)
            (decoder := Decoder(self._progress)).decode(root)
            self.limits |= decoder.limits
        return root, cells

    def views(self, texts: Iterable[Text]) -> Iterator[tuple[View, list[Cell], bool]]:
        """A few megabytes at a time, each with whether it is the system's."""
        ordered, batch, data, size = (
            sorted(texts, key=lambda text: text.is_system),
            list[Text](),
            list[list[bytes]](),
            0,
        )
        for text, following in zip(ordered, [*ordered[1:], None], strict=False):
            self._progress(0)
            batch.append(text)
            data.append([cell.load() for cell in text.cells])
            size += sum(map(len, data[-1]))
            if size > _BATCH_BYTES or following is None or following.is_system != text.is_system:
                yield (*self._view(batch, data), text.is_system)
                batch, data, size = [], [], 0

    def _exactly(self, view: View, wanted: dict[bytes, bytes]) -> Iterator[tuple[int, bytes]]:
        """Many are first told apart by their first bytes."""
        if len(wanted) <= _FEW:
            for form in wanted:
                at = -1
                while (at := view.data.find(form, at + 1)) >= 0:
                    yield at, form
            return
        heads: dict[bytes, list[bytes]] = {}
        for form in wanted:
            heads.setdefault(form[:SHORTEST_LITERAL], []).append(form)
        words: np.ndarray = np.ndarray(max(len(view.data) - 3, 0), "<u4", view.data, strides=(1,))
        table = np.zeros(1 << 20, np.bool_)
        table[np.frombuffer(b"".join(heads), "<u4") * np.uint32(0x9E3779B1) >> 12] = True
        for first in range(0, len(words), 1 << 20):
            self._progress(0)
            for at in (
                np.flatnonzero(table[words[first : first + (1 << 20)] * np.uint32(0x9E3779B1) >> 12]) + first
            ).tolist():
                yield from (
                    (at, each) for each in heads.get(view.data[at : at + 4], ()) if view.data.startswith(each, at)
                )

    def _in_parts(self, view: View, cells: list[Cell]) -> Iterator[Sighting]:
        long = [secret for secret in self.literals if len(secret) >= _PARTED_BYTES]
        if not long:
            return
        walls = numbers([0, *np.cumsum([len(each) for each in long])])
        whole = Spans.of(walls[:-1], walls[1:], 0)
        matches = matching.find(
            view, view.stretches.tagged(1), View(b"".join(long), walls, Coding(whole, whole)), whole
        )[0]
        for at, start, size in zip(*(matches[name].tolist() for name in ("output", "input", "size")), strict=True):
            number = int(np.searchsorted(walls, start, "right")) - 1
            if matching.SHORTEST_LOOSE <= size < len(secret := long[number]):
                yield Sighting(self.literals[secret], view, at, at + size, cells, secret, start - int(walls[number]))

    def _at_cuts(self, root: View, cells: list[Cell]) -> Iterator[Sighting]:
        starts = zip(cells, root.coding.inner.start.tolist(), strict=True)
        if cuts := [start + cut for cell, start in starts for cut in cell.cuts]:
            self.limits.add(_CUT)
            stumps = Stumps(self.literals, SHORTEST_LITERAL, _PARTED_BYTES)
            for cut in cuts:
                self._progress(0)
                for start, end, secret, offset in stumps.around(root.data, cut):
                    yield Sighting(self.literals[secret], root, start, end, cells, secret, offset)

    def by_literals(self, root: View, cells: list[Cell], is_system: bool) -> Iterator[Sighting]:
        """What a rule has found is not looked for in the system's files, where a word may well stand."""
        own = {secret: kind for secret, kind in self.literals.items() if kind == "literal" or not is_system}
        wanted = {form: secret for secret in own if not is_system for form in _spellings(secret)} | {
            each: each for each in own
        }
        for view in root.every() if own else ():
            self._progress(0)
            for at, form in self._exactly(view, wanted):
                secret = wanted[form]
                yield Sighting(own[secret], view, at, at + len(form), cells, secret, 0 if form == secret else None)
            yield from self._in_parts(view, cells) if not is_system else ()
        yield from self._at_cuts(root, cells) if not is_system else ()

    def by_patterns(self, root: View, cells: list[Cell]) -> Iterator[Sighting]:
        for view in root.every():
            for kind, pattern in self._patterns:
                self._progress(0)
                for found in pattern.finditer(view.data):
                    start, end = found.span(found.lastindex or 0)
                    end = min(end, int(view.between_walls(numbers([start])).end[0]))
                    value = view.data[start:end].strip(b"\0")
                    if value.strip() and not (kind == "passwords" and _VARIABLE.fullmatch(value)):
                        yield Sighting(kind, view, start, end, cells, value)

    def learn(self, sighting: Sighting) -> None:
        """So that it is found where nothing around it gives it away."""
        value = sighting.secret.strip()
        parts = [each.partition(b"=")[2] for each in value.split(b";")] if sighting.kind == "cookies" else [value]
        for part in parts:
            if len(part) >= SHORTEST_LEARNT and part[:1] not in b"/$" and not (part.isalpha() and len(part) < 16):
                self.literals.setdefault(part, sighting.kind)

    def scan(self, texts: list[Text], learns: bool) -> list[Sighting]:
        """Each place once, in the outermost encoding that has it."""
        found, own = list[Sighting](), self._decoded
        own.clear()
        for each in self.views(text for text in texts if not text.is_system):
            own.append(each)
            found += self._limited(self.by_patterns(*each[:2]), found)
        for sighting in found if learns else ():
            self.learn(sighting)
        self.searched = 0
        for root, cells, is_system in chain(own, self.views(text for text in texts if text.is_system)):
            self.searched += len(root.data)
            found += self._limited(self.by_literals(root, cells, is_system), found)
        return _distinct(found)

    def streams_with(self, pieces: list[Piece]) -> Iterator[list[Piece]]:
        """Each compressed stream of the last scan that has any of these bytes."""
        by_cell = defaultdict(list)
        for cell, start, end in pieces:
            by_cell[cell].append((start, end))
        for root, cells, _ in self._decoded:
            own = [
                (at << SLOT_BITS) + edge
                for at, cell in enumerate(cells)
                for each in by_cell.get(cell, ())
                for edge in each
            ]
            for view in (view for view in root.every() if view.name in (*_TRAILERS, "zip")):
                inside = view.image(Spans.of(own[::2], own[1::2]), ())
                for start in np.unique(view.between_walls(inside.start).start).tolist():
                    yield Sighting("derived", view, start, start + 1, cells, b"").pieces

    @staticmethod
    def _limited(more: Iterator[Sighting], found: list[Sighting]) -> list[Sighting]:
        own = [each for each, _ in zip(more, range(MAX_HITS + 1 - len(found)), strict=False)]
        if len(found) + len(own) > MAX_HITS:
            raise Error(f"there are over {MAX_HITS:,} hits; slice the trace first, or ask for less")
        return own


def _distinct(found: list[Sighting]) -> list[Sighting]:
    """Without those that another covers, and those under HTTP's framing that the stream has in the open."""
    kept: list[Sighting] = []
    taken: dict[Cell, list[tuple[int, int]]] = {}
    plain, excused = Counter[tuple[object, ...]](), set[object]()

    def order(each: Sighting) -> tuple[object, ...]:
        return each.view.steps[:1] == (HTTP,), each.offset is None, len(each.view.steps), each.start - each.end

    for each in sorted((each for each in found if each.pieces), key=order):
        is_framed = each.view.steps[:1] == (HTTP,)
        first = each.pieces[0][0]
        key = first.resource, first.where, each.value, each.view.steps[is_framed:]
        place = each.view, each.start, each.end
        if is_framed and (plain[key] > 0 or place in excused):
            plain[key] -= place not in excused
            excused.add(place)
        elif not all(any(a <= start and end <= b for a, b in taken.get(cell, ())) for cell, start, end in each.pieces):
            kept.append(each)
            plain[key] += not is_framed
            for cell, start, end in each.pieces:
                taken.setdefault(cell, []).append((start, end))
    return kept
