"""The files that were written or deleted, with the hashes of what they last held."""

from collections.abc import Collection
from typing import NamedTuple

from c2sr.index import focus
from c2sr.index.library import Library
from c2sr.index.triage import ChangedFile
from c2sr.model.content import Content
from c2sr.model.contents import held
from c2sr.model.model import Model
from c2sr.report.voice import Voice
from c2sr.trace.frames import Progress

MAX_FILES = 150
_GUESSABLE_BYTES = 256


class FileRow(NamedTuple):
    file: ChangedFile
    size: int | None
    sha256: str | None
    why_not: str  # there is no hash


class FileFacts:
    def __init__(self, library: Library, has_changes: bool, progress: Progress) -> None:
        """In a large trace that takes a pass."""
        self._library, self._contents = library, None
        if has_changes:
            self._contents = (
                library.whole(progress) if library.is_small else focus.resources(library.model.index, progress)[0]
            )

    def content(self, name: str) -> Content | None:
        """The last, deleted or not."""
        contents: Model | None = self._contents
        found = held(contents, resource) if contents and (resource := contents.find_resource(name)) else None
        return found.node.history.at(found.event) if found and found.node.history else None

    def row(self, file: ChangedFile, voice: Voice) -> FileRow:
        if (content := self.content(file.name)) is None:
            model = self._library.model
            kind = model.index.tables.resources[model.resource(file.name).index].summary.partition(",")[0]
            return FileRow(file, None, None, kind if kind in ("folder", "link", "socket") else "content not recorded")
        if not content.complete:
            return FileRow(file, content.size, None, "not all of its bytes were recorded")
        is_secret = file.name in voice.masker.files or voice.masker.holds_secret(content.head(_GUESSABLE_BYTES))
        if content.size <= _GUESSABLE_BYTES and is_secret:
            return FileRow(file, content.size, None, "withheld: its hash would give a short secret away")
        return FileRow(file, content.size, content.sha256(), "too large to hash")


def chosen(files: list[ChangedFile], first: Collection[str]) -> list[ChangedFile]:
    """Up to MAX_FILES, in their order: those in `first`, then those that were run, and then the earliest."""
    ranked = sorted(files, key=lambda file: (file.name not in first, "executed" not in file.changes, file.event))
    return sorted(ranked[:MAX_FILES], key=lambda file: file.event)
