"""Takes bytes out of cells, or puts others of the same length in their place."""

import base64
import random
from collections import defaultdict

from c2sr.lineage.moves import move_of, place_in
from c2sr.lineage.spans import Spans, numbers
from c2sr.lineage.views import View
from c2sr.secrets.shapes import merged
from c2sr.transform.cells import Cell
from c2sr.transform.scanner import Piece, Sighting

MARKER = b"[redacted-"
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
Changes = dict[int, int]  # bytes by their positions


class _CannotEncode(Exception):
    pass


class Edits:
    """`stand_ins` has each secret's, and `markers` what stands where a hole cannot."""

    def __init__(self) -> None:
        self.stand_ins: dict[bytes, bytes] = {}
        self.markers: dict[bytes, bytes] = {}
        self._random = random.SystemRandom()
        self._changed: dict[View, Changes] = defaultdict(dict)
        self._new: dict[Cell, Changes] = defaultdict(dict)
        self._gone: dict[Cell, list[tuple[int, int]]] = defaultdict(list)

    def _stand_in(self, secret: bytes) -> bytes:
        """It is random, and so says nothing of the secret but its length and its punctuation."""
        if secret not in self.stand_ins:
            wider = next((known for known in self.stand_ins if secret in known), None)
            letters = b"0123456789" if secret.isdigit() else b"0123456789abcdef"
            own = bytes(
                self._random.choice(letters.replace(bytes([b]), b"")) if bytes([b]).isalnum() or b > 0x7E else b
                for b in secret
            )
            self.stand_ins[secret] = self.stand_ins[wider][wider.index(secret) :][: len(secret)] if wider else own
        return self.stand_ins[secret]

    def _digits(self, view: View, changes: Changes) -> Changes:
        """Encodes each group that has a change anew."""
        assert view.parent and view.coding.ratio
        (size, width), coding, old, found = view.coding.ratio, view.coding, view.parent.data, Changes()
        for at in changes:
            part = int(coding.inner.start.searchsorted(at, "right")) - 1
            group, end = (at - int(coding.inner.start[part])) // size, int(coding.inner.end[part])
            first, place = int(coding.inner.start[part]) + group * size, int(coding.outer.start[part]) + group * width
            data = bytes(
                self._changed[view].get(each, view.data[each]) for each in range(first, min(first + size, end))
            )
            ((low, high),) = view.parent.between_walls(numbers([place + (at - first) * width // size]))
            run = old[max(low, place - 512) : min(high, place + 512)]
            digits = base64.b64encode(data) if size == 3 else data.hex().encode()
            if size == 3:
                digits = digits.translate(_URL_SAFE) if b"-" in run or b"_" in run else digits
            elif run.isupper():
                digits = digits.upper()
            own = range((at - first) * width // size, -(-(at - first + 1) * width // size))
            found |= {place + each: digits[each] for each in own}
        return found

    def _outward(self, view: View, changes: Changes) -> Changes:
        """The same changes by address."""
        self._changed[view] |= changes
        if view.coding.ratio is None:
            raise _CannotEncode
        if view.coding.ratio == (1, 1):
            places = numbers(list(changes))
            outer = view.coding.up(Spans.of(places, places + 1))
            if len(outer) != len(places) or (outer.sizes != 1).any():
                raise _CannotEncode
            changes = dict(zip(outer.start.tolist(), changes.values(), strict=True))
        else:
            changes = self._digits(view, changes)
        return self._outward(view.parent, changes) if view.parent else changes

    def replace(self, sighting: Sighting) -> bool:
        """Returns False where no stand-in of that length can be had, as in a compressed stream."""
        if sighting.offset is None or not sighting.view.is_exact or sighting.value not in sighting.secret:
            return False
        new = self._stand_in(sighting.secret)[sighting.offset :]
        changes = {sighting.start + at: new[at] for at, old in enumerate(sighting.value) if new[at] != old}
        try:
            found = self._outward(sighting.view, changes) if changes else None
        except _CannotEncode:
            return False
        for address, byte in found.items() if found else ():
            self._new[sighting.cells[int(move_of(numbers(address)))]][int(place_in(numbers(address)))] = byte
        return found is not None

    def remove(self, pieces: list[Piece]) -> None:
        for cell, start, end in pieces:
            self._gone[cell].append((start, end))

    def _marker(self, old: bytes, keeps: bytes) -> bytes:
        """The same for the same bytes, and another for others, so that names stay apart."""
        if old not in self.markers:
            number = b"%d" % (len(self.markers) + 1)
            is_roomy = len(old) > len(MARKER + number)
            self.markers[old] = (
                (MARKER + number).ljust(len(old) - 1, b"_") + b"]"
                if is_roomy
                else number.rjust(len(old), b"~")[-len(old) :]
            )
        return bytes(was if was in keeps else new for was, new in zip(old, self.markers[old], strict=True))

    def apply(self) -> int:
        """Returns how many stored bytes have gone."""
        total = 0
        for cell in dict.fromkeys([*self._new, *self._gone]):
            if cell.put:
                old = cell.load()
                data, gone = bytearray(old), merged((a, min(b, len(old))) for a, b in self._gone[cell] if a < len(old))
                for at, byte in self._new[cell].items():
                    data[at] = byte
                for start, end in gone:
                    data[start:end] = (
                        bytes(end - start)
                        if cell.has_holes
                        else self._marker(old[start:end], b"\0" + b"/" * cell.is_path)
                    )
                total += sum(end - start for start, end in merged([*gone, *((at, at + 1) for at in self._new[cell])]))
                cell.put(bytes(data), gone)
        return total
