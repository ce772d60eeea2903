"""The two questions as commands. They are about what the view with the focus shows, or else about the selection."""

from functools import partial

from PySide6.QtWidgets import QWidget

from c2sr.gui import asking
from c2sr.gui.commands import Command, Menu
from c2sr.gui.investigation import Investigation

_KEYS = {False: "Shift+F8", True: "F8"}
_HINT = "Lineage of the selected bytes, or else of the content, event or resource"


def _subject(investigation: Investigation, workspace: QWidget) -> asking.Ask | None:
    widget: QWidget | None = workspace.window().focusWidget()  # the application's may be the palette
    while widget:
        if widget in investigation.askers and (ask := investigation.askers[widget]()):
            return ask
        widget = widget.parentWidget()
    event, resource = investigation.selection[:2]
    if event is None:
        return asking.of_resource(resource)
    return asking.of_event(investigation.model, event) or asking.of_resource(event.resource)


def question_commands(investigation: Investigation, workspace: QWidget) -> list[Command]:
    subject = partial(_subject, investigation, workspace)

    def put(forward: bool) -> None:
        investigation.lineage_wanted.emit(forward, subject())

    return [
        Command(Menu.GO, 70, text, partial(put, forward), _KEYS[forward], _HINT, subject)
        for forward, text in asking.WAYS.items()
    ]
