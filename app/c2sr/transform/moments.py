"""Ranges of time as the analyst gives them."""

import datetime
import re
from collections.abc import Sequence

import numpy as np

from c2sr.errors import Error
from c2sr.index.columns import Mask
from c2sr.index.skeleton import Skeleton
from c2sr.transform.values import Moment

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_FORMS = "an event's id, a time such as 2026-03-01T12:00:00Z, or seconds from the start such as +2.5"


def parse_range(text: str) -> tuple[Moment, Moment]:
    first, dots, last = text.partition("..")
    if not (dots and first and last):
        raise Error(f"{text} is no range: write FIRST..LAST, where each is {_FORMS}")
    return first, last


def _time(model: Skeleton, text: str) -> int:
    if re.fullmatch(r"\+[0-9]{1,9}(\.[0-9]{1,9})?s?", text):
        return model.header.started + round(float(text.rstrip("s")) * 1e9)
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        raise Error(f"{text} is not {_FORMS}") from None
    if moment.tzinfo is None:
        raise Error(f"{text} has no time zone: end it in Z for UTC, or in an offset such as +01:00")
    return min(max((moment - _EPOCH) // datetime.timedelta(microseconds=1) * 1000, 0), (1 << 63) - 1)


def rows_within(model: Skeleton, ranges: Sequence[tuple[Moment, Moment]]) -> Mask:
    """Both ends are taken in. Raises Error if a range has no event."""
    found, columns = np.zeros(len(model.events), np.bool_), model.columns
    for first, last in ranges:
        own = np.ones(len(found), np.bool_)
        for moment, test in ((first, np.greater_equal), (last, np.less_equal)):
            is_id = isinstance(moment, int) or re.fullmatch("[0-9]{1,18}", moment)
            limit = np.int64(min(max(int(moment), 0), 1 << 62) if is_id else _time(model, str(moment)))
            own &= test(columns.id if is_id else columns.time, limit)
        if not own.any():
            raise Error(f"the trace has no event from {first} to {last}")
        found |= own
    return found
