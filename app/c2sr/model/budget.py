"""Keeps the model's work in proportion to the size of its trace.

A few forged calls can ask for any amount: a file that is appended to itself doubles each time.
"""

import math

from c2sr.errors import Error

_FREE, _PER_BYTE = 100_000_000, 10_000


class Cost:
    """In about a byte of memory or ten nanoseconds."""

    NAME = 700
    PIECE = 200
    DESCRIPTOR = 50
    LINK_BYTE = 30
    COMPARED_KILOBYTE = 16


class Budget:
    def __init__(self, file_size: float = math.inf) -> None:
        """A running attempt has no size yet, but it has limits of its own."""
        self.file_size, self._left = file_size, _FREE + _PER_BYTE * file_size

    def spend(self, cost: int, on: str) -> None:
        self._left -= cost
        if self._left < 0:
            raise Error(f"the trace asks for more {on} than the limit for a file of its size allows")
