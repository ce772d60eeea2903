"""Every place where a secret was found, and for a redaction which of them stay."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import QModelIndex, QPoint, Qt, Signal
from PySide6.QtGui import QGuiApplication, QKeyEvent

from c2sr.gui import theme
from c2sr.gui.context import new_menu
from c2sr.gui.widgets.table import Cell, Heading, Table
from c2sr.text import printable
from c2sr.transform.values import Hit

_FATE = Heading("", 62, "Click here, or press Space, to keep a hit or to redact it", fixed_pitch=False)
_HEADINGS = (
    Heading("Kind", 84, fixed_pitch=False),
    Heading("Event", 52),
    Heading("Resource", is_path=True),
    Heading("Where", 124, fixed_pitch=False),
    Heading("Encodings", 76, "The outermost first", fixed_pitch=False),
    Heading("Bytes", 48, "That go. Of a compressed stream that is all of it"),
    Heading("Context", share=1.6),
)


class HitsTable(Table):
    decided = Signal()

    def __init__(self, empty: str, decides: bool) -> None:
        self.hits: list[Hit] = []
        self.kept: set[int] = set()  # by their numbers
        self._decides = decides
        super().__init__([_FATE] * decides + [*_HEADINGS], self._cells, empty)
        self.setAccessibleName("Hits")
        if decides:
            self.setSelectionMode(Table.SelectionMode.ExtendedSelection)
            self.clicked.connect(self._click)
            self.menu_wanted.connect(self._offer_menu)

    def show_hits(self, hits: list[Hit], empty: str) -> None:
        self.hits, self.kept, self.empty = hits, set(), empty
        self.fill(len(hits))
        self.decided.emit()

    def selected(self) -> list[Hit]:
        spans = self.selectionModel().selection()
        return [hit for at in range(spans.count()) for hit in self.hits[spans.at(at).top() : spans.at(at).bottom() + 1]]

    def decide(self, hits: Iterable[Hit], keep: bool) -> None:
        numbers = {hit.number for hit in hits}
        self.kept = self.kept | numbers if keep else self.kept - numbers
        self.refresh()
        self.decided.emit()

    def _toggle(self, hits: list[Hit]) -> None:
        self.decide(hits, keep=not any(hit.number in self.kept for hit in hits))

    def _click(self, index: QModelIndex) -> None:
        if index.column() == 0 and not QGuiApplication.keyboardModifiers():  # with a key, it only selects
            self._toggle([self.hits[index.row()]])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self._decides and event.key() == Qt.Key.Key_Space:
            self._toggle(self.selected())
        else:
            super().keyPressEvent(event)

    def _offer_menu(self, at: int, _: int, place: QPoint) -> None:
        menu, own = new_menu(self), self.hits[at]
        groups = {
            "the selected": self.selected(),
            "all of this kind": [hit for hit in self.hits if hit.kind == own.kind],
            "all in this resource": [hit for hit in self.hits if own.resource and hit.resource == own.resource],
        }
        for verb, keep in (("Keep", True), ("Redact", False)):
            for name, hits in groups.items():
                action = menu.addAction(f"{verb} {name}", partial(self.decide, hits, keep))
                action.setEnabled(bool(hits))
            menu.addSeparator()
        menu.popup(place)

    def _cells(self, at: int) -> list[Cell]:
        hit = self.hits[at]
        before, match, after = map(printable, (hit.before, hit.match, hit.after))
        fate = Cell("☐ keep", theme.YELLOW) if hit.number in self.kept else Cell("☑ redact", theme.REDACTED)
        return [fate] * self._decides + [
            Cell(hit.kind),
            Cell("" if hit.event is None else str(hit.event), theme.MUTED),
            Cell(hit.resource or ""),
            Cell(hit.where),
            Cell(", ".join(hit.under)),
            Cell(f"{hit.size:,}", theme.MUTED),
            Cell(before + match + after, marked=(len(before), len(before + match))),
        ]
