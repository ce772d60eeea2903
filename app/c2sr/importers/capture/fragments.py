"""Puts the fragments of IP packets together."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from c2sr.importers.capture.canvas import Canvas
from c2sr.importers.capture.files import Packet
from c2sr.importers.capture.headers import Carried, NotUnderstood
from c2sr.importers.times import SECOND

MAX_WAITING = 1024
_MAX_BYTES = 65_535
_PATIENCE = 30 * SECOND  # as Linux's
_ECHO = SECOND  # for so long, a fragment of a finished packet may be seen again on another interface


@dataclass
class _Whole:
    first: Carried
    packet: Packet  # its latest fragment
    order: int
    canvas: Canvas = field(default_factory=Canvas)
    size: int | None = None
    done: bool = False


class Fragments:
    def __init__(self, deliver: Callable[[Packet, int, Carried], None]) -> None:
        """A packet that lacks a fragment is delivered in the end, as far as its start is known."""
        self._deliver = deliver
        self._wholes: OrderedDict[tuple[bytes, bytes, int, int], _Whole] = OrderedDict()
        self.disputed = 0
        self.first_disputed: Packet | None = None

    def add(self, packet: Packet, order: int, part: Carried) -> None:
        if part.offset + part.size > _MAX_BYTES:
            raise NotUnderstood("it is a fragment beyond the largest size of an IP packet")
        key = part.source, part.target, part.protocol, part.id
        if whole := self._wholes.get(key):
            age, differs = (
                abs(packet.time - whole.packet.time),
                whole.canvas.differs(part.offset, part.data) is not None,
            )
            if differs and age <= (_ECHO if whole.done else _PATIENCE):
                self.disputed, self.first_disputed = self.disputed + 1, self.first_disputed or packet
            if whole.done and age <= _ECHO and not differs:
                return
            if whole.done or age > _PATIENCE:
                self._finish(self._wholes.pop(key))
        whole = self._wholes.setdefault(key, _Whole(part, packet, order))
        whole.packet, whole.order = packet._replace(data=packet.data[:_MAX_BYTES]), order
        whole.canvas.put(part.offset, part.size, part.data)
        if not part.more and whole.size is None:
            whole.size = part.offset + part.size
        if whole.size is not None and whole.canvas.covered.find(0, 0, whole.size) < 0:
            self._finish(whole)
        if len(self._wholes) > MAX_WAITING:
            self._finish(self._wholes.popitem(last=False)[1])

    def _finish(self, whole: _Whole) -> None:
        if not whole.done:
            whole.done, size = True, len(whole.canvas.data) if whole.size is None else whole.size
            joined = whole.first._replace(data=whole.canvas.head(0, size), size=size, offset=0, more=whole.size is None)
            self._deliver(whole.packet, whole.order, joined)

    def close(self) -> None:
        for whole in self._wholes.values():
            self._finish(whole)
