"""Bytes that are put together from copies which may overlap, be cut short, or disagree."""

from collections.abc import Iterator

from c2sr.model.content import first_difference


def runs(marks: bytearray, mark: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The ranges in which `marks`, which are 0 or 1, have that one."""
    while (start := marks.find(mark, start, end)) >= 0:
        stop = marks.find(1 - mark, start, end)
        yield start, (start := end if stop < 0 else stop)


class Canvas:
    def __init__(self) -> None:
        self.data, self.known = bytearray(), bytearray()
        self.covered = bytearray()  # by a copy, even if that was cut short

    def differs(self, start: int, data: bytes) -> int | None:
        """The first place where it knows another byte."""
        for first, end in runs(self.known, 1, start, start + len(data)):
            if (at := first_difference(bytes(self.data[first:end]), data[first - start : end - start])) is not None:
                return first + at
        return None

    def put(self, start: int, size: int, data: bytes) -> list[tuple[int, int]]:
        """What is known already stays. Returns the ranges that no earlier copy covered."""
        if (more := start + size - len(self.data)) > 0:
            for each in (self.data, self.known, self.covered):
                each += bytes(more)
        for first, end in runs(self.known, 0, start, start + len(data)):
            self.data[first:end], self.known[first:end] = data[first - start : end - start], b"\1" * (end - first)
        new = list(runs(self.covered, 0, start, start + size))
        for first, end in new:
            self.covered[first:end] = b"\1" * (end - first)
        return new

    def head(self, start: int, end: int) -> bytes:
        """Up to the first unknown byte."""
        hole = self.known.find(0, start, end)
        return bytes(self.data[start : end if hole < 0 else hole])
