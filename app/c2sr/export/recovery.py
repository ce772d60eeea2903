"""Which contents of the changed files are worth recovering: the last, and those that a later call destroyed."""

import stat
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from c2sr.export.source import Source
from c2sr.index.lasts import last_contents
from c2sr.index.tables import CHANGED, Mark
from c2sr.index.triage import ChangedFile, survey
from c2sr.model.content import Content
from c2sr.model.history import Origin
from c2sr.model.versions import PathVersion
from c2sr.trace.frames import Progress

MAX_EARLIER = 10  # contents of one file
_NO_FILES = (stat.S_IFDIR, stat.S_IFLNK, stat.S_IFSOCK, stat.S_IFIFO)


class Recovered(NamedTuple):
    file: ChangedFile
    content: Content
    event: int | None  # after which the file held it; None for its last content


def changed_files(source: Source, progress: Progress) -> list[ChangedFile]:
    """Those that a chosen event touched."""
    return [
        each for each in survey(source.library, progress).files if len(source.rows_of(source.model.resource(each.name)))
    ]


def _is_destroyed(version: PathVersion, following: PathVersion, steps: dict[tuple[int, int], int]) -> bool:
    """By another file, a cut, or a write from the start. A database's writes in the middle only carry it on."""
    if following.history is not version.history or following.origin not in (
        Origin.WRITTEN,
        Origin.SEEN,
        Origin.RESIZED,
    ):
        return True
    return following.origin != Origin.SEEN and steps[id(following.history), following.event] == 0


def destroyed(versions: list[PathVersion]) -> list[PathVersion]:
    """Those of a path's versions that the next did not carry on."""
    histories = {each.history for each in versions}
    steps = {(id(history), step.event): step.offset for history in histories for step in history.versions}
    return [old for old, new in pairwise(versions) if old.origin != Origin.CREATED and _is_destroyed(old, new, steps)]


def _of_small(source: Source, file: ChangedFile, progress: Progress) -> list[Recovered]:
    end = source.scope.end
    every = source.library.path(source.model.resource(file.name), progress).versions
    versions = [each for each in every if end is None or each.since <= end]
    lost = destroyed(versions)
    source.note("earlier content", f"left out: a file's first {MAX_EARLIER} are kept", max(len(lost) - MAX_EARLIER, 0))
    found = [Recovered(file, each.content(), each.event) for each in lost[:MAX_EARLIER]]
    last = [Recovered(file, each.content(), None if each is every[-1] else each.event) for each in versions[-1:]]
    return last + found


def _executed(source: Source, files: list[ChangedFile], progress: Progress) -> dict[str, list[Recovered]]:
    """What a changed file held when it was run."""
    named, found = {file.name: file for file in files}, defaultdict[str, list[Recovered]](list)
    runs = [
        (image, event, named[event.resource.name])
        for image in source.model.images
        if (event := image.event) and event.resource and event.resource.name in named and source.has(event.id)
    ]
    source.library.excerpts([source.model.row_of(event.id) for _, event, _ in runs], progress)
    for image, event, file in runs:
        if content := source.library.program(image, progress):
            found[file.name].append(Recovered(file, content, event.id))
    return found


def _note_the_rest(source: Source) -> None:
    rows = zip(source.model.resources, source.index.tables.resources, strict=True)
    read = (own for own, row in rows if row.marks & Mark.READ and not row.marks & CHANGED and row.type == stat.S_IFREG)
    total = sum(bool(len(source.rows_of(resource))) for resource in read)
    source.note("file", "left out: only read or run, not changed; `c2sr cat` gives them", total)


def recovered(source: Source, progress: Progress) -> Iterator[list[Recovered]]:
    """For each file, first its last content, or that at SEND."""
    library, types = source.library, {row.name: row.type for row in source.index.tables.resources}
    files = changed_files(source, lambda _: progress(0))
    _note_the_rest(source)
    executed = _executed(source, files, lambda _: progress(0))
    lasts = {} if library.is_small else last_contents(library, [file.name for file in files], lambda _: progress(0))
    if not library.is_small:
        source.say("of so large a trace, only each file's last content and what was run are kept; see `c2sr cat --at`")
    for number, file in enumerate(files):
        progress(number / len(files))
        if library.is_small:
            found = _of_small(source, file, lambda _: progress(0))
        else:
            found = [Recovered(file, content, None) for content in [lasts[file.name]] if content is not None]
        if found:
            yield found + executed[file.name]
        elif types[file.name] in _NO_FILES:
            source.note("changed path", "left out: a folder, a link or another that is no regular file")
        else:
            source.note("changed file", "left out: the trace has no content for it")
