"""Pieces of a file that are made one connection after another, and have to be written in the order of time."""

import os
import tempfile
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from c2sr.trace.frames import Progress

_PROGRESS_STEP = 1024


class Spool:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._times, self._events, self._ends = file, array("q"), array("Q"), array("q", [0])

    def __len__(self) -> int:
        return len(self._times)

    def add(self, time: int, event: int, piece: bytes) -> None:
        """Pieces with the same time and event stay in their order."""
        self._times.append(time)
        self._events.append(event)
        self._ends.append(self._ends[-1] + self._file.write(piece))

    def in_order(self, progress: Progress) -> Iterator[bytes]:
        self._file.flush()
        for done, at in enumerate(np.lexsort((self._events, self._times)).data):
            if done % _PROGRESS_STEP == 0:
                progress(done / len(self))
            yield os.pread(self._file.fileno(), self._ends[at + 1] - self._ends[at], self._ends[at])


@contextmanager
def spool_in(folder: str) -> Iterator[Spool]:
    """Beside the output, since it is as large and as secret. It has no name."""
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Spool(file)
