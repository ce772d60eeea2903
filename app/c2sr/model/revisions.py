"""What can be said of a file's versions without reading them."""

from collections.abc import Sequence

from c2sr.model.history import History, Origin
from c2sr.model.versions import PathVersion


def is_made(version: PathVersion) -> bool:
    """Whether its event made it, and did not merely come upon it."""
    return version.origin in (Origin.CREATED, Origin.WRITTEN, Origin.RESIZED)


def _sizes_by_event(history: History) -> dict[int, int | None]:
    found, size, endless = dict[int, int | None](), 0, False
    for step in history.versions:
        if step.origin not in (Origin.WRITTEN, Origin.SEEN, Origin.RESIZED, Origin.SIZED):
            size, endless = step.content.size, step.content.endless
        elif step.origin in (Origin.RESIZED, Origin.SIZED) or step.content.endless:
            size, endless = step.offset, step.content.endless
        elif step.content.size:
            size = max(size, step.offset + step.content.size)
        found[step.event] = None if endless else size
    return found


def sizes(versions: Sequence[PathVersion]) -> list[int | None]:
    """None where a log does not tell. Without putting each version together, which would take quadratic time."""
    known = {history: _sizes_by_event(history) for history in {version.history for version in versions}}
    return [known[version.history][version.event] for version in versions]
