"""The list below the filter bar. It never takes the focus, and nothing in it is chosen until the analyst does so."""

from collections.abc import Callable

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QFrame, QWidget

from c2sr.gui import theme
from c2sr.gui.widgets.panels import column
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.index.completion import Entry

_ROWS, _MARGIN = 10, 4
_WIDTH, _CHARACTER_PIXELS = 700, 7


class Suggestions(QFrame):
    def __init__(self, bar: QWidget) -> None:
        super().__init__(bar)
        self.setObjectName("picker")
        self._bar = bar
        self.entries: list[Entry] = []
        self._take: Callable[[Entry], None] = lambda _: None
        self.table = Table([Heading("")], self._cells, "", headed=False)
        self.table.setMinimumHeight(Table.row_pixels)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.table.clicked.connect(self.take)
        self.setLayout(column(self.table, margins=(1, _MARGIN, 1, _MARGIN)))
        self.hide()

    def offer(self, entries: list[Entry], take: Callable[[Entry], None], x: int = 0, wide: bool = False) -> None:
        """`x` counts from the bar's left."""
        self.entries, self._take, above = entries, take, self._bar.parentWidget()
        if not entries or above is None:
            self.hide()
            return
        if self.parentWidget() is not above:
            self.setParent(above)
        width = self._bar.width() if wide else min(_WIDTH, above.width())
        longest = 20 + _CHARACTER_PIXELS * max(len(entry.text) for entry in entries)
        first = Heading("", min(longest, width * 3 // 5), is_path=True)
        helps = any(entry.help for entry in entries)
        self.table.fill(len(entries), [first, Heading("", fixed_pitch=False)] if helps else [Heading("")])
        corner = self._bar.mapTo(above, QPoint(x, self._bar.height() + 2))
        height = min(len(entries), _ROWS) * Table.row_pixels + 2 * _MARGIN + 2 * self.frameWidth() + 1
        self.setGeometry(max(min(corner.x(), above.width() - width), 0), corner.y(), width, height)
        self.show()
        self.raise_()

    def _cells(self, row: int) -> list[Cell]:
        text, help = self.entries[row]
        return [Cell(text[1:-1] if text[0] == text[-1] == '"' else text), Cell(help, theme.MUTED)]

    @property
    def has_choice(self) -> bool:
        return self.isVisible() and self.table.chosen is not None

    def step(self, step: int) -> None:
        """Up from the first entry, none is chosen."""
        row = min((-1 if self.table.chosen is None else self.table.chosen) + step, len(self.entries) - 1)
        self.table.choose(row if row >= 0 else None)

    def take(self) -> None:
        if self.table.chosen is not None:
            self.hide()
            self._take(self.entries[self.table.chosen])
