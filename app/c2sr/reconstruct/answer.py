"""One answer of the supervisor to a waiting thread."""

from collections.abc import Iterator
from typing import NamedTuple

from c2sr.model.entities import Event
from c2sr.record import ring


class Piece(NamedTuple):
    action: int
    result: int = 0
    argument: int = 0
    offset: int = 0
    data: bytes = b""


class Answer(NamedTuple):
    action: int = ring.PROCEED
    result: int = 0
    stores: tuple[tuple[int, bytes], ...] = ()  # into what these arguments point to

    def pieces(self) -> Iterator[Piece]:
        """As they fit into the ring. The thread asks for one after another."""
        pieces = [
            Piece(ring.PIECE, 0, argument, offset, data[offset : offset + ring.ANSWER_BYTES])
            for argument, data in self.stores
            for offset in range(0, len(data), ring.ANSWER_BYTES)
        ]
        last = pieces.pop() if pieces and self.action != ring.PROCEED else Piece(ring.PIECE)
        yield from pieces
        yield last._replace(action=self.action, result=self.result)


PROCEED = Answer()


def give(event: Event, result: int, /, **stores: bytes) -> Answer:
    """A result in the kernel's place. Each keyword is an argument's name; a null pointer gets nothing."""
    given = ((event.call.positions[name], data) for name, data in stores.items() if event.value(name))
    return Answer(ring.RESULT, result, tuple(given))


def refuse(number: int) -> Answer:
    """The recording has no result for the call. The verdict will hear of it."""
    return Answer(ring.REFUSE, -number)
