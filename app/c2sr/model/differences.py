"""How two versions of a file differ. A byte that either does not know is called neither equal nor different."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import Match, SequenceMatcher
from itertools import accumulate
from typing import Literal

import numpy as np

from c2sr.model.content import Content
from c2sr.text import count, decode
from c2sr.trace.frames import Progress

MAX_TEXT_BYTES = 4 << 20
MAX_TEXT_LINES = 200_000
MAX_COMPARED_BYTES = 1 << 30
MAX_RANGES = 10_000
_MATCHING_STEPS = 5_000_000
_CONTEXT = 3
_HEX_ROWS = 8
_SNIFFED_CHARACTERS = 512
_STEP = 1 << 20


@dataclass(frozen=True)
class Change:
    """Bytes are compared at the same offset. Those beyond the shorter version's end are added or removed."""

    kind: Literal["changed", "added", "removed", "unknown", "redacted", "not compared"]
    start: int
    end: int

    def __str__(self) -> str:
        where = f"byte {self.start:,}" if self.end == self.start + 1 else f"bytes {self.start:,}–{self.end - 1:,}"
        why = dict.fromkeys(("unknown", "redacted"), " in at least one version")
        why["not compared"] = ", since a limit was reached"
        return f"{where} {self.kind}{why.get(self.kind, '')}"


@dataclass(frozen=True)
class Difference:
    same: bool | None  # None if nothing that was compared differs, but not all could be
    ranges: list[Change]
    lines: list[str] | None  # a unified diff, if both are text and wholly known

    def summary(self) -> str:
        if self.same:
            return "the same bytes"
        if self.lines:
            signs = Counter(line[0] for line in self.lines)
            return f"{count(signs['+'], 'line')} added, {signs['-']:,} removed"
        totals: Counter[str] = Counter()
        for change in self.ranges:
            totals[change.kind] += change.end - change.start
        return ", ".join(f"{count(size, 'byte')} {kind}" for kind, size in totals.items()) or "an end is unknown"


def looks_binary(data: bytes) -> bool:
    text = decode(data[: 4 * _SNIFFED_CHARACTERS])[:_SNIFFED_CHARACTERS]
    return 10 * sum(not c.isprintable() and c not in "\n\r\t\x1b" for c in text) > len(text)


class _Matcher(SequenceMatcher[bytes]):
    """difflib can take cubic time. Once its steps are used up, this one finds no more lines in common."""

    def __init__(self, old: list[bytes], new: list[bytes], progress: Progress) -> None:
        super().__init__(None, old, new)
        counts = Counter(new)
        # In 200 lines or more, difflib passes over any line that makes up more than a hundredth.
        common = len(new) // 100 + 1 if len(new) >= 200 else len(new)
        self._costs = [0, *accumulate(1 + (counts[line] if counts[line] <= common else 0) for line in old)]
        self._steps, self._progress = _MATCHING_STEPS, progress

    def find_longest_match(self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None) -> Match:
        self._progress(0)
        if (cost := self._costs[-1 if ahi is None else ahi] - self._costs[alo]) > self._steps:
            return Match(alo, blo, 0)
        self._steps -= cost
        return super().find_longest_match(alo, ahi, blo, bhi)


def _common_start(content: Content, end: int, progress: Progress) -> tuple[int, int]:
    """The bytes and lines to pass over, where all before `end` is the same in both. So a long log can be compared."""
    near = max(end - _STEP, 0)
    before, *kept = content.read(near, end).rsplit(b"\n", _CONTEXT + 1)
    start, lines = near + len(before) + 1 if len(kept) > _CONTEXT else 0, 0
    for at, block in content.blocks(0, start):
        progress(at / start)
        lines += block.count(b"\n")
    return start, lines


def _lines(content: Content, start: int) -> list[bytes] | None:
    if content.size - start > MAX_TEXT_BYTES:
        return None
    data = content.read(start)
    if b"\0" in data or data.count(b"\n") > MAX_TEXT_LINES or looks_binary(data):
        return None
    *whole, rest = data.split(b"\n")
    return [line + b"\n" for line in whole] + [rest] * bool(rest)


