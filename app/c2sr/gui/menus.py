"""The menu bar and its shortcuts, made from the commands that there are."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar

from c2sr.gui.commands import Command, Menu
from c2sr.gui.widgets.labels import tooltip


class Menus(QMenuBar):
    """An action is off only while its menu is open. Otherwise its shortcut would need to hear of every change."""

    def __init__(self) -> None:
        super().__init__()
        self.commands: list[Command] = []
        self._actions: dict[QAction, Command] = {}
        self.menus = {menu: self.addMenu(menu.value) for menu in Menu}
        self._submenus: list[QMenu] = []
        for menu in self.menus.values():
            menu.setToolTipsVisible(True)
            menu.aboutToShow.connect(partial(self._refresh, menu, shown=True))
            menu.aboutToHide.connect(partial(self._refresh, menu, shown=False))

    def offer(self, commands: Iterable[Command]) -> None:
        """In place of the present ones."""
        self.commands = sorted(commands, key=lambda command: (list(Menu).index(command.menu), command.group))
        for old in (*self._actions, *self._submenus):  # one of them may be running
            old.deleteLater()
        self._actions, self._submenus = {}, []
        for name, menu in self.menus.items():
            for action in menu.actions():
                menu.removeAction(action)
                action.deleteLater() if action.isSeparator() else None
            self._fill(menu, [command for command in self.commands if command.menu == name])
            menu.menuAction().setVisible(not menu.isEmpty())

    def _fill(self, menu: QMenu, commands: list[Command]) -> None:
        places = {"": menu}
        for earlier, command in zip([None, *commands], commands, strict=False):
            if earlier and earlier.group != command.group:
                menu.addSeparator()
            if command.submenu not in places:
                places[command.submenu] = menu.addMenu(command.submenu)
                places[command.submenu].setToolTipsVisible(True)
                self._submenus.append(places[command.submenu])
            action = QAction(command.text, self)
            action.setShortcuts(QKeySequence.listFromString(command.keys) if command.keys else [])
            action.setCheckable(command.checked is not None)
            action.setToolTip(tooltip(command.hint))
            action.triggered.connect(lambda _=False, command=command: command.run())
            places[command.submenu].addAction(action)
            self._actions[action] = command

    def _refresh(self, menu: QMenu, shown: bool) -> None:
        for action, command in self._actions.items():
            if self.menus[command.menu] is menu:
                action.setEnabled(not shown or bool(command.enabled()))
                action.setChecked(bool(command.checked and command.checked()))
