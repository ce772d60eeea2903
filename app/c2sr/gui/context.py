"""The menus that a right click brings up, which are the same in every view."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QWidget

from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.timeline.handles import NICKNAMES
from c2sr.model.entities import Event, Process, Resource
from c2sr.text import encode


def _quoted(text: str) -> str:
    plain = (chr(byte) if 0x20 <= byte < 0x7F and byte not in b'"\\' else f"\\x{byte:02x}" for byte in encode(text))
    return f'"{"".join(plain)}"'


def _menu(parent: QWidget) -> QMenu:
    menu = QMenu(parent)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


def _add_filters(menu: QMenu, investigation: Investigation, resource: Resource | None, process: Process | None) -> None:
    if resource:
        name = _quoted(resource.name)
        text = f"resource == {name} or source == {name}"
        menu.addAction("Filter on this resource", partial(investigation.filter_wanted.emit, text))
    if process:
        menu.addAction("Filter on this process", partial(investigation.filter_wanted.emit, f"pid == {process.pid}"))


def event_menu(parent: QWidget, investigation: Investigation, event: Event) -> QMenu:
    menu = _menu(parent)
    for edge in Edge:
        menu.addAction(f"Set as {edge} ({NICKNAMES[edge]})", partial(investigation.set_edge, edge, event.id))
    menu.addAction("Show times since this event", partial(investigation.count_from, event))
    menu.addSeparator()
    _add_filters(menu, investigation, event.resource, event.process)
    return menu


def subject_menu(
    parent: QWidget, investigation: Investigation, resource: Resource | None, process: Process | None
) -> QMenu:
    menu = _menu(parent)
    _add_filters(menu, investigation, resource, process)
    return menu
