"""Finds the frames of a trace that may be damaged anywhere.

Each frame is followed by its link, so the next one can be checked whatever happened further up.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from c2sr.trace import format
from c2sr.trace.format import FILE_HEAD, FRAME_HEAD, HASH_BYTES, Frame
from c2sr.trace.frames import Progress, check_head

MAX_RUNS = 2000
_MAX_FALSE_STARTS = 100_000
_WINDOW_BYTES = 256 << 10
# A head of a known kind with sizes that may be, then a chunk's key or not, then zstd's magic number.
_START = re.compile(rb"[\x01-\x04]\0\0\0.{7}[\0-\2].{3}[\0-\2](?:.{32})??\x28\xb5\x2f\xfd", re.DOTALL)
_START_BYTES = FRAME_HEAD.size + HASH_BYTES + 4


class Head(NamedTuple):
    at: int
    kind: int
    number: int
    stored: int
    size: int

    @property
    def end(self) -> int:
        return self.at + FRAME_HEAD.size + self.stored + HASH_BYTES


class State(Enum):
    INTACT = auto()
    CHANGED = auto()
    UNCHECKED = auto()  # the link that it follows from is not at hand


@dataclass
class Run:
    """Frames with consecutive numbers, each chained to the last. One that is not intact is a single frame."""

    first: Head
    last: Head
    state: State = State.INTACT

    @property
    def length(self) -> int:
        return self.last.number - self.first.number + 1


class Survey:
    """`runs` are in the order of the file. What lies between them is no frame; from `end` on, it gave up."""

    def __init__(self, fd: int, name: str, progress: Progress) -> None:
        self._fd, self._progress = fd, progress
        self.end = self.size = os.fstat(fd).st_size
        self._false_starts, self._spare_bytes = 0, 2 * self.size + format.MAX_FRAME_BYTES
        self.runs: list[Run] = []
        self.head_changed = False
        self.origin = self._find_origin(name)
        self._scan()

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._fd, max(0, min(size, self.size - offset)), offset)

    def head(self, at: int) -> Head:
        return Head(at, *FRAME_HEAD.unpack(self.read(at, FRAME_HEAD.size).ljust(FRAME_HEAD.size, b"\0")))

    def body(self, head: Head) -> bytes:
        return self.read(head.at + FRAME_HEAD.size, head.stored)

    def link_before(self, at: int) -> bytes:
        return self.origin if at < FILE_HEAD.size + HASH_BYTES else self.read(at - HASH_BYTES, HASH_BYTES)

    def heads(self, run: Run) -> Iterator[Head]:
        at = run.first.at
        while at < run.last.at:
            yield (head := self.head(at))
            at = head.end
        yield run.last

    def fits(self, head: Head) -> bool:
        return max(head.stored, head.size) <= format.MAX_FRAME_BYTES and head.end <= self.size

    def link(self, head: Head, earlier: bytes) -> bytes:
        digest = hashlib.sha256(earlier + FRAME_HEAD.pack(*head[1:]))
        digest.update(self.body(head))
        return digest.digest()

    def follows(self, head: Head, earlier: bytes) -> bool:
        return self.fits(head) and self.link(head, earlier) == self.link_before(head.end)

    def starts_frame(self, at: int) -> bool:
        return bool(_START.match(self.read(at, _START_BYTES)))

    def _find_origin(self, name: str) -> bytes:
        """A file whose first frame follows from a trace's head is a trace, whatever its own head now says."""
        found = self.read(0, FILE_HEAD.size)
        for proper in (FILE_HEAD.pack(format.MAGIC, version) for version in range(1, format.VERSION + 1)):
            origin = hashlib.sha256(proper).digest()
            self.head_changed = found != proper and self.follows(self.head(FILE_HEAD.size), origin)
            if self.head_changed:
                return origin
        check_head(found, name)
        return hashlib.sha256(found).digest()

    def _scan(self) -> None:
        at, links = FILE_HEAD.size, [self.origin]
        while at < self.size:
            self._progress(at / self.size)
            head = self.head(at)
            found = self._identify(head, links) or self._search(at + 1, links)
            if found is None:
                return
            run = self.runs[-1] if self.runs else None
            if run and self._continues(run, found):
                run.last = found.last
            elif len(self.runs) < MAX_RUNS:
                self.runs.append(found)
            else:
                self.end = found.first.at
                return
            if len(self.runs) == 1 and found.last.kind == Frame.SEAL and self.runs[0].first.number == 0:
                return  # whatever follows is no part of this trace
            stored_link = self.link_before(at := found.last.end)
            # If the damage is in the link itself, the next frame follows from what the link should be.
            links = [stored_link] if found.state == State.INTACT else [stored_link, self.link(found.last, links[0])]

    @staticmethod
    def _continues(run: Run, found: Run) -> bool:
        adjacent = (found.first.at, found.first.number) == (run.last.end, run.last.number + 1)
        return adjacent and run.state == found.state == State.INTACT and run.last.kind != Frame.SEAL

    def _identify(self, head: Head, links: list[bytes]) -> Run | None:
        """What stands where a frame should start."""
        if any(self.follows(head, link) for link in links):
            return Run(head, head)
        expected = self.runs[-1].last.number + 1 & 0xFFFFFFFF if self.runs else 0
        to_the_end = max(0, self.size - head.at - FRAME_HEAD.size - HASH_BYTES)
        for mended in (head._replace(number=expected), head._replace(stored=to_the_end)):
            if mended != head and self._worth_hashing(mended) and self.follows(mended, links[0]):
                return Run(mended, mended, State.CHANGED)
        if not self.fits(head) or not head.stored:
            return None
        ends_well = head.end == self.size or self.starts_frame(head.end)
        return Run(head, head, State.UNCHECKED) if ends_well else None

    def _worth_hashing(self, head: Head) -> bool:
        """Guesses may overlap, so without a limit a file could be made to cost the square of its size."""
        if not self.fits(head) or head.stored > self._spare_bytes:
            return False
        self._spare_bytes -= head.stored
        return True

    def _search(self, start: int, links: list[bytes]) -> Run | None:
        for window in range(start, self.size, _WINDOW_BYTES):
            self._progress(window / self.size)
            data, position = self.read(window, _WINDOW_BYTES + _START_BYTES), 0
            while (match := _START.search(data, position)) and match.start() < _WINDOW_BYTES:
                head, position = self.head(window + match.start()), match.start() + 1
                earlier = (self.link_before(head.at), links[0])
                if any(self._worth_hashing(head) and self.follows(head, link) for link in earlier):
                    return Run(head, head)
                if self.fits(head) and (head.end == self.size or self.starts_frame(head.end)):
                    return Run(head, head, State.UNCHECKED)
                self._false_starts += 1
                if self._false_starts > _MAX_FALSE_STARTS:
                    self.end = head.at
                    return None
        return None
