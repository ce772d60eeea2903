"""The menus that a right click brings up, which are the same in every view."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QWidget

from c2sr.case.case import Item
from c2sr.gui import asking
from c2sr.gui.investigation import Edge, Investigation
from c2sr.gui.timeline.handles import NICKNAMES
from c2sr.gui.widgets.labels import menu_text
from c2sr.index import phrases
from c2sr.index.phrases import Joint
from c2sr.model.entities import Event, Kind, Process, Resource
from c2sr.syscalls.table import Family

_MOVES = (Family.READ, Family.RECEIVE, Family.WRITE, Family.SEND, Family.TRANSFER)
_JOINTS = {
    Joint.NOT: "&Not this",
    Joint.AND: "… &and this",
    Joint.OR: "… &or this",
    Joint.AND_NOT: "… an&d not this",
    Joint.OR_NOT: "… o&r not this",
}


def new_menu(parent: QWidget) -> QMenu:
    menu = QMenu(parent)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


def add_filter(menu: QMenu, investigation: Investigation, test: str) -> None:
    """For the value under the pointer."""

    def apply(joint: Joint) -> None:
        investigation.filter_wanted.emit(phrases.joined(investigation.filter_text, joint, test))

    menu.addAction("Filter on this", partial(apply, Joint.ONLY))
    more = menu.addMenu("Combine with the filter")
    more.addAction(menu_text(test)).setEnabled(False)
    more.addSeparator()
    for joint, text in _JOINTS.items():
        more.addAction(text, partial(apply, joint)).setEnabled(joint == Joint.NOT or bool(investigation.filter_text))


def _add_filters(menu: QMenu, investigation: Investigation, resource: Resource | None, process: Process | None) -> None:
    if resource:
        text = phrases.on_resource(resource)
        menu.addAction("Filter on this resource", partial(investigation.filter_wanted.emit, text))
    if process:
        menu.addAction("Filter on this process", partial(investigation.filter_wanted.emit, f"pid == {process.pid}"))


def _add_follow(menu: QMenu, investigation: Investigation, event: Event | None, *resources: Resource | None) -> None:
    def follow(stream: Resource) -> None:
        if event:
            investigation.select_event(event, stream)
        else:
            investigation.select_resource(stream)
        investigation.stream_wanted.emit()

    if stream := next((each for each in resources if each and each.kind == Kind.SEQUENTIAL), None):
        menu.addAction("Follow stream", partial(follow, stream))


def add_questions(menu: QMenu, investigation: Investigation, ask: asking.Ask | None) -> None:
    if ask:
        menu.addSeparator()
        for forward, text in asking.WAYS.items():
            menu.addAction(text, partial(investigation.lineage_wanted.emit, forward, ask))
        menu.addSeparator()


def questions_menu(parent: QWidget, investigation: Investigation, ask: asking.Ask | None) -> QMenu:
    add_questions(menu := new_menu(parent), investigation, ask)
    return menu


def editable(event: Event | None, resource: Resource | None) -> int | str | None:
    """What a what-if would edit: a file by its path, or a response by an event."""
    if resource and resource.kind == Kind.RANDOM_ACCESS and resource.name.startswith("/"):
        return resource.name
    return event.id if event and resource and resource.kind == Kind.SEQUENTIAL and event.family in _MOVES else None


def _add_edit(menu: QMenu, investigation: Investigation, subject: int | str | None) -> None:
    if subject is not None:
        text = f"What if this {'file' if isinstance(subject, str) else 'response'} were different…"
        menu.addAction(text, partial(investigation.edit_wanted.emit, subject))


def _add_case(menu: QMenu, investigation: Investigation, event: Event) -> None:
    is_marked = any(item.kind == "bookmark" for item in investigation.case.by_event.get(event.id, ()))
    menu.addSeparator()
    menu.addAction(
        "Remove the bookmark" if is_marked else "Bookmark", partial(investigation.case.toggle_bookmark, event.id)
    )
    for kind in ("note", "tag", "finding"):
        menu.addAction(f"Add a {kind}…", partial(investigation.item_wanted.emit, Item(0, kind, events=[event.id])))


def event_menu(
    parent: QWidget, investigation: Investigation, event: Event, test: str = "", ask: asking.Ask | None = None
) -> QMenu:
    """`test` is the filter for the value under the pointer, and `ask` is about other bytes than the event's."""
    menu = new_menu(parent)
    for edge in Edge:
        menu.addAction(f"Set as {edge} ({NICKNAMES[edge]})", partial(investigation.set_edge, edge, event.id))
    menu.addAction("Show times since this event", partial(investigation.count_from, event))
    add_questions(menu, investigation, ask or asking.of_event(investigation.model, event))
    _add_follow(menu, investigation, event, event.resource, event.source)
    _add_edit(menu, investigation, editable(event, event.resource))
    _add_case(menu, investigation, event)
    menu.addSeparator()
    if test:
        add_filter(menu, investigation, test)
    _add_filters(menu, investigation, event.resource, event.process)
    return menu


def subject_menu(
    parent: QWidget, investigation: Investigation, resource: Resource | None, process: Process | None
) -> QMenu:
    menu = new_menu(parent)
    add_questions(menu, investigation, asking.of_resource(resource))
    _add_follow(menu, investigation, None, resource)
    _add_edit(menu, investigation, editable(None, resource))
    _add_filters(menu, investigation, resource, process)
    if process:
        menu.addAction("Export a slice of this process…", partial(investigation.slice_wanted.emit, process))
    return menu
