"""What came of a slice or a redaction, for the command line and the window alike. None of it is escaped."""

from collections.abc import Iterator

from c2sr.text import byte_count, count
from c2sr.transform.values import Derivation, Hit


def _share(part: int, whole: int) -> str:
    share = 100 * part / max(whole, 1)
    return f"{share:.1f}%" if share >= 1 else f"{share:.2g}%"


def lines(made: Derivation) -> Iterator[str]:
    yield f"{made.path}: {made.detail}"
    events = f"{made.events:,} of {count(made.parent_events, 'event')} ({_share(made.events, made.parent_events)})"
    yield f"Kept {events} in {byte_count(made.bytes)} ({_share(made.bytes, made.parent_bytes)} of the file)"
    if made.searched_bytes:
        kept = f"; {count(made.kept_hits, 'hit')} kept on request" * bool(made.kept_hits)
        left = _share(made.searched_bytes - made.removed_bytes, made.searched_bytes).replace("100.0", "over 99.9")
        gone = f"{count(made.removed_bytes, 'byte')} in {count(made.hits, 'place')}"
        yield f"Redacted {gone}, leaving {left} of the content{kept}"
    scene = f" from event {made.begin} to {made.end}" * (made.end is not None)
    parent = f" (the parent: {made.parent_verdict})" * (made.parent_verdict not in (None, made.verdict))
    why = f": {made.cause}" * bool(made.cause)
    if made.verdict in (None, "failed"):
        yield f"It does NOT reconstruct{scene}{parent}{why}"
    else:
        yield f"It reconstructs{scene}, {made.verdict}{parent}{why}"
    yield f"SHA-256 {made.sha256}"


def place(hit: Hit) -> str:
    return hit.where + f", under {' and '.join(hit.under)}" * bool(hit.under)
