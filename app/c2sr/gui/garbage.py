"""Keeps Python's collector from holding the window up.

A full collection looks at every object while no other thread runs, and a whole model has millions. So what will stay
is put out of its sight, until the trace is closed.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = 20_000, 1, 4


def tune() -> None:
    gc.set_threshold(*_THRESHOLDS)


def keep_all() -> None:
    gc.freeze()


@contextmanager
def paused() -> Iterator[None]:
    """For work that makes only objects which will stay."""
    gc.disable()
    try:
        yield
        keep_all()
    finally:
        gc.enable()


def let_go() -> None:
    gc.unfreeze()
    gc.collect()
