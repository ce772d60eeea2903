"""The fields that the dialogs are made of."""

import os
from typing import Literal

from PySide6.QtGui import QPalette
from PySide6.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QGridLayout,
    QLayout,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QRadioButton,
    QStyleOptionButton,
    QWidget,
)

from c2sr.gui import theme
from c2sr.gui.widgets.labels import Label, button
from c2sr.gui.widgets.panels import row

Wanted = Literal["file", "folder", "new file"]
_MODES = {
    "file": QFileDialog.FileMode.ExistingFile,
    "folder": QFileDialog.FileMode.Directory,
    "new file": QFileDialog.FileMode.AnyFile,
}
_LABEL_PIXELS = 96


def line(placeholder: str = "") -> QLineEdit:
    field = QLineEdit()
    field.setFont(theme.monospace())
    field.setPlaceholderText(placeholder)
    return field


def thin_bar() -> QProgressBar:
    bar = QProgressBar()
    bar.setTextVisible(False)
    return bar


def _outline(option: QStyleOptionButton) -> None:
    """The style takes a box's outline from the colour behind it, which leaves none to see on a dark one."""
    palette = QPalette(option.palette)
    palette.setColor(QPalette.ColorRole.Window, theme.ink(theme.MUTED))
    option.palette = palette


class _Tick(QCheckBox):
    def initStyleOption(self, option: QStyleOptionButton) -> None:
        super().initStyleOption(option)
        _outline(option)


class _Choice(QRadioButton):
    def initStyleOption(self, option: QStyleOptionButton) -> None:
        super().initStyleOption(option)
        _outline(option)


def choice(text: str) -> QRadioButton:
    return _Choice(text)


def tick(text: str) -> QCheckBox:
    return _Tick(text)


def form(*rows: tuple[str, QWidget | QLayout]) -> QGridLayout:
    """All forms have their fields at the same indent, so that they can be stacked."""
    layout = QGridLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(8)
    layout.setColumnMinimumWidth(0, _LABEL_PIXELS)
    layout.setColumnStretch(1, 1)
    for index, (title, field) in enumerate(rows):
        layout.addWidget(Label(title, theme.MUTED), index, 0)
        layout.addLayout(field if isinstance(field, QLayout) else row(field), index, 1)
    return layout


def make_default(dialog: QWidget, default: QPushButton) -> None:
    """Enter presses this button, and not whichever comes first."""
    for each in dialog.findChildren(QPushButton):
        each.setAutoDefault(each is not default)
    default.setDefault(True)


def ask_for_path(parent: QWidget, title: str, wanted: Wanted, near: str = "") -> QFileDialog:
    dialog = QFileDialog(parent, title)
    dialog.setFileMode(_MODES[wanted])
    dialog.setOption(QFileDialog.Option.ShowDirsOnly, wanted == "folder")
    if wanted == "new file":
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # nothing is written yet
    if near:
        dialog.setDirectory(near if os.path.isdir(near) else os.path.dirname(near))
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()
    return dialog


class PathField(QWidget):
    def __init__(self, title: str, wanted: Wanted, placeholder: str = "") -> None:
        super().__init__()
        self._title, self._wanted = title, wanted
        self.field = line(placeholder)
        self.browse = button("Choose…", self._ask, title)
        self.setLayout(row(self.field, self.browse, grow=self.field))
        self.setFocusProxy(self.field)

    @property
    def path(self) -> str:
        return os.path.expanduser(self.field.text())

    def _ask(self) -> None:
        ask_for_path(self, self._title, self._wanted, self.path).fileSelected.connect(self.field.setText)
