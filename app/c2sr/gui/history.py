"""A step on the undo stack."""

from collections.abc import Callable, Hashable

from PySide6.QtGui import QUndoCommand


class Step(QUndoCommand):
    """Steps with the same `gesture`, such as the moves of one drag, are undone as one."""

    def __init__(
        self, text: str, do: Callable[[], object], undo: Callable[[], object], gesture: Hashable | None
    ) -> None:
        super().__init__(text)
        self._do, self._undo, self._gesture = do, undo, gesture

    def redo(self) -> None:
        self._do()

    def undo(self) -> None:
        self._undo()

    def id(self) -> int:
        return -1 if self._gesture is None else 1

    def mergeWith(self, other: QUndoCommand) -> bool:
        if not isinstance(other, Step) or other._gesture != self._gesture:
            return False
        self._do = other._do
        return True