def _shared(old: list[bytes], new: list[bytes]) -> int:
    return next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _signed(sign: str, lines: list[bytes]) -> Iterator[str]:
    for line in lines:
        yield sign + decode(line.removesuffix(b"\n"))
        if not line.endswith(b"\n"):
            yield "\\ No newline at end of file"


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _unified(old: list[bytes], new: list[bytes], passed: int, progress: Progress) -> Iterator[str]:
    head = _shared(old, new)
    skipped, tail = max(head - _CONTEXT, 0), max(_shared(old[head:][::-1], new[head:][::-1]) - _CONTEXT, 0)
    old, new = old[skipped : len(old) - tail], new[skipped : len(new) - tail]
    skipped += passed
    for hunk in _Matcher(old, new, progress).get_grouped_opcodes(_CONTEXT):
        first, last = hunk[0], hunk[-1]
        yield f"@@ -{_span(skipped + first[1], skipped + last[2])} +{_span(skipped + first[3], skipped + last[4])} @@"
        for tag, a, b, c, d in hunk:
            yield from _signed(" " if tag == "equal" else "-", old[a:b])
            yield from _signed("+", [] if tag == "equal" else new[c:d])


def _lacking(old: Content, new: Content, at: int, end: int) -> Iterator[Change]:
    for first, last in sorted([*old.removed(at, end), *new.removed(at, end)]):
        yield from [Change("unknown", at, first)] * (at < first)
        yield from [Change("redacted", max(at, first), last)] * (at < last)
        at = max(at, last)
    yield from [Change("unknown", at, end)] * (at < end)


def _changes(old: Content, new: Content, size: int, progress: Progress) -> Iterator[Change]:
    at = compared = 0
    for start, end in (both for known in old.known(0, size) for both in new.known(*known)):
        if at < start:
            yield from _lacking(old, new, at, start)
        for at in range(start, end, _STEP):
            progress(at / size)
            if compared >= MAX_COMPARED_BYTES:
                yield Change("not compared", at, size)
                return
            one, other = (content.read(at, min(at + _STEP, end)) for content in (old, new))
            compared += len(one)
            if one != other:
                differs = np.frombuffer(one, np.uint8) != np.frombuffer(other, np.uint8)
                edges = np.flatnonzero(np.diff(differs, prepend=False, append=False))
                yield from (Change("changed", at + int(a), at + int(b)) for a, b in edges.reshape(-1, 2))
        at = end
    if at < size:
        yield from _lacking(old, new, at, size)


def compare(old: Content, new: Content, progress: Progress = lambda _: None) -> Difference:
    size = min(old.size, new.size)
    ranges: list[Change] = []
    for change in _changes(old, new, size, progress):
        if ranges and (ranges[-1].kind, ranges[-1].end) == (change.kind, change.start):
            change = Change(change.kind, ranges.pop().start, change.end)
        if len(ranges) == MAX_RANGES:
            ranges.append(Change("not compared", change.start, size))
            break
        ranges.append(change)
    if old.size != new.size:
        is_open = (old if new.size > size else new).endless
        end = max(old.size, new.size)
        ranges.append(Change("unknown" if is_open else "added" if new.size > size else "removed", size, end))
    differs = any(change.kind in ("changed", "added", "removed") for change in ranges)
    lines = None
    if old.complete and new.complete and not looks_binary(old.head(_STEP)):
        start, passed = _common_start(old, ranges[0].start if ranges else size, progress)
        before, after = _lines(old, start), _lines(new, start)
        lines = None if before is None or after is None else list(_unified(before, after, passed, progress))
    return Difference(False if differs else None if ranges or old.endless or new.endless else True, ranges, lines)


def _hex(content: Content, start: int, end: int) -> str:
    digits = ["??"] * (end - start)
    for first, last in content.removed(start, end):
        digits[first - start : last - start] = ["××"] * (last - first)
    for at, block in content.blocks(start, end):
        digits[at - start : at - start + len(block)] = block.hex(" ").split()
    return " ".join(digits)


def hex_rows(old: Content, new: Content, ranges: list[Change], width: int) -> Iterator[str]:
    """In the manner of a unified diff, with the first bytes of each range."""
    for change in ranges:
        yield f"@@ {change} @@"
        end = min(change.end, change.start + _HEX_ROWS * width)
        sides = {"changed": [("-", old), ("+", new)], "removed": [("-", old)], "added": [("+", new)]}
        for sign, content in sides.get(change.kind, []):
            for at in range(change.start, end, width):
                yield f"{sign}{at:08x}  {_hex(content, at, min(at + width, end))}"
        if end < change.end and change.kind in sides:
            yield f"\\ and {count(change.end - end, 'more byte')}"
