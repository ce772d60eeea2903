"""The versions of one regular file."""

from bisect import bisect_right
from enum import StrEnum
from typing import NamedTuple

from c2sr.model.content import Content, Range
from c2sr.syscalls.structs import Stat


class Origin(StrEnum):
    FOUND = "found"  # it was there before the recording
    OUTSIDE = "changed outside the recording"
    CREATED = "created"
    WRITTEN = "written"
    RESIZED = "resized"
    SEEN = "read back"  # bytes that were written unseen became known
    SIZED = "size seen"


_WHOLE = (Origin.FOUND, Origin.OUTSIDE, Origin.CREATED)
_OBSERVED = (Origin.FOUND, Origin.OUTSIDE, Origin.SEEN, Origin.SIZED)


class Version(NamedTuple):
    """One step. FOUND, OUTSIDE and CREATED hold the whole content, RESIZED and SIZED have the size as their offset.

    An endless content says that nothing is known from the offset on.
    """

    event: int
    origin: Origin
    offset: int
    content: Content


class History:
    def __init__(self, event: int, origin: Origin, size: int, mtime: int | None = None) -> None:
        self.versions: list[Version] = []
        self.generated = False  # made as it is read, as in /proc
        self.open_ended = False  # and its end has not been seen
        self.writer: object = None  # the thread that last changed it
        self.retouched = False  # a recorded call changed its metadata, which explains a new stat
        self.restart(event, origin, size, mtime)

    def restart(self, event: int, origin: Origin, size: int, mtime: int | None = None) -> None:
        self._base, self.current = Content(size), Content(size)
        self.mtime = mtime  # None once a recorded call has changed the content
        self._blurred = False  # unknown bytes were written, so a later read says nothing about the base
        self.versions.append(Version(event, origin, 0, self._base))

    def regenerate(self, event: int) -> None:
        """Such a file has a new content each time that it is opened, and a size that means nothing."""
        if self.current.known():
            self.restart(event, Origin.OUTSIDE, 0)
        else:
            self._base.size = self.current.size = 0
        self.generated = self.open_ended = True

    def lose_end(self) -> None:
        """Of a file that has just been met, with no word of its size."""
        self._base.endless = self.current.endless = True

    def find_end(self, event: int, size: int) -> None:
        """It was endless, and has at least its present size."""
        if self.versions[-1].content is self._base:
            self._base.resize(size)
            self.current.resize(size)
        else:
            self._step(Version(event, Origin.SIZED, size, Content()))

    def write(self, event: int, offset: int, content: Content) -> None:
        self._blurred |= not content.complete
        self._step(Version(event, Origin.WRITTEN, offset, content))

    def resize(self, event: int, size: int) -> None:
        if size != self.current.size or self.current.endless:
            self._step(Version(event, Origin.RESIZED, size, Content()))

    def _step(self, version: Version) -> None:
        self.mtime = None
        self.versions.append(version)
        _apply(self.current, version)

    def learn(self, event: int, offset: int, content: Content) -> None:
        """These bytes were read, so they are what the file holds, whatever we thought."""
        if not content.size:
            return
        if self.current.contradicts(offset, content) is not None:
            endless = self.current.endless
            self.restart(event, Origin.OUTSIDE, 0 if self.generated or endless else self.current.size)
            self._base.endless = self.current.endless = endless
        self.current.size = max(self.current.size, offset + content.size)
        for start, end in self.current.unknown(offset, offset + content.size):
            part = content.slice(start - offset, end - offset)
            self.current.put(start, part)
            if self._blurred:
                self.versions.append(Version(event, Origin.SEEN, start, part))
            else:
                self._base.put(start, part)

    def check(self, event: int, stat: Stat, alone: bool) -> None:
        """A stat showed the file. Unless its thread was the last to write, it may predate a write that we know."""
        if self.generated:
            return
        retimed = self.mtime not in (None, stat.mtime) and not self.retouched
        resized = stat.size != self.current.size and (alone or self.mtime is not None or stat.size > self.current.size)
        if retimed or resized:
            self.restart(event, Origin.OUTSIDE, stat.size, stat.mtime)

    def reconcile(self, event: int, stat: Stat, snapshot: Content | None, offset: int = 0) -> None:
        """The runtime found the file other than a recorded process last saw or left it."""
        explained = self.mtime == stat.mtime or self.retouched
        checkable = snapshot is not None and snapshot.size == stat.size and (self.current.complete or self._blurred)
        if stat.size != self.current.size or not (explained or checkable):
            self.restart(event, Origin.OUTSIDE, stat.size)
        if snapshot is not None:
            self.learn(event, offset, snapshot)
        self.mtime, self.retouched = stat.mtime, False

    @property
    def modified(self) -> bool:
        return any(version.origin not in _OBSERVED for version in self.versions)

    def _steps(self, event: int | None, before: bool) -> list[Version]:
        end = len(self.versions) if event is None else bisect_right(self.versions, event, key=lambda v: v.event)
        while before and end > 1 and self.versions[end - 1].event == event:
            if self.versions[end - 1].origin in _OBSERVED:
                break
            end -= 1
        start = end = max(end, 1)
        while self.versions[start - 1].origin not in _WHOLE:
            start -= 1
        return self.versions[start - 1 : end]

    def at(self, event: int | None = None, before: bool = False) -> Content:
        """The content after an event, or as the event found it. By default, the last."""
        base, *steps = self._steps(event, before)
        content = base.content.slice()
        for version in steps:
            _apply(content, version)
        return content

    def written(self, event: int | None = None) -> list[Range]:
        """The ranges of `at(event)` that recorded processes wrote."""
        marks = Content()
        for version in self._steps(event, before=False):
            if version.origin == Origin.WRITTEN:
                marks.put(version.offset, Content.zeros(version.content.size))
            elif version.origin == Origin.RESIZED:
                marks = marks.slice(0, version.offset)
        return marks.known()


def _apply(content: Content, version: Version) -> None:
    if version.origin in (Origin.RESIZED, Origin.SIZED) or version.content.endless:
        content.resize(version.offset)
        content.endless = version.content.endless
    elif version.content.size:
        if version.offset > content.size and not content.endless:
            content.resize(version.offset)
        content.put(version.offset, version.content)
