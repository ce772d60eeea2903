"""The files that were written or deleted, with the hashes of what they last held."""

from collections.abc import Collection
from typing import NamedTuple

from c2sr.index.lasts import last_contents
from c2sr.index.library import Library
from c2sr.index.triage import ChangedFile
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
    def __init__(self, library: Library, names: Collection[str], progress: Progress) -> None:
        self._library, self.content = library, last_contents(library, names, progress).get

    def row(self, file: ChangedFile, voice: Voice) -> FileRow:
        if (content := self.content(file.name)) is None:
            model = self._library.model
            kind = model.index.tables.resources[model.resource(file.name).index].summary.partition(",")[0]
            return FileRow(file, None, None, kind if kind in ("folder", "link", "socket") else "content not recorded")
        if not content.complete:
            why = f"some of its bytes are {content.lack()}" if content.removed() else ""
            return FileRow(
                file, None if content.endless else content.size, None, why or "not all of its bytes were recorded"
            )
        is_secret = file.name in voice.masker.files or voice.masker.holds_secret(content.head(_GUESSABLE_BYTES))
        if content.size <= _GUESSABLE_BYTES and is_secret:
            return FileRow(file, content.size, None, "withheld: its hash would give a short secret away")
        return FileRow(file, content.size, content.sha256(), "too large to hash")


def chosen(files: list[ChangedFile], first: Collection[str]) -> list[ChangedFile]:
    """Up to MAX_FILES, in their order: those in `first`, then those that were run, and then the earliest."""
    ranked = sorted(files, key=lambda file: (file.name not in first, "executed" not in file.changes, file.event))
    return sorted(ranked[:MAX_FILES], key=lambda file: file.event)
