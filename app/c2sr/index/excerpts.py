"""What the rows cannot tell, as plain values. They come from the whole model, or from a pass in another process."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from c2sr.errors import NotKnown
from c2sr.index.focus import exact_events
from c2sr.index.indexer import Focus, Pass, run_passes
from c2sr.index.memory import zeros
from c2sr.index.mirror import FileKey
from c2sr.model.content import Content
from c2sr.model.contents import file_content, held
from c2sr.model.entities import Event, Resource
from c2sr.model.history import History, Origin, Version
from c2sr.model.model import Model
from c2sr.model.tree import Node
from c2sr.model.versions import PathVersion, path_versions
from c2sr.syscalls.table import Family
from c2sr.text import decode
from c2sr.trace.frames import Progress
from c2sr.trace.reader import Trace

MAX_PASSED_VERSIONS = 2000


class Said(NamedTuple):
    """A message, with numbers for its resource and its conversation."""

    resource: int
    conversation: int
    sent: bool
    data: Content
    peeked: bool


class Excerpt(NamedTuple):
    data: Content | None
    messages: tuple[Said, ...]
    program: Content | None  # that an execve ran


class PathContents(NamedTuple):
    versions: list[PathVersion]  # none unless it led to a regular file
    other: Content | None = None  # a folder's known names, one to a line, or a link's target
    note: str = ""  # why there is neither, or which versions are left out
    numbers: Sequence[int] = ()  # of the versions, from 1, if some are left out

    def number(self, index: int) -> int:
        return self.numbers[index] if self.numbers else index + 1


def excerpt_of(event: Event) -> Excerpt:
    messages = tuple(
        Said(m.conversation.resource.index, m.conversation.number, m.sent, m.data, m.peeked) for m in event.messages
    )
    history = event.node.history if event.family == Family.EXEC and event.node else None
    return Excerpt(event.data, messages, history.at(event.id) if history else None)


def contents_of(model: Model, resource: Resource) -> PathContents:
    if versions := path_versions(model, resource):
        return PathContents(versions)
    try:
        return PathContents([], file_content(model, resource))
    except NotKnown as error:
        return PathContents([], None, str(error))


def _wanted(trace: Trace, rows: bytes) -> memoryview:
    wanted = zeros("B", trace.records, dense=False)
    for row in memoryview(rows).cast("i"):
        wanted[row] = 1
    return wanted


def pass_for_events(trace: Trace, progress: Progress, rows: bytes) -> Iterator[tuple[int, Excerpt]]:
    for row, event in exact_events(trace, _wanted(trace, rows), progress).items():
        yield row, excerpt_of(event)


class _Path(Focus):
    """Gives one resource the lists that the whole model would have, as far as `path_versions` reads them."""

    def __init__(self, index: int, name: str, wanted: memoryview) -> None:
        self.wanted, self._index, self._name = wanted, index, name
        self._nodes: list[tuple[int, Node]] = []
        self._last_uses: dict[Node | None, Event] = {}

    def watches(self, file: FileKey) -> bool:
        """A guess, which mostly spares a second pass."""
        return self._name.endswith("/" + decode(file[1]))

    def take(self, done: Pass, row: int, event: Event) -> None:
        for resource, node in ((event.resource, event.node), (event.source, event.source_node), *event.loaded):
            if resource and resource.index == self._index:
                self._last_uses[event.node] = self._last_uses[event.source_node] = event
                if node and (not self._nodes or self._nodes[-1][1] is not node):
                    self._nodes.append((event.id, node))

    def finish(self, done: Pass) -> None:
        resource = done.model.resources[self._index]
        resource.nodes, resource.events = self._nodes, sorted(set(self._last_uses.values()), key=lambda e: e.id)
        final = held(done.model, resource)
        for node in {*(node for _, node in self._nodes), final and final.node}:
            done.require(node)


def _thinned(history: History, kept: set[int]) -> History:
    """The same at the events in `kept`. Writes that follow on from each other in between become one."""
    thin = History(0, Origin.FOUND, 0)
    thin.versions = []
    run: list[Version] = []

    def end_run() -> None:
        if run:
            joined = Content.joined(version.content for version in run)
            plain = len(run) > 1 and all(version.content.in_memory for version in run)
            thin.versions.append(
                run[-1]._replace(offset=run[0].offset, content=Content.of(joined.read()) if plain else joined)
            )
            run.clear()

    for version in history.versions:
        if run and (version.origin != Origin.WRITTEN or version.offset != run[-1].offset + run[-1].content.size):
            end_run()
        if version.origin != Origin.WRITTEN:
            thin.versions.append(version)
            continue
        run.append(version)
        if version.event in kept:
            end_run()
    end_run()
    return thin


def every_version(trace: Trace, progress: Progress, index: int, name: str, rows: bytes) -> PathContents:
    """`rows` are the resource's."""
    wanted = _wanted(trace, rows)
    model = run_passes(trace, lambda: _Path(index, name, wanted), progress)[0].model
    return contents_of(model, model.resources[index])


def pass_for_path(trace: Trace, progress: Progress, index: int, name: str, rows: bytes) -> Iterator[PathContents]:
    """As `every_version`, but with few enough to hand to another process."""
    found = every_version(trace, progress, index, name, rows)
    versions, total = found.versions, len(found.versions)
    if (step := -(-total // MAX_PASSED_VERSIONS)) > 1:
        numbers = sorted({1, *range(total, 0, -step)})
        versions = [versions[number - 1] for number in numbers]
        found = found._replace(note=f"{len(versions):,} of its {total:,} versions, evenly spaced", numbers=numbers)
    kept = {version.event for version in versions}
    thin = {history: _thinned(history, kept) for history in {version.history for version in versions}}
    yield found._replace(versions=[version._replace(history=thin[version.history]) for version in versions])
