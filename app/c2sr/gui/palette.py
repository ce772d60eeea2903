"""The command palette: every command by name, and a way to any event, resource or process."""

from functools import partial
from itertools import islice

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QWidget

from c2sr.gui.commands import Command
from c2sr.gui.investigation import Investigation
from c2sr.gui.widgets.picker import Choice, Picker

_PLACES = 60
_LONGEST_ID = 18


def keys_text(command: Command) -> str:
    return QKeySequence(command.keys.partition("; ")[0]).toString(QKeySequence.SequenceFormat.NativeText)


def _places(investigation: Investigation, text: str) -> list[Choice]:
    model, words = investigation.model, text.lower().split()
    if not words:
        return []
    found = []
    if text.isascii() and text.isdigit() and len(text) <= _LONGEST_ID and (event := model.find_event(int(text))):
        found.append(
            Choice(f"Event {event.id}: {model.short_name(event)}", "event", partial(investigation.select_event, event))
        )
    processes = ((p, f"{p.image.name} {p.pid or '?'}") for p in model.processes)
    named = ((p, name) for p, name in processes if all(word in name.lower() for word in words))
    found += [
        Choice(name, "process", partial(investigation.select_process, p)) for p, name in islice(named, _PLACES // 3)
    ]
    first = words[0]
    likely = (r for r in model.resources if first in r.name.lower() or first in r.label)
    resources = (r for r in likely if all(word in f"{r.title} {r.name}".lower() for word in words))
    return found + [
        Choice(r.title, str(r.kind), partial(investigation.select_resource, r)) for r in islice(resources, _PLACES)
    ]


def show_palette(window: QWidget, commands: list[Command], investigation: Investigation | None) -> None:
    def choice(command: Command) -> Choice:
        title = "✓ " * bool(command.checked and command.checked()) + command.title
        words = f"{command.menu.value.replace('&', '')} {command.hint}"
        return Choice(title, keys_text(command), command.run, words, bool(command.enabled()))

    prompt = "Type a command" + ", an event's id, a resource or a process" * bool(investigation)
    Picker(
        window, prompt, list(map(choice, commands)), lambda text: _places(investigation, text) if investigation else []
    ).present()


def ask_where_to_go(window: QWidget, investigation: Investigation) -> None:
    prompt = "Type an event's id, or part of the name of a resource or a process"
    Picker(window, prompt, [], partial(_places, investigation)).present()
