"""Colours, fonts and the style sheet.

A view holds a `Colour`, which is a role, and asks for its `ink` when it paints. So the theme can change under it.
"""

from enum import Enum
from functools import cache
from string import Template

from PySide6.QtCore import QEvent
from PySide6.QtGui import QColor, QFont, QPalette
from PySide6.QtWidgets import QApplication

from c2sr._native import built
from c2sr.model.entities import Kind
from c2sr.reconstruct.results import Verdict

THEMES = ("dark", "light")


class Colour(Enum):
    """In the dark theme and in the light one."""

    WINDOW = "#14171c", "#e6e9ee"
    PANEL = "#1c2027", "#ffffff"
    RAISED = "#262b34", "#f1f3f6"
    FIELD = "#14171c", "#fcfcfd"
    LINE = "#313843", "#d0d5dd"
    HANDLE = "#3d4553", "#bcc3ce"
    SELECTED = "#263b4d", "#d6e8f8"
    TEXT = "#dfe3ea", "#1a1f27"
    MUTED = "#949dad", "#566070"
    FAINT = "#6b7484", "#868f9e"
    ON_COLOUR = "#14171c", "#fefefe"  # for text on one of the following
    PROCESS = "#aab3c4", "#4a5568"

    # After Okabe and Ito's palette for colour-blind readers. Colour is never the only sign of a meaning.
    ORANGE = "#e69f00", "#a86400"
    BLUE = "#56b4e9", "#0a6cb0"
    PINK = "#cc79a7", "#a8447f"
    GREEN = "#2fbf8f", "#00795a"
    RED = "#f4694c", "#c23d14"
    YELLOW = "#f0d642", "#826a00"
    VIOLET = "#b79cff", "#6b3fd4"

    # Behind text.
    BLUE_TINT = "#3a6f94", "#a9cfec"
    PINK_TINT = "#5e4158", "#f0cfe2"
    GREEN_TINT = "#1b3029", "#def3ea"
    RED_TINT = "#3a211e", "#fce5de"
    YELLOW_TINT = "#574f24", "#f5e9a8"


WINDOW, PANEL, RAISED, LINE, SELECTED = Colour.WINDOW, Colour.PANEL, Colour.RAISED, Colour.LINE, Colour.SELECTED
TEXT, MUTED, FAINT, ON_COLOUR = Colour.TEXT, Colour.MUTED, Colour.FAINT, Colour.ON_COLOUR
ORANGE, BLUE, PINK = Colour.ORANGE, Colour.BLUE, Colour.PINK
GREEN, RED, YELLOW = Colour.GREEN, Colour.RED, Colour.YELLOW

BEGIN, END, PROCESS, CHAIN = GREEN, RED, Colour.PROCESS, Colour.VIOLET
REDACTED = Colour.VIOLET
KINDS = {Kind.SEQUENTIAL: ORANGE, Kind.RANDOM_ACCESS: BLUE, Kind.TIMING: PINK}
VERDICTS = {Verdict.CONSISTENT: GREEN, Verdict.DEVIATED: YELLOW, Verdict.FAILED: RED, Verdict.UNJUDGED: YELLOW}

_FONT_PIXELS = 12
current = THEMES[0]


def ink(colour: Colour, opacity: float = 1) -> QColor:
    tint = QColor(colour.value[THEMES.index(current)])
    tint.setAlphaF(opacity)
    return tint


def is_current(name: str) -> bool:
    return name == current


def is_change(event: QEvent) -> bool:
    """For a `changeEvent`: whether whatever holds on to an ink must ask again."""
    return event.type() == QEvent.Type.StyleChange


@cache
def font(bold: bool = False, larger: int = 0) -> QFont:
    """It is shared, so copy it before changing it."""
    chosen = QFont(QApplication.font())
    chosen.setPixelSize(_FONT_PIXELS + larger)
    chosen.setBold(bold)
    return chosen


@cache
def monospace(larger: int = 0) -> QFont:
    chosen = QFont(["DejaVu Sans Mono", "monospace"])
    chosen.setStyleHint(QFont.StyleHint.Monospace)
    chosen.setPixelSize(_FONT_PIXELS + larger)
    return chosen


def _palette() -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(ink(RAISED), ink(WINDOW))
    for colour, roles in {
        TEXT: (role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText),
        PANEL: (role.Base, role.AlternateBase),
        RAISED: (role.ToolTipBase,),
        SELECTED: (role.Highlight,),
        FAINT: (role.PlaceholderText,),
        BLUE: (role.Link,),
    }.items():
        for each in roles:
            palette.setColor(each, ink(colour))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, ink(FAINT))
    return palette


def apply(app: QApplication, name: str = THEMES[0]) -> None:
    global current
    current = name if name in THEMES else THEMES[0]
    inks = {colour.name: ink(colour).name() for colour in Colour}
    with open(built("resources/window.qss")) as file:
        sheet = Template(file.read()).substitute(inks)
    coloured = 'QLabel[ink="{0}"], QPushButton#link[ink="{0}"] {{ color: {1}; }}\n'
    if not app.styleSheet():
        app.setStyle("Fusion")
        app.setFont(font())
    app.setPalette(_palette())
    app.setStyleSheet(sheet + "".join(coloured.format(*each) for each in inks.items()))
