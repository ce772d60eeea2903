"""Changes an input so that a program is likely to take it all the same, and tells how two outputs differ."""

import string
from difflib import SequenceMatcher

import numpy as np
from numpy.typing import NDArray

from c2sr.lineage.spans import Spans, numbers, runs
from c2sr.model.content import first_difference

_CLASSES = ("123456789", "abcdef", "ABCDEF", string.ascii_lowercase[6:], string.ascii_uppercase[6:])
_TEXT_SHARE = 0.95
_MAX_LINES = 5000
_PATTERN, _PATTERNS, _SHORTEST_PATTERN, _AGREEMENT = 48, 8, 16, 0.9


def _successors() -> NDArray[np.uint8]:
    """For each of four steps, what each byte of a text becomes."""
    table = np.tile(np.arange(256, dtype=np.uint8), (4, 1))
    for step in range(4):
        table[step, ord("0")] = ord("1") + step
        for members in _CLASSES:
            own = np.frombuffer(members.encode(), np.uint8)
            table[step, own] = np.roll(own, -step - 1)
    return table


def changed(data: bytes, variant: int) -> bytes:
    """In text, digits stay digits and letters letters, and the rest stays. Variants 0 and 1 differ throughout."""
    own = np.frombuffer(data, np.uint8)
    steps = (np.random.default_rng(0).integers(0, 2, len(own), np.uint8) + np.uint8(2 * variant)).astype(np.uint8)
    controls = np.count_nonzero((own < 0x20) & ~np.isin(own, list(b"\t\n\r")))
    is_text = len(data.decode("utf-8", "ignore").encode()) - controls >= _TEXT_SHARE * len(own)
    return bytes((_successors()[steps, own] if is_text else own ^ (steps + np.uint8(1))).data)


def unequal(one: bytes, other: bytes) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = np.frombuffer(one, np.uint8) != np.frombuffer(other, np.uint8)
    return found


def _middle(old: bytes, new: bytes) -> tuple[int, int]:
    """Where the old differs, from its start and from its end. An insertion counts as the byte beside it."""
    shortest = min(len(old), len(new))
    start = shortest if (at := first_difference(old, new)) is None else at
    same = shortest if (at := first_difference(old[::-1], new[::-1])) is None else at
    start = min(start, max(len(old) - 1, 0))
    return start, min(max(len(old) - min(same, shortest - start), start + 1), len(old))


def difference(old: bytes, new: bytes) -> Spans:
    """In the old. What has merely moved does not count, as far as whole lines tell."""
    if len(old) == len(new):
        return runs(unequal(old, new))
    ours, theirs = old.splitlines(True), new.splitlines(True)
    if max(len(ours), len(theirs)) > _MAX_LINES:
        return Spans.of(*_middle(old, new)).merged()
    starts, found = numbers([0, *np.cumsum([len(line) for line in ours])]), list[Spans]()
    for kind, a, end_a, b, end_b in SequenceMatcher(None, ours, theirs).get_opcodes():
        if kind != "equal" and end_a > a:
            found.append(Spans.of(*_middle(b"".join(ours[a:end_a]), b"".join(theirs[b:end_b]))).shifted(starts[a]))
    return Spans.joined(found).merged()


def scattered(old: bytes, new: bytes) -> bytes:
    """The old, with half of the new's bytes, chosen at random."""
    is_new = np.random.default_rng(1).integers(0, 2, len(old), np.bool_)
    return np.where(is_new, np.frombuffer(new, np.uint8), np.frombuffer(old, np.uint8)).tobytes()


def shift_between(cause: NDArray[np.bool_], effect: NDArray[np.bool_]) -> int | None:
    """If the changes in an output repeat the pattern of those in an input, so many bytes further on."""
    at = np.flatnonzero(effect)
    if len(at) < _SHORTEST_PATTERN // 2:
        return None
    first, last, pattern = int(at[0]), int(at[-1]) + 1, cause.tobytes()
    for start in range(first, last, max((last - first) // _PATTERNS, 1)):
        window = effect[start : min(start + _PATTERN, last)].tobytes()
        if len(window) < _SHORTEST_PATTERN or (found := pattern.find(window)) < 0:
            continue
        shift = start - found
        if first - shift >= 0 and last - shift <= len(cause):
            under = cause[first - shift : last - shift]
            if not (effect[first:last] & ~under).any() and len(at) >= _AGREEMENT * np.count_nonzero(under):
                return shift
    return None
