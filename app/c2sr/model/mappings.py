"""Stores through shared mappings. No call shows them, so the bytes are unknown until the file is looked at again."""

from dataclasses import dataclass, field

from c2sr.model.content import Content
from c2sr.model.entities import Event, Process
from c2sr.model.files import Files
from c2sr.model.model import Model
from c2sr.model.names import Names
from c2sr.model.tree import Node, place_of
from c2sr.syscalls.table import Family
from c2sr.text import decode
from c2sr.trace.entries import OPEN_END, Gap
from c2sr.trace.records import Moment

_MAP_SHARED, _PROT_WRITE = 1, 2


@dataclass(eq=False)
class _Mapped:
    """A file for as long as any process can store into it."""

    node: Node
    gap: Gap
    ranges: list[tuple[Process, int, int]] = field(default_factory=list)
    missed: bool = False  # a mapping ended, and its bytes could not be stored


class Mappings:
    def __init__(self, model: Model, names: Names, files: Files) -> None:
        self._model, self._names, self._files = model, names, files
        self._mapped: dict[Node, _Mapped] = {}
        self._seen: set[_Mapped] = set()  # known for the moment, although they are still mapped

    def map(self, event: Event, node: Node) -> None:
        self._files.map(event, node)
        if event.value("flags") & _MAP_SHARED and event.value("protection") & _PROT_WRITE:
            self._begin(event, node, event.offset or 0, event.value("size"))

    def _begin(self, event: Event, node: Node, offset: int, size: int) -> None:
        if node.history is None:
            return
        if node not in self._mapped:
            message = f"what was stored into {decode(node.path)} through a shared mapping is not known"
            self._mapped[node] = _Mapped(node, Gap("mapping", message, event.id, OPEN_END, event.process.pid))
        self._mapped[node].ranges.append((event.process, offset, offset + size))
        self._blur(event, self._mapped[node], always=True)

    def inherit(self, parent: Process, child: Process) -> None:
        for mapped in self._mapped.values():
            mapped.ranges += [(child, start, end) for process, start, end in mapped.ranges if process is parent]

    def locate(self, event: Event) -> None:
        """Of a `stores` event, which names its file by device and inode."""
        status = event.record.stat()
        if status and (node := self._names.node_with(status.identity)):
            event.node, event.place = node, place_of(node)
            event.resource = self._names.resource_at(event.place)

    def note_stores(self, event: Event) -> None:
        node, status = event.node, event.record.stat()
        offset, size = max(event.value("offset"), 0), max(event.value("size"), 0)
        if node is None or node.history is None or status is None:
            return
        if event.value("moment") == Moment.MAPPED:
            self._begin(event, node, offset, size)
            return
        mapped, content = self._mapped.get(node), self._files.snapshot_at(event, status.identity)
        if content is not None:
            event.offset, event.data = offset, content
            node.history.write(event.id, offset, content)
            node.history.retouched = True
        if mapped is None:
            return
        if event.value("moment") == Moment.UNMAPPED:
            mapped.missed |= content is None
            self._cut(mapped, event.process, offset, offset + size)
        self._seen.add(mapped)
        if not mapped.ranges:
            self._seen.discard(self._mapped.pop(node))
            mapped.gap.last = event.id
            (self._model.gaps if mapped.missed else self._model.blind_spells).append(mapped.gap)

    @staticmethod
    def _cut(mapped: _Mapped, process: Process, start: int, end: int) -> None:
        ranges = []
        for owner, low, high in mapped.ranges:
            pieces = ((low, min(high, start)), (max(low, end), high)) if owner is process else ((low, high),)
            ranges += [(owner, a, b) for a, b in pieces if a < b]
        mapped.ranges = ranges

    def after(self, event: Event) -> None:
        """While a program can store through a mapping, no byte under it stays known."""
        if not self._mapped or event.family == Family.STORES:
            return
        due = {mapped for mapped in self._seen if any(owner is event.process for owner, _, _ in mapped.ranges)}
        self._seen -= due
        touched = (self._mapped.get(node) for node in (event.node, event.source_node) if node)
        for mapped in (*due, *filter(None, touched)):
            self._blur(event, mapped)

    @staticmethod
    def _blur(event: Event, mapped: _Mapped, always: bool = False) -> None:
        history = mapped.node.history
        for start, end in {(start, end) for _, start, end in mapped.ranges}:
            if history and (always or history.current.known(start, end)):
                history.write(event.id, start, Content(min(end, history.current.size) - start))

    def finish(self) -> None:
        self._model.gaps += [mapped.gap for mapped in self._mapped.values()]
