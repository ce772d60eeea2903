"""The kinds of finding, and their words."""

from c2sr.model.entities import Event
from c2sr.reconstruct.ledgers import Difference
from c2sr.reconstruct.results import Finding
from c2sr.text import printable

UNKNOWN_BYTES = "unknown-bytes"
NOT_REPRODUCED = "not-reproduced"
UNCONFIRMED = "unconfirmed"

UNRECORDED_ACCESS = "unrecorded-access"
UNRECORDED_REQUEST = "unrecorded-request"
BY_SHAPE = "by-shape"
TLS = "tls"
OTHER_BYTES = "other-bytes"
OTHER_CHANGE = "other-change"
OTHER_PROGRAM = "other-program"
MISSING = "missing"
REORDERED = "reordered"
TOO_EARLY = "too-early"
AMBIGUOUS_SKIP = "ambiguous-skip"
GAP = "gap"
FREE_RUNNING = "free-running"
BORROWED = "borrowed"
NO_SEND = "no-send"
ALTERED = "altered"
TOUCHED = "touched"

SKIPPED = "skipped"
ADDED = "added"
REPEATED = "repeated"
SUPPLIED = "supplied"
TEMPORARY_NAME = "temporary-name"
MADE_UP = "made-up"
CONCURRENT = "concurrent"
LEVEL = "level"
BY_HAND = "by-hand"
DISPLACED = "displaced"

NOTES = frozenset({SKIPPED, ADDED, REPEATED, SUPPLIED, TEMPORARY_NAME, MADE_UP, CONCURRENT, LEVEL, BY_HAND, DISPLACED})
BY_BYTES = frozenset({UNRECORDED_REQUEST, BY_SHAPE, OTHER_BYTES, OTHER_CHANGE, OTHER_PROGRAM})  # what TPA might mend
FOREIGN = frozenset(
    {UNRECORDED_ACCESS, UNRECORDED_REQUEST, BY_SHAPE, TLS, OTHER_BYTES, UNCONFIRMED, BORROWED}
)  # for Condition 2
_QUOTED_CHARACTERS = 32


def quoted(data: bytes) -> str:
    return f'"{printable(data, _QUOTED_CHARACTERS)}"'


def differing(kind: str, subject: str, resource: str, event: Event, difference: Difference) -> Finding:
    """`subject` is such as "the request to tcp:127.0.0.1:80"."""
    expected = f"has {quoted(difference.expected)}" if difference.expected else "has nothing more"
    message = (
        f"{subject} differs at byte {difference.offset:,}: {quoted(difference.actual)} where the recording {expected}"
    )
    recorded = difference.event.id if difference.event else None
    excerpts = difference.expected, difference.actual, difference.before
    return Finding(kind, message, resource, recorded, event.id, difference.offset, *excerpts)
