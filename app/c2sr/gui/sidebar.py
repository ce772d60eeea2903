"""The lists of resources and processes."""

from PySide6.QtCore import QAbstractItemModel, QModelIndex, QObject, QPoint, QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem, QTreeView

from c2sr.gui import theme
from c2sr.gui.context import subject_menu
from c2sr.gui.investigation import Investigation
from c2sr.gui.outline import Branch, Outline
from c2sr.gui.palette import ask_where_to_go
from c2sr.gui.widgets.canvas import write
from c2sr.gui.widgets.labels import link, tooltip
from c2sr.gui.widgets.panels import Panel
from c2sr.gui.widgets.table import ROOT, Index, paint_empty

_GROUP_PIXELS, _ENTRY_PIXELS = 24, 36
_OPEN_BRANCHES = 100


def _branch(index: Index) -> Branch:
    branch: Branch = index.internalPointer()
    return branch


class _Branches(QAbstractItemModel):
    def __init__(self, outline: Outline, root: Branch, parent: QObject) -> None:
        super().__init__(parent)
        self._outline, self._root = outline, root

    def index_of(self, branch: Branch | None) -> QModelIndex:
        return QModelIndex() if branch is None or branch is self._root else self.createIndex(branch.position, 0, branch)

    def _children(self, parent: Index) -> list[Branch]:
        return (_branch(parent) if parent.isValid() else self._root).children

    def index(self, row: int, column: int, parent: Index = ROOT) -> QModelIndex:
        children = self._children(parent)
        return self.index_of(children[row] if 0 <= row < len(children) else None)

    def parent(self, child: Index) -> QModelIndex:  # type: ignore[override]
        return self.index_of(_branch(child).parent if child.isValid() else None)

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self._children(parent))

    def columnCount(self, parent: Index = ROOT) -> int:
        return 1

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role == Qt.ItemDataRole.ToolTipRole:
            return tooltip(_branch(index).title, self._outline.detail(_branch(index)))
        return _branch(index).title if role == Qt.ItemDataRole.DisplayRole else None


class _BranchPainter(QStyledItemDelegate):
    def __init__(self, outline: Outline, parent: QObject) -> None:
        super().__init__(parent)
        self._outline = outline

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(0, _GROUP_PIXELS if _branch(index).is_group else _ENTRY_PIXELS)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        branch, box = _branch(index), QRectF(option.rect).adjusted(2, 2, -6, -2)
        painter.save()
        if branch.is_group:
            write(
                painter,
                box,
                branch.title,
                theme.MUTED if branch.folded else branch.colour,
                theme.font(not branch.folded),
                is_path=True,
            )
        else:
            box.setHeight(box.height() / 2)
            write(painter, box, branch.title, theme.TEXT, theme.font(), is_path=True)
            write(
                painter,
                box.translated(0, box.height()),
                self._outline.detail(branch),
                theme.MUTED,
                theme.font(larger=-2),
            )
        painter.restore()


class BranchList(QTreeView):
    def __init__(self, investigation: Investigation, root: Branch, empty: str) -> None:
        super().__init__()
        self._investigation, self._empty, self._following = investigation, empty, False
        self.branches = _Branches(investigation.document.outline, root, self)
        self.setModel(self.branches)
        self.setItemDelegate(_BranchPainter(investigation.document.outline, self))
        self.setHeaderHidden(True)
        self.setEditTriggers(QTreeView.EditTrigger.NoEditTriggers)
        self.setIndentation(13)
        self.setExpandsOnDoubleClick(False)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._offer_menu)
        self.selectionModel().selectionChanged.connect(self._pick)
        self.clicked.connect(self._toggle)
        ahead = list(root.children)
        for _ in range(_OPEN_BRANCHES):
            ahead = [branch for branch in ahead if branch.children and not branch.folded]
            if ahead:
                self.expand(self.branches.index_of(ahead[0]))
                ahead = ahead[1:] + ahead[0].children

    def follow(self, branch: Branch | None) -> None:
        """A folded branch is not opened for this: stepping through events would soon have opened them all."""
        self._following = True
        closed = (b for b in branch.ancestors() if b.parent and not self._is_open(b)) if branch else ()
        self.setCurrentIndex(self.branches.index_of([branch, *closed][-1]))
        self._following = False

    def _is_open(self, branch: Branch) -> bool:
        return self.isExpanded(self.branches.index_of(branch))

    def _pick(self) -> None:
        if self._following or not self.selectedIndexes():
            return
        branch = _branch(self.selectedIndexes()[0])
        if branch.resource:
            self._investigation.select_resource(branch.resource)
        elif branch.process:
            self._investigation.select_process(branch.process)

    def _toggle(self, index: QModelIndex) -> None:
        if _branch(index).is_group:
            self.setExpanded(index, not self.isExpanded(index))

    def _offer_menu(self, point: QPoint) -> None:
        if (index := self.indexAt(point)).isValid() and not (branch := _branch(index)).is_group:
            menu = subject_menu(self, self._investigation, branch.resource, branch.process)
            menu.popup(self.viewport().mapToGlobal(point))

    def drawRow(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        if self.selectionModel().isSelected(index):
            painter.fillRect(option.rect, self.palette().highlight())
        super().drawRow(painter, option, index)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.branches.rowCount():
            paint_empty(self.viewport(), self._empty)


class Sidebar(Panel):
    def __init__(self, investigation: Investigation) -> None:
        super().__init__()
        self._investigation, self._outline = investigation, investigation.document.outline
        self.resources = BranchList(investigation, self._outline.resources, "No resources")
        self.processes = BranchList(investigation, self._outline.processes, "No processes")
        self.add_page("Resources", self.resources)
        self.add_page("Processes", self.processes)
        self.tools.addWidget(link("Find", lambda: ask_where_to_go(self.window(), investigation), "By name (Ctrl+G)"))
        investigation.selected.connect(self._follow_selection)

    def _follow_selection(self) -> None:
        resource, process = self._investigation.selected_resource, self._investigation.selected_process
        self.resources.follow(self._outline.of_resource[resource.index] if resource else None)
        self.processes.follow(self._outline.of_process[process.index] if process else None)
