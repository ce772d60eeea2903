"""An opened trace with what is worked out from it, each part when it is first needed."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from c2sr.model.builder import build
from c2sr.model.model import Model
from c2sr.trace import reader

if TYPE_CHECKING:
    from c2sr.case.case import Case
    from c2sr.index.columns import IndexColumns
    from c2sr.index.index import Index
    from c2sr.index.library import Library
    from c2sr.index.traffic import Traffic

Path = str | os.PathLike[str]
Direction = Literal["sent", "received"]
Caveats = Callable[[str], None] | None  # is told what could not be read. Without one, that is a warning
Stages = Callable[[str], None] | None  # is told what is being done, again and again, and may raise Cancelled
Texts = Sequence[str | bytes] | str | bytes
_SMALL_RECORDS, _LARGE_RECORDS = 20_000, 500_000  # the whole model takes about 2 kB for each
_ROWS_PER_QUESTION = 100  # that the index's loop makes in the time that the model takes for one event


def listed(paths: Sequence[Path] | Path) -> Sequence[Path]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def quiet(_: str) -> None:
    pass


class Opened:
    def __init__(self, path: Path) -> None:
        self._trace = reader.Trace.open(path, lazy=True)
        self._spent = 0  # on passes, in the model's events

    @cached_property
    def _model(self) -> Model:
        self._trace.require_loadable()
        return build(self._trace)

    @cached_property
    def _index(self) -> "Index":
        from c2sr.index.index import Index

        return Index(self._trace)

    @cached_property
    def _columns(self) -> "IndexColumns":
        from c2sr.index.columns import IndexColumns

        return IndexColumns(self._index)

    @cached_property
    def _library(self) -> "Library":
        from c2sr.index.library import Library
        from c2sr.index.order import Order
        from c2sr.index.skeleton import Skeleton

        model = Skeleton(self._index)
        return Library(model, Order(model.index))

    @cached_property
    def _traffic(self) -> "Traffic":
        from c2sr.index.traffic import Traffic

        return Traffic(self._library)

    @property
    def flaw(self) -> str | None:
        """Why the trace is not complete. None if it is sealed and whole."""
        is_indexed = "_index" in vars(self) or self._trace.records > _LARGE_RECORDS  # then it is mostly in the cache
        return (self._index.flaw if is_indexed else self._trace.flaw) or None

    def _prefers_model(self) -> bool:
        """A pass of the index answers one question. The whole model costs more, and answers all."""
        if "_model" in vars(self) or (self._trace.loadable and self._trace.records <= _SMALL_RECORDS):
            return True
        self._spent += 2 * (self._index.tables.asked + len(self._index) // _ROWS_PER_QUESTION)
        return self._trace.loadable and self._trace.records <= min(self._spent, _LARGE_RECORDS)

    @cached_property
    def case(self) -> "Case":
        """The analyst's notes and attempts. It is made on the disk at its first change."""
        from c2sr.case.case import Case

        return Case(self._trace, lambda: self._library)
