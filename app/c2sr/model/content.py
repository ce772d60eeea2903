"""Bytes of which some ranges may be unknown. Unknown bytes are never filled in."""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from c2sr.errors import Error, NotKnown
from c2sr.trace.frames import Blob

Range = tuple[int, int]  # the end is left out
MAX_WHOLE_BYTES = 8 << 30  # that are hashed, or read into memory
_STEP = 4 << 20


class _Piece(NamedTuple):
    start: int
    end: int
    source: bytes | Blob | None  # None is zeros
    offset: int

    def cut(self, start: int, end: int, shift: int = 0) -> "_Piece":
        start, end = max(start, self.start), min(end, self.end)
        return _Piece(start + shift, end + shift, self.source, self.offset + start - self.start)

    def read(self) -> bytes:
        size = self.end - self.start
        if isinstance(self.source, bytes):
            return self.source[self.offset : self.offset + size]
        return self.source.read(self.offset, size) if self.source else bytes(size)


def _end(piece: _Piece) -> int:
    return piece.end


def first_difference(one: bytes, other: bytes) -> int | None:
    """Within the length that both have."""
    low, high = 0, min(len(one), len(other))
    if one[:high] == other[:high]:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle)
    return low


class Content:
    __slots__ = ("_pieces", "_removed", "endless", "size")

    def __init__(self, size: int = 0) -> None:
        """`size` unknown bytes."""
        self.size = max(size, 0)
        self._pieces: list[_Piece] = []
        self._removed: Sequence[Range] = ()
        self.endless = False  # unknown bytes may follow, as in a file whose size a log does not tell

    @classmethod
    def unending(cls) -> "Content":
        content = cls()
        content.endless = True
        return content

    @classmethod
    def of(cls, source: bytes | Blob) -> "Content":
        content = cls(len(source) if isinstance(source, bytes) else source.size)
        content._pieces = [_Piece(0, content.size, source, 0)] if content.size else []
        return content

    @classmethod
    def zeros(cls, size: int) -> "Content":
        content = cls(size)
        content._pieces = [_Piece(0, size, None, 0)] if size > 0 else []
        return content

    @classmethod
    def joined(cls, parts: Iterable["Content"]) -> "Content":
        content = cls()
        for part in parts:
            content.put(content.size, part)
        return content

    def without(self, edges: Sequence[int]) -> "Content":
        """Makes these ranges, given as starts and ends, unknown because they are redacted."""
        for start, end in ((start, min(end, self.size)) for start, end in zip(edges[::2], edges[1::2], strict=False)):
            if start < end:
                self.put(start, Content(end - start))
        if edges:
            pairs = sorted(zip(edges[::2], edges[1::2], strict=False))
            self._removed = [(start, min(end, self.size)) for start, end in pairs if start < min(end, self.size)]
        return self

    def removed(self, start: int = 0, end: int | None = None) -> list[Range]:
        """Those of the unknown ranges that are redacted."""
        end, found = self.size if end is None else end, list[Range]()
        for index in range(bisect_right(self._removed, start, key=lambda each: each[1]), len(self._removed)):
            if (own := self._removed[index])[0] >= end:
                break
            found.append((max(own[0], start), min(own[1], end)))
        return found

    def _within(self, start: int, end: int) -> Iterator[_Piece]:
        for index in range(bisect_right(self._pieces, start, key=_end), len(self._pieces)):
            if self._pieces[index].start >= end or start >= end:
                return
            yield self._pieces[index]

    def slice(self, start: int = 0, end: int | None = None) -> "Content":
        """A copy of a range. What lies past the end is unknown."""
        endless, end = self.endless and end is None, self.size if end is None else end
        part = Content(end - start)
        part.endless = endless
        part._pieces = [piece.cut(start, end, -start) for piece in self._within(start, end)]
        if self._removed:
            part._removed = [(a - start, b - start) for a, b in self.removed(start, end)]
        return part

    def _put_removed(self, start: int, end: int, ranges: Sequence[Range]) -> None:
        own = self._removed = self._removed if isinstance(self._removed, list) else []
        first, last = (
            bisect_right(own, start, key=lambda each: each[1]),
            bisect_left(own, end, key=lambda each: each[0]),
        )
        before = [(a, start) for a, _ in own[first : min(first + 1, last)] if a < start]
        after = [(end, b) for _, b in own[max(last - 1, first) : last] if b > end]
        own[first:last] = [*before, *((a + start, b + start) for a, b in ranges), *after]

    def put(self, offset: int, content: "Content") -> None:
        """Replaces a range, with the new content's unknown bytes too."""
        if not content.size:
            return
        end = offset + content.size
        if content._removed or (self._removed and offset < self._removed[-1][1]):
            self._put_removed(offset, end, content._removed)
        if offset >= self.size:
            self._pieces += [_Piece(a + offset, b + offset, source, at) for a, b, source, at in content._pieces]
            self.size = end
            return
        first = bisect_right(self._pieces, offset, key=_end)
        old = list(self._within(offset, end))
        new = [piece.cut(0, content.size, offset) for piece in content._pieces]
        if old and old[0].start < offset:
            new.insert(0, old[0].cut(0, offset))
        if old and old[-1].end > end:
            new.append(old[-1].cut(end, old[-1].end))
        self._pieces[first : first + len(old)] = new
        self.size = max(self.size, end)

    def fill(self, offset: int, content: "Content") -> None:
        """Takes from `content` only what is unknown here."""
        self.size = max(self.size, offset + content.size)
        for start, end in self.unknown(offset, offset + content.size):
            self.put(start, content.slice(start - offset, end - offset))

    def resize(self, size: int) -> None:
        """As truncate does: new bytes are zeros."""
        was_endless, self.endless = self.endless, False
        if size >= self.size:
            self.put(self.size, Content(size - self.size) if was_endless else Content.zeros(size - self.size))
        else:
            self._pieces, self._removed, self.size = self.slice(0, size)._pieces, self.removed(0, size), size

    def known(self, start: int = 0, end: int | None = None) -> list[Range]:
        end = self.size if end is None else min(end, self.size)
        ranges: list[Range] = []
        for piece in self._within(start, end):
            first = ranges.pop()[0] if ranges and ranges[-1][1] == piece.start else max(piece.start, start)
            ranges.append((first, min(piece.end, end)))
        return ranges

    def unknown(self, start: int = 0, end: int | None = None) -> list[Range]:
        end = self.size if end is None else min(end, self.size)
        edges = [start, *(edge for known in self.known(start, end) for edge in known), end]
        return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]

    @property
    def complete(self) -> bool:
        if self.endless:
            return False
        return (len(self._pieces) == 1 and self._pieces[0][:2] == (0, self.size)) or not self.unknown()

    @property
    def in_memory(self) -> bool:
        """Whether all of it is known, and held as plain bytes."""
        return self.complete and all(isinstance(piece.source, bytes) for piece in self._pieces)

    @property
    def piece_count(self) -> int:
        return len(self._pieces)

    @property
    def blob(self) -> Blob | None:
        """The stored content, if this is exactly that."""
        source = self._pieces[0].source if len(self._pieces) == 1 else None
        whole = isinstance(source, Blob) and self._pieces[0] == (0, self.size, source, 0) and source.size == self.size
        return source if whole and isinstance(source, Blob) else None

    def blocks(self, start: int = 0, end: int | None = None, zeros: bool = True) -> Iterator[tuple[int, bytes]]:
        """The known bytes with their offsets, a few megabytes at a time. Holes can be left out."""
        end = self.size if end is None else end
        for piece in self._within(start, end):
            if zeros or piece.source is not None:
                for at in range(max(piece.start, start), min(piece.end, end), _STEP):
                    yield at, piece.cut(at, min(at + _STEP, end)).read()

    def lack(self, start: int = 0, end: int | None = None) -> str:
        """Why bytes of this range are missing."""
        removed, lacking = (sum(b - a for a, b in each(start, end)) for each in (self.removed, self.unknown))
        return "unknown" if not removed else "redacted" if removed == lacking else "unknown or redacted"

    def require(self, start: int = 0, end: int | None = None) -> None:
        if unknown := self.unknown(start, end):
            more = f" and {len(unknown) - 1:,} more ranges" if len(unknown) > 1 else ""
            state = self.lack(start, end)
            raise NotKnown(f"bytes {unknown[0][0]:,} to {unknown[0][1] - 1:,}{more} of {self.size:,} are {state}")
        if self.endless and (end is None or end > self.size):
            raise NotKnown(f"the size is unknown, and so is any byte from {self.size:,} on")

    def read(self, start: int = 0, end: int | None = None) -> bytes:
        """Raises NotKnown if any of the bytes is unknown."""
        if self.endless:
            self.require(start, end)
        end = self.size if end is None else min(end, self.size)
        pieces = [piece.cut(start, end) for piece in self._within(start, end)]
        if sum(piece.end - piece.start for piece in pieces) < end - start:
            self.require(start, end)
        if end - start > MAX_WHOLE_BYTES:
            raise Error(f"{end - start:,} bytes are too many to read at once; ask for a range")
        return b"".join([piece.read() for piece in pieces])

    def head(self, limit: int | None = None) -> bytes:
        """The bytes before the first unknown one, up to `limit`."""
        if len(self._pieces) == 1 and self._pieces[0].start == 0 and limit is None:
            return self._pieces[0].read()
        unknown = self.unknown(0, limit)
        return self.read(0, unknown[0][0] if unknown else min(self.size, self.size if limit is None else limit))

    def contradicts(self, offset: int, other: "Content") -> int | None:
        """The first offset where both know a byte and disagree, with `other` laid at `offset`."""
        if offset == 0 and self.blob and other.blob and self.blob.keys == other.blob.keys:
            return None
        for ours in self._within(offset, offset + other.size):
            start, end = max(ours.start, offset), min(ours.end, offset + other.size)
            # Two holes agree, however large they are.
            for at, block in other.blocks(start - offset, end - offset, zeros=ours.source is not None):
                difference = first_difference(ours.cut(offset + at, offset + at + len(block)).read(), block)
                if difference is not None:
                    return offset + at + difference
        return None

    def sha256(self) -> str | None:
        """None unless every byte is known, and for a content so large that it must be mostly holes."""
        if not self.complete or self.size > MAX_WHOLE_BYTES:
            return None
        digest = hashlib.sha256()
        for _, block in self.blocks():
            digest.update(block)
        return digest.hexdigest()
