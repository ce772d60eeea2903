"""One page of help: the terms, and the keys."""

from collections.abc import Iterator

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from c2sr.gui import theme
from c2sr.gui.commands import Command
from c2sr.gui.palette import keys_text
from c2sr.gui.timeline.handles import MEANINGS
from c2sr.gui.widgets.panels import column, row
from c2sr.gui.widgets.reader import Reader, Span
from c2sr.version import __version__

_TERMS = {
    "Scene": "the part of a recording that is to run again: SBEGIN, SEND and a command",
    **{str(edge): meaning for edge, meaning in MEANINGS.items()},
    "Task": "the scene's command, with all that it started. Its events between SBEGIN and SEND are lit",
    "Sequential resource": "a socket, pipe or terminal. In its automaton, what was sent leads to what came back",
    "Random-access resource": "a file, folder or link, with its versions. Bytes that were not recorded stay unknown",
    "Timing-dependent resource": "a clock or a source of randomness. Each recorded value is a zone",
    "Attempt": "one run of the command in a sandbox, on recorded content alone",
    "TPA": "Timeline Projection Adjustment. If an attempt goes wrong, its timing calls get other zones, nearest first",
    "Consistent": "SBEGIN, then SEND, were reproduced, with recorded content only and no deviation",
    "Deviated": "both were reproduced, with deviations, each of which is listed",
    "Failed": "SBEGIN or SEND was not reproduced, or bytes were needed that the recording does not hold",
    "Lineage": "where bytes came from, or went. Each arrow names its linkage, which is how it was found",
    "Gap": "something that could not be recorded. More may have happened there than the trace shows",
}
_GESTURES = {
    "Wheel": "Zoom the timeline. Over the names, or with Shift, scroll it",
    "Drag": "Pan; on a flag, move it; between the flags, move the scene",
    "Shift+drag": "Mark a scene on the timeline",
    "Up, Down": "In the timeline: choose a lane",
    "Left, Right": "In the timeline: go along the lane, or move the flag that was clicked",
    "Space, Enter": "In the timeline: fold the lane, select what it stands for",
    "Menu key": "What can be done with the selection",
}


def _terms() -> Iterator[Span]:
    for term, meaning in _TERMS.items():
        yield Span(term, bold=True)
        yield Span(f": {meaning}.\n\n", theme.MUTED)


def _keys(commands: list[Command]) -> Iterator[Span]:
    for keys, what in (*_GESTURES.items(), *((keys_text(c), c.title) for c in commands if c.keys)):
        yield Span(f"{keys:<14}", theme.BLUE, fixed_pitch=True)
        yield Span(f"{what}\n")


def show_help(window: QWidget, commands: list[Command]) -> None:
    dialog, terms, keys = QDialog(window), Reader(), Reader()
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle(f"Terms and keys — c2sr {__version__}")
    terms.display(_terms())
    keys.display(_keys(commands))
    dialog.setLayout(column(row(terms, keys), margins=(8, 8, 8, 8)))
    dialog.resize(min(1100, window.width()), min(680, window.height()))
    dialog.show()
